//! Splits a profile by process, thread, CPU, module, rank, host or label.

use rustc_hash::FxHashMap;

use super::calls;
use super::text::printable;
use crate::profile::{EventId, Note, NoteKind, Profile, RunId, StackId, Tally, TallyKey, regions};

/// The key of the samples that have no rank or no such label.
pub const NONE: &str = "[none]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    Process,
    Thread,
    Cpu,
    Module,
    Rank,
    Host,
    /// The value of the label with this key.
    Label(&'static str),
}

/// Samples that are reported together, or that share an outermost frame.
#[derive(Clone)]
pub struct Group {
    pub key: String,
    pub tallies: Vec<(TallyKey, Tally)>,
}

/// Takes out what can't be split this way, and says so.
pub fn prepare(profile: &mut Profile, by: Option<By>) {
    if by == Some(By::Rank) && profile.runs.iter().all(|run| run.rank().is_none()) {
        let text =
            "no file is of a parallel job; put pmcprof after the launcher, as in `mpirun -n 4 pmcprof run ./prog`";
        profile.notes.insert(0, Note::new(NoteKind::Filter, text));
    }
    if by != Some(By::REGION) {
        return;
    }
    if profile.region_names().is_empty() {
        let text = format!(
            "no sample is in a region: none lasted until a sample, `run -p` lacked --by region, or there are none; {}",
            regions::NONE_MARKED
        );
        profile.notes.insert(0, Note::new(NoteKind::Filter, text));
    }
    calls::leave_out(profile, |event| !event.is_sampled(), "they aren't counted by region");
}

/// Groups come heaviest in `event` first, except that CPUs and ranks come in order.
/// Without `by`, processes of one name are one group.
pub fn split(profile: &Profile, event: EventId, by: Option<By>) -> Vec<Group> {
    let mut tallies = profile.tallies.to_vec();
    tallies.sort_unstable_by_key(|(key, _)| (key.thread, *key));
    let module = |stack: StackId| {
        profile
            .leaf(stack)
            .map_or("[unknown]", |location| profile.module_of(profile.function_at(location, true)).name())
    };
    // A thread or a process that changes its name stays one group, under its last name.
    let mut groups: Vec<Group> = Vec::new();
    let (mut positions, is_numbered) = (FxHashMap::default(), matches!(by, Some(By::Cpu | By::Rank)));
    // The other ways to split go by the thread alone.
    let is_by_sample = matches!(by, Some(By::Cpu | By::Module | By::Label(_)));
    for alike in tallies.chunk_by(|(a, _), (b, _)| a.thread == b.thread && !is_by_sample) {
        let key = alike[0].0;
        let thread = &profile.threads[key.thread];
        let (name, number) = match by {
            None => (thread.process.as_str(), None),
            Some(By::Process) => (thread.process.as_str(), Some(thread.pid)),
            Some(By::Thread) => (thread.name.as_str(), Some(thread.tid)),
            Some(By::Cpu) => ("", Some(key.cpu)),
            Some(By::Module) => (module(key.stack), None),
            Some(By::Rank) => (NONE, profile.runs[thread.run].rank()),
            Some(By::Host) => (profile.runs[thread.run].host().unwrap_or("[unknown]"), None),
            Some(By::Label(label)) => (profile.label(key.labels, label).unwrap_or(NONE), None),
        };
        // The same id in another run is another task.
        let run = if is_numbered { RunId(0) } else { thread.run };
        let position = *positions.entry(number.map(|number| (run, number)).ok_or(name)).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Group { key: String::new(), tallies: Vec::new() });
        }
        let group = &mut groups[position];
        if group.tallies.last().is_none_or(|(last, _)| last.thread != key.thread) {
            group.key = match number {
                Some(number) if is_numbered => number.to_string(),
                Some(id) => format!("{name} ({id})"),
                None => name.into(),
            };
        }
        group.tallies.extend_from_slice(alike);
    }
    let weight = |group: &Group| {
        let of_event = group.tallies.iter().filter(|(key, _)| key.event == event);
        of_event.map(|&(_, tally)| tally).sum::<Tally>().weight
    };
    groups.sort_by_cached_key(|group| {
        if is_numbered { group.key.parse().unwrap_or(u64::MAX) } else { u64::MAX - weight(group) }
    });
    groups
}

impl By {
    /// The values of `--by`. To group by a kind of label, add its key here.
    pub const NAMES: &[&str] = &["process", "thread", "cpu", "module", regions::INNERMOST, "rank", "host"];
    pub const REGION: Self = Self::Label(regions::INNERMOST);

    pub fn named(name: &'static str) -> Self {
        match name {
            "process" => Self::Process,
            "thread" => Self::Thread,
            "cpu" => Self::Cpu,
            "module" => Self::Module,
            "rank" => Self::Rank,
            "host" => Self::Host,
            key => Self::Label(key),
        }
    }

    /// `CPU 3`, safe to print.
    pub fn title(self, key: &str) -> String {
        let kind = match self {
            Self::Process => "Process",
            Self::Thread => "Thread",
            Self::Cpu => "CPU",
            Self::Module => "Module",
            Self::Rank => "Rank",
            Self::Host => "Host",
            Self::Label(label) => &label
                .char_indices()
                .map(|(at, c)| if at == 0 { c.to_ascii_uppercase() } else { c })
                .collect::<String>(),
        };
        format!("{kind} {}", printable(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::tests::{builder, built};
    use crate::profile::{Purpose, Sample, Sum, Thread};

    /// One thread and one stack, with a sample for each region and weight. An empty region means no labels.
    fn in_regions(samples: &[(&str, u64)]) -> Profile {
        let (mut builder, _) = builder();
        let thread = builder.add_thread(Thread::default());
        for &(region, weight) in samples {
            let labels = [("region", region), ("zone", "a")];
            let labels = builder.label_set(if region.is_empty() { &[] } else { &labels });
            builder.add_sample(Sample { thread, labels, weight, ..Sample::default() });
        }
        built(builder)
    }

    fn weights(profile: &Profile, label: &'static str) -> Vec<String> {
        let weight = |group: &Group| group.tallies.iter().map(|(_, tally)| tally.weight).sum::<u64>();
        let (by, event) = (By::named(label), EventId(0));
        split(profile, event, Some(by))
            .iter()
            .map(|group| format!("{}: {}", by.title(&group.key), weight(group)))
            .collect()
    }

    #[test]
    fn labels_split_a_profile_and_a_sum_of_profiles() {
        let first = in_regions(&[("parse", 1), ("solve", 10), ("", 100), ("parse", 2)]);
        assert_eq!(weights(&first, "region"), ["Region [none]: 100", "Region solve: 10", "Region parse: 3"]);
        let second = in_regions(&[("solve", 200), ("", 5), ("print", 7)]);
        let sum = Sum::of(vec![first, second], Purpose::Adding).unwrap().profile;
        let regions = ["Region solve: 210", "Region [none]: 105", "Region print: 7", "Region parse: 3"];
        assert_eq!(weights(&sum, "region"), regions);
        assert_eq!(weights(&sum, "zone"), ["Zone a: 220", "Zone [none]: 105"]);
    }
}
