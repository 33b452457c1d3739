//! The kernels as plain loops, and with ndarray. Those use `Zip` where they can, which is far quicker than its operators.

use std::ops::Range;

use overdub::Array;

use super::T;
use super::functions::{EPSILON, GELU, HORNER, plain};

/// Computes these rows of the result. A reduction to one number sums over these rows of its first input.
pub type Peer = fn(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]);

pub fn run(peer: Peer, inputs: &[Array<T>], out: &mut Array<T>, threads: usize) {
    let is_sum = out.shape().is_empty();
    let rows = if is_sum { inputs[0].shape()[0] } else { out.shape()[0] };
    if threads == 1 {
        return peer(inputs, 0..rows, out);
    }
    // Enough parts to even out the threads' loads.
    let step = rows.div_ceil(4 * threads);
    let mut sums = vec![0.0; rows.div_ceil(step)];
    let part_len = out.len() / rows * step;
    let parts = if is_sum { sums.chunks_mut(1) } else { out.chunks_mut(part_len) };
    rayon_core::scope(|scope| {
        for (start, part) in (0..rows).step_by(step).zip(parts) {
            scope.spawn(move |_| peer(inputs, start..rows.min(start + step), part));
        }
    });
    if is_sum {
        out[0] = sums.iter().sum();
    }
}

/// The functions that both peers apply to each element.
macro_rules! with_elementwise {
    ($macro:ident) => {
        $macro! {
            multiply_add(x, y, z) = 1.5 * x + 2.5 * y * z - 0.5;
            horner(x) = HORNER[1..].iter().fold(HORNER[0], |sum, term| sum * x + term);
            exp_cos(x) = (-x * x).exp() * (3.0 * x).cos();
            black_scholes(spot, strike, years) = plain::call_price(spot, strike, years);
            arc_distance(lat_1, lon_1, lat_2, lon_2) = {
                let h = ((lat_2 - lat_1) * 0.5).sin().powi(2) + lat_1.cos() * lat_2.cos() * ((lon_2 - lon_1) * 0.5).sin().powi(2);
                2.0 * h.sqrt().atan2((1.0 - h).sqrt())
            };
            gelu(x) = 0.5 * x * (1.0 + (GELU * (x + 0.044715 * x * x * x)).tanh());
        }
    };
}

fn row(array: &Array<T>, index: usize) -> &[T] {
    let len = array.len() / array.shape()[0];
    &(**array)[index * len..][..len]
}

pub mod loops {
    use super::*;

    macro_rules! elementwise {
        ($($name:ident($($input:ident),*) = $value:expr;)*) => {$(
            pub fn $name(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
                let [$($input),*] = inputs else { unreachable!() };
                $(let $input = &(**$input)[rows.clone()][..out.len()];)*
                for (place, out) in out.iter_mut().enumerate() {
                    $(let $input = $input[place];)*
                    *out = $value;
                }
            }
        )*};
    }

    with_elementwise!(elementwise);

    fn each_row(rows: Range<usize>, out: &mut [T], mut compute: impl FnMut(usize, &mut [T])) {
        out.chunks_exact_mut(out.len() / rows.len()).zip(rows).for_each(|(out, index)| compute(index, out));
    }

    pub fn squared_distance(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        let [x, y] = [0, 1].map(|place| &(*inputs[place])[rows.clone()]);
        out[0] = x.iter().zip(y).map(|(x, y)| (x - y) * (x - y)).sum();
    }

    pub fn softmax(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        each_row(rows, out, |index, out| {
            let x = row(&inputs[0], index);
            let greatest = x.iter().copied().fold(T::NEG_INFINITY, T::max);
            out.iter_mut().zip(x).for_each(|(out, x)| *out = (x - greatest).exp());
            let total: T = out.iter().sum();
            out.iter_mut().for_each(|out| *out /= total);
        });
    }

    pub fn layer_norm(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        each_row(rows, out, |index, out| {
            let (x, count) = (row(&inputs[0], index), out.len() as T);
            let mean = x.iter().sum::<T>() / count;
            let spread = (x.iter().map(|x| (x - mean) * (x - mean)).sum::<T>() / count + EPSILON).sqrt();
            for (((out, x), gain), bias) in out.iter_mut().zip(x).zip(inputs[1].iter()).zip(inputs[2].iter()) {
                *out = (x - mean) / spread * gain + bias;
            }
        });
    }

