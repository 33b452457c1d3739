//! Forward mode: each active value gets a tangent of its own type, and each active view or buffer a second one.

use std::collections::HashMap;

use overdub_ir::{
    Access, Builder, Copier, Function, FunctionId, Inst, Memory, Module, Op, Overflow, Pass, Result, ScalarOp, Touch,
    Type, Value, Values,
};

use super::activity::Activity;
use super::calls::{Calls, Marker};
use super::rules::{Input, has_slope, scaled, zero_with};
use super::widen::{Shadows, Widening};
use super::{Rules, chosen_places, own, prepare, tidy};
use crate::Param;
use crate::values::{blank, each, elements, floats, holds, lend, map_elements, map_floats, require_same_length, zeros};

/// Forward-mode differentiation: the function, and its derivative along a direction.
///
/// After its own parameters the entry takes a tangent for each chosen one, and after its own results it returns the
/// tangent of each. A tangent has the type of its value, and in a result, what is no float is a copy. The tangent of a
/// chosen mutable view or buffer is written in place.
#[derive(Clone, Debug)]
pub struct Forward {
    params: Vec<Param>,
    rules: Rules,
}

impl Forward {
    /// The pass that differentiates by these parameters, each chosen by its place or its name.
    pub fn new(params: impl IntoIterator<Item: Into<Param>>) -> Forward {
        Forward { params: params.into_iter().map(Into::into).collect(), rules: Rules::default() }
    }

    /// Gives it the derivatives that functions have of their own.
    #[must_use]
    pub fn rules(self, rules: Rules) -> Forward {
        Forward { rules, ..self }
    }
}

impl Pass for Forward {
    fn name(&self) -> &str {
        "forward mode"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        let chosen = chosen_places(&self.params, module.entry())?;
        let ends = |entry: &Function| {
            let inputs: Vec<Value> = chosen.iter().map(|&place| entry.params(entry.body())[place]).collect();
            let is_lent =
                |param: &&Value| matches!(entry.ty(**param), Type::View(_, Access::Mutable) | Type::Buffer(_));
            let outputs = entry.yields(entry.body()).iter().chain(inputs.iter().filter(is_lent)).copied().collect();
            [inputs, outputs]
        };
        let mut calls = Calls::default();
        let wrapped = module.wrap(module.entry().signature().params.clone(), |ir, inner| ir.call(inner, ir.params()));
        let module = own::write_out(prepare(&wrapped)?, &mut calls, &self.rules, ends)?;
        let (entry, [inputs, outputs]) = (module.entry(), ends(module.entry()));
        let activity = Activity::new(&module, &calls, &inputs, &outputs)?;
        let tangents = |id, _: &[Value]| Tangents { activity: &activity, calls: &calls, id, of: HashMap::new() };
        let (widening, mut result) = Widening::new(&module, &activity, &[], tangents);

        let own = entry.params(entry.body());
        let ir = Builder::new(entry.name(), own.iter().chain(&inputs).map(|&param| entry.ty(param).clone()));
        let (copier, params) = (Copier::new(entry, &ir), ir.params());
        let mut widener = widening.widener(FunctionId::ENTRY, tangents(FunctionId::ENTRY, &[]), &[]);
        copier.bind(own, &params);
        for (&input, &tangent) in inputs.iter().zip(&params[own.len()..]) {
            require_same_length(&ir, [copier.get(input), tangent], "a tangent's length is not that of its argument");
            widener.shadows.of.insert(input, tangent);
        }
        let others = own.iter().filter(|param| !inputs.contains(param));
        let temporaries: Vec<Value> = others.filter_map(|&param| widener.shadows.start(&copier, param)).collect();
        let mut results = copier.splice(entry.body(), &params, &mut widener);
        ir.set_overflow(Overflow::Wrap);
        results.extend(entry.yields(entry.body()).iter().map(|&result| widener.shadows.export(&copier, result)));
        let memory = Memory::new(&module);
        for &input in &inputs {
            let touch =
                memory.storage(FunctionId::ENTRY, input).map(|storage| memory.total(FunctionId::ENTRY, storage));
            if touch.is_some_and(|touch| touch.contains(Touch::WRITE) && !touch.contains(Touch::FREE))
                && !matches!(entry.ty(input), Type::View(_, Access::Shared))
            {
                widener.shadows.mend(&copier, input);
            }
        }
        if results.iter().all(|&result| !matches!(ir.ty(result), Type::View(..))) {
            temporaries.into_iter().for_each(|buffer| drop(ir.push(Op::Drop(buffer))));
        }
        result.replace(FunctionId::ENTRY, ir.finish(results));
        tidy(&result)
    }
}

struct Tangents<'a> {
    activity: &'a Activity<'a>,
    calls: &'a Calls,
    id: FunctionId,
    /// The new tangent of each old value.
    of: HashMap<Value, Value>,
}

