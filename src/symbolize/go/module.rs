//! Finds the runtime's `moduledata`, the variable that points to each part of the table.
//!
//! The table has no section of its own in every build, and since Go 1.26 it doesn't say where the code starts.
//! So this variable is searched for, by its shape.

use std::ops::Range;

use object::{Endian, elf};

use crate::address::LinkAddress;
use crate::symbolize::elf::{ElfFile, RawSymbols, dynamic_relocations};

/// Positions in `moduledata`, in words. A slice is three: its address, its length and its capacity.
pub const NAMES: usize = 1;
pub const UNITS: usize = 4;
pub const FILES: usize = 7;
pub const VALUES: usize = 10;
pub const RECORDS: usize = 13;
const INDEX: usize = 16;
const LOWEST_PC: usize = 20;
const HIGHEST_PC: usize = 21;
const TEXT: usize = 22;
/// Releases add fields before `gofunc` without changing the table's magic number.
const FUNCTION_DATA: Range<usize> = 37..WORDS;
const WORDS: usize = 48;

/// Bounds the work on data that only looks like `moduledata`.
const MOST_TRIES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Go116,
    Go118,
    Go120,
}

pub struct Module {
    pub version: Version,
    /// The size of the smallest instruction, which is the unit of distances in code.
    pub quantum: u64,
    words: Vec<u64>,
}

impl Module {
    pub fn find(file: &ElfFile) -> Option<Self> {
        let is_go = [".go.buildinfo", ".gopclntab", ".noptrdata"].iter().any(|name| file.has_section(name));
        if !is_go && !file.has_derived_sections {
            return None;
        }
        // lld leaves zeros where the loader will write an address.
        Self::search(file, &[])
            .or_else(|| Self::search(file, Some(&relocated_words(file)).filter(|all| !all.is_empty())?))
    }

    fn search(file: &ElfFile, relocated: &[(u64, u64)]) -> Option<Self> {
        let (size, mut tries) = (file.word_bytes() as u64, 0..MOST_TRIES);
        let data = file.segments().iter().rev().filter(|segment| segment.is_writable).take(4);
        for (start, length) in data.flat_map(|segment| segment.pieces(8 * WORDS as u64)) {
            let start = start.0.checked_next_multiple_of(size)?;
            let mut words = file.words(&file.bytes_at(LinkAddress(start), length)?);
            for (address, value) in &relocated[relocated.partition_point(|&(address, _)| address < start)..] {
                let Some(word) = words.get_mut(((address - start) / size) as usize) else { break };
                *word = *value;
            }
            let likely = words.windows(WORDS).filter(|words| has_shape(words));
            if let Some(module) = likely.zip(&mut tries).find_map(|(words, _)| Self::parse(file, words)) {
                return Some(module);
            }
        }
        None
    }

    fn parse(file: &ElfFile, words: &[u64]) -> Option<Self> {
        let header = file.bytes_at(LinkAddress(words[0]), 16)?;
        let (magic, &[0, 0, quantum @ (1 | 2 | 4), word_bytes, ref rest @ ..]) = header.split_first_chunk()? else {
            return None;
        };
        let version = match file.endian.read_u32(*magic) {
            0xffff_fffa => Version::Go116,
            0xffff_fff0 => Version::Go118,
            0xffff_fff1 => Version::Go120,
            _ => return None,
        };
        let functions = *file.words(rest).first()?;
        (usize::from(word_bytes) == file.word_bytes() && functions.checked_add(1) == Some(words[INDEX + 1]))
            .then(|| Self { version, quantum: quantum.into(), words: words.to_vec() })
    }

    /// The content of the slice at `position`, whose elements have `element_bytes` each.
    pub fn slice(&self, file: &ElfFile, position: usize, element_bytes: u64) -> Option<Vec<u8>> {
        file.bytes_at(LinkAddress(self.words[position]), self.words[position + 1].checked_mul(element_bytes)?)
    }

    /// How many entries the index has: one for each function, and one for the end of the last.
    pub fn index_length(&self) -> usize {
        self.words[INDEX + 1] as usize
    }

    pub fn code(&self) -> Range<u64> {
        self.words[LOWEST_PC]..self.words[HIGHEST_PC]
    }

    /// What the functions' addresses are counted from.
    pub fn text(&self) -> u64 {
        if self.version == Version::Go116 { 0 } else { self.words[TEXT] }
    }

    /// One of these is what the addresses of the functions' data are counted from.
    pub fn data_bases(&self) -> &[u64] {
        if self.version == Version::Go116 { &[0] } else { &self.words[FUNCTION_DATA] }
    }
}

/// The header's address, and then six full slices that follow the header in order.
fn has_shape(words: &[u64]) -> bool {
    (1..=256).contains(&words[NAMES].wrapping_sub(words[0]))
        && [NAMES, UNITS, FILES, VALUES, RECORDS, INDEX].iter().all(|&at| words[at + 1] == words[at + 2])
        && [NAMES, UNITS, FILES, VALUES, RECORDS].map(|at| words[at]).is_sorted_by(|a, b| a < b)
}

/// The address and the value of each word that the loader fills in, sorted.
fn relocated_words(file: &ElfFile) -> Vec<(u64, u64)> {
    let symbols = RawSymbols::read(file, elf::SHT_DYNSYM).map(|symbols| symbols.entries).unwrap_or_default();
    let mut words = Vec::new();
    for relocation in dynamic_relocations(file) {
        let base = symbols.get(relocation.symbol).map_or(0, |symbol| symbol.address);
        words.extend(relocation.addend.map(|addend| (relocation.address, base.wrapping_add(addend))));
    }
    words.sort_unstable();
    words
}
