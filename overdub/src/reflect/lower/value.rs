//! What an expression gives: a tree with IR values as its leaves.

use std::rc::Rc;

use overdub_ir::{Expr, Type, Value};

use super::library::{Adaptor, Items};
use super::scope::Cell;
use crate::data::ty::{HostTy, Shape, Ty};
use crate::reflect::syntax::Closure;

#[derive(Clone, Default, PartialEq)]
pub(super) enum Val {
    /// Not yet assigned, moved away, or the fields of a variant that the value isn't.
    #[default]
    Unset,
    Leaf(Value),
    /// A leaf that a branch or loop will supply.
    Hole(Type),
    Node(Rc<(Tag, Vec<Val>)>),
}

/// The kind of a node. Each comment lists its children.
#[derive(Clone, PartialEq)]
pub(super) enum Tag {
    /// The fields. For an enum: the tag, and a tuple for each variant.
    Record(&'static Shape),
    /// The elements of a short array, which have this type.
    Array(Ty),
    /// The handle of owned elements. A pinned one keeps its handle for life, so that it can be lent.
    Buffer {
        element: Ty,
        holds: Holds,
        is_pinned: bool,
    },
    /// The view of borrowed elements. The length is that of an array.
    Elements(Ty, Option<usize>),
    /// The view and the index of a value in memory.
    Stored(Ty),
    /// The handle.
    Host(HostTy),
    /// A `&`, with a copy of its referent, which can't change while it is borrowed.
    Shared(Origin),
    /// A `&mut`, with a referent that is all in memory.
    Lent,
    /// A `&mut` to a part of a variable. A step is a child, or else the next of the indices that are this node's
    /// children.
    Pointer(Cell, Vec<Option<usize>>),
    /// The start and the end.
    Range {
        has_start: bool,
        has_end: bool,
        is_closed: bool,
    },
    /// With the frame that it was made in. A `move` closure has its captures.
    Closure(ClosureRef, usize),
    /// A closure whose captured variable has since been assigned.
    Spent,
    /// A function item, by its slot.
    Function(usize),
    Iterator(Adaptor),
    Items(Items),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    Vec,
    Array(usize),
    One,
}

/// How long the native reference may last. A host call must not get a short-lived copy in place of a `'static` one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    Short,

    Lasting,
}

