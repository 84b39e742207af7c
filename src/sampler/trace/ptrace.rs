//! The ptrace requests that sampling needs. nix's wrappers can't carry real-time signals.
//!
//! Those that return nothing fail only for a thread that has been killed meanwhile.

use std::io;
use std::ptr::{from_mut, from_ref};

use super::logic::{SignalInfo, SystemCall};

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

/// How a stopped thread goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Restart {
    Continue,
    SystemCall,
    SingleStep,
    Listen,
    Detach,
}

/// Attaches without stopping the thread. It is detached when the calling thread ends.
pub fn seize(tid: u32, options: i32) -> io::Result<()> {
    // SAFETY: the request takes no pointer.
    unsafe { request(libc::PTRACE_SEIZE, tid, 0, (options | OWN_EVENTS) as usize) }
}

pub fn interrupt(tid: u32) {
    // SAFETY: the request takes no pointer.
    let _ = unsafe { request(libc::PTRACE_INTERRUPT, tid, 0, 0) };
}

/// `signal` is delivered unless it is 0.
pub fn restart(tid: u32, how: Restart, signal: i32) {
    let number = match how {
        Restart::Continue => libc::PTRACE_CONT,
        Restart::SystemCall => libc::PTRACE_SYSCALL,
        Restart::SingleStep => libc::PTRACE_SINGLESTEP,
        Restart::Listen => libc::PTRACE_LISTEN,
        Restart::Detach => libc::PTRACE_DETACH,
    };
    // SAFETY: these requests take no pointer.
    let _ = unsafe { request(number, tid, 0, signal as usize) };
}

/// Which end of a system call a thread has stopped at.
pub enum CallEdge {
    Entry(SystemCall),
    Exit { result: i64 },
}

pub fn call_edge(tid: u32) -> io::Result<CallEdge> {
    const ENTRY: u8 = 1;
    let mut info = [0_u64; 10];
    // SAFETY: the request writes no more than the stated size.
    unsafe { request(GET_SYSTEM_CALL_INFO, tid, size_of_val(&info), info.as_mut_ptr() as usize) }?;
    let [kind, _pc, _stack_pointer, first, arguments @ ..] = info;
    Ok(match kind.to_ne_bytes()[0] {
        ENTRY => CallEdge::Entry(SystemCall { number: first.cast_signed(), arguments }),
        _ => CallEdge::Exit { result: first.cast_signed() },
    })
}

/// After an exec, the id that the thread had before. After a fork, the child's.
pub fn event_id(tid: u32) -> io::Result<u32> {
    let mut message: libc::c_ulong = 0;
    // SAFETY: the request writes one unsigned long.
    unsafe { request(libc::PTRACE_GETEVENTMSG, tid, 0, from_mut(&mut message) as usize) }.map(|()| message as u32)
}

/// Of the signal being delivered.
pub fn signal_info(tid: u32) -> io::Result<SignalInfo> {
    let mut info = [0_i32; 32];
    // SAFETY: the array has the size of `siginfo_t`.
    unsafe { request(libc::PTRACE_GETSIGINFO, tid, 0, info.as_mut_ptr() as usize) }.map(|()| SignalInfo(info))
}

pub fn set_signal_info(tid: u32, info: &SignalInfo) {
    // SAFETY: the array has the size of `siginfo_t`.
    let _ = unsafe { request(libc::PTRACE_SETSIGINFO, tid, 0, info.0.as_ptr() as usize) };
}

pub fn signal_thread(pid: u32, tid: u32, signal: i32) -> bool {
    // SAFETY: the arguments are integers.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, signal) == 0 }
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
