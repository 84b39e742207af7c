//! The ptrace requests that sampling needs. nix's wrappers can't carry real-time signals.

use std::io;
use std::ptr::{from_mut, from_ref};

pub const ALL_DESCENDANTS: i32 = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
const OWN_EVENTS: i32 = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEEXIT | libc::PTRACE_O_TRACESYSGOOD;
const GET_SIGNAL_MASK: u32 = 0x420a;
const SET_SIGNAL_MASK: u32 = 0x420b;
const GET_SYSTEM_CALL_INFO: u32 = 0x420e;

/// # Safety
/// Where the request takes a pointer, it must be to live memory of the size that the request uses.
pub unsafe fn request(request: impl Into<i64>, tid: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the caller's promise.
    match unsafe { libc::syscall(libc::SYS_ptrace, request.into(), i64::from(tid), address, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// What to do with a stopped thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resume {
    Freely,
    UntilSystemCall,
    Step,
    /// Leave it stopped for job control.
    Listen,
    Detach,
}

/// Attaches without stopping the thread. It is detached when the calling thread ends.
pub fn seize(tid: u32, options: i32) -> io::Result<()> {
    // SAFETY: the request takes no pointer.
    unsafe { request(libc::PTRACE_SEIZE, tid, 0, (options | OWN_EVENTS) as usize) }
}

pub fn interrupt(tid: u32) -> io::Result<()> {
    // SAFETY: the request takes no pointer.
    unsafe { request(libc::PTRACE_INTERRUPT, tid, 0, 0) }
}

/// `signal` is delivered unless it is 0. This fails only for a thread that has been killed meanwhile.
pub fn resume(tid: u32, how: Resume, signal: i32) {
    let number = match how {
        Resume::Freely => libc::PTRACE_CONT,
        Resume::UntilSystemCall => libc::PTRACE_SYSCALL,
        Resume::Step => libc::PTRACE_SINGLESTEP,
        Resume::Listen => libc::PTRACE_LISTEN,
        Resume::Detach => libc::PTRACE_DETACH,
    };
    // SAFETY: these requests take no pointer.
    let _ = unsafe { request(number, tid, 0, signal as usize) };
}

/// A stop at either end of a system call.
pub struct SystemCallStop {
    pub pc: u64,
    pub stack_pointer: u64,
    pub is_32_bit: bool,
    /// The number and the arguments, on the way in.
    pub entered: Option<(u64, [u64; 6])>,
}

pub fn system_call_stop(tid: u32) -> io::Result<SystemCallStop> {
    const ENTRY: u8 = 1;
    const IS_64_BIT: u64 = 1 << 63;
    let mut info = [0_u64; 10];
    // SAFETY: the request writes no more than the stated size.
    unsafe { request(GET_SYSTEM_CALL_INFO, tid, size_of_val(&info), info.as_mut_ptr() as usize) }?;
    let [kind, pc, stack_pointer, number, arguments @ ..] = info;
    Ok(SystemCallStop {
        pc,
        stack_pointer,
        is_32_bit: kind & IS_64_BIT == 0,
        entered: (kind as u8 == ENTRY).then_some((number, arguments)),
    })
}

/// After an exec, the id that the thread had before. After a fork, the child's.
pub fn event_id(tid: u32) -> io::Result<u32> {
    let mut message: libc::c_ulong = 0;
    // SAFETY: the request writes one unsigned long.
    unsafe { request(libc::PTRACE_GETEVENTMSG, tid, 0, from_mut(&mut message) as usize) }.map(|()| message as u32)
}

/// A `siginfo_t`.
#[derive(Clone, Copy)]
pub struct SignalInfo([i32; 32]);

impl SignalInfo {
    /// Of the signal being delivered.
    pub fn read(tid: u32) -> Option<Self> {
        let mut info = [0_i32; 32];
        // SAFETY: the array has the size of `siginfo_t`.
        unsafe { request(libc::PTRACE_GETSIGINFO, tid, 0, info.as_mut_ptr() as usize) }.ok().map(|()| Self(info))
    }

    pub fn write(&self, tid: u32) {
        // SAFETY: the array has the size of `siginfo_t`.
        let _ = unsafe { request(libc::PTRACE_SETSIGINFO, tid, 0, self.0.as_ptr() as usize) };
    }

    pub fn signal(&self) -> i32 {
        self.0[0]
    }

    pub fn code(&self) -> i32 {
        self.0[2]
    }

    /// Only if a process sent it.
    pub fn sender(&self) -> u32 {
        self.0[4].cast_unsigned()
    }

    /// The descriptor that caused it, if one did.
    pub fn descriptor(&self) -> Option<i32> {
        (1..=6).contains(&self.code()).then_some(self.0[6])
    }
}

pub fn signal_thread(pid: u32, tid: u32, signal: i32) -> bool {
    // SAFETY: the arguments are integers.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, signal) == 0 }
}

/// The first few signals that wait for any thread of the process to take them.
pub fn shared_signals(tid: u32) -> u64 {
    const MOST: usize = 8;
    let range = libc::ptrace_peeksiginfo_args { off: 0, flags: 1, nr: MOST as i32 };
    let mut infos = [[0_i32; 32]; MOST];
    // SAFETY: the request reads the range, and writes at most that many entries of the size of `siginfo_t`.
    let _ = unsafe { request(libc::PTRACE_PEEKSIGINFO, tid, from_ref(&range) as usize, infos.as_mut_ptr() as usize) };
    infos.iter().take_while(|info| info[0] != 0).fold(0, |set, info| set | signal_bit(info[0]))
}

pub fn signal_mask(tid: u32) -> io::Result<u64> {
    let mut mask = 0_u64;
    // SAFETY: the request writes the stated 8 bytes.
    unsafe { request(GET_SIGNAL_MASK, tid, 8, from_mut(&mut mask) as usize) }.map(|()| mask)
}

pub fn set_signal_mask(tid: u32, mask: u64) {
    // SAFETY: the request reads the stated 8 bytes.
    let _ = unsafe { request(SET_SIGNAL_MASK, tid, 8, from_ref(&mask) as usize) };
}

pub const fn signal_bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

#[cfg(target_arch = "aarch64")]
pub fn peek(tid: u32, address: u64) -> io::Result<u64> {
    let mut word = 0_u64;
    // SAFETY: the request writes one word.
    unsafe { request(libc::PTRACE_PEEKTEXT, tid, address as usize, from_mut(&mut word) as usize) }.map(|()| word)
}

#[cfg(not(target_arch = "x86_64"))]
pub const GENERAL_REGISTERS: usize = libc::NT_PRSTATUS as usize;

/// The first registers of a set. A 32-bit thread's set is too short.
#[cfg(not(target_arch = "x86_64"))]
pub fn register_set<T: Copy + From<u8> + Into<i128>, const N: usize>(tid: u32, set: usize) -> io::Result<[T; N]> {
    let mut registers = [T::from(0); N];
    let mut buffer = libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(&registers) };
    // SAFETY: the request writes no more than the buffer's stated length, and any bits make an integer.
    unsafe { request(libc::PTRACE_GETREGSET, tid, set, from_mut(&mut buffer) as usize) }?;
    if buffer.iov_len == size_of_val(&registers) { Ok(registers) } else { Err(io::ErrorKind::Unsupported.into()) }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn set_register_set<T: Into<i128>>(tid: u32, set: usize, registers: &[T]) -> io::Result<()> {
    let mut buffer = libc::iovec { iov_base: registers.as_ptr().cast_mut().cast(), iov_len: size_of_val(registers) };
    // SAFETY: the request reads no more than the buffer's stated length.
    unsafe { request(libc::PTRACE_SETREGSET, tid, set, from_mut(&mut buffer) as usize) }
}
