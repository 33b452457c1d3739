//! The main job: slice the IO out of an ordinary function, broadcast it over columns, and run it as vector code.
//!
//! `options FILE.csv` prints one price a line. With no file, it prices a million made-up options.

mod book;
mod input;
mod model;
mod native;
mod number;

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use overdub::{Schedule, broadcast};

use crate::book::Book;
use crate::model::black_scholes;

const USAGE: &str = "usage: options [FILE.csv]
The file has the columns spot, strike, rate, volatility, years and kind (C or P). A price column is optional.";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match &arguments[..] {
        [] => price_made_up_options(),
        [flag] if flag == "-h" || flag == "--help" => writeln!(io::stdout(), "{USAGE}").map_err(Into::into),
        [path] if !path.to_string_lossy().starts_with('-') => price_file(Path::new(path)),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        // Whoever closed the pipe has all that they want.
        Err(error)
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn price_file(path: &Path) -> Result<(), Box<dyn Error>> {
    let (book, references) = input::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    let prices = price(&book)?;
    let errors = prices.iter().zip(references).filter_map(|(price, reference)| Some((price - reference?).abs()));
    if let Some(worst) = errors.max_by(f64::total_cmp) {
        writeln!(io::stderr(), "largest difference from the price column: {worst:.1e}")?;
    }
    let mut output = BufWriter::new(io::stdout().lock());
    prices.iter().try_for_each(|price| writeln!(output, "{price}"))?;
    Ok(output.flush()?)
}

fn price_made_up_options() -> Result<(), Box<dyn Error>> {
    let prices = price(&Book::made_up(1_000_000))?;
    let (mean, highest) =
        (prices.iter().sum::<f64>() / prices.len() as f64, prices.iter().copied().fold(0.0, f64::max));
    Ok(writeln!(io::stdout(), "{} options: mean price {mean:.4}, highest {highest:.4}", prices.len())?)
}

/// Prices `book`, and writes its warnings and the timings to standard error.
fn price(book: &Book) -> Result<Vec<f64>, Box<dyn Error>> {
    let columns = (&book.spot, &book.strike, &book.rate, &book.volatility, &book.years, &book.is_call);
    // The native loop that it is timed against has one thread.
    let job = broadcast(black_scholes, columns).schedule(Schedule::new().threads(1)).slice_io();
    let start = Instant::now();
    let plan = job.plan()?;
    let compile_time = start.elapsed();

    let (mut prices, mut warnings) = (vec![0.0; book.len()], Vec::new());
    let native_time = best_time(|| {
        warnings.clear();
        native::price(book, &mut prices, &mut warnings);
        Ok(())
    })?;
    let time = best_time(|| {
        warnings.clear();
        let io = job.eval_into(&mut prices)?;
        io.write_to(&mut warnings)
    })?;

    let mut log = io::stderr().lock();
    log.write_all(&warnings)?;
    writeln!(log, "{} options, {} warnings", book.len(), warnings.iter().filter(|&&byte| byte == b'\n').count())?;
    plan.kernels().iter().flat_map(overdub::Jit::loops).try_for_each(|report| writeln!(log, "{report}"))?;
    writeln!(log, "overdub     {time:>9.2?}, after {compile_time:.2?} to compile")?;
    writeln!(log, "native loop {native_time:>9.2?}, which is {:.1}x as long", native_time.div_duration_f64(time))?;
    Ok(prices)
}

/// The best of ten runs, so that neither side pays for the first touch of the output.
fn best_time(mut run: impl FnMut() -> overdub::Result<()>) -> overdub::Result<Duration> {
    (0..10).try_fold(Duration::MAX, |best, _| {
        let start = Instant::now();
        run().map(|()| best.min(start.elapsed()))
    })
}
