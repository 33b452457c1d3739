//! The functions and types that the notation knows by name.

use crate::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    Sum,
    Product,
    Mean,
    Min,
    Max,
    ArgMin,
    ArgMax,
    Any,
    All,
}

impl Reducer {
    const ALL: [Reducer; 9] = {
        use Reducer::*;
        [Sum, Product, Mean, Min, Max, ArgMin, ArgMax, Any, All]
    };

    pub fn name(self) -> &'static str {
        ["sum", "product", "mean", "min", "max", "argmin", "argmax", "any", "all"][self as usize]
    }
}

/// What an index outside its axis reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Boundary {
    /// The axis wraps around.
    Mod,
    /// The nearest element.
    Clamp,
    /// Zero.
    Pad,
}

const UNARY: &str = "abs sqrt floor ceil trunc round_ties_even exp exp2 exp_m1 ln ln_1p log2 log10 sin cos tan asin \
    acos atan sinh cosh tanh asinh acosh atanh cbrt";
const BINARY: &str = "min max copysign atan2 hypot powf";
const TERNARY: &str = "select mul_add";
const TYPES: &str = "f32 f64 i8 i16 i32 i64 isize u8 u16 u32 u64 usize";

pub fn type_named(name: &str) -> Option<&'static str> {
    TYPES.split_whitespace().find(|&known| known == name)
}

/// The built-in function of this name and count of arguments.
pub fn function(name: &str, arity: usize) -> Option<Kind> {
    let name = match name {
        "log" => "ln",
        "pow" | "powi" => "powf",
        "prod" => "product",
        _ => name,
    };
    let ops = *[UNARY, BINARY, TERNARY].get(arity.checked_sub(1)?)?;
    match (name, arity) {
        ("mod", 1 | 2) => Some(Kind::Boundary(Boundary::Mod)),
        ("clamp", 1 | 2) => Some(Kind::Boundary(Boundary::Clamp)),
        ("pad", 1 | 2) => Some(Kind::Boundary(Boundary::Pad)),
        (_, 1) if let Some(&reducer) = Reducer::ALL.iter().find(|reducer| reducer.name() == name) => {
            Some(Kind::Reduce(reducer))
        }
        _ => ops.split_whitespace().find(|&known| known == name).map(Kind::Op),
    }
}
