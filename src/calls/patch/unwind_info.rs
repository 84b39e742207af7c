//! What a module's unwind data says of its code: where functions are, and where exceptions land.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DwEhPe, EhFrame, EhFrameOffset, EndianSlice, LittleEndian, Pointer, Reader,
    RegisterRule, UnwindContext, UnwindSection, UnwindTableRow, constants,
};

use super::arch;
use crate::symbolize::Binary;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// One entry of `.eh_frame`.
pub struct Described {
    pub addresses: Range<u64>,
    /// At its start, the return address is where a call leaves it.
    pub starts_like_a_function: bool,
    pub is_signal_frame: bool,
    pub exception_table: Option<u64>,
    offset: usize,
}

#[derive(Default)]
pub struct UnwindInfo {
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// Sorted.
    pub entries: Vec<Described>,
}

/// Code that may throw, and where its exceptions go.
pub struct Handler {
    pub guarded: Range<u64>,
    pub landing_pad: u64,
}

impl UnwindInfo {
    pub fn of(binary: &Binary) -> Self {
        let Ok(Some((data, _))) = binary.file.eh_frame() else { return Self::default() };
        let bases = BaseAddresses::default().set_eh_frame(data.address.0);
        let (section, mut context) = (EhFrame::new(&data.bytes, LittleEndian), UnwindContext::new());
        let (mut entries, mut all) = (Vec::new(), section.entries(&bases));
        while let Ok(Some(entry)) = all.next() {
            let CieOrFde::Fde(entry) = entry else { continue };
            let Ok(entry) = entry.parse(EhFrame::cie_from_offset) else { continue };
            let first = entry.unwind_info_for_address(&section, &bases, &mut context, entry.initial_address());
            let returns = |row: &UnwindTableRow<usize>| {
                row.register(entry.cie().return_address_register()) != Some(RegisterRule::Undefined)
            };
            entries.push(Described {
                addresses: entry.initial_address()..entry.end_address(),
                starts_like_a_function: first.is_ok_and(|row| has_no_frame(row) && returns(row)),
                is_signal_frame: entry.is_signal_trampoline(),
                exception_table: entry.lsda().map(|(Pointer::Direct(address) | Pointer::Indirect(address))| address),
                offset: entry.offset(),
            });
        }
        entries.retain(|entry| !entry.addresses.is_empty());
        entries.sort_by_key(|entry| entry.addresses.start);
        Self { bytes: data.bytes, bases, entries }
    }

    /// Whether the function is known to have a frame at `address`, so that a jump from there is no tail call.
    pub fn has_frame_at(&self, address: u64) -> bool {
        let before = &self.entries[..self.entries.partition_point(|entry| entry.addresses.start <= address)];
        let Some(entry) = before.last().filter(|entry| entry.addresses.contains(&address)) else { return false };
        let (section, mut context) = (EhFrame::new(&self.bytes, LittleEndian), UnwindContext::new());
        let entry = section.fde_from_offset(&self.bases, EhFrameOffset(entry.offset), EhFrame::cie_from_offset);
        let row = entry.and_then(|entry| entry.unwind_info_for_address(&section, &self.bases, &mut context, address));
        !row.is_ok_and(has_no_frame)
    }
}

fn has_no_frame(row: &UnwindTableRow<usize>) -> bool {
    matches!(*row.cfa(), CfaRule::RegisterAndOffset { register, offset } if (register.0, offset) == arch::CFA_AT_ENTRY)
}

/// Reads the exception table at `address`, of the function at `start`. `None` if it is of an unknown kind.
pub fn handlers(table: &[u8], address: u64, start: u64) -> Option<Vec<Handler>> {
    let mut bytes = Bytes::new(table, LittleEndian);
    let base = match DwEhPe(bytes.read_u8().ok()?) {
        constants::DW_EH_PE_omit => start,
        encoding if encoding.application() == constants::DW_EH_PE_pcrel => {
            (address + 1).wrapping_add(number(&mut bytes, encoding)?)
        }
        encoding => number(&mut bytes, encoding)?,
    };
    if DwEhPe(bytes.read_u8().ok()?) != constants::DW_EH_PE_omit {
        bytes.read_uleb128().ok()?;
    }
    let (encoding, length) = (DwEhPe(bytes.read_u8().ok()?), bytes.read_uleb128().ok()?);
    let (mut sites, mut handlers) = (bytes.split(length.try_into().ok()?).ok()?, Vec::new());
    while !sites.is_empty() {
        let mut field = || number(&mut sites, encoding);
        let (from, length, pad) = (start.checked_add(field()?)?, field()?, field()?);
        sites.read_uleb128().ok()?;
        if pad != 0 {
            handlers.push(Handler { guarded: from..from.checked_add(length)?, landing_pad: base.checked_add(pad)? });
        }
    }
    Some(handlers)
}

fn number(bytes: &mut Bytes<'_>, encoding: DwEhPe) -> Option<u64> {
    match encoding.format() {
        constants::DW_EH_PE_uleb128 => bytes.read_uleb128().ok(),
        constants::DW_EH_PE_udata4 => bytes.read_u32().ok().map(u64::from),
        constants::DW_EH_PE_sdata4 => bytes.read_i32().ok().map(|number| i64::from(number).cast_unsigned()),
        constants::DW_EH_PE_absptr | constants::DW_EH_PE_udata8 | constants::DW_EH_PE_sdata8 => bytes.read_u64().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_table_gives_its_landing_pads_or_nothing() {
        let table = [0xff, 0x9b, 13, 1, 8, 4, 5, 0x20, 1, 9, 7, 0, 0];
        let found = handlers(&table, 0x9000, 0x1000).unwrap();
        let found: Vec<_> = found.into_iter().map(|handler| (handler.guarded, handler.landing_pad)).collect();
        assert_eq!(found, [(0x1004..0x1009, 0x1020)]);
        assert!(handlers(&table[..10], 0x9000, 0x1000).is_none());
    }
}
