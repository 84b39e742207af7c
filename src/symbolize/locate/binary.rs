//! An executable or a library that a target mapped. Its symbols and debug file are loaded on first use.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use object::elf;

use super::debug_files;
use super::directory::Directory;
use super::places::SearchPath;
use crate::address::LinkAddress;
use crate::host;
use crate::symbolize::cache::{self, Cache};
use crate::symbolize::elf::{
    Content, ElfFile, RawSymbols, Stamp, SymbolList, SymbolTable, corrupt, plt, unpack_mini_debug_info,
};
use crate::symbolize::go::GoTable;

const SANITIZERS: [&str; 5] = ["asan", "lsan", "tsan", "msan", "hwasan"];
/// Fewer are read in a millisecond.
const FEWEST_CACHED_SYMBOLS: usize = 3000;
/// A younger file is being worked on, and will be rebuilt before it is profiled again.
const LEAST_CACHED_AGE: Duration = Duration::from_secs(600);

static OWN_BUILD: LazyLock<Option<String>> =
    LazyLock::new(|| ElfFile::from_file(host::own_executable().ok()?).ok()?.fingerprint());

pub struct Binary {
    /// The path as the target saw it.
    pub path: PathBuf,
    pub file: ElfFile,
    pub(super) search: Arc<SearchPath>,
    /// The target's root and the file's directory. Both are `None` if the target shares our root.
    pub(super) root: Option<Arc<Directory>>,
    pub(super) directory: Option<Directory>,
    debug_file: OnceLock<Option<(PathBuf, ElfFile)>>,
    symbols: OnceLock<SymbolTable>,
    go_table: OnceLock<Option<GoTable>>,
    warnings: Mutex<Vec<String>>,
}

/// Equal for one unchanged file, however often it is opened.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum BinaryId {
    File(PathBuf, Stamp, u64),
    /// The address of a binary without a file. It holds only while that is alive.
    Memory(usize),
}

impl Binary {
    pub fn id(&self) -> BinaryId {
        match self.file.content {
            Content::File { stamp, start, .. } => BinaryId::File(self.path.clone(), stamp, start),
            Content::Memory(_) => BinaryId::Memory(std::ptr::from_ref(self).addr()),
        }
    }

    pub(super) fn new(
        path: PathBuf,
        file: ElfFile,
        search: Arc<SearchPath>,
        root: Option<Arc<Directory>>,
        directory: Option<Directory>,
    ) -> Self {
        Self {
            path,
            file: file.into_loaded(),
            search,
            root,
            directory,
            debug_file: OnceLock::new(),
            symbols: OnceLock::new(),
            go_table: OnceLock::new(),
            warnings: Mutex::default(),
        }
    }

    /// The separate file that holds the debug info, and where it was found.
    pub fn debug_file(&self) -> Option<&(PathBuf, ElfFile)> {
        let search =
            || if self.file.has_section(".debug_info") { None } else { debug_files::separate_debug_file(self) };
        self.debug_file.get_or_init(search).as_ref()
    }

    /// Whichever file has the DWARF sections.
    pub fn dwarf_file(&self) -> &ElfFile {
        self.debug_file().map_or(&self.file, |(_, file)| file)
    }

