//! Handles, names and namespaces.

use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use overdub_ir::{Error, Result};
use smallvec::SmallVec;

use super::Graph;
use super::slots::Id;
use super::types::{at, mismatch, not_found};

/// A node of a [`Graph`]. It stays valid through every edit but the node's removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node {
    pub(super) id: Id,
    pub(super) serial: u64,
}

mod sealed {
    pub enum Reference<'a> {
        Node(super::Node),
        Name(&'a str),
    }

    pub trait Sealed {
        fn reference(&self) -> Reference<'_>;
    }
}

pub(super) use sealed::Reference;

/// A [`Node`], or the name of one.
///
/// A name is looked up in the [current namespace](Graph::within), and then in those around it. One that starts with
/// `/` is a whole path.
pub trait NodeRef: sealed::Sealed {}

impl<T: sealed::Sealed + ?Sized> NodeRef for T {}

impl sealed::Sealed for Node {
    #[inline]
    fn reference(&self) -> Reference<'_> {
        Reference::Node(*self)
    }
}

impl sealed::Sealed for str {
    fn reference(&self) -> Reference<'_> {
        Reference::Name(self)
    }
}

impl sealed::Sealed for String {
    fn reference(&self) -> Reference<'_> {
        Reference::Name(self)
    }
}

impl<T: sealed::Sealed + ?Sized> sealed::Sealed for &T {
    #[inline]
    fn reference(&self) -> Reference<'_> {
        (**self).reference()
    }
}

/// The whole path of a new name.
pub(super) fn path_of(namespace: &str, name: &str) -> Result<String> {
    match name.strip_prefix('/') {
        _ if name.is_empty() || name == "/" => Err(mismatch("a name can't be empty")),
        Some(path) => Ok(path.into()),
        None => Ok([namespace, name].concat()),
    }
}

/// The namespace that a path is in, with its `/`.
pub(super) fn namespace_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |place| place + 1)]
}

/// What `get` finds for the innermost path that `name` can stand for.
pub(super) fn look_up<T>(mut namespace: &str, name: &str, get: impl Fn(&str) -> Option<T>) -> Option<T> {
    if let Some(path) = name.strip_prefix('/') {
        return get(path);
    }
    while let Some(inner) = namespace.strip_suffix('/') {
        if let Some(found) = get(&[namespace, name].concat()) {
            return Some(found);
        }
        namespace = namespace_of(inner);
    }
    get(name)
}

impl Graph {
    /// Runs `body` in a namespace inside the current one: a node that it calls `w` has the path `namespace/w`.
    pub fn within<R>(&mut self, namespace: &str, body: impl FnOnce(&mut Graph) -> R) -> R {
        let inner = self.prefix_of(namespace);
        let outer = std::mem::replace(&mut self.namespace, inner);
        let result = catch_unwind(AssertUnwindSafe(|| body(self)));
        self.namespace = outer;
        result.unwrap_or_else(|payload| resume_unwind(payload))
    }

    /// The node of this name.
    #[track_caller]
    pub fn node(&self, name: &str) -> Result<Node> {
        self.located(name).map(|id| self.slots.node(id))
    }

    /// Whether it has this node.
    pub fn contains(&self, node: impl NodeRef) -> bool {
        // The error of `find` would search every name for a hint.
        self.search(&self.namespace, &node.reference()).is_some()
    }

    /// Every node.
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.slots.ids().map(|id| self.slots.node(id))
    }

    /// The nodes in a namespace inside the current one, at any depth.
    pub fn nodes_in(&self, namespace: &str) -> Vec<Node> {
        let prefix = self.prefix_of(namespace);
        self.nodes().filter(|node| self.slots[node.id].name.starts_with(&prefix)).collect()
    }

    fn prefix_of(&self, namespace: &str) -> String {
        match namespace {
            "" => self.namespace.clone(),
            _ => path_of(&self.namespace, namespace.trim_end_matches('/')).map_or(String::new(), |path| path + "/"),
        }
    }

    #[inline]
    fn search(&self, namespace: &str, reference: &Reference<'_>) -> Option<Id> {
        match *reference {
            Reference::Node(node) => self.slots.find(node),
            Reference::Name(name) => look_up(namespace, name, |path| self.names.get(path).copied()),
        }
    }

    #[inline]
    pub(super) fn find_in(&self, namespace: &str, reference: Reference<'_>) -> Result<Id> {
        self.search(namespace, &reference).ok_or_else(|| self.unknown(&reference))
    }

    #[cold]
    fn unknown(&self, reference: &Reference<'_>) -> Error {
        let Reference::Name(name) = reference else {
            return not_found("this node was removed, or belongs to another graph");
        };
        let (error, ending) = (not_found(format!("no node is called `{name}`")), format!("/{name}"));
        let namesake = self.names.keys().filter(|path| path.ends_with(&ending)).min();
        let alike = self.names.keys().filter(|path| path.get(..3).is_some_and(|start| name.starts_with(start)));
        let namesake = namesake.or_else(|| alike.min());
        namesake.into_iter().fold(error, |error, path| error.with_help(format!("there is `{path}`")))
    }

    #[inline]
    pub(super) fn find(&self, node: impl NodeRef) -> Result<Id> {
        self.find_in(&self.namespace, node.reference())
    }

    /// [`find`](Self::find), with an error at the user's line.
    #[inline]
    #[track_caller]
    pub(super) fn located(&self, node: impl NodeRef) -> Result<Id> {
        let caller = Location::caller();
        self.find(node).map_err(|error| at(error, caller))
    }

    pub(super) fn find_all(&self, nodes: impl IntoIterator<Item: NodeRef>) -> Result<SmallVec<[Id; 4]>> {
        nodes.into_iter().map(|node| self.find(node)).collect()
    }
}
