//! Counts each region's events exactly: a thread sleeps at each of its marks while its own counters are read.

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::meter::{Meter, Snapshot, Subtotal, difference};
use crate::counter::{Error, Place, Start};
use crate::event::Event;
use crate::marks::{Awaited, Mark, NestId, Nests, Reader, Step, ThreadRegions};
use crate::profile::regions::NONE_MARKED;
use crate::{host, threads};

/// A mark adds a few microseconds to its thread's time, which shows if they come more often than this.
const SHORTEST_BETWEEN_MARKS_NS: u64 = 100_000;
/// The counters of threads that have ended are closed whenever this many more are open than after the last time.
const THREADS_PER_SWEEP: usize = 32;

/// What happened inside a region.
#[derive(Clone, Default)]
pub struct RegionCounts {
    pub entries: u64,
    /// One for each event. Empty until the first reading.
    pub counts: Snapshot,
    /// How many readings went into them.
    readings: u64,
}

/// By name, in the order of their first entries.
pub type ByRegion = IndexMap<String, RegionCounts>;

impl RegionCounts {
    fn add(&mut self, counts: &Snapshot, readings: u64) {
        self.readings += readings;
        if self.counts.is_empty() {
            return self.counts.clone_from(counts);
        }
        for (sum, more) in self.counts.iter_mut().zip(counts) {
            match (sum.as_mut(), more) {
                (Ok(sum), Ok(more)) => sum.reading.add(&more.reading),
                (Ok(_), Err(missing)) => *sum = Err(missing.clone()),
                (Err(_), _) => {}
            }
        }
    }
}

pub fn regions_since(later: &ByRegion, earlier: &ByRegion) -> ByRegion {
    let since = |(name, later): (&String, &RegionCounts)| {
        let between = |earlier: &RegionCounts| RegionCounts {
            entries: later.entries - earlier.entries,
            counts: difference(&later.counts, &earlier.counts),
            readings: later.readings - earlier.readings,
        };
        (name.clone(), earlier.get(name).map_or_else(|| later.clone(), between))
    };
    later.iter().map(since).collect()
}

struct Thread {
    identity: Identity,
    meter: Meter,
    last: Snapshot,
    regions: ThreadRegions,
}

#[derive(Default)]
struct Accounts {
    groups: Vec<Vec<Event>>,
    /// The positions of the events that count context switches.
    switches: Vec<usize>,
    is_attached: bool,
    /// If any, only these threads count.
    only: Vec<u32>,
    nests: Nests,
    threads: FxHashMap<u32, Thread>,
    next_sweep: usize,
    /// What was counted while each nest was a thread's innermost.
    own: FxHashMap<NestId, RegionCounts>,
    failure: Option<Error>,
}

/// Answers marks on a thread of its own, until it is finished or dropped.
pub struct RegionMeter(Arc<Mutex<(Reader, Accounts)>>);

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RegionMeter {
    /// For the programs that are started from now on, or else for the `running` processes, or `only` some threads of them.
    pub fn start(groups: &[Vec<Event>], running: Option<&[u32]>, only: Vec<u32>) -> Result<Self> {
        let reader = Reader::open(running, Awaited::All)?;
        let is_switches = |(_, event): &(usize, &Event)| event.generic_name().as_deref() == Some("context-switches");
        let switches = groups.iter().flatten().enumerate().filter(is_switches).map(|(index, _)| index).collect();
        let accounts = Accounts {
            groups: groups.to_vec(),
            switches,
            is_attached: reader.is_attached(),
            only,
            ..Accounts::default()
        };
        let (mut bell, shared) = (reader.bell(), Arc::new(Mutex::new((reader, accounts))));
        let meter = Self(shared.clone());
        threads::spawn("marks", move || {
            while bell.wait() {
                let (reader, accounts) = &mut *locked(&shared);
                reader.read(|mark| accounts.take(&mark));
                reader.release(u64::MAX);
            }
        })?;
        Ok(meter)
    }

    /// All so far, with the regions that are still open. A region includes those inside it.
    pub fn read(&self) -> ByRegion {
        let accounts = &mut locked(&self.0).1;
        accounts.sweep();
        for tid in accounts.threads.keys().copied().collect::<Vec<_>>() {
            accounts.charge(tid, false);
        }
        let mut regions: ByRegion =
            accounts.nests.names().into_iter().map(|name| (name.into(), RegionCounts::default())).collect();
        for (&nest, own) in &accounts.own {
            let region = accounts.nests.region(nest);
            regions[&region.innermost].entries += own.entries;
            region.names().for_each(|name| regions[name].add(&own.counts, own.readings));
        }
        regions
    }

    /// What the user should know about `regions`.
    pub fn notes(&self, regions: &ByRegion) -> Vec<String> {
        let (reader, accounts) = &*locked(&self.0);
        let is_short = |region: &RegionCounts| {
            let time = region.counts.iter().flatten().map(|count| count.reading.enabled_ns).max();
            region.readings > 10 && time.is_some_and(|time| time / region.readings < SHORTEST_BETWEEN_MARKS_NS)
        };
        let short: Vec<_> =
            regions.iter().filter(|(_, region)| is_short(region)).map(|(name, _)| name.as_str()).take(5).collect();
        let short = (!short.is_empty()).then(|| {
            format!(
                "in '{}', marks come less than 0.1 ms apart, and each adds some microseconds in the kernel, so times and cycles are too high; mark longer stretches",
                short.join("' and '")
            )
        });
        let failure =
            accounts.failure.as_ref().map(|error| format!("some threads are missing from the regions: {error}"));
        let none =
            (regions.is_empty() && failure.is_none()).then(|| format!("no thread entered a region; {NONE_MARKED}"));
        reader
            .notes()
            .into_iter()
            .chain(accounts.nests.notes())
            .chain([failure, none, short].into_iter().flatten())
            .collect()
    }
}

