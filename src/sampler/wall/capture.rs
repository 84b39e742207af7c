//! Reads where one thread waits.

use crate::host::{self, RunState, ThreadFiles};
use crate::sampler::stream::{Body, OtherMemory, Record, Sample, Taken, Task, ThreadEvent, UserState, Wait, now};
use crate::sampler::trace::StackReader;
use crate::sampler::waits::Waits;

/// A stop that hasn't come after this long has missed the wait.
const STOP_PATIENCE_NS: u64 = 500_000_000;

pub enum Capture {
    Sampled(Record),
    /// The wait was over before its stack had been copied.
    Moved,
    Unreadable,
    Gone,
}

/// /proc gives only the stack pointer and the program counter. A thread that needs more is stopped once in each wait.
#[derive(Default)]
enum Stop {
    #[default]
    NotAsked,
    AskedAt(u64),
    /// What the stop found. It holds for the rest of that wait, which looks like a new one.
    Done(Box<(UserState, Wait)>),
    /// The wait couldn't be stopped without the program's noticing, or the registers have been used.
    Passed,
    Never,
}

pub struct WaitReader {
    task: Task,
    keeps_files: bool,
    /// Opened at the first wait, which many threads never have.
    files: Option<ThreadFiles>,
    stack: Option<StackReader>,
    stop: Stop,
}

impl WaitReader {
    pub fn new(task: Task, keeps_files: bool) -> Self {
        Self { task, keeps_files, files: None, stack: None, stop: Stop::NotAsked }
    }

    pub fn task(&self) -> Task {
        self.task
    }

    fn open(&self) -> ThreadFiles {
        ThreadFiles::open(self.task.pid, self.task.tid).unwrap_or_default()
    }

    /// The kernel's sums of its times.
    pub fn totals(&self) -> [ThreadEvent; 2] {
        let usage = self.files.as_ref().map_or_else(|| self.open().usage(), ThreadFiles::usage);
        [ThreadEvent::QueuedInAll(usage.queued_ns), ThreadEvent::RanInAll(usage.cpu_ns)]
    }

    pub fn also_copy(&mut self, memory: OtherMemory) {
        if let Some(stack) = &mut self.stack {
            stack.also_copy(memory);
        }
    }

    pub fn may_be_stopped(&self) -> bool {
        matches!(self.stop, Stop::NotAsked)
    }

    pub fn awaits_stop(&self) -> bool {
        matches!(self.stop, Stop::AskedAt(time) if now() - time < STOP_PATIENCE_NS)
    }

    pub fn never_stop(&mut self) {
        self.stop = Stop::Never;
    }

    /// Returns whether the tracer will sample the present wait.
    pub fn ask_for_registers(&mut self, stop: impl FnOnce() -> bool) -> bool {
        if !self.awaits_stop() && !matches!(self.stop, Stop::Never | Stop::Done(_)) {
            self.stop = if stop() { Stop::AskedAt(now()) } else { Stop::Passed };
        }
        self.awaits_stop()
    }

    /// `sample` is the tracer's.
    pub fn take_registers(&mut self, sample: &Sample) {
        if let (Stop::AskedAt(_), Some(found)) = (&self.stop, sample.user.clone().zip(sample.wait.clone())) {
            self.stop = Stop::Done(Box::new(found));
        }
    }

    pub fn capture(&mut self, waits: &mut Waits) -> Capture {
        let files = self.files.take().unwrap_or_else(|| self.open());
        let capture = self.capture_with(&files, waits);
        self.files = self.keeps_files.then_some(files);
        capture
    }

    fn capture_with(&mut self, files: &ThreadFiles, waits: &mut Waits) -> Capture {
        let (task, before) = (self.task, files.usage());
        let Some(stat) = files.stat() else { return Capture::Gone };
        if stat.state != RunState::Blocked {
            return Capture::Moved;
        }
        let Some(call) = host::blocked_call(task.tid) else {
            return if host::is_unreadable(task.tid) { Capture::Unreadable } else { Capture::Moved };
        };
        let mut user = self.stack.get_or_insert_with(|| StackReader::of(task, &stat)).copy_blocked(&call);
        let time = now();
        if files.usage() != before {
            return Capture::Moved;
        }
        let is_same_place = |stopped: &UserState| {
            let length = stopped.stack.len().min(user.stack.len()).min(1024);
            length > 0 && stopped.stack[..length] == user.stack[..length]
        };
        let stopped = match std::mem::replace(&mut self.stop, Stop::Passed) {
            Stop::Done(found) => Some(*found).filter(|(stopped, _)| is_same_place(stopped)),
            other => {
                self.stop = other;
                None
            }
        };
        let described = waits.describe(task, &call, stat.is_uninterruptible);
        let taken = Taken::Waiting { has_registers: stopped.is_some() };
        // The call that goes on after a stop may be `restart_syscall`, which says nothing.
        let wait = stopped.map_or(described, |(stopped, wait)| {
            user.registers = stopped.registers;
            wait
        });
        let sample = Sample { wait: Some(wait), ..Sample::new(task, stat.cpu, taken, Some(user)) };
        Capture::Sampled(Record { time, body: Body::Sample(Box::new(sample)) })
    }
}
