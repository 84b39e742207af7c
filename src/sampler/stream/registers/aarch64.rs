use crate::address::RuntimeAddress;

pub const REGISTER_COUNT: usize = 32;

/// x0 to x30, sp, pc.
pub const SAMPLED_REGISTERS: u64 = (1 << 33) - 1;
pub const SAMPLED_COUNT: usize = SAMPLED_REGISTERS.count_ones() as usize;

/// The program counter, and the other registers by DWARF number.
pub fn from_sample(sampled: &[u64; SAMPLED_COUNT], is_32_bit: bool) -> (RuntimeAddress, [u64; REGISTER_COUNT]) {
    let [registers @ .., pc] = *sampled;
    // 32-bit Arm code isn't unwound, and with no stack pointer it can't be mistaken for 64-bit.
    (RuntimeAddress(pc), if is_32_bit { [0; REGISTER_COUNT] } else { registers })
}

/// x30.
pub const RETURN_REGISTER: u64 = 1 << 30;

/// At a function's first instruction, from that register and the top of the stack. It may be signed.
pub fn return_address(link: u64, _: Option<u64>, is_32_bit: bool) -> Option<u64> {
    (!is_32_bit).then_some(link & RuntimeAddress::user_bits())
}

/// This far before a system call's return address, its number and first arguments are in place. It is one instruction
/// before the call, since the kernel steps over a breakpoint's instruction.
pub const CALL_LEAD_BYTES: u64 = 8;
/// x0, x1, x8.
pub const CALL_REGISTERS: u64 = 0b1_0000_0011;

/// The call's number and its first two arguments.
pub fn call_from_sample([x0, x1, x8]: [u64; 3]) -> [u64; 3] {
    [x8, x0, x1]
}
