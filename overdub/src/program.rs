//! A function's IR, ready for passes and back ends.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use overdub_ir::{Argument, Datum, Error, ErrorKind, Math, Module, Output, Pass, Result, interpret, verify};
use overdub_passes::FusionReport;

use crate::context::compiled::transform;
use crate::reflect::registry::{Callee, module_of};
use crate::signature::{read_result, with_arguments, with_arities};
use crate::{Arg, Context, Func, Ret, Signature, Untyped};

/// The IR of an annotated function and of all that it calls.
///
/// # Errors
/// The function is not annotated, or it or a callee is outside the subset in `docs/subset.md`.
pub fn reflect<F: Func<S>, S: Signature>(function: F) -> Result<Program<S>> {
    let callee = Callee::of(&function);
    Ok(Program {
        module: module_of(callee)?,
        origin: Some(callee),
        history: History::default(),
        signature: PhantomData,
    })
}

/// A verified [`Module`], with the signature `S` that its handles will have. `Display` gives its IR text.
///
/// A pass may change the signature. `S` is checked when a handle is made, and [`cast`](Self::cast) names a new one.
pub struct Program<S = Untyped> {
    pub(crate) module: Arc<Module>,
    /// The function that this is the unchanged IR of.
    origin: Option<Callee>,
    pub(crate) history: History,
    signature: PhantomData<S>,
}

/// The passes that led to a module, for the viewer.
#[derive(Clone, Default)]
pub(crate) struct History(pub Vec<Arc<Applied>>);

#[cfg_attr(not(feature = "jit"), expect(dead_code, reason = "the viewer needs the JIT"))]
pub(crate) struct Applied {
    pub before: Arc<Module>,
    pub pass: String,
    pub fusions: Vec<FusionReport>,
}

impl History {
    /// A program that is rewritten in a loop must not keep every form that it has had.
    const LONGEST: usize = 32;

    /// The history of what `pass` makes of `program`.
    pub fn after<S>(program: &Program<S>, pass: &str, fusions: Vec<FusionReport>) -> History {
        let mut steps = program.history.0.clone();
        if steps.len() == History::LONGEST {
            let before = steps.remove(0).before.clone();
            steps[0] = Arc::new(Applied { before, pass: "earlier passes".into(), fusions: Vec::new() });
        }
        steps.push(Arc::new(Applied { before: program.module.clone(), pass: pass.into(), fusions }));
        History(steps)
    }
}

impl Program {
    /// A program from IR that was built or parsed.
    pub fn new(module: Module) -> Result<Program> {
        verify(&module)?;
        Ok(Program::from_verified(module))
    }
}

impl<S: Signature> Program<S> {
    pub(crate) fn from_verified(module: Module) -> Self {
        Program { module: Arc::new(module), origin: None, history: History::default(), signature: PhantomData }
    }

    /// The verified `module`, which the step `name` has made of this program.
    pub(crate) fn after<T: Signature>(&self, name: &str, module: Module) -> Program<T> {
        Program { history: History::after(self, name, Vec::new()), ..Program::from_verified(module) }
    }

    /// The IR.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The program after `pass`.
    ///
    /// # Errors
    /// The pass fails, or makes IR that doesn't verify.
    pub fn apply(&self, pass: impl Pass) -> Result<Self> {
        let (module, fusions) = FusionReport::collect(|| self.module.apply(&pass));
        Ok(Program { history: History::after(self, pass.name(), fusions), ..Program::from_verified(module?) })
    }

    /// The program as it runs under the context `C`: with its hooks, and then its passes.
    ///
    /// A replacement that has IR and doesn't use `self` is compiled in. Any other hook becomes a host call, which works
    /// only inside `C`'s `run`.
    pub fn under<C: Context>(&self) -> Result<Self> {
        let Some(origin) = self.origin else {
            let message = format!(
                "`{}` has been transformed, so the calls that a context replaces may be gone",
                self.module.entry().name()
            );
            return Err(Error::new(ErrorKind::Unsupported, message).with_help("call `under` directly after `reflect`"));
        };
        transform(origin, &[C::plan()], false).map(|program| program.cast())
    }

    /// The same program with another signature, such as `fn(&'static [f64], usize) -> f64`.
    pub fn cast<T: Signature>(&self) -> Program<T> {
        Program {
            module: self.module.clone(),
            origin: self.origin,
            history: self.history.clone(),
            signature: PhantomData,
        }
    }

    /// A handle that runs the program on the reference interpreter, with [`Math::Accurate`].
    pub fn interpret(&self) -> Result<Interpreter<S>> {
        self.check_signature()?;
        Ok(Interpreter { program: self.clone(), math: Math::Accurate })
    }

    pub(crate) fn check_signature(&self) -> Result<()> {
        S::expected().map_or(Ok(()), |expected| check_signature(&self.module, &expected?))
    }
}

pub(crate) fn check_signature(module: &Module, expected: &overdub_ir::Signature) -> Result<()> {
    let entry = module.entry();
    if entry.signature() == expected {
        return Ok(());
    }
    let message = format!("`{}` has the signature {}, not {expected}", entry.name(), entry.signature());
    Err(Error::new(ErrorKind::Mismatch, message).with_help("a pass may have changed it; name the new one with `cast`"))
}

impl<S> Clone for Program<S> {
    fn clone(&self) -> Self {
        Program {
            module: self.module.clone(),
            origin: self.origin,
            history: self.history.clone(),
            signature: PhantomData,
        }
    }
}

impl<S> fmt::Display for Program<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.fmt(f)
    }
}

impl<S> fmt::Debug for Program<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Program({})", self.module.entry().name())
    }
}

/// A program on the reference interpreter: slow, and the meaning that every back end is tested against.
#[derive(Debug)]
pub struct Interpreter<S = Untyped> {
    program: Program<S>,
    math: Math,
}

impl<S> Interpreter<S> {
    /// Chooses the math functions. [`Math::Fast`] runs as [`Math::Accurate`], which is within its bounds.
    #[must_use]
    pub fn math(self, math: Math) -> Self {
        Interpreter { math, ..self }
    }

    /// Runs the program on arguments that are checked at run time, with its text going to `output`.
    pub fn call_untyped(&self, arguments: &mut [Argument<'_>], output: &mut Output<'_>) -> Result<Vec<Datum>> {
        interpret(&self.program.module, self.math, arguments, output)
    }
}

macro_rules! call {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<R: Ret, $($ty: Arg),*> Interpreter<fn($($ty),*) -> R> {
            /// Runs the program. It fails where the native function panics, after the same writes.
            #[allow(clippy::too_many_arguments)]
            pub fn call(&self, $($name: $ty::At<'_>),*) -> Result<R> {
                let mut results =
                    with_arguments!([$($name)*] |arguments| self.call_untyped(arguments, &mut Output::Standard))?;
                read_result(&mut results)
            }
        }
    };
}

with_arities!(call);
