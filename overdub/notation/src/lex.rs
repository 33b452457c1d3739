//! Text to tokens.

use crate::{Mistake, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// An identifier, a path such as `model::f`, or fields such as `self.weights`.
    Name(&'a str),
    Number(&'a str),
    Mark(&'static str),
    End,
}

/// Longer ones first.
const MARKS: &str = "..= := += == != <= >= && || ** |> .. + - * / % ^ ! & | < > = ( ) [ ] , . $";

pub fn tokens(text: &str) -> Result<Vec<(Token<'_>, Span)>, Mistake> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let (token, len) = if first.is_ascii_digit() {
            let len = number_len(rest);
            (Token::Number(&rest[..len]), len)
        } else if starts_word(rest) {
            let len = name_len(rest);
            (Token::Name(&rest[..len]), len)
        } else if let Some(mark) = MARKS.split(' ').find(|mark| rest.starts_with(mark)) {
            (Token::Mark(mark), mark.len())
        } else {
            let span = start..start + first.len_utf8();
            return Err(Mistake::new(format!("`{}` is not part of index notation", first.escape_debug()), &span));
        };
        tokens.push((token, start..start + len));
        rest = rest[len..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

fn starts_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

fn word_len(text: &str) -> usize {
    text.find(|next: char| !next.is_alphanumeric() && next != '_').unwrap_or(text.len())
}

fn name_len(text: &str) -> usize {
    let mut len = word_len(text);
    loop {
        let rest = &text[len..];
        let is_field = |field: &&str| !field[word_len(field)..].trim_start().starts_with('(');
        match rest.strip_prefix("::").or(rest.strip_prefix('.').filter(is_field)).filter(|next| word_len(next) > 0) {
            Some(next) => len = text.len() - next.len() + word_len(next),
            None => return len,
        }
    }
}

/// Letters after the digits are included, so that `2i` is reported whole.
fn number_len(text: &str) -> usize {
    let mut len = word_len(text);
    if text[len..].strip_prefix('.').is_some_and(|rest| !rest.starts_with('.') && !starts_word(rest)) {
        len += 1 + word_len(&text[len + 1..]);
    }
    if text[..len].ends_with(['e', 'E']) && text[len..].starts_with(['+', '-']) {
        len += 1 + word_len(&text[len + 1..]);
    }
    len
}
