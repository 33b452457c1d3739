//! Allocations and copies.

use std::ops::Range;

use super::streams::require_stream;
use super::{Handle, Handles, Out, put, refuse, require_context};
use crate::heap::{self, Owner, lock};
use crate::report::count;
use crate::status::{Error, Status, require};
use crate::storage::{Layout, Storage};

/// Runs `action` on the bytes at `address`, unless there are none.
fn with_bytes<T: Default>(
    address: u64,
    size: usize,
    action: impl FnOnce(&mut Storage, Range<usize>) -> T,
) -> Result<T, Error> {
    require_context()?;
    if size == 0 {
        return Ok(T::default());
    }
    let allocation = heap::find(address).map_err(|message| refuse(Error::INVALID_VALUE, &message))?;
    let offset = address.wrapping_sub(allocation.start) as usize;
    let Some(end) = offset.checked_add(size).filter(|&end| end <= allocation.size) else {
        let message = format!("out of bounds: {size} bytes at offset {} of {}", offset as isize, allocation.size);
        return Err(refuse(Error::INVALID_VALUE, &message));
    };
    Ok(action(&mut lock(&allocation.storage), offset..end))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, size: usize) -> Status {
    require_context()?;
    if size == 0 {
        return Err(refuse(Error::INVALID_VALUE, "cuMemAlloc takes no size of zero"));
    }
    put(address, heap::allocate(Layout { size, alignment: 256 }, Owner::Host)?.start)?;
    count(|counters| counters.live_allocations += 1);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Status {
    if address == 0 {
        return Ok(());
    }
    let allocation = heap::find(address).map_err(|message| refuse(Error::INVALID_VALUE, &message))?;
    require(allocation.start == address && allocation.owner == Owner::Host, Error::INVALID_VALUE)?;
    heap::free(address);
    count(|counters| counters.live_allocations -= 1);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(_address: Out<u64>, _size: usize, _stream: Handle) -> Status {
    Err(Error::NOT_SUPPORTED)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(available: Out<usize>, total: Out<usize>) -> Status {
    require_context()?;
    put(available, heap::available())?;
    put(total, heap::CAPACITY)
}

#[derive(Clone, Copy)]
#[repr(align(256))]
struct HostChunk(#[expect(dead_code, reason = "the caller reads it by pointer")] [u8; 256]);

/// Pinned host memory, by its address. Kernels cannot reach it.
static PINNED: Handles<Vec<HostChunk>> = Handles::new();

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(address: Out<*mut u8>, size: usize, _flags: u32) -> Status {
    require_context()?;
    require(size <= heap::CAPACITY, Error::OUT_OF_MEMORY)?;
    let mut chunks = vec![HostChunk([0; 256]); size / 256 + 1];
    let start = chunks.as_mut_ptr().cast::<u8>();
    lock(&PINNED.0).insert(start.addr(), chunks);
    put(address, start)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: *mut u8) -> Status {
    PINNED.remove(address.addr()).map(drop).or(Err(Error::INVALID_VALUE))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8_v2(to: u64, value: u8, size: usize) -> Status {
    with_bytes(to, size, |storage, range| storage.overwrite(range).fill(value))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(to: u64, value: u8, size: usize, stream: Handle) -> Status {
    require_stream(stream)?;
    cuMemsetD8_v2(to, value, size)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD32_v2(to: u64, value: u32, words: usize) -> Status {
    require(to.is_multiple_of(4), Error::INVALID_VALUE)?;
    with_bytes(to, words.saturating_mul(4), |storage, range| {
        storage.overwrite(range).as_chunks_mut().0.fill(value.to_le_bytes());
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD32Async(to: u64, value: u32, words: usize, stream: Handle) -> Status {
    require_stream(stream)?;
    cuMemsetD32_v2(to, value, words)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoD_v2(to: u64, from: *const u8, size: usize) -> Status {
    require(size == 0 || !from.is_null(), Error::INVALID_VALUE)?;
    // SAFETY: the caller gives `size` bytes at `from`.
    with_bytes(to, size, |storage, range| unsafe { from.copy_to(storage.overwrite(range).as_mut_ptr(), size) })?;
    count(|counters| counters.bytes_to_device += size as u64);
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, size: usize, stream: Handle) -> Status {
    require_stream(stream)?;
    // SAFETY: the contract is the same.
    unsafe { cuMemcpyHtoD_v2(to, from, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, size: usize) -> Status {
    require(size == 0 || !to.is_null(), Error::INVALID_VALUE)?;
    // SAFETY: the caller gives room for `size` bytes at `to`.
    with_bytes(from, size, |storage, range| unsafe { to.copy_from(storage.copy_out(range).0.as_ptr(), size) })?;
    count(|counters| counters.bytes_to_host += size as u64);
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, size: usize, stream: Handle) -> Status {
    require_stream(stream)?;
    // SAFETY: the contract is the same.
    unsafe { cuMemcpyDtoH_v2(to, from, size) }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoD_v2(to: u64, from: u64, size: usize) -> Status {
    let (bytes, gaps) = with_bytes(from, size, |storage, range| storage.copy_out(range))?;
    with_bytes(to, size, |storage, range| {
        storage.overwrite(range.clone()).copy_from_slice(&bytes);
        gaps.iter().for_each(|&gap| storage.forget(range.start + gap as usize));
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, size: usize, stream: Handle) -> Status {
    require_stream(stream)?;
    cuMemcpyDtoD_v2(to, from, size)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyPeerAsync(to: u64, _: Handle, from: u64, _: Handle, size: usize, stream: Handle) -> Status {
    cuMemcpyDtoDAsync_v2(to, from, size, stream)
}
