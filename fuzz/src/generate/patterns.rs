//! Patterns, and the `match` and `let` that use them. Making a pattern brings its bindings into scope.

use super::Generator;
use super::scope::Access;
use super::types::{BOOL, CHAR, Mode, Param, Scalar, Ty, join};
use crate::inputs;

/// What the parts of a pattern may be.
#[derive(Clone, Copy)]
struct Style {
    mode: Mode,
    may_fail: bool,
    may_bind: bool,
}

impl Generator {
    /// A value worth matching on.
    pub fn scrutinee(&mut self, depth: u32) -> (String, Ty) {
        let has_variants = |ty: &Ty| ty.variants().len() > 1;
        if self.chance(40)
            && let Some(place) = self.place(Access::Read, &has_variants)
        {
            return (place.text, place.ty);
        }
        let ty = if self.chance(35) { Ty::Option(self.any_type(0).into()) } else { self.any_type(1) };
        (self.expr(&ty, depth.max(1)), ty)
    }

    /// A value or a reference to match on, and how patterns bind its parts.
    fn subject(&mut self, depth: u32) -> (String, Ty, Mode) {
        let mode = self.pick(&[Mode::Shared, Mode::Mutable, Mode::Mutable]);
        let access = if mode == Mode::Mutable { Access::Write } else { Access::Read };
        let borrowed = match self.random.u8(..10) {
            0 => self.slice(mode, &|_| true).map(|(slice, element)| (slice, Ty::Slice(element.into()))),
            1..4 => self
                .borrowing(mode, |this| this.place(access, &|ty| !ty.variants().is_empty()))
                .map(|place| (place.text, place.ty)),
            _ => None,
        };
        if let Some((place, ty)) = borrowed {
            return (format!("{}{place}", mode.prefix()), ty, mode);
        }
        let (value, ty) = self.scrutinee(depth);
        (value, ty, Mode::Value)
    }

    /// With a `ty`, the first arm is a plain value, so that the `match` has a type even if the others jump.
    pub fn matching(&mut self, arm: &mut dyn FnMut(&mut Self) -> String, ty: Option<&Ty>, depth: u32) -> String {
        self.scoped(|this| {
            let (subject, subject_type, mode) = this.subject(depth);
            let mut arms = String::new();
            for place in 0..this.random.u8(1..4) {
                arms += &this.scoped(|this| {
                    let pattern = this.guarded_pattern(&subject_type, mode, depth);
                    let body = ty.filter(|_| place == 0).map(|ty| this.expr(ty, depth)).unwrap_or_else(|| arm(this));
                    format!("{pattern} => {body},\n")
                });
            }
            format!("match {subject} {{\n{arms}_ => {},\n}}", arm(this))
        })
    }

    pub fn guarded_pattern(&mut self, ty: &Ty, mode: Mode, depth: u32) -> String {
        let pattern = self.refutable(ty, mode);
        match self.chance(30) {
            true => format!("{pattern} if {}", self.frozen(|this| this.expr(&BOOL.into(), depth.max(1)))),
            false => pattern,
        }
    }

    /// The condition of an `if` or `while`.
    pub fn condition(&mut self, depth: u32) -> String {
        if self.scope.is_plain || self.chance(70) {
            return self.expr(&BOOL.into(), depth.max(1));
        }
        let binding = self.refutable_let(depth);
        if self.chance(25) { format!("{binding} && {}", self.expr(&BOOL.into(), 1)) } else { binding }
    }

    pub fn refutable_let(&mut self, depth: u32) -> String {
        let (subject, ty, mode) = self.subject(depth);
        format!("let ({}) = {subject}", self.refutable(&ty, mode))
    }

    fn refutable(&mut self, ty: &Ty, mode: Mode) -> String {
        let style = Style { mode, may_fail: true, may_bind: true };
        match ty {
            // Alternatives that bind the same name in different places.
            Ty::Tuple(fields) if fields.len() == 2 && fields[0] == fields[1] && self.chance(50) => {
                let name = self.binding(&fields[0], mode, false);
                let [first, second] = [(); 2].map(|()| self.shape(&fields[0], Style { may_bind: false, ..style }));
                format!("({name}, {first}) | ({second}, {name})")
            }
            _ => self.shape(ty, style),
        }
    }

    pub fn irrefutable(&mut self, ty: &Ty) -> String {
        self.part(ty, Style { mode: Mode::Value, may_fail: false, may_bind: true })
    }

    pub fn binding(&mut self, ty: &Ty, mode: Mode, is_mut: bool) -> String {
        let name = self.fresh("v");
        self.declare(&name, Param { mode, ty: ty.clone() }, is_mut);
        if is_mut { format!("mut {name}") } else { name }
    }

    fn part(&mut self, ty: &Ty, style: Style) -> String {
        let always_matches = !ty.fields().is_empty() || matches!(ty, Ty::Array(..));
        match self.random.u8(..10) {
            0..6 if always_matches => self.shape(ty, style),
            0..3 if style.may_fail => self.shape(ty, style),
            0..9 if style.may_bind => {
                let is_mut = style.mode == Mode::Value && self.chance(25);
                self.binding(ty, style.mode, is_mut)
            }
            _ => "_".into(),
        }
    }

    /// A pattern that looks inside the value.
    fn shape(&mut self, ty: &Ty, style: Style) -> String {
        let unbound = Style { may_bind: false, ..style };
        match ty {
            _ if style.may_fail && self.chance(15) => {
                format!("({} | {})", self.shape(ty, unbound), self.shape(ty, unbound))
            }
            Ty::Scalar(_) if style.may_bind && self.chance(25) => {
                format!("{} @ {}", self.binding(ty, style.mode, false), self.shape(ty, unbound))
            }
            Ty::Scalar(scalar) => self.scalar_pattern(*scalar),
            Ty::Array(element, _) | Ty::Slice(element) => {
                let length = if let Ty::Array(_, length) = ty { Some(*length) } else { None };
                let count = self.random.usize(..=length.unwrap_or(2).min(3));
                let mut parts: Vec<String> = (0..count).map(|_| self.part(element, style)).collect();
                if length.map_or_else(|| self.chance(80), |length| count < length) {
                    let is_bound = length.is_none() && style.may_bind && self.chance(50);
                    let rest = if is_bound { self.binding(ty, style.mode, false) + " @ .." } else { "..".into() };
                    parts.insert(self.random.usize(..=count), rest);
                }
                format!("[{}]", join(parts))
            }
            _ => self.pick(&ty.variants()).write(|ty| self.part(ty, style)),
        }
    }

    fn scalar_pattern(&mut self, ty: Scalar) -> String {
        match ty {
            BOOL => self.word("true false").into(),
            CHAR => self.word("'a' 'a'..='z' '0'..='9' 'A'..'a' (..='7')").into(),
            _ if ty.is_float() => self.word("0.0 1.0 -1.0..=3.0 (..0.5) (2.0..)").into(),
            _ => {
                let [a, b] = [20, 30].map(|share| {
                    let is_edge = self.chance(share);
                    inputs::integer(&mut self.random, ty, is_edge)
                });
                let (low, high) = (a.min(b), a.max(b));
                match self.random.u8(..6) {
                    0 | 1 => format!("{low}..={high}"),
                    2 if low < high => format!("{low}..{high}"),
                    3 => format!("({a}..)"),
                    4 => format!("(..={a})"),
                    _ => a.to_string(),
                }
            }
        }
    }
}
