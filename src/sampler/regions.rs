//! Puts each sample into the regions that its thread was in, by the times of the thread's marks.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use anyhow::Result;
use nix::sys::eventfd::{EfdFlags, EventFd};
use rustc_hash::{FxHashMap, FxHashSet};

use super::stream::{Body, Record, now};
use super::target::Scope;
use crate::marks::{Awaited, Nests, Reader, Step, ThreadRegions};
use crate::profile::regions;
use crate::threads;

/// A mark can be made while the log is being read, but not this long after that began.
const CLOCK_SLACK_NS: u64 = 1_000_000_000;
/// Stopping at a region's marks takes some tens of microseconds, which matters if they come more often than this.
const SHORTEST_SWITCHED_NS: u64 = 2_000_000;
/// Writing one takes about 50 ns, so more than this many a second are a twentieth of a thread's time.
const MANY_MARKS_A_SECOND: u64 = 1_000_000;

#[derive(Default)]
struct Thread {
    regions: ThreadRegions,
    /// The marks that are later than the last record, with their times.
    ahead: VecDeque<(u64, Step)>,
}

pub struct Regions {
    reader: Reader,
    /// Readable when the log's bell has rung.
    rung: Arc<EventFd>,
    nests: Nests,
    threads: FxHashMap<u32, Thread>,
    /// The threads that have marks ahead.
    behind: FxHashSet<u32>,
    /// The regions that turn sampling on, and the threads that are in one.
    wanted: Vec<String>,
    inside: FxHashSet<u32>,
    /// How often a thread has entered one.
    entries: u64,
    marks: u64,
    started: u64,
    followed_until: u64,
    has_other_clock: bool,
}

impl Regions {
    pub fn open(scope: &Scope, wanted: &[String]) -> Result<Self> {
        let reader = Reader::open(scope.running_processes().as_deref(), Awaited::Of(wanted))?;
        let rung = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
        let (mut bell, relay) = (reader.bell(), rung.clone());
        threads::spawn("marks", move || while bell.wait() && relay.write(1).is_ok() {})?;
        let (nests, threads, behind, inside, entries, marks, followed_until, has_other_clock) = Default::default();
        let (wanted, started) = (wanted.to_vec(), now());
        Ok(Self {
            reader,
            rung,
            nests,
            threads,
            behind,
            wanted,
            inside,
            entries,
            marks,
            started,
            followed_until,
            has_other_clock,
        })
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.rung.as_fd()
    }

    /// Call this when the descriptor is readable.
    pub(super) fn answer_bell(&mut self) {
        let _ = self.rung.read();
        self.read();
    }

    fn read(&mut self) {
        let (time, is_attached) = (now(), self.reader.is_attached());
        self.reader.read(|mark| {
            let is_plausible =
                (self.started.saturating_sub(CLOCK_SLACK_NS)..time + CLOCK_SLACK_NS).contains(&mark.time);
            self.has_other_clock |= !is_plausible && now() < time + CLOCK_SLACK_NS;
            let regions = if is_attached { ThreadRegions::joined_late } else { ThreadRegions::default };
            let thread =
                self.threads.entry(mark.tid).or_insert_with(|| Thread { regions: regions(), ahead: VecDeque::new() });
            self.marks += 1;
            if thread.ahead.is_empty() {
                self.behind.insert(mark.tid);
            }
            thread.ahead.push_back((if is_plausible { mark.time } else { time }, self.nests.step(&mark)));
        });
    }

    /// `records` are all those up to `moment`, in order.
    pub(super) fn follow(&mut self, records: &mut [Record], moment: u64) {
        self.read();
        self.followed_until = moment;
        if self.threads.is_empty() {
            return;
        }
        for Record { time, body } in records {
            match body {
                Body::Sample(sample) => {
                    let nest = self.advance(sample.task.tid, *time).and_then(ThreadRegions::current);
                    // With times that can't be compared, a region would be a guess.
                    sample.region = nest.filter(|_| !self.has_other_clock).map(|nest| self.nests.region(nest).clone());
                }
                Body::Fork { child, parent } if child.pid != parent.pid => {
                    if let Some(regions) = self.advance(parent.tid, *time).map(ThreadRegions::forked) {
                        self.threads.entry(child.tid).or_default().regions = regions;
                    }
                }
                Body::Exec { task, .. } | Body::Exit(task) => self.end_thread(task.tid, *time),
                _ => {}
            }
        }
        for tid in std::mem::take(&mut self.behind) {
            self.advance(tid, moment);
            self.behind.extend(self.threads.get(&tid).filter(|thread| !thread.ahead.is_empty()).map(|_| tid));
        }
    }

    /// The thread's regions at this time, if it has ever made a mark.
    fn advance(&mut self, tid: u32, time: u64) -> Option<&ThreadRegions> {
        let thread = self.threads.get_mut(&tid)?;
        while let Some((_, step)) = thread.ahead.pop_front_if(|(made, _)| *made <= time) {
            self.nests.take(&mut thread.regions, step);
            if self.wanted.is_empty() {
                continue;
            }
            let mut names = thread.regions.current().into_iter().flat_map(|nest| self.nests.region(nest).names());
            if names.any(|name| self.wanted.iter().any(|wanted| wanted == name)) {
                self.entries += u64::from(self.inside.insert(tid));
            } else {
                self.inside.remove(&tid);
            }
        }
        Some(&thread.regions)
    }

    fn end_thread(&mut self, tid: u32, time: u64) {
        self.advance(tid, time);
        self.inside.remove(&tid);
        let Some(Thread { regions, ahead }) = self.threads.remove(&tid) else { return };
        self.nests.end_thread(&regions);
        // These are of the next program, or of the next thread with this id.
        if !ahead.is_empty() {
            self.threads.insert(tid, Thread { regions: ThreadRegions::default(), ahead });
        }
    }

    /// Whether a thread sleeps at a mark, until sampling has been turned on or off.
    pub(super) fn is_awaited(&self) -> bool {
        self.reader.is_awaited()
    }

    /// Whether any thread is in a region that turns sampling on.
    pub(super) fn wants_sampling(&self) -> bool {
        !self.inside.is_empty()
    }

    /// Call this once sampling is as [`Self::wants_sampling`] says.
    pub(super) fn release(&mut self) {
        self.reader.release(self.followed_until);
    }

    pub(super) fn close(&mut self) {
        self.reader.close();
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let names = self.nests.names();
        let missed = self.wanted.iter().filter(|wanted| !names.contains(wanted.as_str())).map(|wanted| {
            format!(
                "no thread entered a region '{wanted}'; {}",
                regions::advice(wanted, &Vec::from_iter(names.iter().copied()))
            )
        });
        let frequent = (self.entries > 100 && (now() - self.started) / self.entries < SHORTEST_SWITCHED_NS).then(|| {
            format!(
                "sampling was turned on {} times, and the program waited for each; record without --region, and give that to `report`",
                self.entries
            )
        });
        let rate = (self.marks as f64 * 1e9 / (now() - self.started) as f64) as u64;
        let many = (rate > MANY_MARKS_A_SECOND).then(|| {
            format!("the program made {} million marks a second, which slows it, and their cost is in the profile; mark longer stretches", rate / 1_000_000)
        });
        let clock = self.has_other_clock.then(|| "regions are left out, since the program's clock isn't pmcprof's; run it without faketime or a time namespace".into());
        self.reader
            .notes()
            .into_iter()
            .chain(self.nests.notes())
            .chain(missed)
            .chain(frequent)
            .chain(many)
            .chain(clock)
            .collect()
    }
}
