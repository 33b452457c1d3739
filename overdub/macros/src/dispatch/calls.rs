//! The sites of functions, closures and methods.

use std::mem::take;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned, ToTokens};
use syn::ext::IdentExt;
use syn::{Attribute, Expr, ExprCall, ExprMethodCall};

use super::operand;
use super::shape::{
    has_attribute, is_capitalised, is_closure, is_constant, is_inert, is_numeric, is_primitive, last_name,
};
use super::sites::{flag, Kind, Sites, Use};
use super::tap::Tap;
use crate::crate_text::{declarations, Method, Takes};
use crate::reflect::first_span;
use crate::tokens::{local, unwrapped};

/// A site with the span of its call, and the call's attributes.
pub type Made = ((Span, TokenStream), Vec<Attribute>);

/// The most arguments that a site can own.
const MAX_OWNED: usize = 8;

/// The calls that rustc evaluates at compile time, so that a borrow of them is `'static`.
const PROMOTED: [&str; 4] = ["size_of", "align_of", "null", "null_mut"];

/// The names that std has for methods that take `self`, and that crates often give to their own.
const TAKES_SELF: &str =
    "count collect sum product last min max fold map filter take skip zip join into into_iter into_inner \
    unwrap expect ok finish";

/// Names at the user's position, which is then where a panic in a call on them is reported.
pub fn stand_ins(span: Span, count: usize) -> Vec<Ident> {
    (0..count).map(|place| Ident::new(&format!("__overdub_operand{place}"), span)).collect()
}

