//! Several profiles as one, in which a function has one entry and each run stays apart.

use rustc_hash::{FxHashMap, FxHashSet};

use super::matching::{function_numbers, module_families};
use super::model::{Location, Stack};
use super::{
    CUT_STACK, End, EventInfo, EventSummary, Frame, Function, Profile, Run, Sample, Source, SourceStamp, Thread,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Adding,
    /// A renamed program's processes take the last profile's name too.
    Comparing,
}

pub struct Sum {
    pub profile: Profile,
    /// The number of each part's first run.
    pub first_runs: Vec<u32>,
}

#[derive(Debug, thiserror::Error)]
#[error("the profiles have no event in common ({0}), and different events don't mix; record them with the same -e")]
pub struct NoCommonEvent(String);

/// Where one part's entries are in the sum.
struct Places {
    events: Vec<Option<u32>>,
    files: Vec<u32>,
    first_thread: u32,
    stack_shift: u32,
}

impl Sum {
    /// `parts` isn't empty. Only the events that all of them have are kept.
    pub fn of(mut parts: Vec<Profile>, purpose: Purpose) -> Result<Self, NoCommonEvent> {
        if parts.len() == 1 {
            return Ok(Self { profile: parts.remove(0), first_runs: vec![0] });
        }
        let mut sum = Self { profile: outline(&parts)?, first_runs: Vec::new() };
        let families = module_families(&parts);
        let numbers = function_numbers(&parts, &families);
        if purpose == Purpose::Comparing {
            align_process_names(&mut parts, &families);
        }
        let count = numbers.iter().flatten().max().map_or(0, |&last| last as usize + 1);
        sum.profile.functions.resize(count, Function::default());
        let mut files = FxHashMap::from_iter([(String::new(), 0)]);
        for (part, numbers) in parts.into_iter().zip(numbers) {
            let profile = &mut sum.profile;
            sum.first_runs.push(profile.runs.len() as u32);
            let mut file = |path: &String| {
                *files.entry(path.clone()).or_insert_with(|| {
                    profile.files.push(path.clone());
                    profile.files.len() as u32 - 1
                })
            };
            let mut places = Places {
                files: part.files.iter().map(&mut file).collect(),
                events: vec![None; part.events.len()],
                first_thread: profile.threads.len() as u32,
                stack_shift: profile.stacks.len() as u32 - 2,
            };
            let own_events: Vec<_> = profile.header.events.iter().filter_map(|event| position(&part, event)).collect();
            (0..).zip(&own_events).for_each(|(index, &own)| places.events[own] = Some(index));
            profile.add_code(&part, &places, &numbers);
            profile.add_samples(&part, &places);
            profile.add_totals(part, &own_events);
        }
        let mut said = FxHashSet::default();
        sum.profile.warnings.retain(|warning| said.insert(warning.clone()));
        Ok(sum)
    }
}

fn is_same_event(a: &EventInfo, b: &EventInfo) -> bool {
    let split = |event: &EventInfo| {
        let (name, modifiers) = event.name.split_at(event.name.find([':', '@']).unwrap_or(event.name.len()));
        let is_generic = !event.generic_name.is_empty() && !event.is_wall;
        (if is_generic { event.generic_name.clone() } else { name.to_lowercase() }, modifiers.to_owned())
    };
    let ((a_name, a_modifiers), (b_name, b_modifiers)) = (split(a), split(b));
    // Where the kernel is off limits, a plain name means `:u`.
    let is_user_only = |event: &EventInfo, modifiers: &str| event.excludes_kernel && ["", ":u"].contains(&modifiers);
    a.is_calls == b.is_calls
        && a.is_time == b.is_time
        && (a.name == b.name
            || !a.is_calls
                && a_name == b_name
                && (a_modifiers == b_modifiers || is_user_only(a, &a_modifiers) && is_user_only(b, &b_modifiers)))
}

fn position(profile: &Profile, event: &EventInfo) -> Option<usize> {
    profile.header.events.iter().position(|other| is_same_event(event, other))
}

/// The sum's header and events, with nothing in them yet.
fn outline(parts: &[Profile]) -> Result<Profile, NoCommonEvent> {
    let mut sum =
        Profile { header: parts[parts.len() - 1].header.clone(), end: Some(End::default()), ..Profile::default() };
    sum.header.events.clear();
    for event in parts.iter().flat_map(|part| &part.header.events) {
        let copies: Option<Vec<_>> =
            parts.iter().map(|part| Some(&part.header.events[position(part, event)?])).collect();
        match copies {
            _ if position(&sum, event).is_some() => {}
            None => sum.warnings.push(format!("{} is left out, because not every profile has it", event.name)),
            Some(copies) => {
                let mut event = event.clone();
                if copies.iter().any(|copy| (copy.period, copy.frequency) != (event.period, event.frequency)) {
                    (event.period, event.frequency) = (0, 0);
                }
                if copies.iter().any(|copy| copy.excludes_kernel != event.excludes_kernel) {
                    sum.warnings.push(format!(
                        "only some of the profiles include the kernel in {}; record all with :u",
                        event.name
                    ));
                }
                sum.header.events.push(event);
            }
        }
    }
    if sum.sampled_events().is_empty() {
        let names =
            |part: &Profile| part.header.events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>().join(", ");
        return Err(NoCommonEvent(parts.iter().map(names).collect::<Vec<_>>().join("; ")));
    }
    sum.events.resize(sum.header.events.len(), EventSummary::default());
    Ok(sum)
}

