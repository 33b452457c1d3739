//! The VEX and EVEX encodings, and the few general-register instructions that a kernel needs.

/// A general register, by its number in encodings.
pub type Gpr = u8;
pub const RAX: Gpr = 0;
pub const RCX: Gpr = 1;
pub const RDX: Gpr = 2;
pub const RSP: Gpr = 4;
pub const RBP: Gpr = 5;
pub const RSI: Gpr = 6;
pub const RDI: Gpr = 7;

/// The escape bytes before an opcode.
#[derive(Clone, Copy, Debug)]
pub enum Map {
    M0F = 1,
    M0F38 = 2,
    M0F3A = 3,
}

/// The legacy prefix that is part of an opcode.
#[derive(Clone, Copy, Debug)]
pub enum Prefix {
    None = 0,
    P66 = 1,
    PF3 = 2,
}

/// The vector length. The encoding is EVEX for 512 bits and for registers past the sixteenth, and otherwise VEX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Bits128,
    Bits256,
    Bits512,
}

#[derive(Clone, Copy, Debug)]
pub struct Opcode {
    pub prefix: Prefix,
    pub map: Map,
    pub byte: u8,
    /// The W bit, which mostly chooses 64-bit elements.
    pub wide: bool,
    pub length: Length,
}

/// The operand that may be in memory.
#[derive(Clone, Copy, Debug)]
pub enum Rm {
    Register(u8),
    /// `[base + offset]`
    Based(Gpr, i32),
    /// `[base + index * scale + offset]`. In a gather, the index is a vector register.
    Indexed {
        base: Gpr,
        index: u8,
        scale: u32,
        offset: i32,
    },
    /// This far into the constants after the code.
    Pool(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Operands {
    pub reg: u8,
    /// The extra source register, or zero if there is none.
    pub source: u8,
    pub rm: Rm,
    /// The write mask of an EVEX instruction, or zero.
    pub mask: u8,
    /// Whether an EVEX instruction repeats one element of memory.
    pub broadcast: bool,
    pub immediate: Option<u8>,
}

impl Operands {
    pub fn new(reg: u8, source: u8, rm: Rm) -> Operands {
        Operands { reg, source, rm, mask: 0, broadcast: false, immediate: None }
    }
}

#[derive(Clone, Copy)]
pub enum Condition {
    AboveOrEqual = 3,
    Zero = 4,
    NotZero = 5,
    BelowOrEqual = 6,
    Greater = 15,
}

#[derive(Default)]
pub struct Assembler {
    pub bytes: Vec<u8>,
    /// The places of displacements that must have the pool's distance added.
    pool_references: Vec<usize>,
}

impl Assembler {
    pub fn with_capacity(bytes: usize) -> Assembler {
        Assembler { bytes: Vec::with_capacity(bytes), pool_references: Vec::new() }
    }

    pub fn vector(&mut self, opcode: Opcode, operands: Operands) {
        let Operands { reg, source, rm, mask, broadcast, immediate } = operands;
        let inverted = |number: u8, bit: u8| !number >> bit & 1;
        let (x, b, index_high) = match rm {
            Rm::Register(number) => (inverted(number, 4), inverted(number, 3), 1),
            Rm::Based(base, _) => (1, inverted(base, 3), 1),
            Rm::Indexed { base, index, .. } => (inverted(index, 3), inverted(base, 3), inverted(index, 4)),
            Rm::Pool(_) => (1, 1, 1),
        };
        let extensions = inverted(reg, 3) << 7 | x << 6 | b << 5 | opcode.map as u8;
        let selectors = u8::from(opcode.wide) << 7 | (!source & 15) << 3 | opcode.prefix as u8;
        let is_evex = opcode.length == Length::Bits512 || reg.max(source) >= 16 || matches!(rm, Rm::Register(16..));
        if is_evex {
            let modes =
                (opcode.length as u8) << 5 | u8::from(broadcast) << 4 | (inverted(source, 4) & index_high) << 3 | mask;
            self.bytes.extend([0x62, extensions | inverted(reg, 4) << 4, selectors | 4, modes, opcode.byte]);
        } else {
            self.bytes.extend([0xc4, extensions, selectors | (opcode.length as u8) << 2, opcode.byte]);
        }
        // EVEX scales an 8-bit offset by a size that depends on the instruction, so it gets the long form.
        self.mod_rm(reg, rm, !is_evex, immediate.is_some().into());
        self.bytes.extend(immediate);
    }

    /// A 64-bit instruction on general registers. `reg` may be an extension of the opcode.
    pub fn general(&mut self, opcode: &[u8], reg: u8, rm: Rm, immediate: &[u8]) {
        let (index, base) = match rm {
            Rm::Register(base) | Rm::Based(base, _) => (0, base),
            Rm::Indexed { base, index, .. } => (index, base),
            Rm::Pool(_) => (0, 0),
        };
        self.bytes.push(0x48 | reg >> 3 << 2 | index >> 3 << 1 | base >> 3);
        self.bytes.extend(opcode);
        self.mod_rm(reg, rm, true, immediate.len() as i32);
        self.bytes.extend(immediate);
    }

    fn mod_rm(&mut self, reg: u8, rm: Rm, allows_short_offset: bool, immediate_bytes: i32) {
        let byte = |mode: u8, rm: u8| mode << 6 | (reg & 7) << 3 | rm & 7;
        let (base, scale_index, offset) = match rm {
            Rm::Register(number) => return self.bytes.push(byte(3, number)),
            Rm::Pool(offset) => {
                self.bytes.push(byte(0, RBP));
                self.pool_references.push(self.bytes.len());
                let next_instruction = self.bytes.len() as i32 + 4 + immediate_bytes;
                return self.bytes.extend((offset as i32 - next_instruction).to_le_bytes());
            }
            // The number of `rsp` in the index field means that there is no index.
            Rm::Based(base, offset) => (base, (base & 7 == RSP).then_some(RSP << 3), offset),
            Rm::Indexed { base, index, scale, offset } => {
                (base, Some((scale.ilog2() as u8) << 6 | (index & 7) << 3), offset)
            }
        };
        let (mode, offset_bytes) = match offset {
            0 if base & 7 != RBP => (0, 0),
            -128..128 if allows_short_offset => (1, 1),
            _ => (2, 4),
        };
        self.bytes.push(byte(mode, if scale_index.is_some() { RSP } else { base }));
        self.bytes.extend(scale_index.map(|fields| fields | base & 7));
        self.bytes.extend(&offset.to_le_bytes()[..offset_bytes]);
    }

    pub fn load(&mut self, to: Gpr, from: Rm) {
        self.general(&[0x8b], to, from, &[]);
    }

    pub fn store(&mut self, to: Rm, from: Gpr) {
        self.general(&[0x89], from, to, &[]);
    }

    pub fn add(&mut self, to: Gpr, amount: i32) {
        self.general(&[0x81], 0, Rm::Register(to), &amount.to_le_bytes());
    }

    pub fn push(&mut self, register: Gpr) {
        self.bytes.extend([0x40 | register >> 3, 0x50 | register & 7]);
    }

    pub fn pop(&mut self, register: Gpr) {
        self.bytes.extend([0x40 | register >> 3, 0x58 | register & 7]);
    }

    /// Emits a jump, and returns its end for [`land`](Self::land).
    pub fn jump(&mut self, condition: Option<Condition>) -> usize {
        match condition {
            Some(condition) => self.bytes.extend([0x0f, 0x80 | condition as u8]),
            None => self.bytes.push(0xe9),
        }
        self.bytes.extend([0; 4]);
        self.bytes.len()
    }

    pub fn jump_back(&mut self, condition: Option<Condition>, target: usize) {
        let jump = self.jump(condition);
        self.aim(jump, target);
    }

    /// Makes `jump` go to the instruction that comes next.
    pub fn land(&mut self, jump: usize) {
        self.aim(jump, self.bytes.len());
    }

    fn aim(&mut self, jump: usize, target: usize) {
        self.bytes[jump - 4..jump].copy_from_slice(&(target as i32 - jump as i32).to_le_bytes());
    }

    /// Pads to a cache line with instructions that do nothing.
    pub fn align(&mut self) {
        const LONG_NOP: [u8; 8] = [0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0];
        let padding = self.bytes.len().next_multiple_of(64) - self.bytes.len();
        self.bytes.extend(LONG_NOP.repeat(padding / 8));
        // Operand-size prefixes stretch a one-byte `nop`.
        self.bytes.extend((0..padding % 8).rev().map(|left| if left == 0 { 0x90 } else { 0x66 }));
    }

    /// The code, with `pool` after it.
    pub fn finish(mut self, pool: &[u8]) -> Vec<u8> {
        self.align();
        let distance = self.bytes.len() as i32;
        for place in self.pool_references {
            let field = self.bytes[place..].first_chunk_mut::<4>().expect("a displacement has four bytes");
            *field = (i32::from_le_bytes(*field) + distance).to_le_bytes();
        }
        self.bytes.extend(pool);
        self.bytes
    }
}
