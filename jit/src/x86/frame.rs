//! The code around a routine's instructions: stack frame, loop and exit path.
//!
//! `rdi` points at the argument words, `rsi` is the index and `rdx` the start of the last block. `rcx` collects a bit for each lane that
//! exits, and `rax` is scratch.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::Code;
use super::allocate::{Allocator, word_address};
use super::encode::{Assembler, Condition, Gpr, RAX, RBP, RCX, RDX, RSI, RSP, Rm};
use super::select::{Class, Form, Memory, Selection};
use crate::vector::body::Course;
use crate::vector::launch::{FUEL, FUEL_LEFT};

/// The registers for addresses and counters. A callee must preserve all but the first `SCRATCH_POINTERS`.
const POINTERS: [Gpr; 9] = [8, 9, 10, 11, 3, 12, 13, 14, 15];
const SCRATCH_POINTERS: usize = 4;
const PAGE: u32 = 4096;
/// The registers that stay unpinned beyond the peak, for the loads and copies within one instruction.
const HEADROOM: usize = 2;

/// The code of `selection` with `pinned` invariants in registers, and how many registers it left idle.
pub fn assemble(selection: &Selection, pinned: usize) -> (Code, usize) {
    let pointers: Vec<(usize, Gpr)> = busiest_words(selection).into_iter().zip(POINTERS).collect();
    let saved = &POINTERS[SCRATCH_POINTERS..pointers.len().max(SCRATCH_POINTERS)];
    let mut allocator = Allocator::new(selection, &pointers);
    let reservation = prologue(&mut allocator.code, saved);
    pointers.iter().for_each(|&(word, register)| allocator.code.load(register, word_address(word)));
    allocator.pin_invariants(pinned);
    if selection.can_exit {
        allocator.code.general(&[0x33], RCX, Rm::Register(RCX), &[]); // xor
    }
    allocator.code.add(RDX, -(selection.block as i32));

    allocator.code.align();
    let top = allocator.code.bytes.len();
    prefetch(&mut allocator.code, selection, &pointers);
    if selection.needs_fuel {
        allocator.code.load(RAX, word_address(FUEL));
        allocator.code.store(allocator.word(FUEL_LEFT), RAX);
    }
    allocator.run(0..selection.commit_start);
    let exit = selection.can_exit.then(|| {
        allocator.code.general(&[0x85], RCX, Rm::Register(RCX), &[]); // test
        (allocator.code.jump(Some(Condition::NotZero)), allocator.places.clone())
    });
    allocator.run(selection.commit_start..selection.salvage_start);
    next_block(&mut allocator.code, selection.block as i32, top);

    let done = allocator.code.bytes.len();
    allocator.save_accumulators();
    if selection.needs_fence {
        // Streaming stores are not ordered with the one that will hand the output to another thread.
        const SFENCE: [u8; 3] = [0x0f, 0xae, 0xf8];
        allocator.code.bytes.extend(SFENCE);
    }
    epilogue(&mut allocator.code, saved);

    if let Some((jump, places)) = exit {
        allocator.code.land(jump);
        allocator.code.general(&[0x0f, 0xbc], RCX, Rm::Register(RCX), &[]); // bsf
        allocator.places = places;
        allocator.run(selection.salvage_start..selection.instructions.len());
        allocator.code.general(&[0x03], RSI, Rm::Register(RCX), &[]); // add
        allocator.code.jump_back(None, done);
    }

    let frame_bytes = allocator.slot_count * selection.isa.vector_bytes();
    let idle = allocator.registers(Class::Vector).len().saturating_sub(allocator.peak_pressure.max(4) + HEADROOM);
    let mut bytes = allocator.code.finish(&selection.pool);
    bytes.splice(reservation, reserve(frame_bytes));
    (
        Code {
            bytes,
            frame_bytes,
            block: selection.block,
            spills: allocator.spills,
            instructions: (0..selection.salvage_start).map(|place| selection.weight(place)).sum(),
        },
        idle,
    )
}

/// Goes back to `top` unless the iterations are done. A last block that is not whole starts earlier instead.
fn next_block(code: &mut Assembler, block: i32, top: usize) {
    code.add(RSI, block);
    code.general(&[0x3b], RSI, Rm::Register(RDX), &[]); // cmp
    code.jump_back(Some(Condition::BelowOrEqual), top);
    code.general(&[0x8d], RAX, Rm::Based(RDX, block), &[]); // lea
    code.general(&[0x3b], RSI, Rm::Register(RAX), &[]); // cmp
    let done = code.jump(Some(Condition::AboveOrEqual));
    code.load(RSI, Rm::Register(RDX));
    code.jump_back(None, top);
    code.land(done);
}

