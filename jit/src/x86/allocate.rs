//! Register allocation and encoding, in one walk over straight-line code.
//!
//! When registers run out, the value whose next use is furthest away gives up its own.

use super::Isa;
use super::encode::{Assembler, Gpr, Length, Map, Opcode, Operands, Prefix, RAX, RCX, RDI, RSI, RSP, Rm};
use super::select::{Class, Fold, Form, Instruction, Memory, Selection, Virtual};

/// The slot through which a general register reaches a vector.
const TRANSFER_SLOT: u32 = 0;

/// Where every value is. The exit path starts from a copy.
#[derive(Clone)]
pub struct Places {
    register: Vec<Option<u8>>,
    memory: Vec<Option<Memory>>,
    /// For each class, the value in each register.
    holders: [[Option<Virtual>; 32]; 2],
    free_slots: Vec<u32>,
}

pub struct Allocator<'a> {
    selection: &'a Selection,
    pub code: Assembler,
    pub places: Places,
    /// The argument words that are kept in general registers.
    pointers: &'a [(usize, Gpr)],
    /// The instructions that use each value, in order.
    uses: Vec<Vec<usize>>,
    /// The values that keep their place through every pass of the loop.
    is_pinned: Vec<bool>,
    /// The values that the current instruction needs, which can't be evicted.
    locked: Vec<Virtual>,
    now: usize,
    pub slot_count: u32,
    pub spills: usize,
    /// The most vector registers that held computed values at once.
    pub peak_pressure: usize,
}

impl<'a> Allocator<'a> {
    pub fn new(selection: &'a Selection, pointers: &'a [(usize, Gpr)]) -> Self {
        let count = selection.registers.len();
        let mut uses = vec![Vec::new(); count];
        for (place, instruction) in selection.instructions.iter().enumerate() {
            instruction.sources.iter().for_each(|&source| uses[source].push(place));
        }
        let memory = selection.registers.iter().map(|register| register.home).collect();
        Allocator {
            selection,
            code: Assembler::default(),
            places: Places { register: vec![None; count], memory, holders: [[None; 32]; 2], free_slots: Vec::new() },
            pointers,
            uses,
            is_pinned: vec![false; count],
            locked: Vec::new(),
            now: 0,
            slot_count: TRANSFER_SLOT + 1,
            spills: 0,
            peak_pressure: 0,
        }
    }

    pub fn registers(&self, class: Class) -> std::ops::Range<u8> {
        match (class, self.selection.isa) {
            // `k0` means "no mask".
            (Class::Mask, _) => 1..8,
            (Class::Vector, Isa::Avx2) => 0..16,
            (Class::Vector, Isa::Avx512) => 0..32,
        }
    }

    /// Emits the code before the loop: the `count` most used invariant values go into registers for good.
    pub fn pin_invariants(&mut self, count: usize) {
        let mut invariants: Vec<Virtual> = (0..self.uses.len()).filter(|&value| self.is_invariant(value)).collect();
        for &value in &invariants {
            // AVX2 can't repeat a word while it computes, so the word is repeated once, into the frame.
            if let (Isa::Avx2, Some(Memory::Word(_))) = (self.selection.isa, self.places.memory[value]) {
                self.load(value, 0);
                self.save(value, 0);
            }
        }
        let hot_uses = |value: Virtual| self.uses[value].partition_point(|&place| place < self.selection.salvage_start);
        invariants.retain(|&value| hot_uses(value) > 0);
        // An accumulator in memory would make each block wait for the store of the block before.
        invariants.sort_by_key(|&value| std::cmp::Reverse((self.is_accumulator(value), hot_uses(value))));
        for (value, register) in invariants.into_iter().zip(self.registers(Class::Vector).rev()).take(count) {
            self.load(value, register);
            self.assign(value, register);
            self.is_pinned[value] = true;
        }
    }

    /// Emits the code after the loop: the accumulators that are in registers go back to their words.
    pub fn save_accumulators(&mut self) {
        for value in 0..self.uses.len() {
            if let (true, Some(register)) =
                (self.is_pinned[value] && self.is_accumulator(value), self.places.register[value])
            {
                let home = self.home(value);
                self.code.vector(self.transfer(Class::Vector, true), Operands::new(register, 0, home));
            }
        }
    }

    fn home(&mut self, accumulator: Virtual) -> Rm {
        self.address(self.selection.registers[accumulator].home.expect("an accumulator has words"))
    }

