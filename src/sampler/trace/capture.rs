//! Makes the samples of a traced thread: decides what a moment weighs, and copies the stack.

use std::io;

use super::arch::Context;
use super::clock::Clock;
use super::logic::{Arming, Look, Moment, Outcome, Pacing, Policy};
use super::maps::Maps;
use super::overflow::{Due, Overflows};
use super::stack_copy::StackReader;
use super::tracee::Tracee;
use crate::address::RuntimeAddress;
use crate::host::{self, BlockedCall, RunState, Stat, ThreadFiles, Usage};
use crate::sampler::sampled_event::SampledEvent;
use crate::sampler::stream::registers::REGISTER_COUNT;
use crate::sampler::stream::{Body, Coverage, HugeFrame, OtherMemory, Record, Sample, Taken, Task, UserState, now};

/// What the samplers of all threads share.
pub struct Output {
    pub policy: Policy,
    pub events: Vec<SampledEvent>,
    /// `None` where rings report mappings, names, forks and exits.
    pub maps: Option<Maps>,
    pub is_sampling: bool,
    /// The unwinder is behind.
    pub is_swamped: bool,
    /// For each event: what the clock, or counters that are closed, have counted.
    pub counts: Vec<u64>,
    pub records: Vec<Record>,
}

impl Output {
    pub fn emit(&mut self, body: Body) {
        self.records.push(Record { time: now(), body });
    }

    /// Emits what task rings would have reported, where there are none.
    pub fn describe(&mut self, body: Body) {
        if self.maps.is_some() {
            self.emit(body);
        }
    }

    /// Returns false if it is too soon to read them again.
    pub fn refresh_maps(&mut self, task: Task) -> bool {
        self.maps.as_mut().is_none_or(|maps| maps.refresh(task, &mut self.records))
    }
}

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
    /// The thread's context-switch count at the last look.
    switches_at_look: Option<u64>,
    /// That count when its present wait was sampled. If it hasn't changed, the stack hasn't either.
    switches_at_wait: Option<u64>,
    /// Under `--wall`, time that it was seen runnable and no sample stands for yet.
    unsampled_running_ns: u64,
    /// For each event, the weight of samples that were skipped while the unwinder was behind.
    deferred: Vec<u64>,
}

