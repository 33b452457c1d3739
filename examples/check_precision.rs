//! Would this `f64` code survive in `f32`? One pass runs it so, and another finds the lines that lose the digits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use overdub::ir::{Builder, Copier, Effects, Expr, Host, Inst, Scalar, Signature};
use overdub::prelude::*;

/// An op on `f64`s, done in `f32`.
fn narrowed<'ir>(op: Op, ir: &'ir Builder) -> Option<Expr<'ir>> {
    let is_wide = |value| ir.scalar(value) == Some(Scalar::F64);
    let types: Option<Vec<Scalar>> = op.operands().iter().map(|&operand| ir.scalar(operand)).collect();
    if op.scalar()?.result_type(&types?) != Some(Scalar::F64) || !is_wide(op.operands()[0]) {
        return None;
    }
    let narrow = |value| if is_wide(value) { ir.value(value).cast(Scalar::F32).id() } else { value };
    Some(ir.emit(op.map_operands(narrow)).cast(Scalar::F64))
}

/// For each line's number and text, the worst relative error of an op on it.
type Losses = Arc<Mutex<BTreeMap<(u32, String), f64>>>;

/// Does each op both ways, and calls the host where `f32` is off by more than `tolerance`.
fn record_losses(tolerance: f64, losses: Losses) -> impl Pass {
    ModulePass::new("record losses", move |module| {
        let mut check = |copier: &Copier<'_>, inst: Inst| {
            let (ir, location) = (copier.builder(), copier.source().location(inst)?);
            let (rough, exact) = (narrowed(copier.op(inst), ir)?, ir.emit(copier.op(inst)));
            let error = ((rough - exact) / exact).abs();
            let (line, losses) = ((location.line(), location.line_text()?.trim().to_owned()), losses.clone());
            let record =
                Host::new("record", Signature::new([Scalar::F64.into()], []), Effects::WRITE, move |error, _| {
                    let mut losses = losses.lock().expect("nothing panics with the lock");
                    let worst = losses.entry(line.clone()).or_default();
                    *worst = worst.max(error[0].get().unwrap_or_default());
                    Ok(Vec::new())
                });
            ir.if_else(error.gt(tolerance).unlikely(), || ir.call(record, [error.id()]), || []);
            Some([exact.id()][..].into())
        };
        Ok(module.map(|_, function| function.transform(&mut check)))
    })
}

#[overdub]
fn variance_in_one_pass(x: &[f64]) -> f64 {
    let n = x.len() as f64;
    let mean = x.iter().sum::<f64>() / n;
    let mean_square = x.iter().map(|x| x * x).sum::<f64>() / n;
    mean_square - mean * mean
}

#[overdub]
fn variance_in_two_passes(x: &[f64]) -> f64 {
    let n = x.len() as f64;
    let mean = x.iter().sum::<f64>() / n;
    x.iter().map(|x| (x - mean) * (x - mean)).sum::<f64>() / n
}

fn main() -> overdub::Result<()> {
    let x: Vec<f64> = (0..100).map(|i| 1000.0 + f64::from(i % 4) * 0.25).collect();
    for program in [reflect(variance_in_one_pass)?, reflect(variance_in_two_passes)?] {
        let losses = Losses::default();
        let wide = program.apply(record_losses(1e-3, losses.clone()))?.jit()?.call(&x)?;
        let narrow = program.apply(Rewrite::new("in f32", narrowed))?.jit()?.call(&x)?;
        println!("{}: {wide:.6} in f64, {narrow:.6} in f32", program.module().entry().name());
        for ((line, text), error) in &*losses.lock().expect("nothing panics with the lock") {
            println!("  line {line} is off by {:.0}%: {text}", 100.0 * error);
        }
    }
    Ok(())
}
