//! Statements, blocks and loops.

use super::Generator;
use super::scope::{Access, Target, Variable};
use super::types::{BOOL, CHAR, Mode, Param, Scalar, Ty};

/// How deep the expressions of a statement nest.
const EXPR_DEPTH: u32 = 2;

impl Generator {
    pub fn block(&mut self, depth: u32) -> String {
        self.scoped(|this| {
            let (outer, count) = (this.scope.variables.len(), this.random.u8(1..4));
            format!("{{\n{}{}}}", this.statements(count, depth), this.observe(outer))
        })
    }

    /// Prints the variables from the `first` on, since a value that nothing uses could be wrong unseen.
    pub fn observe(&mut self, first: usize) -> String {
        let is_shown =
            |variable: &&Variable| variable.access > Access::Hidden && !matches!(variable.ty, Ty::Closure(_));
        let names: Vec<_> = self.scope.variables[first..]
            .iter()
            .filter(is_shown)
            .map(|shown| format!("{{{}:?}}", shown.name))
            .collect();
        if names.is_empty() || self.scope.is_plain {
            String::new()
        } else {
            format!("println!(\"{}\");\n", names.join(" "))
        }
    }

    pub fn statements(&mut self, count: u8, depth: u32) -> String {
        (0..count).map(|_| self.statement(depth) + "\n").collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        self.size = self.size.saturating_sub(1);
        let nests = depth > 0 && self.size > 0;
        let (inner, may_loop) = (depth.saturating_sub(1), nests && self.scope.repetitions < 3);
        loop {
            let statement = match self.random.u8(..100) {
                0..12 => Some(self.let_value()),
                12..32 => self.assignment(),
                32..38 if nests => Some(self.if_statement(inner)),
                _ if self.scope.is_plain => None,
                38..42 if nests => Some(self.matching(&mut |this| this.block(inner), None, 1)),
                42..52 if may_loop => Some(self.scoped(|this| this.for_loop(inner))),
                52..57 if may_loop => Some(self.scoped(|this| this.while_loop(inner))),
                57..63 if may_loop && !self.scope.is_in_long_loop => self.scoped(Self::plain_loop),
                63..65 if may_loop => Some(self.for_each(inner)),
                65..68 if nests => Some(self.let_closure(inner)),
                68..73 if nests => {
                    self.scoped(|this| Some(format!("{{\n{}\n{}\n}}", this.let_reference()?, this.block(inner))))
                }
                73..80 if !self.scope.targets.is_empty() || self.chance(25) => {
                    Some(self.scoped(|this| format!("if {} {{ {}; }}", this.condition(1), this.jump(1))))
                }
                80..82 if !self.scope.targets.is_empty() || self.chance(25) => {
                    let jump = self.jump(0);
                    Some(format!("{} else {{ {jump} }};", self.refutable_let(1)))
                }
                82..87 => self.call_statement(1),
                87..93 => self.scoped(Self::change_sequence),
                93..96 => self.destructuring_assignment(),
                96..98 => Some(self.frozen(Self::print)),
                98.. if self.takes_risk() || self.takes_risk() => Some(self.frozen(Self::assertion)),
                _ => None,
            };
            if let Some(statement) = statement {
                return statement;
            }
        }
    }

    pub fn let_value(&mut self) -> String {
        let ty = match self.random.u8(..10) {
            _ if self.scope.is_plain => self.any_scalar().into(),
            0 | 1 => Ty::Vec(self.any_type(0).into()),
            _ => self.any_type(2),
        };
        if !ty.fields().is_empty() && self.chance(40) {
            let value = self.expr(&ty, EXPR_DEPTH);
            return format!("let {} = {value};", self.irrefutable(&ty));
        }
        let (name, is_mut) = (self.variable_name(), self.chance(80));
        let head = format!(
            "let {}{name}{}",
            if is_mut { "mut " } else { "" },
            if self.chance(30) { format!(": {ty}") } else { String::new() }
        );
        let statement = if self.chance(10) && self.scope.variables.iter().all(|variable| variable.name != name) {
            let (condition, then, otherwise) = (self.expr(&BOOL.into(), 1), self.expr(&ty, 1), self.expr(&ty, 1));
            format!("{head};\nif {condition} {{ {name} = {then}; }} else {{ {name} = {otherwise}; }}")
        } else {
            format!("{head} = {};", self.expr(&ty, EXPR_DEPTH))
        };
        self.declare(&name, Param { mode: Mode::Value, ty }, is_mut);
        statement
    }

