//! Writes a random program. Every program is well typed, passes the borrow checker, and ends soon.

mod expr;
mod iterators;
mod numbers;
mod patterns;
mod scope;
mod statements;
pub mod types;

use fastrand::Rng;

use self::scope::Scope;
use self::types::{INTEGERS, Mode, Param, Record, Scalar, Ty, Variant, join};
use crate::inputs::Sample;
use crate::signatures::{Point, Shape, entries};

/// About how many statements and operations the functions have.
const ENTRY_SIZE: u32 = 26;
const CALLEE_SIZE: u32 = 10;
const OPENING_LOOP_SIZE: u32 = 10;

/// The source of a module whose `check` function runs the program of this seed in every way.
pub fn program(seed: u64) -> String {
    let mut random = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let entry = entries().swap_remove(random.usize(..entries().len()));
    let mut generator = Generator {
        risk: random.choice([0, 3, 10, 25]).unwrap(),
        random,
        scope: Scope::default(),
        uses: Vec::new(),
        names: 0,
        size: 0,
        favourites: Vec::new(),
        records: vec![Point::ty(), Shape::ty()],
        functions: Vec::new(),
    };
    // Values of one type meet more often if a program has few types.
    generator.favourites = (0..2).map(|_| generator.any_scalar()).collect();
    let in_signature = entry.params.iter().filter_map(|(_, param)| param.ty.element().unwrap_or(&param.ty).scalar());
    generator.favourites.extend(in_signature);

    let mut text = String::from("use overdub::signatures::{Point, Shape};\n");
    text += &generator.items(seed);
    let params = entry.params.iter().map(|(name, param)| (name.to_string(), param.clone())).collect();
    text += &format!("\n#[overdub::overdub]\n{}", generator.function("entry", params, &entry.result, true));
    // A refused callee would run on the host, untested, and print before the IO that is sliced out.
    let callee = generator.functions.first().map_or(String::new(), |Function { name, params, form, .. }| {
        let owner = if *form == Form::Method { format!("{}::", params[0].ty) } else { String::new() };
        format!("overdub::reflect({owner}{name})?;\n")
    });
    text += &format!(
        "\npub fn check() {{\noverdub::signatures::{}(entry, || {{\n{callee}overdub::reflect(entry)\n}});\n}}\n",
        entry.checker
    );
    indented(&text)
}

fn indented(text: &str) -> String {
    let mut depth = 0_usize;
    let indent = |line: &str| {
        depth -= usize::from(line.starts_with('}'));
        let indented = format!("{}{line}\n", "    ".repeat(depth));
        depth += usize::from(line.ends_with('{'));
        indented
    };
    text.lines().map(indent).collect()
}

struct Generator {
    random: Rng,
    /// How often, in percent, an operation that could fail is left unguarded.
    risk: u32,
    scope: Scope,
    /// The place in the scope of each variable that code has named so far.
    uses: Vec<usize>,
    /// The count of names so far.
    names: u32,
    /// What is left of the function's size.
    size: u32,
    favourites: Vec<Scalar>,
    records: Vec<Ty>,
    functions: Vec<Function>,
}

#[derive(Clone)]
struct Function {
    name: String,
    params: Vec<Param>,
    result: Ty,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Method,
    /// It has a first parameter, `levels`, that bounds the recursion.
    Recursive,
    /// A recursive function, seen from its own body.
    Unfinished,
}

