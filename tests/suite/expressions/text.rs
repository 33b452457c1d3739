//! Parsing, printing, simplifying and storing.

use fastrand::Rng;
use overdub::expression::{Expression, Language, MAX_SIZE, Operator};
use serde::de::DeserializeSeed;

use super::boxed::Boxed;
use super::{bits, blend_operator, parse, xyz};
use crate::support::snapshot;

#[test]
fn operators_bind_as_in_mathematics() {
    for (text, point, value) in [
        ("2.5e-3*x", &[400.0][..], 1.0),
        ("-x^2", &[3.0], -9.0),
        ("2^3^2", &[], 512.0),
        ("1/2*x", &[3.0], 1.5),
        ("-2**2 + 2**-1", &[], -3.5),
        ("2^-x*4 - -1", &[1.0], 3.0),
        ("7 - 2 - 1 + +.5E1 % 3.", &[], 6.0),
        ("cos(pi) + log(1) + ln (1) + arcsin(0) + asin(0)", &[], -1.0),
        ("gamma * E - sin + sin(0)", &[2.0, 3.0, 1.0], 5.0),
        ("\u{feff}θ₁ × 3 − 1\r\n", &[2.0], 5.0),
        ("a = x + 1; b = a * a; b - a", &[2.0], 6.0),
    ] {
        assert_eq!(parse(text).value(point).unwrap(), value, "{text}");
    }
    assert_eq!(parse("b * a + b").variables(), ["b", "a"]);
    assert_eq!(Language::<f64>::with_variables(["pi"]).unwrap().parse("pi").unwrap().value(&[3.0]).unwrap(), 3.0);
    // Rounding to an `f64` first would give 1.
    assert_eq!("1.0000000596046447753906251".parse::<Expression<f32>>().unwrap().constants(), [1.0_f32.next_up()]);
}

#[test]
fn a_sum_of_700_variables_works() {
    let sum = parse(&(1..=700).map(|k| format!("x{k}")).collect::<Vec<_>>().join(" + "));
    let point: Vec<f64> = (1..=700).map(f64::from).collect();
    for mut workspace in super::workspaces() {
        let mut value = [0.0];
        workspace.eval_into(&sum, point.as_chunks::<1>().0, &mut value).unwrap();
        assert_eq!(value, [245_350.0]);
    }
    assert_eq!(sum.value_and_grad(&point).unwrap(), (245_350.0, vec![1.0; 700]));
}

#[test]
fn text_has_only_the_brackets_that_it_needs() {
    for text in [
        "a - (b - c) - d * (e / f) % g",
        "(a^b)^c^d",
        "-a * -2 + (-2)^a + -(2) - -2^a - -(-a)",
        "-(a * b)^(-c)",
        "1e200 + 5e-324 * -0 + -inf / NaN + 0.1",
        "t_0 = t0 + 1; t_1 = 2; max(t_0, t_1) * t_0 / -t_1",
    ] {
        assert_eq!(parse(text).to_string(), text);
    }
    assert_eq!(format!("{:.3}", parse("pi * x + 12345.6 - 0.00123456")), "3.14 * x + 12300 - 0.00123");
    assert_eq!(format!("{:.3}", parse("1.797e308 + inf")), "1.797e308 + inf");
}

#[test]
fn random_trees_of_every_operator_round_trip() {
    let (mut random, infix) = (Rng::with_seed(1), &Operator::BUILT_IN[..7]);
    for round in 0..600 {
        let boxed = Boxed::random(20, if round % 2 == 0 { infix } else { Operator::BUILT_IN }, &mut random);
        let (double, single) = (boxed.expression::<f64>(&xyz()), boxed.expression::<f32>(&xyz()));
        assert_eq!(xyz().parse(&double.to_string()).unwrap(), double);
        assert_eq!(xyz().parse(&single.to_string()).unwrap(), single);
    }
}

#[test]
fn errors_point_at_the_column() {
    let texts = "|x +|2x|2 (x)|(x + 1|sin(x|x)|sin()|atan2(x)|Sin(x)|x(y + 1)|(x, y)|x² + 1|1e999|1.2.3|é * w|x +\n  * y\
        |y = 2 * x|a = x; a = y; a|x < y|x; y";
    let language = Language::<f64>::with_variables(["x", "y", "é"]).unwrap();
    let errors: Vec<String> = texts.split('|').map(|text| language.parse(text).unwrap_err().to_string()).collect();
    snapshot("expression_errors", errors.join("\n\n"));
    let far = format!("{} ?", "x + ".repeat(1000)).parse::<Expression>().unwrap_err();
    assert_eq!(far.to_string(), "`?` is not part of a formula\n --> <expression>:1:4002");
    for names in [&["x", "x"][..], &["2x"], &["a b"], &[""], &["inf"]] {
        assert!(Language::<f64>::with_variables(names).is_err(), "{names:?}");
    }
}

