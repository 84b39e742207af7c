//! What the counting of calls needs from the tracer: to hear of processes and their code while they are held still.

use std::ops::Range;
use std::os::fd::BorrowedFd;

use super::logic::SystemCall;
use crate::address::RuntimeAddress;
use crate::sampler::stream::{Record, Task, Totals};

/// A thread is at either end of a system call.
pub struct CallStop {
    pub task: Task,
    pub pc: RuntimeAddress,
    pub is_end: bool,
    /// The call, which has ended, may have made new code.
    pub has_mapped_code: bool,
    /// The call, which is about to begin, takes this memory away.
    pub will_unmap: Option<Range<u64>>,
}

pub trait CallCounter: Send {
    /// A process has started a program, or been attached to.
    fn start_process(&mut self, task: Task, is_loading: bool);
    /// A child and its parent both stop at a fork, in either order, so this comes twice.
    fn fork(&mut self, child: u32, parent: u32);
    fn end_process(&mut self, pid: u32);
    /// A new thread, or a new process's only one, is held before its first instruction.
    fn start_thread(&mut self, _: Task) {}
    /// It will run no more of its own code.
    fn end_thread(&mut self, _: Task) {}
    fn system_call(&mut self, stop: CallStop);

    fn knows(&self, pid: u32) -> bool;
    /// Whether the process's threads must stop at each system call.
    fn watches(&self, pid: u32) -> bool;
    /// Whether a sanitizer needs the process untraced, and its counters are in place.
    fn must_release(&self, pid: u32) -> bool;
    fn breaks_at(&self, _: RuntimeAddress) -> bool {
        false
    }

    fn set_counting(&mut self, is_counting: bool);
    /// Readable when there are records to take.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }
    fn take_records(&mut self) -> Vec<Record>;
    fn totals(&self) -> Vec<Totals>;
    /// Why a count may be wrong.
    fn problems(&self) -> &[String];
}

pub fn maps_code(call: &SystemCall, is_32_bit: bool) -> bool {
    /// mmap2 and mprotect, as 32-bit x86 programs number them.
    const NUMBERS_32_BIT: [i64; 2] = [192, 125];
    let numbers = if is_32_bit { NUMBERS_32_BIT } else { [libc::SYS_mmap, libc::SYS_mprotect] };
    numbers.contains(&call.number) && call.arguments[2] & libc::PROT_EXEC as u64 != 0
}

pub fn unmapped(call: &SystemCall) -> Option<Range<u64>> {
    let [start, bytes, ..] = call.arguments;
    (call.number == libc::SYS_munmap).then(|| start..start.saturating_add(bytes))
}
