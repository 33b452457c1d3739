//! A value of any type, as a hook sees it.
//!
//! A macro can't ask for bounds, so types are told apart by ids, which ignore lifetimes. That is sound because only
//! [`Plain`] types are ever matched, and references to those, which are lent for no longer than the hook runs.

use std::any::{TypeId, type_name};
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit, needs_drop};

use overdub_ir::{Literal, Primitive, Scalar};

use super::plain::Plain;
use crate::signature::with_primitives;

/// A type. Optimised code folds the call away.
pub type Type = fn() -> TypeInfo;

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct TypeInfo {
    pub(crate) id: TypeId,
    pub(crate) name: &'static str,
    /// The scalar that the type is or refers to.
    pub(crate) scalar: Option<Behind>,
}

#[derive(Clone, Copy)]
pub(crate) struct Behind {
    pub ty: Type,
    pub id: TypeId,
    pub scalar: Scalar,
    pub size: u8,
    /// How many references lead to it.
    pub layers: u8,
}

#[doc(hidden)]
#[inline]
pub fn describe<T: ?Sized>() -> TypeInfo {
    let id = typeid::of::<T>();
    TypeInfo { id, name: type_name::<T>(), scalar: scalar_behind(id) }
}

macro_rules! scalar_behind {
    ($($scalar:ty)*) => {
        #[cfg_attr(not(debug_assertions), inline(always))]
        fn scalar_behind(id: TypeId) -> Option<Behind> {
            $(
                let layers = match id {
                    _ if id == TypeId::of::<$scalar>() => 0,
                    _ if id == TypeId::of::<&$scalar>() || id == TypeId::of::<&mut $scalar>() => 1,
                    _ if id == TypeId::of::<&&$scalar>() => 2,
                    _ => u8::MAX,
                };
                if layers != u8::MAX {
                    let size = size_of::<$scalar>() as u8;
                    let (ty, id) = (describe::<$scalar> as Type, TypeId::of::<$scalar>());
                    return Some(Behind { ty, id, scalar: <$scalar>::TYPE, size, layers });
                }
            )*
            None
        }
    };
}

with_primitives!(scalar_behind);

/// The type of an operand that a site can't look at.
#[doc(hidden)]
pub enum Unknown {}

/// Room for a scalar, or for a pointer with its metadata.
type Bits = MaybeUninit<[u64; 2]>;

#[derive(Clone, Copy, PartialEq)]
enum Hold {
    Nothing,
    /// The bits are the value's.
    Copy,
    /// The bits point at the value, which may be unaligned.
    Place,
    /// As `Place`, but it is known to be there only if the callee borrows it.
    IfBorrowed,
    /// The bits point at the value of a [`Lent`], and at its flag.
    Lent,
}

/// An argument or a result of a [`Call`](crate::Call).
///
/// `Debug` shows scalars, strings, and slices and `Option`s of scalars, and `_` for anything else.
pub struct Value {
    pub(crate) ty: Type,
    bits: Bits,
    hold: Hold,
    /// Whether the original is known to be where it was, and unchanged.
    is_live: bool,
    /// Whether it is a reference whose referent may be gone, unless the callee borrows that.
    is_doubtful: bool,
    /// Where the original of a copy is. Only a `Copy` type is lent from the copy.
    original: MaybeUninit<usize>,
    /// What [`get`](Self::get) lends may not be `Sync`.
    not_sync: PhantomData<Cell<()>>,
}

/// An argument that a replacement may take.
pub(crate) struct Lent<T>(ManuallyDrop<T>, Cell<bool>);

impl<T> Lent<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        Lent(ManuallyDrop::new(value), Cell::new(false))
    }

    #[inline(always)]
    pub fn value(&mut self) -> Value {
        Value::holding(describe::<T>, Hold::Lent, [(&raw mut self.0).cast::<()>(), self.1.as_ptr().cast()])
    }
}

impl<T> Drop for Lent<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.1.get() {
            // SAFETY: no replacement took the value.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}

impl Value {
    /// The value if it is a `T`, or what it refers to if it is a reference to one.
    ///
    /// `None` also means that it can't be shown soundly. After a call, only `Copy` arguments and shared references are
    /// left to see. `docs/contexts.md` has the rules.
    #[inline]
    pub fn get<T: Plain + ?Sized>(&self) -> Option<&T> {
        self.find(self.is_live, !self.is_doubtful)
    }

    /// The name of the value's type, unless the site couldn't look at it.
    pub fn type_name(&self) -> Option<&'static str> {
        self.info().map(|info| info.name)
    }

    #[doc(hidden)]
    pub const UNKNOWN: Value = Value::hidden(describe::<Unknown>);

