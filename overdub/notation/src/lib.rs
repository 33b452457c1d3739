//! Index notation as text: its grammar, and every check that needs no arrays. `overdub::tensor!` runs this while
//! compiling, and `overdub::array::Notation` at run time, so the two can't differ.
#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "only overdub's own crates use it")]

mod builtins;
mod lex;
mod parse;
mod resolve;

use std::ops::Range;

pub use builtins::{Boundary, Reducer};

/// Bytes of the text.
pub type Span = Range<usize>;
/// A place in [`Statement::exprs`].
pub type ExprId = usize;
/// A place in [`Statement::indices`].
pub type IndexId = usize;
/// A place in [`Statement::operands`].
pub type OperandId = usize;

#[derive(Clone, Debug)]
pub struct Mistake {
    pub message: String,
    pub help: Option<String>,
    pub span: Span,
}

impl Mistake {
    pub fn new(message: impl Into<String>, span: &Span) -> Mistake {
        Mistake { message: message.into(), help: None, span: span.clone() }
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Mistake {
        Mistake { help: Some(help.into()), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `:=`
    Define,
    /// `=`
    Assign,
    /// `+=`
    Add,
}

#[derive(Debug)]
pub struct Statement {
    pub text: String,
    pub name: String,
    pub mode: Mode,
    /// The array on the left, unless the statement defines a new one.
    pub target: Option<OperandId>,
    pub left: Vec<Subscript>,
    pub right: ExprId,
    /// Each comes after its arguments, and is an argument of at most one other.
    pub exprs: Vec<Expr>,
    /// In order of first appearance, so those on the left come first.
    pub indices: Vec<Index>,
    pub operands: Vec<Operand>,
}

#[derive(Debug)]
pub struct Subscript {
    pub expr: ExprId,
    /// Whether it ends in `+ _`, which shifts it to start at zero.
    pub is_rebased: bool,
}

#[derive(Debug)]
pub struct Index {
    pub name: String,
    pub span: Span,
    /// Its start and its end, if they are written.
    pub range: Option<[ExprId; 2]>,
    /// Whether it is on the left.
    pub is_free: bool,
}

#[derive(Debug)]
pub struct Operand {
    pub name: String,
    pub span: Span,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// With its rank. A scalar has rank 0.
    Array(usize),
    /// An integer in a subscript or a range.
    Size,
    /// With its count of arguments.
    Function(usize),
}

#[derive(Debug)]
pub struct Expr {
    pub kind: Kind,
    pub args: Vec<ExprId>,
    pub span: Span,
    pub is_parenthesised: bool,
    /// The indices that are reduced here: by a reducer, or by the sum over a term.
    pub reduces: Vec<IndexId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Int(u64),
    /// Its digits, so that it is rounded once whatever its type.
    Float(String),
    Bool(bool),
    Index(IndexId),
    Size(OperandId),
    /// The arguments are the subscripts.
    Element(OperandId),
    /// An op of the IR, by its name. `powf` stands for any power.
    Op(&'static str),
    /// To the type of this name.
    Cast(&'static str),
    Call(OperandId),
    Reduce(Reducer),
    /// A whole subscript. A second argument is how far the index may run past each end.
    Boundary(Boundary),
}

impl Statement {
    pub fn parse(text: &str) -> Result<Statement, Mistake> {
        let mut statement = parse::statement(text)?;
        resolve::resolve(&mut statement)?;
        Ok(statement)
    }

    /// `root` and all below it, each after its arguments.
    pub fn subtree(&self, root: ExprId) -> Range<ExprId> {
        let mut first = root;
        while let Some(&arg) = self.exprs[first].args.first() {
            first = arg;
        }
        first..root + 1
    }

    /// The indices that are written in `root`, with repeats.
    pub fn indices_in(&self, root: ExprId) -> impl Iterator<Item = IndexId> {
        self.exprs[self.subtree(root)].iter().filter_map(|expr| match expr.kind {
            Kind::Index(index) => Some(index),
            _ => None,
        })
    }

    pub fn text_of(&self, expr: ExprId) -> &str {
        &self.text[self.exprs[expr].span.clone()]
    }
}

impl Expr {
    pub fn is_comparison(&self) -> bool {
        matches!(self.kind, Kind::Op("eq" | "ne" | "lt" | "le" | "gt" | "ge"))
    }

    /// The arguments that have this expression's own type.
    pub fn args_of_its_type(&self) -> &[ExprId] {
        match self.kind {
            _ if self.is_comparison() => &[],
            Kind::Op("select") => &self.args[1..],
            Kind::Reduce(Reducer::ArgMin | Reducer::ArgMax) => &[],
            Kind::Op(_) | Kind::Reduce(_) | Kind::Boundary(_) => &self.args,
            _ => &[],
        }
    }
}
