//! The sites of operators, comparisons and indexing.

use std::mem::take;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned, ToTokens};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprIndex, ExprUnary, UnOp};

use super::calls::{stand_ins, Made};
use super::operand::Capture;
use super::shape::{has_attribute, has_tokens, is_constant, is_inert, is_mark, is_place, is_quiet, root, share_a_name};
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

/// The method of the operator that `spelling` is, with `+=` as `+`.
pub fn binary_method(spelling: &str) -> Option<&'static str> {
    find(&COMPARISONS, spelling).or_else(|| find(&ARITHMETIC, spelling.strip_suffix('=').unwrap_or(spelling)))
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
            && (may_write() || (!is_quiet(value) || is_place(value)) && is_projected(index) && !is_element(value))
    };
    let (start, chain) = root(place);
    let is_redirected = (chain.has_deref || chain.has_field) && share_a_name(start, value) && may_write();
    !is_redirected && !chain.indices.iter().any(is_changed)
}

/// Whether `expr` reads through a field or a reference, which a call that is given its variable could change.
fn is_projected(expr: &Expr) -> bool {
    match unwrapped(expr) {
        Expr::Binary(binary) => is_projected(&binary.left) || is_projected(&binary.right),
        Expr::Cast(cast) => is_projected(&cast.expr),
        other => !matches!(other, Expr::Path(_) | Expr::Lit(_)),
    }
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
            self.right_operand(&mut binary.right);
            let (left, right) = (&binary.left, &binary.right);
            quote!(__overdub::binary::<#dispatch, _, _, _>(#site, #left, #right, |#a, #b| #a #op #b))
        } else if let Some(name) = find(&COMPARISONS, &spelling) {
            self.comparison(binary, name)
        } else if let Some(name) = assigning(op) {
            self.assignment(binary, name, start)
        } else {
            self.visit(&mut binary.left, Use::Value);
            self.visit(&mut binary.right, Use::Value);
            return None;
        };
        Some(((span, site), take(&mut binary.attrs)))
    }

    /// Puts sites in the right operand of arithmetic. rustc would borrow again from a `&mut`, where a site moves it.
    fn right_operand(&mut self, operand: &mut Expr) {
        match self.is_mutable_reference(operand) {
            true => *operand = Expr::Verbatim(quote!(&mut *#operand)),
            false => self.visit(operand, Use::Value),
        }
    }

    fn assignment(&mut self, binary: &mut ExprBinary, name: &str, start: Span) -> TokenStream {
        let (op, dispatch, (whole, chain)) = (binary.op, self.dispatch(), root(&binary.left));
        // A body with no twin runs with no context too, so even which side panics first stays as it is.
        let may_panic_first = self.is_in_place && !chain.indices.is_empty() && !is_quiet(&binary.right);
        if may_panic_first || !is_order_free(&binary.left, &binary.right) {
            let mut tap = Tap::new(self, [], Use::Value, false);
            tap.is_fixed = true;
            let site = self.tap_site(&tap, name, Kind::Operator, op.span(), 0);
            self.visit(&mut binary.right, Use::Value);
            self.visit(&mut binary.left, Use::Assigned);
            tap.pass(&mut binary.right, 1, true);
            return tap.finish(dispatch, site, 2, binary.to_token_stream());
        }
        let is_static = matches!(whole, Expr::Path(_)) && self.needs_direct_calls;
        let is_raw = chain.has_deref || is_static || self.variable(whole).is_some();
        let (address, check) = self.address(&binary.left, is_raw, true);
        self.right_operand(&mut binary.right);
        self.visit(&mut binary.left, Use::Assigned);
        let sites = [name, &format!("{name}_assign")].map(|name| self.site(name, Kind::Operator, op.span(), 0));
        let (place, value, [a, b]) =
            (&binary.left, &binary.right, [0, 1].map(|place| stand_ins(start, 2).remove(place)));
        let applied = quote_spanned!(start=> *#a #op #b);
        quote!({
            #check
            __overdub::assign::<#dispatch, _, _>([#(#sites),*], #value, #address #place, |#a, #b| #applied)
        })
    }

    fn comparison(&mut self, binary: &mut ExprBinary, name: &str) -> TokenStream {
        let mut tap = Tap::new(self, [&*binary.left, &*binary.right], Use::Value, false);
        let site = self.tap_site(&tap, name, Kind::Comparison, binary.op.span(), 0);
        // What holds the left side hides its borrow, which only a plain body would then check.
        let can_hold_left = !self.is_in_place || is_inert(&binary.right);
        for (place, operand) in [&mut *binary.left, &mut *binary.right].into_iter().enumerate() {
            let is_place = is_place(operand);
            if is_place && place == 0 && !can_hold_left {
                if !self.look(&mut tap, operand, false, Capture::Variable) {
                    self.unseen(&mut tap, operand, Use::Place);
                }
                continue;
            }
            if is_place {
                self.hold(&mut tap, operand, place, place == 1);
            } else {
                self.visit(operand, Use::Value);
                tap.pass(operand, place, place == 1);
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
            let mut tap = Tap::new(self, [], Use::Value, false);
            self.unseen(&mut tap, &mut index.expr, base);
            self.visit(&mut index.index, Use::Value);
            let (Tap { tap, head, .. }, position) = (tap, &index.index);
            let site = quote!(let mut #tap = __overdub::tap::<#dispatch, _, 2>(#site); #head);
            *index.index = Expr::Verbatim(quote!({ #site __overdub::index(#position, &mut #tap) }));
            return None;
        }
        let (mut tap, attributes) =
            (Tap::new(self, [&*index.expr, &*index.index], Use::Value, false), take(&mut index.attrs));
        let site = self.tap_site(&tap, "index", Kind::Index, span, 0);
        if !self.look(&mut tap, &index.expr, self.leaves_alone(&index.expr, &index.index), Capture::Referent) {
            self.unseen(&mut tap, &mut index.expr, base);
        }
        self.visit(&mut index.index, Use::Value);
        tap.pass(&mut index.index, 1, true);
        Some(((span, tap.finish(dispatch, site, 2, index.to_token_stream())), attributes))
    }
}
