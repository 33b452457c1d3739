//! Loads whose index moves by a fixed stride, with the vector loop and with the loops in it.

use overdub::ir::{Access, Builder, Module, Scalar, Type};
use overdub::{Math, Program};

use crate::support::backends::{Backends, Input, assorted_slice};

fn backends(ir: Builder, math: Math) -> Backends {
    Backends::new(&Program::new(Module::new(ir.finish([]))).unwrap(), math)
}

fn views_and_indices(shared: &[Scalar], written: Scalar, indices: usize) -> Vec<Type> {
    let shared = shared.iter().map(|&ty| Type::view(ty, Access::Shared));
    shared.chain([Type::view(written, Access::Mutable)]).chain(vec![Scalar::U64.into(); indices]).collect()
}

fn with_indices(slices: &[Input], indices: &[i64]) -> Vec<Input> {
    slices.iter().cloned().chain(indices.iter().map(|&index| (index as u64).into())).collect()
}

#[test]
fn strided_loads_of_every_size_into_both_sizes_of_lane() {
    use Scalar::{Bool, F32, F64, I8, I32, I64, U16, U32};
    for (from, to) in [(F64, F64), (F32, F32), (F32, F64), (I8, I32), (I8, I64), (U16, U32), (U16, I64), (Bool, Bool)] {
        let ir = Builder::new("column", views_and_indices(&[from], to, 2));
        ir.for_range(ir.emit_literal(0_u64), ir.param(1).length(), &[], |i, _| {
            ir.param(1).store(i, ir.param(0).load(i * ir.param(3) + ir.param(2)).cast(to));
            []
        });
        let backends = backends(ir, Math::Accurate);
        let slices = [assorted_slice(from, 211, false), assorted_slice(to, 71, true)];
        // Each has the passes that are in bounds. The huge strides wrap.
        for (first, stride, passes) in [
            (0, 3, 71),
            (210, -3, 71),
            (210, 0, 71),
            (1, 3, 70),
            (209, -3, 70),
            (0, 5, 43),
            (211, -1, 0),
            (0, i64::MIN, 0),
            (0, 1 << 61, 0),
        ] {
            let (outcome, counted) = backends.agree_and_count(&with_indices(&slices, &[first, stride]));
            assert_eq!((outcome.results.is_ok(), counted), (passes == 71, passes), "{from} from {first} by {stride}");
        }
    }
}

/// `out[x] = Σ image[at + slope * x + p * row + q * step] * kernel[kernel_at + p * kernel_row + q]`
fn convolution(ty: Scalar, slope: i128, math: Math) -> Backends {
    let ir = Builder::new("convolution", views_and_indices(&[ty, ty], ty, 7));
    let [image, kernel, out, rows, columns, at, row, step, kernel_at, kernel_row] =
        std::array::from_fn(|k| ir.param(k));
    let zero = ir.emit_literal(0_u64);
    ir.for_range(zero, out.length(), &[], |x, _| {
        let sum = ir.for_range(zero, rows, &[zero.cast(ty).id()], |p, sum| {
            ir.for_range(zero, columns, sum, |q, sum| {
                let pixel = image.load(at + x * x.like(slope) + p * row + q * step);
                [(ir.value(sum[0]) + pixel * kernel.load(kernel_at + p * kernel_row + q)).id()]
            })
        });
        out.store(x, sum[0]);
        []
    });
    backends(ir, math)
}

#[test]
fn a_convolution_of_any_length_runs_in_lanes() {
    for ty in [Scalar::F32, Scalar::F64, Scalar::I16] {
        let backends = convolution(ty, 1, Math::Accurate);
        for length in [16, 17, 31, 33, 47, 63, 64, 65, 90, 97, 135] {
            let width = length + 2;
            let slices = [(2 * width, false), (6, false), (length, true)];
            let slices = slices.map(|(length, is_mutable)| assorted_slice(ty, length, is_mutable));
            let (outcome, passes) = backends.agree_and_count(&with_indices(&slices, &[2, 3, 0, width as i64, 1, 0, 3]));
            assert_eq!((outcome.results.is_ok(), passes as usize), (true, length));
        }
    }
}

#[test]
fn inner_strides_of_any_sign_are_checked_at_their_corners() {
    const HUGE: i64 = 1 << 62;
    for (slope, ty) in [(1, Scalar::F64), (-1, Scalar::F32), (0, Scalar::U8), (2, Scalar::F32)] {
        let backends = convolution(ty, slope, Math::Accurate);
        let (reach, lowest) = (39 * slope.abs() as i64, -39 * slope.min(0) as i64);
        let slices = [(reach as usize + 24, false), (12, false), (40, true)];
        let slices = slices.map(|(length, is_mutable)| assorted_slice(ty, length, is_mutable));
        // The rows, the columns, and then the start and the strides in the image and in the kernel.
        for (indices, is_in_bounds) in [
            ([3, 4, 0, 10, 1, 0, 4], true),
            ([3, 4, 20, -10, 1, 8, -4], true),
            ([3, 4, 23, -10, -1, 8, 0], true),
            ([3, 4, 23, 0, 0, 0, 4], true),
            ([0, 4, HUGE, HUGE, HUGE, HUGE, HUGE], true),
            ([3, 0, HUGE, HUGE, HUGE, HUGE, HUGE], true),
            ([1, 1, 0, HUGE, i64::MIN, 0, HUGE], true),
            ([3, 4, 1, 10, 1, 0, 4], false),
            ([3, 4, 19, -10, 1, 0, 4], false),
            ([3, 4, 0, 10, 1, 1, 4], false),
            ([5, 1, 0, HUGE, 0, 0, 0], false),
            ([3, 3, 0, i64::MIN, i64::MIN, 0, 0], false),
        ] {
            let mut indices: [i64; 7] = indices;
            indices[2] += lowest;
            let (outcome, passes) = backends.agree_and_count(&with_indices(&slices, &indices));
            assert_eq!((outcome.results.is_ok(), passes == 40), (is_in_bounds, is_in_bounds), "{slope}: {indices:?}");
        }
    }
}

#[test]
fn fast_math_keeps_the_order_of_a_strided_inner_sum() {
    let ir = Builder::new("column_sums", views_and_indices(&[Scalar::F32], Scalar::F32, 2));
    let zero = ir.emit_literal(0_u64);
    ir.for_range(zero, ir.param(1).length(), &[], |x, _| {
        let sum = ir.for_range(zero, ir.param(2), &[ir.emit_literal(0.0_f32).id()], |row, sum| {
            [(ir.value(sum[0]) + ir.param(0).load(x + row * ir.param(3))).id()]
        });
        ir.param(1).store(x, sum[0]);
        []
    });
    let backends = backends(ir, Math::Fast);
    // A row that is too short for vector code must get the same sums.
    for (width, expected) in [(3, 0), (21, 21)] {
        let slices = [assorted_slice(Scalar::F32, 150 * width, false), assorted_slice(Scalar::F32, width, true)];
        assert_eq!(backends.agree_and_count(&with_indices(&slices, &[150, width as i64])).1, expected);
    }
}
