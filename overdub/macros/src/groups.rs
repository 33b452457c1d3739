//! Keeps `$e * 2` meaning what it meant.
//!
//! `macro_rules!` wraps a fragment in an invisible group. rustc ignores those once they have passed through a procedural
//! macro, which would let the fragment's operators bind to their neighbours. So they become parentheses.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprParen, Lit, Macro};

pub fn make_visible(body: &mut Block) {
    Parenthesiser.visit_block_mut(body);
}

struct Parenthesiser;

impl VisitMut for Parenthesiser {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Group(group) = expr {
            if has_loose_operator(&group.expr) {
                let paren_token = syn::token::Paren(unlinted(group.group_token.span));
                *expr = Expr::Paren(ExprParen { attrs: group.attrs.clone(), paren_token, expr: group.expr.clone() });
            }
        }
    }

    fn visit_macro_mut(&mut self, invocation: &mut Macro) {
        invocation.tokens = in_tokens(invocation.tokens.clone());
    }
}

fn has_loose_operator(expr: &Expr) -> bool {
    match expr {
        Expr::Group(inner) => has_loose_operator(&inner.expr),
        Expr::Lit(literal) => match &literal.lit {
            Lit::Int(number) => number.base10_digits().starts_with('-'),
            Lit::Float(number) => number.base10_digits().starts_with('-'),
            _ => false,
        },
        _ => matches!(
            expr,
            Expr::Binary(_)
                | Expr::Unary(_)
                | Expr::Cast(_)
                | Expr::Reference(_)
                | Expr::RawAddr(_)
                | Expr::Range(_)
                | Expr::Closure(_)
                | Expr::Assign(_)
        ),
    }
}

/// rustc doesn't call parentheses needless if a macro made them.
fn unlinted(span: Span) -> Span {
    Span::call_site().located_at(span)
}

/// A macro's arguments have no grammar. A fragment that is a whole argument is left alone, since the macro may quote it.
fn in_tokens(tokens: TokenStream) -> TokenStream {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is_boundary = |place: usize| {
        tokens
            .get(place)
            .is_none_or(|token| matches!(token, TokenTree::Punct(mark) if matches!(mark.as_char(), ',' | ';')))
    };
    let rewrite = |(place, token): (usize, &TokenTree)| {
        let TokenTree::Group(group) = token else { return token.clone() };
        let is_operand =
            group.delimiter() == Delimiter::None && !(is_boundary(place.wrapping_sub(1)) && is_boundary(place + 1));
        let (delimiter, span) =
            match is_operand && syn::parse2(group.stream()).is_ok_and(|expr| has_loose_operator(&expr)) {
                true => (Delimiter::Parenthesis, unlinted(group.span())),
                false => (group.delimiter(), group.span()),
            };
        let mut rewritten = Group::new(delimiter, in_tokens(group.stream()));
        rewritten.set_span(span);
        rewritten.into()
    };
    tokens.iter().enumerate().map(rewrite).collect()
}
