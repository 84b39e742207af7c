//! Narrows a profile down to the samples that a user asks for, and notes what matched nothing.

use std::ops::Range;

use regex_lite::{Regex, RegexBuilder};

use super::text::quoted;
use super::{calls, groups};
use crate::profile::{FunctionId, Note, NoteKind, Profile, Table, TallyKey, Thread, folded_names, regions, search};

/// A regular expression for function names. A name that is typed in full matches too, brackets and all.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl std::str::FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Regex::new(text).map(Self).map_err(|error| {
            format!("it is not a regular expression ({error}); put \\ before any of ()[]*+? in a name")
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub cpus: Vec<u32>,
    pub names: Vec<String>,
    pub regions: Vec<String>,
    pub focus: Vec<Pattern>,
    pub ignore: Vec<Pattern>,
    /// A range of microseconds, and the text that the user typed. Tallies have no times, so it is applied while the
    /// file is read, and only reported here.
    pub time: Option<(Range<u64>, String)>,
}

/// Takes a sample's thread and CPU.
type TaskTest<'a> = Box<dyn Fn(&Thread, u32) -> bool + 'a>;

/// One flag, and the samples that it matches.
struct Test<'a> {
    flag: String,
    matches: Box<dyn Fn(&TallyKey) -> bool + 'a>,
    keeps_matches: bool,
    /// What to tell the user if nothing matches.
    advice: String,
}

impl Filter {
    pub fn apply(&self, profile: &mut Profile) {
        let mut flags: Vec<_> = self.time.iter().map(|(_, text)| format!("--time {text}")).collect();
        let mut notes = Vec::new();
        if self.time.is_some() {
            calls::leave_out(profile, |event| event.is_of_all_functions, "--all-calls doesn't keep their times");
        }
        if !self.focus.is_empty() || !self.ignore.is_empty() {
            calls::leave_out(profile, |event| !event.is_sampled(), "--focus and --ignore need whole stacks");
        }
        if !self.regions.is_empty() {
            calls::leave_out(profile, |event| !event.is_sampled(), "they aren't counted by region");
        }
        if !flags.is_empty() && profile.tallies.is_empty() {
            let seconds =
                profile.end.as_ref().map(|end| format!("; the recording took {:.2} s", end.elapsed_ns as f64 / 1e9));
            notes.push(format!("{} matches no sample{}", flags[0], seconds.unwrap_or_default()));
        }
        let known = if self.regions.len() > 1 { profile.region_names() } else { Vec::new() };
        // The test below speaks only if all of them match nothing.
        if self.regions.iter().any(|name| known.contains(&name.as_str())) {
            let unknown = self.regions.iter().filter(|name| *name != groups::NONE && !known.contains(&name.as_str()));
            notes.extend(
                unknown.map(|name| {
                    format!("--region {} matches no sample; {}", quoted(name), regions::advice(name, &known))
                }),
            );
        }
        let (mut tallies, mut timeline) = (std::mem::take(&mut profile.tallies), std::mem::take(&mut profile.timeline));
        let tests = self.tests(profile);
        for test in &tests {
            flags.push(test.flag.clone());
            if !tallies.is_empty() && !tallies.keys().any(&test.matches) {
                notes.push(format!("{} matches no sample; {}", test.flag, test.advice));
            }
        }
        let is_kept = |key: &TallyKey| tests.iter().all(|test| (test.matches)(key) == test.keeps_matches);
        tallies.retain(is_kept);
        timeline.retain(|sample| is_kept(&sample.key()));
        drop(tests);
        (profile.tallies, profile.timeline) = (tallies, timeline);
        profile.filtered_by = (!flags.is_empty()).then(|| flags.join(" "));
        profile.time = self.time.clone().map(|(range, _)| range);
        profile.notes.splice(..0, notes.into_iter().map(|text| Note::new(NoteKind::Filter, text)));
    }

