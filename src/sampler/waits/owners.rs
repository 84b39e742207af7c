//! Reads who owns a lock for as long as threads wait for it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::host;
use crate::sampler::stream::{Body, LockSign, Record, Task, now};

/// With more locks than this, they take turns.
const MOST_READS_AT_ONCE: usize = 8;

/// A process, and the address of a futex in it.
type Key = (u32, u64);

struct Lock {
    waiters: usize,
    /// A thread through which its memory can be read.
    reader: u32,
    /// The last reading, and its time.
    last: Option<([u32; 3], u64)>,
}

#[derive(Default)]
pub struct Owners {
    waiters: FxHashMap<u32, Key>,
    locks: FxHashMap<Key, Lock>,
    /// Each lock once, the next to be read first.
    turns: VecDeque<Key>,
    /// Those that have a new waiter, whose wait may be over before their turn.
    urgent: Vec<Key>,
}

impl Owners {
    pub fn add(&mut self, Task { pid, tid }: Task, address: u64) {
        self.remove(tid);
        let key = (pid, address);
        let lock = self.locks.entry(key).or_insert_with(|| {
            self.turns.push_back(key);
            Lock { waiters: 0, reader: tid, last: None }
        });
        (lock.waiters, lock.reader) = (lock.waiters + 1, tid);
        self.waiters.insert(tid, key);
        self.urgent.push(key);
    }

    pub fn remove(&mut self, tid: u32) {
        if let Some(lock) = self.waiters.remove(&tid).and_then(|key| self.locks.get_mut(&key)) {
            lock.waiters -= 1;
        }
    }

    /// Reports each change, and what a new waiter finds.
    pub fn read(&mut self, records: &mut Vec<Record>) {
        if !self.urgent.is_empty() {
            return std::mem::take(&mut self.urgent).into_iter().for_each(|key| records.extend(self.sign(key, true)));
        }
        for _ in 0..self.turns.len().min(MOST_READS_AT_ONCE) {
            let Some(key) = self.turns.pop_front() else { return };
            if self.locks.get(&key).is_some_and(|lock| lock.waiters > 0) {
                records.extend(self.sign(key, false));
                self.turns.push_back(key);
            } else {
                self.locks.remove(&key);
            }
        }
    }

    fn sign(&mut self, (pid, address): Key, is_wanted_anyway: bool) -> Option<Record> {
        let lock = self.locks.get_mut(&(pid, address))?;
        let read = |tid| <[u8; 12]>::try_from(host::read_memory(tid, address.wrapping_add(8), 12)).ok();
        let (bytes, time) = (read(lock.reader).or_else(|| read(pid))?, now());
        let words = std::array::from_fn(|index| u32::from_ne_bytes(bytes.as_chunks().0[index]));
        let changed = lock.last.replace((words, time)).filter(|(old, _)| *old != words);
        let age = changed.map_or(0, |(_, then)| (time - then) / 2);
        let body = Body::Lock { pid, address, sign: LockSign::Words { words, age } };
        (changed.is_some() || is_wanted_anyway).then_some(Record { time, body })
    }
}
