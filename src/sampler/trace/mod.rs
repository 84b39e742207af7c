//! Takes samples as a tracer: stops a thread, copies its registers and stacks, and lets it go on.
//!
//! `logic` decides, `driver` does what it says, and `capture` makes the samples. This file is what a
//! session sees. All calls must come from one thread, and when that ends the kernel lets the targets go.

mod arch;
mod busy_poll;
mod call_counter;
mod capture;
mod clock;
mod driver;
mod facts;
mod handover;
pub mod held;
mod logic;
mod maps;
mod output;
mod overflow;
mod problems;
mod ptrace;
mod stack_copy;
mod syscalls;
mod tracee;
mod uncharged;

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use log::debug;
use rustc_hash::{FxHashMap, FxHashSet};

use self::busy_poll::BusyPoll;
pub use self::call_counter::{CallCounter, CallStop};
use self::driver::Traced;
use self::handover::{HandoverGuard, Permission};
pub use self::logic::Pacing;
use self::logic::{Event, Machine, Policy, Reason, Release};
use self::output::Output;
use self::overflow::Overflows;
pub use self::stack_copy::StackReader;
use crate::host::{self, Status};
use crate::sampler::sampled_event::SampledEvent;
use crate::sampler::stream::{Body, Hint, Record, Task, now};

/// The period of the default rate, for a recording that has no clock among its events.
const DEFAULT_TICK_NS: u64 = 1_003_009;
/// So that a flood of looks can't keep stopped threads waiting.
const MOST_LOOKS_AT_ONCE: usize = 64;

/// What tracing did, for the user to be told.
#[derive(Clone, Debug, Default)]
pub struct TraceReport {
    /// The threads that were traced for their deep stacks.
    pub handed_over: FxHashSet<u32>,
    pub problems: Vec<String>,
    /// The names of the processes whose waits this user may not read.
    pub unreadable: Vec<OsString>,
    /// The share of the running threads' time that the timer's instants missed, if that can skew the profile.
    pub missed: Option<f64>,
}

pub struct Tracer {
    machine: Machine,
    threads: FxHashMap<u32, Traced>,
    /// For each process.
    thread_counts: FxHashMap<u32, usize>,
    output: Output,
    calls: Option<Box<dyn CallCounter>>,
    handovers: HandoverGuard,
    needs_registers: FxHashSet<u32>,
    /// Threads that were asked to stop once, in the middle of a wait.
    stopped_for_registers: FxHashSet<u32>,
    /// For each process, when a thread of it last ran without stops at its calls, and so could wake another unseen.
    followed_since: FxHashMap<u32, u64>,
    /// How many seccomp filters pmcprof itself runs under.
    own_filters: u32,
    /// When the tracing has to be over, once the recording is.
    end: Option<u64>,
    busy_poll: BusyPoll,
    report: TraceReport,
}

/// Whether the calling thread may trace `tid`. If so, it does until it ends.
pub fn try_seizing(tid: u32) -> Result<(), String> {
    ptrace::seize(tid, 0).map_err(|error| problems::refusal(tid, &error))
}

impl Tracer {
    pub fn new(
        pacing: Pacing,
        events: &[SampledEvent],
        calls: Option<Box<dyn CallCounter>>,
        has_task_rings: bool,
        is_sampling: bool,
    ) -> Self {
        let clock = events.iter().find(|sampled| sampled.event.is_clock());
        let policy = Policy {
            pacing,
            tick: clock.map_or(DEFAULT_TICK_NS, SampledEvent::clock_period),
            traces_all: pacing != Pacing::Handover || calls.is_some(),
            counts_in_kernel: pacing == Pacing::Signal
                && events.iter().any(|sampled| sampled.levels.kernel && !sampled.is_polled),
        };
        let (maps, counts) = ((!has_task_rings).then(Default::default), vec![0; events.len()]);
        let (events, records) = (events.to_vec(), Vec::new());
        Self {
            machine: Machine::new(policy, fastrand::u64(..)),
            threads: FxHashMap::default(),
            thread_counts: FxHashMap::default(),
            output: Output {
                policy,
                events,
                maps,
                is_sampling,
                is_swamped: false,
                counts,
                records,
                interval: policy.tick,
                coverage: Default::default(),
                waits: Default::default(),
                unreadable: Default::default(),
            },
            calls,
            handovers: HandoverGuard::default(),
            needs_registers: FxHashSet::default(),
            stopped_for_registers: FxHashSet::default(),
            followed_since: FxHashMap::default(),
            own_filters: Status::of("self").seccomp_filters(),
            end: None,
            busy_poll: BusyPoll::new(),
            report: TraceReport::default(),
        }
    }

