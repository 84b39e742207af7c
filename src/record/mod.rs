//! The pipeline from the sampler's stream to a profile file.
//!
//! Each stage is a thread, so that none holds up the one before it: `files` opens what targets
//! map, `pipeline` unwinds and writes, and `naming` reads symbols and debug info.

mod catalog;
mod code;
mod counted;
mod files;
mod hints;
mod idle;
mod jit;
mod naming;
mod pipeline;
mod processes;
mod rules;
mod unwinding;

pub use counted::CountedFunctions;

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use crate::crew::take_precedence;
use crate::profile::{Additions, End, Header, Profile, Writer};
use crate::sampler::{Backlog, Body, Hint, Record};
use crate::symbolize::SearchPath;

/// Beyond this much waiting stack, samples keep only their innermost frame.
const MOST_WAITING_BYTES: usize = 512 << 20;
/// Beyond this much, the tracer takes fewer samples.
const MANY_WAITING_BYTES: usize = 32 << 20;

pub struct Recorder {
    sender: Sender<Input>,
    pipeline: JoinHandle<Option<Recording>>,
    gauges: Arc<Gauges>,
    hints: Receiver<Hint>,
}

/// What the stages tell the outside while they work.
#[derive(Default)]
pub struct Gauges {
    waiting_bytes: AtomicUsize,
    pub samples: AtomicU64,
    pub addresses_to_name: AtomicUsize,
}

enum Input {
    Records(Vec<Record>),
    EndRun { is_cut_short: bool },
    Finish(Conclusion),
}

pub enum Destination {
    File(Writer<File>),
    /// A chunk with a header starts a new profile, which keeps memory bounded.
    Live(Sender<Additions>),
}

#[derive(Default)]
pub struct Conclusion {
    pub end: End,
    pub warnings: Vec<String>,
}

pub struct Recording {
    pub profile: Profile,
    /// Why the file stops short of `profile`.
    pub write_error: Option<io::Error>,
}

impl Recorder {
    /// Writes the file's header before it returns, so that a full disk is found at once.
    pub fn start(
        destination: Destination,
        header: Header,
        search: SearchPath,
        spares_sanitizers: bool,
    ) -> io::Result<Self> {
        let (hint_sender, hints) = mpsc::channel();
        let gauges = Arc::<Gauges>::default();
        let pipeline = pipeline::Pipeline::new(
            destination,
            header,
            gauges.clone(),
            hints::Hints::new(hint_sender, spares_sanitizers),
        )?;
        let (sender, inputs) = mpsc::channel();
        let (items_sender, items) = mpsc::channel();
        thread::Builder::new().name("files".into()).spawn(move || {
            take_precedence();
            files::run(&inputs, &items_sender, search)
        })?;
        let pipeline = thread::Builder::new().name("unwind".into()).spawn(move || {
            take_precedence();
            pipeline.run(&items)
        })?;
        Ok(Self { sender, pipeline, gauges, hints })
    }

    pub fn push(&self, records: Vec<Record>) {
        self.gauges.waiting_bytes.fetch_add(records.iter().map(stack_bytes).sum(), Relaxed);
        // A stage that has died is reported by `finish`.
        let _ = self.sender.send(Input::Records(records));
    }

    pub fn backlog(&self) -> Backlog {
        match self.gauges.waiting_bytes.load(Relaxed) {
            _ if self.pipeline.is_finished() => Backlog::Small,
            MOST_WAITING_BYTES.. => Backlog::Full,
            MANY_WAITING_BYTES.. => Backlog::Large,
            _ => Backlog::Small,
        }
    }

    pub fn hint(&self) -> Option<Hint> {
        self.hints.try_recv().ok()
    }

    pub fn gauges(&self) -> Arc<Gauges> {
        self.gauges.clone()
    }

    /// Later records are of another run of the program.
    pub fn end_run(&self, is_cut_short: bool) {
        let _ = self.sender.send(Input::EndRun { is_cut_short });
    }

    /// Returns once everything is named and written.
    pub fn finish(self, conclusion: Conclusion) -> io::Result<Recording> {
        let _ = self.sender.send(Input::Finish(conclusion));
        let recording = self.pipeline.join().ok().flatten();
        // What the stages have freed is of no use to this thread's own heap, where the summary is built.
        #[cfg(target_env = "gnu")]
        // SAFETY: it touches only free memory.
        unsafe {
            libc::malloc_trim(0);
        }
        recording.ok_or_else(|| io::Error::other("the recorder crashed; the profile holds what came before"))
    }
}

fn stack_bytes(record: &Record) -> usize {
    match &record.body {
        Body::Sample(sample) => sample
            .user
            .as_ref()
            .map_or(0, |user| user.stack.len() + user.other_stack.as_ref().map_or(0, |(_, stack)| stack.len())),
        _ => 0,
    }
}
