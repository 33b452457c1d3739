//! A loop becomes one more axis of the lanes if its passes turn out to be independent, and a `while` otherwise.

use std::collections::HashMap;

use overdub_arrays::Affine;
use overdub_ir::{Function, Inst, Literal, Overflow, Region, Scalar, ScalarOp, Value};

use super::memory::Access;
use super::value::{Number, Val};
use super::{Emitted, Emitter, Frame, Stop};
use crate::scalar;
use crate::text::Tensor;

/// What changes nothing under an op whose terms may come in any order.
fn identity(op: ScalarOp, ty: Scalar) -> Option<Literal> {
    Some(match op {
        ScalarOp::Add | ScalarOp::Or | ScalarOp::Xor => Literal::from_int(ty, 0),
        ScalarOp::Mul => Literal::from_int(ty, 1),
        ScalarOp::And => Literal::from_int(ty, -1),
        ScalarOp::Min | ScalarOp::Max if ty.is_float() => Literal::from_float(ty, f64::NAN),
        ScalarOp::Min => Literal::from_float(ty, f64::INFINITY),
        ScalarOp::Max => Literal::from_float(ty, f64::NEG_INFINITY),
        _ => return None,
    })
}

/// For each value that a `for` carries, the op that takes terms into it, if nothing else looks at any of them.
fn reductions(function: &Function, body: Region) -> Option<Vec<(ScalarOp, Literal)>> {
    let mut users: HashMap<Value, Vec<Option<Inst>>> = HashMap::new();
    let mut note = |values: &[Value], user| values.iter().for_each(|&value| users.entry(value).or_default().push(user));
    note(function.yields(body), None);
    for inst in function.walk(body) {
        note(&function.op(inst).operands(), Some(inst));
        function.op(inst).regions().into_iter().for_each(|region| note(function.yields(region), Some(inst)));
    }
    let reduction = |(&param, &yielded): (&Value, &Value)| {
        let (mut value, op) = (param, function.definition(yielded)?.scalar()?);
        while let [Some(inst)] = users.get(&value)?[..] {
            let is_alike = function.op(inst).scalar() == Some(op) && function.overflow(inst) == Overflow::Wrap;
            value = *function.results(inst).first().filter(|_| is_alike)?;
        }
        identity(op, function.scalar(param)?)
            .filter(|_| value == yielded && users[&value] == [None])
            .map(|identity| (op, identity))
    };
    function.params(body)[1..].iter().zip(function.yields(body)).map(reduction).collect()
}

/// Whether no lane touches an element that another writes. Each write is known to be apart from itself.
fn are_independent(accesses: &[Access]) -> bool {
    accesses.iter().filter(|access| access.is_write).all(|write| {
        let Some(address) = &write.address else { return false };
        accesses.iter().filter(|other| other.column == write.column).all(|other| {
            let Some(own) = other.address.as_ref().filter(|own| own.terms() == address.terms()) else { return false };
            // The distance between the two is one more axis.
            let extents = [&write.lanes[..], &[own.constant.abs_diff(address.constant) as usize + 1]].concat();
            own.variables().all(|axis| other.lanes[axis] == write.lanes[axis])
                && address
                    .clone()
                    .plus(1, &Affine::variable(write.lanes.len()))
                    .is_injective(0..extents.len(), &extents)
        })
    })
}

/// The lanes that go on, and the next values.
type Pass<'h> = (Tensor<'h>, Vec<Val<'h>>);

