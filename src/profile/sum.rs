//! Adds several profiles up to one. Matching functions share an entry, and each run stays apart.
//!
//! The parts are tallied already and have no samples to give a builder, so their tables are appended with new ids.

use rustc_hash::{FxHashMap, FxHashSet};

use super::chunk::{Frame, Function, Note, Sample, Thread};
use super::event::{EventInfo, EventKind};
use super::ids::{EventId, FileId, FunctionId, Id, LabelSetId, RunId, StackId, Table};
use super::matching::{CommonNames, common_function_ids, common_module_names};
use super::model::{EventSummary, Location, Profile, Stack};
use super::tally::TallyKey;
use super::wire::{End, Import, NoteKind, Run};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Adding,
    /// Also gives the processes of a renamed program the name that they have in the last profile.
    Comparing,
}

pub struct Sum {
    pub profile: Profile,
    /// Each part's first run.
    pub first_runs: Vec<RunId>,
}

#[derive(Debug, thiserror::Error)]
#[error("the profiles have no event in common ({0}), and different events don't mix; record them with the same -e")]
pub struct NoCommonEvent(String);

/// Turns one part's ids into the sum's.
struct IdMap {
    /// `None` for an event that the sum leaves out.
    events: Table<EventId, Option<EventId>>,
    files: Table<FileId, FileId>,
    functions: Table<FunctionId, FunctionId>,
    /// How far the ids move in the tables that are simply appended.
    thread_shift: usize,
    stack_shift: usize,
    label_set_shift: usize,
}

impl Sum {
    /// `parts` isn't empty. Only the events that all of them have are kept.
    pub fn of(mut parts: Vec<Profile>, purpose: Purpose) -> Result<Self, NoCommonEvent> {
        if parts.len() == 1 {
            return Ok(Self { profile: parts.remove(0), first_runs: vec![RunId(0)] });
        }
        let (mut profile, mut first_runs) = (empty_sum(&parts)?, Vec::new());
        let module_names = common_module_names(&parts);
        let functions = common_function_ids(&parts, &module_names);
        if purpose == Purpose::Comparing {
            align_process_names(&mut parts, &module_names);
        }
        let count = functions.iter().flat_map(|ids| ids.iter()).max().map_or(0, |last| last.index() + 1);
        profile.functions.resize(count, Function::default());
        let mut files = FxHashMap::from_iter([(String::new(), FileId::UNKNOWN)]);
        for (part, functions) in parts.into_iter().zip(functions) {
            first_runs.push(profile.runs.next_id());
            let file = |path: &String| *files.entry(path.clone()).or_insert_with(|| profile.files.add(path.clone()));
            let mut ids = IdMap {
                events: part.summaries.map(|_| None),
                files: part.files.map(file),
                functions,
                thread_shift: profile.threads.len(),
                stack_shift: profile.stacks.len() - StackId::ROOTS,
                label_set_shift: profile.label_sets.len() - 1,
            };
            let own_events: Table<EventId, _> =
                profile.header.events.iter().filter_map(|event| find_event(&part, event)).collect();
            own_events.entries().for_each(|(event, &own)| ids.events[own] = Some(event));
            profile.add_code(&part, &ids);
            profile.add_samples(&part, &ids);
            profile.add_totals(part, &own_events);
        }
        // By text alone, since an older file has the same note without its kind.
        let mut seen = FxHashSet::default();
        profile.notes.retain(|note| seen.insert(note.text.clone()));
        Ok(Self { profile, first_runs })
    }
}

impl Sum {
    /// For a comparison: makes one run of each job's ranks, so that they don't pass for repeats. `new` is the first part of
    /// the new side, and this gives that side's first run.
    pub fn join_ranks(&mut self, new: usize) -> RunId {
        let (profile, mut runs, mut first_new_run) = (&mut self.profile, Table::<RunId, Run>::default(), RunId(0));
        let (mut moved, mut of_job) = (Table::<RunId, RunId>::default(), Vec::new());
        let ends = self.first_runs.iter().skip(1).copied().chain([profile.runs.next_id()]);
        for (part, (first, end)) in self.first_runs.iter().zip(ends).enumerate() {
            if part == new {
                (first_new_run, of_job) = (runs.next_id(), Vec::new());
            }
            for (repeat, run) in profile.runs.iter().take(end.index()).skip(first.index()).enumerate() {
                let Some(&joined) = of_job.get(repeat).filter(|_| run.rank().is_some()) else {
                    moved.push(runs.add(Run { origin: None, ..run.clone() }));
                    of_job.extend(run.rank().and(moved.last().copied()));
                    continue;
                };
                let sum = &mut runs[joined];
                sum.counts.iter_mut().zip(&run.counts).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
                (sum.is_cut_short, sum.elapsed_ns) =
                    (sum.is_cut_short || run.is_cut_short, sum.elapsed_ns.max(run.elapsed_ns));
                moved.push(joined);
            }
        }
        profile.threads.iter_mut().for_each(|thread| thread.run = moved[thread.run]);
        profile.changed_sources.values_mut().for_each(|run| *run = moved[*run]);
        profile.runs = runs;
        first_new_run
    }
}

