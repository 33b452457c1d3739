//! The types of values.

use std::fmt;
use std::sync::Arc;

use crate::verify::{MAX_NESTING, MAX_PARTS};

/// A type that fits in one register. Rust's `usize` and `isize` are the integers of their width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the Rust type of its name")]
pub enum Scalar {
    Bool,
    Char,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

impl Scalar {
    /// Every scalar type.
    pub const ALL: &[Scalar] = {
        use Scalar::*;
        &[Bool, Char, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64]
    };

    /// The type of lengths and indices.
    pub const INDEX: Scalar = Scalar::U64;

    /// The Rust spelling.
    pub fn name(self) -> &'static str {
        ["bool", "char", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"][self as usize]
    }

    /// The size in memory, which is also the alignment.
    #[inline]
    pub fn bytes(self) -> u32 {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::Char | Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The size in bits.
    #[inline]
    pub fn bits(self) -> u32 {
        self.bytes() * 8
    }

    /// Whether this is `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is an unsigned integer.
    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this is an integer.
    pub fn is_int(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// The least and greatest value of an integer type.
    pub fn int_range(self) -> (i128, i128) {
        if self.is_signed() {
            (-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1)
        } else {
            (0, (1 << self.bits()) - 1)
        }
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Scalar {
        match self.bytes() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }
}

/// Whether a view may be written through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// `&[T]`
    Shared,
    /// `&mut [T]`
    Mutable,
}

/// The type of a [`Value`](crate::Value).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A number, `bool` or `char`.
    Scalar(Scalar),
    /// A fixed group of values.
    Tuple(Arc<Aggregate>),
    /// A borrowed run of plain elements.
    View(Arc<Type>, Access),
    /// A handle to a growable run of plain elements, which the running call owns.
    Buffer(Arc<Type>),
    /// A handle to an immutable Rust value of the named type, which only host calls can open.
    Host(Arc<str>),
}

/// The fields of a tuple and their places in memory.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    fields: Vec<Type>,
    offsets: Vec<u64>,
    size: u64,
    align: u64,
    /// Tuples share their fields, so these would take exponential time to count afresh.
    parts: usize,
    depth: usize,
    is_plain: bool,
    takes_any_bits: bool,
}

impl Aggregate {
    /// The types of the fields.
    pub fn fields(&self) -> &[Type] {
        &self.fields
    }

    /// The byte offset of each field in a buffer element. The layout is C's.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }
}

impl Type {
    /// `bool`
    pub const BOOL: Type = Type::Scalar(Scalar::Bool);
    /// The type of lengths and indices.
    pub const INDEX: Type = Type::Scalar(Scalar::INDEX);

    /// A tuple of `fields`.
    pub fn tuple(fields: impl IntoIterator<Item = Type>) -> Type {
        let fields: Vec<Type> = fields.into_iter().collect();
        let aligned = |offset: u64, align| offset.checked_next_multiple_of(align).unwrap_or(u64::MAX);
        let (mut offsets, mut end, mut align) = (Vec::new(), 0_u64, 1);
        for field in &fields {
            let offset = aligned(end, field.align());
            offsets.push(offset);
            end = offset.saturating_add(field.size());
            align = align.max(field.align());
        }
        let parts = fields.iter().map(Type::parts).fold(1, usize::saturating_add);
        let depth = 1 + fields.iter().map(Type::depth).max().unwrap_or(0);
        let (is_plain, takes_any_bits) = (fields.iter().all(Type::is_plain), fields.iter().all(Type::takes_any_bits));
        let size = aligned(end, align);
        Type::Tuple(Arc::new(Aggregate { fields, offsets, size, align, parts, depth, is_plain, takes_any_bits }))
    }

    /// A view of `element`s.
    pub fn view(element: impl Into<Type>, access: Access) -> Type {
        Type::View(Arc::new(element.into()), access)
    }

    /// A growable buffer of `element`s.
    pub fn buffer(element: impl Into<Type>) -> Type {
        Type::Buffer(Arc::new(element.into()))
    }

