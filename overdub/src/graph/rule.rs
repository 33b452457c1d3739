//! Rules, and turning terms into nodes.

use std::any::{Any, TypeId, type_name};
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use overdub_ir::{Error, ErrorKind, Result};
use smallvec::SmallVec;

use super::edit::{Definition, Edit};
use super::formula::Formula;
use super::names::{Reference, look_up, namespace_of, path_of};
use super::slots::Id;
use super::term::{Kind, Step};
use super::types::{Caller, Type, at, during, guarded, mismatch, not_found};
use super::{Content, Graph, Node, Operator, Scope, Term, Value};

/// The name of a recurrence from arguments `A` to a `T`. A graph [defines](Graph::define_rule) it.
///
/// ```
/// use overdub::graph::{Graph, Rule};
///
/// const FIB: Rule<u32, u64> = Rule::new("fib");
///
/// let mut graph = Graph::new();
/// graph.define_rule(FIB, |s, n| if n < 2 { s.constant(n.into()) } else { s.call(FIB, n - 1) + s.call(FIB, n - 2) })?;
/// let node = graph.call(FIB, 90)?;
/// assert_eq!((graph.len(), graph.demand(node)?), (91, 2_880_067_194_370_816_120_u64));
/// # Ok::<(), overdub::Error>(())
/// ```
pub struct Rule<A, T> {
    name: &'static str,
    types: PhantomData<fn(A) -> T>,
}

impl<A, T> Rule<A, T> {
    /// The rule of this name, which is looked up as a node's is.
    pub const fn new(name: &'static str) -> Self {
        Rule { name, types: PhantomData }
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        self.name
    }
}

impl<A, T> Clone for Rule<A, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, T> Copy for Rule<A, T> {}

impl<A, T> fmt::Debug for Rule<A, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rule({})", self.name)
    }
}

/// The arguments of a [`Rule`]: a value or a tuple that tells its calls apart. `Debug` gives the names of their nodes.
pub trait Arguments: Clone + Eq + Hash + fmt::Debug + Send + Sync + 'static {}

impl<A: Clone + Eq + Hash + fmt::Debug + Send + Sync + 'static> Arguments for A {}

pub(super) trait AnyArguments: Any + fmt::Debug + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
    fn hash_into(&self, state: &mut dyn Hasher);
}

impl<A: Arguments> AnyArguments for A {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut state: &mut dyn Hasher) {
        self.hash(&mut state);
    }
}

#[derive(Clone)]
struct Key(Arc<dyn AnyArguments>);

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        self.0.equals(&*other.0)
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash_into(state);
    }
}

/// The call that a node stands for.
pub struct CallKey {
    rule: usize,
    arguments: Key,
    /// Whether surgery has given the node a definition of its own, which a new one of the rule leaves alone.
    is_detached: bool,
}

type Writer = dyn Fn(&dyn Any) -> Vec<Step> + Send + Sync;

struct Defined {
    path: Arc<str>,
    types: (TypeId, String),
    result: Type,
    body: (Arc<Writer>, Caller),
    calls: HashMap<Key, Id>,
}

pub(super) struct Rules {
    all: Vec<Defined>,
    by_path: HashMap<Arc<str>, usize>,
    formulas: HashMap<Formula, Operator>,
    limit: usize,
}

impl Default for Rules {
    fn default() -> Rules {
        Rules { all: Vec::new(), by_path: HashMap::new(), formulas: HashMap::new(), limit: 4_000_000 }
    }
}

impl Rules {
    pub fn forget(&mut self, call: &CallKey) {
        self.all[call.rule].calls.remove(&call.arguments);
    }

    fn check_types(&self, rule: usize, types: TypeId) -> Result<()> {
        let Defined { path, types: (own, name), .. } = &self.all[rule];
        if *own == types { Ok(()) } else { Err(mismatch(format!("the rule `{path}` has other types: {name}"))) }
    }
}

impl Graph {
    /// Defines a rule by a closure that gives the term of one call. Its arguments are plain values, so ordinary Rust
    /// chooses between the cases.
    ///
    /// Defining it again rewrites its existing calls. Those whose terms come out the same keep their values.
    ///
    /// # Errors
    /// The rule is defined with other types, or an existing call fails as in [`call`](Self::call).
    #[track_caller]
    pub fn define_rule<A: Arguments, T: Content>(
        &mut self,
        rule: Rule<A, T>,
        body: impl Fn(&Scope, A) -> Term<'_, T> + Send + Sync + 'static,
    ) -> Result<()> {
        let write = move |arguments: &dyn Any| {
            Scope::steps(|scope| body(scope, arguments.downcast_ref::<A>().expect("calls are checked").clone()))
        };
        let (caller, types) = (Location::caller(), format!("{} -> {}", type_name::<A>(), type_name::<T>()));
        let path = path_of(&self.namespace, rule.name).map_err(|error| at(error, caller))?.into();
        let (types, body) = ((TypeId::of::<Rule<A, T>>(), types), (Arc::new(write) as Arc<Writer>, caller));
        self.install(Defined { path, types, result: T::NODE_TYPE, body, calls: HashMap::new() })
    }

