//! One `#[before]`, `#[after]`, `#[descend]` or `#[replace]` of a context.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned, ToTokens};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{
    parse_quote, Attribute, Error, ExprPath, FnArg, ImplItemFn, Meta, Pat, PatType, ReceiverKind, Result, Token, Type,
};

use crate::dispatch::{has_tokens, is_mark, is_operator_trait, is_primitive};
use crate::settings::is_overdub;
use crate::tokens::{allow_all, is_checking, local, mentions, result_type};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Before,
    After,
    Descend,
    Replace,
}

impl Role {
    pub fn of(attribute: &Attribute) -> Option<Role> {
        let roles =
            [("before", Role::Before), ("after", Role::After), ("descend", Role::Descend), ("replace", Role::Replace)];
        roles.into_iter().find(|role| attribute.path().is_ident(role.0)).map(|role| role.1)
    }
}

/// What the hooks add to each part of the impl of `Hooks`.
#[derive(Default)]
pub struct Parts {
    pub targets: TokenStream,
    pub planned: TokenStream,
    pub observes: TokenStream,
    pub named: TokenStream,
    pub observes_all: TokenStream,
    pub descends: TokenStream,
    pub uses_depth: bool,
    pub before: TokenStream,
    pub after: TokenStream,
    pub descend: TokenStream,
    pub claim: TokenStream,
    pub replace: TokenStream,
    /// The replacements that need no state, as functions of their own that have IR.
    pub copies: Vec<ImplItemFn>,
    /// For each replacement and each observer of one callee so far, whether it is configured in.
    replacements: Vec<TokenStream>,
    observers: Vec<TokenStream>,
}

struct Callee {
    path: ExprPath,
    is_macro: bool,
    is_optional: bool,
}

impl Parse for Callee {
    fn parse(input: ParseStream<'_>) -> Result<Callee> {
        let expected = |_| input.error("expected a callee, such as `f64::sin`, `<i32 as Add>::add` or `println!`");
        let (path, is_macro) =
            (input.parse::<ExprPath>().map_err(expected)?, input.parse::<Option<Token![!]>>()?.is_some());
        let word = input.parse::<Option<Token![,]>>()?.map_or(Ok(None), |_| input.parse::<Option<Ident>>())?;
        let callee = Callee { path, is_macro, is_optional: word.is_some() };
        match word {
            Some(word) if word != "optional" => Err(Error::new(word.span(), "expected `optional`")),
            _ if is_macro && !["print", "println", "eprint", "eprintln"].contains(&&*callee.name()) => {
                Err(Error::new_spanned(
                    callee.path,
                    "the macros with hooks are `print!`, `println!`, `eprint!` and `eprintln!`",
                ))
            }
            _ if callee.name().starts_with(char::is_uppercase) => Err(Error::new_spanned(
                callee.path,
                "a constructor or a constant has no calls to hook; name a function",
            )),
            _ => Ok(callee),
        }
    }
}

impl Callee {
    fn name(&self) -> String {
        self.path.path.segments.last().map(|last| last.ident.unraw().to_string()).unwrap_or_default()
    }

