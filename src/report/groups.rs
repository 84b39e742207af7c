//! Splits a profile by process, thread, CPU or module.

use rustc_hash::FxHashMap;

use super::text::printable;
use crate::profile::{Profile, Source, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    Process,
    Thread,
    Cpu,
    Module,
}

/// Samples that are reported together, or that share an outermost frame.
#[derive(Clone)]
pub struct Group {
    pub key: String,
    pub tallies: Vec<(Source, Tally)>,
}

/// The heaviest in `event` first, or CPUs in order. Without `by`, processes of one name are one group.
pub fn split(profile: &Profile, event: usize, by: Option<By>) -> Vec<Group> {
    let mut tallies: Vec<_> = profile.tallies.iter().map(|(&source, &tally)| (source, tally)).collect();
    tallies.sort_unstable_by_key(|(source, _)| (source.thread, *source));
    let module = |stack: u32| {
        profile
            .leaf(stack)
            .map_or("[unknown]", |location| profile.module_of(profile.function_at(location, true)).name())
    };
    // A thread or a process that changes its name stays one group, under its last.
    let mut groups: Vec<Group> = Vec::new();
    let mut positions = FxHashMap::default();
    for (source, tally) in tallies {
        let thread = &profile.threads[source.thread as usize];
        let (name, number) = match by {
            None => (thread.process.as_str(), None),
            Some(By::Process) => (thread.process.as_str(), Some(thread.pid)),
            Some(By::Thread) => (thread.name.as_str(), Some(thread.tid)),
            Some(By::Cpu) => ("", Some(source.cpu)),
            Some(By::Module) => (module(source.stack), None),
        };
        // An id means another task in another run.
        let run = if by == Some(By::Cpu) { 0 } else { thread.run };
        let position = *positions.entry(number.map(|number| (run, number)).ok_or(name)).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Group { key: String::new(), tallies: Vec::new() });
        }
        let group = &mut groups[position];
        if group.tallies.last().is_none_or(|(last, _)| last.thread != source.thread) {
            group.key = match number {
                Some(cpu) if by == Some(By::Cpu) => cpu.to_string(),
                Some(id) => format!("{name} ({id})"),
                None => name.into(),
            };
        }
        group.tallies.push((source, tally));
    }
    let weight = |group: &Group| {
        let of_event = group.tallies.iter().filter(|(source, _)| source.event as usize == event);
        of_event.map(|&(_, tally)| tally).sum::<Tally>().weight
    };
    groups.sort_by_cached_key(|group| {
        if by == Some(By::Cpu) { group.tallies[0].0.cpu.into() } else { u64::MAX - weight(group) }
    });
    groups
}

impl By {
    /// `CPU 3`, safe to print.
    pub fn title(self, key: &str) -> String {
        let kind = match self {
            Self::Process => "Process",
            Self::Thread => "Thread",
            Self::Cpu => "CPU",
            Self::Module => "Module",
        };
        format!("{kind} {}", printable(key))
    }
}
