//! What the syntax of an expression tells about it.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Expr, ExprUnary, Path, Stmt, UnOp};

use crate::tokens::{mentions, unwrapped};

pub fn is_primitive(name: &Ident) -> bool {
    "bool char str i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f32 f64".split(' ').any(|known| name == known)
}

/// Whether std's numbers have an inherent method of this name, which doesn't change its receiver.
pub fn is_numeric(name: &str, argument_count: usize) -> bool {
    const NAMES: &str =
        "abs signum sqrt cbrt exp exp2 exp_m1 ln ln_1p log2 log10 sin cos tan asin acos atan sinh cosh \
        tanh asinh acosh atanh sin_cos floor ceil round trunc fract recip to_degrees to_radians to_bits is_nan \
        is_finite is_infinite count_ones leading_zeros trailing_zeros isqrt";
    const WITH_ARGUMENTS: &str =
        "pow powi powf atan2 hypot mul_add copysign min max clamp rem_euclid div_euclid abs_diff";
    let names = if argument_count == 0 { NAMES } else { WITH_ARGUMENTS };
    names.split_whitespace().any(|known| known == name)
        || ["wrapping_", "checked_", "saturating_", "overflowing_"].iter().any(|family| name.starts_with(family))
}

pub fn last_name(path: &Path) -> String {
    path.segments.last().map(|last| last.ident.unraw().to_string()).unwrap_or_default()
}

/// Whether `path` is spelled as a constant, a static or a constructor.
pub fn is_capitalised(path: &Path) -> bool {
    last_name(path).trim_start_matches('_').starts_with(char::is_uppercase)
}

/// Whether `expr` may be a place. What a macro gives is unknown.
pub fn is_place(expr: &Expr) -> bool {
    matches!(
        unwrapped(expr),
        Expr::Path(_)
            | Expr::Field(_)
            | Expr::Index(_)
            | Expr::Macro(_)
            | Expr::Unary(ExprUnary { op: UnOp::Deref(_), .. })
    )
}

/// Whether rustc may evaluate `expr` at compile time, and then relies on that.
pub fn is_constant(expr: &Expr) -> bool {
    match unwrapped(expr) {
        Expr::Lit(_) | Expr::Const(_) => true,
        Expr::Path(path) => is_capitalised(&path.path),
        Expr::Unary(ExprUnary { expr, .. }) | Expr::Cast(syn::ExprCast { expr, .. }) => is_constant(expr),
        Expr::Field(field) => is_constant(&field.base),
        Expr::Index(index) => is_constant(&index.expr) && is_constant(&index.index),
        Expr::Binary(binary) => is_constant(&binary.left) && is_constant(&binary.right),
        _ => false,
    }
}

/// Whether a borrow of `expr` may be `'static`, because rustc makes a constant of it.
pub fn is_promotable(expr: &Expr) -> bool {
    match unwrapped(expr) {
        Expr::Array(syn::ExprArray { elems, .. }) | Expr::Tuple(syn::ExprTuple { elems, .. }) => {
            elems.iter().all(is_promotable)
        }
        Expr::Repeat(syn::ExprRepeat { expr, .. }) | Expr::Reference(syn::ExprReference { expr, .. }) => {
            is_promotable(expr)
        }
        Expr::Struct(structure) => structure.fields.iter().all(|field| is_promotable(&field.expr)),
        Expr::Call(call) => is_constant(&call.func) && call.args.iter().all(is_promotable),
        Expr::Path(path) => path.path.segments.len() > 1 || is_capitalised(&path.path),
        _ => is_constant(expr),
    }
}

/// Whether `expr` is a closure, whose signature rustc takes from where it stands.
pub fn is_closure(expr: &Expr) -> bool {
    match unwrapped(expr) {
        Expr::Closure(_) => true,
        Expr::Reference(reference) => is_closure(&reference.expr),
        Expr::Block(block) => matches!(block.block.stmts.last(), Some(Stmt::Expr(tail, None)) if is_closure(tail)),
        _ => false,
    }
}

/// Whether `expr` only reads, and calls nothing but operators.
pub fn is_quiet(expr: &Expr) -> bool {
    match unwrapped(expr) {
        Expr::Lit(_) | Expr::Path(_) => true,
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Unary(ExprUnary { expr: inner, .. })
        | Expr::Cast(syn::ExprCast { expr: inner, .. })
        | Expr::Reference(syn::ExprReference { expr: inner, mutability: None, .. }) => is_quiet(inner),
        Expr::Index(index) => is_quiet(&index.expr) && is_quiet(&index.index),
        Expr::Range(range) => range.start.iter().chain(&range.end).all(|bound| is_quiet(bound)),
        Expr::Binary(binary) => {
            super::operators::assigning(binary.op).is_none() && is_quiet(&binary.left) && is_quiet(&binary.right)
        }
        _ => false,
    }
}

/// Whether evaluating `expr` runs no code at all.
pub fn is_inert(expr: &Expr) -> bool {
    match unwrapped(expr) {
        Expr::Path(_) | Expr::Closure(_) => true,
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Cast(syn::ExprCast { expr: inner, .. })
        | Expr::Unary(ExprUnary { op: UnOp::Deref(_), expr: inner, .. })
        | Expr::Reference(syn::ExprReference { expr: inner, mutability: None, .. }) => is_inert(inner),
        _ => is_constant(expr),
    }
}

/// What a place is reached through.
#[derive(Default)]
pub struct Chain<'a> {
    pub has_field: bool,
    pub has_deref: bool,
    pub indices: Vec<&'a Expr>,
}

/// The expression that the place `expr` starts from, and the steps from there.
pub fn root(mut expr: &Expr) -> (&Expr, Chain<'_>) {
    let mut chain = Chain::default();
    loop {
        expr = match unwrapped(expr) {
            Expr::Field(field) => {
                chain.has_field = true;
                &field.base
            }
            Expr::Unary(ExprUnary { op: UnOp::Deref(_), expr, .. }) => {
                chain.has_deref = true;
                expr
            }
            Expr::Index(index) => {
                chain.indices.push(&index.index);
                &index.expr
            }
            root => return (root, chain),
        }
    }
}

pub fn has_attribute(expr: &Expr) -> bool {
    match expr {
        Expr::Binary(binary) => has_attribute(&binary.left),
        Expr::Cast(cast) => has_attribute(&cast.expr),
        Expr::MethodCall(call) => !call.attrs.is_empty() || has_attribute(&call.receiver),
        _ => expr.to_token_stream().into_iter().next().is_some_and(|first| is_mark(&first, '#')),
    }
}

/// Whether any run of tokens at any depth, from some token to the end of its group, `is_wanted`.
pub fn has_tokens(tokens: TokenStream, is_wanted: &mut impl FnMut(&[TokenTree]) -> bool) -> bool {
    let tokens = Vec::from_iter(tokens);
    (0..tokens.len()).any(|place| {
        is_wanted(&tokens[place..])
            || matches!(&tokens[place], TokenTree::Group(group) if has_tokens(group.stream(), is_wanted))
    })
}

pub fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

/// Whether `a` and `b` have a name in common.
pub fn share_a_name(a: &Expr, b: &Expr) -> bool {
    has_tokens(a.to_token_stream(), &mut |tokens| match &tokens[0] {
        TokenTree::Ident(name) => name != "as" && mentions(b, &name.to_string()),
        _ => false,
    })
}