    pub fn jacobi(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        each_row(rows, out, |index, out| {
            let [middle, left, right, up, down] = [(1, 1), (1, 0), (1, 2), (0, 1), (2, 1)]
                .map(|(down, right)| &row(&inputs[0], index + down)[right..][..out.len()]);
            out.iter_mut()
                .enumerate()
                .for_each(|(x, out)| *out = 0.2 * (middle[x] + left[x] + right[x] + up[x] + down[x]));
        });
    }

    /// Adds seven taps at once, which vectorises.
    fn add_taps(out: &mut [T], line: &[T], weights: &[T]) {
        let weights: [T; 7] = weights.try_into().unwrap();
        for (out, window) in out.iter_mut().zip(line.windows(7)) {
            *out = (0..7).fold(*out, |sum, tap| sum + window[tap] * weights[tap]);
        }
    }

    pub fn convolution(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        each_row(rows, out, |y, out| {
            out.fill(0.0);
            (0..7).for_each(|p| add_taps(out, row(&inputs[0], y + p), row(&inputs[1], p)));
        });
    }

    pub fn padded_convolution(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        let (height, width) = (inputs[0].shape()[0], inputs[0].shape()[1]);
        each_row(rows, out, |y, out| {
            out.fill(0.0);
            for p in (0..7).filter(|p| (3..height + 3).contains(&(y + p))) {
                let (line, weights) = (row(&inputs[0], y + p - 3), row(&inputs[1], p));
                add_taps(&mut out[3..], line, weights);
                for x in (0..3).chain(width - 3..width) {
                    out[x] += (0..7).filter_map(|q| Some(line.get((x + q).checked_sub(3)?)? * weights[q])).sum::<T>();
                }
            }
        });
    }

    pub fn transposed_log(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        let (x, side) = (&inputs[0], inputs[0].shape()[0]);
        out[0] = rows
            .map(|i| row(x, i).iter().zip((**x)[i..].iter().step_by(side)).map(|(a, b)| a * b.ln()).sum::<T>())
            .sum();
    }

    pub fn pairwise(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        each_row(rows, out, |i, out| {
            let a = row(&inputs[0], i);
            for (out, b) in out.iter_mut().zip(inputs[0].chunks_exact(a.len())) {
                *out = a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<T>().sqrt();
            }
        });
    }

    pub fn mandelbrot(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        each_row(rows, out, |y, out| {
            out.iter_mut().zip(inputs[1].iter()).for_each(|(out, &re)| *out = plain::escape_time(re, inputs[0][y]))
        });
    }

    pub fn batched_matmul(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        let side = inputs[0].shape()[1];
        each_row(rows, out, |batch, out| {
            out.fill(0.0);
            for (out, a) in out.chunks_exact_mut(side).zip(row(&inputs[0], batch).chunks_exact(side)) {
                for (a, b) in a.iter().zip(row(&inputs[1], batch).chunks_exact(side)) {
                    out.iter_mut().zip(b).for_each(|(out, b)| *out += a * b);
                }
            }
        });
    }
}

pub mod ndarray {
    use ::ndarray::{ArrayView1, ArrayView2, ArrayViewMut2, Axis, Zip, aview_mut1, aview1, s};

    use super::*;

    macro_rules! elementwise {
        ($($name:ident($($input:ident),*) = $value:expr;)*) => {$(
            pub fn $name(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
                let [$($input),*] = inputs else { unreachable!() };
                Zip::from(aview_mut1(out))$(.and(part($input, &rows)))*.for_each(|out, $(&$input),*| *out = $value);
            }
        )*};
    }

    with_elementwise!(elementwise);

