//! Takes threads on, and lets them go, as the unwinder finds out about their stacks.

use super::thread::Thread;
use super::{Hollow, Pacing, Tracer, explain_refusal, ptrace};
use crate::sampler::{Body, SampledEvent, Task, procfs};

/// What the unwinder has found out about a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Its stacks are beyond a ring's copy.
    Deep(Task),
    /// They have long been within it again.
    Shallow(Task),
    /// This much of its stack needn't be copied.
    Hollow(Task, Option<Hollow>),
    /// Its process's waits can't be unwound from the stack pointer alone.
    NeedsRegisters(Task),
    /// Its process has a sanitizer runtime, which must be free to trace it.
    Sanitized(Task),
}

impl Tracer {
    pub fn take_hint(&mut self, hint: Hint) {
        match (hint, self.pacing) {
            (Hint::Deep(task), Pacing::Handover)
                if self.threads.get(&task.tid).is_none_or(|thread| thread.overflows.is_none()) =>
            {
                self.hand_over(task)
            }
            (Hint::Shallow(task), _) if !self.follows_all() => {
                self.threads.get_mut(&task.tid).into_iter().for_each(|thread| thread.is_leaving = true)
            }
            (Hint::Hollow(task, hollow), _) => {
                if let Some(thread) = self.threads.get_mut(&task.tid) {
                    thread.bounds.hollow = hollow;
                }
            }
            (Hint::NeedsRegisters(task), _) if self.needs_registers.insert(task.pid) => {
                self.threads
                    .values_mut()
                    .filter(|thread| thread.task.pid == task.pid)
                    .for_each(|thread| thread.sampled_wait = None);
            }
            (Hint::Sanitized(_), Pacing::Handover) => {
                self.note("deep stacks are cut, because a program with a sanitizer is never traced unasked".into())
            }
            (Hint::Sanitized(task), _) => {
                self.note("a program with a sanitizer was not sampled, because LeakSanitizer fails under a tracer; set ASAN_OPTIONS=detect_leaks=0 and pass --via signal".into());
                for thread in self.threads.values_mut().filter(|thread| thread.task.pid == task.pid) {
                    thread.is_leaving = true;
                    thread.is_interrupted = ptrace::interrupt(thread.task.tid).is_ok();
                }
            }
            _ => {}
        }
    }

    fn hand_over(&mut self, task: Task) {
        if !self.events.iter().any(SampledEvent::has_user_half) {
            return self.note("deep stacks are cut, because no event of this run can be sampled by signal".into());
        }
        // The id may have gone to a stranger since the sample.
        if !std::path::Path::new(&format!("/proc/{}/task/{}", task.pid, task.tid)).exists() {
            return;
        }
        match self.threads.remove(&task.tid).map_or_else(|| ptrace::seize(task.tid, 0).map(|()| Thread::new(task)), Ok)
        {
            Ok(mut thread) => {
                self.open_overflows(&mut thread);
                self.emit(Body::Traced { task, with_kernel: thread.covers_kernel() });
                self.threads.insert(task.tid, thread);
                self.report.handed_over += 1;
            }
            Err(_) if !procfs::is_alive(task.tid) => {}
            Err(error) => self.note(format!(
                "deep stacks are cut, because a thread couldn't be traced: {}",
                explain_refusal(task.tid, &error)
            )),
        }
    }
}
