//! The PTX as text, and what NVIDIA's assembler makes of it.

use std::path::Path;

use overdub::prelude::*;

use super::kernels::kernels;
use crate::support::ptxas::{ARCHITECTURES, assemble, assemble_all, script, tool};
use crate::support::snapshot;

/// The registers and the instructions of the kernel `name`, which must not spill.
fn cost(text: &str, name: &str, architecture: &str) -> Option<[usize; 2]> {
    let cubin = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.{architecture}.cubin"));
    std::fs::create_dir_all(cubin.parent().unwrap()).unwrap();
    let said = assemble(text, architecture, &["--verbose", "--warn-on-spills", "--entry", name], &cubin)?;
    let registers = said.split_once("Used ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    let listing = String::from_utf8(tool("nvdisasm")?.arg("--print-code").arg(cubin).output().unwrap().stdout).unwrap();
    let is_instruction =
        |line: &&str| line.trim_start().starts_with("/*") && line.ends_with(';') && !line.contains("NOP");
    Some([registers, listing.lines().filter(is_instruction).count()])
}

#[test]
fn kernels_cost_at_most_a_fifth_more_than_nvrtcs() {
    let Some(_) = tool("ptxas") else { return };
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/gpu/kernels.cu");
    // Neither fuses a product into a sum unless it is asked to.
    let output = script("nvrtc.py").arg(source).args(["-arch=compute_75", "--fmad=false"]).output().unwrap();
    let peer = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (inputs, mut misses) = ([(); 3].map(|()| Array::<f32>::zeros([512, 4096]).unwrap()), Vec::new());
    for kernel in kernels(inputs.each_ref().map(Array::lazy)) {
        let text = kernel.evaluation.ptx().unwrap().to_string();
        for architecture in ARCHITECTURES {
            let (own, theirs) =
                (cost(&text, "loops_0", architecture).unwrap(), cost(&peer, kernel.name, architecture).unwrap());
            let row =
                format!("{} on {architecture}: {own:?} registers and instructions, against {theirs:?}", kernel.name);
            println!("{row}");
            misses.extend((0..2).any(|which| 5 * own[which] > 6 * theirs[which]).then_some(row));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn a_matrix_product_does_not_spill() {
    let (single, double) = (Array::<f32>::zeros([100, 100]).unwrap(), Array::<f64>::zeros([100, 100]).unwrap());
    for ptx in [single.matmul(&single).ptx(), double.matmul(double.transpose()).ptx()] {
        let text = ptx.unwrap().to_string();
        for [registers, _] in ARCHITECTURES.iter().filter_map(|architecture| cost(&text, "product_0", architecture)) {
            assert!(registers <= 128, "{registers}");
        }
    }
}

#[test]
fn the_text_is_readable_and_cites_its_source() {
    let program = reflect(super::sample::clip).unwrap();
    let x = Array::<f32>::zeros([300, 64]).unwrap();
    let (function, arrays) = (program.ptx().unwrap(), x.sum_over(1).ptx().unwrap());
    assert!(function.to_string().contains("// y[i] = x[i].min(limit);"));
    snapshot("ptx_of_a_loop", &function);
    snapshot("ptx_of_row_sums", &arrays);
    assemble_all(&[function, arrays]);
}

#[test]
fn sizes_past_32_bits_get_wider_indices() {
    let parameters = |len: usize| {
        let ptx = (overdub::array::arange::<f32>(len) * 2.0).ptx().unwrap();
        assemble_all(std::slice::from_ref(&ptx));
        ptx.to_string().matches(".param .u32").count()
    };
    assert_eq!([1 << 20, 1 << 33].map(parameters), [1, 0]);
}

#[test]
fn the_blocks_of_a_sum_past_32_bits_get_wider_indices() {
    let is_narrow = |len: usize| {
        let text = (overdub::array::arange::<f64>(len) + 1.0).sqrt().sum().ptx().unwrap().to_string();
        text.split(".entry").nth(1).unwrap().contains(".param .u32")
    };
    assert_eq!([1 << 20, 1 << 33].map(is_narrow), [true, false]);
}

#[test]
fn odd_names_and_text_still_assemble() {
    let text = "fn @\"1 größe\"(%0: u8) -> (u8) {\n%1 = data u8 (1, 2)\n%2 = cast u64 %0\n%3 = load %1, %2 at \"a\\\\\\\"ü\\n.rs\":1:1\nyield %3\n}";
    let ptx = crate::support::parse(text).ptx().unwrap();
    assert!(ptx.to_string().is_ascii());
    assemble_all(&[ptx]);
}