/// The memory that each instruction may reach, with the place of the instruction.
fn accesses(selection: &Selection) -> impl Iterator<Item = (usize, Memory)> {
    selection.instructions.iter().enumerate().flat_map(|(place, instruction)| {
        let own = match instruction.form {
            Form::Load(memory) | Form::Store(memory) => Some(memory),
            Form::Update(accumulator) => selection.registers[accumulator].home,
            Form::Gather { base, .. } => Some(Memory::Behind(base)),
            _ => None,
        };
        let homes = instruction.sources.iter().filter_map(|&source| selection.registers[source].home);
        homes.chain(own).map(move |memory| (place, memory))
    })
}

/// The argument words that gain from a general register, those in the deepest loops first.
fn busiest_words(selection: &Selection) -> Vec<usize> {
    let addresses = accesses(selection).filter_map(|(place, memory)| match memory {
        Memory::Stream { stream, .. } if !stream.is_reversed => Some((stream.base, place)),
        Memory::Ring { word, .. } | Memory::Behind(word) => Some((word, place)),
        _ => None,
    });
    let strides = selection.instructions.iter().zip(0..).filter_map(|(instruction, place)| match instruction.form {
        Form::Strided { stride, .. } => Some((stride, place)),
        _ => None,
    });
    let counters = selection.loops.iter().map(|inner| match inner.course {
        Course::Counted { trips, .. } => (trips + 1, inner.repeat),
        Course::Masked => (FUEL_LEFT, inner.repeat),
    });
    let mut weights = BTreeMap::<usize, usize>::new();
    for (word, place) in addresses.chain(strides).chain(counters) {
        let weight = weights.entry(word).or_default();
        *weight = selection.weight(place).max(*weight);
    }
    let mut words: Vec<usize> = weights.keys().copied().collect();
    words.sort_by_key(|word| Reverse(weights[word]));
    words
}

/// A long body fills the CPU's window before the next block's loads enter it, so each miss would stall the loop. A short
/// body would only be slowed, unless it streams: then its inputs come from memory, and the CPU stops guessing at each page.
fn prefetch(code: &mut Assembler, selection: &Selection, pointers: &[(usize, Gpr)]) {
    const LONG_BODY: usize = 200;
    const ITERATIONS_AHEAD: u32 = 128;
    let is_streaming = selection.needs_fence;
    if selection.salvage_start < LONG_BODY && !is_streaming {
        return;
    }
    let size = |(place, memory): (usize, Memory)| match (memory, &selection.instructions[place].form) {
        (_, Form::Store(_)) if is_streaming => None,
        (Memory::Stream { stream, .. }, _) => Some((stream.base, stream.bytes)),
        _ => None,
    };
    let sizes: BTreeMap<usize, u32> = accesses(selection).filter_map(size).collect();
    for (base, bytes) in pointers.iter().filter_map(|(word, register)| Some((*register, *sizes.get(word)?))) {
        let (ahead, cache_level) = if is_streaming { (PAGE, 2) } else { (ITERATIONS_AHEAD * bytes, 1) };
        for line in (0..selection.block * bytes).step_by(64) {
            let address = Rm::Indexed { base, index: RSI, scale: bytes, offset: (ahead + line) as i32 };
            code.general(&[0x0f, 0x18], cache_level, address, &[]); // prefetcht0 or prefetcht1
        }
    }
}

/// Returns the place of the code that reserves the frame, whose size is not yet known.
fn prologue(code: &mut Assembler, saved: &[Gpr]) -> Range<usize> {
    saved.iter().chain([&RBP]).for_each(|&register| code.push(register));
    code.load(RBP, Rm::Register(RSP));
    code.general(&[0x83], 4, Rm::Register(RSP), &(-64_i8).to_le_bytes()); // and
    let start = code.bytes.len();
    code.bytes.extend(reserve(0));
    start..code.bytes.len()
}

/// The lengths of this code differ by whole cache lines, so what follows it stays aligned.
fn reserve(frame_bytes: u32) -> Vec<u8> {
    let mut code = Assembler::default();
    // A large frame touches each page in turn, so that it can't step over the stack's guard page.
    for _ in 0..frame_bytes / PAGE {
        code.add(RSP, -(PAGE as i32));
        code.store(Rm::Based(RSP, 0), RAX);
    }
    code.align();
    code.add(RSP, -((frame_bytes % PAGE) as i32));
    code.bytes
}

fn epilogue(code: &mut Assembler, saved: &[Gpr]) {
    const VZEROUPPER: [u8; 3] = [0xc5, 0xf8, 0x77];
    const RET: u8 = 0xc3;
    code.load(RAX, Rm::Register(RSI));
    code.load(RSP, Rm::Register(RBP));
    saved.iter().chain([&RBP]).rev().for_each(|&register| code.pop(register));
    code.bytes.extend(VZEROUPPER);
    code.bytes.push(RET);
}
