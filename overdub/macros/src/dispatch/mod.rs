//! Lets contexts in: a check at the function's entry, and a site around each call.
//!
//! With no context, the body runs as it was written. Otherwise an instrumented twin runs, and each named context has a
//! twin of its own. A body that can't be copied is instrumented in place, and each of its sites makes the check.

mod calls;
mod invocations;
mod operand;
mod operators;
mod shape;
mod sites;
mod tap;

use proc_macro2::{Ident, TokenStream};
use quote::{quote, ToTokens};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{parse_quote, FnArg, Item, Macro, Pat, PatIdent, Token};

pub use self::invocations::is_skip;
use self::invocations::Known;
pub use self::operators::is_operator_trait;
pub use self::shape::{has_tokens, is_mark, is_primitive};
use self::sites::Sites;
use crate::annotate::{definition_name, Function};
use crate::reflect::is_associated_alone;
use crate::surroundings::Surroundings;
use crate::tokens::{allow_all, as_expression, local, mentions, private, result_type};

/// The most parameters that a function can hand over.
const MAX_PARAMETERS: usize = 12;

/// A function with its dispatch.
pub struct Instrumented {
    /// The items that the definition and the body use.
    pub items: TokenStream,
    pub body: TokenStream,
    /// The parameters, each with a plain name.
    pub inputs: Punctuated<FnArg, Token![,]>,
    pub has_entry: bool,
}

