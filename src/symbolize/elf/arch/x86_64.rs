use super::super::file::{ElfFile, Section};
use super::Stub;
use crate::address::LinkAddress;

pub const STUB_SECTIONS: &[&str] = &[".plt", ".plt.sec", ".plt.got", ".iplt"];

pub fn jump_target(code: &[u8], start: LinkAddress) -> Option<LinkAddress> {
    let distance = match *code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(code) {
        [0xe9, a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
        [0xeb, short] => short.cast_signed().into(),
        _ => return None,
    };
    Some(LinkAddress(start.0.checked_add(code.len() as u64)?.checked_add_signed(distance.into())?))
}

/// Each linker lays its stubs out differently, but all of them hold one `jmp *slot`.
pub fn stubs(file: &ElfFile, section: &Section, code: &[u8]) -> Vec<Stub> {
    let is_short = section.entry_size == 8 || matches!(code, [0xff, 0x25, _, _, _, _, 0x66, 0x90, ..]);
    let size = if is_short { 8 } else { 16 };
    let offset_table =
        file.find_section(".got.plt").or(file.find_section(".got")).map_or(0, |table| table.addresses.start);
    let stub = |(index, entry): (usize, &[u8])| {
        let start = section.addresses.start.checked_add((index * size) as u64)?;
        let (at, jump) = entry.windows(6).enumerate().find(|(_, code)| matches!(code, [0xff, 0x25 | 0xa3, ..]))?;
        let operand = i32::from_le_bytes(jump[2..].try_into().ok()?);
        let slot = match (file.is_64_bit, jump[1]) {
            (true, _) => start.wrapping_add(at as u64 + 6).wrapping_add_signed(operand.into()),
            (false, 0x25) => u64::from(operand.cast_unsigned()),
            (false, _) => offset_table.wrapping_add_signed(operand.into()),
        };
        Some(Stub { addresses: start..start.checked_add(size as u64)?, slot })
    };
    code.chunks(size).enumerate().filter_map(stub).collect()
}
