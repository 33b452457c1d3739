//! The example programs, run as a user runs them.

use std::path::Path;
use std::process::Command;

use crate::support::backends::widths;
use crate::support::data_file;

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(example: &str, arguments: &[&Path], vectors: &str) -> Run {
    run_with(example, arguments, ["OVERDUB_VECTORS", vectors])
}

/// Runs an example with this variable in its environment.
pub fn run_with(example: &str, arguments: &[impl AsRef<std::ffi::OsStr>], [name, value]: [&str; 2]) -> Run {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["run", "--quiet", "--example", example])
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .arg("--")
        .args(arguments);
    let output = cargo.env(name, value).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { status: output.status.code().unwrap(), stdout, stderr }
}

fn options_on(name: &str, contents: impl AsRef<[u8]>) -> Run {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, contents).unwrap();
    run("options", &[&path], "")
}

#[test]
fn options_matches_the_reference_prices_with_the_same_bits_at_every_width() {
    let Some(path) = data_file("options.csv") else { return };
    let text = std::fs::read_to_string(&path).unwrap();
    let expected: Vec<f64> = text.lines().skip(1).map(|row| row.rsplit(',').next().unwrap().parse().unwrap()).collect();
    let runs: Vec<Run> = widths().iter().map(|width| run("options", &[&path], &width.to_string())).collect();
    let prices: Vec<f64> = runs[0].stdout.lines().map(|price| price.parse().unwrap()).collect();
    assert_eq!(prices.len(), 1000);
    assert!(prices.iter().zip(expected).all(|(price, expected)| (price - expected).abs() < 1e-4));
    for (width, run) in widths().iter().zip(&runs).skip(1) {
        assert!(
            run.stdout == runs[0].stdout && run.stderr.contains(&format!("is vector code: {width}")),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn options_warns_about_a_few_of_its_made_up_rows() {
    let Run { status, stdout, stderr } = run("options", &[], "");
    assert!(status == 0 && stdout.starts_with("1000000 options: mean price "), "{stdout}");
    assert!((1_000..10_000).contains(&stderr.lines().filter(|line| line.starts_with("warning: deep")).count()));
}

const PLAIN: &str =
    "spot,strike,rate,volatility,years,kind\n1042.5,1000,0.1,0.2,0.5,C\n10,100,-0.01,0.2,0.5,C\n100,10,0.05,0.2,1,P\n";

#[test]
fn options_reads_files_as_spreadsheets_save_them() {
    let plain = options_on("plain.csv", PLAIN);
    assert!((plain.stdout.lines().next().unwrap().parse::<f64>().unwrap() - 113.199).abs() < 0.01, "{}", plain.stdout);
    let warnings: Vec<&str> =
        plain.stderr.lines().filter_map(|line| line.strip_prefix("warning: deep out of the money: ")).collect();
    assert_eq!(warnings, ["spot 10, strike 100", "spot 100, strike 10"]);

    let german = "\u{feff}Optionen, Dezember;;;;;;\r\n\r\nKIND;Note;Years;Volatility;Rate;Strike;Spot\r\ncall;\"a;b\";0,5;20%;0,1;1.000;1.042,50\r\n;;;;;;\r\n\
                  c;;0,5;0,2;-1 %;100;10\r\n\r\n Put ;;1;0,2;5E-2;10;100\r\n";
    let unicode_text = "\u{feff}"
        .encode_utf16()
        .chain(PLAIN.replace(',', "\t").encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    let formatted = PLAIN.replace("1042.5,1000", "\"$1,042.50\",\"1,000\"").replace('\n', "\r");
    for (name, contents) in
        [("german.csv", german.as_bytes()), ("unicode.txt", &unicode_text), ("formatted.csv", formatted.as_bytes())]
    {
        let run = options_on(name, contents);
        assert_eq!(run.stdout, plain.stdout, "{name}: {}", run.stderr);
    }
}

#[test]
fn options_names_the_row_and_column_of_a_bad_cell() {
    let header = "Title\n\nspot,strike,rate,volatility,years,kind\n";
    let cases = [
        (format!("{header}1,1,0,1,1,C\n\n\n1,abc,0,1,1,C"), "row 7, column 2 (strike): \"abc\" is not a number"),
        (format!("{header}1,1,NaN,1,1,C"), "row 4, column 3 (rate): \"NaN\" is not a number"),
        (format!("{header}1,1,0,-0.2,1,C"), "row 4, column 4 (volatility): \"-0.2\" must be above zero"),
        (format!("{header}1,1,0,1"), "row 4, column 5 (years): an empty cell is not a number"),
        (format!("{header}1,1,0,1,1,X"), "row 4, column 6 (kind): \"X\" is not C (call) or P (put)"),
        (format!("{header}1,5,1,0,1,1,C"), "row 4, column 7: \"C\" is past the last column of the header"),
        (
            header.replace(',', ";") + "1.234;1;0;1;1;C",
            "row 4, column 1 (spot): \"1.234\" could be 1.234 or 1234; use one decimal mark, and no grouping",
        ),
        (header.replace("rate,", ""), "row 3: the header lacks rate"),
        (header.replace("kind", "kind,Spot"), "row 3: the header has two columns named spot"),
        (header.into(), "there are no options below the header"),
        (String::new(), "the file is empty"),
    ];
    for (contents, message) in cases {
        let Run { status, stdout, stderr } = options_on("bad.csv", contents);
        assert!((status, &*stdout) == (1, "") && stderr.ends_with(&format!("bad.csv: {message}\n")), "{stderr}");
    }
    assert_eq!(run("options", &[Path::new("no such file")], "").status, 1);
    assert_eq!(run("options", &[Path::new("a"), Path::new("b")], "").status, 2);
}

#[test]
fn whole_chain_runs() {
    let Run { status, stdout, stderr } = run("whole_chain", &[], "128");
    assert_eq!(status, 0, "{stderr}");
    crate::support::snapshot("whole_chain", stdout);
}

#[test]
fn the_examples_of_passes_run() {
    let mut all = String::new();
    for example in ["sliced_logger", "count_flops", "check_precision", "defer_assertions"] {
        let Run { status, stdout, stderr } = run(example, &[], "128");
        assert_eq!(status, 0, "{stderr}");
        all += &format!("$ {example}\n{stdout}\n");
    }
    crate::support::snapshot("pass_examples", all);
}

#[test]
fn the_slice_viewer_shows_slices_and_explains_mistakes() {
    let view = |words: &str| run("slice_viewer", &words.split_whitespace().map(Path::new).collect::<Vec<_>>(), "");
    crate::support::snapshot("slice_viewer", view("").stdout + &view("forward argument limit").stdout);
    let unknown = view("backward variable pek");
    assert!(unknown.status == 1 && unknown.stderr.contains("`peak`"), "{}", unknown.stderr);
    assert_eq!(view("backward line ten").status, 2);
}

fn einsum(arguments: &[&str]) -> Run {
    run("einsum", &arguments.iter().map(Path::new).collect::<Vec<_>>(), "")
}

#[test]
fn einsum_prints_json() {
    for (arguments, json) in [
        (
            &["c[i,j] := a[i,k] * b[k,j] + d[j]", "a=[[1,2],[3,4]]", "b=[[5,6],[7,8]]", "d=[10,20]"][..],
            "[[29,42],[53,70]]",
        ),
        (&["m[i] := max(a[i,j] * j) / s, j in 0..n", "a=[[9,1,2]]", "n=3", "s=8"], "[0.5]"),
        (&["o[ix[i]] += v[i]", "o=[0,0,0]", "ix=[2,0,2,2,0]", "v=[1,10,100,1000,10000]"], "[10010,0,1101]"),
        (&["m[i] := all(x[i,j] > 0) && y[i]", "x=[[3,1],[2,-1]]", "y=[true,true]"], "[true,false]"),
        (&["s := argmax(a[i])", "a=[4,9,2,9,9]"], "1"),
        (&["b[i,j] := 1 / a[i,j]", "a=[[],[]]"], "[[],[]]"),
        (&["b[i] := 1 / a[i]", "a=[0,1e300]"], "[null,1e-300]"),
    ] {
        let Run { status, stdout, stderr } = einsum(arguments);
        assert_eq!((status, stdout.trim_end()), (0, json), "{stderr}");
    }
}

#[test]
fn einsum_names_the_cause_of_bad_input() {
    let deep = format!("a={}", "[".repeat(50_000));
    for (arguments, status, cause) in [
        (&[][..], 2, "usage: einsum"),
        (&["s := a[i]", "a"], 2, "usage: einsum"),
        (&["s := a[i", "a=[1]"], 1, "expected `,` or `]`"),
        (&["s := a[i]"], 1, "`a` is an array or scalar that is not bound"),
        (&["s := a[i,j]", "a=[[1],[2,3]]"], 1, "`a`: the lists along axis 1 differ in length"),
        (&["s := a[i]", "a=[1,null]"], 1, "all finite numbers or all bools"),
        (&["s := a[i]", &deep], 1, "nest at most 32 deep"),
        (
            &["c[i] := a[i] + b[i]", "a=[1,2,3]", "b=[1,2,3,4]"],
            1,
            "`a`, of length 3, and over axis 0 of `b`, of length 4",
        ),
        (&["o[ix[i]] += 1", "o=[0]", "ix=[0.5]"], 1, "is not an index of axis 0 of `o`"),
    ] {
        let run = einsum(arguments);
        assert!(run.status == status && run.stdout.is_empty() && run.stderr.contains(cause), "{}", run.stderr);
    }
}

#[test]
fn heat_settles_at_a_quarter_of_the_hot_edge() {
    let Run { status, stdout, .. } = run("heat", &[], "");
    assert!(status == 0 && stdout.contains("step 20000: the middle is at 24.8"), "{stdout}");
}

#[test]
fn edges_marks_the_rim_of_the_disc() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("edges.png");
    assert_eq!(run("edges", &[&path], "").status, 0);
    let mut reader = png::Decoder::new(std::io::Cursor::new(std::fs::read(path).unwrap())).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    assert_eq!(reader.next_frame(&mut pixels).unwrap().width, 3 * 384);
    let [rim, middle] = [50, 134].map(|x| pixels[134 * 3 * 384 + 2 * 384 + x]);
    assert!(rim > 200 && middle < 40, "{rim} and {middle}");
    assert_eq!(run("edges", &[Path::new("no such folder/edges.png")], "").status, 1);
}

#[test]
fn the_tour_tells_the_story() {
    let Run { status, stdout, stderr } = run("tour", &[], "128");
    assert_eq!(status, 0, "{stderr}");
    crate::support::snapshot("tour", stdout);
}

#[test]
fn every_example_is_named_by_a_test() {
    fn text_under(path: &Path) -> String {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| text_under(&entry.unwrap().path())).collect(),
            Err(_) => std::fs::read_to_string(path).unwrap(),
        }
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let tests = text_under(&root.join("tests/suite"));
    for entry in std::fs::read_dir(root.join("examples")).unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        assert!(tests.contains(&format!("{name:?}")), "no test runs the example {name}");
    }
}
