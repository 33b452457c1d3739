//! The cost of dispatch: with no context, under a named one, and under an unnamed one.

use std::hint::black_box;

use overdub::{Call, Context, overdub};

use crate::{race, repeated};

const LEN: usize = 4096;
const FIB: u32 = 24;
/// How many calls `fib(FIB)` makes.
const FIB_CALLS: usize = 92_735;

#[derive(Default)]
struct Count(u64);

#[overdub::context]
impl Count {
    #[before]
    fn count(&mut self, _: &Call) {
        self.0 += 1;
    }
}

#[derive(Default)]
struct CheapSin(u64);

#[overdub::context]
impl CheapSin {
    #[replace(f64::sin)]
    fn sin(&mut self, x: f64) -> f64 {
        self.0 += 1;
        x - x * x * x / 6.0
    }
}

macro_rules! kernels {
    ($module:ident $(#[$attribute:meta])?) => {
        $(#[$attribute])?
        #[allow(clippy::needless_range_loop, reason = "indexing is what is timed")]
        mod $module {
            #[allow(unused_imports)]
            use super::{CheapSin, Count};

            #[inline(never)]
            pub fn axpy(a: f64, x: &[f64], y: &mut [f64]) {
                for i in 0..x.len() {
                    y[i] += a * x[i];
                }
            }

            #[inline(never)]
            pub fn collatz(mut n: u64) -> u64 {
                let mut steps = 0;
                while n != 1 {
                    n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
                    steps += 1;
                }
                steps
            }

            fn leaf(x: f64) -> f64 {
                x * x + 1.0
            }

            #[inline(never)]
            pub fn leaves(x: &[f64], y: &mut [f64]) {
                for (y, &x) in y.iter_mut().zip(x) {
                    *y = leaf(x);
                }
            }

            #[inline(never)]
            pub fn sines(x: &[f64], y: &mut [f64]) {
                for (y, &x) in y.iter_mut().zip(x) {
                    *y = x.sin() * 2.0;
                }
            }

            pub fn fib(n: u32) -> u64 {
                if n < 3 { 1 } else { fib(n - 1) + fib(n - 2) }
            }
        }
    };
}

kernels!(plain);
kernels!(bare #[overdub]);
kernels!(named #[overdub(Count, CheapSin)]);

/// The same instrumentation as a programmer would write it, with the counter as a parameter.
#[allow(clippy::needless_range_loop, reason = "indexing is what is timed")]
mod by_hand {
    fn counted<T>(count: &mut u64, value: T) -> T {
        *count += 1;
        value
    }

    #[inline(never)]
    pub fn axpy(a: f64, x: &[f64], y: &mut [f64], count: &mut u64) {
        *count += 2;
        for i in 0..x.len() {
            *count += 3;
            y[i] += a * x[i];
            *count += 1;
        }
    }

    #[inline(never)]
    pub fn collatz(mut n: u64, count: &mut u64) -> u64 {
        let mut steps = counted(count, 0);
        while counted(count, n != 1) {
            *count += 3;
            n = if n.is_multiple_of(2) { counted(count, n / 2) } else { counted(count, 3 * n) + counted(count, 1) };
            steps += 1;
        }
        steps
    }

    fn leaf(x: f64, count: &mut u64) -> f64 {
        *count += 3;
        x * x + 1.0
    }

    #[inline(never)]
    pub fn leaves(x: &[f64], y: &mut [f64], count: &mut u64) {
        *count += 3;
        for (y, &x) in y.iter_mut().zip(x) {
            *y = leaf(x, count);
        }
    }

    #[inline(never)]
    pub fn sines(x: &[f64], y: &mut [f64], count: &mut u64) {
        for (y, &x) in y.iter_mut().zip(x) {
            *y = counted(count, x - x * x * x / 6.0) * 2.0;
        }
    }

    pub fn fib(n: u32, count: &mut u64) -> u64 {
        *count += 2;
        if n < 3 {
            return 1;
        }
        let (a, b) = (fib(counted(count, n - 1), count), fib(counted(count, n - 2), count));
        counted(count, a + b)
    }
}

#[inline(never)]
fn empty() {}

pub fn run() -> overdub::Result<()> {
    let x: Vec<f64> = (0..LEN).map(|i| i as f64 / LEN as f64).collect();
    // All write to one place, since the distance between two arrays changes their speed.
    let y = std::cell::RefCell::new(vec![0.0; LEN]);
    let (x, y) = (&x[..], &y);
    macro_rules! kernel {
        ($name:literal, $elements:expr, $times:expr, $context:ident, $function:ident($($argument:expr),*)) => {{
            let mut count = 0;
            black_box(by_hand::$function($(black_box($argument),)* &mut count));
            let mut contexts = [$context::default(), $context::default()];
            black_box(contexts[0].run(|| bare::$function($($argument),*)));
            black_box(contexts[1].run(|| named::$function($($argument),*)));
            assert_eq!(contexts.map(|context| context.0), [count; 2], "{}", $name);
            let no_context = || _ = black_box(bare::$function($(black_box($argument)),*));
            let named = || _ = black_box(named::$function($(black_box($argument)),*));
            let by_hand = || _ = black_box(by_hand::$function($(black_box($argument),)* black_box(&mut 0)));
            let under = |times, run: &dyn Fn()| $context::default().run(|| (0..times).for_each(|_| run()));
            let contenders = vec![
                ("unannotated".into(), repeated($times, || _ = black_box(plain::$function($(black_box($argument)),*)))),
                ("no context".into(), repeated($times, no_context)),
                ("no context, names two".into(), repeated($times, named)),
                ("by hand".into(), repeated($times, by_hand)),
                ("named context".into(), repeated(1, || under($times, &named))),
            ];
            race($name, $elements * $times, contenders);
            let contenders = vec![
                ("empty call".into(), repeated(count as usize, black_box(empty as fn()))),
                ("unnamed context".into(), repeated(1, || under(1, &no_context))),
            ];
            race(concat!($name, ", a hooked site"), count as usize, contenders);
        }};
    }
    kernel!("axpy", LEN, 50, Count, axpy(0.5, x, &mut y.borrow_mut()[..]));
    kernel!("Collatz", 949, 100, Count, collatz(63_728_127));
    kernel!("tiny callee", LEN, 50, Count, leaves(x, &mut y.borrow_mut()[..]));
    kernel!("replaced sin", LEN, 20, CheapSin, sines(x, &mut y.borrow_mut()[..]));
    kernel!("fib", FIB_CALLS, 2, Count, fib(FIB));
    Ok(())
}
