//! The root of the annotated copy of libm.
#![allow(warnings)]

use std::collections::BTreeMap;

const INPUTS: usize = 500;

enum Verdict {
    Agrees { has_host_calls: bool },
    Refused(overdub::Error),
    Differs(String),
}

#[linkme::distributed_slice]
static CHECKS: [(&str, fn() -> Verdict)];

trait Sample: Copy {
    fn sample(random: &mut fastrand::Rng) -> Self;
}

macro_rules! samples {
    ($($ty:ty: $random:ident => $sample:expr;)*) => {$(
        impl Sample for $ty {
            fn sample($random: &mut fastrand::Rng) -> Self {
                $sample
            }
        }
    )*};
}

samples! {
    f64: random => match random.u8(..4) {
        0 => f64::from_bits(random.u64(..)),
        1 => random.choice([0.0, -0.0, 1.0, -1.0, 0.5, f64::INFINITY, f64::NAN, f64::MAX, 5e-324]).unwrap(),
        _ => (random.f64() - 0.4) * 10_f64.powi(random.i32(-2..4)),
    };
    f32: random => if random.u8(..4) == 0 { f32::from_bits(random.u32(..)) } else { f64::sample(random) as f32 };
    i32: random => random.i32(-40..40);
    u32: random => random.u32(..) >> random.u32(..32);
    u64: random => random.u64(..) >> random.u32(..64);
    u8: random => random.u8(..);
    bool: random => random.bool();
    &str: random => random.choice(["0x1.8p3", "-0x.1p-2", "0x0p0", "inf", "1.5", ""]).unwrap();
}

/// Compares the native function with the interpreter and with compiled code. `Debug` tells all floats apart but NaNs.
macro_rules! check {
    ($function:ident $($argument:ident)*) => {
        const _: () = {
            #[linkme::distributed_slice(crate::CHECKS)]
            static CHECK: (&str, fn() -> crate::Verdict) = (stringify!($function), || {
                let program = match overdub::reflect($function) {
                    Ok(program) => program,
                    Err(error) => return crate::Verdict::Refused(error),
                };
                let interpreted = program.interpret().unwrap().math(overdub::Math::Std);
                let compiled = program.jit_with(overdub::Options::new().math(overdub::Math::Std)).unwrap();
                let mut random = fastrand::Rng::with_seed(1);
                for _ in 0..crate::INPUTS {
                    $(let $argument = crate::Sample::sample(&mut random);)*
                    let outcome = |call: &dyn Fn() -> Option<String>|
                        std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).ok().flatten();
                    let outcomes = [
                        outcome(&|| Some(format!("{:?}", $function($($argument),*)))),
                        outcome(&|| Some(format!("{:?}", interpreted.call($($argument),*).ok()?))),
                        outcome(&|| Some(format!("{:?}", compiled.call($($argument),*).ok()?))),
                    ];
                    if outcomes[0] != outcomes[1] || outcomes[0] != outcomes[2] {
                        return crate::Verdict::Differs(format!("{:?} gives {outcomes:?}", ($($argument,)*)));
                    }
                }
                crate::Verdict::Agrees { has_host_calls: !program.host_calls().is_empty() }
            });
        };
    };
}

mod libm_helper;
mod math;

use core::{f32, f64};

pub use self::math::*;

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let (mut agreeing, mut without_host_calls, mut differing, mut refusals) =
        (0, 0, 0, BTreeMap::<String, usize>::new());
    for (name, check) in CHECKS {
        match check() {
            Verdict::Agrees { has_host_calls } => {
                agreeing += 1;
                without_host_calls += usize::from(!has_host_calls);
            }
            Verdict::Refused(error) => println!("{name}: {error}"),
            Verdict::Differs(how) => {
                differing += 1;
                println!("{name} differs: {how}");
            }
        }
    }
    let definitions = &overdub::__private::DEFINITIONS;
    let (eligible, all) = (CHECKS.len(), definitions.len());
    println!("{agreeing} of {eligible} eligible functions agree, {without_host_calls} with no host call; {all} in all");
    for refusal in definitions.iter().filter_map(|definition| definition.tree.as_ref().err()) {
        *refusals.entry(refusal.what.into()).or_default() += 1;
    }
    let mut refusals = Vec::from_iter(refusals);
    refusals.sort_by_key(|refusal| std::cmp::Reverse(refusal.1));
    refusals.iter().take(5).for_each(|(what, count)| println!("  {count} refused for {what}"));
    assert_eq!(differing, 0);
}
