//! Makes the samples of a traced thread: decides what a moment weighs, and copies the stack.

use std::io;

use super::arch::Context;
use super::clock::{Clock, Rest};
use super::logic::{Arming, Look, Moment, Outcome, Pacing, SystemCall};
use super::output::Output;
use super::overflow::{Due, Overflows};
use super::stack_copy::StackReader;
use super::tracee::Tracee;
use crate::host::{self, BlockedCall, RunState, Stat, Status, ThreadFiles, Usage};
use crate::sampler::stream::{
    Body, Coverage, HugeFrame, OtherMemory, Sample, Taken, Task, ThreadEvent, UserState, Wait, now,
};

pub struct ThreadSampler {
    task: Task,
    files: ThreadFiles,
    /// As of the last look.
    stat: Stat,
    memory_may_have_changed: bool,
    stack: StackReader,
    clock: Clock,
    overflows: Option<Overflows>,
    usage_at_stop: Usage,
    usage_at_look: Usage,
    /// The thread's context-switch count when its present wait was sampled. If it hasn't changed, the stack hasn't either.
    switches_at_wait: Option<u64>,
    /// For each event, the weight of samples that were skipped while the unwinder was behind.
    deferred: Vec<u64>,
}

impl ThreadSampler {
    pub fn new(task: Task, files: ThreadFiles, output: &Output) -> Self {
        let stat = files.stat().unwrap_or_default();
        Self {
            task,
            stack: StackReader::of(task, &stat),
            clock: Clock::new(output.policy.tick, now(), files.usage(), output.coverage.evenness),
            files,
            stat,
            memory_may_have_changed: true,
            overflows: None,
            usage_at_stop: Usage::default(),
            usage_at_look: Usage::default(),
            switches_at_wait: None,
            deferred: vec![0; output.events.len()],
        }
    }

    pub fn task(&self) -> Task {
        self.task
    }

    pub fn stat(&self) -> &Stat {
        &self.stat
    }

    pub fn usage(&self) -> Usage {
        self.usage_at_stop
    }

    pub fn overflows(&self) -> Option<&Overflows> {
        self.overflows.as_ref()
    }

    pub fn skip_frame(&mut self, frame: Option<HugeFrame>) {
        self.stack.skip(frame);
    }

    pub fn also_copy(&mut self, memory: OtherMemory) {
        self.stack.also_copy(memory);
    }

    pub fn open_counters(&mut self, output: &Output) -> io::Result<()> {
        let is_handover = output.policy.pacing == Pacing::Handover;
        self.overflows = Some(Overflows::open(&output.events, self.task.tid, is_handover, output.is_sampling)?);
        Ok(())
    }

    pub fn arm(&mut self, arming: Arming, output: &mut Output) {
        let Some(overflows) = &mut self.overflows else { return };
        let before = overflows.coverage();
        overflows.arm(arming);
        if output.policy.pacing == Pacing::Handover && overflows.coverage() != before {
            if before == Coverage::None {
                overflows.skip_uncharged();
            }
            output.emit(Body::Traced { task: self.task, coverage: overflows.coverage() });
        }
    }

    /// Closes its counters, and keeps their totals.
    pub fn finish(&mut self, output: &mut Output) {
        self.read_clock(false, output);
        self.clock.uncharged.pass_on(&mut output.coverage.evenness);
        output.waits.end(self.task.tid);
        let Some(overflows) = self.overflows.take() else { return };
        overflows.counts().for_each(|(event, count)| output.counts[event] += count);
        if output.policy.pacing == Pacing::Handover {
            output.emit(Body::Untraced(self.task));
        }
    }

    /// Call this before `output.is_sampling` changes.
    pub fn set_sampling(&mut self, is_sampling: bool, output: &mut Output) {
        if let Some(overflows) = &mut self.overflows {
            overflows.set_counting(is_sampling);
        }
        self.read_clock(false, output);
        self.switches_at_wait = None;
        self.clock = Clock::new(output.policy.tick, now(), self.files.usage(), output.coverage.evenness);
    }

