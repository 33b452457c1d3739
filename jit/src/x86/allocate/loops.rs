//! Registers across inner loops, and the code that begins and ends those.
//!
//! Entering a loop settles where every value is at its top. Each pass is allocated as straight-line code, and ends with
//! the moves that put everything back. So the places at the top also hold after the loop, even if it is skipped.

use std::cmp::Reverse;

use super::{Allocator, Places, TRANSFER_SLOT, Uses, word_address};
use crate::vector::body::Course;
use crate::vector::launch::FUEL_LEFT;
use crate::x86::encode::{Condition, Operands, RAX, Rm};
use crate::x86::select::{Class, Loop, Memory, Selection, Variable, Virtual};

/// The registers of each class that variables leave free, so that they can always be moved.
const SPARE: usize = 2;

pub struct OpenLoop {
    top: usize,
    places: Places,
    /// The jumps that go past the loop.
    skips: Vec<usize>,
}

/// Gives each value that a loop uses from before it one more use, at the loop's end.
pub fn keep_alive_through_loops(selection: &Selection, uses: &mut [Uses]) {
    for inner in &selection.loops {
        for (uses, register) in uses.iter_mut().zip(&selection.registers) {
            if register.born <= inner.enter && uses.iter().any(|&place| inner.holds(place)) {
                uses.insert(uses.partition_point(|&place| place < inner.repeat), inner.repeat);
            }
        }
    }
}