    fn is_accumulator(&self, value: Virtual) -> bool {
        matches!(self.selection.registers[value].home, Some(Memory::Accumulator(_)))
    }

    fn is_invariant(&self, value: Virtual) -> bool {
        self.selection.registers[value].home.is_some_and(|home| !matches!(home, Memory::Stream { .. }))
    }

    fn class(&self, value: Virtual) -> Class {
        self.selection.registers[value].class
    }

    fn next_use(&self, value: Virtual) -> Option<usize> {
        let uses = &self.uses[value];
        uses.get(uses.partition_point(|&place| place <= self.now)).copied()
    }

    fn dies_here(&self, value: Virtual) -> bool {
        !self.is_pinned[value] && self.next_use(value).is_none()
    }

    fn assign(&mut self, value: Virtual, register: u8) {
        self.places.register[value] = Some(register);
        self.places.holders[self.class(value) as usize][usize::from(register)] = Some(value);
    }

    fn unassign(&mut self, value: Virtual) {
        if let Some(register) = self.places.register[value].take() {
            self.places.holders[self.class(value) as usize][usize::from(register)] = None;
        }
    }

    /// Frees the register and spill slot of each of `values` that has no later use.
    fn release(&mut self, values: &[Virtual]) {
        for &value in values {
            if self.dies_here(value) {
                self.unassign(value);
                if let Some(Memory::Slot(slot)) =
                    self.places.memory[value].take_if(|_| self.selection.registers[value].home.is_none())
                {
                    self.places.free_slots.push(slot);
                }
            }
        }
    }

    fn free_register(&mut self, class: Class) -> u8 {
        let holders = self.places.holders[class as usize];
        if let Some(register) = self.registers(class).find(|&register| holders[usize::from(register)].is_none()) {
            return register;
        }
        // A value that is in memory already costs no store, so it counts as further away.
        let distance = |&value: &Virtual| {
            (self.next_use(value).map_or(usize::MAX / 4, |place| place - self.now))
                << usize::from(self.places.memory[value].is_some())
        };
        let candidates =
            holders.into_iter().flatten().filter(|value| !self.is_pinned[*value] && !self.locked.contains(value));
        let victim = candidates.max_by_key(distance).expect("an instruction locks fewer registers than a class has");
        let register = self.places.register[victim].expect("the victim has a register");
        if self.places.memory[victim].is_none() {
            self.save(victim, register);
            self.spills += usize::from(self.now < self.selection.salvage_start);
        }
        self.unassign(victim);
        register
    }

    fn transfer(&self, class: Class, is_store: bool) -> Opcode {
        match class {
            Class::Vector => self.selection.opcode(Prefix::None, Map::M0F, 0x10 + u8::from(is_store), false),
            Class::Mask => self.selection.on_masks(0x90 + u8::from(is_store), Length::Bits128),
        }
    }

    fn save(&mut self, value: Virtual, register: u8) {
        let slot = Memory::Slot(self.places.free_slots.pop().unwrap_or_else(|| {
            self.slot_count += 1;
            self.slot_count - 1
        }));
        self.places.memory[value] = Some(slot);
        let address = self.address(slot);
        self.code.vector(self.transfer(self.class(value), true), Operands::new(register, 0, address));
    }

    /// Copies `value` into `register`, from wherever it is.
    fn load(&mut self, value: Virtual, register: u8) {
        let (rm, is_lane) = self.locate(value);
        let opcode = if is_lane { self.selection.broadcast() } else { self.transfer(self.class(value), false) };
        self.code.vector(opcode, Operands::new(register, 0, rm));
    }

    /// Where `value` is, and whether that is one lane to be repeated.
    fn locate(&mut self, value: Virtual) -> (Rm, bool) {
        match (self.places.register[value], self.places.memory[value]) {
            (Some(register), _) => (Rm::Register(register), false),
            (None, Some(memory)) => (self.address(memory), matches!(memory, Memory::PoolLane(_) | Memory::Word(_))),
            (None, None) => unreachable!("a live value is somewhere"),
        }
    }

