//! Follows which processes are alive, and describes those whose history is missing.

use std::ffi::OsString;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host;
use crate::sampler::stream::{Body, Mapping, Record, Task};

/// How many threads and processes have been watched, sampled or not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    pub threads: u64,
    pub processes: u64,
}

pub struct Processes {
    /// Forks are added to it.
    pub census: Census,
    /// Exits come from counters, which can end before their process does.
    has_counters: bool,
    /// The live threads of each process whose mappings are all in the stream.
    described: FxHashMap<u32, FxHashSet<u32>>,
    /// Those that were exiting or gone when they were described, so that no record of their end may follow.
    dying: Vec<u32>,
    /// Processes that ran on after their counters ended, as the kernel makes a setuid program do.
    escaped: FxHashMap<u32, OsString>,
}

impl Processes {
    pub fn new(has_counters: bool) -> Self {
        Self {
            has_counters,
            census: Census::default(),
            described: FxHashMap::default(),
            dying: Vec::new(),
            escaped: FxHashMap::default(),
        }
    }

    /// Passes ordered records on, adding the ends of processes and what /proc knows of those that are new to it.
    pub fn follow(&mut self, records: Vec<Record>) -> Vec<Record> {
        let mut stream = Vec::with_capacity(records.len());
        for record in records {
            let time = record.time;
            let mut ended = None;
            match &record.body {
                Body::Sample(sample) if !self.described.contains_key(&sample.task.pid) => {
                    stream.extend(self.describe(sample.task).into_iter().map(|body| Record { time, body }));
                }
                Body::Calls(calls) if !self.described.contains_key(&calls.task.pid) => {
                    stream.extend(self.describe(calls.task).into_iter().map(|body| Record { time, body }));
                }
                Body::Exec { task, .. } => {
                    self.described.insert(task.pid, FxHashSet::from_iter([task.tid]));
                }
                Body::Fork { child, parent } => {
                    // The child may be gone before its first sample is read, and the parent seldom is.
                    if !self.described.contains_key(&parent.pid) {
                        stream.extend(self.describe(*parent).into_iter().map(|body| Record { time, body }));
                    }
                    if self.described.entry(child.pid).or_default().insert(child.tid) {
                        self.census.threads += 1;
                        self.census.processes += u64::from(child.pid != parent.pid);
                    }
                }
                Body::Exit(task) => ended = self.exit(*task),
                Body::TaskRecordsLost => self.described.clear(),
                Body::Totals(_) => stream
                    .extend(self.forget_dead().into_iter().map(|pid| Record { time, body: Body::ProcessEnd { pid } })),
                _ => {}
            }
            stream.push(record);
            stream.extend(ended.map(|body| Record { time, body }));
        }
        stream
    }

    fn forget_dead(&mut self) -> Vec<u32> {
        let mut dead = std::mem::take(&mut self.dying);
        dead.retain(|pid| self.described.remove(pid).is_some());
        dead
    }

    pub fn alive(&self) -> impl Iterator<Item = u32> {
        self.described.keys().copied()
    }

    /// The names of the processes that are still running.
    pub fn survivors(&self) -> Vec<OsString> {
        self.described.keys().filter_map(|&pid| host::name(pid)).collect()
    }

    /// Call this for a process whose counters have ended.
    pub fn check_for_escape(&mut self, pid: u32) {
        if self.has_counters && host::is_alive(pid) {
            self.escaped.insert(pid, host::name(pid).unwrap_or_default());
        }
    }

    pub fn escaped(&self) -> Vec<OsString> {
        self.escaped.values().cloned().collect()
    }

    fn exit(&mut self, task: Task) -> Option<Body> {
        let threads = self.described.get_mut(&task.pid)?;
        threads.remove(&task.tid);
        if !threads.is_empty() {
            return None;
        }
        self.described.remove(&task.pid);
        self.check_for_escape(task.pid);
        Some(Body::ProcessEnd { pid: task.pid })
    }

    pub fn describe(&mut self, task: Task) -> Vec<Body> {
        let pid = task.pid;
        let threads = host::threads(pid);
        let mut bodies = vec![Body::Exec { task: Task { pid, tid: pid }, name: host::name(pid).unwrap_or_default() }];
        let named = |&tid| Some(Body::Rename { task: Task { pid, tid }, name: host::name(tid)? });
        bodies.extend(threads.iter().filter_map(named));
        bodies.extend(Mapping::all_of(task).into_iter().map(|mapping| Body::Map(Box::new(mapping))));
        // The idle task has the id 0, and is not in /proc.
        if pid != 0 && !threads.iter().any(|&tid| host::is_alive(tid)) {
            self.dying.push(pid);
        }
        self.described.insert(pid, threads.into_iter().collect());
        bodies
    }
}