    fn read_clock(&mut self, was_in_call: bool, output: &mut Output) -> Usage {
        let usage = self.files.usage();
        let used = self.clock.advance(usage.cpu_ns, was_in_call);
        if !output.policy.has_counters() && output.is_sampling {
            output.counts[0] += used;
            output.coverage.cpu_time += used;
            output.coverage.blurred += std::mem::take(&mut self.clock.blurred);
        }
        usage
    }

    fn rest(&mut self, usage: Usage, rest: Rest, output: &mut Output) {
        let is_wall = output.policy.pacing == Pacing::Wall;
        let count_yields = || is_wall.then(|| Status::of(self.task.tid).number("voluntary_ctxt_switches")).flatten();
        let off_cpu = self.clock.rest(now(), usage, rest, count_yields);
        if is_wall && output.is_sampling {
            output.counts[0] += off_cpu;
        }
    }

    pub fn note_stop(&mut self, rest: Rest, output: &mut Output) {
        self.usage_at_stop = self.read_clock(rest == Rest::AfterCall, output);
        self.rest(self.usage_at_stop, rest, output);
    }

    pub fn note_resumption(&mut self) {
        self.clock.resume(now());
    }

    /// `None` if the thread is gone.
    pub fn look(&mut self, is_in_call: bool, output: &mut Output) -> Option<Look> {
        let stat = self.files.stat()?;
        self.memory_may_have_changed |= stat.memory_stamp != self.stat.memory_stamp;
        if stat.name != self.stat.name {
            output.describe(Body::Rename { task: self.task, name: stat.name.clone() });
        }
        let usage = self.read_clock(is_in_call, output);
        let switches = usage.switches;
        let differs_from = |earlier| switches.is_none() || switches != earlier;
        let (has_run, has_moved) =
            (differs_from(self.usage_at_stop.switches), differs_from(self.usage_at_look.switches));
        let look = Look { state: stat.state, has_run, has_moved, blocked_or_caught: stat.blocked_or_caught };
        (self.stat, self.usage_at_look) = (stat, usage);
        // Reading them takes long, so it is done while the thread runs on.
        if self.memory_may_have_changed && look.state != RunState::Held {
            self.memory_may_have_changed = !output.refresh_maps(self.task);
        }
        Some(look)
    }

    pub fn sample(&mut self, moment: Moment, tracee: &Tracee, output: &mut Output) {
        if !output.is_sampling {
            return;
        }
        let is_waiting = matches!(moment, Moment::Interrupted(Some(outcome)) if outcome.was_waiting());
        if moment == Moment::Blocked && !output.policy.has_counters() {
            self.rest(self.usage_at_look, Rest::Blocked, output);
        }
        if output.policy.pacing == Pacing::Wall {
            self.sample_wait(moment, is_waiting, tracee, output);
        }
        let due = match (output.policy.pacing, &mut self.overflows) {
            (Pacing::Timer | Pacing::Wall, _) => {
                vec![Due::new(0, self.cpu_time_due(moment, is_waiting, tracee, output))]
            }
            (_, Some(overflows)) if !is_waiting => overflows.take_due(moment),
            _ => return,
        };
        let is_sampled = tracee.registers().is_some_and(|registers| self.emit_samples(due, registers, output));
        if is_sampled && output.policy.pacing == Pacing::Wall {
            self.switches_at_wait = None;
            output.emit_time(self.task, ThreadEvent::WasReady, self.clock.ready_at(moment));
        }
    }

    fn cpu_time_due(&mut self, moment: Moment, is_waiting: bool, tracee: &Tracee, output: &mut Output) -> u64 {
        match moment {
            Moment::Interrupted(outcome) if !is_waiting => {
                let (weight, fair) = self.clock.take_running(
                    output.interval,
                    outcome == Some(Outcome::Completed),
                    tracee.call().is_some(),
                );
                output.coverage.given_weight += weight;
                output.coverage.fair_weight += fair;
                return weight;
            }
            Moment::CallEnd => return self.clock.take_in_call(),
            Moment::Ready | Moment::Held => return 0,
            _ => self.clock.pass(),
        };
        if moment == Moment::InCall { self.clock.take_in_call() } else { 0 }
    }

