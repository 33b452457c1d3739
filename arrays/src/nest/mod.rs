//! A loop nest: what is left of arrays after fusion. Its terms are scalars that depend on loop variables.

mod emit;
mod kernel;
mod levels;
mod print;
mod reduction;

use std::collections::HashMap;

use overdub_ir::{Literal, Scalar};
use smallvec::SmallVec;

pub use self::emit::Applier;
pub use self::kernel::{Call, Kernel};
pub use self::levels::Levels;
pub use self::reduction::{combine, identity};
use crate::graph::{Function, Located};
use crate::{Affine, Reducer};

/// A loop's counter, which runs from zero.
pub type Var = usize;
pub type TermId = usize;
pub type AffineId = usize;

/// An element of a buffer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Access {
    pub buffer: usize,
    pub address: AffineId,
    /// Indices that are added to the address, each with its stride.
    pub computed: Vec<(TermId, AffineId)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Term {
    Const(Literal),
    Argument(usize),
    Position(AffineId),
    /// After the [`Term::Row`] that fills the buffer, if one does.
    Load(Access, Option<TermId>),
    /// A function with effects has one more argument, the element's position, which keeps the call inside its loops.
    Apply(Function, Vec<TermId>, Option<Located>),
    Reduce(Reduction),
    /// Fills a buffer that each thread has for itself with `value`, for each `var`.
    Row {
        var: Var,
        value: TermId,
        buffer: usize,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub reducer: Reducer,
    /// Outermost first.
    pub vars: Vec<Var>,
    pub value: TermId,
    /// What an `argmin` or `argmax` gives. It starts at zero and rises.
    pub position: Option<TermId>,
    /// Whether vector lanes take different terms, and not different results.
    pub is_along: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Store {
    pub access: Access,
    pub value: TermId,
    pub accumulates: bool,
}

/// All of a nest but its numbers.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Body {
    /// The loops around the stores, outermost first.
    pub outer: Vec<Var>,
    /// For each variable, a second end of its loop. It cuts the last block of a reduction short.
    pub limits: Vec<Option<AffineId>>,
    /// Each comes after those that it uses.
    pub terms: Vec<(Term, Scalar)>,
    pub stores: Vec<Store>,
    /// Terms that are computed only to see whether they fail.
    pub checks: Vec<TermId>,
}

/// No loop of a nest is empty, so any term may be computed as soon as its variables have values.
#[derive(Clone, Default)]
pub struct Nest {
    pub body: Body,
    pub extents: Vec<usize>,
    pub affines: Vec<Affine>,
}

impl Access {
    fn terms(&self) -> impl Iterator<Item = TermId> + '_ {
        self.computed.iter().map(|index| index.0)
    }
}

impl Term {
    pub fn args(&self) -> SmallVec<[TermId; 3]> {
        match self {
            Term::Const(_) | Term::Argument(_) | Term::Position(_) => SmallVec::new(),
            Term::Load(access, row) => access.terms().chain(*row).collect(),
            Term::Apply(_, args, _) => args[..].into(),
            Term::Reduce(reduction) => [reduction.value].into_iter().chain(reduction.position).collect(),
            Term::Row { value, .. } => [*value].into_iter().collect(),
        }
    }

    /// The loops that the term runs itself.
    pub fn loops(&self) -> &[Var] {
        match self {
            Term::Reduce(reduction) => &reduction.vars,
            Term::Row { var, .. } => std::slice::from_ref(var),
            _ => &[],
        }
    }

    pub fn affine(&self) -> Option<AffineId> {
        match self {
            Term::Position(affine) | Term::Load(Access { address: affine, .. }, _) => Some(*affine),
            _ => None,
        }
    }
}

impl Body {
    /// The terms that a store or a check needs, in order.
    pub fn live(&self) -> Vec<TermId> {
        let mut is_live = vec![false; self.terms.len()];
        let stored = self.stores.iter().flat_map(|store| store.access.terms().chain([store.value]));
        stored.chain(self.checks.iter().copied()).for_each(|root| is_live[root] = true);
        for (id, (term, _)) in self.terms.iter().enumerate().rev() {
            if is_live[id] {
                term.args().into_iter().for_each(|arg| is_live[arg] = true);
            }
        }
        (0..self.terms.len()).filter(|&id| is_live[id]).collect()
    }

