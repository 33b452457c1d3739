//! A small store of compiled things, which threads share.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use overdub_ir::Result;

/// It forgets all when it has grown large. The kernels of what it held stay in the cache of lazy arrays.
pub(crate) struct Cache<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Cache(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    const LARGEST: usize = 256;

    pub fn get_or_make(&self, key: K, make: impl FnOnce(&K) -> Result<V>) -> Result<V> {
        if let Some(value) = self.get(&key) {
            return Ok(value);
        }
        make(&key).map(|value| self.keep(key, value))
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.entries().get(key).cloned()
    }

    /// Returns `value`, or the one that another thread has kept meanwhile.
    pub fn keep(&self, key: K, value: V) -> V {
        let mut entries = self.entries();
        if entries.len() >= Self::LARGEST {
            entries.clear();
        }
        entries.entry(key).or_insert(value).clone()
    }
}

impl<K, V> Cache<K, V> {
    pub fn entries(&self) -> MutexGuard<'_, HashMap<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
