//! The stage that opens a target's files while they can still be opened. It parses only headers.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use nix::sys::inotify::WatchDescriptor;
use rustc_hash::FxHashMap;

use super::feed::{Conclusion, Input};
use super::file_changes::FileChanges;
use super::fileless::Fileless;
use crate::address::RuntimeAddress;
use crate::sampler::stream::{Body, FileIdentity, Mapping, Record, Task, now};
use crate::symbolize::{Binary, JitFile, JitUpdate, Locator, SearchPath};

/// How closely the reuse of a JIT's address is dated.
const JIT_LOOK_INTERVAL: Duration = Duration::from_millis(4);
/// A JIT is polled for this long after a sign that it ran. One that sleeps adds no code.
const JIT_POLLING_NS: u64 = 250_000_000;

/// Tells apart the maps of processes that had the same id.
pub type JitId = u32;

pub enum Item {
    Record(Record),
    Mapped(Box<Mapping>, Backing),
    /// `parent` is the process that it was forked from, and the time of that.
    JitStarted {
        pid: u32,
        id: JitId,
        parent: Option<(JitId, u64)>,
    },
    JitGrew(JitId, JitUpdate),
    JitEnded(JitId),
    /// Why some code has no names.
    Note(String),
    EndRun(crate::profile::Run),
    Finish(Conclusion),
}

/// What is behind a range of executable memory.
pub enum Backing {
    Binary(Arc<Binary>),
    /// With the reason, unless the source gives it.
    Unreadable(Option<String>),
    Generated,
}

struct Files {
    locator: Locator,
    fileless: Fileless,
    own_vdso: Option<Range<RuntimeAddress>>,
    jits: FxHashMap<u32, (JitId, JitFile)>,
    /// Those of them that have run lately, and when that was last seen.
    busy_jits: FxHashMap<u32, u64>,
    changes: FileChanges,
    /// The others that have a map, by its watch.
    watched_jits: FxHashMap<WatchDescriptor, u32>,
    next_jit: JitId,
    /// Go before the records that they came with, since they name code that those run.
    updates: Vec<Item>,
    items: Vec<Item>,
}

