//! Finds entries that each belong to an owner, such as a node's children or a stack's tallies.
//!
//! Most owners have one entry, and that is found by the owner's number. In a large profile this causes far fewer cache
//! misses than hashing, which is left for the other entries.

use std::hash::Hash;

use rustc_hash::FxHashMap;

const NONE: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub struct EntryIndex<K> {
    firsts: Vec<u32>,
    others: FxHashMap<K, u32>,
}

impl<K> Default for EntryIndex<K> {
    fn default() -> Self {
        Self { firsts: Vec::new(), others: FxHashMap::default() }
    }
}

impl<K: Eq + Hash> EntryIndex<K> {
    /// The number of the entry with this key. `is_it` tells whether one of the owner's entries has the key.
    pub fn find(&self, owner: usize, key: &K, is_it: impl Fn(usize) -> bool) -> Option<usize> {
        let first = *self.firsts.get(owner).filter(|&&first| first != NONE)? as usize;
        if is_it(first) { Some(first) } else { self.others.get(key).map(|&other| other as usize) }
    }

    /// For a key that it doesn't have.
    pub fn add(&mut self, owner: usize, key: K, entry: usize) {
        if self.firsts.len() <= owner {
            self.firsts.resize(owner + 1, NONE);
        }
        match &mut self.firsts[owner] {
            first @ &mut NONE => *first = entry as u32,
            _ => _ = self.others.insert(key, entry as u32),
        }
    }
}
