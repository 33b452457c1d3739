//! Register allocation and encoding, in one walk over the instructions.
//!
//! When registers run out, the value whose next use is furthest away gives up its own.

mod forms;
mod loops;

use smallvec::SmallVec;

use self::loops::OpenLoop;
use super::Isa;
use super::encode::{Assembler, Gpr, Map, Operands, Prefix, RAX, RDI, RSI, RSP, Rm};
use super::select::{Class, Fold, Memory, Selection, Virtual};

/// The slot through which a general register reaches a vector, and a mask reaches a branch.
const TRANSFER_SLOT: u32 = 0;
/// More words than this, each repeated into a vector of the frame, would crowd the cache.
const MOST_REPEATED_WORDS: usize = 128;

/// The instructions that use a value, in order.
type Uses = SmallVec<[usize; 2]>;

/// Where every value is. The exit path starts from a copy.
#[derive(Clone)]
pub struct Places {
    register: Vec<Option<u8>>,
    memory: Vec<Option<Memory>>,
    /// For each class, the value in each register.
    holders: [[Option<Virtual>; 32]; 2],
    /// For each class, a bit for each register that has a holder.
    taken: [u32; 2],
    free_slots: Vec<u32>,
}

pub struct Allocator<'a> {
    selection: &'a Selection,
    pub code: Assembler,
    pub places: Places,
    /// The argument words that are kept in general registers.
    pointers: &'a [(usize, Gpr)],
    uses: Vec<Uses>,
    /// The values that keep their place through every pass of the loop.
    is_pinned: Vec<bool>,
    /// The values that the current instruction needs, which can't be evicted.
    locked: Vec<Virtual>,
    now: usize,
    open_loops: Vec<OpenLoop>,
    /// For the next value of a loop's variable, the register that the variable has.
    wishes: Vec<Option<u8>>,
    pub slot_count: u32,
    /// The stores that exist only because registers ran out, weighted by how often they run.
    pub spills: usize,
    /// The most vector registers that held computed values at once.
    pub peak_pressure: usize,
}

