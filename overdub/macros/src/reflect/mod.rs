//! A function as static data, from which its IR is built at run time.
//!
//! A macro sees no types. So beside the syntax tree it emits a *witness*: a copy of the body that never runs, with
//! probes around operands, callees and variables. rustc infers the type of each probe, and the run time reads them off.

mod call;
mod configured;
mod expr;
mod format_string;
mod instances;
mod invocation;
mod log_event;
mod pattern;
mod scope;
mod statement;

use proc_macro2::TokenStream;
use quote::{quote, ToTokens};
use syn::visit::{self, Visit};
use syn::{parse_quote, Block, FnArg, ImplItem, Pat, ReceiverKind, Safety, Type, TypePath};

pub use self::call::namesakes;
pub use self::expr::first_span;
use self::scope::{gate_name, slot_name, Reflector};
use crate::annotate::{definition_name, Function};
use crate::crate_text::declarations;
use crate::surroundings::Surroundings;
use crate::tokens::{allow_all, compiler_arguments, has_cfg, local, mentions, position, private, result_type};

/// Why a function has no IR.
#[derive(Clone)]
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
pub fn definition(function: &Function<'_>, has_entry: bool) -> TokenStream {
    let variants = configured::bodies(function.body).into_iter().map(|(condition, body)| {
        let definition = configured_definition(function, &body, has_entry);
        quote!(#condition #definition)
    });
    quote!(struct __OverdubInside; #(#variants)*)
}

fn configured_definition(function: &Function<'_>, body: &Block, has_entry: bool) -> TokenStream {
    let (private, allow, definition, name) = (private(), allow_all(), definition_name(), &function.signature.ident);
    let role = match function.settings {
        settings if settings.is_effect => quote!(Effect),
        settings if settings.has_no_ir => quote!(Native),
        _ => quote!(Compiled),
    };
    let reflected = match &function.signature_refusal {
        _ if role.to_string() != "Compiled" => Err(Refusal::new(
            name,
            "a function that is marked to run on the host",
            "call it from an annotated function",
        )),
        Some(refusal) => Err(refusal.clone()),
        None => reflect(function, body),
    };
    let (describe, tree) = match reflected {
        Ok((describe, tree)) => (describe, quote!(Ok(#tree))),
        Err(Refusal { position, what, remedy }) => {
            (TokenStream::new(), quote!(Err(Refusal { span: #position, what: #what, remedy: #remedy })))
        }
    };
    let Surroundings { file, first_line, text, .. } = &function.surroundings;
    let (first_line, instances) = (*first_line as u32, instances::register(function, describe));
    let (is_off, is_generic) = (has_cfg("overdub_off"), function.is_generic());
    let (spelling, span, checks_overflow) = (scope::spelling(name), position(name), checks_overflow());
    // The copy of a replacement goes by that one's name.
    let spelling =
        spelling.split_once("__").filter(|_| function.settings.is_ir_only).map_or(&*spelling, |parts| parts.1);
    let namesakes = expr::optional(function.signature.receiver().map(|_| namesakes(spelling, false)));
    // The tree's names are imported only around the tree, so that they can't shadow the user's in the witness.
    quote! {
        #allow
        #[#private::linkme::distributed_slice(#private::DEFINITIONS)]
        #[linkme(crate = #private::linkme)]
        static #definition: #private::Definition = #private::Definition {
            name: #spelling,
            module: ::core::module_path!(),
            file: #file,
            first_line: #first_line,
            text: #text,
            span: #private::syntax::#span,
            checks_overflow: #checks_overflow,
            inside: ::core::any::type_name::<__OverdubInside>,
            has_entry: #has_entry,
            is_off: #is_off,
            sites: __OVERDUB_SITES,
            hidden: __OVERDUB_HIDDEN,
            is_generic: #is_generic,
            role: #private::Role::#role,
            namesakes: { use #private::syntax::*; #namesakes },
            instances: #instances,
            tree: { use #private::syntax::*; ::core::result::Result::#tree },
        };
    }
}

/// Whether the function is an associated one, but the attribute isn't on its block.
pub fn is_associated_alone(function: &Function<'_>) -> bool {
    let Function { signature, body, .. } = function;
    function.owner.is_none()
        && (function.is_in_trait
            || signature.receiver().is_some()
            || mentions(signature, "Self")
            || mentions(body, "Self")
            || function.surroundings.is_associated())
}

/// Why the function has no IR, whatever its body.
pub fn signature_refusal(function: &Function<'_>) -> Option<Refusal> {
    let signature = function.signature;
    let has_target_features = function.attributes.iter().any(|attribute| mentions(attribute, "target_feature"));
    let has_condition = |input: &FnArg| match input {
        FnArg::Typed(parameter) => parameter.attrs.iter().any(|attribute| !statement::is_inert(attribute)),
        FnArg::Receiver(receiver) => matches!(receiver.kind, ReceiverKind::Typed(..)),
    };
    let (what, remedy) = match signature.inputs.iter().find(|input| has_condition(input)) {
        _ if is_associated_alone(function) => {
            ("an associated function that is annotated alone", "move #[overdub] to its `impl` block")
        }
        Some(input) => return Some(Refusal::new(input, "this parameter", "write it as `name: Type`, or as `&self`")),
        _ if mentions(&signature.inputs, "impl") || mentions(&signature.output, "impl") => {
            ("a function with `impl Trait` in its signature", "name the types, and keep closures inside the function")
        }
        _ if signature.asyncness.is_some() => ("an async function", "move the computation into a plain function"),
        _ if matches!(signature.safety, Safety::Unsafe(_)) || has_target_features => {
            ("an unsafe function", "move the safe part into a function of its own")
        }
        _ if misuses_self(function) => ("this use of `Self`", "write the type out"),
        _ => return None,
    };
    Some(Refusal::new(&signature.ident, what, remedy))
}

/// Whether `Self` is used where the block's type can't be written in its place.
fn misuses_self(function: &Function<'_>) -> bool {
    struct Finder<'a>(&'a [ImplItem], bool);
    impl Visit<'_> for Finder<'_> {
        fn visit_type_path(&mut self, ty: &TypePath) {
            let mut names = ty.path.segments.iter().map(|segment| &segment.ident);
            if let (true, Some(name)) = (names.next().is_some_and(|first| first == "Self"), names.next()) {
                self.1 |= !self.0.iter().any(|item| matches!(item, ImplItem::Type(own) if own.ident == *name));
            }
            visit::visit_type_path(self, ty);
        }
    }
    let Some(owner) = function.owner else { return false };
    let mut finder = Finder(&owner.items, false);
    finder.visit_signature(function.signature);
    finder.visit_generics(&owner.generics);
    finder.visit_block(function.body);
    let is_alias = |ty: &TypePath| {
        ty.path.segments.last().is_some_and(|last| declarations(|all| all.declares("type", &last.ident.to_string())))
    };
    let constructs = || {
        function
            .body
            .to_token_stream()
            .to_string()
            .replace(' ', "")
            .replace("Self::", "")
            .replace("Self{", "")
            .contains("Self")
    };
    let (generics, clause) = (&function.signature.generics, &function.signature.generics.where_clause);
    let bounds_name_self =
        mentions(quote!(#generics #clause), "Self") || mentions(&owner.generics.where_clause, "Self");
    finder.1
        || match &*owner.self_ty {
            Type::Path(ty) if is_alias(ty) && constructs() => true,
            ty => bounds_name_self && ["&", "'_"].iter().any(|mark| ty.to_token_stream().to_string().contains(mark)),
        }
}

/// The body of the function that describes `function` to a witness, and its `syntax::Function`.
fn reflect(function: &Function<'_>, body: &Block) -> Reflected<(TokenStream, TokenStream)> {
    let (private, signature, mut reflector) = (private(), function.signature, Reflector::new(&function.surroundings));
    let result_slot = reflector.slot();
    reflector.open_function(result_slot);
    let (mut parameters, mut nodes, mut crossings) = (Vec::new(), Vec::new(), Vec::new());
    for input in &signature.inputs {
        let (pattern, ty): (Pat, Type) = match input {
            FnArg::Typed(parameter) => ((*parameter.pat).clone(), (*parameter.ty).clone()),
            FnArg::Receiver(syn::Receiver { mutability, self_token, kind, .. }) => {
                let ident = syn::Ident::new("self", self_token.span);
                let (attrs, mutability) = (Vec::new(), *mutability);
                let ty = match kind {
                    ReceiverKind::Reference(_, lifetime, mutability) => parse_quote!(&#lifetime #mutability Self),
                    _ => parse_quote!(Self),
                };
                (Pat::Ident(syn::PatIdent { attrs, by_ref: None, mutability, ident, subpat: None }), ty)
            }
        };
        let elided = elided_references(&ty);
        let (bound, slot, span) = (reflector.bind(&pattern, false)?, reflector.slot(), position(input));
        let (witness, node, probes, name) = (&bound.witness, &bound.node, bound.probes.all(), slot_name(slot));
        parameters
            .push(quote!(let _: #ty = #private::value_of(#name); let #witness: #ty = #private::conjure(); #probes));
        crossings.push(slot);
        nodes.push(quote!(Param { pattern: #node, slot: #slot, span: #span, elided_references: #elided }));
    }
    let (items, body) = reflector.body(function, body)?;
    let (result, result_name) = (result_type(&signature.output), slot_name(result_slot));
    // `!` is a type only after an arrow.
    let result_probe = quote!(#private::returned(#result_name, #private::conjure::<fn() -> #result>()););
    let result_probe = match &signature.output {
        syn::ReturnType::Type(_, ty) if matches!(**ty, Type::Never(_)) => result_probe,
        _ => quote!(let _: #result = #private::value_of(#result_name);),
    };
    let (witness, node) = (&body.witness, body.node());
    crossings.push(result_slot);
    let recorder = local("witness");
    reflector.records.extend(
        crossings
            .into_iter()
            .map(|slot| (gate_name(slot), slot))
            .map(|(gate, slot)| quote!(#gate.crossing(#recorder, #slot);)),
    );
    // rustc infers types after `dead()`, but doesn't check borrows there, so the probes can't break the build.
    let describe = reflector.describe(quote! {
        let _ = || -> #result { #private::dead(); #result_probe #(#parameters)* #witness };
    });
    let variables = reflector
        .variables
        .iter()
        .map(|scope::Variable { name, slot, is_mutable, .. }| quote!(Variable(#name, #slot, #is_mutable)));
    let elided = if let syn::ReturnType::Type(_, ty) = &signature.output { elided_references(ty) } else { 0 };
    let tree = quote!(Function { params: &[#(#nodes),*], result: #result_slot, elided_references: #elided,
        variables: &[#(#variables),*], body: #node });
    Ok((quote!(#items #describe), tree))
}

fn elided_references(ty: &Type) -> usize {
    struct Counter(usize);
    impl Visit<'_> for Counter {
        fn visit_type_reference(&mut self, reference: &syn::TypeReference) {
            self.0 += usize::from(reference.lifetime.is_none());
            visit::visit_type_reference(self, reference);
        }
    }
    let mut counter = Counter(0);
    counter.visit_type(ty);
    counter.0
}

/// Whether the user's crate checks for overflow.
fn checks_overflow() -> TokenStream {
    let setting = |argument: &String| {
        let option = ["-C", "--codegen="].iter().find_map(|prefix| argument.strip_prefix(prefix)).unwrap_or(argument);
        let (name, value) = option.split_once('=').unwrap_or((option, "on"));
        matches!(name, "overflow-checks" | "overflow_checks").then_some(matches!(value, "y" | "yes" | "on" | "true"))
    };
    let checks = compiler_arguments().iter().filter_map(setting).next_back();
    checks.map_or(quote!(::core::cfg!(debug_assertions)), |checks| quote!(#checks))
}
