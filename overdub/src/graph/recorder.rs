//! A context that turns the calls of ordinary functions into a graph.

use std::any::type_name_of_val;
use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, OnceLock};

use overdub_ir::{Error, ErrorKind, Literal, Primitive, Result, Scalar};

use super::closure::{Native, Parameter, wrong_form};
use super::edit::Definition;
use super::operator::Body;
use super::types::Type;
use super::{Closure, EventKind, Graph, Operator, OperatorSignature, Value};
use crate::Context;
use crate::context::hooks::{Hooks, Offer};
use crate::context::owned::original;
use crate::context::plain::{Answer, Operand};
use crate::context::plan::Plan;
use crate::context::target::Callable;
use crate::contexts::memoiser::Unchanged;
use crate::contexts::mock::Targets;
use crate::reflect::names::function_name;
use crate::signature::with_arities;

/// A context that runs each distinct call of chosen functions once, and makes it a node.
///
/// The graph is live: after an edit, a call's body runs again, with the calls inside it answered by their nodes.
///
/// ```
/// # use overdub::prelude::*;
/// #[overdub]
/// fn fib(n: u32) -> u64 {
///     if n < 3 { 1 } else { fib(n - 1) + fib(n - 2) }
/// }
///
/// let mut recorder = overdub::graph::Recorder::new().record(fib);
/// assert_eq!(recorder.run(|| fib(10)), 55);
/// let mut graph = recorder.graph();
/// graph.pin("fib(2)", 3_u64)?;
/// assert_eq!(graph.demand::<u64>("fib(10)")?, 123);
/// # Ok::<(), overdub::Error>(())
/// ```
#[derive(Default)]
pub struct Recorder {
    functions: Arc<Functions>,
    /// Each after its callees.
    calls: Vec<Recorded>,
    places: HashMap<Key, usize>,
    /// The callees so far of the call that is running.
    callees: Vec<usize>,
    /// Each distinct array argument once, with the number that stands for it in names.
    arrays: HashMap<Arc<Value>, usize>,
    replay: Option<Replay>,
}

#[derive(Default)]
struct Functions {
    all: Vec<Arc<Function>>,
    targets: Targets,
}

struct Function {
    name: &'static str,
    answer: Box<Answerer>,
    add_to: Box<dyn Fn(&mut Targets) + Send + Sync>,
    /// Calls it on values.
    body: Box<dyn Body>,
}

type Answerer = dyn Fn(&mut Recorder, &Offer<'_>) + Send + Sync;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    function: usize,
    arguments: Vec<Arc<Value>>,
}

struct Recorded {
    key: Key,
    callees: Vec<usize>,
    result: Literal,
}

/// The state of a recorder that runs one call again.
struct Replay {
    /// The call itself, until it has begun.
    own: Option<Key>,
    answers: HashMap<Key, Literal>,
}

/// A function whose calls can be recorded.
#[diagnostic::on_unimplemented(
    message = "this function's calls can't be recorded",
    note = "its parameters are scalars or shared slices of them, and its result is a scalar"
)]
#[doc(hidden)]
pub trait Recordable<Params, R, Modes>: Callable<Params, R> + Copy + Send + Sync + 'static {
    fn answer(&self, recorder: &mut Recorder, offer: &Offer<'_>);
}

macro_rules! recordable {
    ($($name:ident $ty:ident $mode:ident)*) => {
        impl<Function, R, M, $($ty, $mode),*> Recordable<($($ty,)*), R, (M, $($mode),*)> for Function
        where
            Function: Fn($($ty),*) -> R + for<'a> Fn($(<$ty as Operand<$mode>>::At<'a>),*) -> R,
            Function: Copy + Send + Sync + 'static,
            R: Answer<M> + Primitive,
            $($ty: Operand<$mode> + Parameter, $mode: Unchanged,)*
        {
            #[allow(unused_mut, unused_variables, reason = "there may be no parameter")]
            fn answer(&self, recorder: &mut Recorder, offer: &Offer<'_>) {
                fn call<R, $($ty),*>(function: &impl Fn($($ty),*) -> R, ($($name,)*): ($($ty,)*)) -> R {
                    function($($name),*)
                }
                let mut values = Vec::new();
                // SAFETY: each place is another. `At` differs from its type only in the lifetime of a reference, and the
                // value is a copy.
                $(let $name = unsafe {
                    let argument = offer.take::<$ty, $mode>(values.len());
                    values.push(<$ty as Parameter>::to_value(&*(&raw const argument).cast::<$ty>()));
                    argument
                };)*
                let call = |arguments| call::<R, $(<$ty as Operand<$mode>>::At<'_>),*>(self, arguments);
                let result = recorder.answer(offer.place, values, |recorder| {
                    recorder.run(|| original::<Recorder, _, R>(offer.place, ($($name,)*), call)).into()
                });
                offer.give(R::from_bits(result.bits()));
            }
        }
    };
}

with_arities!(recordable);

impl Recorder {
    /// A recorder that records nothing.
    pub fn new() -> Recorder {
        Recorder::default()
    }

    /// Records the calls of an annotated function, whose parameters are scalars or shared slices, and whose result is a
    /// scalar. It must depend on nothing but its arguments.
    #[must_use]
    pub fn record<F, Params, R, Modes, S>(mut self, function: F) -> Recorder
    where
        F: Recordable<Params, R, Modes> + Closure<S>,
        S: OperatorSignature,
    {
        let mut all = self.functions.all.clone();
        all.push(Arc::new(Function {
            name: function_name(type_name_of_val(&function)),
            answer: Box::new(move |recorder, offer| function.answer(recorder, offer)),
            add_to: Box::new(move |targets| _ = targets.add(function, true)),
            body: Box::new(Native(function, PhantomData)),
        }));
        let mut targets = Targets::default();
        all.iter().for_each(|function| (function.add_to)(&mut targets));
        self.functions = Arc::new(Functions { all, targets });
        self
    }