    /// A reference to a place, to one of two that a condition chooses between, or to both halves of a slice.
    fn let_reference(&mut self) -> Option<String> {
        let mode = self.pick(&[Mode::Mutable, Mode::Mutable, Mode::Mutable, Mode::Shared]);
        let (access, prefix) = (if mode == Mode::Mutable { Access::Write } else { Access::Read }, mode.prefix());
        let condition = self.chance(30).then(|| self.expr(&BOOL.into(), 1));
        if self.chance(35) {
            let (slice, element) = self.slice(mode, &|_| true)?;
            let ty = Ty::Slice(element.into());
            let name = self.binding(&ty, mode, false);
            return Some(match condition {
                Some(_) => {
                    let (suffix, other) =
                        (if mode == Mode::Mutable { "_mut" } else { "" }, self.binding(&ty, mode, false));
                    format!("let ({name}, {other}) = {slice}.split_at{suffix}(1);")
                }
                None => format!("let {name} = {prefix}{slice};"),
            });
        }
        let is_sized = |ty: &Ty| ty.is_copy() || matches!(ty, Ty::Vec(_));
        let place = self.borrowing(mode, |this| this.place(access, &is_sized))?;
        let other =
            condition.as_ref().and_then(|_| self.borrowing(mode, |this| this.place(access, &|ty| *ty == place.ty)));
        let value = match condition.zip(other) {
            Some((condition, other)) => {
                format!("if {condition} {{ {prefix}{} }} else {{ {prefix}{} }}", place.text, other.text)
            }
            None => format!("{prefix}{}", place.text),
        };
        Some(format!("let {} = {value};", self.binding(&place.ty, mode, false)))
    }

    fn assignment(&mut self) -> Option<String> {
        let place = self.place(Access::Write, &Ty::is_copy)?;
        let (operator, value) = match place.ty.scalar().filter(|&scalar| scalar != CHAR && self.chance(50)) {
            Some(scalar) => self.operation(scalar, EXPR_DEPTH),
            None => ("", self.expr(&place.ty, EXPR_DEPTH)),
        };
        Some(format!("{} {operator}= {value};", place.text))
    }

    /// The two places may be the same, and the first may be the index of the second.
    fn destructuring_assignment(&mut self) -> Option<String> {
        let first = self.place(Access::Write, &Ty::is_copy)?;
        let second = self.place(Access::Write, &|ty| *ty == first.ty)?;
        let (a, b) = (first.text, second.text);
        Some(match self.random.u8(..3) {
            0 => format!("({a}, {b}) = ({b}, {a});"),
            1 => format!("[{a}, _, {b}] = {};", self.expr(&Ty::Array(first.ty.into(), 3), 1)),
            _ => format!("({a}, {b}) = {};", self.expr(&Ty::Tuple(vec![first.ty; 2]), EXPR_DEPTH)),
        })
    }

    fn change_sequence(&mut self) -> Option<String> {
        let place = self.borrowing(Mode::Mutable, |this| this.place(Access::Write, &|ty| ty.element().is_some()))?;
        let (sequence, element) = (&place.receiver, place.ty.element()?);
        Some(match (self.random.u8(..10), matches!(place.ty, Ty::Vec(_))) {
            (0..6, true) => format!("{sequence}.push({});", self.expr(element, EXPR_DEPTH)),
            (6, true) => format!("println!(\"{{:?}}\", {sequence}.pop());"),
            (7, true) => format!("{sequence}.truncate(1 + {});", self.small()),
            (0, false) => format!("{sequence}.fill({});", self.expr(element, 1)),
            (1, false) => format!("{sequence}.reverse();"),
            _ => {
                let [a, b] = [(); 2].map(|()| self.index(sequence, &place.ty, Access::Write));
                format!("{sequence}.swap({a}, {b});")
            }
        })
    }

