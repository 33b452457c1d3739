//! Lazy arrays and index notation as kernels.

use overdub::array::{arange, keep, together, view_mut};
use overdub::gpu::DeviceArray;
use overdub::ir::Primitive;
use overdub::prelude::*;

use super::functions::text;
use super::kernels::{input, kernels};
use crate::support::gpu::device;
use crate::support::ptxas::assemble_all;

/// The result on the GPU, after checking that the CPU has the same.
#[track_caller]
fn same<T: Primitive + PartialEq + std::fmt::Debug>(lazy: Lazy<'_, T>) -> Array<T> {
    let result = lazy.on(device()).eval().unwrap();
    assert!(result == lazy.eval().unwrap(), "{}", lazy.ptx().unwrap());
    result
}

#[track_caller]
fn refusal<T: Primitive>(lazy: Lazy<'_, T>) -> String {
    let (own, cpu) = (lazy.on(device()).eval().err().unwrap(), lazy.eval().err().unwrap());
    assert_eq!(own.to_string(), cpu.to_string());
    own.message().into()
}

/// Small whole numbers, whose sums are exact in any order.
fn numbers<const RANK: usize>(shape: [usize; RANK]) -> Array<f32> {
    let mut random = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    Array::from_fn(shape, |_| f32::from(random.i8(-9..10))).unwrap()
}

#[test]
fn the_rows_of_index_notation_hold() {
    let (a, b, d) = (Array::from([[1, 2], [3, 4]]), Array::from([[5, 6], [7, 8]]), [10, 20]);
    assert_eq!(same(tensor!(c[i, j] := a[i, k] * b[k, j] + d[j])), Array::from([[29, 42], [53, 70]]));
    let (a, odd, squares, tens) = ([1, 2, 3], [1, 3, 5, 9, 100], [1, 4, 9, 16], [10, 20, 30, 40, 50]);
    assert_eq!(tensor!(s := a[i] * a[i] + 5).on(device()).value().unwrap(), 19);
    assert_eq!(same(tensor!(b[i] := (odd[2 * i] + odd[2 * i + 1]) / 2)), [2, 7]);
    let mut d = [-1; 4];
    tensor!(d[i] = squares[i + 1] - squares[i - 1]).on(device()).eval().unwrap();
    assert_eq!(d, [-1, 8, 12, -1]);
    assert!(refusal(tensor!(c[i] := a[i] + squares[i])).starts_with("`i` runs over axis 0 of `a`, of length 3"));
    let (p, q, x) = ([2, 5, 1], [3, 4], Array::from([[3, 1], [2, -1]]));
    assert_eq!(same(tensor!(c[j + k] := p[j] * q[k])), [6, 23, 23, 4]);
    assert_eq!(same(tensor!(m[i] := all(x[i, j] > 0))), [true, false]);
    assert_eq!(same(tensor!(y[x] := tens[mod(x + p + q)], p in 0..2, q in 0..2, x in 0..5)), [80, 120, 160, 150, 90]);
    assert_eq!(same(tensor!(y[i] := tens[mod(i - 7)]))[0], 40);

    let (mut o, v, ix) = (DeviceArray::zeros(device(), [3]).unwrap(), [1, 10, 100, 1000, 10000], [2, 0, 2, 2, 0]);
    tensor!(o[ix[i]] += v[i]).on(device()).eval().unwrap();
    let ix = [2, 0, 2, 2, 3];
    let error = tensor!(o[ix[i]] += v[i]).on(device()).eval().unwrap_err();
    assert_eq!(error.location().unwrap().line(), line!() - 1);
    assert_eq!(error.message(), "a value of `ix[i]` is not an index of axis 0 of `o`");
    assert_eq!(o.to_host().unwrap(), [10010, 0, 1101]);
}

#[test]
fn the_rows_of_arrays_hold() {
    assert_eq!(same(Array::from([[4], [7], [9]]).sum_over(1)), [4, 7, 9]);
    assert_eq!(same(Array::<f64>::zeros([0, 10]).unwrap().sum_over(1)).shape(), [0]);
    let mut a = [1, 2, 3];
    view_mut(&mut a).update(|a| a + lazy(4) * 3).on(device()).eval().unwrap();
    assert_eq!(a, [13, 14, 15]);
    let grid = Array::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!(same(grid.reversed(0).step_by(1, 2) - 0.5), Array::from([[3.5, 5.5], [0.5, 2.5]]));
    assert_eq!(*same(lazy(&[4, 9, 2, 9, 9]).argmax()), [1]);
    assert_eq!(refusal(lazy(&[1, 2]) % 0), "attempt to calculate the remainder with a divisor of zero");
    assert_eq!(refusal(lazy(&[i32::MIN]) / -1), "attempt to divide with overflow");
    assert_eq!(same(lazy(&[3.0]) * 0.1), [0.30000000000000004]);
    assert_eq!([0.0, -0.0].map(|s: f64| same(lazy(&[1.0]) / s)[0]), [f64::INFINITY, f64::NEG_INFINITY]);
    let mut x = numbers([5000]);
    (x[4100], x[777]) = (f32::NAN, f32::NAN);
    assert!(x.max().on(device()).value().unwrap().is_nan());
    assert_eq!(*same(x.argmin()), [777]);
}

