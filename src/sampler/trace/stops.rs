//! What the tracer does when a thread stops or ends.

use super::handler::InHandler;
use super::overflow::OVERFLOW_SIGNAL;
use super::ptrace::{self, Resume, SignalInfo, signal_bit};
use super::thread::Thread;
use super::{Pacing, TOO_FEW_DESCRIPTORS, Tracer};
use crate::sampler::arch::Context;
use crate::sampler::{Body, Task, now, process_of};

/// Reading a thread's state takes as long as a tenth of a stop.
const SHORTEST_REFRESH_NS: u64 = 900_000;
const SYSTEM_CALL_STOP: i32 = libc::SIGTRAP | 0x80;
const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH, libc::SIGCONT];

impl Tracer {
    /// `status` is what wait gave for the thread.
    pub fn take_status(&mut self, tid: u32, status: i32) {
        if !libc::WIFSTOPPED(status) {
            return self.end_thread(tid);
        }
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        match event {
            libc::PTRACE_EVENT_EXIT => {
                self.end_thread(tid);
                return ptrace::resume(tid, Resume::Freely, 0);
            }
            libc::PTRACE_EVENT_EXEC => return self.exec(tid),
            _ => {}
        }
        let mut thread = self.threads.remove(&tid).unwrap_or_else(|| self.adopt(tid));
        // Any stop uses up a request to stop.
        let was_interrupted = std::mem::take(&mut thread.is_interrupted);
        thread.lifted_mask.take().into_iter().for_each(|mask| ptrace::set_signal_mask(tid, mask));
        thread.is_suspended = event == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP;
        let mut delivered = 0;
        let is_step_trap = thread.take_step_trap(signal, event);
        match event {
            _ if thread.is_suspended || is_step_trap => {}
            libc::PTRACE_EVENT_STOP => self.own_stop(&mut thread, was_interrupted, None),
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK => {
                self.gets_ignored_signals.extend((!thread.probe.catches(libc::SIGCHLD)).then_some(thread.task.pid));
                self.share_calls(thread.task, true);
            }
            0 if signal == SYSTEM_CALL_STOP && thread.repair.is_none() => {
                self.look_for_loading(&mut thread);
                thread.escort_call(was_interrupted);
                thread.in_handler = thread.in_handler.take().and_then(|handler| handler.advance(tid));
                // A call that the request to stop broke can only be repaired at the stop that was asked for.
                thread.is_interrupted = was_interrupted && ptrace::interrupt(tid).is_ok();
            }
            0 if signal == SYSTEM_CALL_STOP => {
                thread.repair = thread.repair.take().and_then(|repair| repair.advance(tid));
                if thread.repair.is_none() {
                    self.after_repair(&mut thread);
                }
            }
            0 => delivered = self.signal(&mut thread, signal),
            _ => {}
        }
        if let Some(repair) =
            thread.repair.take_if(|repair| self.gives_up_repairs && repair.needs_tracer() && !repair.has_entered())
        {
            repair.abandon(tid);
        }
        thread.is_stepping |= thread.repair.is_none() && self.is_on_breakpoint(&thread);
        let how = match &thread.repair {
            _ if thread.is_suspended => Resume::Listen,
            Some(_) => Resume::UntilSystemCall,
            None if thread.is_stepping && !thread.is_leaving => Resume::Step,
            None if thread.is_leaving && thread.lifted_mask.is_none() && !thread.is_interrupted => Resume::Detach,
            None if thread.escort.is_on || thread.in_handler.is_some() || self.watches_loading(thread.task) => {
                Resume::UntilSystemCall
            }
            None => Resume::Freely,
        };
        // One whose call a signal broke is the thread that was woken for it.
        if thread.repair.is_none() && signal != SYSTEM_CALL_STOP && !thread.is_suspended {
            self.leave_signals_to_siblings(thread.task);
        }
        if how == Resume::Detach {
            self.retire(thread);
            return ptrace::resume(tid, how, delivered);
        }
        ptrace::resume(tid, how, delivered);
        if signal == OVERFLOW_SIGNAL {
            let next_stop = thread.rhythm.beat(thread.last_signal, now());
            // Finds the CPU that its next sample will be on, now that it isn't kept waiting.
            if now() - thread.last_refresh > SHORTEST_REFRESH_NS {
                self.refresh(&mut thread);
            }
            next_stop.into_iter().for_each(|time| self.vigil.expect(thread.stopping_at(time)));
        }
        self.threads.insert(tid, thread);
    }

    /// A new thread or process has stopped for the first time.
    pub(super) fn adopt(&mut self, tid: u32) -> Thread {
        let pid = process_of(tid).unwrap_or(tid);
        let mut thread = Thread::new(Task { pid, tid });
        if thread.probe.lacks_descriptors {
            self.note(TOO_FEW_DESCRIPTORS.into());
        }
        let (task, name) = (thread.task, thread.stat.name.clone());
        if pid == tid {
            self.maps.iter_mut().for_each(|maps| maps.forget(pid));
            self.needs_registers.remove(&pid);
            self.gets_ignored_signals.remove(&pid);
            self.share_calls(task, false);
            self.describe(Body::Exec { task, name });
        } else {
            self.describe(Body::Fork { child: task, parent: Task { pid, tid: pid } });
            self.describe(Body::Rename { task, name });
        }
        if self.pacing == Pacing::Signal {
            self.open_overflows(&mut thread);
        }
        thread
    }

