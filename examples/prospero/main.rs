//! Draws an implicit surface: counts the pixels at which the expression in a `.vm` file is negative.
//!
//! `prospero prospero.vm 1024 --png page.png` prints `132816`.

mod vm;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use overdub::expression::{Expression, Workspace};

const USAGE: &str = "usage: prospero FILE.vm SIZE [--png FILE]
Prints how many of the SIZE x SIZE pixels from -1 to 1 are negative, at z = 0. The PNG has those in white.";

const LARGEST_SIZE: usize = 16_384;
/// About how many pixels a thread takes at a time.
const BAND: usize = 16_384;

fn main() -> ExitCode {
    let mut arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    if arguments.iter().any(|argument| argument == "-h" || argument == "--help") {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let flag = arguments.iter().position(|argument| argument == "--png").filter(|flag| flag + 1 < arguments.len());
    let png = flag.and_then(|flag| arguments.drain(flag..flag + 2).next_back());
    let outcome = match &arguments[..] {
        [file, size] if [file, size].iter().all(|word| !word.as_encoded_bytes().starts_with(b"--")) => {
            run(file.as_ref(), &size.to_string_lossy(), png.as_deref().map(Path::new))
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome.map(|count| writeln!(io::stdout(), "{count}")) {
        Err(error) => eprintln!("error: {error}"),
        // Whoever closed the pipe has all that they want.
        Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => eprintln!("error: {error}"),
        Ok(_) => return ExitCode::SUCCESS,
    }
    ExitCode::FAILURE
}

fn run(file: &Path, size: &str, png: Option<&Path>) -> Result<usize, Box<dyn Error>> {
    let wrong_size = format!("SIZE must be a whole number from 1 to {LARGEST_SIZE}, not `{size}`");
    let size = size.parse().ok().filter(|size| (1..=LARGEST_SIZE).contains(size)).ok_or(wrong_size)?;
    let text = std::fs::read(file).map_err(|cause| format!("{}: {cause}", file.display()))?;
    let shape = vm::parse(&String::from_utf8_lossy(&text)).map_err(|cause| format!("{}: {cause}", file.display()))?;
    let start = Instant::now();
    let pixels = draw(&shape, size)?;
    eprintln!("{} nodes at {size} x {size} in {:.1?}", shape.size(), start.elapsed());
    if let Some(path) = png {
        save(path, &pixels, size as u32).map_err(|cause| format!("{}: {cause}", path.display()))?;
    }
    Ok(pixels.iter().filter(|&&pixel| pixel > 0).count())
}

/// The rows from the top down, in bands across threads.
fn draw(shape: &Expression<f32>, size: usize) -> overdub::Result<Vec<u8>> {
    let centres: Vec<f32> = (0..size).map(|place| ((2 * place + 1) as f32 - size as f32) / size as f32).collect();
    let (heights, rows): (Vec<f32>, _) = (centres.iter().rev().copied().collect(), BAND.div_ceil(size));
    let mut pixels = vec![0; size * size];
    let bands = pixels.chunks_mut(rows * size).zip(heights.chunks(rows));
    let outcomes = Workspace::new().map(bands, |workspace, (pixels, heights)| {
        let y: Vec<f32> = heights.iter().flat_map(|&y| std::iter::repeat_n(y, size)).collect();
        let mut values = vec![0.0; y.len()];
        workspace.eval_into(shape, &[centres.repeat(heights.len()), y, values.clone()], &mut values)?;
        pixels.iter_mut().zip(values).for_each(|(pixel, value)| *pixel = if value < 0.0 { u8::MAX } else { 0 });
        Ok(())
    });
    outcomes.into_iter().collect::<overdub::Result<()>>().map(|()| pixels)
}

fn save(path: &Path, pixels: &[u8], size: u32) -> Result<(), Box<dyn Error>> {
    let mut encoder = png::Encoder::new(BufWriter::new(std::fs::File::create(path)?), size, size);
    encoder.set_color(png::ColorType::Grayscale);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    Ok(writer.finish()?)
}
