//! The finished symbols, as plain bytes that are searched where they lie. So a table from the cache needs no parsing.

use std::hash::BuildHasher;
use std::ops::Range;

use bytes::Bytes;
use rustc_hash::FxBuildHasher;

use super::list::{Entry, Name, SymbolList};
use super::{Symbol, holder};
use crate::address::LinkAddress;

/// Each of the first four parts is an array of 64-bit words.
pub struct SymbolTable {
    /// Sorted, and then by rank. Searching these alone causes far fewer cache misses.
    starts: Bytes,
    /// Three words for each symbol: its end, its name, and its source with its flags.
    rows: Bytes,
    /// The hash of each symbol's name with its index, sorted.
    by_name: Bytes,
    /// The names of the source files.
    sources: Bytes,
    text: Bytes,
    pub(super) is_glibc: bool,
}

type Word = [u8; 8];

fn words(part: &[u8]) -> &[Word] {
    part.as_chunks().0
}

fn packed(words: impl Iterator<Item = impl AsRef<[u64]>>, count: usize) -> Bytes {
    let mut bytes = Vec::with_capacity(8 * count);
    words.for_each(|words| words.as_ref().iter().for_each(|word| bytes.extend(word.to_ne_bytes())));
    bytes.into()
}

fn joined(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn halves(word: Word) -> (u32, u32) {
    let word = u64::from_ne_bytes(word);
    ((word >> 32) as u32, word as u32)
}

fn address(word: &Word) -> LinkAddress {
    LinkAddress(u64::from_ne_bytes(*word))
}

fn hash(name: &[u8]) -> u32 {
    FxBuildHasher.hash_one(name) as u32
}

impl From<SymbolList> for SymbolTable {
    fn from(SymbolList { entries, text, sources, is_glibc }: SymbolList) -> Self {
        let row = |entry: &Entry| {
            let Symbol { is_sized, is_indirect, source, is_typed, is_local, is_alias, .. } = entry.symbol("");
            let flags = [is_sized, is_indirect, is_typed, is_local, is_alias];
            let flags = flags.iter().rev().fold(0, |flags, &is_set| flags << 1 | u32::from(is_set));
            [
                entry.addresses.end.0,
                joined(entry.name.start, entry.name.length),
                joined(source.unwrap_or(u32::MAX), flags),
            ]
        };
        let hashed = |(entry, index): (&Entry, u32)| joined(hash(entry.name.bytes_in(&text)), index);
        let mut by_name: Vec<_> = entries.iter().zip(0..).map(hashed).collect();
        by_name.sort_unstable();
        Self {
            starts: packed(entries.iter().map(|entry| [entry.addresses.start.0]), entries.len()),
            rows: packed(entries.iter().map(row), 3 * entries.len()),
            by_name: packed([by_name].into_iter(), entries.len()),
            sources: packed(sources.iter().map(|name| [joined(name.start, name.length)]), sources.len()),
            text: text.into(),
            is_glibc,
        }
    }
}

impl SymbolTable {
    pub fn parts(&self) -> [&[u8]; 6] {
        [&self.starts, &self.rows, &self.by_name, &self.sources, &self.text, if self.is_glibc { &[1] } else { &[] }]
    }

    /// From the [`Self::parts`] that this very build of pmcprof gave.
    pub fn from_parts([starts, rows, by_name, sources, text, glibc]: [Bytes; 6]) -> Self {
        Self { starts, rows, by_name, sources, text, is_glibc: !glibc.is_empty() }
    }

    pub fn count(&self) -> usize {
        words(&self.starts).len()
    }

    fn row(&self, index: usize) -> [Word; 3] {
        words(&self.rows).as_chunks().0[index]
    }

    fn text(&self, name: Word) -> &str {
        let (start, length) = halves(name);
        Name { start, length }.text_in(&self.text)
    }

    fn addresses(&self, index: usize) -> Range<LinkAddress> {
        address(&words(&self.starts)[index])..address(&self.row(index)[0])
    }

    fn at(&self, index: usize) -> Symbol<'_> {
        let [_, name, rest] = self.row(index);
        let (source, flags) = halves(rest);
        let [is_sized, is_indirect, is_typed, is_local, is_alias] = std::array::from_fn(|bit| flags >> bit & 1 != 0);
        let (addresses, name, source) =
            (self.addresses(index), self.text(name), (source != u32::MAX).then_some(source));
        Symbol { addresses, name, is_sized, is_indirect, source, is_typed, is_local, is_alias }
    }

    /// The symbol whose range holds `address`. An address in a gap between symbols has none.
    pub fn containing(&self, wanted: LinkAddress) -> Option<Symbol<'_>> {
        Some(self.at(holder(words(&self.starts), address, |index| self.addresses(index).end, wanted)?))
    }

    /// All the names of the code that starts at `start`, the public one first.
    pub fn starting_at(&self, start: LinkAddress) -> impl Iterator<Item = Symbol<'_>> {
        let starts = words(&self.starts);
        let rest = starts.partition_point(|other| address(other) < start)..starts.len();
        rest.take_while(move |&index| address(&starts[index]) == start).map(|index| self.at(index))
    }

    pub fn source_of(&self, symbol: &Symbol<'_>) -> Option<&str> {
        Some(self.source(symbol.source?))
    }

    pub(super) fn source(&self, number: u32) -> &str {
        self.text(words(&self.sources)[number as usize])
    }

    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.count()).map(|index| self.at(index))
    }

    /// Those of at most this size. The names of the others aren't read.
    pub(super) fn no_longer_than(&self, bytes: u64) -> impl Iterator<Item = Symbol<'_>> {
        let is_short = move |Range { start, end }: Range<LinkAddress>| end.0.wrapping_sub(start.0) <= bytes;
        (0..self.count()).filter(move |&index| is_short(self.addresses(index))).map(|index| self.at(index))
    }

    pub fn has(&self, name: &str) -> bool {
        self.named(name).next().is_some()
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = Symbol<'_>> {
        let (by_name, wanted) = (words(&self.by_name), hash(name.as_bytes()));
        let rest = by_name[by_name.partition_point(|&word| halves(word).0 < wanted)..].iter().map(|&word| halves(word));
        let same_hash = rest.take_while(move |&(hash, _)| hash == wanted).map(|(_, index)| self.at(index as usize));
        same_hash.filter(move |symbol| symbol.name == name)
    }
}
