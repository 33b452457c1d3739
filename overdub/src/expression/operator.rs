//! The operators: a table of those that are built in, and a registry of users' own.

use std::any::TypeId;
use std::collections::HashMap;
use std::fmt;
use std::sync::{LazyLock, OnceLock};

use overdub_ir::{Error, ErrorKind, Expr, Module, Result, Scalar, ScalarOp};

use super::lex::is_name;
use super::meaning::{BothTypes, Meaning};
use super::mismatch;
use crate::Func;
use crate::reflect::registry::{Callee, module_of};

/// The most pairs of a name and a function that a process can make operators of.
const MAX_CUSTOM: usize = 4096;
pub(super) const MAX_ARITY: usize = 255;

macro_rules! operators {
    (
        ops { $($(#[$doc:meta])* $variant:ident $op:ident $names:literal;)* }
        formulas { $($(#[$formula_doc:meta])* $formula:ident $formula_names:literal $define:expr;)* }
    ) => {
        /// A function that a node applies to its children. The built-in ones have the bits that compiled functions have
        /// under [`Math::Accurate`](crate::Math::Accurate). `Display` gives the name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Operator {
            $($(#[$doc])* $variant,)*
            $($(#[$formula_doc])* $formula,)*
            /// One from [`Operator::custom`].
            Custom(CustomOperator),
        }

        enum Code {
            $($variant,)*
            $($formula,)*
        }

        impl Operator {
            /// Every operator but users' own.
            pub const BUILT_IN: &[Operator] = &[$(Operator::$variant,)* $(Operator::$formula,)*];

            /// The spellings of each of those, the usual one first.
            const NAMES: &[&str] = &[$($names,)* $($formula_names,)*];

            #[inline]
            pub(super) fn code(self) -> u16 {
                match self {
                    $(Operator::$variant => Code::$variant as u16,)*
                    $(Operator::$formula => Code::$formula as u16,)*
                    Operator::Custom(CustomOperator(number)) => Operator::BUILT_IN.len() as u16 + number,
                }
            }

            /// The op of the IR that it is, if it is just one.
            pub(super) fn op(self) -> Option<ScalarOp> {
                match self {
                    $(Operator::$variant => Some(ScalarOp::$op),)*
                    _ => None,
                }
            }

            /// The IR of a built-in operator.
            pub(super) fn emit<'ir>(self, operands: &[Expr<'ir>]) -> Expr<'ir> {
                let define: fn(Expr<'ir>) -> Expr<'ir> = match self {
                    $(Operator::$formula => $define,)*
                    _ => {
                        let values: overdub_ir::Values = operands.iter().map(|operand| operand.id()).collect();
                        let op = self.op().and_then(|op| op.with(&values)).expect("it is built in, and has its operands");
                        return operands[0].builder().emit(op);
                    }
                };
                define(operands[0])
            }
        }
    };
}

operators! {
    ops {
        /// `a + b`
        Add Add "add";
        /// `a - b`
        Sub Sub "sub";
        /// `a * b`
        Mul Mul "mul";
        /// `a / b`
        Div Div "div";
        /// `a % b` or `fmod(a, b)`, which has the sign of `a`.
        Rem Rem "fmod rem";
        /// `a^b`, `a**b` or `pow(a, b)`
        Pow Powf "pow powf power";
        /// `-a`
        Neg Neg "neg";
        /// `abs(a)`
        Abs Abs "abs fabs";
        /// `min(a, b)`, which passes over NaN.
        Min Min "min fmin";
        /// `max(a, b)`, which passes over NaN.
        Max Max "max fmax";
        /// `fma(a, b, c)`: `a * b + c` with one rounding.
        MulAdd MulAdd "fma mul_add";
        /// `sqrt(a)`
        Sqrt Sqrt "sqrt";
        /// `cbrt(a)`
        Cbrt Cbrt "cbrt";
        /// `hypot(a, b)`
        Hypot Hypot "hypot";
        /// `floor(a)`
        Floor Floor "floor";
        /// `ceil(a)`
        Ceil Ceil "ceil";
        /// `trunc(a)`
        Trunc Trunc "trunc";
        /// `exp(a)`
        Exp Exp "exp";
        /// `exp2(a)`
        Exp2 Exp2 "exp2";
        /// `expm1(a)`
        ExpM1 ExpM1 "expm1 exp_m1";
        /// `ln(a)` or `log(a)`
        Ln Ln "ln log";
        /// `log1p(a)`
        Ln1p Ln1p "log1p ln_1p";
        /// `log2(a)`
        Log2 Log2 "log2";
        /// `log10(a)`
        Log10 Log10 "log10";
        /// `sin(a)`
        Sin Sin "sin";
        /// `cos(a)`
        Cos Cos "cos";
        /// `tan(a)`
        Tan Tan "tan";
        /// `asin(a)` or `arcsin(a)`
        Asin Asin "asin arcsin";
        /// `acos(a)` or `arccos(a)`
        Acos Acos "acos arccos";
        /// `atan(a)` or `arctan(a)`
        Atan Atan "atan arctan";
        /// `atan2(y, x)` or `arctan2(y, x)`
        Atan2 Atan2 "atan2 arctan2";
        /// `sinh(a)`
        Sinh Sinh "sinh";
        /// `cosh(a)`
        Cosh Cosh "cosh";
        /// `tanh(a)`
        Tanh Tanh "tanh";
        /// `asinh(a)` or `arcsinh(a)`
        Asinh Asinh "asinh arcsinh arsinh";
        /// `acosh(a)` or `arccosh(a)`
        Acosh Acosh "acosh arccosh arcosh";
        /// `atanh(a)` or `arctanh(a)`
        Atanh Atanh "atanh arctanh artanh";
    }
    formulas {
        /// `square(a)`
        Square "square" |a| a * a;
        /// `sign(a)`: -1 or 1, or `a` itself if that is zero or NaN.
        // The `trunc` changes nothing but the slope at zero.
        Sign "sign sgn" |a| a.gt(0.0).select(a.like(1.0), a.lt(0.0).select(a.like(-1.0), a.trunc()));
        /// `round(a)`, with halves away from zero.
        Round "round" |a| (a - a.trunc()).abs().ge(0.5).select(a.trunc() + a.like(1.0).copysign(a), a.trunc());
    }
}

/// An annotated function with a name, as part of an [`Operator`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CustomOperator(u16);

struct Custom {
    name: String,
    function: TypeId,
    meaning: Meaning,
}

/// It only grows, so a node can hold a small number and reading takes no lock.
static CUSTOM: [OnceLock<Box<Custom>>; MAX_CUSTOM] = [const { OnceLock::new() }; MAX_CUSTOM];

impl CustomOperator {
    #[inline]
    fn get(self) -> &'static Custom {
        CUSTOM[usize::from(self.0)].get().expect("it was registered")
    }

    pub(super) fn ty(self) -> Scalar {
        self.get().meaning.stencil.ty()
    }

    pub(super) fn module(self) -> &'static Module {
        &self.get().meaning.module
    }
}

impl Operator {
    /// An annotated function as an operator that text calls `name`. The same name and function give the same operator.
    ///
    /// Its parameters and its result are all `f32` or all `f64`. Each element of an array or tuple is one operand. It should
    /// have no effects, since it may be called more or less often than the tree suggests. If it fails, evaluation does.
    ///
    /// # Errors
    /// The function has no IR or another signature, or the name is ill-formed or built in.
    pub fn custom<F: Func<S>, S>(name: &str, function: F) -> Result<Operator> {
        Operator::register(name, Callee::of(&function))
    }

    fn register(name: &str, callee: Callee) -> Result<Operator> {
        if !is_name(name) || Operator::built_in(name).is_some() {
            return Err(mismatch(format!("`{name}` can't be the name of a new operator"))
                .with_help("use letters, digits and `_`, with no digit first, and no name that is built in"));
        }
        let mut new = None;
        for (slot, number) in CUSTOM.iter().zip(0..) {
            if slot.get().is_none() && new.is_none() {
                let module = module_of(callee)?;
                if module.entry().signature().params.len() > MAX_ARITY {
                    return Err(mismatch(format!("an operator can have at most {MAX_ARITY} operands")));
                }
                new = Some(Box::new(Custom {
                    name: name.into(),
                    function: callee.id,
                    meaning: Meaning::new(module, None)?,
                }));
            }
            let known = slot.get_or_init(|| new.take().expect("it was made when the slot was seen empty"));
            if known.function == callee.id && known.name == name {
                return Ok(Operator::Custom(CustomOperator(number)));
            }
        }
        Err(Error::new(ErrorKind::Unsupported, format!("a process can have at most {MAX_CUSTOM} custom operators")))
    }

    /// The name that it is printed with. An infix operator can be called by its name too.
    pub fn name(self) -> &'static str {
        match self {
            Operator::Custom(custom) => &custom.get().name,
            _ => self.spellings().next().expect("it has a name"),
        }
    }

    /// The count of its operands.
    pub fn arity(self) -> usize {
        match self {
            Operator::Custom(custom) => custom.module().entry().signature().params.len(),
            _ => self.op().map_or(1, ScalarOp::arity),
        }
    }

    fn spellings(self) -> impl Iterator<Item = &'static str> {
        Operator::NAMES[usize::from(self.code())].split(' ')
    }

    pub(super) fn built_in(name: &str) -> Option<Operator> {
        static BY_NAME: LazyLock<HashMap<&str, Operator>> = LazyLock::new(|| {
            Operator::BUILT_IN
                .iter()
                .flat_map(|&operator| operator.spellings().map(move |name| (name, operator)))
                .collect()
        });
        BY_NAME.get(name).copied()
    }

    #[inline]
    pub(super) fn from_code(code: u16) -> Operator {
        let custom = || Operator::Custom(CustomOperator(code - Operator::BUILT_IN.len() as u16));
        Operator::BUILT_IN.get(usize::from(code)).copied().unwrap_or_else(custom)
    }

    pub(super) fn check_arity(self, count: usize) -> Result<()> {
        self.check_arity_as(self.name(), count)
    }

    /// `name` is the spelling that the user chose.
    pub(super) fn check_arity_as(self, name: &str, count: usize) -> Result<()> {
        match self.arity() {
            arity if arity == count => Ok(()),
            1 => Err(mismatch(format!("`{name}` takes 1 operand, not {count}"))),
            arity => Err(mismatch(format!("`{name}` takes {arity} operands, not {count}"))),
        }
    }

    /// A custom operator has only its own type.
    #[inline]
    pub(super) fn meaning(self, ty: Scalar) -> &'static Meaning {
        const COUNT: usize = Operator::BUILT_IN.len();
        static MEANINGS: [BothTypes; COUNT] = [const { BothTypes::new() }; COUNT];
        match self {
            Operator::Custom(custom) => &custom.get().meaning,
            _ => MEANINGS[usize::from(self.code())]
                .get(ty, || Meaning::of(self.name(), ty, self.arity(), self.op(), &|operands| self.emit(operands))),
        }
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for CustomOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.get().name)
    }
}
