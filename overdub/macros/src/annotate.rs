//! `#[overdub]`: puts a definition for reflection and a check for contexts at the start of a function's body.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{
    parse_quote, Attribute, Block, Error, Expr, ImplItem, Item, ItemImpl, Result, Signature, Stmt, Token, TraitItemFn,
    Type,
};

use crate::groups::Parenthesiser;
use crate::surroundings::Surroundings;
use crate::tokens::{as_expression, mentions, private};
use crate::{dispatch, reflect};
use syn::visit_mut::VisitMut;

/// A function with a body, wherever it is declared.
pub struct Function<'a> {
    pub attributes: &'a [Attribute],
    pub signature: &'a Signature,
    pub body: &'a Block,
    /// The block that it is in, if the attribute is on that.
    pub owner: Option<&'a ItemImpl>,
    pub surroundings: Surroundings,
}

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let contexts = parse_contexts(arguments)?;
    let mut parsed = syn::parse2(item.clone())?;
    Parenthesiser.visit_item_mut(&mut parsed);
    match parsed {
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
        if let Some(contexts) = contexts {
            annotate(&mut function.attrs, &function.sig, &mut function.block, Some(block), &contexts);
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
    let function = Function { attributes, signature, body, owner, surroundings: Surroundings::of(signature, body) };
    let private = private();
    let checks =
        contexts.iter().map(|context| quote_spanned!(context.span()=> let _ = #private::is_context::<#context>;));
    let (definition, (entry, rest)) = (reflect::definition(&function), dispatch::instrument(&function));
    // The body stays a block of its own, so that its items can't shadow anything in what comes before it.
    let rest = as_expression(&rest);
    body.stmts = vec![Stmt::Expr(Expr::Verbatim(quote!(#(#checks)* #definition #entry #rest)), None)];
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
