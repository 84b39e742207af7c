//! Opens a group of events at any number of places.
//!
//! A dummy counter leads each group. It starts and stops the members at one instant, and leaves
//! every real counter free to be stopped alone. Only Intel's top-down metrics need a real leader, `slots`.

use std::sync::Arc;

use super::single::Part;
use super::{
    Counter, Descriptor, Error, Pace, Place, Request, Sampling, Start, arch, at_permitted_levels, hybrid, sample_field,
};
use crate::event::{Encoding, Event, Levels, PmuScope};
use crate::host;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub inherit: bool,
    pub start: Start,
    pub ends_at_exec: bool,
    /// Whether `:period=N` takes effect.
    pub overflows: bool,
    /// The calling thread will read its own counters, so ask to do that without system calls.
    pub is_own_thread: bool,
}

impl Options {
    /// Whether a dummy leader can read all its members at once. Only the library reads that often.
    pub(super) fn has_group_reads(self) -> bool {
        self.overflows && !self.inherit
    }
}

struct Member {
    event: Event,
    levels: Option<Levels>,
    parts: Vec<Part>,
    failure: Option<Error>,
}

/// What goes into one of the kernel's groups: each member's position, and the position of its encoding.
type Seats = Vec<(usize, usize)>;

/// One result for each event. A group that is too large, or that spans two PMUs, fails as a whole.
pub fn open(events: &[Event], places: &[Place], options: Options) -> Result<Vec<Result<Counter, Error>>, Error> {
    let events = hybrid::narrowed_together(events)?;
    let kernel_groups = by_pmu(&events);
    let member = |event| Member { event, levels: None, parts: Vec::new(), failure: None };
    let mut group = Opening { members: events.into_iter().map(member).collect(), leaders: Vec::new(), places, options };
    for place in 0..places.len() {
        kernel_groups.iter().try_for_each(|seats| group.open_at(place, seats))?;
    }
    let Opening { members, leaders, .. } = group;
    if options.start == Start::Stopped && !leaders.is_empty() {
        members.iter().flat_map(|member| &member.parts).try_for_each(|part| part.descriptor.set_enabled(false))?;
    }
    let leaders: Arc<[_]> = leaders.into();
    let is_pinned = members.iter().any(|member| member.event.modifiers.pinned);
    let counter = |Member { event, levels, parts, failure }| match (failure, levels) {
        (Some(error), _) => Err(error),
        (None, Some(levels)) if !parts.is_empty() => {
            Ok(Counter::new(event, levels, parts, leaders.clone(), is_pinned, options))
        }
        _ => Err(Error::NoSuchTarget(format!("running task or online CPU on which to count {}", event.name))),
    };
    Ok(members.into_iter().map(counter).collect())
}

/// A group for each PMU. Members that any CPU can count get one of their own, unless a single PMU has all cores: in
/// each PMU's they could count twice, and in one they would miss the other cores.
fn by_pmu(events: &[Event]) -> Vec<Seats> {
    let is_single = events.iter().all(|event| event.encodings.len() == 1 && event.core_types().is_empty());
    let mut groups: Vec<(Option<&PmuScope>, Seats)> = Vec::new();
    for (member, event) in events.iter().enumerate() {
        for (index, encoding) in event.encodings.iter().enumerate() {
            let pmu = encoding.pmu.as_ref().filter(|pmu| pmu.is_shared || !is_single);
            match groups.iter_mut().find(|(known, _)| *known == pmu) {
                Some((_, seats)) => seats.push((member, index)),
                None => groups.push((pmu, vec![(member, index)])),
            }
        }
    }
    groups.into_iter().map(|(_, seats)| seats).collect()
}

struct Opening<'a> {
    members: Vec<Member>,
    leaders: Vec<Arc<Descriptor>>,
    places: &'a [Place],
    options: Options,
}

