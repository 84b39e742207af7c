use crate::address::RuntimeAddress;

pub const REGISTER_COUNT: usize = 16;

/// ax, bx, cx, dx, si, di, bp, sp, ip, then r8 to r15.
pub const SAMPLED_REGISTERS: u64 = 0x00ff_01ff;
pub const SAMPLED_COUNT: usize = SAMPLED_REGISTERS.count_ones() as usize;

/// The program counter, and the other registers by DWARF number.
pub fn from_sample(sampled: &[u64; SAMPLED_COUNT], is_32_bit: bool) -> (RuntimeAddress, [u64; REGISTER_COUNT]) {
    let [ax, bx, cx, dx, si, di, bp, sp, ip, high @ ..] = *sampled;
    let mut registers = [0; REGISTER_COUNT];
    if is_32_bit {
        registers[..8].copy_from_slice(&[ax, cx, dx, bx, sp, bp, si, di].map(|value| value & 0xffff_ffff));
    } else {
        registers[..8].copy_from_slice(&[ax, dx, cx, bx, si, di, bp, sp]);
        registers[8..].copy_from_slice(&high);
    }
    (RuntimeAddress(ip), registers)
}

/// Any one will do, since a call leaves its return address on the stack.
pub const RETURN_REGISTER: u64 = 1;

/// At a function's first instruction, from that register and the top of the stack.
pub fn return_address(_: u64, top: Option<u64>, is_32_bit: bool) -> Option<u64> {
    top.map(|top| if is_32_bit { top & 0xffff_ffff } else { top })
}

/// This far before a system call's return address, its number and arguments are in place.
pub const CALL_LEAD_BYTES: u64 = 2;
/// ax, si, di.
pub const CALL_REGISTERS: u64 = 0b11_0001;

/// The call's number and its first two arguments.
pub fn call_from_sample([ax, si, di]: [u64; 3]) -> [u64; 3] {
    [ax, di, si]
}
