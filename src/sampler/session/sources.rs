//! Turns the rings, the tracer and the watcher on and off together, and merges what they deliver.

use std::time::Duration;

use super::Session;
use crate::host;
use crate::sampler::cycles::CycleCounters;
use crate::sampler::observer::{Backlog, Observer};
use crate::sampler::ring::Rings;
use crate::sampler::stream::{Body, Record, Task, Totals, Way, now};
use crate::sampler::target::Scope;
use crate::sampler::trace::{CallCounter, Pacing, Tracer};
use crate::sampler::wall::Watcher;

impl<O: Observer> Session<'_, O> {
    pub(super) fn set_sampling(&mut self, is_sampling: bool) {
        self.cpu_time.look(&self.plan.watch.scope, self.processes.alive(), is_sampling);
        let (tasks, since) = (self.watcher.as_ref().filter(|_| is_sampling).map(|_| self.sampled_tasks()), now());
        if let Some(rings) = &self.rings {
            rings.set_sampling(is_sampling);
        }
        if let Some(watcher) = &mut self.watcher {
            self.order.extend(tasks.map(|tasks| watcher.start(since, tasks)).unwrap_or_else(|| watcher.stop()));
            self.until_next_look = Duration::ZERO;
        }
        if let Some(cycles) = &self.cycles {
            cycles.set_counting(is_sampling);
        }
        if let Some(tracer) = &mut self.tracer {
            tracer.set_sampling(is_sampling);
            self.until_next_look = Duration::ZERO;
        }
    }

    pub(super) fn rotate(&mut self, is_sampling: bool) {
        // The waits that go on are ended in this profile, and sampled anew for the next.
        let restarts = is_sampling && self.plan.is_wall();
        if restarts {
            self.set_sampling(false);
        }
        self.push_totals();
        self.order.push(Record { time: now(), body: Body::Rotate });
        if restarts {
            self.set_sampling(true);
        }
    }

    fn sampled_tasks(&self) -> Vec<Task> {
        match &self.plan.watch.scope {
            scope @ Scope::Tasks { threads, .. } if !threads.is_empty() => {
                let task = |(tid, _)| Some(Task { pid: host::process_of(tid)?, tid });
                scope.sampled_threads().into_iter().filter_map(task).collect()
            }
            _ => self
                .processes
                .alive()
                .flat_map(|pid| host::threads(pid).into_iter().map(move |tid| Task { pid, tid }))
                .collect(),
        }
    }

    pub(super) fn push_totals(&mut self) {
        let mut totals: Vec<_> = match (&self.tracer, &self.rings) {
            (Some(tracer), _) if !self.plan.uses_rings() => {
                let via = if self.plan.pacing == Some(Pacing::Signal) { Way::Signal } else { Way::Timer };
                tracer.counts().into_iter().map(|count| Totals { count, via: vec![via], ..Totals::default() }).collect()
            }
            (tracer, rings) => {
                let has_handed_over = tracer.as_ref().is_some_and(Tracer::has_handed_over);
                let via: Vec<_> = [Way::Ring].into_iter().chain(has_handed_over.then_some(Way::Signal)).collect();
                rings.iter().flat_map(Rings::totals).map(|totals| Totals { via: via.clone(), ..totals }).collect()
            }
        };
        if let Some((cycles, overall)) = self.cycles.as_mut().map(CycleCounters::take) {
            self.order.push(Record { time: now(), body: Body::Cycles(cycles) });
            totals.push(Totals { via: totals.first().map_or(Vec::new(), |clock| clock.via.clone()), ..overall });
        }
        totals.extend(self.tracer.iter().filter_map(Tracer::calls).flat_map(CallCounter::totals));
        self.order.push(Record { time: now(), body: Body::Totals(totals) });
    }

    /// Takes in what the rings and the tracer have.
    pub(super) fn gather(&mut self) {
        let backlog = self.observer.backlog();
        let traced =
            self.tracer.as_mut().map(|tracer| tracer.take_records(backlog >= Backlog::Large)).unwrap_or_default();
        let drain =
            |rings: &mut Rings| rings.drain(backlog < Backlog::Full, &self.corrections.lasting_handovers(&traced));
        let mut records = self.rings.as_mut().map(drain).unwrap_or_default();
        records.extend(traced);
        if let Some(watcher) = &mut self.watcher {
            watcher.observe(&mut records);
        }
        self.order.extend(records);
    }

    /// Passes on all records up to `moment`.
    pub(super) fn deliver(&mut self, moment: u64) {
        self.gather();
        self.order.extend(self.watcher.as_mut().map(Watcher::conclude).unwrap_or_default());
        let mut records = self.corrections.apply(self.order.release_until(moment));
        if let Some(regions) = &mut self.regions {
            regions.follow(&mut records, moment);
        }
        self.batching.note_batch(&records);
        if !records.is_empty() {
            self.observer.records(self.processes.follow(records));
        }
        // Exact events skip no sample, so the traced threads wait for the unwinder.
        while self.observer.backlog() == Backlog::Full && self.tracer.as_ref().is_some_and(Tracer::has_exact_counters) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
