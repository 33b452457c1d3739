//! The blocks that are being traced on this thread, outermost first.
//!
//! A tracer is a lazy array that a scope knows by its address. Whatever is made of tracers stays a lazy expression until a
//! transformation needs it, or a closure returns it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use overdub_arrays::block::{ArrayType, Block};
use overdub_arrays::graph::NodeId;
use overdub_ir::{Builder, Error, ErrorKind, Literal, Location, Module, Op, Primitive, Result, Scalar};

use super::lowering::{Constant, Watched, lower};
use super::structure::Structure;
use super::tree::{Element, Parts, Source};
use super::{Traced, Tracers, Tree};
use crate::Lazy;
use crate::array::engine::node::{Applied, ByAddress, Input, Node, Operation};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Trace,
    Branch,
    /// A loop that may make no pass.
    OpenLoop,
    /// The test of a `while` loop, which carries nothing on.
    Test,
    /// A loop or a batch that makes at least one.
    Loop,
    Derivative,
}

pub(super) struct Scope {
    pub kind: Kind,
    number: u64,
    pub block: Block,
    /// The expressions that have nodes here. Holding one keeps its address from being used again.
    pub known: HashMap<*const Node, (Input, NodeId)>,
    /// The calls of functions that were written here. One that has effects is made here too, wherever it is used.
    pub calls: HashMap<*const Node, Input>,
    /// The nodes of the scope around it that its last inputs stand for.
    pub captures: Vec<(NodeId, NodeId)>,
    /// The last inputs of a trace.
    pub constants: Vec<Constant>,
    pub watched: Option<Watched>,
    error: Option<Error>,
}

thread_local!(static SCOPES: RefCell<Vec<Scope>> = const { RefCell::new(Vec::new()) });

/// Runs `work` on the scopes of the innermost trace.
pub(super) fn with_scopes<R>(work: impl FnOnce(&mut [Scope]) -> R) -> R {
    SCOPES.with_borrow_mut(|scopes| {
        let first = scopes.iter().rposition(|scope| scope.kind == Kind::Trace).expect("a step opens a trace");
        work(&mut scopes[first..])
    })
}

fn with_innermost<R>(work: impl FnOnce(&mut Scope) -> R) -> R {
    with_scopes(|scopes| work(&mut scopes[scopes.len() - 1]))
}

/// The number of the innermost scope whose code may run another count of times than that around it.
pub(super) fn current_body() -> Option<u64> {
    SCOPES.with_borrow(|scopes| scopes.iter().rfind(|scope| scope.kind != Kind::Derivative).map(|scope| scope.number))
}

/// Whether the innermost scope is the test of a loop.
pub(super) fn is_in_test() -> bool {
    SCOPES.with_borrow(|scopes| scopes.last().is_some_and(|scope| scope.kind == Kind::Test))
}

/// Notes where `call` is written, if that is in a trace.
#[inline]
pub(crate) fn note_call(call: &Input) {
    let _ = SCOPES.try_with(|scopes| {
        if let (Input::Node(node), Ok(mut scopes)) = (call, scopes.try_borrow_mut())
            && let Some(scope) = scopes.last_mut()
        {
            scope.calls.insert(&raw const **node, call.clone());
        }
    });
}

/// The function that stands for the elements of a tracer. It fails, which is how evaluating one does.
pub(super) fn missing_elements(ty: Scalar) -> &'static Arc<Module> {
    static MODULES: [OnceLock<Arc<Module>>; Scalar::ALL.len()] = [const { OnceLock::new() }; Scalar::ALL.len()];
    MODULES[ty as usize].get_or_init(|| {
        let ir = Builder::new("traced", []);
        let message = "a traced array has no elements to evaluate; return it from the closure of `trace` or `run`";
        ir.push(Op::Assert(ir.emit_literal(false).id(), message.into()));
        let zero = ir.emit_literal(Literal::from_bits(ty, 0)).id();
        Arc::new(Module::new(ir.finish([zero])))
    })
}

fn abstract_array(ArrayType { ty, shape }: ArrayType) -> Input {
    let elements = Input::node(Operation::Call(Applied::Module(ByAddress(missing_elements(ty).clone())), ty), []);
    Input::node(Operation::BroadcastTo(shape), [elements])
}

/// An argument of [`trace`](super::trace) that is only a type and a shape.
pub fn placeholder<T: Primitive>(shape: impl AsRef<[usize]>) -> Traced<T> {
    Lazy::new(abstract_array(ArrayType::new(T::TYPE, shape.as_ref())))
}

/// Inside a trace, `tree` as tracers, which borrow nothing. Its arrays are copied into the trace.
///
/// A closure needs this only for arrays of its own. Those that outlive it can simply be borrowed.
#[track_caller]
pub fn constant<X: Tree>(tree: X) -> X::Traced {
    let step = Step::new();
    let Bound { structure, nodes } = step.bind(&tree);
    step.finish(&structure, |_| Ok(nodes))
}

impl Scope {
    fn tracers(&mut self, nodes: &[NodeId]) -> Vec<(Input, Scalar)> {
        let tracer = |&id: &NodeId| {
            let tracer = abstract_array(self.block.type_of(id));
            let Input::Node(node) = &tracer else { unreachable!("it was made as one") };
            self.known.insert(&raw const **node, (tracer.clone(), id));
            (tracer, self.block.graph[id].ty)
        };
        nodes.iter().map(tracer).collect()
    }
}

/// A tree whose arrays are nodes of the innermost scope.
pub(super) struct Bound {
    pub structure: Structure,
    pub nodes: Vec<NodeId>,
}

