//! The text form: what it looks like, and what bad text gets.
#![allow(clippy::needless_range_loop, reason = "indexing is under test")]

use overdub::ir::{MAX_NESTING, Module};
use overdub::{ErrorKind, Program, overdub, reflect};

use crate::support::snapshot;

#[overdub]
fn clipped_sum(x: &[f32], limit: f32) -> f32 {
    let mut sum = 0.0;
    for i in 0..x.len() {
        if x[i] > limit {
            println!("clipped {i}");
        }
        sum += x[i].min(limit);
    }
    while sum > 100.0 {
        sum = halve(sum);
    }
    sum
}

#[overdub]
fn halve(x: f32) -> f32 {
    x / 2.0
}

#[test]
fn reflected_ir_reads_well() {
    snapshot("reflected_ir", format!("{:#}", reflect(clipped_sum).unwrap()));
}

#[test]
fn version_1_still_opens_whole() {
    let text = include_str!("version_1.ir");
    assert_eq!(text.parse::<Module>().unwrap().to_string(), text);
}

#[test]
fn a_parsed_host_function_says_that_it_has_no_code() {
    let program = Program::new(reflect(clipped_sum).unwrap().to_string().parse().unwrap()).unwrap();
    let error = program.cast::<fn(&'static [f32], f32) -> f32>().jit().unwrap().call(&[2.0], 1.0).unwrap_err();
    assert_eq!(error.message(), "the host function `println!` has no code, because it was read from text");
}

#[test]
fn windows_line_ends_a_byte_order_mark_and_comments_are_read() {
    let text = include_str!("version_1.ir");
    let saved = format!("\u{feff}// saved on Windows\r\n{}", text.replace('\n', "\t\r\n"));
    assert_eq!(saved.parse::<Module>().unwrap().to_string(), text);
}

#[test]
fn bad_text_gets_a_located_message() {
    let body = |body: &str| format!("overdub-ir 1\nfn @f(%a: i32, %b: f64) -> () {{\n{body}\n}}");
    let texts = [
        String::new(),
        "overdub-ir 2".into(),
        "overdub-ir 1".into(),
        body("%c = add %a, %b"),
        body("%c = add %a"),
        body("%c = frobnicate %a"),
        body("%c = add %a, %missing"),
        body("%a = neg %a"),
        body("neg %a"),
        body("%c = const u8 256"),
        body("%c = const char 55296"),
        body("call @g"),
        body("assert \"unfinished %a"),
        body("yield %a"),
        body("%c = lt %a, %a\nif %c {\n%d = neg %a\n} else {\n}\n%e = neg %d"),
    ];
    snapshot("parse_errors", texts.map(|text| text.parse::<Module>().unwrap_err().to_string()).join("\n\n"));
}

#[test]
fn damaged_text_never_panics() {
    let (text, mut random) = (include_str!("version_1.ir"), fastrand::Rng::with_seed(7));
    let pieces: Vec<&str> = text.split_inclusive([' ', '\n', '(', ')', '%', '"']).collect();
    let mut refused = 0;
    for _ in 0..3000 {
        let mut damaged = pieces.clone();
        for _ in 0..random.u8(1..3) {
            let place = random.usize(..damaged.len());
            damaged[place] = if random.bool() { pieces[random.usize(..pieces.len())] } else { "" };
        }
        match damaged.concat().parse::<Module>() {
            Ok(module) => assert_eq!(module.to_string().parse::<Module>().unwrap().to_string(), module.to_string()),
            Err(_) => refused += 1,
        }
    }
    assert!((2000..3000).contains(&refused));
}

fn nested_branches(depth: usize) -> String {
    let (open, close) = (
        "if %c {\n".repeat(depth) + "%f = cast f64 %i\n%s = sin %f\nstore %x, %i, %s\n",
        "} else {\n}\n".repeat(depth),
    );
    format!(
        "overdub-ir 1\nfn @f(%c: bool, %x: &mut [f64]) -> () {{\n%zero = const u64 0\n%n = len %x\nfor %zero, %n (%i: u64) {{\n{open}{close}}}\n}}"
    )
}

#[test]
fn nesting_works_to_its_limit_and_is_refused_beyond() {
    let program = Program::new(nested_branches(MAX_NESTING - 1).parse().unwrap()).unwrap();
    let mut x = [0.0; 100];
    program.cast::<fn(bool, &'static mut [f64])>().jit().unwrap().call(true, &mut x).unwrap();
    assert!((x[99] - 99.0_f64.sin()).abs() < 1e-15);
    assert_eq!(nested_branches(100_000).parse::<Module>().unwrap_err().kind(), ErrorKind::Parse);
    assert_eq!(
        format!("overdub-ir 1\nfn @f(%a: {}", "(".repeat(100_000)).parse::<Module>().unwrap_err().kind(),
        ErrorKind::Parse
    );
}

#[test]
fn types_that_grow_without_bound_are_refused() {
    let chain = |count: usize, fields: fn(usize) -> String| {
        let tuples: String = (0..count).map(|place| format!("%t{} = tuple {}\n", place + 1, fields(place))).collect();
        format!("overdub-ir 1\nfn @f(%t0: u8) -> () {{\n{tuples}}}").parse::<Module>().unwrap_err()
    };
    let params: Vec<String> = (0..17).map(|place| format!("%p{place}: ({})", ["u8"; 4000].join(", "))).collect();
    let wide = format!("overdub-ir 1\nfn @f({}) -> () {{\n}}", params.join(", ")).parse::<Module>().unwrap_err();
    for error in
        [chain(70, |place| format!("%t{place}, %t{place}")), chain(100_000, |place| format!("%t{place}")), wide]
    {
        assert!(error.message().ends_with("have more than 16384 parts"), "{error}");
    }
}

#[test]
fn the_names_of_variables_survive_text_and_passes() {
    let text = r#"overdub-ir 1

fn @f(%0: f64 as x@"a.rs":1:6) -> (f64) {
  %1 as "größe"@2:9 as side = mul %0, %0 at 2:17
  %2 as area@3:9 = mul %0, %0 at 3:16
  %3 = add %1, %2 at 4:5
  %0 as again@5:9
  yield %3
}
"#;
    let module: Module = text.parse().unwrap();
    assert_eq!(module.to_string(), text);
    let merged = module.apply(overdub::passes::CommonSubexpressions).unwrap().to_string();
    assert!(merged.contains(r#"%1 as "größe"@2:9 as side as area@3:9 = mul"#), "{merged}");
    assert!(merged.contains("\n  %0 as again@5:9\n"), "{merged}");
}
