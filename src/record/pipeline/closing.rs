//! How the pipeline hands chunks to the sink, ends a profile, and begins another.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use super::{FLUSH_INTERVAL, Pipeline};
use crate::profile::{self, Builder, End, Note, NoteKind, Run, Via};
use crate::record::feed::Conclusion;
use crate::record::naming::Naming;
use crate::record::{Sink, release_free_memory};
use crate::sampler::stream::{self, Hint, Way};

/// A live profile starts over at this many entries, some tens of megabytes.
const LARGEST_LIVE_PROFILE: usize = 1_000_000;

impl<S: Sink> Pipeline<S> {
    pub(super) fn set_totals(&mut self, totals: Vec<stream::Totals>) {
        let stored = |stream::Totals { via, count, lost, throttled, enabled_ns, running_ns, instructions }| {
            let via = via.into_iter().map(stored_way).collect();
            profile::Totals { count, lost, throttled, enabled_ns, running_ns, instructions, via }
        };
        let [earlier, latest] = &mut self.totals;
        *latest = totals.into_iter().map(stored).collect();
        earlier.resize(latest.len(), profile::Totals::default());
        let mut own: Vec<_> = latest.iter().zip(earlier).map(|(latest, earlier)| latest.since(earlier)).collect();
        // The counter has only the time on a CPU.
        if let Some((ledger, clock)) = self.ledger.as_ref().filter(|_| self.has_switches).zip(own.first_mut()) {
            clock.count = ledger.total;
        }
        self.builder.set_totals(own);
    }

    pub(super) fn end_run(&mut self, run: Run) {
        self.account(|ledger, time| {
            ledger.set_sampling(false, time);
            ledger.total = 0;
        });
        // A part of a run can't be compared by its elapsed time.
        self.builder.end_run(if self.has_rotated { Run { elapsed_ns: Some(0), ..run } } else { run });
    }

    pub(super) fn rotate(&mut self) {
        self.has_rotated = true;
        self.end_run(Run::default());
        self.close(End::default(), Vec::new());
        let age = Duration::from_nanos(stream::now().saturating_sub(self.time));
        self.header.started_unix_ns =
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_nanos() as u64;
        (self.started, self.totals[0]) = (self.time, self.totals[1].clone());
        self.images.naming.begin_profile();
        self.start_over();
        self.flush();
        release_free_memory();
    }

    pub(super) fn bound_live_memory(&mut self) {
        if S::MAY_START_OVER
            && self.builder.size() > LARGEST_LIVE_PROFILE
            && let Ok(naming) = Naming::start()
        {
            self.images.naming = naming;
            self.start_over();
            if self.ledger.is_some() {
                self.hints.send(Hint::SampleWaitsAgain);
            }
        }
    }

    /// Forgets every id, for a new profile of the same processes.
    fn start_over(&mut self) {
        self.images.start_over();
        self.processes.forget_entries();
        self.builder = Builder::new(self.header.clone());
        (self.wait_namer, self.unseen, self.counting_cost) = Default::default();
        self.ledger.iter_mut().for_each(|ledger| ledger.forget_places());
    }

    pub(super) fn finish(&mut self, Conclusion { end, notes }: Conclusion) {
        self.close(end, notes);
        self.is_finished = true;
    }

    fn close(&mut self, mut end: End, notes: Vec<Note>) {
        loop {
            self.gauges.addresses_to_name.store(self.images.naming.backlog(), Relaxed);
            self.images.naming.collect(FLUSH_INTERVAL, &mut self.builder);
            if self.images.naming.backlog() == 0 {
                break;
            }
            self.flush();
        }
        if self.has_rotated {
            // The other figures are of the whole recording.
            end = End {
                elapsed_ns: self.time.saturating_sub(self.started),
                exit_code: end.exit_code,
                signal: end.signal,
                ..End::default()
            };
        }
        let counting_cost = self.counting_cost.note(&self.header);
        counting_cost.into_iter().chain(notes).chain(self.unseen.notes()).for_each(|note| self.builder.note(note));
        self.builder.end(end);
        self.flush();
    }

    pub(super) fn flush(&mut self) {
        self.last_flush = Instant::now();
        self.images.naming.collect(Duration::ZERO, &mut self.builder);
        self.images.jits.name_waiting(&mut self.builder);
        self.images.jits.forget_instructions();
        self.images.take_warnings().for_each(|warning| self.builder.note(Note::new(NoteKind::Symbols, warning)));
        for chunk in self.builder.take_chunks() {
            // The sink keeps its own errors from here on.
            let _ = self.sink.take(chunk);
        }
    }
}

fn stored_way(way: Way) -> Via {
    match way {
        Way::Ring => Via::Mmap,
        Way::Signal => Via::Signal,
        Way::Timer => Via::Timer,
    }
}
