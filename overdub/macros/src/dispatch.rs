//! Lets a context in: a check at the function's entry, and a site around each call of a math function.
//!
//! A site leaves the call in place and only looks at its operands, so it can't change how rustc resolves the call. If
//! the callee proves to be std's and is replaced, the site swaps the result. Those functions are pure, so that is
//! exact.

use proc_macro2::{TokenStream, TokenTree};
use quote::{quote, ToTokens};
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{
    parse_quote, Block, Expr, ExprCall, ExprMethodCall, FnArg, Ident, Item, Macro, Pat, PatType, Signature, Type, UnOp,
};

use crate::annotate::{definition_name, Function};

use crate::tokens::{allow_all, as_expression, local, mentions, private, unwrapped};

/// The methods of `f32` and `f64` that a context can replace, each with its count of operands.
const MATH: [(&str, usize); 8] =
    [("exp", 1), ("ln", 1), ("sin", 1), ("cos", 1), ("tanh", 1), ("sqrt", 1), ("powi", 2), ("powf", 2)];

/// The std macros whose arguments are expressions that they don't quote.
const TRANSPARENT_MACROS: [&str; 8] = ["print", "println", "eprint", "eprintln", "format", "write", "writeln", "vec"];

/// The entry check, and the body that follows it.
pub fn instrument(function: &Function<'_>) -> (TokenStream, Block) {
    let plain = function.body.clone();
    // A `const fn` can't look for a context.
    if function.signature.constness.is_some() {
        return (TokenStream::new(), plain);
    }
    let (private, allow, definition) = (private(), allow_all(), definition_name());
    let intercept = match is_interceptable(function) {
        false => quote!(#private::refuse_passes(&#definition);),
        true => {
            let (arguments, result) = (function.signature.inputs.iter().map(lend), local("result"));
            quote! {
                if let ::core::option::Option::Some(#result) = #private::intercept(&#definition, [#(#arguments),*]) {
                    return #result;
                }
            }
        }
    };
    let entry = |twin: TokenStream| quote!(#allow if #private::context_is_active() { #private::cold(); #twin });
    let (mut instrumented, mut sites) = (function.body.clone(), Sites(0));
    // Unsafe code may rely on what a call returns.
    if !mentions(function.body, "unsafe") && !mentions(function.signature, "unsafe") {
        sites.visit_block_mut(&mut instrumented);
    }
    if !can_duplicate(function) {
        return (entry(intercept), instrumented);
    }
    let instrumented = as_expression(&instrumented);
    // Out of line, the twin doesn't count against the plain body when LLVM decides what to inline.
    let twin = if can_outline(function) {
        let (name, signature) = (local("twin"), function.signature);
        let twin = Signature { ident: name.clone(), abi: None, ..signature.clone() };
        let arguments = signature.inputs.iter().map(|input| parameter(input).0);
        let track_caller = function.attributes.iter().filter(|attribute| attribute.path().is_ident("track_caller"));
        quote! {
            #(#track_caller)* #[cold] #[inline(never)] #twin { #intercept #instrumented }
            return #name(#(#arguments),*);
        }
    } else if sites.0 > 0 {
        quote!(#intercept return #instrumented;)
    } else {
        intercept
    };
    (entry(twin), plain)
}

/// Whether the function can offer its arguments to a context on entry, and take a result from it.
pub fn is_interceptable(function: &Function<'_>) -> bool {
    let signature = function.signature;
    let is_named = |input: &FnArg| {
        matches!(input, FnArg::Typed(PatType { attrs, pat, .. })
            if attrs.is_empty() && matches!(&**pat, Pat::Ident(syn::PatIdent { by_ref: None, subpat: None, .. })))
    };
    let never_returns = matches!(&signature.output, syn::ReturnType::Type(_, ty) if matches!(**ty, Type::Never(_)));
    signature.constness.is_none()
        && signature.inputs.iter().all(is_named)
        && !never_returns
        && !function.is_generic()
        && function.signature_refusal.is_none()
}

fn can_outline(function: &Function<'_>) -> bool {
    is_interceptable(function)
        && function.owner.is_none_or(|owner| owner.generics.params.is_empty())
        && !mentions(function.signature, "Self")
        && !mentions(function.body, "Self")
}

/// The name and type of a parameter, in a function that is interceptable.
fn parameter(input: &FnArg) -> (&Ident, &Type) {
    match input {
        FnArg::Typed(PatType { pat, ty, .. }) if let Pat::Ident(binding) = &**pat => (&binding.ident, ty),
        _ => unreachable!("other parameters are not intercepted"),
    }
}

fn lend(input: &FnArg) -> TokenStream {
    let (private, (name, mut ty)) = (private(), parameter(input));
    while let Type::Group(syn::TypeGroup { elem, .. }) | Type::Paren(syn::TypeParen { elem, .. }) = ty {
        ty = elem;
    }
    match ty {
        Type::Reference(reference) if reference.mutability.is_some() => quote!(#private::lend_mut(&mut *#name)),
        _ => quote!(#private::lend(&#name)),
    }
}

/// Whether a second copy of the body would mean the same. Items and closure types have identity, and macros may hide
/// them.
fn can_duplicate(function: &Function<'_>) -> bool {
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_item(&mut self, item: &Item) {
            self.0 |= !matches!(item, Item::Use(_) | Item::Const(_));
            visit::visit_item(self, item);
        }

        fn visit_macro(&mut self, invocation: &Macro) {
            match transparent_arguments(invocation) {
                Some(arguments) => self.visit_expr(&arguments),
                None => self.0 = true,
            }
        }
    }
    let mut finder = Finder(function.signature.asyncness.is_some() || mentions(&function.signature.output, "impl"));
    finder.visit_block(function.body);
    !finder.0
}

/// The arguments as an array, which also covers `vec![x; n]`.
fn transparent_arguments(invocation: &Macro) -> Option<Expr> {
    let (name, tokens) = (&invocation.path.segments.last()?.ident, &invocation.tokens);
    TRANSPARENT_MACROS.iter().any(|known| name == known).then(|| syn::parse2(quote!([#tokens])).ok())?
}

/// Counts the sites that it makes.
struct Sites(usize);

impl VisitMut for Sites {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            // These are evaluated at compile time.
            Expr::Const(_) => return,
            Expr::Repeat(repeat) => return self.visit_expr_mut(&mut repeat.expr),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
        let site: Block = match expr {
            Expr::MethodCall(call)
                if call.attrs.is_empty() && MATH.contains(&(&call.method.to_string(), call.args.len() + 1)) =>
            {
                method_site(call.clone())
            }
            Expr::Call(call) if call.attrs.is_empty() && is_math_path(call) => path_site(call.clone()),
            _ => return,
        };
        self.0 += 1;
        *expr = parse_quote!((#site));
    }

    fn visit_macro_mut(&mut self, invocation: &mut Macro) {
        let Some(mut arguments) = transparent_arguments(invocation) else { return };
        let before = self.0;
        self.visit_expr_mut(&mut arguments);
        if let (true, Some(TokenTree::Group(array))) =
            (self.0 > before, arguments.into_token_stream().into_iter().next())
        {
            invocation.tokens = array.stream();
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_type_mut(&mut self, _: &mut Type) {}
}

fn is_math_path(call: &ExprCall) -> bool {
    let Expr::Path(callee) = unwrapped(&call.func) else { return false };
    let is_qualified = callee.qself.is_some() || callee.path.segments.len() > 1;
    is_qualified
        && callee.path.segments.last().is_some_and(|last| MATH.contains(&(&last.ident.to_string(), call.args.len())))
}

fn tap(operand: &mut Expr) {
    let (private, site) = (private(), local("site"));
    *operand = parse_quote!(#private::tap(#operand, &mut #site));
}

fn path_site(mut call: ExprCall) -> Block {
    let (private, site, callee) = (private(), local("site"), local("callee"));
    let path = std::mem::replace(&mut *call.func, parse_quote!(#callee));
    call.args.iter_mut().for_each(tap);
    parse_quote!({
        let (mut #site, #callee) = (#private::Site::new(), #path);
        #private::finish_call(#call, &#callee, &#site)
    })
}

fn method_site(mut call: ExprMethodCall) -> Block {
    let (private, site, name) = (private(), local("site"), call.method.to_string());
    let receiver = unwrapped(&call.receiver).clone();
    // A place can't be passed through `tap`, which would move it.
    let look = match &receiver {
        Expr::Field(_) | Expr::Index(_) if root(&receiver).is_some_and(is_variable) => {
            // A field of a packed struct can't be borrowed. The place is about to be used, so it can be read.

            quote! {
                if #private::is_replaced(#name) {
                    let place = &raw const #receiver;
                    unsafe { #site.see_unaligned(place) }
                }
            }
        }
        _ if root(&receiver).is_some() => quote!(if #private::is_replaced(#name) { #site.see(&#receiver) }),
        Expr::Field(_) | Expr::Index(_) | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => {
            *call.receiver = parse_quote!((*#private::tap_place(&#receiver, &mut #site)));
            TokenStream::new()
        }
        _ => {
            *call.receiver = receiver;
            tap(&mut call.receiver);
            TokenStream::new()
        }
    };
    call.args.iter_mut().for_each(tap);
    parse_quote!({
        let mut #site = #private::Site::new();
        #look
        #private::finish_method(#call, #name, &#site)
    })
}

/// The path that a place starts from, if naming the place twice runs no code of the function twice.
fn root(expr: &Expr) -> Option<&syn::Path> {
    match unwrapped(expr) {
        Expr::Path(path) => Some(&path.path),
        Expr::Field(field) => root(&field.base),
        Expr::Index(index) if matches!(unwrapped(&index.index), Expr::Lit(_)) => root(&index.expr),
        Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => root(expr),
        _ => None,
    }
}

/// A constant has no address to take, and only its spelling tells it from a variable.
fn is_variable(path: &syn::Path) -> bool {
    path.get_ident().is_some_and(|name| !name.to_string().starts_with(char::is_uppercase))
}
