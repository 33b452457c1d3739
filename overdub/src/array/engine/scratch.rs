//! Memory for temporaries. A thread keeps some, since fresh pages cost more than most of the loops that fill them.

use std::cell::RefCell;

use overdub_arrays::plan::ALIGNMENT;
use overdub_ir::{Error, Fault, Result};

/// The most that a thread keeps.
const KEPT_BYTES: usize = 64 << 20;

thread_local!(static KEPT: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) });

/// Uninitialised bytes: the spare capacity of the `Vec`.
pub struct Scratch(Vec<u8>);

impl Scratch {
    #[inline]
    pub fn new(bytes: usize) -> Result<Option<Scratch>> {
        if bytes == 0 { Ok(None) } else { Scratch::take(bytes).map(Some) }
    }

    fn take(bytes: usize) -> Result<Scratch> {
        let wanted = bytes.saturating_add(ALIGNMENT);
        let kept = KEPT.try_with(|kept| kept.borrow_mut().pop()).ok().flatten();
        let mut memory = kept.filter(|memory| memory.capacity() >= wanted).unwrap_or_default();
        let too_large =
            |_| Error::from(Fault::OutOfMemory).with_help(format!("the temporary arrays take {bytes} bytes"));
        if memory.capacity() < wanted {
            memory.try_reserve_exact(wanted).map_err(too_large)?;
            crate::array::pages::advise(&mut memory);
        }
        Ok(Scratch(memory))
    }

    pub fn address(&mut self) -> usize {
        self.0.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            if kept.iter().chain([&self.0]).map(Vec::capacity).sum::<usize>() <= KEPT_BYTES {
                kept.push(std::mem::take(&mut self.0));
            }
        });
    }
}
