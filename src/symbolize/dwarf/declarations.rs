//! Reads a function's declaration from DWARF: its names, its scope and its place in the source.
//!
//! addr2line gives only a name, and names are ambiguous: static functions share them, and GCC
//! calls every lambda `operator()`.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use super::Slice;
use crate::address::LinkAddress;
use crate::profile;

/// An inlined copy refers to its origin, and that to its declaration. Only corrupt chains are long.
const LONGEST_CHAIN: usize = 16;
const DEEPEST_SCOPE: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Declaration {
    pub name: Option<String>,
    pub linkage_name: Option<String>,
    pub file: Option<String>,
    pub line: u32,
    pub column: u32,
    pub is_external: bool,
    /// The position of the entry that all copies of the function refer to.
    pub origin: (Option<gimli::DwoId>, usize),
    /// For a function in a language with scopes that has no readable linkage name: `ns::Class::`.
    pub scope: String,
    /// The debug info has only lines and bare names, as under `-g1`, in a language whose names need their scope.
    pub lacks_scope: bool,
    /// Set like `scope`: the start of a copy that wasn't inlined. That copy's symbol has the full name.
    pub out_of_line_start: Option<LinkAddress>,
}

type LazyUnit<'a> = (UnitHeader<Slice<'a>>, OnceCell<Option<Unit<Slice<'a>>>>);

/// The nesting of a unit's functions, and their out-of-line copies. One pass over the unit finds both.
#[derive(Default)]
struct UnitSummary {
    /// The enclosing scope of each scope and function.
    parents: FxHashMap<UnitOffset, UnitOffset>,
    /// The start of a concrete copy of each abstract function.
    copies: FxHashMap<UnitOffset, LinkAddress>,
}

pub struct Declarations<'a> {
    dwarf: Arc<Dwarf<Slice<'a>>>,
    /// The units of the main file and of the supplement, for references from one unit to another.
    units: [OnceCell<Vec<LazyUnit<'a>>>; 2],
    /// The skeleton of each split unit. It is in the main file, and has the unit's line table.
    skeletons: OnceCell<FxHashMap<gimli::DwoId, Unit<Slice<'a>>>>,
    summaries: RefCell<FxHashMap<*const Unit<Slice<'a>>, Rc<UnitSummary>>>,
    /// Whether a linkage name is mangled in a way that can't be undone.
    is_unreadable: fn(&str) -> bool,
}

impl<'a> Declarations<'a> {
    pub fn new(dwarf: Arc<Dwarf<Slice<'a>>>, is_unreadable: fn(&str) -> bool) -> Self {
        Self {
            dwarf,
            units: Default::default(),
            skeletons: OnceCell::new(),
            summaries: RefCell::default(),
            is_unreadable,
        }
    }

    /// Where the function's range that holds `address` starts.
    pub fn range_start(
        unit: UnitRef<'_, Slice<'a>>,
        entry: UnitOffset,
        address: LinkAddress,
    ) -> gimli::Result<Option<LinkAddress>> {
        let mut ranges = unit.die_ranges(&unit.entry(entry)?)?;
        while let Some(range) = ranges.next()? {
            if (range.begin..range.end).contains(&address.0) {
                return Ok(Some(LinkAddress(range.begin)));
            }
        }
        Ok(None)
    }

    /// Whether the unit was compiled without optimization. Only GCC records its flags.
    pub fn is_unoptimized(unit: UnitRef<'_, Slice<'a>>) -> Option<bool> {
        let producer = unit.entry(unit.header.root_offset()).ok()?.attr_value(gimli::DW_AT_producer)?;
        let producer = unit.attr_string(producer).ok()?.to_string_lossy();
        let level = producer.split(' ').rfind(|word| word.starts_with("-O"));
        let has_flags = producer.starts_with("GNU C") && producer.contains(" -");
        level.map(|level| level == "-O0").or(has_flags.then_some(true))
    }

