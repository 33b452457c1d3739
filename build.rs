//! Copies the `options` model without its attributes, so that the native loop it is timed against is rustc's alone.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    const MODEL: &str = "examples/options/model.rs";
    println!("cargo::rerun-if-changed={MODEL}");
    let source = fs::read_to_string(MODEL)?;
    let plain: Vec<&str> =
        source.lines().filter(|line| !line.contains("overdub") && !line.starts_with("//!")).collect();
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("plain_model.rs"), plain.join("\n"))
}
