//! `overdub::Array`.

use overdub::ir::{Argument, Output};
use overdub::{Array, Callback, Error, ErrorKind, Func, Jit, Reflect, Signature, jit, overdub, reflect};

use crate::support::parse;
use crate::support::typed::same;

fn counting(shape: &[usize]) -> Array<f64> {
    Array::from_vec(shape, (0..shape.iter().product()).map(|place| place as f64).collect()).unwrap()
}

#[track_caller]
pub fn assert_refused<S: Signature>(function: impl Func<S>, what: &str) {
    let error = reflect(function).unwrap_err();
    let is_placed = error.location().is_some_and(|place| place.to_string().contains("subset"));
    assert!(error.kind() == ErrorKind::Unsupported && is_placed && error.help().is_some(), "{error}");
    assert!(error.message().contains(what), "{error}");
}

#[track_caller]
pub fn assert_ran_as_vectors<S>(compiled: &Jit<S>) {
    let reports = compiled.loops();
    assert!(reports.iter().any(|report| report.vector_passes() > 0), "{reports:#?}\n{:#}", compiled.optimised());
}

#[test]
fn arrays_of_any_rank() {
    #[overdub]
    fn update(a: &mut Array<f64>, b: &Array<f64>, i: usize, j: usize) -> f64 {
        a[0] = -1.0;
        a[[i, j]] = b[[j, i]];
        a[[j, i]] += b[i * 4];
        a[[i, j]] + a[[1, 1]]
    }
    #[overdub]
    fn by_rank(a: Array<f64>, i: usize) -> f64 {
        let last = [1, 0, i];
        match a.shape() {
            [] => a[[]],
            [_] => a[[i]],
            _ => a[last] + a[[i, 1, 0]],
        }
    }
    #[overdub]
    fn measured(a: &Array<f64>, axis: usize) -> (usize, usize, Vec<usize>, Vec<f64>, Array<f64>, bool) {
        let mut copy = a.clone();
        copy[[0, 1]] = 9.0;
        (a.shape()[axis], a.shape().len(), a.shape().to_vec(), copy.clone().into_vec(), a.clone(), copy == *a)
    }
    let pairs = [(0, 0), (1, 0), (1, 1), (0, 2), (2, 0), (3, 3), (0, usize::MAX)];
    same!(update(&mut a, &counting(&[3, 2]), i, j) with a = counting(&[2, 3]); for (i, j) in pairs);
    same!(update(&mut a, &counting(&[2, 2]), 0, 0) with a = counting(shape); for shape in [&[4][..], &[0, 2], &[]]);
    let shapes: [&[usize]; 5] = [&[], &[2], &[2, 2], &[2, 2, 3], &[2, 0, 3]];
    let cases = shapes.iter().flat_map(|shape| (0..4).map(move |i| (shape, i)));
    same!(by_rank(counting(shape), i); for (shape, i) in cases);
    same!(measured(&counting(&[2, 3]), axis); for axis in 0..3);
}

#[test]
fn an_array_is_its_slice_behind_deref() {
    #[overdub]
    fn halve(items: &mut [f64]) {
        items.iter_mut().for_each(|item| *item /= 2.0);
    }
    #[overdub]
    fn sliced(a: &mut Array<f64>, mut b: Array<f64>) -> (usize, bool, f64, Option<f64>, Array<f64>) {
        a.swap(0, 1);
        halve(a);
        halve(&mut b);
        b.reverse();
        (**a)[2..].fill(7.0);
        for (x, y) in a.iter_mut().zip(b.iter()) {
            *x += y;
        }
        (a.len(), b.is_empty() || a.contains(&7.0), a.iter().sum(), b.get(5).copied(), b)
    }
    same!(sliced(&mut a, counting(&[2, 3])) with a = counting(shape); for shape in [&[2, 2][..], &[1]]);
}

