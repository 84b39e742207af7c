//! A module's function symbols: which one holds an address, and what the programmer calls it.

mod folded;
mod functions;
mod labels;

use std::hash::BuildHasher;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use object::elf;
use rustc_hash::FxBuildHasher;

use super::file::ElfFile;
use super::raw_symbols::{RawSymbol, RawSymbols};
use super::string_table::Name;
use super::{arch, descriptors};
use crate::address::LinkAddress;

#[derive(Debug)]
pub struct Symbol {
    pub addresses: Range<LinkAddress>,
    /// Still mangled, and with the compiler's suffixes.
    pub name: Name,
    /// False for an assembly label, which is taken to end where the next symbol starts.
    pub is_sized: bool,
    /// An IFUNC: the code at this address is a resolver, which picks the real function at load time.
    pub is_indirect: bool,
    /// The source file that the symbol is private to, as an index into `SymbolTable::sources`.
    source: Option<usize>,
    is_typed: bool,
    role: Role,
    rank: Rank,
}

/// What a symbol's type and binding say about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Function,
    /// Weak, or an old version. Beside another name, it is no sign of a second function.
    Alias,
    /// Local, with neither a type nor a size. Only the code shows whether it starts a function.
    UnjudgedLabel,
}

impl Symbol {
    /// Whether it is a part of a function that is jumped to, with the frame already made.
    pub fn is_piece(&self) -> bool {
        crate::symbolize::demangle::is_piece(&self.name)
    }

    /// Whether its type says that it is code. A bare label may as well be a table.
    pub fn is_function(&self) -> bool {
        self.is_typed
    }

    pub fn is_local(&self) -> bool {
        self.rank.is_local
    }
}

/// Orders the names of one address. The lowest is the public name, which reports show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_label: bool,
    is_internal: bool,
    underscores: u32,
    is_local: bool,
    length: u32,
}

#[derive(Default)]
pub struct SymbolTable {
    /// Sorted by address, then by rank.
    symbols: Vec<Symbol>,
    /// The symbols' start addresses. Searching this small copy causes far fewer cache misses.
    starts: Vec<LinkAddress>,
    sources: Vec<String>,
    /// The hash of each symbol's name and its index, sorted.
    by_name: OnceLock<Vec<(u32, u32)>>,
    /// It is one of glibc's shared libraries, where a shared address always means an alias.
    is_glibc: bool,
}

impl SymbolTable {
    /// Adds the code symbols of one of `file`'s tables. Call [`SymbolTable::finish`] after the last.
    /// `loaded` is the file that runs, of which `file` may be the debug file.
    pub fn add_table(&mut self, file: &ElfFile, loaded: &ElfFile, kind: elf::SectionType) -> io::Result<()> {
        let mut table = RawSymbols::read(file, kind)?;
        if loaded.has_descriptors {
            descriptors::follow(&mut table, file, loaded);
        }
        self.symbols.reserve(table.entries.len());
        let mut source = None;
        for raw in &table.entries {
            if raw.kind == elf::STT_FILE {
                let name = table.name(raw);
                // GNU ld lists the globals that it made local under an empty file name.
                source = (!name.is_empty()).then_some(self.sources.len());
                self.sources.push(name.to_string());
            } else if raw.section == usize::from(elf::SHN_ABS.0) {
                // A library has such a symbol for each version that it defines.
                self.is_glibc |= table.name(raw).starts_with("GLIBC_");
            } else if let Some(section) = file.sections.get(raw.section)
                && section.is_code
                && section.addresses.contains(&raw.address)
                && matches!(raw.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE)
            {
                self.add_symbol(raw, table.name(raw), source, section.addresses.end);
            }
        }
        self.drop_inner_labels(file);
        Ok(())
    }