#[test]
fn text_past_the_limits_is_refused() {
    let refusal = |text: String| text.parse::<Expression>().unwrap_err().message().to_owned();
    assert_eq!(refusal(" ".repeat((64 << 20) + 1)), "a formula can be at most 64 MiB long");
    assert_eq!(refusal("(".repeat(MAX_SIZE + 1)), "brackets can nest at most 1048576 deep");
    assert_eq!(refusal("-".repeat(2 * MAX_SIZE)), "an expression can have at most 1048576 nodes");
}

#[test]
fn simplification_drops_only_what_changes_no_bit() {
    for (text, folded, simplified) in [
        ("(2 + 3) * x^(3 - 2) / exp(0)", "5 * x^1 / 1", "5 * x"),
        ("-(-x) - -y + abs(-abs(z))^0", "-(-x) - -y + abs(-abs(z))^0", "x + y + 1"),
        ("-x * -y - 0 + z * -1", "-x * -y - 0 + z * -1", "x * y - z"),
        ("x * 0 + (y - y) + (z + 0) + 0 / 0", "x * 0 + (y - y) + (z + 0) + NaN", "x * 0 + (y - y) + (z + 0) + NaN"),
    ] {
        assert_eq!(parse(text).folded().unwrap().to_string(), folded);
        assert_eq!(parse(text).simplified().unwrap().to_string(), simplified);
    }
    let awkward = [0.0, -0.0, 1.5, -3.0, f64::INFINITY, f64::NAN];
    let features: Vec<Vec<f64>> = [1, 6, 36].map(|step| (0..216).map(|row| awkward[row / step % 6]).collect()).into();
    let (mut random, mut dropped) = (Rng::with_seed(2), 0);
    let operators =
        [&Operator::BUILT_IN[..4], &[Operator::Pow, Operator::Neg, Operator::Abs, Operator::Square]].concat();
    for _ in 0..300 {
        let whole: Expression = Boxed::random(12, &operators, &mut random).expression(&xyz());
        let simplified = whole.simplified().unwrap();
        assert_eq!(bits(&simplified.eval(&features).unwrap()), bits(&whole.eval(&features).unwrap()), "{whole}");
        dropped += whole.folded().unwrap().size() - simplified.size();
    }
    assert!(dropped > 50, "{dropped}");
}

const STORED: &str = include_str!("version_1.json");

#[test]
fn a_stored_expression_of_version_1_still_opens() {
    let language = Language::<f64>::new().with_operator(blend_operator()).unwrap();
    let open = |language: &Language, text: &str| language.deserialize(&mut serde_json::Deserializer::from_str(text));
    let stored = open(&language, STORED).unwrap();
    assert_eq!(stored.variables(), ["unused", "y", "x"]);
    assert_eq!((stored.size(), stored.value(&[9.0, 3.0, 2.0]).unwrap()), (9, 4.0));
    assert_eq!(serde_json::to_string(&stored).unwrap(), STORED.trim_end());
    // A language with its own variables gives them its own order.
    let reordered = open(&xyz().with_operator(blend_operator()).unwrap(), STORED).unwrap();
    assert_eq!(reordered.value(&[2.0, 3.0, 9.0]).unwrap(), 4.0);

    for (from, to, cause) in [
        (":1,", ":2,", "reads version 1 of stored expressions, not 2"),
        ("\"version\":1,", "", "missing field `version`"),
        ("f64", "f32", "is of f32, not f64"),
        ("\"y\",", "", "`y` is not a variable"),
        ("unused", "x", "two variables called `x`"),
        ("blend", "mix", "there is no function `mix`"),
    ] {
        let error = open(&language, &STORED.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let odd = "0.1 * x - NaN + -0".parse::<Expression<f32>>().unwrap();
    assert_eq!(serde_json::from_value::<Expression<f32>>(serde_json::to_value(&odd).unwrap()).unwrap(), odd);
    assert_eq!(serde_json::from_str::<Expression>(r#"[1, "f64", ["x"], "2 * x"]"#).unwrap(), parse("2 * x"));
}
