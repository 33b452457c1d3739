//! The arguments of `#[overdub(..)]`.

use proc_macro2::{Group, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{AngleBracketedGenericArguments, Attribute, GenericArgument, Ident, Meta, Result, Token, Type};

#[derive(Clone, Default)]
pub struct Settings {
    pub contexts: Vec<Type>,
    /// The generic arguments of each listed instance.
    pub instances: Vec<Vec<GenericArgument>>,
    /// The function that gives its derivative.
    pub derivative: Option<syn::ExprPath>,
    pub is_effect: bool,
    pub has_no_ir: bool,
    pub is_skipped: bool,
    pub replaces_in_unsafe: bool,
    /// Marks the copy of a replacement, which only compiled code calls.
    pub is_ir_only: bool,
}

impl Parse for Settings {
    fn parse(input: ParseStream<'_>) -> Result<Settings> {
        let mut settings = Settings::default();
        while !input.is_empty() {
            let word = Ident::parse_any(&input.fork()).ok().filter(|_| !input.peek2(Token![::]));
            match word.map(|word| word.to_string()).as_deref() {
                Some("effect") => settings.is_effect = input.parse::<Ident>().is_ok(),
                Some("no_ir") => settings.has_no_ir = input.parse::<Ident>().is_ok(),
                Some("skip") => settings.is_skipped = input.parse::<Ident>().is_ok(),
                Some("__ir_only") => settings.is_ir_only = input.parse::<Ident>().is_ok(),
                Some("unsafe") => {
                    let (keyword, list) = (input.parse::<Token![unsafe]>()?, input.parse::<Option<Group>>()?);
                    if list.is_none_or(|list| list.stream().to_string() != "replace") {
                        return Err(syn::Error::new(keyword.span, "expected `unsafe(replace)`"));
                    }
                    settings.replaces_in_unsafe = true;
                }
                Some("derivative") => {
                    input.parse::<Ident>()?;
                    input.parse::<Token![=]>()?;
                    settings.derivative = Some(input.parse()?);
                }
                Some("instances") => {
                    let list;
                    input.parse::<Ident>()?;
                    syn::parenthesized!(list in input);
                    settings.instances.extend(Punctuated::<_, Token![,]>::parse_terminated_with(&list, instance)?);
                }
                _ => settings.contexts.push(input.parse()?),
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(settings)
    }
}

/// `<f64, 3>`, or one argument on its own.
fn instance(input: ParseStream<'_>) -> Result<Vec<GenericArgument>> {
    if input.peek(Token![<]) {
        return Ok(input.parse::<AngleBracketedGenericArguments>()?.args.into_iter().collect());
    }
    Ok(vec![input.parse()?])
}

impl Settings {
    /// The settings of an item inside an annotated one, if either has any. The item loses its attribute.
    pub fn inherited(outer: Option<&Settings>, attributes: &mut Vec<Attribute>) -> Result<Option<Settings>> {
        let mut settings = outer.cloned();
        for attribute in attributes.extract_if(.., |attribute| is_overdub(attribute)) {
            let tokens = if let Meta::List(list) = attribute.meta { list.tokens } else { TokenStream::new() };
            let (own, settings) = (syn::parse2::<Settings>(tokens)?, settings.get_or_insert_default());
            settings.contexts.extend(own.contexts);
            settings.instances.extend(own.instances);
            settings.derivative = own.derivative.or(settings.derivative.take());
            settings.is_effect |= own.is_effect;
            settings.has_no_ir |= own.has_no_ir;
            settings.is_skipped = own.is_skipped;
            settings.replaces_in_unsafe |= own.replaces_in_unsafe;
            settings.is_ir_only |= own.is_ir_only;
        }
        Ok(settings)
    }
}

pub fn is_overdub(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == "overdub")
}
