//! overdub's side of `scripts/bench expressions`. With `--trees` it prints the trees that `jax.jit` is to compile.

#[path = "../../examples/prospero/vm.rs"]
mod vm;
mod workloads;

use std::hint::black_box;

use overdub::Vectors;
use overdub::expression::{Expression, Language, Loss, Strategy, Workspace};
use workloads::{FEATURES, ROWS, Tree, best, checksum, report, seconds};

/// More than a workspace keeps code for, so the time of freeing old code counts too.
const COMPILED_TREES: usize = 4000;

fn main() {
    if std::env::args().any(|argument| argument == "--trees") {
        return workloads::arithmetic_trees(20, 30).iter().for_each(|tree| println!("{tree}"));
    }
    if let Some(text) = workloads::prospero() {
        prospero(&vm::parse(&text).unwrap());
    }
    let (language, features) = (Language::with_variables(FEATURES).unwrap(), workloads::features());
    let parse =
        |trees: Vec<Tree>| trees.iter().map(|tree| language.parse(&tree.to_string()).unwrap()).collect::<Vec<_>>();
    evaluation(&parse(workloads::fresh_trees()), &features);
    latency(&parse(workloads::arithmetic_trees(COMPILED_TREES, 30)), &features);

    let trees = parse(workloads::arithmetic_trees(100, 31));
    let (mut buffer, size) = (trees[0].clone(), trees[0].size() as f64);
    let time = best(200, || trees.iter().for_each(|tree| drop(black_box(tree.clone()))));
    report("copy", "overdub", time / trees.len() as f64, size);
    let time = best(200, || trees.iter().for_each(|tree| _ = tree.copy_into(black_box(&mut buffer))));
    report("copy", "overdub, into a buffer", time / trees.len() as f64, size);
}

fn prospero(shape: &Expression<f32>) {
    let [x, y] = workloads::pixels();
    let (z, mut values) = (vec![0.0; 8192], vec![0.0; 8192]);
    for (vectors, side) in [(Vectors::widest(), "overdub"), (Vectors::Avx2, "overdub, AVX2")] {
        if !vectors.is_available() {
            continue;
        }
        // Freeing the code counts, as it does for fidget.
        let time = best(20, || {
            let mut workspace = Workspace::new().vectors(vectors).strategy(Strategy::Compile);
            workspace.eval_into(shape, &[&x[..64], &y[..64], &z[..64]], &mut values[..64]).unwrap();
        });
        report("prospero, compile", side, time, 0.0);
        let (mut workspace, mut negative) = (Workspace::new().vectors(vectors), 0);
        let time = best(2, || {
            let count = |(x, y)| {
                workspace.eval_into(shape, &[x, y, &z[..]], &mut values).unwrap();
                values.iter().filter(|&&value| value < 0.0).count()
            };
            negative = x.chunks(8192).zip(y.chunks(8192)).map(count).sum();
        });
        report("prospero, evaluate", side, time, negative as f64);
    }
}

fn evaluation(trees: &[Expression], features: &[Vec<f64>]) {
    let check = trees.iter().map(|tree| checksum(&tree.eval(features).unwrap())).sum();
    let (mut values, count) = (vec![0.0; ROWS], trees.len() as f64);
    for (vectors, side) in [(Vectors::widest(), "overdub"), (Vectors::Avx2, "overdub, AVX2")] {
        // A new workspace has seen none of the trees.
        let pass = || {
            let mut workspace = Workspace::new().vectors(vectors);
            trees.iter().for_each(|tree| _ = workspace.eval_into(tree, features, black_box(&mut values)).unwrap());
        };
        if vectors.is_available() {
            report("fresh trees", side, best(20, pass) / count, check);
        }
    }
    let (loss, trees) = (Loss::squared(features, &features[0]).unwrap(), &trees[..100]);
    let mut slopes: Vec<Vec<f64>> = trees.iter().map(Expression::constants).collect();
    for (strategy, side) in [(Strategy::Plan, "overdub, plan"), (Strategy::Compile, "overdub, compiled")] {
        let mut workspace = Workspace::new().strategy(strategy);
        let time =
            best(50, || trees.iter().for_each(|tree| _ = workspace.eval_into(tree, features, &mut values).unwrap()));
        report("reused trees", side, time / trees.len() as f64, 0.0);
        let time = best(50, || {
            for (tree, slopes) in trees.iter().zip(&mut slopes) {
                black_box(workspace.loss_and_grad(tree, &loss, slopes).unwrap());
            }
        });
        report("loss and gradient", side, time / trees.len() as f64, 0.0);
    }
}

/// From an expression to the results of its machine code on 64 rows.
fn latency(trees: &[Expression], features: &[Vec<f64>]) {
    let (features, mut values): (Vec<_>, _) = (features.iter().map(|column| &column[..64]).collect(), [0.0; 64]);
    let mut workspace = Workspace::new().strategy(Strategy::Compile);
    let time = seconds(|| trees.iter().for_each(|tree| _ = workspace.eval_into(tree, &features, &mut values).unwrap()));
    report("30 nodes to running code", "overdub", time / workspace.statistics().compilations as f64, 0.0);
}
