//! The two evaluators: their bits, their memory, their cache, early exit and users' operators.

use fastrand::Rng;
use overdub::array::Float;
use overdub::expression::{By, Expression, Language, Loss, Operator, Outcome, Strategy, Workspace};
use overdub::ir::{Argument, Literal, Primitive, Scalar};
use overdub::{ErrorKind, Vectors, overdub};

use super::boxed::{Boxed, random_features};
use super::{bits, blend_operator, has_compiler, interpreted, parse, workspaces, xyz};
use crate::support::allocations;
use crate::support::guarded::{Edge, Guarded};
use crate::support::values::{assorted, awkward};

fn assert_all_agree<T: Float>(workspaces: &mut [Workspace], expression: &Expression<T>, features: &[Vec<T>]) {
    let expected = interpreted(expression, features);
    for workspace in workspaces {
        let mut values = vec![T::default(); expected.len()];
        assert!(workspace.eval_into(expression, features, &mut values).unwrap().is_complete());
        let wrong = bits(&values).into_iter().zip(&expected).enumerate().find(|(_, (own, expected))| own != *expected);
        assert_eq!(wrong, None, "{expression} in {workspace:?}");
    }
}

fn call(operator: Operator, operands: [&str; 3]) -> String {
    format!("{operator}({})", operands[..operator.arity()].join(", "))
}

fn every_operator_agrees<T: Float>() {
    let values: Vec<T> = awkward(T::TYPE).into_iter().map(|value| value.get().unwrap()).collect();
    let column = |step: usize| (0..2 * values.len()).map(|row| values[(row * step + row / 7) % values.len()]).collect();
    let (features, mut workspaces) = ([1, 5, 11].map(column), workspaces());
    for &operator in Operator::BUILT_IN {
        let [whole, constants] = [["x", "y", "z"], ["0.7", "3", "-2"]].map(|operands| call(operator, operands));
        for text in [whole, format!("{constants} * x")] {
            assert_all_agree(&mut workspaces, &xyz::<T>().parse(&text).unwrap(), &features);
        }
    }
}

#[test]
fn every_operator_has_the_bits_of_its_ir_in_f64() {
    every_operator_agrees::<f64>();
}

#[test]
fn every_operator_has_the_bits_of_its_ir_in_f32() {
    every_operator_agrees::<f32>();
}

#[test]
fn every_name_means_what_std_means_by_it() {
    let (x, y) = (-0.625_f64, 2.5_f64);
    let names = "add sub mul div fmod power neg fabs min max fma sqrt cbrt hypot floor ceil trunc exp exp2 expm1 log \
        log1p log2 log10 sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh square sign round";
    let of_x = [x + y, x - y, x * y, x / y, x % y, f64::NAN, -x, x.abs(), x, y, x.mul_add(y, y), f64::NAN, x.cbrt()];
    let more = [x.hypot(y), -1.0, -0.0, -0.0, x.exp(), x.exp2(), x.exp_m1(), f64::NAN, x.ln_1p(), f64::NAN, f64::NAN];
    let waves = [x.sin(), x.cos(), x.tan(), x.asin(), x.acos(), x.atan(), x.atan2(y), x.sinh(), x.cosh(), x.tanh()];
    let expected = [&of_x[..], &more, &waves, &[x.asinh(), f64::NAN, x.atanh(), x * x, -1.0, -1.0]].concat();
    let mut of_y = [y.powf(y), y.sqrt(), y.ln(), y.log2(), y.log10(), y.acosh()].into_iter();
    assert_eq!(expected.len(), Operator::BUILT_IN.len());
    for (name, expected) in names.split_whitespace().zip(expected) {
        let (first, expected) = if expected.is_nan() { ("y", of_y.next().unwrap()) } else { ("x", expected) };
        let text = call(xyz::<f64>().operator(name).unwrap(), [first, "y", "y"]);
        let value = xyz().parse(&text).unwrap().value(&[x, y, 0.0]).unwrap();
        assert!((value - expected).abs() <= 1e-15 * expected.abs(), "{name}: {value}, not {expected}");
    }
    let halves = [0.5_f64.next_down(), 0.5, -2.5, -0.0, 4503599627370495.5, f64::INFINITY, f64::NAN];
    assert_eq!(bits(&parse("round(x)").eval(&[halves]).unwrap()), bits(&halves.map(f64::round)));
    assert_eq!(bits(&parse("sign(x)").eval(&[halves]).unwrap()), bits(&[1.0, 1.0, -1.0, -0.0, 1.0, 1.0, f64::NAN]));
}

