//! Terms: arithmetic that is written down, and not done.

use std::any::TypeId;
use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops;
use std::sync::Arc;

use overdub_ir::{Literal, Primitive, ScalarOp};
use smallvec::{SmallVec, smallvec};

use super::formula::Arithmetic;
use super::names::Reference;
use super::rule::{AnyArguments, Arguments};
use super::types::Type;
use super::{Content, Node, NodeRef, Operator, Rule};
use crate::array::{Float, Number, Signed};
use crate::signature::with_arities;

/// Where the terms of one node are written. A [rule](super::Graph::define_rule) or a
/// [definition](super::Graph::define) is handed one.
pub struct Scope(RefCell<Vec<Step>>);

/// A value of type `T` that a node will compute. Integer arithmetic is exact: overflow fails the demand, in any build.
#[must_use]
pub struct Term<'s, T> {
    scope: &'s Scope,
    place: u32,
    ty: PhantomData<T>,
}

/// Operands come before the steps that use them.
pub(super) struct Step {
    pub kind: Kind,
    pub operands: SmallVec<[u32; 3]>,
    pub ty: Type,
}

pub(super) enum Kind {
    Constant(Literal),
    Arithmetic(Arithmetic),
    Node(Node),
    Named(Box<str>),
    /// With the id of the [`Rule`]'s type.
    Call(&'static str, TypeId, Arc<dyn AnyArguments>),
    Apply(Operator),
}

impl Scope {
    /// The steps that `write` takes, up to its result.
    pub(super) fn steps<T>(write: impl FnOnce(&Scope) -> Term<'_, T>) -> Vec<Step> {
        let scope = Scope(RefCell::default());
        let result = write(&scope).place;
        let mut steps = scope.0.into_inner();
        steps.truncate(result as usize + 1);
        steps
    }

    fn push<T>(&self, kind: Kind, operands: SmallVec<[u32; 3]>, ty: Type) -> Term<'_, T> {
        let mut steps = self.0.borrow_mut();
        steps.push(Step { kind, operands, ty });
        Term { scope: self, place: steps.len() as u32 - 1, ty: PhantomData }
    }

    /// A scalar that is known now.
    pub fn constant<T: Primitive>(&self, value: T) -> Term<'_, T> {
        self.push(Kind::Constant(value.into()), smallvec![], Type::scalar(T::TYPE))
    }

    /// The value of another node. In a rule, a name is looked up from the rule's namespace.
    pub fn node<T: Content>(&self, node: impl NodeRef) -> Term<'_, T> {
        let kind = match node.reference() {
            Reference::Node(node) => Kind::Node(node),
            Reference::Name(name) => Kind::Named(name.into()),
        };
        self.push(kind, smallvec![], T::NODE_TYPE)
    }

    /// The value of a rule on these arguments. It is one node, however often it is called. The call returns at once,
    /// so a recurrence may be as deep as memory allows.
    pub fn call<A: Arguments, T: Content>(&self, rule: Rule<A, T>, arguments: A) -> Term<'_, T> {
        self.push(Kind::Call(rule.name(), TypeId::of::<Rule<A, T>>(), Arc::new(arguments)), smallvec![], T::NODE_TYPE)
    }

    /// The result of an operator on a term or a tuple of terms.
    pub fn apply<'s, T: Content>(&'s self, operator: &Operator, operands: impl Terms<'s>) -> Term<'s, T> {
        self.push(Kind::Apply(operator.clone()), operands.places(self), T::NODE_TYPE)
    }

    /// The sum of the terms, from left to right. It is zero if there are none.
    pub fn sum<'s, T: Number>(&'s self, terms: impl IntoIterator<Item = Term<'s, T>>) -> Term<'s, T> {
        terms.into_iter().reduce(ops::Add::add).unwrap_or_else(|| self.constant(T::default()))
    }
}

/// A [`Term`], or a scalar of its type.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a `{T}` nor a term of one")]
pub trait TermLike<'s, T> {
    #[doc(hidden)]
    fn place_in(self, scope: &'s Scope) -> u32;
}

impl<'s, T: Primitive> TermLike<'s, T> for T {
    fn place_in(self, scope: &'s Scope) -> u32 {
        scope.constant(self).place
    }
}

impl<'s, T> TermLike<'s, T> for Term<'s, T> {
    fn place_in(self, scope: &'s Scope) -> u32 {
        assert!(std::ptr::eq(self.scope, scope), "a term was used outside the closure that wrote it");
        self.place
    }
}

