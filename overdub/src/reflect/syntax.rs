//! The syntax tree that `#[overdub]` emits as static data.
//!
//! A *slot* is the number of a probe in the witness, a *site* that of a thunk, and a *target* that of something that a
//! jump can leave.
#![allow(missing_docs)]

// The tree is written with these names, which the user's module may have given other meanings.
pub use std::option::Option::{None, Some};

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
    pub params: &'static [Param],
    /// The slot of the result type.
    pub result: usize,
    /// How many references with an elided lifetime it shows. Those last only as long as a parameter's.
    pub elided_references: usize,
    pub variables: &'static [Variable],
    /// It is target zero.
    pub body: Node,
}

pub struct Param {
    pub pattern: Pattern,
    pub slot: usize,
    pub span: Span,
    /// How many references with an elided lifetime its type shows. Those aren't `'static`.
    pub elided_references: usize,
}

/// The name, the slot, and whether it is `mut`.
pub struct Variable(pub &'static str, pub usize, pub bool);

/// The slot is that of the expression's type, where it was probed.
pub struct Expr(pub Span, pub Option<usize>, pub Kind);

pub type Node = &'static Expr;

pub enum Kind {
    /// The slot is the literal's, or with the flag that of the cast which the unsuffixed literal is under.
    Literal(Number, usize, bool),
    /// A constant, static, string or function.
    Constant,
    Variable(usize),
    /// One of several variables with the same spelling. The slot says which.
    Shadowed(usize),
    /// The operator, the operand and the site.
    Unary(&'static str, Node, Option<usize>),
    Deref(Node),
    /// Whether it is `&mut`, and the place.
    Borrow(bool, Node),
    Binary(Node, &'static str, Node, usize),
    /// `&&`, or with the flag `||`.
    Logic(Node, bool, Node),
    Assign(Node, Node),
    Compound(Node, &'static str, Node, usize),
    Cast(Node),
    /// The span is that of the brackets.
    Index(Node, Node, Span),
    Field(Node, &'static str),
    Tuple(&'static [Node]),
    Array(&'static [Node]),
    /// An array that has no slot, with that of its elements.
    ArrayOf(usize, &'static [Node]),
    /// The length is in the type.
    Repeat(Node),
    /// The variant's name, the fields, and the base after `..`.
    Struct(&'static str, &'static [(&'static str, Node)], Option<Node>),
    /// The bounds, and whether the end is included.
    Range(Option<Node>, Option<Node>, bool),
    Vec(&'static [Node]),
    VecRepeat(Node, Node),
    /// The callee's slot, the variable that it is if any, the arguments and the site.
    Call(usize, Option<Node>, &'static [Node], Option<usize>),
    Method(&'static Method),
    Closure(&'static Closure),
    Format(&'static Format),
    /// An expression in `skip!`.
    Skipped(Node),
    /// A failure with a fixed message.
    Fail(&'static str),
    /// The statements and the tail.
    Block(&'static [Node], Option<Node>),
    Labelled(usize, Node),
    /// The pattern, the value and the `else`.
    Let(Pattern, Option<Node>, Option<Node>),
    /// `let` in a condition.
    Matches(Pattern, Node),
    If(Node, Node, Option<Node>),
    Match(Node, &'static [Arm]),
    /// The target, the condition of a `while`, and the body.
    Loop(usize, Option<Node>, Node),
    /// The target, the pattern, what is iterated over, and the body.
    For(usize, Pattern, Node, Node),
    /// Also `return`, whose target is the function or closure.
    Break(usize, Option<Node>),
    Continue(usize),
    /// The operand, the target, the slot of the target's type, and the site that converts an error.
    Try(Node, usize, usize, usize),
}

pub enum Number {
    Int(i128),
    /// Text, since it must be rounded only once, to a type that the macro doesn't know.
    Float(&'static str),
}

pub struct Method {
    pub receiver: Node,
    pub name: &'static str,
    pub name_span: Span,
    pub arguments: &'static [Node],
    pub has_turbofish: bool,
    pub site: Option<usize>,
    /// The site that words the failure of `unwrap` or `expect`.
    pub failure: Option<usize>,
    /// The slot of the same call with a decoy in scope.
    pub decoy: Option<usize>,
    pub namesakes: &'static [Namesake],
}

/// A method of the same name in the crate: the type that it is for, or `*` for any, its trait if it has one, and
/// how it takes `self`.
pub struct Namesake(pub &'static str, pub &'static str, pub Takes);

#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Value,
    Shared,
    Mutable,
}

pub struct Closure {
    pub params: &'static [Pattern],
    pub body: Node,
    pub target: usize,
    pub is_move: bool,
    /// The variables from outside that it may use.
    pub captures: &'static [usize],
}

pub struct Format {
    pub name: &'static str,
    pub purpose: Purpose,
    /// Each is a reference.
    pub arguments: &'static [Node],
    pub site: usize,
    /// The site that says whether a log event is on, if its arguments might fail or have effects.
    pub is_enabled: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Output,
    Text,
    Failure,
}

/// The pattern, the guard and the body.
pub struct Arm(pub Pattern, pub Option<Node>, pub Node);

pub type Pattern = &'static Pat;

pub enum Pat {
    Wild,
    /// The variable, `Some` for `ref` with whether it is `ref mut`, and the pattern after `@`.
    Binding(usize, Option<bool>, Option<Pattern>),
    /// A name that is a constant if its slot has a value, and else binds the variable.
    Name(usize, usize),
    Equal(Bound),
    /// The bounds, and whether the end is included.
    Range(Option<Bound>, Option<Bound>, bool),
    Deref(Pattern),
    /// The variant's name, and the patterns before and after any `..`.
    Positional(&'static str, &'static [Pattern], &'static [Pattern]),
    Fields(&'static str, &'static [(&'static str, Pattern)]),
    /// A unit variant or unit struct.
    Unit(&'static str),
    /// The patterns before `..`, that of the rest if there is one, and those after it.
    Slice(&'static [Pattern], Option<Pattern>, &'static [Pattern]),
    Or(&'static [Pattern]),
}

pub enum Bound {
    Literal(Number),
    /// By its slot.
    Constant(usize),
}
