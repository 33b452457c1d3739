//! Patterns.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, ToTokens};
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprPath, Pat, PatIdent, RangeLimits, UnOp};

use super::expr::{member_name, number, optional, variant_name};
use super::scope::{in_witness, marker, slot_name, spelling, Reflector, Variable};
use super::{Reflected, Refusal};
use crate::crate_text::declarations;
use crate::tokens::{private, unwrapped};

/// The statements that probe what patterns have bound. They go where those variables are in scope.
#[derive(Default)]
pub struct Probes {
    pub variables: TokenStream,
    /// These hold closures, so they may be written only once.
    pub constants: TokenStream,
}

impl Probes {
    pub fn all(&self) -> TokenStream {
        let Probes { variables, constants } = self;
        quote!(#variables #constants)
    }

    pub fn extend(&mut self, other: Probes) {
        self.variables.extend(other.variables);
        self.constants.extend(other.constants);
    }
}

pub struct Bound {
    pub witness: TokenStream,
    /// A `syntax::Pattern`.
    pub node: TokenStream,
    pub probes: Probes,
}

struct Binder<'r, 'a> {
    reflector: &'r mut Reflector<'a>,
    is_refutable: bool,
    probes: Probes,
    bound: Vec<usize>,
    /// The variables of an earlier alternative, which this one binds too.
    repeated: Vec<usize>,
}

impl Reflector<'_> {
    /// Brings the variables of `pattern` into scope.
    pub fn bind(&mut self, pattern: &Pat, is_refutable: bool) -> Reflected<Bound> {
        struct Renamer;
        impl VisitMut for Renamer {
            fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
                binding.ident = in_witness(&binding.ident);
            }
        }
        let (probes, bound, repeated) = Default::default();
        let mut binder = Binder { reflector: self, is_refutable, probes, bound, repeated };
        let (node, mut witness) = (binder.pattern(pattern)?, pattern.clone());
        let Binder { probes, bound, .. } = binder;
        self.scope.extend(bound);
        Renamer.visit_pat_mut(&mut witness);
        Ok(Bound { witness: witness.into_token_stream(), node, probes })
    }
}

/// Whether a path in a pattern is spelled as a variant is. Those are found by name, since a generic one has no value.
fn is_variant(path: &syn::Path) -> bool {
    let name = path.segments.last().map(|last| spelling(&last.ident)).unwrap_or_default();
    name.starts_with(char::is_uppercase)
        && (name.contains(char::is_lowercase) || name.len() == 1)
        && !declarations(|all| all.declares("const", &name))
}

