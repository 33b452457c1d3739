//! Each kernel's inputs and its overdub form, and the running of one case.

use std::error::Error;

use overdub::array::keep;
use overdub::prelude::*;
use overdub::{Math, Options};

use super::functions::{EPSILON, GELU, HORNER, annotated};
use super::{T, peers};
use crate::{Contender, Settings, race};

fn inputs(kernel: &str, is_large: bool) -> Vec<Array<T>> {
    // A large array takes 32 MiB.
    let [rows, columns] = if is_large { [2048 * 8 / size_of::<T>(), 2048] } else { [16, 256] };
    let (len, pick) = (rows * columns, |small: usize, large: usize| if is_large { large } else { small });
    let (height, width) = (pick(64, rows), pick(128, columns));
    let shapes: Vec<Vec<usize>> = match kernel {
        "horner" | "exp_cos" | "gelu" => vec![vec![len]],
        "squared_distance" => vec![vec![len]; 2],
        "multiply_add" | "black_scholes" => vec![vec![len]; 3],
        "arc_distance" => vec![vec![len]; 4],
        "softmax" => vec![vec![rows, columns]],
        "layer_norm" => vec![vec![rows, columns], vec![columns], vec![columns]],
        "jacobi" => vec![vec![height + 2, width + 2]],
        "convolution" => vec![vec![height + 6, width + 6], vec![7, 7]],
        "padded_convolution" => vec![vec![height, width], vec![7, 7]],
        "transposed_log" => vec![vec![pick(64, len.isqrt() / 100 * 100); 2]],
        "pairwise" => vec![vec![pick(128, 2048), 32]],
        "mandelbrot" => vec![vec![pick(64, 512)], vec![pick(128, 2048)]],
        "batched_matmul" => vec![vec![pick(4, 64), pick(32, 256), pick(32, 256)]; 2],
        _ => unreachable!("every kernel is listed"),
    };
    let mut random = fastrand::Rng::with_seed(7);
    let make = |(place, shape): (usize, Vec<usize>)| {
        let count: usize = shape.iter().product();
        let element = |index: usize| match kernel {
            "mandelbrot" => {
                [[-1.25, 2.5], [-2.0, 2.5]].map(|[start, span]| start + span * index as f64 / count as f64)[place]
            }
            "gelu" | "softmax" | "exp_cos" => 6.0 * random.f64() - 3.0,
            "arc_distance" | "horner" => random.f64(),
            _ => 0.5 + random.f64(),
        };
        // These get huge pages, as NumPy's arrays do.
        let mut array = Array::zeros(shape).unwrap();
        array.iter_mut().zip((0..count).map(element)).for_each(|(item, value)| *item = value as T);
        array
    };
    shapes.into_iter().enumerate().map(make).collect()
}

type Form = for<'a> fn(&'a [Array<T>]) -> Lazy<'a, T>;

macro_rules! forms {
    ($($name:ident($($input:ident),*) $body:block)*) => {
        const KERNELS: &[(&str, Form, peers::Peer, peers::Peer)] = &[$((
            stringify!($name),
            |inputs| {
                let [$($input),*] = inputs else { unreachable!("the inputs are the kernel's") };
                $body
            },
            peers::loops::$name,
            peers::ndarray::$name,
        )),*];
    };
}

