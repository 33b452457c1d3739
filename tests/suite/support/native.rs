//! The oracle: the function as rustc compiled it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use overdub::ir::{Argument, Datum, Literal, Primitive};
use overdub::passes::{
    CommonSubexpressions, DeadCode, Fold, Fuse, Hoist, Inline, MergeBranches, RemoveBuffers, RemoveTemporaries, Unroll,
};
use overdub::{Interpreter, Math, Pass, Program, Signature, Untyped};

use super::backends::{Backends, Input, Outcome, difference, failure, observe, widths};
use super::guarded::Edge;
use super::values::canonical;

thread_local! {
    /// While a panic is expected, its message and place.
    static CAUGHT: RefCell<Option<(String, String)>> = const { RefCell::new(None) };
}

/// The result of `call`, or the message and place of its panic.
pub fn catch<R>(call: impl FnOnce() -> R) -> Result<R, (String, String)> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let default = panic::take_hook();
        panic::set_hook(Box::new(move |info| match CAUGHT.with_borrow(Option::is_some) {
            true => CAUGHT
                .set(Some((info.payload_as_str().unwrap_or_default().into(), info.location().unwrap().to_string()))),
            false => default(info),
        }));
    });
    CAUGHT.set(Some(Default::default()));
    let result = panic::catch_unwind(AssertUnwindSafe(call));
    let caught = CAUGHT.take();
    result.map_err(|_| caught.unwrap())
}

pub const EXACT_PASSES: [&(dyn Pass + Sync); 10] = [
    &Inline,
    &Fold,
    &CommonSubexpressions,
    &DeadCode,
    &Hoist,
    &MergeBranches,
    &Unroll,
    &RemoveBuffers,
    &RemoveTemporaries,
    &Fuse,
];

/// A program on every back end, and on the interpreter after each pass and after a trip through text.
pub struct Everywhere {
    pub backends: Backends,
    variants: Vec<(String, Interpreter)>,
}

