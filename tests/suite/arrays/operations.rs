//! What each operation on lazy arrays gives, and how it fails.

use overdub::array::{arange, concatenate, keep, together, view_mut};
use overdub::prelude::*;
use overdub::{ErrorKind, Math, Options};

use super::{every_schedule, refusal};

#[test]
fn short_and_empty_axes_reduce() {
    assert_eq!(Array::from([[4], [7], [9]]).sum_over(1).eval().unwrap(), [4, 7, 9]);
    let empty = Array::<f64>::zeros([0, 10]).unwrap();
    assert_eq!(empty.sum_over(1).eval().unwrap().shape(), [0]);
    assert_eq!(empty.max_over(1).eval().unwrap().shape(), [0]);
    assert_eq!(empty.product_over(0).eval().unwrap(), [1.0; 10]);
    assert_eq!(empty.sum().value().unwrap().to_bits(), 0);
    assert!(empty.mean().value().unwrap().is_nan() && empty.less(0.0).all().value().unwrap());
    assert_eq!(
        refusal(empty.argmax_over(0).eval()),
        "axis 0 of the array (shape [0, 10]) is empty, so it has no `argmax`"
    );
    assert_eq!(lazy(3.0).powi(2).mean().eval().unwrap().to_string(), "9");
}

#[test]
fn an_update_sees_only_old_values() {
    let mut a = Array::from(vec![1, 2, 3]);
    let in_place = a.update(|a| a + 3 * lazy(4));
    assert_eq!((in_place.plan().unwrap().temporary_bytes(), in_place.eval().unwrap()), (0, ()));
    drop(in_place);
    assert_eq!(a, [13, 14, 15]);
    a.update(|a| a.reversed(0)).eval().unwrap();
    assert_eq!(a, [15, 14, 13]);
    a.update(|a| &a - a.min()).eval().unwrap();
    assert_eq!(a, [2, 1, 0]);
    let mut square = Array::from_fn([9, 9], |[i, j]| f64::from(j == i + 1)).unwrap();
    square.update(|a| a.matmul(&a)).eval().unwrap();
    assert_eq!(square, Array::from_fn([9, 9], |[i, j]| f64::from(j == i + 2)).unwrap());
}

#[test]
fn the_old_values_of_an_update_are_no_use_outside_it() {
    let (mut a, mut b, mut kept) = ([1], [2], None);
    let first = view_mut(&mut a).update(|a| kept.insert(a).clone());
    let kept = kept.unwrap();
    for outcome in [kept.eval().map(drop), view_mut(&mut b).update(|b| b + &kept).eval()] {
        assert_eq!(refusal(outcome), "the array that `update` hands to its closure is used outside that update");
    }
    first.eval().unwrap();
}

