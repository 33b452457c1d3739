//! ndarray's arrays and views.

use ndarray::{
    Array, Array1, Array2, ArrayRef2, ArrayView0, ArrayView1, ArrayView2, ArrayView6, ArrayViewD, ArrayViewMut1,
    ArrayViewMut2, Axis, ShapeBuilder, s,
};
use num_complex::Complex64;
use overdub::{Context, jit, overdub};

use super::arrays::{assert_ran_as_vectors, assert_refused};
use crate::support::typed::same;
use crate::support::{allocations, parse};

fn counting(rows: usize, columns: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(i, j)| (i * columns + j) as f64)
}

/// Ways to view a matrix. The first four leave no gaps.
const CUTS: [fn(ArrayViewMut2<'_, f64>) -> ArrayViewMut2<'_, f64>; 9] = [
    |a| a,
    |a| a.reversed_axes(),
    |a| a.slice_move(s![..;-1, ..]),
    |a| a.slice_move(s![1..3;-1, ..;-1]).reversed_axes(),
    |a| a.slice_move(s![.., 1..4]),
    |a| a.slice_move(s![..;2, ..;-2]),
    |a| a.slice_move(s![.., 2..3]),
    |a| a.slice_move(s![1..2, ..;3]),
    |a| a.slice_move(s![..;-1, 2..2]),
];

#[overdub]
fn listed(a: ArrayView2<f64>) -> Vec<f64> {
    let mut items = Vec::new();
    for i in 0..a.nrows() {
        for j in 0..a.ncols() {
            items.push(a[[i, j]]);
        }
    }
    items
}

#[test]
fn views_of_ndarray() {
    #[overdub]
    fn numbered(mut a: ArrayViewMut2<f64>, beyond: (usize, usize)) {
        let (rows, columns) = a.dim();
        for i in 0..rows + beyond.0 {
            for j in 0..columns + beyond.1 {
                a[(i, j)] *= 100.0;
                a[[i, j]] += (10 * i + j) as f64;
            }
        }
    }
    #[overdub]
    fn measured(a: &ArrayRef2<f64>, axis: usize, other: usize) -> ([usize; 4], bool, (usize, usize), Vec<usize>) {
        ([a.len(), a.nrows(), a.shape()[axis], a.len_of(Axis(other))], a.is_empty(), a.dim(), a.shape().to_vec())
    }
    same!(listed(cut(a.view_mut()).view()) with a = counting(4, 5); for cut in CUTS);
    let cases = CUTS.into_iter().flat_map(|cut| [(0, 0), (1, 0), (0, 1)].map(|beyond| (cut, beyond)));
    same!(numbered(cut(a.view_mut()), beyond) with a = counting(4, 5); for (cut, beyond) in cases);
    let cases = CUTS.into_iter().flat_map(|cut| [(0, 1), (1, 0), (2, 0), (0, 2)].map(|axes| (cut, axes)));
    same!(measured(&cut(a.view_mut()), axes.0, axes.1) with a = counting(4, 5); for (cut, axes) in cases);
}

#[test]
fn strides_may_be_zero_or_overlap() {
    let (a, items) = (counting(3, 4), [0.0, 1.0, 2.0, 3.0]);
    let (row, column, corner) = (a.slice(s![1, ..;-1]), a.slice(s![.., 1..2]), a.slice(s![2, 3]));
    let views = [
        row.broadcast((3, 4)).unwrap(),
        column.broadcast((3, 2)).unwrap(),
        corner.broadcast((2, 2)).unwrap(),
        row.broadcast((0, 4)).unwrap(),
        ArrayView2::from_shape((3, 2).strides((1, 1)), &items).unwrap(),
    ];
    same!(listed(view); for view in views);
}

#[test]
fn ranks_and_elements_vary() {
    #[overdub]
    fn ranked(a: ArrayView0<u8>, b: ArrayView1<i32>, c: ArrayView6<u8>, i: usize) -> (u8, i32, usize, u8, usize) {
        let () = a.dim();
        (a[()] + a[[]], b[i] + b[[i + 1]], b.dim(), c[[1, 0, 1, 0, 1, i]] + c[(0, 1, i, 0, 0, 1)], a.len() + c.len())
    }
    #[overdub]
    fn conjugate(mut z: ArrayViewMut1<Complex64>) {
        for i in 0..z.len() {
            z[i].im = -z[i].im;
        }
    }
    #[overdub]
    fn first<T: Copy>(a: ArrayView1<T>) -> T {
        a[0]
    }
    let (a, b) = (ndarray::arr0(7), Array1::from_iter(0..4));
    let c =
        Array::from_iter(0..96).into_shape_with_order((2, 2, 2, 2, 2, 3)).unwrap().permuted_axes([4, 1, 0, 3, 2, 5]);
    same!(ranked(a.view(), b.slice(s![..;-1]), c.view(), i); for i in 0..5);
    same!(conjugate(z.slice_mut(s![..;step])) with z = Array1::from_elem(5, Complex64::new(1.0, 2.0));
        for step in [1, -2]);
    same!(first::<i32>(b.slice(s![start..])); for start in [1, 4]);
}

#[test]
fn arrays_of_ndarray_pass_between_functions() {
    #[overdub]
    fn corner(a: &ArrayRef2<f64>) -> f64 {
        a[[a.nrows() - 1, 0]]
    }
    #[overdub]
    fn bump(a: &mut ArrayRef2<f64>) {
        let last = a.ncols() - 1;
        a[[0, last]] += a.len() as f64;
    }
    #[overdub]
    fn clear(a: &mut ArrayViewMut2<f64>, by: &ArrayView2<f64>) {
        a[[1, 1]] = by[[0, 1]];
    }
    #[overdub]
    fn all(a: &Array2<f64>, b: &mut Array2<f64>, mut c: ArrayViewMut2<f64>, mut d: Array2<f64>) -> (f64, Vec<f64>) {
        let view = if corner(a) > 2.0 + a.ndim() as f64 { a.view() } else { b.view() };
        clear(&mut c, &view);
        let sum = corner(&view) + corner(&c);
        clear(&mut b.view_mut(), &a.view());
        bump(b);
        bump(&mut c);
        let chosen = if sum > 10.0 { &mut d } else { b };
        bump(chosen);
        chosen[[0, 0]] = sum;
        (corner(&d), listed(d.view()))
    }
    same!(all(&counting(rows, 3), &mut b, c.slice_mut(s![..;2, ..]), counting(2, 2).reversed_axes())
        with b = counting(2, 2), c = counting(3, 2); for rows in [2, 3]);
    same!(bump(&mut cut(a.view_mut())) with a = counting(4, 5); for cut in &CUTS[..8]);
}

#[test]
fn arrays_cross_into_a_context_that_has_passes() {
    struct Reads(usize);
    #[overdub::context(passes = [overdub::passes::Fold])]
    impl Reads {
        #[before]
        fn count(&mut self, call: &overdub::Call<'_>) {
            self.0 += usize::from(call.name() == "index");
        }
    }
    #[overdub]
    fn gather(a: &ArrayView2<f64>, b: &mut ArrayViewMut1<f64>, c: &mut overdub::Array<f64>) {
        for i in 0..b.len() {
            b[i] = a[[i, 1]];
            c[[0, i]] = b[i] + c[[0, 0]];
        }
    }
    let (a, mut b, mut c) = (counting(2, 2), Array1::zeros(3), overdub::Array::from([[1.0, 1.0]]));
    let mut reads = Reads(0);
    reads.run(|| gather(&a.t(), &mut b.slice_mut(s![..;2]), &mut c));
    assert_eq!((b.to_vec(), c.into_vec(), reads.0), (vec![2.0, 0.0, 3.0], vec![3.0, 6.0], 6));
}

#[test]
fn views_without_gaps_are_not_copied() {
    #[overdub]
    fn copy_corner(a: ArrayView2<f64>, mut b: ArrayViewMut1<f64>) {
        b[0] = a[[0, 0]];
    }
    let (compiled, mut a, mut b) = (jit(copy_corner).unwrap(), counting(4, 5), Array1::zeros(3));
    let mut allocations = |a: ArrayView2<'_, f64>, step: isize| {
        allocations::during(|| compiled.call(a, b.slice_mut(s![..;step])).unwrap())
    };
    allocations(a.view(), 1);
    let in_place = allocations(a.view(), -1);
    for cut in &CUTS[..4] {
        assert_eq!(allocations(cut(a.view_mut()).view(), 1), in_place);
    }
    assert_eq!(allocations(a.row(0).broadcast((9, 5)).unwrap(), 1), in_place);
    assert!(allocations(CUTS[4](a.view_mut()).view(), 1) > in_place && allocations(a.view(), 2) > in_place);
}