    pub fn loads(&self) -> impl Iterator<Item = (TermId, &Access)> {
        self.live().into_iter().filter_map(|id| match &self.terms[id].0 {
            Term::Load(access, _) => Some((id, access)),
            _ => None,
        })
    }

    pub fn has_effects(&self) -> bool {
        self.terms.iter().any(|(term, _)| matches!(term, Term::Apply(function, ..) if function.has_effects()))
    }
}

impl Nest {
    pub fn new_var(&mut self, extent: usize) -> Var {
        self.body.limits.push(None);
        self.extents.push(extent);
        self.extents.len() - 1
    }

    pub fn new_affine(&mut self, affine: Affine) -> AffineId {
        self.affines.push(affine.within(&self.extents));
        self.affines.len() - 1
    }

    pub fn new_access(&mut self, buffer: usize, address: Affine) -> Access {
        Access { buffer, address: self.new_affine(address), computed: Vec::new() }
    }

    /// The address that takes `vars` in row-major order.
    pub fn row_major(&self, vars: &[Var]) -> Affine {
        let shape: Vec<usize> = vars.iter().map(|&var| self.extents[var]).collect();
        Affine::row_major(&shape).substitute(|axis| Affine::variable(vars[axis]))
    }

    pub fn volume(&self, vars: impl IntoIterator<Item = Var>) -> f64 {
        crate::volume(vars.into_iter().map(|var| self.extents[var]))
    }

    /// Whether each pass of the outer loops writes elements of its own.
    pub fn writes_apart(&self) -> bool {
        self.body.stores.iter().all(|Store { access, .. }| {
            access.computed.is_empty()
                && self.affines[access.address].is_injective(self.body.outer.iter().copied(), &self.extents)
        })
    }

    /// Drops the loops of one pass from `vars`, and makes one loop of neighbours that every address steps through evenly.
    pub fn coalesced(&mut self, vars: &[Var]) -> Vec<Var> {
        let of_terms = self.body.live().into_iter().filter_map(|id| self.body.terms[id].0.affine());
        let of_stores = self.body.stores.iter().map(|store| store.access.address);
        let used: Vec<AffineId> = of_terms.chain(of_stores).chain(self.body.limits.iter().flatten().copied()).collect();
        let mut merged: Vec<Var> = Vec::new();
        for &var in vars {
            let extent = self.extents[var];
            let is_even = |outer: &mut Var| {
                let mut affines = used.iter().map(|&id| &self.affines[id]);
                affines.all(|affine| affine.coefficient(*outer) == affine.coefficient(var).wrapping_mul(extent as i64))
            };
            if extent == 1 {
                continue;
            }
            if let Some(outer) = merged.pop_if(is_even) {
                self.extents[var] *= std::mem::replace(&mut self.extents[outer], 1);
                self.affines.iter_mut().for_each(|affine| *affine = std::mem::take(affine).within(&self.extents));
            }
            merged.push(var);
        }
        merged
    }

    /// Puts `term` just before the one at `place`, which moves up by one with all after it.
    pub fn insert_term(&mut self, place: TermId, term: Term, ty: Scalar) {
        self.body.terms.insert(place, (term, ty));
        self.body.renumber_terms(|id| id + usize::from(id >= place));
    }
}

/// Builds a nest in which equal terms are one.
#[derive(Default)]
pub struct NestBuilder {
    pub nest: Nest,
    terms: HashMap<(Term, Scalar), TermId>,
    affines: HashMap<Affine, AffineId>,
}

impl NestBuilder {
    pub fn term(&mut self, term: Term, ty: Scalar) -> TermId {
        *self.terms.entry((term, ty)).or_insert_with_key(|term| {
            self.nest.body.terms.push(term.clone());
            self.nest.body.terms.len() - 1
        })
    }

    pub fn affine(&mut self, affine: Affine) -> AffineId {
        let affine = affine.within(&self.nest.extents);
        *self.affines.entry(affine).or_insert_with_key(|affine| self.nest.new_affine(affine.clone()))
    }
}
