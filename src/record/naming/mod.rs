//! The stage that names locations. If a file makes its thread hang or panic, the thread is replaced.

mod worker;

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use self::worker::work;
use super::code::KERNEL_MODULE;
use crate::address::{LinkAddress, RuntimeAddress};
use crate::counter::diagnosis::HIDDEN_KERNEL_NAMES;
use crate::profile::{Builder, LocationId, ModuleId, ModuleKind, NamedFrame, Note, NoteKind, SourceStamp};
use crate::symbolize::{Binary, Frame, InternalError, SourceLine, catch_panic};

/// The first address in a module pays for reading its debug info.
const PATIENCE: Duration = Duration::from_secs(20);
const DISPATCH_INTERVAL: Duration = Duration::from_millis(100);
/// The DWARF parser recurses once for each level of inlining.
const STACK_BYTES: usize = 128 << 20;

#[derive(Clone)]
pub struct Job {
    pub location: LocationId,
    pub module: ModuleId,
    pub subject: Subject,
}

#[derive(Clone)]
pub enum Subject {
    Binary { binary: Arc<Binary>, address: LinkAddress, unwind_range: Option<Range<LinkAddress>> },
    Kernel(RuntimeAddress),
}

enum Order {
    Name(Vec<Job>),
    /// Free what was read of it, and close it.
    Release(Arc<Binary>),
    BeginProfile,
}

enum Answer {
    /// With the source files that are seen for the first time.
    Frames(Vec<Frame>, Vec<(Arc<str>, SourceStamp)>),
    InKernelModule(String, Frame),
    KernelIsHidden,
}

struct Worker {
    jobs: Sender<Order>,
    answers: Receiver<Answer>,
    thread: JoinHandle<Result<(), InternalError>>,
}

/// Starts a worker that reads only the symbols of the given modules. Tests supply one that fails.
type Spawn = fn(FxHashSet<ModuleId>) -> io::Result<Worker>;

pub struct Naming {
    spawn: Spawn,
    /// `None` if it could not be restarted.
    worker: Option<Worker>,
    /// Each sending wakes the worker, so jobs go in batches.
    unsent: Vec<Job>,
    last_dispatch: Instant,
    /// The modules that it has been sent jobs of.
    begun: FxHashSet<ModuleId>,
    /// Answers come in this order.
    unanswered: VecDeque<Job>,
    last_progress: Instant,
    /// Modules whose debug info is skipped, because a worker failed on them.
    symbols_only: FxHashSet<ModuleId>,
    /// Modules that get no more names, because a second worker failed on them.
    given_up: FxHashSet<ModuleId>,
}

impl Naming {
    pub fn start() -> io::Result<Self> {
        Self::start_with(|symbols_only| spawn(move |jobs, answers| work(jobs, answers, &symbols_only)))
    }

    fn start_with(spawn: Spawn) -> io::Result<Self> {
        Ok(Self {
            spawn,
            worker: Some(spawn(FxHashSet::default())?),
            unsent: Vec::new(),
            last_dispatch: Instant::now(),
            begun: FxHashSet::default(),
            unanswered: VecDeque::new(),
            last_progress: Instant::now(),
            symbols_only: FxHashSet::default(),
            given_up: FxHashSet::default(),
        })
    }

    pub fn submit(&mut self, job: Job) {
        if self.given_up.contains(&job.module) {
            return;
        }
        if self.unanswered.is_empty() {
            self.last_progress = Instant::now();
        }
        self.unanswered.push_back(job.clone());
        self.unsent.push(job);
    }

    /// A module's first job goes at once, since reading its debug info may take long.
    pub fn dispatch_if_due(&mut self) {
        if self.last_dispatch.elapsed() >= DISPATCH_INTERVAL
            || self.unsent.iter().any(|job| !self.begun.contains(&job.module))
        {
            self.dispatch();
        }
    }

    fn dispatch(&mut self) {
        if let Some(worker) = self.worker.as_ref().filter(|_| !self.unsent.is_empty()) {
            self.last_dispatch = Instant::now();
            self.begun.extend(self.unsent.iter().map(|job| job.module));
            // A worker that has died is noticed when its answer is due.
            let _ = worker.jobs.send(Order::Name(std::mem::take(&mut self.unsent)));
        }
    }

