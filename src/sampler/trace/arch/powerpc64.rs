use std::io;

use crate::address::RuntimeAddress;
use crate::sampler::stream::registers::{LINK, NEXT_INSTRUCTION, REGISTER_COUNT, from_sample};
use crate::sampler::trace::logic::SystemCall;
use crate::sampler::trace::ptrace;

/// How far the saved stack pointer is from the `uc_stack` of a signal frame.
pub const SAVED_STACK_POINTER_OFFSET: usize = 224;

/// `sc`.
pub const SYSTEM_CALL_INSTRUCTION: &[u8] = &0x4400_0002_u32.to_ne_bytes();

// Places in `pt_regs`.
const ORIGINAL_R3: usize = 34;
const CONDITIONS: usize = 38;
const TRAP: usize = 40;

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

    pub fn unwinding_registers(&self) -> (RuntimeAddress, [u64; REGISTER_COUNT]) {
        from_sample(&std::array::from_fn(|index| self.0[if index > NEXT_INSTRUCTION { LINK } else { index }]), false)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0[1]
    }

    pub fn thread_pointer(&self) -> u64 {
        self.0[13].saturating_sub(THREAD_POINTER_BIAS)
    }

    /// At a stop for a signal or a request: the call that the thread is returning from, and its result.
    pub fn returning_from(&self, _tid: u32) -> Option<(SystemCall, i64)> {
        let result = match self.0[TRAP] {
            FLAGGING_CALL if self.0[CONDITIONS] & ERROR_FLAG != 0 => self.0[3].wrapping_neg(),
            FLAGGING_CALL | NEGATING_CALL => self.0[3],
            _ => return None,
        };
        let arguments = [ORIGINAL_R3, 4, 5, 6, 7, 8].map(|index| self.0[index]);
        Some((SystemCall { number: self.0[0].cast_signed(), arguments }, result.cast_signed()))
    }

    /// Steps back from the end of `call`.
    pub fn rewound(mut self, call: &SystemCall) -> Self {
        self = self.with_result(0);
        self.0[0] = call.number.cast_unsigned();
        self.0[3..9].copy_from_slice(&call.arguments);
        self.0[NEXT_INSTRUCTION] -= 4;
        self
    }

    /// At the system call instruction at `address`.
    pub fn about_to_make(mut self, call: &SystemCall, address: u64) -> Self {
        self.0[NEXT_INSTRUCTION] = address + 4;
        self.rewound(call)
    }

    /// As it was before a rewind.
    pub fn restored(self, before: &Self) -> Self {
        *before
    }

    pub fn with_argument(mut self, index: usize, value: u64) -> Self {
        self.0[3 + index] = value;
        self
    }

    pub fn with_result(mut self, result: i64) -> Self {
        self.0[3] = result.cast_unsigned();
        if self.0[TRAP] == FLAGGING_CALL {
            self.0[3] = result.unsigned_abs();
            self.0[CONDITIONS] = self.0[CONDITIONS] & !ERROR_FLAG | if result < 0 { ERROR_FLAG } else { 0 };
        }
        self
    }
}
