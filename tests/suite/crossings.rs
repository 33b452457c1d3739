//! The parts of overdub, used together.

use overdub::array::{Notation, arange};
use overdub::expression::Expression;
use overdub::graph::{Graph, Operator};
use overdub::prelude::*;
use overdub::{Callback, Math, Options};

use crate::stablehlo::{Jobs, literals};
use crate::support::backends::widths;
use crate::support::gpu::device;

/// It changes results, so that a test can tell whether it ran.
fn halves_to_quarters() -> impl Pass {
    Rewrite::new("quarter", |op, ir| match op {
        Op::Div(x, y) if ir.constant(y) == Some(2.0) => Some(ir.value(x) * 0.25),
        _ => None,
    })
}

struct Rough;

#[overdub::context(passes = [halves_to_quarters(), Fuse])]
impl Rough {
    #[replace(f64::exp)]
    fn exp(x: f64) -> f64 {
        1.0 + x * x / 2.0
    }
}

#[overdub]
fn growth(x: f64) -> f64 {
    x.exp() / 2.0
}

#[test]
fn a_contexts_pass_sees_its_replacement_and_the_result_goes_everywhere() {
    assert_eq!(Rough.run(|| growth(2.0)), 0.5);
    let program = reflect(growth).unwrap().under::<Rough>().unwrap();
    assert_eq!(program.cuda(device()).unwrap().call(2.0).unwrap(), 0.5);
    assert_eq!(program.grad(Wrt::<0>).unwrap().broadcast(&[2.0, 8.0]).eval().unwrap(), [0.25, 1.0]);
}

#[overdub]
fn noted(n: u32) -> u32 {
    if n % 9_973 == 5 {
        println!("{n}");
    }
    n ^ 1
}

#[test]
fn sliced_io_in_a_broadcast_keeps_its_order_with_threads_and_on_the_gpu() {
    const LEN: u32 = 60_000;
    let lines: String = (5..LEN).step_by(9_973).map(|n| format!("{n}\n")).collect();
    let check = |(values, io): (Array<u32>, Callback)| {
        let mut text = Vec::new();
        io.write_to(&mut text).unwrap();
        assert_eq!(String::from_utf8(text).unwrap(), lines);
        assert!(values.iter().copied().eq((0..LEN).map(|n| n ^ 1)));
    };
    let flipped = broadcast(noted, arange::<u32>(LEN as usize));
    let pool = rayon_core::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let threaded =
        || broadcast(noted, arange::<u32>(LEN as usize)).schedule(Schedule::new().threads(4)).slice_io().eval();
    check(pool.install(threaded).unwrap());
    check(flipped.on(device()).slice_io().eval().unwrap());
    let (values, io) = flipped.slice_io().eval().unwrap();
    std::thread::scope(|scope| scope.spawn(|| check((values, io))).join().unwrap());
}

#[overdub]
fn cubic(x: f64, scale: f64) -> f64 {
    if x > 0.0 { scale * x * x * x / 2.0 } else { -x }
}

#[test]
fn a_pass_then_grad_then_vmap_then_fusion_runs_on_each_back_end() {
    let x = Vec::from_iter((0..200).map(|place| f64::from(place) - 50.0));
    let expected = Vec::from_iter(x.iter().map(|&x| if x > 0.0 { 3.0 * x * x } else { -1.0 }));
    let slope = reflect(cubic).unwrap().apply(halves_to_quarters()).unwrap().grad(Wrt::<0>).unwrap();
    let program = slope.vmap((Each, Same)).unwrap().apply(Fuse).unwrap();

    assert_eq!(program.interpret().unwrap().call(&x, 4.0).unwrap(), expected);
    for &width in widths() {
        for math in [Math::Accurate, Math::Std, Math::Fast] {
            let compiled = program.jit_with(Options::new().vectors(width).math(math)).unwrap();
            assert_eq!(compiled.call(&x, 4.0).unwrap(), expected, "{width}");
        }
    }
    assert_eq!(program.cuda(device()).unwrap().call(&x, 4.0).unwrap(), expected);
    let mut jobs = Jobs::new("crossings");
    jobs.add("slopes", &program.stablehlo([[200]]).unwrap(), (&x[..], 4.0_f64), Ok(vec![literals(&expected)]));

    let total = (slope.broadcast((&x, 4.0)) * &x).sum();
    let sum: f64 = expected.iter().zip(&x).map(|(slope, x)| slope * x).sum();
    assert_eq!((total.value().unwrap(), total.plan().unwrap().temporary_bytes()), (sum, 0));
    assert_eq!(total.on(device()).value().unwrap(), sum);
    jobs.add("total", &total.stablehlo().unwrap(), (), Ok(vec![literals(&[sum])]));
    jobs.run();
}

#[test]
fn an_expression_is_a_function_in_index_notation() {
    let gap = "(a - b)^2".parse::<Expression>().unwrap().program().unwrap();
    let (x, y) = (vec![1.0, 2.0], vec![0.0, 4.0, 5.0]);
    let sums = tensor!(d[i] := gap(x[i], y[j]));
    assert_eq!(sums.eval().unwrap(), [26.0, 17.0]);
    assert_eq!(sums.on(device()).eval().unwrap(), [26.0, 17.0]);
    assert_eq!(sums.sum().grad(&x).unwrap(), [-12.0, -6.0]);

    let notation: Notation = "d[i] := gap(x[i], y[j])".parse().unwrap();
    let bound = notation.bind().program("gap", &gap).array("x", &x).array("y", &y);
    assert_eq!(bound.lazy::<f64>().unwrap().eval().unwrap(), [26.0, 17.0]);

    let singles = [1.0_f32];
    let mistyped: Lazy<'_, f32> = tensor!(d[i] := gap(singles[i], singles[i]));
    assert!(mistyped.eval().unwrap_err().message().contains("f64"));
}

#[overdub]
fn quartic(x: &[f64]) -> f64 {
    x.iter().map(|x| x.powi(4)).sum()
}

#[test]
fn a_graph_node_is_a_compiled_gradient() {
    let slopes = Operator::program(&reflect(quartic).unwrap().grad(Wrt::<0>).unwrap()).unwrap();
    let total = Operator::array("total", |x: overdub::trace::Traced<f64>| x.sum());
    let mut graph = Graph::new();
    graph.input("x", vec![1.0, 2.0]).unwrap();
    graph.add("slopes", &slopes.shaped(|shapes| shapes[0].to_vec()), ["x"]).unwrap();
    graph.add("total", &total, ["slopes"]).unwrap();
    assert_eq!(graph.demand::<&[f64]>("slopes").unwrap(), [4.0, 32.0]);
    graph.set("x", vec![3.0, -1.0]).unwrap();
    assert_eq!(graph.demand::<f64>("total").unwrap(), 104.0);
    assert_eq!(graph.grad("total", ["x"]).unwrap(), [vec![108.0, 12.0].into()]);
}
