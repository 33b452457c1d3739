//! Small tools on tokens, and the names that expansions use.

use std::sync::OnceLock;

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned, ToTokens};
use syn::{Block, Expr, Lifetime, ReturnType};

/// The module that supports expansions.
pub fn private() -> TokenStream {
    quote!(::overdub::__private)
}

/// A local name that the user's code can't see.
pub fn local(name: &str) -> Ident {
    Ident::new(&format!("__overdub_{name}"), Span::mixed_site())
}

/// Silences the lints on a copy of the user's code, which the original has raised already.
pub fn allow_all() -> TokenStream {
    quote! {
        #[allow(warnings, unreachable_code, unused_parens, overflowing_literals, let_underscore_lock)]
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
    }
}

pub fn mentions(tokens: impl ToTokens, word: &str) -> bool {
    tokens.into_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == word,
        TokenTree::Group(group) => mentions(group.stream(), word),
        _ => false,
    })
}

/// `tokens` with each token, at any depth, replaced by what `replace` makes of it and of the tokens after it. With the
/// replacement it gives how many of those are used up too.
pub fn rewrite(
    tokens: TokenStream,
    replace: &impl Fn(&TokenTree, &[TokenTree]) -> Option<(TokenStream, usize)>,
) -> TokenStream {
    let (tokens, mut rewritten, mut place) = (Vec::from_iter(tokens), TokenStream::new(), 0);
    while let Some(token) = tokens.get(place) {
        place += 1;
        match (replace(token, &tokens[place..]), token) {
            (Some((replacement, used)), _) => {
                rewritten.extend(replacement);
                place += used;
            }
            (None, TokenTree::Group(group)) => {
                let mut copy = Group::new(group.delimiter(), rewrite(group.stream(), replace));
                copy.set_span(group.span());
                rewritten.extend([TokenTree::from(copy)]);
            }
            (None, _) => rewritten.extend([token.clone()]),
        }
    }
    rewritten
}

/// The arguments that rustc was started with. The macro runs inside rustc, and no stable `cfg` tells all of them.
pub fn compiler_arguments() -> &'static [String] {
    static ARGUMENTS: OnceLock<Vec<String>> = OnceLock::new();
    let expand = |argument: String| match argument.strip_prefix('@').and_then(|path| std::fs::read_to_string(path).ok())
    {
        Some(file) => file.lines().map(str::to_owned).collect(),
        None => vec![argument],
    };
    ARGUMENTS.get_or_init(|| {
        std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).flat_map(expand).collect()
    })
}

/// Whether rustc was given `--cfg name`.
pub fn has_cfg(name: &str) -> bool {
    let arguments = compiler_arguments();
    arguments.windows(2).any(|pair| pair == ["--cfg", name])
        || arguments.iter().any(|argument| argument.strip_prefix("--cfg=") == Some(name))
}

/// Whether this build makes no code, as in `cargo check`, clippy, rustdoc and editors. The user's own item is then all
/// that is worth checking.
pub fn is_checking() -> bool {
    static IS_CHECKING: OnceLock<bool> = OnceLock::new();
    *IS_CHECKING.get_or_init(|| {
        let program = compiler_arguments().first().and_then(|path| std::path::Path::new(path).file_name()?.to_str());
        let is = |name| program.is_some_and(|program| program.contains(name));
        let mut outputs = compiler_arguments().iter().filter_map(|argument| argument.strip_prefix("--emit="));
        // Miri runs what it reads from metadata.
        let is_metadata = outputs.next() == Some("dep-info,metadata") && outputs.next().is_none() && !is("miri");
        (is_metadata || is("rustdoc") || is("rust-analyzer")) && !has_cfg("overdub_expand")
    })
}

/// The line, column and width of some code, as a `Span` of the syntax tree.
pub fn position(code: impl ToTokens) -> TokenStream {
    let mut spans = code.into_token_stream().into_iter().map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    between(first, spans.last().unwrap_or(first))
}

pub fn between(first: Span, last: Span) -> TokenStream {
    let (start, end) = (first.start(), last.end());
    let (line, column) = (start.line as u32, start.column as u32 + 1);
    let width = if end.line == start.line { end.column.saturating_sub(start.column) as u32 } else { u32::MAX };
    quote!(Span(#line, #column, #width))
}

/// `expr` without its parentheses, visible or not.
pub fn unwrapped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => unwrapped(expr),
        _ => expr,
    }
}

/// `body` as an expression. The label keeps rustc from calling the user's braces needless.
pub fn as_expression(body: &Block) -> TokenStream {
    // The label becomes part of the block's span, whose edition says when the temporaries of its tail are dropped.
    let span = body.brace_token.span.join();
    let label = Lifetime::new("'__overdub_body", span);
    quote_spanned!(span=> #label: #body)
}

/// The type that a function returns, with `()` spelled out.
pub fn result_type(output: &ReturnType) -> TokenStream {
    match output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) => ty.to_token_stream(),
    }
}
