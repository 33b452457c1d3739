//! The Rust side of a host call. rustc compiles a thunk for every call and operator, in case it has no IR.
#![allow(missing_docs)]

use std::fmt::{self, Debug};
use std::marker::PhantomData;
use std::ops;

use overdub_ir::{Datum, Error, ErrorKind, Output, Result, Stream};

use super::witness::Slot;
use crate::Reflect;
use crate::data::arguments::{Arguments, invalid_value};
use crate::data::datums::Reader;
use crate::data::ty::Ty;

/// Gives `None` if an operand is not a valid value.
pub(crate) type Thunk = dyn Fn(&mut Call<'_, '_>) -> Option<()> + Send + Sync;

pub(crate) type Printer = dyn Fn(fmt::Arguments<'_>) -> Result<()> + Send + Sync;

/// What lowering knows about one call.
#[derive(Default)]
pub(crate) struct Terms {
    /// For each operand, whether the callee could keep a reference in it for ever.
    pub may_be_kept: Vec<bool>,
    /// Whether the method changes its receiver, which is therefore given back.
    pub changes_receiver: bool,
    /// The message of an `unwrap` or `expect`, unless it is the first operand.
    pub message: Option<String>,
    /// What a context does in the place of printing.
    pub printer: Option<Box<Printer>>,
}

/// One run of a thunk. Its results are the callee's, then the receiver, then what was borrowed mutably.
pub struct Call<'a, 'out> {
    reader: Reader<'a>,
    terms: &'a Terms,
    operand: usize,
    output: &'a mut Output<'out>,
    results: Vec<Datum>,
    failure: Option<Error>,
}

pub(crate) fn run(thunk: &Thunk, terms: &Terms, operands: &mut [Datum], output: &mut Output<'_>) -> Result<Vec<Datum>> {
    let mut call =
        Call { reader: Reader::new(operands), terms, operand: 0, output, results: Vec::new(), failure: None };
    thunk(&mut call).ok_or_else(invalid_value)?;
    call.reader.give_back(&mut call.results);
    call.failure.map_or(Ok(call.results), Err)
}

impl Call<'_, '_> {
    fn next_operand(&mut self) {
        let may_be_kept = self.terms.may_be_kept.get(self.operand).copied().unwrap_or(true);
        self.operand += 1;
        // SAFETY: in the native function this operand borrows for a limited time, and rustc accepted the call. So the
        // callee can keep it only in its result or in another operand, and those are copied out before the reader goes.
        unsafe { self.reader.set_short_borrows(!may_be_kept) };
    }

    pub(crate) fn take<T: Reflect>(&mut self) -> Option<T> {
        self.next_operand();
        T::read(&mut self.reader)
    }

    pub(super) fn give_receiver<T: Crosses + ?Sized>(&mut self, receiver: Option<&mut T>) -> Option<()> {
        if self.terms.changes_receiver {
            T::give(receiver?, self);
        }
        Some(())
    }

    pub fn answer(&mut self, mut result: impl Reflect) -> Option<()> {
        Reflect::give(&mut result, &mut self.results);
        Some(())
    }

    pub fn print(&mut self, stream: Stream, text: fmt::Arguments<'_>) -> Option<()> {
        let printer = self.terms.printer.as_ref();
        self.failure = printer.map_or_else(|| self.output.print(stream, text), |printer| printer(text)).err();
        Some(())
    }

    pub(crate) fn fail_with(&mut self, error: Error) -> Option<()> {
        self.failure = Some(error);
        Some(())
    }

    pub fn fail(&mut self, message: fmt::Arguments<'_>) -> Option<()> {
        self.failure = Some(Error::new(ErrorKind::Failed, message.to_string()));
        Some(())
    }
}

/// A [`Reflect`] type, or `!`, which a diverging expression may turn out to have after its gate was chosen.
pub trait Crosses {
    fn ty() -> Ty {
        Ty::Never
    }

    fn show(_: &Self, _: &mut Vec<Datum>) {}

    fn take(_: &mut Call<'_, '_>) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    fn take_boxed(_: &mut Call<'_, '_>) -> Option<Box<Self>> {
        None
    }

    fn give(_: &mut Self, _: &mut Call<'_, '_>) {}

    fn pass<'a>(_: &'a mut Self, _: &mut Arguments<'a>) {}

    fn read(_: &mut [Datum]) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }
}

/// Names the type `!`.
pub trait Returns {
    type Output;
}

impl<T> Returns for fn() -> T {
    type Output = T;
}

impl Crosses for <fn() -> ! as Returns>::Output {}

impl<T: Reflect + ?Sized> Crosses for T {
    fn ty() -> Ty {
        <T as Reflect>::ty()
    }

    fn show(value: &T, data: &mut Vec<Datum>) {
        Reflect::show(value, data);
    }

