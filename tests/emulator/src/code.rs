//! A module after decoding. An instruction works on all the lanes of a warp at once.

use crate::heap;
use crate::storage::Layout;

/// One register in every lane. The bits above a register's width are zero.
pub type Row = [u64; 32];

/// A bit for each lane of a warp.
pub type Lanes = u32;

/// The index of a row within a function's frame.
pub type Register = u32;

/// Holds the place of the call that made the frame.
pub const LINK: Register = 0;
/// Holds what to add to the addresses of the function's local variables.
pub const LOCAL_BASE: Register = 1;
/// Holds values between the steps of one statement.
pub const SCRATCH: std::ops::Range<Register> = 2..14;
/// The results start here, and the parameters follow them.
pub const FIRST_FORMAL: Register = SCRATCH.end;

#[inline]
pub fn each(mut lanes: Lanes) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros() as usize % 32);
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

#[derive(Clone, Copy)]
pub enum Source {
    Register(Register),
    /// An index into [`Module::constants`].
    Constant(u32),
}

pub const ZERO: Source = Source::Constant(0);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bits,
    Unsigned,
    Signed,
    Float,
    Predicate,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u8,
}

impl Type {
    pub const PREDICATE: Type = Type { kind: Kind::Predicate, bits: 1 };
    pub const U32: Type = Type { kind: Kind::Unsigned, bits: 32 };
    pub const U64: Type = Type { kind: Kind::Unsigned, bits: 64 };

    pub fn named(name: &str) -> Option<Type> {
        let (kind, bits) = match name.split_at_checked(1)? {
            ("p", "red") => return Some(Type::PREDICATE),
            ("f", bits @ ("32" | "64")) => (Kind::Float, bits),
            ("b", bits) => (Kind::Bits, bits),
            ("u", bits) => (Kind::Unsigned, bits),
            ("s", bits) => (Kind::Signed, bits),
            _ => return None,
        };
        Some(Type { kind, bits: bits.parse().ok().filter(|bits| matches!(bits, 8 | 16 | 32 | 64))? })
    }

