//! `tensor!`: checks a statement of index notation, and binds its names to Rust's.

use std::ops::Range;

use overdub_notation::{Kind, Mistake, Reducer, Role, Statement};
use proc_macro2::{Delimiter, Ident, Spacing, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};

use crate::tokens::{local, private};

/// The statement as text, and the token at each stretch of it.
#[derive(Default)]
struct Text {
    text: String,
    tokens: Vec<(Range<usize>, TokenTree)>,
    /// Whether the next token follows without a space.
    is_tight: bool,
}

impl Text {
    fn push(&mut self, spelling: &str, token: &TokenTree, [tight_before, tight_after]: [bool; 2]) {
        if !(self.is_tight || tight_before || self.text.is_empty()) {
            self.text.push(' ');
        }
        self.tokens.push((self.text.len()..self.text.len() + spelling.len(), token.clone()));
        self.text.push_str(spelling);
        self.is_tight = tight_after;
    }

    fn extend(&mut self, tokens: TokenStream) {
        for token in tokens {
            match &token {
                TokenTree::Group(group) => {
                    let is_single = group.stream().into_iter().count() == 1;
                    let (open, close) = match group.delimiter() {
                        // What `macro_rules!` passed as one expression stays one.
                        Delimiter::None if is_single => ("", ""),
                        Delimiter::Parenthesis | Delimiter::None => ("(", ")"),
                        Delimiter::Bracket => ("[", "]"),
                        Delimiter::Brace => ("{", "}"),
                    };
                    let follows_name = self.text.ends_with(|last: char| last.is_alphanumeric() || last == '_');
                    (!open.is_empty())
                        .then(|| self.push(open, &token, [follows_name && !self.text.ends_with(" in"), true]));
                    self.extend(group.stream());
                    (!close.is_empty()).then(|| self.push(close, &token, [true, false]));
                }
                TokenTree::Punct(punct) => {
                    let (mark, is_joint) = (punct.as_char(), punct.spacing() == Spacing::Joint);
                    let tight_after = is_joint || matches!(mark, '.' | '$' | ':');
                    self.push(&mark.to_string(), &token, [matches!(mark, ',' | '.' | ':'), tight_after]);
                }
                _ => self.push(token.to_string().trim_start_matches("r#"), &token, [false; 2]),
            }
        }
    }

    fn tokens_in(&self, span: &Range<usize>) -> TokenStream {
        let inside = self.tokens.iter().filter(|(own, _)| own.start < span.end && span.start < own.end);
        inside.map(|(_, token)| token.clone()).collect()
    }

    fn error(&self, Mistake { message, help, span }: Mistake) -> syn::Error {
        let message = help.map_or(message.clone(), |help| format!("{message}\n= help: {help}"));
        syn::Error::new_spanned(self.tokens_in(&span), message)
    }
}

pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let mut text = Text::default();
    text.extend(input);
    let statement = Statement::parse(&text.text).map_err(|mistake| text.error(mistake))?;
    let (private, element, binder) = (private(), local("element"), local("binder"));

    // Whatever must have the result's type is tied to it, so that rustc infers that type and checks it.
    let (mut tied, mut fixed, mut pending) = (Vec::from_iter(statement.target), Vec::new(), vec![statement.right]);
    while let Some(expr) = pending.pop().map(|id| &statement.exprs[id]) {
        let mut fix = |name| fixed.push(Ident::new(name, Span::call_site()));
        match expr.kind {
            Kind::Element(operand) | Kind::Call(operand) => tied.push(operand),
            Kind::Cast(name) => fix(name),
            Kind::Reduce(Reducer::ArgMin | Reducer::ArgMax) => fix("usize"),
            _ if expr.is_comparison() || matches!(expr.kind, Kind::Bool(_)) => fix("bool"),
            _ => pending.extend(expr.args_of_its_type()),
        }
    }
    let mut finish = quote!(#private::tensor::define(#binder, #element));
    let mut bindings = Vec::new();
    for (id, operand) in statement.operands.iter().enumerate() {
        let (name, path) = (&operand.name, text.tokens_in(&operand.span));
        let span = path.clone().into_iter().next().map_or_else(Span::call_site, |token| token.span());
        let ty = if tied.contains(&id) { quote!(#element) } else { quote!(::core::marker::PhantomData) };
        match operand.role {
            _ if statement.target == Some(id) => {
                finish = quote_spanned!(span=> #private::tensor::assign(#binder, #ty, #path.__overdub_target()));
            }
            Role::Array(_) => bindings
                .push(quote_spanned!(span=> #private::tensor::array(#binder, #name, #ty, #path.__overdub_lazy()))),
            Role::Size => bindings.push(quote_spanned!(span=> #binder.size(#name, #path))),
            Role::Function(_) => {
                bindings.push(quote_spanned!(span=> #private::tensor::function(#binder, #name, #ty, &#path)))
            }
        }
    }
    let (text, notation) = (&text.text, Ident::new("__OVERDUB_NOTATION", Span::mixed_site()));
    Ok(quote!({
        #[allow(unused_imports)]
        use #private::tensor::{BorrowedOperand as _, BorrowedTarget as _};
        static #notation: #private::tensor::Checked = #private::tensor::Checked::new(#text);
        let #element = ::core::marker::PhantomData;
        #(let _: ::core::marker::PhantomData<::core::primitive::#fixed> = #element;)*
        let #binder = #notation.bind();
        #(let #binder = #bindings;)*
        #finish
    }))
}