#[test]
fn no_program_can_reach_the_gaps_of_a_view() {
    let fill_run = "fn @fill(%0: &mut [f64], %1: u64, %2: u64, %3: i64) -> () {
        %4 = const u64 0
        %5 = len %0
        %6 = const f64 9.0
        for %4, %5 (%7: u64) {
          store %0, %7, %6
        }
    }";
    let program = parse(fill_run).cast::<fn(ArrayViewMut1<'static, f64>)>();
    let mut a = Array1::zeros(6);
    let (even, mut odd) = a.multi_slice_mut((s![..;2], s![1..;2]));
    program.jit().unwrap().call(even).unwrap();
    program.interpret().unwrap().call(odd.slice_mut(s![..;2])).unwrap();
    assert_eq!(a.to_vec(), [9.0, 9.0, 9.0, 0.0, 9.0, 9.0]);
}

#[test]
fn loops_along_a_stride_of_one_are_vector_code() {
    #[overdub]
    fn scale(a: ArrayView2<f64>, c: &mut Array2<f64>) {
        for i in 0..a.nrows() {
            for j in 0..a.shape()[1] {
                c[[i, j]] = a[[i, j]] * 2.0;
            }
        }
    }
    let (a, tall) = (counting(3, 300), counting(150, 3));
    let views = [a.slice(s![..;-1, ..150]), a.slice(s![.., ..;2]), a.slice(s![.., ..151]), tall.t()];
    same!(scale(view, &mut c) with c = counting(3, 150); for view in views);
    let compiled = jit(scale).unwrap();
    compiled.call(a.view(), &mut a.clone()).unwrap();
    assert_ran_as_vectors(&compiled);
}

