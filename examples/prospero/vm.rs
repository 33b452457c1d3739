//! Reads the `.vm` format of fidget: one operation a line, as `name op operands`, of which the last is the result.

use std::collections::HashMap;
use std::error::Error;

use overdub::expression::{Builder, Expression, Language, NodeId, Operator};

const VARIABLES: [&str; 3] = ["var-x", "var-y", "var-z"];

/// An expression in `x`, `y` and `z`. An operation that is used twice is a shared node.
pub fn parse(text: &str) -> Result<Expression<f32>, Box<dyn Error>> {
    let language = Language::with_variables(["x", "y", "z"])?;
    let mut reader = Reader { builder: language.builder(), language, nodes: HashMap::new() };
    let mut last = None;
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    for (line, number) in lines.zip(1..) {
        let code = line.split_once('#').map_or(line, |(code, _)| code);
        if let [name, words @ ..] = &code.split_whitespace().collect::<Vec<_>>()[..] {
            last = Some(reader.define(name, words).map_err(|cause| format!("line {number}: {cause}"))?);
        }
    }
    Ok(reader.builder.finish(last.ok_or("it has no operations")?)?)
}

struct Reader<'a> {
    language: Language<f32>,
    builder: Builder<f32>,
    nodes: HashMap<&'a str, NodeId>,
}

impl<'a> Reader<'a> {
    fn define(&mut self, name: &'a str, words: &[&str]) -> Result<NodeId, Box<dyn Error>> {
        let (&op, operands) = words.split_first().ok_or_else(|| format!("`{name:.40}` has no operation"))?;
        let node = match (op, VARIABLES.iter().position(|&variable| variable == op), operands) {
            (_, Some(feature), []) => self.builder.variable(feature)?,
            (_, Some(_), _) => return Err(format!("`{op}` takes no operands").into()),
            ("const", _, [digits]) => {
                self.builder.constant(digits.parse().map_err(|_| format!("`{digits:.40}` is not a number"))?)?
            }
            ("const", ..) => return Err("`const` takes one number".into()),
            _ => {
                let operator: Operator =
                    self.language.operator(op).ok_or_else(|| format!("`{op:.40}` is not an operation"))?;
                let find = |name: &&str| {
                    self.nodes.get(name).copied().ok_or_else(|| format!("`{name:.40}` is not defined above"))
                };
                self.builder.apply(operator, &operands.iter().map(find).collect::<Result<Vec<_>, _>>()?)?
            }
        };
        match self.nodes.insert(name, node) {
            Some(_) => Err(format!("`{name:.40}` is defined twice").into()),
            None => Ok(node),
        }
    }
}
