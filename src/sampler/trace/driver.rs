//! Carries the kernel's reports to the state machine, and its actions back to the kernel.

use std::cell::OnceCell;

use log::{debug, trace};

use super::busy_poll::{ExpectedStop, StopPredictor};
use super::call_counter::{CallStop, maps_code, unmapped};
use super::capture::ThreadSampler;
use super::clock::Rest;
use super::facts::LiveFacts;
use super::logic::{Action, Call, Event, Moment, Pacing, Reason, Release, SignalInfo, Stop};
use super::tracee::{Report, Tracee};
use super::{Tracer, problems, ptrace};
use crate::host::{self, Status, ThreadFiles};
use crate::sampler::stream::{Body, LockSign, Task, ThreadEvent, now};
use crate::sampler::waits::woken_futex;

pub struct Traced {
    pub tracee: Tracee,
    pub sampler: ThreadSampler,
    pub predictor: StopPredictor,
}

impl Tracer {
    /// `status` is what `wait` gave for the thread.
    pub fn take_status(&mut self, tid: u32, status: i32) {
        let (report, stopped_at) = (Report::of(status), now());
        match report {
            Report::Gone => return self.end_thread(tid),
            Report::Exiting => {
                self.describe_callers(tid);
                self.end_thread(tid);
                return ptrace::restart(tid, ptrace::Restart::Continue, 0);
            }
            Report::Exec => self.exec(tid),
            _ if !self.threads.contains_key(&tid) => {
                self.adopt(tid);
                if let Some((calls, thread)) = self.calls.as_mut().zip(self.threads.get(&tid)) {
                    calls.start_thread(thread.sampler.task());
                }
                self.describe_callers(tid);
            }
            _ => {}
        }
        let Some(Traced { tracee, sampler, .. }) = self.threads.get_mut(&tid) else { return };
        let call = tracee.call().map(|call| call.raw);
        let is_ours = |fd| sampler.overflows().is_some_and(|overflows| overflows.owns(fd));
        let Some(stop) = tracee.classify(report, is_ours) else { return };
        let rest = match call {
            Some(_) => Rest::AfterCall,
            None if self.machine.is_following(tid) => Rest::BetweenCalls,
            None => Rest::Unfollowed,
        };
        sampler.note_stop(rest, &mut self.output);
        let task = sampler.task();
        if rest == Rest::Unfollowed {
            self.followed_since.insert(task.pid, now());
        }
        if self.output.events[0].sampling.switches {
            self.output.emit(Body::Thread(task, ThreadEvent::Held));
        }
        let has_waited = stop.returning().is_none_or(|returning| returning.outcome.was_waiting());
        if self.stopped_for_registers.remove(&tid) && has_waited {
            sampler.emit_wait(tracee, &mut self.output);
        }
        if let (Stop::CallEntry(Call { raw, .. }), Pacing::Wall) = (stop, self.output.policy.pacing)
            && let Some(address) = woken_futex(raw.number, raw.arguments[0], raw.arguments[1])
        {
            let since = self.followed_since.get(&task.pid).copied().unwrap_or(0);
            self.output.emit(Body::Lock { pid: task.pid, address, sign: LockSign::Woke { tid, since } });
        }
        match (report, &mut self.calls, tracee.pc()) {
            (Report::Forked, Some(calls), _) => calls.fork(ptrace::event_id(tid).unwrap_or(task.pid), task.pid),
            (Report::SystemCall, Some(calls), Some(pc)) if calls.watches(task.pid) => {
                let has_mapped_code = call.is_some_and(|call| maps_code(&call, tracee.is_32_bit()));
                let entered = if let Stop::CallEntry(call) = stop { Some(call.raw) } else { None };
                let will_unmap = entered.as_ref().and_then(unmapped);
                calls.system_call(CallStop { task, pc, is_end: entered.is_none(), has_mapped_code, will_unmap });
                if has_mapped_code {
                    self.output.read_maps(task);
                }
            }
            _ => {}
        }
        if self.calls.as_ref().is_some_and(|calls| calls.must_release(task.pid)) {
            self.send(tid, Event::Release(Release::AtNextStop));
        }
        self.send(tid, Event::Stopped(stop));
        if matches!(stop, Stop::CallEntry(_) | Stop::CallExit { .. }) {
            self.busy_poll.expect_call_stop();
        }
        if let (Stop::Overflow { .. }, Some(thread)) = (stop, self.threads.get_mut(&tid))
            && let Some(overflows) = thread.sampler.overflows()
            && let Some(time) = thread.predictor.record(stopped_at, now(), overflows.relative_period())
        {
            self.busy_poll.expect(ExpectedStop { tid, cpu: thread.sampler.stat().cpu, time });
        }
    }

