//! Compares a function with its native self through the typed handles, for arguments of any type.

use overdub::gpu::Cuda;
use overdub::ir::Output;
use overdub::{Error, Func, Interpreter, Jit, Math, Options, Program, Signature};

use super::backends::widths;
use super::gpu::{device, unless_hosted};
use super::native::EXACT_PASSES;

/// A program on the interpreter, also after each pass, and compiled at each vector width.
pub struct Handles<S> {
    pub program: Program<S>,
    pub interpreted: Vec<(String, Interpreter<S>)>,
    pub compiled: Vec<(String, Jit<S>)>,
    /// Empty if the function needs the host, or std's math.
    pub on_gpu: Vec<(&'static str, Cuda<S>)>,
}

impl<S: Signature> Handles<S> {
    #[track_caller]
    pub fn new(function: impl Func<S>) -> Self {
        let program = overdub::reflect(function).unwrap();
        let passed = EXACT_PASSES.iter().map(|pass| (format!("after {}", pass.name()), program.apply(pass).unwrap()));
        let interpreted = [("interpreted".to_owned(), program.clone())].into_iter().chain(passed);
        let compile =
            |&width| (format!("at {width}"), program.jit_with(Options::new().math(Math::Std).vectors(width)).unwrap());
        Handles {
            interpreted: interpreted
                .map(|(name, program)| (name, program.interpret().unwrap().math(Math::Std)))
                .collect(),
            compiled: widths().iter().map(compile).collect(),
            on_gpu: unless_hosted(&program, program.cuda_with(device(), overdub::Options::new().math(Math::Std)))
                .map(|own| ("on the GPU", own))
                .into_iter()
                .collect(),
            program,
        }
    }
}

/// A failure as a panic has it. One inside std is placed at the user's call, so it has no place to compare.
pub fn worded(error: Error, native_place: Option<&str>) -> (String, String) {
    let place = native_place.filter(|place| place.contains("library/")).map(str::to_owned);
    (error.message().to_owned(), place.unwrap_or_else(|| error.location().unwrap().to_string()))
}

/// What the function prints when it is compiled, given untyped arguments.
pub fn printed<S: Signature>(function: impl Func<S>, arguments: &mut [overdub::ir::Argument<'_>]) -> String {
    let mut text = Vec::new();
    overdub::jit(function).unwrap().call_untyped(arguments, &mut Output::Writer(&mut text)).unwrap();
    String::from_utf8(text).unwrap()
}

/// `same!(f(a, &mut b) with b = vec![1]; for a in 0..3)` checks that `f` has its native result, failure and writes to
/// `b` everywhere, and that it needs no host call. With `hosted` before `f`, it must need one.
macro_rules! same {
    (hosted $($rest:tt)*) => { same!(@ true, $($rest)*) };
    (@ $is_hosted:expr, $($function:ident)::+ $(::<$($generic:tt),*>)? ($($argument:expr),*)
        $(with $($name:ident = $value:expr),+)? $(; for $case:pat in $cases:expr)?) => {{
        use $crate::support::{native::catch, typed::{Handles, worded}};
        let function = $($function)::+ $(::<$($generic),*>)?;
        let handles = Handles::new(function);
        let host_calls = handles.program.host_calls();
        assert_eq!(!host_calls.is_empty(), $is_hosted, "{host_calls:?}");
        let mut count = 0;
        for same!(@first $($case,)? ()) in same!(@first $($cases,)? [()]) {
            let (expected, place) = {
                $($(let mut $name = $value;)+)?
                let result = catch(|| function($($argument),*));
                (format!("{:?}", (&result, $($(&$name),+)?)), result.err().map(|failure| failure.1))
            };
            macro_rules! compare {
                ($list:expr) => {
                    for (how, handle) in &$list {
                        $($(let mut $name = $value;)+)?
                        let result = handle.call($($argument),*).map_err(|error| worded(error, place.as_deref()));
                        let actual = format!("{:?}", (&result, $($(&$name),+)?));
                        assert_eq!(actual, expected, "case {count}, {how}\n{:#}", handles.program);
                    }
                };
            }
            compare!(handles.interpreted);
            compare!(handles.compiled);
            // After a failure in a grid, what is written is unspecified.
            if place.is_none() || handles.on_gpu.iter().flat_map(|own| own.1.loops()).all(|own| own.obstacle().is_some()) {
                compare!(handles.on_gpu);
            }
            count += 1;
        }
        assert!(count > 0);
    }};
    (@first $first:tt $(, $default:tt)?) => { $first };
    ($($rest:tt)*) => { same!(@ false, $($rest)*) };
}
pub(crate) use same;
