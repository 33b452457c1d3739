//! All of overdub, a step at a time.

use std::hint::black_box;
use std::time::Instant;

use overdub::Result;
use overdub::expression::Expression;
use overdub::graph::Graph;
use overdub::prelude::*;

#[overdub]
fn gain(x: f64, limit: f64) -> f64 {
    if x > limit {
        println!("{x} is over the limit");
    }
    (-x).exp() * x.sin()
}

#[overdub]
fn damp(x: &[f64], y: &mut [f64]) {
    for i in 0..x.len() {
        y[i] = (-x[i]).exp() * x[i].sin();
    }
}

#[overdub]
fn mean(a: f64, b: f64) -> f64 {
    (a + b) / 2.0
}

#[overdub]
fn squared_error(line: &[f64], x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| (line[0] * x + line[1] - y).powi(2)).sum()
}

#[derive(Default)]
struct SinToCos {
    calls: u32,
}

#[overdub::context]
impl SinToCos {
    #[replace(f64::sin)]
    fn sin(&mut self, x: f64) -> f64 {
        self.calls += 1;
        x.cos()
    }
}

fn main() -> Result<()> {
    type Step = fn(&[f64]) -> Result<()>;
    let steps: [(&str, Step); 9] = [
        ("Compile an ordinary function to vector code", compile),
        ("Move its printing into a callback", slice),
        ("Replace the calls inside it", replace),
        ("Write a pass", rewrite),
        ("Fuse whole arrays", fuse),
        ("Fit a line by gradient", fit),
        ("Take a formula at run time", formula),
        ("Edit a live graph", edit),
        ("Send the same code to a GPU, or to XLA", export),
    ];
    let x: Vec<f64> = (0..1000).map(|i| f64::from(i) / 100.0).collect();
    for (number, (title, step)) in (1..).zip(steps) {
        println!("{}{number}. {title}", if number > 1 { "\n" } else { "" });
        step(&x)?;
    }
    Ok(())
}

fn compile(x: &[f64]) -> Result<()> {
    let (fast, mut native, mut compiled) = (jit(damp)?, vec![0.0; x.len()], vec![0.0; x.len()]);
    let start = Instant::now();
    (0..200).for_each(|_| damp(black_box(x), &mut native));
    let (slow, start) = (start.elapsed(), Instant::now());
    (0..200).try_for_each(|_| fast.call(black_box(x), &mut compiled))?;
    let speed_up = slow.as_secs_f64() / start.elapsed().as_secs_f64();
    println!("{}", fast.loops()[0]);
    println!("y[100] is {:.12} natively, and {:.12} compiled", native[100], compiled[100]);
    eprintln!("(compiled, it ran {speed_up:.1} times as fast as in this build of the program)");
    Ok(())
}

fn slice(x: &[f64]) -> Result<()> {
    let (y, io) = broadcast(gain, (x, 9.98)).slice_io().eval()?;
    println!("{} values are done, and nothing is printed until the callback runs:", y.len());
    io.run()
}

fn replace(_: &[f64]) -> Result<()> {
    let mut context = SinToCos::default();
    let replaced = context.run(|| gain(0.0, 1.0));
    println!("gain(0) is {}, and {replaced} with {} call of sin replaced by cos", gain(0.0, 1.0), context.calls);
    Ok(())
}

fn rewrite(_: &[f64]) -> Result<()> {
    let halve = Rewrite::new("halve", |op, ir| match op {
        Op::Div(x, y) if ir.constant(y) == Some(2.0) => Some(ir.value(x) * 0.5),
        _ => None,
    });
    let program = reflect(mean)?.apply(halve)?;
    println!("{program:#}mean(1, 2) is {}", program.jit()?.call(1.0, 2.0)?);
    Ok(())
}

fn fuse(x: &[f64]) -> Result<()> {
    let roughness = tensor!(d[i] := x[i + 1] - x[i]).powi(2).mean();
    println!("{}\nthe mean squared step is {:.6}", roughness.plan()?, roughness.value()?);
    Ok(())
}

fn fit(x: &[f64]) -> Result<()> {
    let y: Vec<f64> = x.iter().map(|x| 3.0 * x - 2.0).collect();
    let (slopes_of, mut line) = (grad(squared_error)?, vec![0.0, 0.0]);
    for _ in 0..2000 {
        let slopes = slopes_of.call(&line, x, &y)?;
        line.iter_mut().zip(slopes).for_each(|(own, slope)| *own -= 2e-5 * slope);
    }
    println!("the slope is {:.4}, and the offset {:.4}", line[0], line[1]);
    Ok(())
}

fn formula(_: &[f64]) -> Result<()> {
    let energy: Expression = "m * v^2 / 2".parse()?;
    let (value, slopes) = energy.value_and_grad(&[2.0, 3.0])?;
    println!("{energy} is {value} at m = 2 and v = 3, with the slopes {slopes:?}");
    Ok(())
}

fn edit(_: &[f64]) -> Result<()> {
    let mut graph = Graph::new();
    graph.input("x", 3.0)?;
    graph.define("square", |s| s.node::<f64>("x") * s.node::<f64>("x"))?;
    graph.define("area", |s| s.node::<f64>("square") * 6.0)?;
    graph.demand::<f64>("area")?;
    graph.clear_log();
    graph.set("x", -3.0)?;
    println!("the area is still {}, and only what had to run did:", graph.demand::<f64>("area")?);
    graph.log().for_each(|event| println!("  {event}"));
    Ok(())
}

fn export(x: &[f64]) -> Result<()> {
    let program = reflect(damp)?;
    let show =
        |text: String, word| text.lines().find(|line| line.contains(word)).map(|line| println!("{}", line.trim()));
    show(program.ptx()?.to_string(), ".entry");
    show(program.stablehlo([[x.len()]; 2])?.to_string(), "stablehlo.sine");
    Ok(())
}
