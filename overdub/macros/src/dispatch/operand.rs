//! How a site gets to see an operand, without changing what is borrowed, moved or run.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{quote, ToTokens};
use syn::punctuated::Punctuated;
use syn::{Expr, Token};

use super::shape::{
    has_attribute, has_tokens, is_capitalised, is_closure, is_inert, is_place, is_promotable, is_quiet, last_name, root,
};
use super::sites::{Sites, Use};
use super::tap::Tap;
use crate::crate_text::declarations;
use crate::tokens::{local, mentions, unwrapped};

/// What a closure borrows of a variable from outside it, for an operand that starts from that.
#[derive(Clone, Copy, PartialEq)]
pub enum Capture {
    Variable,
    /// What the variable refers to, and immutably.
    Referent,
    Unknown,
}

/// What is known about the call of a method.
#[derive(Clone, Copy)]
pub struct Method {
    pub has_no_tapped_argument: bool,
    /// Whether the arguments leave the receiver as it is.
    pub is_alone: bool,
    pub only_reads: bool,
    /// Whether the receiver may be moved.
    pub may_take: bool,
    /// Whether its address must not be taken.
    pub is_shunned: bool,
    /// Whether it matters if the receiver is a reference.
    pub has_rival: bool,
}

impl Sites<'_> {
    /// For each argument, whether it can pass by a site.
    pub fn tappable(&self, arguments: &Punctuated<Expr, Token![,]>) -> Vec<bool> {
        let is_tappable = |(place, argument): (usize, &Expr)| {
            // If it is a `&mut`, it is borrowed again only once the later arguments have used it.
            let (start, mut later) = (root(argument).0, arguments.iter().skip(place + 1));
            let name = self.variable(start).map(|_| start.to_token_stream().to_string());
            let is_reused = is_inert(argument)
                && name.is_some_and(|name| later.any(|later| !is_inert(later) && mentions(later, &name)));
            !is_closure(argument) && !has_attribute(argument) && !is_reused
        };
        arguments.iter().enumerate().map(is_tappable).collect()
    }

    /// Puts sites in the arguments, the first of which is operand `first`, and passes those that are `tapped`.
    pub fn arguments(
        &mut self,
        tap: &mut Tap,
        arguments: &mut Punctuated<Expr, Token![,]>,
        tapped: &[bool],
        first: usize,
    ) {
        let (last, name) = (tapped.iter().rposition(|&is_tapped| is_tapped), tap.tap.clone());
        for (index, (argument, &is_tapped)) in arguments.iter_mut().zip(tapped).enumerate() {
            let place = first + index;
            if !is_tapped
                && self.variable(argument) == Some(false)
                && !has_attribute(argument)
                && !self.is_declared_mutable(argument)
            {
                tap.head.extend(quote!(if #name.is_on { #name.glimpse_scalar(&raw const #argument, #place); }));
            }
            self.visit(argument, Use::Value);
            if is_tapped {
                tap.pass(argument, place, Some(index) == last);
            }
        }
    }

    fn is_declared_mutable(&self, variable: &Expr) -> bool {
        let (name, inputs, body) =
            (variable.to_token_stream().to_string(), &self.function.signature.inputs, self.function.body);
        has_tokens(quote!(#inputs #body), &mut |tokens| match tokens {
            [TokenTree::Ident(word), TokenTree::Ident(own), ..] => word == "mut" && *own == name,
            _ => false,
        })
    }

    /// The operator that takes the address of `place`, and a statement to put before. A field of a packed struct can't
    /// be borrowed, and a temporary has no raw address.
    pub fn address(&self, place: &Expr, is_raw: bool, is_mutable: bool) -> (TokenStream, Option<TokenStream>) {
        // A raw borrow of a union's field is safe, so with no plain body, rustc has to be shown the field itself.
        let needs_check = self.is_in_place && root(place).1.has_field;
        let is_raw = is_raw && (!needs_check || is_quiet(place));
        let operator = match (is_raw, is_mutable) {
            (true, true) => quote!(&raw mut),
            (true, false) => quote!(&raw const),
            (false, true) => quote!(&mut),
            (false, false) => quote!(&),
        };
        (operator, (is_raw && needs_check).then(|| quote!(if false { __overdub::dead(); let _ = #place; })))
    }

    /// Puts sites in the place `operand`, which the call only reads, and looks at it as it is evaluated.
    pub fn hold(&mut self, tap: &mut Tap, operand: &mut Expr, place: usize, is_last: bool) {
        let (operator, check) = self.address(operand, self.variable(root(operand).0).is_some(), false);
        tap.head.extend(check);
        self.visit(operand, Use::Place);
        let (name, address) = (&tap.tap, tap.typed(quote!(#operator #operand)));
        let held = quote!(__overdub::hold(#address, &mut __overdub::room(), &mut #name, #place, #is_last));
        let held = tap.then_jump(held, is_last);
        *operand = Expr::Verbatim(quote!((*#held)));
    }

    /// Puts sites in a first operand that can't be looked at, and finds its type if dead code can name it.
    pub fn unseen(&mut self, tap: &mut Tap, operand: &mut Expr, used: Use) {
        let ((start, chain), name, slot) = (root(operand), &tap.tap, local("unseen"));
        if is_quiet(operand)
            && self.variable(start).is_some_and(|is_borrowed| !is_borrowed || !chain.indices.is_empty())
        {
            tap.head.extend(quote! {
                let #slot = __overdub::slot();
                if false { __overdub::dead(); __overdub::typed(#slot, &raw const #operand); }
                #name.hidden(#slot);
            });
        }
        self.visit(operand, used);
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
        let is_variable = self.variable(operand).is_some();
        is_inert(later)
            || (is_variable
                && (!mentions(later, &operand.to_token_stream().to_string()) || !self.is_declared_mutable(operand)))
    }

    /// Looks at the first operand before it is evaluated, if it is a place that can be named twice.
    pub fn look(&self, tap: &mut Tap, operand: &Expr, is_alone: bool, capture: Capture) -> bool {
        let (start, chain) = root(operand);
        let (Some(is_borrowed), []) = (self.variable(start), &chain.indices[..]) else { return false };
        let is_projected = chain.has_field || chain.has_deref;
        let address = match capture {
            Capture::Unknown if is_borrowed => return false,
            Capture::Referent if is_borrowed && !is_projected => quote!(#operand.__overdub_address()),
            _ => quote!(&raw const #operand),
        };
        let (name, address, test) = (&tap.tap, tap.typed(address), Sites::may_look(&tap.tap, is_projected));
        tap.head.extend(quote!(if #test { #name.look(#address, #is_alone); }));
        true
    }

    /// Puts sites in the receiver of a method, and looks at it if that is possible.
    pub fn receiver(&mut self, tap: &mut Tap, receiver: &mut Expr, method: Method) -> bool {
        let Method { has_no_tapped_argument: is_last, is_alone, only_reads, may_take, is_shunned, has_rival } = method;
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
        let is_bare = self.variable(receiver).is_some();
        let capture = if only_reads && !(has_rival && is_bare) { Capture::Referent } else { Capture::Unknown };
        if !is_shunned && self.look(tap, receiver, is_alone, capture) {
            return true;
        }
        let (start, chain) = root(receiver);
        let name = tap.tap.clone();
        let is_indirect = chain.has_deref || !chain.indices.is_empty();
        // Nothing can be moved out of an element, but `max` can take a string out of a box.
        let is_boxed = chain.indices.is_empty() && may_take && !is_last && mentions(start, "Box");
        if is_indirect && only_reads && !is_boxed && (is_alone || !self.is_in_place) {
            self.hold(tap, receiver, 0, is_last);
            return true;
        }
        let is_constant = |path: &syn::Path| is_capitalised(path) && !last_name(path).contains(char::is_lowercase);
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
            self.unseen(tap, receiver, Use::Place);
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