#[test]
fn the_rest_of_ndarray_builds_and_is_refused() {
    trait Rival {
        fn ndim(self) -> usize;
    }
    impl Rival for ArrayViewMut1<'_, u16> {
        fn ndim(self) -> usize {
            7
        }
    }
    #[overdub]
    fn varied(a: ArrayView2<f64>, mut b: ArrayViewMut2<f64>, c: &mut ArrayRef2<f64>) -> f64 {
        let mut own = &a + &b * 2.0 - a.t().dot(&a);
        own += &a;
        b.assign(&own);
        b.row_mut(0).fill(1.0);
        b.swap_axes(0, 1);
        (*c).fill(a.sum());
        let (top, mut bottom) = b.split_at(Axis(0), 1);
        bottom.assign(&top);
        let is_same = own == Array2::<f64>::zeros((2, 2)) || *c == *a;
        -own.into_shape_with_order(4).unwrap()[0] + a.iter().count() as f64 + f64::from(is_same)
    }
    #[overdub]
    fn summed(a: ArrayView1<f64>) -> f64 {
        a.sum()
    }
    #[overdub]
    fn replaced(a: &mut Array2<f64>, b: Array2<f64>) {
        *a = b;
    }
    #[overdub]
    fn rivalled(a: ArrayViewMut1<u16>) -> usize {
        a.ndim()
    }
    #[overdub]
    fn of_any_rank(a: ArrayViewD<f64>) -> usize {
        a.len()
    }
    #[overdub]
    fn returned(a: Array2<f64>) -> Array2<f64> {
        a
    }
    let (a, mut b) = (counting(2, 2), counting(2, 2));
    assert_eq!(varied(a.view(), b.view_mut(), &mut counting(2, 2)), 8.0);
    assert_eq!((of_any_rank(a.view().into_dyn()), rivalled(Array1::zeros(1).view_mut())), (4, 7));
    assert_refused(varied, "ndarray");
    assert_refused(summed, "ndarray");
    assert_refused(rivalled, "ndarray");
    assert_refused(replaced, "replace a whole array");
    assert!(jit(returned).unwrap_err().message().contains("can't return"));
}