fn random_trees_agree<T: Float>(operators: &[Operator], size: usize, count: usize) {
    let (mut random, mut workspaces) = (Rng::with_seed(size as u64), workspaces());
    for _ in 0..count {
        let expression = Boxed::random(size, operators, &mut random).expression::<T>(&xyz()).with_sharing();
        let features = random_features(random.choice([1, 63, 64, 70, 130]).unwrap(), &mut random);
        assert_all_agree(&mut workspaces, &expression, &features);
    }
    let compiled = workspaces.iter().map(Workspace::statistics).filter(|statistics| statistics.compiled_rows > 0);
    assert_eq!(compiled.count(), workspaces.len() / 2);
}

#[test]
fn random_trees_have_the_same_bits_in_both_evaluators_at_every_width() {
    use Operator::*;
    let usual = [Add, Sub, Mul, Div, Pow, Neg, Sqrt, Exp, Ln, Cos, Max];
    random_trees_agree::<f32>(&usual, 16, 25);
    random_trees_agree::<f64>(&[&usual[..], &[blend_operator()]].concat(), 16, 25);
    // These have more values than registers, more constants than a frame repeats, and minima of NaN in some rows.
    random_trees_agree::<f32>(&[Add, Sub, Mul, Min, Max], 400, 3);
    random_trees_agree::<f64>(&[Sub, Min, Max, Min, Max, Sqrt], 20, 40);
}

#[test]
fn rows_that_vector_code_leaves_are_done_wherever_they_are() {
    let (expression, mut workspaces) = (parse("sin(x) * 2 + x"), workspaces());
    let ordinary = |row: usize| row as f64 / 100.0;
    let huge = expression.value(&[1e22]).unwrap();
    assert_eq!(parse("sin(x)").value(&[1e22]).unwrap(), -0.8522008497671888);
    let patterns: [fn(usize) -> bool; 4] = [|_| true, |row| row == 0, |row| row % 97 == 96, |row| row >= 2999];
    for is_huge in patterns {
        let x: Vec<f64> = (0..3000).map(|row| if is_huge(row) { 1e22 } else { ordinary(row) }).collect();
        let mut expected = expression.eval(&[(0..3000).map(ordinary).collect::<Vec<_>>()]).unwrap();
        (0..3000).filter(|&row| is_huge(row)).for_each(|row| expected[row] = huge);
        for workspace in &mut workspaces {
            let mut values = vec![0.0; 3000];
            workspace.eval_into(&expression, &[&x], &mut values).unwrap();
            assert!(values == expected, "{workspace:?}");
        }
    }
}

#[test]
fn no_evaluator_touches_memory_beside_its_rows() {
    for (rows, edge) in
        [1, 63, 64, 65, 127, 1087, 1089].into_iter().flat_map(|rows| [(rows, Edge::Start), (rows, Edge::End)])
    {
        let x = assorted(Scalar::F32, rows);
        let [mut input, mut output] = [(); 2].map(|()| Guarded::new(Scalar::F32, &x, edge));
        let (Argument::Slice(input), Argument::SliceMut(mut output)) = (input.argument(false), output.argument(true))
        else {
            unreachable!()
        };
        let (input, output) = (f32::from_slice(input).unwrap(), f32::from_slice_mut(&mut output).unwrap());
        for (text, function) in [("x * x - 2", (|x| x * x - 2.0) as fn(f32) -> f32), ("x", |x| x), ("3", |_| 3.0)] {
            for mut workspace in workspaces() {
                output.fill(f32::NAN);
                workspace
                    .eval_into(&Language::with_variables(["x"]).unwrap().parse(text).unwrap(), &[input], output)
                    .unwrap();
                assert!(output.iter().zip(input).all(|(&value, &x)| value == function(x)), "{text} on {rows} rows");
            }
        }
    }
}

