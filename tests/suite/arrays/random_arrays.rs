//! Random expressions, shapes, strides and schedules, against plain loops.

use std::fmt::Debug;

use fastrand::Rng;
use overdub::array::{LoopNest, Signed, concatenate, keep, together};
use overdub::gpu::DeviceArray;
use overdub::prelude::*;

use super::naive::{Naive, number};
use super::{in_pool, random_schedule, seeds};

/// Each on either side of a threshold of the planner or of a vector's length.
use crate::support::gpu::device;

const LENGTHS: [usize; 14] = [0, 1, 1, 2, 2, 3, 3, 5, 8, 9, 17, 33, 70, 300];
const MOST_ELEMENTS: usize = 12_000;

#[derive(Clone)]
struct Pair<'a, T> {
    lazy: Lazy<'a, T>,
    naive: Naive,
}

struct Generator<'a, T> {
    random: Rng,
    storage: &'a [T],
    numbers: &'a [i64],
    made: Vec<Pair<'a, T>>,
}

fn size(shape: &[usize]) -> usize {
    shape.iter().map(|&len| len.max(1)).product()
}

impl<'a, T: Signed> Generator<'a, T> {
    fn length(&mut self) -> usize {
        let len = self.random.choice(LENGTHS).unwrap();
        if len == 0 && self.random.bool() { 40 } else { len }
    }

    fn shape(&mut self) -> Vec<usize> {
        if self.random.u8(..25) == 0 {
            return vec![self.random.usize(33_000..36_000)];
        }
        let shape: Vec<usize> = (0..self.random.usize(..5)).map(|_| self.length()).collect();
        if size(&shape) <= MOST_ELEMENTS { shape } else { self.shape() }
    }

