//! Finds the one compilation unit that covers an address, so that the others needn't be read.
//!
//! addr2line starts by reading the head of every unit, which for libc takes 50 ms and 25 MB.

use std::cell::OnceCell;
use std::ops::Range;

use addr2line::Context;
use gimli::{Dwarf, Section, Unit, UnitHeader};

use super::Slice;

/// A unit, and a context that sees only it. A reference to another unit may fail a lookup there.
pub struct Single<'a> {
    pub unit: Unit<Slice<'a>>,
    pub context: Context<Slice<'a>>,
}

type LazySingle<'a> = OnceCell<Option<Box<Single<'a>>>>;

pub enum Cover<'i, 'a> {
    Nothing,
    One(&'i Single<'a>),
    /// Only reading all units can tell.
    Unclear,
}

struct Span {
    addresses: Range<u64>,
    /// The highest end of this span and those before it.
    reach: u64,
    unit: usize,
}

/// What `.debug_aranges` says.
#[derive(Default)]
pub struct UnitIndex<'a> {
    /// Sorted by their starts.
    spans: Vec<Span>,
    units: Vec<(UnitHeader<Slice<'a>>, LazySingle<'a>)>,
    /// Clang, for one, doesn't list its units.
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
                    spans.push(Span { addresses: begin..end, reach: end, unit });
                }
            }
        }
        spans.sort_unstable_by_key(|span| span.addresses.start);
        for index in 1..spans.len() {
            spans[index].reach = spans[index].reach.max(spans[index - 1].reach);
        }
        Some(Self { spans, units, is_complete: !is_listed.contains(&false) })
    }

    pub fn cover(&self, dwarf: &Dwarf<Slice<'a>>, address: u64) -> Cover<'_, 'a> {
        let before = self.spans[..self.spans.partition_point(|span| span.addresses.start <= address)].iter().rev();
        let mut covering = before.take_while(|span| span.reach > address).filter(|span| span.addresses.end > address);
        match (covering.next(), covering.next()) {
            (None, _) if self.is_complete => Cover::Nothing,
            (Some(span), None) => {
                let (header, single) = &self.units[span.unit];
                single.get_or_init(|| Single::read(dwarf, *header)).as_deref().map_or(Cover::Unclear, Cover::One)
            }
            _ => Cover::Unclear,
        }
    }
}

impl<'a> Single<'a> {
    /// `None` for a split unit too.
    fn read(dwarf: &Dwarf<Slice<'a>>, header: UnitHeader<Slice<'a>>) -> Option<Box<Self>> {
        let unit = dwarf.unit(header).ok().filter(|unit| unit.dwo_id.is_none())?;
        let bytes =
            dwarf.debug_info.reader().slice().get(header.offset().0..)?.get(..header.length_including_self())?;
        let alone = Dwarf {
            debug_info: Slice::new(bytes, gimli::NativeEndian).into(),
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
