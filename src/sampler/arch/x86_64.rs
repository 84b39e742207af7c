use std::io;

use super::SystemCall;
use crate::address::RuntimeAddress;
use crate::sampler::trace::ptrace;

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

/// Whether the return from a signal handler can be told from the return of the call that it broke.
pub const TELLS_RETURN_FROM_HANDLER: bool = true;
/// How far the saved stack pointer is from the `uc_stack` of a signal frame.
pub const SAVED_STACK_POINTER_OFFSET: usize = 144;

/// A stopped thread's registers, in the order of `user_regs_struct`.
#[derive(Clone, Copy)]
pub struct Context([u64; 27]);

const ARGUMENTS: [usize; 6] = [14, 13, 12, 7, 9, 8];
const RAX: usize = 10;
/// `syscall` leaves the address of the next instruction here.
const RCX: usize = 11;
const ORIGINAL_RAX: usize = 15;
const RIP: usize = 16;
const SYSTEM_CALL_BYTES: u64 = 2;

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

    pub fn registers(&self) -> (RuntimeAddress, [u64; REGISTER_COUNT]) {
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

    /// The call that the thread is returning from, if any.
    pub fn system_call(&self) -> Option<SystemCall> {
        let number = i64::from(self.0[ORIGINAL_RAX] as i32);
        let result = if self.is_32_bit() { (self.0[RAX] as i32).into() } else { self.0[RAX].cast_signed() };
        // Once the kernel has stepped back for a restart, the call's number stands where its result was.
        let is_restarting = !self.is_32_bit() && self.0[RIP].wrapping_add(SYSTEM_CALL_BYTES) == self.0[RCX];
        (number >= 0 && !is_restarting).then(|| SystemCall {
            number,
            arguments: ARGUMENTS.map(|index| self.0[index]),
            result,
        })
    }

    /// Steps back to make `call` from the same instruction.
    pub fn making(mut self, call: &SystemCall) -> Self {
        (self.0[RAX], self.0[ORIGINAL_RAX]) = (call.number.cast_unsigned(), u64::MAX);
        self.0[RIP] -= SYSTEM_CALL_BYTES;
        ARGUMENTS.into_iter().zip(call.arguments).for_each(|(index, value)| self.0[index] = value);
        self
    }

    pub fn returning(mut self, result: i64) -> Self {
        self.0[RAX] = result.cast_unsigned();
        self
    }
}
