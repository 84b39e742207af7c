//! The stage that names locations. If a file makes it hang, it is replaced and that file skipped.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::KERNEL_MODULE;
use crate::address::{LinkAddress, RuntimeAddress};
use crate::counter::diagnosis::HIDDEN_KERNEL_NAMES;
use crate::profile::{Builder, LocationId, ModuleId, ModuleKind, NamedFrame, Note, NoteKind, SourceStamp};
use crate::symbolize::{Binary, Depth, Frame, KernelSymbols, Namer, SourceFile, SourceLine, Storage};

/// The first address in a module pays for reading its debug info.
const PATIENCE: Duration = Duration::from_secs(20);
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

enum Answer {
    /// With the source files that are seen for the first time.
    Frames(Vec<Frame>, Vec<(Arc<str>, SourceStamp)>),
    InKernelModule(String, Frame),
    KernelIsHidden,
}

pub struct Naming {
    jobs: Sender<Vec<Job>>,
    /// Each sending wakes the worker, so jobs go in batches.
    unsent: Vec<Job>,
    answers: Receiver<Answer>,
    /// Answers come in this order.
    unanswered: VecDeque<Job>,
    last_progress: Instant,
    /// Modules whose debug info has stalled a worker.
    too_slow: FxHashSet<ModuleId>,
}

impl Naming {
    pub fn start() -> io::Result<Self> {
        let (jobs, answers) = spawn(FxHashSet::default())?;
        Ok(Self {
            jobs,
            answers,
            unsent: Vec::new(),
            unanswered: VecDeque::new(),
            last_progress: Instant::now(),
            too_slow: FxHashSet::default(),
        })
    }

    pub fn submit(&mut self, job: Job) {
        if self.unanswered.is_empty() {
            self.last_progress = Instant::now();
        }
        self.unanswered.push_back(job.clone());
        self.unsent.push(job);
    }

    pub fn dispatch(&mut self) {
        if !self.unsent.is_empty() {
            // A worker that has died is noticed when its answer is due.
            let _ = self.jobs.send(std::mem::take(&mut self.unsent));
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
            match self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(answer) => {
                    self.last_progress = Instant::now();
                    self.unanswered.pop_front().into_iter().for_each(|job| store(&job, &answer, builder));
                }
                Err(mpsc::RecvTimeoutError::Timeout) if self.last_progress.elapsed() < PATIENCE => return,
                Err(_) => self.replace_worker(),
            }
        }
    }

    /// The first failure costs a module its debug info, and the second its symbols.
    fn replace_worker(&mut self) {
        let Some(Job { module, subject, .. }) = self.unanswered.front().cloned() else { return };
        if let Subject::Binary { binary, .. } = subject {
            binary.warn("its debug info took too long to read, so lines and inlined functions are missing".into());
        }
        if !self.too_slow.insert(module) {
            self.unanswered.retain(|job| job.module != module);
        }
        match spawn(self.too_slow.clone()) {
            Ok(channels) => (self.jobs, self.answers) = channels,
            Err(_) => self.unanswered.clear(),
        }
        std::mem::take(&mut self.unanswered).into_iter().for_each(|job| self.submit(job));
    }
}

fn named_frame<'a>(frame: &'a Frame) -> NamedFrame<'a> {
    let place = |source: &'a Option<SourceLine>| source.as_ref().map(|source| (&*source.file, source.line));
    let (function, distinction) = (&frame.function.name, &frame.function.distinction);
    NamedFrame { function, distinction, declared: place(&frame.declared), executing: place(&frame.executing) }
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

fn spawn(too_slow: FxHashSet<ModuleId>) -> io::Result<(Sender<Vec<Job>>, Receiver<Answer>)> {
    let (jobs, incoming) = mpsc::channel();
    let (outgoing, answers) = mpsc::channel();
    std::thread::Builder::new()
        .name(NAMING_THREAD.into())
        .stack_size(STACK_BYTES)
        .spawn(move || work(&incoming, &outgoing, &too_slow))?;
    Ok((jobs, answers))
}

/// Its panics come from corrupt files and are handled.
pub const NAMING_THREAD: &str = "naming";

/// What it takes to tell later whether a source file has changed.
fn stamp(path: Arc<str>, binary: &Binary) -> Option<(Arc<str>, SourceStamp)> {
    let source = SourceFile::read(Path::new(&*path)).ok()?;
    Some((
        path,
        SourceStamp {
            checksum: source.checksum(),
            is_newer_than_code: binary.file.content.is_older_than(source.modified),
        },
    ))
}

fn work(jobs: &Receiver<Vec<Job>>, answers: &Sender<Answer>, too_slow: &FxHashSet<ModuleId>) {
    let storage = Storage::default();
    let mut namers = FxHashMap::default();
    let mut stamped = FxHashSet::default();
    for Job { module, subject, .. } in jobs.iter().flatten() {
        let answer = match subject {
            Subject::Binary { binary, address, unwind_range } => {
                let depth = if too_slow.contains(&module) { Depth::Symbols } else { Depth::DebugInfo };
                let namer = namers.entry(module).or_insert_with(|| Namer::new(binary.clone(), depth, &storage));
                let frames = namer.frames(address, unwind_range.as_ref());
                let paths = frames.iter().filter_map(|frame| Some(frame.executing.as_ref()?.file.clone()));
                let sources =
                    paths.filter(|path| stamped.insert(path.clone())).filter_map(|path| stamp(path, &binary)).collect();
                Answer::Frames(frames, sources)
            }
            Subject::Kernel(address) => {
                let symbols = KernelSymbols::shared();
                match symbols.function(address.0).map(|function| (function.module, Frame::named(function.name.into())))
                {
                    Some((Some(label), frame)) => Answer::InKernelModule(label.into(), frame),
                    Some((None, frame)) => Answer::Frames(vec![frame], Vec::new()),
                    None if symbols.is_hidden() => Answer::KernelIsHidden,
                    None => Answer::Frames(Vec::new(), Vec::new()),
                }
            }
        };
        if answers.send(answer).is_err() {
            return;
        }
    }
}
