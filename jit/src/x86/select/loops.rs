//! Inner loops: where each begins and ends, and the virtual registers of what it carries.

use super::{Class, Form, Selection, Virtual};
use crate::vector::body::Course;

/// How many passes an inner loop is taken to make.
const TYPICAL_PASSES: usize = 16;

#[derive(Clone, Copy)]
pub struct Variable {
    pub initial: Virtual,
    /// Its value within a pass.
    pub current: Virtual,
    pub next: Virtual,
    /// Its value after the loop.
    pub last: Virtual,
}

pub struct Loop {
    pub course: Course,
    pub variables: Vec<Variable>,
    /// Whether an `Any` comes before its `Enter`.
    pub is_guarded: bool,
    /// The places of its first and last instructions.
    pub enter: usize,
    pub repeat: usize,
}

impl Loop {
    pub(super) fn new(course: Course) -> Loop {
        Loop { course, variables: Vec::new(), is_guarded: false, enter: 0, repeat: 0 }
    }

    /// Whether the instruction at `place` runs on each pass.
    pub fn holds(&self, place: usize) -> bool {
        self.enter < place && place <= self.repeat
    }
}

impl Selection {
    /// About how often the instruction at `place` runs in a block.
    pub fn weight(&self, place: usize) -> usize {
        let depth = self.loops.iter().filter(|inner| inner.holds(place)).count();
        if place < self.salvage_start { TYPICAL_PASSES.pow(depth as u32) } else { 0 }
    }

    pub(super) fn variable(&mut self, initial: Virtual) -> Virtual {
        let current = self.register(self.registers[initial].class, None);
        self.entering.push(Variable { initial, current, next: current, last: current });
        current
    }

    pub(super) fn enter(&mut self, inner: usize, guard: &[Virtual]) -> Virtual {
        let variables = std::mem::take(&mut self.entering);
        let initial: Vec<Virtual> = variables.iter().map(|variable| variable.initial).collect();
        let enter = self.control(guard, Form::Enter(inner), &initial);
        variables.iter().for_each(|variable| self.registers[variable.current].born = enter + 1);
        self.open_loops.push(inner);
        let inner = &mut self.loops[inner];
        (inner.variables, inner.is_guarded, inner.enter) = (variables, !guard.is_empty(), enter);
        Virtual::MAX
    }

    pub(super) fn next(&mut self, current: Virtual, next: Virtual) -> Virtual {
        let inner = &mut self.loops[*self.open_loops.last().expect("a variable changes within its loop")];
        inner
            .variables
            .iter_mut()
            .filter(|variable| variable.current == current)
            .for_each(|variable| variable.next = next);
        Virtual::MAX
    }

    pub(super) fn repeat(&mut self, inner: usize, again: &[Virtual]) -> Virtual {
        let mut variables = std::mem::take(&mut self.loops[inner].variables);
        let next: Vec<Virtual> = variables.iter().map(|variable| variable.next).collect();
        self.loops[inner].repeat = self.control(again, Form::Repeat(inner), &next);
        for variable in &mut variables {
            variable.last = self.register(self.registers[variable.current].class, None);
        }
        self.loops[inner].variables = variables;
        self.open_loops.pop();
        Virtual::MAX
    }

    pub(super) fn final_value(&self, current: Virtual) -> Virtual {
        let mut variables = self.loops.iter().flat_map(|inner| &inner.variables);
        variables.find(|variable| variable.current == current).expect("its loop has ended").last
    }

    /// Emits one end of a loop, after the test of `mask` if there is one. Returns its place.
    fn control(&mut self, mask: &[Virtual], form: Form, sources: &[Virtual]) -> usize {
        if !mask.is_empty() {
            self.effect(self.mask_to_bits(), Form::Any, mask);
        }
        self.effect(self.transfer(Class::Vector, false), form, sources);
        self.instructions.len() - 1
    }
}
