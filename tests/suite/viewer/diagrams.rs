//! The page of a graph or a call tree.

use overdub::graph::{Graph, Operator};
use overdub::prelude::*;
use overdub::viewer::View;
use serde_json::json;

use super::{Browser, MARKUP, traced_fib};
use crate::graphs::{S, bell};

pub fn check(browser: &mut Browser) {
    let (mut graph, sum) = bell(6);
    graph.demand::<u64>(sum).unwrap();
    graph.pin("S(4, 3)", 7_u64).unwrap();
    graph.demand::<u64>("S(6, 3)").unwrap();
    browser.open(&graph.to_html().unwrap());
    hovering_shows_a_formula_and_a_value(browser);
    the_log_steps_plays_and_rewinds(browser);
    the_keyboard_searches_and_walks(browser);
    the_mouse_pans_and_zooms(browser);
    the_theme_follows_the_system_and_a_key(browser);
    a_call_tree_marks_repeats(browser);
    names_and_values_stay_text(browser);
    five_thousand_nodes_stay_usable(browser);
    browser.open(&Graph::new().to_html().unwrap());
    browser.press("ArrowRight Space . f");
    assert_eq!(browser.text("#summary"), "0 nodes · 0 shared · 0 steps");
}

/// Where a node is drawn.
fn point(browser: &mut Browser, name: &str) -> [f64; 2] {
    let point = browser.value(&format!("scene.pointOf(nodes.find((node) => node.name === {}))", json!(name)));
    let top = browser.value("$('canvas').getBoundingClientRect().top").as_f64().unwrap();
    [point["x"].as_f64().unwrap(), point["y"].as_f64().unwrap() + top]
}

/// The name, the marks, the formula and the value in the tooltip.
fn hover(browser: &mut Browser, name: &str) -> String {
    let point = point(browser, name);
    browser.mouse("Moved", point);
    browser.text("#tooltip .heading > *, #tooltip dd:nth-of-type(-n + 2)")
}

fn hovering_shows_a_formula_and_a_value(browser: &mut Browser) {
    assert_eq!(hover(browser, "S(5, 4)"), "S(5, 4)|invalidated|shared ×2|4 * S(4, 4) + S(4, 3)|10");
    assert_eq!(hover(browser, "S(5, 3)"), "S(5, 3)|computed|shared ×2|3 * S(4, 3) + S(4, 2)|28");
    assert_eq!(hover(browser, "S(2, 3)"), "S(2, 3)|computed|0|0");
    assert_eq!(hover(browser, "S(3, 3)"), "S(3, 3)|computed|3 * S(2, 3) + S(2, 2)|1");
    browser.screenshot("graph");
    let is_layered = "nodes.every((a) => a.inputs.every((b) => b.x + b.width < a.x) && \
        nodes.every((b) => a === b || a.x !== b.x || Math.abs(a.y - b.y) >= NODE_HEIGHT))";
    assert_eq!(browser.value(is_layered), true);
}

fn the_log_steps_plays_and_rewinds(browser: &mut Browser) {
    assert_eq!(browser.text("#counter, .entry.current"), "computedS(6, 3) = 99|43 / 43");
    browser.press(", ,");
    assert_eq!(hover(browser, "S(5, 3)"), "S(5, 3)|invalidated|shared ×2|3 * S(4, 3) + S(4, 2)|25");
    browser.press("Home");
    assert!(hover(browser, "S(1, 1)").starts_with("S(1, 1)|not computed"));
    let step = browser.point("#forward", "");
    (0..3).for_each(|_| browser.click(step));
    assert_eq!(browser.text("#counter, .entry.current"), "computedS(1, 1) = 1|3 / 43");
    browser.value("$('speed').value = 1000; document.activeElement.blur()");
    browser.press("Space");
    let played = "new Promise((end) => setInterval(() => $('play').textContent === 'Play' && end($('counter').textContent), 10))";
    assert_eq!(browser.value(played), "43 / 43");
}

fn the_keyboard_searches_and_walks(browser: &mut Browser) {
    browser.press("/");
    browser.write("s(5, 2)");
    assert_eq!(browser.text("#found, #details .name"), "1 of 3|S(5, 2)");
    browser.press("Enter");
    assert!(browser.text("#details dd").contains("S(5, 2)") && browser.text("#found") == "2 of 3");
    browser.press("ArrowDown ArrowRight");
    assert_eq!(browser.text("#details .name"), "Bell");
    browser.press("Escape ?");
    assert!(browser.text("#keys").contains("Play or pause") && browser.text("#found").is_empty());
    browser.value("$('help').close()");
}

