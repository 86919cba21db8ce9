//! Keeps each distinct value once.

use indexmap::{Equivalent, IndexSet};
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Index;

/// Stands for a value of one pool.
#[derive(Debug)]
pub struct Id<T>(u32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    /// Its place in its pool, and in any table with the same order.
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// For one who keeps the values otherwise than in a pool.
    pub fn at(index: usize) -> Self {
        Self(index as u32, PhantomData)
    }
}

// Derived, these would ask the same of `T`.
impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Id<T> {}

impl<T> Hash for Id<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

/// Distinct values, in the order in which they came.
#[derive(Debug)]
pub struct Pool<T>(IndexSet<T, foldhash::fast::RandomState>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Hash + Eq> Pool<T> {
    /// Gives the id that the value has, or gets now.
    pub fn add(&mut self, value: T) -> Id<T> {
        Id::at(self.0.insert_full(value).0)
    }

    /// The same, with a copy only of what is new.
    pub fn add_copy<'a, Q: Hash + Equivalent<T> + ?Sized>(&mut self, value: &'a Q) -> Id<T>
    where
        T: From<&'a Q>,
    {
        self.0.get_index_of(value).map_or_else(|| self.add(value.into()), Id::at)
    }

    /// By their ids.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.0.iter()
    }

    /// By their ids.
    pub fn into_vec(self) -> Vec<T> {
        self.0.into_iter().collect()
    }

    /// By id: each value's place when all are ordered by a key.
    pub(super) fn ranks_by<K: Ord>(&self, key: impl Fn(&T) -> K) -> Vec<u32> {
        let mut order: Vec<usize> = (0..self.0.len()).collect();
        order.sort_by_cached_key(|index| key(&self.0[*index]));
        let mut ranks = vec![0; order.len()];
        for (rank, index) in (0..).zip(order) {
            ranks[index] = rank;
        }
        ranks
    }
}

impl<T> Index<Id<T>> for Pool<T> {
    type Output = T;

    fn index(&self, id: Id<T>) -> &T {
        &self.0[id.index()]
    }
}
