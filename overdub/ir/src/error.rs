//! The one error type.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Callback, Location};

/// A result with overdub's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The code is outside what reflection, a pass or a back end can handle.
    Unsupported,
    /// The IR is ill-formed.
    Invalid,
    /// Text could not be parsed.
    Parse,
    /// Arguments, types, shapes or a signature don't fit.
    Mismatch,
    /// A name or a handle stands for nothing here.
    NotFound,
    /// A name is taken.
    AlreadyExists,
    /// An edit would make a node depend on itself.
    Cycle,
    /// The program failed where the native function would have panicked or run out of stack or memory.
    Failed,
    /// A file or a stream could not be read or written.
    Io,
}

/// An error with the user's source line and a remedy. `Debug` shows it as `Display` does, for `unwrap` and `main`.
///
/// Clones share any deferred IO, which goes to the first that takes it.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<Location>,
    help: Option<String>,
    io: Option<Arc<Mutex<Option<Callback>>>>,
}

impl Error {
    /// An error with no location yet.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Box::new(Details { kind, message: message.into(), location: None, help: None, io: None }))
    }

    /// Places the error, unless it has a place already.
    #[must_use]
    pub fn at<'a>(mut self, location: impl Into<Option<&'a Location>>) -> Error {
        self.0.location = self.0.location.take().or_else(|| location.into().cloned());
        self
    }

    /// Adds a remedy.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Error {
        self.0.help = Some(help.into());
        self
    }

    /// Attaches the IO that was deferred before the failure.
    #[must_use]
    pub fn with_io(mut self, io: Callback) -> Error {
        self.0.io = Some(Arc::new(Mutex::new(Some(io))));
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn prefixed(mut self, prefix: &str) -> Error {
        self.0.message.insert_str(0, prefix);
        self
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The headline. For a [failure](ErrorKind::Failed), it is the message of the native panic.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where in the user's source it happened.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// The remedy.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// Takes the IO that a sliced function deferred before it failed.
    pub fn take_io(&mut self) -> Option<Callback> {
        self.0.io.take()?.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.message())?;
        let line = self.location().map_or(String::new(), |location| location.line().to_string());
        let gutter = " ".repeat(line.len().max(1));
        if let Some(location) = self.location() {
            write!(f, "\n{gutter}--> {location}")?;
            if let Some(text) = location.line_text() {
                let skipped = location.column().saturating_sub(1) as usize;
                let indent: String = text.chars().take(skipped).map(|c| if c == '\t' { c } else { ' ' }).collect();
                let width = text.chars().skip(skipped).take(location.width() as usize).count().max(1);
                write!(f, "\n{gutter} |\n{line} | {text}\n{gutter} | {indent}{}", "^".repeat(width))?;
            }
        }
        self.help().map_or(Ok(()), |help| write!(f, "\n{gutter} = help: {help}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Error {
        Error::new(ErrorKind::Io, cause.to_string())
    }
}
