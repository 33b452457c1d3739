//! How compile time grows with size, and whether memory stays flat over many compilations.
//!
//! `cargo bench --bench limits` prints both. `-- time` or `-- memory` picks one.

#[path = "../tests/suite/support/shapes.rs"]
mod shapes;

use std::error::Error;
use std::time::Instant;

use overdub::Program;
use shapes::{Nest, STEPS, Shaped};

fn main() -> Result<(), Box<dyn Error>> {
    let wanted = std::env::args().skip(1).find(|argument| argument != "--bench");
    if wanted.as_ref().is_none_or(|wanted| wanted == "time") {
        compile_times()?;
    }
    if wanted.as_ref().is_none_or(|wanted| wanted == "memory") {
        memory()?;
    }
    Ok(())
}

fn compile_times() -> overdub::Result<()> {
    println!("| Shape | Size | Time | Ten times the size | Ratio |\n|---|---|---|---|---|");
    for (name, step) in STEPS {
        compare(name, "10,000 ops", [10_000, 100_000].map(|ops| shapes::long(&[step], ops)))?;
    }
    compare("one vector loop", "10,000 ops", [10_000, 100_000].map(shapes::long_loop))?;
    compare("a chain of calls", "1,000 functions", [1_000, 10_000].map(shapes::chain_of_calls))?;
    let kinds = [Nest::If, Nest::For, Nest::Loop];
    compare("nesting", "20 deep", [shapes::nested(&kinds, 20)?, shapes::nested(&kinds, 200)?])
}

fn compare(shape: &str, size: &str, programs: [Program<Shaped>; 2]) -> overdub::Result<()> {
    let mut best = [f64::INFINITY; 2];
    for _ in 0..2 {
        for (program, best) in programs.iter().zip(&mut best) {
            let start = Instant::now();
            program.jit()?;
            *best = best.min(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    let [small, large] = best;
    println!("| {shape} | {size} | {small:.1} ms | {large:.0} ms | {:.1}x |", large / small);
    Ok(())
}

/// Compiles, runs and drops 100,000 functions, of which every tenth has a vector loop.
fn memory() -> Result<(), Box<dyn Error>> {
    println!("\n| Functions compiled and dropped | Resident | Mapped |\n|---|---|---|");
    for count in 1..=100_000 {
        let program =
            if count % 10 == 0 { shapes::long_loop(12) } else { shapes::long(&[STEPS[count % 4].1], 6 + count % 13) };
        program.jit()?.call(&mut [1; 64], 1)?;
        if [1_000, 10_000, 50_000, 100_000].contains(&count) {
            let status = std::fs::read_to_string("/proc/self/status").map_err(|_| "measuring memory needs Linux")?;
            let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("unknown").trim();
            println!("| {count} | {} | {} |", field("VmRSS:"), field("VmSize:"));
        }
    }
    Ok(())
}
