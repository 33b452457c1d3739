//! The arguments of a format string.

use proc_macro2::{Ident, Span};
use syn::ext::IdentExt;
use syn::{Expr, ExprLit, Lit, LitStr};

use crate::tokens::unwrapped;

pub struct Formatted {
    pub format: LitStr,
    /// With those that the string captures made explicit.
    pub arguments: Vec<(Option<Ident>, Expr)>,
}

impl Formatted {
    /// The error says what can't be read.
    pub fn new(inputs: &[Expr]) -> Result<Formatted, &'static str> {
        let format = match inputs.first().map(unwrapped) {
            None => LitStr::new("", Span::call_site()),
            Some(Expr::Lit(ExprLit { lit: Lit::Str(format), .. })) => format.clone(),
            Some(_) => return Err("a computed format string"),
        };
        let named = |input: &Expr| match input {
            Expr::Assign(assign) if let Expr::Path(name) = unwrapped(&assign.left) => {
                (name.path.get_ident().cloned(), (*assign.right).clone())
            }
            _ => (None, input.clone()),
        };
        let mut arguments: Vec<_> = inputs.iter().skip(1).map(named).collect();
        for name in names(&format.value()).ok_or("this format string")? {
            if !arguments.iter().any(|(given, _)| given.as_ref().is_some_and(|given| given.unraw() == name)) {
                let spelling = if name == "self" { name.to_owned() } else { format!("r#{name}") };
                let mut captured =
                    syn::parse::Parser::parse_str(Ident::parse_any, &spelling).map_err(|_| "this format string")?;
                captured.set_span(format.span());
                arguments.push((Some(captured.clone()), syn::parse_quote!(#captured)));
            }
        }
        Ok(Formatted { format, arguments })
    }
}

/// The names that `format` refers to. `None` if it is malformed, or prints an address, which a copy wouldn't keep.
fn names(mut format: &str) -> Option<Vec<&str>> {
    let mut names = Vec::new();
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
        for before_dollar in spec.rsplit('$').skip(1) {
            let word = before_dollar.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()?;
            // A leading zero is the flag.
            names.push(word.trim_start_matches('0'));
        }
        names.push(argument.trim());
    }
    names.retain(|name| name.starts_with(|c: char| !c.is_ascii_digit()));
    Some(names)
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