impl ThreadSampler {
    pub fn new(task: Task, files: ThreadFiles, output: &Output) -> Self {
        let stat = files.stat().unwrap_or_default();
        Self {
            task,
            stack: StackReader::new(task.tid, (task.pid == task.tid).then_some(stat.stack_top)),
            clock: Clock::new(output.policy.tick, now(), files.usage().cpu_ns),
            files,
            stat,
            memory_may_have_changed: true,
            overflows: None,
            usage_at_stop: Usage::default(),
            switches_at_look: None,
            switches_at_wait: None,
            unsampled_running_ns: 0,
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
        self.clock = Clock::new(output.policy.tick, now(), self.files.usage().cpu_ns);
    }

    fn read_clock(&mut self, was_in_call: bool, output: &mut Output) -> Usage {
        let usage = self.files.usage();
        let used = self.clock.advance(usage.cpu_ns, was_in_call);
        if output.policy.pacing == Pacing::Timer && output.is_sampling {
            output.counts[0] += used;
        }
        usage
    }

    pub fn note_stop(&mut self, was_in_call: bool, output: &mut Output) {
        self.usage_at_stop = self.read_clock(was_in_call, output);
    }

    /// `None` if the thread is gone.
    pub fn look(&mut self, is_in_call: bool, output: &mut Output) -> Option<Look> {
        let stat = self.files.stat()?;
        self.memory_may_have_changed |= stat.memory_stamp != self.stat.memory_stamp;
        if stat.name != self.stat.name {
            output.describe(Body::Rename { task: self.task, name: stat.name.clone() });
        }
        let switches = self.read_clock(is_in_call, output).switches;
        let differs_from = |earlier| switches.is_none() || switches != earlier;
        let (has_run, has_moved) = (differs_from(self.usage_at_stop.switches), differs_from(self.switches_at_look));
        let look = Look { state: stat.state, has_run, has_moved, blocked_or_caught: stat.blocked_or_caught };
        (self.stat, self.switches_at_look) = (stat, switches);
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
        let due = match (output.policy.pacing, &mut self.overflows) {
            (Pacing::Wall, _) => return self.sample_elapsed_time(moment, is_waiting, tracee, output),
            (Pacing::Timer, _) => vec![Due::new(0, self.cpu_time_due(moment, is_waiting))],
            (_, Some(overflows)) if !is_waiting => overflows.take_due(moment),
            _ => return,
        };
        if let Some(registers) = tracee.registers() {
            self.emit_samples(due, registers, Taken::Stopped, output);
        }
    }

    fn cpu_time_due(&mut self, moment: Moment, is_waiting: bool) -> u64 {
        match moment {
            Moment::Interrupted(outcome) if !is_waiting => {
                return self.clock.take_running(now(), outcome == Some(Outcome::Completed));
            }
            Moment::CallEnd => return self.clock.take_in_call(),
            Moment::Ready | Moment::Held => return 0,
            _ => self.clock.take_elapsed(now()),
        };
        if moment == Moment::InCall { self.clock.take_in_call() } else { 0 }
    }

    fn sample_elapsed_time(&mut self, moment: Moment, is_waiting: bool, tracee: &Tracee, output: &mut Output) {
        let tick = output.policy.tick;
        let sampled_wait = self.switches_at_wait.take();
        let (time, is_same_wait) = match moment {
            Moment::Blocked => (now(), sampled_wait.is_some() && sampled_wait == self.switches_at_look),
            // Idle threads are looked at seldom, so the ticks since the last look were still the wait's.
            Moment::CallEnd if sampled_wait.is_some() => (now() / tick * tick, true),
            Moment::CallEnd => return,
            // The next sample may be of a wait, so this time is kept for the next one of the thread at work.
            Moment::Ready => {
                let elapsed = self.clock.take_elapsed(now());
                (self.unsampled_running_ns, output.counts[0]) =
                    (self.unsampled_running_ns + elapsed, output.counts[0] + elapsed);
                return;
            }
            // Waiting for the tracer is no part of the program's time.
            Moment::Held => {
                self.clock.take_elapsed(now());
                return;
            }
            _ => (now(), false),
        };
        let is_at_work = matches!(moment, Moment::Interrupted(_)) && !is_waiting;
        let weight =
            self.clock.elapsed(time) + if is_at_work { std::mem::take(&mut self.unsampled_running_ns) } else { 0 };
        match tracee.registers() {
            _ if weight == 0 => {}
            _ if is_same_wait => output.emit(Body::StillWaiting { task: self.task, cpu: self.stat.cpu, weight }),
            Some(registers) => {
                let is_waiting = is_waiting || moment == Moment::Blocked;
                let taken = if is_waiting { Taken::Waiting { has_registers: true } } else { Taken::Stopped };
                self.emit_samples(vec![Due::new(0, weight)], registers, taken, output);
            }
            None if self.sample_unfollowed_wait(weight, output) => {}
            None => return,
        }
        output.counts[0] += self.clock.take_elapsed(time);
        self.switches_at_wait = self.switches_at_look.filter(|_| moment == Moment::Blocked);
    }

    /// /proc gives only its stack pointer and its program counter. Returns whether the thread held still.
    fn sample_unfollowed_wait(&mut self, weight: u64, output: &mut Output) -> bool {
        let Some(BlockedCall { stack_pointer, pc, .. }) = host::blocked_call(self.task.tid) else { return false };
        let (stack, other_memory) = self.stack.copy(stack_pointer, false);
        let (is_32_bit, registers) = (stack_pointer < 1 << 32, [stack_pointer; REGISTER_COUNT]);
        let user = UserState { is_32_bit, pc: RuntimeAddress(pc), registers, stack, other_memory };
        let has_held_still = self.files.usage().switches == self.switches_at_look;
        if has_held_still {
            self.emit(Due::new(0, weight), user, Taken::Waiting { has_registers: false }, output);
        }
        has_held_still
    }

    fn emit_samples(&mut self, mut due: Vec<Due>, context: &Context, taken: Taken, output: &mut Output) {
        due.retain(|due| due.weight > 0);
        // Fewer and heavier samples are better than cut ones.
        if output.is_swamped && taken == Taken::Stopped && !self.overflows.as_ref().is_some_and(Overflows::are_exact) {
            due.drain(..).for_each(|due| self.deferred[due.event] += due.weight);
        }
        if due.is_empty() {
            return;
        }
        self.stack.set_thread_pointer(context.thread_pointer());
        let (pc, registers) = context.unwinding_registers();
        let (stack, other_memory) = self.stack.copy(context.stack_pointer(), taken == Taken::Stopped);
        let user = UserState { is_32_bit: context.is_32_bit(), pc, registers, stack, other_memory };
        for (user, due) in std::iter::repeat_n(user, due.len()).zip(due) {
            self.emit(due, user, taken, output);
        }
    }

    fn emit(&mut self, Due { event, weight, kernel }: Due, user: UserState, taken: Taken, output: &mut Output) {
        if let Some(maps) = &mut output.maps {
            maps.require(self.task, user.pc, &mut output.records);
        }
        let (task, cpu, weight) = (self.task, self.stat.cpu, weight + std::mem::take(&mut self.deferred[event]));
        let sample = Sample { event, task, cpu, weight, progress: None, counter: 0, taken, kernel, user: Some(user) };
        output.emit(Body::Sample(Box::new(sample)));
    }
}