    fn part<'a>(array: &'a Array<T>, rows: &Range<usize>) -> ArrayView1<'a, T> {
        aview1(&(**array)[rows.clone()])
    }

    fn matrix(array: &Array<T>) -> ArrayView2<'_, T> {
        ArrayView2::from_shape((array.shape()[0], array.shape()[1]), array).unwrap()
    }

    fn result<'a>(rows: &Range<usize>, out: &'a mut [T]) -> ArrayViewMut2<'a, T> {
        ArrayViewMut2::from_shape((rows.len(), out.len() / rows.len()), out).unwrap()
    }

    pub fn squared_distance(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        out[0] = Zip::from(part(&inputs[0], &rows))
            .and(part(&inputs[1], &rows))
            .fold(0.0, |sum, x, y| sum + (x - y) * (x - y));
    }

    pub fn softmax(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        Zip::from(result(&rows, out).rows_mut()).and(matrix(&inputs[0]).slice(s![rows, ..]).rows()).for_each(
            |mut out, x| {
                let greatest = x.fold(T::NEG_INFINITY, |a, &b| a.max(b));
                out.zip_mut_with(&x, |out, x| *out = (x - greatest).exp());
                out /= out.sum();
            },
        );
    }

    pub fn layer_norm(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        Zip::from(result(&rows, out).rows_mut()).and(matrix(&inputs[0]).slice(s![rows, ..]).rows()).for_each(
            |mut out, x| {
                let mean = x.mean().unwrap();
                out.zip_mut_with(&x, |out, x| *out = x - mean);
                let spread = (out.dot(&out) / x.len() as T + EPSILON).sqrt();
                Zip::from(out)
                    .and(aview1(&inputs[1]))
                    .and(aview1(&inputs[2]))
                    .for_each(|out, gain, bias| *out = *out / spread * gain + bias);
            },
        );
    }

    pub fn jacobi(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        let (a, out) = (matrix(&inputs[0]), result(&rows, out));
        let width = out.ncols();
        let at = |down: usize, right: usize| a.slice(s![rows.start + down..rows.end + down, right..width + right]);
        let all = Zip::from(out).and(at(1, 1)).and(at(1, 0)).and(at(1, 2)).and(at(0, 1)).and(at(2, 1));
        all.for_each(|out, middle, left, right, up, down| *out = 0.2 * (middle + left + right + up + down));
    }

    /// Row by row, so that each stays in cache for its 49 passes.
    fn convolve(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T], margin: usize) {
        let image = matrix(&inputs[0]);
        for (mut out, y) in result(&rows, out).rows_mut().into_iter().zip(rows) {
            out.fill(0.0);
            for ((p, q), &weight) in matrix(&inputs[1]).indexed_iter() {
                let Some(line) = (y + p).checked_sub(margin).filter(|&line| line < image.nrows()) else { continue };
                let (start, end) = (margin.saturating_sub(q), out.len().min(image.ncols() + margin - q));
                out.slice_mut(s![start..end])
                    .scaled_add(weight, &image.slice(s![line, start + q - margin..end + q - margin]));
            }
        }
    }

    pub fn convolution(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        convolve(inputs, rows, out, 0);
    }

    pub fn padded_convolution(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        convolve(inputs, rows, out, 3);
    }

    pub fn transposed_log(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        let x = matrix(&inputs[0]);
        out[0] = rows.map(|i| Zip::from(x.row(i)).and(x.column(i)).fold(0.0, |sum, a, b| sum + a * b.ln())).sum();
    }

    pub fn pairwise(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        let x = matrix(&inputs[0]);
        let columns = x.t().as_standard_layout().into_owned();
        for (mut out, i) in result(&rows, out).rows_mut().into_iter().zip(rows) {
            out.fill(0.0);
            x.row(i)
                .iter()
                .zip(columns.rows())
                .for_each(|(a, column)| out.zip_mut_with(&column, |out, b| *out += (a - b) * (a - b)));
            out.mapv_inplace(T::sqrt);
        }
    }

    pub fn mandelbrot(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        let all = Zip::from(result(&rows, out))
            .and_broadcast(aview1(&inputs[1]))
            .and_broadcast(part(&inputs[0], &rows).insert_axis(Axis(1)));
        all.for_each(|out, &re, &im| *out = plain::escape_time(re, im));
    }

    pub fn batched_matmul(inputs: &[Array<T>], rows: Range<usize>, out: &mut [T]) {
        let side = inputs[0].shape()[1];
        for (out, batch) in out.chunks_exact_mut(side * side).zip(rows) {
            let [a, b] = [0, 1].map(|place| ArrayView2::from_shape((side, side), row(&inputs[place], batch)).unwrap());
            ::ndarray::linalg::general_mat_mul(1.0, &a, &b, 0.0, &mut result(&(0..side), out));
        }
    }
}
