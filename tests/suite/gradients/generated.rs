//! Random programs, compared between forward mode, reverse mode and finite differences, to second order.
//!
//! `OVERDUB_SEEDS=start..end` runs more of them.

use overdub::{Options, Wrt};

use super::generator::{LEN, generate};
use super::{assert_close, samples};
use crate::support::backends::widths;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Returns whether the program was smooth enough around its arguments for finite differences.
fn check(seed: u64) -> bool {
    let (program, both) = (generate(seed), (Wrt::<0>, Wrt::<1>));
    let (x, a, dx, da) = (samples(seed, LEN), 0.37, samples(!seed, LEN), -0.8);
    let (function, reverse) = (program.interpret().unwrap(), program.value_and_grad(both).unwrap());
    let (value, (by_x, by_a)) = reverse.interpret().unwrap().call(&x, a).unwrap();
    let forward = program.jvp(both).unwrap();
    let (same, slope) = forward.interpret().unwrap().call(&x, a, (&dx, da)).unwrap();
    assert_eq!([value, same], [function.call(&x, a).unwrap(); 2]);
    assert_close(&[dot(&by_x, &dx) + by_a * da], &[slope], 1e-9);

    match seed % 4 {
        0 => {
            let options = Options::new().vectors(widths()[(seed / 4) as usize % widths().len()]);
            assert_eq!(reverse.jit_with(options).unwrap().call(&x, a).unwrap(), (value, (by_x, by_a)));
        }
        1 => {
            let gradient = program.grad(both).unwrap();
            let expected = gradient.jvp(both).unwrap().interpret().unwrap().call(&x, a, (&dx, da)).unwrap().1;
            let twice = gradient.vjp(both).unwrap().interpret().unwrap().call(&x, a, (dx.clone(), da)).unwrap().1;
            let mixed = forward.vjp(both).unwrap().interpret().unwrap().call(&x, a, (&dx, da), (0.0, 1.0)).unwrap().1;
            for actual in [twice, mixed] {
                assert_close(&[&actual.0[..], &[actual.1]].concat(), &[&expected.0[..], &[expected.1]].concat(), 1e-8);
            }
        }
        2 => assert_close(&[program.grad(Wrt::<1>).unwrap().interpret().unwrap().call(&x, a).unwrap()], &[by_a], 1e-9),
        _ => {}
    }

    let [behind, ahead] = [-1e-7, 1e-7].map(|step: f64| {
        let moved: Vec<f64> = x.iter().zip(&dx).map(|(x, dx)| x + step * dx).collect();
        (function.call(&moved, a + step * da).unwrap() - value) / step
    });
    let is_smooth = (ahead - behind).abs() < 1e-4 * ahead.abs().max(1.0);
    if is_smooth {
        assert_close(&[slope], &[(ahead + behind) / 2.0], 1e-4);
    }
    is_smooth
}

#[test]
fn generated_programs_agree_between_modes_and_with_differences() {
    let seeds = crate::support::seeds(8);
    let checked = seeds.clone().inspect(|seed| println!("seed {seed}")).filter(|&seed| check(seed)).count();
    assert!(checked * 10 >= seeds.count() * 9, "only {checked} were smooth");
}