impl Drop for RegionMeter {
    fn drop(&mut self) {
        locked(&self.0).0.close();
    }
}

impl Accounts {
    fn take(&mut self, mark: &Mark<'_>) {
        if !self.only.is_empty() && !self.only.contains(&mark.tid) {
            return;
        }
        if mark.may_be_new && self.threads.get(&mark.tid).is_some_and(|known| known.identity != identity(mark.tid)) {
            self.end_thread(mark.tid);
        }
        self.charge(mark.tid, true);
        if self.threads.len() >= self.next_sweep {
            self.sweep();
        }
        let thread = match self.threads.entry(mark.tid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => match Thread::open(mark.tid, &self.groups, &self.switches, self.is_attached) {
                Ok(thread) => new.insert(thread),
                Err(Error::NoSuchTarget(_)) => return,
                Err(error) => return self.failure = Some(error),
            },
        };
        let step = self.nests.step(mark);
        self.nests.take(&mut thread.regions, step);
        if let Some(nest) = thread.regions.current().filter(|_| step != Step::End) {
            let own = self.own.entry(nest).or_default();
            own.entries += 1;
            own.add(&difference(&thread.last, &thread.last), 0);
        }
    }

    /// Adds what the thread has done since its last reading to the region that it is in.
    fn charge(&mut self, tid: u32, is_at_mark: bool) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let switches = if is_at_mark { &self.switches[..] } else { &[] };
        let now = match read_when_asleep(&thread.meter, switches) {
            Ok(now) => now,
            Err(error) => return self.failure = Some(error),
        };
        let mut counts = difference(&now, &thread.last);
        // The sleep at this mark is none of the program's.
        for &index in switches {
            counts[index].iter_mut().for_each(|count| count.reading.value = count.reading.value.saturating_sub(1));
        }
        if let Some(nest) = thread.regions.current() {
            self.own.entry(nest).or_default().add(&counts, is_at_mark.into());
        }
        thread.last = now;
    }

    fn end_thread(&mut self, tid: u32) {
        self.charge(tid, false);
        self.threads.remove(&tid).into_iter().for_each(|thread| self.nests.end_thread(&thread.regions));
    }

    fn sweep(&mut self) {
        let ended: Vec<_> = self.threads.keys().copied().filter(|&tid| !host::is_alive(tid)).collect();
        ended.into_iter().for_each(|tid| self.end_thread(tid));
        self.next_sweep = self.threads.len() + THREADS_PER_SWEEP.max(self.threads.len() / 4);
    }
}

impl Thread {
    fn open(tid: u32, groups: &[Vec<Event>], switches: &[usize], is_attached: bool) -> Result<Self, Error> {
        let mut meter = Meter::until_exec();
        meter.add(
            groups,
            &Subtotal { scope: String::new(), places: vec![Place::task(tid)], inherit: false },
            Start::Running,
        )?;
        if meter.labels().len() < groups.iter().flatten().count() {
            return Err(Error::NoSuchTarget(format!("thread {tid}")));
        }
        let is_forked = host::process_of(tid) == Some(tid) && host::stat(tid).is_some_and(|stat| stat.is_copy);
        let regions = if is_attached || is_forked { ThreadRegions::joined_late() } else { ThreadRegions::default() };
        Ok(Self { last: read_when_asleep(&meter, switches)?, meter, regions, identity: identity(tid) })
    }
}

/// When a thread began, where its process's stack does, and its program. One of them changes with a new thread or an exec.
type Identity = (Option<(u64, u64)>, Option<PathBuf>);

fn identity(tid: u32) -> Identity {
    (
        host::stat(tid).map(|stat| (stat.started_ns, stat.stack_top)),
        std::fs::read_link(host::task_path(tid, "exe")).ok(),
    )
}

/// A thread that has made its mark may not have left its CPU yet. Once it has, its counters' time stands still, and its
/// mark has cost exactly one context switch.
fn read_when_asleep(meter: &Meter, switches: &[usize]) -> Result<Snapshot, Error> {
    const MOST_TRIES: usize = 10_000;
    if let Some(&index) = switches.first() {
        let mut last = meter.read_one(index)?;
        for _ in 0..MOST_TRIES {
            if std::mem::replace(&mut last, meter.read_one(index)?) == last {
                break;
            }
        }
    }
    meter.read()
}
