//! The counters of one run. An event that can't be counted gets a reason, and the others still count.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, LazyLock};

use crate::counter::group::{self, Options};
use crate::counter::{Count, Counter, Descriptor, Error, Place, Request, Start};
use crate::event::{Encoding, Event, Levels};

/// Why an event has no count. Such an event is never shown as 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingKind {
    Unsupported,
    Forbidden,
    Unscheduled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub kind: MissingKind,
    pub reason: String,
}

impl Missing {
    /// Converts an error that concerns one event or group. Any other error is returned as it is.
    pub fn from_error(error: Error) -> Result<Self, Error> {
        match error {
            Error::NotSupported { reason, .. } => Ok(Self { kind: MissingKind::Unsupported, reason }),
            Error::NotPermitted { reason, .. } => Ok(Self { kind: MissingKind::Forbidden, reason }),
            Error::GroupTooLarge { .. } => Ok(Self { kind: MissingKind::Unscheduled, reason: error.to_string() }),
            other => Err(other),
        }
    }

    /// Checks that the event can be counted, by opening it and closing it again.
    pub fn try_open(event: &Event, place: Place) -> Result<(), Self> {
        let opened = group::open(std::slice::from_ref(event), &[place], Options::default())
            .and_then(|mut counters| counters.remove(0));
        let unexpected = |error: Error| Self { kind: MissingKind::Unsupported, reason: error.to_string() };
        opened.map(drop).map_err(|error| Self::from_error(error).unwrap_or_else(unexpected))
    }

    pub fn status(&self) -> &'static str {
        match self.kind {
            MissingKind::Unsupported => "not-supported",
            MissingKind::Forbidden => "not-permitted",
            MissingKind::Unscheduled => "not-scheduled",
        }
    }
}

/// Places whose counts are added up under one name.
pub struct Subtotal {
    pub scope: String,
    pub places: Vec<Place>,
    pub inherit: bool,
}

/// A counter's scope, and the index of its event among all events.
pub type Label = (String, usize);

/// For an event that only some types of core have: a dummy on each of their CPUs, which says how long the task ran there.
/// Without that, time on the other cores would look like time spent waiting for a counter.
type RunTimes = Vec<Arc<Descriptor>>;

impl Subtotal {
    /// `opened` has the dummies of earlier events, by their CPU.
    fn run_times(&self, event: &Event, start: Start, opened: &mut BTreeMap<u32, RunTimes>) -> io::Result<RunTimes> {
        let is_partial = !event.core_types().is_empty();
        let pmus = event.encodings.iter().filter_map(|encoding| encoding.pmu.as_ref()).filter(|_| is_partial);
        let dummy = Request { inherit: self.inherit, start, ..Request::new(Encoding::DUMMY, Levels::USER) };
        let mut dummies = Vec::new();
        for &cpu in pmus.flat_map(|pmu| &pmu.cpus) {
            let on_cpu = opened.entry(cpu).or_default();
            for place in self.places.iter().filter(|place| place.cpu.is_none()).skip(on_cpu.len()) {
                match dummy.open(&Place { cpu: Some(cpu), ..place.clone() }, None) {
                    // The CPU is offline, or the thread has just exited.
                    Err(error) if matches!(error.raw_os_error(), Some(libc::ENODEV | libc::ESRCH)) => {}
                    dummy => on_cpu.push(dummy?.into()),
                }
            }
            dummies.extend_from_slice(on_cpu);
        }
        Ok(dummies)
    }
}

fn read((counter, run_times): &(Counter, RunTimes)) -> Result<Count, Error> {
    let mut count = counter.read()?;
    if !run_times.is_empty() {
        count.reading.enabled_ns = run_times.iter().map(|dummy| Ok(dummy.read()?.running_ns)).sum::<io::Result<_>>()?;
    }
    Ok(count)
}

/// For each event in each scope where it applies: a counter, or the reason why there is none.
#[derive(Default)]
pub struct Meter {
    counters: Vec<Result<(Counter, RunTimes), Missing>>,
    labels: Vec<Label>,
    ends_at_exec: bool,
}

/// A reading of all counters, in the order of [`Meter::labels`].
pub type Snapshot = Vec<Result<Count, Missing>>;

impl Meter {
    /// Its counters stop when their thread calls exec, if the kernel can do that.
    pub fn until_exec() -> Self {
        static CAN: LazyLock<bool> = LazyLock::new(|| {
            Request { ends_at_exec: true, ..Request::new(Encoding::DUMMY, Levels::USER) }
                .open(&Place::THIS_THREAD, None)
                .is_ok()
        });
        Self { ends_at_exec: *CAN, ..Self::default() }
    }

    pub fn add(&mut self, groups: &[Vec<Event>], subtotal: &Subtotal, start: Start) -> Result<(), Error> {
        let (mut next_event, mut dummies) = (0, BTreeMap::new());
        for events in groups {
            let members = match group::open(
                events,
                &subtotal.places,
                Options { inherit: subtotal.inherit, start, ends_at_exec: self.ends_at_exec, ..Options::default() },
            ) {
                Ok(members) => members.into_iter().map(|member| member.map_err(Missing::from_error)).collect(),
                Err(error) => {
                    let missing = Missing::from_error(error)?;
                    events.iter().map(|_| Err(Ok(missing.clone()))).collect::<Vec<_>>()
                }
            };
            for (event, member) in (next_event..).zip(members) {
                self.counters.push(match member {
                    Ok(counter) => {
                        let run_times = subtotal.run_times(counter.event(), start, &mut dummies)?;
                        Ok((counter, run_times))
                    }
                    // The event is limited to other CPUs, or the thread has just exited.
                    Err(Err(Error::NoSuchTarget(_))) => continue,
                    Err(missing) => Err(missing?),
                });
                self.labels.push((subtotal.scope.clone(), event));
            }
            next_event += events.len();
        }
        Ok(())
    }

    pub fn append(&mut self, other: Self) {
        self.counters.extend(other.counters);
        self.labels.extend(other.labels);
    }

    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// If no counter opened at all, the first one that was refused for lack of privilege.
    pub fn total_denial(&self) -> Option<&Missing> {
        let denied = self
            .counters
            .iter()
            .filter_map(|counter| counter.as_ref().err())
            .find(|missing| missing.kind == MissingKind::Forbidden);
        denied.filter(|_| self.counters.iter().all(Result::is_err))
    }

    pub fn read(&self) -> Result<Snapshot, Error> {
        (0..self.counters.len()).map(|index| self.read_one(index)).collect()
    }

    pub fn read_one(&self, index: usize) -> Result<Result<Count, Missing>, Error> {
        self.counters[index].as_ref().map_or_else(|missing| Ok(Err(missing.clone())), |counter| read(counter).map(Ok))
    }
}

pub fn difference(later: &Snapshot, earlier: &Snapshot) -> Snapshot {
    let between = |(later, earlier): (&Result<Count, Missing>, &Result<Count, Missing>)| {
        Ok(later.clone()?.since(&earlier.clone()?))
    };
    later.iter().zip(earlier).map(between).collect()
}
