use std::io;

use super::SystemCall;
use crate::address::RuntimeAddress;
use crate::sampler::trace::ptrace;

pub const REGISTER_COUNT: usize = 66;
const DWARF_LINK_REGISTER: usize = 65;

// Places in `pt_regs`, which samples number in the same way.
const NEXT_INSTRUCTION: usize = 32;
const ORIGINAL_R3: usize = 34;
const LINK: usize = 36;
const CONDITIONS: usize = 38;
const TRAP: usize = 40;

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

/// Whether the return from a signal handler can be told from the return of the call that it broke.
pub const TELLS_RETURN_FROM_HANDLER: bool = true;
/// How far the saved stack pointer is from the `uc_stack` of a signal frame.
pub const SAVED_STACK_POINTER_OFFSET: usize = 224;

/// The trap of `sc`, which reports an error as a positive number and a flag.
const FLAGGING_CALL: u64 = 0xc00;
/// The trap of `scv`, which reports it as a negative number.
const NEGATING_CALL: u64 = 0x3000;
const ERROR_FLAG: u64 = 1 << 28;
/// r13 points this far past the thread's own data.
const THREAD_POINTER_BIAS: u64 = 0x7000;

/// A stopped thread's `pt_regs`, up to its trap.
#[derive(Clone, Copy)]
pub struct Context([u64; TRAP + 1]);

impl Context {
    pub fn read(tid: u32) -> io::Result<Self> {
        ptrace::register_set(tid, ptrace::GENERAL_REGISTERS).map(Self)
    }

    pub fn write(&self, tid: u32) -> io::Result<()> {
        ptrace::set_register_set(tid, ptrace::GENERAL_REGISTERS, &self.0[..=CONDITIONS])
    }

    pub fn is_32_bit(&self) -> bool {
        false
    }

    pub fn registers(&self) -> (RuntimeAddress, [u64; REGISTER_COUNT]) {
        from_sample(&std::array::from_fn(|index| self.0[if index > NEXT_INSTRUCTION { LINK } else { index }]), false)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0[1]
    }

    pub fn thread_pointer(&self) -> u64 {
        self.0[13].saturating_sub(THREAD_POINTER_BIAS)
    }

    /// The call that the thread is returning from, if any.
    pub fn system_call(&self) -> Option<SystemCall> {
        let result = match self.0[TRAP] {
            FLAGGING_CALL if self.0[CONDITIONS] & ERROR_FLAG != 0 => self.0[3].wrapping_neg(),
            FLAGGING_CALL | NEGATING_CALL => self.0[3],
            _ => return None,
        };
        let arguments = [ORIGINAL_R3, 4, 5, 6, 7, 8].map(|index| self.0[index]);
        Some(SystemCall { number: self.0[0].cast_signed(), arguments, result: result.cast_signed() })
    }

    /// Steps back to make `call` from the same instruction.
    pub fn making(mut self, call: &SystemCall) -> Self {
        self = self.returning(0);
        self.0[0] = call.number.cast_unsigned();
        self.0[3..9].copy_from_slice(&call.arguments);
        self.0[NEXT_INSTRUCTION] -= 4;
        self
    }

    pub fn returning(mut self, result: i64) -> Self {
        self.0[3] = result.cast_unsigned();
        if self.0[TRAP] == FLAGGING_CALL {
            self.0[3] = result.unsigned_abs();
            self.0[CONDITIONS] = self.0[CONDITIONS] & !ERROR_FLAG | if result < 0 { ERROR_FLAG } else { 0 };
        }
        self
    }
}
