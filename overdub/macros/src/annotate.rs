//! `#[overdub]`: puts a definition for reflection and a check for contexts at the start of a function's body.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    parse_quote, Attribute, Block, Error, Expr, GenericParam, ImplItem, Item, ItemImpl, Result, Signature, Stmt,
    TraitItem, TraitItemFn,
};

use crate::dispatch::Instrumented;
use crate::groups::Parenthesiser;
use crate::reflect::Refusal;
use crate::settings::Settings;
use crate::surroundings::Surroundings;
use crate::tokens::{has_cfg, is_checking, mentions, private};
use crate::{dispatch, reflect};

/// A function with a body, wherever it is declared.
pub struct Function<'a> {
    pub attributes: &'a [Attribute],
    pub signature: &'a Signature,
    pub body: &'a Block,
    /// The block that it is in, with its associated types alone, if the attribute is on that.
    pub owner: Option<&'a ItemImpl>,
    pub is_in_trait: bool,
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
        _ if let Some(derivative) = &settings.derivative => {
            return Err(Error::new_spanned(derivative, "a derivative is of one function, so put it on that"));
        }
        Item::Impl(_) | Item::Trait(_) | Item::Mod(syn::ItemMod { content: Some(_), .. }) => {}
        _ if syn::parse2::<TraitItemFn>(item.clone()).is_ok() => {
            return Err(Error::new_spanned(item, "#[overdub] needs a function with a body"))
        }
        other => {
            return Err(Error::new(
                other.span(),
                "#[overdub] goes on a function, an `impl` block, a trait or an inline `mod`",
            ))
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
            annotate(&mut function.attrs, &mut function.sig, &mut function.block, Home::Module, &settings);
        }
        Item::Trait(declared) => {
            let shared = own(&mut declared.attrs)?;
            for item in &mut declared.items {
                let TraitItem::Fn(TraitItemFn { attrs, sig, default: Some(body), .. }) = item else { continue };
                let settings = Settings::inherited(Some(&shared), attrs)?.unwrap_or_default();
                annotate(attrs, sig, body, Home::Trait, &settings);
            }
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
            annotate(&mut function.attrs, &mut function.sig, &mut function.block, Home::Impl(block), &settings);
        }
    }
    block.items = items;
    Ok(())
}

/// Where a function is declared, as far as the attribute shows.
enum Home<'a> {
    Module,
    Impl(&'a ItemImpl),
    Trait,
}

fn annotate(
    attributes: &mut Vec<Attribute>,
    signature: &mut Signature,
    body: &mut Block,
    home: Home<'_>,
    settings: &Settings,
) {
    if settings.is_skipped || attributes.iter().any(|attribute| mentions(attribute, "naked")) {
        return;
    }
    let (private, contexts) = (private(), settings.contexts.iter());
    let checks =
        contexts.map(|context| quote_spanned!(context.span()=> let _ = #private::dispatch::is_context::<#context>;));
    let checks = quote!(#(#checks)*);
    // Naming the derivative here keeps it from being reported as unused.
    let derivative: Option<Stmt> = settings.derivative.as_ref().map(|derivative| parse_quote!(let _ = #derivative;));
    if is_checking() {
        body.stmts.splice(..0, derivative);
        if !checks.is_empty() {
            body.stmts.insert(0, Stmt::Item(Item::Verbatim(quote!(const _: () = { #checks };))));
        }
        return;
    }
    let (owner, is_in_trait) =
        (if let Home::Impl(owner) = home { Some(owner) } else { None }, matches!(home, Home::Trait));
    let surroundings = Surroundings::of(signature, body);
    let mut function =
        Function { attributes, signature, body, owner, is_in_trait, settings, surroundings, signature_refusal: None };
    function.signature_refusal = reflect::signature_refusal(&function);
    // A `const fn` can't look for a context.
    let has_no_dispatch = signature.constness.is_some() || settings.is_ir_only || has_cfg("overdub_off");
    let instrumented = if has_no_dispatch { dispatch::untouched(&function) } else { dispatch::instrument(&function) };
    let (definition, Instrumented { items, body: rest, inputs, .. }) =
        (reflect::definition(&function, instrumented.has_entry), instrumented);
    signature.inputs = inputs;
    // The body stays a block of its own, so that its items can't shadow anything in what comes before it.
    body.stmts = vec![Stmt::Expr(Expr::Verbatim(quote!(#checks #derivative #items #definition #rest)), None)];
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