    pub fn call_statement(&mut self, depth: u32) -> Option<String> {
        let (call, ty) = self.any_call(&|_| true, depth)?;
        Some(format!("let {} = {call};", self.binding(&ty, Mode::Value, true)))
    }

    fn print(&mut self) -> String {
        let ty = self.any_scalar();
        let spec = self.word(match ty {
            _ if ty.is_int() => "{} {:5} {:#x} {:+} {:08b}",
            _ if ty.is_float() => "{} {:.2} {:e} {:8.1}",
            _ => "{} {:?} {:>6}",
        });
        format!("{}!(\"<{spec}>\", {});", self.word("print println"), self.expr(&ty.into(), EXPR_DEPTH))
    }

    fn assertion(&mut self) -> String {
        let (ty, condition) = (Ty::from(self.any_scalar()), self.expr(&BOOL.into(), 1));
        let (a, b) = (self.expr(&ty, 1), self.leaf(&ty));
        match self.random.u8(..6) {
            // rustc's message has the condition as its pretty-printer lays it out.
            0 if a.len() + b.len() > 60 || a.contains('{') => format!("assert!({a} != {b}, \"equal\");"),
            0 => format!("assert!({a} != {b});"),
            1 => format!("assert!({condition}, \"it is {{}}\", {a});"),
            2 => format!("{}!({a}, {b});", self.word("assert_ne assert_ne debug_assert_ne assert_eq")),
            3 => format!("if {condition} {{ panic!(\"{{:?}} and {{}}\", {a}, {b}); }}"),
            4 => format!("if {condition} {{ unreachable!(); }}"),
            _ => format!("debug_assert!({condition}, \"plain\");"),
        }
    }

    /// A `break`, `continue` or `return`.
    pub fn jump(&mut self, depth: u32) -> String {
        let value =
            |this: &mut Self, ty: Option<Ty>| ty.map_or(String::new(), |ty| format!(" {}", this.expr(&ty, depth)));
        let count = self.scope.targets.len();
        if count == 0 || self.chance(15) {
            return format!("return{}", value(self, self.scope.result.clone()));
        }
        let index = self.random.usize(..count);
        let target = self.scope.targets[index].clone();
        let is_implied = index == count - 1 && self.scope.is_directly_in_loop && self.chance(70);
        let label = if is_implied { String::new() } else { format!(" {}", target.label) };
        if target.is_loop && self.chance(50) {
            format!("continue{label}")
        } else {
            format!("break{label}{}", value(self, target.value))
        }
    }

    fn if_statement(&mut self, depth: u32) -> String {
        let then = self.scoped(|this| format!("if {} {}", this.condition(EXPR_DEPTH), this.block(depth)));
        match self.random.u8(..6) {
            0 => format!("{then} else {}", self.if_statement(depth)),
            1 | 2 => format!("{then} else {}", self.block(depth)),
            _ => then,
        }
    }

    pub fn enter(&mut self, target: Target) {
        self.scope.is_directly_in_loop = target.is_loop;
        self.scope.repetitions += u32::from(target.is_loop);
        self.scope.targets.push(target);
    }

    /// Enters a loop, and gives its label.
    fn enter_loop(&mut self) -> String {
        let label = self.fresh("'l");
        self.enter(Target { label: label.clone(), is_loop: true, value: None });
        label
    }

    fn for_loop(&mut self, depth: u32) -> String {
        let chain = self.chain(true, 1);
        let (label, pattern) = (self.enter_loop(), self.item_pattern(&chain.item));
        format!("{label}: for {pattern} in {} {}", chain.text, self.block(depth))
    }

