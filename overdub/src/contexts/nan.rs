use std::fmt;

use crate::{Call, CallLocation, Value};

/// Finds the first call that makes a NaN from operands that are none.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn slope(rise: f64, run: f64) -> f64 {
///     (rise / run).abs() + 1.0
/// }
///
/// let mut finder = overdub::contexts::NanFinder::new();
/// finder.run(|| slope(0.0, 0.0));
/// let nan = finder.first().unwrap();
/// assert_eq!((nan.name, &nan.operands[..]), ("div", &["0.0", "0.0"].map(String::from)[..]));
/// ```
#[derive(Debug, Default)]
pub struct NanFinder {
    first: Option<Nan>,
}

/// A call that made a NaN. `Display` shows it with its location.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Nan {
    /// As [`Call::name`].
    pub name: &'static str,
    /// As [`Call::location`].
    pub location: CallLocation,
    /// Each operand, as [`Value`] shows it.
    pub operands: Vec<String>,
}

fn is_nan(value: &Value) -> bool {
    value.get::<f64>().is_some_and(|x| x.is_nan()) || value.get::<f32>().is_some_and(|x| x.is_nan())
}

#[crate::context]
impl NanFinder {
    #[after]
    fn check(&mut self, call: &Call<'_>) {
        // An element that is a NaN was made elsewhere.
        let is_made = call.kind() != crate::CallKind::Index && call.result().is_some_and(is_nan);
        if self.first.is_none() && is_made && !call.arguments().iter().any(is_nan) {
            let operands = call.arguments().iter().map(|operand| format!("{operand:?}")).collect();
            self.first = Some(Nan { name: call.name(), location: call.location(), operands });
        }
    }
}

impl NanFinder {
    /// A finder that has seen nothing.
    pub fn new() -> NanFinder {
        NanFinder::default()
    }

    /// The call that made the first NaN.
    pub fn first(&self) -> Option<&Nan> {
        self.first.as_ref()
    }
}

impl fmt::Display for Nan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}({}) is NaN", self.location, self.name, self.operands.join(", "))
    }
}
