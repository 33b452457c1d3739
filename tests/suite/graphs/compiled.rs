//! Operators on the compiler, gradients, and lowering.

use overdub::graph::{Graph, Operator, Rule, Value};
use overdub::prelude::*;
use overdub::trace::Traced;
use overdub::{Op, Program};

use super::{bell, ran, refusal};

#[overdub]
fn stretch(x: &[f64], out: &mut [f64], factor: f64) {
    for i in 0..x.len() {
        out[i] = x[i] * x[i] * factor;
    }
}

#[overdub]
fn dot(x: &[f64], y: &[f64]) -> f64 {
    let mut sum = 0.0;
    for i in 0..x.len() {
        sum += x[i] * y[i];
    }
    sum
}

#[overdub]
fn weigh_rows(x: &Array<f64>, out: &mut Array<f64>) {
    for i in 0..x.shape()[0] {
        for j in 0..x.shape()[1] {
            out[[i, j]] = x[[i, j]] * i as f64;
        }
    }
}

/// `loss = 3 * dot(2 * x^2, x) + sum(x) * k`, with an operator of each kind.
fn mixed() -> Graph {
    let mut graph = Graph::new();
    graph.input("x", vec![1.0, 2.0, 4.0]).unwrap();
    graph.input("k", 10_i32).unwrap();
    graph.input("factor", 2.0).unwrap();
    graph.add("squares", &Operator::function(stretch).unwrap(), ["x", "factor"]).unwrap();
    graph.add("dot", &Operator::function(dot).unwrap(), ["squares", "x"]).unwrap();
    graph.add("weight", &Operator::new("to_float", |k: i32| f64::from(k)), ["k"]).unwrap();
    graph.add("sum", &Operator::array("sum", |x: Traced<f64>, k: Traced<f64>| x.sum() * k), ["x", "weight"]).unwrap();
    graph.define("loss", |s| 3.0 * s.node::<f64>("dot") + s.node("sum")).unwrap();
    graph
}

/// `loss = sum(tanh(x w) * 0.5)`, as operators that `place` has had.
fn layers(place: impl Fn(Operator) -> Operator) -> Graph {
    let mut graph = Graph::new();
    graph.input("x", Array::from([[0.5_f32, -1.0], [0.25, 2.0], [0.0, 1.0]])).unwrap();
    graph.input("w", Array::from([[1.0_f32, 0.5], [-0.25, 0.125]])).unwrap();
    let matmul = Operator::array("matmul", |x: Traced<f32>, w: Traced<f32>| x.matmul(w));
    graph.add("product", &place(matmul), ["x", "w"]).unwrap();
    let squash = Operator::array("squash", |x: Traced<f32>, gain: Traced<f64>| x.cast::<f64>().tanh() * gain);
    graph.add("squashed", &place(squash.with("gain", 0.5)), ["product"]).unwrap();
    graph.add("loss", &place(Operator::array("sum", |x: Traced<f64>| x.sum())), ["squashed"]).unwrap();
    graph
}

const PRODUCT: [f64; 6] = [0.75, 0.125, -0.25, 0.375, -0.25, 0.125];

fn check_layers(graph: &mut Graph) {
    assert_eq!(graph.inspect("squashed").unwrap().type_name(), "f64[3, 2]");
    assert!((graph.demand::<f64>("loss").unwrap() - PRODUCT.iter().map(|p| 0.5 * p.tanh()).sum::<f64>()).abs() < 1e-12);
    let x = graph.demand::<Array<f32>>("x").unwrap();
    let slope = |i: usize, j: usize| 0.5 * (1.0 - PRODUCT[2 * i + j].tanh().powi(2)) as f32;
    let expected = Array::from_fn([2, 2], |[k, j]| (0..3).map(|i| x[[i, k]] * slope(i, j)).sum::<f32>()).unwrap();
    let found = graph.grad("loss", ["w"]).unwrap()[0].get::<Array<f32>>().unwrap();
    assert!(found.shape() == [2, 2] && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found}");
}

#[test]
fn array_operators_run_on_the_compiler_in_reused_memory() {
    let graph = &mut layers(|operator| operator);
    check_layers(graph);
    let mut addresses = std::collections::HashSet::new();
    for gain in [1.0, 2.0, 3.0, 4.0] {
        graph.set_attribute("squashed", "gain", gain).unwrap();
        let squashed = graph.demand::<&[f64]>("squashed").unwrap();
        assert!((squashed[0] - gain * PRODUCT[0].tanh()).abs() < 1e-12);
        addresses.insert(squashed.as_ptr());
    }
    assert_eq!(addresses.len(), 2);
}

#[test]
fn operators_and_their_gradients_run_on_the_gpu() {
    let device = crate::support::gpu::device();
    check_layers(&mut layers(|operator| operator.on(device).unwrap()));
    let mut graph = mixed();
    graph.replace("squares", &Operator::function(stretch).unwrap().on(device).unwrap(), ["x", "factor"]).unwrap();
    assert_eq!(graph.demand::<f64>("loss").unwrap(), 508.0);
    let refused = Operator::new("closure", |x: f64| x).on(device).unwrap_err();
    assert_eq!(refused.message(), "`closure` runs Rust code, which can't run on the GPU");
}