impl Sites<'_> {
    pub fn call(&mut self, call: &mut ExprCall, used: Use, parenthesis: Option<Span>) -> Option<Made> {
        let (start, is_variable) =
            (parenthesis.unwrap_or_else(|| first_span(&call.func)), self.variable(&call.func).is_some());
        let path = if let Expr::Path(callee) = unwrapped(&call.func) { Some(callee.path.clone()) } else { None };
        let name = path.as_ref().map(last_name).unwrap_or_default();
        // An intrinsic may need constant arguments, which rustc finds by its name.
        if self.needs_direct_calls && name.starts_with("_m") {
            self.hide_callee(name, None);
            return None;
        }
        let is_bare = path.as_ref().is_some_and(|path| path.segments.len() == 1);
        let may_be_bound = !is_variable
            && is_bare
            && self.perhaps_bound.contains(&name)
            && !declarations(|all| all.declares("fn", &name));
        if may_be_bound {
            self.hide_callee(name.clone(), None);
        }
        let (is_variable, is_promoted) =
            (is_variable || may_be_bound, PROMOTED.contains(&&*name) && call.args.is_empty());
        let Some(path) = path.filter(|path| !is_capitalised(path) && !is_promoted) else {
            if name.is_empty() {
                self.visit(&mut call.func, Use::Place);
            }
            call.args.iter_mut().for_each(|argument| self.visit(argument, Use::Value));
            return None;
        };
        let (span, attributes) = (path.segments.last()?.ident.span(), take(&mut call.attrs));
        let is_renamed = !is_variable && declarations(|all| all.originals(&name).next().is_some());
        let (flags, count, dispatch) = (if is_renamed { flag::RENAMED } else { 0 }, call.args.len(), self.dispatch());
        let callee = Ident::new("__overdub_callee", start);
        let stays = call.args.iter().any(|argument| is_closure(argument) || has_attribute(argument));
        if !(is_variable || stays || self.needs_direct_calls || count > MAX_OWNED) {
            let site = self.site(&name, Kind::Function, span, flags);
            call.args.iter_mut().for_each(|argument| self.visit(argument, Use::Value));
            let (link, operands, path, arguments) =
                (format_ident!("link{count}"), stand_ins(start, count), &call.func, &call.args);
            let made = quote_spanned!(start=> #callee(#(#operands),*));
            // The inner tuple keeps rustc from converting a `!`.
            let apply = quote!(|#callee, (#(#operands,)*)| ((#made,),).0);
            let site = quote! {
                __overdub::#link(#site, __overdub::PhantomData::<#dispatch>, #path, #apply)
                    .__overdub_tied()
                    .call(#arguments)
            };
            return Some(((span, site), attributes));
        }
        let mut tap = Tap::new(self, &call.args, used, count == 0);
        // Intrinsics of other processors have names like any function's.
        let is_literal =
            |argument: &Expr| self.needs_direct_calls && !is_variable && is_constant(argument) && name.starts_with('v');
        let keeps_path = is_variable || call.args.iter().any(is_literal);
        let tapped = self.tappable(&call.args).into_iter().zip(&call.args);
        let tapped: Vec<bool> = tapped.map(|(is_tappable, argument)| is_tappable && !is_literal(argument)).collect();
        let site = self.tap_site(&tap, &name, if is_variable { Kind::Closure } else { Kind::Function }, span, flags);
        if !keeps_path {
            let (name, path, is_last) = (tap.tap.clone(), &call.func, !tapped.contains(&true));
            let callee = tap.then_jump(quote!(__overdub::item(#path, &mut #name, #is_last)), is_last);
            *call.func = Expr::Verbatim(quote_spanned!(start=> (#callee)));
        }
        self.arguments(&mut tap, &mut call.args, &tapped, 0);
        Some(((span, tap.finish(dispatch, site, count, call.to_token_stream())), attributes))
    }

    pub fn method(&mut self, call: &mut ExprMethodCall, used: Use) -> Made {
        let (name, span, attributes) = (call.method.unraw().to_string(), call.method.span(), take(&mut call.attrs));
        let has = |is_it: fn(&Method) -> bool| declarations(|all| all.methods(&name).any(is_it));
        let (has_own, has_trait) = (has(|_| true), has(|method| !method.of_trait.is_empty()));
        if !declarations(|all| all.is_particular_about_closures(&name)) {
            call_function_value(call);
        }
        let (count, is_numeric) = (call.args.len(), is_numeric(&name, call.args.len()));
        // Like a numeric method, `elapsed` is taken to read its receiver, so a clock can answer it on captures and elements.
        let reads_time = name == "elapsed" && count == 0 && !has(|method| method.takes == Takes::Value);
        let only_reads =
            (is_numeric || reads_time) && !has(|method| method.takes == Takes::Mutable && !method.is_replacement);
        let may_collide = has(|method| method.takes == Takes::Mutable && !method.of_trait.is_empty());
        let mut tap = Tap::new(self, [&*call.receiver].into_iter().chain(&call.args), used, count == 0);
        // A future would keep a variable that a jump left unmoved, or whose address was taken, and might not be `Send`.
        let may_take = !has_own
            || TAKES_SELF.split_whitespace().any(|known| known == name)
            || has(|method| method.takes == Takes::Value);
        let is_shunned = self.is_async && may_take && !only_reads && self.variable(&call.receiver).is_some();
        tap.is_fixed |= is_shunned;
        let tapped = self.tappable(&call.args);
        let can_probe = is_numeric && !may_collide && call.turbofish.is_none() && !tapped.contains(&false);
        if can_probe && (has_trait || self.is_generic) {
            tap.slots =
                (0..if has_trait { count + 1 } else { 1 }).map(|place| local(&format!("type{place}"))).collect();
        }
        let flags = [
            (flag::GENERIC, self.is_generic),
            (flag::NUMERIC, is_numeric),
            (flag::ALONE, !has_trait),
            (flag::INERT, call.args.iter().all(is_inert)),
        ];
        let flags = flags.into_iter().filter(|flag| flag.1).map(|flag| flag.0).sum();
        let (site, dispatch) = (self.tap_site(&tap, &name, Kind::Method, span, flags), self.dispatch());
        let method = operand::Method {
            has_no_tapped_argument: !tapped.contains(&true),
            is_alone: call.args.iter().all(|argument| self.leaves_alone(&call.receiver, argument)),
            only_reads,
            may_take,
            is_shunned,
            has_rival: has_trait,
        };
        if !self.receiver(&mut tap, &mut call.receiver, method) {
            tap.slots.clear();
        }
        let slots = &tap.slots;
        tap.head = [quote!(#(let #slots = __overdub::slot();)*), take(&mut tap.head)].into_iter().collect();
        self.arguments(&mut tap, &mut call.args, &tapped, 1);
        let made = match self.probes(&mut tap, &call.method, has_trait) {
            Some(probes) => quote!(__overdub::then(#call, if false { __overdub::dead(); #probes })),
            None => call.to_token_stream(),
        };
        ((span, tap.finish(dispatch, site, count + 1, made)), attributes)
    }

    /// Dead code from whose types a site learns whether a method on a scalar is the scalar's own.
    fn probes(&self, tap: &mut Tap, method: &Ident, has_trait: bool) -> Option<TokenStream> {
        let ((receiver, arguments), name) = (tap.slots.split_first()?, &tap.tap);
        let (known, seen, mut probes) = (local("known"), local("seen"), TokenStream::new());
        if self.is_generic {
            tap.head.extend(quote!(let #known = __overdub::slot(); #name.known(#known);));
            probes.extend(quote! {
                use __overdub::{IsScalar as _, MayBeScalar as _};
                __overdub::probe(#known, (&#receiver).__overdub_scalar());
            });
        }
        if has_trait {
            let types: Vec<_> = (0..arguments.len()).map(|place| format_ident!("A{place}")).collect();
            tap.head.extend(quote!(let #seen = __overdub::slot(); #name.shadowing(#seen);));
            // On a reference, lookup finds the decoy after any other trait's method, and before the referent's own.
            probes.extend(quote! {
                trait __OverdubDecoy {
                    fn #method<#(#types),*>(&mut self, #(_: #types),*) -> __overdub::Unshadowed {
                        __overdub::Unshadowed
                    }
                }
                impl<T: __overdub::Number> __OverdubDecoy for &T {}
                impl<T: __overdub::Number> __OverdubDecoy for &mut T {}
                __overdub::probe(
                    #seen,
                    (*__overdub::place_of(#receiver)).#method(#((__overdub::value_of(#arguments),).0),*),
                );
            });
        }
        Some(probes)
    }
}

/// Turns `.map(f64::sin)` into `.map(|x| f64::sin(x))`, which has a site, and the like for `Instant::now`.
fn call_function_value(call: &mut ExprMethodCall) {
    let count = match &*call.method.to_string() {
        "map" | "and_then" | "filter_map" | "any" | "all" | "is_some_and" => 1,
        "fold" | "reduce" => 2,
        "unwrap_or_else" | "get_or_insert_with" | "or_insert_with" | "then" => 0,
        _ => return,
    };
    let is_known = |callee: &syn::ExprPath| {
        let names: Vec<&Ident> = callee.path.segments.iter().map(|segment| &segment.ident).collect();
        callee.qself.is_none()
            && match names[..] {
                [.., owner, name] if count == 0 => name == "now" && (owner == "Instant" || owner == "SystemTime"),
                [owner, _] => is_primitive(owner) && !is_capitalised(&callee.path),
                _ => false,
            }
    };
    match call.args.last_mut() {
        Some(argument) if call.turbofish.is_none() && matches!(&*argument, Expr::Path(callee) if is_known(callee)) => {
            let operands: Vec<_> = (0..count).map(|place| local(&format!("item{place}"))).collect();
            let types = operands.iter().map(|_| quote!(_));
            // Two closures would have two types, where two branches may need one.
            *argument = syn::parse_quote!((|#(#operands),*| #argument(#(#operands),*)) as fn(#(#types),*) -> _);
        }
        _ => {}
    }
}
