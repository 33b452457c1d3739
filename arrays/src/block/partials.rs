//! The slopes of element-wise functions and of reductions.

use std::collections::HashMap;
use std::ops::Bound;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use overdub_ir::{
    Builder, Copier, Effects, Error, ErrorKind, Expr, Inst, Module, Op, Result, ScalarOp, Values, Verbatim,
    remove_dead_code,
};

use crate::graph::{ArrayOp, Callee, Function, Index, NodeId};
use crate::{Affine, Graph, Reducer};

/// The derivatives of scalar code, which the passes know.
#[derive(Clone, Copy)]
pub struct Rules {
    /// Takes an op, its operands, its result, a place and a change. Gives the change times the slope at that place.
    pub of_op: for<'ir> fn(ScalarOp, &[Expr<'ir>], Expr<'ir>, usize, Expr<'ir>) -> Option<Expr<'ir>>,
    /// Gives the function that also takes the tangent of the parameter at a place, and also returns that of its result.
    pub forward: fn(&Module, usize) -> Result<Module>,
}

/// What `make` derives from `callee`. It is kept, since kernels are cached by the addresses of their callees.
fn derived(callee: &Callee, place: Option<usize>, make: impl FnOnce() -> Result<Module>) -> Result<Callee> {
    const MOST_KEPT: usize = 256;
    type Kept = HashMap<(usize, Option<usize>), [Callee; 2]>;
    static KEPT: LazyLock<Mutex<Kept>> = LazyLock::new(Mutex::default);
    let (key, lock) =
        ((Arc::as_ptr(&callee.module).addr(), place), || KEPT.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some([_, known]) = lock().get(&key) {
        return Ok(known.clone());
    }
    let new = Callee::new(Arc::new(without_io(&make()?)));
    if new.has_effects() {
        let calls = new.module.host_calls();
        let call = calls.iter().find(|call| call.effects().intersects(Effects::IO | Effects::RANDOM | Effects::WRITE));
        let message =
            format!("differentiating `{}` would repeat a call that has effects", callee.module.entry().name());
        return Err(Error::new(ErrorKind::Unsupported, message)
            .at(call.and_then(|call| call.location()))
            .with_help("annotate what it calls with #[overdub], or pass the result in as an argument"));
    }
    let mut kept = lock();
    if kept.len() >= MOST_KEPT {
        kept.clear();
    }
    kept.insert(key, [callee.clone(), new.clone()]);
    Ok(new)
}

/// Drops the host calls that are made only for their IO.
fn without_io(module: &Module) -> Module {
    let mut drop_io = |copier: &Copier<'_>, inst: Inst| match copier.source().op(inst) {
        Op::Call(overdub_ir::Callee::Host(host), _) if host.effects().contains(Effects::IO) => {
            host.signature().results.is_empty().then(Values::new)
        }
        _ => None,
    };
    remove_dead_code(&module.map(|_, function| function.transform(&mut drop_io)))
}

pub(super) fn quiet(callee: &Callee) -> Result<Callee> {
    if callee.has_effects() { derived(callee, None, || Ok(callee.module().clone())) } else { Ok(callee.clone()) }
}

impl Rules {
    /// `change` times the slope of `result` by the argument at `place`, as any type of float. `None` stands for zeros.
    pub(super) fn chain(
        self,
        graph: &mut Graph,
        function: &Function,
        args: &[NodeId],
        result: NodeId,
        place: usize,
        change: NodeId,
    ) -> Result<Option<NodeId>> {
        match function {
            Function::Cast(_) => Ok(Some(change)),
            Function::CheckIndex(_) => Ok(None),
            &Function::Scalar(op) => {
                let nodes = [args, &[result, change]].concat();
                let ir = Builder::new("slope", nodes.iter().map(|&node| graph[node].ty.into()));
                // A rule is simpler where it sees a constant, such as an exponent.
                let operand = |(place, &node): (usize, &NodeId)| match graph[node].op {
                    ArrayOp::Const(literal) => ir.emit_literal(literal),
                    _ => ir.param(place),
                };
                let own: Vec<Expr<'_>> = nodes.iter().enumerate().map(operand).collect();
                let product =
                    (self.of_op)(op, &own[..args.len()], own[args.len()], place, own[args.len() + 1]).map(Expr::id);
                product.map(|product| graph.apply_each(&ir.finish([product]), &nodes)).transpose()
            }
            Function::Call(callee) => {
                let slope = derived(callee, Some(place), || {
                    let mut module = (self.forward)(callee.module(), place)?;
                    let (entry, name) = (module.entry(), format!("d{place}_{}", function.name()));
                    let ir = Builder::new(&name, entry.signature().params.iter().cloned());
                    let results = Copier::new(entry, &ir).splice(entry.body(), &ir.params(), &mut Verbatim);
                    let tangent = module.add(ir.finish([results[1]])).id();
                    Ok(module.rooted_at(tangent))
                })?;
                let change = graph.cast(change, graph[args[place]].ty)?;
                graph.map(Function::Call(slope), &[args, &[change]].concat()).map(Some)
            }
        }
    }

