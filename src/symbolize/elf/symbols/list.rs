//! Gathers a module's symbols from all its tables, and puts them in order.

use std::io;
use std::ops::Range;

use object::elf;

use super::{Symbol, holder};
use crate::address::LinkAddress;
use crate::profile;
use crate::symbolize::elf::raw_symbols::{RawSymbol, RawSymbols};
use crate::symbolize::elf::{ElfFile, arch, corrupt, descriptors, string_at};

pub(super) struct Entry {
    pub addresses: Range<LinkAddress>,
    pub name: Name,
    pub is_sized: bool,
    pub is_indirect: bool,
    pub source: Option<u32>,
    pub is_typed: bool,
    pub role: Role,
    pub rank: Rank,
}

/// A part of a list's text. Copying the names would be slow: a large binary has a million.
#[derive(Clone, Copy)]
pub(super) struct Name {
    pub start: u32,
    pub length: u32,
}

/// What a symbol's type and binding say about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Function,
    Alias,
    /// Local, with neither a type nor a size. Only the code shows whether it starts a function.
    UnjudgedLabel,
}

/// Orders the names of one address. The lowest is the public name, which reports show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    is_label: bool,
    is_internal: bool,
    underscores: u16,
    pub is_local: bool,
    length: u16,
}

/// Add the tables, call [`SymbolList::finish`], and then make a table of it with [`SymbolList::with_stubs`].
#[derive(Default)]
pub struct SymbolList {
    /// Once finished, sorted by address and then by rank.
    pub(super) entries: Vec<Entry>,
    /// The files' string tables, one after the other. The parts that are names are UTF-8.
    pub(super) text: Vec<u8>,
    pub(super) sources: Vec<Name>,
    /// It is one of glibc's shared libraries, where a shared address always means an alias.
    pub(super) is_glibc: bool,
}

impl Name {
    pub fn bytes_in(self, text: &[u8]) -> &[u8] {
        text.get(self.start as usize..self.start as usize + self.length as usize).unwrap_or_default()
    }

    pub fn text_in(self, text: &[u8]) -> &str {
        str::from_utf8(self.bytes_in(text)).unwrap_or_default()
    }
}

impl Entry {
    pub(super) fn symbol<'a>(&self, name: &'a str) -> Symbol<'a> {
        let Self { is_sized, is_indirect, source, is_typed, role, rank, .. } = *self;
        let (addresses, is_local, is_alias) = (self.addresses.clone(), rank.is_local, role == Role::Alias);
        Symbol { addresses, name, is_sized, is_indirect, source, is_typed, is_local, is_alias }
    }

    fn unlisted(addresses: Range<LinkAddress>, name: Name) -> Self {
        let (role, rank) = (Role::Function, Rank::default());
        Self { addresses, name, is_sized: true, is_indirect: false, source: None, is_typed: true, role, rank }
    }
}

impl SymbolList {
    /// Adds the code symbols of one of `file`'s tables. `loaded` is the file that runs, of which `file` may be the debug file.
    pub fn add_table(&mut self, file: &ElfFile, loaded: &ElfFile, kind: elf::SectionType) -> io::Result<()> {
        let mut table = RawSymbols::read(file, kind)?;
        if loaded.has_descriptors {
            descriptors::follow(&mut table, file, loaded);
        }
        let strings = self.add_text(table.strings)?;
        self.entries.reserve(table.entries.len());
        let mut source = None;
        for raw in &table.entries {
            if raw.kind == elf::STT_FILE {
                let name = self.name_at(strings, raw.name)?;
                // GNU ld lists the globals that it made local under an empty file name.
                source = (name.length != 0).then_some(self.sources.len() as u32);
                self.sources.push(name);
            } else if raw.section == usize::from(elf::SHN_ABS.0) {
                // A library has such a symbol for each version that it defines.
                self.is_glibc |= string_at(strings.bytes_in(&self.text), raw.name).starts_with(b"GLIBC_");
            } else if let Some(section) = file.sections.get(raw.section)
                && section.is_code
                && section.addresses.contains(&raw.address)
                && matches!(raw.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE)
            {
                let name = self.name_at(strings, raw.name)?;
                self.add_symbol(raw, name, source, section.addresses.end);
            }
        }
        self.drop_inner_labels(file);
        Ok(())
    }

    fn add_text(&mut self, more: Vec<u8>) -> io::Result<Name> {
        u32::try_from(self.text.len() + more.len()).map_err(|_| corrupt("the names take over 4 GiB"))?;
        let added = Name { start: self.text.len() as u32, length: more.len() as u32 };
        if self.text.is_empty() {
            self.text = more
        } else {
            self.text.extend(more)
        }
        Ok(added)
    }

    fn name_at(&mut self, strings: Name, offset: u32) -> io::Result<Name> {
        let name = string_at(strings.bytes_in(&self.text), offset);
        if str::from_utf8(name).is_ok() {
            return Ok(Name { start: strings.start + offset.min(strings.length), length: name.len() as u32 });
        }
        self.add_text(profile::text(name).into_owned().into())
    }

