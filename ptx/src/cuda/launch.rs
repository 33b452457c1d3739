//! One launch: its size, its status record, and what that says afterwards.

use std::ffi::c_void;

use cudarc::driver::result;
use overdub_ir::{Error, ErrorKind, Result};

use super::device::{Loaded, driver_error};
use super::session::Session;
use crate::layout::{SIZE_CLASSES, STATUS_WORDS, Status, THREAD_BITS};
use crate::{BLOCK, Kernel, Ptx, WARP};

/// Enough blocks to keep a multiprocessor busy while others finish.
const BLOCKS_PER_MULTIPROCESSOR: u64 = 32;
/// A kernel that allocates or recurses gets a thread for each this many bytes of the heap.
const HEAP_PER_THREAD: u64 = 64 << 10;

/// The scratch memory that a session's launches share, each as its address and size.
#[derive(Default)]
pub struct Rooms {
    list: [(u64, u64); 5],
    /// The free lists, and the top and end of the heap.
    heap: Option<[u64; 3]>,
}

#[derive(Clone, Copy)]
pub(super) enum Room {
    Status,
    Slots,
    Log,
    Stacks,
    Results,
}

/// The threads of a launch.
#[derive(Clone, Copy)]
pub struct Size {
    blocks: u32,
    block: u32,
}

impl Size {
    pub fn threads(self) -> u64 {
        u64::from(self.blocks) * u64::from(self.block)
    }
}

