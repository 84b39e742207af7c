//! Knows how long a thread has been in `epoll_wait`, so that a repair neither shortens nor repeats the wait.
//!
//! The kernel doesn't say whether a signal broke the wait that was seen, or the next as it was entered.
//! The traces that running leaves tell them apart. In doubt, no time has passed.

use std::hash::BuildHasher;
use std::time::Duration;

use rustc_hash::FxBuildHasher;

use super::memory;
use super::probe::{BlockedCall, Probe, Usage, blocked_call};
use crate::sampler::{Task, now};

#[cfg(not(target_arch = "aarch64"))]
const WAITS_WITH_MILLISECONDS: [i64; 2] = [libc::SYS_epoll_wait, libc::SYS_epoll_pwait];
#[cfg(target_arch = "aarch64")]
const WAITS_WITH_MILLISECONDS: [i64; 1] = [libc::SYS_epoll_pwait];
/// Where its last calls were.
const WORDS_BELOW: usize = 256;
/// Few, since other threads may write to the variables further up.
const WORDS_ABOVE: usize = 32;
const WORDS_OF_AN_EVENT: usize = 2;

pub fn timeout(number: i64, arguments: &[u64; 6]) -> Option<Duration> {
    let milliseconds = u64::try_from(arguments[3] as i32).ok()?;
    WAITS_WITH_MILLISECONDS.contains(&number).then(|| Duration::from_millis(milliseconds))
}

#[derive(Default)]
pub struct WaitClock {
    wait: Option<Wait>,
    /// Those of the last wait that was examined.
    traces: Option<u64>,
}

struct Wait {
    since: u64,
    usage: Usage,
    is_examined: bool,
    /// Only if it has a timeout, and its end would show.
    call: Option<BlockedCall>,
}

impl WaitClock {
    /// For a thread that has just been seen waiting, and has used this much.
    pub fn look(&mut self, task: Task, probe: &Probe, usage: Usage) {
        match self.wait.as_mut().filter(|wait| wait.usage == usage && usage.turns != 0) {
            None => self.wait = Some(Wait { since: now(), usage, is_examined: false, call: None }),
            Some(wait) if wait.is_examined => {}
            // Most waits don't last until a second look.
            Some(wait) => {
                wait.is_examined = true;
                let timed = blocked_call(task).filter(|call| timeout(call.number, &call.arguments).is_some());
                let Some(call) = timed else { return };
                let traces = Some(traces(task, &call));
                let leaves_traces = std::mem::replace(&mut self.traces, traces) != traces;
                wait.call = (leaves_traces && probe.usage() == usage).then_some(call);
            }
        }
    }

    pub fn forget_if(&mut self, is_over: impl FnOnce() -> bool) {
        self.wait.take_if(|_| is_over());
    }

    /// At a stop: how long the thread is known to have been in the wait that the stop ended.
    pub fn waited(&self, task: Task, probe: &Probe) -> Duration {
        let is_same = |wait: &&Wait| {
            wait.call.as_ref().is_some_and(|call| {
                probe.usage().turns == wait.usage.turns + 1 && self.traces == Some(traces(task, call))
            })
        };
        Duration::from_nanos(self.wait.as_ref().filter(is_same).map_or(0, |wait| now() - wait.since))
    }
}

/// A digest of what changes when the thread leaves the call: its stack, the first event, and its reads and writes.
fn traces(Task { pid, tid }: Task, call: &BlockedCall) -> u64 {
    FxBuildHasher.hash_one((
        memory::words(tid, call.stack_pointer.wrapping_sub(8 * WORDS_BELOW as u64), WORDS_BELOW),
        memory::words(tid, call.stack_pointer, WORDS_ABOVE),
        memory::words(tid, call.arguments[1], WORDS_OF_AN_EVENT),
        std::fs::read(format!("/proc/{pid}/task/{tid}/io")).ok(),
    ))
}
