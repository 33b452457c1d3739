//! The print macros. Each becomes a thunk that formats run-time values with the user's own format string.

use std::collections::HashSet;

use proc_macro2::Ident;
use quote::{quote, ToTokens};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Expr, ExprLit, Lit, LitStr, Macro, Token};

use super::scope::{Part, Reflector};
use super::{Reflected, Refusal};
use crate::tokens::{local, private, unwrapped};

impl Reflector<'_> {
    /// The part's node is a variant of `Kind`.
    pub fn invocation(&mut self, invocation: &Macro) -> Reflected<Part> {
        let path = invocation.path.to_token_stream().to_string().replace(' ', "");
        let name = path.trim_start_matches("::").trim_start_matches("std::");
        let (stream, ending) = match name {
            "print" => (quote!(Stdout), ""),
            "println" => (quote!(Stdout), "\n"),
            "eprint" => (quote!(Stderr), ""),
            "eprintln" => (quote!(Stderr), "\n"),
            _ => {
                return Err(Refusal::new(
                    &invocation.path,
                    format!("the macro `{path}!`"),
                    "only the print macros have IR; use this one outside the function",
                ))
            }
        };
        if name == path && self.surroundings.shadows_macro(name) {
            return Err(Refusal::new(
                &invocation.path,
                format!("this file's own `{name}!`"),
                "to print with std's macro, put `std::` before its name",
            ));
        }
        let (format, arguments) = parse(invocation)?;
        let (values, output, private) = (local("values"), local("output"), private());
        let (mut witnesses, mut shown, mut nodes) = (Vec::new(), Vec::new(), Vec::new());
        for Argument { name, value, is_count } in arguments {
            let name = name.map(|name| quote!(#name =));
            if matches!(unwrapped(&value), Expr::Lit(ExprLit { lit: Lit::Str(_), .. })) {
                witnesses.push(quote!(#name #value));
                shown.push(quote!(#name #value));
                continue;
            }
            let (Part { witness, node }, place) = (self.expr(&value)?, nodes.len());
            witnesses.push(quote!(#name #witness));
            shown.push(if is_count {
                quote!(#name #private::count(&#values[#place]))
            } else {
                quote!(#name #private::Shown(&#values[#place]))
            });
            nodes.push(node);
        }
        let (name, text) = (format!("{name}!"), quote!(::core::format_args!(#format, #(#shown),*)));
        let line = quote!(::core::format_args!("{}{}", #text, #ending));
        let thunk = quote!(|#values, #output| #output.print(::overdub::ir::Stream::#stream, #line));
        Ok(Part {
            witness: quote!(
                ({
                    let _ = ::core::format_args!(#format, #(#witnesses),*);
                })
            ),
            node: quote!(Print(#name, &[#(#nodes),*], #thunk)),
        })
    }
}

struct Argument {
    name: Option<Ident>,
    value: Expr,
    /// Whether it gives a width or precision, and so must be a real `usize`.
    is_count: bool,
}

/// The format string and its arguments, with those that the string captures made explicit.
fn parse(invocation: &Macro) -> Reflected<(LitStr, Vec<Argument>)> {
    let refuse =
        |what| Refusal::new(invocation, what, "use a literal format string, with `{}` or `{:?}` for each value");
    let mut inputs = invocation
        .parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
        .map_err(|_| refuse("this argument list"))?
        .into_iter();
    let format = match inputs.next().as_ref().map(unwrapped) {
        None => LitStr::new("", proc_macro2::Span::call_site()),
        Some(Expr::Lit(ExprLit { lit: Lit::Str(format), .. })) => format.clone(),
        Some(_) => return Err(refuse("a computed format string")),
    };
    let uses = Uses::of(&format.value()).ok_or_else(|| refuse("this format string"))?;
    let named = |input: Expr| match &input {
        Expr::Assign(assign) => (syn::parse2::<Ident>(assign.left.to_token_stream()).ok(), (*assign.right).clone()),
        _ => (None, input),
    };
    let mut arguments: Vec<(Option<Ident>, Expr)> = inputs.map(named).collect();
    for name in &uses.names {
        if !arguments.iter().any(|(given, _)| given.as_ref().is_some_and(|given| given.unraw() == name)) {
            let mut captured: Ident = syn::parse_str(name)
                .or_else(|_| syn::parse_str(&format!("r#{name}")))
                .map_err(|_| refuse("this format string"))?;
            captured.set_span(format.span());
            arguments.push((Some(captured.clone()), syn::parse_quote!(#captured)));
        }
    }
    let argument = |(place, (name, value)): (usize, (Option<Ident>, Expr))| {
        let is_count = uses.counts.contains(&place.to_string())
            || name.as_ref().is_some_and(|name| uses.counts.contains(&name.unraw().to_string()));
        Argument { name, value, is_count }
    };
    Ok((format, arguments.into_iter().enumerate().map(argument).collect()))
}

/// What a format string refers to.
#[derive(Default)]
struct Uses {
    names: Vec<String>,
    /// The names and positions of the arguments that give a width or precision.
    counts: HashSet<String>,
}

impl Uses {
    /// `None` if the string is malformed, or prints an address, which a copy of the value wouldn't keep.
    fn of(mut format: &str) -> Option<Uses> {
        let (mut uses, mut next_position) = (Uses::default(), 0);
        while let Some((_, rest)) = format.split_once('{') {
            if let Some(rest) = rest.strip_prefix('{') {
                format = rest;
                continue;
            }
            let (argument, rest) = rest.split_at(rest.find([':', '}'])?);
            let (spec, rest) = rest.strip_prefix(':').map_or(rest, without_fill).split_once('}')?;
            format = rest;
            if spec.trim_end().ends_with('p') {
                return None;
            }
            if spec.contains(".*") {
                uses.counts.insert(next_position.to_string());
                next_position += 1;
            }
            for before_dollar in spec.rsplit('$').skip(1) {
                let word = before_dollar.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()?;
                // A leading zero is the flag, unless it is the whole position.
                let count = if word.len() > 1 { word.strip_prefix('0').unwrap_or(word) } else { word };
                uses.refer(count);
                uses.counts.insert(count.to_owned());
            }
            match argument.trim() {
                "" => next_position += 1,
                argument => uses.refer(argument),
            }
        }
        Some(uses)
    }

    fn refer(&mut self, argument: &str) {
        if !argument.starts_with(|c: char| c.is_ascii_digit()) {
            self.names.push(argument.to_owned());
        }
    }
}

/// A format spec without its fill character, which may be anything, a brace included.
fn without_fill(spec: &str) -> &str {
    let mut chars = spec.chars();
    chars.next();
    if chars.as_str().starts_with(['<', '^', '>']) {
        chars.as_str()
    } else {
        spec
    }
}