    /// The scalar, if this is one.
    #[inline]
    pub fn as_scalar(&self) -> Option<Scalar> {
        match self {
            Type::Scalar(scalar) => Some(*scalar),
            _ => None,
        }
    }

    /// The element type of a view or buffer.
    pub fn element(&self) -> Option<&Type> {
        match self {
            Type::View(element, _) | Type::Buffer(element) => Some(element),
            _ => None,
        }
    }

    /// Whether this is made of scalars alone, so that it can be an element.
    pub fn is_plain(&self) -> bool {
        match self {
            Type::Scalar(_) => true,
            Type::Tuple(tuple) => tuple.is_plain,
            _ => false,
        }
    }

    /// The bytes that one element of this plain type takes.
    #[inline]
    pub fn size(&self) -> u64 {
        match self {
            Type::Scalar(scalar) => scalar.bytes().into(),
            Type::Tuple(tuple) => tuple.size,
            _ => 0,
        }
    }

    /// The offset in bytes and the type of each scalar in this plain type, in the order of the fields.
    pub fn leaves(&self) -> Vec<(u64, Scalar)> {
        fn collect(ty: &Type, offset: u64, leaves: &mut Vec<(u64, Scalar)>) {
            let Type::Tuple(tuple) = ty else { return leaves.extend(ty.as_scalar().map(|scalar| (offset, scalar))) };
            tuple.fields.iter().zip(&tuple.offsets).for_each(|(field, inner)| collect(field, offset + inner, leaves));
        }
        let mut leaves = Vec::new();
        collect(self, 0, &mut leaves);
        leaves
    }

    #[inline]
    pub(crate) fn is_element(&self) -> bool {
        self.is_plain() && self.size() > 0 && self.is_within_limits()
    }

    /// Whether all bits are a valid value of this plain type.
    #[inline]
    pub(crate) fn takes_any_bits(&self) -> bool {
        match self {
            Type::Tuple(tuple) => tuple.takes_any_bits,
            _ => !matches!(self, Type::Scalar(Scalar::Bool | Scalar::Char)),
        }
    }

    /// The count of types in this one, itself included.
    pub(crate) fn parts(&self) -> usize {
        match self {
            Type::Tuple(tuple) => tuple.parts,
            _ => self.element().map_or(1, |element| element.parts().saturating_add(1)),
        }
    }

    fn depth(&self) -> usize {
        match self {
            Type::Tuple(tuple) => tuple.depth,
            _ => self.element().map_or(0, |element| element.depth() + 1),
        }
    }

    /// Whether the type is small enough for everything that walks it.
    pub(crate) fn is_within_limits(&self) -> bool {
        self.parts() <= MAX_PARTS && self.depth() <= MAX_NESTING
    }

    pub(crate) fn align(&self) -> u64 {
        match self {
            Type::Tuple(tuple) => tuple.align,
            _ => self.size().max(1),
        }
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Type {
        Type::Scalar(scalar)
    }
}

/// The parameter and result types of a function or host call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The types that go in.
    pub params: Vec<Type>,
    /// The types that come out. A Rust function that returns `()` has none.
    pub results: Vec<Type>,
}

impl Signature {
    /// A signature from its two lists.
    pub fn new(params: impl IntoIterator<Item = Type>, results: impl IntoIterator<Item = Type>) -> Self {
        Signature { params: params.into_iter().collect(), results: results.into_iter().collect() }
    }
}

/// Shows items with commas between them.
pub(crate) struct Commas<I>(pub I);

impl<I: IntoIterator<Item: fmt::Display> + Clone> fmt::Display for Commas<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, item) in self.0.clone().into_iter().enumerate() {
            write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
        }
        Ok(())
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Scalar(scalar) => scalar.fmt(f),
            Type::Tuple(tuple) => write!(f, "({})", Commas(&tuple.fields)),
            Type::View(element, Access::Shared) => write!(f, "&[{element}]"),
            Type::View(element, Access::Mutable) => write!(f, "&mut [{element}]"),
            Type::Buffer(element) => write!(f, "buffer[{element}]"),
            Type::Host(name) => write!(f, "host {}", crate::text::Quoted(name)),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}) -> ({})", Commas(&self.params), Commas(&self.results))
    }
}
