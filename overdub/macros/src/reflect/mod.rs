//! A function as static data, from which its IR is built at run time.
//!
//! A macro sees no types. So beside the syntax tree it emits a *witness*: a copy of the body that never runs, with
//! probes around literals, casts, callees and variables. rustc infers the type of each probe, and the run time reads
//! them off.

mod expr;
mod format;
mod scope;
mod statement;

use proc_macro2::TokenStream;
use quote::{quote, ToTokens};
use syn::{FnArg, GenericParam, ItemImpl, Pat, ReturnType, Safety};

use self::scope::Reflector;
use crate::annotate::{definition_name, Function};
use crate::surroundings::Surroundings;
use crate::tokens::{allow_all, local, mentions, position, private, replace_self, result_type};

/// Stands for `Self` inside the definition, which is a nested item.
const OWNER: &str = "__OverdubSelf";

/// Why a function has no IR.
pub struct Refusal {
    position: TokenStream,
    what: String,
    remedy: &'static str,
}

impl Refusal {
    fn new(code: impl ToTokens, what: impl Into<String>, remedy: &'static str) -> Refusal {
        Refusal { position: position(code), what: what.into(), remedy }
    }
}

type Reflected<T> = Result<T, Refusal>;

/// The static that describes `function`.
pub fn definition(function: &Function<'_>) -> TokenStream {
    let (private, allow, definition, name) = (private(), allow_all(), definition_name(), &function.signature.ident);
    // A parameter may have the function's name. With this hygiene, only items are seen.
    let mut item = name.clone();
    item.set_span(name.span().resolved_at(proc_macro2::Span::mixed_site()));
    let nameable = identity_refusal(function).is_none() && function.signature.receiver().is_none();
    let tree = match signature_refusal(function).map_or_else(|| reflect(function), Err) {
        Ok(tree) => quote!(::core::result::Result::Ok(#tree)),
        Err(Refusal { position, what, remedy }) => {
            let syntax = quote!(#private::syntax);
            let refusal = quote!(#syntax::Refusal { span: #syntax::#position, what: #what, remedy: #remedy });
            quote!(::core::result::Result::Err(#refusal))
        }
    };
    let (alias, identity) = match function.owner {
        _ if !nameable => (None, quote!(::core::option::Option::None)),
        // Where the file can't tell that the function is an associated one, its name could mean another item.
        None => (None, quote!({ struct Inside; #private::identity_if_enclosing::<Inside>(&#item) })),
        Some(block) => {
            let (owner, alias) = (&block.self_ty, syn::Ident::new(OWNER, proc_macro2::Span::call_site()));
            let as_trait = block.trait_.as_ref().map(|(path, _)| quote!(as #path));
            (
                Some(quote!(type #alias = #owner;)),
                replace_self(quote!(::core::option::Option::Some(#private::identity(&<Self #as_trait>::#name))), OWNER),
            )
        }
    };
    let Surroundings { file, first_line, text, .. } = &function.surroundings;
    let first_line = *first_line as u32;
    let is_intercepted = function.signature.constness.is_none() && signature_refusal(function).is_none();
    let (spelling, span, checks_overflow) = (name.to_string(), position(name), checks_overflow());
    quote! {
        #allow
        #[#private::linkme::distributed_slice(#private::DEFINITIONS)]
        #[linkme(crate = #private::linkme)]
        static #definition: #private::Definition = {
            #alias
            #private::Definition {
                name: #spelling,
                file: #file,
                first_line: #first_line,
                text: #text,
                span: #private::syntax::#span,
                checks_overflow: #checks_overflow,
                is_intercepted: #is_intercepted,
                identity: || #identity,
                tree: #tree,
            }
        };
    }
}

/// Why the function can't be named as one value from inside its body.
fn identity_refusal(function: &Function<'_>) -> Option<Refusal> {
    let signature = function.signature;
    let has_generic_owner = function.owner.is_some_and(|block| !block.generics.params.is_empty());
    let has_generics =
        signature.generics.params.iter().any(|parameter| !matches!(parameter, GenericParam::Lifetime(_)));
    if has_generic_owner || has_generics || mentions(&signature.inputs, "impl") {
        return Some(Refusal::new(&signature.ident, "a generic function", "annotate a function with concrete types"));
    }
    let refuse = |what, remedy| Some(Refusal::new(&signature.ident, what, remedy));
    let mentions_self = mentions(signature, "Self") || mentions(function.body, "Self");
    match function.owner {
        None if signature.receiver().is_some() || mentions_self || function.surroundings.is_associated() => {
            refuse("an associated function", "put #[overdub] on its `impl` block")
        }
        Some(block)
            if !is_aliasable(block) || (mentions_self && (block.trait_.is_some() || has_bare_self(function))) =>
        {
            refuse("this use of `Self`", "move the computation into a free function")
        }
        _ => None,
    }
}

/// Whether a type alias can name the block's type and trait.
fn is_aliasable(block: &ItemImpl) -> bool {
    let (owner, trait_path) = (&block.self_ty, block.trait_.as_ref().map(|(path, _)| path));
    !quote!(#owner #trait_path).to_string().contains(['\'', '&'])
}

/// Whether `Self` is used other than in `Self::name`. An alias can't stand for it as a constructor.
fn has_bare_self(Function { signature, body, .. }: &Function<'_>) -> bool {
    quote!(#signature #body).to_string().replace("Self ::", "").replace("Self::", "").contains("Self")
}

/// Why calls of the function can't be intercepted, whatever its body.
pub fn signature_refusal(function: &Function<'_>) -> Option<Refusal> {
    let signature = function.signature;
    let has_target_features = function.attributes.iter().any(|attribute| mentions(attribute, "target_feature"));
    let is_unnamed = |input: &&FnArg| match input {
        FnArg::Typed(parameter) => {
            !parameter.attrs.is_empty()
                || !matches!(&*parameter.pat, Pat::Ident(syn::PatIdent { by_ref: None, subpat: None, .. }))
        }
        FnArg::Receiver(_) => true,
    };
    let has_opaque_result = mentions(&signature.output, "impl")
        || matches!(&signature.output, ReturnType::Type(_, ty) if matches!(**ty, syn::Type::Never(_)));
    identity_refusal(function).or_else(|| {
        Some(match signature.inputs.iter().find(is_unnamed) {
            Some(input) => {
                Refusal::new(input, "this parameter", "take each scalar or slice as a parameter with a plain name")
            }
            None if signature.asyncness.is_some() => {
                Refusal::new(signature.asyncness, "an async function", "move the computation into a plain function")
            }
            None if matches!(signature.safety, Safety::Unsafe(_)) || has_target_features => {
                Refusal::new(&signature.ident, "an unsafe function", "move the safe part into a function of its own")
            }
            None if has_opaque_result => {
                Refusal::new(&signature.output, "this result type", "return a scalar or nothing")
            }
            None => return None,
        })
    })
}

/// The `syntax::Function` of `function`.
fn reflect(function: &Function<'_>) -> Reflected<TokenStream> {
    let (private, signature, mut reflector) = (private(), function.signature, Reflector::new(&function.surroundings));
    let mut parameters = Vec::new();
    for input in &signature.inputs {
        let FnArg::Typed(parameter) = input else { unreachable!("a receiver is refused") };
        let (pattern, ty) = (&parameter.pat, &parameter.ty);
        let probes = reflector.bind(pattern)?.1;
        parameters.push(quote!(let #pattern: #ty = #private::conjure(); #probes));
    }
    let body = reflector.block(function.body, None)?;
    let result = result_type(&signature.output);
    let (witness, result_slot) = (local("witness"), reflector.slot());
    let (slots, variables, records) = (reflector.slot_names(), &reflector.variables, &reflector.records);
    let (generics, bounds, result_probe) =
        (&signature.generics, &signature.generics.where_clause, scope::slot_name(result_slot));
    let (body_witness, body_node, parameter_count) = (body.witness, body.node, parameters.len());
    // rustc infers types after `dead()`, but doesn't check borrows there, so the probes can't break the build.
    let describe = quote!({
        fn __overdub_describe #generics (#witness: &mut #private::Witness) #bounds {
            #(let #slots = #private::Slot::new();)*
            let _ = || -> #result {
                #private::dead();
                let _: #result = #private::probe(#result_probe, #private::conjure());
                #(#parameters)*
                #body_witness
            };
            #(#witness.record(#slots);)*
            #(#records)*
        }
        __overdub_describe
    });
    let describe = replace_self(describe, OWNER);
    // The tree's names are imported only around the tree, so that they can't shadow the user's in the witness.
    Ok(quote!(#private::syntax::Function {
        describe: #describe,
        parameter_count: #parameter_count,
        result: #result_slot,
        variables: { use #private::syntax::*; &[#(#variables),*] },
        body: { use #private::syntax::*; #body_node },
    }))
}

/// Whether the user's crate checks for overflow. No stable `cfg` tells, but the macro runs inside rustc and sees its
/// flags.
fn checks_overflow() -> TokenStream {
    let expand = |argument: String| match argument.strip_prefix('@').and_then(|path| std::fs::read_to_string(path).ok())
    {
        Some(file) => file.lines().map(str::to_owned).collect(),
        None => vec![argument],
    };
    let setting = |argument: String| {
        let option = ["-C", "--codegen="].iter().find_map(|prefix| argument.strip_prefix(prefix)).unwrap_or(&argument);
        let (name, value) = option.split_once('=').unwrap_or((option, "on"));
        matches!(name, "overflow-checks" | "overflow_checks").then_some(matches!(value, "y" | "yes" | "on" | "true"))
    };
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).flat_map(expand);
    arguments.filter_map(setting).next_back().map_or(quote!(::core::cfg!(debug_assertions)), |checks| quote!(#checks))
}