    fn tests<'a>(&'a self, profile: &'a Profile) -> Vec<Test<'a>> {
        let mut tests = Vec::new();
        let mut by_task = |flag: &str, values: Vec<String>, by: &str, matches: TaskTest<'a>| {
            tests.extend((!values.is_empty()).then(|| Test {
                flag: format!("{flag} {}", quoted(&values.join(","))),
                matches: Box::new(move |key| matches(&profile.threads[key.thread], key.cpu)),
                keeps_matches: true,
                advice: format!("--by {by} shows those that have some"),
            }));
        };
        let listed = |ids: &[u32]| ids.iter().map(u32::to_string).collect();
        by_task("--pid", listed(&self.pids), "process", Box::new(|thread, _| self.pids.contains(&thread.pid)));
        by_task("--tid", listed(&self.tids), "thread", Box::new(|thread, _| self.tids.contains(&thread.tid)));
        by_task("--cpu", listed(&self.cpus), "cpu", Box::new(|_, cpu| self.cpus.contains(&cpu)));
        let is_named = |name: &str| {
            self.names
                .iter()
                .any(|wanted| name == wanted || name.len() == Thread::LONGEST_NAME && wanted.starts_with(name))
        };
        by_task(
            "--comm",
            self.names.clone(),
            "thread",
            Box::new(move |thread, _| is_named(&thread.name) || is_named(&thread.process)),
        );
        tests.extend(by_region(profile, &self.regions));
        tests.extend(by_stack(profile, "--focus", &self.focus, true));
        tests.extend(by_stack(profile, "--ignore", &self.ignore, false));
        tests
    }
}

/// Which functions any of `patterns` matches.
pub fn matching_functions(profile: &Profile, patterns: &[Pattern]) -> Table<FunctionId, bool> {
    let is_match = |name: &str| patterns.iter().any(|Pattern(regex)| regex.as_str() == name || regex.is_match(name));
    let has_matching_twin =
        |name: &str| folded_names::split(name).is_some_and(|(twins, _)| twins.into_iter().any(is_match));
    profile.functions.map(|function| is_match(&function.name) || has_matching_twin(&function.name))
}

/// As the user typed them.
pub fn flags(flag: &str, patterns: &[Pattern]) -> String {
    patterns.iter().map(|Pattern(regex)| format!("{flag} {}", quoted(regex.as_str()))).collect::<Vec<_>>().join(" ")
}

/// For a pattern that matches nothing.
pub fn advice(profile: &Profile, Pattern(regex): &Pattern) -> String {
    let names = || profile.functions.iter().map(|function| function.name.as_str());
    let caseless = RegexBuilder::new(regex.as_str()).case_insensitive(true).build().ok();
    if let Some(name) = caseless.and_then(|regex| names().find(|name| regex.is_match(name))) {
        return format!("letter case matters, and there is {name}");
    }
    match &*search::similar(regex.as_str(), names()) {
        [] => "it is a regular expression for the full names of functions".into(),
        similar => format!("did you mean {}?", similar.join(" or ")),
    }
}

/// Matches the samples in any of these regions, also from a region inside it.
fn by_region(profile: &Profile, wanted: &[String]) -> Option<Test<'static>> {
    let (first, known) = (wanted.first()?, profile.region_names());
    let outside = |labels| profile.regions(labels).next().is_none().then_some(groups::NONE);
    let is_inside =
        |labels| profile.regions(labels).chain(outside(labels)).any(|name| wanted.iter().any(|wanted| wanted == name));
    let label_sets: Table<_, _> = profile.label_sets.ids().map(is_inside).collect();
    Some(Test {
        flag: wanted.iter().map(|name| format!("--region {}", quoted(name))).collect::<Vec<_>>().join(" "),
        matches: Box::new(move |key| label_sets[key.labels]),
        keeps_matches: true,
        advice: match known.contains(&first.as_str()) {
            true => "its samples are at another time".into(),
            false => regions::advice(first, &known),
        },
    })
}

/// Matches the samples that have a frame which any of `patterns` matches.
fn by_stack(profile: &Profile, flag: &str, patterns: &[Pattern], keeps_matches: bool) -> Option<Test<'static>> {
    let first = patterns.first()?;
    let functions = matching_functions(profile, patterns);
    let has_match = |location| profile.frames(location).iter().any(|frame| functions[frame.function]);
    let locations: Table<_, _> = profile.locations.ids().map(has_match).collect();
    let stacks = profile.fold_stacks(false, |outer, location| outer || locations[location]);
    Some(Test {
        flag: flags(flag, patterns),
        matches: Box::new(move |key| stacks[key.stack]),
        keeps_matches,
        advice: match functions.contains(&true) {
            true => "the function is only in other samples".into(),
            false => advice(profile, first),
        },
    })
}
