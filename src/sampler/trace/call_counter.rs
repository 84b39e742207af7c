//! What the counting of calls needs from the tracer: to hear of processes and their code while they are held still.

use std::os::fd::BorrowedFd;

use super::logic::SystemCall;
use crate::address::RuntimeAddress;
use crate::sampler::stream::{Record, Task, Totals};

pub trait CallCounter: Send {
    /// A process has started a program, or been attached to.
    fn start_process(&mut self, task: Task, is_loading: bool);
    /// A child and its parent both stop at a fork, in either order, so this comes twice.
    fn fork(&mut self, child: u32, parent: u32);
    fn end_process(&mut self, pid: u32);
    /// A thread is at either end of a system call that it made from `pc`.
    fn system_call(&mut self, task: Task, pc: RuntimeAddress, has_mapped_code: bool);

    fn knows(&self, pid: u32) -> bool;
    /// Whether the process's threads must stop at each system call.
    fn watches(&self, pid: u32) -> bool;
    /// Whether a sanitizer needs the process untraced, and its counters are in place.
    fn must_release(&self, pid: u32) -> bool;
    fn breaks_at(&self, address: RuntimeAddress) -> bool;

    fn set_counting(&mut self, is_counting: bool);
    /// Readable when there are records to take.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>>;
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
