//! `#[overdub]`: puts a definition for reflection and a check for contexts at the start of a function's body.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    parse_quote, Attribute, Block, Error, Expr, GenericParam, ImplItem, Item, ItemImpl, Result, Signature, Stmt,
    TraitItemFn,
};

use crate::groups::Parenthesiser;
use crate::reflect::Refusal;
use crate::settings::Settings;
use crate::surroundings::Surroundings;
use crate::tokens::{as_expression, mentions, private};
use crate::{dispatch, reflect};

/// A function with a body, wherever it is declared.
pub struct Function<'a> {
    pub attributes: &'a [Attribute],
    pub signature: &'a Signature,
    pub body: &'a Block,
    /// The block that it is in, with its associated types alone, if the attribute is on that.
    pub owner: Option<&'a ItemImpl>,
    pub settings: &'a Settings,
    pub surroundings: Surroundings,
    /// Why it has no IR, whatever its body.
    pub signature_refusal: Option<Refusal>,
}

impl Function<'_> {
    /// The generic parameters of the `impl` block, and then the function's own.
    pub fn generic_parameters(&self) -> impl Iterator<Item = &GenericParam> {
        self.owner.iter().flat_map(|owner| &owner.generics.params).chain(&self.signature.generics.params)
    }

    /// The count of type and const parameters.
    pub fn generic_count(&self) -> usize {
        self.generic_parameters().filter(|parameter| !matches!(parameter, GenericParam::Lifetime(_))).count()
    }

    pub fn is_generic(&self) -> bool {
        self.generic_count() > 0 || mentions(&self.signature.inputs, "impl")
    }
}

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let (settings, mut parsed) = (syn::parse2::<Settings>(arguments)?, syn::parse2(item.clone())?);
    Parenthesiser.visit_item_mut(&mut parsed);
    match &parsed {
        Item::Fn(function) => check_instances(&settings, &function.sig)?,
        Item::Impl(_) | Item::Mod(syn::ItemMod { content: Some(_), .. }) => {}
        _ if syn::parse2::<TraitItemFn>(item.clone()).is_ok() => {
            return Err(Error::new_spanned(item, "#[overdub] needs a function with a body"))
        }
        other => {
            return Err(Error::new(other.span(), "#[overdub] goes on a function, an `impl` block or an inline `mod`"))
        }
    }
    annotate_item(&mut parsed, &settings)?;
    Ok(parsed.into_token_stream())
}

fn check_instances(settings: &Settings, signature: &Signature) -> Result<()> {
    let count = signature.generics.type_params().count() + signature.generics.const_params().count();
    match settings.instances.iter().find(|arguments| arguments.len() != count) {
        Some(arguments) => Err(Error::new_spanned(
            quote!(#(#arguments)*),
            format!("each instance of `{}` needs {count} generic arguments, as in `<f64, 3>`", signature.ident),
        )),
        None => Ok(()),
    }
}

fn annotate_item(item: &mut Item, outer: &Settings) -> Result<()> {
    let own = |attributes| Settings::inherited(Some(outer), attributes).map(Option::unwrap_or_default);
    match item {
        Item::Fn(function) => {
            let settings = own(&mut function.attrs)?;
            annotate(&mut function.attrs, &function.sig, &mut function.block, None, &settings);
        }
        Item::Impl(block) => {
            let settings = own(&mut block.attrs)?;
            annotate_impl(block, Some(&settings))?;
        }
        Item::Mod(syn::ItemMod { attrs, content: Some((_, items)), .. }) => {
            let settings = own(attrs)?;
            items.iter_mut().try_for_each(|item| annotate_item(item, &settings))?;
        }
        _ => {}
    }
    Ok(())
}

/// Annotates the functions of `block` that have the attribute, and if the block has it (with `shared` settings), all.
pub fn annotate_impl(block: &mut ItemImpl, shared: Option<&Settings>) -> Result<()> {
    let mut items = std::mem::take(&mut block.items);
    block.items = items.iter().filter(|item| matches!(item, ImplItem::Type(_))).cloned().collect();
    for item in &mut items {
        let ImplItem::Fn(function) = item else { continue };
        if let Some(settings) = Settings::inherited(shared, &mut function.attrs)? {
            annotate(&mut function.attrs, &function.sig, &mut function.block, Some(block), &settings);
        }
    }
    block.items = items;
    Ok(())
}

fn annotate(
    attributes: &mut Vec<Attribute>,
    signature: &Signature,
    body: &mut Block,
    owner: Option<&ItemImpl>,
    settings: &Settings,
) {
    let surroundings = Surroundings::of(signature, body);
    let mut function = Function { attributes, signature, body, owner, settings, surroundings, signature_refusal: None };
    function.signature_refusal = reflect::signature_refusal(&function);
    let (private, contexts) = (private(), settings.contexts.iter());
    let checks = contexts.map(|context| quote_spanned!(context.span()=> let _ = #private::is_context::<#context>;));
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
