//! Expressions of any type. Each is a single operand, in parentheses if need be, and needs no hint of its type.

use super::scope::{Access, Target};
use super::types::{BOOL, Mode, Ty, USIZE, join};
use super::{Form, Function, Generator};

impl Generator {
    pub fn expr(&mut self, ty: &Ty, depth: u32) -> String {
        if depth == 0 || self.size == 0 || self.chance(12) {
            return self.leaf(ty);
        }
        self.size -= 1;
        let depth = depth - 1;
        loop {
            let generated = match self.random.u8(..100) {
                _ if !ty.is_copy() => Some(self.vec(ty, depth)),
                0..8 => Some(format!("({})", self.if_else(ty, depth))),
                8..50 => self.of_type(ty, depth),
                _ if self.scope.is_plain => None,
                50..56 => {
                    Some(format!("({})", self.matching(&mut |this| this.value_or_jump(ty, depth), Some(ty), depth)))
                }
                56..59 => Some(self.block_with_value(ty, depth)),
                59..62 => Some(self.broken_out_of(ty, depth)),
                62..80 => self.call(ty, depth),
                80..88 => self.unwrapped(ty, depth),
                _ => self.reduction(ty, depth),
            };
            if let Some(generated) = generated {
                return generated;
            }
        }
    }

    pub fn leaf(&mut self, ty: &Ty) -> String {
        if ty.is_copy()
            && self.chance(65)
            && let Some(place) = self.place(Access::Read, &|other| other == ty)
        {
            return place.text;
        }
        let Some(scalar) = ty.scalar() else { return self.construct(ty, &mut |this, ty| this.leaf(ty)) };
        match self.chance(55).then(|| self.place(Access::Read, &|other| other.scalar().is_some())).flatten() {
            Some(place) => self.convert(place.text, &place.ty, ty).expect("both are scalars"),
            None => self.literal(scalar),
        }
    }

    pub fn constant(&mut self, ty: &Ty) -> String {
        match ty.scalar() {
            Some(scalar) => self.literal(scalar),
            None => self.construct(ty, &mut Self::constant),
        }
    }

    fn construct(&mut self, ty: &Ty, part: &mut dyn FnMut(&mut Self, &Ty) -> String) -> String {
        match ty {
            Ty::Array(element, length) if *length > 4 || self.chance(25) => {
                format!("[{}; {length}]", part(self, element))
            }
            Ty::Array(element, length) => format!("[{}]", join((0..*length).map(|_| part(self, element)))),
            Ty::Vec(element) => format!("vec![{}]", join((0..self.random.u8(1..4)).map(|_| part(self, element)))),
            _ => {
                let variants = ty.variants();
                let mut variant = if self.chance(40) { variants[0].clone() } else { self.pick(&variants) };
                match ty {
                    Ty::Option(value) if variant.fields.is_empty() => variant.path += &format!("::<{value}>"),
                    Ty::Result(value, error) => variant.path += &format!("::<{value}, {error}>"),
                    _ if variant.has_names => self.random.shuffle(&mut variant.fields),
                    _ => {}
                }
                let text = variant.write(|ty| part(self, ty));
                if variant.has_names { format!("({text})") } else { text }
            }
        }
    }

    fn of_type(&mut self, ty: &Ty, depth: u32) -> Option<String> {
        match ty {
            Ty::Scalar(scalar) => self.scalar(*scalar, depth),
            Ty::Option(value) if self.chance(75) => self.option(value, depth),
            Ty::Result(value, error) if self.chance(50) => {
                Some(format!("{}.ok_or({})", self.expr(&Ty::Option(value.clone()), depth + 1), self.leaf(error)))
            }
            Ty::Record(record) if ty.fields().len() > 1 && self.chance(40) => {
                let (field, field_type) = self.pick(&ty.fields());
                Some(format!("({} {{ {field}: {}, ..{} }})", record.name, self.expr(&field_type, depth), self.leaf(ty)))
            }
            _ => Some(self.construct(ty, &mut |this, ty| this.expr(ty, depth))),
        }
    }

    fn option(&mut self, value: &Ty, depth: u32) -> Option<String> {
        Some(match self.random.u8(..8) {
            0..3 => self.checked(value.scalar()?, depth)?,
            3 | 4 => self.scoped(|this| {
                let (slice, _) = this.slice(Mode::Shared, &|element| element == value)?;
                let methods = ["first()".into(), "last()".into(), format!("get({})", this.leaf(&USIZE.into()))];
                Some(format!("{slice}.{}.copied()", this.pick(&methods)))
            })?,
            5 => format!("{}.then_some({})", self.expr(&BOOL.into(), depth), self.expr(value, depth)),
            6 => {
                let result = Ty::Result(value.clone().into(), Box::new(self.any_scalar().into()));
                format!("{}.ok()", self.expr(&result, depth))
            }
            _ => {
                let inner = self.any_type(1);
                let option = self.expr(&Ty::Option(inner.clone().into()), depth);
                format!("{option}.map({})", self.scoped(|this| this.lambda(&[&inner.into()], value, depth)))
            }
        })
    }

