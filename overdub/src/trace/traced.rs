//! A finished trace.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use overdub_arrays::block::{ArrayType, Block, Printer, Table};
use overdub_ir::{self as ir, Error, ErrorKind, Literal, Location, Result};

use super::lowering::{Stored, read_bits};
use super::routine::Routine;
use super::scope::{Kind, Step};
use super::tree::{Element, Owned, Parts, Source};
use super::{Structure, Tracers, Tree};
use crate::array::engine::Job;
use crate::array::engine::node::Input;
use crate::{Options, Program};

/// What the closure of a trace returns: a [`Tree`], or a `Result` of one.
pub trait Outcome {
    /// The tree.
    type Tree: Tree;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Tree>;
}

impl<T: Tree> Outcome for T {
    type Tree = T;

    fn into_result(self) -> Result<T> {
        Ok(self)
    }
}

impl<T: Tree> Outcome for Result<T> {
    type Tree = T;

    fn into_result(self) -> Result<T> {
        self
    }
}

/// Shows a tree, or nothing after an error.
struct Optional<T>(Option<T>);

impl<T: Tree> Tree for Optional<T> {
    type Traced = T::Traced;

    fn show<'a>(&'a self, parts: &mut Parts<'a>) {
        self.0.iter().for_each(|tree| tree.show(parts));
    }
}

/// Runs `function` once on arrays with the types and shapes of `arguments`, and records what it does with them.
///
/// The elements of `arguments` are not read, so a [`placeholder`](super::placeholder) will do. Arrays that the closure
/// borrows are copied into the trace as constants.
///
/// ```
/// use overdub::prelude::*;
/// use overdub::trace::{placeholder, trace};
///
/// let norm = trace(placeholder::<f64>([2]), |x| (&x * &x).sum().sqrt())?;
/// assert_eq!(norm.call([3.0, 4.0])?[0], 5.0);
/// # Ok::<(), overdub::Error>(())
/// ```
///
/// # Errors
/// The first of those inside the closure: shapes don't fit together, or a function has no IR or no derivative.
#[track_caller]
pub fn trace<X: Tree, Y: Outcome>(
    arguments: X,
    function: impl FnOnce(X::Traced) -> Y,
) -> Result<Trace<X::Traced, <Y::Tree as Tree>::Traced>> {
    Trace::new(structure_of(&Parts::of(&arguments))?, function)
}

/// Traces `function` and calls it, once.
#[track_caller]
pub fn run<X: Tree, Y: Outcome>(
    arguments: X,
    function: impl FnOnce(X::Traced) -> Y,
) -> Result<<<Y::Tree as Tree>::Traced as Tracers>::Values> {
    trace(&arguments, function)?.call(&arguments)
}

pub(super) fn structure_of(parts: &Parts<'_>) -> Result<Structure> {
    let ty = |(input, element): &(Input, Element)| {
        // SAFETY: the parts borrow their arrays.
        let shape = match unsafe { input.layout() } {
            Some(layout) => layout.shape.into(),
            None if matches!(input, Input::Scalar(_)) => Default::default(),
            None => Job::new(std::slice::from_ref(input)).shapes()?.remove(0),
        };
        Ok(ArrayType { ty: element.ty, shape })
    };
    Ok(Structure { tokens: parts.tokens.clone(), types: parts.arrays.iter().map(ty).collect::<Result<_>>()? })
}

/// The arrays of a tree in row-major order. Those that were not are computed.
pub(crate) struct InMemory<'a> {
    pub structure: Structure,
    addresses: Vec<usize>,
    _copies: (Vec<Owned>, Vec<u64>),
    borrow: PhantomData<&'a ()>,
}

