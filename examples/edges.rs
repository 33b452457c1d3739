//! Blurs a noisy picture, finds its edges, and writes the three side by side as a PNG.
//!
//! `edges [FILE.png]`, where the default is `edges.png`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use overdub::array::{arange, concatenate};
use overdub::prelude::*;

const SIDE: usize = 384;

/// A disc, a diamond and stripes, under noise.
#[overdub]
fn scene(y: u32, x: u32) -> f32 {
    let (u, v) = (x as f32 / SIDE as f32, y as f32 / SIDE as f32);
    let shade = if (u - 0.35).hypot(v - 0.35) < 0.22 {
        0.85
    } else if (u - 0.68).abs() + (v - 0.6).abs() < 0.25 {
        0.55
    } else if v > 0.8 && x % 48 < 24 {
        0.7
    } else {
        0.2
    };
    let hash = (y << 16 ^ x).wrapping_mul(0x9e37_79b9);
    shade + ((hash ^ hash >> 15).wrapping_mul(0x85eb_ca6b) >> 24) as f32 / 1024.0 - 0.125
}

fn draw(path: &Path) -> Result<(), Box<dyn Error>> {
    let picture = broadcast(scene, (arange(SIDE).insert_axis(1), arange(SIDE)));
    let bell = (-(arange::<f32>(9) - 4.0).powi(2) / 8.0).exp();
    let weights = &bell / bell.sum();
    let across = tensor!(across[y, x] := picture[y, clamp(x + p - 4)] * weights[p]);
    let blurred = tensor!(blurred[y, x] := across[clamp(y + p - 4), x] * weights[p]);
    let sobel = Array::from([[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]]);
    let edges = tensor!(edges[y, x] := hypot(
        sum(blurred[clamp(y + p - 1), clamp(x + q - 1)] * sobel[p, q]),
        sum(blurred[clamp(y + p - 1), clamp(x + q - 1)] * sobel[q, p])
    ));
    let panels = concatenate(1, [&picture, &blurred, &(&edges / edges.max())]);
    let pixels = (panels * 255.0).cast::<u8>().eval()?;

    let mut bytes = Vec::new();
    png::Encoder::new(&mut bytes, 3 * SIDE as u32, SIDE as u32).write_header()?.write_image_data(&pixels)?;
    std::fs::write(path, bytes).map_err(|cause| format!("can't write {}: {cause}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(())
}

fn main() -> ExitCode {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if paths.len() > 1 || paths.iter().any(|path| path.to_string_lossy().starts_with('-')) {
        eprintln!("usage: edges [FILE.png]");
        return ExitCode::from(2);
    }
    draw(paths.first().map_or(Path::new("edges.png"), PathBuf::as_path)).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
