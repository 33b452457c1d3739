//! Pages that show what overdub did. Each is one HTML file that makes no network request. `docs/viewer.md` is the guide.
//!
//! ```no_run
//! #[overdub::overdub]
//! fn damp(x: &[f64], y: &mut [f64]) {
//!     for i in 0..x.len() {
//!         y[i] = (-x[i]).exp() * x[i].sin();
//!     }
//! }
//!
//! overdub::viewer::write(&overdub::jit(damp)?, "damp.html")?;
//! # Ok::<(), overdub::Error>(())
//! ```
//!
//! With `OVERDUB_VIEW=folder`, a program writes the page of everything that it compiles, and of each graph and
//! tracer that it drops.

mod calls;
mod diagram;
mod environment;
mod function;
mod graph;
mod listing;
mod loops;
mod page;

use std::path::Path;

use overdub_ir::{Error, ErrorKind, Result};

pub(crate) use self::environment::write_if_asked;
pub(crate) use self::function::Compilation;

mod sealed {
    pub trait Sealed {}
}

/// What has a page: a [`Graph`](crate::graph::Graph), a [`Tracer`](crate::contexts::Tracer), a [`Jit`](crate::Jit) or a
/// [`Program`](crate::Program).
pub trait View: sealed::Sealed {
    /// The page.
    ///
    /// # Errors
    /// A program doesn't compile.
    fn to_html(&self) -> Result<String>;
}

/// Writes the page of `subject` to a file.
///
/// # Errors
/// A program doesn't compile, or the file can't be written.
pub fn write(subject: &impl View, path: impl AsRef<Path>) -> Result<()> {
    save(&subject.to_html()?, path.as_ref())
}

fn save(html: &str, path: &Path) -> Result<()> {
    std::fs::write(path, html).map_err(|cause| cant_write(path, &cause))
}

fn cant_write(path: &Path, cause: &std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("can't write {}: {cause}", path.display()))
}
