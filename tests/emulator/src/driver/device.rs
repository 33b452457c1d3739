//! The one device, and its contexts. They all share its memory.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{CURRENT_CONTEXT, Handle, Handles, Out, put, put_text, require_context};
use crate::heap;
use crate::report::count;
use crate::status::{Error, Status, require};

pub const MULTIPROCESSORS: u32 = 2;
pub const MOST_THREADS: u32 = 1024;
pub const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const LARGEST_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub const SHARED_PER_BLOCK: u32 = 48 << 10;
pub const SHARED_PER_MULTIPROCESSOR: u32 = 64 << 10;
pub const BLOCKS_PER_MULTIPROCESSOR: u32 = 16;

const PRIMARY_CONTEXT: Handle = 3;

static STARTED: AtomicBool = AtomicBool::new(false);
static CONTEXTS: Handles<()> = Handles::new();

fn require_started() -> Status {
    require(STARTED.load(Ordering::Relaxed), Error::NOT_INITIALIZED)
}

fn require_device(device: i32) -> Status {
    require_started()?;
    require(device == 0, Error::INVALID_DEVICE)
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> Status {
    require(std::env::var_os("PTX_EMULATOR_DEVICES").is_none_or(|count| count != "0"), Error::NO_DEVICE)?;
    STARTED.store(true, Ordering::Relaxed);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> Status {
    put(version, 13050)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Status {
    require_started()?;
    put(count, 1)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Status {
    require_device(ordinal)?;
    put(device, ordinal)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, size: i32, device: i32) -> Status {
    require_device(device)?;
    require(size > 0 && !name.is_null(), Error::INVALID_VALUE)?;
    // SAFETY: the caller gives the buffer's size.
    unsafe { put_text(name, size as usize, "PTX emulator") };
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) -> Status {
    require_device(device)?;
    put(bytes, heap::CAPACITY)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: i32) -> Status {
    require_device(device)?;
    let answer = match attribute {
        1 | 39 => MOST_THREADS, // in a block, and on a multiprocessor
        2..=4 => LARGEST_BLOCK[attribute as usize - 2],
        5..=7 => LARGEST_GRID[attribute as usize - 5],
        8 | 97 => SHARED_PER_BLOCK,
        9 | 12 | 82 => 1 << 16, // bytes of constants; registers in a block, and on a multiprocessor
        10 => 32,               // threads in a warp
        16 => MULTIPROCESSORS,
        38 => 1 << 20, // bytes of L2 cache
        41 => 1,       // unified addressing
        75 => 7,       // compute capability
        76 => 5,
        81 => SHARED_PER_MULTIPROCESSOR,
        106 => BLOCKS_PER_MULTIPROCESSOR,
        _ => 0, // a feature that is absent, such as memory pools
    };
    put(value, answer)
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Status {
    require_device(device)?;
    put(context, PRIMARY_CONTEXT)
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Status {
    require_device(device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v4(context: Out<Handle>, _parameters: usize, _flags: u32, device: i32) -> Status {
    require_device(device)?;
    CURRENT_CONTEXT.set(CONTEXTS.add(()));
    put(context, CURRENT_CONTEXT.get())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v3(context: Out<Handle>, parameters: usize, _count: i32, flags: u32, device: i32) -> Status {
    cuCtxCreate_v4(context, parameters, flags, device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDestroy_v2(context: Handle) -> Status {
    if CURRENT_CONTEXT.get() == context {
        CURRENT_CONTEXT.set(0);
    }
    CONTEXTS.remove(context).or(Err(Error::INVALID_CONTEXT))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Status {
    require_started()?;
    put(context, CURRENT_CONTEXT.get())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> Status {
    require_started()?;
    require(matches!(context, 0 | PRIMARY_CONTEXT) || CONTEXTS.with(context, |_| ()).is_ok(), Error::INVALID_CONTEXT)?;
    CURRENT_CONTEXT.set(context);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<i32>) -> Status {
    require_context()?;
    put(device, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetFlags(_flags: u32) -> Status {
    require_context()
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetLimit(_limit: u32, _value: usize) -> Status {
    require_context()
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    count(|counters| counters.host_waits += 1);
    require_context()
}
