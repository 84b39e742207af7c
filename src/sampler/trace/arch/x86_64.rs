use std::io;

use crate::address::RuntimeAddress;
use crate::sampler::stream::registers::{REGISTER_COUNT, from_sample};
use crate::sampler::trace::logic::SystemCall;
use crate::sampler::trace::ptrace;

/// How far the saved stack pointer is from the `uc_stack` of a signal frame.
pub const SAVED_STACK_POINTER_OFFSET: usize = 144;

pub const SYSTEM_CALL_INSTRUCTION: &[u8] = &[0x0f, 0x05];

/// A stopped thread's registers, in the order of `user_regs_struct`.
#[derive(Clone, Copy)]
pub struct Context([u64; 27]);

const ARGUMENTS: [usize; 6] = [14, 13, 12, 7, 9, 8];
const RAX: usize = 10;
/// `syscall` leaves the address of the next instruction here.
const RCX: usize = 11;
const ORIGINAL_RAX: usize = 15;
const RIP: usize = 16;
const GS_BASE: usize = 22;
const SYSTEM_CALL_BYTES: u64 = SYSTEM_CALL_INSTRUCTION.len() as u64;

impl Context {
    pub fn read(tid: u32) -> io::Result<Self> {
        let mut words = [0; 27];
        // SAFETY: the array has the size of `user_regs_struct`.
        unsafe { ptrace::request(libc::PTRACE_GETREGS, tid, 0, words.as_mut_ptr() as usize) }.map(|()| Self(words))
    }

    pub fn write(&self, tid: u32) -> io::Result<()> {
        // SAFETY: the array has the size of `user_regs_struct`.
        unsafe { ptrace::request(libc::PTRACE_SETREGS, tid, 0, self.0.as_ptr() as usize) }
    }

    pub fn is_32_bit(&self) -> bool {
        self.0[17] == 0x23
    }

    pub fn unwinding_registers(&self) -> (RuntimeAddress, [u64; REGISTER_COUNT]) {
        from_sample(
            &[RAX, 5, RCX, 12, 13, 14, 4, 19, RIP, 9, 8, 7, 6, 3, 2, 1, 0].map(|index| self.0[index]),
            self.is_32_bit(),
        )
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0[19]
    }

    pub fn thread_pointer(&self) -> u64 {
        self.0[21]
    }

    /// At a stop for a signal or a request: the call that the thread is returning from, and its result.
    pub fn returning_from(&self, _tid: u32) -> Option<(SystemCall, i64)> {
        let number = i64::from(self.0[ORIGINAL_RAX] as i32);
        let result = if self.is_32_bit() { (self.0[RAX] as i32).into() } else { self.0[RAX].cast_signed() };
        // Once the kernel has stepped back for a restart, the call's number stands where its result was.
        let is_restarting = !self.is_32_bit() && self.0[RIP].wrapping_add(SYSTEM_CALL_BYTES) == self.0[RCX];
        let arguments = ARGUMENTS.map(|index| self.0[index]);
        (number >= 0 && !is_restarting).then_some((SystemCall { number, arguments }, result))
    }

    /// Steps back from the end of `call`, whose arguments are still in their registers.
    pub fn rewound(mut self, call: &SystemCall) -> Self {
        (self.0[RAX], self.0[ORIGINAL_RAX]) = (call.number.cast_unsigned(), u64::MAX);
        self.0[RIP] -= SYSTEM_CALL_BYTES;
        self
    }

    /// At the system call instruction at `address`.
    pub fn about_to_make(mut self, call: &SystemCall, address: u64) -> Self {
        self.0[RIP] = address + SYSTEM_CALL_BYTES;
        ARGUMENTS.into_iter().zip(call.arguments).for_each(|(index, value)| self.0[index] = value);
        self.rewound(call)
    }

    pub fn gs_base(&self) -> u64 {
        self.0[GS_BASE]
    }

    pub fn with_gs_base(mut self, base: u64) -> Self {
        self.0[GS_BASE] = base;
        self
    }

    /// As it was before a rewind.
    pub fn restored(self, before: &Self) -> Self {
        *before
    }

    pub fn with_argument(mut self, index: usize, value: u64) -> Self {
        self.0[ARGUMENTS[index]] = value;
        self
    }

    pub fn with_result(mut self, result: i64) -> Self {
        self.0[RAX] = result.cast_unsigned();
        self
    }
}