    /// It ends when its fuel does, if not before.
    fn while_loop(&mut self, depth: u32) -> String {
        let (fuel, amount) = (self.fresh("fuel"), self.random.u8(2..6));
        self.scope.is_directly_in_loop = false;
        self.scope.repetitions += 1;
        let head = if self.chance(30) { "loop".into() } else { format!("while {}", self.condition(EXPR_DEPTH)) };
        self.scope.repetitions -= 1;
        let (label, check) = (self.enter_loop(), format!("if {fuel} == 0 {{ break; }}\n{fuel} -= 1;"));
        format!("let mut {fuel} = {amount};\n{label}: {head} {{\n{check}\n{}\n}}", self.block(depth))
    }

    /// A loop over the entry's slices, which unlike its `Vec` can fill a vector. They are printed before anything else
    /// overwrites them.
    pub fn opening_loop(&mut self) -> String {
        let text = self.scoped(|this| {
            let vecs = this.scope.variables.iter_mut().filter(|variable| matches!(variable.ty, Ty::Vec(_)));
            vecs.for_each(|variable| variable.access = Access::Hidden);
            this.plain_loop().expect("an entry reads one slice and writes another")
        });
        text + "\nprintln!(\"{ys:?}\");\n"
    }

    /// A loop that is likely to vectorise. Its elements stand in as variables.
    fn plain_loop(&mut self) -> Option<String> {
        let is_long = |variable: &Variable| !variable.ty.is_copy() && variable.ty.element().is_some();
        let (_, written) = self.variable(Access::Write, &is_long)?;
        let (_, read) = self.variable(Access::Read, &|variable| is_long(variable) && variable.name != written.name)?;
        let (from, to) = (read.ty.element()?, written.ty.element()?);
        self.scope.is_plain = true;
        let (head, source, target) = if self.chance(30) {
            let (target, source) = (self.fresh("e"), self.fresh("e"));
            self.declare(&source, Param { mode: Mode::Value, ty: from.clone() }, false);
            self.declare(&target, Param { mode: Mode::Mutable, ty: to.clone() }, false);
            let head = format!("({target}, &{source}) in {}.iter_mut().zip({}.iter())", written.name, read.name);
            (head, source, format!("*{target}"))
        } else {
            let (index, range) = self.indices(&written, &read)?;
            (format!("{index} in {range}"), format!("{}[{index}]", read.name), format!("{}[{index}]", written.name))
        };
        let count = self.random.u8(..3);
        let statements = self.statements(count, 1);
        // Left to chance, most values would be the same for every element.
        let last = match self.convert(source, from, to).zip(to.scalar()).filter(|(_, ty)| ty.is_number()) {
            Some((source, ty)) if self.chance(70) => {
                let (operator, operand) = self.operation(ty, EXPR_DEPTH);
                let method = [("+", "add"), ("-", "sub"), ("*", "mul")].into_iter().find(|pair| pair.0 == operator);
                // Some element of a long slice usually overflows, which would hide the rest of the program.
                match method.filter(|_| ty.is_int() && !self.takes_risk()) {
                    Some((_, method)) => format!("{source}.wrapping_{method}({operand})"),
                    None => format!("{source} {operator} {operand}"),
                }
            }
            _ => self.expr(to, EXPR_DEPTH),
        };
        Some(format!("for {head} {{\n{statements}{target} = {last};\n}}"))
    }

    /// Declares an index and the elements at it, and gives its name and range.
    fn indices(&mut self, written: &Variable, read: &Variable) -> Option<(String, String)> {
        let (index, start) = (self.fresh("i"), self.pick(&[0, 0, 0, 1, 3]));
        let end = match self.takes_risk() {
            true => format!("{}.len()", written.name),
            false => format!("{}.len().min({}.len())", written.name, read.name),
        };
        self.declare(&index, Param { mode: Mode::Value, ty: Scalar("usize").into() }, false);
        let behind = self.pick(&[written, read, read]);
        let elements = [(behind, " - 1", false), (read, "", false), (written, "", true)];
        for (variable, offset, is_mut) in elements.into_iter().skip(usize::from(start == 0)) {
            let element = Param { mode: Mode::Value, ty: variable.ty.element()?.clone() };
            self.declare(&format!("{}[{index}{offset}]", variable.name), element, is_mut);
        }
        Some((index, if self.chance(15) { format!("({start}..{end}).rev()") } else { format!("{start}..{end}") }))
    }
}
