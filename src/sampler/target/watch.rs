//! Whom a recording watches, and on which CPUs.

use std::fs::File;
use std::sync::Arc;

use super::processes::Census;
use crate::counter::Subject;
use crate::host;

#[derive(Clone, Debug, Default)]
pub enum Scope {
    /// The launched program and its descendants.
    #[default]
    Launched,
    /// Processes with their future threads and children, and single threads.
    Tasks {
        processes: Vec<u32>,
        threads: Vec<u32>,
        /// How many of `processes` the user named. The rest are their descendants, whose end isn't waited for.
        named: usize,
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
pub struct Anchor {
    pub subject: Subject,
    pub inherit: bool,
    /// A sampled thread's siblings are watched only for the code that they map.
    pub is_sampled: bool,
}

impl Scope {
    pub fn is_launched(&self) -> bool {
        matches!(self, Self::Launched)
    }

    pub fn is_whole_cpus(&self) -> bool {
        matches!(self, Self::Cgroups(_) | Self::Everything)
    }

    /// The processes that were attached to, if any.
    pub fn running_processes(&self) -> Option<Vec<u32>> {
        let Self::Tasks { processes, threads, .. } = self else { return None };
        let mut pids = [processes.clone(), threads.iter().filter_map(|&tid| host::process_of(tid)).collect()].concat();
        pids.dedup();
        Some(pids)
    }

    /// As of now: a running process may gain threads.
    pub fn anchors(&self, launched: Option<u32>) -> Vec<Anchor> {
        let sampled = |subject| Anchor { subject, inherit: true, is_sampled: true };
        match self {
            Self::Launched => launched.map(|pid| sampled(Subject::Task(pid))).into_iter().collect(),
            Self::Cgroups(directories) => directories.iter().cloned().map(Subject::Cgroup).map(sampled).collect(),
            Self::Everything => vec![sampled(Subject::Everything)],
            Self::Tasks { processes, threads, .. } => {
                // The newest thread is the likeliest to start another before it has counters to pass on.
                let newest_first = processes.iter().flat_map(|&pid| host::threads(pid).into_iter().rev());
                let whole = newest_first.map(|tid| sampled(Subject::Task(tid)));
                let single = threads.iter().map(|&tid| Anchor { inherit: false, ..sampled(Subject::Task(tid)) });
                let siblings = threads.iter().filter_map(|&tid| host::process_of(tid)).flat_map(host::threads);
                whole
                    .chain(single)
                    .chain(siblings.map(|tid| Anchor { is_sampled: false, ..sampled(Subject::Task(tid)) }))
                    .collect()
            }
        }
    }

    /// The running threads to sample, each with whether its descendants are sampled too.
    pub fn sampled_threads(&self) -> Vec<(u32, bool)> {
        let thread = |anchor: Anchor| match anchor.subject {
            Subject::Task(tid) if anchor.is_sampled => Some((tid, anchor.inherit)),
            _ => None,
        };
        self.anchors(None).into_iter().filter_map(thread).collect()
    }

    /// What there is before any fork.
    pub fn census(&self) -> Census {
        match self {
            Self::Launched => Census { threads: 1, processes: 1 },
            Self::Tasks { processes, .. } => {
                Census { threads: self.sampled_threads().len() as u64, processes: processes.len() as u64 }
            }
            Self::Cgroups(_) | Self::Everything => Census::default(),
        }
    }

    /// Whether everything that was attached to has exited.
    pub fn is_gone(&self) -> bool {
        let Self::Tasks { processes, threads, named } = self else { return false };
        let is_running = |&pid: &u32| host::is_alive(pid) || host::threads(pid).into_iter().any(host::is_alive);
        !processes[..*named].iter().any(is_running) && !threads.iter().any(|&tid| host::is_alive(tid))
    }
}
