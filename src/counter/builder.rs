//! The settings of a set of counters.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::group::{self, Options};
use super::overflow::Handler;
use super::{Counters, Error, Histogram, Overflow, Place, Start, Subject, overflow};
use crate::event::{self, Event, Levels};
use crate::host;

/// Which side of the kernel's boundary to count, for events that have no `:u` or `:k` of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Both where that is permitted, and otherwise user mode.
    #[default]
    Permitted,
    /// User mode only.
    User,
    /// Kernel mode only.
    Kernel,
    /// Both, or fail.
    Both,
}

#[derive(Clone, Copy, Debug)]
enum Target {
    ThisThread,
    Thread(u32),
    Process(u32),
    Cpu(u32),
}

/// Made by [`Counters::builder`].
///
/// ```
/// let counters = pmcprof::Counters::builder(["{page-faults,task-clock}"])
///     .process(std::process::id())
///     .mode(pmcprof::Mode::User)
///     .open()?;
/// counters.enable()?;
/// # Ok::<(), pmcprof::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    events: Vec<String>,
    target: Target,
    mode: Mode,
    inherit: bool,
    signal: Option<(i32, Handler)>,
    /// The one that the handler fills.
    histogram: Option<Histogram>,
}

impl Builder {
    pub(super) fn new(events: Vec<String>) -> Self {
        Self {
            events,
            target: Target::ThisThread,
            mode: Mode::default(),
            inherit: false,
            signal: None,
            histogram: None,
        }
    }

    /// Counts the thread with this kernel id, of any process, in place of the calling one.
    pub fn thread(self, tid: u32) -> Self {
        Self { target: Target::Thread(tid), ..self }
    }

    /// Counts all threads of a process, and the threads and children that it starts later.
    pub fn process(self, pid: u32) -> Self {
        Self { target: Target::Process(pid), ..self }
    }

    /// Counts everything that runs on one CPU. That takes `CAP_PERFMON`, or
    /// `kernel.perf_event_paranoid` 0.
    pub fn cpu(self, cpu: u32) -> Self {
        Self { target: Target::Cpu(cpu), ..self }
    }

    /// Also counts the threads and children that the thread starts later.
    pub fn inherit(self, inherit: bool) -> Self {
        Self { inherit, ..self }
    }

    /// Counts user mode, kernel mode or both.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// For each event with a `:period=N`, sends `signal` to the counted thread on every Nth
    /// occurrence, and calls `handler` there. The thread must belong to this process.
    ///
    /// Choose a real-time signal, such as `libc::SIGRTMIN()`: others merge when two counters
    /// overflow at once. Sets may share a signal. Don't keep it blocked: once its queue is full,
    /// the kernel sends `SIGIO`, which ends the process.
    ///
    /// [`Builder::open`] refuses a signal that the program handles, and those that report faults,
    /// traps and children. When the last counter that uses the signal is dropped, the signal gets
    /// its previous action back, unless the program has set another since. Overflows that are
    /// still queued when their counter is dropped are discarded.
    ///
    /// # Safety
    /// `handler` runs in a signal handler, at any instruction of the thread. It must be
    /// async-signal-safe: no allocation, no lock, no panic. Atomics are fine. It runs on the
    /// thread's alternate signal stack if there is one, and Rust's has only a few KiB to spare.
    pub unsafe fn on_overflow(self, signal: i32, handler: fn(Overflow)) -> Self {
        Self { signal: Some((signal, Handler::Function(handler))), histogram: None, ..self }
    }

    /// Like [`Builder::on_overflow`], for a handler with state. Dropping a counter waits until no thread is in it.
    ///
    /// # Safety
    /// As for [`Builder::on_overflow`]. The handler must also return.
    pub unsafe fn on_overflow_with(self, signal: i32, handler: impl Fn(Overflow) + Send + Sync + 'static) -> Self {
        // A panic in a signal handler ends the process, so no one sees the state that it leaves.
        let handler = AssertUnwindSafe(handler);
        let closure = Arc::new(move |overflow| (*handler)(overflow));
        Self { signal: Some((signal, Handler::Closure(closure))), histogram: None, ..self }
    }

