//! Several contexts at once, and contexts on other threads, in futures and under panics.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Mutex;
use std::task::{Poll, Waker};

use overdub::Call;
use overdub::prelude::*;

use super::{Log, SinToCos, refusal, wave};
use crate::support::allocations;

thread_local!(static ORDER: RefCell<String> = RefCell::new(String::with_capacity(1000)));

struct Letter(char);

#[overdub::context]
impl Letter {
    #[before(<u32 as std::ops::Mul>::mul)]
    fn before(&self, _: &Call) {
        ORDER.with_borrow_mut(|order| order.push(self.0.to_ascii_uppercase()));
    }

    #[after(<u32 as std::ops::Mul>::mul)]
    fn after(&self, _: &Call) {
        ORDER.with_borrow_mut(|order| order.push(self.0));
    }
}

#[overdub(Letter)]
fn squares(count: u32) -> u32 {
    let mut total = 0;
    for i in 1..=count {
        total += i * i;
    }
    total
}

#[test]
fn all_contexts_apply_in_order_and_nothing_is_allocated() {
    let order = |body: &dyn Fn() -> u32| {
        body();
        ORDER.with_borrow_mut(String::clear);
        assert_eq!(allocations::during(|| assert_eq!(body(), 5)), 0);
        ORDER.with_borrow(String::clone)
    };
    assert_eq!(allocations::during(|| drop(std::hint::black_box(Box::new(1)))), 1);
    assert_eq!(order(&|| Letter('a').run(|| squares(2))), "AaAa");
    assert_eq!(order(&|| Letter('a').run(|| Letter('b').run(|| squares(2)))), "ABbaABba");
    assert_eq!(order(&|| Letter('a').run(|| Letter('b').run(|| Letter('c').run(|| squares(2))))), "ABCcbaABCcba");
    assert_eq!(order(&|| Letter('a').run(|| overdub::outside(|| Letter('b').run(|| squares(2))))), "BbBb");
}

#[test]
fn the_innermost_replacement_wins_and_its_original_is_the_next_one() {
    struct Twice;
    #[overdub::context]
    impl Twice {
        #[replace(f64::sin)]
        fn sin(x: f64, original: fn(f64) -> f64) -> f64 {
            2.0 * original(x) + 0.5
        }
    }
    let mut log = Log::default();
    assert_eq!(log.run(|| SinToCos::default().run(|| Twice.run(|| wave(0.0)))), 3.5);
    assert_eq!(log.0[2], "1 sin(0.0) = 2.5");
    assert_eq!(Twice.run(|| SinToCos::default().run(|| wave(0.0))), 2.0);
    assert_eq!(Twice.run(|| Twice.run(|| wave(0.0))), 2.5);
}

#[test]
fn a_hook_runs_outside_its_own_context_and_inside_the_others() {
    struct Curious(u32);
    #[overdub::context]
    impl Curious {
        #[before]
        fn look(&mut self, _: &Call) {
            self.0 += wave(0.0) as u32;
        }
    }
    #[overdub(Curious)]
    fn nothing() {}
    let mut curious = Curious(0);
    curious.run(nothing);
    assert_eq!(curious.0, 1);
    SinToCos::default().run(|| curious.run(nothing));
    curious.run(|| SinToCos::default().run(nothing));
    assert_eq!(curious.0, 5);
}

#[test]
fn a_panic_restores_the_thread_and_the_context() {
    #[overdub(SinToCos)]
    fn fail(x: f64) -> f64 {
        panic!("{}", x.sin())
    }
    let (mut log, mut context) = (Log::default(), SinToCos::default());
    assert_eq!(refusal(|| context.run(|| fail(0.0))), "1");
    log.run(|| {
        assert_eq!(refusal(|| context.run(|| fail(0.0))), "1");
        assert_eq!(wave(0.0), 1.0);
    });
    assert_eq!((context.calls, log.0.last().unwrap().as_str(), wave(0.0)), (2, "0 wave(0.0) = 1.0", 1.0));

    struct Fails(bool);
    #[overdub::context]
    impl Fails {
        #[before]
        fn once(&mut self, _: &Call) {
            assert!(std::mem::replace(&mut self.0, true), "in a hook");
        }
    }
    let mut context = SinToCos::default();
    context.run(|| Fails(false).run(|| assert_eq!((refusal(|| wave(0.0)), wave(0.0)), ("in a hook".into(), 2.0))));
}

#[test]
fn a_closure_that_outlives_its_function_follows_the_context_of_its_caller() {
    #[overdub(SinToCos)]
    fn later() -> Box<dyn Fn(f64) -> f64 + Send> {
        Box::new(|x| x.sin())
    }
    let (mut context, mut other) = (SinToCos::default(), SinToCos::default());
    let closure = context.run(later);
    assert_eq!((closure(0.0), other.run(|| closure(0.0)), Log::ends(|| closure(0.0)).len()), (0.0, 1.0, 1));
    assert_eq!((context.calls, other.calls), (0, 1));
}

#[test]
fn a_thread_has_a_context_only_if_it_is_handed_one() {
    let (mut lent, shared) = (SinToCos::default(), Mutex::new(SinToCos::default()));
    std::thread::scope(|scope| {
        assert_eq!(scope.spawn(|| lent.run(|| wave(0.0))).join().unwrap(), 2.0);
        for _ in 0..4 {
            scope.spawn(|| Context::run_shared(&shared, || (0..100).for_each(|_| assert_eq!(wave(0.0), 2.0))));
        }
    });
    assert_eq!((lent.calls, shared.into_inner().unwrap().calls), (1, 400));
}

#[test]
fn a_future_has_its_context_for_each_poll_and_not_between_them() {
    #[overdub(SinToCos)]
    async fn slow(x: f64) -> f64 {
        let mut is_ready = false;
        let pause =
            std::future::poll_fn(
                |_| if std::mem::replace(&mut is_ready, true) { Poll::Ready(x) } else { Poll::Pending },
            );
        x.sin() + pause.await.sin()
    }
    let mut context = SinToCos::default();
    {
        let mut future = pin!(context.run_async(slow(0.0)));
        let mut poll = move || future.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop()));
        assert_eq!((poll(), wave(0.0)), (Poll::Pending, 1.0));
        assert_eq!(std::thread::scope(|scope| scope.spawn(poll).join().unwrap()), Poll::Ready(2.0));
    }
    assert_eq!(context.calls, 2);
}
