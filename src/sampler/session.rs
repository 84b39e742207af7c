//! The loop that drains the rings and serves the tracer until the recording is over.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};

use super::cadence::Cadence;
use super::handover::Handovers;
use super::launch::{LaunchError, Waited, wait};
use super::observer::{Backlog, Observer, Outcome, Schedule, Status};
use super::order::Order;
use super::stream::{Body, Record, Totals, now};
use super::tasks::Tasks;
use super::trace::{Pacing, Tracer};
use super::twins::Twins;
use super::weights::Weights;
use super::{Calls, Plan, Rings, Scope, Signals, Target, Task};

const TOTALS_INTERVAL: Duration = Duration::from_millis(500);
/// How long a traced target has to act on Ctrl-Z before its tracer stops too.
const SUSPEND_GRACE: Duration = Duration::from_millis(300);

pub struct Session<'a, O> {
    target: Option<&'a mut Target>,
    signals: &'a mut Signals,
    observer: &'a mut O,
    plan: &'a Plan,
    rings: Option<Rings>,
    /// Until the tracer takes it.
    calls: Option<Calls>,
    tracer: Option<Tracer>,
    cadence: Cadence,
    order: Order,
    weights: Weights,
    handovers: Handovers,
    twins: Twins,
    tasks: Tasks,
}