    pub(super) fn look_at(&mut self, tid: u32) {
        let Some(Traced { tracee, sampler, .. }) = self.threads.get_mut(&tid) else { return };
        // One that can't be read looks blocked, and its end is reported by `wait`.
        let look = sampler.look(tracee.call().is_some(), &mut self.output).unwrap_or_default();
        self.send(tid, Event::Looked(look));
    }

    pub(super) fn send(&mut self, tid: u32, event: Event) {
        let Some(thread) = self.threads.get(&tid) else { return };
        let facts = LiveFacts {
            sampler: &thread.sampler,
            is_sampling: self.output.is_sampling,
            is_loading: thread.tracee.is_loading(),
            own_filters: self.own_filters,
            calls: self.calls.as_deref(),
            needs_registers: &self.needs_registers,
            status: OnceCell::new(),
        };
        let actions = self.machine.handle(tid, event, now(), &facts);
        self.output.interval = self.machine.last_interval();
        match event {
            Event::Looked(_) => trace!("{tid}: {event:?} => {actions:?}"),
            _ => debug!("{tid}: {event:?} => {actions:?}"),
        }
        for action in actions {
            self.perform(tid, action, event);
        }
    }

    /// A request fails only for a thread that has been killed meanwhile, which `wait` reports next.
    fn perform(&mut self, tid: u32, action: Action, event: Event) {
        let Some(Traced { tracee, sampler, .. }) = self.threads.get_mut(&tid) else { return };
        match action {
            Action::Interrupt => {
                ptrace::interrupt(tid);
                self.busy_poll.expect(ExpectedStop { tid, cpu: sampler.stat().cpu, time: now() });
            }
            Action::Resume { how, signal } => {
                let is_on_breakpoint =
                    self.calls.as_ref().zip(tracee.pc()).is_some_and(|(calls, pc)| calls.breaks_at(pc));
                sampler.note_resumption();
                tracee.resume(how, signal, is_on_breakpoint);
            }
            Action::Detach { signal } => {
                self.remove(tid);
                ptrace::restart(tid, ptrace::Restart::Detach, signal);
            }
            Action::Forward(info) => {
                let pid = sampler.task().pid;
                let was_forwarded = Some(self.forward(pid, info));
                if let Event::Stopped(Stop::Signal { returning, .. }) = event {
                    self.send(tid, Event::Stopped(Stop::Signal { info, returning, was_forwarded }));
                }
            }
            Action::SetSignalInfo(info) => ptrace::set_signal_info(tid, &info),
            Action::SetMask(mask) => ptrace::set_signal_mask(tid, mask),
            Action::SetArgument { index, value } => tracee.set_argument(index, value),
            Action::SetResult(result) => tracee.set_result(result),
            Action::Rewind(call) => tracee.rewind(&call),
            Action::CancelRewind(result) => tracee.cancel_rewind(result),
            Action::Arm(arming) => sampler.arm(arming, &mut self.output),
            Action::Sample(moment) => {
                // The look that usually finds new mappings comes only after such a sample.
                if matches!(moment, Moment::Overflow(_)) && self.output.maps.is_some() {
                    sampler.look(false, &mut self.output);
                }
                sampler.sample(moment, tracee, &mut self.output);
            }
            Action::StopSampling => sampler.finish(&mut self.output),
            Action::GaveUp(reason) => self.give_up(tid, reason),
            Action::ReportShortTransfer if self.end.is_some() => self.note(problems::CUT_AT_END.into()),
            Action::ReportShortTransfer => self.note(problems::SHORT_TRANSFER.into()),
        }
    }

    pub(super) fn give_up(&mut self, tid: u32, reason: Reason) {
        self.handovers.pause(tid, reason);
        if let Some(problem) = problems::gave_up(reason) {
            self.note(problem);
        }
    }

    /// A first thread that isn't traced is, until it has the signal, so that the signal names its true sender.
    fn forward(&mut self, pid: u32, info: SignalInfo) -> bool {
        let was_untraced = !self.threads.contains_key(&pid);
        if was_untraced {
            if ptrace::seize(pid, 0).is_err() {
                return false;
            }
            self.insert(Task { pid, tid: pid });
        }
        let is_sent = ptrace::signal_thread(pid, pid, info.signal());
        if is_sent {
            self.send(pid, Event::ExpectSignal(info));
        }
        if was_untraced {
            self.send(pid, Event::Release(Release::AtNextStop));
        }
        is_sent
    }

