//! Which function holds an address, and what its record says.

use std::borrow::Cow;
use std::ops::Range;

use object::{Endian, Endianness};

use super::module::{self, Module, Version};
use super::values::Runs;
use crate::address::LinkAddress;
use crate::profile::text;
use crate::symbolize::elf::{ElfFile, string_at};

/// Positions in a function's record, in 32-bit words after its address.
const NAME: usize = 0;
const FRAME_TABLE: usize = 3;
const FILE_TABLE: usize = 4;
const LINE_TABLE: usize = 5;
const TABLE_COUNT: usize = 6;
const UNIT: usize = 7;
const FIRST_LINE: usize = 8;

pub struct GoTable {
    pub(super) module: Module,
    endian: Endianness,
    /// The size of a function's address and of a reference to its data: 4, or a word before Go 1.18.
    reference_bytes: usize,
    /// Each function's start and the offset of its record, sorted, and then the end of the last.
    index: Vec<(u64, usize)>,
    records: Vec<u8>,
    names: Vec<u8>,
    /// For each compilation unit, the offsets of its files in `files`.
    units: Vec<u8>,
    files: Vec<u8>,
    values: Vec<u8>,
    /// What the addresses of inlining trees are counted from. `None` if no tree makes sense.
    pub(super) data_base: Option<u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct GoFunction<'a> {
    /// As in the symbol table, but without `.abi0`.
    pub name: Cow<'a, str>,
    pub addresses: Range<LinkAddress>,
    /// How far the function has lowered the stack pointer at the address that was asked for.
    /// A return address that the call pushed is not counted. `None` for C code.
    pub frame_bytes: Option<u64>,
}

#[derive(Clone)]
pub(super) struct Record<'a> {
    table: &'a GoTable,
    /// Up to the next function, so with the padding.
    pub addresses: Range<u64>,
    offset: usize,
}

impl GoTable {
    /// `None` if the file isn't Go's, or its table is corrupt.
    pub fn read(file: &ElfFile) -> Option<Self> {
        let module = Module::find(file)?;
        let mut table = Self {
            endian: file.endian,
            reference_bytes: if module.version == Version::Go116 { file.word_bytes() } else { 4 },
            index: Vec::new(),
            records: module.slice(file, module::RECORDS, 1)?,
            names: module.slice(file, module::NAMES, 1)?,
            units: module.slice(file, module::UNITS, 4)?,
            files: module.slice(file, module::FILES, 1)?,
            values: module.slice(file, module::VALUES, 1)?,
            data_base: None,
            module,
        };
        let entry = |number: usize| {
            let at = 2 * number * table.reference_bytes;
            let start = table.module.text().checked_add(table.reference(at)?)?;
            Some((start, table.reference(at + table.reference_bytes).unwrap_or(0) as u32 as usize))
        };
        table.index = (0..table.module.index_length()).map(entry).collect::<Option<_>>()?;
        // The ends disagree also if a linker has put other code between parts of a huge program.
        let code = table.index.first()?.0..table.index.last()?.0;
        let is_sound = table.index.is_sorted_by_key(|&(start, _)| start)
            && code == table.module.code()
            && code.end - code.start <= file.content.size();
        table.data_base = is_sound.then(|| table.find_data_base(file))?;
        Some(table)
    }

