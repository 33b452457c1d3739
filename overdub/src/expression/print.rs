//! A tree as infix text that parses to the same tree. A shared node is defined first, under a name.

use std::collections::BTreeMap;
use std::fmt;

use overdub_ir::{Literal, Scalar};

use super::Operator;
use super::parse::{INFIX, Strength};
use super::tree::{Item, Place, Tree};

enum Piece {
    Text(&'static str),
    Mark(char),
    /// A use of a node, in brackets if the flag is set.
    Operand(Place, bool),
}

struct Printer<'a> {
    tree: &'a Tree,
    variables: &'a [String],
    ty: Scalar,
    /// The number of each shared node, in an order in which each comes after those that it uses.
    shared: BTreeMap<Place, usize>,
    prefix: String,
}

/// `tree` is compact.
pub fn print(tree: &Tree, variables: &[String], ty: Scalar, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let target = |item| if let Item::Link(target) = item { Some((target, 0)) } else { None };
    let mut shared: BTreeMap<Place, usize> = tree.entries().iter().filter_map(|entry| target(entry.item())).collect();
    shared.values_mut().enumerate().for_each(|(number, own)| *own = number);
    let mut prefix = String::from("t");
    let is_taken = |prefix: &str| {
        let numbers = variables.iter().filter_map(|name| name.strip_prefix(prefix)?.parse::<usize>().ok());
        numbers.min().is_some_and(|number| number < shared.len())
    };
    while !shared.is_empty() && is_taken(&prefix) {
        prefix.push('_');
    }
    let printer = Printer { tree, variables, ty, shared, prefix };
    for (&place, number) in &printer.shared {
        write!(f, "{}{number} = ", printer.prefix)?;
        printer.formula(place, f)?;
        f.write_str("; ")?;
    }
    printer.formula(tree.root(), f)
}

fn infix(operator: Operator) -> Option<(char, Strength)> {
    INFIX.iter().find(|infix| infix.1 == operator).map(|infix| (infix.0, infix.2))
}

impl Printer<'_> {
    fn formula(&self, root: Place, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The next piece is last.
        let mut pieces = Vec::new();
        self.node(root, &mut pieces, f)?;
        while let Some(piece) = pieces.pop() {
            match piece {
                Piece::Text(text) => f.write_str(text)?,
                Piece::Mark('^') => f.write_str("^")?,
                Piece::Mark(mark) => write!(f, " {mark} ")?,
                Piece::Operand(place, _) if let Some(number) = self.shared.get(&place) => {
                    write!(f, "{}{number}", self.prefix)?;
                }
                Piece::Operand(place, false) => self.node(place, &mut pieces, f)?,
                Piece::Operand(place, true) => {
                    pieces.extend([Piece::Text(")"), Piece::Operand(place, false), Piece::Text("(")]);
                }
            }
        }
        Ok(())
    }

    fn strength(&self, place: Place) -> Strength {
        match self.tree.entry(place).item() {
            Item::Constant(bits) if bits >> (self.ty.bits() - 1) == 1 => Strength::Negation,
            Item::Operator(Operator::Neg) => Strength::Negation,
            Item::Operator(operator) => infix(operator).map_or(Strength::Atom, |(_, strength)| strength),
            _ => Strength::Atom,
        }
    }

    /// Writes the start of a node, and leaves the rest in `pieces`.
    fn node(&self, place: Place, pieces: &mut Vec<Piece>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operator = match self.tree.entry(place).item() {
            Item::Constant(bits) => return self.number(bits, f),
            Item::Variable(feature) => return f.write_str(&self.variables[feature as usize]),
            Item::Operator(operator) => operator,
            Item::Link(_) => unreachable!("children are resolved"),
        };
        match (&self.tree.children(place)[..], infix(operator)) {
            (&[left, right], Some((mark, own))) => {
                let needs_brackets = |place, groups_this_way: bool| {
                    self.strength(place) < own || self.strength(place) == own && !groups_this_way
                };
                pieces.extend([
                    Piece::Operand(right, needs_brackets(right, own == Strength::Power)),
                    Piece::Mark(mark),
                    Piece::Operand(left, needs_brackets(left, own != Strength::Power)),
                ]);
                Ok(())
            }
            (&[operand], _) if operator == Operator::Neg => {
                // A minus sign would become part of a bare number.
                let is_number = matches!(self.tree.entry(operand).item(), Item::Constant(_));
                pieces.push(Piece::Operand(operand, is_number || self.strength(operand) <= Strength::Negation));
                f.write_str("-")
            }
            (operands, _) => {
                pieces.push(Piece::Text(")"));
                for (number, &operand) in operands.iter().enumerate().rev() {
                    pieces.push(Piece::Operand(operand, false));
                    pieces.extend((number > 0).then_some(Piece::Text(", ")));
                }
                write!(f, "{operator}(")
            }
        }
    }

    fn number(&self, bits: u64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let literal = Literal::from_bits(self.ty, bits);
        let text = match (literal.as_float().expect("it is a float"), f.precision()) {
            (value, _) if value.is_nan() => "NaN".into(),
            (value, Some(digits)) => {
                let rounded = format!("{value:.*e}", digits.clamp(1, 17) - 1).parse::<f64>();
                format!("{:?}", rounded.ok().filter(|rounded| rounded.is_finite()).unwrap_or(value))
            }
            (_, None) => literal.to_string(),
        };
        f.write_str(text.strip_suffix(".0").unwrap_or(&text))
    }
}
