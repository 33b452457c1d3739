//! Names the function's items, one for each instance of a generic function, from inside its body.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{quote, ToTokens};
use syn::{GenericParam, ImplItem, ItemImpl, PathArguments, Type};

use super::is_associated_alone;
use crate::annotate::Function;
use crate::crate_text::declarations;
use crate::tokens::{local, mentions, private, rewrite};

/// The `fn(&mut Instances)` of `function`. `describe` is the body of the function that describes an instance.
pub fn register(function: &Function<'_>, describe: TokenStream) -> TokenStream {
    let signature = function.signature;
    let has_bad_bounds = function.signature_refusal.is_some() && function.is_generic();
    // A destructor can't be named.
    let is_destructor = signature.ident == "drop" && function.owner.is_some_and(|owner| owner.trait_.is_some());
    // An impl may leave out its trait's bound on `Self`, and not meet it. Nor can that method be named.
    let may_be_excluded = function.owner.is_some_and(|owner| owner.trait_.is_some())
        && !mentions(&signature.generics.where_clause, "Self")
        && declarations(|all| all.declares("where", &signature.ident.to_string()));
    if is_associated_alone(function) || has_bad_bounds || is_destructor || may_be_excluded {
        return quote!(|_| {});
    }
    let (private, witness, instances) = (private(), local("witness"), local("instances"));
    let (lifetimes, others): (Vec<_>, Vec<_>) =
        function.generic_parameters().partition(|parameter| matches!(parameter, GenericParam::Lifetime(_)));
    let generics = quote!(<#(#lifetimes,)* #(#others),*>);
    let clauses = function.owner.map(|owner| &owner.generics).into_iter().chain([&signature.generics]);
    let predicates = clauses.flat_map(|generics| &generics.where_clause).flat_map(|clause| &clause.predicates);
    let predicates = predicates.filter(|_| function.signature_refusal.is_none());
    let added = function.generic_parameters().filter_map(|parameter| match parameter {
        GenericParam::Lifetime(syn::LifetimeParam { lifetime, .. }) => Some(quote!(#lifetime: 'static)),
        GenericParam::Type(syn::TypeParam { ident, .. }) => {
            Some(quote!(#ident: ::overdub::Reflect + #private::Referent + ::core::marker::Sized + 'static))
        }
        GenericParam::Const(_) => None,
    });
    let bounds = quote!(where #(#predicates,)* #(#added,)*);
    let (all, own) = (names(others.iter().copied()), names(signature.generics.params.iter()));
    // A parameter may have the function's name. With this hygiene, only items are seen.
    let mut name = signature.ident.clone();
    name.set_span(name.span().resolved_at(Span::mixed_site()));
    let describer = quote!(__overdub_describe::<#(#all),*>);
    let add = match function.owner {
        // Where the file can't tell that the function is an associated one, its name could mean another item.
        None => quote!(#instances.add_if_enclosing::<__OverdubInside>(&#name::<#(#own),*>, #describer)),
        Some(ItemImpl { self_ty, trait_, .. }) => {
            let as_trait = trait_.as_ref().map(|(path, _)| quote!(as #path));
            quote!(#instances.add(&<#self_ty #as_trait>::#name::<#(#own),*>, #describer))
        }
    };
    let add = match &function.settings.derivative {
        Some(derivative) => quote!(#instances.with_derivative(&#derivative, |#instances| #add)),
        None => add,
    };
    let listed = function.settings.instances.iter().filter(|arguments| arguments.len() == all.len());
    let mut calls: Vec<_> = listed.map(|arguments| quote!(__overdub_add::<#(#arguments),*>(#instances);)).collect();
    match others[..] {
        [] => calls.push(quote!(__overdub_add(#instances);)),
        // A const block may assert something that only the listed instances meet.
        [GenericParam::Type(_)] if calls.is_empty() || !mentions(function.body, "const") => {
            let (parameter, scalars) = (&all[0], quote!(bool char i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64));
            let scalars = scalars.into_iter();
            calls.push(quote! {
                use #private::Unfit as _;
                #[deny(dead_code)]
                trait __OverdubFit { fn __overdub_add(&self, _: &mut #private::Instances); }
                #[deny(dead_code)]
                impl #generics __OverdubFit for #private::Candidate<#parameter> #bounds {
                    fn __overdub_add(&self, #instances: &mut #private::Instances) {
                        __overdub_add::<#parameter>(#instances)
                    }
                }
                #((&#private::Candidate::<::core::primitive::#scalars>(::core::marker::PhantomData))
                    .__overdub_add(#instances);)*
            });
        }
        _ => {}
    }
    let import = function.owner.and_then(|owner| owner.trait_.as_ref()).filter(|(path, _)| path.segments.len() > 1);
    let import = import.map(|(path, _)| {
        let (leading, segments) = (path.leading_colon, path.segments.iter().map(|segment| &segment.ident));
        quote!(use #leading #(#segments)::* as _;)
    });
    let functions = quote! {
        fn __overdub_describe #generics (#witness: &mut #private::Witness) #bounds { #import #describe }
        #[deny(dead_code)]
        fn __overdub_add #generics (#instances: &mut #private::Instances) #bounds { #add }
    };
    let [functions, calls] = [functions, quote!(#(#calls)*)].map(|tokens| match function.owner {
        Some(owner) => without_self(tokens, owner),
        None => tokens,
    });
    // rustc would take a function that is named here to be used. It doesn't look into a derived `clone`, nor start from
    // items where it may report dead code, and it reports none that a macro wrote.
    quote! {
        |#instances| {
            struct __OverdubHidden(fn(&mut #private::Instances));
            #[automatically_derived]
            impl ::core::clone::Clone for __OverdubHidden {
                fn clone(&self) -> Self { __OverdubHidden(|#instances| { #functions #calls }) }
            }
            (::core::clone::Clone::clone(&__OverdubHidden(|_| {})).0)(#instances)
        }
    }
}

fn names<'a>(parameters: impl Iterator<Item = &'a GenericParam>) -> Vec<&'a syn::Ident> {
    let name = |parameter: &'a GenericParam| match parameter {
        GenericParam::Type(syn::TypeParam { ident, .. }) | GenericParam::Const(syn::ConstParam { ident, .. }) => {
            Some(ident)
        }
        GenericParam::Lifetime(_) => None,
    };
    parameters.filter_map(name).collect()
}

/// `tokens` with the block's type written out, as a nested item needs.
fn without_self(tokens: TokenStream, owner: &ItemImpl) -> TokenStream {
    let mut ty = &*owner.self_ty;
    while let Type::Group(syn::TypeGroup { elem, .. }) = ty {
        ty = elem;
    }
    // With `::` before its arguments, a path serves in types, expressions and patterns alike.
    let path = if let Type::Path(path) = ty { Some(path.clone()) } else { None }.map(|mut ty| {
        for segment in &mut ty.path.segments {
            if let PathArguments::AngleBracketed(arguments) = &mut segment.arguments {
                arguments.colon2_token = Some(Default::default());
            }
        }
        ty.into_token_stream()
    });
    let is_associated_type =
        |name: &syn::Ident| owner.items.iter().any(|item| matches!(item, ImplItem::Type(own) if own.ident == *name));
    rewrite(tokens, &|token, rest| {
        let member = match rest {
            [TokenTree::Punct(a), TokenTree::Punct(b), TokenTree::Ident(member), ..]
                if [a, b].map(|mark| mark.as_char()) == [':'; 2] =>
            {
                Some(member)
            }
            _ => None,
        };
        matches!(token, TokenTree::Ident(ident) if ident == "Self").then(|| match (member, &owner.trait_, &path) {
            (Some(member), Some((of_trait, _)), _) if is_associated_type(member) => (quote!(<#ty as #of_trait>), 0),
            (_, _, Some(path)) => (path.clone(), 0),
            (Some(_), ..) => (quote!(<#ty>), 0),
            (None, ..) => (ty.to_token_stream(), 0),
        })
    })
}
