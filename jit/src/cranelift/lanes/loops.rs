//! The inner loops of a 128-bit routine.

use std::collections::BTreeMap;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, Block, InstBuilder};
use cranelift_frontend::Variable;

use super::Emitter;
use crate::vector::body::Course;
use crate::vector::graph::NodeId;
use crate::vector::launch::FUEL;

#[derive(Default)]
pub struct Loops {
    /// The addresses that move with a loop, by their words.
    cursors: BTreeMap<usize, Variable>,
    fuel: Option<Variable>,
    /// The variables of the loop that is about to begin.
    entering: Vec<NodeId>,
    open: Vec<OpenLoop>,
}

struct OpenLoop {
    top: Block,
    after: Block,
    /// The passes that it may still make.
    left: Variable,
}

impl Emitter<'_, '_> {
    pub(super) fn load_cursors(&mut self) {
        for course in &self.routine.loops {
            let Course::Counted { cursors, .. } = course else { continue };
            for cursor in cursors {
                let address = self.word(cursor.base);
                let variable = self.new_variable(address);
                self.loops.cursors.insert(cursor.base, variable);
            }
        }
    }

    /// The address that began as the argument word `base`.
    pub(super) fn pointer(&mut self, base: usize) -> ir::Value {
        match self.loops.cursors.get(&base) {
            Some(&cursor) => self.builder.use_var(cursor),
            None => self.word(base),
        }
    }

    pub(super) fn refuel(&mut self) {
        if self.routine.needs_fuel() {
            let fuel = self.word(FUEL);
            self.loops.fuel = Some(self.new_variable(fuel));
        }
    }

    pub(super) fn variable(&mut self, id: NodeId, initial: ir::Value) {
        let variable = self.new_variable(initial);
        self.variables.insert(id, variable);
        self.loops.entering.push(id);
    }

    pub(super) fn enter(&mut self, inner: usize, guard: Option<ir::Value>) {
        let [top, after] = [(); 2].map(|()| self.builder.create_block());
        guard.into_iter().for_each(|mask| self.leave_if_no_lane(mask, after));
        let left = match self.routine.loops[inner] {
            Course::Counted { trips, .. } => {
                let trips = self.word(trips);
                let left = self.new_variable(trips);
                self.builder.ins().brif(trips, top, [], after, []);
                left
            }
            Course::Masked => {
                self.builder.ins().jump(top, []);
                self.loops.fuel.expect("a block with a masked loop has fuel")
            }
        };
        self.builder.switch_to_block(top);
        for id in std::mem::take(&mut self.loops.entering) {
            self.values[id.index()] = self.builder.use_var(self.variables[&id]);
        }
        self.loops.open.push(OpenLoop { top, after, left });
    }

    pub(super) fn repeat(&mut self, inner: usize, again: Option<ir::Value>) {
        let OpenLoop { top, after, left } = self.loops.open.pop().expect("the loop was entered");
        again.into_iter().for_each(|mask| self.leave_if_no_lane(mask, after));
        let (cursors, is_left) = match &self.routine.loops[inner] {
            Course::Counted { cursors, .. } => (&cursors[..], IntCC::NotEqual),
            Course::Masked => (&[][..], IntCC::SignedGreaterThan),
        };
        for cursor in cursors {
            let (address, step) = (self.pointer(cursor.base), self.word(cursor.step));
            let moved = self.builder.ins().iadd(address, step);
            self.builder.def_var(self.loops.cursors[&cursor.base], moved);
        }
        let (before, ended) = (self.builder.use_var(left), self.builder.create_block());
        let fewer = self.builder.ins().iadd_imm_s(before, -1);
        self.builder.def_var(left, fewer);
        let goes_on = self.builder.ins().icmp_imm_u(is_left, fewer, 0);
        self.builder.ins().brif(goes_on, top, [], ended, []);

        self.builder.switch_to_block(ended);
        for cursor in cursors {
            let (address, distance) = (self.pointer(cursor.base), self.word(cursor.step + 1));
            let moved = self.builder.ins().isub(address, distance);
            self.builder.def_var(self.loops.cursors[&cursor.base], moved);
        }
        self.builder.ins().jump(after, []);
        self.builder.switch_to_block(after);
    }

    fn leave_if_no_lane(&mut self, mask: ir::Value, after: Block) {
        let (any, stay) = (self.builder.ins().vany_true(mask), self.builder.create_block());
        self.builder.ins().brif(any, stay, [], after, []);
        self.builder.switch_to_block(stay);
    }
}