    fn add_symbol(&mut self, raw: &RawSymbol, versioned: Name, source: Option<usize>, section_end: u64) {
        let is_label = raw.kind == elf::STT_NOTYPE;
        if versioned.is_empty() || is_label && (versioned.starts_with(['$', '.']) || versioned.starts_with("__start_"))
        {
            return;
        }
        // In a Go name, `@` belongs to a package path and starts no symbol version.
        let (name, version) = match versioned.split_once('@') {
            Some((name, version)) if !name.contains('/') => (name, version),
            _ => (&*versioned, ""),
        };
        let is_old_version = !version.is_empty() && !version.starts_with('@') && !name.starts_with('_');
        let is_local = raw.binding == elf::STB_LOCAL;
        let end = if raw.size == 0 { section_end } else { raw.address.saturating_add(raw.size).min(section_end) };
        self.symbols.push(Symbol {
            addresses: LinkAddress(raw.address)..LinkAddress(end),
            name: versioned.clone().cut_to(name.len()),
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
                is_internal: is_old_version || name.starts_with("__GI_"),
                underscores: if name.starts_with("_Z") || name.starts_with("_R") {
                    0
                } else {
                    name.bytes().take_while(|&byte| byte == b'_').count() as u32
                },
                is_local,
                length: name.len() as u32,
            },
        });
    }

    /// Adds the PLT stubs. Call it after [`SymbolTable::finish`].
    pub fn add_stubs(&mut self, stubs: Vec<(Range<LinkAddress>, String)>) {
        let is_stub = |symbol: &Symbol| {
            symbol.is_local()
                && (symbol.name.ends_with("$plt")
                    || symbol.name.ends_with("$pltgot")
                    || symbol.name.get(8..18) == Some(".plt_call."))
        };
        // Some linkers name their stubs in their own way.
        self.symbols.retain(|symbol| !is_stub(symbol));
        let symbol = |(addresses, name): (_, String)| Symbol {
            addresses,
            name: name.into(),
            is_sized: true,
            is_indirect: false,
            source: None,
            is_typed: true,
            role: Role::Function,
            rank: Rank::default(),
        };
        self.symbols.extend(stubs.into_iter().map(symbol));
        // This sort is quick on what is nearly in order.
        self.symbols.sort_by_key(|symbol| (symbol.addresses.start, symbol.rank));
        self.bound_labels();
    }

    /// Names the code that the vDSO's functions jump to, which has no symbols. Also drops their
    /// aliases without underscores, which would make libc's wrappers of the same name look recursive.
    pub fn adapt_to_vdso(&mut self, file: &ElfFile) {
        self.symbols.retain(|symbol| symbol.name.starts_with("__"));
        let body = |symbol: &Symbol| {
            let code = file.bytes_at(symbol.addresses.start, symbol.addresses.end.0 - symbol.addresses.start.0)?;
            let start = arch::jump_target(file, &code, symbol.addresses.start)?;
            let rank = Rank { is_label: true, ..symbol.rank };
            Some(Symbol {
                addresses: start..LinkAddress(file.content.size()),
                name: symbol.name.clone(),
                is_sized: false,
                is_indirect: false,
                source: None,
                is_typed: true,
                role: Role::Function,
                rank,
            })
        };
        let bodies: Vec<_> = self.symbols.iter().filter_map(body).collect();
        self.symbols.extend(bodies);
    }

    fn sort(&mut self) {
        self.symbols.sort_by_cached_key(|symbol| symbol.addresses.start);
        for aliases in self.symbols.chunk_by_mut(|a, b| a.addresses.start == b.addresses.start) {
            aliases.sort_unstable_by(|a, b| a.rank.cmp(&b.rank).then_with(|| a.name.cmp(&b.name)));
        }
    }

    pub fn finish(&mut self) {
        self.sort();
        self.symbols.dedup_by(|copy, kept| {
            let is_copy = copy.addresses.start == kept.addresses.start && *copy.name == *kept.name;
            // Only one of a file's tables may have the version.
            if is_copy && copy.role == Role::Alias {
                kept.role = Role::Alias;
            }
            is_copy
        });
        self.drop_dotted_labels();
        self.bound_labels();
    }

    /// The symbol whose range holds `address`. An address in a gap between symbols has none.
    pub fn containing(&self, address: LinkAddress) -> Option<&Symbol> {
        /// Hand-written functions nest, but not deeply.
        const MOST_NESTED: usize = 8;
        let before = &self.symbols[..self.starts.partition_point(|&start| start <= address)];
        let groups = before.chunk_by(|a, b| a.addresses.start == b.addresses.start).rev();
        groups.take(MOST_NESTED).map(|aliases| &aliases[0]).find(|symbol| symbol.addresses.contains(&address))
    }

    /// All the names of the code that starts at `start`, the public one first.
    fn starting_at(&self, start: LinkAddress) -> &[Symbol] {
        &self.symbols
            [self.starts.partition_point(|&other| other < start)..self.starts.partition_point(|&other| other <= start)]
    }

    pub fn source_of(&self, symbol: &Symbol) -> Option<&str> {
        Some(&self.sources[symbol.source?])
    }

    pub fn iter(&self) -> impl Iterator<Item = &Symbol> {
        self.symbols.iter()
    }

    pub fn has(&self, name: &str) -> bool {
        self.symbols.iter().any(|symbol| &*symbol.name == name)
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Symbol> {
        let hash = |name: &str| FxBuildHasher.hash_one(name) as u32;
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name: Vec<_> = self.symbols.iter().map(|symbol| hash(&symbol.name)).zip(0..).collect();
            by_name.sort_unstable();
            by_name
        });
        let wanted = hash(name);
        let same_hash = by_name[by_name.partition_point(|&(hash, _)| hash < wanted)..].iter();
        let same_hash =
            same_hash.take_while(move |&&(hash, _)| hash == wanted).map(|&(_, index)| &self.symbols[index as usize]);
        same_hash.filter(move |symbol| &*symbol.name == name)
    }
}