impl Opening<'_> {
    fn encoding(&self, (member, index): (usize, usize)) -> &Encoding {
        &self.members[member].event.encodings[index]
    }

    fn open_at(&mut self, place_index: usize, seats: &Seats) -> Result<(), Error> {
        let (place, options) = (&self.places[place_index], self.options);
        let is_here = |&seat: &(usize, usize)| {
            let named = &self.members[seat.0].event.modifiers.cpus;
            place.cpu.is_none_or(|cpu| {
                self.encoding(seat).is_on(cpu) && named.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
            })
        };
        if !seats.iter().all(is_here) {
            return Ok(());
        }
        let metric = seats.iter().copied().find(|&seat| self.encoding(seat).needs_slots);
        // The PMU has only one counter for slots, so a member that asks for them reads the leader.
        let slots = metric.and_then(|metric| {
            seats.iter().copied().find(|&seat| *self.encoding(seat) == self.encoding(metric).slots())
        });
        let mut leader = self.open_leader(metric, place);
        let mut fitted = 0;
        for &(position, encoding) in seats.iter().filter(|&&seat| Some(seat) != slots) {
            let member = &mut self.members[position];
            if member.failure.is_some() {
                continue;
            }
            match member.open(encoding, place, options, leader.as_mut().map(|(leader, _)| leader)) {
                Ok(descriptor) => {
                    member.parts.push(Part { place: place_index, encoding, descriptor: descriptor.into() });
                    fitted += 1;
                }
                // One thread of many has exited meanwhile.
                Err(Error::NoSuchTarget(_)) if self.places.len() > 1 => {}
                Err(Error::NotSupported { .. })
                    if fitted > 0 && member.open(encoding, place, options, None).is_ok() =>
                {
                    return Err(Error::GroupTooLarge { event: member.event.name.clone(), fitted });
                }
                Err(error) => member.failure = Some(error),
            }
        }
        let leader = leader.map(|(leader, levels)| (Arc::new(leader), levels));
        if let Some((position, encoding)) = slots {
            let member = &mut self.members[position];
            match &leader {
                Some((leader, levels)) => {
                    member.parts.push(Part { place: place_index, encoding, descriptor: leader.clone() });
                    member.levels = Some(*levels);
                }
                None => member.failure = member.open(encoding, place, options, None).err(),
            }
        }
        self.leaders.extend(leader.map(|(leader, _)| leader));
        Ok(())
    }

    /// `None` if there needs to be none, or on an error: the members then fail too, with better messages.
    fn open_leader(&self, metric: Option<(usize, usize)>, place: &Place) -> Option<(Descriptor, Levels)> {
        let open = |encoding, levels| {
            let reads_group = encoding == Encoding::DUMMY && self.options.has_group_reads();
            let request = Request {
                sampling: Sampling { reads_group, ..Sampling::default() },
                pinned: self.members.iter().any(|member| member.event.modifiers.pinned),
                exclusive: self.members.iter().any(|member| member.event.modifiers.exclusive),
                inherit: self.options.inherit,
                start: self.options.start,
                ends_at_exec: self.options.ends_at_exec,
                ..Request::new(encoding, levels)
            };
            request.open(place, None)
        };
        match metric {
            // The metrics are shares of the slots, and so count in the same modes.
            Some(seat) => at_permitted_levels(&self.members[seat.0].event, place, |levels| {
                open(self.encoding(seat).slots(), levels)
            })
            .ok(),
            None if self.members.len() > 1 => Some((open(Encoding::DUMMY, Levels::USER).ok()?, Levels::USER)),
            None => None,
        }
    }
}

impl Member {
    fn open(
        &mut self,
        encoding: usize,
        place: &Place,
        options: Options,
        mut leader: Option<&mut Descriptor>,
    ) -> Result<Descriptor, Error> {
        let event = &self.event;
        let mut open = |levels| {
            let mut request = Request {
                inherit: options.inherit,
                start: options.start,
                ends_at_exec: options.ends_at_exec,
                ..Request::of(event, &event.encodings[encoding], levels)
            };
            // Some drivers check whether a group fits only for members that are enabled.
            if leader.is_some() {
                request.start = Start::Running;
            }
            if options.is_own_thread && event.is_hardware() {
                arch::request_user_access(&mut request.encoding);
            }
            if let Some(period) = event.modifiers.period.filter(|_| options.overflows) {
                request.sampling = Sampling {
                    pace: Some(Pace::Period(period)),
                    // Times put the overflows of several types of core in order.
                    fields: sample_field::IP | if event.encodings.len() > 1 { sample_field::TIME } else { 0 },
                    keeps_clock: true,
                    wakeup_bytes: 1,
                    ..Sampling::default()
                };
            }
            request.open(place, leader.as_deref_mut())
        };
        let (descriptor, levels) = match self.levels {
            Some(levels) => (open(levels).map_err(|error| Error::of_open(event, levels, place, error))?, levels),
            None => at_permitted_levels(event, place, open)?,
        };
        self.levels = Some(levels);
        Ok(descriptor)
    }
}

/// Calls `attach` with a process's threads, and starts over if a thread was created meanwhile. We
/// can't tell whether that thread inherited counters, so it might be counted twice or not at all.
pub fn on_all_threads<T>(pid: u32, mut attach: impl FnMut(&[u32]) -> Result<T, Error>) -> Result<T, Error> {
    const ATTEMPTS: usize = 20;
    let mut attempts = 0;
    loop {
        let mut threads = host::threads(pid);
        threads.sort_unstable();
        if threads.is_empty() {
            return Err(Error::NoSuchTarget(format!("process {pid}")));
        }
        let attached = attach(&threads)?;
        attempts += 1;
        if attempts == ATTEMPTS || host::threads(pid).iter().all(|tid| threads.binary_search(tid).is_ok()) {
            return Ok(attached);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_of_core_gets_a_counter_and_they_add_up() {
        // Both "types of core" are the software PMU, whose event 2 is page faults.
        let (_root, parser) = crate::event::tests::mock(&[
            ("big/type", "1"),
            ("big/cpus", "0"),
            ("little/type", "1"),
            ("little/cpus", "1"),
        ]);
        let count = |text| {
            open(&[parser.event(text).unwrap()], &[Place::THIS_THREAD], Options::default()).unwrap().remove(0).unwrap()
        };
        let (hybrid, plain) = (count("r2:u"), count("page-faults:u"));
        let mut memory = memmap2::MmapMut::map_anon(100 * host::page_bytes()).unwrap();
        memory.advise(memmap2::Advice::NoHugePage).ok();
        [&plain, &hybrid].map(Counter::enable).into_iter().for_each(Result::unwrap);
        memory.chunks_mut(host::page_bytes()).for_each(|page| page[0] = 1);
        [&hybrid, &plain].map(Counter::disable).into_iter().for_each(Result::unwrap);
        assert!((100..110).contains(&plain.raw().unwrap()));
        assert!((200..220).contains(&hybrid.raw().unwrap()));
    }
}
