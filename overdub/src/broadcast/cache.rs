//! The compiled loops of the broadcasts that were used last.

use std::sync::{Mutex, PoisonError};

use overdub_ir::Result;
use overdub_jit::Options;

use super::chain::Shape;
use crate::{Jit, Program, Sliced, Untyped};

const CAPACITY: usize = 256;

/// Entries from the least to the most recently used.
struct Cache<T>(Mutex<Vec<(Shape, Options, T)>>);

impl<T: Clone> Cache<T> {
    fn get(&self, shape: Shape, options: Options, compile: impl FnOnce(&Shape) -> Result<T>) -> Result<T> {
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        {
            let mut entries = entries();
            if let Some(place) = entries.iter().rposition(|entry| entry.0 == shape && entry.1 == options) {
                let compiled = entries[place].2.clone();
                entries[place..].rotate_left(1);
                return Ok(compiled);
            }
        }
        // Other threads go on meanwhile. At worst two of them compile the same loop.
        let compiled = compile(&shape)?;
        let mut entries = entries();
        if entries.len() == CAPACITY {
            entries.remove(0);
        }
        entries.push((shape, options, compiled.clone()));
        Ok(compiled)
    }
}

pub(super) fn plain(shape: Shape, options: Options) -> Result<Jit> {
    static CACHE: Cache<Jit> = Cache(Mutex::new(Vec::new()));
    CACHE.get(shape, options, |shape| Program::new(shape.module()?)?.jit_with(options))
}

pub(super) fn sliced(shape: Shape, options: Options) -> Result<Sliced<Untyped>> {
    static CACHE: Cache<Sliced<Untyped>> = Cache(Mutex::new(Vec::new()));
    CACHE.get(shape, options, |shape| Program::new(shape.module()?)?.slice_io_with(options))
}
