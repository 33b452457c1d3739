//! A job as a graph with shapes. This is where shape errors are found.

use std::any::Any;
use std::sync::Arc;

use overdub_arrays::graph::{Callee, Function, NodeId, Write};
use overdub_arrays::notation::{self, Binding};
use overdub_arrays::plan::GpuPlan;
use overdub_arrays::{Affine, Graph, Plan, Schedule};
use overdub_ir::{Error, ErrorKind, Module, Result, Scalar};
use overdub_notation::{Mode, Role, Statement};

use super::gpu::GpuJob;
use super::layout::Layout;
use super::node::{Applied, Input, Node, Operation, Other};
use super::walk::{Event, walk};
use super::{Job, Prepared};
use crate::array::owned::Shape;
use crate::reflect::registry::module_of;

type Writes = Vec<(NodeId, Write)>;

#[derive(Default)]
pub struct Built {
    pub graph: Graph,
    stack: Vec<NodeId>,
    buffers: Vec<NodeId>,
    nodes: Vec<NodeId>,
    scalars: usize,
    has_residents: bool,
    /// Those of an assignment in index notation.
    writes: Option<Writes>,
    /// What the job's key has the address of.
    kept: Vec<Arc<dyn Any + Send + Sync>>,
    callees: Vec<(Arc<Module>, Callee)>,
}

pub fn build(job: &Job<'_>) -> Result<Built> {
    let (mut built, mut outcome) = (Built::default(), Ok(()));
    walk(job, |event| {
        if outcome.is_ok() {
            outcome = built.event(event).map(|node| built.stack.push(node));
        }
    });
    outcome.map(|()| built)
}

/// The type of the elements of `statement`, if its operands decide that.
pub fn element_type(statement: &Statement, arrays: &[Input], others: &[Other]) -> Result<Option<Scalar>> {
    let mut built = build(&Job::new(arrays))?;
    let bindings = built.bindings(statement, &built.stack.clone(), others)?;
    notation::element_type(&mut built.graph, statement, &bindings)
}

impl Built {
    pub fn shapes(&self) -> Vec<Shape> {
        self.stack.iter().map(|&node| self.graph[node].shape.clone()).collect()
    }

    /// The shapes of the new results, and what is written to each target.
    fn writes(&mut self, job: &Job<'_>) -> Result<(Vec<Shape>, Writes)> {
        let shapes = if job.targets.is_empty() { self.shapes() } else { Vec::new() };
        let (graph, (given, values)) = (&mut self.graph, self.stack.split_at(job.targets.len()));
        given.iter().try_for_each(|&target| graph.check_target(target))?;
        let write = |(place, &value): (usize, &NodeId)| {
            let target = given
                .get(place)
                .map_or_else(|| graph.buffer(graph[value].ty, &shapes[place], None), |&target| Ok(target))?;
            Ok((target, graph.assignment(target, value)?))
        };
        let writes =
            self.writes.take().map_or_else(|| values.iter().enumerate().map(write).collect::<Result<_>>(), Ok)?;
        Ok((shapes, writes))
    }

    pub fn gpu_plan(mut self, job: &Job<'_>, misaligned: &[usize]) -> Result<GpuJob> {
        let (shapes, writes) = self.writes(job)?;
        let plan = GpuPlan::new(&mut self.graph, &writes, job.update.is_some(), misaligned);
        let location = self.graph.location;
        Ok(GpuJob { plan: plan.map_err(|error| error.at(&location))?, shapes, location, _kept: self.kept })
    }

    pub fn plan(mut self, job: &Job<'_>) -> Result<(Plan, Prepared)> {
        if self.has_residents {
            let error =
                Error::new(ErrorKind::Mismatch, "an array of this evaluation is on the GPU").at(&self.graph.location);
            return Err(error.with_help("evaluate it there with `.on(&device)`, or fetch the array with `to_host`"));
        }
        let ((shapes, writes), graph) = (self.writes(job)?, &mut self.graph);
        let plan = Plan::new(graph, &writes, job.update.is_some(), job.scheduler.unwrap_or(&Schedule::new()));
        let plan = plan.map_err(|error| error.at(&graph.location))?;
        let prepared = Prepared::new(&plan, job, shapes, self.kept).map_err(|error| error.at(&graph.location))?;
        Ok((plan, prepared))
    }

    fn event(&mut self, event: Event<'_>) -> Result<NodeId> {
        Ok(match event {
            Event::Scalar(literal) => {
                self.scalars += 1;
                self.graph.argument(literal.ty(), self.scalars - 1)
            }
            Event::Buffer(Layout { ty, shape, strides, .. }) => {
                *self.buffers.push_mut(self.graph.buffer(ty, shape, strides)?)
            }
            Event::SameBuffer(number) => self.buffers[number],
            Event::SameNode(number) => self.nodes[number],
            Event::Target(true) => self.stack[0],
            Event::Target(false) => {
                let error = Error::new(
                    ErrorKind::Mismatch,
                    "the array that `update` hands to its closure is used outside that update",
                );
                return Err(error.at(&self.graph.location).with_help("keep it lazy, and return what is made of it"));
            }
            Event::Node(node) => {
                self.graph.location = Some(node.caller.into());
                let inputs = self.stack.split_off(self.stack.len() - node.inputs.len());
                let result = self.node(node, &inputs).map_err(|error| error.at(&self.graph.location))?;
                *self.nodes.push_mut(result)
            }
        })
    }

