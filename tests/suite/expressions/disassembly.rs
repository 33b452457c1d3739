//! The listing of compiled code.
#![cfg(target_arch = "x86_64")]

use overdub::{Options, Vectors, overdub, reflect};

use crate::support::backends::widths;

#[overdub]
fn roots(x: &[f64], y: &mut [f64]) {
    for i in 0..x.len() {
        y[i] = x[i].sqrt() + 0.375;
    }
}

#[test]
fn a_listing_has_the_function_and_its_kernels_with_their_source_lines() {
    for &width in widths() {
        let listing = reflect(roots).unwrap().jit_with(Options::new().vectors(width)).unwrap().disassembly();
        let (function, kernels) = listing.routines().split_first().unwrap();
        assert!(function.name().ends_with("roots"), "{listing}");
        let root = function.instructions().iter().find(|instruction| instruction.text().contains("sqrtsd")).unwrap();
        assert!(root.location().unwrap().line_text().unwrap().contains("x[i].sqrt()"), "{listing}");
        assert_eq!(kernels.is_empty(), width == Vectors::Off, "{listing}");
        let register = match width {
            Vectors::Avx512 => "sqrtpd zmm",
            Vectors::Avx2 => "sqrtpd ymm",
            _ => "sqrtpd xmm",
        };
        for kernel in kernels {
            let text = kernel.to_string();
            assert!(text.starts_with("vector loop at ") && text.contains(register), "{text}");
            assert!(text.contains("for i in 0..x.len()"), "{text}");
        }
        // The constants after the code would decode as junk.
        for routine in listing.routines() {
            let last = routine.instructions().last().unwrap().text();
            assert!(last == "ret" || last.starts_with("jmp"), "{routine}");
        }
    }
}
