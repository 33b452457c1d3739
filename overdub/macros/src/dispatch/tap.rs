//! The sites that leave their call in place, and look at its operands on the way.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{quote, ToTokens};
use syn::{Expr, Lifetime};

use super::invocations::may_jump;
use super::shape::{has_attribute, has_tokens, is_closure, is_mark};
use super::sites::{flag, Kind, Sites, Use};
use crate::tokens::local;

/// A site that is being built.
pub struct Tap {
    pub tap: Ident,
    label: Lifetime,
    /// The statements before the call.
    pub head: TokenStream,
    /// Whether the call is never left out.
    pub is_fixed: bool,
    /// Whether the site gives a tuple of one, so that no expected type reaches the call.
    is_exact: bool,
    is_statement: bool,
    has_started: bool,
    /// A slot for the type of each operand, where probes need those.
    pub slots: Vec<Ident>,
}

/// Whether a labelled block can't stand around `expr`, because it leaves a loop with no label.
fn leaves_loop(expr: &Expr) -> bool {
    has_tokens(expr.to_token_stream(), &mut |tokens| match tokens {
        [TokenTree::Ident(word), rest @ ..] if word == "break" || word == "continue" => {
            !rest.first().is_some_and(|next| is_mark(next, '\''))
        }
        [TokenTree::Ident(name), mark, TokenTree::Group(_), ..] => is_mark(mark, '!') && may_jump(name),
        _ => false,
    })
}

impl Tap {
    pub fn new<'e>(sites: &Sites<'_>, operands: impl IntoIterator<Item = &'e Expr>, used: Use, is_exact: bool) -> Tap {
        let is_fixed = sites.is_guarded
            || operands
                .into_iter()
                .any(|operand| leaves_loop(operand) || has_attribute(operand) || is_closure(operand));
        let (is_statement, (head, slots)) = (used == Use::Statement, Default::default());
        let label = Lifetime::new(&format!("'__overdub_site{}", sites.count()), Span::mixed_site());
        Tap {
            tap: local("tap"),
            label,
            head,
            is_fixed,
            is_exact: is_exact || is_statement,
            is_statement,
            has_started: false,
            slots,
        }
    }

    /// `operand`, and after it the jump past a call that was replaced.
    pub fn then_jump(&mut self, operand: TokenStream, is_last: bool) -> TokenStream {
        self.has_started |= is_last;
        let jump = self.jump();
        if is_last && !self.is_fixed {
            quote!(__overdub::then(#operand, #jump))
        } else {
            operand
        }
    }

    fn jump(&self) -> Option<TokenStream> {
        let (tap, label) = (&self.tap, &self.label);
        let result = if self.is_exact { quote!((#tap.result(),)) } else { quote!(#tap.result()) };
        (!self.is_fixed).then(|| quote!(if #tap.is_replaced { break #label #result }))
    }

    /// Makes the value `operand` pass by the site.
    pub fn pass(&mut self, operand: &mut Expr, place: usize, is_last: bool) {
        let tap = &self.tap;
        let value =
            self.slots.get(place).map_or(operand.to_token_stream(), |slot| quote!(__overdub::probe(#slot, #operand)));
        let passed = quote!(__overdub::pass(#value, &mut #tap, #place, #is_last));
        *operand = Expr::Verbatim(self.then_jump(passed, is_last));
    }

    pub fn typed(&self, address: TokenStream) -> TokenStream {
        self.slots.first().map_or(address.clone(), |slot| quote!(__overdub::typed(#slot, #address)))
    }

    /// The whole site around `call`, which has `count` operands.
    pub fn finish(self, dispatch: TokenStream, site: TokenStream, count: usize, call: TokenStream) -> TokenStream {
        let (Tap { tap, head, .. }, jump, result) = (&self, self.jump(), local("result"));
        let start = (!self.has_started).then(|| quote!(#tap.start(); #jump));
        let tail = match (self.is_statement, self.is_exact) {
            // The `ref` keeps rustc from converting a `!`.
            (true, _) => quote! {
                match #call {
                    #result => { #tap.tie(&#result); (__overdub::finish(#result, &mut #tap),) }
                    ref #result => loop {}
                }
            },
            (_, true) => quote!((__overdub::finish(#call, &mut #tap),)),
            _ => quote!(__overdub::finish(#call, &mut #tap)),
        };
        let label = (!self.is_fixed).then_some(&self.label).into_iter();
        let block =
            quote!(#(#label:)* { let mut #tap = __overdub::tap::<#dispatch, _, #count>(#site); #head #start #tail });
        if self.is_exact {
            quote!((#block).0)
        } else {
            block
        }
    }
}

impl Sites<'_> {
    pub fn tap_site(&mut self, tap: &Tap, name: &str, kind: Kind, span: Span, flags: u8) -> TokenStream {
        self.site(name, kind, span, flags | if tap.is_fixed { flag::FIXED } else { 0 })
    }
}