impl Everywhere {
    pub fn new<S: Signature>(program: &Program<S>, math: Math) -> Everywhere {
        let program = program.cast::<Untyped>();
        let text = program.to_string();
        // Most passes leave most programs alone, and the interpreter is slow.
        let mut seen = HashSet::from([text.clone()]);
        let variants = EXACT_PASSES.iter().map(|pass| (pass.name().to_owned(), program.apply(pass).unwrap()));
        let mut variants: Vec<_> = variants.filter(|(_, variant)| seen.insert(variant.to_string())).collect();
        let parsed = Program::new(text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"))).unwrap();
        assert_eq!(parsed.to_string(), text);
        // Text doesn't carry the code of host functions.
        if !text.contains("\nhost ") {
            variants.push(("printing and parsing".into(), parsed));
        }
        let variants =
            variants.into_iter().map(|(name, variant)| (name, variant.interpret().unwrap().math(math))).collect();
        Everywhere { backends: Backends::new(&program, math), variants }
    }

    /// One width and one pass, which take turns as `turn` grows. Compiling runs most passes in any case.
    pub fn in_turns(program: &Program, math: Math, turn: usize) -> Everywhere {
        let (width, pass) = (widths()[turn % widths().len()], EXACT_PASSES[turn / widths().len() % EXACT_PASSES.len()]);
        let variant = (pass.name().to_owned(), program.apply(pass).unwrap().interpret().unwrap().math(math));
        Everywhere { backends: Backends::of_widths(program, math, &[width]), variants: vec![variant] }
    }

    #[track_caller]
    pub fn agree(&self, inputs: &[Input]) -> Outcome {
        let expected = self.backends.agree(inputs);
        for (name, variant) in &self.variants {
            let actual = observe(inputs, Edge::End, |arguments, output| variant.call_untyped(arguments, output));
            assert!(actual == expected, "after {name}: {}", difference(inputs, &expected, &actual));
        }
        expected
    }

    /// Checks that `native` has the same results, failure and writes on `inputs`.
    #[track_caller]
    pub fn match_native(&self, inputs: &[Input], native: impl FnOnce(&mut [Argument<'_>]) -> Vec<Literal>) -> Outcome {
        let (actual, mut panic) = (self.agree(inputs), None);
        let mut expected = observe(inputs, Edge::End, |arguments, _| {
            let results = catch(|| native(arguments)).map_err(|caught| panic = Some(caught)).unwrap_or_default();
            Ok(results.into_iter().map(|result| Datum::Scalar(canonical(result))).collect())
        });
        if let Some((message, place)) = panic {
            // A panic inside a method of std is placed in std, where overdub names the user's call.
            let is_in_std = place.contains("library/core");
            let place = actual
                .results
                .as_ref()
                .err()
                .and_then(|failure| failure.rsplit_once(" at "))
                .filter(|_| is_in_std)
                .map_or(&*place, |split| split.1);
            expected.results = Err(failure(&message, place));
        }
        expected.printed.clone_from(&actual.printed);
        assert!(actual == expected, "against native, on {inputs:?}: {}", difference(inputs, &expected, &actual));
        actual
    }
}

/// What a native function returns.
pub trait Results {
    fn literals(self) -> Vec<Literal>;
}

impl Results for () {
    fn literals(self) -> Vec<Literal> {
        Vec::new()
    }
}

/// Gives a native function one of its arguments.
pub trait Take<'a> {
    fn take(argument: &'a mut Argument<'_>) -> Self;
}

impl<'a, T: Primitive> Take<'a> for &'a [T] {
    fn take(argument: &'a mut Argument<'_>) -> Self {
        let Argument::Slice(slice) = argument else { panic!("{argument:?} is not a shared slice") };
        assert_eq!(slice.element(), &T::TYPE.into());
        // SAFETY: the elements have the size and valid values of `T`, which may be `usize` where they are `u64`.
        unsafe { std::slice::from_raw_parts(slice.as_ptr().cast(), slice.len()) }
    }
}

impl<'a, T: Primitive> Take<'a> for &'a mut [T] {
    fn take(argument: &'a mut Argument<'_>) -> Self {
        let Argument::SliceMut(slice) = argument else { panic!("{argument:?} is not a mutable slice") };
        T::from_slice_mut(slice).expect("a slice of this type")
    }
}

macro_rules! scalars {
    ($($scalar:ty)*) => {$(
        impl Results for $scalar {
            fn literals(self) -> Vec<Literal> {
                vec![self.into()]
            }
        }

        impl Take<'_> for $scalar {
            fn take(argument: &mut Argument<'_>) -> Self {
                let Argument::Value(datum) = argument else { panic!("{argument:?} is not a value") };
                datum.get().expect("a scalar of this type")
            }
        }
    )*};
}

scalars!(bool char i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);

/// `agrees!(f(a, b))` checks the annotated `f` against its native self, everywhere and with std's math, and gives the
/// [`Outcome`]. `agrees!(f(a, b) for (a, b) in cases)` compiles once for all the cases.
macro_rules! agrees {
    ($function:ident($($input:expr),*)) => {
        agrees!($function($($input),*) for () in [()]).remove(0)
    };
    ($function:ident($($input:expr),*) for $case:pat in $cases:expr) => {{
        use $crate::support::native::{Everywhere, Results, Take};
        let program = overdub::reflect($function).unwrap_or_else(|error| panic!("{error}"));
        let everywhere = Everywhere::new(&program, overdub::Math::Std);
        let mut outcomes = Vec::new();
        for $case in $cases {
            outcomes.push(everywhere.match_native(&[$($input.into()),*], |arguments| {
                #[allow(unused_mut, unused_variables)]
                let mut arguments = arguments.iter_mut();
                $function($({ stringify!($input); Take::take(arguments.next().unwrap()) }),*).literals()
            }));
        }
        assert!(!outcomes.is_empty());
        outcomes
    }};
}
pub(crate) use agrees;
