//! Gradients, losses and populations.

use fastrand::Rng;
use overdub::expression::{By, Expression, Language, Loss, Operator, Outcome, Workspace};

use super::boxed::{Boxed, random_features};
use super::{bits, blend_operator, parse, workspaces, xyz};
use crate::support::data_file;

#[test]
fn the_feynman_formulas_match_in_value_and_gradient() {
    let Some(path) = data_file("feynman.tsv") else { return };
    let (text, mut workspaces) = (std::fs::read_to_string(path).unwrap(), workspaces());
    let numbers = |cell: &str| cell.split(' ').map(|number| number.parse().unwrap()).collect::<Vec<f64>>();
    assert_eq!(text.lines().count(), 61);
    for row in text.lines().skip(1) {
        let [name, formula, variables, point, value, gradient] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!()
        };
        let expression = Language::<f64>::with_variables(variables.split(' ')).unwrap().parse(formula).unwrap();
        let (point, expected) = (numbers(point), numbers(value)[0]);
        for workspace in &mut workspaces {
            let (mut value, mut slopes) = ([0.0], point.clone());
            workspace
                .value_and_grad_into(&expression, point.as_chunks::<1>().0, By::Variables, &mut value, &mut slopes)
                .unwrap();
            assert!((value[0] - expected).abs() <= 1e-12 * expected.abs(), "{name}: {value:?}");
            for ((slope, true_slope), x) in slopes.iter().zip(numbers(gradient)).zip(&point) {
                let scale = (true_slope * x).abs().max(expected.abs());
                assert!(((slope - true_slope) * x).abs() <= 1e-9 * scale, "{name}: {slope}, not {true_slope}");
            }
        }
    }
}

fn central_difference(at: &[f64], place: usize, function: impl Fn(&[f64]) -> f64) -> f64 {
    let [below, above] = [-1e-6, 1e-6].map(|step| {
        let mut moved = at.to_vec();
        moved[place] += step;
        function(&moved)
    });
    (above - below) / 2e-6
}

#[track_caller]
fn assert_close(value: f64, expected: f64, what: impl std::fmt::Display) {
    assert!((value - expected).abs() <= 1e-6 * expected.abs().max(1.0), "{what}: {value}, not {expected}");
}

#[test]
fn the_slopes_of_every_operator_match_differences() {
    for &operator in Operator::BUILT_IN.iter().chain(&[blend_operator()]) {
        let text = format!("3 * {operator}({})", ["x", "y", "z"][..operator.arity()].join(", "));
        let expression = xyz::<f64>().with_operator(operator).unwrap().parse(&text).unwrap();
        let point = [if operator == Operator::Acosh { 1.7 } else { 0.7 }, 0.3, 0.2];
        for (place, slope) in expression.value_and_grad(&point).unwrap().1.into_iter().enumerate() {
            assert_close(slope, central_difference(&point, place, |point| expression.value(point).unwrap()), &text);
        }
    }
}

#[test]
fn slopes_at_awkward_points_are_not_nan() {
    for (text, x, slope) in [
        ("5*x^0 + 3*x^1 + 2*x^2", 0.0, 3.0),
        ("x^2 + x^3", -2.0, 8.0),
        ("max(1, sqrt(x))", 0.0, 0.0),
        ("max(1, sqrt(x)^2)", -1.0, 0.0),
        ("min(1, square(exp(x)))", 1000.0, 0.0),
        ("s = x * x; s * s + s", 2.0, 36.0),
        ("floor(x) + sign(x)", 0.0, 0.0),
        ("x", 5.0, 1.0),
    ] {
        assert_eq!(parse(text).value_and_grad(&[x]).unwrap().1, [slope], "{text}");
    }
    let clipped = xyz::<f64>().with_operator(blend_operator()).unwrap().parse("min(1, blend(x, y, z))").unwrap();
    assert_eq!(clipped.value_and_grad(&[1.0, f64::INFINITY, 1.0]).unwrap(), (1.0, vec![0.0; 3]));
    let mut stops = Workspace::new().early_exit(true);
    let outcome =
        stops.value_and_grad_into(&parse("sqrt(x)"), &[[4.0, 0.0]], By::Variables, &mut [0.0; 2], &mut [0.0; 2]);
    assert_eq!(outcome.unwrap(), Outcome::Incomplete { row: 1 });
}

#[test]
fn slopes_by_constants_are_in_depth_first_order_and_reach_into_folded_subtrees() {
    let mut expression = parse("(2 + 3) * x + 0 - 7 * y");
    let (zero, donor) = (expression.nodes().nth(7).unwrap(), parse("c = 11; c * c"));
    expression.replace(zero, &donor, donor.root()).unwrap();
    for mut workspace in workspaces() {
        let (mut values, mut slopes) = ([0.0; 2], [0.0; 8]);
        workspace
            .value_and_grad_into(&expression, &[[1.0, 2.0], [3.0, 4.0]], By::Constants, &mut values, &mut slopes)
            .unwrap();
        assert_eq!((values, slopes), ([105.0, 103.0], [1.0, 2.0, 1.0, 2.0, 22.0, 22.0, -3.0, -4.0]));
    }
}

