//! The entries of an ELF file's symbol and relocation tables, in one form for both word sizes.

use std::borrow::Cow;
use std::io;

use object::read::elf::{FileHeader, Rel, Rela, Sym};
use object::{Endianness, elf, pod};

use super::content::corrupt;
use super::file::{Elf32, Elf64, ElfFile, Section, string_at};
use crate::profile::text;

pub struct RawSymbols {
    pub(super) strings: Vec<u8>,
    pub entries: Vec<RawSymbol>,
}

#[derive(Clone, Copy)]
pub struct RawSymbol {
    /// Where it starts in the strings.
    pub(super) name: u32,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    pub is_hidden: bool,
    pub section: usize,
    pub address: u64,
    pub size: u64,
}

impl RawSymbol {
    pub fn drop_first_letter(&mut self) {
        self.name = self.name.saturating_add(1);
    }
}

/// A word that the dynamic loader fills in.
pub struct Relocation {
    pub address: u64,
    /// An index into the dynamic symbols.
    pub symbol: usize,
    pub addend: Option<u64>,
}

impl RawSymbols {
    /// Empty if the file has no table of this kind.
    pub fn read(file: &ElfFile, kind: elf::SectionType) -> io::Result<Self> {
        let Some(table) = file.sections.iter().find(|section| section.kind == kind) else {
            return Ok(Self { strings: Vec::new(), entries: Vec::new() });
        };
        let strings = file.contents(file.sections.get(table.link).ok_or(corrupt("symbols without names"))?)?;
        let convert = if file.is_64_bit { symbols::<Elf64> } else { symbols::<Elf32> };
        let mut entries = convert(&file.contents(table)?, file.endian).ok_or(corrupt("bad symbol table"))?;
        if file.has_derived_sections {
            let code: Vec<_> =
                file.sections.iter().enumerate().filter(|(_, section)| section.is_code).take(16).collect();
            for symbol in entries.iter_mut().filter(|symbol| symbol.section != 0) {
                // A segment of code may hold data too, so a label without a type proves nothing.
                let holder = code.iter().find(|(_, section)| section.addresses.contains(&symbol.address));
                symbol.section =
                    holder.filter(|_| symbol.kind != elf::STT_NOTYPE).map_or(usize::MAX, |&(index, _)| index);
            }
        }
        Ok(Self { strings, entries })
    }

    pub fn name(&self, symbol: &RawSymbol) -> Cow<'_, str> {
        text(string_at(&self.strings, symbol.name))
    }
}

fn symbols<Elf: FileHeader<Endian = Endianness>>(bytes: &[u8], endian: Endianness) -> Option<Vec<RawSymbol>> {
    let convert = |symbol: &Elf::Sym| RawSymbol {
        name: symbol.st_name(endian),
        kind: symbol.st_type(),
        binding: symbol.st_bind(),
        is_hidden: symbol.st_visibility() == elf::STV_HIDDEN,
        section: symbol.st_shndx(endian).0 as usize,
        address: symbol.st_value(endian).into(),
        size: symbol.st_size(endian).into(),
    };
    Some(pod::slice_from_all_bytes(bytes).ok()?.iter().map(convert).collect())
}

/// The relocations that the loader applies. Those of the stubs come first, and a table is read only when it is reached.
pub fn dynamic_relocations(file: &ElfFile) -> impl Iterator<Item = Relocation> {
    let is_wanted = |kind| kind == elf::SHT_RELA || kind == elf::SHT_REL;
    let tables = file.sections.iter().filter(|section| is_wanted(section.kind) && section.addresses.start != 0);
    let mut tables: Vec<_> = tables.take(4).collect();
    tables.sort_by_key(|table| !table.name.ends_with(".plt"));
    tables.into_iter().filter_map(|table| relocations_in(file, table)).flatten()
}

pub fn relocations_in(file: &ElfFile, table: &Section) -> Option<Vec<Relocation>> {
    let convert = if file.is_64_bit { relocations::<Elf64> } else { relocations::<Elf32> };
    convert(&file.contents(table).ok()?, table.kind == elf::SHT_RELA, file.endian)
}

fn relocations<Elf: FileHeader<Endian = Endianness>>(
    bytes: &[u8],
    has_addends: bool,
    endian: Endianness,
) -> Option<Vec<Relocation>> {
    let with_addend = |entry: &Elf::Rela| Relocation {
        address: entry.r_offset(endian).into(),
        symbol: entry.r_sym(endian, false) as usize,
        addend: Some(entry.r_addend(endian).into() as u64),
    };
    let without_addend = |entry: &Elf::Rel| Relocation {
        address: entry.r_offset(endian).into(),
        symbol: entry.r_sym(endian) as usize,
        addend: None,
    };
    Some(if has_addends {
        pod::slice_from_all_bytes(bytes).ok()?.iter().map(with_addend).collect()
    } else {
        pod::slice_from_all_bytes(bytes).ok()?.iter().map(without_addend).collect()
    })
}
