//! Contexts that carry passes, and hooks in compiled code.

use std::sync::atomic::{AtomicUsize, Ordering};

use overdub::contexts::{Capture, Mock, Tracer};
use overdub::prelude::*;
use overdub::{Math, Options};

use super::{Log, SinToCos, refusal, wave};
use crate::support::gpu::device;
use crate::support::native::catch;

#[test]
fn a_replacement_with_state_is_a_host_call_when_compiled() {
    let compiled =
        reflect(wave).unwrap().under::<SinToCos>().unwrap().jit_with(Options::new().math(Math::Std)).unwrap();
    let error = reflect(wave).unwrap().under::<SinToCos>().unwrap().ptx().unwrap_err();
    assert!(error.message().starts_with("this can't run on the GPU") && error.location().is_some(), "{error}");
    let mut context = SinToCos::default();
    assert_eq!((context.run(|| compiled.call(0.5)).unwrap(), context.calls), (2.0 * 0.5_f64.cos(), 1));
    assert_eq!(
        compiled.call(0.5).unwrap_err().message(),
        "compiled code needs the context `SinToCos`, which is not running on this thread"
    );
}

static HALVINGS: AtomicUsize = AtomicUsize::new(0);

/// Wrong on purpose, so that its effect shows.
fn quarter() -> impl Pass {
    Rewrite::new("quarter", |op, ir| match op {
        Op::Div(x, y) if ir.constant(y) == Some(2.0) => {
            HALVINGS.fetch_add(1, Ordering::Relaxed);
            Some(ir.value(x) * 0.25)
        }
        _ => None,
    })
}

struct Tuned;

#[overdub::context(passes = [quarter(), overdub::passes::Inline])]
impl Tuned {
    #[replace(f64::exp)]
    #[overdub]
    fn exp(x: f64) -> f64 {
        1.0 + x + 0.5 * x * x
    }
}

#[test]
fn the_whole_chain_runs_transformed_compiled_and_cached() {
    #[overdub(Tuned)]
    fn decay(x: &[f64], y: &mut [f64]) {
        for i in 0..x.len() {
            y[i] = (-x[i]).exp() / 2.0;
        }
    }
    let (x, mut y) = ([1.0; 100], [0.0; 100]);
    for _ in 0..3 {
        Tuned.run(|| decay(&x, &mut y));
    }
    assert_eq!((y, HALVINGS.load(Ordering::Relaxed)), ([0.125; 100], 1));

    let compiled = reflect(decay).unwrap().under::<Tuned>().unwrap().jit().unwrap();
    compiled.call(&[0.0; 100], &mut y).unwrap();
    assert_eq!((y, compiled.loops()[0].vector_passes()), ([0.25; 100], 100));
    let on_gpu = reflect(decay).unwrap().under::<Tuned>().unwrap().cuda(device()).unwrap();
    on_gpu.call(&[-1.0; 100], &mut y).unwrap();
    assert_eq!((y, on_gpu.loops()[0].grid_passes()), ([0.625; 100], 100));

    decay(&x, &mut y);
    assert_eq!(y[0], (-1.0_f64).exp() / 2.0);
    let message = catch(|| Tuned.run(|| decay(&x, &mut y[..1]))).unwrap_err().0;
    assert!(message.starts_with("index out of bounds: the len is 1 but the index is 1\n"), "{message}");
}

#[test]
fn passes_are_never_dropped_silently() {
    #[overdub]
    fn outside(x: f64) -> f64 {
        x as u128 as f64
    }
    #[overdub(instances(<3>))]
    fn generic<const N: usize>() -> usize {
        N
    }
    assert!(
        catch(|| Tuned.run(|| outside(1.0))).unwrap_err().0.starts_with("a value of type `u128` can't be compiled")
    );
    assert!(catch(|| Tuned.run(generic::<4>)).unwrap_err().0.starts_with("`generic` can't run under"));
    let transformed = reflect(wave).unwrap().apply(overdub::passes::Fold).unwrap();
    assert_eq!(transformed.under::<Tuned>().unwrap_err().help(), Some("call `under` directly after `reflect`"));
    assert_eq!((outside(1.0), Tuned.run(generic::<3>)), (1.0, 3));
}

