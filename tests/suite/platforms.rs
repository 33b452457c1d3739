//! What is not a scalar op, compiled for aarch64. `conformance.rs` compiles those.

use overdub::prelude::*;

use crate::support::aarch64;

#[overdub]
fn depth(n: u32) -> (u32, f64, bool) {
    if n == 0 { (0, 0.5, true) } else { (depth(n - 1).0 + 1, 1.5, false) }
}

#[overdub]
fn everything(x: &[f32], order: &[u32], y: &mut [f32], name: String) -> Vec<u32> {
    let mut kept = Vec::new();
    for i in 0..y.len() {
        y[i] = x[order[i] as usize].exp();
        if y[i] > 9.0 {
            println!("{name}: {i}");
        }
    }
    for &place in order {
        let mut steps = place;
        while steps > 3 {
            steps /= 2;
        }
        kept.push(depth(steps).0);
    }
    kept.push(order.iter().fold(0, |most, &place| most.max(place)));
    kept
}

#[test]
fn memory_recursion_and_host_calls_compile_for_each_aarch64_system() {
    let program = reflect(everything).unwrap();
    let options = overdub::Options::new().vectors(overdub::Vectors::Bits128);
    let here = program.jit_with(options).unwrap().disassembly().routines().len();
    for triple in aarch64::SYSTEMS {
        assert_eq!(aarch64::compile(&program, triple), here, "{triple}");
    }
}