impl<'h, 'm> Emitter<'h, 'm> {
    pub(super) fn for_loop(
        &mut self,
        frame: &mut Frame<'h, 'm>,
        [start, end]: [Number<'h>; 2],
        carried: Vec<Val<'h>>,
        body: Region,
    ) -> Emitted<Vec<Val<'h>>> {
        let known = |bound: &Number<'h>| bound.literal()?.as_int();
        let count = known(&start).zip(known(&end)).and_then(|(start, end)| usize::try_from((end - start).max(0)).ok());
        if count == Some(0) {
            return Ok(carried);
        }
        if let Some((count, reductions)) = count.filter(|_| self.retries > 0).zip(reductions(frame.function, body)) {
            let (mark, columns, accesses) = (self.hlo.mark(), self.columns.clone(), self.accesses.len());
            self.lanes.push(count);
            let terms = self.all_at_once(frame, &start, &reductions, body);
            self.lanes.pop();
            match terms {
                Ok(terms) if are_independent(&self.accesses[accesses..]) => {
                    let total = |((before, term), (op, _)): ((Val<'h>, _), (ScalarOp, _))| {
                        self.binary(op, &before.into_number(), &Number::Tensor(term)).map(Val::Scalar)
                    };
                    return carried.into_iter().zip(terms).zip(reductions).map(total).collect();
                }
                Err(Stop::Refused(error)) => return Err(error.into()),
                _ => self.hlo.rewind(&mark),
            }
            (self.columns, self.retries) = (columns, self.retries.saturating_sub(1));
            self.accesses.truncate(accesses);
        }
        let (start, end) = (self.tensor(&start), self.tensor(&end));
        self.in_order(start.lt(end), Some(start), carried, count, |this, index, carried| {
            let index = index.expect("the loop counts");
            let next = this.region(frame, body, [vec![Val::Scalar(Number::Tensor(index))], carried].concat())?;
            Ok(((index + 1).lt(end), next))
        })
    }

    /// Runs `body` with the last axis of the lanes as its index, and returns the total of each reduction.
    fn all_at_once(
        &mut self,
        frame: &mut Frame<'h, 'm>,
        start: &Number<'h>,
        reductions: &[(ScalarOp, Literal)],
        body: Region,
    ) -> Emitted<Vec<Tensor<'h>>> {
        /// With more lanes than this, one tensor would take all memory.
        const MOST_LANES: f64 = 4e9;
        let axis = self.lanes.len() - 1;
        let index = start.affine().and_then(|start| {
            self.linear(start.plus(1, &Affine::variable(axis)), frame.function.scalar(frame.function.params(body)[0])?)
        });
        let index = index
            .filter(|_| self.lanes.iter().map(|&len| len as f64).product::<f64>() < MOST_LANES)
            .ok_or(Stop::NeedsOrder)?;
        let arguments = [index].into_iter().chain(reductions.iter().map(|own| Number::Const(own.1))).map(Val::Scalar);
        let terms = self.region(frame, body, arguments.collect())?;
        let total = |(term, &(op, identity)): (Val<'h>, &(ScalarOp, Literal))| {
            let combine =
                |a, b| scalar::apply(op, &[a, b], Overflow::Wrap).expect("StableHLO has each op with an identity");
            self.tensor(&term.into_number()).widened(&self.lanes).reduce(axis, identity, combine)
        };
        Ok(terms.into_iter().zip(reductions).map(total).collect())
    }

    pub(super) fn open_loop(
        &mut self,
        frame: &mut Frame<'h, 'm>,
        carried: Vec<Val<'h>>,
        body: Region,
    ) -> Emitted<Vec<Val<'h>>> {
        self.in_order(self.hlo.constant(true), None, carried, None, |this, _, carried| {
            let mut next = this.region(frame, body, carried)?;
            Ok((this.tensor(&next.remove(0).into_number()), next))
        })
    }

    /// The tensors, over all lanes, that hold `values` in the state of a loop.
    fn packed(&self, mut values: Vec<Val<'h>>) -> Vec<Tensor<'h>> {
        values.iter_mut().flat_map(Val::numbers).map(|number| self.tensor(number).widened(&self.lanes)).collect()
    }

    /// A `while` that runs until no lane goes on. `index` counts its passes, of which there are at most `most`.
    fn in_order(
        &mut self,
        starts: Tensor<'h>,
        index: Option<Tensor<'h>>,
        carried: Vec<Val<'h>>,
        most: Option<usize>,
        pass: impl FnOnce(&mut Self, Option<Tensor<'h>>, Vec<Val<'h>>) -> Emitted<Pass<'h>>,
    ) -> Emitted<Vec<Val<'h>>> {
        let (hlo, outer, count) = (self.hlo, self.hlo.mask(), self.columns.len());
        let mutable: Vec<usize> = (0..count).filter(|&column| self.columns[column].is_mutable).collect();
        let memory = |this: &Self| mutable.iter().map(|&column| this.columns[column].elements).collect::<Vec<_>>();
        let unpack = |this: &mut Self, state: &[Tensor<'h>]| {
            mutable.iter().zip(&state[1..]).for_each(|(&column, &elements)| this.columns[column].elements = elements);
            let mut values = carried.clone();
            let numbers = values.iter_mut().flat_map(Val::numbers).zip(&state[1 + mutable.len()..]);
            numbers.for_each(|(number, &tensor)| *number = Number::Tensor(tensor));
            values
        };
        let running = hlo.masked(starts).widened(&self.lanes);
        let state = [vec![running], memory(self), self.packed(carried.clone()), Vec::from_iter(index)].concat();
        let state = hlo.repeat(running.any(), &state, |state| {
            let (running, index, before) = (state[0], index.map(|_| state[state.len() - 1]), unpack(self, state));
            // Without lanes, a pass that runs at all runs for real.
            let mask = (!self.lanes.is_empty()).then_some(running);
            hlo.set_mask(mask);
            self.passes.push(most);
            let outcome = pass(self, index, before.clone());
            self.passes.pop();
            hlo.set_mask(outer);
            let (goes_on, next) = outcome?;
            if !next.iter().zip(&before).all(|(next, before)| next.fits_into(before)) {
                return self
                    .refuse("StableHLO can't swap the arrays that a loop carries", "copy their elements instead");
            }
            self.columns.truncate(count);
            let kept = |(next, &old): (Tensor<'h>, _)| mask.map_or(next, |mask| mask.select(next, old));
            let next: Vec<_> = self.packed(next).into_iter().zip(&state[1 + mutable.len()..]).map(kept).collect();
            let running = running & goes_on;
            Ok((
                running.any(),
                [vec![running], memory(self), next, Vec::from_iter(index.map(|index| index + 1))].concat(),
            ))
        })?;
        Ok(unpack(self, &state))
    }
}
