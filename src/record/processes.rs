//! Each live process's executable memory and thread names, as of the record being handled.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::{Backing, JitId};
use crate::address::{FileOffset, RuntimeAddress};
use crate::profile::{Thread, ThreadId};
use crate::sampler::stream::{Origin, PatchedModule, Task};

/// The counts of a program are read just after its end, when this many others can hardly have ended.
const MOST_FORMER: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub range: Range<RuntimeAddress>,
    pub offset: FileOffset,
    /// An index into the images of [`super::code::Images`]. `None` for generated code.
    pub image: Option<usize>,
}

impl Region {
    pub fn file_offset(&self, address: RuntimeAddress) -> FileOffset {
        FileOffset(self.offset.0.wrapping_add(address.0 - self.range.start.0))
    }
}

/// Shared with the parent until one of them maps something.
#[derive(Clone, Default)]
pub struct AddressSpace {
    /// Sorted and disjoint.
    regions: Arc<Vec<Region>>,
    patched: Arc<Vec<PatchedModule>>,
}

impl AddressSpace {
    /// The kernel reports no unmapping, so a new region displaces whatever it overlaps.
    pub fn insert(&mut self, new: Region) {
        let regions = Arc::make_mut(&mut self.regions);
        let first = regions.partition_point(|old| old.range.end <= new.range.start);
        let last = regions.partition_point(|old| old.range.start < new.range.end).max(first);
        let overlapped = &regions[first..last];
        let before = overlapped.first().filter(|old| old.range.start < new.range.start);
        let before = before.map(|old| Region { range: old.range.start..new.range.start, ..old.clone() });
        let after = overlapped.last().filter(|old| old.range.end > new.range.end);
        let after = after.map(|old| Region {
            range: new.range.end..old.range.end,
            offset: old.file_offset(new.range.end),
            image: old.image,
        });
        regions.splice(first..last, [before, Some(new), after].into_iter().flatten());
    }

    pub fn patch(&mut self, new: PatchedModule) {
        let patched = Arc::make_mut(&mut self.patched);
        patched.retain(|old| old.code.end <= new.code.start || new.code.end <= old.code.start);
        patched.push(new);
    }

    /// See [`PatchedModule::origin`].
    pub fn origin(&self, address: RuntimeAddress) -> Option<(RuntimeAddress, Origin)> {
        self.patched.iter().find_map(|module| module.origin(address))
    }

    fn program(&self) -> Option<u32> {
        self.patched.first().map(|module| module.program)
    }

    pub fn images(&self) -> impl Iterator<Item = usize> {
        self.regions.iter().filter_map(|region| region.image)
    }

    /// The image that is mapped at `address`, and the position in its file.
    pub fn in_file(&self, address: RuntimeAddress) -> Option<(usize, FileOffset)> {
        let region = self.find(address)?;
        Some((region.image?, region.file_offset(address)))
    }

    pub fn find(&self, address: RuntimeAddress) -> Option<&Region> {
        self.regions
            .get(self.regions.partition_point(|region| region.range.end <= address))
            .filter(|region| region.range.start <= address)
    }
}

#[derive(Default)]
pub struct Process {
    pub space: AddressSpace,
    pub jit: Option<JitId>,
    /// The first program that it mapped.
    pub executable: Option<usize>,
    /// `None` until asked, and after a new mapping.
    pub has_sanitizer: Option<bool>,
    /// The kernel is still loading it, so its registers are those of the program before.
    pub is_loading: bool,
    name: String,
    threads: FxHashMap<u32, ThreadState>,
}

#[derive(Default)]
struct ThreadState {
    name: Option<String>,
    /// Its number in the profile, once it has a sample under its present names.
    entry: Option<ThreadId>,
}

impl Process {
    /// The file's own headers decide, since a program that is started through `ld.so` is not the first mapping.
    pub fn would_be_program(&self, backing: &Backing) -> bool {
        let is_first = self.space.regions.is_empty();
        match backing {
            // Some libraries can be run.
            Backing::Binary(binary) => {
                binary.file.is_executable() || is_first && self.is_loading && binary.file.interpreter().is_some()
            }
            Backing::Unreadable(_) => is_first,
            Backing::Generated => false,
        }
    }

