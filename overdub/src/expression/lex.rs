//! Infix text as tokens.

use std::ops::Range;

use overdub_ir::{Error, ErrorKind, Location, Result, Source};

/// An error doesn't quote a longer line.
const LONGEST_QUOTED: usize = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Number,
    Name,
    /// `**` is `^`, and the typeset forms of marks are the plain ones.
    Mark(char),
    End,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    text: &'a str,
    place: usize,
}

fn starts_name(first: char) -> bool {
    first.is_alphabetic() || first == '_'
}

/// A superscript is left out, so that `x²` is not quietly a variable.
fn name_len(text: &str) -> usize {
    text.find(|next: char| !starts_name(next) && !matches!(next, '0'..='9' | '₀'..='₉')).unwrap_or(text.len())
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(starts_name) && name_len(text) == text.len()
}

fn number_len(text: &str) -> usize {
    let digits_from = |start: usize| start + text[start..].bytes().take_while(u8::is_ascii_digit).count();
    let mut len = digits_from(0);
    if text[len..].starts_with('.') {
        len = digits_from(len + 1);
    }
    if let Some(exponent) = text[len..].strip_prefix(['e', 'E']) {
        let start = text.len() - exponent.strip_prefix(['+', '-']).unwrap_or(exponent).len();
        len = Some(digits_from(start)).filter(|&end| end > start).unwrap_or(len);
    }
    len
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Lexer<'a> {
        Lexer { text, place: text.len() - text.trim_start_matches('\u{feff}').len() }
    }

    pub fn next(&mut self) -> Result<Token<'a>> {
        let rest = self.text[self.place..].trim_start();
        let start = self.text.len() - rest.len();
        let Some(first) = rest.chars().next() else {
            return Ok(Token { kind: Kind::End, text: "", start: self.place });
        };
        let (kind, len) = match first {
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|next: char| next.is_ascii_digit()) => {
                (Kind::Number, number_len(rest))
            }
            _ if starts_name(first) => (Kind::Name, name_len(rest)),
            '*' if rest.starts_with("**") => (Kind::Mark('^'), 2),
            '+' | '-' | '*' | '/' | '%' | '^' | '(' | ')' | ',' | '=' | ';' => (Kind::Mark(first), 1),
            '−' => (Kind::Mark('-'), first.len_utf8()),
            '×' | '·' | '⋅' => (Kind::Mark('*'), first.len_utf8()),
            '÷' => (Kind::Mark('/'), first.len_utf8()),
            _ => {
                let message = format!("`{}` is not part of a formula", first.escape_debug());
                return Err(self.error_in(start..start + first.len_utf8(), message));
            }
        };
        self.place = start + len;
        Ok(Token { kind, text: &rest[..len], start })
    }

    /// Takes the next token if it is `mark`.
    pub fn takes(&mut self, mark: char) -> bool {
        let rest = self.text[self.place..].trim_start().strip_prefix(mark);
        rest.inspect(|rest| self.place = self.text.len() - rest.len()).is_some()
    }

    pub fn error(&self, token: Token<'_>, message: impl Into<String>) -> Error {
        self.error_in(token.start..token.start + token.text.len(), message.into())
    }

    /// `error` as a fault of `token`.
    pub fn blame(&self, token: Token<'_>, error: &Error) -> Error {
        error.help().into_iter().fold(self.error(token, error.message()), Error::with_help)
    }

    fn error_in(&self, span: Range<usize>, message: String) -> Error {
        let (before, count) = (&self.text[..span.start], |text: &str| text.chars().count() as u32);
        let line_start = before.rfind('\n').map_or(0, |end| end + 1);
        let number = 1 + before.matches('\n').count() as u32;
        let line = self.text[line_start..].lines().next().filter(|line| line.len() <= LONGEST_QUOTED);
        let source = Source::new("<expression>", number, line.unwrap_or(""));
        let location = Location::new(&source, number, 1 + count(&before[line_start..]), count(&self.text[span]));
        Error::new(ErrorKind::Parse, message).at(&location)
    }
}
