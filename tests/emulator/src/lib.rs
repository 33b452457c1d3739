//! A stand-in for the CUDA driver that interprets PTX text, for tests. It is not a GPU, and says nothing about speed.
//!
//! After [`install`], cudarc finds one device named "PTX emulator". Every call finishes before it returns. A launch
//! that does something undefined prints the kernel, PTX line and thread, and returns an error; later launches work.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `PTX_EMULATOR_DEVICES` | With `0`, there is no device. |
//! | `PTX_EMULATOR_SEED` | Changes the orders in which blocks, warps and lanes run. |
//! | `PTX_EMULATOR_BUDGET` | How many instructions the warps of one launch may issue. The default is 100 million. |

mod code;
mod driver;
mod heap;
mod load;
mod report;
mod run;
mod status;
mod storage;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::sync::OnceLock;

pub use report::Counters;

/// Makes cudarc use the emulator in this process. Call it before anything loads the driver; further calls do nothing.
///
/// # Panics
/// If `libptx_emulator.so` is not where Cargo puts it, or if the process has loaded a real driver. It needs Linux.
pub fn install() {
    library();
}

/// What the calling thread has asked of the emulator so far. Calls [`install`].
pub fn counters() -> Counters {
    (library().counters)()
}

/// The message of the calling thread's latest refused module, failed launch or bad copy. Calls [`install`].
pub fn last_fault() -> String {
    // SAFETY: the library returns a C string that lasts until this thread's next fault.
    unsafe { CStr::from_ptr((library().last_fault)()) }.to_string_lossy().into_owned()
}

/// The copy of this crate that a test links has state of its own, so it must ask the copy that cudarc calls.
struct Library {
    counters: extern "C" fn() -> Counters,
    last_fault: extern "C" fn() -> *const c_char,
}

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

fn library() -> &'static Library {
    const RTLD_NOW: c_int = 2;
    const NAME: &str = "libptx_emulator.so";
    static LIBRARY: OnceLock<Library> = OnceLock::new();
    LIBRARY.get_or_init(|| {
        let program = std::env::current_exe().expect("the program has a path");
        // A test is in `deps` itself, a binary above it, and an example beside it. A doctest has only cargo's search path.
        let (near, searched) = (program.ancestors().skip(1).take(2), std::env::var_os("LD_LIBRARY_PATH"));
        let folders = near.map(Path::to_path_buf).chain(searched.iter().flat_map(std::env::split_paths));
        let mut places = folders.flat_map(|at| [at.join("deps").join(NAME), at.join(NAME)]);
        let path = places.find(|path| path.is_file()).unwrap_or_else(|| panic!("no {NAME} near {}", program.display()));
        let name = CString::new(path.as_os_str().as_encoded_bytes()).expect("a path has no NUL");
        // SAFETY: the names are C strings, and the library is this crate, whose `report` module gives these signatures.
        unsafe {
            let library = dlopen(name.as_ptr(), RTLD_NOW);
            assert!(!library.is_null(), "could not load {}", path.display());
            assert_eq!(dlopen(c"libcuda.so".as_ptr(), RTLD_NOW), library, "a CUDA driver was loaded first");
            let symbol = |name: &CStr| {
                let address = dlsym(library, name.as_ptr());
                assert!(!address.is_null(), "{} lacks {name:?}", path.display());
                address
            };
            Library {
                counters: std::mem::transmute_copy(&symbol(c"ptx_emulator_counters")),
                last_fault: std::mem::transmute_copy(&symbol(c"ptx_emulator_last_fault")),
            }
        }
    })
}