    /// The calls so far, as nodes with names such as `fib(10)`. Each holds its result, and the log has them in the order
    /// that they returned. In a name, `#1` stands for the first distinct slice.
    #[track_caller]
    pub fn graph(&self) -> Graph {
        let mut graph = Graph::titled(self.calls.last().map_or("calls".into(), |call| self.name(&call.key)));
        let ids = graph.edit(|edit| {
            let mut ids = Vec::new();
            for Recorded { key, callees, result } in &self.calls {
                let id = edit.create_like(self.name(key), Type::scalar(result.ty()));
                let inputs = callees.iter().map(|&callee| ids[callee]).collect();
                edit.initialise(id, Definition::new(&self.operator(key, callees, result.ty()), inputs));
                ids.push(id);
            }
            Ok(ids)
        });
        let ids = ids.expect("calls that have returned form no cycle");
        for (id, call) in ids.into_iter().zip(&self.calls) {
            graph.see_inputs(id);
            graph.store(id, Value::from_literal(call.result));
            graph.record(EventKind::Computed, id);
        }
        graph
    }

    fn operator(&self, key: &Key, callees: &[usize], result: Scalar) -> Operator {
        let params = callees.iter().map(|&callee| Type::scalar(self.calls[callee].result.ty())).collect();
        let callees = callees.iter().map(|&callee| self.calls[callee].key.clone()).collect();
        let body = RecordedCall { functions: self.functions.clone(), key: key.clone(), callees };
        Operator::from_body(self.functions.all[key.function].name, params, Type::scalar(result), body)
    }

    fn name(&self, key: &Key) -> String {
        let text = |value: &Arc<Value>| {
            self.arrays.get(value).map_or_else(|| value.to_string(), |number| format!("#{number}"))
        };
        let arguments: Vec<String> = key.arguments.iter().map(text).collect();
        format!("{}({})", self.functions.all[key.function].name, arguments.join(", "))
    }

    fn share(&mut self, value: Value) -> Arc<Value> {
        if value.literal().is_some() || self.replay.is_some() {
            return Arc::new(value);
        }
        let (number, entry) = (self.arrays.len() + 1, self.arrays.entry(Arc::new(value)));
        let shared = entry.key().clone();
        entry.or_insert(number);
        shared
    }

    fn answer(&mut self, function: usize, arguments: Vec<Value>, call: impl FnOnce(&mut Self) -> Literal) -> Literal {
        let key = Key { function, arguments: arguments.into_iter().map(|value| self.share(value)).collect() };
        if let Some(replay) = &mut self.replay {
            if replay.own.take_if(|own| *own == key).is_some() {
                return call(self);
            }
            // The error travels as a panic with no message, which the graph catches.
            return replay.answers.get(&key).copied().unwrap_or_else(|| resume_unwind(Box::new(self.unrecorded(&key))));
        }
        let place = self.places.get(&key).copied().unwrap_or_else(|| {
            let outer = std::mem::take(&mut self.callees);
            // A call takes far more stack under a context than the user has allowed for.
            let result = catch_unwind(AssertUnwindSafe(|| stacker::maybe_grow(256 << 10, 4 << 20, || call(self))));
            let mut callees = std::mem::replace(&mut self.callees, outer);
            let result = result.unwrap_or_else(|payload| resume_unwind(payload));
            callees.sort_unstable();
            callees.dedup();
            self.places.insert(key.clone(), self.calls.len());
            self.calls.push(Recorded { key, callees, result });
            self.calls.len() - 1
        });
        self.callees.push(place);
        self.calls[place].result
    }

    fn unrecorded(&self, key: &Key) -> Error {
        let message = format!("it now calls `{}`, which it didn't when it was recorded", self.name(key));
        Error::new(ErrorKind::Unsupported, message).with_help("record it again, or write it as a rule")
    }
}

/// The operator of a recorded call. Its inputs are the results of `callees`.
struct RecordedCall {
    functions: Arc<Functions>,
    key: Key,
    callees: Vec<Key>,
}

impl Body for RecordedCall {
    fn run(&self, results: &[&Value], _: &mut Option<Value>) -> Result<Value> {
        let answers = self.callees.iter().zip(results).map(|(key, result)| Some((key.clone(), result.literal()?)));
        let replay =
            Replay { own: Some(self.key.clone()), answers: answers.collect::<Option<_>>().ok_or_else(wrong_form)? };
        let mut recorder = Recorder { functions: self.functions.clone(), replay: Some(replay), ..Recorder::default() };
        let arguments: Vec<&Value> = self.key.arguments.iter().map(|value| &**value).collect();
        recorder.run(|| self.functions.all[self.key.function].body.run(&arguments, &mut None))
    }

    fn formula(&self, callees: &[String]) -> Option<String> {
        let name = self.functions.all[self.key.function].name;
        Some(match callees {
            [] => format!("a base case of {name}"),
            _ => format!("the body of {name}, on {}", callees.join(", ")),
        })
    }
}

// SAFETY: it has no home, and each function gives a result.
unsafe impl Hooks for Recorder {
    fn plan() -> &'static Arc<Plan> {
        static EMPTY: OnceLock<Arc<Plan>> = OnceLock::new();
        EMPTY.get_or_init(|| Targets::default().plan::<Recorder>())
    }

    fn own_plan(&self) -> Option<Arc<Plan>> {
        Some(self.functions.targets.plan::<Recorder>())
    }

    fn replace(&mut self, offer: &Offer<'_>) {
        (self.functions.all[offer.place].clone().answer)(self, offer);
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("calls", &self.calls.len()).finish_non_exhaustive()
    }
}
