//! What rustc says about annotated code, and what flags do to it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[test]
fn each_misuse_gives_one_error_at_the_users_code() {
    trybuild::TestCases::new().compile_fail("misuse/*.rs");
}

/// A crate whose program is some source.
struct Scratch(PathBuf);

impl Scratch {
    fn new(name: &str, source: &str) -> Scratch {
        Scratch::with(name, source, "2024", "overdub")
    }

    fn with(name: &str, source: &str, edition: &str, dependency: &str) -> Scratch {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scratch").join(name);
        let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let manifest = format!(
            "workspace = {{}}\npackage = {{ name = '{name}', edition = '{edition}' }}\nprofile.dev.debug = false\n\
            dependencies.{dependency} = {{ package = 'overdub', path = {:?}, default-features = false }}",
            project.join("overdub"),
        );
        fs::create_dir_all(folder.join("src")).unwrap();
        fs::copy(project.join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
        fs::write(folder.join("Cargo.toml"), manifest).unwrap();
        fs::write(folder.join("src/main.rs"), source).unwrap();
        Scratch(folder)
    }

    /// Whether cargo succeeded, and both of its streams.
    fn try_cargo(&self, arguments: &str) -> (bool, [String; 2]) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments.split(' ')).current_dir(&self.0);
        let output = cargo.env("CARGO_TARGET_DIR", self.0.join("../target")).output().unwrap();
        (output.status.success(), [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap()))
    }

    fn cargo(&self, arguments: &str) -> [String; 2] {
        let (has_succeeded, streams) = self.try_cargo(arguments);
        assert!(has_succeeded, "cargo {arguments}: {}", streams[1]);
        streams
    }

    fn program(&self) -> PathBuf {
        self.0.join("../target/debug").join(self.0.file_name().unwrap())
    }
}

#[test]
fn contexts_build_without_cranelift_and_a_flag_compiles_them_out() {
    let scratch = Scratch::new("traced", include_str!("../programs/traced.rs"));
    assert_eq!(scratch.cargo("run")[0], "4\ntwice(2) = 4\n  mul(2, 2) = 4\n");
    let packages = &scratch.cargo("tree")[0];
    assert!(packages.contains("overdub-ir") && !packages.contains("cranelift"));
    scratch.cargo("rustc -- --cfg overdub_off");
    let output = Command::new(scratch.program()).output().unwrap();
    assert_eq!(output.stdout, b"4\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("built with `--cfg overdub_off`"));
}

#[test]
fn the_dependency_may_have_another_name_and_the_crate_an_earlier_edition() {
    // A module of the old name must keep it.
    let module = "mod own { pub mod overdub { pub const N: u8 = 1; } } #[overdub] fn _n() -> u8 { own::overdub::N }";
    let source = include_str!("../programs/installed.rs").replace("overdub::", "re_named::") + module;
    let scratch = Scratch::with("renamed", &source, "2021", "re-named");
    assert_eq!(scratch.cargo("run")[0], "done\n");
    scratch.cargo("check");
}

#[test]
fn an_unused_function_is_the_only_warning() {
    let scratch = Scratch::new("linted", include_str!("../programs/linted.rs"));
    for command in ["build", "check", "clippy", "clippy -- --cfg overdub_expand"] {
        let [_, warnings] = scratch.cargo(command);
        let warnings: Vec<_> =
            warnings.lines().filter(|line| line.starts_with("warning") && !line.contains("generated")).collect();
        assert_eq!(warnings, ["warning: function `unused` is never used"], "{command}");
    }
}

/// trybuild only checks, and a check has no copies of the body.
#[test]
fn a_mistake_in_a_body_is_one_error_in_a_full_build_too() {
    let bodies = [("true", "4:1"), ("x + y", "4:5"), ("x.abs(1)", "4:3"), ("u8::max(x, 1.5)", "4:12")];
    for (body, position) in bodies {
        let source = format!("fn main() {{ n(1); }}\n#[overdub::overdub]\nfn n(x: u8) -> u8 {{\n{body}\n}}");
        let (_, [_, errors]) = Scratch::new("mistaken", &source).try_cargo("build --message-format=short");
        let errors: Vec<_> = errors.lines().filter(|line| line.contains(": error")).collect();
        assert!(errors.len() == 1 && errors[0].starts_with(&format!("src/main.rs:{position}:")), "{body}: {errors:#?}");
    }
}

/// A body with a `static` has no plain copy, so its sites must hide no error.
#[test]
fn a_body_that_is_instrumented_in_place_is_still_checked() {
    let bodies =
        [("u.r == &1;", "E0133"), ("u.n += 1;", "E0133"), ("COUNT += 1;", "E0133"), ("s == s + \"a\";", "E0505")];
    for (body, code) in bodies {
        let function = format!("fn f(mut u: U, s: String) {{ static mut COUNT: u8 = 0; {body} }}");
        let source = format!("union U {{ n: u8, r: &'static u8 }} #[overdub::overdub] {function} fn main() {{}}");
        let (_, [_, errors]) = Scratch::new("unchecked", &source).try_cargo("build");
        assert!(errors.contains(code), "{body}: {errors}");
    }
}

#[test]
fn the_code_for_a_chain_of_functions_grows_linearly() {
    let size = |count: usize| {
        let link = |place| {
            format!(
                "#[overdub::overdub(C)] fn f{place}(x: u64) -> u64 {{ f{}(x ^ 1) + f{}(x) }}\n",
                place + 1,
                place + 1
            )
        };
        let end = format!(
            "fn f{count}(x: u64) -> u64 {{ x }} struct C; #[overdub::context] impl C {{}} fn main() {{ f0(1); }}"
        );
        let scratch = Scratch::new("chain", &((0..count).map(link).collect::<String>() + &end));
        scratch.cargo("build");
        fs::metadata(scratch.program()).unwrap().len() as f64
    };
    let [none, half, all] = [0, 32, 64].map(size);
    assert!(none < half && all - half < 1.2 * (half - none), "{none} {half} {all}");
}

/// `OVERDUB_CASES` is the folder of `transparency.rs`, which must print the same with and without the attribute.
#[test]
fn the_public_transparency_cases_print_the_same() {
    let Some(folder) = env::var_os("OVERDUB_CASES") else {
        assert!(env::var_os("OVERDUB_NO_SKIP").is_none(), "may not skip the transparency cases");
        return std::io::Write::write_all(&mut std::io::stderr(), b"skipped: set OVERDUB_CASES\n").unwrap();
    };
    let source = fs::read_to_string(Path::new(&folder).join("transparency.rs")).unwrap();
    let printed = |attribute| Scratch::new("cases", &source.replace("#[overdub]", attribute)).cargo("run")[0].clone();
    let expected = printed("");
    assert!(expected.lines().count() > 200);
    assert_eq!(printed("#[overdub]"), expected);
    assert_eq!(printed("#[overdub(Count)]"), expected);
}
