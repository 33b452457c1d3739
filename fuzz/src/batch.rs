//! Builds and runs the executable of some seeds.

use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::{Report, program};

/// Programs that are compiled together.
pub struct Batch {
    /// One program for each.
    pub seeds: Range<u64>,
    /// Whether they are built with overflow checks.
    pub checks_overflow: bool,
    /// Whether the faulty passes of [`PLANTED`](crate::PLANTED) run too.
    pub has_planted_bugs: bool,
}

impl Batch {
    /// Compiles and runs the programs.
    ///
    /// # Errors
    /// The batch can't be written, built or started. Its files are then left in the folder that the error names.
    pub fn run(&self) -> io::Result<Report> {
        let libraries = libraries()?;
        let folder = libraries.with_file_name(format!("batch-{}-{}", std::process::id(), self.seeds.start));
        let in_folder = |error: io::Error| io::Error::other(format!("{}: {error}", folder.display()));
        self.write(&folder).and_then(|()| self.compile(&folder, &libraries)).map_err(in_folder)?;
        let (mut report, mut next) = (Report::default(), self.seeds.start);
        // After a crash, go on from the next program.
        while next < self.seeds.end {
            let arguments = [next.to_string(), self.has_planted_bugs.to_string()];
            let output = Command::new(folder.join("main")).args(arguments).output().map_err(in_folder)?;
            let crash = (!output.status.success())
                .then(|| format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr)));
            let last = report.read(&String::from_utf8_lossy(&output.stdout), crash.as_deref());
            next = 1 + last.ok_or_else(|| in_folder(io::Error::other(format!("no program ran: {crash:?}"))))?;
        }
        fs::remove_dir_all(folder)?;
        Ok(report)
    }

    fn write(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let (mut modules, mut checks) = (String::new(), String::new());
        for seed in self.seeds.clone() {
            fs::write(folder.join(format!("seed_{seed}.rs")), program(seed))?;
            writeln!(modules, "mod seed_{seed};").and(write!(checks, "({seed}, seed_{seed}::check), ")).unwrap();
        }
        fs::write(folder.join("main.rs"), format!("{modules}\nfn main() {{ overdub::harness::main(&[{checks}]) }}\n"))
    }

    fn compile(&self, folder: &Path, libraries: &Path) -> io::Result<()> {
        let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
            .current_dir(folder)
            .args(["main.rs", "--edition=2024", "--cap-lints=allow", "-Cstrip=symbols", "-Cdebug-assertions=on"])
            .arg(format!("-Coverflow-checks={}", if self.checks_overflow { "on" } else { "off" }))
            .arg(format!("-Ldependency={}", libraries.display()))
            .arg(format!("--extern=overdub={}", this_library(libraries)?.display()))
            .output()?;
        match output.status.success() {
            true => Ok(()),
            false => Err(io::Error::other(format!("rustc failed\n{}", String::from_utf8_lossy(&output.stderr)))),
        }
    }
}

/// Cargo's `deps` folder, which a test is in and a binary is beside.
fn libraries() -> io::Result<PathBuf> {
    let folder = env::current_exe()?.with_file_name("");
    Ok(if folder.ends_with("deps") { folder } else { folder.join("deps") })
}

/// Cargo has just brought one build of this crate up to date, so the newest has today's source.
fn this_library(libraries: &Path) -> io::Result<PathBuf> {
    let is_ours = |name: &str| name.starts_with("liboverdub_fuzz-") && name.ends_with(".rlib");
    let builds = fs::read_dir(libraries)?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_ours));
    let newest = builds.max_by_key(|entry| entry.metadata().and_then(|metadata| metadata.modified()).ok());
    newest.map(|entry| entry.path()).ok_or_else(|| io::Error::other("this must be run through cargo"))
}
