//! The device memory of one call, and copies to and from it.

use std::sync::{Arc, Mutex};

use cudarc::driver::{DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop, sys};
use overdub_ir::{Array, Error, ErrorKind, Fault, Result, Scalar, Type};

use super::device::{Device, Memory, driver_error, lock};
use super::launch::Rooms;

/// One call's use of a device. It holds what it has borrowed and allocated until it ends.
pub struct Session<'a> {
    pub(super) device: &'a Device,
    /// Each tells other streams, when it is dropped, that its array is in use up to here.
    borrows: Vec<SyncOnDrop<'a>>,
    blocks: Vec<Memory>,
    pub(super) rooms: Rooms,
    /// The words of sliced IO so far, in order.
    pub log: Vec<u64>,
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let context = self.device.stream.context();
        if context.is_managing_stream_synchronization() {
            // An array has one event for all its readers, so each record must come after the one that it replaces.
            static TURN: Mutex<()> = Mutex::new(());
            let _turn = lock(&TURN);
            self.borrows.retain(|borrow| {
                let SyncOnDrop::Record(Some((event, stream))) = borrow else { return true };
                context.record_err(stream.wait(event));
                false
            });
        }
        self.device.recycle(std::mem::take(&mut self.blocks));
    }
}

fn takes_any_bits(element: &Type) -> bool {
    element.leaves().iter().all(|leaf| !matches!(leaf.1, Scalar::Bool | Scalar::Char))
}

impl<'a> Session<'a> {
    pub fn new(device: &'a Device) -> Result<Session<'a>> {
        device.bind()?;
        Ok(Session { device, borrows: Vec::new(), blocks: Vec::new(), rooms: Rooms::default(), log: Vec::new() })
    }

    /// Checks that this stream can reach the array, and orders their work where cudarc doesn't.
    fn admit<T>(&mut self, array: &impl DeviceSlice<T>) -> Result<()> {
        let device: &'a Device = self.device;
        let (own, theirs) = (device.stream.context(), array.stream().context());
        if own.cu_ctx() != theirs.cu_ctx() {
            let error = Error::new(ErrorKind::Mismatch, "this array is on another GPU, or in another CUDA context");
            return Err(error.with_help("copy it over with `to_host` and `DeviceArray::new`"));
        }
        // Each of cudarc's handles to a context tracks only the streams that it made.
        let is_ordered = match own.is_in_multi_stream_mode() || theirs.is_in_multi_stream_mode() {
            true => Arc::ptr_eq(own, theirs),
            false => device.stream.cu_stream() == array.stream().cu_stream(),
        };
        if !is_ordered {
            own.synchronize().map_err(driver_error)?;
            self.borrows.push(SyncOnDrop::sync_stream(&device.stream));
        }
        Ok(())
    }

    /// The address of an array that is read. Later work waits for its writer, on whatever stream.
    pub fn borrow<T>(&mut self, array: &'a impl DevicePtr<T>) -> Result<u64> {
        self.admit(array)?;
        let (address, borrow) = array.device_ptr(&self.device.stream);
        self.borrows.push(borrow);
        Ok(address)
    }

    pub fn borrow_mut<T>(&mut self, array: &'a mut impl DevicePtrMut<T>) -> Result<u64> {
        self.admit(array)?;
        let (address, borrow) = array.device_ptr_mut(&self.device.stream);
        self.borrows.push(borrow);
        Ok(address)
    }

    /// [`borrow`](Self::borrow), where the lifetime can't be named.
    ///
    /// # Safety
    /// The array stays borrowed until the session ends.
    pub unsafe fn borrow_unbounded<T>(&mut self, array: &impl DevicePtr<T>) -> Result<u64> {
        let mut short = Session::new(self.device)?;
        // SAFETY: as the caller promises.
        short.borrow(array).inspect(|_| unsafe { self.adopt(short) })
    }

    /// # Safety
    /// The array stays borrowed exclusively until the session ends.
    pub unsafe fn borrow_mut_unbounded<T>(&mut self, array: &mut impl DevicePtrMut<T>) -> Result<u64> {
        let mut short = Session::new(self.device)?;
        // SAFETY: as the caller promises.
        short.borrow_mut(array).inspect(|_| unsafe { self.adopt(short) })
    }

    /// # Safety
    /// What `short` has borrowed outlasts this session.
    unsafe fn adopt(&mut self, mut short: Session<'_>) {
        // SAFETY: only the lifetime changes.
        self.borrows.extend(
            short.borrows.drain(..).map(|own| unsafe { std::mem::transmute::<SyncOnDrop<'_>, SyncOnDrop<'a>>(own) }),
        );
    }

    /// The address of memory that lasts for the session. It is aligned to 256.
    pub fn scratch(&mut self, bytes: u64) -> Result<u64> {
        let block = self.device.scratch(bytes.max(256))?;
        let address = block.device_ptr(&self.device.stream).0;
        self.blocks.push(block);
        Ok(address)
    }

    /// # Safety
    /// `bytes` can be read at `from`, and are this session's to write at `to`.
    pub unsafe fn upload(&self, to: u64, from: *const u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: as the caller promises. The source may be pinned, and then the copy is only queued, so this waits.
        unsafe { sys::cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, self.device.stream.cu_stream()) }
            .result()
            .map_err(driver_error)?;
        self.device.synchronize()
    }