    /// For another profile, once there is no backlog. The worker keeps the debug info that it has read, unless it has
    /// been told to skip a module, whose id now means nothing.
    pub fn begin_profile(&mut self) {
        self.given_up.clear();
        self.begun.clear();
        if !std::mem::take(&mut self.symbols_only).is_empty() {
            self.worker = None;
        }
        self.worker.iter().for_each(|worker| _ = worker.jobs.send(Order::BeginProfile));
    }

    /// The modules that still have addresses to be named.
    pub fn busy_modules(&self) -> FxHashSet<ModuleId> {
        self.unanswered.iter().map(|job| job.module).collect()
    }

    pub fn release(&self, binary: Arc<Binary>) {
        if let Some(worker) = &self.worker {
            let _ = worker.jobs.send(Order::Release(binary));
        }
    }

    pub fn backlog(&self) -> usize {
        self.unanswered.len()
    }

    /// Stores the answers that arrive within `wait`, returning early if none is outstanding.
    pub fn collect(&mut self, wait: Duration, builder: &mut Builder) {
        let deadline = Instant::now() + wait;
        while !self.unanswered.is_empty() {
            self.dispatch();
            let Some(worker) = &self.worker else {
                self.restart(builder);
                continue;
            };
            match worker.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(answer) => {
                    self.last_progress = Instant::now();
                    if let Some(job) = self.unanswered.pop_front() {
                        store(&job, &answer, builder);
                    }
                }
                Err(mpsc::RecvTimeoutError::Timeout) if self.last_progress.elapsed() < PATIENCE => return,
                Err(failure) => self.drop_worker(failure, builder),
            }
        }
    }

    /// Blames the oldest job. The first failure costs its module the debug info, and the second the symbols.
    fn drop_worker(&mut self, failure: mpsc::RecvTimeoutError, builder: &mut Builder) {
        let (Some(worker), Some(job)) = (self.worker.take(), self.unanswered.front().cloned()) else { return };
        let binary = if let Subject::Binary { binary, .. } = &job.subject { Some(binary) } else { None };
        if failure == mpsc::RecvTimeoutError::Timeout {
            if let Some(binary) = binary {
                binary.warn("its debug info took too long to read, so lines and inlined functions are missing".into());
            }
        } else if let Ok(Err(error)) = worker.thread.join() {
            let module = binary.map_or(Path::new(KERNEL_MODULE), |binary| &binary.path).display();
            builder.note(Note::new(
                NoteKind::Symbols,
                format!("{module}: names or lines are missing, because of an {error}"),
            ));
        }
        if !self.symbols_only.insert(job.module) {
            self.given_up.insert(job.module);
        }
    }

    /// Gives the unanswered jobs to a new worker. If none starts, those locations keep their addresses.
    fn restart(&mut self, builder: &mut Builder) {
        let jobs = std::mem::take(&mut self.unanswered);
        self.unsent.clear();
        match (self.spawn)(self.symbols_only.clone()) {
            Ok(worker) => {
                self.worker = Some(worker);
                jobs.into_iter().for_each(|job| self.submit(job));
            }
            Err(error) => builder.note(Note::new(NoteKind::Symbols, format!(
                "some code has no names, because the thread that looks them up could not be restarted: {error}; raise `ulimit -u` or `ulimit -v`"
            ))),
        }
    }
}

fn named_frame<'a>(frame: &'a Frame) -> NamedFrame<'a> {
    let place = |source: &'a Option<SourceLine>| source.as_ref().map(|source| (&*source.file, source.line));
    let (function, distinction) = (&frame.function.name, &frame.function.distinction);
    let (declared, executing) = (place(&frame.declared), place(&frame.executing));
    NamedFrame { function, distinction, declared, executing, is_unoptimized: frame.is_unoptimized == Some(true) }
}

fn store(job: &Job, answer: &Answer, builder: &mut Builder) {
    match (answer, &job.subject) {
        (Answer::Frames(frames, sources), _) if !frames.is_empty() => {
            builder.set_frames(job.location, job.module, &frames.iter().map(named_frame).collect::<Vec<_>>());
            sources.iter().for_each(|(path, stamp)| builder.stamp_source(path, *stamp));
        }
        (Answer::Frames(..), Subject::Binary { address, unwind_range, .. }) => {
            let start =
                unwind_range.as_ref().filter(|range| range.contains(address)).map_or(*address, |range| range.start);
            builder.set_function_start(job.location, job.module, start.0);
        }
        (Answer::Frames(..), Subject::Kernel(_)) => {}
        (Answer::InKernelModule(label, frame), _) => {
            let module = builder.pseudo_module(label, ModuleKind::Kernel);
            builder.set_frames(job.location, module, &[named_frame(frame)]);
        }
        (Answer::KernelIsHidden, _) => {
            let text = format!("kernel functions have no names, because {HIDDEN_KERNEL_NAMES}");
            builder.note(Note::new(NoteKind::Symbols, text));
            builder.set_name(job.location, job.module, KERNEL_MODULE);
        }
    }
}

