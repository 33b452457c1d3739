//! The direct AVX2 and AVX-512 emitter for vector kernels, whose widths Cranelift lacks.

mod allocate;
mod encode;
mod frame;
mod select;
#[cfg(test)]
mod tests;

use self::select::Selection;
use crate::vector::graph::Body;
use crate::vector::routine::Routine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    Avx2,
    Avx512,
}

impl Isa {
    fn vector_bytes(self) -> u32 {
        match self {
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        }
    }
}

/// A routine as position-independent code with the System V convention. It needs 64-byte alignment.
pub struct Code {
    pub bytes: Vec<u8>,
    pub frame_bytes: u32,
    /// The iterations in a block.
    pub block: u32,
    /// The stores in the loop that exist only because registers ran out.
    spills: usize,
    instructions: usize,
}

/// A longer loop would overflow the CPU's cache of decoded instructions.
const LONGEST_INTERLEAVED: usize = 4096;

/// The wide and the edge routine of `body`.
pub fn compile(body: &Body, isa: Isa) -> [Code; 2] {
    let lanes = isa.vector_bytes() * 8 / body.lane_bits;
    let wide = |vectors: usize| emit(&Routine::wide(&body.scheduled(vectors), lanes, vectors as u32), isa);
    // More vectors hide more latency, until their spills cost more than that gains.
    let mut interleaved = [4, 2].into_iter().filter(|vectors| body.cost() * vectors <= LONGEST_INTERLEAVED).map(wide);
    let wide = interleaved.find(|code| code.spills * 5 <= code.instructions).unwrap_or_else(|| wide(1));
    [wide, emit(&Routine::edge(&body.scheduled(1), lanes), isa)]
}

fn emit(routine: &Routine, isa: Isa) -> Code {
    let selection = Selection::new(routine, isa);
    // The registers that a first attempt leaves idle hold constants in the second.
    let (_, idle_registers) = frame::assemble(&selection, 0);
    frame::assemble(&selection, idle_registers).0
}
