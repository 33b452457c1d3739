//! Runs the body of a test inside `observer::run`.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

#[proc_macro_attribute]
pub fn observed(_: TokenStream, item: TokenStream) -> TokenStream {
    let mut tokens = Vec::from_iter(item);
    let mut closure: TokenStream = "||".parse().unwrap();
    closure.extend(tokens.pop());
    let mut call: TokenStream = "observer::run".parse().unwrap();
    call.extend([TokenTree::from(Group::new(Delimiter::Parenthesis, closure))]);
    tokens.into_iter().chain([Group::new(Delimiter::Brace, call).into()]).collect()
}
