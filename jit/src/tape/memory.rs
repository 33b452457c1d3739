//! Rows in scratch memory, and how runs are cut into tiles.

use overdub_ir::Scalar;

/// The fewest rows that any kernel can do. Tiles start at multiples of it.
pub const GRAIN: usize = 64;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u64; 8]);

/// Aligned memory that only grows.
#[derive(Default)]
pub struct Scratch(Vec<CacheLine>);

impl Scratch {
    /// The address of at least so many initialised bytes. It is good until the next call.
    pub fn reserve(&mut self, bytes: usize) -> u64 {
        let lines = bytes.div_ceil(size_of::<CacheLine>());
        if self.0.len() < lines {
            self.0.resize(lines, CacheLine([0; 8]));
        }
        self.0.as_mut_ptr().expose_provenance() as u64
    }
}

/// The rows of a tile, if `count` of them are to take about `bytes` in all.
pub fn tile_rows(bytes: usize, count: usize, element_bytes: usize) -> usize {
    (bytes / (count.max(1) * element_bytes)).clamp(GRAIN, 1024) / GRAIN * GRAIN
}

/// The length of the next tile. The last takes in a rest that is too short for a kernel, so it is below `tile + GRAIN`.
#[inline]
pub fn next_tile(rows_left: usize, tile: usize) -> usize {
    if rows_left < tile + GRAIN { rows_left } else { tile }
}

/// A word that is filled with the float.
#[inline]
pub fn repeated(ty: Scalar, bits: u64) -> u64 {
    if ty == Scalar::F32 { bits << 32 | bits & u64::from(u32::MAX) } else { bits }
}

/// Sets `len` floats to `bits`.
///
/// # Safety
/// They can be written at `address`, which is aligned for them.
#[inline]
pub unsafe fn fill(ty: Scalar, address: u64, len: usize, bits: u64) {
    let start = std::ptr::with_exposed_provenance_mut::<u64>(address as usize);
    // SAFETY: as the caller promises.
    unsafe {
        match ty {
            Scalar::F32 => std::slice::from_raw_parts_mut(start.cast::<u32>(), len).fill(bits as u32),
            _ => std::slice::from_raw_parts_mut(start, len).fill(bits),
        }
    }
}

/// # Safety
/// So many bytes can be read at `from`, and written at `to`.
#[inline]
pub unsafe fn copy(from: u64, to: u64, bytes: usize) {
    let [from, to] = [from, to].map(|address| std::ptr::with_exposed_provenance_mut::<u8>(address as usize));
    // SAFETY: as the caller promises.
    unsafe { std::ptr::copy(from, to, bytes) }
}
