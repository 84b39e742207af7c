//! Reads where one thread waits.

use std::collections::VecDeque;

use crate::host::{self, RunState, ThreadFiles};
use crate::sampler::stream::{Body, OtherMemory, Record, Sample, Taken, Task, ThreadEvent, UserState, Wait, now};
use crate::sampler::trace::StackReader;
use crate::sampler::waits::Waits;

/// A stop that hasn't come after this long is given up.
const STOP_PATIENCE_NS: u64 = 500_000_000;
/// More than one stop and the wait that goes on after it can cause.
const MOST_PAUSES_KEPT: usize = 16;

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
    /// What the stop found, and when. It holds for the rest of that wait, which looks like a new one.
    Done(Box<(UserState, Wait)>, u64),
    /// The wait couldn't be stopped without the program's noticing, or the registers have been used.
    Passed,
    Never,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// The thread gave up its CPU, for a wait or for a stop.
    Blocked,
    Stopped,
}

pub struct WaitReader {
    task: Task,
    keeps_files: bool,
    /// Opened at the first wait, which many threads never have.
    files: Option<ThreadFiles>,
    stack: Option<StackReader>,
    stop: Stop,
    /// The latest, with their times. They come from two sources, and so not in order.
    pauses: VecDeque<(u64, Pause)>,
}

impl WaitReader {
    pub fn new(task: Task, keeps_files: bool) -> Self {
        Self { task, keeps_files, files: None, stack: None, stop: Stop::NotAsked, pauses: VecDeque::new() }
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

    /// A stop that comes after the wait has ended brings no sample.
    pub fn awaits_stop(&self) -> bool {
        matches!(self.stop, Stop::AskedAt(time) if now() - time < STOP_PATIENCE_NS && self.pauses_since(time, Pause::Stopped) == 0)
    }

    pub fn never_stop(&mut self) {
        self.stop = Stop::Never;
    }

    pub fn note_pause(&mut self, time: u64, pause: Pause) {
        if matches!(self.stop, Stop::AskedAt(_) | Stop::Done(..)) {
            self.pauses.truncate(MOST_PAUSES_KEPT - 1);
            self.pauses.push_front((time, pause));
        }
    }

    fn pauses_since(&self, since: u64, kind: Pause) -> usize {
        self.pauses.iter().filter(|&&(time, pause)| time > since && pause == kind).count()
    }

    /// Two waits can have the same stack and differ only in a register, so it is the count that tells them apart.
    fn has_waited_anew_since(&self, stopped: u64) -> bool {
        self.pauses_since(stopped, Pause::Blocked) > self.pauses_since(stopped, Pause::Stopped) + 1
    }

    /// Returns whether the tracer will sample the present wait.
    pub fn ask_for_registers(&mut self, stop: impl FnOnce() -> bool) -> bool {
        let needs_stop = match self.stop {
            Stop::Done(_, time) => self.has_waited_anew_since(time),
            Stop::Never => false,
            _ => !self.awaits_stop(),
        };
        if needs_stop {
            let asked = now();
            self.stop = if stop() { Stop::AskedAt(asked) } else { Stop::Passed };
        }
        self.awaits_stop()
    }

    /// `sample` is the tracer's.
    pub fn take_registers(&mut self, sample: &Sample, time: u64) {
        if let (Stop::AskedAt(_), Some(found)) = (&self.stop, sample.user.clone().zip(sample.wait.clone())) {
            self.stop = Stop::Done(Box::new(found), time);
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
            Stop::Done(found, _) => Some(*found).filter(|(stopped, _)| is_same_place(stopped)),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::RuntimeAddress;

    #[test]
    fn the_registers_of_a_stop_serve_only_the_wait_that_it_broke() {
        let needs_stop = |pauses: &[Pause]| {
            let mut reader = WaitReader::new(Task { pid: 1, tid: 1 }, false);
            let (pc, registers, stack, other_memory) = (RuntimeAddress(0), [0; _], Vec::new(), Vec::new());
            let user = UserState { is_32_bit: false, pc, registers, stack, other_memory };
            reader.stop = Stop::Done(Box::new((user, Wait::default())), 10);
            reader.note_pause(9, Pause::Blocked);
            pauses.iter().zip(11..).for_each(|(&pause, time)| reader.note_pause(time, pause));
            reader.ask_for_registers(|| true)
        };
        assert!(!needs_stop(&[Pause::Blocked]));
        assert!(!needs_stop(&[Pause::Blocked, Pause::Stopped, Pause::Blocked]));
        assert!(needs_stop(&[Pause::Blocked, Pause::Blocked]));
    }

    #[test]
    fn a_stop_that_missed_its_wait_is_awaited_no_longer() {
        let mut reader = WaitReader::new(Task { pid: 1, tid: 1 }, false);
        assert!(reader.ask_for_registers(|| true));
        reader.note_pause(now() + 1, Pause::Stopped);
        assert!(!reader.awaits_stop());
    }
}
