//! Executable memory from a pool, which saves mapping it and faulting it in.
//!
//! A mapping is private. It is writable while it is in the pool, and executable while it is out.

use std::sync::Mutex;

use region::Protection;

const MOST_POOLED: usize = 64;
const LARGEST_POOLED: usize = 256 << 10;

/// Nothing waits for the lock, so threads don't queue and a child of a fork can't hang.
static POOL: Mutex<Vec<Mapping>> = Mutex::new(Vec::new());

struct Mapping(region::Allocation);

// SAFETY: it owns its pages, as a `Box` would.
unsafe impl Send for Mapping {}
// SAFETY: nothing writes through a shared reference.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Returns whether it worked.
    fn protect(&mut self, protection: Protection) -> bool {
        // SAFETY: the pages are this mapping's own, and no code is running in them.
        unsafe { region::protect(self.0.as_ptr::<u8>(), self.0.len(), protection) }.is_ok()
    }
}

/// Code that can run. It is empty only while it is dropped.
pub struct Pages(Option<Mapping>);

impl Pages {
    /// `None` if the system refuses the memory.
    pub fn new(code: &[u8]) -> Option<Pages> {
        let len = code.len().next_power_of_two().max(region::page::size());
        let pooled = POOL.try_lock().ok().and_then(|mut pool| {
            let place = pool.iter().rposition(|mapping| mapping.0.len() == len)?;
            Some(pool.swap_remove(place))
        });
        let mut mapping = pooled.or_else(|| region::alloc(len, Protection::READ_WRITE).ok().map(Mapping))?;
        // SAFETY: the mapping is writable, long enough, and not in use.
        unsafe { std::ptr::copy_nonoverlapping(code.as_ptr(), mapping.0.as_mut_ptr(), code.len()) };
        mapping.protect(Protection::READ_EXECUTE).then(|| Pages(Some(mapping)))
    }

    pub fn start(&self) -> *const u8 {
        self.0.as_ref().expect("the pages are not being dropped").0.as_ptr()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if let Some(mut mapping) = self.0.take().filter(|mapping| mapping.0.len() <= LARGEST_POOLED)
            && mapping.protect(Protection::READ_WRITE)
            && let Ok(mut pool) = POOL.try_lock()
            && pool.len() < MOST_POOLED
        {
            pool.push(mapping);
        }
    }
}
