//! The types of generated code.

use std::fmt;
use std::rc::Rc;

/// A scalar type, by its name.
#[derive(Clone, Copy, PartialEq)]
pub struct Scalar(pub &'static str);

pub const BOOL: Scalar = Scalar("bool");
pub const CHAR: Scalar = Scalar("char");
pub const U8: Scalar = Scalar("u8");
pub const U32: Scalar = Scalar("u32");
pub const USIZE: Scalar = Scalar("usize");

pub const INTEGERS: [&str; 10] = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "isize", "usize"];

impl Scalar {
    pub fn is_float(self) -> bool {
        self.0.starts_with('f')
    }

    pub fn is_signed(self) -> bool {
        self.0.starts_with('i')
    }

    pub fn is_int(self) -> bool {
        self.0.starts_with(['i', 'u'])
    }

    pub fn is_number(self) -> bool {
        self.is_int() || self.is_float()
    }

    pub fn bits(self) -> u32 {
        self.0[1..].parse().unwrap_or(usize::BITS)
    }

    pub fn range(self) -> (i128, i128) {
        let count = 1 << self.bits();
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }

    /// The integer type of the same width and the other signedness.
    pub fn counterpart(self) -> Scalar {
        Scalar(INTEGERS[INTEGERS.iter().position(|name| *name == self.0).expect("it is an integer") ^ 1])
    }
}

#[derive(Clone, PartialEq)]
pub enum Ty {
    Scalar(Scalar),
    Tuple(Vec<Ty>),
    Array(Box<Ty>, usize),
    Option(Box<Ty>),
    Result(Box<Ty>, Box<Ty>),
    Record(Rc<Record>),
    /// From here on, the types are not `Copy`.
    Slice(Box<Ty>),
    Vec(Box<Ty>),
    Closure(Rc<Callable>),
}

/// A struct if it has one variant, and else an enum.
#[derive(PartialEq)]
pub struct Record {
    pub name: String,
    pub variants: Vec<Variant>,
}

#[derive(Clone, PartialEq)]
pub struct Variant {
    /// Empty for a tuple.
    pub path: String,
    pub fields: Vec<(String, Ty)>,
    pub has_names: bool,
}

/// How a name holds its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Value,
    Shared,
    Mutable,
}

#[derive(Clone, PartialEq)]
pub struct Param {
    pub mode: Mode,
    pub ty: Ty,
}

#[derive(PartialEq)]
pub struct Callable {
    pub params: Vec<Param>,
    pub result: Ty,
    /// Whether a call changes the closure.
    pub is_mutating: bool,
}

impl Variant {
    pub fn positional(path: &str, types: impl IntoIterator<Item = Ty>) -> Variant {
        let fields = types.into_iter().enumerate().map(|(index, ty)| (index.to_string(), ty)).collect();
        Variant { path: path.into(), fields, has_names: false }
    }

    pub fn named(path: &str, fields: impl IntoIterator<Item = (&'static str, Ty)>) -> Variant {
        let fields = fields.into_iter().map(|(name, ty)| (name.into(), ty)).collect();
        Variant { path: path.into(), fields, has_names: true }
    }

    /// The variant as an expression, pattern or declaration, with `part` for each field.
    pub fn write(&self, mut part: impl FnMut(&Ty) -> String) -> String {
        let label = |name| if self.has_names { format!("{name}: ") } else { String::new() };
        let parts = join(self.fields.iter().map(|(name, ty)| label(name) + &part(ty)));
        match (self.has_names, self.fields.len()) {
            (true, _) => format!("{} {{ {parts} }}", self.path),
            (false, 0) => self.path.clone(),
            (false, _) => format!("{}({parts})", self.path),
        }
    }
}

impl Ty {
    pub fn scalar(&self) -> Option<Scalar> {
        if let Ty::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    pub fn is_copy(&self) -> bool {
        !matches!(self, Ty::Slice(_) | Ty::Vec(_) | Ty::Closure(_))
    }

    /// The element of an array, slice or `Vec`.
    pub fn element(&self) -> Option<&Ty> {
        match self {
            Ty::Array(element, _) | Ty::Slice(element) | Ty::Vec(element) => Some(element),
            _ => None,
        }
    }

    /// The forms of a tuple, struct or enum.
    pub fn variants(&self) -> Vec<Variant> {
        let holding = |path, ty: &Ty| Variant::positional(path, [ty.clone()]);
        match self {
            Ty::Tuple(fields) => vec![Variant::positional("", fields.iter().cloned())],
            Ty::Option(value) => vec![holding("Some", value), Variant::positional("None", [])],
            Ty::Result(value, error) => vec![holding("Ok", value), holding("Err", error)],
            Ty::Record(record) => record.variants.clone(),
            _ => Vec::new(),
        }
    }

    /// The fields of a tuple or struct.
    pub fn fields(&self) -> Vec<(String, Ty)> {
        <[Variant; 1]>::try_from(self.variants()).map_or(Vec::new(), |[only]| only.fields)
    }

    /// Whether this, or something that fields and indices lead to, is `wanted`.
    pub fn reaches(&self, wanted: &dyn Fn(&Ty) -> bool) -> bool {
        wanted(self)
            || self.element().is_some_and(|element| element.reaches(wanted))
            || self.fields().iter().any(|field| field.1.reaches(wanted))
    }
}

impl From<Scalar> for Ty {
    fn from(scalar: Scalar) -> Ty {
        Ty::Scalar(scalar)
    }
}

impl Mode {
    pub fn prefix(self) -> &'static str {
        match self {
            Mode::Value => "",
            Mode::Shared => "&",
            Mode::Mutable => "&mut ",
        }
    }
}

pub fn join(parts: impl IntoIterator<Item = impl ToString>) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Ty::Scalar(scalar) => scalar.fmt(f),
            Ty::Tuple(fields) => write!(f, "({})", join(fields)),
            Ty::Array(element, length) => write!(f, "[{element}; {length}]"),
            Ty::Option(value) => write!(f, "Option<{value}>"),
            Ty::Result(value, error) => write!(f, "Result<{value}, {error}>"),
            Ty::Record(record) => f.write_str(&record.name),
            Ty::Slice(element) => write!(f, "[{element}]"),
            Ty::Vec(element) => write!(f, "Vec<{element}>"),
            Ty::Closure(_) => f.write_str("_"),
        }
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.mode.prefix(), self.ty)
    }
}
