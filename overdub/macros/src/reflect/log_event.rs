//! The event macros of `log` and `tracing`. A thunk invokes the user's macro again, on values that were computed.

use proc_macro2::{TokenStream, TokenTree};
use quote::{quote, ToTokens};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Expr, Ident, LitStr, Macro, Token};

use super::invocation::{operand_name, Operands};
use super::scope::{Part, Reflector};
use super::{Reflected, Refusal};
use crate::tokens::{local, rewrite, unwrapped};

/// What comes before the message.
enum Prefix {
    /// `target: ".."` or a level.
    Fixed(TokenStream),
    /// A field: its name and sigil, and its value.
    Field(TokenStream, Box<Expr>),
}

fn parse(input: ParseStream<'_>, mut needs_level: bool) -> syn::Result<(Vec<Prefix>, Vec<Expr>)> {
    let mut prefixes = Vec::new();
    let is_at_message = || input.peek(LitStr) && !input.peek2(Token![=]);
    while !input.is_empty() && !is_at_message() {
        let sigil =
            || if input.peek(Token![%]) || input.peek(Token![?]) { input.parse::<TokenTree>().ok() } else { None };
        prefixes.push(if input.peek(Ident::peek_any) && input.peek2(Token![:]) && !input.peek2(Token![::]) {
            let (key, colon, value) =
                (input.call(Ident::parse_any)?, input.parse::<Token![:]>()?, input.parse::<Expr>()?);
            Prefix::Fixed(quote!(#key #colon #value))
        } else if std::mem::take(&mut needs_level) {
            Prefix::Fixed(input.parse::<Expr>()?.into_token_stream())
        } else {
            let leading = sigil();
            let name = match input.peek(LitStr) {
                true => input.parse::<LitStr>()?.into_token_stream(),
                false => Punctuated::<Ident, Token![.]>::parse_separated_nonempty_with(input, Ident::parse_any)?
                    .into_token_stream(),
            };
            match input.parse::<Option<Token![=]>>()?.map(|_| sigil()) {
                Some(sigil) => Prefix::Field(quote!(#name = #sigil), input.parse()?),
                None => Prefix::Field(quote!(#name = #leading), syn::parse2(name)?),
            }
        });
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok((prefixes, Punctuated::<Expr, Token![,]>::parse_terminated(input)?.into_iter().collect()))
}

/// Whether evaluating `expr` can neither fail nor be noticed.
fn is_trivial(expr: &Expr) -> bool {
    match unwrapped(expr) {
        Expr::Path(_) | Expr::Lit(_) => true,
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Assign(syn::ExprAssign { right: inner, .. })
        | Expr::Reference(syn::ExprReference { expr: inner, .. })
        | Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr: inner, .. }) => is_trivial(inner),
        _ => false,
    }
}

impl Reflector<'_> {
    /// `None` if the macro at `path` is not known to be an event.
    pub fn log_event(&mut self, invocation: &Macro, path: &str) -> Option<Reflected<Part>> {
        let (source, name) = match path.trim_start_matches("::").split_once("::") {
            Some(parts) => parts,
            None => (self.surroundings.imports_from(path)?, path),
        };
        let is_event = matches!(source, "log" | "tracing")
            && matches!(name, "error" | "warn" | "info" | "debug" | "trace" | "log" | "event");
        let name = format!("{source}::{name}!");
        is_event.then(|| self.event(invocation, &name))
    }

    fn event(&mut self, invocation: &Macro, name: &str) -> Reflected<Part> {
        let refusal = || {
            Refusal::new(
                invocation,
                "this form of event",
                "use a fixed target and level, plain fields and a literal message",
            )
        };
        let needs_level = name.ends_with("::log!") || name.ends_with("::event!");
        let (prefixes, inputs) =
            invocation.parse_body_with(|input: ParseStream<'_>| parse(input, needs_level)).map_err(|_| refusal())?;
        let (mut operands, mut is_lazy) = (Operands::default(), !inputs.iter().all(is_trivial));
        let (mut witnesses, mut arguments) = (Vec::new(), Vec::new());
        for prefix in prefixes {
            arguments.push(match prefix {
                Prefix::Fixed(tokens) => self
                    .mentions_no_variable(
                        tokens.clone().into_iter().skip(usize::from(!needs_level)).collect::<TokenStream>(),
                    )
                    .then_some(tokens)
                    .ok_or_else(refusal)?,
                Prefix::Field(name, value) => {
                    let [witness, shown] = self.operand(&value, &mut operands)?;
                    is_lazy |= !is_trivial(&value);
                    witnesses.push(quote!(let _ = &#witness;));
                    quote!(#name #shown)
                }
            });
        }
        if !inputs.is_empty() {
            let format = self.formatted(invocation, &inputs, &mut operands)?;
            let Operands { in_witness, in_thunk, .. } = &operands;
            witnesses.push(quote!(let _ = ::core::format_args!(#format, #(#in_witness),*);));
            arguments.push(quote!(#format #(, #in_thunk)*));
        }
        let (read, call) = (operands.read(), local("call"));
        let event = Macro { tokens: quote!(#(#arguments),*), ..invocation.clone() };
        let site = self.thunk(operands.slots(), quote!(#read #event; ::core::option::Option::Some(())));
        // The macro evaluates its arguments only if the event is on. So a copy whose arguments return tells that.
        let is_enabled = is_lazy.then(|| {
            let takes = super::call::takes(&operands.slots());
            let question = rewrite(event.to_token_stream(), &|token, _| {
                let place = (0..takes.len())
                    .find(|&place| matches!(token, TokenTree::Ident(name) if *name == operand_name(place)))?;
                let take = &takes[place];
                Some((quote!(({ if true { return #call.answer(true); } #take })), 0))
            });
            self.thunk(operands.slots(), quote!(#question; #call.answer(false)))
        });
        Ok(Part::new(quote!(({ #(#witnesses)* })), operands.kind(name, quote!(Output), site, is_enabled)))
    }
}
