//! Checks the emulator itself, through cudarc.

mod compiled;
mod driver;
mod faults;
mod instructions;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, CudaStream, DeviceRepr, DriverError, LaunchConfig};

/// Launches `function` with these arguments, and gives the outcome.
macro_rules! launch {
    ($function:expr, $config:expr $(, $argument:expr)*) => {{
        use cudarc::driver::PushKernelArg;
        // SAFETY: the emulator checks every access, and each test passes what its kernel declares.
        unsafe { crate::stream().launch_builder(&$function)$(.arg($argument))*.launch($config) }.map(drop)
    }};
}
pub(crate) use launch;

fn stream() -> Arc<CudaStream> {
    ptx_emulator::install();
    CudaContext::new(0).unwrap().default_stream()
}

fn line(blocks: u32, threads: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 }
}

fn upload<T: DeviceRepr>(values: &[T]) -> CudaSlice<T> {
    stream().clone_htod(values).unwrap()
}

fn download<T: DeviceRepr>(values: &CudaSlice<T>) -> Vec<T> {
    values.stream().clone_dtoh(values).unwrap()
}

fn unwritten<T: DeviceRepr>(length: usize) -> CudaSlice<T> {
    // SAFETY: the tests use only numbers, for which the emulator's poison is a value.
    unsafe { stream().alloc(length) }.unwrap()
}

/// A module with `definitions`, and a kernel `k` that runs `body`. `%data` is its argument, `%t` the thread's index in
/// its block, and `%own` the address of that word of `%data`.
fn module_text(definitions: &str, body: &str) -> String {
    format!(
        ".version 7.0\n.target sm_75\n.address_size 64\n{definitions}\n.visible .entry k(.param .u64 data) {{
        .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<8>, %t; .reg .b64 %d<8>, %data, %own;
        ld.param.u64 %data, [data]; mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 4, %data;\n{body}\n}}"
    )
}

fn load(text: &str, name: &str) -> Result<CudaFunction, DriverError> {
    stream().context().load_module(text.into())?.load_function(name)
}

fn script(name: &str) -> Command {
    let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts").join(name));
    command.stderr(Stdio::inherit());
    command
}

/// The folder of NVIDIA's tools. Where `OVERDUB_NO_SKIP` is set, as in CI, it is a failure to lack them.
fn tools() -> Option<PathBuf> {
    let output = script("cuda_tools").output().unwrap();
    if !output.status.success() {
        assert!(std::env::var_os("OVERDUB_NO_SKIP").is_none(), "may not skip the checks with NVIDIA's tools");
        // The harness would swallow `eprintln!`.
        std::io::stderr().write_all(b"skipped: a check with NVIDIA's tools, which could not be installed\n").unwrap();
        return None;
    }
    Some(String::from_utf8(output.stdout).unwrap().trim().into())
}

/// Numbers that are the same in every run.
fn scrambled(count: usize, seed: u64) -> Vec<u64> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
    std::iter::successors(Some(seed), next).skip(2).take(count).map(|state| state ^ state >> 32).collect()
}