fn align_process_names(parts: &mut [Profile], families: &[Vec<String>]) {
    let process_names = |profile: &Profile, families: &[String]| -> Vec<(String, String)> {
        let programs = profile.modules.iter().zip(families).filter(|(module, _)| module.is_program);
        programs
            .map(|(module, family)| (family.clone(), module.name().chars().take(Thread::LONGEST_NAME).collect()))
            .collect()
    };
    let latest: FxHashMap<_, _> =
        process_names(&parts[parts.len() - 1], &families[parts.len() - 1]).into_iter().collect();
    for (part, families) in parts.iter_mut().zip(families) {
        let renamed = process_names(part, families).into_iter();
        let renamed: FxHashMap<_, _> =
            renamed.filter_map(|(family, name)| Some((name, latest.get(&family)?))).collect();
        for thread in &mut part.threads {
            renamed.get(&thread.process).into_iter().for_each(|name| thread.process.clone_from(name));
        }
    }
}

impl Places {
    fn stack(&self, stack: u32) -> u32 {
        if stack > CUT_STACK { stack + self.stack_shift } else { stack }
    }

    fn source(&self, Source { event, thread, cpu, stack }: Source) -> Option<Source> {
        Some(Source {
            event: self.events[event as usize]?,
            thread: thread + self.first_thread,
            cpu,
            stack: self.stack(stack),
        })
    }
}

impl Profile {
    /// A function takes its module and its place from the last part that has it.
    fn add_code(&mut self, part: &Profile, places: &Places, numbers: &[u32]) {
        let (first_module, first_location) = (self.modules.len() as u32, self.locations.len() as u32);
        let (first_frame, file) = (self.frames.len() as u32, |file: u32| places.files[file as usize]);
        self.modules.extend(part.modules.iter().cloned());
        self.sources.extend(
            part.sources.values().map(|&stamp| (file(stamp.file), SourceStamp { file: file(stamp.file), ..stamp })),
        );
        for (function, &number) in part.functions.iter().zip(numbers) {
            self.functions[number as usize] =
                Function { module: function.module + first_module, file: file(function.file), ..function.clone() };
        }
        self.frames.extend(part.frames.iter().map(|frame| Frame {
            function: numbers[frame.function as usize],
            file: file(frame.file),
            line: frame.line,
        }));
        self.locations.extend(part.locations.iter().map(|Location { module, address, frames }| Location {
            module: module + first_module,
            address: *address,
            frames: frames.start + first_frame..frames.end + first_frame,
        }));
        self.stacks.extend(part.stacks[2..].iter().map(|stack| Stack {
            parent: places.stack(stack.parent),
            location: stack.location + first_location,
            is_cut: stack.is_cut,
        }));
    }

    fn add_samples(&mut self, part: &Profile, places: &Places) {
        let first_run = self.runs.len() as u32;
        self.threads.extend(part.threads.iter().map(|thread| Thread { run: thread.run + first_run, ..thread.clone() }));
        self.tallies.extend(part.tallies.iter().filter_map(|(&source, &tally)| Some((places.source(source)?, tally))));
        self.timeline.extend(part.timeline.iter().filter_map(|&sample| {
            let Source { event, thread, stack, .. } = places.source(sample.source())?;
            Some(Sample { event, thread, stack, ..sample })
        }));
    }

    /// `own_events` gives the part's number for each event of the sum.
    fn add_totals(&mut self, part: Profile, own_events: &[usize]) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        for (sum, &own) in self.events.iter_mut().zip(own_events) {
            let more = &part.events[own];
            sum.sampled += more.sampled;
            add(&mut sum.truncated, more.truncated);
            sum.totals.add(&more.totals);
        }
        let run = |run: &Run| Run { counts: own_events.iter().map(|&own| run.counts[own]).collect(), ..*run };
        self.runs.extend(part.runs.iter().map(run));
        self.header.covers_whole_cpus |= part.header.covers_whole_cpus;
        self.end = self.end.take().zip(part.end).map(|(mut sum, more)| {
            add(&mut sum.elapsed_ns, more.elapsed_ns);
            add(&mut sum.user_ns, more.user_ns);
            add(&mut sum.system_ns, more.system_ns);
            sum
        });
        self.warnings.extend(part.warnings);
    }
}