forms! {
    multiply_add(x, y, z) { 1.5 * x + 2.5 * y * z - 0.5 }
    horner(x) { HORNER[1..].iter().fold(lazy(HORNER[0]), |sum, term| sum * x + term) }
    exp_cos(x) { (-x * x).exp() * (3.0 * x).cos() }
    squared_distance(x, y) { (x - y).powi(2).sum() }
    black_scholes(spot, strike, years) { broadcast(annotated::call_price, (spot, strike, years)) }
    arc_distance(lat_1, lon_1, lat_2, lon_2) {
        let h = ((lat_2 - lat_1) * 0.5).sin().powi(2) + lat_1.cos() * lat_2.cos() * ((lon_2 - lon_1) * 0.5).sin().powi(2);
        2.0 * h.sqrt().atan2((1.0 - &h).sqrt())
    }
    gelu(x) { 0.5 * x * (1.0 + (GELU * (x + 0.044715 * x * x * x)).tanh()) }
    softmax(x) {
        let powers = (x - x.max_over(keep(1))).exp();
        &powers / powers.sum_over(keep(1))
    }
    layer_norm(x, gain, bias) {
        let centred = x - x.mean_over(keep(1));
        &centred / (centred.powi(2).mean_over(keep(1)) + EPSILON).sqrt() * gain + bias
    }
    jacobi(a) { tensor!(b[i - 1, j - 1] := 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i - 1, j] + a[i + 1, j])) }
    convolution(image, weights) { tensor!(out[y, x] := image[y + p, x + q] * weights[p, q]) }
    padded_convolution(image, weights) { tensor!(out[y, x] := image[pad(y + p - 3), pad(x + q - 3)] * weights[p, q]) }
    transposed_log(x) { tensor!(s := x[i, j] * ln(x[j, i])) }
    pairwise(x) { tensor!(d[i, j] := (x[i, k] - x[j, k]) ^ 2 |> sqrt) }
    mandelbrot(im, re) { broadcast(annotated::escape_time, (re, im.insert_axis(1))) }
    batched_matmul(a, b) { a.matmul(b) }
}

/// Errors are measured against the largest element. The peers' plain sums of singles are poor, and the edge of a fractal is
/// chaotic.
fn agree(kernel: &str, actual: &[T], expected: &[T]) -> bool {
    let tolerance: T = match (size_of::<T>(), expected.len()) {
        (4, 1) => 2e-2,
        (4, _) => 1e-4,
        _ => 1e-10,
    };
    let scale = expected.iter().fold(0.0, |scale: T, item| scale.max(item.abs()));
    let right = actual
        .iter()
        .zip(expected)
        .filter(|(actual, expected)| (*actual - *expected).abs() <= tolerance * scale)
        .count();
    right >= expected.len() - if kernel == "mandelbrot" { expected.len() / 100 } else { 0 }
}

fn export(path: std::path::PathBuf, arrays: &[&Array<T>]) -> std::io::Result<()> {
    let shapes: Vec<&[usize]> = arrays.iter().map(|array| array.shape()).collect();
    std::fs::write(path.with_extension("json"), format!("{shapes:?}"))?;
    std::fs::write(
        path,
        arrays.iter().flat_map(|array| array.iter().flat_map(|item| item.to_le_bytes())).collect::<Vec<_>>(),
    )
}

pub fn run(settings: &Settings) -> Result<(), Box<dyn Error>> {
    let ty = std::any::type_name::<T>();
    for &(kernel, form, in_loops, in_ndarray) in KERNELS.iter().filter(|kernel| settings.wants(kernel.0)) {
        for (size, is_large) in [("cache", false), ("memory", true)] {
            let inputs = &inputs(kernel, is_large)[..];
            let expected = form(inputs).eval()?;
            if let Some(folder) = &settings.export {
                export(
                    folder.join(format!("{kernel}-{ty}-{size}")),
                    &Vec::from_iter(inputs.iter().chain([&expected])),
                )?;
            }
            let [exact, fast] =
                [Math::Accurate, Math::Fast].map(|math| form(inputs).options(Options::new().math(math)));
            let contenders: [Contender<Array<T>>; 4] = [
                ("overdub", &|out| exact.eval_into(out).unwrap()),
                ("overdub fast", &|out| fast.eval_into(out).unwrap()),
                ("rustc", &|out| peers::run(in_loops, inputs, out, settings.threads)),
                ("ndarray", &|out| peers::run(in_ndarray, inputs, out, settings.threads)),
            ];
            let mut out = Array::zeros(expected.shape())?;
            for (name, contender) in contenders {
                out.fill(T::NAN);
                contender(&mut out);
                assert!(agree(kernel, &out, &expected), "{name} disagrees on {kernel} in {ty}");
            }
            race(&format!("{kernel}\t{ty}\t{size}"), &mut out, &contenders);
            if is_large && kernel == "multiply_add" {
                let copy: peers::Peer = |inputs, rows, out| out.copy_from_slice(&(*inputs[0])[rows]);
                race(
                    &format!("copy\t{ty}\t{size}"),
                    &mut out,
                    &[("rustc", &|out| peers::run(copy, inputs, out, settings.threads))],
                );
            }
        }
    }
    Ok(())
}
