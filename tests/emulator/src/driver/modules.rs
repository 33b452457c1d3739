//! Modules, their kernels, and launches.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use super::device::{
    BLOCKS_PER_MULTIPROCESSOR, LARGEST_BLOCK, LARGEST_GRID, MOST_THREADS, SHARED_PER_BLOCK, SHARED_PER_MULTIPROCESSOR,
};
use super::streams::require_stream;
use super::{Handle, Handles, Out, put, put_text, refuse, require_context};
use crate::code::{Kernel, Module};
use crate::report::count;
use crate::run::{self, Shape};
use crate::status::{Error, Status, require};
use crate::storage::{Layout, Storage};
use crate::{heap, load};

struct Loaded {
    module: Arc<Module>,
    kernels: Vec<(String, Handle)>,
}

#[derive(Clone)]
struct Entry {
    module: Arc<Module>,
    function: usize,
    static_shared: usize,
}

impl Entry {
    fn kernel(&self) -> &Kernel {
        self.module.functions[self.function].kernel.as_ref().expect("only kernels have handles")
    }

    fn most_threads(&self) -> u64 {
        self.kernel().most_threads.unwrap_or(u64::MAX).min(MOST_THREADS.into())
    }

    fn check(&self, shape: Shape) -> Result<(), &'static str> {
        let fits = |sizes: [u32; 3], limits: [u32; 3]| (0..3).all(|axis| (1..=limits[axis]).contains(&sizes[axis]));
        if !fits(shape.grid, LARGEST_GRID) || !fits(shape.block, LARGEST_BLOCK) {
            Err("a size is zero or too large")
        } else if shape.threads() as u64 > self.most_threads() {
            Err("the block has too many threads")
        } else if self.kernel().required_block.is_some_and(|required| required != shape.block) {
            Err("the block is not that of .reqntid")
        } else if self.static_shared + shape.shared > SHARED_PER_BLOCK as usize {
            Err("the block needs too much shared memory")
        } else {
            Ok(())
        }
    }
}

static MODULES: Handles<Loaded> = Handles::new();
static KERNELS: Handles<Entry> = Handles::new();

/// # Safety
/// `text` is null or a C string that lasts for `'a`.
unsafe fn string<'a>(text: *const c_char) -> Result<std::borrow::Cow<'a, str>, Error> {
    require(!text.is_null(), Error::INVALID_VALUE)?;
    // SAFETY: it is not null.
    Ok(unsafe { CStr::from_ptr(text) }.to_string_lossy())
}

