//! A tree without its elements.

use std::fmt;

use overdub_arrays::block::ArrayType;
use overdub_ir::{Literal, Scalar};

/// One node of a tree. Each is followed by those of its children.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Token {
    Array,
    Static(Literal),
    Tuple(usize),
    List(usize),
    /// With its name and those of its fields.
    Struct(&'static str, &'static [&'static str]),
}

/// How a [`Tree`](super::Tree) nests, with the type and shape of each array and the bits of each static value.
///
/// `Display` shows it as Rust would: `(Layer { w: f32[3, 2], b: f32[2] }, static 0.5)`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Structure {
    pub(crate) tokens: Vec<Token>,
    pub(crate) types: Vec<ArrayType>,
}

impl Structure {
    /// The element type and the shape of each array, in the order in which they are written.
    pub fn arrays(&self) -> impl ExactSizeIterator<Item = (Scalar, &[usize])> {
        self.types.iter().map(|own| (own.ty, &own.shape[..]))
    }

    pub(super) fn tuple<const N: usize>(parts: [&Structure; N]) -> Structure {
        let tokens = [Token::Tuple(N)].into_iter().chain(parts.iter().flat_map(|part| part.tokens.iter().copied()));
        Structure { tokens: tokens.collect(), types: parts.iter().flat_map(|part| part.types.clone()).collect() }
    }

    /// The same tree of other arrays.
    pub(super) fn with(&self, types: impl IntoIterator<Item = ArrayType>) -> Structure {
        Structure { tokens: self.tokens.clone(), types: types.into_iter().collect() }
    }

    /// The tree with these texts for its arrays.
    pub(super) fn text(&self, arrays: impl IntoIterator<Item = String>) -> String {
        fn next(tokens: &mut std::slice::Iter<'_, Token>, arrays: &mut dyn Iterator<Item = String>) -> String {
            let token = tokens.next().copied();
            let mut children = |count| (0..count).map(|_| next(tokens, arrays)).collect::<Vec<_>>();
            match token {
                None | Some(Token::Array) => arrays.next().unwrap_or_default(),
                Some(Token::Static(literal)) => format!("static {literal}"),
                Some(Token::Tuple(len)) => format!("({})", children(len).join(", ")),
                Some(Token::List(len)) => format!("[{}]", children(len).join(", ")),
                Some(Token::Struct(name, fields)) => {
                    let fields =
                        fields.iter().zip(children(fields.len())).map(|(name, text)| format!("{name}: {text}"));
                    format!("{name} {{ {} }}", fields.collect::<Vec<_>>().join(", "))
                }
            }
        }
        next(&mut self.tokens.iter(), &mut arrays.into_iter())
    }
}

impl fmt::Display for Structure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(self.types.iter().map(ArrayType::to_string)))
    }
}

impl fmt::Debug for Structure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
