//! Closures. Each call of one lowers its body in place.

use super::place::Place;
use super::scope::Cell;
use super::value::{ClosureRef, Holds, Tag, Val};
use super::{Lowered, Lowerer};
use crate::reflect::syntax::Closure;
use crate::reflect::witness::Probed;

/// Whether `tag` is memory that a `move` closure gets its own copy of.
fn is_copied(tag: &Tag) -> bool {
    matches!(tag, Tag::Buffer { holds, is_pinned, .. } if *is_pinned || *holds != Holds::Vec)
}

/// Whether a `move` closure that captures `value` shares some of it with the variable.
pub(super) fn stays_shared(value: &Val) -> bool {
    match value.tag() {
        Some(tag) if is_copied(tag) => false,
        Some(Tag::Record(_) | Tag::Array(_)) => value.children().iter().any(stays_shared),
        _ => value.needs_drop(),
    }
}

impl Lowerer<'_, '_> {
    pub(super) fn closure(&mut self, closure: &'static Closure) -> Lowered {
        let mut captures = Vec::new();
        for &variable in closure.captures.iter().filter(|_| closure.is_move) {
            let cell = Cell::Variable(self.frame, variable);
            let capture = self.capture(&self.get(cell))?;
            if capture.needs_drop() {
                self.captured.insert(cell);
            }
            captures.push(capture);
        }
        Ok(Tag::Closure(ClosureRef(closure), self.frame).of(captures))
    }

    /// A copy of what is `Copy` in `value`. The rest is shared, since rustc lets only one side go on using it.
    fn capture(&mut self, value: &Val) -> Lowered {
        match value.tag() {
            Some(tag) if is_copied(tag) => self.duplicate(value),
            Some(Tag::Record(_) | Tag::Array(_)) => value.try_map(|child| self.capture(child)),
            _ => Ok(value.clone()),
        }
    }

    /// Calls the closure or function that `place` holds.
    pub(super) fn call_place(&mut self, place: &Place, arguments: Vec<Val>) -> Lowered {
        let callee = self.peek(place)?;
        let (result, after) = self.call_value(&callee, arguments)?;
        if after != callee {
            self.put(place, &after)?;
        }
        Ok(result)
    }

    /// Calls a closure or function that a method was given.
    pub(super) fn apply(&mut self, callee: &Val, arguments: impl Into<Vec<Val>>) -> Lowered {
        let (result, after) = self.call_value(callee, arguments.into())?;
        if after != *callee {
            return Err(
                self.refuse("a `move` closure that changes its own captures, as an argument,", "leave out `move`")
            );
        }
        Ok(result)
    }

    /// Calls a closure or function for the last time.
    pub(super) fn apply_once(&mut self, callee: &Val, arguments: impl Into<Vec<Val>>) -> Lowered {
        self.call_value(callee, arguments.into()).map(|called| called.0)
    }

    fn call_function_value(&mut self, slot: usize, arguments: &[Val]) -> Lowered {
        let result = self.call_item(slot, arguments, None)?;
        let Probed { id, name, .. } = self.request.function.witness.slots[slot];
        if let Some(reason) = self.program.reason(id) {
            return Err(reason.into());
        }
        result.ok_or_else(|| self.refuse(format!("`{name}` as a value"), "call it in a closure, as in `|x| f(x)`"))
    }

    /// The result, and the callee as the call leaves it.
    fn call_value(&mut self, callee: &Val, arguments: Vec<Val>) -> Lowered<(Val, Val)> {
        let (closure, made_in) = match callee.tag() {
            Some(&Tag::Closure(ClosureRef(closure), made_in)) => (closure, made_in),
            Some(&Tag::Function(slot)) => {
                let site = self.item_site(slot, None, arguments.len());
                let result = self.at_site(site, &arguments, |lowerer| lowerer.call_function_value(slot, &arguments))?;
                return Ok((result, callee.clone()));
            }
            Some(Tag::Spent) => {
                return Err(self.refuse(
                    "a closure whose variable has since been assigned",
                    "make the closure after the assignment",
                ));
            }
            _ => {
                return Err(self.refuse("a call through this value", "call a function by its name, or a local closure"));
            }
        };
        let frame = if closure.is_move { std::ptr::from_ref(closure).addr() } else { made_in };
        let outer_frame = std::mem::replace(&mut self.frame, frame);
        let called = self.scoped(|lowerer| {
            let cells: Vec<Cell> = closure.captures.iter().map(|&variable| Cell::Variable(frame, variable)).collect();
            for (&cell, capture) in cells.iter().zip(callee.children()) {
                lowerer.declare(cell, capture.clone(), lowerer.scopes.len() - 1)?;
            }
            let declared: Vec<Val> = cells.iter().map(|&cell| lowerer.get(cell)).collect();
            let result = lowerer.body(closure.target, |lowerer| {
                closure
                    .params
                    .iter()
                    .zip(arguments)
                    .try_for_each(|(pattern, argument)| lowerer.bind_value(pattern, argument))?;
                lowerer.expr(closure.body)
            })?;
            let captures = cells.iter().zip(callee.children()).zip(declared).map(|((&cell, capture), declared)| {
                // A capture in memory was copied there, and only one that is `mut` can have changed.
                let is_unchanged = declared != *capture && !capture.needs_drop() && !lowerer.is_mutable(cell);
                if is_unchanged { Ok(capture.clone()) } else { lowerer.extract(&Place::cell(cell)) }
            });
            Ok((result, callee.with_children(captures.collect::<Lowered<Vec<_>>>()?)))
        });
        self.frame = outer_frame;
        called
    }
}
