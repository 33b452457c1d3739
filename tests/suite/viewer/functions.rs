//! The page of a compiled function.

use overdub::prelude::*;
use overdub::viewer::View;

use super::{Browser, MARKUP};

#[overdub]
fn decay(x: &[f64], y: &mut [f64], rate: f64) -> f64 {
    let mut scaled = vec![0.0; x.len()];
    for i in 0..x.len() {
        scaled[i] = x[i] * rate / 2.0;
    }
    for i in 0..x.len() {
        y[i] = (-scaled[i]).exp();
    }
    let mut total = 0.0;
    for i in 1..y.len() {
        total += y[i] - y[i - 1];
    }
    total
}

#[overdub]
fn damp(x: &[f32], y: &mut [f32]) {
    for i in 0..x.len() {
        y[i] = x[i] * 0.5; // </script><img src="missing.png">
    }
    for i in 0..x.len() {
        y[i] += x[i].sqrt();
    }
}

fn halve(name: &'static str) -> impl Pass {
    Rewrite::new(name, |op, ir| match op {
        Op::Div(x, y) if ir.constant(y) == Some(2.0) => Some(ir.value(x) * 0.5),
        _ => None,
    })
}

pub fn check(browser: &mut Browser) {
    browser.open(&reflect(decay).unwrap().apply(halve("halve")).unwrap().jit().unwrap().to_html().unwrap());
    a_source_line_lights_up_its_ops(browser);
    each_pass_shows_its_changes(browser);
    loops_say_what_became_of_them(browser);
    both_back_ends_and_any_text_are_shown(browser);
}

/// The names of the ops in the rows that a selector matches.
fn ops(browser: &mut Browser, selector: &str) -> String {
    browser.text(&format!("#listing {selector} .mnemonic"))
}

fn choose(browser: &mut Browser, selector: &str, text: &str) {
    let point = browser.point(selector, text);
    browser.click(point);
}

fn a_source_line_lights_up_its_ops(browser: &mut Browser) {
    assert_eq!(ops(browser, ".lit"), "");
    choose(browser, "#source .row", ".exp()");
    assert_eq!(ops(browser, ".lit"), "view|load|neg|exp|store");
    assert!(browser.text("#lit").starts_with("5 ops from line "));
    choose(browser, "#listing .row", "div");
    assert!(browser.text("#source .lit").contains("rate / 2.0"));
    browser.press("ArrowUp");
    assert!(browser.text("#source .lit").contains("for i in 0..x.len()"));
    browser.press("Escape");
}

fn each_pass_shows_its_changes(browser: &mut Browser) {
    browser.press("ArrowRight");
    assert_eq!(browser.text("#stage-name"), "after halve");
    assert_eq!([".red", ".green", ".amber"].map(|change| ops(browser, change)), ["const|div", "const|mul", "store"]);
    browser.press("r");
    assert_eq!(ops(browser, ".red"), "");
    browser.press("r");
    choose(browser, ".stage", "inline");
    assert_eq!(browser.text("#changes"), "no change");
    choose(browser, ".stage", "remove temporaries");
    choose(browser, "#source .row", ".exp()");
    assert_eq!(ops(browser, ".lit"), "neg|exp|store");
    // The second loop's `i` is now assigned after an op of the first, whose result it is not.
    let notes = browser.texts("#listing .comment");
    assert!(notes.iter().any(|note| note.ends_with("total")) && !notes.iter().any(|note| note.ends_with("// i")));
    browser.screenshot("function");
    browser.prefer("dark");
    choose(browser, ".stage", "expand math");
    assert!(!ops(browser, ".lit").split('|').any(|op| op == "exp") && ops(browser, ".lit.green").contains("mul_add"));
    browser.screenshot("function-dark");
    choose(browser, ".stage", "machine code");
    assert!(browser.text("#listing .lit").contains("sd "), "{}", browser.text("#listing .lit"));
    browser.screenshot("function-machine-code");
    browser.prefer("light");
}

fn loops_say_what_became_of_them(browser: &mut Browser) {
    let loops = browser.texts(".loop");
    let [first, second, sum] = &loops[..] else { panic!("{loops:?}") };
    assert!(first.contains("vector") && first.contains("fusedwith line") && !first.contains("not fused"), "{first}");
    assert!(second.contains("vector") && second.contains("not fusedwith line"), "{second}");
    assert!(sum.contains("scalarit reduces floats") && sum.contains("not fusedwith line"), "{sum}");
}

fn both_back_ends_and_any_text_are_shown(browser: &mut Browser) {
    browser.open(&reflect(damp).unwrap().apply(halve(MARKUP)).unwrap().to_html().unwrap());
    assert!(browser.text("#source").contains(r#"// </script><img src="missing.png">"#));
    assert!(browser.texts(".stage")[1] == MARKUP && browser.value("document.images.length") == 0);
    assert!(browser.text("#loops").contains("so it takes the pass Fuse"), "{}", browser.text("#loops"));
    choose(browser, "#source .row", "sqrt");
    browser.press("End");
    browser.screenshot("function-ptx");
    assert!(ops(browser, ".lit").contains("sqrt.rn.f32"), "{}", browser.text("#listing"));

    browser.open(&reflect(damp).unwrap().apply(halve("halve").then(Fuse)).unwrap().to_html().unwrap());
    assert!(browser.text("#summary").ends_with("2 fused"), "{}", browser.text("#loops"));
}