#[test]
fn reductions_agree_at_every_size_and_axis() {
    for shape in [[1, 70_001], [3, 2052], [5, 300], [200, 33], [4100, 5], [2200, 17]] {
        let x = numbers(shape);
        for axis in 0..2 {
            same(x.sum_over(axis));
            same(x.argmax_over(axis));
            same(&x - x.min_over(keep(axis)));
        }
        same((&x * &x).cast::<f64>().sum());
        same(x.transpose().argmin());
        same(x.less(9.0).all_over(1));
        same((x.cast::<i8>() - x.cast::<i8>().max_over(keep(1))).sum_over(1).max());
    }
}

#[test]
fn a_sum_is_rounded_alike_on_every_run() {
    let x = DeviceArray::new(device(), (arange::<f32>(100_003) * 0.37).sin()).unwrap();
    let sums = [(); 4].map(|()| x.sum().on(device()).value().unwrap());
    let exact = x.to_host().unwrap().iter().map(|&item| f64::from(item)).sum::<f64>();
    assert!(sums.iter().all(|&sum| sum == sums[0]) && (f64::from(sums[0]) - exact).abs() < 1e-3, "{sums:?} {exact}");
}

#[test]
fn a_failure_in_a_reduction_is_the_first() {
    let (table, mut places) = ([1_i32, 2, 0], vec![1_u32; 50_000]);
    assert_eq!(*same(tensor!(s := 4 / table[places[i]])), [100_000]);
    (places[40_000], places[20_001]) = (3, 2);
    assert_eq!(refusal(tensor!(s := 4 / table[places[i]])), "attempt to divide by zero");
    let rows = Array::from_vec([50, 1000], places).unwrap();
    assert_eq!(
        refusal(tensor!(s[i] := table[rows[i, j]] + 1)),
        "a value of `rows[i, j]` is not an index of axis 0 of `table`"
    );
}

#[test]
fn products_are_tiled_with_any_strides_and_edges() {
    let (a, b) = (numbers([2, 70, 37]), numbers([37, 66]));
    assemble_all(&[a.matmul(&b).ptx().unwrap()]);
    assert!(a.matmul(&b).ptx().unwrap().to_string().contains("in tiles of shared memory"));
    same(a.matmul(&b));
    same(b.transpose().cast::<f64>().matmul(a.at(0, 1).transpose().reversed(1).cast::<f64>()));
}

#[test]
fn the_benchmark_kernels_have_the_cpus_results() {
    let inputs = [0, 1, 2].map(|which| Array::from_fn([6, 2048], |[i, j]| input(which, 2048 * i + j)).unwrap());
    for kernel in kernels(inputs.each_ref().map(Array::lazy)) {
        let (expected, actual) = (kernel.evaluation.eval().unwrap(), kernel.evaluation.on(device()).eval().unwrap());
        let error = if matches!(kernel.name, "softmax" | "sum") { 1e-5 } else { 0.0 };
        assert_eq!(actual.shape(), expected.shape());
        assert!(actual.iter().zip(&*expected).all(|(a, b)| (a - b).abs() <= error * b.abs()), "{}", kernel.name);
    }
}

#[test]
fn a_scatter_adds_atomically_or_in_turn() {
    let places = Vec::from_iter((0..3000_u32).map(|place| place * place % 7));
    let (weights, counts) = (numbers([3000]), numbers([3000]).cast::<i16>().eval().unwrap());
    let (mut totals, mut shorts) = ([[0.0; 7]; 2], [[0_i16; 7]; 2]);
    let ([on_cpu, on_gpu], [short_on_cpu, short_on_gpu]) = (&mut totals, &mut shorts);
    tensor!(on_cpu[places[i]] += weights[i]).eval().unwrap();
    let scatter = tensor!(on_gpu[places[i]] += weights[i]);
    assert!(scatter.ptx().unwrap().to_string().contains("atom.global.add.f32"));
    scatter.on(device()).eval().unwrap();
    tensor!(short_on_cpu[places[i]] += counts[i]).eval().unwrap();
    tensor!(short_on_gpu[places[i]] += counts[i]).on(device()).eval().unwrap();
    assert!(totals[0] == totals[1] && shorts[0] == shorts[1] && shorts[0] != [0; 7]);
}

