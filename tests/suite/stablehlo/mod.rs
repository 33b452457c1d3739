//! Exports, run on real XLA. Starting Python takes seconds, so each test gives one process many jobs.

mod functions;
mod ops;
mod runner;
mod traces;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use overdub::ir::{Literal, Primitive, Scalar};
use overdub::stablehlo::{Export, RUNNER, read_result};
use overdub::trace::Tree;

/// A Python that has jax, which is installed if need be.
pub fn python() -> &'static str {
    static PYTHON: LazyLock<String> = LazyLock::new(|| {
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/xla_tools")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    });
    &PYTHON
}

/// Each result's elements, or a part of the message of the failure.
pub type Expected = Result<Vec<Vec<Literal>>, String>;

pub fn literals<T: Primitive>(elements: &[T]) -> Vec<Literal> {
    elements.iter().map(|&element| element.into()).collect()
}

pub struct Jobs {
    folder: PathBuf,
    jobs: Vec<(PathBuf, Expected)>,
}

fn read(folder: &Path, place: usize, ty: Scalar) -> Vec<Literal> {
    macro_rules! by_type {
        ($($rust:ty)*) => {$(
            if ty == <$rust>::TYPE {
                return literals(&read_result::<$rust>(folder, place).unwrap());
            }
        )*};
    }
    by_type!(bool char i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);
    unreachable!("every scalar is listed")
}

/// XLA has its own math functions, fuses and reorders, and flushes subnormal numbers.
fn is_close(actual: Literal, expected: Literal) -> bool {
    let (Some(a), Some(b)) = (actual.as_float(), expected.as_float()) else { return actual == expected };
    let tolerance = if expected.ty() == Scalar::F32 { 2e-5 } else { 1e-11 };
    a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= tolerance * b.abs().clamp(1e-3, f64::MAX) && b.is_finite()
}

impl Jobs {
    pub fn new(name: &str) -> Jobs {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("xla").join(name);
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("run_xla.py"), RUNNER).unwrap();
        Jobs { folder, jobs: Vec::new() }
    }

    pub fn add(&mut self, name: impl ToString, export: &Export, arguments: impl Tree, expected: Expected) -> PathBuf {
        let folder = self.folder.join(name.to_string());
        export.save(&folder, arguments).unwrap();
        self.jobs.push((folder.clone(), expected));
        folder
    }

    fn command(&self, devices: usize) -> Command {
        let mut command = Command::new(python());
        command.arg(self.folder.join("run_xla.py")).args(self.jobs.iter().map(|job| &job.0));
        command.args(["--cpu-devices", &devices.to_string()]);
        // Compiling takes far longer than these programs run.
        command.env("XLA_FLAGS", "--xla_backend_optimization_level=0");
        command
    }

    fn check(&self, output: &std::process::Output) {
        let (errors, mut faults) = (String::from_utf8_lossy(&output.stderr), Vec::new());
        for (folder, expected) in &self.jobs {
            let failure = errors.lines().find_map(|line| line.strip_prefix(&format!("error: {}: ", folder.display())));
            match (expected, failure) {
                (Err(message), Some(failure)) if failure.contains(message) && !folder.join("result0.npy").exists() => {}
                (Ok(results), None) if folder.join("result0.npy").exists() => {
                    for (place, expected) in results.iter().enumerate().filter(|result| !result.1.is_empty()) {
                        let actual = read(folder, place, expected[0].ty());
                        assert_eq!(actual.len(), expected.len(), "{folder:?}");
                        let wrong = (0..actual.len()).find(|&at| !is_close(actual[at], expected[at]));
                        faults.extend(wrong.map(|at| {
                            format!("{folder:?}, result {place}[{at}]: {:?} is not {:?}", actual[at], expected[at])
                        }));
                    }
                }
                _ => faults.push(format!("{folder:?}: {failure:?} is not {:?}", expected.as_ref().err())),
            }
        }
        assert!(faults.is_empty(), "{}\n{errors}", faults.join("\n"));
        assert_eq!(output.status.success(), self.jobs.iter().all(|job| job.1.is_ok()), "{errors}");
    }

    pub fn run(&self) {
        self.check(&self.command(4).output().unwrap());
    }
}