#[test]
fn many_live_values_fit_a_small_stack() {
    let test = || {
        let terms = format!("{}x{}", "x * y + (".repeat(3000), ")".repeat(3000));
        for mut workspace in workspaces() {
            let mut values = [0.0; 70];
            workspace.eval_into(&parse(&terms), &[[2.0; 70], [3.0; 70]], &mut values).unwrap();
            assert_eq!(values, [18_002.0; 70]);
        }
    };
    // The operators are prepared first, since Cranelift needs more stack than this.
    test();
    std::thread::Builder::new().stack_size(96 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn rows_follow_ieee_unless_early_exit_is_on() {
    let mut long = vec![1.0; 5000];
    (long[4321], long[4400]) = (0.0, 0.0);
    for workspace in workspaces() {
        let (mut workspace, mut values) = (workspace, [0.0; 3]);
        assert!(workspace.eval_into(&parse("x * x"), &[[3.0, 1e200, -2.0]], &mut values).unwrap().is_complete());
        assert_eq!(values, [9.0, f64::INFINITY, 4.0]);
        let mut workspace = workspace.early_exit(true);
        for (text, x, stop) in [
            ("x * x", &[3.0, 1e200, -2.0][..], Some(1)),
            ("x + 0", &[1e308, 1e308], None),
            ("1 / (1 / x)", &long, Some(4321)),
            ("exp(ln(x)) + min(x, 2)", &long, Some(4321)),
            ("x + 1 / (1 / 0)", &long, Some(0)),
            ("tanh(x)", &[0.0, 1.0, f64::NEG_INFINITY], Some(2)),
            ("1 / x + sqrt(x)", &long[..4321], None),
            ("1 / x", &[], None),
        ] {
            let mut values = vec![-7.0; x.len()];
            let outcome = workspace.eval_into(&parse(text), &[x], &mut values).unwrap();
            assert_eq!(outcome, stop.map_or(Outcome::Complete, |row| Outcome::Incomplete { row }), "{text}");
            let done = stop.unwrap_or(x.len());
            assert_eq!(values[..done], parse(text).eval(&[x]).unwrap()[..done]);
            assert!(stop != Some(0) || values[100] == -7.0, "it must stop early");
        }
    }
}

#[test]
fn the_compiler_takes_over_when_it_pays_and_new_constants_reuse_its_code() {
    let (mut expression, x) = (parse("(x * 3 + 1) * (x - 5) / 7"), vec![1.0; 200_000]);
    let mut values = x.clone();
    let [mut reused, mut long] = [(); 2].map(|()| Workspace::new().vectors(Vectors::widest()));
    reused.eval_into(&expression, &[&x[..100]], &mut values[..100]).unwrap();
    assert_eq!((reused.statistics().compilations, reused.statistics().planned_rows), (0, 100));
    long.eval_into(&expression, &[&x], &mut values).unwrap();
    assert_eq!(long.statistics().compiled_rows, if has_compiler() { 200_000 } else { 0 });
    for factor in (0..300).map(f64::from) {
        expression.set_constants(&[factor, 1.0, 0.0, 2.0]).unwrap();
        reused.eval_into(&expression, &[&x[..100]], &mut values[..100]).unwrap();
        assert_eq!(values[..100], [(factor + 1.0) / 2.0; 100]);
    }
    assert_eq!(reused.statistics().compilations, u64::from(has_compiler()));
    assert_eq!(reused.statistics().compiled_rows > 10_000, has_compiler());
}

#[test]
fn a_workspace_keeps_its_last_1024_kernels() {
    // The digits of the number choose the operators, so each has a structure of its own.
    let term = |number: usize, digit: usize| ["+ y", "- y", "* y", "/ y"][number >> (2 * digit) & 3];
    let text = |number| (0..6).fold("x".to_owned(), |text, digit| format!("({text} {})", term(number, digit)));
    let mut workspace = Workspace::new().strategy(Strategy::Compile);
    let mut compilations_after = |numbers: std::ops::Range<usize>| {
        numbers.for_each(|number| _ = workspace.eval_into(&parse(&text(number)), &[[1.0]; 2], &mut [0.0]).unwrap());
        workspace.statistics().compilations
    };
    let counts = [0..1024, 0..1024, 1024..1025, 1..1025, 0..1].map(&mut compilations_after);
    assert_eq!(counts, if has_compiler() { [1024, 1024, 1025, 1025, 1026] } else { [0; 5] });
}

#[test]
fn a_reused_workspace_allocates_nothing() {
    let (mut random, operators) = (Rng::with_seed(3), [Operator::Add, Operator::Mul, Operator::Div, Operator::Exp]);
    let trees: Vec<Expression> =
        (0..20).map(|_| Boxed::random(20, &operators, &mut random).expression(&xyz())).collect();
    let (features, mut values, mut slopes) = (random_features(300, &mut random), vec![0.0; 300], vec![0.0; 900]);
    let (loss, mut constants) =
        (Loss::squared(&features, &features[0]).unwrap(), Vec::from_iter(trees.iter().map(Expression::constants)));
    for mut workspace in workspaces() {
        let mut run = || {
            for (tree, constants) in trees.iter().zip(&mut constants) {
                workspace.eval_into(tree, &features, &mut values).unwrap();
                workspace.value_and_grad_into(tree, &features, By::Variables, &mut values, &mut slopes).unwrap();
                workspace.loss_and_grad(tree, &loss, constants).unwrap();
            }
        };
        run();
        assert_eq!(allocations::during(run), 0);
    }
    // Nor does a tree that it has never seen.
    let (mut workspace, fresh) = (Workspace::new(), xyz().parse("x / 3 + exp(y)").unwrap());
    trees.iter().for_each(|tree| _ = workspace.eval_into(tree, &features, &mut values).unwrap());
    assert_eq!(allocations::during(|| _ = workspace.eval_into(&fresh, &features, &mut values).unwrap()), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn code_is_never_writable_and_its_pages_are_private() {
    let (mut random, mut workspace) = (Rng::with_seed(4), Workspace::new().strategy(Strategy::Compile));
    for _ in 0..50 {
        let tree: Expression = Boxed::random(9, &Operator::BUILT_IN[..3], &mut random).expression(&xyz());
        let features = random_features(2, &mut random);
        assert_all_agree(&mut [Workspace::new().strategy(Strategy::Compile)], &tree, &features);
        assert_all_agree(std::slice::from_mut(&mut workspace), &tree, &features);
    }
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let mut modes = maps.lines().filter_map(|line| line.split(' ').nth(1));
    assert!(modes.all(|mode| !mode.contains('x') || mode == "r-xp" || mode == "--xp"), "{maps}");
}

#[test]
fn wrong_features_are_refused() {
    let expression = parse("x + y");
    let error = expression.eval(&[[1.0]]).unwrap_err();
    assert_eq!(error.message(), "the expression needs a feature for each variable: 2, not 1");
    let error = expression.eval(&[vec![1.0, 2.0], vec![1.0]]).unwrap_err();
    assert_eq!(error.message(), "the feature `y` has the length 1, not 2");
    assert!(
        Workspace::new().value_and_grad_into(&expression, &[[1.0]; 2], By::Variables, &mut [0.0], &mut [0.0]).is_err()
    );
}

fn outside(x: f64) -> f64 {
    x.rem_euclid(3.0)
}

#[overdub]
fn on_the_host(x: f64) -> f64 {
    assert!(x < 100.0, "too great");
    if x < 0.0 { outside(x) } else { x }
}

#[overdub]
fn halvings(mut x: f32) -> f32 {
    let mut count = 0.0;
    while x > 1.0 {
        (x, count) = (x / 2.0, count + 1.0);
    }
    count
}

#[overdub]
fn wide(x: [f64; 7], y: (f64, f64, f64), z: [f64; 4]) -> f64 {
    x[0] + x[6] * y.1 - z[3]
}

#[overdub]
fn golden() -> f64 {
    1.618
}

#[overdub]
fn of_integers(x: u8) -> u8 {
    x
}

#[test]
fn annotated_functions_of_any_arity_are_operators() {
    let operators =
        [Operator::custom("host", on_the_host), Operator::custom("wide", wide), Operator::custom("golden", golden)];
    let language = operators.into_iter().try_fold(xyz::<f64>(), |language, operator| language.with_operator(operator?));
    let (language, mut workspaces) = (language.unwrap(), workspaces());
    let expression = language.parse("wide(host(x), 0, 0, 0, 0, 0, y, 0, golden(), 0, 0, 0, 0, z) + host(-1)").unwrap();
    assert_eq!(language.parse(&expression.to_string()).unwrap(), expression);
    assert_eq!(expression.value(&[-2.0, 2.0, 5.0]).unwrap(), 1.0 + 2.0 * 1.618 - 5.0 + 2.0);
    assert_all_agree(&mut workspaces, &expression, &random_features(200, &mut Rng::with_seed(5)));
    for workspace in &mut workspaces {
        let error = workspace.eval_into(&expression, &[[1.0, 200.0]; 3], &mut [0.0; 2]).unwrap_err();
        assert_eq!((error.kind(), error.message()), (ErrorKind::Failed, "too great"));
    }

    let looping = Operator::custom("halvings", halvings).unwrap();
    let expression = xyz::<f32>().with_operator(looping).unwrap().parse("halvings(x * 100) + y").unwrap();
    assert_all_agree(&mut workspaces, &expression, &random_features(200, &mut Rng::with_seed(6)));
    assert_eq!(bits(&[expression.value(&[0.16, 0.5, 0.0]).unwrap()]), [Literal::from(4.5_f32)]);

    assert_eq!(Operator::custom("halvings", halvings).unwrap(), looping);
    for (error, cause) in [
        (language.clone().with_operator(looping).err(), "is a function of f32"),
        (language.with_operator(Operator::custom("host", golden).unwrap()).err(), "another operator called `host`"),
        (Operator::custom("log", golden).err(), "can't be the name"),
        (Operator::custom("whole", of_integers).err(), "has the signature"),
        (Operator::custom("outside", outside).err(), "annotated"),
    ] {
        assert!(error.as_ref().is_some_and(|error| error.message().contains(cause)), "{error:?}");
    }
}
