//! Moves assertions, and the work that only they need, into a callback. Run it on another thread, or on a sample of
//! the calls. The function only copies what they look at.
//!
//! The function goes on past an assertion that would have stopped it. It stays memory-safe, since bounds checks are no
//! assertions, but its result means nothing if the callback fails.

use overdub::ir::{Callee, Function, Inst};
use overdub::prelude::*;

/// An `assert!` is one op. With a formatted message, it is a branch to a host call that only fails.
fn is_assertion(function: &Function, inst: Inst) -> bool {
    let words_a_failure =
        |&inner: &Inst| matches!(function.op(inner), Op::Call(Callee::Host(host), _) if host.only_fails());
    match *function.op(inst) {
        Op::Assert(..) => true,
        Op::If(_, then, otherwise) => {
            function.results(inst).is_empty()
                && function.insts(otherwise).is_empty()
                && function.insts(then).iter().any(words_a_failure)
        }
        _ => false,
    }
}

/// Scales `weights` to sum to one, and returns their entropy.
#[overdub]
fn normalise(weights: &mut [f64]) -> f64 {
    let negative = weights.iter().filter(|weight| **weight < 0.0).count();
    assert!(negative == 0, "{negative} of the weights are negative");
    let total: f64 = weights.iter().sum();
    for weight in weights.iter_mut() {
        *weight /= total;
    }
    assert!((weights.iter().sum::<f64>() - 1.0).abs() < 1e-9);
    -weights.iter().map(|weight| weight * weight.abs().ln()).sum::<f64>()
}

fn main() -> overdub::Result<()> {
    let fast = reflect(normalise)?.split(SplitMode::Recompute, is_assertion)?.jit()?;
    for mut weights in [[1.0, 1.0, 2.0], [3.0, -1.0, 2.0]] {
        let (entropy, checks) = fast.call(&mut weights)?;
        match checks.run() {
            Ok(()) => println!("{weights:?} has the entropy {entropy:.4}"),
            Err(error) => println!("{weights:?} was computed, but {error}"),
        }
    }
    Ok(())
}
