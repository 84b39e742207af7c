//! What is asked of a CPU's patching code, and what it gives back. Addresses are as linked.

use super::code::Destination;
use crate::sampler::stream::Origin;

pub struct Goal {
    /// The indices of the extents whose calls are to be counted.
    pub functions: Vec<usize>,
    pub tail_calls: TailCalls,
}

/// Which tail calls get a counter, so that their true callers are known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TailCalls {
    None,
    WithinModule,
    All,
}

impl TailCalls {
    pub fn include(self, destination: &Destination) -> bool {
        self == Self::All || self == Self::WithinModule && !matches!(destination, Destination::Import(_))
    }
}

/// A place where control is counted, for each return address that it passes with.
#[derive(Clone, Debug)]
pub enum Counter {
    /// The start of this extent.
    Entry(usize),
    /// The jump that ends at `end`, in the extent `from`.
    Tail { from: usize, end: u64, to: Destination },
}

pub struct Patch {
    /// The first eight bytes are left for the address of the process's directory of tables.
    pub stubs: Vec<u8>,
    pub edits: Vec<(u64, Vec<u8>)>,
    pub origins: Vec<Origin>,
}

/// Added code that knows, for each of its instructions, what that stands for.
pub struct AddedCode {
    start: u64,
    pub bytes: Vec<u8>,
    pub origins: Vec<Origin>,
    /// What the next instructions stand for.
    pub original: u64,
    pub pushed: u16,
    pub is_counting: bool,
}

impl AddedCode {
    pub fn at(start: u64) -> Self {
        Self { start, bytes: Vec::new(), origins: Vec::new(), original: 0, pushed: 0, is_counting: false }
    }

    pub fn here(&self) -> u64 {
        self.start.wrapping_add(self.bytes.len() as u64)
    }

    /// Appends whole instructions, or the next bytes of one.
    pub fn add(&mut self, bytes: &[u8]) {
        let (start, Self { original, pushed, is_counting, .. }) = (self.here(), &*self);
        let new = Origin { start, original: *original, bytes: 0, pushed: *pushed, is_counting: *is_counting };
        let continues = |last: &Origin| last.start.wrapping_add(last.bytes.into()) == start;
        match self.origins.last_mut() {
            Some(last) if continues(last) && (Origin { start, bytes: 0, ..*last }) == new => {
                last.bytes += bytes.len() as u16
            }
            _ => self.origins.push(Origin { bytes: bytes.len() as u16, ..new }),
        }
        self.bytes.extend_from_slice(bytes);
    }

    /// Appends an instruction that moves the stack pointer down by `bytes`.
    pub fn push(&mut self, instruction: &[u8], bytes: i16) {
        self.add(instruction);
        self.pushed = self.pushed.wrapping_add_signed(bytes);
    }

    pub fn overwrite(&mut self, address: u64, bytes: &[u8]) {
        let at = address.wrapping_sub(self.start) as usize;
        self.bytes[at..at + bytes.len()].copy_from_slice(bytes);
    }
}
