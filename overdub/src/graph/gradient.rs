//! Gradients: a sweep from a node back to its inputs, through the reverse mode of each operator.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::Location;

use overdub_ir::{Argument, Error, ErrorKind, Literal, Output, Result};
use overdub_passes::Reverse;

use super::lower::Lowering;
use super::slots::Id;
use super::types::{Type, at, during, guarded, mismatch};
use super::{Graph, NodeRef, Operator, Value};
use crate::Jit;
use crate::cache::Cache;

/// By the types of the arguments and then of the result, and the places of the arguments that are wanted.
pub(super) type Pullbacks = Cache<(Vec<Type>, Vec<usize>), Jit>;

impl Graph {
    /// The gradient of the float scalar `of` with respect to each of `nodes`, in that node's type and shape.
    ///
    /// It demands `of`, and sweeps back through the values that the nodes hold. Each operator compiles its own reverse
    /// mode once, so surgery compiles nothing but what is new. Nothing flows through an integer.
    ///
    /// # Errors
    /// A node is unknown or holds no floats, the demand fails, or an operator on the way has no derivative.
    #[track_caller]
    pub fn grad(&mut self, of: impl NodeRef, nodes: impl IntoIterator<Item: NodeRef>) -> Result<Vec<Value>> {
        let caller = Location::caller();
        let sweep = || self.sweep(self.find(of)?, &self.find_all(nodes)?);
        sweep().map_err(|error| at(error, caller))
    }

    fn sweep(&mut self, of: Id, nodes: &[Id]) -> Result<Vec<Value>> {
        for &id in nodes.iter().chain([&of]) {
            let slot = &self.slots[id];
            if !slot.ty.element.is_float() {
                return Err(mismatch(format!("`{}` holds {}, and a gradient needs floats", slot.name, slot.ty)));
            }
            self.freshen(id)?;
        }
        let value = self.slots[of].fresh_value();
        if value.literal().is_none() {
            let error = mismatch(format!("`{}` holds {}, so it has no gradient", self.slots[of].name, value.ty()));
            return Err(error.with_help("reduce it to a scalar first"));
        }
        let mut slopes = HashMap::from([(of, Value::from_literal(Literal::from_float(value.element(), 1.0)))]);
        let order = self.slots.upstream([of], |_| true);
        let (chosen, active) = (self.slots.new_mark(), self.slots.new_mark());
        nodes.iter().for_each(|&id| self.slots[id].mark = chosen);
        for &id in &order {
            let slot = &self.slots[id];
            if slot.mark != chosen
                && slot.ty.element.is_float()
                && slot.input_ids().any(|input| self.slots[input].mark >= chosen)
            {
                self.slots[id].mark = active;
            }
        }
        for &id in order.iter().rev() {
            let slot = &self.slots[id];
            let wanted: Vec<usize> =
                (0..slot.inputs.len()).filter(|&place| self.slots[slot.inputs[place].id].mark >= chosen).collect();
            let seed = if slot.mark == chosen { slopes.get(&id).cloned() } else { slopes.remove(&id) };
            let (Some(operator), Some(seed), false) = (&slot.operator, seed, wanted.is_empty()) else { continue };
            let parts = guarded(|| operator.pull_back(&self.arguments(id), &wanted, &seed));
            let parts = parts.map_err(|error| {
                at(during(format_args!("the gradient of `{}`", slot.name), &error), slot.defined_at)
            })?;
            for (place, part) in wanted.into_iter().zip(parts) {
                match slopes.entry(slot.inputs[place].id) {
                    Entry::Occupied(mut sum) => add(sum.get_mut(), &part),
                    Entry::Vacant(room) => drop(room.insert(part)),
                }
            }
        }
        let zeros = |value: &Value| match value.literal() {
            Some(literal) => Ok(Value::from_literal(Literal::from_bits(literal.ty(), 0))),
            None => Value::blank(value.element(), value.shape(), &mut None),
        };
        nodes
            .iter()
            .map(|&id| slopes.get(&id).cloned().map_or_else(|| zeros(self.slots[id].fresh_value()), Ok))
            .collect()
    }
}

/// Adds floats of one type and shape.
fn add(sum: &mut Value, part: &Value) {
    macro_rules! floats {
        ($($ty:ty)*) => {$(
            if let (Some(a), Some(b)) = (sum.get::<$ty>(), part.get::<$ty>()) {
                *sum = (a + b).into();
            } else if let (Some(sum), Some(part)) = (sum.array_mut::<$ty>(), part.get::<&[$ty]>()) {
                sum.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
            }
        )*};
    }
    floats!(f32 f64);
}

impl Operator {
    /// The gradients of the `wanted` arguments, given that of the result.
    fn pull_back(&self, arguments: &[&Value], wanted: &[usize], seed: &Value) -> Result<Vec<Value>> {
        if let Some(parts) = self.body().pull_back(arguments, wanted, seed) {
            return parts;
        }
        let types = arguments.iter().chain([&seed]).map(|value| value.ty()).collect();
        let code =
            self.pullbacks().get_or_make((types, wanted.to_vec()), |(types, wanted)| self.reverse(types, wanted))?;
        let mut all: Vec<_> = arguments.iter().map(|value| value.argument()).collect();
        all.push(Argument::Value(seed.to_datum()));
        // It runs the operator again, which has printed already.
        let results = code.call_untyped(&mut all, &mut Output::Writer(&mut std::io::sink()))?;
        let parts = results.into_iter().skip(1).zip(wanted);
        parts.map(|(datum, &place)| Value::from_datum(datum, Some(arguments[place].shape()))).collect()
    }

    fn reverse(&self, types: &[Type], wanted: &[usize]) -> Result<Jit> {
        let (result, params) = types.split_last().expect("the result has a type");
        let params: Vec<_> = params.iter().map(|ty| ("argument", ty.clone())).collect();
        let (mut to, params) = Lowering::new(self.name(), &params);
        let Some(result) = to.emit(self, &params, result)? else {
            let error = Error::new(
                ErrorKind::Unsupported,
                format!("`{}` runs Rust code, which has no derivative", self.name()),
            );
            return Err(error.with_help("make it with `Operator::function` or `Operator::array`, or write it as terms"));
        };
        to.finish([&result])?.apply(Reverse::new(wanted.iter().copied()).rules(crate::autodiff::rules()))?.jit()
    }
}
