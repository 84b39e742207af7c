//! The loop that drains the rings and serves the tracer until the recording is over.

mod sources;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};

use super::batching::Batching;
use super::cycles::CycleCounters;
use super::observer::{Observer, Outcome, Schedule, Status};
use super::plan::Plan;
use super::regions::Regions;
use super::ring::{Corrections, Rings};
use super::stream::{Hint, Order, Record, Task, now};
use super::target::{CpuTime, LaunchError, Processes, Reaper, Requests, Scope, Signals, Target, Waited};
use super::trace::{CallCounter, Pacing, Tracer};
use super::wall::Watcher;
use crate::{host, threads};

const TOTALS_INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_SERVING: Duration = Duration::from_micros(250);
/// How long a traced target has to act on Ctrl-Z before its tracer stops too.
const SUSPEND_GRACE: Duration = Duration::from_millis(300);
/// How long a call that needs the tracer may go on after the recording.
const RELEASE_PATIENCE: Duration = Duration::from_secs(5);
/// How much longer a thread may take to stop when it has been asked to.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

pub struct Session<'a, O> {
    target: Option<&'a mut Target>,
    signals: &'a mut Signals,
    observer: &'a mut O,
    plan: &'a Plan,
    rings: Option<Rings>,
    cycles: Option<CycleCounters>,
    regions: Option<Regions>,
    tracer: Option<Tracer>,
    /// Only for `--wall` by rings.
    watcher: Option<Watcher>,
    reaper: Reaper,
    batching: Batching,
    order: Order,
    corrections: Corrections,
    processes: Processes,
    cpu_time: CpuTime,
    /// How long the tracer can do without a turn of the loop.
    until_next_look: Duration,
    /// The unwinder has found deep stacks, and there is no tracer to read them.
    has_untraced_deep_stacks: bool,
}

/// What one turn of the loop has found.
struct Turn {
    requests: Requests,
    rings_are_ready: bool,
    rings_are_orphaned: bool,
}

impl<'a, O: Observer> Session<'a, O> {
    pub fn new(
        target: Option<&'a mut Target>,
        signals: &'a mut Signals,
        observer: &'a mut O,
        plan: &'a Plan,
        rings: Option<Rings>,
        cycles: Option<CycleCounters>,
        regions: Option<Regions>,
    ) -> Self {
        Self {
            target,
            signals,
            observer,
            plan,
            tracer: None,
            watcher: plan.has_switches().then(|| Watcher::new(plan.events[0].clock_period(), plan.pacing.is_some())),
            reaper: Reaper::new(),
            batching: Batching::new(),
            order: Order::default(),
            corrections: Corrections::new(&plan.events, &plan.watch.scope),
            processes: Processes::new(rings.is_some() && plan.watch.scope.is_launched()),
            cpu_time: CpuTime::default(),
            rings,
            cycles,
            regions,
            until_next_look: Duration::ZERO,
            has_untraced_deep_stacks: false,
        }
    }

