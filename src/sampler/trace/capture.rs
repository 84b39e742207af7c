//! Decides what a look at a thread stands for, and makes the sample.

use super::overflow::{Due, Overflows};
use super::probe::{BlockedCall, blocked_call};
use super::ptrace;
use super::repair::was_waiting;
use super::thread::Thread;
use super::{Pacing, Tracer};
use crate::address::RuntimeAddress;
use crate::sampler::arch::{self, Context};
use crate::sampler::{Body, Sample, Taken, UserState, now};

/// CPU time that is carried longer than this would be charged too far from where it was spent.
const MOST_CREDIT_TICKS: u64 = 20;
/// A thread that has used less since its last look has only been woken.
const WAKING_NANOSECONDS: u64 = 50_000;

impl Tracer {
    pub(super) fn sample_stopped(&mut self, thread: &mut Thread, context: &Context, fired: Option<i32>) {
        if !self.is_sampling {
            return;
        }
        let call = context.system_call();
        let is_waiting = call.as_ref().is_some_and(was_waiting) || fired.is_none() && !thread.stat.is_runnable;
        let due = match (self.pacing, &mut thread.overflows) {
            (Pacing::Wall, _) => {
                // Going back into the wait will take one more turn.
                thread.sampled_wait = is_waiting.then(|| thread.probe.usage().turns + 1);
                vec![Due::new(0, self.take_wall_time(thread))]
            }
            (Pacing::Timer, _) => {
                let (elapsed, used) = (self.take_elapsed(thread), self.take_cpu_time(thread));
                let is_at_work = !is_waiting && (call.is_none() || used > WAKING_NANOSECONDS);
                let weight = if is_at_work { thread.credit.min(elapsed) } else { 0 };
                thread.credit = (thread.credit - weight).min(MOST_CREDIT_TICKS * self.tick);
                vec![Due::new(0, weight)]
            }
            (_, Some(overflows)) if !thread.is_masked || !is_waiting => overflows.take_due(fired, thread.is_masked),
            _ => Vec::new(),
        };
        if fired.is_some() && self.maps.is_some() && self.refresh(thread) {
            self.refresh_maps(thread);
        }
        thread.bounds.thread_pointer = context.thread_pointer();
        let (pc, registers) = context.registers();
        let user = UserState { is_32_bit: context.is_32_bit(), pc, registers, stack: Vec::new(), other_stack: None };
        let taken = if is_waiting && self.pacing == Pacing::Wall {
            Taken::Waiting { has_registers: true }
        } else {
            Taken::Stopped
        };
        self.emit_samples(thread, due, user, context.stack_pointer(), taken);
    }

    /// The time that a repaired call took is that call's.
    pub(super) fn after_repair(&mut self, thread: &mut Thread) {
        thread.sampled_wait = None;
        thread.overflows.iter().filter(|_| !thread.is_masked).for_each(|overflows| overflows.set_signalling(true));
        if (thread.stat.is_runnable || thread.overflows.is_some())
            && let Ok(context) = Context::read(thread.task.tid)
        {
            self.sample_stopped(thread, &context, None);
        }
    }

    pub(super) fn look_at_waiting(&mut self, thread: &mut Thread, turns: u64) {
        match self.pacing {
            Pacing::Wall => self.sample_waiting(thread, turns),
            Pacing::Timer => {
                self.take_elapsed(thread);
                self.take_cpu_time(thread);
                thread.credit = thread.credit.min(MOST_CREDIT_TICKS * self.tick);
            }
            Pacing::Signal | Pacing::Handover => {}
        }
    }

    fn sample_waiting(&mut self, thread: &mut Thread, turns: u64) {
        let is_same_wait = turns != 0 && thread.sampled_wait == Some(turns);
        if is_same_wait || thread.sampled_wait.is_some() && (thread.repair.is_some() || thread.is_suspended) {
            let weight = self.take_wall_time(thread);
            return self.emit(Body::StillWaiting { task: thread.task, cpu: thread.stat.cpu, weight });
        }
        self.refresh_maps(thread);
        let may_stop = thread.repair.is_none() && !thread.is_suspended;
        let place = blocked_call(thread.task);
        let needs_stop = self.needs_registers.contains(&thread.task.pid) || place.is_none() && turns == 0;
        if may_stop && needs_stop {
            thread.is_interrupted = ptrace::interrupt(thread.task.tid).is_ok();
        } else if let Some(BlockedCall { stack_pointer, pc, .. }) = place {
            let user = UserState {
                is_32_bit: stack_pointer < 1 << 32,
                pc: RuntimeAddress(pc),
                registers: [stack_pointer; arch::REGISTER_COUNT],
                stack: Vec::new(),
                other_stack: None,
            };
            let (last_look, weight) = (thread.last_look, self.take_wall_time(thread));
            let kept = self.records.len();
            self.emit_samples(
                thread,
                vec![Due::new(0, weight)],
                user,
                stack_pointer,
                Taken::Waiting { has_registers: false },
            );
            let has_sample = self.records[kept..].iter().any(|record| matches!(record.body, Body::Sample(_)));
            thread.sampled_wait = has_sample.then_some(turns);
            // If it woke meanwhile, the copy may be of two stacks.
            if has_sample && thread.probe.usage().turns != turns {
                self.records.pop();
                (thread.last_look, thread.sampled_wait) = (last_look, None);
                self.counts[0] -= weight;
            }
        }
    }

    fn take_elapsed(&self, thread: &mut Thread) -> u64 {
        let time = now();
        time - std::mem::replace(&mut thread.last_look, time)
    }

    fn take_wall_time(&mut self, thread: &mut Thread) -> u64 {
        let elapsed = self.take_elapsed(thread);
        self.counts[0] += elapsed;
        elapsed
    }

    fn take_cpu_time(&mut self, thread: &mut Thread) -> u64 {
        let used = thread.update_usage();
        thread.credit += used;
        self.counts[0] += used;
        used
    }

    fn emit_samples(
        &mut self,
        thread: &mut Thread,
        mut due: Vec<Due>,
        mut user: UserState,
        stack_pointer: u64,
        taken: Taken,
    ) {
        due.retain(|due| due.weight > 0);
        thread.deferred.resize(self.events.len(), 0);
        // Fewer and heavier samples are better than cut ones.
        if self.is_swamped && taken == Taken::Stopped && !thread.overflows.as_ref().is_some_and(Overflows::are_exact) {
            due.drain(..).for_each(|due| thread.deferred[due.event] += due.weight);
        }
        let Some(last) = due.len().checked_sub(1) else { return };
        let task = thread.task;
        if let Some(maps) = &mut self.maps {
            maps.require(task, user.pc, &mut self.records);
        }
        let in_parts = (taken == Taken::Stopped).then(|| thread.bounds.copy_around_hollow(task.tid, stack_pointer));
        (user.stack, user.other_stack) =
            in_parts.flatten().unwrap_or_else(|| thread.bounds.copy(task.tid, stack_pointer));
        let mut user = Some(user);
        for (index, Due { event, weight, kernel }) in due.into_iter().enumerate() {
            let user = if index == last { user.take() } else { user.clone() };
            let (cpu, weight) = (thread.stat.cpu, weight + std::mem::take(&mut thread.deferred[event]));
            self.emit(Body::Sample(Box::new(Sample {
                event,
                task,
                cpu,
                weight,
                progress: None,
                counter: 0,
                taken,
                kernel,
                user,
            })));
        }
    }
}