    /// An ndarray view with random strides, or a slice.
    fn leaf(&mut self, shape: &[usize]) -> Pair<'a, T> {
        let (mut order, count) = (Vec::from_iter(0..shape.len()), shape.iter().product());
        let start = self.random.usize(..64);
        if self.random.bool() || size(shape) > MOST_ELEMENTS {
            let naive = Naive { shape: shape.to_vec(), items: self.numbers[start..][..count].to_vec() };
            return Pair { lazy: lazy(&self.storage[start..][..count]).reshape(shape), naive };
        }
        self.random.shuffle(&mut order);
        let steps: Vec<isize> = shape.iter().map(|_| self.random.choice([1, 1, 1, -1, 2, -2]).unwrap()).collect();
        fn view<'a, A>(
            items: &'a [A],
            shape: &[usize],
            order: &[usize],
            steps: &[isize],
        ) -> ndarray::ArrayViewD<'a, A> {
            let whole: Vec<usize> = order.iter().map(|&axis| shape[axis] * steps[axis].unsigned_abs()).collect();
            let view = ndarray::ArrayView::from_shape(&whole[..], &items[..whole.iter().product()]).unwrap();
            let places = (0..shape.len()).map(|axis| order.iter().position(|&own| own == axis).unwrap());
            let mut view = view.permuted_axes(places.collect::<Vec<_>>());
            view.slice_each_axis_inplace(|axis| ndarray::Slice::new(0, None, steps[axis.axis.0]));
            view
        }
        let naive = Naive {
            shape: shape.to_vec(),
            items: view(&self.numbers[start..], shape, &order, &steps).iter().copied().collect(),
        };
        Pair { lazy: lazy(view(&self.storage[start..], shape, &order, &steps)), naive }
    }

    /// An earlier array that broadcasts with `shape`, or a new one.
    fn beside(&mut self, shape: &[usize]) -> Pair<'a, T> {
        let fits = |pair: &&Pair<T>| {
            Naive::common(shape, &pair.naive.shape).is_some_and(|both| size(&both) <= size(shape).max(MOST_ELEMENTS))
        };
        let earlier: Vec<_> = self.made.iter().filter(fits).cloned().collect();
        self.random.choice(earlier).filter(|_| self.random.u8(..4) > 0).unwrap_or_else(|| {
            let dropped = if self.random.bool() { 0 } else { self.random.usize(..=shape.len()) };
            let own: Vec<usize> =
                shape[dropped..].iter().map(|&len| if self.random.u8(..5) == 0 { 1 } else { len }).collect();
            self.leaf(&own)
        })
    }

    fn binary(&mut self, a: Pair<'a, T>) -> Pair<'a, T> {
        let b = self.beside(&a.naive.shape);
        let (lazy, op): (_, fn(i64, i64) -> i64) = match self.random.u8(..5) {
            0 => (&a.lazy + &b.lazy, |a, b| a + b),
            1 => (&a.lazy - &b.lazy, |a, b| a - b),
            2 => (&a.lazy * &b.lazy, |a, b| a * b),
            3 => (a.lazy.maximum(&b.lazy), i64::max),
            _ => (a.lazy.less(&b.lazy).select(-&a.lazy, &b.lazy), |a, b| if a < b { -a } else { b }),
        };
        let shape = Naive::common(&a.naive.shape, &b.naive.shape).unwrap();
        Pair { lazy, naive: Naive::new(&shape, |index| op(a.naive.at(index), b.naive.at(index))) }
    }

    fn reduction(&mut self, Pair { lazy, naive }: Pair<'a, T>) -> Pair<'a, T> {
        let axes: Vec<usize> = (0..naive.shape.len()).filter(|_| self.random.bool()).collect();
        let are_kept = self.random.bool();
        let over = if are_kept { keep(&axes[..]) } else { axes[..].into() };
        let choices = if axes.iter().any(|&axis| naive.shape[axis] == 0) { 3 } else { 6 };
        let (lazy, reduce): (_, fn(&[i64]) -> i64) = match self.random.u8(..choices) {
            0 | 1 => (lazy.sum_over(over), |items| items.iter().sum()),
            2 => {
                (lazy.greater(number::<T>(3)).any_over(over).cast(), |items| items.iter().any(|&item| item > 3).into())
            }
            3 => (lazy.max_over(over), |items| *items.iter().max().unwrap()),
            4 => (lazy.min_over(over), |items| *items.iter().min().unwrap()),
            _ => (lazy.argmin_over(over).cast(), |items| items.iter().zip(0..).min().unwrap().1),
        };
        let mut naive = naive.reduce(&axes, reduce);
        naive.shape = (0..naive.shape.len())
            .filter(|axis| are_kept || !axes.contains(axis))
            .map(|axis| naive.shape[axis])
            .collect();
        Pair { lazy, naive }
    }

    fn view(&mut self, Pair { lazy, naive }: Pair<'a, T>) -> Pair<'a, T> {
        let (mut shape, axis) = (naive.shape.clone(), self.random.usize(..naive.shape.len()));
        let with = |index: &[usize], own: usize| [&index[..axis], &[own], &index[axis + 1..]].concat();
        match self.random.u8(..5) {
            0 => {
                let mut order = Vec::from_iter(0..shape.len());
                self.random.shuffle(&mut order);
                let shape: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
                let source = |index: &[usize]| {
                    Vec::from_iter(
                        (0..shape.len()).map(|axis| index[order.iter().position(|&own| own == axis).unwrap()]),
                    )
                };
                Pair { lazy: lazy.permute(&order), naive: Naive::new(&shape, |index| naive.at(&source(index))) }
            }
            1 => {
                let (start, step) =
                    (self.random.usize(..=shape[axis] / 3), self.random.choice([1_isize, 1, -1, 2, -3]).unwrap());
                let mut picked: Vec<usize> = (start..shape[axis]).collect();
                if step < 0 {
                    picked.reverse();
                }
                picked = picked.into_iter().step_by(step.unsigned_abs()).collect();
                shape[axis] = picked.len();
                let naive = Naive::new(&shape, |index| naive.at(&with(index, picked[index[axis]])));
                Pair { lazy: lazy.slice(axis, start..).step_by(axis, step), naive }
            }
            2 if shape[axis] > 0 => {
                shape[axis] -= 1;
                let naive = Naive::new(&shape, |index| naive.at(&with(index, index[axis] + 1)) - naive.at(index));
                Pair { lazy: lazy.slice(axis, 1..) - lazy.slice(axis, ..shape[axis]), naive }
            }
            3 if size(&shape) < MOST_ELEMENTS => {
                let len = std::mem::replace(&mut shape[axis], self.random.usize(..4));
                let other = self.leaf(&shape);
                shape[axis] += len;
                let item = |index: &[usize]| {
                    if index[axis] < len { naive.at(index) } else { other.naive.at(&with(index, index[axis] - len)) }
                };
                Pair { lazy: concatenate(axis, [&lazy, &other.lazy]), naive: Naive::new(&shape, item) }
            }
            _ => {
                self.random.shuffle(&mut shape);
                if shape.len() > 1 && self.random.bool() {
                    shape[0] *= shape.pop().unwrap();
                }
                Pair { lazy: lazy.reshape(&shape), naive: Naive { shape, items: naive.items } }
            }
        }
    }

    fn product(&mut self, a: Pair<'a, T>) -> Pair<'a, T> {
        let (mut shape, columns) = (a.naive.shape.clone(), self.random.choice([1, 3, 9, 20]).unwrap());
        let (last, summed) = (shape.len() - 1, shape[shape.len() - 1]);
        shape[last] = columns;
        if size(&shape) > MOST_ELEMENTS || summed * columns > MOST_ELEMENTS {
            return a;
        }
        let b = self.leaf(&[summed, columns]);
        let item = |index: &[usize]| {
            (0..summed).map(|k| a.naive.at(&[&index[..last], &[k]].concat()) * b.naive.at(&[k, index[last]])).sum()
        };
        Pair { lazy: a.lazy.matmul(&b.lazy), naive: Naive::new(&shape, item) }
    }

    fn step(&mut self) {
        let last = self.made
            [if self.random.u8(..4) == 0 { self.random.usize(..self.made.len()) } else { self.made.len() - 1 }]
        .clone();
        let mut next = match self.random.u8(..12) {
            0 | 1 => self.reduction(last),
            2..=4 if !last.naive.shape.is_empty() => self.view(last),
            5 if !last.naive.shape.is_empty() => self.product(last),
            // It is dear enough to be stored when it is used twice.
            6 | 7 => Pair { lazy: last.lazy.cast::<f32>().powi(2).sqrt().cast(), naive: last.naive.map(i64::abs) },
            _ => self.binary(last),
        };
        if next.naive.items.iter().any(|item| item.abs() > 100) {
            next = Pair { lazy: (next.lazy.cast::<i32>() % 23).cast(), naive: next.naive.map(|item| item % 23) };
        }
        self.made.push(next);
    }

    /// The arrays that are made from `first`, which are the same each time.
    fn grown<'b>(&self, first: Pair<'b, T>, seed: u64) -> Vec<Pair<'b, T>>
    where
        'a: 'b,
    {
        let mut generator =
            Generator { random: self.random.clone(), storage: self.storage, numbers: self.numbers, made: vec![first] };
        (0..1 + seed % 9).for_each(|_| generator.step());
        generator.made
    }
}

fn check<T: Signed + PartialEq + Debug>(seed: u64, numbers: &[i64], storage: &[T]) {
    let mut generator = Generator { random: Rng::with_seed(seed), storage, numbers, made: Vec::new() };
    let (shape, mut random) = (generator.shape(), generator.random.fork());
    let first = generator.leaf(&shape);
    let mut updated = first.naive.typed::<T>();
    let made = generator.grown(first.clone(), seed);
    let (last, other) = (&made[made.len() - 1], random.choice(&made).unwrap());
    let scheduler = |nest: &LoopNest| random_schedule(&mut Rng::with_seed(seed), nest.shape().len());
    assert_eq!(last.lazy.eval().unwrap(), last.naive.typed(), "seed {seed}\n{}", last.lazy.plan().unwrap());
    let both = together((&last.lazy, &other.lazy)).schedule(scheduler);
    assert_eq!(
        both.eval().unwrap(),
        (last.naive.typed(), other.naive.typed()),
        "seed {seed}\n{}",
        both.plan().unwrap()
    );
    let both_on_gpu = together((&last.lazy, &other.lazy)).on(device());
    assert_eq!(both_on_gpu.eval().unwrap(), (last.naive.typed(), other.naive.typed()), "seed {seed}, on the GPU");

    let mut reversed = Array::<T>::zeros(Vec::from_iter(last.naive.shape.iter().rev().copied())).unwrap();
    last.lazy.eval_into(reversed.view_mut().transpose()).unwrap();
    assert_eq!(reversed.transpose().eval().unwrap(), last.naive.typed(), "seed {seed}, into a transposed view");

    // The same expression in place, where its first array is the target.
    let place = made.iter().rposition(|pair| pair.naive.shape == shape).unwrap();
    let update = updated
        .update(|old| generator.grown(Pair { lazy: old, naive: first.naive.clone() }, seed)[place].lazy.clone())
        .schedule(scheduler);
    let plan = update.plan().unwrap();
    update.eval().unwrap();
    drop(update);
    assert_eq!(updated, made[place].naive.typed(), "seed {seed}, in place\n{plan}");

    let mut updated = DeviceArray::new(device(), &first.naive.typed::<T>()).unwrap();
    let new = |old| generator.grown(Pair { lazy: old, naive: first.naive.clone() }, seed)[place].lazy.clone();
    updated.update(new).on(device()).eval().unwrap();
    assert_eq!(updated.to_host().unwrap(), made[place].naive.typed(), "seed {seed}, in place on the GPU");
}

#[test]
fn random_expressions_match_plain_loops() {
    let mut random = Rng::with_seed(1);
    let numbers = Naive::new(&[20 * MOST_ELEMENTS], |_| random.i64(-9..10));
    let (singles, doubles, ints) = (numbers.typed::<f32>(), numbers.typed::<f64>(), numbers.typed::<i32>());
    in_pool(3, || {
        for seed in seeds(150) {
            match seed % 4 {
                0 => check(seed, &numbers.items, &singles),
                1 => check(seed, &numbers.items, &ints),
                _ => check(seed, &numbers.items, &doubles),
            }
        }
    });
}
