//! The settings of a compilation.

use std::fmt;
use std::str::FromStr;

use overdub_ir::{Error, ErrorKind, Math, Result};

/// The vector instructions that loops use. The choice changes no result but that of a float reduction
/// under [`Math::Fast`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Vectors {
    /// Scalar code only.
    Off,
    /// Cranelift's 128-bit vectors, on any CPU.
    Bits128,
    /// 256 bits, on x86-64 with AVX2 and FMA.
    Avx2,
    /// 512 bits, on x86-64 with AVX-512 F, DQ, BW and VL.
    Avx512,
}

impl Vectors {
    /// Every choice, narrowest first.
    pub const ALL: &[Vectors] = &[Vectors::Off, Vectors::Bits128, Vectors::Avx2, Vectors::Avx512];

    /// Whether this CPU can run it.
    pub fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        use std::arch::is_x86_feature_detected as has;
        match self {
            Vectors::Off | Vectors::Bits128 => true,
            #[cfg(target_arch = "x86_64")]
            Vectors::Avx2 => has!("avx2") && has!("fma"),
            #[cfg(target_arch = "x86_64")]
            Vectors::Avx512 => has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl"),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        }
    }

    /// The widest choice that this CPU can run.
    pub fn widest() -> Vectors {
        Vectors::ALL.iter().copied().rfind(|vectors| vectors.is_available()).unwrap_or(Vectors::Off)
    }

    fn name(self) -> &'static str {
        ["off", "128", "avx2", "avx512"][self as usize]
    }
}

/// The spelling that `OVERDUB_VECTORS` takes.
impl fmt::Display for Vectors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Vectors {
    type Err = Error;

    fn from_str(name: &str) -> Result<Vectors> {
        Vectors::ALL.iter().copied().find(|vectors| name.trim().eq_ignore_ascii_case(vectors.name())).ok_or_else(|| {
            Error::new(ErrorKind::Parse, format!("`{name}` is not a vector width"))
                .with_help("OVERDUB_VECTORS takes off, 128, avx2 or avx512")
        })
    }
}

/// How to compile. The default is [`Math::Accurate`] on the widest vectors, or on those that `OVERDUB_VECTORS` names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    pub(crate) math: Math,
    vectors: Option<Vectors>,
    pub(crate) is_strict: bool,
}

impl Options {
    /// The default options.
    pub fn new() -> Options {
        Options::default()
    }

    /// Chooses how math functions and float arithmetic are computed.
    #[must_use]
    pub fn math(self, math: Math) -> Options {
        Options { math, ..self }
    }

    /// Forces a vector width. Compiling fails if the CPU lacks it.
    #[must_use]
    pub fn vectors(self, vectors: Vectors) -> Options {
        Options { vectors: Some(vectors), ..self }
    }

    /// Whether to refuse a program that calls Rust code, at the line of the call. The message of a failure doesn't count.
    #[must_use]
    pub fn strict(self, is_strict: bool) -> Options {
        Options { is_strict, ..self }
    }

    #[doc(hidden)]
    pub fn chosen_math(self) -> Math {
        self.math
    }

    pub(crate) fn chosen_vectors(self) -> Result<Vectors> {
        let vectors = match (self.vectors, std::env::var_os("OVERDUB_VECTORS").filter(|name| !name.is_empty())) {
            (Some(vectors), _) => vectors,
            (None, Some(name)) => name.to_string_lossy().parse()?,
            (None, None) => Vectors::widest(),
        };
        if !vectors.is_available() {
            let error = Error::new(ErrorKind::Unsupported, format!("this CPU has no {vectors} vectors"));
            return Err(error.with_help(format!("its widest are {}", Vectors::widest())));
        }
        Ok(vectors)
    }
}