#[test]
fn a_target_with_gaps_keeps_them() {
    let mut grid = ndarray::Array2::<i16>::zeros((3, 4));
    let (left, mut right) = grid.view_mut().split_at(ndarray::Axis(1), 2);
    right.invert_axis(ndarray::Axis(0));
    (arange::<i16>(6).reshape([3, 2]) + 1 + &left).on(device()).eval_into(right).unwrap();
    assert_eq!(grid, ndarray::array![[0, 0, 5, 6], [0, 0, 3, 4], [0, 0, 1, 2]]);
}

#[test]
fn sliced_io_keeps_the_order_of_the_elements() {
    #[overdub]
    fn collatz(mut n: u32) -> u32 {
        let (start, mut steps) = (n, 0);
        assert!(n > 0);
        while n != 1 {
            n = if n & 1 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
        if steps > 170 {
            let line = format!("{start} takes {steps}");
            println!("{line}");
        }
        steps
    }
    let mut starts = Array::from_fn([30, 50], |[i, j]| (1500 - 50 * i - j) as u32).unwrap();
    let steps = broadcast(collatz, starts.transpose());
    for lazy in [steps.sum(), steps.max_over(1), steps.clone()] {
        let ((expected, cpu), (actual, gpu)) =
            (lazy.slice_io().eval().unwrap(), lazy.on(device()).slice_io().eval().unwrap());
        let printed = text(gpu);
        assert!(actual == expected && printed == text(cpu) && printed.lines().count() > 3, "{printed}");
    }
    assemble_all(&[steps.sum().slice_io().ptx().unwrap()]);
    assert_eq!(
        steps.on(device()).eval().unwrap_err().message(),
        "this can't run on the GPU: `format!` runs on the host"
    );
    starts[[10, 0]] = 0;
    let mut error = broadcast(collatz, &starts).on(device()).slice_io().eval().unwrap_err();
    let mut expected = broadcast(collatz, &starts).slice_io().eval().unwrap_err();
    assert_eq!(
        (text(error.take_io().unwrap()), error.to_string()),
        (text(expected.take_io().unwrap()), expected.to_string())
    );
}

#[test]
fn an_array_on_the_device_is_never_read_by_the_cpu() {
    let x = DeviceArray::new(device(), &[1.0, 4.0]).unwrap();
    let error = (&x + 1.0).eval().unwrap_err();
    assert_eq!(error.location().unwrap().line(), line!() - 1);
    assert_eq!(error.message(), "an array of this evaluation is on the GPU");
    let (roots, is_large) = together((x.sqrt(), x.greater(&[2.0, 3.0]))).on(device()).eval_on_device().unwrap();
    assert!(roots.to_host().unwrap() == [1.0, 2.0] && is_large.to_host().unwrap() == [false, true]);
    assert_eq!(x.lazy().on(device()).value().unwrap_err().message(), "an array of shape [2] is not one value");
    assert_eq!(
        DeviceArray::<u8>::zeros(device(), [1 << 20, 1 << 24]).unwrap_err().message(),
        "memory allocation failed"
    );
    let huge = arange::<f64>(1 << 44).on(device()).eval_on_device().unwrap_err();
    assert_eq!((huge.message(), huge.help()), ("memory allocation failed", Some("the GPU's memory is full")));
}

#[test]
fn cudarcs_own_context_streams_and_buffers_work() {
    let stream = device().stream().context().new_stream().unwrap();
    let (theirs, other) = (overdub::gpu::Device::from_stream(stream.clone()).unwrap(), device().new_stream().unwrap());
    let (x, mut y) =
        (stream.clone_htod(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap(), stream.alloc_zeros::<f32>(6).unwrap());
    let doubled = (lazy(&x.slice(1..)) * 2.0).on(&other).eval_on_device().unwrap();
    (&doubled + 1.0).on(&theirs).eval_into(&mut y.slice_mut(1..)).unwrap();
    assert_eq!(stream.clone_dtoh(&y).unwrap(), [0.0, 5.0, 7.0, 9.0, 11.0, 13.0]);
    assert_eq!(stream.clone_dtoh(&doubled.as_cuda()).unwrap(), [4.0, 6.0, 8.0, 10.0, 12.0]);
}
