//! Tells the counting of calls what traced processes load, fork and end.

use super::thread::Thread;
use super::{Tracer, ptrace};
use crate::address::RuntimeAddress;
use crate::counter::system;
use crate::sampler::Task;

/// mmap2 and mprotect, as 32-bit x86 programs number them.
const MAPPING_CALLS_32_BIT: [u64; 2] = [192, 125];

impl Tracer {
    pub(super) fn count_calls_in(&mut self, task: Task, is_loading: bool) {
        let Some(calls) = &mut self.calls else { return };
        calls.start_process(task, is_loading);
        self.maps.iter_mut().for_each(|maps| _ = maps.refresh(task, &mut self.records));
    }

    /// A child and its parent both stop at a fork, in either order.
    pub(super) fn share_calls(&mut self, task: Task, has_forked: bool) {
        let Some(calls) = &mut self.calls else { return };
        if has_forked {
            ptrace::event_id(task.tid).into_iter().for_each(|child| calls.fork(child, task.pid));
        } else if let Some(parent) = system::status(task.pid, "PPid").and_then(|parent| parent.parse().ok()) {
            calls.fork(task.pid, parent);
        }
    }

    pub(super) fn end_calls_if_gone(&mut self, Task { pid, tid: ending }: Task) {
        if let Some(calls) = &mut self.calls
            && self.threads.values().all(|thread| thread.task.pid != pid)
            && !system::threads(pid).into_iter().any(|tid| tid != ending && crate::sampler::procfs::is_alive(tid))
        {
            calls.end_process(pid);
        }
    }

    pub(super) fn watches_loading(&self, task: Task) -> bool {
        self.calls.as_ref().is_some_and(|calls| calls.watches(task.pid))
    }

    /// The thread is entering a system call, or leaving one.
    pub(super) fn look_for_loading(&mut self, thread: &mut Thread) {
        let task = thread.task;
        let Some((calls, call)) = self.calls.as_mut().zip(ptrace::system_call_stop(task.tid).ok()) else { return };
        let maps_code = call.entered.is_some_and(|(number, arguments)| {
            let mapping_calls =
                if call.is_32_bit { MAPPING_CALLS_32_BIT } else { [libc::SYS_mmap as u64, libc::SYS_mprotect as u64] };
            mapping_calls.contains(&number) && arguments[2] & libc::PROT_EXEC as u64 != 0
        });
        let has_mapped_code = std::mem::replace(&mut thread.is_mapping_code, maps_code);
        calls.system_call(task, RuntimeAddress(call.pc), has_mapped_code);
        thread.is_leaving |= calls.must_release(task.pid);
        self.maps.iter_mut().filter(|_| has_mapped_code).for_each(|maps| _ = maps.refresh(task, &mut self.records));
    }
}