impl<'a> InMemory<'a> {
    pub fn of(tree: &'a impl Tree) -> Result<InMemory<'a>> {
        let parts = Parts::of(tree);
        let (structure, mut addresses) = (structure_of(&parts)?, Vec::new());
        // With this capacity the scalars never move.
        let (mut arrays, mut scalars) = (Vec::<Owned>::new(), Vec::<u64>::with_capacity(parts.arrays.len()));
        for (input, element) in &parts.arrays {
            // SAFETY: the parts borrow their arrays.
            let start = unsafe {
                input
                    .layout()
                    .filter(|own| own.strides.is_none() || Stored::of(input).is_some_and(|own| own.is_row_major()))
            };
            addresses.push(match (input, start) {
                (_, Some(layout)) => layout.start,
                (Input::Scalar(literal), _) => {
                    scalars
                        .push(literal.bits() << if cfg!(target_endian = "big") { 64 - literal.ty().bits() } else { 0 });
                    scalars.as_ptr().wrapping_add(scalars.len() - 1).expose_provenance()
                }
                _ => arrays.push_mut((element.eval)(input)?).address,
            });
        }
        Ok(InMemory { structure, addresses, _copies: (arrays, scalars), borrow: PhantomData })
    }

    /// The elements of the array at `place`.
    pub fn elements(&self, place: usize) -> impl Iterator<Item = Literal> + '_ {
        let own = &self.structure.types[place];
        let address = move |index| self.addresses[place] + index * own.ty.bytes() as usize;
        // SAFETY: the array has this many elements, and is borrowed or owned.
        (0..own.count()).map(move |index| Literal::from_bits(own.ty, unsafe { read_bits(address(index), own.ty) }))
    }
}

/// A function from the tree `X` to the tree `Y`, for arrays of fixed shapes. It is compiled by its first call, and can be
/// called from any threads.
///
/// `Display` shows its trees, its constants, and one typed statement a line.
pub struct Trace<X, Y> {
    pub(crate) block: Arc<Block>,
    pub(crate) constants: Vec<ir::Array>,
    inputs: Structure,
    outputs: Structure,
    elements: Vec<Element>,
    options: Options,
    routine: OnceLock<Result<Routine>>,
    trees: PhantomData<fn(X) -> Y>,
}

impl<X: Tracers, Y: Tracers> Trace<X, Y> {
    #[track_caller]
    pub(super) fn new<R: Outcome<Tree: Tree<Traced = Y>>>(
        inputs: Structure,
        function: impl FnOnce(X) -> R,
    ) -> Result<Self> {
        let step = Step::new();
        let body = |arguments| Optional(function(arguments).into_result().map_err(|error| step.fail(error)).ok());
        let closed = step.close(Kind::Trace, &inputs, body);
        closed.error.map_or(Ok(()), Err)?;
        Ok(Trace {
            block: closed.block,
            constants: closed.constants.into_iter().map(|constant| constant.elements).collect(),
            inputs,
            outputs: closed.results,
            elements: closed.elements,
            options: Options::new(),
            routine: OnceLock::new(),
            trees: PhantomData,
        })
    }

    /// Runs it through the planner of lazy arrays, with its fusion, threads and matrix products.
    ///
    /// # Errors
    /// The arguments don't have the [structure](Self::inputs) that was traced, or an element fails.
    #[track_caller]
    pub fn call(&self, arguments: impl Tree<Traced = X>) -> Result<Y::Values> {
        self.call_with(&InMemory::of(&arguments)?)
    }

    #[track_caller]
    pub(super) fn call_with(&self, arguments: &InMemory<'_>) -> Result<Y::Values> {
        let caller = std::panic::Location::caller();
        let mismatch = |message: String, help| {
            Error::new(ErrorKind::Mismatch, message).at(&Location::from(caller)).with_help(help)
        };
        if arguments.structure != self.inputs {
            let message = format!("the arguments are {}, but the trace takes {}", arguments.structure, self.inputs);
            return Err(mismatch(message, "trace it again, or use `cached`, which does that by itself"));
        }
        let results = self.elements.iter().zip(&self.outputs.types).map(|(element, own)| (element.zeros)(&own.shape));
        let results = results.collect::<Result<Vec<_>>>()?;
        // SAFETY: the arguments have the types that were traced, and the results were made for the outputs.
        unsafe { self.run_on(arguments, &results.iter().map(|result| result.address).collect::<Vec<_>>()) }?;
        let mut source =
            Source { tokens: self.outputs.tokens.iter(), tracers: Vec::new().into_iter(), values: results.into_iter() };
        Y::read_values(&mut source).ok_or_else(|| {
            mismatch(
                format!("the results {} hold a batch of generators", self.outputs),
                "return what they drew instead",
            )
        })
    }

