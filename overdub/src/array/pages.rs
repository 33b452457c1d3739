//! Asks for huge pages, which make a large array several times quicker to fill for the first time.

/// A smaller block may not hold a whole huge page.
const FEWEST_BYTES: usize = 4 << 20;

/// `memory` has not been touched yet.
#[inline]
pub fn advise<T>(memory: &mut Vec<T>) {
    let spare = memory.spare_capacity_mut();
    if size_of_val(spare) >= FEWEST_BYTES {
        advise_large(spare.as_mut_ptr().cast(), size_of_val(spare));
    }
}

#[cfg(target_os = "linux")]
fn advise_large(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let whole = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: the range is inside the block, and the advice changes no contents. If it is refused, nothing is lost.
    unsafe { libc::madvise(start.add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn advise_large(_: *mut u8, _: usize) {}
