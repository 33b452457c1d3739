//! `#[derive(Tree)]`

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, GenericParam, Result};

use crate::tokens::allow_all;

pub fn expand(item: TokenStream) -> Result<TokenStream> {
    let item: DeriveInput = syn::parse2(item)?;
    let Data::Struct(data) = &item.data else {
        return Err(Error::new(item.ident.span(), "only a struct can be a tree"));
    };
    let parameter = |parameter: &GenericParam| match parameter {
        GenericParam::Type(own) if own.bounds.is_empty() && item.generics.where_clause.is_none() => {
            Ok(own.ident.clone())
        }
        _ => Err(Error::new(
            parameter.span(),
            "each parameter of a tree is a type without bounds, which stands for arrays",
        )),
    };
    let types = item.generics.params.iter().map(parameter).collect::<Result<Vec<_>>>()?;
    let (allow, name, text) = (allow_all(), &item.ident, item.ident.unraw().to_string());
    let members: Vec<_> = data.fields.members().collect();
    let names = members.iter().map(|member| member.to_token_stream().to_string().replace("r#", ""));
    let as_tracers = |field: &syn::Field| {
        let ty = &field.ty;
        quote_spanned!(ty.span()=> <#ty as ::overdub::trace::Tracers>)
    };
    let fields: Vec<_> = data.fields.iter().map(as_tracers).collect();
    Ok(quote! {
        #allow
        const _: () = {
            use ::core::option::Option::{self, Some};

            impl<#(#types: ::overdub::trace::Tree),*> ::overdub::trace::Tree for #name<#(#types),*> {
                type Traced = #name<#(<#types as ::overdub::trace::Tree>::Traced),*>;

                fn show<'__a>(&'__a self, parts: &mut ::overdub::trace::Parts<'__a>) {
                    parts.record(#text, &[#(#names),*]);
                    #(::overdub::trace::Tree::show(&self.#members, parts);)*
                }
            }

            impl<#(#types: ::overdub::trace::Tracers),*> ::overdub::trace::Tracers for #name<#(#types),*> {
                type Values = #name<#(<#types as ::overdub::trace::Tracers>::Values),*>;

                fn read(source: &mut ::overdub::trace::Source<'_>) -> Option<Self> {
                    source.record()?;
                    Some(#name { #(#members: #fields::read(source)?),* })
                }

                fn read_values(source: &mut ::overdub::trace::Source<'_>) -> Option<Self::Values> {
                    source.record()?;
                    Some(#name { #(#members: #fields::read_values(source)?),* })
                }
            }
        };
    })
}
