//! The named sets of `-e`. Each stands for the events that give some rates on this CPU.

mod topdown;

use std::time::Duration;

use crate::counter::group::{self, Options};
use crate::counter::{self, Place, Start, diagnosis, health, hybrid};
use crate::event::{Event, EventError, Modifiers, Parser, folded, split_list};

/// A divisor, and what is divided by it.
type Pair = [&'static str; 2];

pub struct Set {
    pub name: &'static str,
    pub description: &'static str,
    /// For each rate, the pairs that can give it, the best first.
    rates: &'static [&'static [Pair]],
}

const LAST_LEVEL: Pair = ["LLC-loads", "LLC-load-misses"];
/// On Arm and POWER, `cache-misses` is the first level again.
const OUTER_CACHE: &[Pair] =
    if cfg!(target_arch = "x86_64") { &[LAST_LEVEL, ["cache-references", "cache-misses"]] } else { &[LAST_LEVEL] };

pub const SETS: [Set; 5] = [
    Set { name: "ipc", description: "Instructions per cycle", rates: &[&[["cycles", "instructions"]]] },
    Set {
        name: "cache",
        description: "The share of loads that miss the first and the last level of cache",
        rates: &[
            &[["L1-dcache-loads", "L1-dcache-load-misses"], ["instructions", "L1-dcache-load-misses"]],
            OUTER_CACHE,
        ],
    },
    Set {
        name: "branches",
        description: "The share of branches that are mispredicted",
        rates: &[&[["branches", "branch-misses"]]],
    },
    Set {
        name: "tlb",
        description: "Misses of the data and instruction TLBs per 1,000 instructions",
        rates: &[&[["instructions", "dTLB-load-misses"]], &[["instructions", "iTLB-load-misses"]]],
    },
    Set { name: "topdown", description: "The shares of retiring, bad speculation, front end and back end", rates: &[] },
];

