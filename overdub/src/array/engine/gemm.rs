//! Matrix products, through `matrixmultiply`.

use overdub_arrays::plan::{MatMul, Tiling};
use overdub_ir::{Result, Scalar};

use super::threads::share;

/// # Safety
/// `starts` are the addresses of the buffers of the product's places, and nothing else uses the last meanwhile.
pub unsafe fn multiply(product: &MatMul, starts: [usize; 3]) -> Result<()> {
    let MatMul { ty, ref shape, summed, ref places, threads } = *product;
    let (row, column) = (shape.len() - 2, shape.len() - 1);
    let tile = (0..row).map(|_| 1).chain([shape[row]]).collect();
    // Each share packs the right factor again, so there are few.
    let tiling = Tiling { extents: shape[..column].to_vec(), tile, divisible: column, threads, shares: 1 };
    share(&tiling, |tiles| {
        tiles.each(|ranges| {
            let [a, b, c] = std::array::from_fn(|place| {
                let address = &places[place].address;
                let steps = ranges[..if place == 1 { row } else { column }].iter().enumerate();
                let first = steps
                    .fold(address.constant, |sum, (axis, range)| sum + address.coefficient(axis) * range[0] as i64);
                let strides = [row, column].map(|axis| address.coefficient(axis) as isize);
                (starts[place] + first as usize * ty.bytes() as usize, strides[0], strides[1])
            });
            let (m, k, n) = (ranges[row][1] - ranges[row][0], summed, shape[column]);
            macro_rules! gemm {
                ($function:path) => {{
                    let [left, right, out] = [a.0, b.0, c.0].map(std::ptr::with_exposed_provenance_mut);
                    // SAFETY: the places are inside their buffers, and each tile writes its own rows without reading them.
                    unsafe { $function(m, k, n, 1.0, left, a.1, a.2, right, b.1, b.2, 0.0, out, c.1, c.2) }
                }};
            }
            if ty == Scalar::F32 {
                gemm!(matrixmultiply::sgemm)
            } else {
                gemm!(matrixmultiply::dgemm)
            }
            Ok(())
        })
    })
}
