//! A lazy expression as nodes of the open blocks.
//!
//! Each operation goes into the outermost block that has its operands, so a loop doesn't repeat what doesn't change.
//! Nothing leaves a branch, and nothing that can fail leaves a loop that may make no pass. A call that has effects
//! stays in the block where it was written.

use std::sync::Arc;

use overdub_arrays::block::ArrayType;
use overdub_arrays::graph::{ArrayOp, NodeId};
use overdub_arrays::{Affine, Shape};
use overdub_ir::{self as ir, Error, ErrorKind, Literal, Result, Scalar, ScalarOp};

use super::scope::{Kind, Scope, missing_elements};
use crate::array::engine::build::Built;
use crate::array::engine::node::{Applied, Input, Node, Operation};

/// A copy of an array that a closure has borrowed.
pub(super) struct Constant {
    pub elements: ir::Array,
    source: Stored,
    node: NodeId,
}

/// Memory whose elements are not constants, but those of a node.
pub(super) struct Watched {
    pub memory: Stored,
    pub node: NodeId,
    pub is_read: bool,
}

/// An array in memory.
#[derive(PartialEq)]
pub(super) struct Stored {
    /// The lowest address.
    start: usize,
    ty: ArrayType,
    /// In elements from there.
    address: Affine,
}

impl Stored {
    /// # Safety
    /// The array is still borrowed.
    pub unsafe fn of(input: &Input) -> Option<Stored> {
        // SAFETY: as the caller promises.
        let layout = unsafe { input.layout() }?;
        let strided =
            |strides: &[isize]| Affine::strided(0, strides.iter().map(|&stride| stride as i64)).within(layout.shape);
        let address = layout.strides.map_or_else(|| Affine::row_major(layout.shape), strided);
        let least = if layout.shape.contains(&0) { 0 } else { address.bounds(layout.shape)[0] as i64 };
        Some(Stored {
            start: layout.start,
            ty: ArrayType::new(layout.ty, layout.shape),
            address: address.shifted(-least),
        })
    }

    pub fn is_row_major(&self) -> bool {
        self.address == Affine::row_major(&self.ty.shape)
    }

    fn end(&self) -> usize {
        let span = if self.ty.shape.contains(&0) { 0 } else { self.address.bounds(&self.ty.shape)[1] as usize + 1 };
        self.start + span * self.ty.ty.bytes() as usize
    }

    /// The bits of each element, in row-major order.
    ///
    /// # Safety
    /// The array is borrowed while they are read.
    unsafe fn bits(&self) -> impl Iterator<Item = u64> + '_ {
        let (ArrayType { ty, shape }, mut place) = (&self.ty, self.address.constant);
        let (mut index, strides): (Shape, Vec<i64>) =
            (0..shape.len()).map(|axis| (0, self.address.coefficient(axis))).unzip();
        (0..self.ty.count()).map(move |_| {
            // SAFETY: the place is that of an element, which the caller has borrowed.
            let bits = unsafe { read_bits(self.start + place as usize * ty.bytes() as usize, *ty) };
            for axis in (0..shape.len()).rev() {
                (index[axis], place) = (index[axis] + 1, place + strides[axis]);
                if index[axis] < shape[axis] {
                    break;
                }
                (index[axis], place) = (0, place - strides[axis] * shape[axis] as i64);
            }
            bits
        })
    }
}

/// # Safety
/// `address` is that of an initialised `ty`.
pub(super) unsafe fn read_bits(address: usize, ty: Scalar) -> u64 {
    let pointer = std::ptr::with_exposed_provenance::<u8>(address);
    // SAFETY: as the caller promises.
    unsafe {
        match ty.bytes() {
            1 => pointer.read().into(),
            2 => pointer.cast::<u16>().read().into(),
            4 => pointer.cast::<u32>().read().into(),
            _ => pointer.cast::<u64>().read(),
        }
    }
}

#[derive(Clone, Copy)]
enum Value {
    Literal(Literal),
    /// A node of the scope at this level.
    At(usize, NodeId),
}

/// The value as a node of the last of `scopes`.
fn lift(scopes: &mut [Scope], value: Value) -> Result<NodeId> {
    let last = scopes.len() - 1;
    let (level, mut node) = match value {
        Value::Literal(literal) => return Ok(scopes[last].block.graph.constant(literal, &[])),
        Value::At(level, node) => (level, node),
    };
    let (ty, op) = (scopes[level].block.type_of(node), &scopes[level].block.graph[node].op);
    if let ArrayOp::Const(literal) = *op {
        return Ok(scopes[last].block.graph.constant(literal, &ty.shape));
    }
    for scope in &mut scopes[level + 1..] {
        node = match scope.captures.iter().find(|capture| capture.0 == node) {
            Some(capture) => capture.1,
            None => scope.captures.push_mut((node, scope.block.input(&ty)?)).1,
        };
    }
    Ok(node)
}

