//! Compiling for another CPU. The code is looked at, and never run.

use overdub::Program;

pub const LINUX: &str = "aarch64-unknown-linux-gnu";
pub const SYSTEMS: [&str; 3] = [LINUX, "aarch64-apple-darwin", "aarch64-pc-windows-msvc"];

/// The count of routines, each of which is checked to be aarch64 code that returns.
#[track_caller]
pub fn compile<S: overdub::Signature>(program: &Program<S>, triple: &str) -> usize {
    const RET: [u8; 4] = 0xd65f_03c0_u32.to_le_bytes();
    let routines = overdub_jit::compile_for_aarch64(program.module(), triple);
    let routines = routines.unwrap_or_else(|error| panic!("{triple}: {error}\n{program}"));
    assert!(routines.iter().all(|code| code.as_chunks().0.contains(&RET)), "{program}");
    routines.len()
}
