//! Expansions say `::overdub`. This mends them for a crate that has renamed that dependency.

use std::path::Path;
use std::sync::LazyLock;

use proc_macro2::{Group, Ident, Spacing, TokenStream, TokenTree};

use crate::tokens::compiler_arguments;

/// What the crate being compiled calls overdub. Cargo passes that as `--extern name=folder/liboverdub-hash.rlib`.
pub fn crate_name() -> &'static str {
    static NAME: LazyLock<&str> = LazyLock::new(|| {
        let externs = compiler_arguments().windows(2).filter(|pair| pair[0] == "--extern");
        let is_overdub = |path: &str| {
            let stem = Path::new(path).file_stem().and_then(|stem| stem.to_str());
            stem.is_some_and(|stem| stem.split('-').next() == Some("liboverdub"))
        };
        let names = externs.filter_map(|pair| pair[1].split_once('=')).filter(|(_, path)| is_overdub(path));
        names.map(|(name, _)| name).min_by_key(|&name| name != "overdub").unwrap_or("overdub")
    });
    &NAME
}

/// `tokens`, with the crate's own name in each path that starts with `::overdub`.
pub fn with_crate_name(tokens: TokenStream) -> TokenStream {
    if crate_name() == "overdub" {
        return tokens;
    }
    let mut done = Vec::new();
    for token in tokens {
        done.push(match token {
            TokenTree::Ident(ident) if ident == "overdub" && ends_at_the_root(&done) => {
                Ident::new(crate_name(), ident.span()).into()
            }
            TokenTree::Group(group) => {
                let mut copy = Group::new(group.delimiter(), with_crate_name(group.stream()));
                copy.set_span(group.span());
                copy.into()
            }
            other => other,
        });
    }
    done.into_iter().collect()
}

/// Whether `tokens` end with a `::` that starts a path.
fn ends_at_the_root(tokens: &[TokenTree]) -> bool {
    let [before @ .., TokenTree::Punct(first), TokenTree::Punct(second)] = tokens else { return false };
    let is_segment = |token: &TokenTree| match token {
        TokenTree::Ident(ident) => syn::parse2::<syn::Path>(token.clone().into()).is_ok() || ident == "$crate",
        _ => false,
    };
    // The name of a lifetime is no segment, as in `&'a ::overdub::Call`.
    let follows_segment = match before {
        [.., TokenTree::Punct(mark), _] if mark.as_char() == '\'' => false,
        _ => before.last().is_some_and(is_segment),
    };
    (first.as_char(), first.spacing(), second.as_char()) == (':', Spacing::Joint, ':') && !follows_segment
}