    /// Traces a child that is about to exec, if the pacing needs that. Gives the reason if it is refused.
    pub fn attach_to_child(&mut self, pid: u32) -> Result<(), String> {
        if self.output.policy.traces_all {
            ptrace::seize(pid, ptrace::ALL_DESCENDANTS).map_err(|error| problems::refusal(pid, &error))?;
            self.insert(Task { pid, tid: pid });
        }
        Ok(())
    }

    /// The same for running threads. `list` gives each with whether to follow its descendants, and is asked
    /// again, because threads may be born until their parents are traced.
    pub fn attach_to_running(&mut self, list: impl Fn() -> Vec<(u32, bool)>) -> Result<(), String> {
        let mut seen = FxHashSet::default();
        while self.output.policy.traces_all {
            let known = seen.len();
            for (tid, with_descendants) in list().into_iter().filter(|&(tid, _)| seen.insert(tid)) {
                match ptrace::seize(tid, if with_descendants { ptrace::ALL_DESCENDANTS } else { 0 }) {
                    Ok(()) => self.adopt(tid),
                    Err(error) if self.threads.is_empty() && host::is_alive(tid) => {
                        return Err(problems::refusal(tid, &error));
                    }
                    Err(_) => {}
                }
            }
            if seen.len() - known <= known / 8 {
                break;
            }
        }
        for task in self.tasks() {
            if self.calls.as_ref().is_some_and(|calls| !calls.knows(task.pid)) {
                self.start_counting_calls(task, false);
            }
            if self.calls.as_ref().is_some_and(|calls| calls.watches(task.pid)) {
                self.send(task.tid, Event::Follow);
            }
        }
        Ok(())
    }

    fn tasks(&self) -> Vec<Task> {
        self.threads.values().map(|thread| thread.sampler.task()).collect()
    }

    /// Takes the looks that are due.
    pub fn look(&mut self) {
        if !self.output.policy.traces_all {
            for tid in self.handovers.search(self.threads.values().map(|thread| thread.sampler.task())) {
                self.send(tid, Event::GiveUp(Reason::SiblingWaits));
            }
        }
        let time = now();
        if self.next_look() <= time {
            self.output.waits.read_owners(&mut self.output.records);
        }
        for _ in 0..MOST_LOOKS_AT_ONCE {
            let Some((_, tid)) = self.machine.next_look().filter(|&(due, _)| due <= time) else { break };
            self.look_at(tid);
        }
    }

    pub fn next_look(&self) -> u64 {
        self.machine.next_look().map_or(u64::MAX, |(due, _)| due)
    }

    pub fn take_hint(&mut self, hint: Hint) {
        debug!("{hint:?}");
        let is_unasked = self.output.policy.is_unasked();
        match hint {
            Hint::Deep(task) if is_unasked && self.end.is_none() => self.hand_over(task),
            Hint::NoGain(task) if is_unasked => self.send(task.tid, Event::GiveUp(Reason::NoGain)),
            Hint::Deep(_) | Hint::NoGain(_) => {}
            Hint::RegistersAreUseless(_) | Hint::WatchWakers(..) | Hint::SampleWaitsAgain => {}
            Hint::HugeFrame(task, frame) => {
                if let Some(thread) = self.threads.get_mut(&task.tid) {
                    thread.sampler.skip_frame(frame);
                }
            }
            Hint::OtherMemory(task, memory) => {
                if let Some(thread) = self.threads.get_mut(&task.tid) {
                    thread.sampler.also_copy(memory);
                }
            }
            Hint::NeedsRegisters(task) => drop(self.needs_registers.insert(task.pid)),
            Hint::Sanitized(_) if is_unasked => self.note(problems::SANITIZER_UNTRACED.into()),
            Hint::Sanitized(Task { pid, .. }) => {
                self.note(problems::SANITIZER_UNSAMPLED.into());
                for task in self.tasks().into_iter().filter(|task| task.pid == pid) {
                    self.send(task.tid, Event::Release(Release::Now));
                }
            }
        }
    }

    /// Stops a waiting thread once, for a sample with all its registers. Returns false if it might notice that.
    pub fn stop_for_registers(&mut self, task: Task) -> bool {
        let is_harmless = || {
            let is_outside_calls = || host::blocked_call(task.tid).is_some_and(|call| call.number < 0);
            facts::blocked_call(task.tid).map_or_else(is_outside_calls, |call| call.kind.restarts_exactly())
                && Status::of(task.tid).seccomp_filters() <= self.own_filters
        };
        let is_traced = self.threads.contains_key(&task.tid);
        if self.end.is_some() || !is_harmless() || !is_traced && ptrace::seize(task.tid, 0).is_err() {
            return false;
        }
        self.stopped_for_registers.insert(task.tid);
        if !is_traced {
            self.insert(task);
        }
        self.send(task.tid, if is_traced { Event::Follow } else { Event::Release(Release::Now) });
        true
    }

