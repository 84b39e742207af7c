//! The hash tables in which threads count their calls.
//!
//! A slot is a key and a count. A key is a return address, shifted left, and the id of a counter. The tables of one
//! program and its forks are parts of one file in memory, which pmcprof holds open, so they outlive the program.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, PoisonError};

use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{Whence, lseek};
use rustc_hash::FxHashMap;

use crate::sampler::stream::Caller;

pub const ID_BITS: u32 = 64 - Caller::KEPT_BITS;
pub const SLOT_BITS: u32 = 19;
pub const SLOT_BYTES: u32 = 16;
/// The slot after the last counts the calls that found no place.
pub const OVERFLOW_OFFSET: u32 = SLOT_BYTES << SLOT_BITS;
/// A whole number of pages, of any size.
pub const TABLE_BYTES: u64 = OVERFLOW_OFFSET as u64 + (64 << 10);
pub const MOST_TRIES: u8 = 64;
/// A computed tail call adds its target, times this, to the return address.
pub const TARGET_FACTOR: u32 = 0x2545_f491;

/// Counts by their keys.
pub type Counts = FxHashMap<Key, u64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub id: u32,
    pub address: u64,
}

impl Key {
    pub fn new(id: u32, address: u64) -> Self {
        Self { id, address: address << ID_BITS >> ID_BITS }
    }
}

/// How many slots a counter's first try is from that of its return address. The few values keep a table's pages few.
pub fn salt(id: u32) -> u32 {
    (1 << (SLOT_BITS - 1)) + (id.wrapping_mul(TARGET_FACTOR) >> 24)
}

/// The next try is at five times the slot, plus this. It is odd, so no slot is tried twice.
pub fn step(id: u32) -> u32 {
    id.wrapping_mul(TARGET_FACTOR) >> (32 - SLOT_BITS) | 1
}

pub struct TableFile {
    file: File,
    /// Where the program has it.
    pub addresses: Range<u64>,
    /// How many tables the file has, and the offsets of those that no thread uses.
    stock: Mutex<(u64, Vec<u64>)>,
}

impl TableFile {
    pub fn new(file: File, addresses: Range<u64>) -> Self {
        Self { file, addresses, stock: Mutex::default() }
    }

    /// The address of an empty table.
    pub fn take(&self) -> io::Result<u64> {
        let (count, free) = &mut *self.stock.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(address) = free.pop() {
            return Ok(address);
        }
        let bytes = (*count + 1) * TABLE_BYTES;
        if bytes > self.addresses.end - self.addresses.start {
            return Err(io::Error::other(format!("there is room for the counts of {count} threads at once")));
        } else if bytes > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
            return Err(io::Error::other("`ulimit -f` leaves no room for the counts"));
        }
        self.file.set_len(bytes)?;
        *count += 1;
        Ok(self.addresses.start + bytes - TABLE_BYTES)
    }

    pub fn give_back(&self, table: u64) {
        let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        if fallocate(&self.file, flags, (table - self.addresses.start) as i64, TABLE_BYTES as i64).is_ok() {
            self.stock.lock().unwrap_or_else(PoisonError::into_inner).1.push(table);
        }
    }

    /// Also gives how many calls found no place. Only pages that were written are read.
    pub fn read(&self, table: u64) -> io::Result<(Counts, u64)> {
        let start = table - self.addresses.start;
        let (mut counts, mut overflow, mut bytes) = (Counts::default(), 0, Vec::new());
        let seek = |from: u64, to| Some(lseek(&self.file, from as i64, to).ok()?.cast_unsigned());
        let (mut at, end) = (start, start + TABLE_BYTES);
        while let Some(from) = seek(at, Whence::SeekData).filter(|&from| from < end) {
            at = seek(from, Whence::SeekHole).map_or(end, |hole| hole.min(end));
            bytes.resize((at - from) as usize, 0);
            self.file.read_exact_at(&mut bytes, from)?;
            for (slot, offset) in bytes.as_chunks().0.iter().zip((from - start..).step_by(SLOT_BYTES as usize)) {
                let slot = u128::from_le_bytes(*slot);
                let (key, count) = (slot as u64, (slot >> 64) as u64);
                if offset == u64::from(OVERFLOW_OFFSET) {
                    overflow = count;
                } else if count != 0 {
                    *counts.entry(Key::new(key as u32 & ((1 << ID_BITS) - 1), key >> ID_BITS)).or_default() += count;
                }
            }
        }
        Ok((counts, overflow))
    }
}