fn register(module: Module) -> Handle {
    let (module, mut kernels) = (Arc::new(module), Vec::new());
    for (index, function) in module.functions.iter().enumerate().filter(|(_, function)| function.kernel.is_some()) {
        let entry = Entry { module: module.clone(), function: index, static_shared: module.static_shared(index) };
        kernels.push((function.name.clone(), KERNELS.add(entry)));
    }
    count(|counters| counters.module_loads += 1);
    MODULES.add(Loaded { module, kernels })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: Out<Handle>, image: *const c_char) -> Status {
    // SAFETY: the contract is the same, with no options.
    unsafe { cuModuleLoadDataEx(module, image, 0, std::ptr::null(), std::ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    module: Out<Handle>,
    image: *const c_char,
    option_count: u32,
    options: *const u32,
    values: *mut *mut u8,
) -> Status {
    const INFO_LOG: [u32; 2] = [3, 4];
    const ERROR_LOG: [u32; 2] = [5, 6];
    require_context()?;
    // SAFETY: the caller gives PTX as a C string.
    let loaded = load::module(&unsafe { string(image) }?);
    for (log, text) in [(INFO_LOG, ""), (ERROR_LOG, loaded.as_ref().err().map_or("", String::as_str))] {
        // SAFETY: both arrays have `option_count` entries, and a log's buffer has the size that its option gives.
        unsafe {
            let value = |option| (0..option_count as usize).find(|&i| *options.add(i) == option).map(|i| values.add(i));
            if let [Some(buffer), Some(size)] = log.map(value) {
                let length = put_text(*buffer, (*size).addr() as u32 as usize, text);
                *size = std::ptr::without_provenance_mut(length);
            }
        }
    }
    put(module, register(loaded.map_err(|message| refuse(Error::INVALID_PTX, &message))?))
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Status {
    MODULES.remove(module)?.kernels.iter().try_for_each(|&(_, kernel)| KERNELS.remove(kernel).map(drop))
}

fn named<T: Copy>(entries: &[(String, T)], name: &str) -> Result<T, Error> {
    entries.iter().find(|entry| entry.0 == name).map(|entry| entry.1).ok_or(Error::NOT_FOUND)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(kernel: Out<Handle>, module: Handle, name: *const c_char) -> Status {
    // SAFETY: the caller gives a C string.
    let name = unsafe { string(name) }?;
    put(kernel, MODULES.with(module, |loaded| named(&loaded.kernels, &name))??)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetGlobal_v2(
    address: Out<u64>,
    size: Out<usize>,
    module: Handle,
    name: *const c_char,
) -> Status {
    // SAFETY: the caller gives a C string.
    let name = unsafe { string(name) }?;
    let start = MODULES.with(module, |loaded| named(&loaded.module.globals, &name))??;
    let bytes = heap::find(start).or(Err(Error::INVALID_HANDLE))?.size;
    // Either may be null.
    put(address, start).or(Ok(())).and(put(size, bytes).or(Ok(())))
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncGetAttribute(value: Out<u32>, attribute: u32, kernel: Handle) -> Status {
    let entry = KERNELS.with(kernel, |entry| entry.clone())?;
    let answer = match attribute {
        0 => entry.most_threads() as usize,
        1 => entry.static_shared,
        3 => entry.module.functions[entry.function].locals.iter().map(|local| local.size).sum(),
        4 => 32,     // registers: nothing allocates them here, so ask ptxas
        5 | 6 => 75, // the virtual and the real architecture
        8 => (SHARED_PER_BLOCK as usize).saturating_sub(entry.static_shared),
        _ => 0,
    };
    put(value, answer as u32)
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out<u32>,
    kernel: Handle,
    threads: i32,
    dynamic_shared: usize,
) -> Status {
    require(threads > 0, Error::INVALID_VALUE)?;
    let shared = KERNELS.with(kernel, |entry| entry.static_shared)?.saturating_add(dynamic_shared);
    let by_threads = MOST_THREADS / (threads as u32).next_multiple_of(32);
    let by_memory = (SHARED_PER_MULTIPROCESSOR as usize / shared.max(1)) as u32;
    put(blocks, by_threads.min(by_memory).min(BLOCKS_PER_MULTIPROCESSOR))
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    blocks: Out<u32>,
    kernel: Handle,
    threads: i32,
    dynamic_shared: usize,
    _flags: u32,
) -> Status {
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, dynamic_shared)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    kernel: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared: u32,
    stream: Handle,
    arguments: *const *const u8,
    extra: *const *const u8,
) -> Status {
    require_context()?;
    require_stream(stream)?;
    require(extra.is_null(), Error::NOT_SUPPORTED)?;
    let entry = KERNELS.with(kernel, |entry| entry.clone())?;
    let name = &entry.module.functions[entry.function].name;
    let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], shared: shared as usize };
    entry.check(shape).map_err(|why| refuse(Error::INVALID_VALUE, &format!("kernel `{name}`, {shape:?}: {why}")))?;

    let places = &entry.kernel().parameters;
    require(places.is_empty() || !arguments.is_null(), Error::INVALID_VALUE)?;
    let mut parameters = Storage::new(Layout { size: places.last().map_or(0, |last| last.end), alignment: 16 });
    for (index, place) in places.iter().enumerate() {
        let bytes = parameters.overwrite(place.clone());
        // SAFETY: the caller gives a pointer to a value of the declared size for each parameter.
        unsafe { arguments.add(index).read().copy_to(bytes.as_mut_ptr(), bytes.len()) };
    }
    run::launch(&entry.module, entry.function, shape, parameters).map_err(|(error, message)| refuse(error, &message))
}
