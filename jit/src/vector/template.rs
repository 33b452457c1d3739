//! The lane graph of one function of scalars, made once so that it can be copied into many routines.

use overdub_ir::{Access, Builder, Copier, Literal, Math, Module, Op, Scalar, Type, Values, Verbatim};

use super::graph::{LaneOp, Node, NodeId};
use super::vectorise_for;

/// Straight-line nodes, in which `Word(k)` is the function's parameter `k`. Lanes may exit.
pub struct Template {
    pub nodes: Vec<Node>,
    pub result: NodeId,
    /// The nodes that take an instruction.
    pub cost: usize,
}

/// How many vectors the order of a template is meant for.
pub const INTERLEAVED: usize = 4;

impl Template {
    /// The template of the optimised `module`, unless that needs loops, memory, calls or wider lanes.
    pub fn new(module: &Module, lane_bits: u32) -> Option<Template> {
        // The parameters are the same on each pass, so the vectoriser reads them from words.
        let module = in_loop(module, false);
        let function = module.entry();
        let (insts, params) = (function.insts(function.body()), function.params(function.body()));
        let inst = *insts.iter().find(|&&inst| matches!(function.op(inst), Op::For { .. }))?;
        let vector_loop = vectorise_for(function, inst, Math::Accurate, lane_bits).ok()?;
        let mut body = vector_loop.body.scheduled(INTERLEAVED);
        for node in &mut body.nodes {
            match node.op {
                LaneOp::Word(word) => {
                    let (value, _) = vector_loop.arguments.values.iter().find(|captured| captured.1 == word)?;
                    node.op = LaneOp::Word(params[..params.len() - 1].iter().position(|param| param == value)?);
                }
                LaneOp::Exit => {}
                LaneOp::BlockStart | LaneOp::Gather { .. } | LaneOp::Repeated { .. } => return None,
                op if op.is_control() || op.is_of_its_lanes() => return None,
                _ => {}
            }
        }
        let [(_, result)] = body.effects.stores[..] else { return None };
        (body.lane_bits == lane_bits).then(|| Template { cost: body.cost() - 1, nodes: body.nodes, result })
    }
}

/// A function of scalars as a loop: `fn(a: &[A], b: &[B], .., results: &mut [R])`, over the length of `results`.
///
/// # Panics
/// The entry doesn't have exactly one result.
pub fn over_rows(module: &Module) -> Module {
    in_loop(module, true)
}

fn in_loop(module: &Module, takes_views: bool) -> Module {
    let entry = module.entry();
    let [result] = &entry.signature().results[..] else { panic!("a function of rows has one result") };
    let input = |ty: &Type| if takes_views { Type::view(ty.clone(), Access::Shared) } else { ty.clone() };
    let (inputs, count) = (entry.signature().params.iter().map(input), entry.signature().params.len());
    let ir = Builder::new(entry.name(), inputs.chain([Type::view(result.clone(), Access::Mutable)]));
    let results = ir.param(count);
    ir.for_range(ir.emit_literal(Literal::from_int(Scalar::INDEX, 0)), results.length(), &[], |row, _| {
        let element = |place| if takes_views { ir.param(place).load(row) } else { ir.param(place) };
        let arguments: Values = (0..count).map(|place| element(place).id()).collect();
        results.store(row, Copier::new(entry, &ir).splice(entry.body(), &arguments, &mut Verbatim)[0]);
        []
    });
    let mut module = module.clone();
    let rows = module.add(ir.finish([]));
    module.rooted_at(rows.id())
}
