//! A nest without its numbers, which is all that its code depends on.

use std::collections::HashMap;

use overdub_ir::Scalar;

use super::{Access, AffineId, Body, Nest, Term, TermId, Var};
use crate::graph::Buffer;

/// The coefficient of a variable in an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Forward,
    Backward,
    /// It is a parameter.
    Any,
}

/// A function of: a view of each buffer; each argument; the start and end of each outer loop; and the other numbers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// Its outer variables are the first ones.
    pub(super) body: Body,
    pub(super) affines: Vec<Vec<(Var, Step)>>,
    /// Each element type, and whether the buffer is written.
    pub(super) buffers: Vec<(Scalar, bool)>,
    pub(super) arguments: Vec<Scalar>,
}

impl Kernel {
    pub fn has_effects(&self) -> bool {
        self.body.has_effects()
    }
}

/// What a [`Kernel`] is called with, apart from the ranges of its outer loops.
pub struct Call {
    pub buffers: Vec<usize>,
    pub arguments: Vec<usize>,
    /// The extent of each inner loop. Then for each affine function, its constant and its `Step::Any` coefficients.
    pub numbers: Vec<u64>,
}

/// Numbers things in the order in which they are first met.
#[derive(Default)]
struct Numbering {
    old: Vec<usize>,
    new: HashMap<usize, usize>,
}

impl Numbering {
    fn renumber(&mut self, id: &mut usize) {
        *id = *self.new.entry(*id).or_insert_with(|| {
            self.old.push(*id);
            self.old.len() - 1
        });
    }
}

impl Body {
    fn accesses(&mut self) -> impl Iterator<Item = &mut Access> {
        let loads = self
            .terms
            .iter_mut()
            .filter_map(|(term, _)| if let Term::Load(access, _) = term { Some(access) } else { None });
        self.stores.iter_mut().map(|store| &mut store.access).chain(loads)
    }

    pub(super) fn renumber_terms(&mut self, new: impl Fn(TermId) -> TermId) {
        let renumber = |id: &mut TermId| *id = new(*id);
        self.accesses().flat_map(|access| &mut access.computed).for_each(|index| renumber(&mut index.0));
        self.stores.iter_mut().map(|store| &mut store.value).chain(&mut self.checks).for_each(renumber);
        for (term, _) in &mut self.terms {
            match term {
                Term::Const(_) | Term::Argument(_) | Term::Position(_) => {}
                Term::Load(_, row) => row.iter_mut().for_each(renumber),
                Term::Apply(_, args, _) => args.iter_mut().for_each(renumber),
                Term::Reduce(reduction) => {
                    reduction.position.iter_mut().chain([&mut reduction.value]).for_each(renumber)
                }
                Term::Row { value, .. } => renumber(value),
            }
        }
    }

    fn without_dead_terms(&self) -> Body {
        let live = self.live();
        let mut body = Body { terms: live.iter().map(|&id| self.terms[id].clone()).collect(), ..self.clone() };
        body.renumber_terms(|id| live.binary_search(&id).expect("live terms use only live terms"));
        body
    }
}

impl Nest {
    pub fn kernel(&self, all_buffers: &[Buffer]) -> (Kernel, Call) {
        let mut body = self.body.without_dead_terms();
        let vector_vars = body.vector_vars();
        let [mut vars, mut affines, mut buffers, mut arguments]: [Numbering; 4] = Default::default();
        body.outer.iter_mut().for_each(|var| vars.renumber(var));
        for access in body.accesses() {
            buffers.renumber(&mut access.buffer);
            access
                .computed
                .iter_mut()
                .map(|index| &mut index.1)
                .chain([&mut access.address])
                .for_each(|id| affines.renumber(id));
        }
        let mut written: Vec<usize> = body.stores.iter().map(|store| store.access.buffer).collect();
        let mut argument_types = Vec::new();
        for (term, ty) in &mut body.terms {
            match term {
                Term::Argument(place) => {
                    arguments.renumber(place);
                    argument_types.resize(arguments.old.len(), *ty);
                }
                Term::Position(affine) => affines.renumber(affine),
                Term::Reduce(reduction) => reduction.vars.iter_mut().for_each(|var| vars.renumber(var)),
                Term::Row { var, buffer, .. } => {
                    vars.renumber(var);
                    buffers.renumber(buffer);
                    written.push(*buffer);
                }
                Term::Const(_) | Term::Load(..) | Term::Apply(..) => {}
            }
        }
        body.limits = vars.old.iter().map(|&var| self.body.limits[var]).collect();
        body.limits.iter_mut().flatten().for_each(|limit| affines.renumber(limit));

        let mut numbers: Vec<u64> = vars.old[body.outer.len()..].iter().map(|&var| self.extents[var] as u64).collect();
        let steps = |&id: &AffineId| {
            let mut terms = self.affines[id].terms().to_vec();
            terms.sort_by_key(|term| vars.new[&term.0]);
            numbers.push(self.affines[id].constant as u64);
            let step = |(var, coefficient): (Var, i64)| match (vector_vars.contains(&var), coefficient) {
                (true, 1) => (vars.new[&var], Step::Forward),
                (true, -1) => (vars.new[&var], Step::Backward),
                _ => {
                    numbers.push(coefficient as u64);
                    (vars.new[&var], Step::Any)
                }
            };
            terms.into_iter().map(step).collect()
        };
        let kernel = Kernel {
            affines: affines.old.iter().map(steps).collect(),
            buffers: buffers
                .old
                .iter()
                .enumerate()
                .map(|(new, &old)| (all_buffers[old].ty, written.contains(&new)))
                .collect(),
            arguments: argument_types,
            body,
        };
        (kernel, Call { buffers: buffers.old, arguments: arguments.old, numbers })
    }
}
