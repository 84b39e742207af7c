//! Loads a binary's DWARF, wherever its parts are, and looks addresses up in it.

use std::cell::{Cell, OnceCell};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use bytes::Bytes;
use gimli::{Dwarf, DwarfPackage, EndianSlice, RunTimeEndian, SectionId, UnitOffset, UnitRef};
use typed_arena::Arena;

use super::Slice;
use super::unit_index::{CoveringUnit, UnitContext, UnitIndex};
use crate::address::LinkAddress;
use crate::symbolize::elf::{ElfFile, corrupt};
use crate::symbolize::locate::{self, Binary, Wanted};

pub struct DebugInfo<'a> {
    pub dwarf: Arc<Dwarf<Slice<'a>>>,
    index: UnitIndex<'a>,
    all_units: OnceCell<gimli::Result<Context<Slice<'a>>>>,
    binary: Arc<Binary>,
    arena: &'a Arena<Bytes>,
    packages: OnceCell<Vec<DwarfPackage<Slice<'a>>>>,
    has_missed_split_unit: Cell<bool>,
}

/// The compilation unit and the frames at an address.
pub struct Found<'d, 'a> {
    pub unit: UnitRef<'d, Slice<'a>>,
    /// Innermost first.
    pub frames: Vec<FoundFrame<'d>>,
}

pub struct FoundFrame<'d> {
    /// `None` where there are only lines, as for assembly code.
    pub entry: Option<UnitOffset>,
    pub file: Option<&'d str>,
    pub line: u32,
}

impl<'a> DebugInfo<'a> {
    /// `None` if the binary has no DWARF.
    pub fn load(binary: &Arc<Binary>, arena: &'a Arena<Bytes>) -> io::Result<Option<Self>> {
        let file = binary.dwarf_file();
        if !file.has_section(".debug_info") {
            return Ok(None);
        }
        let mut dwarf = Dwarf::load(|id| section(file, needed(id).map(SectionId::name), arena))?;
        if let Some(supplement) = locate::supplement(binary).map_err(corrupt)? {
            dwarf.load_sup(|id| section(&supplement, needed(id).map(SectionId::name), arena))?;
        }
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        Ok(Some(Self {
            index: UnitIndex::read(&dwarf).unwrap_or_default(),
            all_units: OnceCell::new(),
            dwarf: Arc::new(dwarf),
            binary: binary.clone(),
            arena,
            packages: OnceCell::new(),
            has_missed_split_unit: Cell::new(false),
        }))
    }

    pub fn find(&self, LinkAddress(address): LinkAddress) -> gimli::Result<Option<Found<'_, 'a>>> {
        match self.index.find(&self.dwarf, address) {
            CoveringUnit::None => return Ok(None),
            CoveringUnit::One(UnitContext { unit, context }) => {
                if let Ok(frames) = self.frames(context, address) {
                    return Ok(Some(Found { unit: unit.unit_ref(&self.dwarf), frames }));
                }
            }
            CoveringUnit::Unknown => {}
        }
        let context = self.all_units.get_or_init(|| Context::from_arc_dwarf(self.dwarf.clone()));
        let context = context.as_ref().map_err(|error| *error)?;
        let frames = self.frames(context, address)?;
        Ok(self.with_split_units(context.find_dwarf_and_unit(address)).map(|unit| Found { unit, frames }))
    }

    /// The units with code at the address. A linker that folds functions can leave several.
    pub fn units_at(&self, LinkAddress(address): LinkAddress) -> Vec<UnitRef<'_, Slice<'a>>> {
        /// Each unit that uses an inline function may claim it, and reading a unit takes time.
        const MOST_UNITS: usize = 4;
        self.index.all(&self.dwarf, address, MOST_UNITS).into_iter().map(|unit| unit.unit_ref(&self.dwarf)).collect()
    }

    fn frames<'d>(&self, context: &'d Context<Slice<'a>>, address: u64) -> gimli::Result<Vec<FoundFrame<'d>>> {
        let mut found = self.with_split_units(context.find_frames(address))?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
            frames.push(FoundFrame { entry: frame.dw_die_offset, file, line: line.unwrap_or(0) });
        }
        Ok(frames)
    }

    /// Finishes a lookup, loading each split unit that it asks for.
    fn with_split_units<L: LookupContinuation<Buf = Slice<'a>>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            lookup = match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => continuation.resume(self.split_unit(&load).map(Arc::new)),
            };
        }
    }

    fn split_unit(&self, load: &SplitDwarfLoad<Slice<'a>>) -> Option<Dwarf<Slice<'a>>> {
        let packages = self.packages.get_or_init(|| {
            let open = |path: &Path| {
                let file = ElfFile::open(path).ok()?;
                // A package's index points into every section, needed or not.
                let load = |id: SectionId| section(&file, id.dwo_name(), self.arena).map_err(|_| gimli::Error::Io);
                DwarfPackage::load(load, Slice::default()).ok()
            };
            locate::candidates(&self.binary, Wanted::Package).filter_map(|path| open(&path)).collect()
        });
        let path = |text: Option<Slice<'a>>| Path::new(OsStr::from_bytes(text.unwrap_or_default().slice()));
        let from_file = |path: &Path| {
            let file = ElfFile::open(path).ok()?;
            let mut dwarf =
                Dwarf::load(|id| section(&file, needed(id).and_then(SectionId::dwo_name), self.arena)).ok()?;
            dwarf.make_dwo(&load.parent);
            let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
            (unit.dwo_id == Some(load.dwo_id)).then_some(dwarf)
        };
        let found =
            packages.iter().find_map(|package| package.find_cu(load.dwo_id, &load.parent).ok()?).or_else(|| {
                let wanted = Wanted::SplitUnit { directory: path(load.comp_dir), name: path(load.path) };
                locate::candidates(&self.binary, wanted).find_map(|path| from_file(&path))
            });
        if found.is_none() && !self.has_missed_split_unit.replace(true) {
            let name = path(load.path).display();
            self.binary.warn(format!("{name} is missing or from another build, so inlined functions may be missing"));
        }
        found
    }
}

/// Leaves out the sections on variables, macros and types, which are often the largest.
fn needed(id: SectionId) -> Option<SectionId> {
    use SectionId::*;
    (!matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes)).then_some(id)
}

fn section<'a>(file: &ElfFile, name: Option<&str>, arena: &'a Arena<Bytes>) -> io::Result<Slice<'a>> {
    let data = name.map(|name| file.debug_section(name)).transpose()?.flatten();
    let endian = if file.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little };
    Ok(EndianSlice::new(data.map_or(&[], |data| arena.alloc(data)), endian))
}