    fn unwrapped(&mut self, ty: &Ty, depth: u32) -> Option<String> {
        let option = Ty::Option(ty.clone().into());
        Some(match self.scope.result.clone().filter(|_| self.chance(60)) {
            Some(Ty::Option(_)) => format!("{}?", self.expr(&option, depth + 1)),
            Some(Ty::Result(_, error)) => format!("{}?", self.expr(&Ty::Result(ty.clone().into(), error), depth + 1)),
            _ if self.takes_risk() => {
                format!("{}.{}", self.expr(&option, depth + 1), self.pick(&["unwrap()", "expect(\"a value\")"]))
            }
            _ => format!("{}.unwrap_or({})", self.expr(&option, depth + 1), self.expr(ty, depth)),
        })
    }

    pub fn vec(&mut self, ty: &Ty, depth: u32) -> String {
        let element = ty.element().expect("it is a `Vec`");
        let generated = match self.random.u8(..6) {
            0 => Some(format!("vec![{}; 1 + {}]", self.expr(element, depth), self.small())),
            1 => self
                .scoped(|this| this.slice(Mode::Shared, &|other| other == element))
                .map(|slice| slice.0 + ".to_vec()"),
            2..5 => Some(self.scoped(|this| format!("{}.collect::<{ty}>()", this.values(element, depth)))),
            _ => None,
        };
        generated.unwrap_or_else(|| self.construct(ty, &mut |this, ty| this.expr(ty, depth)))
    }

    fn if_else(&mut self, ty: &Ty, depth: u32) -> String {
        let (condition, then) = self.scoped(|this| (this.condition(depth), this.expr(ty, depth)));
        format!("if {condition} {{ {then} }} else {{ {} }}", self.value_or_jump(ty, depth))
    }

    fn value_or_jump(&mut self, ty: &Ty, depth: u32) -> String {
        if !self.scope.is_plain && self.chance(15) { self.jump(depth) } else { self.expr(ty, depth) }
    }

    fn block_with_value(&mut self, ty: &Ty, depth: u32) -> String {
        self.scoped(|this| format!("({{\n{}{}\n}})", this.statements(1, depth), this.expr(ty, depth)))
    }

    /// A labelled block or a `loop`, whose value comes from a `break`.
    fn broken_out_of(&mut self, ty: &Ty, depth: u32) -> String {
        let (label, is_loop) = (self.fresh("'l"), self.scope.repetitions < 2 && self.chance(50));
        self.scoped(|this| {
            let last = this.leaf(ty);
            this.enter(Target { label: label.clone(), is_loop, value: Some(ty.clone()) });
            let exit = format!("if {} {{ break {label} {}; }}", this.expr(&BOOL.into(), depth), this.expr(ty, depth));
            let body = format!("{exit}\n{}", this.statements(1, depth));
            if !is_loop {
                return format!("({label}: {{\n{body}{}\n}})", this.leaf(ty));
            }
            let fuel = this.fresh("fuel");
            let check = format!("if {fuel} == 0 {{ break {last}; }}\n{fuel} -= 1;");
            format!("({{\nlet mut {fuel} = 3;\n{label}: loop {{\n{check}\n{body}}}\n}})")
        })
    }

    fn call(&mut self, ty: &Ty, depth: u32) -> Option<String> {
        let (call, result) =
            self.any_call(&|result| result == ty || result.scalar().and(ty.scalar()).is_some(), depth)?;
        self.convert(call, &result, ty)
    }

    /// A call of a closure, function or method, and the type of its result.
    pub fn any_call(&mut self, wanted: &dyn Fn(&Ty) -> bool, depth: u32) -> Option<(String, Ty)> {
        self.scoped(|this| this.closure_call(wanted, depth).or_else(|| this.function_call(wanted, depth)))
    }

    fn closure_call(&mut self, wanted: &dyn Fn(&Ty) -> bool, depth: u32) -> Option<(String, Ty)> {
        let (index, closure) = self.variable(Access::Read, &|variable| match &variable.ty {
            Ty::Closure(closure) => {
                wanted(&closure.result) && (!closure.is_mutating || variable.access == Access::Write)
            }
            _ => false,
        })?;
        let Ty::Closure(callable) = closure.ty else { return None };
        if callable.is_mutating {
            self.scope.variables[index].access = Access::Hidden;
        }
        let arguments = join(callable.params.iter().map(|param| self.argument(param, depth)));
        Some((format!("{}({arguments})", closure.name), callable.result.clone()))
    }

    fn function_call(&mut self, wanted: &dyn Fn(&Ty) -> bool, depth: u32) -> Option<(String, Ty)> {
        let may_repeat = |function: &Function| function.form != Form::Unfinished || self.scope.repetitions == 0;
        let candidates = self.functions.iter().filter(|function| wanted(&function.result) && may_repeat(function));
        let Function { name, params, result, form } = self.random.choice(candidates.collect::<Vec<_>>())?.clone();
        let fallback = self.constant(&result);
        let arguments: Vec<String> = params.iter().map(|param| self.argument(param, depth)).collect();
        let call = match form {
            Form::Plain => format!("{name}({})", join(arguments)),
            Form::Recursive => format!("{name}(2, {})", join(arguments)),
            Form::Unfinished => {
                format!("(if levels > 0 {{ {name}(levels - 1, {}) }} else {{ {fallback} }})", join(arguments))
            }
            Form::Method => {
                let receiver = &arguments[0][params[0].mode.prefix().len()..];
                format!("({receiver}).{name}({})", join(&arguments[1..]))
            }
        };
        Some((call, result))
    }
}
