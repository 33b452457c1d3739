//! `#[overdub::context]`: makes a type a context, from the hooks in an `impl` block and a list of passes.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Error, ExprArray, Ident, ImplItem, ItemImpl, Result, Token};

use crate::annotate::annotate_impl;
use crate::groups::Parenthesiser;
use crate::hook::{Hook, Parts, Role};
use crate::tokens::{local, private};

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let mut block: ItemImpl = syn::parse2(item.clone())
        .map_err(|error| Error::new(error.span(), "#[overdub::context] goes on an `impl` block that parses"))?;
    Parenthesiser.visit_item_impl_mut(&mut block);
    // Errors are collected, and the rest still expands, so that one mistake gives one message.
    let (mut errors, mut parts) = (Vec::new(), Parts::default());
    let passes = parse_passes.parse2(arguments).map_err(|error| errors.push(error)).unwrap_or_default();
    for item in &mut block.items {
        let ImplItem::Fn(function) = item else { continue };
        for attribute in function.attrs.extract_if(.., |attribute| Role::of(attribute).is_some()).collect::<Vec<_>>() {
            let hook = Hook::new(&attribute, function).and_then(|hook| hook.add_to(&mut parts));
            errors.extend(hook.err());
        }
    }
    if block.trait_.is_some() || !block.generics.params.is_empty() {
        let message = "a context needs a plain `impl` block, with no trait, no generics and no lifetime";
        let error = Error::new_spanned(&block.self_ty, message).into_compile_error();
        return annotate_impl(&mut block, None).map(|()| quote!(#error #block));
    }
    block.items.extend(parts.copies.drain(..).map(ImplItem::Fn));
    annotate_impl(&mut block, None)?;
    let (context, private, errors) = (&block.self_ty, private(), errors.into_iter().map(Error::into_compile_error));
    let [plan, call, offer] = ["plan", "call", "offer"].map(local);
    let passes = passes.iter().map(|pass| quote_spanned!(pass.span()=> #plan.pass(#pass);));
    let Parts {
        targets,
        planned,
        observes,
        named,
        uses_depth,
        observes_all,
        descends,
        before,
        after,
        descend,
        claim,
        replace,
        ..
    } = parts;
    Ok(quote! {
        #(#errors)*
        #block
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        const _: () = {
            use #private::dispatch as __overdub;
            use #private::std::{option::Option, primitive, sync, thread_local};

            impl #context { #targets }

            unsafe impl __overdub::Hooks for #context {
                const OBSERVES: primitive::u64 = 0 #observes;
                const TARGETS: primitive::u64 = 0 #named;
                const USES_DEPTH: primitive::bool = #uses_depth;
                const DESCENDS: primitive::bool = false #descends;

                #[inline]
                fn home() -> *const __overdub::Home {
                    thread_local!(static HOME: __overdub::Home = const { __overdub::Home::new() });
                    HOME.with(|home| &raw const *home)
                }

                fn plan() -> &'static sync::Arc<__overdub::Plan> {
                    static PLAN: sync::OnceLock<sync::Arc<__overdub::Plan>> = sync::OnceLock::new();
                    PLAN.get_or_init(|| {
                        let mut #plan = __overdub::Plan::new::<Self>(false #observes_all, false #descends);
                        #planned
                        #(#passes)*
                        #plan.finish()
                    })
                }

                #[inline(always)]
                fn before(&mut self, #call: &::overdub::Call<'_>) { #before }

                #[inline(always)]
                fn after(&mut self, #call: &::overdub::Call<'_>) { #after }

                #[inline(always)]
                fn descend(&mut self, #call: &::overdub::Call<'_>) -> primitive::bool { #descend true }

                #[inline(always)]
                fn claim(#call: &::overdub::Call<'_>) -> Option<primitive::usize> { #claim Option::None }

                #[inline(always)]
                fn replace(&mut self, #offer: &__overdub::Offer<'_>) {

                    #replace
                    ::core::unreachable!()
                }
            }
        };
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