    pub(crate) const fn hidden(ty: Type) -> Value {
        Value {
            ty,
            bits: Bits::uninit(),
            hold: Hold::Nothing,
            is_live: false,
            is_doubtful: false,
            original: MaybeUninit::uninit(),
            not_sync: PhantomData,
        }
    }

    #[inline(always)]
    fn holding<B>(ty: Type, hold: Hold, bits: B) -> Value {
        let mut value = Value { hold, is_live: true, ..Value::hidden(ty) };
        // SAFETY: callers pass at most two words.
        unsafe { value.bits.as_mut_ptr().cast::<B>().write_unaligned(bits) };
        value
    }

    /// `original` must stay where it is until the value is [`expired`](Self::expire) or dropped.
    #[doc(hidden)]
    #[inline]
    pub fn of<T>(original: &T) -> Value {
        if needs_drop::<T>() || size_of::<T>() > size_of::<Bits>() || align_of::<T>() > align_of::<Bits>() {
            return Value::at(original);
        }
        // SAFETY: the copy is never dropped, and a pointer has the size of a `usize`.
        unsafe {
            let bits = (&raw const *original).cast::<MaybeUninit<T>>().read();
            let original = std::mem::transmute::<*const T, MaybeUninit<usize>>(original);
            Value { original, ..Value::holding(describe::<T>, Hold::Copy, bits) }
        }
    }

    #[inline]
    pub(crate) fn at<T: ?Sized>(place: *const T) -> Value {
        Value::holding(describe::<T>, Hold::Place, place)
    }

    /// A value that compiled code doesn't show. If it is `()`, there is nothing more to it.
    pub(crate) fn nothing_of(ty: Type) -> Value {
        if ty().id == TypeId::of::<()>() { Value::of(&()) } else { Value::hidden(ty) }
    }

    /// The scalar that compiled code has for a value of type `ty`, which is one or refers to one.
    pub(crate) fn from_literal(ty: Type, literal: Literal) -> Value {
        let Some(behind) = ty().scalar.filter(|behind| behind.scalar == literal.ty()) else { return Value::hidden(ty) };
        let bits = literal.bits() << if cfg!(target_endian = "big") { 64 - 8 * behind.size } else { 0 };
        Value::holding(behind.ty, Hold::Copy, bits)
    }

    /// Notes that the original may move or change.
    #[inline(always)]
    pub(crate) fn expire(&mut self) {
        self.is_live = false;
    }

    /// Notes that the original is about to move, so that not even a replacement may use its address.
    #[inline(always)]
    pub(crate) fn detach(&mut self) {
        self.is_live = false;
        if matches!(self.hold, Hold::Place | Hold::IfBorrowed) {
            self.hold = Hold::Nothing;
        }
    }

    /// Notes that code which may change the original runs before the call, unless the call has borrowed that.
    #[inline(always)]
    pub(crate) fn expose(&mut self) {
        if self.hold == Hold::Place {
            (self.hold, self.is_live) = (Hold::IfBorrowed, false);
        }
    }

    #[inline(always)]
    pub(crate) fn doubt(&mut self) {
        self.is_doubtful = true;
    }

    /// Whether a callee that takes it can free nothing that is borrowed.
    #[inline(always)]
    pub(crate) fn is_harmless(&self) -> bool {
        let info = (self.ty)();
        info.scalar.is_some() || (info.name.starts_with('&') && !info.name.starts_with("&mut "))
    }

    /// Copies the scalar that a live value is or refers to, and takes on its type.
    #[inline(always)]
    pub(crate) fn settle(&mut self) -> Option<Behind> {
        let (behind, mut address) = ((self.ty)().scalar?, self.address()?);
        // SAFETY: the value is live, and is that many references to a scalar of this size.
        unsafe {
            for _ in 0..behind.layers {
                address = address.cast::<*const u8>().read_unaligned();
            }
            *self = match behind.size {
                1 => Value::holding(behind.ty, Hold::Copy, address.read()),
                2 => Value::holding(behind.ty, Hold::Copy, address.cast::<u16>().read_unaligned()),
                4 => Value::holding(behind.ty, Hold::Copy, address.cast::<u32>().read_unaligned()),
                _ => Value::holding(behind.ty, Hold::Copy, address.cast::<u64>().read_unaligned()),
            };
        }
        Some(behind)
    }