    pub fn describe<'s>(
        &'s self,
        mut unit: UnitRef<'s, Slice<'a>>,
        mut offset: UnitOffset,
    ) -> gimli::Result<Declaration> {
        let has_scopes = has_scopes(unit)?;
        let mut declaration = Declaration::default();
        let mut chain = Vec::new();
        while chain.len() < LONGEST_CHAIN {
            chain.push((unit, offset));
            let Some(next) = self.fill_from_entry(unit, offset, &mut declaration)? else { break };
            let Some(referred) = self.resolve(unit, next) else { break };
            (unit, offset) = referred;
        }
        declaration.origin = (unit.dwo_id, unit.header.offset().0 + offset.0);
        if has_scopes && declaration.linkage_name.as_deref().is_none_or(self.is_unreadable) {
            declaration.scope = self.scope(unit, offset)?;
            declaration.lacks_scope = declaration.scope.is_empty() && declaration.linkage_name.is_none();
            declaration.out_of_line_start =
                chain.iter().find_map(|&(unit, offset)| self.summary(unit).copies.get(&offset).copied());
        }
        Ok(declaration)
    }

    /// Fills the missing fields of `declaration` from one entry. Returns the entry's origin or specification.
    fn fill_from_entry(
        &self,
        unit: UnitRef<'_, Slice<'a>>,
        offset: UnitOffset,
        declaration: &mut Declaration,
    ) -> gimli::Result<Option<AttributeValue<Slice<'a>>>> {
        let mut next = None;
        for attribute in unit.entry(offset)?.attrs() {
            let text = || unit.attr_string(attribute.value()).map(|text| profile::text(text.slice()).into_owned());
            let number = || attribute.udata_value().unwrap_or(0) as u32;
            match attribute.name() {
                gimli::DW_AT_name if declaration.name.is_none() => declaration.name = Some(text()?),
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name if declaration.linkage_name.is_none() => {
                    declaration.linkage_name = Some(text()?);
                }
                gimli::DW_AT_decl_file if declaration.file.is_none() => {
                    if let AttributeValue::FileIndex(index) = attribute.value() {
                        declaration.file = self.file(unit, index);
                    }
                }
                gimli::DW_AT_decl_line if declaration.line == 0 => declaration.line = number(),
                gimli::DW_AT_decl_column if declaration.column == 0 => declaration.column = number(),
                gimli::DW_AT_external => declaration.is_external |= attribute.value() == AttributeValue::Flag(true),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => next = Some(attribute.value()),
                _ => {}
            }
        }
        Ok(next)
    }

    fn resolve<'s>(
        &'s self,
        from: UnitRef<'s, Slice<'a>>,
        reference: AttributeValue<Slice<'a>>,
    ) -> Option<(UnitRef<'s, Slice<'a>>, UnitOffset)> {
        let is_in_main = std::ptr::eq(from.dwarf, &*self.dwarf);
        match reference {
            AttributeValue::UnitRef(offset) => Some((from, offset)),
            AttributeValue::DebugInfoRef(offset) if from.dwo_id.is_some() && !is_in_main => {
                Some((from, offset.to_unit_offset(&from.header)?))
            }
            AttributeValue::DebugInfoRef(offset) => self.unit_at(offset, !is_in_main),
            AttributeValue::DebugInfoRefSup(offset) => self.unit_at(offset, true),
            _ => None,
        }
    }

    fn unit_at(&self, offset: DebugInfoOffset, in_supplement: bool) -> Option<(UnitRef<'_, Slice<'a>>, UnitOffset)> {
        let dwarf = if in_supplement { self.dwarf.sup()? } else { &self.dwarf };
        let units = self.units[usize::from(in_supplement)]
            .get_or_init(|| headers(dwarf).map(|header| (header, OnceCell::new())).collect());
        let (header, unit) =
            units[..units.partition_point(|(header, _)| header.debug_info_offset() <= Some(offset))].last()?;
        let unit = unit.get_or_init(|| dwarf.unit(*header).ok()).as_ref()?;
        Some((unit.unit_ref(dwarf), offset.to_unit_offset(header)?))
    }

    fn file(&self, unit: UnitRef<'_, Slice<'a>>, index: u64) -> Option<String> {
        let skeleton = |id| {
            let all = || {
                headers(&self.dwarf)
                    .filter_map(|header| self.dwarf.unit(header).ok())
                    .filter_map(|unit| Some((unit.dwo_id?, unit)))
                    .collect()
            };
            Some(self.skeletons.get_or_init(all).get(&id)?.unit_ref(&self.dwarf))
        };
        let unit = unit.dwo_id.and_then(skeleton).unwrap_or(unit);
        let lines = unit.unit.line_program.as_ref()?.header();
        let file = lines.file(index)?;
        let text = |value| unit.attr_string(value).ok();
        // Directory 0 is the compilation directory itself.
        let directory = file.directory(lines).and_then(text);
        let base = unit.comp_dir.filter(|_| file.directory_index() != 0 || directory.is_none());
        let parts = [base, directory, Some(text(file.path_name())?)];
        let path: std::path::PathBuf =
            parts.into_iter().flatten().map(|part| part.to_string_lossy().into_owned()).collect();
        Some(path.to_string_lossy().into_owned())
    }

    fn scope<'s>(&'s self, unit: UnitRef<'s, Slice<'a>>, mut offset: UnitOffset) -> gimli::Result<String> {
        let summary = self.summary(unit);
        let mut scope = String::new();
        for _ in 0..DEEPEST_SCOPE {
            let Some(&parent) = summary.parents.get(&offset) else { break };
            offset = parent;
            let mut enclosing = Declaration::default();
            // A function that is defined outside its class has its name and scope where it is declared.
            if let Some(AttributeValue::UnitRef(declared)) = self.fill_from_entry(unit, parent, &mut enclosing)? {
                self.fill_from_entry(unit, declared, &mut enclosing)?;
                offset = declared;
            }
            let unnamed = match unit.entry(parent)?.tag() {
                gimli::DW_TAG_namespace => "(anonymous namespace)",
                _ => "{lambda}",
            };
            let name = enclosing.name.as_deref().filter(|name| !name.starts_with("<lambda")).unwrap_or(unnamed);
            scope = format!("{name}::{scope}");
        }
        Ok(scope)
    }

    fn summary(&self, unit: UnitRef<'_, Slice<'a>>) -> Rc<UnitSummary> {
        let mut summaries = self.summaries.borrow_mut();
        summaries
            .entry(std::ptr::from_ref(unit.unit))
            .or_insert_with(|| Rc::new(summarize(unit).unwrap_or_default()))
            .clone()
    }
}

