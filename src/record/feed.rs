//! A source's end of the pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, TryRecvError};

use crate::profile::{End, Note, NoteKind, Run};
use crate::sampler::Backlog;
use crate::sampler::stream::{Body, Hint, Record};

/// Beyond this much waiting stack, samples keep only their innermost frame.
const MOST_WAITING_BYTES: usize = 512 << 20;
/// Beyond this much, the tracer takes fewer samples.
const MANY_WAITING_BYTES: usize = 32 << 20;

/// What the stages tell the outside while they work.
#[derive(Default)]
pub struct Gauges {
    waiting_bytes: AtomicUsize,
    pub samples: AtomicU64,
    pub addresses_to_name: AtomicUsize,
}

impl Gauges {
    /// The unwinder has taken the record.
    pub(super) fn release(&self, record: &Record) {
        self.waiting_bytes.fetch_sub(stack_bytes(record), Relaxed);
    }
}

pub(super) enum Input {
    Records(Vec<Record>),
    Changed(nix::sys::inotify::WatchDescriptor),
    EndRun(Run),
    Finish(Conclusion),
}

#[derive(Default)]
pub(super) struct Conclusion {
    pub end: End,
    pub notes: Vec<Note>,
}

/// Nothing here blocks. If a stage has died, what is sent is dropped, and [`super::record`] reports it.
pub struct Feed {
    inputs: Sender<Input>,
    hints: Receiver<Hint>,
    gauges: Arc<Gauges>,
    conclusion: Conclusion,
    was_swamped: bool,
    has_crashed: bool,
}

impl Feed {
    pub(super) fn new(inputs: Sender<Input>, hints: Receiver<Hint>, gauges: Arc<Gauges>) -> Self {
        Self { inputs, hints, gauges, conclusion: Conclusion::default(), was_swamped: false, has_crashed: false }
    }

    pub fn push(&mut self, records: Vec<Record>) {
        self.was_swamped |= self.backlog() == Backlog::Full;
        self.gauges.waiting_bytes.fetch_add(records.iter().map(stack_bytes).sum(), Relaxed);
        self.has_crashed |= self.inputs.send(Input::Records(records)).is_err();
    }

    pub fn backlog(&mut self) -> Backlog {
        match self.gauges.waiting_bytes.load(Relaxed) {
            // A traced program must not wait for an unwinder that is gone.
            _ if self.has_crashed => Backlog::Small,
            MOST_WAITING_BYTES.. => {
                self.has_crashed = self.inputs.send(Input::Records(Vec::new())).is_err();
                Backlog::Full
            }
            MANY_WAITING_BYTES.. => Backlog::Large,
            _ => Backlog::Small,
        }
    }

    pub fn hint(&mut self) -> Option<Hint> {
        self.hints.try_recv().inspect_err(|error| self.has_crashed |= *error == TryRecvError::Disconnected).ok()
    }

    pub fn note(&mut self, note: Note) {
        self.conclusion.notes.push(note);
    }

    /// Later records are of another run of the program. `end` is that of this one.
    pub fn end_run(&mut self, end: &End, is_cut_short: bool) {
        self.conclusion.end.add(end);
        let elapsed_ns = Some(if end.exit_code.is_some() { end.elapsed_ns } else { 0 });
        let _ = self.inputs.send(Input::EndRun(Run { is_cut_short, elapsed_ns, ..Run::default() }));
    }

    pub(super) fn finish(mut self) {
        if self.was_swamped {
            self.note(Note::new(NoteKind::Loss, "unwinding fell behind, so some stacks were cut; sample less often"));
        }
        let _ = self.inputs.send(Input::Finish(self.conclusion));
    }
}

fn stack_bytes(record: &Record) -> usize {
    let Body::Sample(sample) = &record.body else { return 0 };
    let Some(user) = &sample.user else { return 0 };
    user.stack.len() + user.other_memory.iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
}
