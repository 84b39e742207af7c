use crate::address::RuntimeAddress;

pub const REGISTER_COUNT: usize = 66;
const DWARF_LINK_REGISTER: usize = 65;

// Places in `pt_regs`, which samples number in the same way.
pub const NEXT_INSTRUCTION: usize = 32;
pub const LINK: usize = 36;

/// r0 to r31, nip, link.
pub const SAMPLED_REGISTERS: u64 = ((2 << NEXT_INSTRUCTION) - 1) | 1 << LINK;
pub const SAMPLED_COUNT: usize = SAMPLED_REGISTERS.count_ones() as usize;

/// The program counter, and the other registers by DWARF number.
pub fn from_sample(sampled: &[u64; SAMPLED_COUNT], _is_32_bit: bool) -> (RuntimeAddress, [u64; REGISTER_COUNT]) {
    let [general @ .., pc, link] = *sampled;
    let mut registers = [0; REGISTER_COUNT];
    registers[..32].copy_from_slice(&general);
    registers[DWARF_LINK_REGISTER] = link;
    (RuntimeAddress(pc), registers)
}

pub const RETURN_REGISTER: u64 = 1 << LINK;

/// At a function's first instruction, from that register and the top of the stack.
pub fn return_address(link: u64, _: Option<u64>, _: bool) -> Option<u64> {
    Some(link)
}

/// This far before a system call's return address, its number and arguments are in place.
pub const CALL_LEAD_BYTES: u64 = 4;
/// r0, r3, r4.
pub const CALL_REGISTERS: u64 = 0b1_1001;

/// The call's number and its first two arguments.
pub fn call_from_sample(sampled: [u64; 3]) -> [u64; 3] {
    sampled
}
