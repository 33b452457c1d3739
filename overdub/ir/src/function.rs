//! A function's storage: flat arenas of instructions, values and regions.

use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;

use crate::arena::Arena;
use crate::{Assignment, Literal, Location, Op, Scalar, Signature, Type};

macro_rules! index_types {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);

        impl $name {
            /// A small number, for side tables.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl crate::arena::Id for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("an arena holds fewer than 2^32 items"))
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}{}", $prefix, self.0)
            }
        }
    )*};
}
pub(crate) use index_types;

index_types! {
    /// A result of an instruction or a parameter of a region.
    Value "%";
    /// An instruction: one use of an [`Op`].
    Inst "inst";
    /// A list of instructions with one entry and one exit.
    Region "region";
}

impl Value {
    /// Stands for a value that is missing. The verifier rejects every use of it.
    pub(crate) const MISSING: Value = Value(u32::MAX);
}

impl Region {
    pub(crate) const BODY: Region = Region(0);
}

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// What integer arithmetic does when its result doesn't fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Overflow {
    /// It wraps, as in a release build.
    #[default]
    Wrap,
    /// It fails, as in a debug build.
    Fail,
}

#[derive(Clone, Debug)]
pub(crate) struct InstData {
    pub op: Op,
    pub results: Values,
    pub overflow: Overflow,
    pub location: Option<Location>,
}

#[derive(Clone, Debug)]
pub(crate) struct ValueData {
    pub ty: Type,
    pub producer: Option<Inst>,
    pub home: Region,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RegionData {
    pub params: Values,
    pub insts: Vec<Inst>,
    pub yields: Values,
}

/// An immutable function, made by a [`Builder`](crate::Builder).
#[derive(Clone, Debug)]
pub struct Function {
    pub(crate) name: Arc<str>,
    pub(crate) signature: Arc<Signature>,
    pub(crate) insts: Arena<Inst, InstData>,
    pub(crate) values: Arena<Value, ValueData>,
    pub(crate) regions: Arena<Region, RegionData>,
    /// In order of their points, once the function is finished.
    pub(crate) assignments: Vec<Assignment>,
}

/// The type of an ill-typed or foreign value, which lets building go on until the verifier reports the cause.
pub(crate) static UNKNOWN_TYPE: LazyLock<Type> = LazyLock::new(|| Type::tuple([]));

impl Function {
    /// The name in messages and IR text. It need not be unique.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The types that go in and come out.
    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The outermost region. Its parameters and yields are the function's.
    pub fn body(&self) -> Region {
        Region::BODY
    }

    /// The parameters of `region`.
    pub fn params(&self, region: Region) -> &[Value] {
        self.regions.get(region).map_or(&[], |region| &region.params)
    }

    /// The instructions directly in `region`, in order.
    pub fn insts(&self, region: Region) -> &[Inst] {
        self.regions.get(region).map_or(&[], |region| &region.insts)
    }

    /// The values that `region` ends with.
    pub fn yields(&self, region: Region) -> &[Value] {
        self.regions.get(region).map_or(&[], |region| &region.yields)
    }

    /// The instructions in `region` at any depth, each before those of its regions.
    pub fn walk(&self, region: Region) -> impl Iterator<Item = Inst> + '_ {
        let mut open = vec![self.insts(region).iter()];
        std::iter::from_fn(move || {
            loop {
                if let Some(&inst) = open.last_mut()?.next() {
                    open.extend(self.op(inst).regions().iter().rev().map(|&inner| self.insts(inner).iter()));
                    return Some(inst);
                }
                open.pop();
            }
        })
    }

    /// `inst`, and then the instructions in its regions at any depth.
    pub fn walk_from(&self, inst: Inst) -> impl Iterator<Item = Inst> + '_ {
        [inst].into_iter().chain(self.op(inst).regions().into_iter().flat_map(|region| self.walk(region)))
    }

    /// What `inst` does.
    pub fn op(&self, inst: Inst) -> &Op {
        &self.insts[inst].op
    }

    /// The values that `inst` defines.
    pub fn results(&self, inst: Inst) -> &[Value] {
        &self.insts[inst].results
    }

    /// What `inst` does on overflow. It is `Wrap` for every op that can't overflow.
    pub fn overflow(&self, inst: Inst) -> Overflow {
        self.insts[inst].overflow
    }

    /// Where `inst` came from.
    pub fn location(&self, inst: Inst) -> Option<&Location> {
        self.insts[inst].location.as_ref()
    }

    /// The type of `value`.
    pub fn ty(&self, value: Value) -> &Type {
        self.values.get(value).map_or_else(|| &*UNKNOWN_TYPE, |value| &value.ty)
    }

    /// The type of `value`, if it is a scalar.
    pub fn scalar(&self, value: Value) -> Option<Scalar> {
        self.ty(value).as_scalar()
    }

    /// The instruction that defines `value`, unless it is a parameter.
    pub fn producer(&self, value: Value) -> Option<Inst> {
        self.values.get(value)?.producer
    }

    /// The region that `value` is defined directly in.
    pub fn home(&self, value: Value) -> Region {
        self.values.get(value).map_or(Region::BODY, |value| value.home)
    }

    /// The op that defines `value`, unless it is a parameter.
    pub fn definition(&self, value: Value) -> Option<&Op> {
        self.producer(value).map(|inst| self.op(inst))
    }

    /// The constant that `value` is.
    pub fn literal(&self, value: Value) -> Option<Literal> {
        match self.definition(value)? {
            Op::Const(literal) => Some(*literal),
            _ => None,
        }
    }

    /// Whether `condition` is marked by [`Op::Unlikely`], so that the first arm of an `If` on it is rare.
    pub fn is_unlikely(&self, condition: Value) -> bool {
        matches!(self.definition(condition), Some(Op::Unlikely(_)))
    }

    /// The value that a view was cut from: the buffer if that is in sight, else constant data, a parameter or a result
    /// of a region or call.
    pub fn origin(&self, mut view: Value) -> Value {
        while let Some(&(Op::Subview(source, ..) | Op::Part(source, ..) | Op::Share(source) | Op::View(source))) =
            self.definition(view)
        {
            view = source;
        }
        view
    }

    /// One more than the greatest [`Value::index`].
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// One more than the greatest [`Region::index`].
    pub fn region_count(&self) -> usize {
        self.regions.len()
    }

    /// One more than the greatest [`Inst::index`].
    pub fn inst_count(&self) -> usize {
        self.insts.len()
    }
}