#[test]
fn making_arrays() {
    #[overdub]
    fn zeros(rows: usize, columns: usize) -> Array<u8> {
        let mut made = Array::zeros([rows, columns]).expect("room");
        if !made.is_empty() {
            made[[rows - 1, 0]] += 3;
        }
        made
    }
    #[overdub]
    fn shaped(shape: Vec<usize>, len: usize) -> overdub::Result<(Array<i32>, Array<f32>)> {
        let made = Array::from_vec(shape, vec![1; len])?;
        let like = Array::zeros(made.shape())?;
        Ok((made, like))
    }
    #[overdub]
    fn unwrapped(rows: usize) -> Array<bool> {
        Array::from_vec([rows, 2], vec![true; 4]).unwrap()
    }
    #[overdub]
    fn flat(items: Vec<i64>) -> Array<i64> {
        let mut made = Array::from(items);
        made[[1]] = 0;
        made
    }
    const MAX: usize = usize::MAX;
    same!(hosted zeros(rows, columns); for (rows, columns) in [(2, 3), (0, 3), (MAX, 0), (MAX, 2), (1 << 32, 1 << 32)]);
    let cases =
        [(vec![2, 3], 6), (vec![2, 3], 5), (vec![], 1), (vec![], 0), (vec![MAX, MAX, 0], 0), (vec![MAX, MAX], 1)];
    same!(hosted shaped(shape.clone(), *len); for (shape, len) in &cases);
    #[overdub]
    fn stepped(steps: usize) -> Array<f64> {
        let (mut now, mut next) = (Array::from(vec![1.0]), Array::from(Vec::new()));
        for step in 0..steps {
            if step % 2 == 0 {
                next = Array::zeros(&[2, step + 1]).unwrap();
            }
            let last = |a: &Array<f64>| a[a.len() - 1];
            next[0] += last(&now) + now[0];
            std::mem::swap(&mut now, &mut next);
        }
        now
    }
    same!(hosted stepped(steps); for steps in 0..5);
    same!(hosted unwrapped(rows); for rows in [2, 3]);
    same!(flat(vec![5; len]); for len in [1, 3]);
}

#[test]
fn arrays_pass_between_functions_and_sit_in_structs() {
    #[derive(Reflect, Debug)]
    struct Grid {
        cells: Array<f64>,
        steps: u32,
    }
    #[overdub]
    fn corner(a: &mut Array<f64>) -> &mut f64 {
        &mut a[[1, 1]]
    }
    #[overdub]
    fn renew(a: &mut Array<f64>) {
        *a = Array::from(vec![1.0, 2.0]);
    }
    #[overdub]
    fn step(grid: &mut Grid, is_own: bool, spare: Option<Array<f64>>) -> (Array<f64>, Array<f64>) {
        let (mut own, mut other) = (grid.cells.clone(), spare.unwrap_or(grid.cells.clone()));
        let chosen = if is_own { &mut own } else { &mut grid.cells };
        *corner(chosen) += 10.0;
        grid.steps += 1;
        if is_own {
            renew(&mut other);
        }
        (own, other)
    }
    #[overdub]
    fn trace<T: num_traits::Float>(a: &Array<T>) -> T {
        (0..a.shape()[0]).fold(T::zero(), |sum, i| sum + a[[i, i]])
    }
    same!(step(&mut grid, is_own, spare.clone()) with grid = Grid { cells: counting(&[2, 2]), steps: 0 };
        for (is_own, spare) in [(true, None), (false, Some(counting(&[3])))]);
    same!(trace::<f64>(&counting(&shape)); for shape in [[3, 3], [3, 2]]);
}

#[test]
fn host_calls_take_and_give_arrays() {
    fn grown(a: &mut Array<i32>) {
        *a = Array::from([[a[0], 1], [2, 3]]);
    }
    #[overdub]
    fn hosted(a: &Array<i32>) -> (String, Array<i32>) {
        let mut own = a.clone();
        own.sort();
        grown(&mut own);
        (format!("{a}"), own)
    }
    same!(hosted hosted(&Array::from([[3, -1, 2]])));
}

