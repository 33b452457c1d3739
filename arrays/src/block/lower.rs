//! A block as one function in the IR. Its loop nests are the planner's, so they round as a direct run does.

use overdub_ir::{
    Access, Array, Builder, Copier, Expr, FunctionId, Literal, Module, Op, Result, Scalar, Type, Value, Values,
    Verbatim,
};

use super::{ArrayType, Block, Flow, Scan, Slot, Stage};
use crate::plan::{MatMul, Step};
use crate::{Affine, Plan, Schedule};

struct Lowerer<'a> {
    ir: &'a Builder,
    module: &'a mut Module,
    /// The type and length of each buffer that has been asked for.
    wanted: Vec<(Scalar, usize)>,
    /// Their views, if an earlier try has told what they are.
    views: Vec<Expr<'a>>,
}

impl Block {
    /// The function takes a view of each input, or a scalar if it has no axes, and then a mutable view of each output.
    /// The last inputs are the `constants`.
    pub fn module(&self, name: &str, constants: &[Array]) -> Result<Module> {
        // Buffers are allocated outside all loops, which takes a first try to list them.
        let (_, wanted) = self.lower(name, constants, &[])?;
        Ok(self.lower(name, constants, &wanted)?.0)
    }

    fn lower(
        &self,
        name: &str,
        constants: &[Array],
        buffers: &[(Scalar, usize)],
    ) -> Result<(Module, Vec<(Scalar, usize)>)> {
        let (inputs, outputs) =
            (self.types(&self.inputs[..self.inputs.len() - constants.len()]), self.types(&self.outputs));
        let param =
            |own: &ArrayType| if own.shape.is_empty() { own.ty.into() } else { Type::view(own.ty, Access::Shared) };
        let params = inputs.iter().map(param).chain(outputs.iter().map(|own| Type::view(own.ty, Access::Mutable)));
        let (ir, mut module) = (Builder::new(name, params), Module::new(Builder::new(name, []).finish([])));
        let mut views = Vec::new();
        for (place, own) in inputs.iter().chain(&outputs).enumerate() {
            let param = ir.param(place);
            if param.scalar().is_some() {
                views.push(ir.emit(Op::Alloc(param.id(), ir.emit_literal(1_u64).id())).view());
            } else {
                let message = format!("argument {} doesn't have the {} elements of a {own}", place + 1, own.count());
                ir.push(Op::Assert(param.length().eq(own.count() as i128).id(), message.into()));
                views.push(param);
            }
        }
        let outputs = views.split_off(inputs.len());
        views.extend(constants.iter().map(|constant| ir.emit_data(constant.clone())));
        let allocate = |&(ty, len): &(Scalar, usize)| {
            ir.emit(Op::Alloc(ir.emit(Op::Const(Literal::from_bits(ty, 0))).id(), ir.emit_literal(len as u64).id()))
                .view()
        };
        let mut lowerer =
            Lowerer { ir: &ir, module: &mut module, wanted: Vec::new(), views: buffers.iter().map(allocate).collect() };
        lowerer.block(self, &views, &outputs)?;
        let wanted = lowerer.wanted;
        module.replace(FunctionId::ENTRY, ir.finish([]));
        Ok((module.rooted_at(FunctionId::ENTRY), wanted))
    }
}