/// How long a group has to get its turn on the PMU.
const SCHEDULING_PATIENCE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Counting,
    /// At a frequency, a clock is sampled too, so that functions are ranked by their time.
    Sampling {
        has_frequency: bool,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Event(#[from] EventError),
    #[error("the set {set} is not supported: {reason}")]
    NotSupported { set: &'static str, reason: String },
}

/// The groups in all lists, with each set replaced by its events.
pub fn expand(lists: &[String], purpose: Purpose) -> Result<Vec<Vec<Event>>, Error> {
    let parser = Parser::default();
    let (mut groups, mut appended) = (Vec::new(), Vec::new());
    for item in lists.iter().flat_map(|list| split_list(list)) {
        match Set::named_by(item) {
            // It is also an event's name, which must go on meaning that event, in its place.
            Some((set, suffix)) if set.name == "branches" => {
                groups.push(vec![parser.event(item)?]);
                appended.push(parser.event(&format!("branch-misses{suffix}"))?);
            }
            Some((set, suffix)) => groups.extend(set.groups(&parser, suffix, purpose)?),
            None => groups.extend(parser.list(item)?),
        }
    }
    for misses in appended {
        let is_named = groups.iter().flatten().any(|event| event.generic_name() == misses.generic_name());
        if !is_named && refusal(std::slice::from_ref(&misses)).is_none() {
            groups.push(vec![misses]);
        }
    }
    if let Purpose::Sampling { has_frequency } = purpose {
        groups = without_repeats(groups);
        let first_set = groups.iter().position(|group| group[0].role.is_in_set);
        if let Some(first) = first_set.filter(|_| has_frequency && !groups.iter().flatten().any(Event::is_clock)) {
            let mut clock = parser.event("cpu-clock")?;
            let Modifiers { levels, cpus, .. } = groups[first][0].modifiers.clone();
            clock.modifiers = Modifiers { levels, cpus, ..Modifiers::default() };
            groups.insert(first, vec![clock]);
        }
    }
    Ok(groups)
}

/// Sets share their events with each other, and with those that the user named.
fn without_repeats(groups: Vec<Vec<Event>>) -> Vec<Vec<Event>> {
    let mut known: Vec<_> =
        groups.iter().flatten().filter(|event| !event.role.is_in_set).map(|event| event.name.clone()).collect();
    let mut is_wanted = |event: &Event| {
        let is_new = !known.contains(&event.name);
        known.push(event.name.clone());
        is_new || !event.role.is_in_set
    };
    groups.into_iter().filter(|group| is_wanted(&group[0])).collect()
}

impl Set {
    /// The set that `item` names, and the modifiers that follow.
    fn named_by(item: &str) -> Option<(&'static Self, &str)> {
        let (name, suffix) = item.split_at(item.find([':', '@']).unwrap_or(item.len()));
        let set = SETS.iter().find(|set| set.name == folded(name))?;
        // libpfm4 has `topdown:slots`.
        let modifiers = suffix.split('@').next().unwrap_or_default();
        (set.name != "topdown" || Modifiers::default().apply_all(modifiers.split(':')).is_ok()).then_some((set, suffix))
    }

    /// Why none of its rates can be had here.
    pub fn check(&self) -> Result<(), Error> {
        self.groups(&Parser::default(), "", Purpose::Sampling { has_frequency: true }).map(drop)
    }

    fn groups(&self, parser: &Parser, suffix: &str, purpose: Purpose) -> Result<Vec<Vec<Event>>, Error> {
        let mut groups = match self.rates {
            [] => self.topdown(parser, suffix, purpose)?,
            _ => self.pairs(parser, suffix, purpose)?,
        };
        groups.iter_mut().flatten().for_each(|event| event.role.is_in_set = true);
        // Members of a group count over the same time. But one that doesn't fit never counts, and a sampled one
        // gives no better rates.
        let stays_whole = |group: &Vec<Event>| {
            purpose == Purpose::Counting && (group[0].encodings[0].needs_slots || gets_a_turn(group))
        };
        let split = |group: Vec<Event>| {
            if stays_whole(&group) { vec![group] } else { group.into_iter().map(|event| vec![event]).collect() }
        };
        Ok(groups.into_iter().flat_map(split).collect())
    }

    fn topdown(&self, parser: &Parser, suffix: &str, purpose: Purpose) -> Result<Vec<Vec<Event>>, Error> {
        let cycles = parser.event(&format!("cycles{suffix}"))?;
        let mut groups = topdown::groups(&parser.sysfs, purpose != Purpose::Counting);
        for event in groups.iter_mut().flatten() {
            let is_most_precise = event.modifiers.is_most_precise && cycles.modifiers.precise == 0;
            event.modifiers = Modifiers { is_most_precise, ..cycles.modifiers.clone() };
            event.name += suffix;
        }
        if groups.is_empty() {
            let reason = refusal(&[cycles]).unwrap_or_else(|| {
                "pmcprof knows no top-down events of this CPU; -e ipc,cache,branches tells much the same".into()
            });
            return Err(Error::NotSupported { set: self.name, reason });
        }
        Ok(groups)
    }

    fn pairs(&self, parser: &Parser, suffix: &str, purpose: Purpose) -> Result<Vec<Vec<Event>>, Error> {
        let parsed = |pair: &Pair| {
            pair.iter().map(|name| parser.event(&format!("{name}{suffix}"))).collect::<Result<Vec<_>, _>>()
        };
        let (mut groups, mut reasons): (Vec<Vec<Event>>, _) = (Vec::new(), Vec::new());
        for choices in self.rates {
            let choices = choices.iter().map(parsed).collect::<Result<Vec<_>, _>>()?;
            let mut pair = match choices.iter().find(|pair| refusal(pair).is_none()) {
                Some(pair) => on_common_cores(pair),
                // `stat` shows each with its reason.
                None if purpose == Purpose::Counting => choices[0].clone(),
                None => {
                    reasons.extend(refusal(&choices[0]));
                    continue;
                }
            };
            for event in pair.iter_mut().filter(|event| event.modifiers.precise == 0) {
                event.modifiers.is_most_precise = true;
            }
            match groups.last_mut().filter(|group| group[0] == pair[0]) {
                Some(same_divisor) => same_divisor.extend(pair.pop()),
                None => groups.push(pair),
            }
        }
        match reasons.into_iter().next() {
            Some(reason) if groups.is_empty() => Err(Error::NotSupported { set: self.name, reason }),
            _ => Ok(groups),
        }
    }
}

/// Why one of `events` can't be counted.
fn refusal(events: &[Event]) -> Option<String> {
    let error = |event| {
        group::open(std::slice::from_ref(event), &[Place::THIS_THREAD], Options::default())
            .and_then(|mut opened| opened.remove(0))
            .err()
    };
    events.iter().find_map(error).map(|error| match error {
        counter::Error::NotSupported { event, .. } if diagnosis::has_pmu() => format!("this CPU has no {event}"),
        counter::Error::NotSupported { reason, .. } | counter::Error::NotPermitted { reason, .. } => reason,
        other => other.to_string(),
    })
}

/// A rate means something only between counts of the same cores. Where those aren't all, the names say which.
fn on_common_cores(pair: &[Event]) -> Vec<Event> {
    let mut pair = hybrid::narrowed_together(pair).unwrap_or_else(|_| pair.to_vec());
    for event in &mut pair {
        if let Some(generic) = event.generic_name().filter(|_| !event.core_types().is_empty()) {
            event.name = event.name.replacen(&generic, &format!("{}/{generic}/", event.core_types().join("+")), 1);
        }
    }
    pair
}

/// A group can open and yet never run, where the kernel's watchdog holds a counter that it needs.
fn gets_a_turn(events: &[Event]) -> bool {
    let options = Options { start: Start::Running, ..Options::default() };
    let Ok(mut opened) = group::open(events, &[Place::THIS_THREAD], options) else { return false };
    let Ok(first) = opened.remove(0) else { return false };
    loop {
        health::spin();
        match first.read() {
            Ok(count) if !count.time_running().is_zero() => return true,
            // This thread may be on another type of core, which proves nothing.
            Ok(count) if !count.core_types().is_empty() => return true,
            Ok(count) if count.time_enabled() < SCHEDULING_PATIENCE => {}
            _ => return false,
        }
    }
}
