//! The text form of a module. `docs/ir.md` has the grammar.

mod lex;
mod parse;
mod print;

use std::fmt::{self, Write};

/// The version on the first line of IR text. It grows whenever old text would mean something else.
pub const TEXT_VERSION: u32 = 1;

/// A string in double quotes, with the escapes that the lexer reads.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for c in self.0.chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}")?,
                '\n' => f.write_str("\\n")?,
                _ if c.is_control() => write!(f, "{}", c.escape_unicode())?,
                _ => f.write_char(c)?,
            }
        }
        f.write_char('"')
    }
}

/// Whether `c` can be part of a name, keyword or number.
fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-' | '+')
}
