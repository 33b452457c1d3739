//! The probes, variables and loops that are known at a point of the body.

use std::collections::BTreeSet;

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Lifetime, Pat};

use super::{Reflected, Refusal};
use crate::surroundings::Surroundings;
use crate::tokens::{local, position, private};

/// An expression, as code for the witness and as a node of the syntax tree.
pub struct Part {
    pub witness: TokenStream,
    pub node: TokenStream,
}

#[derive(Default)]
pub struct Loop {
    pub label: Option<Lifetime>,
    /// The variables that the body may assign.
    pub assigned: BTreeSet<usize>,
    pub has_break: bool,
    /// Whether the body may jump to somewhere outside the loop.
    pub has_escape: bool,
}

pub struct Reflector<'a> {
    pub surroundings: &'a Surroundings,
    /// How many expressions enclose the current one.
    pub depth: usize,
    slot_count: usize,
    /// The `syntax::Variable` of each binding so far.
    pub variables: Vec<TokenStream>,
    /// Statements that tell the witness more than a type.
    pub records: Vec<TokenStream>,
    /// The names in scope, each with its variable.
    pub scope: Vec<(Ident, usize)>,
    pub loops: Vec<Loop>,
}

pub fn slot_name(slot: usize) -> Ident {
    local(&format!("slot{slot}"))
}

/// A name with the hygiene of `name`, which rustc therefore resolves to the same binding.
fn marker(name: &Ident) -> Ident {
    Ident::new(&format!("__overdub_binding_{}", name.unraw()), name.span())
}

impl<'a> Reflector<'a> {
    pub fn new(surroundings: &'a Surroundings) -> Self {
        let (variables, records, scope, loops) = Default::default();
        Reflector { surroundings, depth: 0, slot_count: 0, variables, records, scope, loops }
    }

    pub fn slot(&mut self) -> usize {
        self.slot_count += 1;
        self.slot_count - 1
    }

    pub fn slot_names(&self) -> Vec<Ident> {
        (0..self.slot_count).map(slot_name).collect()
    }

    /// A new slot, and `value` wrapped so that the slot gets its type.
    pub fn probe(&mut self, value: TokenStream) -> (usize, TokenStream) {
        let (private, slot) = (private(), self.slot());
        let name = slot_name(slot);
        (slot, quote!(#private::probe(#name, #value)))
    }

    /// Brings the variable of `pattern` into scope. Returns it as an `Option`, and the statements that probe it.
    pub fn bind(&mut self, pattern: &Pat) -> Reflected<(TokenStream, TokenStream)> {
        let name = match pattern {
            Pat::Wild(_) => return Ok((quote!(None), TokenStream::new())),
            Pat::Type(typed) => return self.bind(&typed.pat),
            Pat::Paren(inner) => return self.bind(&inner.pat),
            Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => &binding.ident,
            _ => {
                return Err(Refusal::new(
                    pattern,
                    "this pattern",
                    "bind each value to a plain name, with a `let` of its own",
                ))
            }
        };
        let (private, slot, variable) = (private(), self.slot(), self.variables.len());
        let (slot_name, marker, span) = (slot_name(slot), marker(name), position(name));
        self.variables.push(quote!(Variable { slot: #slot, span: #span }));
        self.scope.push((name.unraw(), variable));
        Ok((
            quote!(Some(#variable)),
            quote!(#private::peek(#slot_name, &#name); let #marker = #private::Binding::<#variable>;),
        ))
    }

    /// The variables in scope that are spelled `name`.
    pub fn candidates(&self, name: &Ident) -> Vec<usize> {
        let name = name.unraw();
        self.scope.iter().filter(|binding| binding.0 == name).map(|binding| binding.1).collect()
    }

    /// The use of a variable, if `name` is one. Where several have its spelling, rustc says which, hygiene and all.
    pub fn variable(&mut self, name: &Ident) -> Option<Part> {
        Some(match self.candidates(name)[..] {
            [] => return None,
            [variable] => Part { witness: quote!(#name), node: quote!(Variable(#variable)) },
            _ => {
                let (marker, witness, private) = (marker(name), local("witness"), private());
                let (slot, probe) = self.probe(quote!(#marker));
                let slot_name = slot_name(slot);
                self.records.push(quote!(#witness.binding(#slot, #slot_name);));
                Part { witness: quote!((*#private::beside(#probe, &mut #name))), node: quote!(Shadowed(#slot)) }
            }
        })
    }
}