fn spawn(work: impl FnOnce(&Receiver<Order>, &Sender<Answer>) + Send + 'static) -> io::Result<Worker> {
    let (jobs, incoming) = mpsc::channel();
    let (outgoing, answers) = mpsc::channel();
    let thread = std::thread::Builder::new()
        .name("naming".into())
        .stack_size(STACK_BYTES)
        .spawn(move || catch_panic(|| work(&incoming, &outgoing)))?;
    Ok(Worker { jobs, answers, thread })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::symbolize::{Locator, SearchPath, install_panic_hook};

    const OWN_PATH: &str = "/proc/self/exe";

    fn entry_point() -> Subject {
        let binary = Locator::new(SearchPath::default()).open(Path::new(OWN_PATH)).unwrap();
        Subject::Binary { address: binary.file.entry, binary, unwind_range: None }
    }

    fn panicking() -> io::Result<Worker> {
        spawn(|_, _| panic!("index {} is too large", std::hint::black_box(7)))
    }

    /// Names `subject` twice in a row. Gives all warnings, and how many locations were named.
    fn outcome(spawn: Spawn, subject: &Subject) -> (Vec<String>, usize) {
        install_panic_hook();
        let (mut naming, mut builder) = (Naming::start_with(spawn).unwrap(), Builder::new(Default::default()));
        let module = builder.pseudo_module("module", ModuleKind::Unknown);
        for address in 0..2 {
            naming.submit(Job { location: builder.add_location(module, address), module, subject: subject.clone() });
            naming.collect(PATIENCE, &mut builder);
            assert_eq!(naming.backlog(), 0);
        }
        let mut warnings = if let Subject::Binary { binary, .. } = subject { binary.take_warnings() } else { vec![] };
        let mut named = 0;
        for chunk in builder.take_chunks() {
            named += chunk.names.len();
            warnings.extend(chunk.notes.into_iter().map(|note| note.text));
        }
        (warnings, named)
    }

    #[track_caller]
    fn assert_internal_error(warning: &str, module: &str) {
        let place = format!("internal error at {}:", file!());
        assert!(warning.starts_with(&format!("{module}: ")), "{warning}");
        assert!([&place, "index 7 is too large", "report it"].iter().all(|part| warning.contains(part)), "{warning}");
    }

    #[test]
    fn a_panic_is_an_internal_error_and_the_symbols_remain() {
        let in_debug_info: Spawn = |symbols_only| match symbols_only.is_empty() {
            true => panicking(),
            false => spawn(move |jobs, answers| work(jobs, answers, &symbols_only)),
        };
        let (warnings, named) = outcome(in_debug_info, &entry_point());
        assert_eq!((warnings.len(), named), (1, 2), "{warnings:?}");
        assert_internal_error(&warnings[0], OWN_PATH);
    }

    #[test]
    fn a_module_that_always_panics_is_given_up() {
        for (subject, module) in [(entry_point(), OWN_PATH), (Subject::Kernel(RuntimeAddress(1)), KERNEL_MODULE)] {
            let (warnings, named) = outcome(|_| panicking(), &subject);
            assert_eq!((warnings.len(), named), (1, 0), "{warnings:?}");
            assert_internal_error(&warnings[0], module);
        }
    }

    #[test]
    fn a_worker_that_cannot_be_restarted_is_reported() {
        let only_once: Spawn = |symbols_only| match symbols_only.is_empty() {
            true => panicking(),
            false => Err(io::Error::other("no more threads")),
        };
        let (warnings, named) = outcome(only_once, &entry_point());
        assert_eq!((warnings.len(), named), (2, 0), "{warnings:?}");
        assert!(warnings[1].contains("could not be restarted: no more threads"), "{warnings:?}");
    }
}
