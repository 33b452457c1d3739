//! Two bounded caches: the process's kernels by structure, and each thread's plans by structure and shapes.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::rc::Rc;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use overdub_arrays::Kernel;
use overdub_ir::Result;
use overdub_jit::{Executable, Options};

use super::Prepared;
use super::walk::Key;
use crate::{Program, Sliced, Untyped};

const KERNELS: usize = 512;
const PLANS: usize = 256;
/// Plans are as large as their keys, roughly.
const KEY_WORDS: usize = 1 << 18;

#[derive(Clone)]
pub enum Code {
    Plain(Arc<Executable>),
    Sliced(Sliced<Untyped>),
}

#[derive(Default)]
struct Kernels {
    /// Each with the time of its last use.
    entries: HashMap<(Kernel, Options, bool), (Code, u64)>,
    now: u64,
}

pub fn compiled(kernel: &Kernel, options: Options, defers_io: bool) -> Result<Code> {
    static CACHE: LazyLock<Mutex<Kernels>> = LazyLock::new(Mutex::default);
    let lock = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (kernel.clone(), options, defers_io && kernel.has_effects());
    if let Some(code) = lock().get(&key) {
        return Ok(code);
    }
    // Other threads go on meanwhile. At worst two of them compile the same kernel.
    let code = match key.2 {
        true => Code::Sliced(Program::new(kernel.module())?.slice_io_with(options)?),
        false => Code::Plain(Arc::new(crate::handle::compile(&kernel.module(), &Default::default(), options)?)),
    };
    let Kernels { entries, now } = &mut *lock();
    if entries.len() >= KERNELS {
        let oldest = entries.values().map(|entry| entry.1).min();
        entries.retain(|_, entry| Some(entry.1) != oldest);
    }
    *now += 1;
    Ok(entries.entry(key).or_insert((code, *now)).0.clone())
}

impl Kernels {
    fn get(&mut self, key: &(Kernel, Options, bool)) -> Option<Code> {
        self.now += 1;
        let (code, last_use) = self.entries.get_mut(key)?;
        *last_use = self.now;
        Some(code.clone())
    }
}

/// For keys that are hashes already.
#[derive(Default)]
struct Unchanged(u64);

impl Hasher for Unchanged {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.try_into().map_or(0, u64::from_ne_bytes);
    }
}

/// It starts afresh when it is full, since planning again takes microseconds.
pub struct Plans<P = Prepared> {
    entries: HashMap<u64, Entry<P>, BuildHasherDefault<Unchanged>>,
    words: usize,
}

type Entry<P> = (Box<[u64]>, Rc<P>);

impl<P> Default for Plans<P> {
    fn default() -> Self {
        Plans { entries: HashMap::default(), words: 0 }
    }
}

impl<P> Plans<P> {
    #[inline]
    pub fn get(&self, key: &Key) -> Option<Rc<P>> {
        self.entries.get(&key.finish()).filter(|entry| *entry.0 == *key.words).map(|entry| entry.1.clone())
    }

    pub fn insert(&mut self, key: &Key, prepared: Rc<P>) {
        if self.entries.len() >= PLANS || self.words >= KEY_WORDS {
            *self = Plans::default();
        }
        self.words += key.words.len();
        self.entries.insert(key.finish(), (key.words[..].into(), prepared));
    }
}