    #[inline]
    pub fn bytes(self) -> usize {
        usize::from(self.bits).div_ceil(8)
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        self.kind == Kind::Signed
    }

    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX.wrapping_shr(64u32.wrapping_sub(self.bits.into()))
    }

    /// The sign bit, if this is a signed integer.
    #[inline]
    pub fn sign(self) -> u64 {
        if self.is_signed() { self.mask() ^ self.mask() >> 1 } else { 0 }
    }

    /// The low bits of `value` as this type, in 64 bits.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        (value & self.mask() ^ self.sign()).wrapping_sub(self.sign())
    }

    #[inline]
    pub fn integer(self, value: u64) -> i128 {
        if self.is_signed() { (self.extend(value) as i64).into() } else { self.extend(value).into() }
    }

    pub fn saturate(self, value: i128) -> u64 {
        value.clamp(self.integer(self.sign()), self.integer(!self.sign())) as u64
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

/// The modifiers that a [`Lanewise`] function reads. Passing them keeps the functions few, and the build short.
#[derive(Clone, Copy)]
pub struct Mode {
    pub from: Type,
    /// The result is cut to this width.
    pub to: Type,
    pub rounding: Rounding,
    /// Its meaning is the function's.
    pub choice: u8,
}

impl Mode {
    pub fn new(from: Type, to: Type) -> Mode {
        Mode { from, to, rounding: Rounding::Nearest, choice: 0 }
    }

    pub fn with(self, choice: u8) -> Mode {
        Mode { choice, ..self }
    }
}

impl From<Type> for Mode {
    fn from(ty: Type) -> Mode {
        Mode::new(ty, ty)
    }
}

pub type Lanewise = fn(&mut Row, [&Row; 4], Lanes, Mode);

/// Makes a [`Lanewise`] of `|a, b; mode| value`.
macro_rules! lanewise {
    (|$($operand:ident),+ $(; $mode:ident)?| $value:expr) => {
        |out, from, lanes, mode| {
            $(let $mode = mode;)?
            $crate::code::apply(out, from, lanes, mode.to.mask(), |[$($operand,)+ ..]| $value)
        }
    };
}
pub(crate) use lanewise;

#[inline(always)]
pub fn apply(out: &mut Row, [a, b, c, d]: [&Row; 4], lanes: Lanes, mask: u64, function: impl Fn([u64; 4]) -> u64) {
    if lanes == Lanes::MAX {
        for lane in 0..32 {
            out[lane] = function([a[lane], b[lane], c[lane], d[lane]]) & mask;
        }
    } else {
        for lane in each(lanes) {
            out[lane] = function([a[lane], b[lane], c[lane], d[lane]]) & mask;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    Generic,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
}

/// How an access may meet others. Atomic, volatile and relaxed accesses are strong, and do not race with each other.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Read,
    Write,
    StrongRead,
    StrongWrite,
    NonCoherent,
}

/// The new contents of memory, from the old ones and the two operands.
pub type Update = fn(u64, [u64; 2], Type, Space) -> u64;

#[derive(Clone, Copy)]
pub enum Action {
    Load,
    Store,
    Atomic(Update),
}

pub struct Access {
    pub action: Action,
    pub class: Class,
    /// Whether a load passes by the first cache, and so needs no fence to see what another block released.
    pub uncached: bool,
    pub space: Space,
    pub base: Source,
    pub offset: u64,
    pub address_mask: u64,
    pub ty: Type,
    pub count: usize,
    pub from: Vec<Source>,
    /// Each register with the mask of its width.
    pub to: Vec<(Register, u64)>,
}

impl Access {
    #[inline]
    pub fn size(&self) -> usize {
        self.count * self.ty.bytes()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Block,
    Device,
}

#[derive(Clone, Copy)]
pub enum Special {
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Lane,
    Warp,
    ActiveMask,
}

#[derive(Clone, Copy)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy)]
pub enum Exchange {
    Barrier,
    Shuffle(Shuffle),
    Ballot,
    All,
    Any,
    Uniform,
    MatchAny,
}

/// An instruction that waits for the lanes in `members`.
pub struct Collective {
    pub exchange: Exchange,
    pub members: Source,
    pub from: [Source; 3],
    /// The value, and whether a shuffle's source was in range.
    pub to: [Register; 2],
}

pub struct Call {
    pub caller: usize,
    pub callee: usize,
    pub results: Vec<Register>,
    pub arguments: Vec<Source>,
}

pub enum Op {
    Compute {
        function: Lanewise,
        mode: Mode,
        to: Register,
        from: [Source; 4],
    },
    /// Writes part of a row that holds eight bytes of a `.param` variable.
    Deposit {
        to: Register,
        from: Source,
        shift: u8,
        ty: Type,
    },
    Special(Register, Special),
    Access(Box<Access>),
    Fence(Scope),
    FailIf(Source, &'static str),
    Branch(usize),
    Call(Box<Call>),
    Return,
    Exit,
    Collective(Box<Collective>),
    /// Waits for the block, and counts the threads in which the source is true.
    Barrier(Option<(Register, Source)>),
}

pub struct Instruction {
    /// A predicate, and the value that it must have.
    pub guard: Option<(Register, bool)>,
    pub line: u32,
    pub op: Op,
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    /// Its first instruction, once it is defined.
    pub start: Option<usize>,
    pub rows: usize,
    pub locals: Vec<Layout>,
    /// The shared variables that it names.
    pub shared: Vec<usize>,
    pub callees: Vec<usize>,
    pub kernel: Option<Kernel>,
}

#[derive(Default)]
pub struct Kernel {
    /// Where each parameter lies in the parameter space.
    pub parameters: Vec<std::ops::Range<usize>>,
    pub most_threads: Option<u64>,
    pub required_block: Option<[u32; 3]>,
}

/// The index of the shared variable whose size the launch gives.
pub const DYNAMIC_SHARED: usize = 0;

#[derive(Default)]
pub struct Module {
    pub text: String,
    pub code: Vec<Instruction>,
    pub constants: Vec<Row>,
    pub functions: Vec<Function>,
    pub shared: Vec<Layout>,
    /// The names and addresses of the global and constant variables.
    pub globals: Vec<(String, u64)>,
}

impl Module {
    /// The bytes of shared memory that a kernel and its callees declare.
    pub fn static_shared(&self, kernel: usize) -> usize {
        let (mut reached, mut next) = (vec![kernel], 0);
        while let Some(&function) = reached.get(next) {
            next += 1;
            for callee in &self.functions[function].callees {
                if !reached.contains(callee) {
                    reached.push(*callee);
                }
            }
        }
        let is_used = |variable: &usize| reached.iter().any(|&user| self.functions[user].shared.contains(variable));
        (0..self.shared.len()).filter(is_used).map(|variable| self.shared[variable].size).sum()
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.globals.iter().for_each(|&(_, start)| heap::free(start));
    }
}