/// # Safety
/// The array is still borrowed.
unsafe fn stored(scopes: &mut [Scope], source: Stored) -> Result<Value> {
    for (level, Scope { block, watched, .. }) in scopes.iter_mut().enumerate() {
        let overlaps = |own: &&mut Watched| own.memory.start.max(source.start) < own.memory.end().min(source.end());
        let Some(Watched { memory, node, is_read }) = watched.as_mut().filter(overlaps) else { continue };
        if source.start < memory.start || memory.end() < source.end() || source.ty.ty != memory.ty.ty {
            let error = Error::new(ErrorKind::Mismatch, "the expression reads an array that holds more than this one");
            return Err(error.with_help("differentiate by the whole array, and slice the gradient"));
        }
        *is_read = true;
        if source == *memory {
            return Ok(Value::At(level, *node));
        }
        let (flat, skipped) = (
            block.graph.reshape(*node, &[memory.ty.count()])?,
            (source.start - memory.start) / source.ty.ty.bytes() as usize,
        );
        return Ok(Value::At(
            level,
            block.graph.strided(flat, source.address.shifted(skipped as i64), &source.ty.shape),
        ));
    }
    let Scope { block, constants, .. } = &mut scopes[0];
    block.graph.check_size(&source.ty.shape)?;
    // SAFETY: as the caller promises.
    let bits = || unsafe { source.bits() };
    // The memory may have held another array at that time.
    let is_same = |known: &&Constant| {
        known.source == source
            && bits()
                .enumerate()
                .all(|(place, bits)| known.elements.as_slice().get(place).map(Literal::bits) == Some(bits))
    };
    if let Some(known) = constants.iter().find(is_same) {
        return Ok(Value::At(0, known.node));
    }
    let (elements, node) = (ir::Array::from_bits(source.ty.ty, bits()), block.input(&source.ty)?);
    constants.push(Constant { elements, source, node });
    Ok(Value::At(0, node))
}

fn operation(scopes: &mut [Scope], built: &mut Built, node: &Node, operands: &[Value]) -> Result<(usize, NodeId)> {
    if let Operation::Call(Applied::Module(module), ty) = &node.operation
        && Arc::ptr_eq(&module.0, missing_elements(*ty))
    {
        let error = Error::new(ErrorKind::Mismatch, "a traced array is used outside the closure that it belongs to");
        return Err(error.with_help("return it from that closure, or pass it in as an argument"));
    }
    let can_fail = matches!(
        node.operation,
        Operation::Call(..) | Operation::Notation(..) | Operation::Scalar(ScalarOp::Div | ScalarOp::Rem)
    );
    let holds_it = |kind: Kind| kind == Kind::Branch || matches!(kind, Kind::OpenLoop | Kind::Test) && can_fail;
    let floor = match built.has_effects(&node.operation) {
        true => Some(scopes.len() - 1),
        false => scopes.iter().rposition(|scope| holds_it(scope.kind)),
    };
    let levels =
        operands.iter().filter_map(|operand| if let Value::At(level, _) = operand { Some(*level) } else { None });
    let level = levels.fold(floor.unwrap_or(0), usize::max);
    let operands = operands.iter().map(|&operand| lift(&mut scopes[..=level], operand)).collect::<Result<Vec<_>>>()?;
    let (graph, location) = (&mut scopes[level].block.graph, node.caller.into());
    graph.location = Some(location);
    std::mem::swap(graph, &mut built.graph);
    let result = built.node(node, &operands);
    std::mem::swap(graph, &mut built.graph);
    let result = result.map_err(|error| error.at(&graph.location))?;
    if operands.is_empty() && matches!(graph[result].op, ArrayOp::Buffer(_)) {
        let error = Error::new(ErrorKind::Mismatch, "a trace can't capture an array that is on a device");
        return Err(error.at(&graph.location).with_help("fetch it with `to_host`"));
    }
    Ok((level, result))
}

/// The node of the innermost scope that `root` stands for.
///
/// # Safety
/// The arrays that it reads are still borrowed.
pub(super) unsafe fn lower(scopes: &mut [Scope], root: &Input) -> Result<NodeId> {
    // The flag says whether the operands are done.
    let (mut pending, mut values, mut built) = (vec![(root, false)], Vec::new(), Built::default());
    while let Some((input, is_ready)) = pending.pop() {
        // SAFETY: as the caller promises.
        let value = match (input, unsafe { Stored::of(input) }) {
            // SAFETY: likewise.
            (_, Some(source)) => unsafe { stored(scopes, source) }?,
            (&Input::Scalar(literal), _) => Value::Literal(literal),
            (Input::Node(node), _) if is_ready => {
                let (level, id) =
                    operation(scopes, &mut built, node, &values.split_off(values.len() - node.inputs.len()))?;
                scopes[level].known.insert(&raw const **node, (input.clone(), id));
                Value::At(level, id)
            }
            (Input::Node(node), _) => {
                let known =
                    |(level, scope): (usize, &Scope)| Some(Value::At(level, scope.known.get(&&raw const **node)?.1));
                let outer = &scopes[..scopes.len() - 1];
                let written = outer.iter().position(|scope| scope.calls.contains_key(&&raw const **node));
                match (scopes.iter().enumerate().find_map(known), written) {
                    (Some(value), _) => value,
                    (None, Some(level)) if built.has_effects(&node.operation) => {
                        // SAFETY: as the caller promises.
                        Value::At(level, unsafe { lower(&mut scopes[..=level], input) }?)
                    }
                    (None, _) => {
                        pending.push((input, true));
                        pending.extend(node.inputs.iter().rev().map(|operand| (operand, false)));
                        continue;
                    }
                }
            }
            _ => {
                let error =
                    Error::new(ErrorKind::Mismatch, "the array that `update` hands to its closure can't be traced");
                return Err(error.with_help("trace first, and assign the result"));
            }
        };
        values.push(value);
    }
    lift(scopes, values[0])
}
