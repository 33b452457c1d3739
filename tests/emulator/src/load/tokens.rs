//! Words, numbers and operands.

use super::Parsed;
use crate::code::{Kind, Type};

pub struct Tokens<'a> {
    rest: &'a str,
    /// Empty at the end of the text.
    next: &'a str,
    next_line: u32,
    /// The line of the last token taken.
    pub line: u32,
}

#[derive(Clone, Copy)]
pub enum Number {
    Integer(u64),
    Single(f32),
    Double(f64),
}

impl Number {
    fn parse(word: &str) -> Option<Number> {
        let digits = |digits: &str, radix| u64::from_str_radix(digits.trim_end_matches('U'), radix).ok();
        Some(match word.split_at_checked(2) {
            Some(("0f" | "0F", hex)) if hex.len() == 8 => Number::Single(f32::from_bits(digits(hex, 16)? as u32)),
            Some(("0d" | "0D", hex)) if hex.len() == 16 => Number::Double(f64::from_bits(digits(hex, 16)?)),
            Some(("0x" | "0X", hex)) => Number::Integer(digits(hex, 16)?),
            Some(("0b" | "0B", binary)) => Number::Integer(digits(binary, 2)?),
            _ if word.contains(['.', 'e', 'E']) => Number::Double(word.parse().ok()?),
            _ => Number::Integer(digits(word, if word.starts_with('0') { 8 } else { 10 })?),
        })
    }

    pub fn bits(self, ty: Type) -> Parsed<u64> {
        Ok(match (self, ty.kind, ty.bits) {
            (Number::Integer(value), Kind::Predicate, _) => (value != 0).into(),
            (Number::Integer(value), Kind::Bits | Kind::Signed | Kind::Unsigned, _) => value & ty.mask(),
            (Number::Single(value), Kind::Float | Kind::Bits, 32) => value.to_bits().into(),
            (Number::Double(value), Kind::Float | Kind::Bits, 64) => value.to_bits(),
            (Number::Double(value), Kind::Float, 32) => (value as f32).to_bits().into(),
            _ => return Err("a constant is not of the instruction's type".into()),
        })
    }
}