#[derive(Clone, Copy)]
pub(super) struct ClosureRef(pub &'static Closure);

impl PartialEq for ClosureRef {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

/// Two values that no one tree can stand for, with the variables that they point to.
pub(super) struct Clash(pub Vec<Cell>);

impl From<Expr<'_>> for Val {
    fn from(expr: Expr<'_>) -> Val {
        Val::Leaf(expr.id())
    }
}

impl Tag {
    pub fn of(self, children: impl IntoIterator<Item = Val>) -> Val {
        Val::Node(Rc::new((self, children.into_iter().collect())))
    }

    pub fn is_reference(&self) -> bool {
        matches!(self, Tag::Shared(_) | Tag::Lent | Tag::Pointer(..))
    }

    /// Whether dropping the node drops its children.
    pub fn owns_children(&self) -> bool {
        matches!(self, Tag::Record(_) | Tag::Array(_) | Tag::Iterator(_) | Tag::Items(_))
    }

    /// Whether the node's handle must be dropped.
    pub fn owns_handle(&self) -> bool {
        matches!(self, Tag::Buffer { .. } | Tag::Host(HostTy { is_copy: false, .. }))
    }
}

impl Val {
    pub fn unit() -> Val {
        Val::tuple([])
    }

    pub fn tuple(fields: impl IntoIterator<Item = Val>) -> Val {
        Tag::Record(Shape::TUPLE).of(fields)
    }

    pub fn tag(&self) -> Option<&Tag> {
        if let Val::Node(node) = self { Some(&node.0) } else { None }
    }

    pub fn children(&self) -> &[Val] {
        if let Val::Node(node) = self { &node.1 } else { &[] }
    }

    pub fn child(&self, place: usize) -> Val {
        self.children().get(place).cloned().unwrap_or_default()
    }

    pub fn shape(&self) -> Option<&'static Shape> {
        if let Tag::Record(shape) = self.tag()? { Some(shape) } else { None }
    }

    /// Whether this is an array of ours or of ndarray's.
    pub fn is_array(&self) -> bool {
        self.shape().is_some_and(Shape::is_array)
    }

    pub fn is_unit(&self) -> bool {
        self.shape() == Some(Shape::TUPLE) && self.children().is_empty()
    }

    pub fn is_reference(&self) -> bool {
        self.tag().is_some_and(Tag::is_reference)
    }

    /// What is behind any `&`s.
    pub fn referent(&self) -> &Val {
        if let Some(Tag::Shared(_)) = self.tag() { self.children()[0].referent() } else { self }
    }

    pub fn with_children(&self, children: impl IntoIterator<Item = Val>) -> Val {
        self.tag().map_or(self.clone(), |tag| tag.clone().of(children))
    }

    pub fn with_child(&self, place: usize, child: Val) -> Val {
        let mut children = self.children().to_vec();
        if let Some(old) = children.get_mut(place) {
            *old = child;
        }
        self.with_children(children)
    }

    pub fn try_map<E>(&self, change: impl FnMut(&Val) -> Result<Val, E>) -> Result<Val, E> {
        Ok(self.with_children(self.children().iter().map(change).collect::<Result<Vec<_>, E>>()?))
    }

    /// The tree with every `&` in it lasting as long as `origin` says.
    pub fn with_origin(&self, origin: Origin) -> Val {
        let children = self.children().iter().map(|child| child.with_origin(origin));
        if let Some(Tag::Shared(_)) = self.tag() {
            Tag::Shared(origin).of(children)
        } else {
            self.with_children(children)
        }
    }

    /// How long the longest-lived `&` in the tree may last.
    pub fn origin(&self) -> Origin {
        let own = if let Some(&Tag::Shared(origin)) = self.tag() { origin } else { Origin::Short };
        self.children().iter().map(Val::origin).fold(own, Origin::max)
    }

    /// Whether this node or one in it `is_wanted`.
    pub fn has(&self, is_wanted: &impl Fn(&Val) -> bool) -> bool {
        is_wanted(self) || self.children().iter().any(|child| child.has(is_wanted))
    }

    pub fn needs_drop(&self) -> bool {
        self.tag().is_some_and(|tag| {
            tag.owns_handle() || (tag.owns_children() && self.children().iter().any(Val::needs_drop))
        })
    }

    /// The tree with everything that is no node replaced, in order.
    pub fn map_leaves(&self, replace: &mut impl FnMut(&Val) -> Val) -> Val {
        match self {
            Val::Node(node) => node.0.clone().of(node.1.iter().map(|child| child.map_leaves(replace))),
            leaf => replace(leaf),
        }
    }

    pub fn for_each_leaf(&self, visit: &mut impl FnMut(Value)) {
        match self {
            Val::Leaf(value) => visit(*value),
            node => node.children().iter().for_each(|child| child.for_each_leaf(visit)),
        }
    }

    /// The tree that has the shapes of both, with `join` of each pair of leaves.
    pub fn zip(&self, other: &Val, join: &mut impl FnMut(&Val, &Val) -> Result<Val, Clash>) -> Result<Val, Clash> {
        let tag = match (self.tag(), other.tag()) {
            (Some(Tag::Spent), _) | (_, Some(Tag::Spent)) => return Ok(Tag::Spent.of([])),
            (Some(a), Some(b)) if a == b && self.children().len() == other.children().len() => a.clone(),
            (Some(Tag::Shared(a)), Some(Tag::Shared(b))) => Tag::Shared(*a.max(b)),
            (None, None) => return join(self, other),
            (Some(tag), None) if *other == Val::Unset => tag.clone(),
            (None, Some(tag)) if *self == Val::Unset => tag.clone(),
            // A block that rustc knows never to end passes for any type.
            _ if self.is_unit() => return Val::Unset.zip(other, join),
            _ if other.is_unit() => return self.zip(&Val::Unset, join),
            (a, b) => {
                let cell = |tag: Option<&Tag>| if let Tag::Pointer(cell, _) = tag? { Some(*cell) } else { None };
                return Err(Clash(cell(a).into_iter().chain(cell(b)).collect()));
            }
        };
        let len = self.children().len().max(other.children().len());
        let children = (0..len).map(|place| self.child(place).zip(&other.child(place), join));
        Ok(tag.of(children.collect::<Result<Vec<_>, _>>()?))
    }

    /// The tree with its holes filled in order.
    pub fn fill(&self, values: &mut impl Iterator<Item = Value>) -> Val {
        self.map_leaves(&mut |leaf| match leaf {
            Val::Hole(_) => values.next().map_or(Val::Unset, Val::Leaf),
            leaf => leaf.clone(),
        })
    }
}
