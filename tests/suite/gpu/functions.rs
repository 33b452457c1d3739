//! Annotated functions as kernels.

use overdub::gpu::{Cuda, DeviceArray};
use overdub::prelude::*;
use overdub::{Callback, ErrorKind, Func, Math, Signature};

use super::sample::clip;
use crate::support::gpu::device;
use crate::support::ptxas::assemble_all;

#[track_caller]
fn compiled<S: Signature>(function: impl Func<S>) -> Cuda<S> {
    let compiled = reflect(function).unwrap().cuda(device()).unwrap();
    assemble_all(std::slice::from_ref(compiled.ptx()));
    compiled
}

fn grid_passes<S>(compiled: &Cuda<S>) -> Vec<u64> {
    compiled.loops().iter().map(|report| report.grid_passes()).collect()
}

pub fn text(io: Callback) -> String {
    let mut text = Vec::new();
    io.write_to(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn ramp(len: usize) -> Vec<f32> {
    (0..len).map(|place| (place * 37 % 101) as f32).collect()
}

#[test]
fn a_loop_is_a_grid_at_any_length_and_offset() {
    let (fast, x) = (compiled(clip), ramp(20_003));
    let resident = DeviceArray::new(device(), &x).unwrap();
    for (start, len) in [(0, 0), (0, 1), (0, 7), (1, 40), (4, 1001), (0, 20_003)] {
        let (mut expected, mut y) = (vec![-1.0; len + 2], DeviceArray::new(device(), &vec![-1.0; len + 2]).unwrap());
        clip(&x[start..start + len], &mut expected, 50.0);
        fast.call_on_device(&resident.as_cuda().slice(start..start + len), &mut y, 50.0).unwrap();
        assert_eq!(*y.to_host().unwrap(), expected);
    }
    assert_eq!(grid_passes(&fast), [21_052]);
}

#[test]
fn the_first_failing_pass_is_reported_at_its_line() {
    #[overdub]
    fn pick(table: &[i32], places: &[usize], out: &mut [i32]) {
        for (out, &place) in out.iter_mut().zip(places) {
            assert!(place != 77, "place {place} is reserved, not {}", -1.5_f32);
            *out = 100 / table[place];
        }
    }
    let (fast, line) = (compiled(pick), line!() - 4);
    let fails = |wrong: &[(usize, usize)]| {
        let mut places = vec![1; 30_000];
        wrong.iter().for_each(|&(at, place)| places[at] = place);
        let error = fast.call(&[0, 5], &places, &mut vec![0; 30_000]).unwrap_err();
        (error.message().to_owned(), error.location().unwrap().line() - line)
    };
    assert_eq!(
        fails(&[(29_000, 77), (700, 9), (17_084, 8)]),
        ("index out of bounds: the len is 2 but the index is 9".into(), 1)
    );
    assert_eq!(fails(&[(300, 77), (301, 0)]), ("place 77 is reserved, not -1.5".into(), 0));
    assert_eq!(fails(&[(29_999, 0)]), ("attempt to divide by zero".into(), 1));
    let mut out = [0];
    assert_eq!((fast.call(&[0, 5], &[1], &mut out).ok(), out), (Some(()), [20]));
}

#[test]
fn strides_decide_at_launch_how_many_loops_spread() {
    #[overdub]
    fn bump(y: &mut [u32], lens: [usize; 2], steps: [usize; 2]) {
        for i in 0..lens[0] {
            for j in 0..lens[1] {
                y[i * steps[0] + j * steps[1]] = y[i * steps[0] + j * steps[1]].wrapping_mul(3) ^ (i + j) as u32;
            }
        }
    }
    for (lens, steps, passes) in [
        ([20, 30], [30, 1], [600, 0]),
        ([20, 30], [1, 20], [600, 0]),
        ([20, 30], [1, 0], [20, 0]),
        ([20, 30], [29, 1], [0, 0]),
        ([3, 300], [1, 1], [0, 900]),
        ([20, 0], [1, 1], [20, 0]),
    ] {
        let (fast, mut y, mut expected) = (reflect(bump).unwrap().cuda(device()).unwrap(), vec![1; 600], vec![1; 600]);
        bump(&mut expected, lens, steps);
        fast.call(&mut y, lens, steps).unwrap();
        assert_eq!((y, grid_passes(&fast)), (expected, passes.to_vec()), "{lens:?} by {steps:?}");
    }
}

#[test]
fn the_host_steps_through_time_around_grids() {
    #[overdub]
    fn diffuse(u: &mut [f64], steps: usize) -> Vec<f64> {
        let mut history = Vec::new();
        for _ in 0..steps {
            let mut next = vec![0.0; u.len()];
            for i in 1..u.len() - 1 {
                next[i] = (u[i - 1] + u[i + 1]) * 0.5;
            }
            next[0] = u[1];
            u.copy_from_slice(&next);
            history.push(u[0]);
        }
        history
    }
    let (fast, mut u) = (compiled(diffuse), Vec::from_iter(ramp(300).into_iter().map(f64::from)));
    let mut expected = u.clone();
    assert_eq!((fast.call(&mut u, 9).unwrap(), &u), (diffuse(&mut expected, 9), &expected));
    assert_eq!(grid_passes(&fast), [0, 9 * 298, 9 * 300]);
    assert_eq!(fast.loops()[0].obstacle(), Some("it grows, shrinks or drops a `Vec` from outside it"));
}

#[test]
fn rows_and_arrays_of_any_rank_spread() {
    #[overdub]
    fn running_rows(y: &mut [f32], width: usize) {
        for row in y.chunks_mut(width) {
            for j in 1..row.len() {
                row[j] += row[j - 1];
            }
        }
    }
    #[overdub]
    fn transposed(a: &Array<f32>, out: &mut Array<f32>) {
        for i in 0..out.shape()[0] {
            for j in 0..out.shape()[1] {
                out[[i, j]] = a[[j, i]];
            }
        }
    }
    let (fast, mut y, mut expected) = (compiled(running_rows), ramp(100), ramp(100));
    running_rows(&mut expected, 7);
    fast.call(&mut y, 7).unwrap();
    assert_eq!((y, grid_passes(&fast)[0]), (expected, 15));

    let (fast, a) = (compiled(transposed), Array::from_vec([5, 9], ramp(45)).unwrap());
    let mut out = DeviceArray::zeros(device(), [9, 5]).unwrap();
    fast.call_on_device(&DeviceArray::new(device(), &a).unwrap(), &mut out).unwrap();
    assert_eq!(
        (out.to_host().unwrap(), grid_passes(&fast)[0]),
        (a.transpose().eval().unwrap(), 45),
        "{:#?}",
        fast.loops()
    );
}

#[test]
fn totals_spread_where_their_order_is_free() {
    #[overdub]
    fn tally(x: &[f32]) -> (u32, i64, f32) {
        let (mut large, mut least, mut total) = (0_u32, i64::MAX, 0.0);
        for &item in x {
            if item > 50.0 {
                large = large.wrapping_add(1);
                least = least.min(item as i64);
            }
        }
        for &item in x {
            total += item;
        }
        (large, least, total)
    }
    let (exact, x) = (compiled(tally), ramp(5001));
    assert_eq!((exact.call(&x).unwrap(), grid_passes(&exact)), (tally(&x), vec![5001, 0]));
    assert!(
        exact.loops()[1].to_string().ends_with("it reduces floats, which keep their order except under `Math::Fast`")
    );
    let fast = reflect(tally).unwrap().cuda_with(device(), overdub::Options::new().math(Math::Fast)).unwrap();
    assert_eq!((fast.call(&x).unwrap(), grid_passes(&fast)), (tally(&x), vec![5001, 5001]));
}

#[overdub]
fn depth(n: u32) -> u32 {
    if n == 0 { 0 } else { depth(n - 1) * 3 % 1000 + n % 7 }
}

#[test]
fn threads_recurse_and_allocate_within_a_limit() {
    #[overdub]
    fn work(lens: &[u32], out: &mut [u32]) {
        for i in 0..out.len() {
            let (mut list, mut counts) = (Vec::new(), [0_u32; 100]);
            for item in 0..lens[i] % 1_000_000 {
                list.push(item);
                counts[item as usize % 100] += 1;
            }
            out[i] = list.iter().rev().step_by(3).take(9).sum::<u32>() + counts[i % 100] + depth(lens[i] / 1_000_000);
        }
    }
    let (fast, lens) = (compiled(work), Vec::from_iter((0..700).map(|place| place % 50 + place % 11 * 1_000_000)));
    let (mut out, mut expected) = (vec![0; 700], vec![0; 700]);
    work(&lens, &mut expected);
    fast.call(&lens, &mut out).unwrap();
    assert_eq!((out, grid_passes(&fast)[0]), (expected, 700));

    let cramped = reflect(work).unwrap().cuda(&device().clone().heap_bytes(4096)).unwrap();
    for (len, message) in [(5000, "memory allocation failed"), (4_000_000_000, "recursion is too deep for the stack")] {
        let error = cramped.call(&[len], &mut [0]).unwrap_err();
        assert_eq!(
            (error.message(), error.help()),
            (message, Some("`Device::heap_bytes` gives the threads more room"))
        );
        assert!(error.location().is_some());
    }
}

#[test]
fn a_vec_that_the_host_drops_goes_back_to_the_heap() {
    #[overdub]
    fn refill(y: &mut [u32], steps: u32) {
        for step in 0..steps {
            let mut list = Vec::new();
            for i in 0..y.len() {
                list.push(step + i as u32);
            }
            for i in 0..y.len() {
                y[i] += list[i];
            }
        }
    }
    let cramped = reflect(refill).unwrap().cuda(&device().clone().heap_bytes(16 << 10)).unwrap();
    let (mut y, mut expected) = (vec![0; 300], vec![0; 300]);
    refill(&mut expected, 20);
    cramped.call(&mut y, 20).unwrap();
    assert_eq!((y, grid_passes(&cramped).last().copied()), (expected, Some(20 * 300)));
}

#[overdub]
fn report(x: &[i32], y: &mut [i32]) {
    println!("start");
    for i in 0..x.len() {
        if x[i] % 1000 == 999 {
            println!("{i}: {:?}", &x[i - 1..=i]);
        }
        y[i] = 1 / x[i];
    }
    println!("end {}", y[0]);
}

#[test]
fn sliced_io_comes_back_in_order_and_is_bounded() {
    let (halves, mut x) = (reflect(report).unwrap().split_io(SplitMode::Capture).unwrap(), Vec::from_iter(1..20_000));
    let (sliced, mut y) = (halves.cuda(device()).unwrap(), vec![0; 20_000]);
    assemble_all(&[halves.ptx().unwrap()]);
    let lines =
        |count: i32| String::from_iter((1..=count).map(|k| format!("{0}: [{0}, {1}]\n", 1000 * k - 2, 1000 * k - 1)));
    assert_eq!(text(sliced.call(&x, &mut y).unwrap().1), format!("start\n{}end 1\n", lines(20)));
    assert_eq!(sliced.loops()[0].grid_passes(), 19_999);

    let error = halves.cuda(&device().clone().log_words(99)).unwrap().call(&x, &mut y).unwrap_err();
    assert_eq!(
        (error.kind(), error.message()),
        (ErrorKind::Io, "the kernel logged 100 words of IO, but there is room for 99")
    );

    x[3500] = 0;
    let mut error = sliced.call(&x, &mut y).unwrap_err();
    assert_eq!(
        (text(error.take_io().unwrap()), error.message()),
        (format!("start\n{}", lines(3)), "attempt to divide by zero")
    );
}

#[test]
fn what_needs_the_host_is_refused_at_its_line() {
    fn lookup_rate(t: f64) -> f64 {
        t
    }
    #[overdub]
    fn price(t: f64) -> f64 {
        t.exp() * lookup_rate(t)
    }
    #[overdub]
    fn label(n: u8) {
        let name = format!("item {n}");
        println!("{name}");
    }
    let error = reflect(price).unwrap().ptx().unwrap_err();
    assert_eq!(error.message(), "this can't run on the GPU: `lookup_rate` is not annotated, so it runs on the host");
    assert_eq!(error.help(), Some("add #[overdub] to `lookup_rate`, or pass its result in as an argument"));
    assert_eq!(error.location().unwrap().line_text().map(str::trim), Some("t.exp() * lookup_rate(t)"));
    let error = reflect(price).unwrap().ptx_with(overdub::Options::new().math(Math::Std)).unwrap_err();
    assert_eq!(error.message(), "this can't run on the GPU: std's `exp` runs on the host");
    let error = reflect(report).unwrap().cuda(device()).unwrap_err();
    assert_eq!(error.help(), Some("move it into a callback with `slice_io` or `split_io`, or remove it"));

    let halves = |mode| reflect(label).unwrap().split_io(mode).unwrap().cuda(device());
    let error = halves(SplitMode::Capture).unwrap_err();
    assert!(error.help().unwrap().contains("Recompute") && error.location().is_some(), "{error}");
    assert_eq!(text(halves(SplitMode::Recompute).unwrap().call(4).unwrap().1), "item 4\n");
}