pub enum Operand<'a> {
    /// With the offset added to it.
    Name(&'a str, u64),
    Not(&'a str),
    Number(Number),
    /// `[name + offset]`
    Address(&'a str, u64),
    /// `{a, b}` or `(a, b)`
    List(Vec<Operand<'a>>),
    /// `a|b`
    Pair(Box<[Operand<'a>; 2]>),
}

impl<'a> Operand<'a> {
    /// The members of a list, or else the operand alone.
    pub fn members(&self) -> &[Operand<'a>] {
        match self {
            Operand::List(members) => members,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn split(&self) -> (&Self, Option<&Self>) {
        match self {
            Operand::Pair(pair) => (&pair[0], Some(&pair[1])),
            _ => (self, None),
        }
    }
}

/// The length of the token at the start of `text`, which is not empty.
fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let in_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%');
    let until_not = |belongs: &dyn Fn(usize) -> bool| (1..bytes.len()).find(|&i| !belongs(i)).unwrap_or(bytes.len());
    match bytes[0] {
        b'"' => (until_not(&|i| bytes[i] != b'"' || bytes[i - 1] == b'\\') + 1).min(bytes.len()),
        b'.' => until_not(&|i| in_word(bytes[i])),
        b'0'..=b'9' => {
            let is_decimal = !matches!(bytes.get(1), Some(b'x' | b'X' | b'f' | b'F' | b'd' | b'D'));
            let signs_exponent = |i: usize| matches!(bytes[i - 1..=i], [b'e' | b'E', b'+' | b'-']);
            until_not(&|i| in_word(bytes[i]) || bytes[i] == b'.' || is_decimal && signs_exponent(i))
        }
        first if in_word(first) => {
            let in_double_colon =
                |i: usize| bytes[i] == b':' && (bytes[i - 1] == b':' || bytes.get(i + 1) == Some(&b':'));
            until_not(&|i| in_word(bytes[i]) || bytes[i] == b'.' || in_double_colon(i))
        }
        _ => text.ceil_char_boundary(1),
    }
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Tokens { rest: text, next: "", next_line: 1, line: 1 };
        tokens.take();
        tokens
    }

    pub fn peek(&self) -> &'a str {
        self.next
    }

    pub fn take(&mut self) -> &'a str {
        let taken = self.next;
        self.line = self.next_line;
        loop {
            let skipped = match self.rest.as_bytes() {
                [b' ' | b'\t' | b'\r', ..] => 1,
                [b'\n', ..] => {
                    self.next_line += 1;
                    1
                }
                [b'/', b'/', ..] => self.rest.find('\n').unwrap_or(self.rest.len()),
                [b'/', b'*', ..] => {
                    let Some(length) = self.rest[2..].find("*/") else { break };
                    self.next_line += self.rest[..length + 2].matches('\n').count() as u32;
                    length + 4
                }
                _ => break,
            };
            self.rest = &self.rest[skipped..];
        }
        (self.next, self.rest) = self.rest.split_at(if self.rest.is_empty() { 0 } else { token_length(self.rest) });
        taken
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.next == token;
        if found {
            self.take();
        }
        found
    }

    pub fn unexpected<T>(&mut self, wanted: &str) -> Parsed<T> {
        match self.take() {
            "" => Err(format!("expected {wanted}, found the end")),
            found => Err(format!("expected {wanted}, found `{found}`")),
        }
    }

    pub fn expect(&mut self, token: &str) -> Parsed {
        if self.eat(token) { Ok(()) } else { self.unexpected(&format!("`{token}`")) }
    }

    /// Drops what is left of the line of the last token taken.
    pub fn skip_line(&mut self) {
        while self.next_line == self.line && !self.next.is_empty() {
            self.take();
        }
    }

    pub fn skip_past(&mut self, token: &str) -> Parsed {
        while self.next != token && !self.next.is_empty() {
            self.take();
        }
        self.expect(token)
    }

    pub fn at_name(&self) -> bool {
        self.next.starts_with(|first: char| first.is_ascii_alphabetic() || matches!(first, '_' | '$' | '%'))
    }

    pub fn name(&mut self) -> Parsed<&'a str> {
        if self.at_name() { Ok(self.take()) } else { self.unexpected("a name") }
    }

    pub fn number(&mut self) -> Parsed<Number> {
        let negative = self.eat("-");
        let Some(number) = Number::parse(self.next) else { return self.unexpected("a number") };
        self.take();
        Ok(match number {
            _ if !negative => number,
            Number::Integer(value) => Number::Integer(value.wrapping_neg()),
            Number::Single(value) => Number::Single(-value),
            Number::Double(value) => Number::Double(-value),
        })
    }

    /// A size, a count or an alignment.
    pub fn size(&mut self) -> Parsed<usize> {
        match self.number()? {
            Number::Integer(value) if value <= u32::MAX.into() => Ok(value as usize),
            _ => Err("expected a size".into()),
        }
    }

    /// An optional `+ number`.
    pub fn offset(&mut self) -> Parsed<u64> {
        if self.eat("+") || self.next == "-" { self.number()?.bits(Type::U64) } else { Ok(0) }
    }

    /// Items with commas between them, and then `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return self.unexpected(&format!("`,` or `{close}`"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn scalar(&mut self) -> Parsed<Operand<'a>> {
        Ok(if self.at_name() { Operand::Name(self.take(), self.offset()?) } else { Operand::Number(self.number()?) })
    }

    pub fn operand(&mut self) -> Parsed<Operand<'a>> {
        Ok(if self.eat("{") {
            Operand::List(self.list("}", Self::scalar)?)
        } else if self.eat("(") {
            Operand::List(self.list(")", Self::scalar)?)
        } else if self.eat("!") {
            Operand::Not(self.name()?)
        } else if self.eat("[") {
            let address = Operand::Address(self.name()?, self.offset()?);
            self.expect("]")?;
            address
        } else {
            let first = self.scalar()?;
            if self.eat("|") { Operand::Pair(Box::new([first, self.scalar()?])) } else { first }
        })
    }
}