    /// A wait's stack is copied once. Later looks, and the end of its call, only add to its time.
    fn sample_wait(&mut self, moment: Moment, is_waiting: bool, tracee: &Tracee, output: &mut Output) {
        let is_same_wait = match moment {
            Moment::Blocked => self.switches_at_wait.is_some() && self.switches_at_wait == self.usage_at_look.switches,
            Moment::CallEnd => self.switches_at_wait.is_some(),
            Moment::Ready | Moment::Held | Moment::InCall => return,
            _ => false,
        };
        // A wait that no look has seen is sampled at its end if it fills up a tick, as a call's CPU time is.
        let is_due = moment == Moment::Blocked
            || is_waiting
            || moment == Moment::CallEnd && self.clock.follows_wait && self.clock.waited >= output.policy.tick;
        let is_sampled = is_same_wait || is_due && self.emit_wait(tracee, output);
        if is_sampled {
            output.emit_time(self.task, ThreadEvent::StillWaiting, &mut self.clock.waited);
            output.emit_time(self.task, ThreadEvent::WasReady, &mut self.clock.ready_after_waits);
        }
        self.switches_at_wait = self.usage_at_look.switches.filter(|_| is_sampled && moment == Moment::Blocked);
        if self.switches_at_wait.is_none() {
            output.waits.end(self.task.tid);
        }
    }

    /// A sample without weight. Returns false if the thread didn't hold still for it.
    pub fn emit_wait(&mut self, tracee: &Tracee, output: &mut Output) -> bool {
        let tid = self.task.tid;
        let found = match tracee.registers() {
            Some(context) => {
                let SystemCall { number, arguments } = tracee.last_call();
                let call = BlockedCall { number, arguments, stack_pointer: context.stack_pointer(), pc: 0 };
                Some((call, self.copy(context, false)))
            }
            None => match host::blocked_call(tid).map(|call| (call, self.stack.copy_blocked(&call))) {
                _ if self.files.usage().switches != self.usage_at_look.switches => return false,
                None if !host::is_unreadable(tid) => return false,
                found => found,
            },
        };
        if found.as_ref().is_none_or(|(_, user)| user.stack.is_empty() && host::is_unreadable(tid)) {
            output.unreadable.entry(self.task.pid).or_insert(self.stat.name.clone());
        }
        let describe = |(call, _): &(_, _)| output.waits.describe(self.task, call, self.stat.is_uninterruptible);
        let wait: Wait = found.as_ref().map(describe).unwrap_or_default();
        let taken = Taken::Waiting { has_registers: tracee.registers().is_some() };
        output.emit_sample(Sample {
            wait: Some(wait),
            ..Sample::new(self.task, self.stat.cpu, taken, found.map(|(_, user)| user))
        });
        output.waits.read_owners(&mut output.records);
        true
    }

    fn copy(&mut self, context: &Context, may_skip: bool) -> UserState {
        self.stack.set_thread_pointer(context.thread_pointer());
        let (pc, registers) = context.unwinding_registers();
        let (stack, other_memory) = self.stack.copy(context.stack_pointer(), may_skip);
        UserState { is_32_bit: context.is_32_bit(), pc, registers, stack, other_memory }
    }

    /// Returns whether there were any.
    fn emit_samples(&mut self, mut due: Vec<Due>, context: &Context, output: &mut Output) -> bool {
        due.retain(|due| due.weight > 0);
        // Fewer and heavier samples are better than cut ones.
        if output.is_swamped && !self.overflows.as_ref().is_some_and(Overflows::are_exact) {
            due.drain(..).for_each(|due| self.deferred[due.event] += due.weight);
        }
        if due.is_empty() {
            return false;
        }
        for (user, Due { event, weight, kernel }) in std::iter::repeat_n(self.copy(context, true), due.len()).zip(due) {
            let weight = weight + std::mem::take(&mut self.deferred[event]);
            output.emit_sample(Sample {
                event,
                weight,
                kernel,
                ..Sample::new(self.task, self.stat.cpu, Taken::Stopped, Some(user))
            });
        }
        true
    }
}
