//! Keeps track of mappings through /proc, where the kernel can't be asked to report them.

use rustc_hash::FxHashMap;

use crate::address::RuntimeAddress;
use crate::sampler::stream::{Body, Mapping, Record, Task, now};

/// Reading a large process's mappings takes long, so it may use only one part in this many of the time.
const TIME_SHARE: u64 = 10;

#[derive(Default)]
struct Known {
    mappings: Vec<Mapping>,
    not_before: u64,
}

#[derive(Default)]
pub struct Maps(FxHashMap<u32, Known>);

impl Maps {
    pub fn forget(&mut self, pid: u32) {
        self.0.remove(&pid);
    }

    /// Reports what is new, unless it is too soon to look again. Returns whether it looked.
    pub fn refresh(&mut self, task: Task, records: &mut Vec<Record>) -> bool {
        let known = self.0.entry(task.pid).or_default();
        let time = now();
        if time < known.not_before {
            return false;
        }
        let mappings: Vec<_> = Mapping::all_of(task)
            .into_iter()
            .map(|mapping| Mapping { task: Task { tid: task.pid, ..task }, ..mapping })
            .collect();
        let is_new = |mapping: &&Mapping| {
            let index = known.mappings.binary_search_by_key(&mapping.range.start, |old| old.range.start);
            !index.is_ok_and(|index| known.mappings[index] == **mapping)
        };
        records.extend(
            mappings
                .iter()
                .filter(is_new)
                .map(|mapping| Record { time, body: Body::Map(Box::new(Mapping { task, ..mapping.clone() })) }),
        );
        *known = Known { mappings, not_before: time + (now() - time) * TIME_SHARE };
        true
    }

    /// Looks at once.
    pub fn read(&mut self, task: Task, records: &mut Vec<Record>) {
        self.0.entry(task.pid).or_default().not_before = 0;
        self.refresh(task, records);
    }

    /// Looks at once if `address` is in no known mapping.
    pub fn require(&mut self, task: Task, address: RuntimeAddress, records: &mut Vec<Record>) {
        if !self.0.entry(task.pid).or_default().mappings.iter().any(|mapping| mapping.range.contains(&address)) {
            self.read(task, records);
        }
    }
}
