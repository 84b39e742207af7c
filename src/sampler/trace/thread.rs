//! What the tracer knows of one thread.

use super::escort::Escort;
use super::handler::InHandler;
use super::memory::Bounds;
use super::overflow::Overflows;
use super::probe::{Probe, Stat, Usage};
use super::ptrace::SignalInfo;
use super::repair::Repair;
use super::vigil::{ForeseenStop, Rhythm};
use super::wait::WaitClock;
use crate::sampler::arch::Context;
use crate::sampler::{Task, now};

/// More than the kernel lets the first thread's stack have, short of an unlimited one.
const MAIN_STACK_REACH: u64 = 120 << 20;

pub struct Thread {
    pub task: Task,
    pub probe: Probe,
    /// As of the last look.
    pub stat: Stat,
    pub last_refresh: u64,
    pub bounds: Bounds,
    /// `None` until its first stop, and where a timer paces the samples.
    pub overflows: Option<Overflows>,
    pub repair: Option<Repair>,
    pub escort: Escort,
    /// Signals that are on their way back to it, as they were first sent.
    pub handed_back: Vec<SignalInfo>,
    pub in_handler: Option<InHandler>,
    /// It has been asked to stop, and hasn't yet.
    pub is_interrupted: bool,
    /// It is stopped for job control.
    pub is_suspended: bool,
    /// It blocks the overflow signal, so it is interrupted on a timer.
    pub is_masked: bool,
    /// An overflow signal from before that may still be waiting.
    pub has_stuck_signal: bool,
    /// Its own signal mask, while the overflow signal is let through to be swallowed.
    pub lifted_mask: Option<u64>,
    /// It was last resumed for one instruction.
    pub is_stepping: bool,
    /// Let it go at its next stop.
    pub is_leaving: bool,
    pub memory_may_have_changed: bool,
    /// It is in a system call that makes memory executable.
    pub is_mapping_code: bool,
    pub last_signal: u64,
    pub rhythm: Rhythm,
    pub next_look: u64,
    /// When it was last looked at or sampled, and what it had used by then.
    pub last_look: u64,
    pub usage: Usage,
    /// CPU time that no sample stands for yet.
    pub credit: u64,
    pub wait: WaitClock,
    /// Its turns when it was last interrupted for a sample.
    pub turns_at_sample: Option<u64>,
    /// Its turns when the stack of its present wait was read.
    pub sampled_wait: Option<u64>,
    /// For each event, the weight of samples that were skipped while the unwinder was behind.
    pub deferred: Vec<u64>,
}

impl Thread {
    pub fn new(task: Task) -> Self {
        let (probe, time) = (Probe::new(task), now());
        let stat = probe.stat().unwrap_or_default();
        let main_stack = if task.pid == task.tid {
            stat.stack_top.saturating_sub(MAIN_STACK_REACH)..stat.stack_top + 64
        } else {
            0..0
        };
        Self {
            task,
            usage: probe.usage(),
            probe,
            stat,
            last_refresh: time,
            bounds: Bounds { main_stack, ..Bounds::default() },
            overflows: None,
            repair: None,
            escort: Escort::default(),
            handed_back: Vec::new(),
            in_handler: None,
            is_interrupted: false,
            is_suspended: false,
            is_masked: false,
            has_stuck_signal: false,
            lifted_mask: None,
            is_stepping: false,
            is_leaving: false,
            memory_may_have_changed: true,
            is_mapping_code: false,
            last_signal: time,
            rhythm: Rhythm::default(),
            next_look: time,
            last_look: time,
            credit: 0,
            wait: WaitClock::default(),
            turns_at_sample: None,
            sampled_wait: None,
            deferred: Vec::new(),
        }
    }

    /// Whether the tracer's samples of it include its time in the kernel.
    pub fn covers_kernel(&self) -> bool {
        self.is_masked || self.overflows.as_ref().is_some_and(Overflows::covers_kernel)
    }

    pub fn stopping_at(&self, time: u64) -> ForeseenStop {
        ForeseenStop { tid: self.task.tid, cpu: self.stat.cpu, time }
    }

    /// Starts to put right the call that a stop has broken, if it has.
    pub fn repair(&mut self, context: Context) {
        if self.repair.is_none() && !self.in_handler.as_ref().is_some_and(|handler| handler.may_have_broken(&context)) {
            self.repair = Repair::begin(self.task.tid, context, || self.wait.waited(self.task, &self.probe));
            self.overflows
                .iter()
                .filter(|_| self.repair.is_some())
                .for_each(|overflows| overflows.set_signalling(false));
        }
    }

    /// Returns the CPU time used since the last call.
    pub fn update_usage(&mut self) -> u64 {
        let before = std::mem::replace(&mut self.usage, self.probe.usage());
        self.usage.cpu_ns = self.usage.cpu_ns.max(before.cpu_ns);
        self.usage.cpu_ns - before.cpu_ns
    }
}