#[overdub]
fn a(y: &mut [i32]) -> i32 {
    y[0] = 1;
    1
}

#[overdub]
fn b() -> i32 {
    2
}

#[test]
fn an_annotated_function_is_replaced_and_its_replacement_runs_outside_the_context() {
    struct Swap;
    #[overdub::context]
    impl Swap {
        #[replace(a)]
        #[overdub]
        fn a(y: &mut [i32]) -> i32 {
            y[0] = 7;
            b()
        }

        #[replace(b)]
        fn b() -> i32 {
            30
        }
    }
    #[overdub]
    fn both(y: &mut [i32]) -> i32 {
        100 * a(y) + b() + y[0]
    }
    assert_eq!(Swap.run(|| both(&mut [0])), 237);
    let compiled = reflect(both).unwrap().under::<Swap>().unwrap().jit().unwrap();
    assert_eq!(Swap.run(|| compiled.call(&mut [0])).unwrap(), 237);
    assert_eq!(reflect(a).unwrap().under::<Swap>().unwrap().jit().unwrap().call(&mut [0]).unwrap(), 2);
}

#[test]
fn a_callee_without_ir_is_replaced_or_refused_but_never_left_outside_the_context() {
    #[overdub]
    fn wide(x: &[f64]) -> f64 {
        (x[0] as u128 as f64).sin()
    }
    #[overdub]
    fn caller(x: f64) -> f64 {
        wide(&[x, 1.0])
    }
    struct Narrow;
    #[overdub::context]
    impl Narrow {
        #[replace(wide)]
        #[overdub]
        fn wide(x: &[f64]) -> f64 {
            x[0] + x[1]
        }
    }
    let program = reflect(caller).unwrap();
    assert_eq!(program.under::<Narrow>().unwrap().jit().unwrap().call(2.0).unwrap(), 3.0);
    assert!(program.under::<Tuned>().unwrap_err().message().contains("u128"));
}

struct Halved;

#[overdub::context(passes = [quarter_of_eighths()])]
impl Halved {}

/// Wrong on purpose, so that its effect shows.
fn quarter_of_eighths() -> impl Pass {
    Rewrite::new("quarter", |op, ir| match op {
        Op::Div(x, y) if ir.constant(y) == Some(8.0) => Some(ir.value(x) * 0.25),
        _ => None,
    })
}

#[test]
fn any_signature_of_the_subset_runs_under_passes() {
    #[derive(Reflect, Debug, PartialEq)]
    struct Body {
        mass: f64,
        trail: Vec<f64>,
    }
    #[overdub]
    impl Body {
        fn shed(&mut self, (label, times): (&str, u8)) -> Option<String> {
            for _ in 0..times {
                self.mass /= 8.0;
                self.trail.push(self.mass);
            }
            Some(format!("{label} {}", self.mass))
        }
    }
    #[overdub]
    fn eighth<T: num_traits::Float>(x: T, eight: T) -> (T, f64) {
        (x / eight, 4.0 / f64::from(8_u8))
    }
    let mut body = Body { mass: 32.0, trail: vec![] };
    assert_eq!(Halved.run(|| body.shed(("left", 2))).unwrap(), "left 2");
    assert_eq!(body, Body { mass: 2.0, trail: vec![8.0, 2.0] });
    assert_eq!(Halved.run(|| eighth(16.0_f32, 8.0)).0, 2.0);
}

