//! Keeps `$e * 2` meaning what it meant.
//!
//! `macro_rules!` wraps a fragment in an invisible group. rustc ignores those once they have passed through a
//! procedural macro, which would let the fragment's operators bind to their neighbours. So operands get parentheses
//! instead.

use proc_macro2::{Delimiter, Group, Spacing, Span, TokenStream, TokenTree};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprParen, Lit, Macro};

/// Makes the groups visible in whatever it visits.
pub struct Parenthesiser;

impl VisitMut for Parenthesiser {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        for operand in operands(expr) {
            match operand {
                Expr::Group(group) if !is_atom(&group.expr) => {
                    let paren_token = syn::token::Paren(unlinted(group.group_token.span));
                    *operand =
                        Expr::Paren(ExprParen { attrs: group.attrs.clone(), paren_token, expr: group.expr.clone() });
                }
                _ => {}
            }
        }
    }

    fn visit_macro_mut(&mut self, invocation: &mut Macro) {
        // Rebuilt tokens lose their spacing, which `stringify!` shows.
        if has_fragment(invocation.tokens.clone()) {
            invocation.tokens = in_tokens(invocation.tokens.clone());
        }
    }
}

fn has_fragment(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| {
        matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::None || has_fragment(group.stream()))
    })
}

/// The parts of `expr` that no delimiter sets apart from the rest.
fn operands(expr: &mut Expr) -> Vec<&mut Expr> {
    use syn::*;
    match expr {
        Expr::Binary(ExprBinary { left, right, .. }) => vec![left, right],
        Expr::Range(ExprRange { start, end, .. }) => start.iter_mut().chain(end).map(|bound| &mut **bound).collect(),
        Expr::Unary(ExprUnary { expr, .. })
        | Expr::Cast(ExprCast { expr, .. })
        | Expr::Reference(ExprReference { expr, .. })
        | Expr::RawAddr(ExprRawAddr { expr, .. })
        | Expr::Index(ExprIndex { expr, .. })
        | Expr::Try(ExprTry { expr, .. })
        | Expr::Let(ExprLet { expr, .. })
        | Expr::Match(ExprMatch { expr, .. })
        | Expr::ForLoop(ExprForLoop { expr, .. })
        | Expr::If(ExprIf { cond: expr, .. })
        | Expr::While(ExprWhile { cond: expr, .. })
        | Expr::Call(ExprCall { func: expr, .. })
        | Expr::MethodCall(ExprMethodCall { receiver: expr, .. })
        | Expr::Field(ExprField { base: expr, .. })
        | Expr::Await(ExprAwait { base: expr, .. }) => vec![expr],
        _ => Vec::new(),
    }
}

/// Whether `expr` parses the same beside any operator.
fn is_atom(expr: &Expr) -> bool {
    match expr {
        Expr::Group(inner) => is_atom(&inner.expr),
        Expr::Lit(literal) => match &literal.lit {
            Lit::Int(number) => !number.base10_digits().starts_with('-'),
            Lit::Float(number) => !number.base10_digits().starts_with('-'),
            _ => true,
        },
        _ => matches!(
            expr,
            Expr::Path(_) | Expr::Paren(_) | Expr::Tuple(_) | Expr::Array(_) | Expr::Call(_) | Expr::Index(_)
        ),
    }
}

/// rustc doesn't call parentheses needless if a macro made them.
fn unlinted(span: Span) -> Span {
    Span::call_site().located_at(span)
}

/// A macro's arguments have no grammar, and it may match or quote them. So only a fragment beside an operator is
/// wrapped.
fn in_tokens(tokens: TokenStream) -> TokenStream {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let rewrite = |(place, token): (usize, &TokenTree)| {
        let TokenTree::Group(group) = token else { return token.clone() };
        let is_operand = group.delimiter() == Delimiter::None
            && [place.wrapping_sub(1), place + 1].iter().any(|&beside| is_operator(&tokens, beside));
        let (delimiter, span) = match is_operand && syn::parse2(group.stream()).is_ok_and(|expr| !is_atom(&expr)) {
            true => (Delimiter::Parenthesis, unlinted(group.span())),
            false => (group.delimiter(), group.span()),
        };
        let mut rewritten = Group::new(delimiter, in_tokens(group.stream()));
        rewritten.set_span(span);
        rewritten.into()
    };
    tokens.iter().enumerate().map(rewrite).collect()
}

/// Whether the token at `place` is part of an operator that binds more tightly than a range.
fn is_operator(tokens: &[TokenTree], place: usize) -> bool {
    let mark = |place: usize| match tokens.get(place) {
        Some(TokenTree::Punct(mark)) => Some(mark),
        _ => None,
    };
    let is_joint = |place: &usize| mark(*place).is_some_and(|mark| mark.spacing() == Spacing::Joint);
    match tokens.get(place) {
        Some(TokenTree::Punct(_)) => {
            let first = (0..place).rev().take_while(is_joint).last().unwrap_or(place);
            let last = (place..).find(|place| !is_joint(place)).unwrap_or(place);
            let spelling: String = (first..=last).filter_map(mark).map(|mark| mark.as_char()).collect();
            !matches!(&*spelling, "," | ";" | ":" | "=" | "=>" | "->" | ".." | "..=" | "@")
        }
        Some(TokenTree::Ident(word)) => word == "as",
        Some(TokenTree::Group(group)) => group.delimiter() == Delimiter::Bracket,
        _ => false,
    }
}
