//! Infix text to postfix entries, with a stack of the operators that still wait for an operand.
//!
//! ```text
//! { name "=" sum ";" } sum
//! ```

use std::collections::HashMap;
use std::sync::Arc;

use overdub_ir::{Error, ErrorKind, Literal, Result, Scalar};

use super::language::Names;
use super::lex::{Kind, Lexer, Token};
use super::operator::MAX_ARITY;
use super::tree::{Entry, Place, Tree, too_large};
use super::{MAX_SIZE, Operator};

const MAX_TEXT_MIB: usize = 64;

/// How tightly an operator binds.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Strength {
    Sum,
    Product,
    Negation,
    Power,
    Atom,
}

pub const INFIX: [(char, Operator, Strength); 6] = [
    ('+', Operator::Add, Strength::Sum),
    ('-', Operator::Sub, Strength::Sum),
    ('*', Operator::Mul, Strength::Product),
    ('/', Operator::Div, Strength::Product),
    ('%', Operator::Rem, Strength::Product),
    ('^', Operator::Pow, Strength::Power),
];

struct Bracket<'a> {
    /// The `(`, or the name before it.
    token: Token<'a>,
    call: Option<Operator>,
    commas: usize,
    /// How many operators wait outside it.
    outer: usize,
}

struct Parser<'a, 'names> {
    lexer: Lexer<'a>,
    names: &'names mut Arc<Names>,
    ty: Scalar,
    tree: Tree,
    waiting: Vec<(Operator, Strength)>,
    brackets: Vec<Bracket<'a>>,
    definitions: HashMap<&'a str, Place>,
    /// Whether the last entry is a number with nothing around it, which a minus sign becomes part of.
    is_bare_number: bool,
}

/// New variables are added to `names`, if it allows that.
pub fn parse(text: &str, names: &mut Arc<Names>, ty: Scalar) -> Result<Tree> {
    if text.len() > MAX_TEXT_MIB << 20 {
        return Err(Error::new(ErrorKind::Parse, format!("a formula can be at most {MAX_TEXT_MIB} MiB long")));
    }
    let (tree, waiting, brackets, definitions) = Default::default();
    Parser { lexer: Lexer::new(text), names, ty, tree, waiting, brackets, definitions, is_bare_number: false }.whole()
}

