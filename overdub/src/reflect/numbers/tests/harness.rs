//! Runs a method's IR in the interpreter, beside the real method.

use std::cell::Cell;
use std::cmp::Ordering;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use overdub_ir::{Argument, Builder, Datum, Expr, Literal, Math, Module, Output, Overflow, Scalar, interpret, verify};

use crate::reflect::numbers::Outcome;

pub type Emit = for<'ir> fn(&'ir Builder, Scalar, &str, &[Expr<'ir>]) -> Option<Outcome<'ir>>;

/// A result as a list of scalars. A `None` is only its `false`.
pub trait Flat {
    fn flat(self) -> Vec<Literal>;
}

macro_rules! flat {
    ($([$($generics:tt)*] $ty:ty, $value:pat => $parts:expr;)*) => {$(
        impl<$($generics)*> Flat for $ty {
            fn flat(self) -> Vec<Literal> {
                let $value = self;
                $parts
            }
        }
    )*};
    ($($scalar:ident)*) => {
        flat! { $([] $scalar, x => vec![x.into()];)* }
    };
}

flat!(bool char i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);
flat! {
    [] Ordering, order => (order as i8).flat();
    [T: Flat] Option<T>, option => option.map_or(false.flat(), |value| (true, value).flat());
    [A: Flat, B: Flat] (A, B), (a, b) => [a.flat(), b.flat()].concat();
    [A: Flat, B: Flat, C: Flat] (A, B, C), (a, b, c) => (a, (b, c)).flat();
    [const N: usize] [u8; N], bytes => bytes.map(Literal::from).into();
}

pub struct Method {
    pub emit: Emit,
    pub owner: Scalar,
    pub name: &'static str,
    pub params: Vec<Scalar>,
    pub native: fn(&mut dyn Iterator<Item = u64>) -> Vec<Literal>,
}

impl Method {
    /// Compares on edge values and random ones, with variable and with constant operands.
    pub fn check(&self, overflow: Overflow) {
        let mut random = fastrand::Rng::with_seed(1);
        let values: Vec<_> = self.params.iter().map(|&ty| samples(ty, &mut random)).collect();
        let limit = if std::env::var_os("OVERDUB_EXHAUSTIVE").is_some() { 1 << 16 } else { 1 << 8 };
        let count = values.iter().fold(1_usize, |count, values| count.saturating_mul(values.len()));
        let rows: Vec<Vec<Literal>> = if count <= limit || values.len() == 1 {
            let digit = |rest: &mut usize, values: &Vec<_>| {
                Some(values[std::mem::replace(rest, *rest / values.len()) % values.len()])
            };
            (0..count).map(|row| values.iter().scan(row, digit).collect()).collect()
        } else {
            // The most telling values come first in each list.
            let mut pick = |values: &Vec<Literal>, reach: usize| values[random.usize(..reach.min(values.len()))];
            (0..limit)
                .map(|row| values.iter().map(|values| pick(values, [5, 24, usize::MAX][row % 3])).collect())
                .collect()
        };
        let general = self.build(overflow, None);
        for (index, row) in rows.iter().enumerate() {
            let expected = catch(|| (self.native)(&mut row.iter().map(|operand| operand.bits())));
            let special = (index % 16 == 0 && row.len() > 1).then(|| self.build(overflow, Some(row)));
            for module in [Some(&general), special.as_ref()].into_iter().flatten() {
                let (owner, name, actual) = (self.owner, self.name, run(module, row));
                // Rust leaves open which zero these return.
                let is_open = ["min", "max"].contains(&name) && row.iter().all(|x| x.as_float() == Some(0.0));
                assert!(
                    is_open || canonical(&actual) == canonical(&expected),
                    "{owner}::{name}{row:?} under {overflow:?} gives {actual:?}, not {expected:?}"
                );
            }
        }
    }

    /// With `constants`, every operand but the first is one of those.
    fn build(&self, overflow: Overflow, constants: Option<&[Literal]>) -> (Module, bool) {
        let ir = Builder::new("method", self.params.iter().map(|&ty| ty.into()));
        ir.set_overflow(overflow);
        let operand =
            |index| constants.filter(|_| index > 0).map_or(ir.param(index), |row| ir.emit_literal(row[index]));
        let operands: Vec<_> = (0..self.params.len()).map(operand).collect();
        let outcome = (self.emit)(&ir, self.owner, self.name, &operands);
        let (results, is_option) = match outcome.unwrap_or_else(|| panic!("{}::{} has no IR", self.owner, self.name)) {
            Outcome::Scalar(result) | Outcome::Ordering(result) => (vec![result], false),
            Outcome::Tuple(results) | Outcome::Array(results) => (results, false),
            Outcome::Option { is_some, value } | Outcome::PartialOrdering { is_some, order: value } => {
                (vec![is_some, value], true)
            }
        };
        assert_eq!(ir.set_overflow(overflow), overflow);
        let results: Vec<_> = results.into_iter().map(Expr::id).collect();
        let module = Module::new(ir.finish(results));
        verify(&module).unwrap();
        (module, is_option)
    }
}

fn run((module, is_option): &(Module, bool), row: &[Literal]) -> Result<Vec<Literal>, String> {
    let mut arguments: Vec<_> = row.iter().map(|&operand| Argument::Value(Datum::Scalar(operand))).collect();
    let results = interpret(module, Math::Std, &mut arguments, &mut Output::Standard);
    let scalar = |datum| if let Datum::Scalar(literal) = datum { literal } else { panic!("{datum:?} is no scalar") };
    let mut results: Vec<_> = results.map_err(|error| error.message().to_owned())?.into_iter().map(scalar).collect();
    if *is_option && results[0] == false.into() {
        results.truncate(1);
    }
    Ok(results)
}

/// Makes all NaNs of a type equal.
fn canonical(outcome: &Result<Vec<Literal>, String>) -> Result<Vec<Literal>, &String> {
    let settle =
        |&x: &Literal| if x.as_float().is_some_and(f64::is_nan) { Literal::from_float(x.ty(), f64::NAN) } else { x };
    outcome.as_ref().map(|results| results.iter().map(settle).collect())
}

/// The result of `call`, or the message of its panic, which is not printed.
pub fn catch<R>(call: impl FnOnce() -> R) -> Result<R, String> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let default = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_EXPECTED.get() {
                default(info);
            }
        }));
    });
    IS_EXPECTED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(call));
    IS_EXPECTED.set(false);
    result.map_err(|payload| {
        payload
            .downcast::<String>()
            .map_or_else(|payload| payload.downcast::<&str>().unwrap().to_string(), |text| *text)
    })
}