    /// The thread's number in the profile. `add` makes a new entry there.
    pub fn thread_entry(&mut self, Task { pid, tid }: Task, add: impl FnOnce(Thread) -> ThreadId) -> ThreadId {
        let process = match (pid, self.name.as_str()) {
            (0, _) => "swapper",
            (_, "") => "[unnamed]",
            (_, name) => name,
        };
        let thread = self.threads.entry(tid).or_default();
        let describe = || Thread {
            pid,
            tid,
            process: process.into(),
            name: thread.name.as_deref().unwrap_or(process).into(),
            ..Thread::default()
        };
        *thread.entry.get_or_insert_with(|| add(describe()))
    }
}

#[derive(Default)]
pub struct Processes {
    live: FxHashMap<u32, Process>,
    /// Patched ones that have just ended, or gone on to another program.
    former: VecDeque<(u32, Process)>,
}

impl Processes {
    pub fn get(&mut self, pid: u32) -> &mut Process {
        self.live.entry(pid).or_default()
    }

    /// The process as it was while it ran this [`PatchedModule::program`].
    pub fn running(&mut self, pid: u32, program: Option<u32>) -> &mut Process {
        let fits = |process: &Process| process.space.program() == program;
        if program.is_none() || self.live.get(&pid).is_some_and(fits) {
            return self.get(pid);
        }
        match self.former.iter_mut().rfind(|(other, process)| *other == pid && fits(process)) {
            Some((_, process)) => process,
            None => self.live.entry(pid).or_default(),
        }
    }

    pub fn fork(&mut self, child: Task, parent: Task) {
        let Some(source) = self.live.get(&parent.pid) else { return };
        let name = source.threads.get(&parent.tid).and_then(|thread| thread.name.clone());
        if child.pid != parent.pid {
            self.live.insert(
                child.pid,
                Process {
                    space: source.space.clone(),
                    executable: source.executable,
                    name: source.name.clone(),
                    ..Process::default()
                },
            );
        }
        self.get(child.pid).threads.insert(child.tid, ThreadState { name, ..ThreadState::default() });
    }

    pub fn exec(&mut self, pid: u32, name: String) {
        self.end_process(pid);
        self.live.insert(pid, Process { name, is_loading: true, ..Process::default() });
    }

    pub fn rename(&mut self, task: Task, name: String) {
        let process = self.get(task.pid);
        if task.tid == task.pid && process.name != name {
            let old = std::mem::replace(&mut process.name, name.clone());
            for thread in process.threads.values_mut() {
                (thread.name, thread.entry) = (thread.name.take().or(Some(old.clone())), None);
            }
        }
        let thread = process.threads.entry(task.tid).or_default();
        (thread.name, thread.entry) = (Some(name), None);
    }

    pub fn end_thread(&mut self, task: Task) {
        if let Some(process) = self.live.get_mut(&task.pid) {
            process.threads.remove(&task.tid);
        }
    }

    pub fn end_process(&mut self, pid: u32) {
        let ended = self.live.remove(&pid).filter(|process| process.space.program().is_some());
        self.former.extend(ended.map(|process| (pid, process)));
        self.former.drain(..self.former.len().saturating_sub(MOST_FORMER));
    }

    pub fn mapped_images(&self) -> FxHashSet<usize> {
        let all = self.live.values().chain(self.former.iter().map(|(_, process)| process));
        all.flat_map(|process| process.space.images().chain(process.executable)).collect()
    }

    /// For a new profile of the same processes.
    pub fn forget_entries(&mut self) {
        let threads = self.live.values_mut().flat_map(|process| process.threads.values_mut());
        threads.for_each(|thread| thread.entry = None);
    }

    pub fn forget_all(&mut self) {
        self.live.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_address_belongs_to_the_last_mapping_over_it(spans in prop::collection::vec((0..30_u64, 1..15_u64), 1..12)) {
            let region = |(index, &(start, length)): (usize, &(u64, u64))| Region {
                range: RuntimeAddress(start)..RuntimeAddress(start + length),
                offset: FileOffset(100),
                image: Some(index),
            };
            let regions: Vec<_> = spans.iter().enumerate().map(region).collect();
            let mut space = AddressSpace::default();
            regions.iter().for_each(|region| space.insert(region.clone()));
            for address in (0..50).map(RuntimeAddress) {
                let place = |region: &Region| (region.image, region.file_offset(address));
                let latest = regions.iter().rfind(|region| region.range.contains(&address));
                prop_assert_eq!(space.find(address).map(place), latest.map(place));
            }
        }
    }
}
