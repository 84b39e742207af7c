use std::io;

use super::SystemCall;
use crate::address::RuntimeAddress;
use crate::sampler::trace::ptrace;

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

/// Whether the return from a signal handler can be told from the return of the call that it broke.
pub const TELLS_RETURN_FROM_HANDLER: bool = false;
/// How far the saved stack pointer is from the `uc_stack` of a signal frame.
pub const SAVED_STACK_POINTER_OFFSET: usize = 416;

const THREAD_POINTER_SET: usize = 0x401;
const CALL_NUMBER_SET: usize = 0x404;
const SUPERVISOR_CALL: u32 = 0xd400_0001;
const CALL_NUMBER: usize = 8;
const PC: usize = 32;

/// A stopped thread.
///
/// Before it stops a thread for a signal, the kernel forgets that it was in a system call, and steps
/// back onto one that it may restart. So the instructions around the thread have to tell.
#[derive(Clone, Copy)]
pub struct Context {
    general: [u64; SAMPLED_COUNT],
    thread_pointer: u64,
    /// The call, and the address of its instruction.
    call: Option<(SystemCall, u64)>,
}

impl Context {
    pub fn read(tid: u32) -> io::Result<Self> {
        let [thread_pointer] = ptrace::register_set(tid, THREAD_POINTER_SET)?;
        let general = ptrace::register_set(tid, ptrace::GENERAL_REGISTERS)?;
        Ok(Self { general, thread_pointer, call: call_at(tid, &general) })
    }

    pub fn write(&self, tid: u32) -> io::Result<()> {
        ptrace::set_register_set(tid, ptrace::GENERAL_REGISTERS, &self.general)
    }

    pub fn is_32_bit(&self) -> bool {
        false
    }

    pub fn registers(&self) -> (RuntimeAddress, [u64; REGISTER_COUNT]) {
        from_sample(&self.general, false)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.general[31]
    }

    pub fn thread_pointer(&self) -> u64 {
        self.thread_pointer
    }

    /// The call that the thread is returning from, if any.
    pub fn system_call(&self) -> Option<SystemCall> {
        self.call.map(|(call, _)| call)
    }

    /// Steps back to make `call` from the same instruction.
    pub fn making(mut self, call: &SystemCall) -> Self {
        self.general[..6].copy_from_slice(&call.arguments);
        self.general[CALL_NUMBER] = call.number.cast_unsigned();
        self.general[PC] = self.call.map_or(self.general[PC], |(_, address)| address);
        self
    }

    pub fn returning(mut self, result: i64) -> Self {
        self.general[0] = result.cast_unsigned();
        self.general[PC] = self.call.map_or(self.general[PC], |(_, address)| address + 4);
        self
    }
}

fn call_at(tid: u32, general: &[u64; SAMPLED_COUNT]) -> Option<(SystemCall, u64)> {
    let (pc, number) = (general[PC], general[CALL_NUMBER].cast_signed());
    let (mut arguments, code) = (*general.first_chunk()?, ptrace::peek(tid, pc.wrapping_sub(4)).ok()?);
    match (code as u32, (code >> 32) as u32) {
        (SUPERVISOR_CALL, _) => {
            let result = std::mem::replace(&mut arguments[0], first_argument(tid, number)?).cast_signed();
            Some((SystemCall { number, arguments, result }, pc - 4))
        }
        (_, SUPERVISOR_CALL) => {
            let forks = number == libc::SYS_clone || number == libc::SYS_clone3;
            let result = if forks { SystemCall::ALWAYS_RESTARTED } else { SystemCall::RESTARTED };
            Some((SystemCall { number, arguments, result }, pc))
        }
        _ => None,
    }
}

/// The result has taken its register. /proc shows the kernel's copy, but only while a call has a number.
fn first_argument(tid: u32, number: i64) -> Option<u64> {
    let own: [i32; 1] = ptrace::register_set(tid, CALL_NUMBER_SET).ok()?;
    ptrace::set_register_set(tid, CALL_NUMBER_SET, &[number as i32]).ok()?;
    let line = std::fs::read_to_string(format!("/proc/{tid}/syscall"));
    ptrace::set_register_set(tid, CALL_NUMBER_SET, &own).ok()?;
    u64::from_str_radix(line.ok()?.split(' ').nth(1)?.strip_prefix("0x")?, 16).ok()
}
