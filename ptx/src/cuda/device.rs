//! A GPU with one of its streams, its loaded modules and its spare memory.

use std::ffi::{CStr, CString, c_void};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute, CUjit_option, CUresult};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError, result};
use overdub_ir::{Error, ErrorKind, Fault, Result};

use crate::Ptx;

/// The modules that stay loaded when nothing holds them.
const MODULES: usize = 512;
const SPARE_BLOCKS: usize = 8;
/// The handle of the stream that is another one on each thread.
const PER_THREAD_STREAM: usize = 2;

/// Bytes on a device.
pub type Memory = CudaSlice<u8>;

/// A GPU, and the stream that work goes to. It is cheap to clone, and threads can share it.
///
/// Kernels that can't fail are only queued. Whatever reads their results waits for them.
#[derive(Clone)]
pub struct Device {
    pub(super) stream: Arc<CudaStream>,
    pub(super) multiprocessors: u64,
    pub(super) heap_bytes: u64,
    pub(super) log_words: u64,
    /// From the least recently used. All streams of a context share them.
    modules: Arc<Mutex<Vec<Arc<Loaded>>>>,
    /// Only this stream has used it, so later work needs no wait.
    spare: Arc<Mutex<Vec<Memory>>>,
    _drain: Arc<Drain>,
}

/// Waits for a stream before it goes. cudarc stops ordering work when only the default stream is left.
struct Drain(Arc<CudaStream>);

impl Drop for Drain {
    fn drop(&mut self) {
        if !self.0.cu_stream().is_null() {
            self.0.context().record_err(self.0.synchronize());
        }
    }
}

/// PTX that the driver has compiled.
pub struct Loaded {
    text: Arc<str>,
    module: sys::CUmodule,
    context: Arc<CudaContext>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Loaded {}
// SAFETY: the same.
unsafe impl Sync for Loaded {}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn driver_error(cause: DriverError) -> Error {
    match cause.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::from(Fault::OutOfMemory).with_help("the GPU's memory is full"),
        CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_INVALID_DEVICE => {
            Error::new(ErrorKind::Unsupported, "the CUDA driver has no such GPU")
                .with_help("`nvidia-smi` lists the GPUs")
        }
        code => {
            let text = cause.error_string().map_or("no description".into(), CStr::to_string_lossy);
            Error::new(ErrorKind::Io, format!("the CUDA driver failed: {text} ({code:?})"))
        }
    }
}

/// cudarc panics if it can't find the driver.
fn has_driver() -> bool {
    let names: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };
    // SAFETY: cudarc is about to load the same library. It is never unloaded, which the driver would not survive.
    names.iter().any(|&name| unsafe { libloading::Library::new(name) }.map(std::mem::forget).is_ok())
}

impl Device {
    /// The GPU of this number, with its primary context and default stream.
    ///
    /// # Errors
    /// There is no NVIDIA driver, or no such GPU.
    pub fn new(ordinal: usize) -> Result<Device> {
        if !has_driver() {
            let error = Error::new(ErrorKind::Unsupported, "there is no CUDA driver on this machine");
            return Err(error.with_help("install NVIDIA's driver, or run on the CPU; `ptx` needs no driver"));
        }
        if i32::try_from(ordinal).is_err() {
            return Err(driver_error(DriverError(CUresult::CUDA_ERROR_INVALID_DEVICE)));
        }
        Device::from_stream(CudaContext::new(ordinal).map_err(driver_error)?.default_stream())
    }

    /// A device that works in a stream of your own, and so in its context.
    pub fn from_stream(stream: Arc<CudaStream>) -> Result<Device> {
        let count = stream.context().attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
        let (multiprocessors, (modules, spare)) = (count.map_err(driver_error)?.max(1) as u64, Default::default());
        let drain = Arc::new(Drain(stream.clone()));
        Ok(Device { stream, multiprocessors, heap_bytes: 256 << 20, log_words: 1 << 20, modules, spare, _drain: drain })
    }

    /// The same GPU with a new stream, whose work can overlap this one's. Arrays may pass between the two.
    pub fn new_stream(&self) -> Result<Device> {
        let stream = self.stream.context().new_stream().map_err(driver_error)?;
        Ok(Device { _drain: Arc::new(Drain(stream.clone())), stream, spare: Arc::default(), ..self.clone() })
    }

