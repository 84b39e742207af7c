//! Whom a recording watches, and on which CPUs.

use std::fs::File;
use std::sync::Arc;

use super::procfs;
use crate::counter::{Subject, system};

#[derive(Clone, Debug, Default)]
pub enum Scope {
    /// The launched program and its descendants.
    #[default]
    Launched,
    /// Processes with their future threads and children, and single threads.
    Tasks {
        processes: Vec<u32>,
        threads: Vec<u32>,
    },
    Cgroups(Vec<Arc<File>>),
    Everything,
}

#[derive(Clone, Debug, Default)]
pub struct Watch {
    pub scope: Scope,
    /// `None` is every online CPU.
    pub cpus: Option<Vec<u32>>,
}

/// What one set of counters is opened on.
pub(super) struct Anchor {
    pub subject: Subject,
    pub inherit: bool,
    /// A sampled thread's siblings are watched only for the code that they map.
    pub is_sampled: bool,
}

pub fn process_of(tid: u32) -> Option<u32> {
    system::status(tid, "Tgid")?.parse().ok()
}

impl Scope {
    pub fn is_launched(&self) -> bool {
        matches!(self, Self::Launched)
    }

    pub fn is_whole_cpus(&self) -> bool {
        matches!(self, Self::Cgroups(_) | Self::Everything)
    }

    /// As of now: a running process may gain threads.
    pub(super) fn anchors(&self, launched: Option<u32>) -> Vec<Anchor> {
        let sampled = |subject| Anchor { subject, inherit: true, is_sampled: true };
        match self {
            Self::Launched => launched.map(|pid| sampled(Subject::Task(pid))).into_iter().collect(),
            Self::Cgroups(directories) => directories.iter().cloned().map(Subject::Cgroup).map(sampled).collect(),
            Self::Everything => vec![sampled(Subject::Everything)],
            Self::Tasks { processes, threads } => {
                let whole =
                    processes.iter().flat_map(|&pid| system::threads(pid)).map(|tid| sampled(Subject::Task(tid)));
                let single = threads.iter().map(|&tid| Anchor { inherit: false, ..sampled(Subject::Task(tid)) });
                let siblings = threads.iter().filter_map(|&tid| process_of(tid)).flat_map(system::threads);
                whole
                    .chain(single)
                    .chain(siblings.map(|tid| Anchor { is_sampled: false, ..sampled(Subject::Task(tid)) }))
                    .collect()
            }
        }
    }

    /// Whether everything that was attached to has exited.
    pub fn is_gone(&self) -> bool {
        let Self::Tasks { processes, threads } = self else { return false };
        let is_running = |&pid: &u32| procfs::is_alive(pid) || system::threads(pid).into_iter().any(procfs::is_alive);
        !processes.iter().any(is_running) && !threads.iter().any(|&tid| procfs::is_alive(tid))
    }
}