    #[track_caller]
    fn install(&mut self, new: Defined) -> Result<()> {
        let Some(&rule) = self.rules.by_path.get(&new.path) else {
            self.rules.by_path.insert(new.path.clone(), self.rules.all.len());
            self.rules.all.push(new);
            return Ok(());
        };
        let (caller, old) = (new.body.1, std::mem::replace(&mut self.rules.all[rule].body, new.body));
        let is_attached = |id: &Id| self.slots[*id].call.as_ref().is_some_and(|call| !call.is_detached);
        let mut calls: Vec<Id> = self.rules.all[rule].calls.values().copied().filter(is_attached).collect();
        calls.sort_unstable();
        let outcome = self.edit(|edit| {
            edit.graph.rules.check_types(rule, new.types.0)?;
            let mut building = Building { edit, pending: Vec::new() };
            for &id in &calls {
                let definition = building.expand(id)?;
                building.edit.redefine(id, definition);
            }
            building.finish()
        });
        match outcome {
            Ok(()) => calls.into_iter().for_each(|id| self.slots[id].defined_at = caller),
            Err(_) => self.rules.all[rule].body = old,
        }
        outcome
    }

    /// The node of a call, such as `S(6, 3)`, with one for each distinct call that it leads to. Nothing is computed.
    ///
    /// # Errors
    /// A rule or node is unknown or has another type, a rule panics, a call needs itself, or the calls don't end.
    #[track_caller]
    pub fn call<A: Arguments, T: Content>(&mut self, rule: Rule<A, T>, arguments: A) -> Result<Node> {
        let namespace = self.namespace.clone();
        let id = self.edit(|edit| {
            let mut building = Building { edit, pending: Vec::new() };
            let id = building.call(&namespace, rule.name, TypeId::of::<Rule<A, T>>(), Arc::new(arguments))?;
            building.finish().map(|()| id)
        })?;
        Ok(self.slots.node(id))
    }

    /// Defines a node by a term. If this namespace has a node of that name, it is replaced.
    ///
    /// ```
    /// # let mut graph = overdub::graph::Graph::new();
    /// graph.input("radius", 2.0)?;
    /// graph.define("area", |s| 3.0 * s.node::<f64>("radius").powi(2))?;
    /// assert_eq!(graph.demand::<f64>("area")?, 12.0);
    /// # Ok::<(), overdub::Error>(())
    /// ```
    #[track_caller]
    pub fn define<T: Content>(&mut self, name: &str, body: impl FnOnce(&Scope) -> Term<'_, T>) -> Result<Node> {
        self.define_as(name, Scope::steps(body), T::NODE_TYPE)
    }

    #[track_caller]
    fn define_as(&mut self, name: &str, steps: Vec<Step>, ty: Type) -> Result<Node> {
        let namespace = self.namespace.clone();
        let id = self.edit(|edit| {
            let existing = edit.graph.names.get(&*path_of(&namespace, name)?).copied();
            let mut building = Building { edit, pending: Vec::new() };
            let definition = building.definition(&namespace, &steps)?;
            let id = existing.map_or_else(|| building.edit.create_named(name, ty), Ok)?;
            match existing {
                Some(_) => building.edit.redefine(id, definition),
                None => building.edit.initialise(id, definition),
            }
            building.finish().map(|()| id)
        })?;
        self.detach(id);
        Ok(self.slots.node(id))
    }

    /// Sets how many nodes one edit may create before its calls count as endless. That starts as 4,000,000.
    pub fn limit_calls(&mut self, nodes: usize) {
        self.rules.limit = nodes;
    }

    pub(super) fn detach(&mut self, id: Id) {
        self.slots[id].call.iter_mut().for_each(|call| call.is_detached = true);
    }
}

/// An edit that writes terms as nodes.
struct Building<'e, 'g> {
    edit: &'e mut Edit<'g>,
    /// The new calls that have no definition yet.
    pending: Vec<Id>,
}

impl Building<'_, '_> {
    fn call(&mut self, namespace: &str, name: &str, types: TypeId, arguments: Arc<dyn AnyArguments>) -> Result<Id> {
        let (rules, arguments) = (&self.edit.graph.rules, Key(arguments));
        let rule = look_up(namespace, name, |path| rules.by_path.get(path).copied());
        let rule =
            rule.ok_or_else(|| not_found(format!("no rule is called `{name}`")).with_help("`define_rule` it first"))?;
        rules.check_types(rule, types)?;
        let Defined { path, result, body: (_, defined_at), calls, .. } = &rules.all[rule];
        if let Some(&id) = calls.get(&arguments) {
            return Ok(id);
        }
        let (text, defined_at) = (format!("{:?}", arguments.0), *defined_at);
        let path = if text.starts_with('(') { format!("{path}{text}") } else { format!("{path}({text})") };
        if self.edit.created() >= rules.limit {
            let message = format!("the calls have made {} nodes by `{path}`, and may never end", rules.limit);
            return Err(
                Error::new(ErrorKind::Failed, message).with_help("check the base cases, or raise `limit_calls`")
            );
        }
        let id = self.edit.create_like(path, result.clone());
        let graph = &mut *self.edit.graph;
        graph.rules.all[rule].calls.insert(arguments.clone(), id);
        graph.slots[id].call = Some(Box::new(CallKey { rule, arguments, is_detached: false }));
        graph.slots[id].defined_at = defined_at;
        self.pending.push(id);
        Ok(id)
    }

