//! `#[derive(Reflect)]`

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned, ToTokens};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, GenericParam, Ident, LitStr, Result, Type, Visibility};

use crate::crate_text::{header, words};
use crate::surroundings::scopes_before;
use crate::tokens::{allow_all, mentions, private, rewrite};

/// The derives whose meaning lowering knows.
const KNOWN_DERIVES: [&str; 5] = ["Clone", "PartialEq", "PartialOrd", "Ord", "Default"];

pub fn expand(item: TokenStream) -> Result<TokenStream> {
    let item: DeriveInput = syn::parse2(item)?;
    let keyword = match &item.data {
        Data::Struct(data) => data.struct_token.span,
        Data::Enum(data) => data.enum_token.span,
        Data::Union(data) => data.union_token.span,
    };
    // A derive isn't shown the list that it is in.
    let scopes = scopes_before(keyword);
    let attributes = header(scopes.last().map_or("", String::as_str));
    let lists = attributes.split('[').filter_map(|attribute| attribute.trim_start().strip_prefix("derive("));
    let names = lists.flat_map(|list| list.split(')').next().unwrap_or_default().split(',')).map(str::trim);
    let derives: Vec<&str> = names.filter(|name| KNOWN_DERIVES.contains(name)).collect();
    implement(&item, quote!(::core::module_path!()), &derives, false)
}

pub fn expand_foreign(declarations: TokenStream) -> Result<TokenStream> {
    let parse = |input: ParseStream<'_>| {
        let (module, mut implementations) = (input.parse::<LitStr>()?, TokenStream::new());
        while !input.is_empty() {
            let item: DeriveInput = input.parse()?;
            let attributes =
                item.attrs.iter().map(|attribute| attribute.to_token_stream().to_string()).collect::<String>();
            let derives: Vec<&str> = words(&attributes).filter(|word| KNOWN_DERIVES.contains(word)).collect();
            implementations.extend(implement(&item, module.to_token_stream(), &derives, module.value() == "core")?);
        }
        Ok(implementations)
    };
    parse.parse2(declarations)
}