    fn take(call: &mut Call<'_, '_>) -> Option<T>
    where
        T: Sized,
    {
        call.take()
    }

    fn take_boxed(call: &mut Call<'_, '_>) -> Option<Box<T>> {
        call.next_operand();
        T::read_boxed(&mut call.reader)
    }

    fn give(result: &mut T, call: &mut Call<'_, '_>) {
        Reflect::give(result, &mut call.results);
    }

    fn pass<'a>(argument: &'a mut T, arguments: &mut Arguments<'a>) {
        Reflect::pass(argument, arguments);
    }

    fn read(results: &mut [Datum]) -> Option<T>
    where
        T: Sized,
    {
        Reflect::read(&mut Reader::new(results))
    }
}

pub trait Operator<A: ?Sized, B: ?Sized> {
    fn run(call: &mut Call<'_, '_>) -> Option<()>;
}

pub struct Operands<O, A: ?Sized, B: ?Sized>(PhantomData<(O, Slot<A>, Slot<B>)>);

pub fn operands<O, A: ?Sized, B: ?Sized>(_: O, _: Slot<A>, _: Slot<B>) -> Operands<O, A, B> {
    Operands(PhantomData)
}

type Run = fn(&mut Call<'_, '_>) -> Option<()>;

pub trait HasThunk {
    fn __overdub_thunk(&self) -> Option<Run>;
}

pub trait LacksThunk {
    fn __overdub_thunk(&self) -> Option<Run> {
        None
    }
}

impl<O: Operator<A, B>, A: ?Sized, B: ?Sized> HasThunk for Operands<O, A, B> {
    fn __overdub_thunk(&self) -> Option<Run> {
        Some(O::run)
    }
}

impl<O, A: ?Sized, B: ?Sized> LacksThunk for &Operands<O, A, B> {}

macro_rules! arithmetic {
    ($($name:ident $method:ident $assign:ident $assign_method:ident;)*) => {$(
        pub struct $name;
        pub struct $assign;

        impl<A: Reflect + ops::$name<B, Output: Reflect>, B: Reflect> Operator<A, B> for $name {
            fn run(call: &mut Call<'_, '_>) -> Option<()> {
                let result = A::$method(call.take()?, call.take()?);
                call.answer(result)
            }
        }

        impl<A: Reflect + ops::$assign<B> + ?Sized, B: Reflect> Operator<A, B> for $assign {
            fn run(call: &mut Call<'_, '_>) -> Option<()> {
                A::$assign_method(call.take()?, call.take()?);
                Some(())
            }
        }
    )*};
}

arithmetic! {
    Add add AddAssign add_assign; Sub sub SubAssign sub_assign; Mul mul MulAssign mul_assign;
    Div div DivAssign div_assign; Rem rem RemAssign rem_assign; BitAnd bitand BitAndAssign bitand_assign;
    BitOr bitor BitOrAssign bitor_assign; BitXor bitxor BitXorAssign bitxor_assign;
    Shl shl ShlAssign shl_assign; Shr shr ShrAssign shr_assign;
}

macro_rules! comparisons {
    ($($name:ident $trait:ident $method:ident;)*) => {$(
        pub struct $name;

        impl<A: Reflect + $trait<B> + ?Sized, B: Reflect + ?Sized> Operator<A, B> for $name {
            fn run(call: &mut Call<'_, '_>) -> Option<()> {
                let result = A::$method(call.take()?, call.take()?);
                call.answer(result)
            }
        }
    )*};
}

comparisons! { Eq PartialEq eq; Ne PartialEq ne;
Lt PartialOrd lt; Le PartialOrd le; Gt PartialOrd gt; Ge PartialOrd ge; }

macro_rules! unary {
    ($($name:ident $method:ident;)*) => {$(
        pub struct $name;

        impl<A: Reflect + ops::$name<Output: Reflect>> Operator<A, A> for $name {
            fn run(call: &mut Call<'_, '_>) -> Option<()> {
                let result = A::$method(call.take()?);
                call.answer(result)
            }
        }
    )*};
}

unary! { Neg neg; Not not; }

/// The conversion of an error in `?`.
pub struct Convert;

impl<T, U, E: Reflect, F: Reflect + From<E>> Operator<Result<T, E>, Result<U, F>> for Convert {
    fn run(call: &mut Call<'_, '_>) -> Option<()> {
        let converted = F::from(call.take()?);
        call.answer(converted)
    }
}

/// The failure of `unwrap` or `expect` on an `Err`.
pub struct Unwrap;

impl<T, E: Reflect + Debug> Operator<Result<T, E>, Result<T, E>> for Unwrap {
    fn run(call: &mut Call<'_, '_>) -> Option<()> {
        let message = call.terms.message.clone().or_else(|| call.take())?;
        let error: &E = call.take()?;
        call.fail(format_args!("{message}: {error:?}"))
    }
}