    fn finish(mut self) -> Result<()> {
        while let Some(id) = self.pending.pop() {
            let definition = self.expand(id)?;
            self.edit.initialise(id, definition);
        }
        Ok(())
    }

    /// The definition that its rule gives to the node of a call.
    fn expand(&mut self, id: Id) -> Result<Definition> {
        let graph = &*self.edit.graph;
        let call = graph.slots[id].call.as_ref().expect("the node is a call");
        let Defined { path, body: (write, defined_at), .. } = &graph.rules.all[call.rule];
        let (path, defined_at, steps) = (path.clone(), *defined_at, guarded(|| Ok(write(&*call.arguments.0))));
        let definition = steps.and_then(|steps| self.definition(namespace_of(&path), &steps));
        definition.map_err(|error| at(during(format_args!("`{}`", self.edit.graph.slots[id].name), &error), defined_at))
    }

    /// The definition of the last step. Operators inside it, and the arithmetic that they take, get unnamed nodes.
    fn definition(&mut self, namespace: &str, steps: &[Step]) -> Result<Definition> {
        let root = steps.len() - 1;
        let (mut is_used, mut is_operand) = (vec![false; steps.len()], vec![false; steps.len()]);
        is_used[root] = true;
        for (place, step) in steps.iter().enumerate().rev() {
            for &operand in if is_used[place] { &step.operands[..] } else { &[] } {
                is_used[operand as usize] = true;
                is_operand[operand as usize] |= matches!(step.kind, Kind::Apply(_));
            }
        }
        let mut nodes = vec![None; steps.len()];
        for (place, step) in steps.iter().enumerate().filter(|&(place, _)| is_used[place]) {
            nodes[place] = Some(match &step.kind {
                Kind::Node(node) => self.edit.graph.find(node)?,
                Kind::Named(name) => self.edit.graph.find_in(namespace, Reference::Name(name))?,
                Kind::Call(rule, types, arguments) => self.call(namespace, rule, *types, arguments.clone())?,
                Kind::Apply(operator) => {
                    if !operator.result().agrees_with(&step.ty) {
                        return Err(mismatch(format!(
                            "`{}` gives {}, not {}",
                            operator.name(),
                            operator.result(),
                            step.ty
                        )));
                    }
                    let inputs = step.operands.iter().filter_map(|&operand| nodes[operand as usize]).collect();
                    if place == root {
                        return Ok(Definition::new(operator, inputs));
                    }
                    self.edit.apply(Definition::new(operator, inputs))?
                }
                _ if is_operand[place] => {
                    let definition = self.formula(&steps[..=place], &nodes);
                    self.edit.apply(definition)?
                }
                _ => continue,
            });
        }
        Ok(self.formula(steps, &nodes))
    }

    /// The formula of the last step, which reads the steps that have nodes.
    fn formula(&mut self, steps: &[Step], nodes: &[Option<Id>]) -> Definition {
        let root = steps.len() - 1;
        let (mut unvisited, mut used) = (BTreeSet::from([root]), SmallVec::<[(u8, usize); 16]>::new());
        while let Some(place) = unvisited.pop_last() {
            let rank = match steps[place].kind {
                Kind::Constant(_) => 1,
                Kind::Arithmetic(_) if nodes[place].is_none() => 2,
                _ => 0,
            };
            used.push((rank, place));
            unvisited.extend(steps[place].operands.iter().filter(|_| rank == 2).map(|&operand| operand as usize));
        }
        // Inputs, then constants, then arithmetic: the order in which a formula numbers its values.
        used.sort_unstable();
        let number = |place: &u32| (0..3).find_map(|rank| used.binary_search(&(rank, *place as usize)).ok());
        let mut formula = Formula { params: Vec::new(), steps: Vec::new(), result: steps[root].ty.clone() };
        let (mut inputs, mut constants) = (SmallVec::new(), SmallVec::<[Value; 4]>::new());
        for &(rank, place) in &used {
            let Step { kind, operands, ty } = &steps[place];
            match (rank, kind) {
                (2, Kind::Arithmetic(arithmetic)) => {
                    formula.steps.push((*arithmetic, operands.iter().filter_map(number).map(|n| n as u32).collect()));
                    continue;
                }
                (_, Kind::Constant(literal)) => constants.push(Value::from_literal(*literal)),
                _ => inputs.extend(nodes[place]),
            }
            formula.params.push(ty.clone());
        }
        let operator = self.edit.graph.rules.formulas.entry(formula).or_insert_with_key(Formula::operator);
        Definition { operator: Some(operator.with_constants(constants.into_iter())), inputs }
    }
}