/// `shortens_borrows` says that the type parameters have no bounds, so that they can stand for short borrows.
fn implement(item: &DeriveInput, module: TokenStream, derives: &[&str], shortens_borrows: bool) -> Result<TokenStream> {
    let mut is_opaque = false;
    for attribute in item.attrs.iter().filter(|attribute| attribute.path().is_ident("reflect")) {
        let word: Ident = attribute.parse_args()?;
        is_opaque = if word == "opaque" { true } else { return Err(Error::new(word.span(), "expected `opaque`")) };
    }
    let (private, allow, name) = (private(), allow_all(), &item.ident);
    let (generics, arguments, clause) = item.generics.split_for_impl();
    let own_bounds = clause.iter().flat_map(|clause| &clause.predicates);
    let (own_bounds, types) = (quote!(#(#own_bounds,)*), item.generics.type_params().map(|parameter| &parameter.ident));
    let types: Vec<_> = types.collect();
    let (bounds, body) = match is_opaque {
        true => (quote!(#name #arguments: Clone + Send + Sync + 'static), opaque()),
        false => (quote!(#(#types: ::overdub::Reflect),*), structural(item, &module, derives)?),
    };
    let as_static = |tokens: TokenStream| {
        rewrite(tokens, &|token, rest| match (token, rest) {
            (TokenTree::Punct(mark), [TokenTree::Ident(lifetime), ..]) if mark.as_char() == '\'' => {
                item.generics.lifetimes().any(|own| own.lifetime.ident == *lifetime).then(|| (quote!('static), 1))
            }
            _ => None,
        })
    };
    let parameters = item.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Lifetime(_) => None,
        GenericParam::Type(syn::TypeParam { ident, bounds, .. }) => Some(quote!(#ident: #bounds)),
        GenericParam::Const(syn::ConstParam { ident, ty, .. }) => Some(quote!(const #ident: #ty)),
    });
    let borrowed = item.generics.params.iter().map(|parameter| match parameter {
        GenericParam::Lifetime(_) if is_opaque => quote!('static),
        GenericParam::Lifetime(_) => quote!('__call),
        GenericParam::Type(syn::TypeParam { ident, .. }) if shortens_borrows => quote!(#ident::At<'__call>),
        GenericParam::Type(syn::TypeParam { ident, .. }) | GenericParam::Const(syn::ConstParam { ident, .. }) => {
            quote!(#ident)
        }
    });
    let outlives = if shortens_borrows { quote!(::overdub::Arg) } else { quote!('static) };
    let argument = as_static(quote! {
        impl<#(#parameters),*> ::overdub::Arg for #name #arguments where #own_bounds #(#types: #outlives,)* #bounds {
            type At<'__call> = #name<#(#borrowed),*>;
        }
    });
    Ok(quote! {
        #allow
        const _: () = {
            use ::core::clone::Clone;
            use ::core::marker::{Send, Sync};
            use ::core::option::Option::{self, None, Some};
            use #private::std::{boxed::Box, vec};
            use #private::Lacks as _;

            unsafe impl #generics ::overdub::Reflect for #name #arguments where #own_bounds #bounds {
                #body

                fn read_boxed(source: &mut impl #private::Source) -> Option<Box<Self>> {
                    <Self as ::overdub::Reflect>::read(source).map(Box::new)
                }
            }
            #argument
            impl #generics ::overdub::autodiff::Differentiable for #name #arguments
            where #own_bounds Self: ::overdub::Ret {
                type Gradient = Self;
            }
            impl #generics ::overdub::autodiff::Batchable for #name #arguments
            where #own_bounds Self: ::overdub::Ret {
                type Batch = &'static [Self];
                type Stacked = #private::std::vec::Vec<Self>;
            }
            impl #generics #private::Referent for #name #arguments #clause {}
            impl #generics #private::Concrete for #name #arguments #clause {}
        };
    })
}

fn opaque() -> TokenStream {
    let private = private();
    quote! {
        const WIDTH: usize = 1;
        const SCALARS: Option<usize> = None;

        fn ty() -> #private::Ty {
            let name = ::core::any::type_name::<Self>();
            #private::Ty::Host(#private::HostTy { name, is_copy: <#private::Implements<Self>>::COPY })
        }

        fn show<'__a>(&'__a self, sink: &mut impl #private::Sink<'__a>) {
            sink.host(::overdub::ir::HostValue::new(Clone::clone(self)));
        }

        fn blank<'__a>(sink: &mut impl #private::Sink<'__a>) {
            sink.host(::overdub::ir::HostValue::new(()));
        }

        fn read(source: &mut impl #private::Source) -> Option<Self> {
            source.host()
        }
    }
}

/// A variant of an enum, or the whole of a struct.
struct Case<'a> {
    name: &'a Ident,
    path: TokenStream,
    fields: &'a Fields,
    /// For each field, its type as a `Reflect`, and a variable for it.
    types: Vec<TokenStream>,
    variables: Vec<Ident>,
}

impl<'a> Case<'a> {
    fn new(name: &'a Ident, path: TokenStream, fields: &'a Fields) -> Self {
        let as_reflect = |ty: &Type| quote_spanned!(ty.span()=> <#ty as ::overdub::Reflect>);
        let types = fields.iter().map(|field| as_reflect(&field.ty)).collect();
        let variables = (0..fields.len()).map(|place| format_ident!("__field{place}", span = Span::mixed_site()));
        Case { name, path, fields, types, variables: variables.collect() }
    }

    /// The pattern or expression that has each field's variable.
    fn whole(&self) -> TokenStream {
        let (path, members, variables) = (&self.path, self.fields.members(), &self.variables);
        quote!(#path { #(#members: #variables),* })
    }
}

fn structural(item: &DeriveInput, module: &TokenStream, derives: &[&str]) -> Result<TokenStream> {
    let remedy = "with #[reflect(opaque)], host calls can use it";
    if item.attrs.iter().any(|attribute| attribute.path().is_ident("repr") && mentions(attribute, "packed")) {
        return Err(Error::new(item.ident.span(), format!("a packed struct can't be reflected; {remedy}")));
    }
    let cases: Vec<Case<'_>> = match &item.data {
        Data::Struct(data) => vec![Case::new(&item.ident, quote!(Self), &data.fields)],
        Data::Enum(data) if !data.variants.is_empty() => data
            .variants
            .iter()
            .map(|syn::Variant { ident, fields, .. }| Case::new(ident, quote!(Self::#ident), fields))
            .collect(),
        _ => {
            return Err(Error::new(item.ident.span(), format!("a union or an empty enum can't be reflected; {remedy}")))
        }
    };
    let (private, is_enum, name) = (private(), matches!(item.data, Data::Enum(_)), item.ident.unraw().to_string());
    let is_numbered = is_enum && cases.iter().all(|case| matches!(case.fields, Fields::Unit));
    // Variants are ordered by their discriminants, which only `as` can tell.
    let hides_order = !is_numbered
        && matches!(&item.data, Data::Enum(data) if data.variants.iter().any(|variant| variant.discriminant.is_some()));
    let derives = derives.iter().filter(|name| !(hides_order && name.ends_with("Ord")));
    let variants = cases.iter().map(|Case { name, path, fields, .. }| {
        let (name, discriminant) =
            (name.unraw().to_string(), if is_numbered { quote!(#path as i128) } else { quote!(0) });
        let names = fields.members().map(|member| member.to_token_stream().to_string().replace("r#", ""));
        let are_public = fields.iter().map(|field| is_enum || matches!(field.vis, Visibility::Public(_)));
        quote!(#private::Variant { name: #name, discriminant: #discriminant, fields: &[#((#names, #are_public)),*] })
    });
    let types: Vec<&Vec<TokenStream>> = cases.iter().map(|case| &case.types).collect();
    let all_types: Vec<&TokenStream> = types.iter().copied().flatten().collect();
    let (tag_width, blank_tag) = (usize::from(is_enum), is_enum.then(|| quote!(sink.scalar(0_u32.into());)));
    let (mut shows, mut reads) = (Vec::new(), Vec::new());
    for (place, case) in cases.iter().enumerate() {
        let (before, after) = (types[..place].iter().copied().flatten(), types[place + 1..].iter().copied().flatten());
        let (whole, Case { types, variables, .. }, tag) = (case.whole(), case, place as u32);
        let show_tag = is_enum.then(|| quote!(sink.scalar(#tag.into());));
        shows.push(quote!(#whole => {
            #show_tag #(#before::blank(sink);)* #(#types::show(#variables, sink);)* #(#after::blank(sink);)*
        }));
        let skip = |cases: &[Case<'_>]| {
            let types = cases.iter().flat_map(|case| case.fields).map(|field| &field.ty);
            quote!(#(source.skip::<#types>();)*)
        };
        let (before, after) = (skip(&cases[..place]), skip(&cases[place + 1..]));
        reads.push(quote!(#tag => { #before #(let #variables = #types::read(source)?;)* #after Some(#whole) }));
    }
    let read_tag = if is_enum { quote!(source.scalar()?.bits() as u32) } else { quote!(0) };
    let in_place = if is_enum { quote!(#private::lend_whole(self, arguments);) } else { lend_fields(&cases[0]) };
    let of_struct = (!is_enum).then(|| struct_items(&cases[0]));
    Ok(quote! {
        const WIDTH: usize = #tag_width #(+ #all_types::WIDTH)*;
        const SCALARS: Option<usize> = #private::total(&[Some(#tag_width), #(#all_types::SCALARS),*]);
        #of_struct

        fn ty() -> #private::Ty {
            let shape = const {
                &#private::Shape {
                    name: #name,
                    module: #module,
                    is_enum: #is_enum,
                    variants: &[#(#variants),*],
                    derives: &[#(#derives),*],
                    has_deref: <#private::Implements<Self>>::DEREF,
                }
            };
            let has_drop = <#private::Implements<Self>>::DROP;
            #private::Ty::record::<Self>(shape, has_drop, || vec![#(vec![#(#types::ty()),*]),*])
        }

        #[inline]
        fn show<'__a>(&'__a self, sink: &mut impl #private::Sink<'__a>) {
            match self { #(#shows)* }
        }

        fn blank<'__a>(sink: &mut impl #private::Sink<'__a>) {
            #blank_tag #(#all_types::blank(sink);)*
        }

        fn lend<'__a>(&'__a mut self, arguments: &mut #private::Arguments<'__a>) {
            #in_place
        }

        #[inline]
        fn read(source: &mut impl #private::Source) -> Option<Self> {
            match #read_tag { #(#reads)* _ => None }
        }
    })
}

fn lend_fields(case: &Case<'_>) -> TokenStream {
    let (private, whole, Case { types, variables, .. }) = (private(), case.whole(), case);
    quote!(if let Some(#whole) = #private::lend_whole(self, arguments) { #(#types::lend(#variables, arguments);)* })
}

fn struct_items(case: &Case<'_>) -> TokenStream {
    let (private, whole, Case { types, variables, fields, .. }) = (private(), case.whole(), case);
    let (members, field_types) = (fields.members(), fields.iter().map(|field| &field.ty));
    quote! {
        const HAS_IR_LAYOUT: bool = #private::fill_in_order(
            &[#((#types::HAS_IR_LAYOUT, ::core::mem::offset_of!(Self, #members),
                ::core::mem::size_of::<#field_types>())),*],
            ::core::mem::size_of::<Self>(),
        );

        #[inline]
        fn pass<'__a>(&'__a mut self, arguments: &mut #private::Arguments<'__a>) {
            let #whole = self;
            #(#types::pass(#variables, arguments);)*
        }
    }
}
