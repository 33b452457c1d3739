//! The buffers and host values of one call.
//!
//! Storage is returned to the system only when the call ends. Until then it is reused, and only for the same element
//! type. So a view that outlives its buffer, which a faulty pass can make, still points at valid elements of its type.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use overdub_ir::{Fault, HostValue, Type};

use super::{Cause, Context};

/// The generation of a placeholder buffer, and the handle of a placeholder host value.
pub(super) const PLACEHOLDER: u64 = 0;

/// A buffer. Its handle is this header's address and its generation, which dropping it ends.
#[repr(C)]
pub struct Header {
    pub data: *mut u64,
    pub len: u64,
    /// Zero or a power of two.
    pub capacity: u64,
    pub generation: u64,
    pool: usize,
}

// SAFETY: the only shared header is `NOTHING`, which no handle matches and so nothing writes.
unsafe impl Sync for Header {}

impl Header {
    /// The address in the handle of a placeholder, whose generation is zero.
    pub fn placeholder() -> *const Header {
        static NOTHING: Header = Header { data: std::ptr::null_mut(), len: 0, capacity: 0, generation: 1, pool: 0 };
        &NOTHING
    }
}

/// The idle storage of one element type.
struct Pool {
    element: Type,
    /// Each block with its capacity.
    idle: Vec<(u64, *mut u64)>,
}

#[derive(Default)]
pub(super) struct Heap {
    pools: Vec<Pool>,
    /// Owns all storage, as spare capacity.
    blocks: Vec<Vec<u64>>,
    headers: Vec<*mut Header>,
    idle_headers: Vec<*mut Header>,
    hosts: HashMap<u64, HostValue>,
    last_host: u64,
}

impl Heap {
    /// A buffer of `len` elements, which the caller must initialise.
    pub fn allocate(&mut self, element: &Type, len: u64) -> Result<*mut Header, Fault> {
        let pool = self.pools.iter().position(|pool| pool.element == *element).unwrap_or_else(|| {
            self.pools.push(Pool { element: element.clone(), idle: Vec::new() });
            self.pools.len() - 1
        });
        let (capacity, data) = self.block(pool, len)?;
        let header = self.idle_headers.pop().unwrap_or_else(|| {
            self.headers.push(Box::into_raw(Box::new(Header { data, len, capacity, generation: 1, pool })));
            self.headers[self.headers.len() - 1]
        });
        // SAFETY: headers live as long as the heap.
        unsafe { *header = Header { data, len, capacity, generation: (*header).generation, pool } };
        Ok(header)
    }

    fn block(&mut self, pool: usize, len: u64) -> Result<(u64, *mut u64), Fault> {
        let pool = &mut self.pools[pool];
        let capacity = len.max(4).checked_next_power_of_two().ok_or(Fault::OutOfMemory)?;
        if let Some(place) = pool.idle.iter().rposition(|block| block.0 == capacity) {
            return Ok(pool.idle.swap_remove(place));
        }
        let words = capacity.checked_mul(pool.element.size()).and_then(|bytes| usize::try_from(bytes.div_ceil(8)).ok());
        let mut block = Vec::new();
        block.try_reserve_exact(words.ok_or(Fault::OutOfMemory)?).map_err(|_| Fault::OutOfMemory)?;
        let data = block.as_mut_ptr();
        self.blocks.push(block);
        Ok((capacity, data))
    }

    fn grow(&mut self, header: &mut Header, len: u64) -> Result<(), Fault> {
        let (capacity, data) = self.block(header.pool, len)?;
        let pool = &mut self.pools[header.pool];
        // SAFETY: the blocks are distinct, and both hold `len` elements.
        unsafe {
            data.cast::<u8>().copy_from_nonoverlapping(header.data.cast(), (header.len * pool.element.size()) as usize)
        };
        pool.idle.push((header.capacity, header.data));
        (header.capacity, header.data) = (capacity, data);
        Ok(())
    }

    pub fn add_host(&mut self, value: HostValue) -> u64 {
        self.last_host += 1;
        self.hosts.insert(self.last_host, value);
        self.last_host
    }

    pub fn host(&self, handle: u64) -> Result<HostValue, Fault> {
        if handle == PLACEHOLDER {
            Ok(HostValue::new(()))
        } else {
            self.hosts.get(&handle).cloned().ok_or(Fault::Dropped)
        }
    }

    pub fn remove_host(&mut self, handle: u64) -> Result<Option<HostValue>, Fault> {
        if handle == PLACEHOLDER { Ok(None) } else { self.hosts.remove(&handle).map(Some).ok_or(Fault::Dropped) }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: each header came from `Box::into_raw`, and the call that used it is over.
        self.headers.iter().for_each(|&header| drop(unsafe { Box::from_raw(header) }));
    }
}

/// A buffer of `len` uninitialised elements, or null.
pub extern "C" fn allocate(context: &mut Context<'_, '_>, element: &Type, len: u64) -> *mut Header {
    let header = context.heap().allocate(element, len);
    context.succeeds(header.map(drop));
    header.unwrap_or(std::ptr::null_mut())
}

/// Copies the first of `len` elements of `size` bytes to the others.
///
/// # Safety
/// There is room for them at `start`, and the first is initialised.
pub unsafe extern "C" fn repeat_first(start: *mut u8, size: usize, len: usize) -> bool {
    /// The source stops doubling at about this many bytes, so that it stays in the cache.
    const LONGEST_COPY: usize = 8 * 1024;
    let (total, mut done, mut chunk) = (size * len, size, size);
    // SAFETY: each copy is from the initialised start to the disjoint room after it.
    unsafe {
        if size == 1 {
            start.write_bytes(start.read(), len);
            return true;
        }
        while done < total {
            start.add(done).copy_from_nonoverlapping(start, chunk.min(total - done));
            done += chunk;
            chunk = if chunk < LONGEST_COPY { done } else { chunk };
        }
    }
    true
}

/// Makes room for more than `len` elements in a live buffer.
pub extern "C" fn grow(context: &mut Context<'_, '_>, header: &mut Header, len: u64) -> bool {
    let outcome = context.heap().grow(header, len + 1);
    context.succeeds(outcome)
}

/// # Safety
/// The handle is a placeholder, or one that this context made.
pub unsafe extern "C" fn drop_buffer(context: &mut Context<'_, '_>, header: *mut Header, generation: u64) -> bool {
    // SAFETY: headers live as long as the context.
    if unsafe { (*header).generation } != generation {
        return generation == PLACEHOLDER || context.succeeds(Err(Fault::Dropped));
    }
    let heap = context.heap();
    heap.idle_headers.push(header);
    // SAFETY: the header is live, so it is not the shared one of placeholders.
    let header = unsafe { &mut *header };
    header.generation += 1;
    heap.pools[header.pool].idle.push((header.capacity, header.data));
    true
}

pub extern "C" fn drop_host(context: &mut Context<'_, '_>, handle: u64) -> bool {
    let Ok(value) = context.heap().remove_host(handle) else { return context.succeeds(Err(Fault::Dropped)) };
    // The user's `Drop` may panic.
    catch_unwind(AssertUnwindSafe(|| drop(value)))
        .map_err(|payload| context.cause = Some(Cause::Panic(payload)))
        .is_ok()
}
