//! The text of one kernel: its registers, labels and instructions.

use std::fmt::{self, Write};
use std::rc::Rc;

use overdub_ir::{Literal, Scalar};

/// A register or an immediate. An integer of under 32 bits is held extended, as its sign says.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Operand {
    pub ty: Scalar,
    text: Rc<str>,
}

/// The prefix and the declared type of each class of registers.
const CLASSES: [(&str, &str); 5] = [("p", "pred"), ("r", "b32"), ("rd", "b64"), ("f", "f32"), ("fd", "f64")];

/// The type of arithmetic on a scalar.
pub fn suffix(ty: Scalar) -> &'static str {
    match ty {
        Scalar::Bool => "pred",
        Scalar::F32 | Scalar::F64 | Scalar::U64 => ty.name(),
        Scalar::I64 => "s64",
        _ if ty.is_signed() => "s32",
        _ => "u32",
    }
}

/// The type of logic on a scalar.
pub fn untyped(ty: Scalar) -> &'static str {
    match ty {
        Scalar::Bool => "pred",
        _ if ty.bits() == 64 => "b64",
        _ => "b32",
    }
}

/// PTX is ASCII, comments included.
pub fn ascii(text: &str) -> String {
    text.replace(char::is_whitespace, " ").replace(|c: char| c != ' ' && !c.is_ascii_graphic(), "?")
}

impl Operand {
    pub fn named(ty: Scalar, text: &str) -> Operand {
        Operand { ty, text: text.into() }
    }

    pub fn int(ty: Scalar, value: i128) -> Operand {
        Operand::immediate(Literal::from_int(ty, value))
    }

    /// Of any type but `bool`.
    pub fn immediate(literal: Literal) -> Operand {
        let text = match (literal.ty(), literal.as_int()) {
            (Scalar::F32, _) => format!("0f{:08X}", literal.bits()),
            (_, None) => format!("0d{:016X}", literal.bits()),
            (_, Some(small)) if small.abs() < 1 << 31 => small.to_string(),
            (..) => format!("{:#x}", literal.bits()),
        };
        Operand::named(literal.ty(), &text)
    }

    pub fn is_register(&self) -> bool {
        self.text.starts_with('%')
    }

    /// The same bits, read as another type of the same class.
    pub fn retyped(&self, ty: Scalar) -> Operand {
        Operand { ty, text: self.text.clone() }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Default)]
pub struct Code {
    declarations: String,
    prologue: String,
    body: String,
    registers: [usize; 5],
    labels: usize,
}

/// `op!(code, ty, "opcode", a, b)` appends the instruction, and gives the new register of type `ty` that it sets.
macro_rules! op {
    ($code:expr, $ty:expr, $opcode:literal $(, $operand:expr)+) => {{
        let operands = [$($operand.to_string()),+];
        $code.op($ty, &format!($opcode), &operands)
    }};
}
pub(super) use op;

impl Code {
    pub fn register(&mut self, ty: Scalar) -> Operand {
        let class = match ty {
            Scalar::Bool => 0,
            _ => 1 + usize::from(ty.bits() == 64) + 2 * usize::from(ty.is_float()),
        };
        self.registers[class] += 1;
        Operand::named(ty, &format!("%{}{}", CLASSES[class].0, self.registers[class] - 1))
    }

    pub fn registers(&mut self, types: impl IntoIterator<Item = Scalar>) -> Vec<Operand> {
        types.into_iter().map(|ty| self.register(ty)).collect()
    }

    /// A new name that ends in a number.
    pub fn name(&mut self, stem: &str) -> String {
        self.labels += 1;
        format!("{stem}{}", self.labels)
    }

    pub fn label(&mut self, name: &str) {
        self.raw(format_args!("{name}:"));
    }

    pub fn raw(&mut self, text: fmt::Arguments<'_>) {
        writeln!(self.body, "{text}").expect("a string takes any text");
    }

    pub fn line(&mut self, text: fmt::Arguments<'_>) {
        self.raw(format_args!("    {text};"));
    }

    pub fn declare(&mut self, text: fmt::Arguments<'_>) {
        self.declarations += &format!("    {text};\n");
    }

    /// Adds an instruction before all of the body.
    pub fn at_start(&mut self, text: fmt::Arguments<'_>) {
        self.prologue += &format!("    {text};\n");
    }

    pub fn op(&mut self, ty: Scalar, opcode: &str, operands: &[String]) -> Operand {
        let result = self.register(ty);
        self.line(format_args!("{opcode} {result}, {}", operands.join(", ")));
        result
    }

    pub fn constant(&mut self, literal: Literal) -> Operand {
        match literal.ty() {
            Scalar::Bool => op!(self, Scalar::Bool, "mov.pred", -(literal.bits() as i32)),
            _ => Operand::immediate(literal),
        }
    }

    pub fn assign(&mut self, to: &Operand, from: &Operand) {
        self.line(format_args!("mov.{} {to}, {from}", suffix(to.ty)));
    }

    pub fn copy(&mut self, from: &Operand) -> Operand {
        let copy = self.register(from.ty);
        self.assign(&copy, from);
        copy
    }

    pub fn in_register(&mut self, operand: &Operand) -> Operand {
        if operand.is_register() { operand.clone() } else { self.copy(operand) }
    }

    /// Assigns as if all at once.
    pub fn assign_all(&mut self, to: &[Operand], from: &[Operand]) {
        let is_overwritten = |place: usize| to[..place].iter().any(|earlier| earlier.text == from[place].text);
        let safe = |place| if is_overwritten(place) { self.copy(&from[place]) } else { from[place].clone() };
        let from: Vec<Operand> = (0..from.len()).map(safe).collect();
        to.iter().zip(&from).filter(|(to, from)| to.text != from.text).for_each(|(to, from)| self.assign(to, from));
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ((prefix, ty), count) in CLASSES.iter().zip(self.registers).filter(|class| class.1 > 0) {
            writeln!(f, "    .reg .{ty} %{prefix}<{count}>;")?;
        }
        write!(f, "{}\n{}{}", self.declarations, self.prologue, self.body)
    }
}