    fn add_symbol(&mut self, raw: &RawSymbol, versioned: Name, source: Option<u32>, section_end: u64) {
        let (is_label, text) = (raw.kind == elf::STT_NOTYPE, versioned.bytes_in(&self.text));
        if text.is_empty() || is_label && (matches!(text[0], b'$' | b'.') || text.starts_with(b"__start_")) {
            return;
        }
        // In a Go name, `@` belongs to a package path and starts no symbol version.
        let (name, version) = match memchr::memchr(b'@', text) {
            Some(at) if !text[..at].contains(&b'/') => (&text[..at], &text[at + 1..]),
            _ => (text, &[][..]),
        };
        let is_old_version = !version.is_empty() && !version.starts_with(b"@") && !name.starts_with(b"_");
        let is_local = raw.binding == elf::STB_LOCAL;
        let end = if raw.size == 0 { section_end } else { raw.address.saturating_add(raw.size).min(section_end) };
        let is_mangled = name.starts_with(b"_Z") || name.starts_with(b"_R");
        let underscores = if is_mangled { 0 } else { name.iter().take_while(|&&byte| byte == b'_').count() };
        let [underscores, length] = [underscores, name.len()].map(|count| count.try_into().unwrap_or(u16::MAX));
        self.entries.push(Entry {
            addresses: LinkAddress(raw.address)..LinkAddress(end),
            name: Name { length: name.len() as u32, ..versioned },
            is_sized: raw.size != 0,
            is_indirect: raw.kind == elf::STT_GNU_IFUNC,
            source: source.filter(|_| is_local && !raw.is_hidden),
            is_typed: !is_label,
            role: if is_label && is_local && raw.size == 0 && !raw.is_hidden {
                Role::UnjudgedLabel
            } else if is_old_version || raw.binding == elf::STB_WEAK {
                Role::Alias
            } else {
                Role::Function
            },
            rank: Rank {
                is_label: is_label || raw.size == 0,
                is_internal: is_old_version || name.starts_with(b"__GI_"),
                underscores,
                is_local,
                length,
            },
        });
    }

    /// Adds the PLT stubs.
    pub fn with_stubs(mut self, stubs: Vec<(Range<LinkAddress>, String)>) -> super::SymbolTable {
        let is_stub = |name: &[u8]| {
            name.ends_with(b"$plt") || name.ends_with(b"$pltgot") || name.get(8..18) == Some(b".plt_call.")
        };
        // Some linkers name their stubs in their own way.
        self.entries.retain(|entry| !(entry.rank.is_local && is_stub(entry.name.bytes_in(&self.text))));
        for (addresses, name) in stubs {
            let name = self.add_text(name.into());
            self.entries.extend(name.map(|name| Entry::unlisted(addresses, name)));
        }
        // This sort is quick on what is nearly in order.
        self.entries.sort_by_key(|entry| (entry.addresses.start, entry.rank));
        self.bound_labels();
        self.into()
    }

    /// Names the code that the vDSO's functions jump to, which has no symbols. Also drops their
    /// aliases without underscores, which would make libc's wrappers of the same name look recursive.
    pub fn adapt_to_vdso(&mut self, file: &ElfFile) {
        self.entries.retain(|entry| entry.name.bytes_in(&self.text).starts_with(b"__"));
        let body = |entry: &Entry| {
            let code = file.bytes_at(entry.addresses.start, entry.addresses.end.0 - entry.addresses.start.0)?;
            let addresses = arch::jump_target(file, &code, entry.addresses.start)?..LinkAddress(file.content.size());
            let rank = Rank { is_label: true, ..entry.rank };
            Some(Entry { is_sized: false, rank, ..Entry::unlisted(addresses, entry.name) })
        };
        let bodies: Vec<_> = self.entries.iter().filter_map(body).collect();
        self.entries.extend(bodies);
    }

    pub(super) fn sort(&mut self) {
        self.entries.sort_by_cached_key(|entry| entry.addresses.start);
        for aliases in self.entries.chunk_by_mut(|a, b| a.addresses.start == b.addresses.start) {
            aliases.sort_unstable_by_key(|entry| (entry.rank, entry.name.bytes_in(&self.text)));
        }
    }

    pub fn finish(&mut self) {
        self.sort();
        self.entries.dedup_by(|copy, kept| {
            let is_copy = copy.addresses.start == kept.addresses.start
                && copy.name.bytes_in(&self.text) == kept.name.bytes_in(&self.text);
            // Only one of a file's tables may have the version.
            if is_copy && copy.role == Role::Alias {
                kept.role = Role::Alias;
            }
            is_copy
        });
        self.drop_dotted_labels();
        self.bound_labels();
    }

    /// For a list that is finished.
    pub fn containing(&self, address: LinkAddress) -> Option<Symbol<'_>> {
        let end_at = |index: usize| self.entries[index].addresses.end;
        let entry = &self.entries[holder(&self.entries, |entry| entry.addresses.start, end_at, address)?];
        Some(entry.symbol(entry.name.text_in(&self.text)))
    }
}
