//! The worst error of each compiled math function of one argument, in ULP, as a Markdown table.
//!
//! `cargo bench --bench math_errors -- [FUNCTION..]` tries every `f32`, against std's `f64` function, and ten million
//! `f64`s, against about 100 bits. It fails if a bound is passed. With `--sample` it tries a thousandth of them.

#[path = "../overdub/ir/tests/math/reference.rs"]
#[expect(dead_code, reason = "it has functions of two arguments too")]
mod reference;
#[path = "../overdub/ir/tests/math/wide.rs"]
mod wide;

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_4, LN_2, SQRT_2};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};

use overdub::ir::{Access, Builder, Expr, Module, Primitive, Type};
use overdub::{Math, Options, Program, Result, Signature};
use reference::{Exact, nearest_to_a_quadrant, scale};

const BLOCK: u64 = 1 << 12;
const DOUBLES: u64 = 10_000_000;
const FAST_BOUND: f64 = 3.5;

struct Function {
    name: &'static str,
    emit: fn(Expr<'_>) -> Expr<'_>,
    double: fn(f64) -> f64,
    exact: fn(f64) -> Exact,
    bound: f64,
    /// Where its results are neither trivial nor overflow.
    range: [f64; 2],
}

// std's own forms of these overflow or lose digits, but the C library's don't.
unsafe extern "C" {
    safe fn asinh(x: f64) -> f64;
    safe fn acosh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
}

macro_rules! functions {
    ($($name:ident $bound:literal $range:tt $(= $double:expr, $exact:expr)?;)*) => {
        [$(functions!(@one $name $bound $range $($double, $exact,)? f64::$name, reference::$name,)),*]
    };
    (@one $name:ident $bound:literal $range:tt $double:expr, $exact:expr, $($unused:expr,)*) => {
        Function { name: stringify!($name), emit: |x| x.$name(), double: $double, exact: $exact, bound: $bound, range: $range }
    };
}

const FUNCTIONS: [Function; 20] = functions! {
    exp 1.0 [-746.0, 710.0];
    exp2 1.0 [-1075.0, 1024.0];
    exp_m1 1.0 [-40.0, 710.0];
    ln 1.0 [0.0, 4.0];
    ln_1p 1.0 [-1.0, 4.0];
    log2 1.0 [0.0, 4.0];
    log10 1.0 [0.0, 12.0];
    sin 1.0 [-2e12, 2e12];
    cos 1.0 [-2e12, 2e12];
    tan 1.0 [-2e12, 2e12];
    asin 1.0 [-1.0, 1.0];
    acos 1.0 [-1.0, 1.0];
    atan 1.0 [-100.0, 100.0] = f64::atan, |x| reference::atan2(x, 1.0);
    cbrt 1.0 [-8.0, 8.0];
    sinh 2.5 [-711.0, 711.0];
    cosh 2.5 [-711.0, 711.0];
    tanh 2.5 [-20.0, 20.0];
    asinh 2.5 [-100.0, 100.0] = |x| asinh(x), reference::asinh;
    acosh 2.5 [1.0, 100.0] = |x| acosh(x), reference::acosh;
    atanh 2.5 [-1.0, 1.0] = |x| atanh(x), reference::atanh;
};

fn main() -> Result<ExitCode> {
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with("--"));
    if let Some(name) = names.iter().find(|name| FUNCTIONS.iter().all(|function| function.name != *name)) {
        eprintln!("`{name}` is not a math function of one argument");
        return Ok(ExitCode::from(2));
    }
    let step = if flags.iter().any(|flag| flag == "--sample") { 1021 } else { 1 };
    let mut is_within_bounds = true;
    println!("| Function | Bound | `f32` | `f64` | `Fast` `f32` | `Fast` `f64` |\n|---|---|---|---|---|---|");
    for function in FUNCTIONS.iter().filter(|own| names.is_empty() || names.iter().any(|name| name == own.name)) {
        let ([single, fast_single], [double, fast_double]) = (singles(function, step)?, doubles(function, step)?);
        let cells = [single, double, fast_single, fast_double];
        for (Worst(error, x), bound) in cells.into_iter().zip([function.bound, function.bound, FAST_BOUND, FAST_BOUND])
        {
            if error >= bound {
                eprintln!("{}({x:e}) is {error} ULP off", function.name);
                is_within_bounds = false;
            }
        }
        let cells = cells.map(|Worst(error, _)| format!("{error:.2}")).join(" | ");
        println!("| `{}` | {} | {cells} |", function.name, function.bound);
    }
    Ok(if is_within_bounds { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// An error, and its input.
#[derive(Clone, Copy, Default)]
struct Worst(f64, f64);

impl Worst {
    fn note(&mut self, other: Worst) {
        if other.0 > self.0 {
            *self = other;
        }
    }
}

/// The function over a slice, in each mode.
fn compile<T: Primitive, S: Signature>(function: &Function) -> Result<[overdub::Jit<S>; 2]> {
    let ir = Builder::new(function.name, [Access::Shared, Access::Mutable].map(|access| Type::view(T::TYPE, access)));
    ir.for_range(ir.emit_literal(0_u64), ir.param(0).length(), &[], |index, _| {
        ir.param(1).store(index, (function.emit)(ir.param(0).load(index)));
        []
    });
    let program = Program::new(Module::new(ir.finish([])))?.cast::<S>();
    Ok([program.jit()?, program.jit_with(Options::new().math(Math::Fast))?])
}

/// The worst that `check` finds in each mode, over every `step`th of `count` blocks, on all cores.
fn over_blocks(count: u64, step: u64, check: impl Fn(u64, &mut [Worst; 2]) + Sync) -> [Worst; 2] {
    let (next, mut worst) = (AtomicU64::new(0), [Worst::default(); 2]);
    let work = || {
        let (mut own, blocks) =
            ([Worst::default(); 2], std::iter::repeat_with(|| next.fetch_add(step, Ordering::Relaxed)));
        blocks.take_while(|&block| block < count).for_each(|block| check(block, &mut own));
        own
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        for thread in Vec::from_iter((0..cores).map(|_| scope.spawn(work))) {
            worst.iter_mut().zip(thread.join().expect("no check panics")).for_each(|(worst, own)| worst.note(own));
        }
    });
    worst
}

fn singles(function: &Function, step: u64) -> Result<[Worst; 2]> {
    let modes = compile::<f32, fn(&'static [f32], &'static mut [f32])>(function)?;
    Ok(over_blocks((1 << 32) / BLOCK, step, |block, worst| {
        let inputs: [f32; BLOCK as usize] =
            std::array::from_fn(|at| f32::from_bits((block * BLOCK) as u32 + at as u32));
        let (truths, mut results) = (inputs.map(|x| (function.double)(x.into())), [0.0; BLOCK as usize]);
        for (compiled, worst) in modes.iter().zip(worst) {
            compiled.call(&inputs, &mut results).expect("the slices have one length");
            for ((&x, &result), &truth) in inputs.iter().zip(&results).zip(&truths) {
                worst.note(Worst(single_error(result, truth), x.into()));
            }
        }
    }))
}

fn single_error(result: f32, truth: f64) -> f64 {
    if !result.is_finite() || !(truth as f32).is_finite() {
        return if result == truth as f32 || (result.is_nan() && truth.is_nan()) { 0.0 } else { f64::INFINITY };
    }
    if result.is_sign_negative() != truth.is_sign_negative() {
        return f64::INFINITY;
    }
    let binade = ((truth.abs().to_bits() >> 52) as i32 - 1023).max(f32::MIN_EXP - 1);
    (f64::from(result) - truth).abs() * f64::from_bits(((1023 + 23 - binade) as u64) << 52)
}

/// Where range reductions change their branch or cancel the most, and where results overflow or turn subnormal.
fn hard_doubles() -> Vec<f64> {
    let thresholds = [-1075.0, -1074.0, -1022.0, 1024.0, 1025.0].into_iter().flat_map(|power| [power, power * LN_2]);
    let multiples = (1..2000).map(f64::from).flat_map(|k| [k * FRAC_PI_4, k * 0.5 * LN_2, k * 0.5]);
    let powers = (-1074..1023).flat_map(|power| [1.0, SQRT_2].map(|factor| scale(factor, power)));
    let angles = (-52..=971).map(|exponent| nearest_to_a_quadrant(exponent, 53));
    let centres = thresholds.chain(multiples).chain(powers).chain(angles).chain([SQRT_2 - 1.0, 1.0 - FRAC_1_SQRT_2]);
    let around = |x: f64| (-3..=3).map(move |step| f64::from_bits(x.to_bits().wrapping_add_signed(step)));
    centres.flat_map(around).flat_map(|x| [x, -x]).collect()
}

fn doubles(function: &Function, step: u64) -> Result<[Worst; 2]> {
    let modes = compile::<f64, fn(&'static [f64], &'static mut [f64])>(function)?;
    // The tests compare zeros, infinities and NaN with std's, bit for bit.
    let is_ordinary = |&x: &f64| {
        let value = (function.double)(x);
        x.is_finite() && x != 0.0 && !value.is_nan() && (value.is_finite() || x.abs() != 1.0)
    };
    let (hard, [low, high]) = (hard_doubles(), function.range);
    let hard = Vec::from_iter(hard.chunks(BLOCK as usize));
    Ok(over_blocks(hard.len() as u64 + DOUBLES.div_ceil(BLOCK), step, |block, worst| {
        let mut random = fastrand::Rng::with_seed(block);
        let draw = |place: u64| match place % 4 {
            0 => f64::from_bits(random.u64(..)),
            1 => low + (high - low) * random.f64(),
            2 => scale(low + (high - low) * random.f64(), -random.i32(0..60)),
            _ => f64::from(random.i8(-1..=1)) + scale(4.0 * random.f64() - 2.0, -random.i32(0..12)),
        };
        let inputs: Vec<f64> = match hard.get(block as usize) {
            Some(inputs) => inputs.iter().copied().filter(is_ordinary).collect(),
            None => (0..).map(draw).filter(is_ordinary).take(BLOCK as usize).collect(),
        };
        let (truths, mut results) = (Vec::from_iter(inputs.iter().map(|&x| (function.exact)(x))), inputs.clone());
        for (compiled, worst) in modes.iter().zip(worst) {
            compiled.call(&inputs, &mut results).expect("the slices have one length");
            for ((&x, &result), truth) in inputs.iter().zip(&results).zip(&truths) {
                let error = truth.error_of(result, f64::MANTISSA_DIGITS as i32, f64::MAX_EXP);
                worst.note(Worst(if error.is_nan() { f64::INFINITY } else { error }, x));
            }
        }
    }))
}