fn is_same_event(a: &EventInfo, b: &EventInfo) -> bool {
    let split = |event: &EventInfo| {
        let (name, modifiers) = event.name.split_at(event.name.find([':', '@']).unwrap_or(event.name.len()));
        let is_generic = !event.generic_name.is_empty() && event.kind != EventKind::WallTime;
        (if is_generic { event.generic_name.clone() } else { name.to_lowercase() }, modifiers.to_owned())
    };
    let ((a_name, a_modifiers), (b_name, b_modifiers)) = (split(a), split(b));
    // Where the kernel is off limits, a plain name means `:u`.
    let is_user_only = |event: &EventInfo, modifiers: &str| event.excludes_kernel && ["", ":u"].contains(&modifiers);
    a.is_sampled() == b.is_sampled()
        && a.unit() == b.unit()
        && a.core_types == b.core_types
        && (a.name == b.name
            || a.is_sampled()
                && a_name == b_name
                && (a_modifiers == b_modifiers || is_user_only(a, &a_modifiers) && is_user_only(b, &b_modifiers)))
}

fn find_event(profile: &Profile, event: &EventInfo) -> Option<EventId> {
    profile.header.events.ids().find(|&other| is_same_event(event, profile.event(other)))
}

/// The sum's header and events, with nothing in them yet.
fn empty_sum(parts: &[Profile]) -> Result<Profile, NoCommonEvent> {
    let mut sum =
        Profile { header: parts[parts.len() - 1].header.clone(), end: Some(End::default()), ..Profile::default() };
    sum.header.events.clear();
    // A sum lacks what any part does.
    sum.header.import = parts.iter().filter_map(|part| part.header.import.clone()).reduce(|a, b| Import {
        lacks_times: a.lacks_times || b.lacks_times,
        lacks_cpus: a.lacks_cpus || b.lacks_cpus,
        lacks_threads: a.lacks_threads || b.lacks_threads,
        lacks_quality: a.lacks_quality || b.lacks_quality,
        format: if a.lacks_times { a.format } else { b.format },
    });
    let mut seen = FxHashSet::default();
    let all = parts.iter().flat_map(|part| part.header.events.iter());
    for event in
        all.filter(|event| seen.insert((&event.name, &event.core_types, event.excludes_kernel, event.kind as u8)))
    {
        let copies: Option<Vec<_>> = parts.iter().map(|part| Some(part.event(find_event(part, event)?))).collect();
        let is_known = find_event(&sum, event).is_some();
        let mut note = |text: String| sum.notes.push(Note::new(NoteKind::Comparison, text));
        match copies {
            _ if is_known => {}
            // Nobody asked for it.
            None if event.is_estimated => {}
            None => note(format!("{} is left out, because not every profile has it", event.name)),
            Some(copies) => {
                let mut event =
                    EventInfo { is_estimated: copies.iter().any(|copy| copy.is_estimated), ..event.clone() };
                if copies.iter().any(|copy| (copy.period, copy.frequency) != (event.period, event.frequency)) {
                    (event.period, event.frequency) = (0, 0);
                }
                if copies.iter().any(|copy| copy.excludes_kernel != event.excludes_kernel) {
                    note(format!("only some of the profiles include the kernel in {}; record all with :u", event.name));
                }
                sum.header.events.push(event);
            }
        }
    }
    if sum.sampled_events().next().is_none() {
        let names =
            |part: &Profile| part.header.events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>().join(", ");
        return Err(NoCommonEvent(parts.iter().map(names).collect::<Vec<_>>().join("; ")));
    }
    sum.summaries = sum.header.events.map(|_| EventSummary::default());
    Ok(sum)
}

