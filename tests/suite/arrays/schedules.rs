//! Schedules, threads, and the order of reductions.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Mutex;

use overdub::Vectors;
use overdub::array::{DefaultScheduler, LoopNest, Scheduler};
use overdub::prelude::*;

use super::{every_schedule, in_pool, refusal};

fn noise(shape: [usize; 2]) -> Array<f32> {
    let mut random = fastrand::Rng::with_seed(5);
    Array::from_fn(shape, |_| random.f32() * 20.0 - 5.0).unwrap()
}

#[test]
fn no_schedule_changes_an_element() {
    let (x, y) = (noise([70, 300]), noise([300, 70]));
    let array = (&x * y.transpose()).sin() + x.at(0, 0).exp();
    let expected = array.eval().unwrap();
    in_pool(3, || {
        for schedule in every_schedule() {
            for schedule in [schedule.clone(), schedule.clone().order([1, 0]), schedule.tiles([7, 33])] {
                assert!(array.eval_with(schedule.clone()).unwrap() == expected, "{schedule:?}");
            }
        }
    });
}

/// The order that `docs/arrays.md` gives for `f32`s that are side by side.
fn documented_sum(terms: &[f32]) -> f32 {
    if terms.len() > 32_768 {
        return documented_sum(&terms.chunks(16_384).map(striped_sum).collect::<Vec<_>>());
    }
    if terms.len() < 32 { terms.iter().sum() } else { striped_sum(terms) }
}

fn striped_sum(terms: &[f32]) -> f32 {
    let mut stripes = [-0.0; 32];
    terms.iter().enumerate().for_each(|(place, term)| stripes[place % 32] += term);
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|place| stripes[place] += stripes[place + half]);
    }
    stripes[0]
}

#[test]
fn a_sum_has_the_documented_order_at_every_width_and_thread_count() {
    let x = noise([1, 600_000]).into_vec();
    in_pool(3, || {
        for schedule in every_schedule() {
            for terms in [&x[..31], &x[1..100], &x[3..32_771], &x[..40_001], &x[..]] {
                assert_eq!(
                    lazy(terms).sum().eval_with(schedule.clone()).unwrap()[0],
                    documented_sum(terms),
                    "{schedule:?}"
                );
            }
        }
    });
}

#[test]
fn sums_over_any_axes_ignore_width_threads_and_tiles() {
    let x = noise([600, 200]);
    let cube = x.reshape([20, 30, 200]);
    for sums in [x.sum_over(0), x.sum_over(1), cube.sum_over([0, 2]), cube.slice(2, 1..).sum_over([1, 2])] {
        let expected = sums.eval().unwrap();
        in_pool(3, || {
            every_schedule().for_each(|schedule| assert!(sums.eval_with(schedule.tiles([9])).unwrap() == expected))
        });
    }
}

#[test]
fn long_sums_of_singles_stay_accurate() {
    let tenths = Array::from_fn([250_000, 8], |_| 0.1_f32).unwrap();
    assert!((tenths.mean().value().unwrap() - 0.1).abs() < 1e-6);
    assert!(tenths.mean_over(0).eval().unwrap().iter().all(|mean| (mean - 0.1).abs() < 1e-6));
}

#[test]
fn a_scheduler_sees_each_nest_and_is_obeyed() {
    let (x, seen) = (noise([300, 400]), RefCell::new(Vec::new()));
    let scheduler = |nest: &LoopNest| {
        let reads: Vec<_> = nest.read_strides().map(<[_]>::to_vec).collect();
        seen.borrow_mut().push((nest.shape().to_vec(), nest.is_result(), reads));
        DefaultScheduler.schedule(nest).vectors(Vectors::Off).threads(2)
    };
    let plan = (x.transpose() - x.at(1, 0).exp()).schedule(scheduler).plan().unwrap();
    assert_eq!(
        seen.take(),
        [(vec![300], false, vec![vec![400]]), (vec![400, 300], true, vec![vec![1, 400], vec![0, 1]])]
    );
    assert!(plan.to_string().contains("loops, in tiles of [64, 256], with vectors off, on 2 threads"), "{plan}");
    assert!(plan.kernels().iter().flat_map(|kernel| kernel.loops()).all(|report| report.vectors() == Vectors::Off));
}

#[test]
fn a_schedule_that_does_not_fit_is_refused() {
    let x = noise([2, 3]);
    let refused = |schedule| refusal(x.exp().eval_with(schedule));
    assert_eq!(
        refused(Schedule::new().order([0, 0])),
        "the schedule's order [0, 0] doesn't list each of the 2 axes once"
    );
    assert_eq!(
        refused(Schedule::new().tiles([4, 0])),
        "the schedule's tiles [4, 0] don't give each of the 2 axes a positive length"
    );
    assert_eq!(refused(Schedule::new().threads(0)), "the schedule has no threads");
}