    /// The operand for `memory`. It may use `rax`, so it is good only until the next one is asked for.
    fn address(&mut self, memory: Memory) -> Rm {
        match memory {
            Memory::Pool(offset) | Memory::PoolLane(offset) => Rm::Pool(offset),
            Memory::Word(word) | Memory::Accumulator(word) => word_address(word),
            Memory::Slot(slot) => Rm::Based(RSP, (slot * self.selection.isa.vector_bytes()) as i32),
            // An address can't subtract its index.
            Memory::Stream { stream, first_lane } if stream.is_reversed => {
                self.code.general(&[0x6b], RAX, Rm::Register(RSI), &[stream.stride() as u8]); // imul
                self.code.general(&[0x03], RAX, word_address(stream.base), &[]); // add
                Rm::Based(RAX, stream.vector_offset(first_lane, self.selection.lanes()))
            }
            Memory::Stream { stream, first_lane } => Rm::Indexed {
                base: self.pointer(stream.base),
                index: RSI,
                scale: stream.bytes,
                offset: (first_lane * stream.bytes) as i32,
            },
        }
    }

    fn pointer(&mut self, word: usize) -> Gpr {
        self.pointers.iter().find(|pointer| pointer.0 == word).map(|pointer| pointer.1).unwrap_or_else(|| {
            self.code.load(RAX, word_address(word));
            RAX
        })
    }

    fn in_register(&mut self, value: Virtual) -> u8 {
        self.places.register[value].unwrap_or_else(|| {
            let register = self.free_register(self.class(value));
            self.load(value, register);
            self.assign(value, register);
            register
        })
    }

    /// Brings `value` into a register unless the instruction may as well read it from memory.
    fn prepare(&mut self, value: Virtual, fold: Fold) {
        // A stream may be misaligned, which makes each read of it dear.
        let is_reread_stream =
            matches!(self.places.memory[value], Some(Memory::Stream { .. })) && !self.dies_here(value);
        if fold == Fold::Never || is_reread_stream {
            self.in_register(value);
        }
    }

    /// Gives the result a register, which may be that of a source that dies here, and encodes the instruction.
    fn finish(&mut self, instruction: &Instruction, rm: Virtual, fields: impl FnOnce(u8, Rm) -> Operands) {
        let result = instruction.result.expect("the instruction has a result");
        let reusable = instruction
            .sources
            .iter()
            .filter(|&&source| self.dies_here(source) && self.class(source) == self.class(result));
        let register = reusable
            .copied()
            .find_map(|source| self.places.register[source])
            .unwrap_or_else(|| self.free_register(self.class(result)));
        let (rm, broadcast) = self.locate(rm);
        let operands = fields(register, rm);
        self.code.vector(
            instruction.opcode,
            Operands { broadcast, immediate: operands.immediate.or(instruction.immediate), ..operands },
        );
        self.define(instruction, register);
    }

    fn define(&mut self, instruction: &Instruction, register: u8) {
        self.release(&instruction.sources);
        let result = instruction.result.expect("the instruction has a result");
        self.assign(result, register);
        self.release(&[result]);
    }

