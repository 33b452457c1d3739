//! The exported driver API. Each function takes what NVIDIA's of the same name takes, and trusts pointers as it does.

mod device;
mod memory;
mod modules;
mod streams;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::heap::lock;
use crate::status::{Error, Status, describe, require};

type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

fn put<T>(out: Out<T>, value: T) -> Status {
    out.ok_or(Error::INVALID_VALUE)?.write(value);
    Ok(())
}

/// Writes as much of `text` as fits, and a NUL. Returns how many bytes of it that was.
///
/// # Safety
/// `buffer` has room for `size` bytes.
unsafe fn put_text(buffer: *mut u8, size: usize, text: &str) -> usize {
    if buffer.is_null() || size == 0 {
        return 0;
    }
    let length = text.len().min(size - 1);
    // SAFETY: `length + 1` is at most `size`.
    unsafe {
        buffer.copy_from(text.as_ptr(), length);
        buffer.add(length).write(0);
    }
    length
}

/// A number in place of a pointer, so that a stale one is an error.
type Handle = usize;

/// The values below this are the null handle, the two default streams and the primary context.
const FIRST_HANDLE: Handle = 16;

struct Handles<T>(Mutex<BTreeMap<Handle, T>>);

impl<T> Handles<T> {
    const fn new() -> Self {
        Handles(Mutex::new(BTreeMap::new()))
    }

    fn add(&self, value: T) -> Handle {
        static NEXT: AtomicUsize = AtomicUsize::new(FIRST_HANDLE);
        let handle = NEXT.fetch_add(1, Ordering::Relaxed);
        lock(&self.0).insert(handle, value);
        handle
    }

    fn with<R>(&self, handle: Handle, action: impl FnOnce(&mut T) -> R) -> Result<R, Error> {
        lock(&self.0).get_mut(&handle).map(action).ok_or(Error::INVALID_HANDLE)
    }

    fn remove(&self, handle: Handle) -> Result<T, Error> {
        lock(&self.0).remove(&handle).ok_or(Error::INVALID_HANDLE)
    }
}

thread_local! {
    static CURRENT_CONTEXT: Cell<Handle> = const { Cell::new(0) };
}

fn require_context() -> Status {
    require(CURRENT_CONTEXT.get() != 0, Error::INVALID_CONTEXT)
}

/// Says why a call fails.
fn refuse(error: Error, message: &str) -> Error {
    crate::report::fault(message);
    error
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: u32, name: Out<*const c_char>) -> Status {
    put(name, describe(code)?.0.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: u32, text: Out<*const c_char>) -> Status {
    put(text, describe(code)?.1.as_ptr())
}
