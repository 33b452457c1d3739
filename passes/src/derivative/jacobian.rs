use overdub_ir::{
    Access, Builder, Callee, Copier, Effects, Error, ErrorKind, Expr, Inst, Module, Op, Pass, Result, Scalar, Type,
    Value, Values,
};

use super::{Forward, Rules, chosen_places, tidy};
use crate::Param;
use crate::values::{copy, each, elements, float_count, floats, holds_floats, lend, map_elements, map_floats, zeros};

/// The derivative of each float in the results by each float in the chosen parameters, in forward mode.
///
/// The entry keeps its parameters. It returns a buffer of `f64`s with a row for each float of the results, and a buffer
/// of two `u64`s with the counts of rows and columns. The function runs once for each column, without its IO and on copies
/// of what it may change, and then once for real.
#[derive(Clone, Debug)]
pub struct Jacobian {
    params: Vec<Param>,
    rules: Rules,
}

impl Jacobian {
    /// The pass that differentiates by these parameters, each chosen by its place or its name.
    pub fn new(params: impl IntoIterator<Item: Into<Param>>) -> Jacobian {
        Jacobian { params: params.into_iter().map(Into::into).collect(), rules: Rules::default() }
    }

    /// Gives it the derivatives that functions have of their own.
    #[must_use]
    pub fn rules(self, rules: Rules) -> Jacobian {
        Jacobian { rules, ..self }
    }

    /// The module without its IO, and with its host values kept, so that it can run many times.
    fn quiet(&self, module: &Module) -> Result<Module> {
        let is_unrepeatable = |host: &overdub_ir::Host| {
            let has_effects = host.effects().intersects(Effects::IO | Effects::RANDOM)
                || (host.effects().contains(Effects::WRITE) && host.consumed().is_empty());
            has_effects && !is_output(host) && self.rules.find(host.name()).is_none()
        };
        if let Some(call) = module.host_calls().iter().find(|call| is_unrepeatable(call.host())) {
            let message = format!("`{}` may have effects, which a Jacobian would repeat for each column", call.name());
            return Err(Error::new(ErrorKind::Unsupported, message)
                .at(call.location())
                .with_help("annotate it, or pass its result in; if it only does IO, mark it with #[overdub(effect)]"));
        }
        let mut silence = |copier: &Copier<'_>, inst: Inst| match copier.source().op(inst) {
            Op::Call(Callee::Host(host), _) => is_output(host).then(Values::new),
            &Op::Drop(handle) => matches!(copier.source().ty(handle), Type::Host(_)).then(Values::new),
            _ => None,
        };
        Ok(module.map(|_, function| function.transform(&mut silence)))
    }
}

fn is_output(host: &overdub_ir::Host) -> bool {
    host.only_does_io() && host.signature().results.is_empty()
}

impl Pass for Jacobian {
    fn name(&self) -> &str {
        "jacobian"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let chosen = chosen_places(&self.params, module.entry())?;
        let forward = Forward::new(chosen.clone()).rules(self.rules.clone()).run(module)?;
        let mut both = module.clone();
        let column = both.import(&self.quiet(&forward)?);

        tidy(&both.wrap(module.entry().signature().params.clone(), |ir, real| {
            let (params, zero) = (ir.params(), ir.emit_literal(0_u64));
            let mut starts = vec![zero];
            for &place in &chosen {
                starts.push(starts[starts.len() - 1] + count(ir, params[place]));
            }
            let (width, columns) = (starts[chosen.len()], zeros(&Scalar::F64.into(), zero));
            each(width, |number| {
                let mut lent = Vec::new();
                let mut pass = |buffer: Expr<'_>, like: Value| {
                    lent.extend(matches!(ir.ty(like), Type::View(..)).then_some(buffer.id()));
                    lend(buffer, &ir.ty(like))
                };
                let mut arguments = params.clone();
                for argument in &mut arguments {
                    if let Type::View(_, Access::Mutable) | Type::Buffer(_) = ir.ty(*argument) {
                        *argument = pass(copy(ir, *argument), *argument);
                    }
                }
                for (&place, &start) in chosen.iter().zip(&starts) {
                    let (param, stride) = (params[place], i128::from(float_count(&ir.ty(params[place]))));
                    let one_hot = |first: Expr<'_>, value| {
                        let rest = number - first;
                        map_floats(ir, value, |leaf, float| rest.eq(i128::from(leaf)).select(float.like(1.0), 0.0))
                    };
                    arguments.push(match ir.ty(param).is_plain() {
                        true => one_hot(start, param),
                        false => {
                            pass(map_elements(ir, param, |index, item| one_hot(start + index * stride, item)), param)
                        }
                    });
                }
                let results = ir.call(column.clone(), arguments);
                results[results.len() / 2..].iter().for_each(|&tangent| append(columns, tangent));
                drop_buffers(ir, lent.into_iter().chain(results));
            });

            let results = ir.call(real, params);
            let height = results.iter().fold(zero, |sum, &result| sum + count(ir, result));
            let (matrix, shape) =
                (zeros(&Scalar::F64.into(), height * width), ir.emit(Op::Alloc(height.id(), zero.like(2).id())));
            let (from, to) = (columns.view(), matrix.view());
            each(height, |row| each(width, |column| to.store(row * width + column, from.load(column * height + row))));
            shape.view().store(1, width);
            drop_buffers(ir, results.into_iter().chain([columns.id()]));
            [matrix.id(), shape.id()]
        }))
    }
}

/// The count of floats in a value.
fn count(ir: &Builder, value: Value) -> Expr<'_> {
    let each = ir.emit_literal(float_count(&ir.ty(value)));
    if ir.ty(value).element().is_some() { elements(ir, value).length() * each } else { each }
}

/// Pushes the floats in `value` to `buffer`.
fn append(buffer: Expr<'_>, value: Value) {
    let ir = buffer.builder();
    match ir.ty(value) {
        ty if !holds_floats(&ty) => {}
        ty if ty.element().is_some() => {
            let view = elements(ir, value);
            each(view.length(), |index| append(buffer, view.load(index).id()));
        }
        _ => floats(ir, value)
            .iter()
            .for_each(|float| drop(ir.push(Op::Push(buffer.id(), float.cast(Scalar::F64).id())))),
    }
}

fn drop_buffers(ir: &Builder, values: impl Iterator<Item = Value>) {
    let mut buffers: Vec<Value> = values.filter(|&value| matches!(ir.ty(value), Type::Buffer(_))).collect();
    buffers.dedup();
    buffers.into_iter().for_each(|buffer| drop(ir.push(Op::Drop(buffer))));
}
