//! What a thread waits for, and the labels that say so on its samples.

use rustc_hash::FxHashMap;

use super::chunk::Frame;
use super::ids::{LabelSetId, StackId};
use super::model::Profile;
use super::tally::{Tally, TallyKey};
use super::wire::{Label, LabelSet, ModuleKind};

/// The keys of the labels: the kind of wait, its file or peer, and that its weight was timed rather than sampled.
pub const KIND: &str = "wait";
pub const OBJECT: &str = "object";
pub const TIMED: &str = "timed";

/// A library's functions for waiting are among this many innermost frames, not counting inlined ones.
pub const TELLING_FRAMES: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WaitKind {
    Lock,
    Condition,
    Sleep,
    Disk,
    Network,
    Pipe,
    Poll,
    Child,
    Join,
    #[default]
    Other,
}

/// Each kind, its name in files and reports, and parts of the names of the functions that wait so.
const KINDS: [(WaitKind, &str, &str); 10] = [
    (
        WaitKind::Lock,
        "lock",
        "pthread_mutex_ pthread_rwlock_ lll_lock_wait mtx_lock mtx_timedlock pthread_once __cxa_guard_acquire gomp_mutex_lock \
         lock_contended read_contended write_contended futex::Once RawMutex RawRwLock Mutex::LockSlow SpinLock::SlowLock",
    ),
    (WaitKind::Join, "join", "pthread_join pthread_clockjoin pthread_timedjoin thrd_join"),
    (
        WaitKind::Condition,
        "condition",
        "pthread_cond_ cnd_wait cnd_timedwait sem_wait sem_timedwait barrier_wait Condvar CondVar thread::park Thread::park \
         Thread>::park mpmc:: futex_wait_until __atomic_wait __platform_wait",
    ),
    (WaitKind::Sleep, "sleep", "nanosleep"),
    (WaitKind::Poll, "poll", "epoll_wait epoll_pwait __poll __select"),
    (WaitKind::Child, "child", "wait4 waitid waitpid"),
    (WaitKind::Disk, "disk", "fsync fdatasync"),
    (WaitKind::Network, "network", ""),
    (WaitKind::Pipe, "pipe", ""),
    (WaitKind::Other, "other", ""),
];

impl WaitKind {
    pub fn name(self) -> &'static str {
        KINDS.iter().find(|(kind, ..)| *kind == self).map_or("", |(_, name, _)| name)
    }

    /// The wait that a library's function of this name stands for.
    pub fn of_function(name: &str) -> Option<Self> {
        // A generic function's arguments say nothing about it.
        let name = name.split('(').next()?;
        let fits = |parts: &str| parts.split_ascii_whitespace().any(|part| name.contains(part));
        KINDS.iter().find(|(.., parts)| fits(parts)).map(|(kind, ..)| *kind)
    }
}

/// Threads that did next to nothing but wait in one place.
#[derive(Clone, Debug)]
pub struct IdlePool {
    pub place: Frame,
    pub kind: WaitKind,
    pub threads: usize,
    pub waited: Tally,
}

impl Profile {
    pub fn is_waiting(&self, stack: StackId) -> bool {
        self.ends_in(stack, ModuleKind::Waiting)
    }

    pub fn is_ready(&self, stack: StackId) -> bool {
        self.ends_in(stack, ModuleKind::Ready)
    }

    fn ends_in(&self, stack: StackId, state: ModuleKind) -> bool {
        self.walk(stack).next().is_some_and(|top| self.module_at(top).kind() == state)
    }

    pub fn wait_kind(&self, labels: LabelSetId) -> WaitKind {
        let name = self.label(labels, KIND);
        KINDS.iter().find(|(_, known, _)| Some(*known) == name).map_or(WaitKind::Other, |(kind, ..)| *kind)
    }

    /// Names the waits that only inlined functions give away, since the recorder hasn't read those yet when it meets a
    /// wait. This also covers files from before waits had kinds.
    pub fn refine_waits(&mut self) {
        if !self.has_waits() {
            return;
        }
        let (mut refined, mut sets) = (FxHashMap::default(), FxHashMap::default());
        let waits: Vec<_> = self.tallies.keys().filter(|key| self.is_waiting(key.stack)).copied().collect();
        for TallyKey { stack, labels, .. } in waits {
            refined.entry((stack, labels)).or_insert_with(|| {
                let kind = self.refined_kind(stack, self.wait_kind(labels))?;
                Some(*sets.entry((labels, kind)).or_insert_with(|| self.with_kind(labels, kind)))
            });
        }
        let labels = |stack, labels| refined.get(&(stack, labels)).copied().flatten().unwrap_or(labels);
        let relabelled =
            |&(key, tally): &(TallyKey, Tally)| (TallyKey { labels: labels(key.stack, key.labels), ..key }, tally);
        self.tallies = self.tallies.iter().map(relabelled).collect();
        self.timeline.iter_mut().for_each(|sample| sample.labels = labels(sample.stack, sample.labels));
    }

    fn refined_kind(&self, stack: StackId, recorded: WaitKind) -> Option<WaitKind> {
        const MOST_NAMES: usize = 24;
        const LONGEST_NAME: usize = 500;
        if !matches!(recorded, WaitKind::Condition | WaitKind::Other) {
            return None;
        }
        let frames = self.walk(stack).skip(1).take(TELLING_FRAMES).flat_map(|location| self.frames(location));
        let names = frames.take(MOST_NAMES).map(|frame| self.functions[frame.function].name.as_str());
        let names: Vec<_> = names.take_while(|name| name.len() <= LONGEST_NAME).collect();
        // Rust's `thread::scope` parks until its threads have ended.
        let joins = |pair: &[&str]| pair[0].ends_with("::park") && pair[1].starts_with("std::thread::scoped::scope");
        match recorded {
            _ if names.windows(2).any(joins) => Some(WaitKind::Join),
            WaitKind::Other => names.into_iter().find_map(WaitKind::of_function),
            _ => None,
        }
    }

    fn with_kind(&mut self, labels: LabelSetId, kind: WaitKind) -> LabelSetId {
        let others = self.label_sets[labels].labels.iter().filter(|label| label.key != KIND).cloned();
        let mut labels: Vec<_> = others.chain([Label { key: KIND.into(), value: kind.name().into() }]).collect();
        labels.sort_by(|a, b| a.key.cmp(&b.key));
        self.label_sets.add(LabelSet { labels })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_known_by_the_librarys_function() {
        for (name, kind) in [
            ("___pthread_mutex_lock", Some(WaitKind::Lock)),
            ("<std::sys::sync::mutex::futex::Mutex>::lock_contended", Some(WaitKind::Lock)),
            ("parking_lot::raw_rwlock::RawRwLock::wait_for_readers", Some(WaitKind::Lock)),
            ("parking_lot::condvar::Condvar::wait_until_internal", Some(WaitKind::Condition)),
            ("__pthread_clockjoin_ex", Some(WaitKind::Join)),
            ("take(pthread_mutex_t*)", None),
        ] {
            assert_eq!(WaitKind::of_function(name), kind, "{name}");
        }
    }
}
