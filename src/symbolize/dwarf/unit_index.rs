//! Finds the one compilation unit that covers an address, so that the others needn't be read.
//!
//! addr2line starts by reading the head of every unit, which for libc takes 50 ms and 25 MB.

use std::cell::OnceCell;
use std::ops::Range;

use addr2line::Context;
use gimli::{Dwarf, Section, Unit, UnitHeader};

use super::Slice;

/// A unit, and an addr2line context for that unit alone. A lookup that follows a reference out of it may fail.
pub struct UnitContext<'a> {
    pub unit: Unit<Slice<'a>>,
    pub context: Context<Slice<'a>>,
}

type LazyContext<'a> = OnceCell<Option<Box<UnitContext<'a>>>>;

pub enum CoveringUnit<'i, 'a> {
    None,
    One(&'i UnitContext<'a>),
    /// The index can't tell, so all units must be read.
    Unknown,
}

struct Span {
    addresses: Range<u64>,
    /// The highest end of this span and those before it.
    highest_end: u64,
    unit: usize,
}

/// The address ranges of the units, from `.debug_aranges`.
#[derive(Default)]
pub struct UnitIndex<'a> {
    /// Sorted by their starts.
    spans: Vec<Span>,
    units: Vec<(UnitHeader<Slice<'a>>, LazyContext<'a>)>,
    /// Whether every unit is in the index. Clang's are not by default.
    is_complete: bool,
}

impl<'a> UnitIndex<'a> {
    /// `None` if the table is damaged, or if units need a supplement, which each context would read anew.
    pub fn read(dwarf: &Dwarf<Slice<'a>>) -> Option<Self> {
        if dwarf.sup().is_some() {
            return None;
        }
        let (mut headers, mut units) = (dwarf.units(), Vec::new());
        while let Some(header) = headers.next().ok()? {
            units.push((header, OnceCell::new()));
        }
        let (mut sets, mut spans, mut is_listed) =
            (dwarf.debug_aranges.headers(), Vec::new(), vec![false; units.len()]);
        while let Some(set) = sets.next().ok()? {
            let offset = Some(set.debug_info_offset());
            let unit = units.binary_search_by_key(&offset, |(header, _)| header.debug_info_offset()).ok()?;
            is_listed[unit] = true;
            let mut entries = set.entries();
            while let Some(entry) = entries.next().ok()? {
                // What the linker discarded is left at address 0.
                if let gimli::Range { begin: begin @ 1.., end } = entry.range() {
                    spans.push(Span { addresses: begin..end, highest_end: end, unit });
                }
            }
        }
        spans.sort_unstable_by_key(|span| span.addresses.start);
        for index in 1..spans.len() {
            spans[index].highest_end = spans[index].highest_end.max(spans[index - 1].highest_end);
        }
        Some(Self { spans, units, is_complete: !is_listed.contains(&false) })
    }

    fn covering(&self, address: u64) -> impl Iterator<Item = &Span> {
        let before = self.spans[..self.spans.partition_point(|span| span.addresses.start <= address)].iter().rev();
        before.take_while(move |span| span.highest_end > address).filter(move |span| span.addresses.end > address)
    }

    fn context(&self, dwarf: &Dwarf<Slice<'a>>, span: &Span) -> Option<&UnitContext<'a>> {
        let (header, context) = &self.units[span.unit];
        context.get_or_init(|| UnitContext::read(dwarf, *header)).as_deref()
    }

    /// Up to `most` of the units that claim the address.
    pub fn all(&self, dwarf: &Dwarf<Slice<'a>>, address: u64, most: usize) -> Vec<&Unit<Slice<'a>>> {
        self.covering(address).take(most).filter_map(|span| Some(&self.context(dwarf, span)?.unit)).collect()
    }

    pub fn find(&self, dwarf: &Dwarf<Slice<'a>>, address: u64) -> CoveringUnit<'_, 'a> {
        let mut covering = self.covering(address);
        match (covering.next(), covering.next()) {
            (None, _) if self.is_complete => CoveringUnit::None,
            (Some(span), None) => self.context(dwarf, span).map_or(CoveringUnit::Unknown, CoveringUnit::One),
            _ => CoveringUnit::Unknown,
        }
    }
}

impl<'a> UnitContext<'a> {
    /// `None` if the unit is damaged, or is the skeleton of a split unit.
    fn read(dwarf: &Dwarf<Slice<'a>>, header: UnitHeader<Slice<'a>>) -> Option<Box<Self>> {
        let unit = dwarf.unit(header).ok().filter(|unit| unit.dwo_id.is_none())?;
        let bytes =
            dwarf.debug_info.reader().slice().get(header.offset().0..)?.get(..header.length_including_self())?;
        let alone = Dwarf {
            debug_info: Slice::new(bytes, gimli::Reader::endian(dwarf.debug_info.reader())).into(),
            debug_abbrev: dwarf.debug_abbrev,
            debug_addr: dwarf.debug_addr,
            debug_line: dwarf.debug_line,
            debug_line_str: dwarf.debug_line_str,
            debug_str: dwarf.debug_str,
            debug_str_offsets: dwarf.debug_str_offsets,
            ranges: dwarf.ranges,
            ..Dwarf::default()
        };
        Some(Box::new(Self { unit, context: Context::from_dwarf(alone).ok()? }))
    }
}
