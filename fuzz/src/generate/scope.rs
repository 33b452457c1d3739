//! What is in scope, and what the borrow checker allows of it.
//!
//! Code that borrows lowers the [`Access`] of each variable that it names, until the enclosing scope ends.

use super::Generator;
use super::types::{Mode, Param, Ty, USIZE};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// What a reference points to.
    pub ty: Ty,
    pub mode: Mode,
    pub access: Access,
}

/// A loop or labelled block.
#[derive(Clone)]
pub struct Target {
    pub label: String,
    pub is_loop: bool,
    pub value: Option<Ty>,
}

#[derive(Clone, Default)]
pub struct Scope {
    pub variables: Vec<Variable>,
    pub targets: Vec<Target>,
    /// Whether a `break` without a label would leave the last target.
    pub is_directly_in_loop: bool,
    /// What `return` takes.
    pub result: Option<Ty>,
    /// The count of loops and closures around here.
    pub repetitions: u32,
    /// Whether one of them runs over a whole slice. Only one may, so that programs end soon.
    pub is_in_long_loop: bool,
    /// Whether code keeps to what vectorises.
    pub is_plain: bool,
}

pub struct Place {
    pub text: String,
    /// The same, but with no `*` before a reference.
    pub receiver: String,
    pub ty: Ty,
}

