//! Derivatives and batches of annotated functions. `docs/gradients.md` describes them.
//!
//! The functions here differentiate by the first argument, and compile. The methods of [`Program`] take a choice of
//! arguments and give another program, so they compose with each other, with passes and with every back end.

mod batch;
#[cfg(feature = "jit")]
mod compiled;
mod shapes;
mod types;

use overdub_ir::{Error, ErrorKind, Module, Pass, Result, Type};
use overdub_passes::{Forward, Jacobian, Reverse, Rules};

#[cfg(feature = "jit")]
pub use self::compiled::{grad, hessian, jacobian, jvp, value_and_grad, vjp, vmap};
pub use self::types::{Axes, Axis, Batchable, Choice, Differentiable, Each, Extensible, Gradient, Same, Typed, Wrt};
use crate::reflect::registry::derivative_of;
use crate::{Arg, Array, Program, Signature, overdub};

/// The derivatives that annotated functions have of their own, for the passes [`Forward`], [`Reverse`] and [`Jacobian`].
pub fn rules() -> Rules {
    Rules::new(|path| Some(derivative_of(path)?.map(|module| Module::clone(&module))))
}

/// The scalar `x`, which derivatives take for a constant.
#[overdub(derivative = no_slope::<T>)]
pub fn stop_gradient<T>(x: T) -> T {
    x
}

#[overdub]
fn no_slope<T>(_x: T) {}

/// The signature of [`Program::value_and_grad`].
pub type ValueAndGrad<S, W> = <S as Typed>::Returning<(<S as Typed>::Result, Gradient<S, W>)>;

/// The signature of [`Program::jvp`].
pub type Jvp<S, W> = <S as Extensible>::Taking<
    <W as Choice<<S as Typed>::Params>>::Chosen,
    (<S as Typed>::Result, <S as Typed>::Result),
>;

/// The signature of [`Program::vjp`].
pub type Vjp<S, W> = <S as Extensible>::Taking<<S as Typed>::Result, (<S as Typed>::Result, Gradient<S, W>)>;

impl<S: Typed> Program<S> {
    /// The gradient of a function that returns one float, by the arguments that `wrt` chooses.
    ///
    /// # Errors
    /// The result depends on a host call that has no derivative, or no chosen argument holds a float.
    pub fn grad<W: Choice<S::Params>>(&self, wrt: W) -> Result<Program<S::Returning<Gradient<S, W>>>> {
        Ok(self.after("grad", without_value(self.value_and_grad(wrt)?.module())?))
    }

    /// The result, and its [gradient](Self::grad).
    pub fn value_and_grad<W: Choice<S::Params>>(&self, _wrt: W) -> Result<Program<ValueAndGrad<S, W>>> {
        self.derive(Reverse::grad(self.chosen::<W>()?).rules(rules()))
    }

    /// The result, and its derivative along a tangent of the chosen arguments, which is the last argument.
    pub fn jvp<W: Choice<S::Params>>(&self, _wrt: W) -> Result<Program<Jvp<S, W>>>
    where
        S: Extensible,
    {
        let entry = self.module.entry();
        if let Some(ty) = entry.signature().results.iter().find(|ty| matches!(ty, Type::Host(_))) {
            let error =
                Error::new(ErrorKind::Unsupported, format!("`{}` returns a {ty}, which has no tangent", entry.name()));
            return Err(error.with_help("return only what is made of scalars"));
        }
        let (chosen, shapes) = (self.chosen::<W>()?, shapes::places(&S::params()));
        let tangents = chosen.iter().zip(entry.signature().params.len()..);
        let pairs = tangents.filter(|(own, _)| shapes.contains(own)).map(|(&own, tangent)| [own, tangent]);
        let module = self.module.apply(Forward::new(chosen.iter().copied()).rules(rules()))?;
        Ok(self.after("jvp", shapes::check_tangents(module, &Vec::from_iter(pairs))?))
    }

    /// The result, and the gradient of its dot product with a seed, which is the last argument.
    pub fn vjp<W: Choice<S::Params>>(&self, _wrt: W) -> Result<Program<Vjp<S, W>>>
    where
        S: Extensible<Result: Arg>,
    {
        let module = self.module.apply(Reverse::new(self.chosen::<W>()?).rules(rules()))?;
        let shapes = shapes::places(&[<S::Result as crate::Reflect>::ty()]);
        Ok(self.after("vjp", shapes::check_seeds(module, &shapes, self.module.entry().signature().params.len())?))
    }

    /// The matrix with a row for each float in the result, and a column for each in the chosen arguments.
    ///
    /// It takes one run in forward mode for each column. IO and changes to arguments still happen once.
    pub fn jacobian<W: Choice<S::Params>>(&self, _wrt: W) -> Result<Program<S::Returning<Array<f64>>>> {
        self.derive(Jacobian::new(self.chosen::<W>()?).rules(rules()))
    }

    /// The [Jacobian](Self::jacobian) of the [gradient](Self::grad).
    pub fn hessian<W: Choice<S::Params>>(&self, wrt: W) -> Result<Program<S::Returning<Array<f64>>>> {
        let places = self.chosen::<W>()?;
        Ok(self.after("hessian", self.grad(wrt)?.module.apply(Jacobian::new(places).rules(rules()))?))
    }

    /// The function as a loop over a batch. `axes` is a tuple with [`Each`] or [`Same`] for every argument.
    ///
    /// # Errors
    /// A mapped argument or the result has no batch, as [`Batchable`] describes, or no argument is mapped.
    pub fn vmap<A: Axes<S>>(&self, _axes: A) -> Result<Program<A::Mapped>> {
        self.check_signature()?;
        let result = <S::Result as crate::Reflect>::ty();
        Ok(self.after("vmap", batch::map(&self.module, &S::params(), &A::are_mapped(), &result)?))
    }

    /// The places in the IR of the arguments that `W` chooses.
    fn chosen<W: Choice<S::Params>>(&self) -> Result<Vec<usize>> {
        self.check_signature()?;
        let places = S::places();
        Ok(W::arguments().into_iter().flat_map(|argument| places[argument].clone()).collect())
    }

    fn derive<T: Signature>(&self, pass: impl Pass) -> Result<Program<T>> {
        Ok(self.after(pass.name(), self.module.apply(&pass)?))
    }
}

/// The module without the first result of its entry.
fn without_value(module: &Module) -> Result<Module> {
    module
        .wrap(module.entry().signature().params.clone(), |ir, inner| ir.call(inner, ir.params()).into_iter().skip(1))
        .apply(overdub_passes::Inline)
}