    fn exec(&mut self, tid: u32) {
        // The thread that called exec has taken over the id of its process.
        for id in [ptrace::event_id(tid).unwrap_or(tid), tid] {
            self.threads.remove(&id).into_iter().for_each(|thread| self.retire(thread));
        }
        if !self.follows_all() {
            return ptrace::resume(tid, Resume::Detach, 0);
        }
        let thread = self.adopt(tid);
        let task = thread.task;
        self.threads.insert(tid, thread);
        self.count_calls_in(task, true);
        let how = match &self.calls {
            Some(calls) if calls.must_release(tid) => Resume::Detach,
            _ if self.watches_loading(task) => Resume::UntilSystemCall,
            _ => Resume::Freely,
        };
        if how == Resume::Detach {
            self.threads.remove(&tid).into_iter().for_each(|thread| self.retire(thread));
        }
        ptrace::resume(tid, how, 0);
    }

    fn end_thread(&mut self, tid: u32) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        let task = thread.task;
        self.retire(thread);
        self.describe(Body::Exit(task));
        self.end_calls_if_gone(task);
        if let Some(maps) = self.maps.as_mut().filter(|_| task.pid == tid) {
            maps.forget(tid);
        }
    }

    /// A stop that the thread wouldn't have had without us. `fired` is the counter that caused it.
    fn own_stop(&mut self, thread: &mut Thread, is_sample: bool, fired: Option<i32>) {
        let tid = thread.task.tid;
        let Ok(context) = Context::read(tid) else { return };
        if is_sample {
            self.sample_stopped(thread, &context, fired);
        }
        if is_sample && fired.is_none() {
            let usage = if self.pacing == Pacing::Timer { thread.usage } else { thread.probe.usage() };
            thread.turns_at_sample = (usage.turns != 0).then_some(usage.turns);
        }
        thread.repair(context);
        if fired.is_none() && is_sample && thread.overflows.is_some() {
            self.review_mask(thread, context.system_call().is_none() && thread.repair.is_none());
        }
    }

    /// Switches a thread between signals and interrupts as it blocks and unblocks the signal.
    fn review_mask(&mut self, thread: &mut Thread, is_in_user_code: bool) {
        let (tid, bit) = (thread.task.tid, signal_bit(OVERFLOW_SIGNAL));
        let Ok(mask) = ptrace::signal_mask(tid) else { return };
        if mask & bit == 0 {
            self.set_masked(thread, false);
        } else if thread.has_stuck_signal && is_in_user_code {
            // Take back the signal that is waiting, before the thread finds it with sigwait.
            thread.has_stuck_signal = thread.probe.signals("SigPnd") & bit != 0;
            if thread.has_stuck_signal {
                thread.lifted_mask = Some(mask);
                ptrace::set_signal_mask(tid, mask & !bit);
            }
        }
    }

    pub(super) fn set_masked(&mut self, thread: &mut Thread, is_masked: bool) {
        (thread.is_masked, thread.has_stuck_signal, thread.last_signal) = (is_masked, is_masked, now());
        if let Some(overflows) = &mut thread.overflows {
            overflows.set_signalling(!is_masked && thread.repair.is_none());
            overflows.start_polling();
        }
        if self.pacing == Pacing::Handover {
            self.emit(Body::Traced { task: thread.task, with_kernel: thread.covers_kernel() });
        }
    }

    /// Returns the signal to deliver.
    fn signal(&mut self, thread: &mut Thread, signal: i32) -> i32 {
        let tid = thread.task.tid;
        let is_ours = |fd: &i32| thread.overflows.as_ref().is_some_and(|overflows| overflows.owns(*fd));
        if let Some(fd) =
            (signal == OVERFLOW_SIGNAL).then(|| SignalInfo::read(tid)?.descriptor()).flatten().filter(is_ours)
        {
            thread.last_signal = now();
            self.own_stop(thread, !thread.is_masked, Some(fd));
            return 0;
        }
        thread.restore_sender(signal);
        // One that the thread has sent itself isn't ours to take back.
        thread.has_stuck_signal &= signal != OVERFLOW_SIGNAL;
        let Ok(context) = Context::read(tid) else { return signal };
        let is_in_call = context.system_call().is_some() || thread.repair.is_some();
        if !is_in_call && !thread.stat.has_siblings {
            return signal;
        }
        let is_caught = thread.probe.catches(signal);
        let is_ignored = !is_caught
            && (IGNORED_BY_DEFAULT.contains(&signal) || thread.probe.signals("SigIgn") & signal_bit(signal) != 0);
        if is_caught && self.hand_back(thread, signal) {
            thread.repair(context);
            return 0;
        }
        self.gets_ignored_signals.extend(is_ignored.then_some(thread.task.pid));
        if !is_in_call {
            return signal;
        }
        if !is_ignored {
            if let Some(repair) = thread.repair.take_if(|repair| !repair.has_entered()) {
                repair.abandon(tid);
                self.after_repair(thread);
            }
            thread.in_handler = InHandler::enter(&context);
            return signal;
        }
        // Only tracing made the kernel wake the thread for a signal that it ignores.
        thread.repair(context);
        thread.repair.iter_mut().for_each(|repair| repair.hold_off(tid, signal));
        0
    }
}