impl Session<'_> {
    /// It keeps its contents unless it must grow.
    pub(super) fn room(&mut self, room: Room, bytes: u64) -> Result<u64> {
        if self.rooms.list[room as usize].1 < bytes {
            self.rooms.list[room as usize] = (self.scratch(bytes)?, bytes);
        }
        Ok(self.rooms.list[room as usize].0)
    }

    fn heap_blocks(&self) -> u64 {
        (self.device.heap_bytes / HEAP_PER_THREAD / u64::from(BLOCK)).clamp(1, (1 << THREAD_BITS) / u64::from(BLOCK))
    }

    /// The address of the first thread's list for a block of `bytes` at `data`, if that is in the heap.
    pub(super) fn free_list(&self, data: u64, bytes: u64) -> Option<u64> {
        let [lists, _, end] = self.rooms.heap?;
        (lists..end).contains(&data).then(|| lists + 8 * u64::from(bytes.ilog2()))
    }

    /// About `wanted` threads, or as many as are worth having. All but a single one come in whole warps.
    pub fn size(&self, kernel: &Kernel, wanted: u64) -> Size {
        let block = if wanted == 1 { 1 } else { wanted.min(BLOCK.into()).next_multiple_of(WARP.into()) };
        let most = match kernel.uses_heap || kernel.recurses {
            true => self.heap_blocks(),
            false => {
                (self.device.multiprocessors * BLOCKS_PER_MULTIPROCESSOR).min((1 << THREAD_BITS) / u64::from(BLOCK))
            }
        };
        Size { blocks: wanted.div_ceil(block).min(most) as u32, block: block as u32 }
    }

    fn status(&mut self, kernel: &Kernel, threads: u64) -> Result<[u64; STATUS_WORDS]> {
        let (mut status, heap_bytes) = ([0; STATUS_WORDS], self.device.heap_bytes);
        let mut set = |word: Status, value| status[word as usize] = value;
        set(Status::Failure, u64::MAX);
        set(Status::Slots, self.room(Room::Slots, 8 * kernel.slot_words as u64 * threads)?);
        if kernel.logs {
            set(Status::LogCapacity, self.device.log_words);
            set(Status::Log, self.room(Room::Log, self.device.log_words.saturating_mul(16))?);
        }
        if kernel.recurses {
            set(Status::StackBytes, heap_bytes / threads / 8 * 8);
            set(Status::Stacks, self.room(Room::Stacks, heap_bytes)?);
        }
        if kernel.uses_heap && self.rooms.heap.is_none() {
            let list_bytes = self.heap_blocks() * u64::from(BLOCK) * SIZE_CLASSES * 8;
            let lists = self.scratch(heap_bytes.saturating_add(list_bytes))?;
            // SAFETY: the memory is new.
            unsafe { self.zero(lists, list_bytes as usize) }?;
            self.rooms.heap = Some([lists, lists + list_bytes, lists + list_bytes + heap_bytes]);
        }
        let heap = self.rooms.heap.into_iter().flatten();
        [Status::FreeLists, Status::HeapTop, Status::HeapEnd]
            .into_iter()
            .zip(heap)
            .for_each(|(word, value)| set(word, value));
        Ok(status)
    }

    /// Queues a kernel, and waits for it if it has something to report.
    ///
    /// # Safety
    /// `loaded` is `ptx`, which has the kernel. `words` are its parameters, and their memory is this session's to use so.
    pub unsafe fn launch(
        &mut self,
        (ptx, loaded): (&Ptx, &Loaded),
        kernel: &Kernel,
        size: Size,
        mut words: Vec<u64>,
    ) -> Result<()> {
        let record = if kernel.has_status { self.room(Room::Status, 8 * STATUS_WORDS as u64)? } else { 0 };
        if kernel.has_status {
            let status = self.status(kernel, size.threads())?;
            // SAFETY: the room is this session's.
            unsafe { self.write_words(record, &status) }?;
            words.push(record);
        }
        let mut params: Vec<*mut c_void> = words.iter_mut().map(|word| std::ptr::from_mut(word).cast()).collect();
        let (function, stream) = (loaded.function(&kernel.name)?, self.device.stream.cu_stream());
        // SAFETY: as the caller promises. A GPU's host is little-endian, so a narrow parameter is the start of its word.
        unsafe { result::launch_kernel(function, (size.blocks, 1, 1), (size.block, 1, 1), 0, stream, &mut params) }
            .map_err(driver_error)?;
        // SAFETY: the record is the one that the kernel was given.
        if kernel.has_status { unsafe { self.settle(ptx, kernel, record) } } else { Ok(()) }
    }

    /// # Safety
    /// The kernel has been launched with `record`.
    unsafe fn settle(&mut self, ptx: &Ptx, kernel: &Kernel, record: u64) -> Result<()> {
        // SAFETY: as the caller promises.
        let status = unsafe { self.read_words(record, STATUS_WORDS) }?;
        let [key, slots, length, capacity, log] =
            [Status::Failure, Status::Slots, Status::LogLength, Status::LogCapacity, Status::Log]
                .map(|word| status[word as usize]);
        self.rooms.heap.iter_mut().for_each(|heap| heap[1] = status[Status::HeapTop as usize]);
        let overflow = (length > capacity)
            .then(|| format!("the kernel logged {length} words of IO, but there is room for {capacity}"));
        if overflow.is_none() && length > 0 {
            // SAFETY: the kernel wrote this many entries.
            let words = unsafe { self.read_words(log, 2 * length as usize) }?;
            let mut entries: Vec<&[u64]> =
                words.chunks_exact(2).filter(|entry| entry[0] <= key >> THREAD_BITS).collect();
            // One pass's words are in order already, and the sort is stable.
            entries.sort_by_key(|entry| entry[0]);
            self.log.extend(entries.into_iter().map(|entry| entry[1]));
        }
        const REMEDY: &str = "`Device::log_words` makes more room";
        if key == u64::MAX {
            return overflow.map_or(Ok(()), |overflow| Err(Error::new(ErrorKind::Io, overflow).with_help(REMEDY)));
        }
        // SAFETY: the thread in the key wrote its slot.
        let slot = unsafe {
            self.read_words(slots + 8 * kernel.slot_words as u64 * (key % (1 << THREAD_BITS)), kernel.slot_words)
        }?;
        let error = ptx.sites[slot[0] as usize].error(&slot[1..]);
        Err(overflow
            .into_iter()
            .fold(error, |error, overflow| error.with_help(format!("its IO is lost: {overflow}; {REMEDY}"))))
    }
}
