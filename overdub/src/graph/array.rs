//! Operators that are closures on lazy arrays.

use std::sync::Arc;

use overdub_ir::{Result, Scalar};

use super::lower::{Lowered, Lowering};
use super::operator::Body;
use super::processor::Processor;
use super::staged::{Staged, Tracer};
use super::types::{Form, Type};
use super::{Element, Operator, Value};
use crate::cache::Cache;
use crate::signature::with_arities;
use crate::trace::{Traced, vjp};

/// A closure from [`Traced`] arrays to one. The types of its parameters must be written out.
#[diagnostic::on_unimplemented(
    message = "this closure can't be an array operator",
    note = "write the types of its parameters, as in `|x: Traced<f32>, w: Traced<f32>| x.matmul(w)`",
    note = "it returns one lazy array, and is `Send + Sync + 'static`"
)]
pub trait ArrayClosure<S>: Send + Sync + 'static {
    /// Those of the result, and then of the parameters.
    #[doc(hidden)]
    const ELEMENTS: &'static [Scalar];

    #[doc(hidden)]
    fn apply(&self, arguments: &[Tracer]) -> Tracer;
}

macro_rules! closures {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<Function, R: Element, $($ty: Element),*> ArrayClosure<fn($($ty),*) -> R> for Function
        where
            Function: Fn($(Traced<$ty>),*) -> Traced<R> + Send + Sync + 'static,
        {
            const ELEMENTS: &'static [Scalar] = &[R::TYPE, $($ty::TYPE),*];

            fn apply(&self, arguments: &[Tracer]) -> Tracer {
                let [$($name),*] = arguments else { unreachable!("the arguments were counted") };
                Tracer::new(self($($name.get()),*))
            }
        }
    };
}

with_arities!(closures);

type Apply = dyn Fn(&[Tracer]) -> Tracer + Send + Sync;

pub(super) struct Arrays {
    pub apply: Arc<Apply>,
    processor: Processor,
    /// By the types of the arguments, and for a gradient the places of those that are wanted.
    programs: Cache<(Vec<Type>, Vec<usize>), Arc<Staged>>,
}

impl Operator {
    /// An operator that is written on lazy arrays, with any of their operations, `tensor!` and `broadcast`.
    ///
    /// It is [traced](crate::trace) and compiled once for each list of shapes, and writes into memory that the node
    /// reuses. A scalar node or attribute is an array with no axes, and a result with no axes is a scalar.
    ///
    /// ```
    /// use overdub::graph::{Graph, Operator};
    /// use overdub::trace::Traced;
    ///
    /// let mut graph = Graph::new();
    /// graph.input("x", vec![3.0, 4.0])?;
    /// graph.add("norm", &Operator::array("norm", |x: Traced<f64>| (&x * &x).sum().sqrt()), ["x"])?;
    /// assert_eq!(graph.demand::<f64>("norm")?, 5.0);
    /// # Ok::<(), overdub::Error>(())
    /// ```
    pub fn array<F: ArrayClosure<S>, S>(name: &str, closure: F) -> Operator {
        let mut params: Vec<Type> = F::ELEMENTS.iter().map(|&element| Type { element, form: Form::Either }).collect();
        let (result, apply) = (params.remove(0), Arc::new(move |arguments: &[Tracer]| closure.apply(arguments)));
        Operator::from_body(
            name,
            params,
            result,
            Arrays { apply, processor: Processor::Cpu, programs: Cache::default() },
        )
    }
}

impl Arrays {
    fn program(&self, params: Vec<Type>) -> Result<Arc<Staged>> {
        let stage = |(params, _): &(Vec<Type>, _)| Staged::new(params, |tracers| vec![(self.apply)(&tracers)]);
        self.programs.get_or_make((params, Vec::new()), |key| stage(key).map(Arc::new))
    }

    /// Inside a trace, the gradients of the `wanted` arguments of the element `T`. The seed's is `R`.
    fn gradients<T: Element, R: Element>(
        &self,
        arguments: &[Tracer],
        wanted: &[usize],
        seed: &Tracer,
        all: &mut Vec<(usize, Tracer)>,
    ) {
        let places: Vec<usize> =
            wanted.iter().copied().filter(|&place| arguments[place].element() == T::TYPE).collect();
        if places.is_empty() {
            return;
        }
        let point: Vec<Traced<T>> = places.iter().map(|&place| arguments[place].get()).collect();
        let (_, pullback) = vjp(point, |point| {
            let mut arguments: Vec<Tracer> = arguments.iter().map(Tracer::copy).collect();
            places.iter().zip(point).for_each(|(&place, array)| arguments[place] = Tracer::new(array));
            (self.apply)(&arguments).get::<R>()
        });
        all.extend(places.iter().copied().zip(pullback.call(seed.get::<R>()).into_iter().map(Tracer::new)));
    }

    /// The last parameter is the seed.
    fn reverse(&self, params: &[Type], wanted: &[usize]) -> Result<Staged> {
        Staged::new(params, |mut arguments| {
            let (seed, mut all) = (arguments.pop().expect("there is a seed"), Vec::new());
            let by_element = match seed.element() {
                Scalar::F32 => [Arrays::gradients::<f32, f32>, Arrays::gradients::<f64, f32>],
                _ => [Arrays::gradients::<f32, f64>, Arrays::gradients::<f64, f64>],
            };
            by_element.into_iter().for_each(|gradients| gradients(self, &arguments, wanted, &seed, &mut all));
            all.sort_by_key(|&(place, _)| place);
            all.into_iter().map(|(_, gradient)| gradient).collect()
        })
    }
}

/// An array as a scalar, if that is wanted.
fn settled(array: Value, is_scalar: bool) -> Value {
    let only = array.literals().next().filter(|_| is_scalar);
    only.map_or(array, Value::from_literal)
}

impl Body for Arrays {
    fn run(&self, arguments: &[&Value], spare: &mut Option<Value>) -> Result<Value> {
        let program = self.program(arguments.iter().map(|argument| argument.ty()).collect())?;
        Ok(settled(program.call(&self.processor, arguments, spare)?.remove(0), program.results[0].is_scalar()))
    }

    fn form(&self, arguments: &[Type]) -> Result<Option<Form>> {
        Ok(Some(self.program(arguments.to_vec())?.results[0].form.clone()))
    }

    fn emit(&self, to: &mut Lowering, arguments: &[Lowered], _: &Type) -> Result<Option<Lowered>> {
        let program = self.program(arguments.iter().map(|argument| argument.ty.clone()).collect())?;
        Ok(program.emit(to, arguments)?.pop())
    }

    fn pull_back(&self, arguments: &[&Value], wanted: &[usize], seed: &Value) -> Option<Result<Vec<Value>>> {
        let arguments = [arguments, &[seed]].concat();
        let key = (arguments.iter().map(|argument| argument.ty()).collect(), wanted.to_vec());
        let program = self.programs.get_or_make(key, |(params, wanted)| self.reverse(params, wanted).map(Arc::new));
        let parts = program.and_then(|program| program.call(&self.processor, &arguments, &mut None));
        let like_argument = |(part, &place): (Value, &usize)| settled(part, arguments[place].literal().is_some());
        Some(parts.map(|parts| parts.into_iter().zip(wanted).map(like_argument).collect()))
    }

    #[cfg(feature = "cuda")]
    fn moved_to(&self, processor: Processor) -> Option<Arc<dyn Body>> {
        Some(Arc::new(Arrays { apply: self.apply.clone(), processor, programs: Cache::default() }))
    }
}
