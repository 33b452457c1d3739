//! Variables and temporaries, and the dropping of what they own.

use std::collections::BTreeMap;

use overdub_ir::Op;

use super::closures::stays_shared;
use super::place::Place;
use super::value::{Clash, Tag, Val};
use super::{Lowered, Lowerer, Stop, mutable_referent};
use crate::data::ty::Ty;

/// Something that has a value at a point of the function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Cell {
    /// The frame and the variable.
    Variable(usize, usize),
    /// The referent of the parameter at this place.
    Parameter(usize),
    /// Its expression's path, and how many others of that expression are live.
    Temporary(u64, usize),
    /// The value of the branch being lowered.
    Outcome,
    /// Whether this path has jumped.
    HasJumped,
    /// The value that the target at this depth is left with.
    Result(usize),
    /// Whether the loop at this depth makes another pass.
    GoesOn(usize),
    /// Whether the target at this depth was left by a jump to somewhere outside it.
    Escaped(usize),
}

pub(super) type State = BTreeMap<Cell, Val>;

impl Lowerer<'_, '_> {
    pub(super) fn get(&self, cell: Cell) -> Val {
        self.state.get(&cell).cloned().unwrap_or_default()
    }

    pub(super) fn set(&mut self, cell: Cell, value: impl Into<Val>) {
        self.state.insert(cell, value.into());
    }

    pub(super) fn remove(&mut self, cell: Cell) -> Val {
        self.state.remove(&cell).unwrap_or_default()
    }

    /// Gives the new leaves of `value` the name of the variable that `cell` is.
    pub(super) fn name(&self, cell: Cell, value: &Val) {
        if let Cell::Variable(_, variable) = cell {
            let name = self.request.function.tree.variables[variable].0;
            if !name.starts_with("__overdub") {
                value.for_each_leaf(&mut |leaf| self.ir.set_name(leaf, name));
            }
        }
    }

    pub(super) fn is_mutable(&self, cell: Cell) -> bool {
        !matches!(cell, Cell::Variable(_, variable) if !self.request.function.tree.variables[variable].2)
    }

    pub(super) fn cell_ty(&self, cell: Cell) -> Option<&'static Ty> {
        let tree = self.request.function.tree;
        match cell {
            Cell::Variable(_, variable) => self.known_ty(Some(tree.variables[variable].1)),
            Cell::Parameter(place) => mutable_referent(self.known_ty(Some(tree.params[place].slot))?),
            _ => None,
        }
    }

    /// Starts the life of `cell` in the scope at this depth.
    pub(super) fn declare(&mut self, cell: Cell, mut value: Val, scope: usize) -> Lowered<()> {
        if self.spilled.contains(&cell)
            && let Some(ty) = self.cell_ty(cell).cloned().or_else(|| self.ty_of(&value))
        {
            value = self.house(value, &ty)?;
        }
        self.name(cell, &value);
        self.scopes[scope].push(cell);
        self.set(cell, value);
        Ok(())
    }

    pub(super) fn declare_variable(&mut self, variable: usize, value: Val) -> Lowered<()> {
        let cell = Cell::Variable(self.frame, variable);
        let value = if let Some(ty) = self.cell_ty(cell) { self.coerce(value, ty)? } else { value };
        self.declare(cell, value, self.scopes.len() - 1)
    }

    pub(super) fn temporary(&mut self, value: impl Into<Val>) -> Lowered<Place> {
        self.temporary_in(self.temporary_scope, value.into())
    }

    pub(super) fn temporary_in(&mut self, scope: usize, value: Val) -> Lowered<Place> {
        let mut cells = (0..).map(|place| Cell::Temporary(self.path.0, place));
        let cell = cells.find(|cell| !self.state.contains_key(cell)).expect("the range is endless");
        self.declare(cell, value, scope)?;
        Ok(Place::cell(cell))
    }

    /// Runs `lower` in a new scope. Temporaries go on belonging to the outer one.
    pub(super) fn scoped<T>(&mut self, lower: impl FnOnce(&mut Self) -> Lowered<T>) -> Lowered<T> {
        self.scopes.push(Vec::new());
        let lowered = lower(self);
        if lowered.is_ok() {
            self.drop_scopes(self.scopes.len() - 1);
        }
        self.scopes.pop();
        lowered
    }

    /// Runs `lower` with its temporaries belonging to the innermost scope.
    pub(super) fn owning_temporaries<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.temporary_scope, self.scopes.len() - 1);
        let lowered = lower(self);
        self.temporary_scope = outer;
        lowered
    }

    /// Ends the lives of the cells in the scopes from this depth on.
    pub(super) fn drop_scopes(&mut self, first: usize) {
        for cell in self.scopes[first..].concat().into_iter().rev() {
            let value = self.remove(cell);
            if !self.captured.contains(&cell) {
                self.drop(&value);
            }
        }
    }

    pub(super) fn drop(&self, value: &Val) {
        match (value.tag(), value.children()) {
            (Some(tag), [Val::Leaf(handle)]) if tag.owns_handle() => drop(self.ir.push(Op::Drop(*handle))),
            (Some(tag), children) if tag.owns_children() => children.iter().for_each(|child| self.drop(child)),
            _ => {}
        }
    }

    /// Starts the function again with these cells in memory, unless they are there already.
    pub(super) fn spill(&self, Clash(mut cells): Clash) -> Stop {
        // A reference into the function's own copy of a parameter would outlive that.
        let may_escape = self.request.function.gives_references().unwrap_or(true);
        cells.retain(|cell| !(self.spilled.contains(cell) || (may_escape && matches!(cell, Cell::Parameter(_)))));
        if !cells.is_empty() {
            return Stop::Spill(cells);
        }
        let remedy =
            "a reference that is chosen at run time, returned or sliced must be to scalars, `Vec`s or structs of those";
        self.refuse("this use of a reference, closure or iterator", remedy)
    }

    /// Marks the closures that captured `cell` as no longer usable, since they would see its new value.
    pub(super) fn spend_closures(&mut self, cell: Cell) {
        fn spend(value: &Val, captures: &impl Fn(&Val) -> bool) -> Val {
            if captures(value) {
                Tag::Spent.of([])
            } else {
                value.with_children(value.children().iter().map(|child| spend(child, captures)))
            }
        }
        let (Cell::Variable(frame, variable), targets) = (cell, &self.targets) else { return };
        let is_shared = stays_shared(&self.get(cell));
        let captures = |value: &Val| {
            matches!(value.tag(), Some(Tag::Closure(closure, made_in))
                if *made_in == frame && closure.0.captures.contains(&variable) && (is_shared || !closure.0.is_move)
                    && targets.iter().all(|target| target.id != Some(closure.0.target)))
        };
        self.state.values_mut().filter(|value| value.has(&captures)).for_each(|value| *value = spend(value, &captures));
    }
}
