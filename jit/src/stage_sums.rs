//! Computes the terms of costly sums apart from adding them up.
//!
//! A sum of floats keeps its order, so its loop is scalar. A block of terms at a time can be vector code, and gives the
//! same bits.

use overdub_ir::{
    Copier, Function, Inst, Location, Module, Op, Overflow, Pass, Region, Result, Scalar, ScalarOp, Uses, Value,
    Values, Verbatim,
};
use overdub_passes::values::passes;

/// How many terms are computed at a time. They fit in the stack frame.
const BLOCK: i128 = 256;
const MOST_SUMS: usize = 4;

/// A loop that is known to be shorter gains nothing.
const FEWEST_TERMS: i128 = 32;

pub struct StageSums;

impl Pass for StageSums {
    fn name(&self) -> &str {
        "stage sums"
    }

    fn run(&self, module: &Module) -> Result<Module> {
        Ok(module.map(|_, function| stage(function)))
    }
}

/// Whether a loop here only walks or adds up the blocks. It has the sum's line and no column, and gets no report.
pub fn is_scaffolding(location: &Location) -> bool {
    location.column() == 0
}

fn stage(function: &Function) -> Function {
    let uses = Uses::new(function);
    function.transform(&mut |copier: &Copier<'_>, inst: Inst| {
        let Op::For { start, end, carried, body } = copier.op(inst) else { return None };
        let terms = terms(function, &uses, inst, body)?;
        let ir = copier.builder();
        let (start, end) = (ir.value(start), ir.value(end));
        let scaffolding = function.location(inst).map(|own| Location::new(own.source(), own.line(), 0, 0));
        // Negative bounds wrap on their way to a count.
        let locate = |location| {
            ir.set_location(location);
            ir.set_overflow(Overflow::Wrap);
        };
        locate(scaffolding.as_ref());
        let (count, counter_type) = (passes(start, end), start.scalar()?);
        let new_block = |&sum: &Value| ir.emit(Op::Alloc(ir.value(sum).like(0.0).id(), count.like(BLOCK).id()));
        let buffers: Vec<_> = carried.iter().map(new_block).collect();
        let views: Vec<_> = buffers.iter().map(|buffer| buffer.view()).collect();
        let blocks = count / BLOCK + (count % BLOCK).min(1);
        let sums = ir.for_range(count.like(0), blocks, &carried, |block, sums| {
            let done = block * BLOCK;
            let (first, len) = (done + start.cast(Scalar::INDEX), (count - done).min(BLOCK));
            let [from, to] = [first, first + len].map(|bound| bound.cast(counter_type));
            locate(function.location(inst));
            ir.for_range(from, to, &[], |counter, _| {
                copier.splice(body, &[&[counter.id()], sums].concat(), &mut Verbatim);
                locate(function.location(inst));
                let place = counter.cast(Scalar::INDEX) - first;
                views.iter().zip(&terms).for_each(|(view, &term)| view.store(place, copier.get(term)));
                []
            });
            locate(scaffolding.as_ref());
            ir.for_range(len.like(0), len, sums, |place, sums| {
                sums.iter().zip(&views).map(|(&sum, view)| (ir.value(sum) + view.load(place)).id()).collect::<Values>()
            })
        });
        buffers.iter().for_each(|buffer| drop(ir.push(Op::Drop(buffer.id()))));
        Some(sums)
    })
}

/// The term of each sum, if the loop carries nothing else and would gain.
fn terms(function: &Function, uses: &Uses, owner: Inst, body: Region) -> Option<Vec<Value>> {
    let ops = || function.walk(body).map(|inst| function.op(inst));
    let bound = |place: usize| function.literal(function.op(owner).operands()[place])?.as_int();
    let gains = uses.enclosing_loop(owner).is_none()
        && (1..=MOST_SUMS).contains(&function.results(owner).len())
        && bound(0).zip(bound(1)).is_none_or(|(start, end)| end - start >= FEWEST_TERMS)
        && ops().any(|op| op.scalar().is_some_and(|op| op.is_math() && op != ScalarOp::Powi))
        && !ops()
            .any(|op| matches!(op, Op::For { .. } | Op::Loop { .. } | Op::Call(..) | Op::Push(..) | Op::Alloc(..)));
    let term = |merge: overdub_ir::Merge| {
        let (sum, next) = (merge.param?, merge.inputs[1]);
        let &Op::Add(a, b) = function.definition(next)? else { return None };
        let is_alone = function.scalar(sum)?.is_float() && [sum, next].iter().all(|&value| uses.of(value).len() == 1);
        [(a, b), (b, a)].into_iter().find_map(|(own, term)| (is_alone && own == sum).then_some(term))
    };
    gains.then(|| function.merges(owner).map(term).collect())?
}
