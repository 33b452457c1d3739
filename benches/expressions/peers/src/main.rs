//! The peers' side of `scripts/bench expressions`.

#[path = "../../workloads.rs"]
mod workloads;

use std::hint::black_box;

use exmex::Express;
use fidget::eval::{BulkEvaluator, Function, MathFunction};
use fidget::jit::JitFunction;
use fidget::var::Var;
use workloads::{FEATURES, ROWS, Tree, Unary, best, checksum, report};

fn main() {
    if let Some(text) = workloads::prospero() {
        fidget(&text);
    }
    let (trees, features) = (workloads::fresh_trees(), workloads::features());
    let check = trees.iter().map(|tree| checksum(&evaluate(tree, &features).into_column())).sum();
    let time = best(5, || trees.iter().for_each(|tree| drop(black_box(evaluate(tree, &features).into_column()))));
    report("fresh trees", "recursive", time / trees.len() as f64, check);
    exmex(&trees, &features);

    let trees = workloads::arithmetic_trees(100, 31);
    let time = best(200, || trees.iter().for_each(|tree| drop(black_box(tree.clone()))));
    report("copy", "boxed tree", time / trees.len() as f64, 31.0);
}

fn fidget(text: &str) {
    let (context, root) = fidget::Context::from_text(text.as_bytes()).unwrap();
    let compile = || {
        let function = JitFunction::new(&context, &[root]).unwrap();
        (function.float_slice_tape(Default::default()), function)
    };
    report("prospero, compile", "fidget", best(20, || drop(black_box(compile()))), 0.0);
    let ((tape, function), mut columns) = (compile(), workloads::pixels());
    if function.vars().get(&Var::X) == Some(1) {
        columns.swap(0, 1);
    }
    let (mut evaluator, mut negative) = (JitFunction::new_float_slice_eval(), 0);
    let time = best(2, || {
        let rows = columns[0].chunks(8192).zip(columns[1].chunks(8192));
        let count = |(a, b)| evaluator.eval(&tape, &[a, b]).unwrap()[0].iter().filter(|&&value| value < 0.0).count();
        negative = rows.map(count).sum();
    });
    report("prospero, evaluate", "fidget", time, negative as f64);
}

/// Its parsing is not timed, nor laying out each tree's rows.
fn exmex(trees: &[Tree], features: &[Vec<f64>]) {
    let prepare = |tree: &Tree| {
        let expression = exmex::parse::<f64>(&tree.to_string()).unwrap();
        let column = |name: &String| &features[FEATURES.iter().position(|own| own == name).unwrap()];
        let columns: Vec<_> = expression.var_names().iter().map(column).collect();
        let rows: Vec<f64> = (0..ROWS).flat_map(|row| columns.iter().map(move |column| column[row])).collect();
        (columns.len(), rows, expression)
    };
    let (mut values, mut time, mut check) = (vec![0.0; ROWS], 0.0, 0.0);
    for (width, rows, expression) in trees.iter().map(prepare) {
        time += best(2, || {
            for (row, value) in values.iter_mut().enumerate() {
                *value = expression.eval(&rows[row * width..][..width]).unwrap();
            }
        });
        check += checksum(&values);
    }
    report("fresh trees", "exmex", time / trees.len() as f64, check);
}

/// The recursive array evaluator folds constants, reads features in place, and writes over an operand where it can.
enum Operand<'a> {
    Constant(f64),
    Feature(&'a [f64]),
    Owned(Vec<f64>),
}

impl Operand<'_> {
    fn into_column(self) -> Vec<f64> {
        match self {
            Operand::Constant(value) => vec![value; ROWS],
            Operand::Feature(column) => column.to_vec(),
            Operand::Owned(column) => column,
        }
    }

    fn map(self, function: impl Fn(f64) -> f64) -> Self {
        match self {
            Operand::Constant(value) => Operand::Constant(function(value)),
            Operand::Feature(column) => Operand::Owned(column.iter().map(|&value| function(value)).collect()),
            Operand::Owned(mut column) => {
                column.iter_mut().for_each(|value| *value = function(*value));
                Operand::Owned(column)
            }
        }
    }

    fn zip(self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        fn update(mut own: Vec<f64>, other: &[f64], function: impl Fn(f64, f64) -> f64) -> Vec<f64> {
            own.iter_mut().zip(other).for_each(|(own, &other)| *own = function(*own, other));
            own
        }
        Operand::Owned(match (self, other) {
            (Operand::Constant(a), b) => return b.map(|b| function(a, b)),
            (a, Operand::Constant(b)) => return a.map(|a| function(a, b)),
            (Operand::Owned(a), Operand::Owned(b)) => update(a, &b, function),
            (Operand::Owned(a), Operand::Feature(b)) => update(a, b, function),
            (Operand::Feature(a), Operand::Owned(b)) => update(b, a, |b, a| function(a, b)),
            (Operand::Feature(a), Operand::Feature(b)) => a.iter().zip(b).map(|(&a, &b)| function(a, b)).collect(),
        })
    }
}

fn evaluate<'a>(tree: &Tree, features: &'a [Vec<f64>]) -> Operand<'a> {
    match tree {
        Tree::Constant(value) => Operand::Constant(*value),
        Tree::Feature(feature) => Operand::Feature(&features[*feature]),
        Tree::Unary(Unary::Neg, operand) => evaluate(operand, features).map(|value| -value),
        Tree::Unary(Unary::Cos, operand) => evaluate(operand, features).map(f64::cos),
        Tree::Unary(Unary::Exp, operand) => evaluate(operand, features).map(f64::exp),
        Tree::Binary(mark, left, right) => {
            let (left, right) = (evaluate(left, features), evaluate(right, features));
            match mark {
                '+' => left.zip(right, |a, b| a + b),
                '-' => left.zip(right, |a, b| a - b),
                '*' => left.zip(right, |a, b| a * b),
                _ => left.zip(right, |a, b| a / b),
            }
        }
    }
}
