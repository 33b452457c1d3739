//! The probes, variables and jump targets that are known at a point of the body.

use std::collections::BTreeSet;

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::Lifetime;

use super::expr::optional;
use crate::surroundings::Surroundings;
use crate::tokens::{local, private};

/// An expression, as code for the witness and as a node of the syntax tree.
#[derive(Default)]
pub struct Part {
    pub witness: TokenStream,
    /// A variant of `Kind`.
    pub kind: TokenStream,
    pub span: TokenStream,
    /// The slot of its type, if it has one yet.
    pub slot: Option<usize>,
    pub is_place: bool,
}

impl Part {
    pub fn new(witness: TokenStream, kind: TokenStream) -> Part {
        Part { witness, kind, ..Part::default() }
    }

    pub fn place(witness: TokenStream, kind: TokenStream) -> Part {
        Part { is_place: true, ..Part::new(witness, kind) }
    }

    pub fn node(&self) -> TokenStream {
        let (Part { span, kind, .. }, slot) = (self, optional(self.slot.map(|slot| quote!(#slot))));
        quote!(&Expr(#span, #slot, Kind::#kind))
    }

    pub fn typed_slot(&self) -> usize {
        self.slot.expect("the part was probed")
    }
}

pub struct Variable {
    pub name: String,
    pub slot: usize,
    pub is_mutable: bool,
    pub is_closure: bool,
}

pub enum TargetKind {
    Loop(Option<Lifetime>),
    Block(Lifetime),
    /// A function or closure, with the slot of its result once that is needed.
    Body(Option<usize>),
}

pub struct Target {
    pub id: usize,
    pub kind: TargetKind,
    /// The variables that are used inside.
    pub uses: BTreeSet<usize>,
}

pub struct Reflector<'a> {
    pub surroundings: &'a Surroundings,
    pub is_generic: bool,
    /// How many expressions enclose the current one.
    pub depth: usize,
    /// For each slot, whether it may be the type of a value.
    slots: Vec<bool>,
    /// The count of sites and targets so far.
    numbered: usize,
    pub variables: Vec<Variable>,
    /// The variables in scope.
    pub scope: Vec<usize>,
    pub targets: Vec<Target>,
    /// The methods that have a decoy, each with its count of arguments.
    pub decoys: BTreeSet<(Ident, usize)>,
    /// The slots of the literals without a suffix.
    pub open_literals: Vec<usize>,
    /// Statements that probe further, once the body's types are known.
    pub late_probes: Vec<TokenStream>,
    /// Statements that tell the witness more than a type.
    pub records: Vec<TokenStream>,
}

pub fn slot_name(slot: usize) -> Ident {
    local(&format!("slot{slot}"))
}

pub fn gate_name(slot: usize) -> Ident {
    local(&format!("gate{slot}"))
}

pub fn spelling(name: &Ident) -> String {
    name.unraw().to_string()
}

/// A name with the hygiene of `name`, which rustc therefore resolves to the same binding.
pub fn marker(name: &Ident) -> Ident {
    Ident::new(&format!("__overdub_binding_{}", name.unraw()), name.span())
}

/// What the witness calls a variable. It has no `self`.
pub fn in_witness(name: &Ident) -> Ident {
    if name == "self" {
        Ident::new("__overdub_self", name.span())
    } else {
        name.clone()
    }
}

impl<'a> Reflector<'a> {
    pub fn new(surroundings: &'a Surroundings) -> Self {
        let (slots, variables, scope, targets, decoys, open_literals, late_probes, records) = Default::default();
        let (is_generic, depth, numbered) = (false, 0, 0);
        Reflector {
            surroundings,
            is_generic,
            depth,
            slots,
            numbered,
            variables,
            scope,
            targets,
            decoys,
            open_literals,
            late_probes,
            records,
        }
    }

    pub fn slot(&mut self) -> usize {
        self.slots.push(true);
        self.slots.len() - 1
    }

    /// A slot for something that is no value of the function.
    pub fn opaque_slot(&mut self) -> usize {
        self.slots.push(false);
        self.slots.len() - 1
    }

    /// The number of a new site or target.
    pub fn number(&mut self) -> usize {
        self.numbered += 1;
        self.numbered - 1
    }

    pub fn open_function(&mut self, result_slot: usize) {
        self.open(TargetKind::Body(Some(result_slot)));
    }

    pub fn open(&mut self, kind: TargetKind) {
        let id = self.number();
        self.targets.push(Target { id, kind, uses: BTreeSet::new() });
    }

    pub fn close(&mut self) -> Target {
        self.targets.pop().expect("a target was opened")
    }

    /// `part` with a slot for its type.
    pub fn probe(&mut self, part: Part) -> Part {
        if part.slot.is_some() {
            return part;
        }
        let (private, slot, witness) = (private(), self.slot(), &part.witness);
        let name = slot_name(slot);
        let witness = match part.is_place {
            true => quote!((*#private::look(#name, &raw const #witness))),
            false => quote!(#private::probe(#name, #witness)),
        };
        Part { witness, slot: Some(slot), ..part }
    }

    /// In a generic function, records whether the type in `slot` is a type parameter.
    pub fn record_nature(&mut self, slot: usize) {
        if self.is_generic {
            let (witness, name) = (local("witness"), slot_name(slot));
            self.records.push(quote!(#witness.nature(#slot, (&&&#name).__overdub_nature());));
        }
    }

    /// The variables in scope that are spelled `name`.
    pub fn candidates(&self, name: &Ident) -> Vec<usize> {
        let name = spelling(name);
        self.scope.iter().copied().filter(|&variable| self.variables[variable].name == name).collect()
    }

    /// The use of a variable, if `name` is one. Where several have its spelling, rustc says which, hygiene and all.
    pub fn variable(&mut self, name: &Ident) -> Option<Part> {
        let (candidates, witness) = (self.candidates(name), in_witness(name));
        self.targets.iter_mut().for_each(|target| target.uses.extend(&candidates));
        Some(match candidates[..] {
            [] => return None,
            [variable] => Part {
                slot: Some(self.variables[variable].slot),
                ..Part::place(quote!(#witness), quote!(Variable(#variable)))
            },
            _ => {
                let (marker, recorder, private, slot) = (marker(name), local("witness"), private(), self.opaque_slot());
                let name = slot_name(slot);
                self.records.push(quote!(#recorder.binding(#slot, #name);));
                Part::place(
                    quote!((*#private::beside(#private::probe(#name, #marker), &#witness))),
                    quote!(Shadowed(#slot)),
                )
            }
        })
    }

    /// The statements that run the dead `body` past rustc, and hand what it found to the witness.
    pub fn describe(&self, body: TokenStream) -> TokenStream {
        let (private, witness) = (private(), local("witness"));
        let names: Vec<_> = (0..self.slots.len()).map(slot_name).collect();
        let types = self.slots.iter().zip(&names).enumerate().map(|(slot, (&is_value, name))| {
            let gate = gate_name(slot);
            match is_value {
                true => quote!(let #gate = (&#name).__overdub_gate(); #gate.record(#witness);),
                false => quote!(#witness.opaque(#name);),
            }
        });
        let (decoys, late_probes, records) = (self.decoy_traits(), &self.late_probes, &self.records);
        let literals = self.open_literals.iter().map(|&slot| slot_name(slot));
        quote! {
            use #private::gates::*;
            #decoys
            #(let #names = #private::slot();)*
            #body
            #(#literals.__overdub_fall_back();)*
            let _ = || { #private::dead(); #(#late_probes)* };
            #(#types)*
            #(#records)*
        }
    }
}
