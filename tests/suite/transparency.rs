//! The attribute changes nothing that a function does, with no context, under one that replaces something else, or under
//! one that looks at everything.

use std::cell::RefCell;
use std::fmt::Debug;

use overdub::prelude::*;

struct Elsewhere;

#[overdub::context]
impl Elsewhere {
    #[replace(f32::tanh)]
    fn tanh(x: f32) -> f32 {
        x
    }
}

fn both_ways<T: PartialEq + Debug>(expected: T, run: impl Fn() -> T) {
    assert_eq!(run(), expected);
    assert_eq!(Elsewhere.run(&run), expected);
    assert_eq!(overdub::contexts::Tracer::new().run(run), expected);
}

struct Noisy<'a>(u8, &'a RefCell<Vec<u8>>);

impl Noisy<'_> {
    fn exp(&self) -> &Self {
        self
    }
}

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.1.borrow_mut().push(self.0);
    }
}

#[test]
fn drops_keep_their_order() {
    macro_rules! define {
        ($name:ident $(#[$attribute:meta])?) => {
            $(#[$attribute])?
            fn $name(a: Noisy<'_>, _b: Noisy<'_>) -> u8 {
                let _local = Noisy(3, a.1);
                let first = Noisy(4, a.1).exp().0 + Noisy(5, a.1).0;
                first + Noisy(6, a.1).exp().0
            }
        };
    }
    define!(plain);
    define!(annotated #[overdub]);
    let order = |function: fn(Noisy<'_>, Noisy<'_>) -> u8| {
        let log = RefCell::default();
        (function(Noisy(1, &log), Noisy(2, &log)), log.take())
    };
    both_ways(order(plain), || order(annotated));
}

#[test]
fn macro_fragments_keep_their_precedence() {
    macro_rules! define {
        ($sum:expr, $negative:literal) => {
            #[overdub]
            fn fragments() -> (i32, String) {
                ($sum * 2 + $negative.abs(), format!("{} {}", $sum * 2, stringify!($sum)))
            }
        };
    }
    define!(1 + 2, -10_i32);
    both_ways((16, "6 1 + 2".into()), fragments);
}

#[test]
fn macro_fragments_keep_their_meaning_everywhere() {
    #[derive(PartialEq)]
    struct Pair {
        a: i32,
    }
    macro_rules! literal {
        (k = $value:literal) => {
            $value
        };
    }
    macro_rules! define {
        ($sum:expr, $low:literal, $jump:expr, $pair:expr) => {
            #[overdub]
            impl Pair {
                const SIX: i32 = $sum * 3;

                #[allow(unreachable_code, clippy::all)]
                fn check(&self, flag: bool) -> bool {
                    if *self == $pair && matches!(self.a, $low..=5) && literal!(k = $low) < 0 {
                        flag && $jump || true
                    } else {
                        false
                    }
                }
            }
        };
    }
    define!(1 + 1, -5, return false, Pair { a: 1 });
    both_ways((6, true, false), || (Pair::SIX, Pair { a: 1 }.check(false), Pair { a: 1 }.check(true)));
}

#[test]
fn names_and_coercions_that_the_expansion_could_trip_over() {
    const TABLE: &[f64; 2] = &[1.0, 3.0];
    fn apply(function: fn(f64) -> f64, x: &[f64]) -> f64 {
        function(x[0] + x[1])
    }
    #[overdub]
    fn scale(scale: f64) -> f64 {
        scale * apply(f64::sqrt, TABLE)
    }
    struct Source(f64);
    trait Start {
        #[overdub]
        fn start() -> f64 {
            1.0
        }
    }
    impl Start for Source {}
    impl Source {
        // Neither of these fools the search for the enclosing block: '}' "
        const BRACES: (char, &'static str) = ('}', r#"}" }"#);

        #[overdub]
        fn new() -> Source {
            Source(Source::start() + Source::BRACES.1.len() as f64)
        }

        fn exp(&mut self) -> f64 {
            self.0 += 1.0;
            self.0
        }
    }
    #[overdub]
    impl Drop for Source {
        fn drop(&mut self) {}
    }
    #[overdub]
    fn draw(sources: &mut [Source]) -> f64 {
        sources[0].exp()
    }
    both_ways((6.0, 6.0), || (scale(3.0), draw(&mut [Source::new()])));
}

#[test]
fn an_inner_static_stays_one() {
    #[overdub]
    fn count(x: f64) -> f64 {
        use std::sync::atomic::AtomicU8;
        #[allow(clippy::declare_interior_mutable_const)]
        const CALLS: &AtomicU8 = {
            static COUNT: AtomicU8 = AtomicU8::new(0);
            &COUNT
        };
        f64::from(CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed)) + x.exp()
    }
    assert_eq!([count(0.0), Elsewhere.run(|| count(0.0)), count(0.0)], [1.0, 2.0, 3.0]);
}

#[test]
fn borrowed_opaque_and_async_results() {
    #[overdub]
    fn last(v: &mut [f64]) -> &mut f64 {
        let n = v.len().pow(1);
        &mut v[n - 1]
    }
    #[overdub]
    fn scaler(k: f64) -> impl Fn(f64) -> f64 {
        move |x| k * x.sqrt()
    }
    #[overdub]
    async fn later(x: f64) -> f64 {
        x.powi(std::future::ready(2).await)
    }
    fn poll(future: impl Future<Output = f64> + Send) -> std::task::Poll<f64> {
        std::pin::pin!(future).poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
    }
    both_ways((2.0, 6.0, 9.0.into()), || (*last(&mut [1.0, 2.0]), scaler(2.0)(9.0), poll(later(3.0))));
}

#[test]
fn methods_trait_impls_and_callers() {
    #[derive(Debug, PartialEq)]
    struct Metres(f64);
    #[overdub]
    impl Metres {
        fn new(area: f64) -> Self {
            Self(area.sqrt())
        }

        #[track_caller]
        fn line(&self) -> u32 {
            self.0.sqrt() as u32 + std::panic::Location::caller().line()
        }
    }
    #[overdub]
    impl std::ops::Neg for &'_ Metres {
        type Output = Metres;

        fn neg(self) -> Self::Output {
            Metres(-self.0)
        }
    }
    #[overdub]
    #[track_caller]
    fn line(x: f64) -> u32 {
        x.sqrt() as u32 + std::panic::Location::caller().line()
    }
    both_ways((Metres(-2.0), line!(), line!()), || (-&Metres::new(4.0), Metres(0.0).line(), line(0.0)));
}

/// The expansion raises no lint, and doesn't depend on the prelude or trip over the user's names.
#[deny(warnings, unused, clippy::pedantic)]
#[forbid(unsafe_code, unused_must_use)]
#[rustfmt::skip]
#[no_implicit_prelude]
mod strict {
    #[allow(dead_code)]
    struct Kind;
    pub struct Point {
        pub x: f64,
    }

    #[::overdub::overdub]
    pub fn root(x: &[f64]) -> f64 {
        let mut sum = 0.0;
        for &item in x {
            sum += item.sqrt();
        }
        sum
    }

    #[::overdub::overdub]
    pub fn field(point: &Point) -> f64 { point.x.sqrt() }

    #[::overdub::overdub]
    pub fn one_line(x: f64) -> f64 { x.sqrt() }
}

#[test]
fn strict_modules_build() {
    both_ways(5.0, || strict::root(&[4.0]) * strict::one_line(1.0) + strict::field(&strict::Point { x: 9.0 }));
    assert_eq!(jit(strict::root).unwrap().call(&[4.0, 9.0]).unwrap(), 5.0);
}

#[test]
fn a_type_that_only_integer_fallback_decides_builds() {
    struct Both;
    impl std::ops::Shl<u8> for Both {
        type Output = Both;
        fn shl(self, _: u8) -> Both {
            Both
        }
    }
    impl std::ops::Shl<i32> for Both {
        type Output = std::rc::Rc<i32>;
        fn shl(self, by: i32) -> Self::Output {
            by.into()
        }
    }
    #[overdub]
    fn unused() -> usize {
        let shifted = Both << 1;
        size_of_val(&shifted)
    }
    assert_eq!(unused(), size_of::<usize>());
}

#[test]
fn coercions_survive_the_probes() {
    use std::fmt::Debug;
    struct Outer(f64);
    impl std::ops::Deref for Outer {
        type Target = f64;
        fn deref(&self) -> &f64 {
            &self.0
        }
    }
    fn show(items: &[&dyn Debug], x: &f64) -> String {
        format!("{items:?} {x}")
    }
    #[overdub]
    #[allow(clippy::needless_borrow)]
    fn coerced(formatter: &mut Vec<&dyn Debug>, item: &'static u8) -> String {
        formatter.push(item);
        let text = show(&[&1, &"a"], &Outer(2.0)) + &show(formatter, &&3.0);
        #[allow(clippy::let_and_return)]
        text
    }
    assert_eq!(coerced(&mut Vec::new(), &7), "[1, \"a\"] 2[7] 3");
}

#[test]
fn a_constant_receiver_still_lends_for_ever() {
    #[overdub]
    fn lasting<'a>() -> (std::slice::IterMut<'a, u8>, Option<&'a u8>, &'a [u8]) {
        ([].iter_mut(), Some(1).as_ref(), [2, 1 + 2].as_slice())
    }
    both_ways((0, Some(&1), &[2, 3][..]), || (lasting().0.len(), lasting().1, lasting().2));
}

