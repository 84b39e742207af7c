//! Sections worked out from the segments, for a file whose section headers are missing or wrong.
//! The loader never reads those headers, so such a file runs as well as any.

use std::ops::Range;

use object::elf;

use super::file::{ElfFile, Section};
use super::{arch, raw_symbols};
use crate::address::LinkAddress;

/// The sections that can't be found through segments, and are kept if they can be read.
const UNLOADED: [&str; 6] = [".symtab", ".strtab", ".comment", ".debug_", ".zdebug_", ".gnu_debug"];
const STUB_BYTES: u64 = 16;

impl ElfFile {
    /// For a file that is run. A separate debug file has segments without content.
    pub fn into_loaded(mut self) -> Self {
        if self.sections_agree() {
            return self;
        }
        // They keep their places, since sections refer to each other by number.
        let is_kept = |section: &Section| UNLOADED.iter().any(|name| section.name.starts_with(name));
        for section in &mut self.sections {
            *section =
                if is_kept(section) { Section { is_code: false, ..section.clone() } } else { Section::default() };
        }
        self.sections.resize(self.sections.len().max(1), Section::default());
        self.has_derived_sections = true;
        for code in self.code_segments().map(|segment| segment.addresses()).collect::<Vec<_>>() {
            self.derive(".text", elf::SHT_PROGBITS, Some(code));
        }
        self.derive_relocations();
        self.derive_symbols();
        let offset_table = self.dynamic().address(elf::DT_PLTGOT);
        self.derive(".got.plt", elf::SHT_PROGBITS, offset_table.map(|start| start..start + 1));
        let (stubs, short_stubs) = self.find_stubs().unzip();
        self.derive(".plt", elf::SHT_PROGBITS, stubs);
        self.derive(".plt.got", elf::SHT_PROGBITS, short_stubs);
        self
    }

    fn sections_agree(&self) -> bool {
        let is_in_place = |section: &Section| {
            self.segment_at(section.addresses.start).is_some_and(|segment| {
                segment.offset.checked_add(section.addresses.start - segment.address) == Some(section.offset)
                    && section.addresses.end <= segment.addresses().end
                    && (segment.is_code || !section.is_code)
            })
        };
        let is_at = |section: Option<&Section>, address: Option<u64>| {
            address.is_none()
                || section.filter(|section| is_in_place(section)).map(|section| section.addresses.start) == address
        };
        let code: Vec<_> = self.sections.iter().filter(|section| section.is_code && section.size != 0).collect();
        let starts_in_code = self.segment_at(self.entry.0).is_some_and(|segment| segment.is_code) && self.entry.0 != 0;
        let (dynamic, symbols) = (self.dynamic(), self.sections.iter().find(|section| section.kind == elf::SHT_DYNSYM));
        !code.is_empty()
            && code.iter().all(|section| is_in_place(section))
            && (!starts_in_code || code.iter().any(|section| section.addresses.contains(&self.entry.0)))
            && is_at(symbols, dynamic.address(elf::DT_SYMTAB))
            && is_at(symbols.and_then(|symbols| self.sections.get(symbols.link)), dynamic.address(elf::DT_STRTAB))
            && is_at(self.find_section(".eh_frame"), self.eh_frame_start())
    }

    fn derive(&mut self, name: &str, kind: elf::SectionType, addresses: Option<Range<u64>>) {
        let Some(Range { start, end }) = addresses else { return };
        let Some(segment) = self.segment_at(start) else { return };
        let addresses = start..end.clamp(start, segment.addresses().end);
        self.sections.push(Section {
            name: name.into(),
            kind,
            // Symbols follow their names.
            link: self.sections.len() - 1,
            is_code: [".text", ".plt", ".plt.got"].contains(&name),
            offset: segment.offset.saturating_add(start - segment.address),
            size: addresses.end - start,
            addresses,
            ..Section::default()
        });
    }

    fn derive_relocations(&mut self) {
        let dynamic = self.dynamic();
        let has_addends = dynamic.value(elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64);
        let of_stubs = dynamic.table(elf::DT_JMPREL, elf::DT_PLTRELSZ);
        let (with, without) = (dynamic.table(elf::DT_RELA, elf::DT_RELASZ), dynamic.table(elf::DT_REL, elf::DT_RELSZ));
        self.derive(".rela.plt", if has_addends { elf::SHT_RELA } else { elf::SHT_REL }, of_stubs);
        self.derive(".rela.dyn", elf::SHT_RELA, with);
        self.derive(".rel.dyn", elf::SHT_REL, without);
    }

    fn derive_symbols(&mut self) {
        let dynamic = self.dynamic();
        let (Some(start), Some(names)) =
            (dynamic.address(elf::DT_SYMTAB), dynamic.table(elf::DT_STRTAB, elf::DT_STRSZ))
        else {
            return;
        };
        let in_use = || raw_symbols::dynamic_relocations(self).map(|entry| entry.symbol as u64 + 1).max();
        let size = dynamic.symbol_count().or_else(in_use).unwrap_or(0) * if self.is_64_bit { 24 } else { 16 };
        self.derive(".dynstr", elf::SHT_STRTAB, Some(names));
        self.derive(".dynsym", elf::SHT_DYNSYM, Some(start..start.saturating_add(size)));
    }

    /// The addresses of `.plt` and of `.plt.got`.
    ///
    /// Only a stub jumps through a slot of `.rela.plt`. Until the loader fills it, the slot points into the stubs.
    fn find_stubs(&self) -> Option<(Range<u64>, Range<u64>)> {
        let relocations = raw_symbols::relocations_in(self, self.find_section(".rela.plt")?)?;
        let mut slots: Vec<_> = relocations.iter().map(|relocation| relocation.address).collect();
        slots.sort_unstable();
        let code_at = |address: u64, size| {
            self.segment_at(address).filter(|segment| segment.is_code).and(self.bytes_at(LinkAddress(address), size))
        };
        let initial = self.words(&self.bytes_at(LinkAddress(*slots.first()?), 8)?).first().copied();
        let near = initial.filter(|&address| address != 0 && code_at(address, 1).is_some());
        // Otherwise the stubs are looked for after `.init`, where most linkers put them.
        let after_init = || self.dynamic().address(elf::DT_INIT)?.checked_next_multiple_of(STUB_BYTES);
        let from = near.map(|address| address - address % STUB_BYTES).or_else(after_init)?;
        // A function may have two stubs, and those of `.plt.got` lie between them.
        let code = code_at(from, 3 * STUB_BYTES * slots.len() as u64 + (16 << 10))?;
        let window = Section { addresses: from..from + code.len() as u64, ..Section::default() };
        let stubs = arch::stubs_in(self, &window, &code);
        let mut proven =
            stubs.iter().filter(|stub| slots.binary_search(&stub.slot).is_ok()).map(|stub| &stub.addresses);
        let first = proven.next()?;
        let (start, end) = (if near.is_some() { from } else { first.start }, proven.next_back().unwrap_or(first).end);
        let after = code.get((end - from) as usize..).unwrap_or_default();
        Some((start..end, end..end + arch::short_stub_bytes(self, after)))
    }
}
