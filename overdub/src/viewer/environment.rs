//! `OVERDUB_VIEW`, which writes pages with no change to the user's code.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use overdub_ir::{Error, ErrorKind, Result};

use super::{cant_write, save};

/// A program that compiles in a loop must not fill the disk.
const MOST_PAGES: usize = 200;

/// Writes a page if the environment asks for that. Looking must not change what a program does, so a failure is a
/// warning.
pub(crate) fn write_if_asked(name: &str, html: impl FnOnce() -> Result<String>) {
    let Some(folder) = std::env::var_os("OVERDUB_VIEW").filter(|folder| !folder.is_empty()) else { return };
    let Some(stem) = new_stem(name) else { return };
    let written = stem.and_then(|stem| {
        let (folder, path) = (Path::new(&folder), Path::new(&folder).join(stem + ".html"));
        std::fs::create_dir_all(folder).map_err(|cause| cant_write(&path, &cause))?;
        save(&html()?, &path).map(|()| path)
    });
    let _ = match written {
        Ok(path) => writeln!(std::io::stderr(), "OVERDUB_VIEW: wrote {}", path.display()),
        Err(error) => writeln!(std::io::stderr(), "OVERDUB_VIEW: {error}"),
    };
}

/// A file name that this process hasn't used. It is an error once there are too many, and nothing after that.
fn new_stem(name: &str) -> Option<Result<String>> {
    static TAKEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
    if taken.len() > MOST_PAGES {
        return None;
    }
    let words: Vec<&str> =
        name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    let base: String = if words.is_empty() { "page".into() } else { words.join("-").chars().take(48).collect() };
    let mut stems = [base.clone()].into_iter().chain((2..).map(|number| format!("{base}.{number}")));
    // Some file systems ignore case.
    let stem = stems.find(|stem| taken.insert(stem.to_lowercase()))?;
    let too_many = || Error::new(ErrorKind::Io, format!("no more pages are written after the first {MOST_PAGES}"));
    Some(if taken.len() > MOST_PAGES { Err(too_many()) } else { Ok(stem) })
}