impl<'a> Allocator<'a> {
    pub fn new(selection: &'a Selection, pointers: &'a [(usize, Gpr)]) -> Self {
        let count = selection.registers.len();
        let mut uses = Vec::new();
        uses.resize_with(count, Uses::new);
        for (place, instruction) in selection.instructions.iter().enumerate() {
            instruction.sources.iter().for_each(|&source| uses[source].push(place));
        }
        loops::keep_alive_through_loops(selection, &mut uses);
        let memory = selection.registers.iter().map(|register| register.home).collect();
        Allocator {
            selection,
            code: Assembler::with_capacity(8 * selection.instructions.len() + selection.pool.len() + 512),
            places: Places {
                register: vec![None; count],
                memory,
                holders: [[None; 32]; 2],
                taken: [0; 2],
                free_slots: Vec::new(),
            },
            pointers,
            uses,
            is_pinned: vec![false; count],
            locked: Vec::new(),
            now: 0,
            open_loops: Vec::new(),
            wishes: vec![None; count],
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
        let words: Vec<Virtual> = invariants.iter().copied().filter(|&value| self.needs_repeating(value)).collect();
        if words.len() <= MOST_REPEATED_WORDS || !self.selection.loops.is_empty() {
            for value in words {
                self.load(value, 0);
                self.save(value, 0);
            }
        }
        if count == 0 {
            return;
        }
        let hot_uses =
            |value: Virtual| self.uses[value].iter().map(|&place| self.selection.weight(place)).sum::<usize>();
        invariants.retain(|&value| hot_uses(value) > 0);
        // An accumulator in memory would make each block wait for the store of the block before.
        invariants.sort_by_cached_key(|&value| std::cmp::Reverse((self.is_accumulator(value), hot_uses(value))));
        for (value, register) in invariants.into_iter().zip(self.registers(Class::Vector).rev()).take(count) {
            match self.places.memory[value] {
                Some(Memory::Ring { word, offset }) => self.load_ring(word, offset, register),
                _ => self.load(value, register),
            }
            self.assign(value, register);
            self.is_pinned[value] = true;
        }
    }

    /// Scalar code has just filled the ring, 128 bits at a time. A wider load would wait for those stores to retire.
    fn load_ring(&mut self, word: usize, offset: u32, register: u8) {
        let [broadcast, insert] = [(Map::M0F38, 0x1a), (Map::M0F3A, 0x18)]
            .map(|(map, byte)| self.selection.opcode(Prefix::P66, map, byte, false));
        let first = self.address(Memory::Ring { word, offset });
        self.code.vector(broadcast, Operands::new(register, 0, first));
        for piece in 1..self.selection.isa.vector_bytes() / 16 {
            let address = self.address(Memory::Ring { word, offset: offset + 16 * piece });
            self.code.vector(
                insert,
                Operands { immediate: Some(piece as u8), ..Operands::new(register, register, address) },
            );
        }
    }

    /// Emits the code after the loop: the accumulators that are in registers go back to their words.
    pub fn save_accumulators(&mut self) {
        for value in 0..self.uses.len() {
            if let (true, Some(register)) =
                (self.is_pinned[value] && self.is_accumulator(value), self.places.register[value])
            {
                let home = self.home(value);
                self.code.vector(self.selection.transfer(Class::Vector, true), Operands::new(register, 0, home));
            }
        }
    }

    fn home(&mut self, accumulator: Virtual) -> Rm {
        self.address(self.selection.registers[accumulator].home.expect("an accumulator is in memory"))
    }

    fn is_accumulator(&self, value: Virtual) -> bool {
        matches!(self.selection.registers[value].home, Some(Memory::Accumulator(_) | Memory::Ring { .. }))
    }

    /// AVX2 can't repeat a word while it computes. So that is done once, into the frame, or else into a register.
    fn needs_repeating(&self, value: Virtual) -> bool {
        self.selection.isa == Isa::Avx2 && matches!(self.places.memory[value], Some(Memory::Word(_)))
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
        !self.is_pinned[value] && self.uses[value].last().is_none_or(|&last| last <= self.now)
    }

    fn assign(&mut self, value: Virtual, register: u8) {
        self.places.register[value] = Some(register);
        self.places.holders[self.class(value) as usize][usize::from(register)] = Some(value);
        self.places.taken[self.class(value) as usize] |= 1 << register;
    }

    fn unassign(&mut self, value: Virtual) {
        if let Some(register) = self.places.register[value].take() {
            self.places.holders[self.class(value) as usize][usize::from(register)] = None;
            self.places.taken[self.class(value) as usize] &= !(1 << register);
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
        let (registers, holders) = (self.registers(class), &self.places.holders[class as usize]);
        let lowest = registers.start + (self.places.taken[class as usize] >> registers.start).trailing_ones() as u8;
        if lowest < registers.end {
            return lowest;
        }
        // A value that is in memory already costs no store, so it counts as further away.
        let distance = |&value: &Virtual| {
            (self.next_use(value).map_or(usize::MAX / 4, |place| place - self.now))
                << usize::from(self.places.memory[value].is_some())
        };
        let candidates =
            holders.iter().copied().flatten().filter(|value| !self.is_pinned[*value] && !self.locked.contains(value));
        let victim = candidates.max_by_key(distance).expect("an instruction locks fewer registers than a class has");
        let register = self.places.register[victim].expect("the victim has a register");
        self.evict(victim);
        register
    }

    /// Takes `value` out of its register, if it has one, and leaves it in memory.
    fn evict(&mut self, value: Virtual) {
        if let (Some(register), None) = (self.places.register[value], self.places.memory[value]) {
            self.save(value, register);
            self.spills += self.selection.weight(self.now);
        }
        self.unassign(value);
    }

    fn save(&mut self, value: Virtual, register: u8) {
        let slot = Memory::Slot(self.places.free_slots.pop().unwrap_or_else(|| {
            self.slot_count += 1;
            self.slot_count - 1
        }));
        self.places.memory[value] = Some(slot);
        let address = self.address(slot);
        self.code.vector(self.selection.transfer(self.class(value), true), Operands::new(register, 0, address));
    }

    /// Copies `value` into `register`, from wherever it is.
    fn load(&mut self, value: Virtual, register: u8) {
        let (rm, is_lane) = self.locate(value);
        let opcode =
            if is_lane { self.selection.broadcast() } else { self.selection.transfer(self.class(value), false) };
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
            Memory::Ring { word, offset } => Rm::Based(self.pointer(word), offset as i32),
            Memory::Behind(word) => Rm::Based(self.pointer(word), 0),
            Memory::Slot(slot) => Rm::Based(RSP, (slot * self.selection.isa.vector_bytes()) as i32),
            // An address can't subtract its index.
            Memory::Stream { stream, first_lane } if stream.is_reversed => {
                self.code.general(&[0x6b], RAX, Rm::Register(RSI), &[stream.stride() as u8]); // imul
                self.code.general(&[0x03], RAX, self.word(stream.base), &[]); // add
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

    /// Where the routine keeps an argument word.
    pub fn word(&self, word: usize) -> Rm {
        let pointer = self.pointers.iter().find(|pointer| pointer.0 == word);
        pointer.map_or(word_address(word), |pointer| Rm::Register(pointer.1))
    }

    /// A register with the argument word, which may be `rax`.
    fn pointer(&mut self, word: usize) -> Gpr {
        match self.word(word) {
            Rm::Register(register) => register,
            memory => {
                self.code.load(RAX, memory);
                RAX
            }
        }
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
        if fold == Fold::Never || is_reread_stream || self.needs_repeating(value) {
            self.in_register(value);
        }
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
                    self.peak_pressure.max(self.places.taken[Class::Vector as usize].count_ones() as usize);
            }
        }
    }
}

pub fn word_address(word: usize) -> Rm {
    Rm::Based(RDI, word as i32 * 8)
}