/// The function's body with no dispatch.
pub fn untouched(function: &Function<'_>) -> Instrumented {
    let private = private();
    let items = quote! {
        const __OVERDUB_SITES: &[#private::dispatch::Site] = &[];
        const __OVERDUB_HIDDEN: &[(&::core::primitive::str, &::core::primitive::str)] = &[];
    };
    Instrumented {
        items,
        body: as_expression(function.body),
        inputs: function.signature.inputs.clone(),
        has_entry: false,
    }
}

pub fn instrument(function: &Function<'_>) -> Instrumented {
    let (signature, is_in_place) = (function.signature, !can_duplicate(function));
    let has_entry = signature.asyncness.is_none();
    let shows_result = has_entry && !mentions(&signature.output, "impl");
    let (sites, body) = Sites::of(function, is_in_place, is_in_place && shows_result);
    let (private, allow, body, mut inputs) = (private(), allow_all(), as_expression(&body), signature.inputs.clone());
    let mut items =
        quote!(#[allow(unused_imports)] use #private::dispatch::{self as __overdub, Address as _, Untied as _}; #sites);
    let (names, prelude) = if has_entry { name_parameters(&mut inputs) } else { (None, None) };
    let with_prelude = |body: &TokenStream| match &prelude {
        Some(prelude) => quote!({ #prelude return #body; }),
        None => body.clone(),
    };
    let (entry, handover, definition) = (local("entry"), local("handover"), definition_name());
    // The name of a closure holds the generic arguments of the function around it.
    let is_generic = function.is_generic() || is_associated_alone(function);
    let instance = if is_generic { quote!(::core::any::type_name_of_val(&|| ())) } else { quote!("") };
    let start = quote!(new(&__OVERDUB_SITES[0], &#definition, #instance));
    let handed = names.as_deref().unwrap_or_default();
    let (result, claimed) = match (shows_result, &names) {
        (true, Some(names)) => (quote!(_), quote!(return #handover.call(#entry, (#(#names,)*)))),
        _ => (quote!(__overdub::Unknown), quote!(#handover.refuse())),
    };
    let enter = quote! {
        if let ::core::option::Option::Some(#handover) = #entry.enter::<#result>(
            __OVERDUB_HIDDEN_MASK, [#(__overdub::Value::of(&#handed)),*],
        ) { #claimed; }
    };
    let (count, contexts) = (handed.len(), &function.settings.contexts);
    let checked = |context| quote!(__overdub::Checked<#context>);
    let dynamic = quote!(__overdub::Dynamic);
    let is_on = quote!(<#dynamic as __overdub::Dispatch>::is_on(__OVERDUB_MASK));
    let body = if is_in_place {
        let dispatch = contexts.first().map_or(dynamic.clone(), checked);
        items.extend(quote!(type __OverdubDirect = #dispatch; type __OverdubLater = #dispatch;));
        let body = if shows_result { quote!(__overdub::leave(#body, #entry)) } else { body };
        let unattended = quote!(__overdub::Unattended(__overdub::Entry::<#dynamic, #count>::#start));
        let enter = has_entry.then(|| quote!(let #entry = &mut #unattended.0; if #is_on { #enter }));
        let body = with_prelude(&body);
        quote! {
            #[allow(unused_parens, unused_braces, unused_labels, unreachable_code, unreachable_patterns)]
            #[allow(static_mut_refs)]
            { #enter #body }
        }
    } else {
        // A closure drops what it captures in the order of first use, and a function its parameters from the last.
        let (result, body, mut captured) =
            (result_type(&signature.output), with_prelude(&body), parameter_names(&inputs));
        captured.reverse();
        let closure = |body| quote!(move || -> #result { #(let _ = &#captured;)* #body });
        let inner = closure(body);
        let twin = |direct: &TokenStream, later: &TokenStream| {
            quote! {
                type __OverdubDirect = #direct;
                type __OverdubLater = #later;
                let #entry = &mut __overdub::Entry::<__OverdubDirect, #count>::#start;
                #enter
                return __overdub::leave(__overdub::body(#inner), #entry);
            }
        };
        let named = contexts.iter().map(|context| {
            let twin = twin(&quote!(__overdub::Named<#context>), &checked(context));
            quote! {
                if __overdub::is_sole::<#context>() {
                    if __overdub::Named::<#context>::MASK & __OVERDUB_MASK != 0 { #twin }
                } else
            }
        });
        let (twin, plain) = (closure(twin(&dynamic, &dynamic)), with_prelude(&as_expression(function.body)));
        quote! {
            #allow
            if __overdub::is_on() { #(#named)* if #is_on { return __overdub::outline(#twin); } }
            #plain
        }
    };
    Instrumented { items, body, inputs, has_entry }
}

fn plain_name(input: &FnArg) -> Option<Ident> {
    match input {
        FnArg::Receiver(receiver) => Some(Ident::new("self", receiver.self_token.span)),
        FnArg::Typed(parameter) => match &*parameter.pat {
            Pat::Ident(PatIdent { by_ref: None, subpat: None, ident, .. }) => Some(ident.clone()),
            _ => None,
        },
    }
}

fn parameter_names(inputs: &Punctuated<FnArg, Token![,]>) -> Vec<Ident> {
    inputs.iter().filter_map(plain_name).collect()
}

fn has_condition(input: &FnArg) -> bool {
    matches!(input, FnArg::Typed(parameter) if parameter.attrs.iter().any(|attribute| mentions(attribute, "cfg")))
}

/// Gives each parameter a name. Returns the names if all can be handed over, and the statements that bind the patterns.
/// Those rebind the later parameters too, so that all are dropped in their order.
fn name_parameters(inputs: &mut Punctuated<FnArg, Token![,]>) -> (Option<Vec<Ident>>, Option<TokenStream>) {
    if inputs.iter().any(has_condition) {
        return (None, None);
    }
    let mut prelude: Option<TokenStream> = None;
    for (place, input) in inputs.iter_mut().enumerate() {
        let (own_name, FnArg::Typed(parameter)) = (plain_name(input), input) else { continue };
        let (name, attributes) = (local(&format!("parameter{place}")), &parameter.attrs);
        match (&*parameter.pat, &mut prelude) {
            (_, None) if own_name.is_some() => continue,
            (Pat::Wild(_), None) => {}
            (pattern, prelude) => prelude.get_or_insert_default().extend(quote! {
                #[allow(unused_mut)] let mut #name = #name;
                #(#attributes)* let #pattern = #name;
            }),
        }
        (parameter.attrs, *parameter.pat) = (Vec::new(), parse_quote!(#name));
    }
    (Some(parameter_names(inputs)).filter(|names| names.len() <= MAX_PARAMETERS), prelude)
}

/// Whether a copy of the body in a closure would mean the same. Items and closure types have identity, and macros may
/// hide them.
fn can_duplicate(function: &Function<'_>) -> bool {
    struct Finder<'a>(&'a Surroundings, bool);
    impl Visit<'_> for Finder<'_> {
        fn visit_item(&mut self, item: &Item) {
            let is_inline = |attribute: &syn::Attribute| {
                ["inline", "doc", "cold"].iter().any(|name| attribute.path().is_ident(name))
            };
            self.1 |= match item {
                Item::Fn(function) => !function.attrs.iter().all(is_inline),
                _ => !matches!(item, Item::Use(_) | Item::Const(_) | Item::Type(_)),
            };
            visit::visit_item(self, item);
        }

        fn visit_macro(&mut self, invocation: &Macro) {
            match Known::of(invocation, self.0) {
                Some(known) => known.expressions().for_each(|expr| self.visit_expr(expr)),
                None => self.1 = true,
            }
        }
    }
    let signature = function.signature;
    let is_special = signature.asyncness.is_some()
        || mentions(&signature.output, "impl")
        || signature.inputs.iter().any(has_condition)
        || has_attribute(function, "track_caller")
        || has_attribute(function, "target_feature");
    let mut finder = Finder(&function.surroundings, is_special);
    finder.visit_block(function.body);
    !finder.1
}

fn has_attribute(function: &Function<'_>, name: &str) -> bool {
    function.attributes.iter().any(|attribute| mentions(attribute.to_token_stream(), name))
}
