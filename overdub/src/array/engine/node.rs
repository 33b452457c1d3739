//! The expression that a lazy array is. Building one checks nothing, and reuses the nodes of those that were dropped.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::ops::{Bound, Deref};
use std::sync::Arc;

use overdub_arrays::Reducer;
use overdub_ir::{Literal, Module, Scalar, ScalarOp};
use overdub_notation::Statement;
use smallvec::SmallVec;

use super::layout::Layout;
use crate::array::owned::Shape;
use crate::reflect::registry::Callee;

pub type Caller = &'static std::panic::Location<'static>;

/// Addresses are plain numbers, so that dropping an expression doesn't need its arrays to be alive.
#[derive(Clone)]
pub enum Input {
    Scalar(Literal),
    Slice {
        ty: Scalar,
        start: usize,
        len: usize,
    },
    /// In row-major order. `shape` is the address of a [`Shape`] that is borrowed with the elements.
    Dense {
        ty: Scalar,
        start: usize,
        shape: usize,
    },
    /// The target of the update with this number, before it is written.
    Target(u64),
    Node(Shared),
}

pub struct Node {
    pub operation: Operation,
    pub inputs: SmallVec<[Input; 3]>,
    pub caller: Caller,
}

#[derive(Hash)]
pub enum Operation {
    Scalar(ScalarOp),
    Cast(Scalar),
    Power(i32),
    /// With its result type.
    Call(Applied, Scalar),
    /// Over these axes or all, which stay with length 1 if the flag is set.
    Reduce(Reducer, Option<Shape>, bool),
    MatMul,
    /// To these axes, or in reverse.
    Permute(Option<Shape>),
    Slice {
        axis: usize,
        bounds: [Bound<usize>; 2],
        step: isize,
    },
    At {
        axis: usize,
        index: usize,
    },
    InsertAxis(usize),
    Reshape(Shape),
    BroadcastTo(Shape),
    Concatenate(usize),
    Count(usize),
    Named(Box<str>),
    /// Gives its input, a [`Input::Slice`] over all its elements, another shape and strides.
    Strided(Shape, SmallVec<[isize; 4]>),
    /// With the type of a new array. The inputs are the statement's arrays, and its other operands are here.
    Notation(ByAddress<Statement>, Others, Scalar),
    /// An array on a GPU. It has no [`Layout`], so that no code for the CPU can take it for its own.
    #[cfg(feature = "cuda")]
    Resident(Box<super::device::Resident>),
}

#[derive(Clone)]
pub enum Applied {
    Function(Callee),
    Module(ByAddress<Module>),
}

pub type Others = SmallVec<[Other; 2]>;

#[derive(Clone, Hash)]
pub enum Other {
    Size(i128),
    Function(Applied),
}

/// A plan that has one in its key keeps it alive, so that nothing else gets its address.
pub struct ByAddress<T>(pub Arc<T>);

impl<T> Clone for ByAddress<T> {
    fn clone(&self) -> Self {
        ByAddress(self.0.clone())
    }
}

impl<T> Hash for ByAddress<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Hash for Applied {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Applied::Function(callee) => (0_u8, callee.id, callee.name.as_ptr()).hash(state),
            Applied::Module(module) => (1_u8, module).hash(state),
        }
    }
}

/// The most nodes that a thread keeps for reuse.
const SPARE_NODES: usize = 128;

thread_local!(static SPARE: RefCell<Vec<Arc<Node>>> = const { RefCell::new(Vec::new()) });

/// It is empty only while it is dropped.
#[derive(Clone)]
pub struct Shared(Option<Arc<Node>>);

impl Shared {
    /// Whether it may be reached in more than one way.
    pub fn is_shared(&self) -> bool {
        self.0.as_ref().is_some_and(|node| Arc::strong_count(node) > 1)
    }
}

impl Deref for Shared {
    type Target = Node;

    #[inline]
    fn deref(&self) -> &Node {
        self.0.as_ref().expect("the node is not being dropped")
    }
}

