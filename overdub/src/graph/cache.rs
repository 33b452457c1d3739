//! What operators have compiled.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use overdub_ir::Result;

/// The code that an operator has compiled for each list of argument types. It forgets all when it has grown large.
pub(super) struct Cache<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Cache(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    const LARGEST: usize = 64;

    pub fn get_or_make(&self, key: K, make: impl FnOnce(&K) -> Result<V>) -> Result<V> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = lock().get(&key) {
            return Ok(value.clone());
        }
        let (value, mut entries) = (make(&key)?, lock());
        if entries.len() >= Self::LARGEST {
            entries.clear();
        }
        Ok(entries.entry(key).or_insert(value).clone())
    }
}
