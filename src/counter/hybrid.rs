//! Finds out which types of core can count an event, or a group. Each type has a PMU of its own, with events that the
//! others lack, and a group can't span two.

use super::{Error, Place, Request};
use crate::event::{Event, Levels};

/// Keeps the encodings that open. If none does, all stay, so that the caller gets the refusal.
pub fn narrowed(event: &Event) -> Event {
    let mut event = event.clone();
    if event.encodings.len() > 1 && event.is_of_cores() {
        let mut accepted = event.encodings.clone();
        accepted.retain(|encoding| {
            let encoding = if encoding.needs_slots { encoding.slots() } else { encoding.clone() };
            Request::new(encoding, Levels::USER).open(&Place::THIS_THREAD, None).is_ok()
        });
        if !accepted.is_empty() {
            event.encodings = accepted;
        }
    }
    event
}

/// Narrows the members of a group to the PMUs that all of them have. Members that any CPU can count stay as they are.
pub fn narrowed_together(events: &[Event]) -> Result<Vec<Event>, Error> {
    let mut events: Vec<_> = events.iter().map(narrowed).collect();
    let pmus =
        |event: &Event| -> Vec<_> { event.encodings.iter().filter_map(|encoding| encoding.pmu.clone()).collect() };
    let mut common = events.iter().map(pmus).find(|pmus| !pmus.is_empty()).unwrap_or_default();
    for event in events.iter().filter(|event| !pmus(event).is_empty()) {
        let (before, own) = (common.clone(), pmus(event));
        common.retain(|pmu| own.contains(pmu));
        if common.is_empty() {
            let reason = format!(
                "a group can't span two PMUs, and this one has events of {} and of {}; make a group for each",
                before[0].name, own[0].name
            );
            return Err(Error::NotSupported { event: event.name.clone(), reason });
        }
    }
    for event in &mut events {
        event.encodings.retain(|encoding| encoding.pmu.as_ref().is_none_or(|pmu| common.contains(pmu)));
    }
    Ok(events)
}