pub fn run(inputs: &Receiver<Input>, output: &Sender<Vec<Item>>, search: SearchPath, changes: FileChanges) {
    let own = Task { pid: std::process::id(), tid: std::process::id() };
    let own_vdso = Mapping::all_of(own).into_iter().find(is_vdso).map(|mapping| mapping.range);
    let mut files = Files {
        locator: Locator::new(search),
        fileless: Fileless::default(),
        own_vdso,
        jits: FxHashMap::default(),
        busy_jits: FxHashMap::default(),
        changes,
        watched_jits: FxHashMap::default(),
        next_jit: 0,
        updates: Vec::new(),
        items: Vec::new(),
    };
    loop {
        let patience = if files.busy_jits.is_empty() { Duration::MAX } else { JIT_LOOK_INTERVAL };
        match inputs.recv_timeout(patience) {
            Ok(Input::Records(records)) => records.into_iter().for_each(|record| files.take(record)),
            Ok(Input::Changed(watch)) => {
                files.busy_jits.extend(files.watched_jits.remove(&watch).map(|pid| (pid, now())))
            }
            Ok(Input::EndRun(run)) => {
                // A runtime may write its list long after the code has run.
                files.busy_jits.extend(files.jits.keys().map(|&pid| (pid, 0)));
                files.items.push(Item::EndRun(run));
            }
            Ok(Input::Finish(conclusion)) => files.items.push(Item::Finish(conclusion)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        files.look_at_jits();
        let batch: Vec<_> = files.updates.drain(..).chain(files.items.drain(..)).collect();
        let is_last = matches!(batch.last(), Some(Item::Finish(_)));
        if !batch.is_empty() && output.send(batch).is_err() || is_last {
            return;
        }
    }
}

fn is_vdso(mapping: &Mapping) -> bool {
    mapping.path.as_os_str() == "[vdso]"
}

impl Files {
    fn look_at_jits(&mut self) {
        let time = now();
        self.busy_jits.retain(|pid, last_seen| {
            let Some((id, file)) = self.jits.get_mut(pid) else { return false };
            let is_quiet = time.saturating_sub(*last_seen) >= JIT_POLLING_NS;
            // The watch comes before the last look, so that no change falls between them.
            let watch = file.undated_list().filter(|_| is_quiet).map(|list| self.changes.watch_once(list));
            self.watched_jits.extend(watch.flatten().map(|watch| (watch, *pid)));
            let update = file.look(now).map(|update| Item::JitGrew(*id, update));
            let stays = !is_quiet || update.is_some() || watch == Some(None);
            if update.is_some() || watch == Some(None) {
                *last_seen = time;
            }
            self.updates.extend(update);
            stays
        });
    }

    fn take(&mut self, record: Record) {
        match &record.body {
            Body::Sample(sample) => {
                if self.jits.contains_key(&sample.task.pid) {
                    self.busy_jits.insert(sample.task.pid, now());
                }
                self.items.extend(self.fileless.sampled(sample, record.time, &mut self.locator));
            }
            Body::Totals(_) => self.locator.close_unused(),
            Body::Fork { child, parent } => self.fileless.fork(child.pid, parent.pid),
            Body::Exec { task: Task { pid, .. }, .. } | Body::ProcessEnd { pid } => self.fileless.forget(*pid),
            _ => {}
        }
        match record.body {
            Body::Map(mapping) if JitFile::is_list(&mapping.path) => {
                self.watch_jit(mapping.task, None).add_list(mapping.task.tid, &mapping.path);
            }
            Body::Map(mapping) => {
                let backing = self.backing(&mapping, record.time);
                if matches!(backing, Backing::Generated) && mapping.path.as_os_str() != "[vsyscall]" {
                    self.watch_jit(mapping.task, None);
                }
                let found = self.fileless.mapped(&mapping, &backing, record.time, &mut self.locator);
                self.items.push(Item::Mapped(mapping, backing));
                self.items.extend(found);
            }
            Body::Fork { child, parent } if self.jits.contains_key(&parent.pid) => {
                let parent = self.jits.get(&parent.pid).map(|(id, _)| (*id, record.time));
                self.items.push(Item::Record(record));
                self.watch_jit(child, parent);
            }
            Body::Exec { task: Task { pid, .. }, .. } | Body::ProcessEnd { pid } => {
                if let Some((id, mut file)) = self.jits.remove(&pid) {
                    self.watched_jits
                        .extract_if(|_, watched| *watched == pid)
                        .for_each(|(watch, _)| self.changes.forget(watch));
                    self.updates.extend(std::iter::from_fn(|| Some(Item::JitGrew(id, file.look(now)?))).take(16));
                    self.items.push(Item::JitEnded(id));
                }
                self.items.push(Item::Record(record));
            }
            _ => self.items.push(Item::Record(record)),
        }
    }

    fn watch_jit(&mut self, Task { pid, tid }: Task, parent: Option<(JitId, u64)>) -> &mut JitFile {
        self.busy_jits.insert(pid, now());
        let (_, file) = self.jits.entry(pid).or_insert_with(|| {
            self.next_jit += 1;
            self.items.push(Item::JitStarted { pid, id: self.next_jit, parent });
            (self.next_jit, JitFile::of_process(pid, tid))
        });
        file
    }

    fn backing(&mut self, mapping: &Mapping, time: u64) -> Backing {
        let tid = mapping.task.tid;
        let found = match mapping.identity {
            _ if is_vdso(mapping) => self.locator.vdso(tid, &mapping.range, self.own_vdso.as_ref()),
            FileIdentity::Inode { inode: 0, .. } => return Backing::Generated,
            _ => self.locator.locate(mapping, Duration::from_nanos(now().saturating_sub(time))),
        };
        match found {
            Ok(binary) => Backing::Binary(binary),
            Err(_)
                if mapping.is_shared_memory()
                    && !is_vdso(mapping)
                    && !matches!(mapping.identity, FileIdentity::BuildId(_)) =>
            {
                Backing::Generated
            }
            Err(error) => Backing::Unreadable(Some(error.to_string())),
        }
    }
}
