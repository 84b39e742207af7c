//! Opens a group of events at any number of places.
//!
//! A dummy counter leads each group. It starts and stops the members at one instant, and leaves
//! every real counter free to be stopped alone.

use std::io;
use std::sync::Arc;

use super::single::Part;
use super::{
    Counter, Descriptor, Error, Pace, Place, Request, Sampling, Start, arch, at_permitted_levels, sample_field,
};
use crate::event::{Encoding, Event, Levels};
use crate::host;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub inherit: bool,
    pub start: Start,
    /// Whether `:period=N` takes effect.
    pub overflows: bool,
    /// The calling thread will read its own counters, so ask to do that without system calls.
    pub is_own_thread: bool,
}

/// One result for each event. A group that is too large fails as a whole.
pub fn open(events: &[Event], places: &[Place], options: Options) -> Result<Vec<Result<Counter, Error>>, Error> {
    let mut members: Vec<Member<'_>> =
        events.iter().map(|event| Member { event, levels: None, parts: Vec::new(), failure: None }).collect();
    let mut leaders = Vec::new();
    // Each type of core has a PMU of its own, and a group can't span two.
    let variants = events.iter().map(|event| event.encodings.len()).max().unwrap_or(0);
    for (place_index, place) in places.iter().enumerate() {
        for variant in 0..variants {
            let is_here = |event: &Event| {
                place.cpu.is_none_or(|cpu| {
                    encoding(event, variant).is_on(cpu)
                        && event.modifiers.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
                })
            };
            if !events.iter().all(is_here) {
                continue;
            }
            let mut leader = (events.len() > 1).then(|| open_leader(events, place, options).ok()).flatten();
            let mut fitted = 0;
            for member in members.iter_mut().filter(|member| member.failure.is_none()) {
                match member.open(variant, place, options, leader.as_mut()) {
                    Ok(descriptor) => {
                        member.parts.push(Part { place: place_index, descriptor });
                        fitted += 1;
                    }
                    // One thread of many has exited meanwhile.
                    Err(Error::NoSuchTarget(_)) if places.len() > 1 => {}
                    Err(Error::NotSupported { .. })
                        if fitted > 0 && member.open(variant, place, options, None).is_ok() =>
                    {
                        return Err(Error::GroupTooLarge { event: member.event.name.clone(), fitted });
                    }
                    Err(error) => member.failure = Some(error),
                }
            }
            leaders.extend(leader);
        }
    }
    if options.start == Start::Stopped && !leaders.is_empty() {
        members.iter().flat_map(|member| &member.parts).try_for_each(|part| part.descriptor.set_enabled(false))?;
    }
    let leaders: Arc<[Descriptor]> = leaders.into();
    let counter = |Member { event, levels, parts, failure }: Member<'_>| match (failure, levels) {
        (Some(error), _) => Err(error),
        (None, Some(levels)) if !parts.is_empty() => Ok(Counter::new(event, levels, parts, leaders.clone(), options)),
        _ => Err(Error::NoSuchTarget(format!("running task or online CPU on which to count {}", event.name))),
    };
    Ok(members.into_iter().map(counter).collect())
}

struct Member<'a> {
    event: &'a Event,
    levels: Option<Levels>,
    parts: Vec<Part>,
    failure: Option<Error>,
}

fn encoding(event: &Event, variant: usize) -> &Encoding {
    event.encodings.get(variant).unwrap_or(&event.encodings[0])
}

impl Member<'_> {
    fn open(
        &mut self,
        variant: usize,
        place: &Place,
        options: Options,
        mut leader: Option<&mut Descriptor>,
    ) -> Result<Descriptor, Error> {
        let event = self.event;
        let mut open = |levels| {
            let mut request = Request {
                inherit: options.inherit,
                start: options.start,
                ..Request::of(event, encoding(event, variant), levels)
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
                    fields: sample_field::IP,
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

/// The caller ignores an error, since the members then fail too, with better messages.
fn open_leader(events: &[Event], place: &Place, options: Options) -> io::Result<Descriptor> {
    let request = Request {
        pinned: events.iter().any(|event| event.modifiers.pinned),
        exclusive: events.iter().any(|event| event.modifiers.exclusive),
        inherit: options.inherit,
        start: options.start,
        ..Request::new(Encoding::DUMMY, Levels::USER)
    };
    request.open(place, None)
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
