//! Macros. The arguments of std's get sites. Of any other, only the names that it is given are noted.

use proc_macro2::{Delimiter, Ident, Spacing, Span, TokenStream, TokenTree};
use quote::{quote, ToTokens};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Macro, Pat, Token};

use super::operators::binary_method;
use super::shape::{has_tokens, is_mark, last_name};
use super::sites::{Kind, Sites, Use};
use crate::crate_text::declarations;
use crate::renamed::crate_name;
use crate::surroundings::Surroundings;
use crate::tokens::local;

const PRINTS: &str = "print println eprint eprintln";
const FORMATS: &str =
    "format format_args write writeln panic unreachable todo unimplemented assert assert_eq assert_ne \
    debug_assert debug_assert_eq debug_assert_ne";
const CONSTANTS: &str = "cfg line column file module_path stringify concat env option_env include_str include_bytes";

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

/// Whether `name!(..)` may be a macro that holds a `break`.
pub fn may_jump(name: &Ident) -> bool {
    let others = "vec matches skip if while match return in else";
    ![PRINTS, FORMATS, CONSTANTS, others].iter().any(|names| is_among(names, &name.to_string()))
}

pub fn is_skip(invocation: &Macro, surroundings: &Surroundings) -> bool {
    let path = invocation.path.to_token_stream().to_string().replace(' ', "");
    path.trim_start_matches("::").strip_suffix("::skip") == Some(crate_name())
        || (path == "skip" && surroundings.imports_from("skip") == Some(crate_name()))
}

/// The arguments of a macro whose meaning is known.
pub enum Known {
    Constant,
    Skip(Box<Expr>),
    /// The name, and arguments that are mostly borrowed.
    Format(String, Punctuated<Expr, Token![,]>),
    /// The arguments of `vec!`, as an array.
    Items(Box<Expr>),
    Matches(Box<(Expr, Pat, Option<Expr>)>),
}