static THREADS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Notes its thread, and waits until `count` have come. It is pure as far as the compiler is told.
fn meeting(count: usize) -> overdub::Program<fn(u64) -> u64> {
    use overdub::ir::{Builder, Effects, Host, Module, Scalar, Signature};
    let signature = Signature::new([Scalar::U64.into()], [Scalar::U64.into()]);
    let meet = Host::new("meet", signature, Effects::empty(), move |arguments, _| {
        let name = std::thread::current().name().unwrap_or("").to_owned();
        THREADS.lock().unwrap().push(name);
        let start = std::time::Instant::now();
        while HashSet::<String>::from_iter(THREADS.lock().unwrap().clone()).len() < count
            && start.elapsed().as_secs() < 20
        {
            std::thread::yield_now();
        }
        Ok(arguments.to_vec())
    });
    let ir = Builder::new("meeting", [Scalar::U64.into()]);
    let results = ir.call(meet, ir.params());
    overdub::Program::new(Module::new(ir.finish(results))).unwrap().cast()
}

#[test]
fn threads_come_from_the_users_pool_and_only_for_large_work() {
    let pool = rayon_core::ThreadPoolBuilder::new()
        .num_threads(3)
        .thread_name(|place| format!("mine {place}"))
        .build()
        .unwrap();
    let array = meeting(3).broadcast(overdub::array::arange::<u64>(6));
    assert_eq!(pool.install(|| array.eval_with(Schedule::new().threads(8))).unwrap(), [0, 1, 2, 3, 4, 5]);
    assert_eq!(
        HashSet::from_iter(THREADS.lock().unwrap().clone()),
        HashSet::from(["mine 0", "mine 1", "mine 2"].map(String::from))
    );
    let is_threaded =
        |len| overdub::array::arange::<f64>(len).exp().plan().unwrap().to_string().contains("on all threads");
    assert_eq!([is_threaded(1000), is_threaded(1_000_000)], [false, true]);
}

#[test]
fn a_sum_that_reads_across_a_matrix_is_made_in_tiles() {
    for [rows, columns] in [[65, 600], [300, 257], [130, 513]] {
        let x = Array::from_fn([rows, columns], |[i, j]| ((i * 7 + j) % 13) as f64).unwrap();
        let y = Array::from_fn([columns, rows], |[j, i]| ((i + j * 5) % 11) as f64).unwrap();
        let expected: f64 = (0..x.len()).map(|place| x[place] * y[[place % columns, place / columns]]).sum();
        let total = (&x * y.transpose()).sum();
        assert_eq!(total.plan().unwrap().to_string().matches(" in 0..min(").count(), 2);
        in_pool(3, || {
            every_schedule().for_each(|schedule| assert_eq!(total.eval_with(schedule).unwrap()[0], expected))
        });
    }
}

#[test]
fn threads_report_the_first_failure() {
    #[overdub]
    fn checked(x: u32, first_bad: u32) -> u32 {
        assert!(x < first_bad, "{x} is bad");
        x
    }
    in_pool(4, || {
        for first_bad in (0..100_000).step_by(4999) {
            let array = broadcast(checked, (overdub::array::arange(100_000), first_bad));
            assert_eq!(refusal(array.eval_with(Schedule::new().threads(4))), format!("{first_bad} is bad"));
        }
    });
}

#[test]
fn a_busy_pool_is_not_waited_for() {
    let (x, both) = (noise([100, 100]), std::sync::Barrier::new(2));
    let evaluate = || (0..100).all(|_| (-&x).eval_with(Schedule::new().threads(2)).unwrap()[9999] == -x[9999]);
    let between_barriers = |work: &dyn Fn() -> bool| [both.wait().is_leader(), work(), both.wait().is_leader()][1];
    let outcomes = in_pool(2, || rayon_core::join(|| between_barriers(&evaluate), || between_barriers(&|| true)));
    assert_eq!(outcomes, (true, true));
}

#[test]
fn no_order_of_loops_repeats_the_work_of_a_row() {
    use overdub::array::keep;
    let x = Array::from_fn([40, 50], |[i, j]| ((i * 7 + j * 3) % 11) as f64).unwrap();
    let columns = x.transpose().eval().unwrap();
    let shares = |x: Lazy<'_, f64>| -> Vec<String> {
        let powers = (&x - x.max_over(keep(1))).exp2();
        let shares = &powers * powers.sum_over(keep(1));
        let expected = shares.eval().unwrap();
        let (reordered, total) = (shares.schedule(Schedule::new().order([1, 0])), (&shares * &x).sum());
        assert_eq!(reordered.eval().unwrap(), expected);
        assert_eq!(total.value().unwrap(), expected.iter().zip(&x.eval().unwrap()).map(|(a, b)| a * b).sum::<f64>());
        let tiled = shares.schedule(Schedule::new().tiles([8, 8]));
        [reordered.plan(), total.plan(), tiled.plan()].map(|plan| plan.unwrap().to_string()).into()
    };
    for plan in [shares(x.lazy()), shares(columns.transpose())].concat() {
        let (mut open, mut deepest) = (Vec::new(), 0);
        for line in plan.lines() {
            let indent = line.len() - line.trim_start().len();
            open.retain(|&outer| outer < indent);
            open.extend(line.trim_start().starts_with("for ").then_some(indent));
            deepest = deepest.max(open.len());
        }
        assert!(deepest == 2 && !plan.contains("[8, 8]"), "{plan}");
    }
}
