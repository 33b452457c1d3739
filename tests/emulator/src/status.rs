//! The driver's error codes.

use std::ffi::CStr;
use std::num::NonZeroU32;

#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Error(NonZeroU32);

/// Has the ABI of `CUresult`: `Ok` is zero.
pub type Status = Result<(), Error>;

macro_rules! errors {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        impl Error {
            $(pub const $name: Error = Error(NonZeroU32::new($code).unwrap());)*
        }

        /// The name and the description of a code.
        pub fn describe(code: u32) -> Result<(&'static CStr, &'static CStr), Error> {
            let (name, text) = match code {
                0 => ("CUDA_SUCCESS\0", c"no error"),
                $($code => (concat!("CUDA_ERROR_", stringify!($name), "\0"), $text),)*
                _ => return Err(Error::INVALID_VALUE),
            };
            Ok((CStr::from_bytes_with_nul(name.as_bytes()).expect("it ends in its only NUL"), text))
        }
    };
}

errors! {
    INVALID_VALUE = 1, c"invalid argument";
    OUT_OF_MEMORY = 2, c"out of memory";
    NOT_INITIALIZED = 3, c"initialization error";
    NO_DEVICE = 100, c"no CUDA-capable device is detected";
    INVALID_DEVICE = 101, c"invalid device ordinal";
    INVALID_CONTEXT = 201, c"invalid device context";
    INVALID_PTX = 218, c"a PTX JIT compilation failed";
    INVALID_HANDLE = 400, c"invalid resource handle";
    NOT_FOUND = 500, c"named symbol not found";
    ILLEGAL_ADDRESS = 700, c"an illegal memory access was encountered";
    LAUNCH_TIMEOUT = 702, c"the launch timed out and was terminated";
    MISALIGNED_ADDRESS = 716, c"misaligned address";
    LAUNCH_FAILED = 719, c"unspecified launch failure";
    NOT_SUPPORTED = 801, c"operation not supported";
}

pub fn require(condition: bool, error: Error) -> Status {
    if condition { Ok(()) } else { Err(error) }
}