impl Known {
    pub fn of(invocation: &Macro, surroundings: &Surroundings) -> Option<Known> {
        if is_skip(invocation, surroundings) {
            return invocation.parse_body().ok().map(Known::Skip);
        }
        let (segments, tokens) = (&invocation.path.segments, &invocation.tokens);
        let name = segments.last()?.ident.to_string();
        let is_of_std = match segments.len() {
            1 => !surroundings.shadows_macro(&name) && !declarations(|all| all.declares("macro_rules", &name)),
            count => count == 2 && is_among("std core alloc", &segments[0].ident.to_string()),
        };
        let matches = |input: ParseStream<'_>| {
            let (value, _, pattern) =
                (input.parse()?, input.parse::<Token![,]>()?, Pat::parse_multi_with_leading_vert(input)?);
            let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
            input.parse::<Option<Token![,]>>().map(|_| Known::Matches(Box::new((value, pattern, guard))))
        };
        match &*name {
            _ if !is_of_std => None,
            "vec" => syn::parse2(quote!([#tokens])).ok().map(Known::Items),
            "matches" => invocation.parse_body_with(matches).ok(),
            _ if is_among(PRINTS, &name) || is_among(FORMATS, &name) => invocation
                .parse_body_with(Punctuated::parse_terminated)
                .ok()
                .map(|arguments| Known::Format(name, arguments)),
            _ => is_among(CONSTANTS, &name).then_some(Known::Constant),
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        match self {
            Known::Constant => Vec::new(),
            Known::Skip(expr) | Known::Items(expr) => vec![&**expr],
            Known::Format(_, arguments) => arguments.iter().collect(),
            Known::Matches(parts) => [&parts.0].into_iter().chain(&parts.2).collect(),
        }
        .into_iter()
    }
}

impl Sites<'_> {
    pub fn is_of_std(&self, invocation: &Macro) -> bool {
        Known::of(invocation, &self.function.surroundings).is_some_and(|known| !matches!(known, Known::Skip(_)))
    }

    /// As [`invocation`](Self::invocation), where an unknown macro may bind any name that it is given.
    pub fn statement_invocation(&mut self, invocation: &mut Macro) -> Option<(Span, TokenStream)> {
        if Known::of(invocation, &self.function.surroundings).is_none() {
            has_tokens(invocation.tokens.clone(), &mut |tokens| {
                match tokens {
                    [TokenTree::Ident(_), TokenTree::Group(_), ..] => {}
                    [TokenTree::Ident(name), ..] => drop(self.perhaps_bound.insert(name.unraw().to_string())),
                    _ => {}
                }
                false
            });
        }
        self.invocation(invocation)
    }

    /// Puts sites in the macro's arguments, and returns its own if it has one.
    pub fn invocation(&mut self, invocation: &mut Macro) -> Option<(Span, TokenStream)> {
        let (before, span) = (self.count(), invocation.path.span());
        let Some(known) = Known::of(invocation, &self.function.surroundings) else {
            if is_among(PRINTS, &last_name(&invocation.path)) {
                self.hide_callee(last_name(&invocation.path), None);
            }
            self.hide(invocation.tokens.clone());
            return None;
        };
        let tokens = match known {
            Known::Constant | Known::Skip(_) => return None,
            Known::Items(mut items) => {
                match &mut *items {
                    Expr::Repeat(repeat) => {
                        [&mut repeat.expr, &mut repeat.len].into_iter().for_each(|part| self.visit(part, Use::Value))
                    }
                    items => self.visit(items, Use::Value),
                }
                let Some(TokenTree::Group(array)) = items.into_token_stream().into_iter().next() else { return None };
                array.stream()
            }
            Known::Matches(parts) => {
                let (mut value, pattern, mut guard) = *parts;
                self.visit(&mut value, Use::Place);
                self.scoped(|sites| {
                    sites.bind(&pattern);
                    guard.iter_mut().for_each(|guard| sites.visit(guard, Use::Value));
                });
                let guard = guard.into_iter();
                quote!(#value, #pattern #(if #guard)*)
            }
            Known::Format(name, mut arguments) => {
                // The message quotes the condition, and rustc would lay out a long one in its own way.
                let quoted = (name.ends_with("assert") && arguments.len() == 1).then(|| arguments[0].to_token_stream());
                if quoted
                    .as_ref()
                    .is_some_and(|quoted| quoted.to_string().contains('\n') || quoted.to_string().len() > 70)
                {
                    self.hide(invocation.tokens.clone());
                    return None;
                }
                let site = is_among(PRINTS, &name).then(|| self.site(&name, Kind::Print, span, 0));
                for argument in &mut arguments {
                    self.visit(
                        if let Expr::Assign(named) = argument { &mut named.right } else { argument },
                        Use::Place,
                    );
                }
                if let Some(site) = site {
                    let (dispatch, text, path) = (self.dispatch(), local("text"), &invocation.path);
                    let arguments = if arguments.is_empty() { quote!("") } else { arguments.into_token_stream() };
                    let formatted = quote!(::core::format_args!(#arguments));
                    let print = quote!(|#text| #path!("{}", #text));
                    return Some((span, quote!({ __overdub::unary::<#dispatch, _, _>(#site, #formatted, #print); })));
                }
                match quoted {
                    Some(quoted) => {
                        let condition = &arguments[0];
                        quote!(#condition, "{}", ::core::concat!("assertion failed: ", ::core::stringify!(#quoted)))
                    }
                    None => arguments.into_token_stream(),
                }
            }
        };
        if self.count() > before {
            invocation.tokens = tokens;
        }
        None
    }

    /// Notes the callees that `tokens` seem to name.
    fn hide(&mut self, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let is = |place: usize, mark| tokens.get(place).is_some_and(|token| is_mark(token, mark));
        let spacing = |token: &TokenTree| if let TokenTree::Punct(mark) = token { Some(mark.spacing()) } else { None };
        let is_joint = |place: usize| tokens.get(place).and_then(spacing) == Some(Spacing::Joint);
        let is_list = |token: &_| matches!(token, TokenTree::Group(list) if list.delimiter() == Delimiter::Parenthesis);
        let has_generic_arguments = (0..tokens.len()).any(|place| is(place, ':') && is(place + 1, '<'));
        for (place, token) in tokens.iter().enumerate() {
            let before = place.wrapping_sub(1);
            match token {
                TokenTree::Group(group) => self.hide(group.stream()),
                TokenTree::Ident(name) => {
                    let is_called = tokens.get(place + 1).is_some_and(is_list);
                    let is_qualified = is(before, ':') && is(place.wrapping_sub(2), ':');
                    let owner = match tokens.get(place.wrapping_sub(3)) {
                        Some(TokenTree::Ident(owner)) if is_qualified => Some(owner),
                        _ => None,
                    };
                    if is_called || is_qualified || is(place + 1, '!') || (is(place + 2, ':') && is(place + 3, '<')) {
                        self.hide_callee(name.unraw().to_string(), owner);
                    }
                }
                TokenTree::Punct(first) if !is_joint(before) => {
                    let second = tokens.get(place + 1).filter(|_| is_joint(place)).map(ToString::to_string);
                    let spelling = format!("{first}{}", second.unwrap_or_default());
                    let follows_operand = tokens.get(before).is_some_and(|token| !matches!(token, TokenTree::Punct(_)));
                    let name = match &*spelling {
                        "-" if !follows_operand => Some("neg"),
                        "<" | ">" if has_generic_arguments => None,
                        _ => binary_method(&spelling).filter(|_| follows_operand),
                    };
                    name.into_iter().for_each(|name| self.hide_callee(name.into(), None));
                }
                _ => {}
            }
        }
    }
}
