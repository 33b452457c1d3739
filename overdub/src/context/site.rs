//! A call of what may be a math function, in native code.
#![allow(missing_docs)]

use overdub_ir::{Argument, Datum, Literal, Overflow};

use super::active;
use crate::reflect::erased;
use crate::reflect::std_functions::FloatFunction;

/// The operands seen so far. One that is no scalar is `None`.
#[derive(Default)]
pub struct Site {
    operands: [Option<Literal>; 2],
    count: usize,
    /// Whether the first operand is a scalar itself, and not a reference to one.
    is_direct: bool,
}

impl Site {
    #[inline]
    pub fn new() -> Site {
        Site::default()
    }

    #[inline]
    pub fn see<T: ?Sized>(&mut self, operand: &T) {
        if let Some(place) = self.operands.get_mut(self.count) {
            *place = erased::literal_behind_references(operand);
            self.is_direct |= self.count == 0 && erased::literal(operand).is_some();
            self.count += 1;
        }
    }

    /// # Safety
    /// `operand` points at a live value, which may be unaligned.
    #[inline]
    pub unsafe fn see_unaligned<T: ?Sized>(&mut self, operand: *const T) {
        macro_rules! read {
            ($($known:ty),*) => {
                $(if typeid::of::<T>() == std::any::TypeId::of::<$known>() {
                    // SAFETY: the value is live, and has this type, which has no `Drop` and is only read.
                    return self.see(&unsafe { operand.cast::<$known>().read_unaligned() });
                })*
            };
        }
        read!(f32, f64, &f32, &f64, &mut f32, &mut f64);
        self.see(&());
    }

    fn replace<R>(&self, function: &FloatFunction, original: R) -> R {
        let Some(replacement) = active::plan().and_then(|plan| plan.replacement(function.id)) else { return original };
        let mut arguments: Vec<_> =
            self.operands.iter().flatten().map(|&operand| Argument::Value(Datum::Scalar(operand))).collect();
        let result = active::call(replacement, &mut arguments).unwrap_or_else(|error| panic!("{error}"));
        erased::result(result).unwrap_or(original)
    }
}

#[inline]
pub fn tap<T>(operand: T, site: &mut Site) -> T {
    site.see(&operand);
    operand
}

#[inline]
pub fn tap_place<'a, T: ?Sized>(operand: &'a T, site: &mut Site) -> &'a T {
    site.see(operand);
    operand
}

/// Whether the running context replaces a math function of this name.
#[inline]
pub fn is_replaced(name: &str) -> bool {
    let replacements = active::plan().map_or(&[][..], |plan| plan.replacements());
    replacements
        .iter()
        .any(|replacement| FloatFunction::with_id(replacement.callee.id).is_some_and(|function| function.name == name))
}

#[inline]
pub fn finish_call<R>(result: R, callee: &impl Sized, site: &Site) -> R {
    match active::plan().and_then(|_| FloatFunction::with_id(erased::identity(callee))) {
        Some(function) => site.replace(function, result),
        None => result,
    }
}

#[inline]
pub fn finish_method<R>(result: R, name: &str, site: &Site) -> R {
    match is_replaced(name).then(|| std_function(name, site, erased::literal(&result)?)).flatten() {
        Some(function) => site.replace(function, result),
        None => result,
    }
}

/// The std function that a method call resolved to. On a reference, a trait's method of the same name would come first,
/// which no type shows, so the call counts as std's only if it gave std's result.
fn std_function(name: &str, site: &Site, result: Literal) -> Option<&'static FloatFunction> {
    let function = FloatFunction::named(name, site.operands[0]?.ty())?;
    if site.is_direct {
        return Some(function);
    }
    let operands: Vec<Literal> = site.operands.iter().flatten().copied().collect();
    let expected = function.op()?.evaluate(&operands, Overflow::Wrap)?.ok()?;
    let (a, b) = (expected.as_float()?, result.as_float()?);
    // rustc may have folded the call with another rounding, and `powi` gathers one for each multiplication.
    let is_close = (a - b).abs() <= 1e-5 * a.abs() + f64::from(f32::MIN_POSITIVE);
    (expected.ty() == result.ty() && (a == b || is_close || (a.is_nan() && b.is_nan()))).then_some(function)
}
