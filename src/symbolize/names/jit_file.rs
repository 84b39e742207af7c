//! Reads one process's lists of generated code, in every format.

use super::{SOURCES, Source};
use crate::symbolize::jit::{JitProcess, JitSource, JitUpdate};

pub struct JitFile {
    process: JitProcess,
    sources: Vec<Box<dyn JitSource>>,
    last_read: u64,
}

impl JitFile {
    pub fn of_process(pid: u32, tid: u32) -> Self {
        let open = |source: &Source| if let Source::Generated(open) = source { Some(open()) } else { None };
        Self { process: JitProcess::read(pid, tid), sources: SOURCES.iter().filter_map(open).collect(), last_read: 0 }
    }

    /// Reads what has been added since the last call. `now` is the clock that samples are stamped with.
    pub fn look(&mut self, now: impl Fn() -> u64) -> Option<JitUpdate> {
        let previous_read = std::mem::replace(&mut self.last_read, now());
        let (mut functions, mut warning) = (Vec::new(), None);
        // A later entry replaces an earlier one at its address, so the best source goes last.
        for source in self.sources.iter_mut().rev() {
            match source.read_new(&self.process) {
                Ok(added) => functions.extend(added),
                Err(problem) => warning = Some(problem),
            }
        }
        (!functions.is_empty() || warning.is_some()).then(|| JitUpdate {
            appeared: previous_read..now(),
            functions,
            warning,
        })
    }
}
