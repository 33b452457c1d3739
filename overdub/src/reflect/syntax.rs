//! The syntax tree that `#[overdub]` emits as static data. A *slot* is the number of a probe in the witness.
#![allow(missing_docs)]

use overdub_ir::{Datum, Output, Result};
// The tree is written with these names, which the user's module may have given other meanings.
pub use std::option::Option::{None, Some};

use super::witness::Witness;

/// Line, column and width.
#[derive(Clone, Copy)]
pub struct Span(pub u32, pub u32, pub u32);

/// Why the macro made no tree.
pub struct Refusal {
    pub span: Span,
    pub what: &'static str,
    pub remedy: &'static str,
}

pub struct Function {
    pub describe: fn(&mut Witness),
    /// The first variables are the parameters.
    pub parameter_count: usize,
    /// The slot of the result type.
    pub result: usize,
    pub variables: &'static [Variable],
    pub body: Node,
}

pub struct Variable {
    pub slot: usize,
    pub span: Span,
}

pub struct Expr(pub Span, pub Kind);

pub type Node = &'static Expr;

pub enum Kind {
    Literal(Number, LiteralType),
    /// A constant or static, by its slot.
    Constant(usize),
    Variable(usize),
    /// One of several variables with the same spelling. The slot says which.
    Shadowed(usize),
    Neg(Node),
    Not(Node),
    Deref(Node),
    /// Whether it is `&mut`, and the place.
    Borrow(bool, Node),
    Binary(Node, &'static str, Node),
    /// The operator is that of a compound assignment.
    Assign(Node, Option<&'static str>, Node),
    /// The slot is the target type's.
    Cast(Node, usize),
    Index(Node, Node),
    /// The slice, the bounds, and the span of the brackets.
    Subslice(Node, Option<Node>, Option<Node>, Span),
    /// The slot is the callee's.
    Call(usize, &'static [Node]),
    /// The slot is that of the same call with `Decoy` in scope.
    Method(Node, &'static str, &'static [Node], Option<usize>),
    Print(&'static str, &'static [Node], fn(&[Datum], &mut Output<'_>) -> Result<()>),
    /// The statements and the tail.
    Block(&'static [Node], Option<Node>),
    Let(Option<usize>, Option<Node>),
    If(Node, Node, Option<Node>),
    Loop(&'static Loop),
    /// The target is the loop that this many others enclose.
    Break(usize),
    Continue(usize),
    Return(Option<Node>),
}

pub enum Number {
    Int(i128),
    /// Text, since it must be rounded only once, to a type that the macro doesn't know.
    Float(&'static str),
}

pub enum LiteralType {
    Probed(usize),
    /// The literal has no suffix, and is the operand of the cast with this slot.
    UnderCast(usize),
}

pub struct Loop {
    pub head: Head,
    pub body: Node,
    /// The variables from outside that the loop may assign.
    pub assigned: &'static [usize],
    pub has_break: bool,
    /// Whether the body may jump to somewhere outside the loop.
    pub has_escape: bool,
}

pub enum Head {
    Forever,
    While(Node),
    /// `copies` means that the pattern is `&variable`.
    For {
        source: Source,
        variable: Option<usize>,
        copies: bool,
    },
}

pub enum Source {
    /// Both bounds, and whether the end is included.
    Range(Option<Node>, Option<Node>, bool),
    Elements(Node),
}