impl Generator {
    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    fn takes_risk(&mut self) -> bool {
        self.chance(self.risk)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn word(&mut self, words: &'static str) -> &'static str {
        self.pick(&words.split(' ').collect::<Vec<_>>())
    }

    fn any_integer(&mut self) -> Scalar {
        Some(self.any_scalar()).filter(|scalar| scalar.is_int()).unwrap_or_else(|| Scalar(self.pick(&INTEGERS)))
    }

    fn any_scalar(&mut self) -> Scalar {
        match self.random.u8(..10) {
            0..8 if !self.favourites.is_empty() => self.pick(&self.favourites.clone()),
            _ if self.chance(65) => Scalar(self.pick(&INTEGERS)),
            _ => Scalar(self.word("f32 f64 bool bool char")),
        }
    }

    /// A `Copy` type. Even at depth zero it may be a struct or enum.
    fn any_type(&mut self, depth: u32) -> Ty {
        let part = |this: &mut Self| this.any_type(depth - 1);
        match self.random.u8(..20) {
            0 | 1 => self.records[self.random.usize(..self.records.len() + 2).min(self.records.len() - 1)].clone(),
            _ if depth == 0 => self.any_scalar().into(),
            2 => Ty::Tuple(vec![part(self); 2]),
            3 | 4 => Ty::Tuple((0..self.random.u8(2..4)).map(|_| part(self)).collect()),
            5..8 => Ty::Array(part(self).into(), self.pick(&[1, 2, 3, 3, 4])),
            8 if depth > 1 => Ty::Array(Box::new(self.any_scalar().into()), self.pick(&[9, 40])),
            9 | 10 => Ty::Option(part(self).into()),
            11 => Ty::Result(part(self).into(), Box::new(self.any_scalar().into())),
            _ => self.any_scalar().into(),
        }
    }

    fn any_param(&mut self) -> Param {
        let mode = self.pick(&[Mode::Shared, Mode::Mutable, Mode::Mutable]);
        match self.random.u8(..12) {
            0..3 => Param { mode, ty: self.any_type(1) },
            3 | 4 => Param { mode, ty: Ty::Slice(self.any_type(0).into()) },
            5 => Param { mode, ty: Ty::Vec(self.any_type(0).into()) },
            _ => Param { mode: Mode::Value, ty: self.any_type(1) },
        }
    }

    /// The types, constants and callees.
    fn items(&mut self, seed: u64) -> String {
        let mut text = String::new();
        if self.chance(30) {
            text += &self.record(format!("Local{seed}"));
        }
        if self.chance(30) {
            let (name, ty) = (self.fresh("K"), self.any_type(1));
            text += &format!("\nconst {name}: {ty} = {};\n", self.constant(&ty));
            self.declare(&name, Param { mode: Mode::Value, ty }, false);
        }
        if let Some(owner) = self.records.get(2).cloned().filter(|_| self.chance(70)) {
            let receiver = Param { mode: self.pick(&[Mode::Value, Mode::Shared, Mode::Mutable]), ty: owner.clone() };
            let method = self.callee(format!("method{seed}"), Some(receiver));
            text += &format!("\n#[overdub::overdub]\nimpl {owner} {{\n{method}}}\n");
        } else if self.chance(45) {
            text += &format!("\n#[overdub::overdub]\n{}", self.callee("callee".into(), None));
        }
        text
    }

    fn record(&mut self, name: String) -> String {
        let is_enum = self.chance(50);
        let paths = if is_enum {
            ["A", "B", "C"].map(|variant| format!("{name}::{variant}")).into()
        } else {
            vec![name.clone()]
        };
        let mut variant = |path: &String| {
            let types: Vec<Ty> = (0..self.random.u8(u8::from(!is_enum)..4)).map(|_| self.any_type(1)).collect();
            if self.chance(50) {
                Variant::positional(path, types)
            } else {
                Variant::named(path, ["p", "q", "r"].into_iter().zip(types))
            }
        };
        let variants: Vec<Variant> = paths.iter().map(&mut variant).collect();
        let body = join(variants.iter().map(|variant| variant.write(Ty::to_string).replace(&format!("{name}::"), "")));
        let declaration = match is_enum {
            true => format!("enum {name} {{ {body} }}"),
            false => format!("struct {body}{}", if variants[0].has_names { "" } else { ";" }),
        };
        self.records.push(Ty::Record(Record { name, variants }.into()));
        format!("\n#[derive(Clone, Copy, Debug, overdub::Reflect)]\n{declaration}\n")
    }

    fn callee(&mut self, name: String, receiver: Option<Param>) -> String {
        let mut params: Vec<_> = receiver.iter().map(|receiver| ("self".to_string(), receiver.clone())).collect();
        params.extend((0..self.random.u8(1..4)).map(|_| (self.fresh("p"), self.any_param())));
        let (result, types) = (self.any_type(1), params.iter().map(|param| param.1.clone()).collect());
        let form =
            if receiver.is_some() { Form::Method } else { self.pick(&[Form::Plain, Form::Plain, Form::Recursive]) };
        let function = Function { name, params: types, result, form };
        if form == Form::Recursive {
            self.functions.push(Function { form: Form::Unfinished, ..function.clone() });
            params.insert(0, ("levels".into(), Param { mode: Mode::Value, ty: types::U8.into() }));
        }
        let text = self.function(&function.name, params, &function.result, false);
        self.functions = vec![function];
        text
    }

    fn function(&mut self, name: &str, params: Vec<(String, Param)>, result: &Ty, is_entry: bool) -> String {
        self.scoped(|this| {
            let first = this.scope.variables.len();
            let params = join(params.into_iter().map(|(name, param)| {
                let is_mut = param.mode == Mode::Value && name != "levels";
                this.declare(&name, param.clone(), is_mut);
                let head = if is_mut { format!("mut {name}") } else { name.clone() };
                if name == "self" { format!("{}{head}", param.mode.prefix()) } else { format!("{head}: {param}") }
            }));
            this.scope.result = Some(result.clone());
            this.scope.is_in_long_loop = !is_entry && this.chance(70);
            this.size = OPENING_LOOP_SIZE;
            let mut body = if is_entry && this.chance(50) { this.opening_loop() } else { String::new() };
            this.size = if is_entry { ENTRY_SIZE } else { CALLEE_SIZE };
            if is_entry {
                body += &(this.let_value() + "\n");
            }
            while this.size > 0 {
                body += &this.statements(1, 3);
            }
            if is_entry || this.functions.iter().any(|function| function.form == Form::Unfinished) {
                body += &this.call_statement(1).map_or(String::new(), |call| call + "\n");
            }
            // The harness shows the entry's references.
            body += &this.observe(first + if is_entry { 4 } else { 0 });
            this.size = 2;
            format!("fn {name}({params}) -> {result} {{\n{body}{}\n}}\n", this.expr(result, 2))
        })
    }
}