    #[inline(always)]
    pub(crate) fn info(&self) -> Option<TypeInfo> {
        Some((self.ty)()).filter(|info| info.id != TypeId::of::<Unknown>())
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> Option<*const u8> {
        match self.hold {
            Hold::Nothing => None,
            Hold::Copy => Some(self.bits.as_ptr().cast()),
            Hold::Place | Hold::IfBorrowed | Hold::Lent => {
                // SAFETY: the bits begin with a pointer. rustc puts a wide one's metadata after it, which a test pins.
                Some(unsafe { self.bits.as_ptr().cast::<*const u8>().read() })
            }
        }
    }

    /// As [`get`](Self::get), given whether the original can be read, and what it refers to.
    #[inline(always)]
    pub(crate) fn find<T: Plain + ?Sized>(&self, is_live: bool, may_follow: bool) -> Option<&T> {
        let (id, address) = ((self.ty)().id, self.address()?);
        let is_readable = is_live || self.hold == Hold::Copy;
        // SAFETY: each branch reads the type that the id names. A shared reference that may be followed outlives the
        // call, and anything else is read only while it is live, or as the copy of a `Copy` value.
        unsafe {
            if id == TypeId::of::<T>() && (is_live || (is_readable && T::IS_COPY)) {
                // Only a place can be unsized, and only a sized one can be unaligned.
                let is_copied = self.hold == Hold::Copy && !T::IS_COPY;
                let address = if is_copied { self.original.as_ptr().cast::<*const u8>().read() } else { address };
                let pointer = match self.hold {
                    Hold::Place | Hold::IfBorrowed => self.bits.as_ptr().cast::<*const T>().read(),
                    _ => std::mem::transmute_copy::<[*const u8; 2], *const T>(&[address; 2]),
                };
                address.addr().is_multiple_of(T::ALIGN).then(|| &*pointer)
            } else if !may_follow {
                None
            } else if (id == TypeId::of::<&T>() && is_readable) || (id == TypeId::of::<&mut T>() && is_live) {
                Some(&*address.cast::<*const T>().read_unaligned())
            } else if id == TypeId::of::<&&T>() && is_readable {
                Some(*address.cast::<&&T>().read_unaligned())
            } else {
                None
            }
        }
    }

    /// What a replacement may read. A receiver that is no longer live has not moved, since the callee doesn't take it.
    #[inline(always)]
    pub(crate) fn read<T: Plain + ?Sized>(&self) -> Option<&T> {
        self.find(self.is_live || self.hold == Hold::Place, !self.is_doubtful)
    }

    /// As [`read`](Self::read), for a callee that borrows it.
    #[inline(always)]
    pub(crate) fn borrow<T: Plain + ?Sized>(&self) -> Option<&T> {
        let is_borrowed = self.hold == Hold::IfBorrowed && (self.ty)().id == TypeId::of::<T>();
        self.find(is_borrowed || self.is_live || self.hold == Hold::Place, true)
    }

    /// Where a value that a replacement owns is. The caller may move it out, after [`mark_taken`](Self::mark_taken).
    #[inline(always)]
    pub(crate) fn owned(&self, id: TypeId) -> Option<*mut u8> {
        self.address().filter(|_| self.hold == Hold::Lent && (self.ty)().id == id).map(<*const u8>::cast_mut)
    }

    /// # Safety
    /// The value is [`owned`](Self::owned).
    #[inline(always)]
    pub(crate) unsafe fn mark_taken(&self) {
        // SAFETY: the second word of a lent value points at its flag, which is in a `Cell`.
        unsafe { self.bits.as_ptr().cast::<*mut bool>().add(1).read().write(true) }
    }
}

fn show<T: Plain + fmt::Debug + ?Sized>(value: &Value, f: &mut fmt::Formatter<'_>) -> Option<fmt::Result> {
    value.get::<T>().map(|value| value.fmt(f))
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        type Show = fn(&Value, &mut fmt::Formatter<'_>) -> Option<fmt::Result>;
        macro_rules! shown {
            ($($scalar:ty)*) => {
                &[
                    $(show::<$scalar>, show::<[$scalar]>, show::<Vec<$scalar>>, show::<Option<$scalar>>,)*
                    show::<()>, show::<str>, show::<String>, show::<u128>, show::<i128>, show::<std::time::Duration>,
                ]
            };
        }
        const SHOWN: &[Show] = with_primitives!(shown);
        SHOWN.iter().find_map(|show| show(self, f)).unwrap_or_else(|| f.write_str("_"))
    }
}

#[cfg(test)]
mod tests {
    use super::Value;

    #[test]
    fn a_wide_pointer_begins_with_its_address() {
        let items = [1_u16, 2, 3];
        let value = Value::at(&raw const items[1..]);
        assert_eq!(value.address(), Some((&raw const items[1]).cast()));
        assert_eq!(value.get::<[u16]>(), Some(&items[1..]));
    }
}
