//! Reads one process's lists of generated code, in every format.

use std::path::Path;

use super::{SOURCES, Source};
use crate::symbolize::jit::{JitProcess, JitSource, JitUpdate, jitdump};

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

    /// Whether a process that maps this file is announcing a list, and not loading code.
    pub fn is_list(path: &Path) -> bool {
        jitdump::is_named_so(path)
    }

    pub fn add_list(&mut self, tid: u32, path: &Path) {
        self.process.announce_dump(tid, path);
    }

    /// See [`JitSource::undated_file`].
    pub fn undated_list(&self) -> Option<&std::fs::File> {
        self.sources.iter().find_map(|source| source.undated_file())
    }

    /// Reads what has been added since the last call. `now` is the clock that samples are stamped with.
    pub fn look(&mut self, now: impl Fn() -> u64) -> Option<JitUpdate> {
        let previous_read = std::mem::replace(&mut self.last_read, now());
        let (mut functions, mut warning) = (Vec::new(), None);
        // A later entry replaces an earlier one at its address, so the best source goes last.
        for source in self.sources.iter_mut().rev() {
            match source.read_new(&mut self.process) {
                Ok(added) => functions.extend(added),
                Err(problem) => warning = Some(problem),
            }
        }
        (!functions.is_empty() || warning.is_some()).then(|| JitUpdate {
            started: now().saturating_sub(self.process.started.elapsed().unwrap_or_default().as_nanos() as u64),
            appeared: previous_read..now(),
            functions,
            warning,
        })
    }
}