impl Binder<'_, '_> {
    fn pattern(&mut self, pattern: &Pat) -> Reflected<TokenStream> {
        let refusal = || Refusal::new(pattern, "this pattern", "match on a name, and test it in a guard");
        let variant = match pattern {
            Pat::Wild(_) => quote!(Wild),
            Pat::Type(syn::PatType { pat, .. }) | Pat::Paren(syn::PatParen { pat, .. }) => return self.pattern(pat),
            Pat::Ident(binding) => self.name(binding)?,
            Pat::Reference(reference) => self.pattern(&reference.pat).map(|inner| quote!(Deref(#inner)))?,
            Pat::Lit(literal) => self.bound(&Expr::Lit(literal.clone())).map(|bound| quote!(Equal(#bound)))?,
            Pat::Path(path) => self.path(path)?,
            Pat::Range(range) => {
                let mut end =
                    |end: &Option<Box<Expr>>| end.as_ref().map(|end| self.bound(end)).transpose().map(optional);
                let (start, end, is_closed) =
                    (end(&range.start)?, end(&range.end)?, matches!(range.limits, RangeLimits::Closed(_)));
                quote!(Range(#start, #end, #is_closed))
            }
            Pat::Tuple(tuple) => self
                .around_rest(tuple.elems.iter())
                .map(|(before, _, after)| quote!(Positional("", #before, #after)))?,
            Pat::TupleStruct(tuple) => {
                let ((before, _, after), name) = (self.around_rest(tuple.elems.iter())?, variant_name(&tuple.path));
                quote!(Positional(#name, #before, #after))
            }
            Pat::Slice(slice) => self
                .around_rest(slice.elems.iter())
                .map(|(before, rest, after)| quote!(Slice(#before, #rest, #after)))?,
            Pat::Rest(_) => quote!(Wild),
            Pat::Struct(record) if record.fields.iter().all(|field| field.attrs.is_empty()) => {
                let patterns =
                    record.fields.iter().map(|field| self.pattern(&field.pat)).collect::<Reflected<Vec<_>>>()?;
                let (name, fields) =
                    (variant_name(&record.path), record.fields.iter().map(|field| member_name(&field.member)));
                quote!(Fields(#name, &[#((#fields, #patterns)),*]))
            }
            Pat::Or(alternatives) => {
                let (outer_repeated, outer_bound, mut cases) = (self.repeated.len(), self.bound.len(), Vec::new());
                for case in &alternatives.cases {
                    cases.push(self.pattern(case)?);
                    self.repeated.extend(&self.bound[outer_bound..]);
                }
                self.repeated.truncate(outer_repeated);
                quote!(Or(&[#(#cases),*]))
            }
            _ => return Err(refusal()),
        };
        Ok(quote!(&Pat::#variant))
    }

    /// The patterns before any `..`, the pattern of the rest, and those after it.
    fn around_rest<'p>(
        &mut self,
        patterns: impl Iterator<Item = &'p Pat>,
    ) -> Reflected<(TokenStream, TokenStream, TokenStream)> {
        let (mut before, mut rest, mut after) = (Vec::new(), None, Vec::new());
        for pattern in patterns {
            let inner =
                if let Pat::Ident(PatIdent { subpat: Some((_, inner)), .. }) = pattern { inner } else { pattern };
            let node = self.pattern(pattern)?;
            match (inner, &rest) {
                (Pat::Rest(_), _) => rest = Some(node),
                (_, None) => before.push(node),
                (_, Some(_)) => after.push(node),
            }
        }
        Ok((quote!(&[#(#before),*]), optional(rest), quote!(&[#(#after),*])))
    }

    fn path(&mut self, path: &ExprPath) -> Reflected<TokenStream> {
        if is_variant(&path.path) {
            let name = variant_name(&path.path);
            return Ok(quote!(Unit(#name)));
        }
        self.bound(&Expr::Path(path.clone())).map(|bound| quote!(Equal(#bound)))
    }

    fn name(&mut self, binding: &PatIdent) -> Reflected<TokenStream> {
        let PatIdent { by_ref, mutability, ident, subpat, .. } = binding;
        let may_be_constant = self.is_refutable && by_ref.is_none() && mutability.is_none() && subpat.is_none();
        if may_be_constant && spelling(ident).starts_with(char::is_uppercase) {
            return self.path(&syn::parse_quote!(#ident));
        }
        let variable = self.variable(ident, mutability.is_some() && by_ref.is_none());
        if may_be_constant {
            let slot = self.constant(ident);
            return Ok(quote!(Name(#variable, #slot)));
        }
        let mode = optional(by_ref.map(|_| mutability.is_some().to_token_stream()));
        let inner = optional(subpat.as_ref().map(|(_, inner)| self.pattern(inner)).transpose()?);
        Ok(quote!(Binding(#variable, #mode, #inner)))
    }

    fn variable(&mut self, ident: &Ident, is_mutable: bool) -> usize {
        let (name, variables) = (spelling(ident), &self.reflector.variables);
        if let Some(&variable) = self.repeated.iter().find(|&&variable| variables[variable].name == name) {
            return variable;
        }
        let (variable, slot, private) = (variables.len(), self.reflector.slot(), private());
        self.reflector.variables.push(Variable { name, slot, is_mutable, is_closure: false });
        self.bound.push(variable);
        let (slot, marker, ident) = (slot_name(slot), marker(ident), in_witness(ident));
        self.probes
            .variables
            .extend(quote!(#private::peek(#slot, &#ident); let #marker = #private::Binding::<#variable>;));
        variable
    }

    fn constant(&mut self, expr: impl ToTokens) -> usize {
        let part = self.reflector.constant(expr);
        let witness = &part.witness;
        self.probes.constants.extend(quote!(let _ = #witness;));
        part.typed_slot()
    }

    /// A `syntax::Bound`.
    fn bound(&mut self, expr: &Expr) -> Reflected<TokenStream> {
        let value = match unwrapped(expr) {
            Expr::Lit(literal) => number(&literal.lit, false)?,
            Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr, .. }) if let Expr::Lit(literal) = unwrapped(expr) => {
                number(&literal.lit, true)?
            }
            _ => None,
        };
        Ok(value.map(|value| quote!(Bound::Literal(#value))).unwrap_or_else(|| {
            let slot = self.constant(expr);
            quote!(Bound::Constant(#slot))
        }))
    }
}