#[test]
fn views_rearrange() {
    let a = Array::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!((a.reversed(0).step_by(1, 2) - 0.5).eval().unwrap(), Array::from([[3.5, 5.5], [0.5, 2.5]]));
    assert_eq!(a.transpose().reshape([6]).eval().unwrap(), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    assert_eq!(concatenate(0, [a.at(0, 1), arange(2)]).eval().unwrap(), [4.0, 5.0, 6.0, 0.0, 1.0]);
    assert_eq!(a.at(1, 0).insert_axis(1).broadcast_to([2, 2]).eval().unwrap(), Array::from([[1.0, 1.0], [4.0, 4.0]]));
    let mut out = vec![0.0; 8];
    a.lazy().eval_into(view_mut(&mut out).reshape([2, 4]).slice(1, 1..).reversed(0)).unwrap();
    assert_eq!(out, [0.0, 4.0, 5.0, 6.0, 0.0, 1.0, 2.0, 3.0]);
}

#[test]
fn ndarray_views_are_read_and_written_in_place() {
    let mut whole = ndarray::Array::from_shape_fn((4, 100), |(i, j)| (100 * i + j) as f32);
    let expected = &whole.slice(ndarray::s![..;-1, 1..;2]) * 2.0;
    let (even, odd) = whole.multi_slice_mut((ndarray::s![.., ..;2], ndarray::s![..;-1, 1..;2]));
    (lazy(&odd) * 2.0).eval_into(even).unwrap();
    assert_eq!(whole.slice(ndarray::s![.., ..;2]), expected);
    let repeated = ndarray::arr1(&[1, 2]);
    let sums = lazy(repeated.broadcast((3, 2)).unwrap()).sum_over(0).eval().unwrap();
    assert_eq!(ndarray::ArrayD::try_from(sums).unwrap(), ndarray::arr1(&[3, 6]).into_dyn());
}

#[test]
fn the_first_extreme_wins_and_nan_beats_all() {
    for schedule in every_schedule() {
        let of = |x: &[f32]| {
            let x = lazy(x);
            let (argmax, argmin, max, min) =
                together((x.argmax(), x.argmin(), x.max(), x.min())).eval_with(schedule.clone()).unwrap();
            format!("{argmax} {argmin} {max} {min}")
        };
        assert_eq!(of(&[4.0, 9.0, 2.0, 9.0, 9.0]), "1 2 9 2");
        for len in [200, 70_001] {
            let mut x = vec![f32::NEG_INFINITY; len];
            assert_eq!(of(&x), "0 0 -inf -inf");
            (x[0], x[len - 3], x[len - 20]) = (1.0, 5.0, 5.0);
            assert_eq!(of(&x), format!("{} 1 5 -inf", len - 20));
            (x[len - 1], x[len - 70]) = (f32::NAN, f32::NAN);
            assert_eq!(of(&x), format!("{0} {0} NaN NaN", len - 70));
        }
    }
}

#[test]
fn integer_division_fails_at_its_line_and_the_rest_wraps() {
    let mut x = vec![1; 100_000];
    (x[70_000], x[90_000]) = (i32::MIN, 0);
    for schedule in every_schedule() {
        let (error, line) = ((lazy(&x) % 0).eval_with(schedule.clone()).unwrap_err(), line!());
        assert_eq!((error.kind(), error.location().unwrap().line()), (ErrorKind::Failed, line));
        assert_eq!(error.message(), "attempt to calculate the remainder with a divisor of zero");
        // The element at 70,000 fails first.
        assert_eq!(
            refusal((lazy(&x) / -1 + 1 / lazy(&x)).eval_with(schedule.clone())),
            "attempt to divide with overflow"
        );
        assert_eq!((lazy(&x) - 1).eval_with(schedule).unwrap()[70_000], i32::MAX);
    }
}

#[test]
fn scalars_keep_their_bits() {
    assert_eq!((lazy(&[3.0]) * 0.1).eval().unwrap(), [0.30000000000000004]);
    assert_eq!([0.0, -0.0].map(|s: f64| (1.0 / lazy(s)).value().unwrap()), [f64::INFINITY, f64::NEG_INFINITY]);
}

#[test]
fn each_function_gives_what_rust_does() {
    let (x, y) = ([0.25, 0.5, -0.75, 1.5, 2.5], [2.0_f64, -3.0, 0.5, 1.5, f64::NAN]);
    let check = |array: Lazy<f64>, native: fn(f64, f64) -> f64| {
        let result = array.options(Options::new().math(Math::Std)).eval().unwrap();
        assert_eq!(
            format!("{:?}", &*result),
            format!("{:?}", Vec::from_iter(x.iter().zip(y).map(|(&x, y)| native(x, y))))
        );
    };
    macro_rules! of_one { ($($name:ident)*) => { $(check(lazy(&x).$name(), |x, _| x.$name());)* }; }
    macro_rules! of_two { ($($name:ident $native:ident)*) => { $(check(lazy(&x).$name(&y), f64::$native);)* }; }
    macro_rules! compare { ($($name:ident $op:tt)*) => { $(check(lazy(&x).$name(&y).cast(), |x, y| f64::from(x $op y));)* }; }
    of_one!(abs sqrt cbrt floor ceil trunc round_ties_even exp exp2 exp_m1 ln ln_1p log2 log10);
    of_one!(sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh);
    of_two!(minimum min maximum max powf powf atan2 atan2 hypot hypot copysign copysign);
    compare!(equal == not_equal != less < less_equal <= greater > greater_equal >=);
    check(lazy(&x).mul_add(&y, 0.1) % &y, |x, y| x.mul_add(y, 0.1) % y);
    assert_eq!((!(lazy(&[5_u8, 12]) << 1 ^ 3 | 1) >> 1 & 63).eval().unwrap(), [59, 50]);
}

#[test]
fn matmul_follows_numpy() {
    let numbered = |shape: &[usize]| (arange::<f32>(shape.iter().product()) % 7.0).reshape(shape).eval().unwrap();
    let (a, b) = (numbered(&[3, 1, 10, 12]), numbered(&[2, 9, 12]));
    let item = |[p, q, i, j]: [usize; 4]| (0..12).map(|k| a[[p, 0, i, k]] * b[[q, j, k]]).sum();
    let product = a.matmul(b.permute([0, 2, 1]));
    assert!(product.plan().unwrap().to_string().contains("matrix product"));
    every_schedule().for_each(|schedule| {
        assert_eq!(product.eval_with(schedule).unwrap(), Array::from_fn([3, 2, 10, 9], item).unwrap())
    });
    let (m, v) = (Array::from([[1, 2], [3, 4]]), [1, 10]);
    assert_eq!(
        together((m.matmul(&v), lazy(&v).matmul(&m))).eval().unwrap(),
        (vec![21, 43].into(), vec![31, 42].into())
    );
    assert_eq!(lazy(&v).matmul(&v).value().unwrap(), 101);
}

#[test]
fn shape_errors_name_arrays_axes_and_lengths() {
    let (grid, mut out) = (Array::<f64>::zeros([2, 3]).unwrap(), [7.0; 6]);
    let a = grid.lazy().named("a");
    let (sum, line) = (&a + lazy(&[1.0, 2.0]).named("bias"), line!());
    let error = (sum * 2.0).reshape([6]).eval_into(&mut out).unwrap_err();
    assert_eq!(error.message(), "axis 1 of `a` (shape [2, 3]) has length 3, but axis 0 of `bias` (shape [2]) has 2");
    assert_eq!((error.kind(), error.location().unwrap().line(), out), (ErrorKind::Mismatch, line, [7.0; 6]));
    for (array, message) in [
        (a.sum_over(2), "`a` (shape [2, 3]) has no axis 2"),
        (a.sum_over(keep([1, 1])), "axis 1 of `a` (shape [2, 3]) is listed twice"),
        (a.permute([1]), "axis 0 of `a` (shape [2, 3]) is not listed"),
        (a.slice(1, 2..=3), "2..4 is not a range of axis 1 of `a` (shape [2, 3]), whose length is 3"),
        (a.step_by(0, 0), "the step along axis 0 of `a` (shape [2, 3]) is zero"),
        (a.at(0, 2), "index 2 is outside axis 0 of `a` (shape [2, 3]), whose length is 2"),
        (a.insert_axis(3), "`a` (shape [2, 3]) has no axis 2"),
        (a.reshape([4]), "`a` (shape [2, 3]) has 6 elements, but the shape [4] has 4"),
        (a.matmul(&a), "axis 1 of `a` (shape [2, 3]) has length 3, but axis 0 of `a` (shape [2, 3]) has 2"),
        (
            concatenate(0, [a.clone(), a.transpose()]),
            "axis 1 of `a` (shape [2, 3]) has length 3, but that of part 2 (shape [3, 2]) has 2",
        ),
        (a.broadcast_to([1; 33]), "an array has at most 32 axes, not 33"),
    ] {
        assert_eq!(refusal(array.eval()), message);
    }
    assert_eq!(refusal(a.value()), "an array of shape [2, 3] is not one value");
    let flat = view_mut(&mut out).reshape([2, 3]).transpose().reshape([6]);
    assert_eq!(refusal(lazy(0.0).eval_into(flat)), "the output's strides can't give it the shape [6]");
}

#[test]
fn sizes_that_overflow_or_cannot_be_allocated_are_errors() {
    let huge = |shape: &[usize]| lazy(1.0).broadcast_to(shape);
    let long = arange::<f64>(1 << 58).exp();
    for array in [
        huge(&[1 << 40, 1 << 40]),
        huge(&[1 << 62]),
        huge(&[1 << 50]),
        (&long + long.reversed(0)).sum(),
        huge(&[0, usize::MAX, 2]),
    ] {
        assert_eq!(refusal(array.eval()), "memory allocation failed");
    }
    assert_eq!(huge(&[1 << 62]).slice(0, 5..7).eval().unwrap(), [1.0, 1.0]);
}

#[test]
fn composed_methods_give_what_rust_does() {
    let x = Array::from([0.5, -2.5, 0.499_999_97, -0.0, 8_388_609.0, f32::INFINITY, f32::NAN, 1.75]);
    let pairs = [
        (x.round(), f32::round as fn(f32) -> f32),
        (x.fract(), f32::fract),
        (x.recip(), f32::recip),
        (x.signum(), f32::signum),
        (x.clamp(-1.0, 1.0), |x| x.clamp(-1.0, 1.0)),
        (x.is_nan().cast(), |x| x.is_nan().into()),
    ];
    for (array, function) in pairs {
        assert_eq!(
            format!("{:?}", &*array.eval().unwrap()),
            format!("{:?}", Vec::from_iter(x.iter().copied().map(function)))
        );
    }
}