    pub fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| {
            let entry = self.cache_entry();
            if let Some(parts) = entry.as_ref().and_then(|(cache, key)| cache.get(key)) {
                return SymbolTable::from_parts(parts);
            }
            let mut list = SymbolList::default();
            let read = self
                .read_symbols(&mut list)
                .inspect_err(|error| self.warn(format!("cannot read its symbols: {error}")));
            if self.is_vdso() {
                list.adapt_to_vdso(&self.file);
            }
            list.finish();
            let mut unlisted = self.go_functions(&list);
            unlisted.extend(plt::stubs(&self.file, &list));
            let table = list.with_stubs(unlisted);
            if let Some((cache, key)) = entry.filter(|_| read.is_ok() && table.count() >= FEWEST_CACHED_SYMBOLS)
                && [&self.file, self.dwarf_file()].iter().all(|file| file.content.is_unchanged())
            {
                cache.put(&key, &table.parts());
            }
            table
        })
    }

    /// Another build of pmcprof may choose other names, so it is part of the key.
    fn cache_entry(&self) -> Option<(&'static Cache, String)> {
        if !self.file.content.is_older_than(SystemTime::now() - LEAST_CACHED_AGE) {
            return None;
        }
        let (cache, own, file) = (Cache::users()?, OWN_BUILD.as_ref()?, self.file.fingerprint()?);
        let debug_file = self.debug_file().map_or(Some(String::new()), |(_, file)| file.fingerprint())?;
        Some((cache, cache::key("symbols", &format!("{own} {file} {debug_file}"))))
    }

    /// `None` unless Go built it.
    pub fn go_table(&self) -> Option<&GoTable> {
        self.go_table.get_or_init(|| GoTable::read(&self.file)).as_ref()
    }

    /// The Go functions that were stripped from `symbols`.
    fn go_functions(&self, symbols: &SymbolList) -> Vec<(Range<LinkAddress>, String)> {
        let Some(table) = self.go_table() else { return Vec::new() };
        let is_listed = |start| symbols.containing(start).is_some_and(|symbol| symbol.is_sized);
        let stripped = table.functions().filter(|function| !is_listed(function.addresses.start));
        stripped.map(|function| (function.addresses, function.name.into())).collect()
    }

    fn read_symbols(&self, table: &mut SymbolList) -> io::Result<()> {
        let files = [&self.file, self.dwarf_file()];
        if let Some(file) = files.into_iter().find(|file| file.has_section(".symtab")) {
            table.add_table(file, &self.file, elf::SHT_SYMTAB)?;
        } else if self.is_unpacked() && self.go_table().is_none() {
            self.warn("it was unpacked in memory, where only exported functions have names; profile an unpacked copy, as from `upx -d`, or name that copy's directory with --symbol-dir".into());
        }
        table.add_table(&self.file, &self.file, elf::SHT_DYNSYM)?;
        if let Some(packed) = self.file.section(".gnu_debugdata")? {
            table.add_table(&unpack_mini_debug_info(&packed.bytes)?, &self.file, elf::SHT_SYMTAB)?;
        }
        self.file.damage.as_ref().map_or(Ok(()), |damage| Err(corrupt(damage)))
    }

    /// The names of its undefined dynamic symbols.
    pub fn imports(&self) -> Vec<String> {
        let Ok(table) = RawSymbols::read(&self.file, elf::SHT_DYNSYM) else { return Vec::new() };
        table.entries.iter().filter(|raw| raw.section == 0).map(|raw| table.name(raw).to_string()).collect()
    }

    pub fn function_names(&self) -> impl Iterator<Item = String> {
        self.symbols().iter().map(|symbol| self.symbols().function(&symbol).name)
    }

    /// An address as its symbol and offset, such as `name+0x10`.
    pub fn describe(&self, address: LinkAddress) -> Option<String> {
        let symbol = self.symbols().containing(address)?;
        let (name, offset) = (self.symbols().function(&symbol).name, address.0 - symbol.addresses.start.0);
        Some(if offset == 0 { name } else { format!("{name}+{offset:#x}") })
    }

    pub fn is_same_build(&self, other: &Self) -> bool {
        (&self.file.build_id, self.file.stamp()) == (&other.file.build_id, other.file.stamp())
    }

    pub fn is_sanitizer_library(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        SANITIZERS
            .iter()
            .any(|runtime| name.starts_with(&format!("lib{runtime}.")) || name.contains(&format!("_rt.{runtime}")))
    }

    pub fn links_sanitizer(&self) -> bool {
        SANITIZERS.iter().any(|runtime| self.symbols().has(&format!("__{runtime}_init")))
    }

    pub fn is_vdso(&self) -> bool {
        self.path.as_os_str() == "[vdso]"
    }

    /// Whether it was copied from a process's memory, and has no file.
    pub fn is_unpacked(&self) -> bool {
        matches!(self.file.content, Content::Memory(_)) && !self.is_vdso()
    }

    /// A packer's stub is a static program without sections.
    pub fn seems_packed(&self) -> bool {
        self.file.has_derived_sections && self.file.is_static() && !self.is_unpacked()
    }

    pub fn is_built_by_rustc(&self) -> bool {
        let producers = self.file.section(".comment").ok().flatten();
        producers.is_some_and(|producers| {
            producers.bytes.split(|&byte| byte == 0).any(|producer| producer.starts_with(b"rustc "))
        })
    }

    /// Keeps a problem with this module for the user to see.
    pub fn warn(&self, problem: String) {
        self.warnings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(format!("{}: {problem}", self.path.display()));
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
