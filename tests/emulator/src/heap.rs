//! Global memory, and the map of addresses.
//!
//! Each allocation and variable lies alone in a far larger window, so a stray access hits nothing. Windows of global
//! memory are never used twice, so neither does a stale pointer.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::code::Space;
use crate::status::{Error, require};
use crate::storage::{Layout, Storage};

pub const CAPACITY: usize = 1 << 30;

const WINDOW_BITS: u32 = 33;
const FIRST_GLOBAL_WINDOW: u64 = 4;

/// The distance between shared variables, and between local ones. Their addresses fit 32 bits.
pub const VARIABLE_WINDOW: u64 = 1 << 20;
pub const MOST_VARIABLES: usize = 4096;

/// The address, within its space, of the shared or local variable with this index.
pub fn variable_address(index: usize) -> u64 {
    index as u64 * VARIABLE_WINDOW + VARIABLE_WINDOW / 4
}

/// What `cvta` adds to an address in `space`.
pub fn generic_base(space: Space) -> u64 {
    match space {
        Space::Generic | Space::Global => 0,
        Space::Shared => 1 << WINDOW_BITS,
        Space::Local => 2 << WINDOW_BITS,
        Space::Parameter => 3 << WINDOW_BITS,
        Space::Constant => 1 << 63,
    }
}

/// The space that a generic address points into. Constants count as global.
pub fn space_of(address: u64) -> Option<Space> {
    match address >> WINDOW_BITS {
        0 => None,
        1 => Some(Space::Shared),
        2 => Some(Space::Local),
        3 => Some(Space::Parameter),
        _ => Some(Space::Global),
    }
}

/// Where the allocation in the window of `address` starts: just below a multiple of 4 GiB, to expose a lost carry.
pub fn window_start(address: u64) -> u64 {
    (address >> WINDOW_BITS << WINDOW_BITS) + (1 << 32) - 256
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Host,
    Module(Space),
}

pub struct Allocation {
    pub start: u64,
    pub size: usize,
    pub owner: Owner,
    pub storage: Mutex<Storage>,
}

struct Heap {
    live: BTreeMap<u64, Arc<Allocation>>,
    next_window: u64,
    used: usize,
}

static HEAP: Mutex<Heap> = Mutex::new(Heap { live: BTreeMap::new(), next_window: FIRST_GLOBAL_WINDOW, used: 0 });

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn allocate(layout: Layout, owner: Owner) -> Result<Arc<Allocation>, Error> {
    let mut heap = lock(&HEAP);
    require(layout.size <= CAPACITY - heap.used, Error::OUT_OF_MEMORY)?;
    let start = window_start(heap.next_window << WINDOW_BITS);
    let allocation =
        Arc::new(Allocation { start, size: layout.size, owner, storage: Mutex::new(Storage::new(layout)) });
    heap.next_window += 1;
    heap.used += layout.size;
    heap.live.insert(start, allocation.clone());
    Ok(allocation)
}

pub fn free(start: u64) {
    let mut heap = lock(&HEAP);
    if let Some(allocation) = heap.live.remove(&start) {
        heap.used -= allocation.size;
    }
}

pub fn available() -> usize {
    CAPACITY - lock(&HEAP).used
}

/// The allocation in the window of `address`, or why there is none.
pub fn find(address: u64) -> Result<Arc<Allocation>, String> {
    let heap = lock(&HEAP);
    heap.live.get(&window_start(address)).cloned().ok_or_else(|| {
        if (FIRST_GLOBAL_WINDOW..heap.next_window).contains(&(address >> WINDOW_BITS)) {
            format!("use after free of {address:#x}")
        } else {
            format!("out of bounds: {address:#x} is in no allocation")
        }
    })
}