    /// [`call`](Self::call) into existing memory: a mutable slice for each array of the results.
    pub(crate) fn call_into(&self, arguments: &impl Tree, results: &mut [ir::Argument<'_>]) -> Result<()> {
        let arguments = InMemory::of(arguments)?;
        let address = |(result, own): (&mut ir::Argument<'_>, &ArrayType)| {
            let ir::Argument::SliceMut(slice) = result else { return None };
            let fits = *slice.as_slice().element() == own.ty.into() && slice.as_slice().len() == own.count();
            fits.then(|| slice.as_mut_ptr().expose_provenance())
        };
        let addresses: Vec<usize> = results.iter_mut().zip(&self.outputs.types).filter_map(address).collect();
        assert!(arguments.structure == self.inputs && addresses.len() == self.outputs.types.len(), "not as traced");
        // SAFETY: that was just checked, and the results are borrowed exclusively.
        unsafe { self.run_on(&arguments, &addresses) }
    }

    /// # Safety
    /// The arguments have the types that were traced, and the results are arrays of the outputs' types.
    unsafe fn run_on(&self, arguments: &InMemory<'_>, results: &[usize]) -> Result<()> {
        let routine =
            self.routine.get_or_init(|| Routine::new(&self.block, self.options)).as_ref().map_err(Error::clone)?;
        let constants = self.constants.iter().map(|constant| constant.as_slice().as_ptr().expose_provenance());
        let inputs: Vec<usize> = arguments.addresses.iter().copied().chain(constants).collect();
        // SAFETY: as the caller promises.
        unsafe { routine.run(&inputs, results) }
    }

    /// Inside another trace, adds what this one does. So a finished trace can be differentiated, mapped or looped over.
    #[track_caller]
    pub fn apply(&self, arguments: impl Tree<Traced = X>) -> Y {
        let step = Step::new();
        let arguments = step.bind(&arguments);
        step.expect("the arguments are", &arguments.structure, "the trace takes", &self.inputs);
        let flat = |own: &ir::Array| {
            let (slice, ty) = (own.as_slice(), own.as_slice().element().as_scalar().expect("constants are of scalars"));
            (Input::Slice { ty, start: slice.as_ptr().expose_provenance(), len: slice.len() }, ty)
        };
        // SAFETY: `self` holds the constants.
        let constants = unsafe { step.nodes(&self.constants.iter().map(flat).collect::<Vec<_>>()) };
        step.finish(&self.outputs, |block| {
            let mut operands = arguments.nodes;
            for (flat, own) in constants.into_iter().zip(self.block.types(&self.block.inputs[operands.len()..])) {
                operands.push(block.graph.reshape(flat, &own.shape)?);
            }
            block.inline(&self.block, &operands)
        })
    }
}

impl<X, Y> Trace<X, Y> {
    /// The tree of its arguments.
    pub fn inputs(&self) -> &Structure {
        &self.inputs
    }

    /// The tree of its results.
    pub fn outputs(&self) -> &Structure {
        &self.outputs
    }

    /// The shape and the elements of each array that the closure borrowed.
    pub fn constants(&self) -> impl ExactSizeIterator<Item = (&[usize], &ir::Array)> {
        let nodes = &self.block.inputs[self.inputs.types.len()..];
        nodes.iter().map(|&node| &self.block.graph[node].shape[..]).zip(&self.constants)
    }

    /// Chooses how its loops are compiled.
    #[must_use]
    pub fn options(self, options: Options) -> Self {
        Trace { options, routine: OnceLock::new(), ..self }
    }

    /// The trace as one function in the IR, for passes and for any back end.
    ///
    /// It takes each array of the arguments as a slice in row-major order, or as a scalar if it has no axes. Then it takes
    /// a mutable slice for each array of the results, and returns nothing.
    ///
    /// # Errors
    /// A [`while_loop`](super::while_loop) is differentiated in reverse.
    pub fn program(&self) -> Result<Program> {
        Program::new(self.block.module("trace", &self.constants)?)
    }
}

impl<X, Y> fmt::Display for Trace<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (block, mut printer) = (&*self.block, Printer::default());
        let mut names = Table::new(block, &[]);
        let mut inputs = printer.declare(block, &block.inputs, &mut names);
        let constants = inputs.split_off(self.inputs.types.len());
        writeln!(f, "trace {}", self.inputs.text(inputs))?;
        constants.iter().try_for_each(|constant| writeln!(f, "  {constant} = captured"))?;
        printer.statements(block, &mut names, 1, f)?;
        writeln!(f, "  return {}", self.outputs.text(names.get_all(&block.outputs)))
    }
}

impl<X, Y> fmt::Debug for Trace<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Trace({} -> {})", self.inputs, self.outputs)
    }
}