    pub fn function(&self, address: LinkAddress) -> Option<GoFunction<'_>> {
        self.record(address.0)?.function(address.0).filter(|function| function.addresses.contains(&address))
    }

    /// Every function, by address.
    pub fn functions(&self) -> impl Iterator<Item = GoFunction<'_>> {
        // In a corrupt table, each function could have the same huge name.
        let mut allowance = 4 * self.names.len();
        let all = self.records().filter_map(|record| record.function(record.addresses.start));
        all.take_while(move |function| {
            allowance = allowance.saturating_sub(function.name.len());
            allowance > 0
        })
    }

    pub(super) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (1..self.index.len()).filter_map(|next| self.record_before(next))
    }

    pub(super) fn record(&self, address: u64) -> Option<Record<'_>> {
        self.record_before(self.index.partition_point(|&(start, _)| start <= address))
    }

    fn record_before(&self, next: usize) -> Option<Record<'_>> {
        let (&(start, offset), &(end, _)) = (self.index.get(next.checked_sub(1)?)?, self.index.get(next)?);
        // A record repeats its function's address.
        let is_sound = start < end && self.reference(offset)? == start - self.module.text();
        is_sound.then_some(Record { table: self, addresses: start..end, offset })
    }

    pub(super) fn name(&self, offset: u32) -> Option<Cow<'_, str>> {
        let name = text(whole_string(&self.names, offset)?);
        // The linker does the same to symbols.
        Some(if name.contains('·') { name.replace('·', ".").into() } else { name })
    }

    pub(super) fn number(&self, bytes: &[u8], at: usize) -> Option<u32> {
        Some(self.endian.read_u32(*bytes.get(at..)?.first_chunk()?))
    }

    fn reference(&self, at: usize) -> Option<u64> {
        match self.reference_bytes {
            4 => self.number(&self.records, at).map(u64::from),
            _ => Some(self.endian.read_u64(*self.records.get(at..)?.first_chunk()?)),
        }
    }
}

/// `None` if no string starts at `offset`.
fn whole_string(strings: &[u8], offset: u32) -> Option<&[u8]> {
    let is_start = offset == 0 || strings.get(offset as usize - 1) == Some(&0);
    Some(string_at(strings, offset)).filter(|string| is_start && !string.is_empty())
}

impl<'a> Record<'a> {
    fn position(&self, field: usize) -> usize {
        self.offset + self.table.reference_bytes + 4 * field
    }

    fn field(&self, field: usize) -> Option<u32> {
        self.table.number(&self.table.records, self.position(field))
    }

    fn runs(&self, field: usize) -> Runs<'a> {
        Runs::new(&self.table.values, self.field(field).unwrap_or(0), self.table.module.quantum, self.addresses.clone())
    }

    fn function(&self, address: u64) -> Option<GoFunction<'a>> {
        let end = self.runs(FRAME_TABLE).last().map_or(self.addresses.end, |(end, _)| end);
        Some(GoFunction {
            name: self.table.name(self.field(NAME)?)?,
            addresses: LinkAddress(self.addresses.start)..LinkAddress(end),
            frame_bytes: self.runs(FRAME_TABLE).at(address).map(u64::from),
        })
    }

    /// The file and the line of the innermost function at `address`.
    pub fn source(&self, address: u64) -> Option<(&'a [u8], u32)> {
        let file = self.field(UNIT)? as usize + self.runs(FILE_TABLE).at(address)? as usize;
        let path = whole_string(&self.table.files, self.table.number(&self.table.units, 4 * file)?)?;
        Some((path, self.runs(LINE_TABLE).at(address).unwrap_or(0)))
    }

    pub fn first_line(&self) -> Option<u32> {
        self.field(FIRST_LINE).filter(|_| self.table.module.version >= Version::Go120)
    }

    /// The fixed fields end with four bytes of flags and counts. Lists of tables and of data follow.
    fn fixed_fields(&self) -> usize {
        if self.table.module.version >= Version::Go120 { 10 } else { 9 }
    }

    /// One of the tables that not every function has.
    pub fn optional_runs(&self, number: usize) -> Option<Runs<'a>> {
        (number < self.field(TABLE_COUNT)? as usize).then(|| self.runs(self.fixed_fields() + number))
    }

    /// Where one of the function's pieces of data is, counted from [`GoTable::data_base`].
    pub fn data(&self, number: usize) -> Option<u64> {
        let (count, size) =
            (*self.table.records.get(self.position(self.fixed_fields()) - 1)?, self.table.reference_bytes);
        let list = self.position(self.fixed_fields() + self.field(TABLE_COUNT)? as usize).next_multiple_of(size);
        let absent = if self.table.module.version == Version::Go116 { 0 } else { u32::MAX.into() };
        self.table.reference(list + number * size).filter(|&offset| number < count.into() && offset != absent)
    }
}
