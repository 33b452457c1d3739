//! The ops that only a GPU has. In the IR each is a call of a host function that is registered here.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use overdub_ir::{Builder, Effects, Error, ErrorKind, Expr, Host, Signature, Type, Value, Values};

/// Where an address points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    /// Global memory that nothing writes during the launch.
    ReadOnly,
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    /// The kernel's parameters from this word on.
    Param(usize),
    /// A special register, such as `%tid.x`.
    Special(&'static str),
    /// The address of the status record.
    Status,
    /// The operands as a value of another type with the same leaves, or the reverse.
    Reinterpret,
    /// Takes a position and is true. A failure in the first arm of an `If` on it is recorded at that position, and the
    /// second arm runs.
    Guard,
    /// The position of the guard around it.
    Position,
    /// Appends a word to the log of sliced IO.
    Log,
    /// One, two or four neighbours at an address that is aligned for all of them together.
    Load(Space),
    Store(Space),
    /// Gives the old value.
    AtomicAdd,
    /// The value of the lane whose number differs by this mask.
    Shuffle(u32),
    Barrier,
    /// With no check of the divisor.
    Divide,
    /// The address of new shared memory of this many bytes.
    Shared(u64),
    /// The same, of the thread's own memory.
    Local(u64),
}

#[derive(Default)]
struct Registry {
    hosts: HashMap<(Intrinsic, Signature), Host>,
    meanings: HashMap<Host, Intrinsic>,
}

fn with_registry<R>(work: impl FnOnce(&mut Registry) -> R) -> R {
    static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
    work(&mut REGISTRY.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Intrinsic {
    /// Hosts are equal by identity, so a user's can't pass for one of these.
    pub fn of(host: &Host) -> Option<Intrinsic> {
        with_registry(|registry| registry.meanings.get(host).copied())
    }

    fn effects(self) -> Effects {
        match self {
            Self::Status | Self::Reinterpret => Effects::empty(),
            // As reads, these can't be moved into a callback.
            Self::Param(_) | Self::Special(_) | Self::Load(_) | Self::Position | Self::Divide => Effects::READ,
            Self::Log => Effects::WRITE | Effects::IO,
            _ => Effects::WRITE,
        }
    }

    pub fn call(self, ir: &Builder, operands: &[Value], results: impl IntoIterator<Item = Type>) -> Values {
        let signature = Signature::new(operands.iter().map(|&operand| ir.ty(operand)), results);
        let host = with_registry(|Registry { hosts, meanings }| {
            let declare = |(_, signature): &(Intrinsic, Signature)| {
                let host = Host::new(format!("{self:?}"), signature.clone(), self.effects(), |_, _| {
                    Err(Error::new(ErrorKind::Unsupported, "this op exists only on the GPU"))
                });
                meanings.insert(host.clone(), self);
                host
            };
            hosts.entry((self, signature)).or_insert_with_key(declare).clone()
        });
        ir.call(host, operands.iter().copied())
    }

    pub fn value<'ir>(self, ir: &'ir Builder, operands: &[Value], result: impl Into<Type>) -> Expr<'ir> {
        ir.value(self.call(ir, operands, [result.into()])[0])
    }
}
