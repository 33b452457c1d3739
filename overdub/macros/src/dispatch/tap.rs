//! The sites that leave their call in place, and look at its operands on the way.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{quote, ToTokens};
use syn::{Expr, Lifetime};

use super::invocations::may_jump;
use super::shape::{
    has_attribute, has_tokens, is_capitalised, is_closure, is_mark, is_place, is_promotable, is_quiet, root,
};
use super::sites::{flag, Kind, Sites, Use};
use crate::crate_text::declarations;
use crate::tokens::{local, mentions, unwrapped};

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
        let is_fixed =
            sites.is_guarded || operands.into_iter().any(|operand| leaves_loop(operand) || has_attribute(operand));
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

    /// Makes the site look at the place `operand`, which the call only reads.
    pub fn hold(&mut self, operand: &mut Expr, is_variable: bool, place: usize, is_last: bool) {
        // A field of a packed struct can't be borrowed, and a temporary has no raw address.
        let address = if is_variable { quote!(&raw const #operand) } else { quote!(&#operand) };
        let (tap, address) = (&self.tap, self.typed(address));
        let held = quote!(__overdub::hold(#address, &mut __overdub::room(), &mut #tap, #place, #is_last));
        let held = self.then_jump(held, is_last);
        *operand = Expr::Verbatim(quote!((*#held)));
    }

    fn typed(&self, address: TokenStream) -> TokenStream {
        self.slots.first().map_or(address.clone(), |slot| quote!(__overdub::typed(#slot, #address)))
    }

    /// Passes the arguments that are no closures and are `is_tapped`, the first of which is at `first`.
    pub fn pass_arguments(&mut self, arguments: Vec<(&mut Expr, bool)>, first: usize) {
        let last = arguments.iter().rposition(|argument| argument.1);
        for (place, (argument, _)) in arguments.into_iter().enumerate().filter(|(_, argument)| argument.1) {
            self.pass(argument, first + place, Some(place) == last);
        }
    }

    /// The whole site around `call`, which has `count` operands.
    pub fn finish(self, dispatch: TokenStream, site: TokenStream, count: usize, call: TokenStream) -> TokenStream {
        let (Tap { tap, head, .. }, jump, result) = (&self, self.jump(), local("result"));
        let start = (!self.has_started).then(|| quote!(#tap.start(); #jump));
        let tail = match (self.is_statement, self.is_exact) {
            // The `ref` keeps rustc from converting a `!`.
            (true, _) => quote! {
                match #call { #result => { #tap.tie(&#result); (__overdub::finish(#result, &mut #tap),) } ref #result => loop {} }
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

/// Whether an argument can pass by a site.
pub fn is_tappable(argument: &Expr) -> bool {
    !is_closure(argument) && !has_attribute(argument)
}

impl Sites<'_> {
    pub fn tap_site(&mut self, tap: &Tap, name: &str, kind: Kind, span: Span, flags: u8) -> TokenStream {
        self.site(name, kind, span, flags | if tap.is_fixed { flag::FIXED } else { 0 })
    }

    /// The test under which a site looks at a place by naming it again. A `Deref` in it then runs twice.
    fn may_look(tap: &Ident, is_projected: bool) -> TokenStream {
        if is_projected && declarations(|all| all.derefs().next().is_some()) {
            quote!(#tap.must_look())
        } else {
            quote!(#tap.is_on)
        }
    }

    /// Whether evaluating `later` leaves the place `operand` as it is.
    pub fn leaves_alone(&self, operand: &Expr, later: &Expr) -> bool {
        let (start, name) = (root(operand).0, root(operand).0.to_token_stream().to_string());
        let is_declared_mutable = || {
            let (inputs, body) = (&self.function.signature.inputs, self.function.body);
            has_tokens(
                quote!(#inputs #body),
                &mut |tokens| matches!(tokens, [TokenTree::Ident(word), TokenTree::Ident(own), ..] if word == "mut" && *own == name),
            )
        };
        let is_variable = matches!(unwrapped(operand), Expr::Path(_));
        is_quiet(later)
            || (matches!(start, Expr::Path(_)) && (!mentions(later, &name) || (is_variable && !is_declared_mutable())))
    }

    /// Looks at the first operand before it is evaluated, if it is a place that can be named twice.
    ///
    /// `is_copied` says that a closure would borrow the variable anyway, and not just what it refers to.
    pub fn look(&self, tap: &mut Tap, operand: &Expr, is_alone: bool, is_copied: bool) -> bool {
        let (start, chain) = root(operand);
        if !chain.indices.is_empty() || !self.variable(start).is_some_and(|is_borrowed| is_copied || !is_borrowed) {
            return false;
        }
        let (name, address) = (&tap.tap, tap.typed(quote!(&raw const #operand)));
        let test = Sites::may_look(name, chain.has_field || chain.has_deref);
        tap.head.extend(quote!(if #test { #name.look(#address, #is_alone); }));
        true
    }

    /// Puts sites in the receiver of a method, and looks at it if that is possible. `only_reads` says that the method is
    /// known not to change it.
    pub fn receiver(&mut self, tap: &mut Tap, receiver: &mut Expr, [is_last, is_alone, only_reads]: [bool; 3]) -> bool {
        let is_borrow =
            matches!(unwrapped(receiver), Expr::Reference(_) | Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(_), .. }));
        if !is_place(receiver) && !is_borrow && !only_reads && is_promotable(receiver) {
            return false;
        }
        if !is_place(receiver) || self.gives_value(receiver) {
            self.visit(receiver, Use::Value);
            tap.pass(receiver, 0, is_last);
            return true;
        }
        if self.look(tap, receiver, is_alone, only_reads) {
            return true;
        }
        let (start, chain) = root(receiver);
        let (is_variable, name) = (self.variable(start).is_some(), tap.tap.clone());
        let is_indirect = chain.has_deref || !chain.indices.is_empty();
        if is_indirect && only_reads && (is_alone || !self.is_in_place) {
            self.visit(receiver, Use::Place);
            tap.hold(receiver, is_variable, 0, is_last);
            return true;
        }
        let is_constant =
            |path: &syn::Path| is_capitalised(path) && !super::shape::last_name(path).contains(char::is_lowercase);
        if !is_indirect
            && only_reads
            && !self.needs_direct_calls
            && matches!(start, Expr::Path(path) if is_constant(&path.path))
        {
            let address = tap.typed(quote!(&#receiver));
            tap.head.extend(quote!(if #name.is_on { #name.glimpse(#address); }));
            return true;
        }
        if is_indirect || is_place(start) || is_promotable(start) {
            self.visit(receiver, Use::Place);
            return false;
        }
        // A field of a temporary.
        let (whole, mut field) = (local("whole"), receiver.clone());
        *start_of(&mut field) = Expr::Verbatim(quote!(#whole));
        let (start, test) = (start_of(receiver), Sites::may_look(&name, true));
        self.visit(start, Use::Value);
        let begin = is_last.then(|| quote!(#name.start();));
        let address = tap.typed(quote!(&raw const #field));
        let look = quote!(|#whole, #name| { if #test { #name.glimpse(#address); } #begin });
        *start = Expr::Verbatim(tap.then_jump(quote!(__overdub::pass_whole(#start, &mut #name, #look)), is_last));
        true
    }

    /// Whether `expr` is one of std's macros, which gives no place.
    fn gives_value(&self, expr: &Expr) -> bool {
        matches!(unwrapped(expr), Expr::Macro(invocation) if self.is_of_std(&invocation.mac))
    }
}

/// What a chain of fields starts from.
fn start_of(expr: &mut Expr) -> &mut Expr {
    if !is_place(expr) {
        return expr;
    }
    match expr {
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Paren(syn::ExprParen { expr: inner, .. })
        | Expr::Group(syn::ExprGroup { expr: inner, .. }) => start_of(inner),
        _ => expr,
    }
}