impl Generator {
    pub fn scoped<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let generated = generate(self);
        self.scope = outer;
        generated
    }

    /// Generates code that changes no variable from outside.
    pub fn frozen<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped(|this| {
            this.scope.variables.iter_mut().for_each(|variable| variable.access = variable.access.min(Access::Read));
            generate(this)
        })
    }

    /// Generates code that stays borrowed in the given way.
    pub fn borrowing<T>(&mut self, mode: Mode, generate: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.uses.len();
        let (generated, left) = match mode {
            Mode::Value => return generate(self),
            Mode::Shared => (self.frozen(generate), Access::Read),
            Mode::Mutable => (self.scoped(generate), Access::Hidden),
        };
        for &index in &self.uses[mark..] {
            if let Some(variable) = self.scope.variables.get_mut(index) {
                variable.access = variable.access.min(left);
            }
        }
        generated
    }

    pub fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// Brings a name into scope. A value can be changed only if `is_mut`.
    pub fn declare(&mut self, name: &str, Param { mode, ty }: Param, is_mut: bool) {
        for shadowed in self.scope.variables.iter_mut().filter(|variable| variable.name == name) {
            shadowed.access = Access::Hidden;
        }
        let access =
            if mode == Mode::Mutable || (mode == Mode::Value && is_mut) { Access::Write } else { Access::Read };
        self.scope.variables.push(Variable { name: name.into(), ty, mode, access });
    }

    /// A new name, or now and then one that shadows another.
    pub fn variable_name(&mut self) -> String {
        let mut names = self.scope.variables.iter().rev().map(|variable| &variable.name);
        let old = names.find(|name| name.starts_with('v') && !name.contains('[')).cloned();
        old.filter(|_| !self.scope.is_plain && self.chance(12)).unwrap_or_else(|| self.fresh("v"))
    }

    /// Picks a variable, most often a recent one.
    pub fn variable(&mut self, access: Access, wanted: &dyn Fn(&Variable) -> bool) -> Option<(usize, Variable)> {
        let fits = |(_, variable): &(usize, &Variable)| variable.access >= access && wanted(variable);
        let candidates: Vec<_> = self.scope.variables.iter().enumerate().filter(fits).collect();
        let last = candidates.len().checked_sub(1)?;
        let (index, variable) = candidates[self.random.usize(..=last).max(self.random.usize(..=last))];
        self.uses.push(index);
        Some((index, variable.clone()))
    }

    /// A variable, or a field or element of one.
    pub fn place(&mut self, access: Access, wanted: &dyn Fn(&Ty) -> bool) -> Option<Place> {
        let is_plain = self.scope.is_plain;
        let fits = |variable: &Variable| variable.ty.reaches(wanted) && !(is_plain && variable.ty.element().is_some());
        let (root, Variable { name, mut ty, mode, .. }) = self.variable(access, &fits)?;
        let mut receiver = name.clone();
        loop {
            let mut fields = ty.fields();
            fields.retain(|field| field.1.reaches(wanted));
            let element = ty.element().filter(|element| element.reaches(wanted)).cloned();
            if wanted(&ty) && ((fields.is_empty() && element.is_none()) || self.chance(35)) {
                let text =
                    if receiver == name && mode != Mode::Value { format!("(*{name})") } else { receiver.clone() };
                return Some(Place { text, receiver, ty });
            }
            if let Some(element) = element {
                let index = self.frozen(|this| {
                    this.scope.variables[root].access = Access::Hidden;
                    this.index(&receiver, &ty, access)
                });
                (receiver, ty) = (format!("{receiver}[{index}]"), element);
            } else {
                let (field, field_type) = self.pick(&fields);
                (receiver, ty) = (format!("{receiver}.{field}"), field_type);
            }
        }
    }

    /// An index that is mostly in bounds.
    pub fn index(&mut self, sequence: &str, ty: &Ty, access: Access) -> String {
        let length = match ty {
            Ty::Array(_, length) => Some(*length),
            // It is borrowed before the index is computed, so its length has to be guessed.
            Ty::Vec(_) if access == Access::Write => Some(self.pick(&[1, 1, 2])),
            _ => None,
        };
        if self.chance(35) {
            return self.random.usize(..length.unwrap_or(1)).to_string();
        }
        let index = self.leaf(&USIZE.into());
        match length {
            _ if self.takes_risk() => index,
            Some(length) => format!("{index} % {length}"),
            None => format!("{index} % {sequence}.len()"),
        }
    }

    /// Part or all of an array, slice or `Vec`, as a place of slice type, and the type of its elements.
    pub fn slice(&mut self, mode: Mode, wanted: &dyn Fn(&Ty) -> bool) -> Option<(String, Ty)> {
        let access = if mode == Mode::Mutable { Access::Write } else { Access::Read };
        let place = self.borrowing(mode, |this| this.place(access, &|ty| ty.element().is_some_and(wanted)))?;
        let (sequence, element) = (place.receiver, place.ty.element()?.clone());
        let length = match place.ty {
            Ty::Array(_, length) => format!("{length}usize"),
            _ => format!("{sequence}.len()"),
        };
        let range = match self.random.u8(..10) {
            0 if self.takes_risk() => self.frozen(|this| format!("{}..={}", this.small(), this.small())),
            0..4 if mode == Mode::Mutable && !matches!(place.ty, Ty::Array(..)) => {
                self.word("1.. 1.. 1.. ..1 ..=0").into()
            }
            0 | 1 => format!("{length} / 2.."),
            2 => format!("..{length}.min({})", self.random.u8(1..5)),
            3 => format!("{length} / 3..{length} - {length} / 4"),
            _ => "..".into(),
        };
        Some((format!("{sequence}[{range}]"), element))
    }

    /// A `usize` under 5.
    pub fn small(&mut self) -> String {
        if self.chance(50) { self.random.u8(..5).to_string() } else { format!("{} % 5", self.leaf(&USIZE.into())) }
    }

    /// An expression of the parameter's type, which stays borrowed if it is a reference.
    pub fn argument(&mut self, Param { mode, ty }: &Param, depth: u32) -> String {
        let access = if *mode == Mode::Mutable { Access::Write } else { Access::Read };
        let place = match (mode, ty) {
            (Mode::Value, _) => return self.expr(ty, depth),
            (_, Ty::Slice(element)) => self.slice(*mode, &|other| *other == **element).map(|slice| slice.0),
            _ => self.borrowing(*mode, |this| this.place(access, &|other| other == ty)).map(|place| place.text),
        };
        let temporary = match ty {
            Ty::Slice(element) => Ty::Array(element.clone(), 2),
            other => other.clone(),
        };
        format!("{}{}", mode.prefix(), place.unwrap_or_else(|| format!("{{ {} }}", self.leaf(&temporary))))
    }
}
