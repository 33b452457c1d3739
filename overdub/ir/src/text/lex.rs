//! Text to tokens.

use std::sync::Arc;

use super::is_word_char;
use crate::{Error, ErrorKind, Location, Result, Source};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind<'a> {
    /// A name, keyword or number.
    Word(&'a str),
    Quoted(String),
    /// One character, or `->` as `'>'`.
    Mark(char),
    EndOfLine,
    EndOfText,
}

pub(super) struct Token<'a> {
    pub kind: Kind<'a>,
    pub location: Location,
}

pub(super) fn syntax_error(message: impl Into<String>, location: &Location) -> Error {
    Error::new(ErrorKind::Parse, message).at(location)
}

/// The tokens of `text`, ending in `EndOfText`. Blank lines and `//` comments give none.
pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let source: Arc<Source> = Source::new("IR text", 1, text);
    let mut tokens = Vec::new();
    let mut end = Location::new(&source, 1, 1, 1);
    for (line, mut rest) in (1..).zip(text.lines()) {
        let (mut column, count_before) = (1, tokens.len());
        while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with("//")) {
            let (kind, length) = match first {
                '"' => quoted(rest).ok_or_else(|| {
                    syntax_error("bad or unfinished string", &Location::new(&source, line, column, 1))
                })?,
                '-' if rest.starts_with("->") => (Kind::Mark('>'), 2),
                _ if is_word_char(first) => {
                    let length = rest.find(|c| !is_word_char(c)).unwrap_or(rest.len());
                    (Kind::Word(&rest[..length]), length)
                }
                _ => (Kind::Mark(first), first.len_utf8()),
            };
            let width = rest[..length].chars().count() as u32;
            if !first.is_whitespace() {
                tokens.push(Token { kind, location: Location::new(&source, line, column, width) });
            }
            (rest, column) = (&rest[length..], column.saturating_add(width));
        }
        if tokens.len() > count_before {
            end = Location::new(&source, line, column, 1);
            tokens.push(Token { kind: Kind::EndOfLine, location: end.clone() });
        }
    }
    tokens.push(Token { kind: Kind::EndOfText, location: end });
    Ok(tokens)
}

/// The string that `text` starts with, and its length in bytes.
fn quoted(text: &str) -> Option<(Kind<'static>, usize)> {
    let mut value = String::new();
    let mut chars = text[1..].chars();
    loop {
        value.push(match chars.next()? {
            '"' => return Some((Kind::Quoted(value), text.len() - chars.as_str().len())),
            '\\' => match chars.next()? {
                'n' => '\n',
                c @ ('"' | '\\') => c,
                'u' => {
                    let (digits, rest) = chars.as_str().strip_prefix('{')?.split_once('}')?;
                    chars = rest.chars();
                    char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
                }
                _ => return None,
            },
            c => c,
        });
    }
}
