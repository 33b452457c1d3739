//! `#[overdub]`: puts a definition for reflection and a check for contexts at the start of a function's body.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{
    parse_quote, Attribute, Block, Error, ImplItem, Item, ItemImpl, Result, Signature, Token, TraitItemFn, Type,
};

use crate::tokens::{mentions, private};
use crate::{dispatch, groups, reflect};

/// A function with a body, wherever it is declared.
pub struct Function<'a> {
    pub attributes: &'a [Attribute],
    pub signature: &'a Signature,
    pub body: &'a Block,
    /// The block that it is in, if the attribute is on that.
    pub owner: Option<&'a ItemImpl>,
}

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let contexts = parse_contexts(arguments)?;
    match syn::parse2(item.clone())? {
        Item::Fn(mut function) => {
            annotate(&mut function.attrs, &function.sig, &mut function.block, None, &contexts);
            Ok(function.into_token_stream())
        }
        Item::Impl(mut block) => {
            annotate_impl(&mut block, Some(&contexts))?;
            Ok(block.into_token_stream())
        }
        _ if syn::parse2::<TraitItemFn>(item.clone()).is_ok() => {
            Err(Error::new_spanned(item, "#[overdub] needs a function with a body"))
        }
        other => Err(Error::new(other.span(), "#[overdub] goes on a function or an `impl` block")),
    }
}

fn parse_contexts(arguments: TokenStream) -> Result<Vec<Type>> {
    Ok(Punctuated::<Type, Token![,]>::parse_terminated.parse2(arguments)?.into_iter().collect())
}

/// Annotates the functions of `block` that have the attribute, and if the block has it (with `shared` contexts), all.
pub fn annotate_impl(block: &mut ItemImpl, shared: Option<&[Type]>) -> Result<()> {
    let mut items = std::mem::take(&mut block.items);
    for item in &mut items {
        let ImplItem::Fn(function) = item else { continue };
        let mut contexts = shared.map(<[Type]>::to_vec);
        for attribute in function.attrs.extract_if(.., |attribute| is_overdub(attribute)) {
            let own =
                attribute.meta.require_list().map_or(Ok(Vec::new()), |list| parse_contexts(list.tokens.clone()))?;
            contexts.get_or_insert_default().extend(own);
        }
        match contexts {
            Some(contexts) => annotate(&mut function.attrs, &function.sig, &mut function.block, Some(block), &contexts),
            None => groups::make_visible(&mut function.block),
        }
    }
    block.items = items;
    Ok(())
}

pub fn is_overdub(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == "overdub")
}

fn annotate(
    attributes: &mut Vec<Attribute>,
    signature: &Signature,
    body: &mut Block,
    owner: Option<&ItemImpl>,
    contexts: &[Type],
) {
    groups::make_visible(body);
    let function = Function { attributes, signature, body, owner };
    let private = private();
    let checks =
        contexts.iter().map(|context| quote_spanned!(context.span()=> let _ = #private::is_context::<#context>;));
    let (definition, (entry, statements)) = (reflect::definition(&function), dispatch::instrument(&function));
    let start: Block = parse_quote!({ #(#checks)* #definition #entry });
    body.stmts = start.stmts.into_iter().chain(statements).collect();
    // rustc inlines a small function across crates only while it calls nothing, and the entry check is a call.
    let chooses =
        |attribute: &Attribute| ["inline", "no_mangle", "export_name"].iter().any(|name| mentions(attribute, name));
    if !attributes.iter().any(chooses) {
        attributes.push(parse_quote!(#[inline]));
    }
}

/// The name of the static that holds a function's definition.
pub fn definition_name() -> TokenStream {
    quote!(__OVERDUB_DEFINITION)
}