    /// Sets the memory for `Vec`s that kernels make or grow, and for their recursion. The default is 256 MiB for each.
    #[must_use]
    pub fn heap_bytes(self, bytes: usize) -> Device {
        Device { heap_bytes: bytes as u64, ..self }
    }

    /// Sets the room for the sliced IO of one kernel. A print takes a word, and one for each scalar. The default is 2^20.
    #[must_use]
    pub fn log_words(self, words: usize) -> Device {
        Device { log_words: words as u64, ..self }
    }

    /// cudarc's stream.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// The name that the driver gives the GPU.
    pub fn name(&self) -> Result<String> {
        self.stream.context().name().map_err(driver_error)
    }

    /// Waits for all work in the stream.
    pub fn synchronize(&self) -> Result<()> {
        self.stream.synchronize().map_err(driver_error)
    }

    pub(super) fn bind(&self) -> Result<()> {
        self.stream.context().bind_to_thread().map_err(driver_error)
    }

    /// New memory, which holds anything.
    #[doc(hidden)]
    pub fn allocate(&self, bytes: u64) -> Result<Memory> {
        let bytes = usize::try_from(bytes.max(1)).map_err(|_| Fault::OutOfMemory)?;
        // SAFETY: any bits are a `u8`.
        let attempt = || unsafe { self.stream.alloc::<u8>(bytes) };
        let memory = attempt().or_else(|_| {
            lock(&self.spare).clear();
            attempt()
        });
        memory.map_err(driver_error)
    }

    pub(super) fn scratch(&self, bytes: u64) -> Result<Memory> {
        let fits = |block: &Memory| (bytes..=bytes.saturating_mul(2)).contains(&(block.len() as u64));
        let mut spare = lock(&self.spare);
        let kept = spare.iter().rposition(fits).map(|place| spare.remove(place));
        drop(spare);
        kept.map_or_else(|| self.allocate(bytes), Ok)
    }

    pub(super) fn recycle(&self, blocks: Vec<Memory>) {
        if self.stream.cu_stream().addr() != PER_THREAD_STREAM {
            let mut spare = lock(&self.spare);
            spare.extend(blocks);
            let excess = spare.len().saturating_sub(SPARE_BLOCKS);
            spare.drain(..excess);
        }
    }

    /// Has the driver compile `ptx`, unless it did so lately.
    #[doc(hidden)]
    pub fn load(&self, ptx: &Ptx) -> Result<Arc<Loaded>> {
        let is_it = |loaded: &Arc<Loaded>| Arc::ptr_eq(&loaded.text, &ptx.text) || loaded.text == ptx.text;
        let mut modules = lock(&self.modules);
        let known = modules.iter().rposition(is_it).map(|place| modules.remove(place));
        let loaded = known.map_or_else(|| self.compile(ptx).map(Arc::new), Ok)?;
        modules.push(loaded.clone());
        let excess = modules.len().saturating_sub(MODULES);
        modules.drain(..excess);
        Ok(loaded)
    }

    fn compile(&self, ptx: &Ptx) -> Result<Loaded> {
        self.bind()?;
        let (text, mut log) = (CString::new(&*ptx.text).expect("PTX is printable ASCII"), [0_u8; 4096]);
        let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast::<c_void>(), std::ptr::without_provenance_mut(log.len() - 1)];
        let mut module = std::ptr::null_mut();
        // SAFETY: the text ends in a zero, and each option has its value.
        let outcome = unsafe {
            sys::cuModuleLoadDataEx(&mut module, text.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
        };
        outcome.result().map_err(|cause| match CStr::from_bytes_until_nul(&log) {
            Ok(log) if !log.is_empty() => driver_error(cause).with_help(log.to_string_lossy()),
            _ => driver_error(cause),
        })?;
        Ok(Loaded { text: ptx.text.clone(), module, context: self.stream.context().clone() })
    }
}

impl Loaded {
    pub(super) fn function(&self, name: &str) -> Result<sys::CUfunction> {
        let name = CString::new(name).expect("a kernel's name is letters and digits");
        // SAFETY: the module is loaded for as long as `self` lives.
        unsafe { result::module::get_function(self.module, name) }.map_err(driver_error)
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // Its kernels may still be queued on any stream.
        if self.context.synchronize().is_ok() {
            // SAFETY: nothing else has the module, and none of its kernels runs.
            self.context.record_err(unsafe { result::module::unload(self.module) });
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.stream.context().ordinal())
    }
}