    fn spelling(&self) -> TokenStream {
        let (name, segments) = (self.name(), &self.path.path.segments);
        let owner = segments.iter().nth_back(1).map(|owner| &owner.ident);
        let kind = match owner {
            _ if self.is_macro => quote!(Print),
            Some(owner) if is_operator_trait(owner, &name) => quote!(Operator),
            Some(owner) if owner == "PartialEq" || owner == "PartialOrd" => quote!(Comparison),
            Some(owner) if is_primitive(owner) && segments.len() == 2 => quote!(Method),
            _ => quote!(Function),
        };
        let text = self.path.to_token_stream().to_string().replace(" as ", "#").replace(' ', "").replace('#', " as ");
        let text = if self.is_macro { format!("{name}!") } else { text };
        let has_generic_arguments = segments.last().is_some_and(|last| !last.arguments.is_none());
        quote!(const { __overdub::Spelling::new(#text, #name, ::overdub::CallKind::#kind, #has_generic_arguments) })
    }

    /// The callee as a value.
    fn function(&self) -> TokenStream {
        match self.is_macro {
            true => quote_spanned!(self.path.span()=> |_: ::core::fmt::Arguments<'_>| ()),
            false => self.path.to_token_stream(),
        }
    }
}

/// Whether a hook does more with its `call` than call methods of it that are not `depth`.
fn may_ask_depth(hook: &ImplItemFn, call: &Pat) -> bool {
    let Pat::Ident(call) = call else { return !matches!(call, Pat::Wild(_)) };
    let is_harmless =
        |method: &Ident| ["name", "path", "kind", "location", "arguments", "result"].iter().any(|name| method == name);
    has_tokens(hook.block.to_token_stream(), &mut |tokens| match tokens {
        [_, dot, TokenTree::Ident(method), ..] if is_mark(dot, '.') && is_harmless(method) => false,
        _ => matches!(&tokens[0], TokenTree::Ident(name) if *name == call.ident),
    })
}

pub struct Hook<'a> {
    role: Role,
    callee: Option<Callee>,
    function: &'a ImplItemFn,
    /// Its `#[cfg]` attributes, and an expression for whether they hold.
    conditions: TokenStream,
    is_there: TokenStream,
    parameters: Vec<&'a PatType>,
}

impl<'a> Hook<'a> {
    pub fn new(attribute: &Attribute, function: &'a ImplItemFn) -> Result<Hook<'a>> {
        let (role, signature) = (Role::of(attribute).expect("it is a hook's attribute"), &function.sig);
        let callee = match (&attribute.meta, role) {
            (Meta::Path(_), Role::Replace) => {
                return Err(Error::new_spanned(attribute, "name the callee, as in `#[replace(f64::sin)]`"))
            }
            (Meta::Path(_), _) => None,
            (_, Role::Descend) => {
                return Err(Error::new_spanned(attribute, "`#[descend]` takes no callee; look at `call.name()`"))
            }
            _ => Some(attribute.parse_args()?),
        };
        if !signature.generics.params.is_empty() || signature.asyncness.is_some() || mentions(&signature.inputs, "impl")
        {
            return Err(Error::new_spanned(&signature.ident, "a hook can't be generic or async"));
        }
        if let Some(receiver) =
            signature.receiver().filter(|receiver| !matches!(receiver.kind, ReceiverKind::Reference(..)))
        {
            return Err(Error::new_spanned(receiver, "a hook takes `&mut self`, `&self` or no receiver"));
        }
        let parameters =
            signature
                .inputs
                .iter()
                .filter_map(|input| if let FnArg::Typed(typed) = input { Some(typed) } else { None });
        let conditions: Vec<_> = function.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg")).collect();
        let terms =
            conditions.iter().filter_map(|condition| condition.meta.require_list().ok()).map(|list| &list.tokens);
        let (is_there, conditions) = (quote!(::core::cfg!(all(#(#terms),*))), quote!(#(#conditions)*));
        Ok(Hook { role, callee, function, conditions, is_there, parameters: parameters.collect() })
    }

    pub fn add_to(self, parts: &mut Parts) -> Result<()> {
        match &self.callee {
            Some(callee) if self.role == Role::Replace => self.add_replacement(callee, parts),
            _ => self.add_observer(parts),
        }
    }

    /// A call of the hook.
    fn called(&self, arguments: TokenStream) -> TokenStream {
        let (name, context) = (&self.function.sig.ident, self.function.sig.receiver().map(|_| quote!(self,)));
        quote_spanned!(name.span()=> Self::#name(#context #arguments))
    }

    /// Defines a function that gives the callee's `Target`. Returns a call of that, and the hook's place in the plan.
    fn target(&self, callee: &Callee, signature: TokenStream, parts: &mut Parts) -> (TokenStream, TokenStream) {
        let name = format_ident!("__overdub_target{}", parts.replacements.len() + parts.observers.len());
        let earlier = if self.role == Role::Replace { &mut parts.replacements } else { &mut parts.observers };
        let place = quote!((0 #(+ #earlier as primitive::usize)*));
        earlier.push(self.is_there.clone());
        let callee_name = callee.name();
        parts.named.extend(self.mask(quote!(__overdub::bit(__overdub::key(#callee_name)))));
        let (conditions, spelling, function) = (&self.conditions, callee.spelling(), callee.function());
        let target = quote_spanned!(callee.path.span()=> __overdub::Target::new #signature(#spelling, #function));
        parts.targets.extend(quote!(#conditions #[inline(always)] fn #name() -> __overdub::Target { #target }));
        (quote!(Self::#name()), place)
    }

    fn mask(&self, bits: TokenStream) -> TokenStream {
        let is_there = &self.is_there;
        quote!(| if #is_there { #bits } else { 0 })
    }

    fn add_observer(&self, parts: &mut Parts) -> Result<()> {
        let (Hook { conditions, is_there, .. }, signature) = (self, &self.function.sig);
        let (has_result, descends) =
            (!matches!(signature.output, syn::ReturnType::Default), self.role == Role::Descend);
        let [parameter] = self.parameters[..] else {
            return Err(Error::new_spanned(&signature.ident, "this hook takes one `&overdub::Call`"));
        };
        if mentions(&parameter.ty, "static") {
            return Err(Error::new_spanned(&parameter.ty, "a hook borrows its call; write `&overdub::Call`"));
        }
        if has_result != descends {
            let message = if descends {
                "this hook returns a `bool`"
            } else {
                "this hook returns nothing; `#[replace]` changes results"
            };
            return Err(Error::new_spanned(&signature.ident, message));
        }
        let (plan, call) = (local("plan"), local("call"));
        parts.uses_depth |= may_ask_depth(self.function, &parameter.pat);
        let mut argument = call.clone();
        argument.set_span(call.span().located_at(parameter.ty.span()));
        let mut called = self.called(argument.into_token_stream());
        if descends {
            parts.descends.extend(quote!(|| #is_there));
            parts.descend.extend(quote!(#conditions if !#called { return false; }));
            return Ok(());
        }
        if let Some(callee) = &self.callee {
            let ((target, place), name, is_optional) =
                (self.target(callee, quote!(), parts), callee.name(), callee.is_optional);
            parts.planned.extend(quote!(#conditions #plan.observe(#target, #is_optional);));
            parts.observes.extend(self.mask(quote!(__overdub::bit(__overdub::key(#name)) | __overdub::ENTRIES)));
            called = quote!(if __overdub::observes::<Self>(#place, #target, #call) { #called });
        } else {
            called = quote!(if !__overdub::is_repeat(#call) { #called });
            parts.observes_all.extend(quote!(|| #is_there));
            parts.observes.extend(self.mask(quote!(!0)));
        }
        if self.role == Role::Before { &mut parts.before } else { &mut parts.after }
            .extend(quote!(#conditions { #called; }));
        Ok(())
    }

    fn add_replacement(&self, callee: &Callee, parts: &mut Parts) -> Result<()> {
        let (Hook { conditions, function, .. }, [plan, call, offer]) = (self, ["plan", "call", "offer"].map(local));
        let is_original = |last: &&&PatType| mentions(&last.pat, "original") || mentions(&last.pat, "_original");
        let has_original = self.parameters.last().filter(is_original).is_some();
        let parameters = &self.parameters[..self.parameters.len() - usize::from(has_original)];
        let (types, result): (Vec<&Type>, _) =
            (parameters.iter().map(|typed| &*typed.ty).collect(), result_type(&function.sig.output));
        if let Some(ty) =
            types.iter().find(|ty| matches!(ty, Type::Reference(reference) if reference.lifetime.is_some()))
        {
            return Err(Error::new_spanned(
                ty,
                "a replacement borrows its arguments for one call; leave the lifetime out",
            ));
        }
        if result.to_string().starts_with('&')
            && !result.to_string().starts_with("& 'static")
            && !result.to_string().starts_with("&'static")
        {
            return Err(Error::new_spanned(
                result,
                "a replacement can't return a borrow; its result is owned or `&'static`",
            ));
        }
        // An element is replaced by its value.
        let is_index =
            callee.name() == "index" && self.callee.as_ref().is_some_and(|callee| mentions(&callee.path, "Index"));
        let (borrow, follow) = is_index.then(|| (quote!(&), quote!(*))).unzip();
        let (target, place) =
            self.target(callee, quote_spanned!(callee.path.span()=> ::<(#(#types,)*), #borrow #result, _>), parts);
        let operands: Vec<_> = (0..types.len()).map(|place| local(&format!("operand{place}"))).collect();
        let (path, is_optional) = (&callee.path, callee.is_optional);
        let original =
            if callee.is_macro { quote!(#path!("{}" #(, #operands)*)) } else { quote!(#follow #path(#(#operands),*)) };
        let original = has_original.then(|| {
            let tuple = quote!((#(#operands,)*));
            quote!(|#(#operands),*| __overdub::original::<Self, _, _>(#place, #tuple, |#tuple| #original))
        });
        let takes = types.iter().zip(&operands).enumerate().map(|(place, (ty, operand))| {
            let loan = Ident::new(&format!("argument{}", place + 1), operand.span().located_at(ty.span()));
            let take = quote_spanned!(ty.span()=> #loan.take::<#ty, _>(#place));
            quote!(let #loan = __overdub::Loan::of(#offer); let #operand = unsafe { #take };)
        });
        let called = self.called(quote!(#(#operands,)* #original));
        let give = quote_spanned!(function.sig.output.span()=> #offer.give::<#result, _>(#called));
        parts.replace.extend(quote!(#conditions if #offer.place == #place { #(#takes)* return #give; }));
        parts.claim.extend(
            quote!(#conditions if __overdub::replaces::<Self>(#place, #target, #call) { return Option::Some(#place); }),
        );
        let uses_original = mentions(&function.block, "original") && has_original;
        let has_ir = !(callee.is_macro || (is_index && uses_original));
        let with_ir = has_ir.then(|| self.with_ir(callee, parameters, uses_original, parts)).flatten();
        parts.planned.extend(quote!(#conditions {
            use __overdub::{Crossing as _, NotCrossing as _};
            let host = (&__overdub::Signature::<(#(#types,)*), #result>(__overdub::PhantomData)).__overdub_host();
            #plan.replace(#target, #is_optional, __overdub::InCompiledCode::new(host) #with_ir);
        }));
        Ok(())
    }

    /// Names a function with IR that does what the replacement does, if that needs no state.
    fn with_ir(
        &self,
        callee: &Callee,
        parameters: &[&PatType],
        uses_original: bool,
        parts: &mut Parts,
    ) -> Option<TokenStream> {
        let (function, conditions, allow) = (self.function, &self.conditions, allow_all());
        let (name, output, path) = (&function.sig.ident, &function.sig.output, &callee.path);
        if function.sig.inputs.len() == parameters.len() && function.attrs.iter().any(is_overdub) {
            return Some(quote!(.with_ir(&Self::#name, false)));
        }
        // Either word may hide in a format string or a macro, and a copy of a static would be another.
        let text = function.block.to_token_stream().to_string();
        if text.contains("self") || text.contains("static") || mentions(&function.block, "impl") || is_checking() {
            return None;
        }
        let copy = format_ident!("overdub{}__{}", parts.copies.len(), name.unraw(), span = name.span());
        let mut copied: ImplItemFn =
            parse_quote!(#conditions #allow #[overdub(__ir_only)] fn #copy(#(#parameters),*) #output {});
        copied.sig.fn_token = function.sig.fn_token;
        copied.block = function.block.clone();
        if let (true, Some(original)) = (uses_original, self.parameters.last().map(|last| &last.pat)) {
            copied.block.stmts.insert(0, parse_quote!(let #original = #path;));
        }
        parts.copies.push(copied);
        Some(quote!(.with_ir(&Self::#copy, #uses_original)))
    }
}