impl<'a> Parser<'a, '_> {
    fn whole(&mut self) -> Result<Tree> {
        loop {
            let mut ahead = self.lexer;
            let name = Some(ahead.next()?).filter(|token| token.kind == Kind::Name && ahead.takes('='));
            if name.is_some() {
                self.lexer = ahead;
            }
            let end = self.sum()?;
            let root = self.tree.entries().len() as Place - 1;
            match (name, end.kind) {
                (None, Kind::End) => return self.tree.extract(root).map_err(|error| self.lexer.blame(end, &error)),
                (None, _) => return Err(self.expected("an operator", end)),
                (Some(name), Kind::End) => {
                    let error =
                        self.lexer.error(name, format!("`{:.60}` is defined, but no formula follows", name.text));
                    return Err(error.with_help("write only the right side, or go on after a `;`"));
                }
                (Some(name), _) => self.define(name, root)?,
            }
        }
    }

    fn define(&mut self, name: Token<'a>, root: Place) -> Result<()> {
        let is_taken = self.names.feature(name.text).is_some() || named_number(name.text).is_some();
        match is_taken || self.definitions.insert(name.text, root).is_some() {
            true => {
                let error = self.lexer.error(name, format!("`{:.60}` has a meaning already", name.text));
                Err(error.with_help("a definition needs a name that no variable, number or other definition has"))
            }
            false => Ok(()),
        }
    }

    /// Reads up to a `;` or the end, and returns that.
    fn sum(&mut self) -> Result<Token<'a>> {
        loop {
            self.operand()?;
            let mut token = self.next()?;
            while token.kind == Kind::Mark(')') {
                self.close(token)?;
                token = self.next()?;
            }
            if let Some(&(_, operator, strength)) = INFIX.iter().find(|infix| token.kind == Kind::Mark(infix.0)) {
                // A power groups to the right, and nothing binds more tightly.
                if strength != Strength::Power {
                    self.reduce(strength);
                }
                self.waiting.push((operator, strength));
                continue;
            }
            self.reduce(Strength::Sum);
            match (token.kind, self.brackets.last_mut()) {
                (Kind::Mark(','), Some(Bracket { call: Some(_), commas, .. })) if *commas < MAX_ARITY => *commas += 1,
                (Kind::End | Kind::Mark(';'), None) => return Ok(token),
                (Kind::End | Kind::Mark(';'), Some(&mut Bracket { token, call, .. })) => {
                    let what = call.map_or("this `(`", |_| "this call");
                    return Err(self.lexer.error(token, format!("{what} is never closed")));
                }
                (Kind::Name | Kind::Number | Kind::Mark('('), _) => {
                    let is_in_number = self.is_bare_number && token.text.starts_with(['_', '.']);
                    let help = match is_in_number {
                        true => "write a number as `1000`, `0.5` or `2.5e-3`",
                        false => "a product needs `*`, and a call its brackets",
                    };
                    return Err(self.expected("an operator", token).with_help(help));
                }
                (_, None) => return Err(self.expected("an operator", token)),
                (_, Some(_)) => return Err(self.expected("an operator or `)`", token)),
            }
        }
    }

    /// A definition takes one entry more here than in the result, whose own size is checked at the end.
    fn next(&mut self) -> Result<Token<'a>> {
        let token = self.lexer.next()?;
        if self.tree.entries().len() + self.waiting.len() > MAX_SIZE + 1 + self.definitions.len().min(MAX_SIZE) {
            return Err(self.lexer.blame(token, &too_large()));
        }
        Ok(token)
    }

    fn expected(&self, what: &str, found: Token<'_>) -> Error {
        let text = if found.kind == Kind::End { "the end".into() } else { format!("`{:.60}`", found.text) };
        self.lexer.error(found, format!("expected {what}, found {text}"))
    }

    /// Reads signs and opening brackets, and then a leaf.
    fn operand(&mut self) -> Result<()> {
        loop {
            let token = self.next()?;
            match token.kind {
                Kind::Mark('+') => {}
                Kind::Mark('-') => self.waiting.push((Operator::Neg, Strength::Negation)),
                Kind::Mark('(') => self.open(token, None)?,
                Kind::Name if self.lexer.takes('(') => {
                    let operator = self.names.operator(token.text).ok_or_else(|| self.unknown_function(token))?;
                    if self.lexer.takes(')') {
                        return self.call(token, operator, 0);
                    }
                    self.open(token, Some(operator))?;
                }
                Kind::Name => return self.name(token),
                Kind::Number => return self.number(token),
                _ => return Err(self.expected("a value", token)),
            }
        }
    }

    fn unknown_function(&self, token: Token<'_>) -> Error {
        let help = match self.names.operator(&token.text.to_lowercase()) {
            Some(operator) => format!("write `{operator}`"),
            None if self.names.feature(token.text).is_some() || token.text.chars().count() == 1 => {
                "a product needs `*`".into()
            }
            None => format!("a product needs `*`, and the functions are {}", self.names.functions().join(", ")),
        };
        self.lexer.error(token, format!("there is no function `{:.60}`", token.text)).with_help(help)
    }

    fn unknown_variable(&self, token: Token<'_>, error: Error) -> Error {
        let error = self.lexer.blame(token, &error);
        match token.text {
            "PI" | "Pi" => error.with_help("write `pi`"),
            "e" | "E" => error.with_help("write `exp(x)` for `e^x`, and `exp(1)` for the number"),
            name if self.names.operator(name).is_some() => error.with_help(format!("to call it, write `{name}(..)`")),
            _ => error,
        }
    }

    fn number(&mut self, token: Token<'_>) -> Result<()> {
        let value = match self.ty {
            Scalar::F32 => token.text.parse::<f32>().map(Literal::from),
            _ => token.text.parse::<f64>().map(Literal::from),
        };
        let value = value.ok().filter(|value| value.as_float().is_some_and(f64::is_finite));
        let too_great = || self.lexer.error(token, format!("`{:.60}` is too large for {}", token.text, self.ty));
        self.tree.push(Entry::constant(value.ok_or_else(too_great)?));
        self.is_bare_number = true;
        Ok(())
    }

    fn name(&mut self, token: Token<'_>) -> Result<()> {
        let number = named_number(token.text).filter(|_| self.names.feature(token.text).is_none());
        if let Some(&place) = self.definitions.get(token.text) {
            self.tree.push_use(place);
        } else if let Some(number) = number {
            self.tree.push(Entry::constant(Literal::from_float(self.ty, number)));
        } else {
            let feature = self.names.feature_or_new(token.text).map_err(|error| self.unknown_variable(token, error))?;
            self.tree.push(Entry::variable(feature));
        }
        self.is_bare_number = number.is_some();
        Ok(())
    }

    fn open(&mut self, token: Token<'a>, call: Option<Operator>) -> Result<()> {
        if self.brackets.len() == MAX_SIZE {
            return Err(self.lexer.error(token, format!("brackets can nest at most {MAX_SIZE} deep")));
        }
        self.brackets.push(Bracket { token, call, commas: 0, outer: self.waiting.len() });
        Ok(())
    }

    fn close(&mut self, token: Token<'_>) -> Result<()> {
        self.reduce(Strength::Sum);
        self.is_bare_number = false;
        match self.brackets.pop() {
            Some(Bracket { token, call: Some(operator), commas, .. }) => self.call(token, operator, commas + 1),
            Some(_) => Ok(()),
            None => Err(self.lexer.error(token, "this `)` closes nothing")),
        }
    }

    fn call(&mut self, name: Token<'_>, operator: Operator, count: usize) -> Result<()> {
        operator.check_arity_as(name.text, count).map_err(|error| self.lexer.blame(name, &error))?;
        self.tree.push(Entry::operator(operator));
        self.is_bare_number = false;
        Ok(())
    }

    /// Applies the operators in the innermost bracket that bind at least as tightly as `floor`.
    fn reduce(&mut self, floor: Strength) {
        let outer = self.brackets.last().map_or(0, |bracket| bracket.outer);
        while self.waiting.len() > outer
            && let Some((operator, _)) = self.waiting.pop_if(|(_, strength)| *strength >= floor)
        {
            if std::mem::take(&mut self.is_bare_number) && operator == Operator::Neg {
                let place = self.tree.entries().len() as Place - 1;
                let negated = self.tree.entry(place).payload ^ 1 << (self.ty.bits() - 1);
                self.tree.overwrite(place, Entry::constant(Literal::from_bits(self.ty, negated)));
            } else {
                self.tree.push(Entry::operator(operator));
            }
        }
    }
}

fn named_number(name: &str) -> Option<f64> {
    match name {
        "pi" | "π" => Some(std::f64::consts::PI),
        "inf" => Some(f64::INFINITY),
        "NaN" => Some(f64::NAN),
        _ => None,
    }
}
