//! The functions that each unit defines, by where their code starts.

use gimli::{UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use super::Slice;
use crate::address::LinkAddress;

type Starts = FxHashMap<Option<LinkAddress>, Vec<UnitOffset>>;

/// Keyed by where the unit is in memory. Each unit is read when it is first asked about.
#[derive(Default)]
pub struct Definitions(FxHashMap<usize, Starts>);

impl Definitions {
    /// The entries of the functions that start at `start`. For `None`, those that have no code.
    pub fn at(&mut self, unit: UnitRef<'_, Slice<'_>>, start: Option<LinkAddress>) -> &[UnitOffset] {
        let starts = self.0.entry(std::ptr::from_ref(unit.unit) as usize);
        starts.or_insert_with(|| read(unit).unwrap_or_default()).get(&start).map_or(&[], Vec::as_slice)
    }
}

fn read(unit: UnitRef<'_, Slice<'_>>) -> gimli::Result<Starts> {
    let mut starts = Starts::default();
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        let is_declaration =
            || abbreviation.attributes().iter().any(|attribute| attribute.name() == gimli::DW_AT_declaration);
        if abbreviation.tag() == gimli::DW_TAG_subprogram && !is_declaration() {
            let first = unit.die_ranges(&unit.entry(offset)?)?.next()?;
            starts.entry(first.map(|range| LinkAddress(range.begin))).or_default().push(offset);
        }
    }
    Ok(starts)
}
