//! A nest as text, for a printed plan.

use std::fmt::{self, Write};

use super::reduction::stripes;
use super::{Access, AffineId, Levels, Nest, Term, TermId, Var};
use crate::graph::Function;

struct Printer<'a> {
    nest: &'a Nest,
    levels: Levels,
    names: &'a [String],
    /// The variables in the order of their loops, which numbers them.
    vars: Vec<Var>,
    has_stripes: bool,
}

impl Nest {
    /// `names` are those of the buffers.
    pub fn print(&self, names: &[String], has_stripes: bool, out: &mut impl Write) -> fmt::Result {
        let levels = self.levels();
        let inner = levels.live.iter().flat_map(|&id| self.body.terms[id].0.loops());
        let printer = Printer {
            nest: self,
            names,
            vars: self.body.outer.iter().chain(inner).copied().collect(),
            levels,
            has_stripes,
        };
        printer.terms_at(None, 1, out)?;
        let depth = printer.loops(&self.body.outer, 1, out)?;
        for store in &self.body.stores {
            let sign = if store.accumulates { "+=" } else { "=" };
            line(
                out,
                depth,
                format_args!("{} {sign} {}", printer.access(&store.access), printer.operand(store.value)),
            )?;
        }
        Ok(())
    }
}

fn line(out: &mut impl Write, depth: usize, text: fmt::Arguments<'_>) -> fmt::Result {
    writeln!(out, "{:1$}{text}", "", 2 * depth)
}

impl Printer<'_> {
    fn var(&self, var: Var) -> String {
        format!("i{}", self.vars.iter().position(|&own| own == var).expect("the variable has a loop"))
    }

    fn affine(&self, id: AffineId) -> String {
        let affine = &self.nest.affines[id];
        let term = |&(var, coefficient): &(Var, i64)| match coefficient {
            1 => self.var(var),
            -1 => format!("-{}", self.var(var)),
            _ => format!("{coefficient}*{}", self.var(var)),
        };
        let mut parts: Vec<String> = affine.terms().iter().map(term).collect();
        parts.extend((affine.constant != 0 || parts.is_empty()).then(|| affine.constant.to_string()));
        parts.join(" + ").replace("+ -", "- ")
    }

    fn access(&self, Access { buffer, address, computed }: &Access) -> String {
        let added =
            computed.iter().map(|&(index, stride)| format!(" + {}*{}", self.affine(stride), self.operand(index)));
        format!("{}[{}{}]", self.names[*buffer], self.affine(*address), added.collect::<String>())
    }

    fn operand(&self, id: TermId) -> String {
        match &self.nest.body.terms[id].0 {
            Term::Const(literal) => literal.to_string(),
            Term::Argument(place) => format!("scalar{place}"),
            Term::Position(affine) => self.affine(*affine),
            Term::Load(access, _) => self.access(access),
            _ => format!("%{}", self.levels.live.binary_search(&id).expect("the term is used")),
        }
    }

    /// Returns the depth inside them.
    fn loops(&self, vars: &[Var], depth: usize, out: &mut impl Write) -> Result<usize, fmt::Error> {
        for (depth, &var) in (depth..).zip(vars) {
            let extent = self.nest.extents[var];
            let end = self.nest.body.limits[var]
                .map_or(extent.to_string(), |limit| format!("min({extent}, {})", self.affine(limit)));
            line(out, depth, format_args!("for {} in 0..{end}", self.var(var)))?;
            self.terms_at(Some(var), depth + 1, out)?;
        }
        Ok(depth + vars.len())
    }

    fn terms_at(&self, level: Option<Var>, depth: usize, out: &mut impl Write) -> fmt::Result {
        for id in self.levels.terms_at(level) {
            match &self.nest.body.terms[id].0 {
                Term::Apply(function, args, _) => {
                    let args =
                        args[..args.len() - usize::from(function.has_effects())].iter().map(|&arg| self.operand(arg));
                    let name = if let Function::Cast(to) = function { to.name() } else { function.name() };
                    line(
                        out,
                        depth,
                        format_args!("{} = {name}({})", self.operand(id), args.collect::<Vec<_>>().join(", ")),
                    )?;
                }
                Term::Reduce(reduction) => {
                    let ty = self.nest.body.terms[reduction.value].1;
                    let how = if self.has_stripes && reduction.is_striped(ty) {
                        format!(" in {} stripes", stripes(ty))
                    } else {
                        String::new()
                    };
                    line(out, depth, format_args!("{} = {}{how}", self.operand(id), reduction.reducer.name()))?;
                    let depth = self.loops(&reduction.vars, depth + 1, out)?;
                    line(out, depth, format_args!("of {}", self.operand(reduction.value)))?;
                }
                &Term::Row { var, value, buffer } => {
                    let depth = self.loops(&[var], depth, out)?;
                    line(
                        out,
                        depth,
                        format_args!("{}[{}] = {}", self.names[buffer], self.var(var), self.operand(value)),
                    )?;
                }
                Term::Const(_) | Term::Argument(_) | Term::Position(_) | Term::Load(..) => {}
            }
        }
        Ok(())
    }
}