#[test]
fn a_method_that_its_type_cannot_call_builds() {
    trait Sign {
        fn flipped(&self) -> i8
        where
            Self: std::ops::Neg;
        fn unsigned(&self) -> u8;
    }
    #[overdub]
    impl Sign for u8 {
        fn flipped(&self) -> i8 {
            0
        }

        fn unsigned(&self) -> u8 {
            *self
        }
    }
    impl Sign for i8 {
        fn flipped(&self) -> i8 {
            -self
        }

        fn unsigned(&self) -> u8 {
            self.unsigned_abs()
        }
    }
    both_ways((3, -3), || (3_u8.unsigned(), 3_i8.flipped()));
}

#[test]
fn parameters_with_patterns_are_dropped_in_their_order() {
    macro_rules! define {
        ($name:ident $later:ident $(#[$attribute:meta])?) => {
            $(#[$attribute])?
            fn $name<'a>(a: Noisy<'a>, _: Noisy<'a>, (b, _): (Noisy<'a>, Noisy<'a>), mut c: Noisy<'a>) -> u8 {
                c.0 += a.0 + b.0;
                Noisy(9, a.1).exp().0
            }

            $(#[$attribute])?
            async fn $later(_: Noisy<'_>, (b, _): (Noisy<'_>, Noisy<'_>)) -> u8 {
                b.0 + 1
            }
        };
    }
    define!(plain plain_later);
    define!(annotated annotated_later #[overdub]);
    macro_rules! order {
        ($function:ident, $later:ident) => {{
            let log = RefCell::default();
            let noisy = |number| Noisy(number, &log);
            $function(noisy(1), noisy(2), (noisy(3), noisy(4)), noisy(10));
            let future = std::pin::pin!($later(noisy(5), (noisy(6), noisy(7))));
            log.borrow_mut().push(0);
            let polled = future.poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
            (polled, log.take())
        }};
    }
    both_ways(order!(plain, plain_later), || order!(annotated, annotated_later));
}

#[test]
fn results_that_are_opaque_or_coerced_build() {
    #[overdub]
    fn evens(limit: u8) -> Option<impl Iterator<Item = u8>> {
        Some((0..limit.checked_sub(1)?).filter(|n| n % 2 == 0))
    }
    #[overdub]
    fn shown(is_text: bool) -> Box<dyn std::fmt::Display> {
        if is_text {
            return Box::new("text".to_owned());
        }
        Box::new(1_u8.pow(2))
    }
    both_ways((2, "text1".into()), || (evens(5).unwrap().count(), format!("{}{}", shown(true), shown(false))));
}

#[test]
fn a_tracing_attribute_on_either_side_makes_one_span() {
    use std::sync::atomic::{AtomicU64, Ordering};

    use tracing::span::{Attributes, Id, Record};

    static SPANS: AtomicU64 = AtomicU64::new(0);
    struct Spans;
    impl tracing::Subscriber for Spans {
        fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
            true
        }
        fn new_span(&self, _: &Attributes<'_>) -> Id {
            Id::from_u64(SPANS.fetch_add(1, Ordering::Relaxed) + 1)
        }
        fn record(&self, _: &Id, _: &Record<'_>) {}
        fn record_follows_from(&self, _: &Id, _: &Id) {}
        fn event(&self, _: &tracing::Event<'_>) {}
        fn enter(&self, _: &Id) {}
        fn exit(&self, _: &Id) {}
    }
    #[tracing::instrument]
    #[overdub]
    fn above(x: u8) -> u8 {
        x + 1
    }
    #[overdub]
    #[tracing::instrument]
    fn below((x, _): (u8, u8)) -> u8 {
        x + 1
    }
    both_ways((2, 3, 2), || {
        let results = tracing::subscriber::with_default(Spans, || (above(1), below((2, 0))));
        (results.0, results.1, SPANS.swap(0, Ordering::Relaxed))
    });
}

#[test]
fn operands_are_borrowed_and_captured_as_they_were_written() {
    struct Writer;
    impl Writer {
        fn fill(&self, bytes: &mut [u8], len: usize) {
            bytes[..len].fill(7);
        }
    }
    extern "C" fn foreign(x: u8) -> u8 {
        x
    }
    #[overdub]
    fn all(x: &[f64], bytes: &mut [u8], more: &mut String) -> (f64, String, &'static [usize]) {
        Writer.fill(bytes, bytes.len());
        let mut text = String::new() + more;
        text += more;
        more.clear();
        let either = if x.is_empty() { x.iter().copied().map(f64::abs) } else { x[1..].iter().copied().map(f64::abs) };
        text.extend([" ", " "].into_iter().map(str::trim));
        let powers = x.iter().flat_map(|x| (0..2).map(|i| x.powi(i)));
        (powers.chain(either).sum::<f64>() + f64::from(foreign(bytes[0])), text, &[size_of::<u16>()])
    }
    both_ways((11.0, "aa".into(), &[2][..]), || all(&[2.0, -3.0], &mut [0], &mut "a".into()));
}

#[test]
fn a_compound_assignment_that_is_a_call_finds_its_place_first() {
    use std::num::Wrapping;
    fn step(place: &mut usize) -> Wrapping<u8> {
        *place += 1;
        Wrapping(5)
    }
    #[overdub]
    fn add(place: &mut usize) -> [Wrapping<u8>; 2] {
        let mut items = [Wrapping(0); 2];
        items[*place] += step(place);
        items
    }
    both_ways([Wrapping(5), Wrapping(0)], || add(&mut 0));
}

#[test]
fn a_future_forgets_what_a_method_took() {
    #[overdub]
    async fn count() -> usize {
        let items = vec![std::rc::Rc::new(0)].into_iter();
        let count = items.count();
        std::future::ready(count).await
    }
    fn poll(future: impl Future<Output = usize> + Send) -> std::task::Poll<usize> {
        std::pin::pin!(future).poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
    }
    both_ways(1.into(), || poll(count()));
}
