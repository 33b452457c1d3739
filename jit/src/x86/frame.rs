//! The code around a routine's instructions: stack frame, loop and exit path.
//!
//! `rdi` points at the argument words, `rsi` is the index and `rdx` the end. `rcx` collects a bit for each lane that
//! exits, and `rax` is scratch.

use std::collections::BTreeMap;

use super::Code;
use super::allocate::{Allocator, word_address};
use super::encode::{Assembler, Condition, Gpr, RAX, RBP, RCX, RDX, RSI, RSP, Rm};
use super::select::{Class, Form, Memory, Selection};

/// The registers for the addresses of streams. A callee must preserve all but the first `SCRATCH_POINTERS`.
const POINTERS: [Gpr; 9] = [8, 9, 10, 11, 3, 12, 13, 14, 15];
const SCRATCH_POINTERS: usize = 4;
const PAGE: u32 = 4096;
/// The registers that stay unpinned beyond the peak, for the loads and copies within one instruction.
const HEADROOM: usize = 2;

/// The code of `selection` with `pinned` invariants in registers, and how many registers it left idle.
pub fn assemble(selection: &Selection, pinned: usize) -> (Code, usize) {
    let streams = streams(selection);
    let pointers: Vec<(usize, Gpr)> = streams.keys().copied().zip(POINTERS).collect();
    let saved = &POINTERS[SCRATCH_POINTERS..pointers.len().max(SCRATCH_POINTERS)];
    let mut allocator = Allocator::new(selection, &pointers);
    pointers.iter().for_each(|&(word, register)| allocator.code.load(register, word_address(word)));
    allocator.pin_invariants(pinned);
    if selection.can_exit {
        allocator.code.general(&[0x33], RCX, Rm::Register(RCX), &[]); // xor
    }

    allocator.code.align();
    let top = allocator.code.bytes.len();
    prefetch(&mut allocator.code, selection, &streams, &pointers);
    allocator.run(0..selection.commit_start);
    let exit = selection.can_exit.then(|| {
        allocator.code.general(&[0x85], RCX, Rm::Register(RCX), &[]); // test
        (allocator.code.jump(Some(Condition::NotZero)), allocator.places.clone())
    });
    allocator.run(selection.commit_start..selection.salvage_start);
    allocator.code.add(RSI, selection.block as i32);
    allocator.code.general(&[0x3b], RSI, Rm::Register(RDX), &[]); // cmp
    let again = allocator.code.jump(Some(Condition::Below));
    allocator.code.aim(again, top);

    let done = allocator.code.bytes.len();
    allocator.save_accumulators();
    epilogue(&mut allocator.code, saved);

    if let Some((jump, places)) = exit {
        allocator.code.aim(jump, allocator.code.bytes.len());
        allocator.code.general(&[0x0f, 0xbc], RCX, Rm::Register(RCX), &[]); // bsf
        allocator.places = places;
        allocator.run(selection.salvage_start..selection.instructions.len());
        allocator.code.general(&[0x03], RSI, Rm::Register(RCX), &[]); // add
        let back = allocator.code.jump(None);
        allocator.code.aim(back, done);
    }

    let frame_bytes = allocator.slot_count * selection.isa.vector_bytes();
    let idle = allocator.registers(Class::Vector).len().saturating_sub(allocator.peak_pressure.max(4) + HEADROOM);
    let mut bytes = prologue(saved, frame_bytes);
    bytes.extend(allocator.code.finish(&selection.pool));
    (
        Code {
            bytes,
            frame_bytes,
            block: selection.block,
            spills: allocator.spills,
            instructions: selection.salvage_start,
        },
        idle,
    )
}

/// The argument words with addresses, each with its element size if it is that of a forward stream.
fn streams(selection: &Selection) -> BTreeMap<usize, Option<u32>> {
    let stream = |memory| match memory {
        Memory::Stream { stream, .. } if !stream.is_reversed => Some((stream.base, Some(stream.bytes))),
        _ => None,
    };
    let homes = selection.registers.iter().filter_map(|register| stream(register.home?));
    let accesses = selection.instructions.iter().filter_map(|instruction| match instruction.form {
        Form::Load(memory) | Form::Store(memory) => stream(memory),
        Form::Gather { base, .. } => Some((base, None)),
        _ => None,
    });
    homes.chain(accesses).collect()
}

/// A long body fills the CPU's window before the next block's loads enter it, so each miss would stall the loop. A short
/// body needs no help, and would only be slowed.
fn prefetch(
    code: &mut Assembler,
    selection: &Selection,
    streams: &BTreeMap<usize, Option<u32>>,
    pointers: &[(usize, Gpr)],
) {
    const LONG_BODY: usize = 200;
    const ITERATIONS_AHEAD: u32 = 128;
    if selection.salvage_start < LONG_BODY {
        return;
    }
    for (base, bytes) in pointers.iter().filter_map(|&(word, register)| Some((register, streams[&word]?))) {
        for line in (0..selection.block * bytes).step_by(64) {
            let address =
                Rm::Indexed { base, index: RSI, scale: bytes, offset: (ITERATIONS_AHEAD * bytes + line) as i32 };
            code.general(&[0x0f, 0x18], 1, address, &[]); // prefetcht0
        }
    }
}

fn prologue(saved: &[Gpr], frame_bytes: u32) -> Vec<u8> {
    let mut code = Assembler::default();
    saved.iter().chain([&RBP]).for_each(|&register| code.push(register));
    code.load(RBP, Rm::Register(RSP));
    code.general(&[0x83], 4, Rm::Register(RSP), &(-64_i8).to_le_bytes()); // and
    // A large frame touches each page in turn, so that it can't step over the stack's guard page.
    for _ in 0..frame_bytes / PAGE {
        code.add(RSP, -(PAGE as i32));
        code.store(Rm::Based(RSP, 0), RAX);
    }
    code.add(RSP, -((frame_bytes % PAGE) as i32));
    code.finish(&[])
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