#[test]
fn an_edit_checks_shapes_and_inputs_change_theirs_one_by_one() {
    let graph = &mut layers(|operator| operator);
    graph.input("tall", Array::<f32>::zeros([5, 2]).unwrap()).unwrap();
    graph.demand::<f64>("loss").unwrap();
    assert!(refusal(graph, |g| g.rewire("product", "w", "tall")).starts_with("`product`: "));
    assert!(refusal(graph, |g| g.pin("w", Array::<f32>::zeros([4, 1]).unwrap())).starts_with("`product`: "));
    assert!(refusal(graph, |g| g.define("y", |s| s.node::<f64>("squashed") + 1.0)).ends_with("is f64[3, 2]"));

    graph.set("w", Array::<f32>::zeros([4, 1]).unwrap()).unwrap();
    assert!(graph.demand::<f64>("loss").unwrap_err().message().starts_with("`product` failed: "));
    graph.set("x", Array::<f32>::zeros([7, 4]).unwrap()).unwrap();
    assert_eq!(graph.inspect("squashed").unwrap().type_name(), "f64[7, 1]");
    assert_eq!(graph.demand::<f64>("loss").unwrap(), 0.0);
}

#[test]
fn an_annotated_function_sees_shapes_and_fails_at_its_own_line() {
    let mut graph = mixed();
    graph.input("grid", Array::from([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])).unwrap();
    graph.add("weighed", &Operator::function(weigh_rows).unwrap(), ["grid"]).unwrap();
    graph.add("total", &Operator::array("sum", |x: Traced<f64>| x.sum()), ["weighed"]).unwrap();
    assert_eq!(graph.demand::<Array<f64>>("weighed").unwrap(), Array::from([[0.0, 0.0], [3.0, 4.0], [10.0, 12.0]]));
    assert_eq!(graph.grad("total", ["grid"]).unwrap(), [Array::from([[0.0, 0.0], [1.0, 1.0], [2.0, 2.0]]).into()]);

    graph.pin("squares", vec![1.0; 4]).unwrap();
    let error = graph.demand::<f64>("loss").unwrap_err();
    assert_eq!(error.message(), "`dot` failed: index out of bounds: the len is 3 but the index is 3");
    assert!(error.location().unwrap().line_text().unwrap().contains("x[i] * y[i]"));
}

#[test]
fn gradients_flow_through_every_compiled_kind_of_operator() {
    let graph = &mut mixed();
    graph.input("unused", vec![1.0_f32; 2]).unwrap();
    let slopes = graph.grad("loss", ["x", "factor", "squares", "weight", "unused", "loss"]).unwrap();
    let expected: [Value; 6] = [
        vec![28.0, 82.0, 298.0].into(),
        219.0.into(),
        vec![3.0, 6.0, 12.0].into(),
        7.0.into(),
        vec![0.0_f32; 2].into(),
        1.0.into(),
    ];
    assert_eq!(slopes, expected);
    assert_eq!((ran(graph).len(), graph.grad("loss", ["factor"]).unwrap().len(), ran(graph).len()), (5, 1, 0));

    assert_eq!(refusal(graph, |g| g.grad("loss", ["k"])), "`k` holds i32, and a gradient needs floats");
    assert_eq!(refusal(graph, |g| g.grad("squares", ["x"])), "`squares` holds f64[3], so it has no gradient");
    graph.insert_after("dot", "opaque", &Operator::new("copy", |x: f64| x), ["dot"]).unwrap();
    let error = graph.grad("loss", ["x"]).unwrap_err();
    assert_eq!(error.message(), "the gradient of `opaque`: `copy` runs Rust code, which has no derivative");
}

#[test]
fn a_gradient_flows_through_a_recurrence() {
    const CHEBYSHEV: Rule<u32, f64> = Rule::new("T");
    let mut graph = Graph::new();
    graph.input("x", 1.0).unwrap();
    let defined = graph.define_rule(CHEBYSHEV, |s, n| match n {
        0 => s.constant(1.0),
        1 => s.node("x"),
        _ => 2.0 * s.node::<f64>("x") * s.call(CHEBYSHEV, n - 1) - s.call(CHEBYSHEV, n - 2),
    });
    let last = defined.and_then(|()| graph.call(CHEBYSHEV, 2000)).unwrap();
    assert_eq!(graph.grad(last, ["x"]).unwrap(), [4e6.into()]);
    let eighth = graph.program(["x"], ["T(8)"]).unwrap().cast::<fn(f64) -> f64>();
    assert_eq!(eighth.value_and_grad(Wrt::<0>).unwrap().jit().unwrap().call(1.0).unwrap(), (1.0, 64.0));
}