impl Allocator<'_> {
    pub(super) fn enter_loop(&mut self, inner: &Loop) {
        for class in [Class::Vector, Class::Mask] {
            self.settle(inner, class);
        }
        let mut skips = Vec::new();
        if inner.is_guarded {
            skips.push(self.jump_if_no_lane());
        }
        if let Course::Counted { trips, .. } = inner.course {
            self.code.load(RAX, word_address(trips));
            self.code.store(self.word(trips + 1), RAX);
            self.code.general(&[0x85], RAX, Rm::Register(RAX), &[]); // test
            skips.push(self.code.jump(Some(Condition::Zero)));
        }
        self.open_loops.push(OpenLoop { top: self.code.bytes.len(), places: self.places.clone(), skips });
    }

    /// Shares out the registers of `class`: first to the variables, then to the invariants that the loop uses most.
    fn settle(&mut self, inner: &Loop, class: Class) {
        let holders = self.places.holders[class as usize];
        let pinned = holders.iter().flatten().filter(|&&value| self.is_pinned[value]).count();
        let available = self.registers(class).len() - pinned;
        let variables: Vec<Variable> =
            inner.variables.iter().copied().filter(|variable| self.class(variable.current) == class).collect();
        let mut invariants = self.invariants(inner);
        invariants.retain(|&value| self.class(value) == class && !self.is_pinned[value]);
        let weight = |&value: &Virtual| {
            let uses = self.uses[value].iter().filter(|&&place| inner.holds(place));
            Reverse(uses.map(|&place| self.selection.weight(place)).sum::<usize>())
        };
        invariants.sort_by_cached_key(weight);
        invariants.truncate(available.saturating_sub(self.pressure(inner, class).max(variables.len()) + 1));

        let is_initial = |value: &Virtual| variables.iter().any(|variable| variable.initial == *value);
        for value in holders.into_iter().flatten() {
            if !self.is_pinned[value] && !invariants.contains(&value) && !is_initial(&value) {
                self.evict(value);
            }
        }
        let (in_registers, in_memory) = variables.split_at(variables.len().min(available.saturating_sub(SPARE)));
        self.locked.clear();
        for variable in in_memory {
            let register = self.in_register(variable.initial);
            self.save(variable.current, register);
            // This keeps its slot until the next value is stored there.
            self.uses[variable.current].push(inner.repeat);
        }
        for (place, variable) in in_registers.iter().enumerate() {
            let is_needed_again = in_registers[place + 1..].iter().any(|later| later.initial == variable.initial);
            let register = match self.places.register[variable.initial] {
                Some(register) if self.dies_here(variable.initial) && !is_needed_again => {
                    self.unassign(variable.initial);
                    register
                }
                _ => {
                    let register = self.free_register(class);
                    self.load(variable.initial, register);
                    register
                }
            };
            self.assign(variable.current, register);
            self.locked.push(variable.current);
            self.wishes[variable.next] = Some(register);
        }
        for variable in &variables {
            self.release(&[variable.initial]);
            if !self.is_pinned[variable.initial] && !invariants.contains(&variable.initial) {
                self.evict(variable.initial);
            }
        }
        for value in invariants {
            self.in_register(value);
        }
    }

    /// The values from before the loop that it uses.
    fn invariants(&self, inner: &Loop) -> Vec<Virtual> {
        let is_invariant = |&value: &Virtual| {
            self.selection.registers[value].born <= inner.enter && self.uses[value].contains(&inner.repeat)
        };
        (0..self.uses.len()).filter(is_invariant).collect()
    }

    /// The most values of `class`, of those that the loop computes, that are alive at once.
    fn pressure(&self, inner: &Loop, class: Class) -> usize {
        let mut changes = Vec::new();
        for (register, uses) in self.selection.registers.iter().zip(&self.uses) {
            if register.class == class && register.home.is_none() && inner.holds(register.born) {
                changes.extend(uses.last().into_iter().flat_map(|&last| [(register.born, 1), (last, -1)]));
            }
        }
        changes.sort_unstable();
        let alive = changes.into_iter().scan(0, |alive: &mut isize, (_, change)| {
            *alive += change;
            Some(*alive)
        });
        alive.max().map_or(0, |most| most.max(0).unsigned_abs())
    }

    pub(super) fn repeat_loop(&mut self, inner: &Loop) {
        let OpenLoop { top, places, mut skips } = self.open_loops.pop().expect("the loop was entered");
        self.return_to(inner, &places);
        match &inner.course {
            Course::Counted { trips, cursors } => {
                const ADD: u8 = 0x01;
                const SUBTRACT: u8 = 0x29;
                cursors.iter().for_each(|cursor| self.combine_words(ADD, cursor.base, cursor.step));
                self.count_down(trips + 1, Condition::NotZero, top);
                cursors.iter().for_each(|cursor| self.combine_words(SUBTRACT, cursor.base, cursor.step + 1));
            }
            Course::Masked => {
                skips.push(self.jump_if_no_lane());
                self.count_down(FUEL_LEFT, Condition::Greater, top);
            }
        }
        skips.into_iter().for_each(|skip| self.code.land(skip));

        self.places = places;
        for &Variable { current, last, .. } in &inner.variables {
            let register = self.places.register[current];
            self.unassign(current);
            register.into_iter().for_each(|register| self.assign(last, register));
            self.places.memory[last] = self.places.memory[current].take();
            self.release(&[last]);
        }
        self.release(&self.invariants(inner));
    }

    /// Puts each variable's next value where `top` has the variable, and every other value back where it was.
    fn return_to(&mut self, inner: &Loop, top: &Places) {
        self.locked.clear();
        for variable in &inner.variables {
            if let Some(slot) = top.memory[variable.current] {
                let (register, address) = (self.in_register(variable.next), self.address(slot));
                let store = self.selection.transfer(self.class(variable.next), true);
                self.code.vector(store, Operands::new(register, 0, address));
                self.spills += self.selection.weight(self.now);
            }
        }
        for class in [Class::Vector, Class::Mask] {
            let source = |value: Virtual| {
                inner
                    .variables
                    .iter()
                    .find(|variable| variable.current == value)
                    .map_or(value, |variable| variable.next)
            };
            let moves =
                (0..).zip(top.holders[class as usize]).filter_map(|(target, value)| Some((source(value?), target)));
            let mut moves: Vec<(Virtual, u8)> = moves.collect();
            moves.retain(|&(value, target)| self.places.register[value] != Some(target));
            while let Some(&(first, _)) = moves.first() {
                let is_read = |register| moves.iter().any(|&(value, _)| self.places.register[value] == Some(register));
                match moves.iter().position(|&(_, target)| !is_read(target)) {
                    Some(place) => {
                        let (value, target) = moves.remove(place);
                        self.load(value, target);
                    }
                    // Only cycles are left, so each value is in a register. One goes through memory.
                    None => self.evict(first),
                }
            }
        }
    }

    /// Returns the jump, which depends on the `Any` just before.
    fn jump_if_no_lane(&mut self) -> usize {
        let bits = self.address(Memory::Slot(TRANSFER_SLOT));
        self.code.general(&[0x83], 7, bits, &[0]); // cmp
        self.code.jump(Some(Condition::Zero))
    }

    fn count_down(&mut self, word: usize, goes_on: Condition, top: usize) {
        self.code.general(&[0x83], 5, self.word(word), &[1]); // sub
        self.code.jump_back(Some(goes_on), top);
    }

    /// `opcode` is that of the form which writes to its r/m operand. Two more makes it read that operand instead.
    fn combine_words(&mut self, opcode: u8, target: usize, source: usize) {
        match self.word(target) {
            Rm::Register(register) => self.code.general(&[opcode + 2], register, word_address(source), &[]),
            memory => {
                self.code.load(RAX, word_address(source));
                self.code.general(&[opcode], RAX, memory, &[]);
            }
        }
    }
}
