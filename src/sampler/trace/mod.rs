//! Takes samples as a tracer: stops a thread, copies its registers and stacks, and lets it go on.
//!
//! `stops` handles what threads report, `ticks` looks at them on a timer, and `capture` makes the
//! samples. All calls must come from one thread, and when that ends the kernel lets the targets go.

mod capture;
mod escort;
mod handler;
mod hints;
mod loading;
mod maps;
mod memory;
mod overflow;
mod probe;
pub mod ptrace;
mod refusal;
mod repair;
mod siblings;
mod stepping;
mod stops;
mod thread;
mod ticks;
mod vigil;
mod wait;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::hints::Hint;
use self::maps::Maps;
pub use self::memory::Hollow;
use self::refusal::explain_refusal;
pub use self::refusal::try_tracing;
use self::thread::Thread;
use self::vigil::Vigil;
use super::{Body, Calls, Record, SampledEvent, Scope, now};
use crate::counter::Subject;

const TOO_FEW_DESCRIPTORS: &str = "some threads have no samples, because too many files are open; raise `ulimit -n`";

/// What makes a traced thread stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pacing {
    /// Its counters' overflows.
    Signal,
    /// The same, for the few threads that the rings have handed over.
    Handover,
    /// Its CPU time.
    Timer,
    /// Time, whether it runs or waits.
    Wall,
}

/// What tracing did, for the user to be told.
#[derive(Clone, Debug, Default)]
pub struct TraceReport {
    pub handed_over: usize,
    /// Why some threads were left untraced or unsampled.
    pub obstacles: Vec<String>,
}

pub struct Tracer {
    pacing: Pacing,
    events: Vec<SampledEvent>,
    /// Nanoseconds between looks at a running thread.
    tick: u64,
    threads: FxHashMap<u32, Thread>,
    /// `None` where rings report mappings, names, forks and exits.
    maps: Option<Maps>,
    needs_registers: FxHashSet<u32>,
    /// The processes that have had one, or will have when a child ends.
    gets_ignored_signals: FxHashSet<u32>,
    is_sampling: bool,
    gives_up_repairs: bool,
    next_search_for_siblings: u64,
    /// The unwinder is behind.
    pub is_swamped: bool,
    /// For each event: what closed counters, or the clock, have counted.
    counts: Vec<u64>,
    records: Vec<Record>,
    pub calls: Option<Calls>,
    pub report: TraceReport,
    pub vigil: Vigil,
}

impl Tracer {
    pub fn new(pacing: Pacing, events: &[SampledEvent], has_task_rings: bool, is_sampling: bool) -> Self {
        const DEFAULT_TICK: u64 = 1_003_009;
        let clock = events.iter().find(|sampled| sampled.event.is_clock());
        Self {
            pacing,
            events: events.to_vec(),
            tick: clock.map_or(DEFAULT_TICK, SampledEvent::clock_period),
            threads: FxHashMap::default(),
            maps: (!has_task_rings).then(Maps::default),
            needs_registers: FxHashSet::default(),
            gets_ignored_signals: FxHashSet::default(),
            is_sampling,
            gives_up_repairs: false,
            next_search_for_siblings: 0,
            is_swamped: false,
            counts: vec![0; events.len()],
            records: Vec::new(),
            calls: None,
            report: TraceReport::default(),
            vigil: Vigil::new(),
        }
    }

    /// Traces a child that is about to exec, or what the user attached to. Gives the reason if that is refused.
    pub fn follow(&mut self, scope: &Scope, launched: Option<u32>) -> Result<(), String> {
        if !self.follows_all() {
            return Ok(());
        }
        // Threads may be born until their parents are traced.
        let mut seen = FxHashSet::default();
        loop {
            let known = seen.len();
            for anchor in scope.anchors(launched).into_iter().filter(|anchor| anchor.is_sampled) {
                let Subject::Task(tid) = anchor.subject else { continue };
                match seen
                    .insert(tid)
                    .then(|| ptrace::seize(tid, if anchor.inherit { ptrace::ALL_DESCENDANTS } else { 0 }))
                {
                    Some(Ok(())) if !scope.is_launched() => {
                        let thread = self.adopt(tid);
                        self.threads.insert(tid, thread);
                    }
                    Some(Err(error)) if self.threads.is_empty() && super::procfs::is_alive(tid) => {
                        return Err(explain_refusal(tid, &error));
                    }
                    _ => {}
                }
            }
            if seen.len() == known || seen.len() - known < known / 8 {
                break;
            }
        }
        for task in self.threads.values().map(|thread| thread.task).collect::<Vec<_>>() {
            if self.calls.as_ref().is_some_and(|calls| !calls.knows(task.pid)) {
                self.count_calls_in(task, false);
            }
            // A running thread can be told to stop at system calls only from a stop.
            if self.watches_loading(task) {
                let _ = ptrace::interrupt(task.tid);
            }
        }
        Ok(())
    }

