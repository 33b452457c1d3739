use std::fmt;

use overdub_ir::{Error, ErrorKind, Function, Result};

/// A parameter of the entry. Make one from a `usize` or a `&str`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Param {
    /// By its place in the IR's signature, from zero. A struct or tuple takes one place for each scalar in it.
    Place(usize),
    /// By its name in the source.
    Name(String),
}

impl From<usize> for Param {
    fn from(place: usize) -> Param {
        Param::Place(place)
    }
}

impl From<&str> for Param {
    fn from(name: &str) -> Param {
        Param::Name(name.into())
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Param::Place(place) => write!(f, "parameter {place}"),
            Param::Name(name) => write!(f, "parameter `{name}`"),
        }
    }
}

impl Param {
    /// The places of all of `params`, in that order.
    pub(crate) fn all_places(params: &[Param], function: &Function) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        for param in params {
            for place in param.places(function)? {
                if places.contains(&place) {
                    return Err(Error::new(
                        ErrorKind::Mismatch,
                        format!("{param} of `{}` is chosen twice", function.name()),
                    ));
                }
                places.push(place);
            }
        }
        Ok(places)
    }

    /// Its places among the parameters of `function`. There is at least one.
    pub(crate) fn places(&self, function: &Function) -> Result<Vec<usize>> {
        let params = function.params(function.body()).iter();
        let names: Vec<_> = params.map(|&param| function.first_assignment(param).map(|named| named.name())).collect();
        let is_meant = |&place: &usize| match self {
            Param::Place(meant) => *meant == place,
            Param::Name(meant) => names[place] == Some(meant),
        };
        let places: Vec<usize> = (0..names.len()).filter(is_meant).collect();
        if !places.is_empty() {
            return Ok(places);
        }
        let list = |(place, name): (usize, &Option<&str>)| {
            name.map_or(place.to_string(), |name| format!("{place} (`{name}`)"))
        };
        let list: Vec<String> = names.iter().enumerate().map(list).collect();
        let help = if list.is_empty() { "it has none".into() } else { format!("it has {}", list.join(", ")) };
        Err(Error::new(ErrorKind::NotFound, format!("`{}` has no {self}", function.name())).with_help(help))
    }
}
