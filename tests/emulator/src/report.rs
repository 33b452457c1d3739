//! What tests can learn beyond the driver's API. It is kept by thread, as tests run side by side.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};

/// Running totals for one host thread. Work on the device is counted once for each of the kernel's threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[non_exhaustive]
pub struct Counters {
    /// Kernels started.
    pub launches: u64,
    /// Modules loaded.
    pub module_loads: u64,
    /// Allocations made, less those freed.
    pub live_allocations: i64,
    /// Bytes copied from the host.
    pub bytes_to_device: u64,
    /// Bytes copied to the host.
    pub bytes_to_host: u64,
    /// Instructions run. One that the emulator does in several steps counts as several.
    pub instructions: u64,
    /// Loads and stores of 16 bytes in global memory.
    pub wide_accesses: u64,
    /// Loads, stores and atomic operations in global memory, of any width.
    pub global_accesses: u64,
    /// Loads, stores and atomic operations in shared memory.
    pub shared_accesses: u64,
    /// Shuffles.
    pub shuffles: u64,
    /// Times that the host waited for a stream or a context.
    pub host_waits: u64,
    /// Times that a stream was made to wait for an event.
    pub stream_waits: u64,
}

thread_local! {
    static COUNTERS: Cell<Counters> = Cell::default();
    static LAST_FAULT: RefCell<CString> = RefCell::default();
}

pub(crate) fn count<T>(change: impl FnOnce(&mut Counters) -> T) -> T {
    let mut counters = COUNTERS.get();
    let result = change(&mut counters);
    COUNTERS.set(counters);
    result
}

pub(crate) fn fault(message: &str) {
    eprintln!("PTX emulator: {message}");
    // A thread that is ending has nobody left to ask for it.
    let _ = LAST_FAULT.try_with(|last| last.replace(CString::new(message).unwrap_or_default()));
}

#[unsafe(no_mangle)]
extern "C" fn ptx_emulator_counters() -> Counters {
    COUNTERS.get()
}

#[unsafe(no_mangle)]
extern "C" fn ptx_emulator_last_fault() -> *const c_char {
    LAST_FAULT.with_borrow(|last| last.as_ptr())
}