    /// Starts the target and records it. The work is done in a thread of its own, whose end lets
    /// traced threads go without waking them.
    pub fn record(mut self, schedule: Schedule, calls: Option<Box<dyn CallCounter>>) -> Result<Outcome, LaunchError> {
        let work = move || {
            if self.plan.is_wall() || self.plan.pacing == Some(Pacing::Timer) {
                threads::be_punctual();
            }
            self.attach(schedule, calls)?;
            self.start_target()?;
            self.observer.status(Status::Started);
            Ok(self.run(schedule))
        };
        std::thread::scope(|scope| {
            let thread = threads::spawn_scoped(scope, "sampler", work);
            thread.map_err(LaunchError::NoThread)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn attach(&mut self, schedule: Schedule, calls: Option<Box<dyn CallCounter>>) -> Result<(), LaunchError> {
        let (scope, starts_now) = (&self.plan.watch.scope, schedule.samples_from_exec());
        if let Some(pacing) = self.plan.pacing.or(calls.as_ref().map(|_| Pacing::Handover)) {
            let mut tracer = Tracer::new(pacing, &self.plan.events, calls, self.rings.is_some(), starts_now);
            match self.target_pid().filter(|_| scope.is_launched()) {
                Some(pid) => tracer.attach_to_child(pid),
                None => tracer.attach_to_running(|| scope.sampled_threads()),
            }
            .map_err(LaunchError::Untraceable)?;
            self.tracer = Some(tracer);
        }
        self.processes.census = scope.census();
        self.cpu_time.look(scope, self.processes.alive(), starts_now);
        // A process that exits before its first sample is read can no longer be looked up.
        if let (Scope::Tasks { processes, threads, .. }, Some(_)) = (scope, &self.rings) {
            let task = |&tid| Some(Task { pid: host::process_of(tid)?, tid });
            let bodies =
                processes.iter().chain(threads).filter_map(task).flat_map(|task| self.processes.describe(task));
            self.observer.records(bodies.map(|body| Record { time: now(), body }).collect());
        }
        match (&self.cycles, self.plan.pacing) {
            _ if !starts_now => {}
            _ if scope.is_launched() => {
                self.order.extend(self.watcher.as_mut().map_or(Vec::new(), |watcher| watcher.start(now(), Vec::new())))
            }
            _ if self.plan.uses_rings() && (self.plan.pacing.is_none() || self.watcher.is_some()) => {
                self.set_sampling(true)
            }
            // The tracer has started by itself.
            (Some(cycles), _) => cycles.set_counting(true),
            _ => {}
        }
        Ok(())
    }

    /// A traced child stops for any signal, even before its exec, so it is served while that is awaited.
    fn start_target(&mut self) -> Result<(), LaunchError> {
        while let Some(target) = &mut self.target
            && !target.try_start()?
        {
            self.turn(Duration::MAX);
        }
        Ok(())
    }

    fn run(mut self, schedule: Schedule) -> Outcome {
        let (started, scope) = (Instant::now(), &self.plan.watch.scope);
        let (begins, ends) = (schedule.begins(), schedule.ends());
        let (mut paused, mut sampling) = (schedule.paused, schedule.samples_from_exec());
        let (mut sampled, mut lingering, mut totals_due) = (sampling, false, TOTALS_INTERVAL);
        let mut rotation_due = schedule.rotation_after(Duration::ZERO);
        let is_all_gone = loop {
            let elapsed = started.elapsed();
            let turn =
                self.turn(if elapsed < begins { begins } else { ends.min(rotation_due) }.saturating_sub(elapsed));
            paused ^= turn.requests.toggle;
            let (elapsed, target_ended) = (started.elapsed(), self.target_has_ended());
            let is_batch_due = self.batching.until_due().is_zero();
            let all_gone = match (&self.rings, scope.is_launched()) {
                (Some(_), true) => turn.rings_are_orphaned,
                (None, true) => !self.reaper.has_children(),
                (_, false) => is_batch_due && scope.is_gone(),
            };
            if let Some(pid) = self.target_pid().filter(|_| all_gone && !target_ended) {
                self.processes.check_for_escape(pid);
            }
            let lingers = schedule.wait_all && scope.is_launched() && !turn.requests.stop;
            let is_stopped = turn.requests.stop && self.target.is_none() || self.observer.has_had_enough();
            if all_gone || elapsed >= ends || target_ended && !lingers || is_stopped {
                break all_gone;
            }
            if target_ended && !std::mem::replace(&mut lingering, true) {
                self.observer.status(Status::WaitingForDescendants);
            }
            if turn.rings_are_ready || is_batch_due || self.regions.as_ref().is_some_and(Regions::is_awaited) {
                self.deliver(now());
            }
            let is_in_region = self.regions.as_ref().is_some_and(Regions::wants_sampling);
            if sampling != (elapsed >= begins && (!paused || is_in_region)) {
                (sampling, sampled) = (!sampling, true);
                self.set_sampling(sampling);
            }
            self.regions.iter_mut().for_each(Regions::release);
            if turn.requests.toggle {
                self.observer.status(if paused { Status::Paused } else { Status::Resumed });
            }
            if elapsed >= rotation_due {
                rotation_due = schedule.rotation_after(elapsed + Duration::from_micros(1));
                self.rotate(sampling);
            }
            if elapsed >= totals_due {
                totals_due = elapsed + TOTALS_INTERVAL;
                self.push_totals();
                self.cpu_time.look(scope, self.processes.alive(), sampling);
            }
        };
        let elapsed = started.elapsed();
        let has_survivors = scope.is_launched() && elapsed < ends && self.target_has_ended();
        self.finish();
        let survivors = if has_survivors { self.processes.survivors() } else { Vec::new() };
        let mut tracing = self.tracer.map(Tracer::into_report).unwrap_or_default();
        if self.has_untraced_deep_stacks && !scope.is_whole_cpus() {
            let problem =
                "some stacks are beyond what a ring copies, and nothing was traced; --via signal reads them whole";
            tracing.problems.push(problem.into());
        }
        let escaped = self.processes.escaped();
        // Of whole CPUs, only the forks would be known.
        let census = if scope.is_whole_cpus() { Default::default() } else { self.processes.census };
        tracing.unreadable.extend(self.watcher.into_iter().flat_map(Watcher::into_unreadable));
        let attached_cpu = (self.cpu_time.user, self.cpu_time.system);
        let region_notes = self.regions.as_ref().map(Regions::notes).unwrap_or_default();
        Outcome { elapsed, is_all_gone, sampled, survivors, escaped, tracing, region_notes, census, attached_cpu }
    }

    /// Sleeps for at most this long, and then handles signals, stops, hints and looks.
    fn turn(&mut self, at_most: Duration) -> Turn {
        let (rings_are_ready, rings_are_orphaned) = self.sleep(at_most);
        // Signals are read first, so that a later stop wakes the next sleep.
        let requests = self.signals.handle(self.target.as_deref());
        if let Some(child) = requests.changed_child {
            self.reaper.expect(child);
        }
        self.serve_children();
        while let Some(hint) = self.observer.hint() {
            self.take_hint(hint);
        }
        self.watch_waits();
        self.until_next_look = self.look().min(self.watcher.as_ref().map_or(Duration::MAX, Watcher::until_due));
        let has_stopped = |(tracer, pid): (&Tracer, u32)| tracer.is_suspended(pid);
        let (tracer, pid) = (self.tracer.as_ref(), self.target_pid());
        self.signals
            .suspend_if_asked(|| if tracer.zip(pid).is_none_or(has_stopped) { Duration::ZERO } else { SUSPEND_GRACE });
        Turn { requests, rings_are_ready, rings_are_orphaned }
    }

    fn take_hint(&mut self, hint: Hint) {
        if let Some(watcher) = &mut self.watcher {
            watcher.take_hint(&hint);
        }
        // What was attached to is never handed over.
        let may_hand_over = self.plan.watch.scope.is_launched() || self.watcher.is_none();
        let is_deep = matches!(hint, Hint::Deep(_) | Hint::Sanitized(_));
        match &mut self.tracer {
            Some(tracer) if self.plan.pacing.is_some() && (may_hand_over || !is_deep) => tracer.take_hint(hint),
            _ => self.has_untraced_deep_stacks |= is_deep,
        }
    }

    fn watch_waits(&mut self) {
        if self.watcher.as_ref().is_some_and(|watcher| watcher.until_due().is_zero()) {
            self.gather();
            let stop = |task| self.tracer.as_mut().is_some_and(|tracer| tracer.stop_for_registers(task));
            self.order.extend(self.watcher.as_mut().map_or(Vec::new(), |watcher| watcher.look(stop)));
        }
    }

    /// Returns how long until the tracer next has something to do.
    fn look(&mut self) -> Duration {
        let Some(tracer) = &mut self.tracer else { return Duration::MAX };
        tracer.look();
        if let Some(waited) = self.poll_for_stop() {
            self.take_status(&waited);
            return Duration::ZERO;
        }
        let until_look = |tracer: &Tracer| Duration::from_nanos(tracer.next_look().saturating_sub(now()));
        self.tracer.as_mut().map_or(Duration::MAX, |tracer| until_look(tracer).min(tracer.busy_poll().until_due()))
    }

    fn poll_for_stop(&mut self) -> Option<Waited> {
        let tracer = self.tracer.as_mut()?;
        let (threads, next_look) = (tracer.thread_count(), tracer.next_look());
        tracer.busy_poll().poll(next_look, || self.reaper.next(threads))
    }

    fn finish(&mut self) {
        self.set_sampling(false);
        self.regions.iter_mut().for_each(Regions::close);
        if let Some(tracer) = &mut self.tracer {
            tracer.release_all(RELEASE_PATIENCE);
        }
        let started = Instant::now();
        self.serve_children();
        while self.tracer.as_ref().is_some_and(|tracer| !tracer.can_end() || !self.reaper.has_found_all())
            && started.elapsed() < RELEASE_PATIENCE + STOP_PATIENCE
        {
            self.turn(Duration::from_millis(1));
            self.deliver(now());
        }
        self.deliver(now());
        self.push_totals();
        self.deliver(u64::MAX);
    }

    fn target_pid(&self) -> Option<u32> {
        self.target.as_deref().map(Target::pid)
    }

    fn target_has_ended(&self) -> bool {
        self.target.as_deref().is_some_and(Target::has_ended)
    }

    /// Handles the stops and exits that are waiting, but not for so long that the loop's other work is late.
    fn serve_children(&mut self) {
        let started = Instant::now();
        while let Some(waited) =
            self.reaper.next(self.tracer.as_ref().map_or(0, Tracer::thread_count)).or_else(|| self.poll_for_stop())
        {
            self.take_status(&waited);
            if started.elapsed() > LONGEST_SERVING {
                return;
            }
        }
    }

    fn take_status(&mut self, waited: &Waited) {
        if let Some(target) = &mut self.target {
            target.take_status(waited);
        }
        if let Some(tracer) = &mut self.tracer {
            tracer.take_status(waited.id, waited.status);
        }
    }

    /// Returns whether a ring is ready, and whether the rings' last task is gone.
    fn sleep(&mut self, at_most: Duration) -> (bool, bool) {
        let mut timeout = at_most.min(self.until_next_look).min(self.reaper.until_due());
        let mut descriptors = vec![self.signals.as_fd()];
        descriptors.extend(self.regions.as_ref().map(Regions::descriptor));
        let first_ring = descriptors.len();
        match self.target.as_deref().and_then(Target::start_descriptor) {
            Some(start) => descriptors.push(start),
            None => {
                timeout = timeout.min(self.batching.until_due());
                descriptors.extend(self.rings.iter().flat_map(Rings::descriptors));
                descriptors.extend(self.tracer.iter().filter_map(Tracer::calls).flat_map(CallCounter::descriptors));
            }
        }
        let mut polled: Vec<_> = descriptors.into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let _ = ppoll(&mut polled, Some(timeout.min(TOTALS_INTERVAL).into()), None);
        let has = |polled: &[PollFd<'_>], flag| {
            polled.iter().any(|fd| fd.revents().is_some_and(|events| events.contains(flag)))
        };
        let (bell, rings) = polled[1..].split_at(first_ring - 1);
        let (has_rung, found) =
            (has(bell, PollFlags::POLLIN), (has(rings, PollFlags::POLLIN), has(rings, PollFlags::POLLHUP)));
        self.regions.iter_mut().filter(|_| has_rung).for_each(Regions::answer_bell);
        found
    }
}
