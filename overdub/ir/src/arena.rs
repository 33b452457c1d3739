//! A `Vec` that only its own kind of id can index.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

pub(crate) trait Id: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Arena<K, V>(Vec<V>, PhantomData<K>);

impl<K: Id, V> Arena<K, V> {
    pub fn new() -> Self {
        Arena(Vec::new(), PhantomData)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn next_key(&self) -> K {
        K::new(self.0.len())
    }

    pub fn push(&mut self, item: V) -> K {
        let id = self.next_key();
        self.0.push(item);
        id
    }

    pub fn get(&self, id: K) -> Option<&V> {
        self.0.get(id.index())
    }

    pub fn get_mut(&mut self, id: K) -> Option<&mut V> {
        self.0.get_mut(id.index())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (K, &V)> + DoubleEndedIterator {
        self.0.iter().enumerate().map(|(index, item)| (K::new(index), item))
    }
}

impl<K, V> FromIterator<V> for Arena<K, V> {
    fn from_iter<I: IntoIterator<Item = V>>(items: I) -> Self {
        Arena(items.into_iter().collect(), PhantomData)
    }
}

impl<K: Id, V> Index<K> for Arena<K, V> {
    type Output = V;

    fn index(&self, id: K) -> &V {
        &self.0[id.index()]
    }
}

impl<K: Id, V> IndexMut<K> for Arena<K, V> {
    fn index_mut(&mut self, id: K) -> &mut V {
        &mut self.0[id.index()]
    }
}