/// A closure that has been traced.
pub(super) struct Closed {
    pub block: Arc<Block>,
    /// What its last inputs are, in the scope around it.
    pub captures: Vec<NodeId>,
    pub results: Structure,
    pub elements: Vec<Element>,
    pub constants: Vec<Constant>,
    pub error: Option<Error>,
}

/// Closes the scopes past this count, also after a panic.
struct Depth(usize);

impl Depth {
    fn now() -> Depth {
        Depth(SCOPES.with_borrow(Vec::len))
    }
}

impl Drop for Depth {
    fn drop(&mut self) {
        SCOPES.with_borrow_mut(|scopes| scopes.truncate(self.0));
    }
}

fn open(kind: Kind) {
    static NUMBERS: AtomicU64 = AtomicU64::new(0);
    let (block, known, calls, captures, constants) = Default::default();
    let number = NUMBERS.fetch_add(1, Ordering::Relaxed);
    let scope = Scope { kind, number, block, known, calls, captures, constants, watched: None, error: None };
    SCOPES.with_borrow_mut(|scopes| scopes.push(scope));
}

/// One call of a transformation. After an error it goes on with zeros, so that the user's closures have their arguments.
pub(super) struct Step {
    pub location: Location,
    _depth: Depth,
}

impl Step {
    /// Outside a trace it opens one of its own, whose tracers are then as useless as any that has escaped.
    #[track_caller]
    pub fn new() -> Step {
        let step = Step { location: std::panic::Location::caller().into(), _depth: Depth::now() };
        if step._depth.0 == 0 {
            open(Kind::Trace);
        }
        step
    }

    pub fn fail(&self, error: Error) {
        with_scopes(|scopes| _ = scopes[0].error.get_or_insert(error.at(&self.location)));
    }

    /// Fails unless `actual`, which is `what`, is `expected`.
    pub fn expect(&self, what: &str, actual: &Structure, other: &str, expected: &Structure) {
        if actual != expected {
            let error = Error::new(ErrorKind::Mismatch, format!("{what} {actual}, but {other} {expected}"));
            self.fail(error.with_help(
                "shapes, lengths of `Vec`s and static values must be equal; `broadcast_to` widens an array",
            ));
        }
    }

    pub fn bind(&self, tree: &impl Tree) -> Bound {
        self.bind_parts(&Parts::of(tree))
    }

    fn bind_parts(&self, parts: &Parts<'_>) -> Bound {
        let arrays: Vec<_> = parts.arrays.iter().map(|(input, element)| (input.clone(), element.ty)).collect();
        parts.fault.iter().for_each(|error| self.fail(error.clone()));
        // SAFETY: the parts borrow their arrays.
        let nodes = unsafe { self.nodes(&arrays) };
        let types = with_innermost(|scope| scope.block.types(&nodes));
        Bound { structure: Structure { tokens: parts.tokens.clone(), types }, nodes }
    }

    /// # Safety
    /// The arrays that the expressions read are still borrowed.
    pub unsafe fn nodes(&self, arrays: &[(Input, Scalar)]) -> Vec<NodeId> {
        let node = |(input, ty): &(Input, Scalar)| {
            // SAFETY: as the caller promises.
            with_scopes(|scopes| unsafe { lower(scopes, input) }).unwrap_or_else(|error| {
                self.fail(error);
                with_innermost(|scope| scope.block.graph.filled(*ty, 0, &[]))
            })
        };
        arrays.iter().map(node).collect()
    }

    /// Expressions that stand for `nodes`, here and in any scope that is opened inside this one.
    pub fn tracers(&self, nodes: &[NodeId]) -> Vec<(Input, Scalar)> {
        with_innermost(|scope| scope.tracers(nodes))
    }

    /// The tracers for what `build` adds to the innermost block, in a tree `like` this one.
    pub fn finish<X: Tracers>(&self, like: &Structure, build: impl FnOnce(&mut Block) -> Result<Vec<NodeId>>) -> X {
        let built = with_scopes(|scopes| {
            scopes[0].error.clone().map_or(Ok(()), Err)?;
            let block = &mut scopes[scopes.len() - 1].block;
            block.graph.location = Some(self.location.clone());
            build(block)
        });
        let nodes = built.unwrap_or_else(|error| {
            self.fail(error);
            with_innermost(|scope| {
                like.types.iter().map(|own| scope.block.graph.filled(own.ty, 0, &own.shape)).collect()
            })
        });
        let (tracers, values) = (self.tracers(&nodes).into_iter(), Vec::new().into_iter());
        X::read(&mut Source { tokens: like.tokens.iter(), tracers, values }).expect("a tree is read as it was shown")
    }

    /// Traces `body` into a block of its own, whose first inputs are a tree like `params`.
    pub fn close<X: Tracers, Y: Tree>(&self, kind: Kind, params: &Structure, body: impl FnOnce(X) -> Y) -> Closed {
        let _depth = Depth::now();
        open(kind);
        let arguments = self.finish(params, |block| params.types.iter().map(|ty| block.input(ty)).collect());
        let results = body(arguments);
        let parts = Parts::of(&results);
        let Bound { structure, nodes } = self.bind_parts(&parts);
        let Scope { mut block, captures, constants, error, .. } =
            SCOPES.with_borrow_mut(Vec::pop).expect("it was opened");
        block.outputs = nodes;
        Closed {
            block: Arc::new(block),
            captures: captures.into_iter().map(|capture| capture.0).collect(),
            results: structure,
            elements: parts.arrays.iter().map(|array| array.1).collect(),
            constants,
            error,
        }
    }
}
