//! Counters that may fail one by one.

use crate::counter::group::{self, Options};
use crate::counter::{Count, Counter, Error, Place, Start};
use crate::event::Event;

/// Why an event has no count. None of these is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    Unsupported,
    Forbidden,
    Unscheduled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub absence: Absence,
    pub reason: String,
}

impl Missing {
    /// Gives back an error that concerns more than one event.
    pub fn from_error(error: Error) -> Result<Self, Error> {
        match error {
            Error::NotSupported { reason, .. } => Ok(Self { absence: Absence::Unsupported, reason }),
            Error::NotPermitted { reason, .. } => Ok(Self { absence: Absence::Forbidden, reason }),
            Error::GroupTooLarge { .. } => Ok(Self { absence: Absence::Unscheduled, reason: error.to_string() }),
            other => Err(other),
        }
    }

    /// Opens the event, to see whether it would.
    pub fn try_open(event: &Event, place: Place) -> Result<(), Self> {
        let opened = group::open(std::slice::from_ref(event), &[place], Options::default())
            .and_then(|mut counters| counters.remove(0));
        let unexpected = |error: Error| Self { absence: Absence::Unsupported, reason: error.to_string() };
        opened.map(drop).map_err(|error| Self::from_error(error).unwrap_or_else(unexpected))
    }

    pub fn status(&self) -> &'static str {
        match self.absence {
            Absence::Unsupported => "not-supported",
            Absence::Forbidden => "not-permitted",
            Absence::Unscheduled => "not-scheduled",
        }
    }
}

/// Places whose counts are added up under one name.
pub struct Subtotal {
    pub scope: String,
    pub places: Vec<Place>,
    pub inherit: bool,
}

/// Which event of which scope an entry is.
pub type Label = (String, usize);

/// A counter, or the reason why not, for each event in each scope where it applies.
#[derive(Default)]
pub struct Meter(Vec<Result<Counter, Missing>>, Vec<Label>);

/// In the order of the meter's labels.
pub type Snapshot = Vec<Result<Count, Missing>>;

impl Meter {
    pub fn add(&mut self, groups: &[Vec<Event>], subtotal: &Subtotal, start: Start) -> Result<(), Error> {
        let mut next_event = 0;
        for events in groups {
            let members = match group::open(
                events,
                &subtotal.places,
                Options { inherit: subtotal.inherit, start, ..Options::default() },
            ) {
                Ok(members) => members.into_iter().map(|member| member.map_err(Missing::from_error)).collect(),
                Err(error) => {
                    let missing = Missing::from_error(error)?;
                    events.iter().map(|_| Err(Ok(missing.clone()))).collect::<Vec<_>>()
                }
            };
            for (event, member) in (next_event..).zip(members) {
                self.0.push(match member {
                    Ok(counter) => Ok(counter),
                    // It is limited to other CPUs, or the thread has just exited.
                    Err(Err(Error::NoSuchTarget(_))) => continue,
                    Err(missing) => Err(missing?),
                });
                self.1.push((subtotal.scope.clone(), event));
            }
            next_event += events.len();
        }
        Ok(())
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
        self.1.extend(other.1);
    }

    pub fn labels(&self) -> &[Label] {
        &self.1
    }

    /// The first reason why nothing at all can be counted, if that is so.
    pub fn total_denial(&self) -> Option<&Missing> {
        let denied = self
            .0
            .iter()
            .filter_map(|counter| counter.as_ref().err())
            .find(|missing| missing.absence == Absence::Forbidden);
        denied.filter(|_| self.0.iter().all(Result::is_err))
    }

    pub fn read(&self) -> Result<Snapshot, Error> {
        self.0
            .iter()
            .map(|counter| {
                counter.as_ref().map_or_else(|missing| Ok(Err(missing.clone())), |counter| counter.read().map(Ok))
            })
            .collect()
    }
}

pub fn difference(later: &Snapshot, earlier: &Snapshot) -> Snapshot {
    let between = |(later, earlier): (&Result<Count, Missing>, &Result<Count, Missing>)| {
        Ok(later.clone()?.since(&earlier.clone()?))
    };
    later.iter().zip(earlier).map(between).collect()
}
