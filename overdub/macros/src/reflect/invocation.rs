//! The macros of std. Each is written out as plain code, or becomes a thunk that has the user's own format string.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned, ToTokens};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Lit, LitStr, Macro, Pat, Token};

use super::call::takes;
use super::expr::optional;
use super::format_string::Formatted;
use super::scope::{Part, Reflector};
use super::{Reflected, Refusal};
use crate::dispatch::is_skip;
use crate::tokens::{compiler_arguments, local, private, unwrapped};

/// The arguments of a format string, as references that a thunk reads.
#[derive(Default)]
pub struct Operands {
    pub parts: Vec<Part>,
    /// What follows the format string, in the witness and in the thunk.
    pub in_witness: Vec<TokenStream>,
    pub in_thunk: Vec<TokenStream>,
}

impl Operands {
    pub fn slots(&self) -> Vec<usize> {
        self.parts.iter().map(Part::typed_slot).collect()
    }

    /// The statements that read the operands in a thunk.
    pub fn read(&self) -> TokenStream {
        let (names, takes) = ((0..self.parts.len()).map(operand_name), takes(&self.slots()));
        quote!(#(let #names = #takes;)*)
    }

    /// A variant of `Kind`.
    pub fn kind(&self, name: &str, purpose: TokenStream, site: usize, is_enabled: Option<usize>) -> TokenStream {
        let (nodes, is_enabled) = (self.parts.iter().map(Part::node), optional(is_enabled.map(|site| quote!(#site))));
        quote!(Format(&Format { name: #name, purpose: Purpose::#purpose, arguments: &[#(#nodes),*], site: #site, is_enabled: #is_enabled }))
    }
}

pub fn operand_name(place: usize) -> Ident {
    local(&format!("operand{place}"))
}

fn unreadable(invocation: &Macro, what: &str) -> Refusal {
    Refusal::new(invocation, what, "use a literal format string, with `{}` or `{:?}` for each value")
}

fn inputs(invocation: &Macro) -> Reflected<Vec<Expr>> {
    let inputs = invocation.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
    Ok(inputs.map_err(|_| unreadable(invocation, "this argument list"))?.into_iter().collect())
}

/// The text of a macro's one argument.
fn quoted(invocation: &Macro) -> String {
    let text = invocation.tokens.to_string();
    text.split('\n').map(str::trim).collect::<Vec<_>>().join(" ").trim_end_matches(',').to_owned()
}

fn escaped(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

impl Reflector<'_> {
    pub fn invocation(&mut self, invocation: &Macro) -> Reflected<Part> {
        let path = invocation.path.to_token_stream().to_string().replace(' ', "");
        let name = ["std::", "core::", "alloc::"]
            .iter()
            .fold(path.trim_start_matches("::"), |name, root| name.trim_start_matches(root));
        if is_skip(invocation, self.surroundings) {
            let inner =
                self.expr(inputs(invocation)?.first().ok_or_else(|| unreadable(invocation, "this argument list"))?)?;
            let (witness, node) = (&inner.witness, inner.node());
            return Ok(if inner.is_place {
                inner
            } else {
                Part { witness: quote!((#witness)), kind: quote!(Skipped(#node)), ..inner }
            });
        }
        if let Some(event) = self.log_event(invocation, &path) {
            return event;
        }
        if name == path && self.surroundings.shadows_macro(name) {
            let remedy = "write its code out, or put `std::` before the name of one of std's macros";
            return Err(Refusal::new(&invocation.path, format!("the macro `{name}!`, which is not std's,"), remedy));
        }
        // Code that is written here has the macro's position, and names that the user's code can't see.
        let here = Span::mixed_site().located_at(invocation.path.span());
        let written = match name {
            "print" | "println" | "eprint" | "eprintln" | "format" => {
                return self.format(invocation, name, "", &inputs(invocation)?)
            }
            "panic" | "unreachable" | "todo" | "unimplemented" => return self.failure(invocation, name),
            "vec" => return self.vec(invocation),
            "cfg" | "line" | "column" | "file" | "module_path" | "stringify" | "concat" | "env" => {
                return Ok(self.constant(invocation))
            }
            "matches" => matches(invocation, here)?,
            "dbg" => debug_print(invocation, here)?,
            "assert" | "assert_eq" | "assert_ne" => assertion(invocation, name, here)?,
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => {
                let assertion = assertion(invocation, name.trim_start_matches("debug_"), here)?;
                quote_spanned!(here=> if ::core::cfg!(debug_assertions) { #assertion })
            }
            _ => {
                let remedy = "write its code out, or move it into an unannotated callee";
                return Err(Refusal::new(&invocation.path, format!("the macro `{path}!`"), remedy));
            }
        };
        let written = syn::parse2(quote_spanned!(here=> (#written)));
        self.expr(&written.map_err(|_| unreadable(invocation, "this argument list"))?)
    }

    /// Adds a value to `operands`, and returns what stands for it in the witness and in the thunk.
    pub fn operand(&mut self, value: &Expr, operands: &mut Operands) -> Reflected<[TokenStream; 2]> {
        if let Expr::Lit(syn::ExprLit { lit: Lit::Str(_), .. }) = unwrapped(value) {
            return Ok([value.to_token_stream(), value.to_token_stream()]);
        }
        let and_token = Token![&](super::expr::first_span(value));
        let expr = Box::new(Expr::Group(syn::ExprGroup {
            attrs: Vec::new(),
            group_token: syn::token::Group(and_token.span),
            expr: Box::new(value.clone()),
        }));
        let part =
            self.typed(&Expr::Reference(syn::ExprReference { attrs: Vec::new(), and_token, mutability: None, expr }))?;
        let (witness, name) = (part.witness.clone(), operand_name(operands.parts.len()));
        operands.parts.push(part);
        Ok([quote!(*#witness), quote!(*#name)])
    }

    /// Adds the arguments of a format string to `operands`, and returns the string.
    pub fn formatted(&mut self, invocation: &Macro, inputs: &[Expr], operands: &mut Operands) -> Reflected<LitStr> {
        let Formatted { format, arguments } = Formatted::new(inputs).map_err(|what| unreadable(invocation, what))?;
        for (name, value) in arguments {
            let ([witness, shown], name) = (self.operand(&value, operands)?, name.map(|name| quote!(#name =)));
            operands.in_witness.push(quote!(#name #witness));
            operands.in_thunk.push(quote!(#name #shown));
        }
        Ok(format)
    }

    fn format(&mut self, invocation: &Macro, name: &str, prefix: &str, inputs: &[Expr]) -> Reflected<Part> {
        let (mut operands, call, private) = (Operands::default(), local("call"), private());
        let format = self.formatted(invocation, inputs, &mut operands)?;
        let (Operands { in_witness, in_thunk, .. }, read) = (&operands, operands.read());
        let ending = if name.ends_with("ln") { "\n" } else { "" };
        let text =
            quote!(::core::format_args!("{}{}{}", #prefix, ::core::format_args!(#format, #(#in_thunk),*), #ending));
        let (purpose, action, value) = match name {
            "format" => (
                quote!(Text),
                quote!(#call.answer(::overdub::__private::std::fmt::format(#text))),
                quote!(::overdub::__private::std::string::String::new()),
            ),
            "print" | "println" => {
                (quote!(Output), quote!(#call.print(::overdub::ir::Stream::Stdout, #text)), quote!())
            }
            "eprint" | "eprintln" => {
                (quote!(Output), quote!(#call.print(::overdub::ir::Stream::Stderr, #text)), quote!())
            }
            _ => (quote!(Failure), quote!(#call.fail(#text)), quote!(#private::dead())),
        };
        let site = self.thunk(operands.slots(), quote!(#read #action));
        let witness = quote!(({ let _ = ::core::format_args!(#format, #(#in_witness),*); #value }));
        Ok(Part::new(witness, operands.kind(&format!("{name}!"), purpose, site, None)))
    }

    fn failure(&mut self, invocation: &Macro, name: &str) -> Reflected<Part> {
        let (inputs, private) = (inputs(invocation)?, private());
        let bare = match name {
            "panic" => "explicit panic",
            "todo" => "not yet implemented",
            "unimplemented" => "not implemented",
            _ => "internal error: entered unreachable code",
        };
        let prefix = if name == "panic" { String::new() } else { format!("{bare}: ") };
        // Before edition 2021, a lone string is not a format string.
        let is_old = compiler_arguments().iter().any(|argument| argument.ends_with("=2018") || argument == "2018");
        let message = match inputs.iter().map(unwrapped).collect::<Vec<_>>()[..] {
            [] => bare.to_owned(),
            [Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. })]
                if is_old && invocation.path.leading_colon.is_none() =>
            {
                prefix + &text.value()
            }
            [Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. })] if !text.value().replace("{{", "").contains('{') => {
                prefix + &text.value().replace("{{", "{").replace("}}", "}")
            }
            _ => return self.format(invocation, name, &prefix, &inputs),
        };
        Ok(Part::new(quote!(#private::dead()), quote!(Fail(#message))))
    }

    fn vec(&mut self, invocation: &Macro) -> Reflected<Part> {
        let tokens = &invocation.tokens;
        let part = match syn::parse2(quote!([#tokens])) {
            Ok(Expr::Array(array)) => self.list(&array.elems).map(|(items, nodes)| {
                Part::new(quote!(::overdub::__private::std::vec![#(#items),*]), quote!(Vec(#nodes)))
            })?,
            Ok(Expr::Repeat(repeat)) => {
                let (item, len) = (self.expr(&repeat.expr)?, self.expr(&repeat.len)?);
                let (witnesses, nodes) = ([&item.witness, &len.witness], [item.node(), len.node()]);
                Part::new(quote!(::overdub::__private::std::vec![#(#witnesses);*]), quote!(VecRepeat(#(#nodes),*)))
            }
            _ => return Err(unreadable(invocation, "this argument list")),
        };
        Ok(self.probe(part))
    }
}

/// A macro's argument in parentheses. They have its position, since that is where a failure in it is placed.
fn enclosed(argument: &Expr) -> TokenStream {
    quote_spanned!(Span::mixed_site().located_at(super::expr::first_span(argument))=> (#argument))
}

fn matches(invocation: &Macro, here: Span) -> Reflected<TokenStream> {
    let parse = |input: ParseStream<'_>| {
        let (value, _, pattern) =
            (input.parse::<Expr>()?, input.parse::<Token![,]>()?, Pat::parse_multi_with_leading_vert(input)?);
        let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse::<Expr>()).transpose()?.into_iter();
        input.parse::<Option<Token![,]>>()?;
        let value = enclosed(&value);
        Ok(quote_spanned!(here=> match #value { #pattern #(if #guard)* => true, _ => false }))
    };
    invocation.parse_body_with(parse).map_err(|_| unreadable(invocation, "this argument list"))
}

fn assertion(invocation: &Macro, name: &str, here: Span) -> Reflected<TokenStream> {
    let inputs = inputs(invocation)?;
    match (name, &inputs[..]) {
        ("assert", [condition]) => {
            let message = escaped(&format!("assertion failed: {}", quoted(invocation)));
            let condition = enclosed(condition);
            Ok(quote_spanned!(here=> if #condition {} else { ::std::panic!(#message) }))
        }
        ("assert", [condition, message @ ..]) => {
            let condition = enclosed(condition);
            Ok(quote_spanned!(here=> if #condition {} else { ::std::panic!(#(#message),*) }))
        }
        (_, [left, right, message @ ..]) => {
            let operator = if name == "assert_eq" { "==" } else { "!=" };
            let (detail, span) = match message.first().map(unwrapped) {
                None => (String::new(), here),
                Some(Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. })) => {
                    (format!(": {}", text.value()), text.span())
                }
                Some(_) => return Err(unreadable(invocation, "a computed format string")),
            };
            let sides = "\n  left: {__overdub_first:?}\n right: {__overdub_second:?}";
            let (format, arguments) = (
                LitStr::new(&format!("assertion `left {operator} right` failed{detail}{sides}"), span),
                message.iter().skip(1),
            );
            let failure = quote_spanned! {here=>
                ::std::panic!(#format, #(#arguments,)* __overdub_first = *__overdub_left, __overdub_second = *__overdub_right)
            };
            let [equal, unequal] = if name == "assert_eq" { [quote!(), failure] } else { [failure, quote!()] };
            let [left, right] = [left, right].map(enclosed);
            Ok(quote_spanned! {here=>
                match (&#left, &#right) {
                    (__overdub_left, __overdub_right) => if *__overdub_left == *__overdub_right { #equal } else { #unequal }
                }
            })
        }
        _ => Err(unreadable(invocation, "this argument list")),
    }
}

fn debug_print(invocation: &Macro, here: Span) -> Reflected<TokenStream> {
    let (inputs, start) = (inputs(invocation)?, invocation.path.span().start());
    let place = escaped(&format!("[{}:{}:{}]", invocation.path.span().file(), start.line, start.column + 1));
    let show = |value: &Expr| {
        let text = if inputs.len() == 1 {
            quoted(invocation)
        } else {
            value.span().source_text().unwrap_or_else(|| value.to_token_stream().to_string())
        };
        let format = format!("{place} {} = {{:#?}}", escaped(&text));
        quote_spanned!(here=> { let __overdub_shown = #value; ::std::eprintln!(#format, __overdub_shown); __overdub_shown })
    };
    let shown = inputs.iter().map(show);
    Ok(if inputs.is_empty() {
        quote_spanned!(here=> ::std::eprintln!(#place))
    } else {
        quote_spanned!(here=> (#(#shown),*))
    })
}