/// The node, if nothing else refers to it. `Arc::get_mut` would lock out weak references, of which there are none.
#[inline]
fn unique(node: &mut Arc<Node>) -> Option<&mut Node> {
    (Arc::strong_count(node) == 1).then(|| {
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        // SAFETY: this is the only reference, and the fence orders all uses through the earlier ones before now.
        unsafe { &mut *Arc::as_ptr(node).cast_mut() }
    })
}

/// It doesn't recurse, so an expression may be of any depth.
impl Drop for Shared {
    fn drop(&mut self) {
        let Some(first) = self.0.take() else { return };
        let mut first = Some(first);
        let _ = SPARE.try_with(|spare| spare.try_borrow_mut().map(|mut spare| dismantle(first.take(), &mut spare)));
        if first.is_some() {
            dismantle(first, &mut Vec::new());
        }
    }
}

/// Adds `root`, and the nodes that only it refers to, to the empty nodes in `spare`.
fn dismantle(root: Option<Arc<Node>>, spare: &mut Vec<Arc<Node>>) {
    let mut next = spare.len();
    let keep_if_unique = |mut node: Arc<Node>| unique(&mut node).is_some().then_some(node);
    spare.extend(root.and_then(keep_if_unique));
    while next < spare.len() {
        while let Some(input) = unique(&mut spare[next]).and_then(|node| node.inputs.pop()) {
            if let Input::Node(mut shared) = input
                && let Some(node) = shared.0.take().and_then(keep_if_unique)
            {
                spare.push(node);
            }
        }
        unique(&mut spare[next]).into_iter().for_each(|node| node.operation = Operation::MatMul);
        next += 1;
    }
    if spare.len() > SPARE_NODES {
        spare.truncate(SPARE_NODES);
        spare.shrink_to(2 * SPARE_NODES);
    }
}

impl Input {
    #[inline]
    #[track_caller]
    pub fn node(operation: Operation, inputs: impl IntoIterator<Item = Input>) -> Input {
        let (mut shared, caller) = (blank_node(), std::panic::Location::caller());
        let node = unique(&mut shared).expect("a blank node is not shared");
        (node.operation, node.caller) = (operation, caller);
        inputs.into_iter().for_each(|input| node.inputs.push(input));
        Input::Node(Shared(Some(shared)))
    }

    /// The view that `operation` makes. A part of an array in memory becomes an array of its own, so that all parts of one
    /// shape share a plan.
    ///
    /// # Safety
    /// The array is still borrowed.
    #[track_caller]
    pub unsafe fn view(self, operation: Operation) -> Input {
        // SAFETY: as the caller promises.
        match unsafe { self.layout() }.and_then(|layout| layout.part(&operation)) {
            Some((elements, strided)) => Input::node(strided, [elements]),
            None => Input::node(operation, [self]),
        }
    }

    /// # Safety
    /// The array is still borrowed.
    #[inline]
    pub unsafe fn layout(&self) -> Option<Layout<'_>> {
        match self {
            Input::Slice { ty, start, len } => {
                Some(Layout { start: *start, ty: *ty, shape: std::slice::from_ref(len), strides: None })
            }
            &Input::Dense { ty, start, shape } => {
                // SAFETY: the shape is borrowed with the elements, as the caller promises those are.
                let shape: &Shape = unsafe { &*std::ptr::with_exposed_provenance(shape) };
                Some(Layout { start, ty, shape, strides: None })
            }
            Input::Node(node) => match (&node.operation, node.inputs.first()) {
                (Operation::Strided(shape, strides), Some(&Input::Slice { ty, start, .. })) => {
                    Some(Layout { start, ty, shape, strides: Some(strides) })
                }
                _ => None,
            },
            Input::Scalar(_) | Input::Target(_) => None,
        }
    }
}

fn blank_node() -> Arc<Node> {
    let spare = SPARE.try_with(|spare| spare.try_borrow_mut().ok()?.pop()).ok().flatten();
    let new = || {
        Arc::new(Node { operation: Operation::MatMul, inputs: SmallVec::new(), caller: std::panic::Location::caller() })
    };
    spare.unwrap_or_else(new)
}
