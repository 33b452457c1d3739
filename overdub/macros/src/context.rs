//! `#[overdub::context]`: implements `Context` from an `impl` block's replacements and passes.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{
    Error, ExprArray, ExprPath, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, ReceiverKind, Result, Token, Type,
};

use crate::annotate::annotate_impl;
use crate::groups::Parenthesiser;
use crate::settings::is_overdub;
use crate::tokens::{local, private, result_type};
use syn::visit_mut::VisitMut;

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let mut block: ItemImpl = syn::parse2(item)?;
    Parenthesiser.visit_item_impl_mut(&mut block);
    // Errors are collected, and the rest still expands, so that one mistake gives one message.
    let mut errors = Vec::new();
    let passes = parse_passes.parse2(arguments).map_err(|error| errors.push(error)).unwrap_or_default();
    let mut replacements = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(function) = item else { continue };
        let is_hook = |attribute: &mut syn::Attribute| {
            ["replace", "before", "after"].iter().any(|name| attribute.path().is_ident(name))
        };
        for attribute in function.attrs.extract_if(.., is_hook).collect::<Vec<_>>() {
            let replacement = match attribute.path().is_ident("replace") {
                true => attribute.parse_args().and_then(|callee| replacement(&callee, function)),
                false => Err(Error::new_spanned(
                    attribute,
                    "contexts can't observe calls; the one hook is `#[replace(path)]`",
                )),
            };
            replacements.extend(replacement.map_err(|error| errors.push(error)));
        }
    }
    annotate_impl(&mut block, None)?;
    if block.trait_.is_some() || !block.generics.params.is_empty() {
        let error =
            Error::new_spanned(&block.self_ty, "a context needs a plain `impl` block, with no trait and no generics");
        return Ok([error.into_compile_error(), block.into_token_stream()].into_iter().collect());
    }
    let (context, private, errors) = (&block.self_ty, private(), errors.into_iter().map(Error::into_compile_error));
    let passes = passes.iter().map(|pass| quote_spanned!(pass.span()=> #private::pass(#pass)));
    Ok(quote! {
        #(#errors)*
        #block
        impl ::overdub::Context for #context {
            fn __plan() -> &'static #private::Plan {
                static PLAN: ::std::sync::OnceLock<#private::Plan> = ::std::sync::OnceLock::new();
                PLAN.get_or_init(|| {
                    #private::Plan::new::<Self>(::std::vec![#(#replacements),*], ::std::vec![#(#passes),*])
                })
            }
        }
    })
}

fn parse_passes(input: ParseStream<'_>) -> Result<Vec<syn::Expr>> {
    if input.is_empty() {
        return Ok(Vec::new());
    }
    let key: Ident = input.parse()?;
    if key != "passes" {
        return Err(Error::new(key.span(), "expected `passes = [..]`"));
    }
    input.parse::<Token![=]>()?;
    let passes: ExprArray = input.parse()?;
    input.parse::<Option<Token![,]>>()?;
    Ok(passes.elems.into_iter().collect())
}

/// The expression that makes the `Replacement` of `callee` by `function`.
fn replacement(callee: &ExprPath, function: &ImplItemFn) -> Result<TokenStream> {
    let (signature, private) = (&function.sig, private());
    if !signature.generics.params.is_empty() || signature.asyncness.is_some() {
        return Err(Error::new_spanned(&signature.ident, "a replacement can't be generic or async"));
    }
    let (context, arguments) = (local("context"), local("arguments"));
    let (mut types, mut values) = (Vec::<&Type>::new(), Vec::new());
    for input in &signature.inputs {
        match input {
            FnArg::Receiver(receiver) if matches!(receiver.kind, ReceiverKind::Reference(..)) => {
                values.push(context.to_token_stream())
            }
            FnArg::Receiver(receiver) => {
                return Err(Error::new_spanned(receiver, "a replacement takes `&self`, `&mut self` or no receiver"))
            }
            FnArg::Typed(parameter) => {
                let ty = &parameter.ty;
                types.push(ty);
                values.push(quote_spanned!(ty.span()=> <#ty as #private::Operand>::take(#arguments.next()?)?));
            }
        }
    }
    let (name, output, spelling) =
        (&signature.ident, &signature.output, callee.to_token_stream().to_string().replace(' ', ""));
    let result = result_type(output);
    let is_reflected = signature.receiver().is_none() && function.attrs.iter().any(is_overdub);
    let with_ir = is_reflected.then(|| quote!(.with_ir(&Self::#name)));
    let conditions = function.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    let same_signature = quote_spanned!(callee.span()=> let _: fn(#(#types),*) #output = #callee;);
    Ok(quote! {
        #(#conditions)*
        {
            #same_signature
            #private::Replacement::new::<Self, #result>(
                &#callee,
                #spelling,
                ::std::vec![#(<#types as #private::Operand>::ty()),*],
                |#context, #arguments| ::std::option::Option::Some(Self::#name(#(#values),*)),
            )#with_ir
        }
    })
}
