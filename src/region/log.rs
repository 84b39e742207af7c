//! The log of marks: shared memory that a recorder makes, and that all its target's threads write to.
//!
//! `pmcprof/region.h` is compiled into programs and has the same layout and steps, so neither may ever change.
//!
//! A writer takes a ticket from `head`, and waits until that is less than [`ENTRIES`] ahead of `tail`. It moves the
//! ticket's entry from `FREE` to `WRITING`, fills it, and makes it `READY`. The reader never waits for a writer: it
//! comes back to an entry that is `WRITING`, and moves one that is still `FREE` on to its next lap, so that the late
//! writer takes a new ticket.

use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::system;

pub const MAGIC: u32 = 0x5243_4d50;
/// A little more than the log takes. Programs know a log in the list of shared memory by this size.
pub const SEGMENT_BYTES: usize = 4_200_403;
pub const ENTRIES: u32 = 16_384;
pub const LONGEST_NAME: usize = 238;

/// The low two bits of an entry's state. The rest is [`lap`].
pub mod phase {
    pub const FREE: u32 = 0;
    pub const WRITING: u32 = 1;
    pub const READY: u32 = 2;
    /// Ready, and the writer sleeps until the entry is free.
    pub const AWAITED: u32 = 3;
    pub const MASK: u32 = 3;
}

pub mod kind {
    pub const END: u8 = 0;
    pub const BEGIN: u8 = 1;
    pub const BEGIN_CLIPPED: u8 = 2;
    /// Added to any of those in a thread's first mark from a program or a library.
    pub const FIRST: u8 = 4;
}

pub fn lap(ticket: u32) -> u32 {
    (ticket / ENTRIES) << 2
}

#[repr(C)]
pub struct Entry {
    pub state: AtomicU32,
    pub tid: AtomicU32,
    /// By the monotonic clock, as samples are.
    pub time: AtomicU64,
    pub kind: AtomicU8,
    pub length: AtomicU8,
    pub name: [AtomicU8; LONGEST_NAME],
}

#[repr(C)]
pub struct Log {
    pub magic: AtomicU32,
    /// What a [`Switch`] holds to name this log: its segment's id, plus one.
    pub offer: AtomicI32,
    /// Thread ids mean something only in the recorder's own.
    pub pid_namespace: AtomicU32,
    pub is_closed: AtomicU32,
    /// A writer closed it, since the reader didn't answer.
    pub was_abandoned: AtomicU32,
    pub awaits_all: AtomicU32,
    /// These processes and their descendants are being watched.
    pub roots: [AtomicU32; 506],
    /// The names of the regions whose marks are awaited. A zero ends each, and another the list.
    pub awaited: [AtomicU8; 1792],
    pub head: AtomicU32,
    padding: [AtomicU32; 31],
    pub tail: AtomicU32,
    /// Writers add to it, and wake the reader who waits on it.
    pub bell: AtomicU32,
    more_padding: [AtomicU32; 30],
    pub entries: [Entry; ENTRIES as usize],
}

const _: () = assert!(std::mem::offset_of!(Log, entries) == 4096 && size_of::<Entry>() == 256);
const _: () = assert!(size_of::<Log>() <= SEGMENT_BYTES);

/// The word that each mark tests. A recorder that attaches finds it by its section, and writes its offer there.
#[repr(C)]
pub struct Switch {
    pub magic: u32,
    pub offer: AtomicI32,
}

impl Switch {
    pub const SECTION: &str = "pmcprof_switch";
    pub const IDLE: i32 = 0;
    /// The process hasn't looked for a recorder yet.
    pub const UNKNOWN: i32 = -1;
}

impl Log {
    pub fn entry(&self, ticket: u32) -> &Entry {
        &self.entries[(ticket % ENTRIES) as usize]
    }

    pub fn is_open(&self) -> bool {
        self.is_closed.load(SeqCst) == 0
    }

    pub fn ring(&self) {
        self.bell.fetch_add(1, SeqCst);
        system::wake(&self.bell);
    }

    /// Says whether the reader changed the word. One that has been killed is given up after five seconds.
    pub fn wait_while(&self, word: &AtomicU32, value: u32) -> bool {
        let mut milliseconds = 0;
        self.ring();
        while word.load(SeqCst) == value && self.is_open() {
            if milliseconds >= 5000 {
                self.was_abandoned.store(1, SeqCst);
                self.is_closed.store(1, SeqCst);
            } else {
                // No clock is read, so time in which the whole job was suspended doesn't count.
                milliseconds += if system::times_out(word, value, Duration::from_millis(100)) { 100 } else { 1 };
            }
        }
        self.is_open()
    }
}
