//! Trains a small network, inserts a residual block half-way without stopping, and trains on.
//!
//! `cargo run --release --example hot_surgery -- [STEPS] [--html FILE]`

use std::process::ExitCode;

use overdub::graph::{EventKind, Graph, Operator, Value};
use overdub::random::Random;
use overdub::trace::Traced;
use overdub::{Array, Result, viewer};

const SAMPLES: usize = 64;
const WIDTH: usize = 12;
const RATE: f64 = 0.01;

type Matrix = Traced<f64>;

struct Network {
    graph: Graph,
    /// The paths of the trained nodes. Adam's state for each is in the graph too, under `adam/`.
    parameters: Vec<String>,
    random: Random,
    linear: Operator,
    tanh: Operator,
}

impl Network {
    /// Fits one period of a wave with a kink in it.
    fn new() -> Result<Network> {
        let linear = Operator::array("linear", |x: Matrix, weights: Matrix, bias: Matrix| x.matmul(weights) + bias);
        let (tanh, graph) = (Operator::array("tanh", |x: Matrix| x.tanh()), Graph::titled("hot surgery"));
        let mut network = Network { graph, parameters: Vec::new(), random: Random::new(1), linear, tanh };
        let x = Array::from_fn([SAMPLES, 1], |[i, _]| 2.0 * i as f64 / SAMPLES as f64 - 1.0)?;
        network.graph.input("target", ((&x * 4.0).sin() + x.abs()).eval()?)?;
        network.graph.input("x", x)?;
        network.layer("first", "x", [1, WIDTH], 2.0)?;
        network.graph.add("hidden", &network.tanh, ["first/output"])?;
        network.layer("head", "hidden", [WIDTH, 1], 0.3)?;
        let error = Operator::array("mean_square_error", |y: Matrix, target: Matrix| (y - target).powi(2).mean());
        network.graph.add("loss", &error, ["head/output", "target"])?;
        Ok(network)
    }

    /// Adds `name/output`, with random weights of this spread.
    fn layer(&mut self, name: &str, input: &str, shape: [usize; 2], spread: f64) -> Result<()> {
        let weights = Array::from_fn(shape, |_| spread * self.random.normal())?;
        for (part, value) in [("weights", weights), ("bias", Array::zeros([shape[1]])?)] {
            let path = format!("{name}/{part}");
            self.graph.within(&format!("adam/{path}"), |graph| {
                graph.input("steps", 0)?;
                graph.input("mean", Array::<f64>::zeros(value.shape())?)?;
                graph.input("variance", Array::<f64>::zeros(value.shape())?)
            })?;
            self.graph.input(&path, value)?;
            self.parameters.push(path);
        }
        self.graph.within(name, |graph| graph.add("output", &self.linear, [input, "weights", "bias"])).map(drop)
    }

    /// The block's last layer is zero, so it starts as the identity.
    fn insert_residual_block(&mut self) -> Result<()> {
        self.layer("block/in", "hidden", [WIDTH, WIDTH], 0.5)?;
        self.graph.add("block/hidden", &self.tanh, ["block/in/output"])?;
        self.layer("block/out", "block/hidden", [WIDTH, WIDTH], 0.0)?;
        let add = Operator::array("add", |x: Matrix, y: Matrix| x + y);
        self.graph.insert_after("hidden", "block/sum", &add, ["hidden", "block/out/output"]).map(drop)
    }

    fn train(&mut self, steps: std::ops::Range<u32>) -> Result<()> {
        for step in steps.clone() {
            if (step - steps.start).is_multiple_of(steps.len().div_ceil(4) as u32) {
                println!("step {step:5}  loss {:.6}", self.graph.demand::<f64>("loss")?);
            }
            for (path, slope) in self.parameters.iter().zip(self.graph.grad("loss", &self.parameters)?) {
                let slope = slope.get::<&Array<f64>>().expect("a gradient has the type of its node");
                let change = self.graph.within(&format!("adam/{path}"), |graph| adam(graph, slope))?;
                let new = (self.graph.demand::<&Array<f64>>(path)? - &change).eval()?;
                self.graph.set(path, new)?;
            }
        }
        Ok(())
    }
}

/// Updates the state in the current namespace, and returns what to take from its parameter.
fn adam(graph: &mut Graph, slope: &Array<f64>) -> Result<Array<f64>> {
    let steps = graph.demand::<i32>("steps")? + 1;
    let mean = (graph.demand::<&Array<f64>>("mean")? * 0.9 + slope * 0.1).eval()?;
    let variance = (graph.demand::<&Array<f64>>("variance")? * 0.99 + slope * slope * 0.01).eval()?;
    let spread = (&variance / (1.0 - 0.99_f64.powi(steps))).sqrt() + 1e-8;
    let change = (&mean * (RATE / (1.0 - 0.9_f64.powi(steps))) / spread).eval()?;
    graph.set("steps", steps)?;
    graph.set("mean", mean)?;
    graph.set("variance", variance)?;
    Ok(change)
}

fn run(steps: u32, html: Option<&str>) -> Result<()> {
    let mut network = Network::new()?;
    network.train(0..steps / 2)?;

    let state = network.graph.nodes_in("adam");
    let values = |graph: &mut Graph| -> Result<Vec<Value>> {
        state.iter().map(|node| graph.demand::<&Value>(node).cloned()).collect()
    };
    let (loss_before, state_before) = (network.graph.demand::<f64>("loss")?, values(&mut network.graph)?);
    network.graph.clear_log();
    network.insert_residual_block()?;
    let graph = &mut network.graph;
    let (loss_after, state_after) = (graph.demand::<f64>("loss")?, values(graph)?);
    let names = |test: fn(EventKind) -> bool| {
        graph.log().filter(|event| test(event.kind())).map(|event| event.name()).collect::<Vec<_>>().join(", ")
    };
    println!("\ninserted a residual block after `hidden`");
    println!("  loss before: {loss_before}\n  loss after:  {loss_after}");
    println!("  ran: {}\n  kept: {}", names(EventKind::is_run), names(|kind| kind == EventKind::Kept));
    let survivors = state_before.iter().zip(&state_after).filter(|(before, after)| before == after).count();
    println!("  optimiser: {survivors} of {} values unchanged\n", state.len());
    html.map_or(Ok(()), |path| viewer::write(graph, path))?;

    network.train(steps / 2..steps)?;
    println!("step {steps:5}  loss {:.6}", network.graph.demand::<f64>("loss")?);
    for path in ["first/weights", "block/out/weights"] {
        println!("{path} has had {} steps of Adam", network.graph.demand::<i32>(format!("adam/{path}/steps"))?);
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args_os().skip(1).map(|text| text.to_string_lossy().into()).collect();
    let (steps, html) = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => ("1000", None),
        ["--html", file] => ("1000", Some(file)),
        [steps] if !steps.starts_with("--") => (steps, None),
        [steps, "--html", file] => (steps, Some(file)),
        _ => {
            eprintln!("usage: hot_surgery [STEPS] [--html FILE]");
            return ExitCode::from(2);
        }
    };
    let outcome = match steps.parse::<u32>() {
        Ok(steps) => run(steps, html).map_err(|error| error.to_string()),
        Err(_) => Err(format!("STEPS must be a whole number, not `{steps}`")),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