/// A [`Term`], or a tuple of them.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a term nor a tuple of terms")]
pub trait Terms<'s> {
    #[doc(hidden)]
    fn places(self, scope: &'s Scope) -> SmallVec<[u32; 3]>;
}

impl<'s, T> Terms<'s> for Term<'s, T> {
    fn places(self, scope: &'s Scope) -> SmallVec<[u32; 3]> {
        smallvec![self.place_in(scope)]
    }
}

macro_rules! tuples {
    ($($name:ident $ty:ident $spare:ident)*) => {
        impl<'s, $($ty),*> Terms<'s> for ($(Term<'s, $ty>,)*) {
            #[allow(unused_variables, reason = "there may be no term")]
            fn places(self, scope: &'s Scope) -> SmallVec<[u32; 3]> {
                let ($($name,)*) = self;
                smallvec![$($name.place_in(scope)),*]
            }
        }
    };
}

with_arities!(tuples);

impl<'s, T> Term<'s, T> {
    fn then<R: Primitive>(self, arithmetic: Arithmetic, others: &[u32]) -> Term<'s, R> {
        let operands = [self.place].iter().chain(others).copied().collect();
        self.scope.push(Kind::Arithmetic(arithmetic), operands, Type::scalar(R::TYPE))
    }
}

macro_rules! methods {
    ($($kind:ident { $($name:ident $op:ident($($other:ident: $ty:ty)?) -> $result:ty;)* })*) => {$(
        impl<'s, T: $kind> Term<'s, T> {$(
            #[doc = concat!("The term of [`Op::", stringify!($op), "`](crate::Op::", stringify!($op), ").")]
            pub fn $name(self $(, $other: impl TermLike<'s, $ty>)?) -> Term<'s, $result> {
                self.then(Arithmetic::Op(ScalarOp::$op), &[$($other.place_in(self.scope))?])
            }
        )*}
    )*};
}

methods! {
    Number {
        min Min(other: T) -> T; max Max(other: T) -> T;
        equal Eq(other: T) -> bool; not_equal Ne(other: T) -> bool;
        less Lt(other: T) -> bool; less_equal Le(other: T) -> bool;
        greater Gt(other: T) -> bool; greater_equal Ge(other: T) -> bool;
    }
    Signed { abs Abs() -> T; }
    Float {
        sqrt Sqrt() -> T; floor Floor() -> T; exp Exp() -> T; ln Ln() -> T; sin Sin() -> T; cos Cos() -> T;
        tanh Tanh() -> T; powi Powi(exponent: i32) -> T; powf Powf(exponent: T) -> T;
    }
}

impl<'s, T: Number> Term<'s, T> {
    /// Rust's `as`.
    pub fn cast<To: Number>(self) -> Term<'s, To> {
        self.then(Arithmetic::Cast(To::TYPE), &[])
    }
}

impl<'s> Term<'s, bool> {
    /// `then` if this is true, and else `otherwise`. Both are computed.
    pub fn select<T: Primitive>(self, then: impl TermLike<'s, T>, otherwise: impl TermLike<'s, T>) -> Term<'s, T> {
        self.then(Arithmetic::Op(ScalarOp::Select), &[then.place_in(self.scope), otherwise.place_in(self.scope)])
    }
}

impl<'s, T: Signed> ops::Neg for Term<'s, T> {
    type Output = Self;

    fn neg(self) -> Self {
        self.then(Arithmetic::Op(ScalarOp::Neg), &[])
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident)*) => {$(
        impl<'s, T: Number, Right: TermLike<'s, T>> ops::$trait<Right> for Term<'s, T> {
            type Output = Self;

            fn $method(self, right: Right) -> Self {
                self.then(Arithmetic::Op(ScalarOp::$trait), &[right.place_in(self.scope)])
            }
        }

        operators!(@left $trait $method i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);
    )*};
    (@left $trait:ident $method:ident $($ty:ty)*) => {$(
        impl<'s> ops::$trait<Term<'s, $ty>> for $ty {
            type Output = Term<'s, $ty>;

            fn $method(self, right: Term<'s, $ty>) -> Term<'s, $ty> {
                ops::$trait::$method(right.scope.constant(self), right)
            }
        }
    )*};
}

operators!(Add add Sub sub Mul mul Div div Rem rem);

impl<T> Clone for Term<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Term<'_, T> {}

impl<T> fmt::Debug for Term<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Term<{}>", self.scope.0.borrow()[self.place as usize].ty)
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
