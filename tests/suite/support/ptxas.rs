//! NVIDIA's assembler, as a judge of PTX text.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use overdub::gpu::Ptx;

pub const ARCHITECTURES: [&str; 3] = ["sm_75", "sm_90", "sm_120"];

pub fn script(name: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts").join(name))
}

/// One of NVIDIA's programs. They are installed on first use.
pub fn tool(name: &str) -> Option<Command> {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let output = script("cuda_tools").stderr(Stdio::inherit()).output().ok().filter(|own| own.status.success());
        if output.is_none() {
            super::skip("assembling PTX, since scripts/cuda_tools could not install ptxas");
        }
        Some(String::from_utf8(output?.stdout).ok()?.trim().into())
    });
    Some(Command::new(FOLDER.as_ref()?.join("bin").join(name)))
}

/// What `ptxas` says as it assembles `text` into `cubin`. A warning is an error.
#[track_caller]
pub fn assemble(text: &str, architecture: &str, options: &[&str], cubin: &Path) -> Option<String> {
    let mut ptxas = tool("ptxas")?;
    ptxas.args(["--warning-as-error", "--gpu-name", architecture]).args(options).arg("-o").arg(cubin).arg("-");
    let mut running = ptxas.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    running.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = running.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    let line = |said: &str| text.lines().nth(said.split_once("line ")?.1.split(';').next()?.parse::<usize>().ok()? - 1);
    assert!(output.status.success() && !said.contains("warning"), "{architecture}: {said}\n{:?}", line(&said));
    Some(said)
}

/// Assembles each for every architecture. Where a real driver runs them, that does it instead.
#[track_caller]
pub fn assemble_all(modules: &[Ptx]) {
    // One run takes them all, which is several times quicker. Only a header can't be repeated.
    let (plain, others): (Vec<String>, Vec<String>) =
        modules.iter().map(Ptx::to_string).partition(|text| !text.contains("\n.file") && !text.contains("\n.global"));
    let part = |(place, text): (usize, &String)| {
        let kernels = &text[if place == 0 { 0 } else { text.find("\n\n").unwrap_or(text.len()) }..];
        kernels.replace(".entry ", &format!(".entry m{place}_"))
    };
    let joined: String = plain.iter().enumerate().map(part).collect();
    for text in others.iter().chain([&joined]).filter(|text| !text.is_empty() && super::gpu::is_emulated()) {
        for architecture in ARCHITECTURES {
            assemble(text, architecture, &[], Path::new("/dev/null"));
        }
    }
}