impl Tangents<'_> {
    fn is_active(&self, value: Value) -> bool {
        self.activity.is_active(self.id, value)
    }

    fn known(&self, old: Value) -> Option<Value> {
        self.of.get(&old).copied().filter(|_| self.is_active(old))
    }

    fn get(&self, copier: &Copier<'_>, old: Value) -> Value {
        self.known(old).unwrap_or_else(|| blank(copier.builder(), copier.source().ty(old)).id())
    }

    /// Gives tangents of zero to elements that come from outside. Returns the buffer behind those of a view.
    fn start(&mut self, copier: &Copier<'_>, old: Value) -> Option<Value> {
        let (ir, ty) = (copier.builder(), copier.source().ty(old));
        let element = ty.element().filter(|_| self.is_active(old))?;
        let buffer = zeros(element, elements(ir, copier.get(old)).length());
        self.of.insert(old, lend(buffer, ty));
        matches!(ty, Type::View(..)).then_some(buffer.id())
    }

    /// The tangent of a result, with the result's own integers and lengths.
    fn export(&self, copier: &Copier<'_>, old: Value) -> Value {
        let (ir, ty, tangent) = (copier.builder(), copier.source().ty(old), self.known(old));
        match tangent {
            Some(tangent) if !holds(ty, |scalar| !scalar.is_float()) => tangent,
            _ if ty.is_plain() => blend(ir, copier.get(old), tangent),
            _ if ty.element().is_none() => blank(ir, ty).id(),
            _ => {
                let slopes = tangent.map(|tangent| elements(ir, tangent));
                let of_element = |index, element| blend(ir, element, slopes.map(|slopes| slopes.load(index).id()));
                lend(map_elements(ir, copier.get(old), of_element), ty)
            }
        }
    }

    /// Gives a tangent that was written in place the integers of its value, such as the tags of enums.
    fn mend(&self, copier: &Copier<'_>, old: Value) {
        let ir = copier.builder();
        if let Some(tangent) = self.known(old).filter(|_| holds(copier.source().ty(old), |scalar| !scalar.is_float())) {
            let (values, slopes) = (elements(ir, copier.get(old)), elements(ir, tangent));
            each(values.length(), |index| {
                slopes.store(index, blend(ir, values.load(index).id(), Some(slopes.load(index).id())))
            });
        }
    }

    fn of_scalar_op(&self, copier: &Copier<'_>, op: ScalarOp, operands: &[Value], result: Value) -> Value {
        let ir = copier.builder();
        let read =
            |input| ir.value(copier.get(if let Input::Operand(place) = input { operands[place] } else { result }));
        if op == ScalarOp::Select {
            return read(Input::Operand(0)).select(self.get(copier, operands[1]), self.get(copier, operands[2])).id();
        }
        let term = |(place, &operand): (usize, &Value)| {
            let term = scaled(op, &read, place, ir.value(self.known(operand)?), true);
            if !matches!(op, ScalarOp::Mul | ScalarOp::MulAdd) || place == 2 {
                return Some(term);
            }
            // A factor that is zero to first order makes the product so, whatever the other's tangent.
            let factor = read(Input::Operand(1 - place));
            if ir.constant(factor.id()).is_some_and(|factor| factor != 0.0) {
                return Some(term);
            }
            let size = self.known(operands[1 - place]).map_or(factor, |slope| factor.abs() + ir.value(slope).abs());
            Some(zero_with(size, term))
        };
        let terms = operands.iter().enumerate().filter(|&(place, _)| has_slope(op, place)).filter_map(term);
        terms.reduce(|sum, term| sum + term).unwrap_or_else(|| read(Input::Result).like(0.0)).id()
    }
}

/// A plain `value` with the floats of `tangent`, or with zeros.
fn blend(ir: &Builder, value: Value, tangent: Option<Value>) -> Value {
    let slopes = tangent.map(|tangent| floats(ir, tangent));
    map_floats(ir, value, |number, float| slopes.as_ref().map_or_else(|| float.like(0.0), |all| all[number as usize]))
}

impl Shadows for Tangents<'_> {
    fn types(ty: &Type) -> Vec<Type> {
        vec![ty.clone(); 2]
    }

    fn spread(&mut self, copier: &Copier<'_>, old: Value) -> Values {
        [copier.get(old), self.get(copier, old)][..].into()
    }

    fn gather(&mut self, _: &Copier<'_>, old: Value, parts: &[Value]) -> Value {
        self.of.insert(old, parts[1]);
        parts[0]
    }

    fn op(&mut self, copier: &Copier<'_>, inst: Inst) -> Option<Values> {
        let (ir, old, results) = (copier.builder(), copier.source().op(inst), copier.source().results(inst));
        let (op, operands) = (copier.op(inst), old.operands());
        if self.calls.marker(old) == Some(Marker::Attach) {
            self.of.insert(results[0], self.get(copier, operands[1]));
            return Some(copier.get_all(&operands[..1]));
        }
        let changed =
            operands.first().filter(|_| matches!(op, Op::Store(..) | Op::Push(..) | Op::Truncate(..) | Op::Drop(_)));
        if !results.iter().chain(changed).any(|&value| self.is_active(value)) {
            return None;
        }
        let new = ir.push(op.clone());
        copier.bind(results, &new);
        let of = |place: usize| self.get(copier, operands[place]);
        let tangent = ir.push(match op {
            Op::Cast(_, to) => Op::Cast(of(0), to),
            Op::Tuple(_) => Op::Tuple((0..operands.len()).map(of).collect()),
            Op::Field(_, field) => Op::Field(of(0), field),
            Op::Load(_, index) => Op::Load(of(0), index),
            Op::Store(_, index, _) => Op::Store(of(0), index, of(2)),
            Op::Subview(_, start, end) => Op::Subview(of(0), start, end),
            Op::Part(_, index, field, count) => Op::Part(of(0), index, field, count),
            Op::Share(_) => Op::Share(of(0)),
            Op::Alloc(_, len) => Op::Alloc(of(0), len),
            Op::Push(..) => Op::Push(of(0), of(1)),
            Op::Truncate(_, len) => Op::Truncate(of(0), len),
            Op::View(_) => Op::View(of(0)),
            Op::Drop(_) => Op::Drop(of(0)),
            Op::Placeholder(_) => op,
            _ => {
                match op.scalar() {
                    Some(op) => drop(self.of.insert(results[0], self.of_scalar_op(copier, op, &operands, results[0]))),
                    None => results.iter().for_each(|&result| _ = self.start(copier, result)),
                }
                return Some(new);
            }
        });
        self.of.extend(results.iter().copied().zip(tangent));
        Some(new)
    }
}