#[test]
fn a_loss_is_the_mean_of_its_terms_and_its_slopes_match_differences() {
    let mut random = Rng::with_seed(7);
    let (features, targets) = (random_features::<f64>(1111, &mut random), random_features::<f64>(1111, &mut random));
    let (targets, weights): (_, Vec<f64>) = (&targets[0], targets[1].iter().map(|weight| weight.abs()).collect());
    let expression = xyz().parse("1.5 * cos(x * 0.7) + exp(y / 3) - z * z * (0.2 + 0.1)").unwrap();
    let predictions = expression.eval(&features).unwrap();
    let cases = [
        (Loss::squared(&features, targets), (|a, b| (a - b) * (a - b)) as fn(f64, f64) -> f64),
        (Loss::absolute(&features, targets), |a, b| (a - b).abs()),
        (Loss::custom(Operator::Hypot, &features, targets), f64::hypot),
    ];
    for (loss, term) in cases {
        let loss = loss.unwrap();
        for (loss, weights) in [(loss.clone(), &vec![1.0; 1111]), (loss.weighted(&weights).unwrap(), &weights)] {
            let sum: f64 = (0..1111).map(|row| weights[row] * term(predictions[row], targets[row])).sum();
            let mut slopes = expression.constants();
            let value = Workspace::new().loss_and_grad(&expression, &loss, &mut slopes).unwrap();
            assert_close(value, sum / weights.iter().sum::<f64>(), format_args!("{loss:?}"));
            let with_constants = |constants: &[f64]| {
                let mut moved = expression.clone();
                moved.set_constants(constants).unwrap();
                Workspace::new().loss(&moved, &loss).unwrap()
            };
            for (place, &slope) in slopes.iter().enumerate() {
                assert_close(slope, central_difference(&expression.constants(), place, with_constants), place);
            }
        }
    }
    assert!(Loss::squared(&features, &targets[1..]).is_err() && Loss::<f64>::squared(&[[]], &[]).is_err());
    assert!(Loss::squared(&features, targets).unwrap().weighted(targets).is_err());
    assert!(Workspace::new().loss(&parse("x"), &Loss::squared(&features, targets).unwrap()).is_err());
}

fn population(count: usize, random: &mut Rng) -> Vec<Expression<f32>> {
    use Operator::*;
    (0..count).map(|_| Boxed::random(14, &[Add, Sub, Mul, Div, Cos, Exp, Max], random).expression(&xyz())).collect()
}

#[test]
fn gradients_and_losses_have_the_same_bits_in_every_evaluator() {
    let (mut random, mut workspaces) = (Rng::with_seed(8), workspaces());
    let features = random_features::<f32>(1200, &mut random);
    let loss = Loss::squared(&features, &features[1]).unwrap();
    for tree in population(15, &mut random) {
        let results = workspaces.iter_mut().map(|workspace| {
            let (mut values, mut slopes, mut by_constants) = (vec![0.0; 1200], vec![0.0; 3600], tree.constants());
            workspace.value_and_grad_into(&tree, &features, By::Variables, &mut values, &mut slopes).unwrap();
            let mean = workspace.loss_and_grad(&tree, &loss, &mut by_constants).unwrap();
            assert_eq!(bits(&[mean]), bits(&[workspace.loss(&tree, &loss).unwrap()]));
            bits(&[values, slopes, by_constants, vec![mean]].concat())
        });
        let results: Vec<_> = results.collect();
        assert!(results.iter().all(|result| *result == results[0]), "{tree}");
    }
}

#[test]
fn a_population_has_the_same_losses_on_any_count_of_threads() {
    let mut random = Rng::with_seed(9);
    let (features, population) = (random_features::<f32>(100, &mut random), population(200, &mut random));
    let (loss, mut alone) = (Loss::squared(&features, &features[1]).unwrap(), Workspace::new().early_exit(true));
    let expected: Vec<f32> = population.iter().map(|tree| alone.loss(tree, &loss).unwrap()).collect();
    assert!((20..180).contains(&expected.iter().filter(|&&loss| loss == f32::INFINITY).count()));
    rayon_core::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(|| {
        for threads in [1, 2, 8] {
            let mut workspace = Workspace::new().early_exit(true).threads(threads);
            assert_eq!(workspace.losses(&population, &loss).unwrap(), expected);
        }
        // It passes only if three threads are at work at once.
        let barrier = std::sync::Barrier::new(3);
        assert_eq!(Workspace::new().threads(3).map(0..3, |_, number| (barrier.wait(), number).1), [0, 1, 2]);
    });
}