    /// [`upload`](Self::upload) to new scratch memory.
    ///
    /// # Safety
    /// `bytes` can be read at `from`.
    pub unsafe fn copy_in(&mut self, from: *const u8, bytes: usize) -> Result<u64> {
        let address = self.scratch(bytes as u64)?;
        // SAFETY: as the caller promises, and the memory is new.
        unsafe { self.upload(address, from, bytes) }.map(|()| address)
    }

    /// # Safety
    /// `bytes` are this session's to read at `from`, and can be written at `to`.
    unsafe fn download_bytes(&self, to: *mut u8, from: u64, bytes: usize) -> Result<()> {
        if bytes > 0 {
            // SAFETY: as the caller promises, and the copy ends before this returns.
            let queued = unsafe { sys::cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, self.device.stream.cu_stream()) };
            queued.result().map_err(driver_error)?;
        }
        self.device.synchronize()
    }

    /// Copies `len` elements to the host. Those that aren't valid in Rust are an error.
    ///
    /// # Safety
    /// They are this session's to read at `from`, and can be written at `to`.
    pub unsafe fn download(&self, to: *mut u8, from: u64, element: &Type, len: usize) -> Result<()> {
        let bytes = len * element.size() as usize;
        // SAFETY: as the caller promises, and `fetch` checks the values.
        unsafe {
            if takes_any_bits(element) {
                return self.download_bytes(to, from, bytes);
            }
            let array = self.fetch(from, element, len)?;
            to.copy_from_nonoverlapping(array.as_slice().as_ptr(), bytes);
        }
        Ok(())
    }

    /// # Safety
    /// The elements are this session's to read.
    pub unsafe fn fetch(&self, from: u64, element: &Type, len: usize) -> Result<Array> {
        let (mut bytes, count) = (Vec::new(), len * element.size() as usize);
        bytes.try_reserve_exact(count).map_err(|_| Fault::OutOfMemory)?;
        bytes.resize(count, 0);
        // SAFETY: as the caller promises, and there is room.
        unsafe { self.download_bytes(bytes.as_mut_ptr(), from, count) }?;
        let invalid =
            || Error::new(ErrorKind::Mismatch, format!("the GPU's memory holds a value that is no `{element}`"));
        Array::from_bytes(element, &bytes).ok_or_else(invalid)
    }

    /// # Safety
    /// The words are this session's to read.
    pub(super) unsafe fn read_words(&self, from: u64, count: usize) -> Result<Vec<u64>> {
        let mut words = vec![0_u64; count];
        // SAFETY: as the caller promises, and there is room.
        unsafe { self.download_bytes(words.as_mut_ptr().cast(), from, 8 * count) }.map(|()| words)
    }

    /// # Safety
    /// The words are this session's to write.
    pub(super) unsafe fn write_words(&self, to: u64, words: &[u64]) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.upload(to, words.as_ptr().cast(), 8 * words.len()) }
    }

    /// # Safety
    /// The bytes are this session's to write.
    pub unsafe fn zero(&self, to: u64, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        unsafe { sys::cuMemsetD8Async(to, 0, bytes, self.device.stream.cu_stream()) }.result().map_err(driver_error)
    }
}