fn samples(ty: Scalar, random: &mut fastrand::Rng) -> Vec<Literal> {
    let mut values: Vec<Literal> = if ty.is_float() {
        let (tiny, least_normal, greatest) = match ty {
            Scalar::F32 => (f32::from_bits(1).into(), f32::MIN_POSITIVE.into(), f32::MAX.into()),
            _ => (f64::from_bits(1), f64::MIN_POSITIVE, f64::MAX),
        };
        let edges = [0.0, f64::NAN, 1.0, f64::INFINITY, greatest, tiny, least_normal, 0.5, 2.5, 3.0, 0.1, 1.5];
        let halves = [0.5_f64.next_down(), 0.5_f32.next_down().into(), 8388607.5, 4503599627370495.5];
        let limits = [7, 8, 15, 16, 31, 32, 63, 64].map(|bits| 2_f64.powi(bits));
        let near_limits = limits.into_iter().flat_map(|limit| [limit - 0.5, limit, limit + 0.5, limit + 1.0]);
        let sizes = edges.into_iter().chain(halves).chain(near_limits).chain((0..20).map(|_| random.f64() * 10.0));
        sizes.flat_map(|size| [size, -size]).map(|value| Literal::from_float(ty, value)).collect()
    } else {
        let ((min, max), bits) = (if ty.is_int() { ty.int_range() } else { (0, 0x10_ffff) }, i128::from(ty.bits()));
        let edges =
            [0, -1, min, max, 1, 2, -2, 3, min + 1, max - 1, max / 2, max / 2 + 1, 7, 8, 10, 16, 32, 36, 37, 64];
        let others = [bits - 1, max.isqrt(), max.isqrt() + 1, 0xd7ff, 0xd800, 0xdfff, 0xe000, 0x10_ffff, 0x11_0000];
        let powers = (0..ty.bits()).map(|bit| 1 << bit).chain((1..20).map(|digits| 10_i128.pow(digits)));
        let squares = [0, 1, 12345].map(|below| (max.isqrt() - below).pow(2));
        let near = powers.chain(squares).flat_map(|value| [value - 1, value, value + 1]);
        let small = if ty.bits() == 8 || ty == Scalar::Char { 0..256 } else { 0..40 };
        edges.into_iter().chain(others).chain(near).chain(small).map(|value| Literal::from_int(ty, value)).collect()
    };
    values.extend((0..40).map(|_| Literal::from_bits(ty, random.u64(..) >> random.u32(..8))));
    let mut seen = std::collections::HashSet::new();
    values.retain(|&value| seen.insert(value));
    values
}
