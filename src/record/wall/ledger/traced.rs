//! The waits that a tracer times, which sees no switches.

use super::{Ledger, Thread, Wait};
use crate::sampler::stream::Task;

impl Ledger {
    /// The tracer's first time for a wait is from before its sample.
    pub(super) fn extend_traced_wait(&mut self, task: Task, thread: &mut Thread, time: u64, length: u64) {
        let wait = thread.wait.get_or_insert(Wait {
            time: time..time,
            charged_until: time,
            place: None,
            is_for_tracer: false,
        });
        if wait.time.is_empty() {
            let start = time.saturating_sub(length);
            (wait.time, wait.charged_until) = (start..start, start);
            if let Some(place) = &wait.place {
                self.holders.waits(task.tid, start, place.stack, place.lock);
            }
        }
        wait.time.end += length;
    }

    /// It may have lasted until just before the next look.
    pub(super) fn end_traced_wait(&mut self, task: Task, thread: &mut Thread) {
        let Some(mut wait) = thread.wait.take() else { return };
        let end = wait.time.end;
        self.holders.woke_up(task.tid, end);
        self.charge_wait(task, thread, &mut wait, end + self.period, end, 0);
    }
}