    /// `change`, which has the shape of `source`, times the slope of its reduction to this rank by each element.
    pub(super) fn weighted(
        self,
        graph: &mut Graph,
        reducer: Reducer,
        source: NodeId,
        rank: usize,
        change: NodeId,
    ) -> Result<NodeId> {
        let shape = graph[source].shape.clone();
        let finder = match reducer {
            Reducer::Min => Reducer::ArgMin,
            Reducer::Max => Reducer::ArgMax,
            Reducer::Product => {
                let others = graph.products_of_others(source, rank)?;
                let product = graph.apply(ScalarOp::Mul, &[source, others])?;
                let share =
                    self.chain(graph, &Function::Scalar(ScalarOp::Mul), &[source, others], product, 0, change)?;
                return Ok(share.expect("a product has a slope"));
            }
            _ => return Ok(change),
        };
        let found = graph.reduce(finder, source, &(rank..shape.len()).collect::<Vec<_>>())?;
        let found = graph.read(found, (0..rank).map(Index::axis).collect(), &shape);
        let position = graph
            .position(Affine::row_major(&shape[rank..]).substitute(|axis| Affine::variable(axis + rank)), &shape)?;
        let position = graph.cast(position, graph[found].ty)?;
        let (is_extreme, zeros) = (graph.apply(ScalarOp::Eq, &[position, found])?, graph.zeros_like(change));
        graph.apply(ScalarOp::Select, &[is_extreme, change, zeros])
    }
}

impl Graph {
    pub(super) fn plus(&mut self, sum: Option<NodeId>, term: NodeId) -> Result<NodeId> {
        sum.map_or(Ok(term), |sum| self.apply(ScalarOp::Add, &[sum, term]))
    }

    /// `function`, which has only constants, casts and scalar ops, of each element of `args`, which have one shape.
    fn apply_each(&mut self, function: &overdub_ir::Function, args: &[NodeId]) -> Result<NodeId> {
        let (body, shape) = (function.body(), self[args[0]].shape.clone());
        let mut nodes: HashMap<_, _> = function.params(body).iter().copied().zip(args.iter().copied()).collect();
        for &inst in function.insts(body) {
            let operands: Vec<NodeId> = function.op(inst).operands().iter().map(|operand| nodes[operand]).collect();
            let node = match *function.op(inst) {
                Op::Const(literal) => self.constant(literal, &shape),
                Op::Cast(_, to) => self.cast(operands[0], to)?,
                ref op => self.apply(op.scalar().expect("a rule has only scalar ops"), &operands)?,
            };
            nodes.insert(function.results(inst)[0], node);
        }
        Ok(nodes[&function.yields(body)[0]])
    }

    /// For each element, the product of the others along the axes past `rank`. It goes up and down a tree of halves and
    /// never divides, so it is right at zeros, and so are its own derivatives.
    fn products_of_others(&mut self, source: NodeId, rank: usize) -> Result<NodeId> {
        let (ty, shape) = (self[source].ty, self[source].shape.clone());
        let (len, with) = (shape[rank..].iter().product::<usize>(), |len: usize| [&shape[..rank], &[len]].concat());
        let range = |start, end| [Bound::Included(start), Bound::Excluded(end)];
        let (mut level, mut width, mut halves) = (self.reshape(source, &with(len))?, len, Vec::new());
        while width > 1 {
            if width % 2 == 1 {
                let ones = self.filled(ty, 1, &with(1));
                level = self.concatenate(rank, &[level, ones])?;
            }
            let half = width.div_ceil(2);
            let pair =
                [self.slice(level, rank, range(0, half), 1)?, self.slice(level, rank, range(half, 2 * half), 1)?];
            halves.push((pair, width));
            (level, width) = (self.apply(ScalarOp::Mul, &pair)?, half);
        }
        let mut others = self.filled(ty, 1, &with(1));
        for ([low, high], width) in halves.into_iter().rev() {
            let parts = [self.apply(ScalarOp::Mul, &[others, high])?, self.apply(ScalarOp::Mul, &[others, low])?];
            let both = self.concatenate(rank, &parts)?;
            others = self.slice(both, rank, range(0, width), 1)?;
        }
        self.reshape(others, &shape)
    }
}
