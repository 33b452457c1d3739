//! The sites of operators, comparisons and indexing.

use std::mem::take;

use proc_macro2::{Ident, Span, TokenTree};
use quote::{quote, quote_spanned, ToTokens};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprIndex, ExprUnary, UnOp};

use super::calls::{stand_ins, Made};
use super::shape::{has_attribute, has_tokens, is_constant, is_mark, is_place, is_quiet, root, share_a_name};
use super::sites::{flag, Kind, Sites, Use};
use super::tap::Tap;
use crate::reflect::first_span;
use crate::tokens::unwrapped;

/// Each operator with its trait's method.
const ARITHMETIC: [(&str, &str); 10] = [
    ("+", "add"),
    ("-", "sub"),
    ("*", "mul"),
    ("/", "div"),
    ("%", "rem"),
    ("&", "bitand"),
    ("|", "bitor"),
    ("^", "bitxor"),
    ("<<", "shl"),
    (">>", "shr"),
];

const COMPARISONS: [(&str, &str); 6] =
    [("==", "eq"), ("!=", "ne"), ("<", "lt"), ("<=", "le"), (">", "gt"), (">=", "ge")];

fn find(table: &[(&str, &'static str)], spelling: &str) -> Option<&'static str> {
    table.iter().find(|known| known.0 == spelling).map(|known| known.1)
}

/// The method of the operator that `spelling` is, unless it may well be something else.
pub fn unmistakable(spelling: &str) -> Option<&'static str> {
    let comparison = find(&COMPARISONS, spelling).filter(|_| spelling.len() == 2);
    comparison.or_else(|| find(&ARITHMETIC[..5], spelling.strip_suffix('=').unwrap_or(spelling)))
}

/// For `+=`, the method of `+`.
pub fn assigning(op: BinOp) -> Option<&'static str> {
    find(&ARITHMETIC, op.to_token_stream().to_string().strip_suffix('=')?)
}

/// Whether `name` is spelled as a trait of std's arithmetic, whose method is `method`.
pub fn is_operator_trait(name: &Ident, method: &str) -> bool {
    let is_known = ARITHMETIC.iter().any(|known| known.1 == method) || ["neg", "not"].contains(&method);
    is_known && name.to_string().to_lowercase() == method
}

/// Whether `place += value` does the same whichever side is evaluated first. rustc chooses by the types.
fn is_order_free(place: &Expr, value: &Expr) -> bool {
    if !is_quiet(place) {
        return is_quiet(value) && !share_a_name(value, place);
    }
    let may_write = || {
        has_tokens(value.to_token_stream(), &mut |tokens| match &tokens[0] {
            TokenTree::Ident(word) => word == "mut",
            token => is_mark(token, '=') && !is_quiet(value),
        })
    };
    let is_changed = |index: &&Expr| {
        share_a_name(index, value)
            && (may_write() || (!is_quiet(value) || is_place(value)) && has_field(index) && !is_element(value))
    };
    !root(place).1.indices.iter().any(is_changed)
}

fn has_field(expr: &Expr) -> bool {
    has_tokens(expr.to_token_stream(), &mut |tokens| is_mark(&tokens[0], '.'))
}

/// Whether `expr` is a part of something, which reading it leaves whole.
fn is_element(expr: &Expr) -> bool {
    is_quiet(expr) && matches!(unwrapped(expr), Expr::Index(_) | Expr::Field(_))
}

impl Sites<'_> {
    pub fn unary(&mut self, unary: &mut ExprUnary, parenthesis: Option<Span>) -> Option<Made> {
        if is_constant(&unary.expr) {
            return None;
        }
        let (op, span) = (unary.op, unary.op.span());
        let site = self.site(if matches!(op, UnOp::Neg(_)) { "neg" } else { "not" }, Kind::Operator, span, 0);
        self.visit(&mut unary.expr, Use::Value);
        let (dispatch, operand, start) = (self.dispatch(), &unary.expr, parenthesis.unwrap_or(span));
        let a = &stand_ins(start, 1)[0];
        let applied = quote_spanned!(start=> (#op #a));
        Some((
            (span, quote!(__overdub::unary::<#dispatch, _, _>(#site, #operand, |#a| #applied))),
            take(&mut unary.attrs),
        ))
    }

    pub fn binary(&mut self, binary: &mut ExprBinary, parenthesis: Option<Span>) -> Option<Made> {
        let (op, spelling) = (binary.op, binary.op.to_token_stream().to_string());
        let is_known = is_constant(&binary.left) && is_constant(&binary.right) && assigning(op).is_none();
        if is_known || has_attribute(&binary.left) {
            return None;
        }
        let (span, start) = (op.span(), parenthesis.unwrap_or_else(|| first_span(&binary.left)));
        let ([a, b], dispatch) = (&stand_ins(start, 2)[..], self.dispatch()) else { return None };
        let site = if let Some(name) = find(&ARITHMETIC, &spelling) {
            let site = self.site(name, Kind::Operator, span, 0);
            self.visit(&mut binary.left, Use::Value);
            self.visit(&mut binary.right, Use::Value);
            let (left, right) = (&binary.left, &binary.right);
            quote!(__overdub::binary::<#dispatch, _, _, _>(#site, #left, #right, |#a, #b| #a #op #b))
        } else if let Some(name) = find(&COMPARISONS, &spelling) {
            self.comparison(binary, name)
        } else if let Some(name) = assigning(op) {
            let (assigns, is_order_free) = (format!("{name}_assign"), is_order_free(&binary.left, &binary.right));
            let (start_of_place, chain) = root(&binary.left);
            let address = if chain.has_deref || matches!(start_of_place, Expr::Path(_)) {
                quote!(&raw mut)
            } else {
                quote!(&mut)
            };
            let mut tap = Tap::new(self, [], Use::Value, false);
            self.visit(&mut binary.right, Use::Value);
            self.visit(&mut binary.left, Use::Assigned);
            if is_order_free {
                let sites = [name, &assigns].map(|name| self.site(name, Kind::Operator, span, 0));
                let (place, value, applied) = (&binary.left, &binary.right, quote_spanned!(start=> *#a #op #b));
                quote!(__overdub::assign::<#dispatch, _, _>([#(#sites),*], #value, #address #place, |#a, #b| #applied))
            } else {
                tap.is_fixed = true;
                self.hidden.insert(name.into());
                tap.pass(&mut binary.right, 1, true);
                let site = self.tap_site(&tap, &assigns, Kind::Operator, span, 0);
                tap.finish(dispatch, site, 2, binary.to_token_stream())
            }
        } else {
            self.visit(&mut binary.left, Use::Value);
            self.visit(&mut binary.right, Use::Value);
            return None;
        };
        Some(((span, site), take(&mut binary.attrs)))
    }

    fn comparison(&mut self, binary: &mut ExprBinary, name: &str) -> proc_macro2::TokenStream {
        let mut tap = Tap::new(self, [&*binary.left, &*binary.right], Use::Value, false);
        let site = self.tap_site(&tap, name, Kind::Comparison, binary.op.span(), 0);
        // What holds the left side hides its borrow, which only a plain body would then check.
        let can_hold_left = !self.is_in_place || is_quiet(&binary.right);
        for (place, operand) in [&mut *binary.left, &mut *binary.right].into_iter().enumerate() {
            let (is_place, is_variable) = (is_place(operand), self.variable(root(operand).0).is_some());
            if is_place && place == 0 && !can_hold_left {
                if !self.look(&mut tap, operand, false, true) {
                    self.visit(operand, Use::Place);
                }
                continue;
            }
            self.visit(operand, if is_place { Use::Place } else { Use::Value });
            match is_place {
                true => tap.hold(operand, is_variable, place, place == 1),
                false => tap.pass(operand, place, place == 1),
            }
        }
        tap.finish(self.dispatch(), site, 2, binary.to_token_stream())
    }

    pub fn index(&mut self, index: &mut ExprIndex, used: Use) -> Option<Made> {
        if is_constant(&index.expr) && is_constant(&index.index) {
            return None;
        }
        let (span, dispatch) = (index.bracket_token.span.open(), self.dispatch());
        let base = if used == Use::Assigned && is_place(&index.expr) { Use::Assigned } else { Use::Place };
        if !matches!(used, Use::Value | Use::Statement) {
            let site =
                self.site(if used == Use::Assigned { "index_mut" } else { "index" }, Kind::Index, span, flag::FIXED);
            self.visit(&mut index.expr, base);
            self.visit(&mut index.index, Use::Value);
            let position = &index.index;
            *index.index = Expr::Verbatim(quote!(__overdub::index::<#dispatch, _>(#site, #position)));
            return None;
        }
        let (mut tap, attributes) =
            (Tap::new(self, [&*index.expr, &*index.index], Use::Value, false), take(&mut index.attrs));
        let site = self.tap_site(&tap, "index", Kind::Index, span, 0);
        if !self.look(&mut tap, &index.expr, self.leaves_alone(&index.expr, &index.index), false) {
            self.visit(&mut index.expr, base);
        }
        self.visit(&mut index.index, Use::Value);
        tap.pass(&mut index.index, 1, true);
        Some(((span, tap.finish(dispatch, site, 2, index.to_token_stream())), attributes))
    }
}
