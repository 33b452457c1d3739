//! The source variables that values stand for.

use std::sync::Arc;

use crate::{Function, Inst, Location, Region, Value};

/// A place between instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Point {
    /// Before the first instruction of a region.
    Start(Region),
    /// After an instruction, in the same region.
    After(Inst),
}

/// A variable of the source getting a value. It does nothing at run time, and keeps no value alive.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub(crate) point: Point,
    pub(crate) value: Value,
    pub(crate) variable: Variable,
    /// How many of the function's assignments were made before it.
    pub(crate) order: usize,
}

/// A name, and the place where it gets a value.
pub(crate) type Variable = Arc<(Box<str>, Option<Location>)>;

impl Assignment {
    /// How the variable is spelled.
    pub fn name(&self) -> &str {
        &self.variable.0
    }

    /// Where in the source it happens.
    pub fn location(&self) -> Option<&Location> {
        self.variable.1.as_ref()
    }

    /// The value. A variable that is made of several has an assignment for each.
    pub fn value(&self) -> Value {
        self.value
    }

    /// Where in the function it happens. The value is in scope there.
    pub fn point(&self) -> Point {
        self.point
    }
}

impl Function {
    /// Every assignment to a variable.
    pub fn assignments(&self) -> &[Assignment] {
        &self.assignments
    }

    /// The assignments at `point`, in order.
    pub fn assignments_at(&self, point: Point) -> &[Assignment] {
        let rest = &self.assignments[self.assignments.partition_point(|assignment| assignment.point < point)..];
        &rest[..rest.partition_point(|assignment| assignment.point == point)]
    }

    /// The first assignment of `value`. For a parameter, that is its declaration.
    pub fn first_assignment(&self, value: Value) -> Option<&Assignment> {
        let of_value = self.assignments.iter().filter(|assignment| assignment.value == value);
        of_value.min_by_key(|assignment| assignment.order)
    }
}