#[test]
fn observers_see_the_same_calls_natively_and_under_passes() {
    #[overdub]
    fn square(x: i64) -> i64 {
        x * x
    }
    #[overdub]
    fn walk(items: &[i64], limit: i64) -> i64 {
        let mut total = 0;
        let twice = |x: i64| x + x;
        for i in 1..3 {
            total += square(items[overdub::skip!(i - 1)]).min(limit);
            if -total < twice(overdub::skip!(limit - 1)) {
                println!("{total}");
            }
        }
        total
    }
    let trace = |run: &dyn Fn() -> i64| {
        let mut log = Log::default();
        assert_eq!(Capture::new().run(|| log.run(run)), 14);
        log.0.into_iter().map(|event| event.replace("[2, 5]", "_")).collect::<Vec<_>>()
    };
    let native = trace(&|| walk(&[2, 5], 10));
    assert_eq!(native.len(), 42);
    assert_eq!(trace(&|| Halved.run(|| walk(&[2, 5], 10))), native);

    let program = reflect(walk).unwrap().under::<Tracer>().unwrap();
    let (compiled, mut tracer) = (program.interpret().unwrap(), Tracer::new());
    assert!(compiled.call(&[2, 5], 10).unwrap_err().message().contains("needs the context `Tracer`"));
    assert_eq!(tracer.run(|| compiled.call(&[2, 5], 10)).unwrap(), 14);
    assert!(
        tracer.to_string().starts_with("walk(_, 10) = 14\n  index(_, 0) = 2\n  square(2) = 4\n    mul(2, 2) = 4\n"),
        "{tracer}"
    );
}

#[test]
fn a_replacement_that_does_not_use_self_is_compiled_in() {
    struct Changed;
    #[overdub::context]
    impl Changed {
        #[replace(f64::sin)]
        fn sin(&mut self, x: f64) -> f64 {
            x.cos()
        }

        #[replace(f64::sqrt)]
        fn sqrt(x: f64, original: fn(f64) -> f64) -> f64 {
            original(x.abs())
        }

        #[replace(<i32 as std::ops::Mul>::mul)]
        fn mul(a: i32, b: i32) -> i32 {
            a + b
        }

        #[replace(<i32 as PartialOrd>::lt)]
        fn lt(a: &i32, b: &i32) -> bool {
            a <= b
        }

        #[replace(<[u8] as std::ops::Index<usize>>::index)]
        fn index(items: &[u8], place: usize) -> u8 {
            items[place % items.len()]
        }
    }
    const PAIR: (i32, i32) = (2, 3);
    #[overdub]
    fn all(x: &[f64], mut n: i32, bytes: &[u8]) -> (f64, i32, bool, u8) {
        n *= 1;
        n *= PAIR.0 * PAIR.1;
        (x.iter().map(|x| x.sin()).sum::<f64>() + x.iter().copied().map(f64::sqrt).sum::<f64>(), n, n < 12, bytes[4])
    }
    let expected = (1.0 + (-4.0_f64).cos() + 2.0, 12, true, 8);
    assert_eq!(Changed.run(|| all(&[0.0, -4.0], 5, &[7, 8, 9])), expected);
    let program = reflect(all).unwrap().under::<Changed>().unwrap();
    assert_eq!(program.host_calls().len(), 0, "{program}");
    let compiled = program.jit_with(Options::new().math(Math::Std)).unwrap();
    assert_eq!(compiled.call(&[0.0, -4.0], 5, &[7, 8, 9]).unwrap(), expected);
}

#[test]
fn a_replacement_outside_the_subset_is_a_host_call_of_any_reflected_types() {
    fn label(_: &[u8], _: &mut i32) -> String {
        "real".into()
    }
    #[overdub]
    fn describe(bytes: &[u8]) -> (String, i32) {
        let mut count = 0;
        (label(bytes, &mut count), count)
    }
    struct Wide;
    #[overdub::context(passes = [quarter_of_eighths()])]
    impl Wide {
        #[replace(label)]
        fn label(bytes: &[u8], count: &mut i32) -> String {
            *count = 3;
            (u128::from(bytes[0]) << 64).to_string()
        }
    }
    assert_eq!(Wide.run(|| describe(&[1])), ("18446744073709551616".into(), 3));
    let mut mock = Mock::new().replace_optional(label, |_: &[u8], _: &mut i32| String::new());
    assert!(refusal(|| mock.run(|| Halved.run(|| describe(&[1])))).contains("compiled code can't call it"));
}

#[test]
fn compiled_code_refuses_to_ignore_a_descend_hook() {
    struct Shallow;
    #[overdub::context]
    impl Shallow {
        #[descend]
        fn descend(_: &overdub::Call) -> bool {
            true
        }
    }
    assert!(reflect(wave).unwrap().under::<Shallow>().unwrap_err().message().contains("#[descend]"));
}
