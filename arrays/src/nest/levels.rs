//! The loop that each term belongs in: the innermost one whose variable it depends on.

use smallvec::SmallVec;

use super::{Body, Nest, Term, TermId, Var};

pub struct Levels {
    /// The terms that are needed, in order.
    pub live: Vec<TermId>,
    free: Vec<SmallVec<[Var; 4]>>,
    /// For each variable, the loops from the outermost to its own.
    chains: Vec<Vec<Var>>,
}

impl Levels {
    /// `variables` gives those of an affine function.
    pub(super) fn of(body: &Body, variables: impl Fn(usize) -> Vec<Var>) -> Levels {
        let (live, mut free) = (body.live(), vec![SmallVec::<[Var; 4]>::new(); body.terms.len()]);
        for &id in &live {
            let term = &body.terms[id].0;
            let limits = term.loops().iter().filter_map(|&var| body.limits[var]);
            let mut vars: SmallVec<[Var; 4]> = term.affine().into_iter().chain(limits).flat_map(&variables).collect();
            vars.extend(term.args().into_iter().flat_map(|arg| free[arg].clone()));
            vars.retain(|var| !term.loops().contains(var));
            vars.sort_unstable();
            vars.dedup();
            free[id] = vars;
        }
        let mut levels = Levels { live: Vec::new(), free, chains: vec![Vec::new(); body.limits.len()] };
        levels.nest(None, &body.outer);
        live.iter().rev().for_each(|&id| levels.nest(levels.level(id), body.terms[id].0.loops()));
        Levels { live, ..levels }
    }

    fn nest(&mut self, parent: Option<Var>, vars: &[Var]) {
        for (place, &var) in vars.iter().enumerate() {
            self.chains[var] = [self.chain(parent), &vars[..=place]].concat();
        }
    }

    /// The variables that the term depends on, from the outermost loop in.
    pub fn free(&self, term: TermId) -> Vec<Var> {
        self.chain(self.level(term)).iter().copied().filter(|var| self.free[term].contains(var)).collect()
    }

    pub fn depends_on(&self, term: TermId, var: Var) -> bool {
        self.free[term].contains(&var)
    }

    pub fn level(&self, term: TermId) -> Option<Var> {
        self.free[term].iter().copied().max_by_key(|&var| self.chains[var].len())
    }

    /// The loops from the outermost to `level`.
    pub fn chain(&self, level: Option<Var>) -> &[Var] {
        level.map_or(&[], |var| &self.chains[var])
    }

    pub fn terms_at(&self, level: Option<Var>) -> impl Iterator<Item = TermId> + '_ {
        self.live.iter().copied().filter(move |&id| self.level(id) == level)
    }
}

impl Nest {
    pub fn levels(&self) -> Levels {
        Levels::of(&self.body, |affine| self.affines[affine].variables().collect())
    }

    /// How many times the term is computed.
    pub fn evaluations(&self, levels: &Levels, term: TermId) -> f64 {
        self.volume(levels.chain(levels.level(term)).iter().copied())
    }

    /// Roughly how many operations on 64 bits the nest makes.
    pub fn work(&self, levels: &Levels) -> f64 {
        let of_term = |&id: &TermId| {
            let (term, ty) = &self.body.terms[id];
            let cost = if let Term::Apply(function, ..) = term {
                function.cost()
            } else {
                self.volume(term.loops().iter().copied())
            };
            self.evaluations(levels, id) * cost * f64::from(ty.bytes().max(4)) / 8.0
        };
        levels.live.iter().map(of_term).sum::<f64>() + self.volume(self.body.outer.iter().copied())
    }
}

impl Body {
    /// The loops that vector lanes are meant to run along.
    pub fn vector_vars(&self) -> Vec<Var> {
        let inner = self.terms.iter().filter_map(|(term, _)| match term {
            Term::Reduce(reduction) if !reduction.is_along => None,
            _ => term.loops().last(),
        });
        inner.chain(self.outer.last()).copied().collect()
    }
}