impl<'a> Lowerer<'a> {
    fn buffer(&mut self, ty: Scalar, len: usize) -> Expr<'a> {
        self.wanted.push((ty, len));
        let stand_in = || self.ir.emit(Op::Placeholder(Type::view(ty, Access::Mutable)));
        self.views.get(self.wanted.len() - 1).copied().unwrap_or_else(stand_in)
    }

    fn buffers(&mut self, types: &[ArrayType]) -> Vec<Expr<'a>> {
        types.iter().map(|own| self.buffer(own.ty, own.count())).collect()
    }

    fn number(&self, number: usize) -> Expr<'a> {
        self.ir.emit_literal(number as u64)
    }

    /// Runs `body` for each index below `count`.
    fn each(&mut self, count: usize, body: impl FnOnce(&mut Self, Expr<'a>) -> Result<()>) -> Result<()> {
        let (ir, start, end) = (self.ir, self.number(0).id(), self.number(count).id());
        body(self, ir.value(ir.begin_region([Type::INDEX])[0]))?;
        ir.push(Op::For { start, end, carried: Values::new(), body: ir.end_region([]) });
        Ok(())
    }

    fn copy(&mut self, from: &[Expr<'a>], to: &[Expr<'a>], types: &[ArrayType]) -> Result<()> {
        types.iter().enumerate().try_for_each(|(place, own)| {
            self.each(own.count(), |_, index| {
                to[place].store(index, from[place].load(index));
                Ok(())
            })
        })
    }

    fn block(&mut self, block: &Block, inputs: &[Expr<'a>], outputs: &[Expr<'a>]) -> Result<()> {
        let stages = block.stages()?;
        let locals = self.buffers(&stages.locals);
        let view = |slot: &Slot| match *slot {
            Slot::Input(place) => inputs[place],
            Slot::Output(place) => outputs[place],
            Slot::Local(place) => locals[place],
        };
        let views = |slots: &[Slot]| slots.iter().map(view).collect::<Vec<_>>();
        for stage in stages.stages {
            match stage {
                Stage::Arrays { mut graph, writes, buffers } => {
                    self.plan(&Plan::new(&mut graph, &writes, false, &Schedule::new())?, views(&buffers))?;
                }
                Stage::Copy(slot, place) => {
                    self.copy(&[view(&slot)], &outputs[place..], &[block.type_of(block.outputs[place])])?
                }
                Stage::Control { control, operands, results } => {
                    let (operands, results) = (views(&operands), views(&results));
                    match &control.flow {
                        Flow::If(branches) => {
                            let test = operands[0].load(self.number(0)).id();
                            let mut arm = |branch: &Block| {
                                self.ir.begin_region([]);
                                self.block(branch, &operands[1..], &results).map(|()| self.ir.end_region([]))
                            };
                            let op = Op::If(test, arm(&branches[0])?, arm(&branches[1])?);
                            self.ir.push(op);
                        }
                        Flow::While { test, body, .. } => self.while_loop(test, body, &operands, &results)?,
                        Flow::Scan(scan) => self.scan(scan, &operands, &results)?,
                        Flow::Counted(_) => return Err(control.lacks_bound()),
                    }
                }
            }
        }
        Ok(())
    }

    fn while_loop(&mut self, test: &Block, body: &Block, operands: &[Expr<'a>], results: &[Expr<'a>]) -> Result<()> {
        let (ir, types) = (self.ir, body.types(&body.outputs));
        let (inputs, next, flag) =
            ([results, &operands[results.len()..]].concat(), self.buffers(&types), self.buffer(Scalar::Bool, 1));
        self.copy(operands, results, &types)?;
        ir.begin_region([]);
        self.block(test, &inputs, &[flag])?;
        let goes_on = flag.load(self.number(0)).id();
        ir.begin_region([]);
        self.block(body, &inputs, &next)?;
        self.copy(&next, results, &types)?;
        let pass = ir.end_region([]);
        ir.push(Op::If(goes_on, pass, ir.region([], |_| [])));
        ir.push(Op::Loop { carried: Values::new(), body: ir.end_region([goes_on]) });
        Ok(())
    }

    fn scan(&mut self, scan: &Scan, operands: &[Expr<'a>], results: &[Expr<'a>]) -> Result<()> {
        let Scan { ref body, length, carried, scanned, is_reversed } = *scan;
        let types = body.types(&body.outputs[..carried]);
        let next = self.buffers(&types);
        self.copy(operands, results, &types)?;
        self.each(length, |this, pass| {
            let index = if is_reversed { this.number(length) - 1_i128 - pass } else { pass };
            let row = |(whole, &node): (&Expr<'a>, _)| {
                let count = body.type_of(node).count() as i128;
                whole.subview(index * count, index * count + count)
            };
            let rows = operands.iter().zip(&body.inputs).skip(carried).take(scanned).map(row);
            let inputs = [&results[..carried], &rows.collect::<Vec<_>>(), &operands[carried + scanned..]].concat();
            let outputs: Vec<_> =
                next.iter().copied().chain(results.iter().zip(&body.outputs).skip(carried).map(row)).collect();
            this.block(body, &inputs, &outputs)?;
            this.copy(&next, results, &types)
        })
    }

    fn plan(&mut self, plan: &Plan, mut views: Vec<Expr<'a>>) -> Result<()> {
        for buffer in &plan.memory.buffers[views.len()..] {
            views.push(self.buffer(buffer.ty, buffer.len));
        }
        for step in &plan.steps {
            let loops = match step {
                Step::Loops(loops) => loops,
                Step::MatMul(product) => {
                    self.product(product, &views)?;
                    continue;
                }
            };
            let (ir, kernel) = (self.ir, loops.kernel.module());
            let kernel = self.module.import(&kernel);
            let view = |(&buffer, ty): (&usize, &Type)| {
                if ir.ty(views[buffer].id()) == *ty { views[buffer] } else { views[buffer].share() }
            };
            let ranges = loops.tiling.extents.iter().flat_map(|&extent| [0, extent as u64]);
            let numbers = ranges.chain(loops.call.numbers.iter().copied()).map(|number| ir.emit_literal(number));
            let arguments: Vec<Value> = loops
                .call
                .buffers
                .iter()
                .zip(&kernel.signature().params)
                .map(view)
                .chain(numbers)
                .map(Expr::id)
                .collect();
            // Its loops are written out, where passes and the GPU back end look for them.
            let function = &self.module[kernel.id()];
            Copier::new(function, ir).splice(function.body(), &arguments, &mut Verbatim);
            ir.set_location(None);
        }
        Ok(())
    }

    fn product(&mut self, MatMul { ty, shape, summed, places, .. }: &MatMul, views: &[Expr<'a>]) -> Result<()> {
        self.each(shape.iter().product(), |this, mut rest| {
            let (ir, column, mut indices) = (this.ir, shape.len() - 1, vec![rest; shape.len()]);
            for (axis, &len) in shape.iter().enumerate().rev() {
                (indices[axis], rest) = (rest % len as i128, rest / len as i128);
            }
            let address = |affine: &Affine, indices: &[Expr<'a>]| {
                let start = ir.emit_literal(affine.constant as u64);
                affine.terms().iter().fold(start, |sum, &(axis, step)| sum + indices[axis] * i128::from(step))
            };
            let zero = ir.emit(Op::Const(Literal::from_bits(*ty, 0))).id();
            let sum = ir.for_range(this.number(0), this.number(*summed), &[zero], |term, sum| {
                let [a, b] = [(0, column), (1, column - 1)].map(|(factor, axis): (usize, usize)| {
                    let mut indices = indices.clone();
                    indices[axis] = ir.value(term.id());
                    views[places[factor].buffer].load(address(&places[factor].address, &indices))
                });
                [(a * b + sum[0]).id()]
            });
            views[places[2].buffer].store(address(&places[2].address, &indices), sum[0]);
            Ok(())
        })
    }
}