    /// Whether every thread is traced, and not only those with deep stacks.
    fn follows_all(&self) -> bool {
        self.pacing != Pacing::Handover || self.calls.is_some()
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    pub fn has_exact_counters(&self) -> bool {
        self.threads.values().any(|thread| thread.overflows.as_ref().is_some_and(overflow::Overflows::are_exact))
    }

    /// Whether a process has stopped for job control, or isn't traced.
    pub fn is_suspended(&self, pid: u32) -> bool {
        self.threads.values().all(|thread| thread.task.pid != pid || thread.is_suspended)
    }

    /// Whether it would harm a thread to end the tracing now.
    pub fn is_needed(&self) -> bool {
        self.threads.values().any(|thread| {
            thread.lifted_mask.is_some() || thread.repair.as_ref().is_some_and(repair::Repair::needs_tracer)
        })
    }

    /// Ends each call that the tracer is completing, with the count that it has reached.
    pub fn give_up_repairs(&mut self) {
        self.gives_up_repairs = true;
        for thread in
            self.threads.values().filter(|thread| thread.repair.as_ref().is_some_and(repair::Repair::needs_tracer))
        {
            let _ = ptrace::interrupt(thread.task.tid);
        }
    }

    pub fn take_records(&mut self) -> Vec<Record> {
        self.records.extend(self.calls.iter_mut().flat_map(Calls::take_records));
        std::mem::take(&mut self.records)
    }

    pub fn set_sampling(&mut self, is_sampling: bool) {
        for thread in self.threads.values_mut() {
            thread.overflows.iter().for_each(|overflows| overflows.set_enabled(is_sampling));
            let used = thread.update_usage();
            if self.is_sampling && self.pacing == Pacing::Timer {
                self.counts[0] += used;
            }
            (thread.last_look, thread.credit) = (now(), 0);
        }
        self.calls.iter_mut().for_each(|calls| calls.set_counting(is_sampling));
        self.is_sampling = is_sampling;
    }

    /// Each event's total so far.
    pub fn counts(&self) -> Vec<u64> {
        let mut counts = self.counts.clone();
        let open = self.threads.values().filter_map(|thread| thread.overflows.as_ref());
        open.flat_map(overflow::Overflows::counts).for_each(|(event, count)| counts[event] += count);
        counts
    }

    fn open_overflows(&mut self, thread: &mut Thread) {
        let open =
            if self.pacing == Pacing::Handover { overflow::Overflows::take_over } else { overflow::Overflows::open };
        match open(&self.events, thread.task.tid, self.is_sampling) {
            Ok(overflows) => thread.overflows = Some(overflows),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) => {
                self.note(match error.raw_os_error() {
                    Some(libc::EMFILE) => TOO_FEW_DESCRIPTORS.into(),
                    _ => format!(
                        "some threads have no samples by signal, because their counters couldn't be opened: {error}"
                    ),
                });
                thread.is_leaving = !self.follows_all();
                thread.is_interrupted = thread.is_leaving && ptrace::interrupt(thread.task.tid).is_ok();
            }
        }
    }

    /// Closes a thread's counters, and keeps their totals.
    fn retire(&mut self, mut thread: Thread) {
        thread
            .overflows
            .iter()
            .flat_map(overflow::Overflows::counts)
            .for_each(|(event, count)| self.counts[event] += count);
        match self.pacing {
            Pacing::Timer if self.is_sampling => self.counts[0] += thread.update_usage(),
            Pacing::Handover => self.emit(Body::Untraced(thread.task)),
            _ => {}
        }
    }

    fn emit(&mut self, body: Body) {
        self.records.push(Record { time: now(), body });
    }

    /// Emits what task rings would have reported, where there are none.
    fn describe(&mut self, body: Body) {
        if self.maps.is_some() {
            self.emit(body);
        }
    }

    fn note(&mut self, obstacle: String) {
        if !self.report.obstacles.contains(&obstacle) {
            self.report.obstacles.push(obstacle);
        }
    }
}