    fn hand_over(&mut self, task: Task) {
        if !self.output.events.iter().any(SampledEvent::has_user_half) {
            return self.note(problems::NO_EVENT_BY_SIGNAL.into());
        }
        // One that is being let go is asked for again once it has been.
        let is_sampled = |thread: &Traced| thread.sampler.overflows().is_some();
        if self.threads.get(&task.tid).is_some_and(|thread| !self.output.policy.traces_all || is_sampled(thread)) {
            return;
        }
        match self.handovers.judge(task) {
            Permission::Trace => return self.start_handover(task),
            Permission::Refused(reason) => self.give_up(task.tid, reason),
            Permission::NotNow => {}
        }
        // This has the unwinder ask again at the next cut stack.
        self.output.emit(Body::Untraced(task));
    }

    /// The counters come first, since a thread without them could never be stopped to be let go.
    fn start_handover(&mut self, task: Task) {
        let mut sampler = self.new_sampler(task);
        if let Err(error) = sampler.open_counters(&self.output) {
            return self.note_unopened(&error);
        }
        match self.threads.get_mut(&task.tid) {
            Some(thread) => thread.sampler = sampler,
            None => match try_seizing(task.tid) {
                Ok(()) => self.insert_with(sampler),
                Err(_) if !host::is_alive(task.tid) => return,
                Err(why) => {
                    return self.note(format!("deep stacks are cut, because a thread couldn't be traced: {why}"));
                }
            },
        }
        self.report.handed_over.insert(task.tid);
        self.send(task.tid, Event::StartSampling);
    }

    pub fn set_sampling(&mut self, is_sampling: bool) {
        for thread in self.threads.values_mut() {
            thread.sampler.set_sampling(is_sampling, &mut self.output);
        }
        if let Some(calls) = &mut self.calls {
            calls.set_counting(is_sampling);
        }
        self.output.is_sampling = is_sampling;
        if is_sampling {
            self.tasks().into_iter().for_each(|task| self.look_at(task.tid));
        }
    }

    /// Begins to let all threads go. A call that needs the tracer may take this long to end by itself.
    pub fn release_all(&mut self, patience: Duration) {
        let end = *self.end.insert(now() + patience.as_nanos() as u64);
        self.tasks().into_iter().for_each(|task| self.send(task.tid, Event::Release(Release::By(end))));
    }

    /// Whether the calling thread could end now without a traced one noticing.
    pub fn can_end(&self) -> bool {
        self.machine.can_end()
    }

    /// Whether a process has stopped for job control, or isn't traced.
    pub fn is_suspended(&self, pid: u32) -> bool {
        self.machine.is_suspended(pid)
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    pub fn has_exact_counters(&self) -> bool {
        self.threads.values().any(|thread| thread.sampler.overflows().is_some_and(Overflows::are_exact))
    }

    pub fn calls(&self) -> Option<&dyn CallCounter> {
        self.calls.as_deref()
    }

    pub fn busy_poll(&mut self) -> &mut BusyPoll {
        &mut self.busy_poll
    }

    pub fn has_handed_over(&self) -> bool {
        !self.report.handed_over.is_empty()
    }

    /// `is_swamped` says that the unwinder is behind, so that fewer samples should be taken from now on.
    pub fn take_records(&mut self, is_swamped: bool) -> Vec<Record> {
        self.output.is_swamped = is_swamped;
        self.output.records.extend(self.calls.iter_mut().flat_map(|calls| calls.take_records()));
        std::mem::take(&mut self.output.records)
    }

    /// Each event's total so far.
    pub fn counts(&self) -> Vec<u64> {
        let mut counts = self.output.counts.clone();
        let open = self.threads.values().filter_map(|thread| thread.sampler.overflows());
        open.flat_map(Overflows::counts).for_each(|(event, count)| counts[event] += count);
        counts
    }

    pub fn into_report(mut self) -> TraceReport {
        self.report.problems.extend(self.calls.iter().flat_map(|calls| calls.problems()).cloned());
        self.report.missed = self.output.coverage.missed(self.output.policy.tick);
        self.report.unreadable = self.output.unreadable.into_values().collect();
        self.report
    }

    fn note(&mut self, problem: String) {
        if !self.report.problems.contains(&problem) {
            self.report.problems.push(problem);
        }
    }

    fn note_unopened(&mut self, error: &io::Error) {
        if let Some(problem) = problems::unopened(error) {
            self.note(problem);
        }
    }
}
