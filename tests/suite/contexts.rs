//! Contexts: replacements and passes, natively and compiled.

use std::sync::atomic::{AtomicUsize, Ordering};

use overdub::prelude::*;
use overdub::{Math, Options};

use crate::support::native::catch;

#[derive(Default)]
struct SinToCos {
    calls: u32,
}

#[overdub::context]
impl SinToCos {
    #[replace(f64::sin)]
    fn sin(&mut self, x: f64) -> f64 {
        self.calls += 1;
        x.cos()
    }
}

#[overdub(SinToCos)]
fn wave(x: f64) -> f64 {
    x.sin() + x.cos()
}

#[test]
fn a_replacement_applies_only_inside_run() {
    let mut context = SinToCos::default();
    assert_eq!(context.run(|| wave(0.5)), 2.0 * 0.5_f64.cos());
    assert_eq!(wave(0.5), 0.5_f64.sin() + 0.5_f64.cos());
    assert_eq!(context.run(|| std::thread::spawn(|| wave(0.5)).join().unwrap()), wave(0.5));
    assert_eq!(context.calls, 1);
}

#[test]
fn a_replacement_with_state_is_a_host_call_when_compiled() {
    let compiled =
        reflect(wave).unwrap().under::<SinToCos>().unwrap().jit_with(Options::new().math(Math::Std)).unwrap();
    let mut context = SinToCos::default();
    assert_eq!((context.run(|| compiled.call(0.5)).unwrap(), context.calls), (2.0 * 0.5_f64.cos(), 1));
    assert_eq!(
        compiled.call(0.5).unwrap_err().message(),
        "the replacement of `f64::sin` needs its context, which is not running on this thread"
    );
}

#[test]
fn every_spelling_of_the_call_is_replaced_outside_the_ir_subset_too() {
    #[repr(C, packed)]
    struct Packed(u8, f64);
    const ZERO: (f64,) = (0.0,);
    #[overdub]
    fn spellings<T>(x: &[f64], _generic: T) -> (f64, String) {
        let (packed, mut next) = (Packed(0, 0.0), 0..);
        let places = packed.1.sin() + x[next.next().unwrap()].sin() + ZERO.0.sin() + (*Box::new(0.0_f64)).sin();
        let values = f64::sin(0.0) * (f64::sin)(0.0) * vec![x[0].sin(); 2].remove(1)
            + (x[0] * 2.0).sin()
            + x.iter().map(|item| item.sin()).sum::<f64>();
        (places + values + f64::from(0.0_f32.sin()) + f64::from(packed.0), format!("{} {}", x[0].sin(), next.start))
    }
    assert_eq!(spellings(&[0.0], ()), (0.0, "0 1".into()));
    assert_eq!(SinToCos::default().run(|| spellings(&[0.0], ())), (7.0, "1 1".into()));
}

#[test]
fn other_functions_of_the_same_name_are_left_alone() {
    trait Fake {
        fn sin(&self) -> f64 {
            42.0
        }
    }
    impl Fake for f64 {}
    struct Angle(String);
    impl Angle {
        fn sin(self) -> String {
            self.0
        }
    }
    #[overdub]
    fn fakes(x: &f64) -> (f64, f64, String) {
        let angle = Angle("moved".into());
        (x.sin(), <f64 as Fake>::sin(x), angle.sin())
    }
    assert_eq!(SinToCos::default().run(|| fakes(&1.0)), (42.0, 42.0, "moved".into()));
}

static HALVINGS: AtomicUsize = AtomicUsize::new(0);

/// Wrong on purpose, so that its effect shows.
fn quarter() -> Rewrite {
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
    #[overdub]
    fn generic<T>(x: T) -> T {
        x
    }
    assert!(
        catch(|| Tuned.run(|| outside(1.0))).unwrap_err().0.starts_with("a value of type `u128` can't be compiled")
    );
    assert!(catch(|| Tuned.run(|| generic(1.0))).unwrap_err().0.starts_with("`generic` can't run under"));
    let transformed = reflect(wave).unwrap().apply(overdub::passes::Fold).unwrap();
    assert_eq!(transformed.under::<Tuned>().unwrap_err().help(), Some("call `under` directly after `reflect`"));
    assert_eq!(outside(1.0), 1.0);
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
fn a_replacement_that_could_never_apply_is_reported() {
    fn unannotated() {}
    struct Useless;
    #[overdub::context]
    impl Useless {
        #[replace(unannotated)]
        fn nothing() {}
    }
    assert!(catch(|| Useless.run(|| ())).unwrap_err().0.contains("can't replace `unannotated`"));
    assert!(reflect(wave).unwrap().under::<Useless>().is_err());
}

#[test]
fn nesting_is_refused_and_a_panic_restores_the_thread() {
    assert!(catch(|| SinToCos::default().run(|| Tuned.run(|| ()))).unwrap_err().0.ends_with("contexts don't nest"));
    assert_eq!(wave(0.0), 1.0);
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
