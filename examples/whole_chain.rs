//! A context that replaces a call and carries a pass, used natively and compiled.

use overdub::prelude::*;

/// A pass is one `match`.
fn halve() -> impl Pass {
    Rewrite::new("halve", |op, ir| match op {
        Op::Div(x, y) if ir.constant(y) == Some(2.0) => Some(ir.value(x) * 0.5),
        _ => None,
    })
}

/// Has no passes, so functions under it stay rustc's own code. Its replacement can keep state.
#[derive(Default)]
struct Counting {
    calls: u32,
}

#[overdub::context]
impl Counting {
    #[replace(f64::exp)]
    fn exp(&mut self, x: f64) -> f64 {
        self.calls += 1;
        x.exp()
    }
}

/// Has a pass, so functions under it are transformed, compiled on first use, and cached.
struct Tuned;

#[overdub::context(passes = [halve()])]
impl Tuned {
    /// A replacement that needs no state is compiled in.
    #[replace(f64::exp)]
    fn exp(x: f64) -> f64 {
        1.0 + x + 0.5 * x * x
    }
}

#[overdub(Counting, Tuned)]
fn decay(x: &[f64], y: &mut [f64]) {
    for i in 0..x.len() {
        y[i] = (-x[i]).exp() / 2.0;
    }
}

fn main() -> overdub::Result<()> {
    let (x, mut y) = ([0.0, 0.1, 0.2], [0.0; 3]);
    decay(&x, &mut y);
    println!("no context:     {y:.6?}");

    let mut counting = Counting::default();
    counting.run(|| decay(&x, &mut y));
    println!("under Counting: {y:.6?}, after {} calls of exp", counting.calls);

    Tuned.run(|| decay(&x, &mut y));
    println!("under Tuned:    {y:.6?}");

    let program = reflect(decay)?.under::<Tuned>()?;
    let fast = program.jit()?;
    fast.call(&x, &mut y)?;
    println!("as a handle:    {y:.6?}\n\n{}\n\n{program:#}", fast.loops()[0]);
    Ok(())
}