/// What a sleep ended with.
struct Wakeup {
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
        calls: Option<Calls>,
    ) -> Self {
        let (order, handovers, twins) = Default::default();
        let weights = Weights::new(!plan.watch.scope.is_whole_cpus());
        let tasks = Tasks::new(rings.is_some() && plan.watch.scope.is_launched());
        Self {
            target,
            signals,
            observer,
            plan,
            rings,
            calls,
            tracer: None,
            cadence: Cadence::new(),
            order,
            weights,
            handovers,
            twins,
            tasks,
        }
    }

    /// Starts the target and records it. The work is done in a thread of its own, whose end lets
    /// traced threads go without waking them.
    pub fn record(self, schedule: Schedule) -> Result<Outcome, LaunchError> {
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().name("sampler".into()).spawn_scoped(scope, || self.start(schedule))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn start(mut self, schedule: Schedule) -> Result<Outcome, LaunchError> {
        crate::crew::take_precedence();
        let pid = self.target_pid();
        let pacing = self.plan.pacing.or(self.calls.as_ref().map(|_| Pacing::Handover));
        self.tracer = pacing
            .map(|pacing| Tracer::new(pacing, &self.plan.events, self.rings.is_some(), schedule.samples_from_exec()));
        self.tracer.iter_mut().for_each(|tracer| tracer.calls = self.calls.take());
        let scope = &self.plan.watch.scope;
        self.tracer.iter_mut().try_for_each(|tracer| tracer.follow(scope, pid)).map_err(LaunchError::Untraceable)?;
        // A process that exits before its first sample is read can no longer be looked up.
        if let Scope::Tasks { processes, threads } = scope {
            let tasks =
                processes.iter().chain(threads).filter_map(|&tid| Some(Task { pid: super::process_of(tid)?, tid }));
            let bodies = tasks.filter(|_| self.rings.is_some()).flat_map(|task| self.tasks.describe(task));
            self.observer.records(bodies.map(|body| Record { time: now(), body }).collect());
        }
        if !scope.is_launched() && self.plan.pacing.is_none() && schedule.samples_from_exec() {
            self.set_sampling(true);
        }
        self.target.iter_mut().try_for_each(|target| target.start())?;
        self.observer.status(Status::Started);
        Ok(self.run(schedule))
    }

    fn run(mut self, schedule: Schedule) -> Outcome {
        let started = Instant::now();
        let begins = schedule.delay.unwrap_or_default();
        let ends = schedule.duration.map_or(Duration::MAX, |duration| begins.saturating_add(duration));
        let (mut paused, mut sampling) = (schedule.paused, schedule.samples_from_exec());
        let (mut sampled, mut lingering, mut has_deep_stacks) = (sampling, false, false);
        let (mut totals_due, mut next_look) = (TOTALS_INTERVAL, Duration::ZERO);
        let is_all_gone = loop {
            let elapsed = started.elapsed();
            let wakeup =
                self.sleep(if elapsed < begins { begins } else { ends }.saturating_sub(elapsed).min(next_look));
            // Signals are read first, so that a later stop wakes the next sleep.
            let requests = self.signals.handle(self.target.as_deref());
            let has_children = self.serve_children();
            while let Some(hint) = self.observer.hint() {
                match &mut self.tracer {
                    Some(tracer) if self.plan.pacing.is_some() => tracer.take_hint(hint),
                    _ => has_deep_stacks = true,
                }
            }
            next_look = self.tracer.as_mut().map_or(Duration::MAX, Tracer::look);
            next_look = next_look.min(self.meet_foreseen_stop());

            let is_ready_to_suspend =
                self.tracer.as_ref().is_none_or(|tracer| self.target_pid().is_none_or(|pid| tracer.is_suspended(pid)));
            self.signals.suspend_if_asked(if is_ready_to_suspend { Duration::ZERO } else { SUSPEND_GRACE });
            if requests.toggle {
                paused = !paused;
            }
            let (elapsed, target_ended) = (started.elapsed(), self.target_has_ended());
            let (scope, is_batch_due) = (&self.plan.watch.scope, self.cadence.until_due().is_zero());
            let all_gone = match (&self.rings, scope.is_launched()) {
                (Some(_), true) => wakeup.rings_are_orphaned,
                (None, true) => !has_children,
                (_, false) => is_batch_due && scope.is_gone(),
            };
            if let Some(pid) = self.target_pid().filter(|_| all_gone && !target_ended) {
                self.tasks.check_for_escape(pid);
            }
            let lingers = schedule.wait_all && scope.is_launched() && !requests.stop;
            let is_stopped = requests.stop && self.target.is_none() || self.observer.has_had_enough();
            if all_gone || elapsed >= ends || target_ended && !lingers || is_stopped {
                break all_gone;
            }
            if target_ended && !std::mem::replace(&mut lingering, true) {
                self.observer.status(Status::WaitingForDescendants);
            }
            if sampling != (elapsed >= begins && !paused) {
                (sampling, sampled, next_look) = (!sampling, true, Duration::ZERO);
                self.set_sampling(sampling);
            }
            if requests.toggle {
                self.observer.status(if paused { Status::Paused } else { Status::Resumed });
            }

            if elapsed >= totals_due {
                totals_due = elapsed + TOTALS_INTERVAL;
                self.push_totals();
            }
            if wakeup.rings_are_ready || is_batch_due {
                self.deliver(now());
            }
        };
        let elapsed = started.elapsed();
        self.set_sampling(false);
        self.finish_repairs();
        self.deliver(now());
        self.push_totals();
        self.deliver(u64::MAX);
        let survivors = if self.plan.watch.scope.is_launched() && elapsed < ends && self.target_has_ended() {
            self.tasks.survivors()
        } else {
            Vec::new()
        };
        let (mut tracing, calls) = self.tracer.map(|tracer| (tracer.report, tracer.calls)).unwrap_or_default();
        tracing.obstacles.extend(calls.into_iter().flat_map(|calls| calls.problems));
        if has_deep_stacks && !self.plan.watch.scope.is_whole_cpus() {
            tracing.obstacles.push(
                "some stacks are beyond what a ring copies, and nothing was traced; --via signal reads them whole"
                    .into(),
            );
        }
        Outcome { elapsed, is_all_gone, sampled, survivors, escaped: self.tasks.escaped(), tracing }
    }

    fn target_pid(&self) -> Option<u32> {
        self.target.as_deref().map(Target::pid)
    }

    fn calls(&self) -> Option<&Calls> {
        self.tracer.as_ref()?.calls.as_ref()
    }

    fn target_has_ended(&self) -> bool {
        self.target.as_deref().is_some_and(Target::has_ended)
    }

    /// Handles every stop and exit that is waiting. Returns whether any child or traced thread is left.
    fn serve_children(&mut self) -> bool {
        // A bound, so that busy threads can't keep the loop from its other work.
        for served in 0..64 + self.tracer.as_ref().map_or(0, Tracer::thread_count) {
            if served > 0 && self.plan.uses_rings() && self.cadence.until_due().is_zero() {
                break;
            }
            match wait(-1, libc::WNOHANG | libc::__WALL) {
                Ok(Some(waited)) => self.take_status(&waited),
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
        Signals::wake();
        true
    }

    /// Returns how long until the next one.
    fn meet_foreseen_stop(&mut self) -> Duration {
        let poll = || wait(-1, libc::WNOHANG | libc::__WALL).ok().flatten();
        if let Some(waited) = self.tracer.as_mut().and_then(|tracer| tracer.vigil.keep(poll)) {
            self.take_status(&waited);
        }
        self.tracer.as_ref().map_or(Duration::MAX, |tracer| tracer.vigil.until_due())
    }

    fn take_status(&mut self, waited: &Waited) {
        self.target.iter_mut().for_each(|target| target.take_status(waited));
        self.tracer.iter_mut().for_each(|tracer| tracer.take_status(waited.id, waited.status));
    }

    /// A call that is half done by the tracer must not be left so.
    fn finish_repairs(&mut self) {
        self.serve_children();
        let started = Instant::now();
        while let Some(tracer) = self.tracer.as_mut().filter(|tracer| tracer.is_needed()) {
            if started.elapsed() > Duration::from_secs(1) {
                tracer.give_up_repairs();
            }
            std::thread::sleep(Duration::from_micros(200));
            self.serve_children();
        }
    }

    fn set_sampling(&mut self, is_sampling: bool) {
        self.rings.iter().for_each(|rings| rings.set_sampling(is_sampling));
        self.tracer.iter_mut().for_each(|tracer| tracer.set_sampling(is_sampling));
    }

    fn push_totals(&mut self) {
        let mut totals: Vec<_> = match (&self.tracer, &self.rings) {
            (Some(tracer), _) if !self.plan.uses_rings() => {
                let via = if self.plan.pacing == Some(Pacing::Signal) { "signal" } else { "timer" };
                tracer.counts().into_iter().map(|count| Totals { count, via: vec![via], ..Totals::default() }).collect()
            }
            (tracer, rings) => {
                let has_handed_over = tracer.as_ref().is_some_and(|tracer| tracer.report.handed_over > 0);
                let via = ["mmap"].into_iter().chain(has_handed_over.then_some("signal"));
                rings
                    .iter()
                    .flat_map(Rings::totals)
                    .map(|totals| Totals { via: via.clone().collect(), ..totals })
                    .collect()
            }
        };
        totals.extend(self.calls().into_iter().flat_map(Calls::totals));
        self.order.push(Record { time: now(), body: Body::Totals(totals) });
    }

    /// Passes on all records up to `moment`.
    fn deliver(&mut self, moment: u64) {
        let backlog = self.observer.backlog();
        self.tracer.iter_mut().for_each(|tracer| tracer.is_swamped = backlog >= Backlog::Large);
        let traced = self.tracer.as_mut().map(Tracer::take_records).unwrap_or_default();
        if let Some(rings) = &mut self.rings {
            rings.drain(&mut self.order, backlog < Backlog::Full, &self.handovers.lasting(&traced));
        }
        traced.into_iter().for_each(|record| self.order.push(record));
        let records = self.weights.correct(self.order.release_until(moment));
        let records =
            if matches!(self.plan.watch.scope, Scope::Tasks { .. }) { self.twins.filter(records) } else { records };
        let records = self.handovers.filter(records, |event| self.plan.events[event].has_user_half());
        self.cadence.note_batch(&records);
        if !records.is_empty() {
            self.observer.records(self.tasks.follow(records));
        }
        // Exact events skip no sample, so the traced threads wait for the unwinder.
        while self.tracer.as_ref().is_some_and(Tracer::has_exact_counters) && self.observer.backlog() == Backlog::Full {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn sleep(&self, at_most: Duration) -> Wakeup {
        let descriptors = [self.signals.as_fd()].into_iter().chain(self.rings.iter().flat_map(Rings::descriptors));
        let descriptors = descriptors.chain(self.calls().into_iter().flat_map(Calls::descriptors));
        let mut polled: Vec<_> = descriptors.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let _ = ppoll(&mut polled, Some(at_most.min(self.cadence.until_due()).into()), None);
        let has = |fd: &PollFd<'_>, flag| fd.revents().is_some_and(|events| events.contains(flag));
        Wakeup {
            rings_are_ready: polled[1..].iter().any(|fd| has(fd, PollFlags::POLLIN)),
            rings_are_orphaned: polled[1..].iter().any(|fd| has(fd, PollFlags::POLLHUP)),
        }
    }
}
