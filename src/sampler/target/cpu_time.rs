//! The user and system time of running processes, which no `wait` will report.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::watch::Scope;
use crate::host;

#[derive(Default)]
pub struct CpuTime {
    /// The sum at the last look, if that was while sampling was on.
    last: Option<(Duration, Duration)>,
    pub user: Duration,
    pub system: Duration,
}

impl CpuTime {
    /// Adds the time since the last look. `descendants` are the processes that have been forked since the attach.
    ///
    /// A child's time moves to its parent when it is waited for, so the sum over a family only grows. It falls if a
    /// process leaves in another way, and that interval is then missed.
    pub fn look(&mut self, scope: &Scope, descendants: impl Iterator<Item = u32>, is_sampling: bool) {
        let Scope::Tasks { processes, threads, .. } = scope else { return };
        let descendants = descendants.filter(|_| threads.is_empty());
        let processes: FxHashSet<_> = processes.iter().copied().chain(descendants).collect();
        let times = processes.into_iter().filter_map(host::process_cpu_time);
        let times = times.chain(threads.iter().filter_map(|&tid| Some(host::stat(tid)?.cpu_time)));
        let now =
            times.fold(Default::default(), |sum: (Duration, Duration), (user, system)| (sum.0 + user, sum.1 + system));
        if let Some((user, system)) = std::mem::replace(&mut self.last, is_sampling.then_some(now)) {
            self.user += now.0.saturating_sub(user);
            self.system += now.1.saturating_sub(system);
        }
    }
}
