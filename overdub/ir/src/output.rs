//! Where a running program's text goes, and IO that is saved for later.

use std::{fmt, io};

use crate::{Error, ErrorKind, Result};

/// The stream that a print macro writes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// `print!` and `println!`
    Stdout,
    /// `eprint!` and `eprintln!`
    Stderr,
}

/// The destination of a running program's text.
#[non_exhaustive]
pub enum Output<'a> {
    /// The process's own streams, through `print!` and `eprint!`.
    Standard,
    /// One writer for both streams.
    Writer(&'a mut dyn io::Write),
}

impl fmt::Debug for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").finish_non_exhaustive()
    }
}

impl Output<'_> {
    /// Writes `text`, which was meant for `stream`.
    pub fn print(&mut self, stream: Stream, text: fmt::Arguments<'_>) -> Result<()> {
        match (self, stream) {
            (Output::Standard, Stream::Stdout) => print!("{text}"),
            (Output::Standard, Stream::Stderr) => eprint!("{text}"),
            (Output::Writer(writer), _) => {
                writer
                    .write_fmt(text)
                    .map_err(|cause| Error::new(ErrorKind::Io, format!("can't write output: {cause}")))?;
            }
        }
        Ok(())
    }
}

type Replay = dyn FnOnce(&mut Output<'_>) -> Result<()> + Send + Sync;

/// IO that a call deferred. Run it later, on any thread, or drop it to discard the IO.
#[must_use = "the deferred IO happens only if the callback is run"]
pub struct Callback(Box<Replay>);

impl Callback {
    /// A callback that calls `replay`.
    pub fn new(replay: impl FnOnce(&mut Output<'_>) -> Result<()> + Send + Sync + 'static) -> Callback {
        Callback(Box::new(replay))
    }

    /// Performs the IO in its original order, on the streams that the source named.
    pub fn run(self) -> Result<()> {
        (self.0)(&mut Output::Standard)
    }

    /// Performs the IO in its original order, with all text going to `writer`.
    pub fn write_to(self, mut writer: impl io::Write) -> Result<()> {
        (self.0)(&mut Output::Writer(&mut writer))
    }
}

/// The callback that runs each in turn.
impl FromIterator<Callback> for Callback {
    fn from_iter<I: IntoIterator<Item = Callback>>(callbacks: I) -> Callback {
        let callbacks = Vec::from_iter(callbacks);
        Callback::new(|output| callbacks.into_iter().try_for_each(|callback| (callback.0)(output)))
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Callback")
    }
}