    pub fn run(&mut self, instructions: std::ops::Range<usize>) {
        for place in instructions {
            let instruction = &self.selection.instructions[place];
            self.now = place;
            self.locked.clear();
            self.locked.extend(&instruction.sources);
            self.instruction(instruction);
            if place < self.selection.salvage_start {
                self.peak_pressure =
                    self.peak_pressure.max(self.places.holders[Class::Vector as usize].iter().flatten().count());
            }
        }
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let &Instruction { opcode, form, .. } = instruction;
        match (form, &instruction.sources[..]) {
            (Form::Unary(fold), &[a]) => {
                self.prepare(a, fold);
                self.finish(instruction, a, |result, a| Operands::new(result, 0, a));
            }
            (Form::Binary(fold), &[a, b]) => {
                let (a, b) = if fold == Fold::Either && self.places.register[a].is_none() { (b, a) } else { (a, b) };
                let a = self.in_register(a);
                self.prepare(b, fold);
                self.finish(instruction, b, |result, b| Operands::new(result, a, b));
            }
            (Form::ShiftByImmediate(extension), &[a]) => {
                self.in_register(a);
                self.finish(instruction, a, |result, a| Operands::new(extension, result, a));
            }
            (Form::Extract, &[a]) => {
                let source = self.in_register(a);
                self.finish(instruction, a, |result, _| Operands::new(source, 0, Rm::Register(result)));
            }
            (Form::Blend, &[clear, set, mask]) => {
                let (clear, mask, isa) = (self.in_register(clear), self.in_register(mask), self.selection.isa);
                self.prepare(set, Fold::Last);
                self.finish(instruction, set, |result, set| match isa {
                    Isa::Avx2 => Operands { immediate: Some(mask << 4), ..Operands::new(result, clear, set) },
                    Isa::Avx512 => Operands { mask, ..Operands::new(result, clear, set) },
                });
            }
            (Form::MulAdd, &[a, b, c]) => self.mul_add(instruction, [a, b, c]),
            (Form::Load(memory), []) => {
                let (register, address) = (self.free_register(Class::Vector), self.address(memory));
                self.code.vector(opcode, Operands::new(register, 0, address));
                self.define(instruction, register);
            }
            (Form::Store(memory), &[value]) => {
                let (register, address) = (self.in_register(value), self.address(memory));
                self.code.vector(opcode, Operands::new(register, 0, address));
                self.release(&[value]);
            }
            (Form::Update(accumulator), &[value]) => {
                let register = self.in_register(value);
                let pinned = self.places.register[accumulator].filter(|_| self.is_pinned[accumulator]);
                let target = pinned.map_or_else(|| self.home(accumulator), Rm::Register);
                self.code.vector(opcode, Operands::new(register, 0, target));
                self.release(&[value]);
            }
            (Form::Gather { base, bytes }, &[indices, mask]) => {
                let (index, mask, register) =
                    (self.in_register(indices), self.in_register(mask), self.free_register(Class::Vector));
                let address = Rm::Indexed { base: self.pointer(base), index, scale: bytes, offset: 0 };
                self.code.vector(
                    opcode,
                    match self.selection.isa {
                        Isa::Avx2 => Operands::new(register, mask, address),
                        Isa::Avx512 => Operands { mask, ..Operands::new(register, 0, address) },
                    },
                );
                self.define(instruction, register);
            }
            (Form::Broadcast(source), []) => {
                let (register, slot) = (self.free_register(Class::Vector), self.address(Memory::Slot(TRANSFER_SLOT)));
                self.code.store(slot, source);
                self.code.vector(opcode, Operands::new(register, 0, slot));
                self.define(instruction, register);
            }
            (Form::Exit(first_lane), &[mask]) => {
                let register = self.in_register(mask);
                self.code.vector(opcode, Operands::new(RAX, 0, Rm::Register(register)));
                if first_lane > 0 {
                    self.code.general(&[0xc1], 4, Rm::Register(RAX), &[first_lane as u8]); // shl
                }
                self.code.general(&[0x0b], RCX, Rm::Register(RAX), &[]); // or
                self.release(&[mask]);
            }
            _ => unreachable!("{form:?} has the wrong count of sources"),
        }
    }

    /// An FMA overwrites one source. Its three forms let that be any of them, and let any other be in memory.
    fn mul_add(&mut self, instruction: &Instruction, sources: [Virtual; 3]) {
        const ADDEND: usize = 2;
        let is_in_register = |allocator: &Self, place: usize| allocator.places.register[sources[place]].is_some();
        // Best is a register that is no longer needed; next, a value that has to be loaded in any case.
        let overwritten = (0..3).find(|&place| is_in_register(self, place) && self.dies_here(sources[place]));
        let overwritten =
            overwritten.or_else(|| (0..3).rev().find(|&place| !is_in_register(self, place))).unwrap_or(ADDEND);
        let [first, second] = [(overwritten + 1) % 3, (overwritten + 2) % 3];
        let (held, anywhere) = if is_in_register(self, first) { (first, second) } else { (second, first) };
        let source = self.in_register(sources[held]);
        self.prepare(sources[anywhere], Fold::Last);
        self.prepare(sources[overwritten], Fold::Last);
        let register = self.places.register[sources[overwritten]]
            .filter(|_| self.dies_here(sources[overwritten]))
            .unwrap_or_else(|| {
                let register = self.free_register(Class::Vector);
                self.load(sources[overwritten], register);
                register
            });
        let form = match (overwritten, anywhere) {
            (ADDEND, _) => 0x20, // 231
            (_, ADDEND) => 0x10, // 213
            _ => 0,              // 132
        };
        let (rm, broadcast) = self.locate(sources[anywhere]);
        self.code.vector(
            Opcode { byte: instruction.opcode.byte + form, ..instruction.opcode },
            Operands { broadcast, ..Operands::new(register, source, rm) },
        );
        self.define(instruction, register);
    }
}

pub fn word_address(word: usize) -> Rm {
    Rm::Based(RDI, word as i32 * 8)
}
