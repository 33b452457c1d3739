//! `#[derive(Plain)]`

use proc_macro2::TokenStream;
use quote::quote;
use syn::{parse_quote, DeriveInput, Error, Result};

use crate::tokens::private;

pub fn expand(item: TokenStream) -> Result<TokenStream> {
    let mut item: DeriveInput = syn::parse2(item)?;
    if let Some(parameter) = item.generics.lifetimes().next() {
        return Err(Error::new_spanned(parameter, "a `Plain` type has no lifetime parameter; own the data instead"));
    }
    let types: Vec<_> = item.generics.type_params().map(|parameter| parameter.ident.clone()).collect();
    item.generics
        .make_where_clause()
        .predicates
        .extend(types.iter().map(|ty| -> syn::WherePredicate { parse_quote!(#ty: ::overdub::Plain) }));
    let ((generics, arguments, clause), name, private) = (item.generics.split_for_impl(), &item.ident, private());
    Ok(quote! {
        unsafe impl #generics ::overdub::Plain for #name #arguments #clause {
            const ALIGN: ::core::primitive::usize = ::core::mem::align_of::<Self>();
            const IS_COPY: ::core::primitive::bool = {
                use #private::Lacks as _;
                #private::Implements::<Self>::COPY
            };
        }
    })
}