fn headers<'a>(dwarf: &Dwarf<Slice<'a>>) -> impl Iterator<Item = UnitHeader<Slice<'a>>> + use<'a> {
    let mut units = dwarf.units();
    std::iter::from_fn(move || units.next().ok()?)
}

fn has_scopes(unit: UnitRef<'_, Slice<'_>>) -> gimli::Result<bool> {
    use gimli::{DW_LANG_C, DW_LANG_C11, DW_LANG_C17, DW_LANG_C89, DW_LANG_C99, DW_LANG_Go, DW_LANG_Mips_Assembler};
    let language = unit.entry(unit.header.root_offset())?.attr_value(gimli::DW_AT_language);
    let flat = [DW_LANG_C, DW_LANG_C89, DW_LANG_C99, DW_LANG_C11, DW_LANG_C17, DW_LANG_Go, DW_LANG_Mips_Assembler];
    Ok(!flat.into_iter().any(|flat| language == Some(AttributeValue::Language(flat))))
}

fn summarize(unit: UnitRef<'_, Slice<'_>>) -> gimli::Result<UnitSummary> {
    use gimli::{DW_TAG_class_type, DW_TAG_namespace, DW_TAG_structure_type, DW_TAG_subprogram, DW_TAG_union_type};
    let mut summary = UnitSummary::default();
    let mut open: Vec<(isize, UnitOffset)> = Vec::new();
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        while open.pop_if(|(open_depth, _)| *open_depth >= depth).is_some() {}
        let tag = abbreviation.tag();
        if ![DW_TAG_namespace, DW_TAG_class_type, DW_TAG_structure_type, DW_TAG_union_type, DW_TAG_subprogram]
            .contains(&tag)
        {
            continue;
        }
        summary.parents.extend(open.last().map(|&(_, parent)| (offset, parent)));
        open.push((depth, offset));
        let has = |name| abbreviation.attributes().iter().any(|attribute| attribute.name() == name);
        if tag == DW_TAG_subprogram && (has(gimli::DW_AT_low_pc) || has(gimli::DW_AT_ranges)) {
            let entry = unit.entry(offset)?;
            if let Some(AttributeValue::UnitRef(origin)) = entry.attr_value(gimli::DW_AT_abstract_origin)
                && let Some(range) = unit.die_ranges(&entry)?.next()?
            {
                summary.copies.insert(origin, LinkAddress(range.begin));
            }
        }
    }
    Ok(summary)
}