#[test]
fn an_error_keeps_its_deferred_io_through_compiled_code() {
    fn failing() -> overdub::Result<f64> {
        Err(Error::new(ErrorKind::Failed, "no").with_io(Callback::new(|_| Ok(()))))
    }
    #[overdub]
    fn forwarded() -> overdub::Result<f64> {
        Ok(failing()? + 1.0)
    }
    let mut error = jit(forwarded).unwrap().call().unwrap().unwrap_err();
    assert!(error.message() == "no" && error.take_io().is_some() && error.take_io().is_none());
}

#[test]
fn an_array_that_is_lent_is_not_replaced() {
    fn unannotated(_: &mut Array<f64>) {}
    #[overdub]
    fn assigned(a: &mut Array<f64>) {
        *a = Array::from(vec![1.0]);
    }
    #[overdub]
    fn swapped(a: &mut Array<f64>, b: &mut Array<f64>) {
        std::mem::swap(a, b);
    }
    #[overdub]
    fn hosted(a: &mut Array<f64>) {
        unannotated(a);
    }
    assert_refused(assigned, "replace a whole array");
    assert_refused(swapped, "replace a whole array");
    assert_refused(hosted, "replace a whole array");
}

#[test]
fn a_lent_array_is_used_in_place_and_its_shape_is_read_only() {
    #[overdub]
    fn clear(a: &mut Array<f64>) {
        a[[0, 1]] = 0.0;
    }
    let (mut elements, shape) = ([1.0, 2.0], [1_u64, 2]);
    let arguments: &mut [Argument<'_>] = &mut [elements.as_mut_slice().into(), shape.as_slice().into()];
    jit(clear).unwrap().call_untyped(arguments, &mut Output::Standard).unwrap();
    assert_eq!(elements, [1.0, 0.0]);
}

#[test]
fn a_result_whose_shape_has_another_count_is_an_error() {
    let program =
        parse("fn @pair(%0: buffer[f64], %1: buffer[u64]) -> (buffer[f64], buffer[u64]) { \n yield %0, %1 \n }");
    let program = program.cast::<fn(Vec<f64>, Vec<usize>) -> Array<f64>>();
    let (interpreted, compiled) = (program.interpret().unwrap(), program.jit().unwrap());
    assert_eq!(compiled.call(vec![0.0, 1.0], vec![2, 1]).unwrap(), counting(&[2, 1]));
    for shape in [vec![], vec![3], vec![2, 0], vec![(1 << 63) + 1, 2]] {
        assert_eq!(interpreted.call(vec![0.0; 2], shape.clone()).unwrap_err().kind(), ErrorKind::Mismatch);
        assert_eq!(compiled.call(vec![0.0; 2], shape).unwrap_err().kind(), ErrorKind::Mismatch);
    }
}

#[test]
fn loops_along_rows_are_vector_code() {
    #[overdub]
    fn scale(a: &Array<f64>, c: &mut Array<f64>) {
        for i in 0..a.shape()[0] {
            for j in 0..a.shape()[1] {
                c[[i, j]] = a[[i, j]] * 2.0 + c[[i, j]];
            }
        }
    }
    #[overdub]
    fn transposed(a: &Array<f64>) -> Array<f64> {
        let (n, m) = (a.shape()[1], a.shape()[0]);
        let mut c = Array::zeros([n, m]).unwrap();
        for i in 0..n {
            for j in 0..m {
                c[[i, j]] = a[[j, i]] * 2.0;
            }
        }
        c
    }
    #[overdub]
    fn smooth(a: &mut Array<f64>) {
        for i in 1..a.shape()[0] {
            for j in 1..a.shape()[1] {
                a[[i, j]] += a[[i - 1, j]] + a[[i, j - 1]];
            }
        }
    }
    let a = counting(&[3, 150]);
    same!(scale(&a, &mut c) with c = counting(&shape); for shape in [[3, 150], [3, 149], [2, 151]]);
    same!(hosted transposed(&counting(&[150, 2])));
    same!(smooth(&mut c) with c = a.clone());

    let compiled = jit(scale).unwrap();
    compiled.call(&a, &mut a.clone()).unwrap();
    assert_ran_as_vectors(&compiled);
    let compiled = jit(transposed).unwrap();
    compiled.call(&counting(&[150, 2])).unwrap();
    assert_ran_as_vectors(&compiled);
}
