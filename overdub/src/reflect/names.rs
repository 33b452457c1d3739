//! Reads the name that rustc gives a function item. A name that isn't understood only costs a host call.

use overdub_ir::{Primitive, Scalar};

use crate::signature::with_primitives;

pub(crate) struct Name {
    /// The whole path, without generic arguments. A method of a trait has the trait's path.
    pub path: String,
    /// The last segment.
    pub function: String,
    /// The type in `<Type as Trait>::function` or `<impl Type>::function`.
    pub owner: String,
    pub is_of_trait: bool,
    pub is_constructor: bool,
}

/// `text` up to the bracket that closes an open `<`, and what follows that bracket.
fn split_at_close(text: &str) -> (&str, &str) {
    let mut depth = 1;
    for (place, c) in text.char_indices() {
        depth += i32::from(c == '<') - i32::from(c == '>' && !text[..place].ends_with('-'));
        if depth == 0 {
            return (&text[..place], &text[place + 1..]);
        }
    }
    (text, "")
}

pub(crate) fn without_arguments(mut text: &str) -> String {
    let mut bare = String::new();
    while let Some((before, rest)) = text.split_once('<') {
        bare += before.strip_suffix("::").unwrap_or(before);
        text = split_at_close(rest).1;
    }
    bare + text
}

/// The last segment of a function item's name.
pub(crate) fn function_name(name: &'static str) -> &'static str {
    let function = Name::parse(name).function;
    name.rfind(&function).map_or(name, |start| &name[start..][..function.len()])
}

impl Name {
    pub fn parse(name: &str) -> Name {
        let (name, is_constructor) = name.strip_suffix("::{{constructor}}").map_or((name, false), |name| (name, true));
        let qualified = name.strip_prefix('<').map(split_at_close).and_then(|(inside, rest)| {
            let (owner, implemented) = inside.rsplit_once(" as ")?;
            Some((owner, without_arguments(implemented) + &without_arguments(rest)))
        });
        let is_of_trait = qualified.is_some();
        let (owner, path) = qualified.unwrap_or_else(|| {
            (name.split_once("<impl ").map_or("", |(_, rest)| split_at_close(rest).0), without_arguments(name))
        });
        let function = path.rsplit("::").next().unwrap_or_default().to_owned();
        Name { path, function, owner: owner.to_owned(), is_of_trait, is_constructor }
    }

    pub fn is_std(&self) -> bool {
        ["core::", "std::", "alloc::"].iter().any(|prefix| self.path.starts_with(prefix))
    }

    /// The segment before the last: a trait, a type or a module.
    pub fn parent(&self) -> &str {
        self.path.rsplit("::").nth(1).unwrap_or_default()
    }

    /// Whether this may be the function at `path`. A method call knows only the last segment of its receiver's type.
    pub fn may_mean(&self, path: &str) -> bool {
        let other = Name::parse(path);
        let holder = |name: &Name| match without_arguments(&name.owner).rsplit("::").next() {
            Some("") | None => name.parent().to_owned(),
            Some(owner) => owner.to_owned(),
        };
        let is_whole = self.path.matches("::").count() > 1;
        self.function == other.function && holder(self) == holder(&other) && (!is_whole || self.path == other.path)
    }

    pub fn scalar_owner(&self) -> Option<Scalar> {
        macro_rules! by_name {
            ($($scalar:ty)*) => {
                [$((stringify!($scalar), <$scalar>::TYPE)),*]
            };
        }
        with_primitives!(by_name).into_iter().find(|known| known.0 == self.owner).map(|known| known.1)
    }
}