    /// Whether `operation` calls a function that has effects.
    pub fn has_effects(&mut self, operation: &Operation) -> bool {
        let mut is_observed = |applied| self.callee(applied).is_ok_and(|callee| callee.has_effects());
        match operation {
            Operation::Call(applied, _) => is_observed(applied),
            Operation::Notation(_, others, _) => {
                others.iter().any(|other| matches!(other, Other::Function(applied) if is_observed(applied)))
            }
            _ => false,
        }
    }

    fn callee(&mut self, applied: &Applied) -> Result<Callee> {
        let module = match applied {
            Applied::Function(callee) => module_of(*callee)?,
            Applied::Module(module) => module.0.clone(),
        };
        if let Some((_, callee)) = self.callees.iter().find(|known| Arc::ptr_eq(&known.0, &module)) {
            return Ok(callee.clone());
        }
        self.kept.push(module.clone());
        Ok(self.callees.push_mut((module.clone(), Callee::new(module))).1.clone())
    }

    fn bindings(&mut self, statement: &Statement, arrays: &[NodeId], others: &[Other]) -> Result<Vec<Binding>> {
        let (mut arrays, mut others) = (arrays.iter(), others.iter());
        let binding = |operand: &overdub_notation::Operand| match operand.role {
            Role::Array(_) => Ok(Binding::Array(*arrays.next().expect("each array is bound"))),
            _ => match others.next().expect("each name is bound") {
                Other::Size(size) => Ok(Binding::Size(*size)),
                Other::Function(function) => self.callee(function).map(Binding::Function),
            },
        };
        statement.operands.iter().map(binding).collect()
    }

    pub fn node(&mut self, node: &Node, inputs: &[NodeId]) -> Result<NodeId> {
        let graph = &mut self.graph;
        let all_axes = || (0..graph[inputs[0]].shape.len()).collect::<Shape>();
        match &node.operation {
            Operation::Scalar(op) => graph.apply(*op, inputs),
            Operation::Cast(to) => graph.cast(inputs[0], *to),
            Operation::Power(exponent) => graph.power(inputs[0], *exponent),
            Operation::Call(function, result) => {
                let (params, callee) =
                    (inputs.iter().map(|&input| graph[input].ty.into()).collect::<Vec<_>>(), self.callee(function)?);
                crate::program::check_signature(
                    callee.module(),
                    &overdub_ir::Signature::new(params, [(*result).into()]),
                )?;
                self.graph.map(Function::Call(callee), inputs)
            }
            Operation::Reduce(reducer, axes, keeps_them) => {
                let axes = axes.clone().unwrap_or_else(all_axes);
                let (reduced, mut shape) = (graph.reduce(*reducer, inputs[0], &axes)?, graph[inputs[0]].shape.clone());
                axes.into_iter().for_each(|axis| shape[axis] = 1);
                if *keeps_them { graph.reshape(reduced, &shape) } else { Ok(reduced) }
            }
            Operation::MatMul => graph.matmul(inputs[0], inputs[1]),
            Operation::Permute(axes) => {
                let axes = axes.clone().unwrap_or_else(|| all_axes().into_iter().rev().collect());
                graph.permute(inputs[0], &axes)
            }
            &Operation::Slice { axis, bounds, step } => graph.slice(inputs[0], axis, bounds, step),
            &Operation::At { axis, index } => graph.at(inputs[0], axis, index),
            Operation::InsertAxis(axis) => graph.insert_axis(inputs[0], *axis),
            Operation::Reshape(shape) => graph.reshape(inputs[0], shape),
            Operation::BroadcastTo(shape) => graph.broadcast_to(inputs[0], shape),
            Operation::Concatenate(axis) => graph.concatenate(*axis, inputs),
            Operation::Count(len) => graph.position(Affine::variable(0), &[*len]),
            Operation::Named(name) => {
                graph.set_name(inputs[0], name);
                Ok(inputs[0])
            }
            #[cfg(feature = "cuda")]
            Operation::Resident(resident) => {
                self.has_residents = true;
                graph.buffer(resident.ty, &resident.shape, None)
            }
            Operation::Strided(..) => unreachable!("it has a layout"),
            Operation::Notation(statement, others, ty) => {
                self.kept.push(statement.0.clone());
                let bindings = self.bindings(&statement.0, inputs, others)?;
                if statement.0.mode == Mode::Define {
                    return notation::define(&mut self.graph, &statement.0, &bindings, *ty);
                }
                self.graph.check_target(self.stack[0])?;
                self.writes = Some(notation::assign(&mut self.graph, &statement.0, &bindings)?);
                Ok(self.stack[0])
            }
        }
    }
}