fn the_mouse_pans_and_zooms(browser: &mut Browser) {
    let [x, y] = point(browser, "S(4, 2)");
    browser.click([x, y]);
    assert_eq!(browser.text("#details .name"), "S(4, 2)");
    browser.mouse("Pressed", [x, y]);
    ["Moved", "Released"].into_iter().for_each(|event| browser.mouse(event, [x + 50.0, y - 20.0]));
    let (scale, [moved_x, moved_y]) = (browser.value("scene.scale").as_f64().unwrap(), point(browser, "S(4, 2)"));
    assert!((moved_x - x - 50.0).hypot(moved_y - y + 20.0) < 1.0);
    browser.mouse("Wheel", [moved_x, moved_y]);
    let [zoomed_x, zoomed_y] = point(browser, "S(4, 2)");
    assert!(
        browser.value("scene.scale").as_f64().unwrap() > scale && (zoomed_x - moved_x).hypot(zoomed_y - moved_y) < 2.0
    );
    browser.press("f");
}

/// Whether the page is dark, and the canvas's text light.
fn is_dark(browser: &mut Browser) -> bool {
    let red = |colour| format!("Number({colour}.match(/\\d+/))");
    let (page, text) = (red("getComputedStyle(document.body).backgroundColor"), red("scene.colours.text"));
    let reds = browser.value(&format!("new Promise(requestAnimationFrame).then(() => [{page} < 60, {text} > 200])"));
    assert_eq!(reds[0], reds[1]);
    reds[0] == true
}

fn the_theme_follows_the_system_and_a_key(browser: &mut Browser) {
    assert!(!is_dark(browser));
    browser.prefer("dark");
    assert!(is_dark(browser));
    browser.screenshot("graph-dark");
    browser.press("t");
    assert!(!is_dark(browser));
    browser.prefer("light");
}

fn a_call_tree_marks_repeats(browser: &mut Browser) {
    browser.open(&traced_fib().to_html().unwrap());
    assert_eq!(hover(browser, "fib(1)"), "fib(1)|returned|repeated ×2|fib(1)|1");
    browser.screenshot("calls");
    browser.press("Home . . .");
    assert_eq!(browser.text(".entry:not(.future)"), "calledfib(3)|called3 < 2|returned3 < 2 = false");
    assert_eq!(hover(browser, "fib(3)"), "fib(3)|running|fib(3)|none");
}

#[overdub]
fn echo(text: &str) -> &str {
    text
}

fn names_and_values_stay_text(browser: &mut Browser) {
    let mut graph = Graph::titled(MARKUP);
    let input = graph.input(MARKUP, '<').unwrap();
    graph.add("fails", &Operator::new(MARKUP, |_: char| Err::<u8, _>(MARKUP)), [input]).unwrap();
    graph.demand::<u8>("fails").unwrap_err();
    browser.open(&graph.to_html().unwrap());
    assert_eq!(hover(browser, "fails"), format!("fails|failed|{MARKUP}({MARKUP})|none"));
    assert_eq!(browser.text("h1, .entry.current"), format!("{MARKUP}|failedfails: {MARKUP}"));
    assert_eq!(browser.value("[document.title, document.images.length]"), json!([format!("{MARKUP} · overdub"), 0]));

    let mut tracer = overdub::contexts::Tracer::new();
    tracer.run(|| echo(MARKUP));
    browser.open(&tracer.to_html().unwrap());
    assert!(browser.text("#details dd").contains(&format!("|{MARKUP:?}|")));
}

fn five_thousand_nodes_stay_usable(browser: &mut Browser) {
    let (mut graph, _) = bell(0);
    let wrapped = graph.define_rule(S, |s, (n, k)| match k == 0 || k > n {
        true => s.constant(u64::from(n == k)),
        false => (k * s.call(S, (n - 1, k)) + s.call(S, (n - 1, k - 1))) % 1009,
    });
    let sum = wrapped.and_then(|()| graph.define("Bell", |s| s.sum((1..=98).map(|k| s.call(S, (98, k)))))).unwrap();
    graph.demand::<u64>(sum).unwrap();
    let expected = graph.demand::<u64>("S(60, 31)").unwrap();
    browser.open(&graph.to_html().unwrap());
    assert!(browser.text("#summary").starts_with("5,048 nodes"));
    browser.screenshot("graph-large");
    browser.press("/");
    browser.write("S(60, 31)");
    assert!(hover(browser, "S(60, 31)").ends_with(&format!("% 1009|{expected}")));
    browser.screenshot("graph-large-search");
    browser.press("Escape ,");
    assert_eq!(browser.text("#counter"), "5048 / 5049");
    assert!(browser.value("document.querySelectorAll('*').length").as_u64().unwrap() < 1000);
}