    /// For a thread that has just become traced. It isn't sampled yet.
    pub(super) fn insert(&mut self, task: Task) {
        let sampler = self.new_sampler(task);
        self.insert_with(sampler);
    }

    pub(super) fn new_sampler(&mut self, task: Task) -> ThreadSampler {
        let files = ThreadFiles::open(task.pid, task.tid).inspect_err(|error| self.note_unopened(error));
        ThreadSampler::new(task, files.unwrap_or_default(), &self.output)
    }

    pub(super) fn insert_with(&mut self, sampler: ThreadSampler) {
        let task = sampler.task();
        self.machine.add(task);
        *self.thread_counts.entry(task.pid).or_default() += 1;
        self.threads.insert(task.tid, Traced { tracee: Tracee::new(task.tid), sampler, predictor: Default::default() });
    }

    /// A new thread or process has stopped for the first time, or a running one has been attached to.
    pub(super) fn adopt(&mut self, tid: u32) {
        let status = Status::of(tid);
        let task = Task { pid: status.number("Tgid").unwrap_or(tid), tid };
        let mut sampler = self.new_sampler(task);
        let (pid, name) = (task.pid, sampler.stat().name.clone());
        if pid == tid {
            self.forget_process(pid);
            self.output.describe(Body::Exec { task, name });
            if let Some((calls, parent)) = self.calls.as_mut().zip(status.number("PPid")) {
                calls.fork(pid, parent);
            }
        } else {
            self.output.describe(Body::Fork { child: task, parent: Task { pid, tid: pid } });
            self.output.describe(Body::Rename { task, name });
        }
        let policy = self.output.policy;
        let is_sampled = !policy.is_unasked()
            && (!policy.has_counters()
                || sampler.open_counters(&self.output).inspect_err(|error| self.note_unopened(error)).is_ok());
        self.insert_with(sampler);
        match self.end {
            Some(end) => self.send(tid, Event::Release(Release::By(end))),
            None if !policy.traces_all => self.send(tid, Event::Release(Release::AtNextStop)),
            None if is_sampled => self.send(tid, Event::StartSampling),
            None => {}
        }
    }

    fn exec(&mut self, tid: u32) {
        // The thread that called exec has taken over the id of its process.
        self.remove(ptrace::event_id(tid).unwrap_or(tid));
        self.remove(tid);
        self.adopt(tid);
        self.start_counting_calls(Task { pid: tid, tid }, true);
    }

    pub(super) fn start_counting_calls(&mut self, task: Task, is_loading: bool) {
        if let Some(calls) = &mut self.calls {
            calls.start_process(task, is_loading);
            self.output.read_maps(task);
        }
    }

    /// Counted calls may come from code that no sample has been in.
    fn describe_callers(&mut self, tid: u32) {
        let task = self.threads.get(&tid).filter(|_| self.calls.is_some()).map(|thread| thread.sampler.task());
        match task {
            Some(task) if task.tid == task.pid => self.output.read_maps(task),
            Some(task) => _ = self.output.refresh_maps(task),
            None => {}
        }
    }

    fn remove(&mut self, tid: u32) -> Option<Task> {
        let mut sampler = self.threads.remove(&tid)?.sampler;
        let task = sampler.task();
        self.machine.forget(tid);
        self.stopped_for_registers.remove(&tid);
        sampler.finish(&mut self.output);
        match self.thread_counts.get_mut(&task.pid) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = (self.thread_counts.remove(&task.pid), self.followed_since.remove(&task.pid)),
        }
        Some(task)
    }

    fn end_thread(&mut self, tid: u32) {
        let Some(task) = self.remove(tid) else { return };
        debug!("{tid}: ended");
        self.calls.iter_mut().for_each(|calls| calls.end_thread(task));
        self.output.describe(Body::Exit(task));
        if self.thread_counts.contains_key(&task.pid) {
            return;
        }
        self.forget_process(task.pid);
        // A thread that was just born may not have reported yet.
        if let Some(calls) = &mut self.calls
            && !host::threads(task.pid).into_iter().any(|other| other != tid && host::is_alive(other))
        {
            calls.end_process(task.pid);
        }
    }

    fn forget_process(&mut self, pid: u32) {
        self.needs_registers.remove(&pid);
        if let Some(maps) = &mut self.output.maps {
            maps.forget(pid);
        }
    }
}