/// How many loops, allocations and calls it has.
fn census(program: &Program) -> [usize; 3] {
    let entry = program.module().entry();
    let count = |test: fn(&Op) -> bool| entry.walk(entry.body()).filter(|&inst| test(entry.op(inst))).count();
    [
        count(|op| matches!(op, Op::For { .. })),
        count(|op| matches!(op, Op::Alloc(..))),
        count(|op| matches!(op, Op::Call(..))),
    ]
}

#[test]
fn a_subgraph_lowers_to_one_function() {
    let (mut graph, sum) = bell(25);
    let program = graph.program(["S(1, 1)"], [sum]).unwrap();
    assert_eq!((census(&program), ran(&mut graph).len()), ([0, 0, 0], 0));
    let fused = program.cast::<fn(u64) -> u64>().jit().unwrap();
    assert_eq!(fused.call(1).unwrap(), 4_638_590_332_229_999_353);
    assert_eq!(fused.call(4).unwrap_err().message(), "attempt to add with overflow");

    let graph = &mut mixed();
    let program = graph.program(["k", "x"], ["loss", "squares", "x", "squares"]).unwrap();
    let fused = program.cast::<fn(i32, &'static [f64]) -> (f64, Vec<f64>, Vec<f64>, Vec<f64>)>().jit().unwrap();
    let squares = vec![8.0, 0.0, 2.0];
    assert_eq!(fused.call(100, &[2.0, 0.0, 1.0]).unwrap(), (354.0, squares.clone(), vec![2.0, 0.0, 1.0], squares));
    assert!(fused.call(1, &[1.0]).unwrap_err().message().starts_with("`x` must have the elements of f64[3]"));
    assert_eq!(refusal(graph, |g| g.program(["x", "x"], ["loss"])), "`x` is among the inputs twice");
}

#[test]
fn the_loops_of_a_lowered_subgraph_are_fused() {
    let mut graph = Graph::new();
    graph.input("x", vec![1.0; 1000]).unwrap();
    let functions = Operator::function(stretch).unwrap().with("factor", 2.0);
    let arrays = Operator::array("stretch", |x: Traced<f64>, factor: Traced<f64>| &x * &x * factor).with("factor", 2.0);
    for [first, second] in [[&functions; 2], [&arrays; 2], [&functions, &arrays]] {
        let middle = graph.apply(first, ["x"]).unwrap();
        let last = graph.apply(second, [middle]).unwrap();
        let program = graph.program(["x"], [last]).unwrap();
        assert_eq!(census(&program), [1, 1, 0], "{program:#}");
        let fused = Operator::program(&program.cast::<fn(&'static [f64]) -> Vec<f64>>()).unwrap();
        let in_one = graph.apply(&fused, ["x"]).unwrap();
        assert_eq!(graph.demand::<&[f64]>(in_one).unwrap(), [8.0; 1000]);
    }

    let graph = &mut layers(|operator| operator);
    let fused = graph.program(["w"], ["loss"]).unwrap().cast::<fn(&'static [f32]) -> f64>().jit().unwrap();
    assert_eq!(fused.call(&[1.0, 0.5, -0.25, 0.125]).unwrap(), graph.demand::<f64>("loss").unwrap());
}

#[test]
fn lowering_names_the_node_of_a_mismatch_that_waits_for_the_demand() {
    let mut graph = Graph::new();
    graph.input("x", vec![1.0, 2.0]).unwrap();
    graph.add("copy", &Operator::new("copy", |x: &[f64]| x.to_vec()), ["x"]).unwrap();
    graph.add("squashed", &Operator::array("tanh", |x: Traced<f64>| x.tanh()), ["copy"]).unwrap();
    graph.define("y", |s| s.node::<f64>("squashed") + 1.0).unwrap();
    let error = graph.program(["x"], ["y"]).map(drop).unwrap_err();
    assert_eq!(error.message(), "`y`: `formula` takes f64, but `squashed` is f64[2]");
}

#[test]
fn a_lowered_graph_checks_the_shape_of_an_array_that_a_function_returns() {
    #[overdub::overdub]
    fn either(wide: &Array<f64>, tall: &Array<f64>, rows: u64) -> Array<f64> {
        if rows == 2 { wide.clone() } else { tall.clone() }
    }
    let mut graph = Graph::new();
    graph.input("wide", Array::from([[1.0; 3]; 2])).unwrap();
    graph.input("tall", Array::from([[1.0; 2]; 3])).unwrap();
    graph.input("rows", 2_u64).unwrap();
    graph.add("grid", &Operator::function(either).unwrap(), ["wide", "tall", "rows"]).unwrap();
    graph.add("most", &Operator::array("most", |x: Traced<f64>| x.sum_over(0).max()), ["grid"]).unwrap();
    let lowered = graph.program(["rows"], ["most"]).unwrap().cast::<fn(u64) -> f64>().jit().unwrap();
    assert_eq!(lowered.call(2).unwrap(), 2.0);
    assert!(lowered.call(3).unwrap_err().message().ends_with("as when the graph was lowered"));
}