fn align_process_names(parts: &mut [Profile], module_names: &[CommonNames]) {
    let process_names = |profile: &Profile, module_names: &CommonNames| -> Vec<(String, String)> {
        let programs = profile.modules.iter().zip(module_names.iter()).filter(|(module, _)| module.is_program);
        programs
            .map(|(module, common)| (common.clone(), module.name().chars().take(Thread::LONGEST_NAME).collect()))
            .collect()
    };
    let latest: FxHashMap<_, _> =
        process_names(&parts[parts.len() - 1], &module_names[parts.len() - 1]).into_iter().collect();
    for (part, module_names) in parts.iter_mut().zip(module_names) {
        let renamed = process_names(part, module_names).into_iter();
        let renamed: FxHashMap<_, _> =
            renamed.filter_map(|(common, name)| Some((name, latest.get(&common)?))).collect();
        for thread in part.threads.iter_mut() {
            if let Some(name) = renamed.get(&thread.process) {
                thread.process.clone_from(name);
            }
        }
    }
}

fn shifted<I: Id>(id: I, shift: usize) -> I {
    I::new(id.index() + shift)
}

impl IdMap {
    fn stack(&self, stack: StackId) -> StackId {
        if stack.is_root() { stack } else { shifted(stack, self.stack_shift) }
    }

    fn key(&self, TallyKey { event, thread, cpu, stack, labels, holder }: TallyKey) -> Option<TallyKey> {
        let (thread, stack) = (shifted(thread, self.thread_shift), self.stack(stack));
        let labels = if labels == LabelSetId::EMPTY { labels } else { shifted(labels, self.label_set_shift) };
        Some(TallyKey { event: self.events[event]?, thread, cpu, stack, labels, holder: self.stack(holder) })
    }
}

impl Profile {
    /// A function takes its module, file and line from the last part that has it.
    fn add_code(&mut self, part: &Profile, ids: &IdMap) {
        let (modules, locations, first_frame) = (self.modules.len(), self.locations.len(), self.frames.len() as u32);
        self.modules.extend_from_slice(&part.modules);
        for (&file, &stamp) in &part.source_stamps {
            let earlier = self.source_stamps.insert(ids.files[file], stamp);
            if earlier.is_some_and(|earlier| earlier.checksum != stamp.checksum) {
                self.changed_sources.insert(ids.files[file], self.runs.next_id());
            }
        }
        for (own, function) in part.functions.entries() {
            let (module, file) = (shifted(function.module, modules), ids.files[function.file]);
            self.functions[ids.functions[own]] = Function { module, file, ..function.clone() };
        }
        self.frames.extend(part.frames.iter().map(|frame| Frame {
            function: ids.functions[frame.function],
            file: ids.files[frame.file],
            line: frame.line,
        }));
        self.locations.extend(part.locations.iter().map(|Location { module, address, cut_reason, frames }| Location {
            module: shifted(*module, modules),
            address: *address,
            cut_reason: *cut_reason,
            frames: frames.start + first_frame..frames.end + first_frame,
        }));
        self.stacks.extend(part.stacks.iter().skip(StackId::ROOTS).map(|stack| Stack {
            parent: ids.stack(stack.parent),
            location: shifted(stack.location, locations),
            is_cut: stack.is_cut,
        }));
    }

    fn add_samples(&mut self, part: &Profile, ids: &IdMap) {
        let thread = |thread: &Thread| Thread { run: shifted(thread.run, self.runs.len()), ..thread.clone() };
        self.threads.extend(part.threads.iter().map(thread));
        self.label_sets.extend(part.label_sets.iter().skip(1).cloned());
        self.tallies.extend(part.tallies.iter().filter_map(|&(key, tally)| Some((ids.key(key)?, tally))));
        self.timeline.extend(part.timeline.iter().filter_map(|&sample| {
            let TallyKey { event, thread, stack, labels, holder, .. } = ids.key(sample.key())?;
            Some(Sample { event, thread, stack, labels, holder, ..sample })
        }));
    }

    /// `own_events` gives the part's id for each event of the sum.
    fn add_totals(&mut self, part: Profile, own_events: &[EventId]) {
        for (sum, &own) in self.summaries.iter_mut().zip(own_events) {
            let more = &part.summaries[own];
            sum.sampled += more.sampled;
            sum.truncated = sum.truncated.saturating_add(more.truncated);
            sum.totals.add(&more.totals);
        }
        let run = |run: &Run| Run { counts: own_events.iter().map(|&own| run.count(own)).collect(), ..run.clone() };
        self.runs.extend(part.runs.iter().map(run));
        self.header.covers_whole_cpus |= part.header.covers_whole_cpus;
        self.end = self.end.take().zip(part.end).map(|(mut sum, more)| {
            sum.add(&more);
            sum
        });
        self.notes.extend(part.notes);
    }
}