    /// Like [`Builder::on_overflow`], with a handler that fills `histogram`. All counters that fill one histogram must
    /// have the same event and period.
    pub fn histogram(self, signal: i32, histogram: &Histogram) -> Self {
        let filled = histogram.clone();
        let closure = Arc::new(move |overflow: Overflow| filled.add(overflow.address));
        Self { signal: Some((signal, Handler::Closure(closure))), histogram: Some(histogram.clone()), ..self }
    }

    /// Opens the counters, stopped. It fails unless every event can be counted.
    pub fn open(&self) -> Result<Counters, Error> {
        let groups = self.groups()?;
        let periods: Vec<_> = groups.iter().flatten().map(|event| event.modifiers.period.is_some()).collect();
        let inherit = self.inherit || matches!(self.target, Target::Process(_));
        if inherit && periods.contains(&true) {
            return Err(Error::Invalid(
                "overflows can't be inherited; open a set with :period=N on each thread".into(),
            ));
        }
        if self.signal.is_some() && !periods.contains(&true) {
            return Err(Error::Invalid(
                "no event would overflow; give one a period, as in page-faults:period=100".into(),
            ));
        }
        let options = Options {
            ends_at_exec: false,
            inherit,
            start: Start::Stopped,
            overflows: true,
            is_own_thread: matches!(self.target, Target::ThisThread) && !inherit,
        };
        let attach = |places: &[Place]| {
            let opened =
                groups.iter().map(|events| group::open(events, places, options)).collect::<Result<Vec<_>, _>>()?;
            opened.into_iter().flatten().collect::<Result<Vec<_>, _>>()
        };
        let mut counters = match self.target {
            Target::ThisThread => attach(&[Place::THIS_THREAD]),
            Target::Thread(tid) if tid.cast_signed() <= 0 => Err(Error::NoSuchTarget(format!("thread {tid}"))),
            Target::Thread(tid) => attach(&[Place::task(tid)]),
            Target::Process(pid) => group::on_all_threads(pid, |threads| {
                attach(&threads.iter().map(|&tid| Place::task(tid)).collect::<Vec<_>>())
            }),
            Target::Cpu(cpu) if !host::online_cpus()?.contains(&cpu) => {
                Err(Error::NoSuchTarget(format!("online CPU {cpu}")))
            }
            Target::Cpu(cpu) => attach(&[Place { subject: Subject::Everything, cpu: Some(cpu) }]),
        }?;
        for (index, counter) in counters.iter_mut().enumerate().filter(|(index, _)| periods[*index]) {
            match &self.signal {
                Some((signal, handler)) => {
                    counter.signal_overflows(index, *signal, self.signalled_thread()?, handler)?
                }
                None => counter.collect_overflows(index)?,
            }
        }
        if let Some(histogram) = &self.histogram {
            let mut sampled = groups.iter().flatten().filter(|event| event.modifiers.period.is_some());
            sampled.try_for_each(|event| histogram.dedicate_to(event))?;
        }
        Ok(Counters(counters))
    }

    fn groups(&self) -> Result<Vec<Vec<Event>>, Error> {
        let mut groups =
            self.events.iter().map(|list| event::parse_list(list)).collect::<Result<Vec<_>, _>>()?.concat();
        let levels = match self.mode {
            Mode::Permitted => None,
            Mode::User => Some(Levels::USER),
            Mode::Kernel => Some(Levels::KERNEL),
            Mode::Both => Some(Levels::ALL),
        };
        for event in groups.iter_mut().flatten() {
            event.modifiers.levels = event.modifiers.levels.or(levels);
            if event.modifiers.cpus.is_some() && !matches!(self.target, Target::Cpu(_)) {
                return Err(Error::Invalid(format!(
                    "{} names CPUs, and a thread is counted on all of them; make a CPU the target",
                    event.name
                )));
            }
        }
        Ok(groups)
    }

    fn signalled_thread(&self) -> Result<u32, Error> {
        match self.target {
            Target::ThisThread => Ok(overflow::current_thread()),
            Target::Thread(tid) if host::threads(std::process::id()).contains(&tid) => Ok(tid),
            _ => Err(Error::Invalid(
                "overflow signals go only to threads of this process; poll the counter instead".into(),
            )),
        }
    }
}
