//! The source variables that values stand for.

use std::collections::HashSet;
use std::sync::Arc;

use crate::{Function, Location, Value};

/// A variable of the source, at one place where it gets a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(Arc<(Box<str>, Option<Location>)>);

impl Name {
    pub(crate) fn new(text: &str, location: Option<Location>) -> Name {
        Name(Arc::new((text.into(), location)))
    }

    /// How the variable is spelled.
    pub fn as_str(&self) -> &str {
        &self.0.0
    }

    /// Where the variable gets the value.
    pub fn location(&self) -> Option<&Location> {
        self.0.1.as_ref()
    }
}

/// The names of one function. A finished function has them in order of value, with no repeats.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names(Vec<(Value, Name)>);

impl Names {
    pub fn add(&mut self, value: Value, name: Name) {
        self.0.push((value, name));
    }

    pub fn settle(&mut self, value_count: usize) {
        self.0.sort_by_key(|&(value, _)| value);
        let mut settled = Vec::with_capacity(self.0.len());
        for group in self.0.chunk_by(|a, b| a.0 == b.0).filter(|group| group[0].0.index() < value_count) {
            let mut seen = HashSet::new();
            for (value, name) in group {
                let place = name.location().map(|at| (at.file(), at.line(), at.column()));
                if group.len() == 1 || seen.insert((name.as_str(), place)) {
                    settled.push((*value, name.clone()));
                }
            }
        }
        self.0 = settled;
    }
}

impl Function {
    /// The variables that `value` stands for.
    pub fn names(&self, value: Value) -> impl Iterator<Item = &Name> {
        let start = self.names.0.partition_point(|&(named, _)| named < value);
        self.names.0[start..].iter().take_while(move |&&(named, _)| named == value).map(|(_, name)| name)
    }

    /// Every value that has a name, once for each name.
    pub fn named_values(&self) -> impl Iterator<Item = (Value, &Name)> {
        self.names.0.iter().map(|(value, name)| (*value, name))
    }
}
