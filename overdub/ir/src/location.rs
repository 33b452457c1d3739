//! Where in the user's source an op came from.

use std::fmt;
use std::sync::Arc;

/// A file, with as much of its text as was kept at build time.
#[derive(Debug)]
pub struct Source {
    file: Box<str>,
    first_line: u32,
    text: Box<str>,
}

impl Source {
    /// The part of `file` that starts at the beginning of `first_line`. `text` may be empty.
    pub fn new(file: &str, first_line: u32, text: &str) -> Arc<Source> {
        Arc::new(Source { file: file.into(), first_line, text: text.into() })
    }

    /// The path of the file, as `file!()` gives it.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The lines that were kept, each with its number.
    pub fn lines(&self) -> impl Iterator<Item = (u32, &str)> {
        (self.first_line..).zip(self.text.lines())
    }
}

/// A place in a source file. Lines and columns count from 1, as in panic messages.
#[derive(Clone)]
pub struct Location {
    source: Arc<Source>,
    line: u32,
    column: u32,
    width: u32,
}

impl Location {
    /// The `width` characters from `line` and `column` on.
    pub fn new(source: &Arc<Source>, line: u32, column: u32, width: u32) -> Location {
        Location { source: source.clone(), line, column, width }
    }

    /// The path of the file, as `file!()` gives it.
    pub fn file(&self) -> &str {
        &self.source.file
    }

    /// The text that it is in.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// The line.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The column.
    pub fn column(&self) -> u32 {
        self.column
    }

    /// The text of the line, if it was kept.
    pub fn line_text(&self) -> Option<&str> {
        self.source.text.lines().nth(self.line.checked_sub(self.source.first_line)? as usize)
    }

    pub(crate) fn width(&self) -> u32 {
        self.width
    }
}

impl From<&std::panic::Location<'_>> for Location {
    fn from(caller: &std::panic::Location<'_>) -> Location {
        Location::new(&Source::new(caller.file(), 1, ""), caller.line(), caller.column(), 1)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        (self.line, self.column, self.file()) == (other.line, other.column, other.file())
    }
}

impl Eq for Location {}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file(), self.line, self.column)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
