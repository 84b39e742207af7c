//! Works on a thread that the tracer holds still: makes system calls in it, and changes its registers.

use std::io;

use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::arch::{Context, SYSTEM_CALL_INSTRUCTION};
use super::logic::SystemCall;
use super::ptrace::{self, CallEdge, Restart};
use crate::host;

const MOST_SEARCHED_BYTES: u64 = 1 << 20;
/// Results below minus this are addresses.
const HIGHEST_ERRNO: i64 = 4095;

/// A thread at the end of a system call, which can make others. Dropping this puts everything back.
pub struct Borrowed {
    tid: u32,
    registers: Context,
    mask: u64,
    instruction: u64,
    /// Stops that it passed meanwhile, and has to make again.
    owes_stop: bool,
    owed_signal: Option<i32>,
}

impl Borrowed {
    pub fn new(tid: u32) -> io::Result<Self> {
        let (registers, mask) = (Context::read(tid)?, ptrace::signal_mask(tid)?);
        let instruction = find_instruction(tid, registers.unwinding_registers().0.0)
            .ok_or_else(|| io::Error::other("its memory can't be read"))?;
        ptrace::set_signal_mask(tid, u64::MAX);
        Ok(Self { tid, registers, mask, instruction, owes_stop: false, owed_signal: None })
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.stack_pointer()
    }

    pub fn call(&mut self, number: i64, arguments: [u64; 6]) -> io::Result<u64> {
        self.registers.about_to_make(&SystemCall { number, arguments }, self.instruction).write(self.tid)?;
        self.run_to_call_stop()?;
        self.run_to_call_stop()?;
        match ptrace::call_edge(self.tid) {
            Ok(CallEdge::Exit { result }) => Some(result),
            _ => Context::read(self.tid)?.returning_from(self.tid).map(|(_, result)| result),
        }
        .map_or(Err(io::ErrorKind::Interrupted.into()), |result| match -result {
            errno @ 1..=HIGHEST_ERRNO => Err(io::Error::from_raw_os_error(errno as i32)),
            _ => Ok(result.cast_unsigned()),
        })
    }

    /// If the thread is killed meanwhile, its report is left for the session to find.
    fn run_to_call_stop(&mut self) -> io::Result<()> {
        let peek = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
        let thread = Pid::from_raw(self.tid.cast_signed());
        loop {
            ptrace::restart(self.tid, Restart::SystemCall, 0);
            match waitid(Id::Pid(thread), peek)? {
                WaitStatus::PtraceSyscall(_) => {
                    return Ok(waitid(
                        Id::Pid(thread),
                        WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG | WaitPidFlag::__WALL,
                    )
                    .map(drop)?);
                }
                WaitStatus::PtraceEvent(_, _, libc::PTRACE_EVENT_STOP) => self.owes_stop = true,
                // Only SIGSTOP gets past the mask.
                WaitStatus::PtraceEvent(_, signal, 0) if signal as i32 == libc::SIGSTOP => {
                    self.owed_signal = Some(libc::SIGSTOP)
                }
                _ => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
            }
        }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        // This fails only for a thread that has been killed meanwhile.
        let _ = self.registers.write(self.tid);
        ptrace::set_signal_mask(self.tid, self.mask);
        if let Some((signal, pid)) = self.owed_signal.and_then(|signal| Some((signal, host::process_of(self.tid)?))) {
            ptrace::signal_thread(pid, self.tid, signal);
        }
        if self.owes_stop {
            ptrace::interrupt(self.tid);
        }
    }
}

/// The vDSO has one from the start, so no code has to be changed.
fn find_instruction(tid: u32, pc: u64) -> Option<u64> {
    let mut places = host::maps(tid);
    places.retain(|entry| entry.path.as_os_str() == "[vdso]" || entry.range.contains(&pc));
    places.sort_by_key(|entry| entry.range.contains(&pc));
    places.into_iter().find_map(|host::MapsEntry { range, .. }| {
        let code = host::read_memory(tid, range.start, (range.end - range.start).min(MOST_SEARCHED_BYTES) as usize);
        let index = code.chunks(SYSTEM_CALL_INSTRUCTION.len()).position(|bytes| bytes == SYSTEM_CALL_INSTRUCTION)?;
        Some(range.start + (index * SYSTEM_CALL_INSTRUCTION.len()) as u64)
    })
}

#[cfg(target_arch = "aarch64")]
pub fn thread_pointer(tid: u32) -> io::Result<u64> {
    Ok(Context::read(tid)?.thread_pointer())
}

/// Lets `change` give a stopped thread a new GS base for its old one. Returns whether it did.
#[cfg(target_arch = "x86_64")]
pub fn change_gs_base(tid: u32, change: impl FnOnce(u64) -> Option<u64>) -> io::Result<bool> {
    let registers = Context::read(tid)?;
    let Some(base) = change(registers.gs_base()) else { return Ok(false) };
    registers.with_gs_base(base).write(tid)?;
    // Some sandboxes accept the request, and ignore it.
    Ok(Context::read(tid)?.gs_base() == base)
}
