//! The signatures that a program's entry can have. They are few, so that a batch needs no generic code to call them.
#![allow(missing_docs, reason = "the items are only test data")]

use overdub::{Program, Result};

use crate::generate::types::{Mode, Param, Record, Ty, Variant};
use crate::harness::{self, Arguments, Runner};
use crate::inputs::{Sample, Sampler};

#[derive(Clone, Copy, Debug, overdub::Reflect)]
pub struct Point {
    pub tag: u8,
    pub x: i32,
    pub y: f64,
}

#[derive(Clone, Copy, Debug, overdub::Reflect)]
pub enum Shape {
    Empty,
    Dot(i16),
    Span { from: u32, to: i64 },
}

impl Sample for Point {
    fn ty() -> Ty {
        let fields = Variant::named("Point", [("tag", u8::ty()), ("x", i32::ty()), ("y", f64::ty())]);
        Ty::Record(Record { name: "Point".into(), variants: vec![fields] }.into())
    }

    fn sample(sampler: &mut Sampler) -> Self {
        Point { tag: sampler.any(), x: sampler.any(), y: sampler.any() }
    }
}

impl Sample for Shape {
    fn ty() -> Ty {
        let variants = vec![
            Variant::positional("Shape::Empty", []),
            Variant::positional("Shape::Dot", [i16::ty()]),
            Variant::named("Shape::Span", [("from", u32::ty()), ("to", i64::ty())]),
        ];
        Ty::Record(Record { name: "Shape".into(), variants }.into())
    }

    fn sample(sampler: &mut Sampler) -> Self {
        let (from, to) = sampler.any();
        [Shape::Empty, Shape::Dot(sampler.any()), Shape::Span { from, to }][sampler.random.usize(..3)]
    }
}

/// An entry's signature, as the generator sees it.
pub(crate) struct Entry {
    /// The function of this module that checks such an entry.
    pub checker: &'static str,
    pub params: Vec<(&'static str, Param)>,
    pub result: Ty,
}

#[derive(Debug)]
struct Inputs<X, Y, L, S, A, B, C> {
    xs: Vec<X>,
    ys: Vec<Y>,
    list: Vec<L>,
    state: S,
    a: A,
    b: B,
    c: C,
}

impl<X, Y, L, S, A, B, C> Arguments for Inputs<X, Y, L, S, A, B, C>
where
    Self: std::fmt::Debug,
    X: Sample,
    Y: Sample,
    L: Sample,
    S: Sample,
    A: Sample,
    B: Sample,
    C: Sample,
{
    fn sample(sampler: &mut Sampler) -> Self {
        let length = sampler.length();
        let other = if sampler.random.u8(..4) == 0 { sampler.length() } else { length };
        let (xs, ys, list) = (sampler.many(length), sampler.many(other), sampler.any());
        Inputs { xs, ys, list, state: sampler.any(), a: sampler.any(), b: sampler.any(), c: sampler.any() }
    }
}

macro_rules! signatures {
    ($($checker:ident(&[$x:ty], &mut [$y:ty], &mut Vec<$l:ty>, &mut $s:ty, $a:ty, $b:ty, $c:ty) -> $r:ty;)*) => {
        $(
            #[allow(clippy::type_complexity, reason = "each type is written once, in the table")]
            pub fn $checker(
                native: fn(&[$x], &mut [$y], &mut Vec<$l>, &mut $s, $a, $b, $c) -> $r,
                reflect: fn() -> Result<
                    Program<fn(&'static [$x], &'static mut [$y], &'static mut Vec<$l>, &'static mut $s, $a, $b, $c) -> $r>,
                >,
            ) {
                harness::check(reflect, &|runner, inputs: &mut Inputs<$x, $y, $l, $s, $a, $b, $c>| {
                    let Inputs { xs, ys, list, state, a, b, c } = inputs;
                    let result = match runner {
                        Runner::Native => native(xs, ys, list, state, *a, *b, *c),
                        Runner::Interpreter(handle) => handle.call(xs, ys, list, state, *a, *b, *c)?,
                        Runner::Jit(handle) => handle.call(xs, ys, list, state, *a, *b, *c)?,
                        Runner::Sliced(handle) => replayed(handle.call(xs, ys, list, state, *a, *b, *c))?,
                    };
                    Ok(format!("{result:?}"))
                });
            }
        )*

        pub(crate) fn entries() -> Vec<Entry> {
            let params = |types: [Ty; 7]| {
                let modes = [Mode::Shared, Mode::Mutable, Mode::Mutable, Mode::Mutable].into_iter().chain([Mode::Value; 3]);
                let params = modes.zip(types).map(|(mode, ty)| Param { mode, ty });
                ["xs", "ys", "list", "state", "a", "b", "c"].into_iter().zip(params).collect()
            };
            let slice = |element: Ty| Ty::Slice(element.into());
            vec![$(Entry {
                checker: stringify!($checker),
                params: params([
                    slice(<$x>::ty()), slice(<$y>::ty()), <Vec<$l>>::ty(), <$s>::ty(), <$a>::ty(), <$b>::ty(), <$c>::ty(),
                ]),
                result: <$r>::ty(),
            }),*]
        }
    };
}

signatures! {
    integers(&[i32], &mut [i32], &mut Vec<u8>, &mut u64, i32, usize, (i8, u32)) -> i64;
    doubles(&[f64], &mut [f64], &mut Vec<i64>, &mut Point, f64, u32, Option<i32>) -> Option<f64>;
    singles(&[f32], &mut [f32], &mut Vec<u32>, &mut [i16; 3], f32, i8, (bool, char)) -> (f32, u16);
    bytes(&[u8], &mut [u16], &mut Vec<Point>, &mut Shape, u8, i64, [u32; 2]) -> std::result::Result<u32, i8>;
    words(&[i64], &mut [u64], &mut Vec<usize>, &mut Option<i64>, u64, i16, Shape) -> Vec<u64>;
    records(&[Shape], &mut [Point], &mut Vec<(i8, f32)>, &mut (u8, i32), i32, usize, Point) -> Option<Shape>;
}

/// Runs the deferred IO, after the call or after its failure.
fn replayed<R>(outcome: Result<(R, overdub::Callback)>) -> Result<R> {
    match outcome {
        Ok((result, io)) => io.run().map(|()| result),
        Err(mut error) => error.take_io().map_or(Ok(()), overdub::Callback::run).and(Err(error)),
    }
}
