use std::io;

use crate::address::RuntimeAddress;
use crate::host;
use crate::sampler::stream::registers::{REGISTER_COUNT, SAMPLED_COUNT, from_sample};
use crate::sampler::trace::logic::SystemCall;
use crate::sampler::trace::{ptrace, syscalls};

/// How far the saved stack pointer is from the `uc_stack` of a signal frame.
pub const SAVED_STACK_POINTER_OFFSET: usize = 416;

const THREAD_POINTER_SET: usize = 0x401;
const CALL_NUMBER_SET: usize = 0x404;
const SUPERVISOR_CALL: u32 = 0xd400_0001;
pub const SYSTEM_CALL_INSTRUCTION: &[u8] = &SUPERVISOR_CALL.to_le_bytes();
const CALL_NUMBER: usize = 8;
const PC: usize = 32;

/// A stopped thread's registers.
#[derive(Clone, Copy)]
pub struct Context {
    general: [u64; SAMPLED_COUNT],
    thread_pointer: u64,
}

impl Context {
    pub fn read(tid: u32) -> io::Result<Self> {
        let [thread_pointer] = ptrace::register_set(tid, THREAD_POINTER_SET)?;
        Ok(Self { general: ptrace::register_set(tid, ptrace::GENERAL_REGISTERS)?, thread_pointer })
    }

    pub fn write(&self, tid: u32) -> io::Result<()> {
        ptrace::set_register_set(tid, ptrace::GENERAL_REGISTERS, &self.general)
    }

    pub fn is_32_bit(&self) -> bool {
        false
    }

    pub fn unwinding_registers(&self) -> (RuntimeAddress, [u64; REGISTER_COUNT]) {
        from_sample(&self.general, false)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.general[31]
    }

    pub fn thread_pointer(&self) -> u64 {
        self.thread_pointer
    }

    /// At a stop for a signal or a request: the call that the thread is returning from, and its result.
    ///
    /// Before such a stop, the kernel forgets that the thread was in a system call, and steps back
    /// onto one that it may restart. So the instructions around the thread have to tell.
    pub fn returning_from(&self, tid: u32) -> Option<(SystemCall, i64)> {
        let (number, mut arguments) = (self.general[CALL_NUMBER].cast_signed(), *self.general.first_chunk()?);
        let code = ptrace::peek(tid, self.general[PC].wrapping_sub(4)).ok()?;
        let result = match (code as u32, (code >> 32) as u32) {
            (SUPERVISOR_CALL, _) => std::mem::replace(&mut arguments[0], first_argument(tid, number)?).cast_signed(),
            (_, SUPERVISOR_CALL) => syscalls::RESTARTING,
            _ => return None,
        };
        Some((SystemCall { number, arguments }, result))
    }

    /// Steps back from the end of `call`.
    pub fn rewound(mut self, call: &SystemCall) -> Self {
        self.general[0] = call.arguments[0];
        self.general[PC] -= 4;
        self
    }

    /// At the system call instruction at `address`.
    pub fn about_to_make(mut self, call: &SystemCall, address: u64) -> Self {
        self.general[..6].copy_from_slice(&call.arguments);
        (self.general[CALL_NUMBER], self.general[PC]) = (call.number.cast_unsigned(), address);
        self
    }

    /// As it was before a rewind. The other registers stay, since x7 reads wrongly at the end of a call.
    pub fn restored(mut self, before: &Self) -> Self {
        self.general[PC] = before.general[PC];
        self
    }

    pub fn with_argument(mut self, index: usize, value: u64) -> Self {
        self.general[index] = value;
        self
    }

    pub fn with_result(mut self, result: i64) -> Self {
        self.general[0] = result.cast_unsigned();
        self
    }
}

/// The result has taken its register. /proc shows the kernel's copy, but only while a call has a number.
fn first_argument(tid: u32, number: i64) -> Option<u64> {
    let own: [i32; 1] = ptrace::register_set(tid, CALL_NUMBER_SET).ok()?;
    ptrace::set_register_set(tid, CALL_NUMBER_SET, &[number as i32]).ok()?;
    let call = host::blocked_call(tid);
    ptrace::set_register_set(tid, CALL_NUMBER_SET, &own).ok()?;
    Some(call?.arguments[0])
}
