//! Loops that go round a short slice, as striped reductions do.

use overdub::ir::{Access, Builder, Expr, Literal, Module, Scalar, Type};
use overdub::{Math, Program, overdub, reflect};

use crate::support::backends::{Backends, Input, assorted_slice, mutable, shared};
use crate::support::values::assorted;

/// `for i in start..end { body(x[i], the two rings, i & (len - 1), i) }`
fn ringed(
    types: [Scalar; 3],
    len: i128,
    body: impl for<'a> Fn(Expr<'a>, [Expr<'a>; 2], Expr<'a>, Expr<'a>),
) -> Backends {
    let views = types.map(|ty| Type::view(ty, Access::Mutable));
    let ir = Builder::new("ringed", views.into_iter().chain([Scalar::U64.into(), Scalar::U64.into()]));
    ir.for_range(ir.param(3), ir.param(4), &[], |i, _| {
        body(ir.param(0).load(i), [ir.param(1), ir.param(2)], i & (len - 1), i);
        []
    });
    Backends::new(&Program::new(Module::new(ir.finish([]))).unwrap(), Math::Accurate)
}

/// Checks ranges with every kind of start and tail, and that vector code runs at least their whole turns.
#[track_caller]
fn runs_every_range(backends: &Backends, x: &Input, rings: [Scalar; 2], len: usize) {
    let [first, second] = rings.map(|ty| assorted_slice(ty, len, true));
    let counts = [0, len - 1, len, len + 1, 2 * len - 1, 2 * len, 2 * len + 5];
    for (start, count) in [0, 1, len - 1, len].into_iter().flat_map(|start| counts.map(|count| (start, count))) {
        let inputs = [x.clone(), first.clone(), second.clone(), start.into(), (start + count).into()];
        let (outcome, passes) = backends.agree_and_count(&inputs);
        assert!(outcome.results.is_ok());
        assert!((count - count % len..=count).contains(&(passes as usize)), "{passes} of {count} from {start}");
    }
}

#[test]
fn sums_keep_the_order_of_each_stripe() {
    for (ty, len) in [(Scalar::F64, 16), (Scalar::F32, 32), (Scalar::F32, 16), (Scalar::F64, 64)] {
        let backends = ringed([ty; 3], len as i128, |x, [sums, squares], k, _| {
            sums.store(k, sums.load(k) + x);
            squares.store(k, x.mul_add(x, squares.load(k)));
        });
        runs_every_range(&backends, &assorted_slice(ty, 3 * len + 5, true), [ty; 2], len);
    }
}

#[test]
fn a_maximum_keeps_its_index_and_its_nan() {
    for (ty, len) in [(Scalar::F64, 16), (Scalar::F32, 32)] {
        let backends = ringed([ty, ty, Scalar::U64], len as i128, |x, [best, places], k, i| {
            let old = best.load(k);
            let takes = x.gt(old) | (x.ne(x) & old.eq(old));
            best.store(k, takes.select(x, old));
            places.store(k, takes.select(i, places.load(k)));
        });
        let mut items = assorted(ty, 3 * len + 5);
        items[len + 3] = Literal::from_float(ty, f64::NAN);
        runs_every_range(&backends, &Input::Slice { element: ty, items, is_mutable: true }, [ty, Scalar::U64], len);
    }
}

#[test]
fn rings_of_every_size_of_element_can_trade_places() {
    for ty in [Scalar::Bool, Scalar::I8, Scalar::U16, Scalar::I32, Scalar::U64] {
        let backends = ringed([ty; 3], 16, |x, [left, right], k, _| {
            let (a, b) = (left.load(k), right.load(k));
            left.store(k, b.lt(x).select(b ^ x, b));
            right.store(k, a);
        });
        runs_every_range(&backends, &assorted_slice(ty, 53, true), [ty; 2], 16);
    }
}

#[test]
fn a_long_body_runs_in_groups() {
    let backends = ringed([Scalar::F32, Scalar::F32, Scalar::F64], 32, |x, [narrow, wide], k, _| {
        let parts: Vec<_> = (1..20).map(|part| x * f64::from(part) + narrow.load(k)).collect();
        let first = parts.iter().fold(x, |sum, &part| sum + part);
        narrow.store(k, parts.iter().fold(first, |sum, &part| sum * 0.25 + part) * 0.001);
        wide.store(k, wide.load(k) + x.cast(Scalar::F64));
    });
    runs_every_range(&backends, &assorted_slice(Scalar::F32, 101, true), [Scalar::F32, Scalar::F64], 32);
}

#[overdub]
fn logged_sum(x: &[f64], y: &mut [f64], ring: &mut [f64], shift: usize) -> usize {
    let mut positive = 0;
    for i in 0..x.len() {
        let k = i.wrapping_add(shift) % 16;
        y[i] = ring[k];
        ring[k] += x[i].sin();
        if x[i] == 9.0 {
            println!("{i}: {}", ring[k]);
        }
        assert!(x[i] != 8.0);
        positive += usize::from(ring[k] > 0.0);
    }
    positive
}

#[test]
fn exits_leave_the_ring_exact() {
    let backends = Backends::new(&reflect(logged_sum).unwrap(), Math::Accurate);
    for (place, special) in [0, 15, 16, 37, 90, 99].into_iter().flat_map(|at| [(at, 9.0), (at, 8.0), (at, 1e300)]) {
        let x: Vec<f64> = (0..100).map(|i| if i == place { special } else { f64::from(i % 13) / 3.0 - 2.0 }).collect();
        for shift in [0, 5, usize::MAX] {
            let inputs = [shared(&x), mutable(&x), mutable(&[0.5; 16]), shift.into()];
            let (outcome, passes) = backends.agree_and_count(&inputs);
            assert_eq!(outcome.results.is_err(), special == 8.0);
            assert!(passes >= if special == 8.0 { place as u64 } else { 60 }, "{passes} with {special} at {place}");
        }
    }
}

#[test]
fn a_ring_that_is_short_or_overlaps_is_left_to_scalar_code() {
    #[overdub]
    fn fold_into(x: &mut [f64], from: usize) {
        for i in 0..64 {
            let term = x[i];
            x[from..][i & 15] += term;
        }
    }
    let backends = Backends::new(&reflect(fold_into).unwrap(), Math::Accurate);
    // From 0, the terms are apart from the ring once scalar code has done its second turn.
    for (from, succeeds, passes) in [(64_usize, true, 64), (63, true, 0), (0, true, 32), (65, false, 0)] {
        let (outcome, counted) = backends.agree_and_count(&[assorted_slice(Scalar::F64, 80, true), from.into()]);
        assert_eq!((outcome.results.is_ok(), counted), (succeeds, passes), "from {from}");
    }
}
