//! The few arm64 instructions that patching must recognize.

use crate::calls::patch::code::Code;

/// What decides how an instruction can move.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Jump(u64),
    /// With the same instruction for the opposite condition, whose distance is left 0.
    Branch {
        target: u64,
        opposite: u32,
    },
    /// `br`, with its register.
    ComputedJump(u32),
    /// Any other jump to a register, such as `ret`.
    Return,
    Call,
    /// `adr` or `adrp`, with its result.
    Address {
        value: u64,
        is_page: bool,
    },
    /// A load or a store that is not relative to the stack pointer.
    Access,
    /// Indirect calls must land on it. `signs` says that it signs the return address.
    Landing {
        signs: bool,
    },
    /// It means something else at another address.
    Fixed,
    Plain,
}

pub const SYSTEM_CALL: u32 = 0xd400_0001;
/// `mov x8, #139`.
pub const SIGNAL_RETURN_NUMBER: u32 = 0xd280_0008 | (libc::SYS_rt_sigreturn as u32) << 5;

/// 0, which is no instruction, outside the code.
pub fn word_at(code: &Code, address: u64) -> u32 {
    code.bytes_from(address).first_chunk().map_or(0, |word| u32::from_le_bytes(*word))
}

pub fn classify(word: u32, address: u64) -> Class {
    let signed = |shift: u32, bits: u32| i64::from((word << (32 - shift - bits)).cast_signed() >> (32 - bits));
    let target = |shift, bits| address.wrapping_add_signed(4 * signed(shift, bits));
    let branch = |bits: u32, flip: u32| Class::Branch {
        target: target(5, bits),
        opposite: word & !(((1 << bits) - 1) << 5) ^ flip,
    };
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    match () {
        () if is(0xfc00_0000, 0x1400_0000) => Class::Jump(target(0, 26)),
        () if is(0xfc00_0000, 0x9400_0000) || is(0xfe20_0000, 0xd620_0000) => Class::Call,
        () if is(0xff00_000e, 0x5400_000e) => Class::Jump(target(5, 19)),
        () if is(0xff00_0000, 0x5400_0000) => branch(19, 1),
        () if is(0x7e00_0000, 0x3400_0000) => branch(19, 1 << 24),
        () if is(0x7e00_0000, 0x3600_0000) => branch(14, 1 << 24),
        () if is(0xffff_fc1f, 0xd61f_0000) => Class::ComputedJump(word >> 5 & 31),
        () if is(0xfe00_0000, 0xd600_0000) => Class::Return,
        () if is(0x1f00_0000, 0x1000_0000) => {
            let (distance, is_page) = (signed(5, 19) << 2 | i64::from(word >> 29 & 3), word >> 31 == 1);
            let (base, unit) = if is_page { (address & !0xfff, 0x1000) } else { (address, 1) };
            Class::Address { value: base.wrapping_add_signed(distance * unit), is_page }
        }
        () if is(0xffff_ff3f, 0xd503_241f) => Class::Landing { signs: false },
        () if is(0xffff_ffbf, 0xd503_233f) => Class::Landing { signs: true },
        // Loads of nearby constants, exclusive loads and stores, traps, and what is undefined.
        () if is(0x3b00_0000, 0x1800_0000) || is(0x3f80_0000, 0x0800_0000) => Class::Fixed,
        () if is(0xff00_0000, 0xd400_0000) || is(0xffff_0000, 0) => Class::Fixed,
        () if is(0x0a00_0000, 0x0800_0000) && word >> 5 & 31 != 31 => Class::Access,
        () => Class::Plain,
    }
}

/// Whether it is an addition of two registers into `register`, as before the jump of a switch.
pub fn adds_into(word: u32, register: u32) -> bool {
    word & 0xff00_001f == 0x8b00_0000 | register
}
