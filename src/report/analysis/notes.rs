//! The notes in a report: what a reader must know before trusting the figures, and what to do about it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::call_tree::Item;
use super::text::{counted, grouped, printable, share};
use super::view::View;
use crate::profile::{EventInfo, EventKind, EventSummary, ModuleId, ModuleKind, Note, NoteKind, Profile, Via};

/// Less than this share of a profile isn't worth a line.
const NOTABLE: f64 = 0.03;
/// Counting a call takes some microseconds, which distorts the times if calls are less than this far apart.
const DISTORTING_INTERVAL_NS: u64 = 100_000;

/// The event that a check looks at.
struct Subject<'a> {
    profile: &'a Profile,
    event: &'a EventInfo,
    summary: &'a EventSummary,
}

type Check = fn(&Subject<'_>) -> Option<String>;

/// What is checked for each event, in the order in which the notes appear.
const CHECKS: [(NoteKind, Check); 9] = [
    (NoteKind::Coverage, no_samples),
    (NoteKind::Accuracy, polled),
    (NoteKind::Accuracy, estimated),
    (NoteKind::Coverage, on_some_cores),
    (NoteKind::Loss, lost),
    (NoteKind::Loss, throttled),
    (NoteKind::Coverage, multiplexed),
    (NoteKind::Coverage, unsampled),
    (NoteKind::Accuracy, overweight),
];

/// The notes that follow from the figures, and then those that the profile holds. Each is one line and safe to print.
pub fn all(view: &View<'_>) -> Vec<Note> {
    let profile = view.profile;
    let mut notes: Vec<_> = filters(view).into_iter().map(|text| Note::new(NoteKind::Filter, text)).collect();
    notes.extend(super::ranks::notes(&profile.runs).into_iter().map(|text| Note::new(NoteKind::Coverage, text)));
    for event in view.measured_events() {
        let subject = Subject { profile, event: profile.event(event), summary: &profile.summaries[event] };
        let name = &subject.event.name;
        let is_clear = |text: &str| view.other_measured().next().is_none() || text.starts_with(&format!("{name} was "));
        let named = |text: String| if is_clear(&text) { text } else { format!("{name}: {text}") };
        for (kind, check) in CHECKS {
            notes.extend(check(&subject).map(|text| Note::new(kind, named(text))));
        }
    }
    notes.extend(super::cuts::notes(view, NOTABLE).into_iter().map(|text| Note::new(NoteKind::Loss, text)));
    notes.extend(missing_names(view).map(|text| Note::new(NoteKind::Symbols, text)));
    notes.extend(about_calls(view).into_iter().map(|text| Note::new(NoteKind::Calls, text)));
    notes.iter().chain(&profile.notes).map(|note| Note::new(note.kind, printable(&note.text))).collect()
}

/// The texts of [`all`].
pub fn texts(view: &View<'_>) -> Vec<String> {
    all(view).into_iter().map(|note| note.text).collect()
}

/// What the filters did, if there are any.
pub fn filters(view: &View<'_>) -> Vec<String> {
    let moved = view.profile.hidden_by.as_ref().map(|flags| {
        let percent = 100.0 * view.share(view.profile.summaries[view.options.event].moved.weight);
        format!("{flags} left frames out, and gave their self cost, {percent:.1}% of the total, to their callers")
    });
    hidden(view).into_iter().chain(moved).collect()
}

fn hidden(view: &View<'_>) -> Option<String> {
    let (flags, all) = (view.profile.filtered_by.as_ref()?, view.profile.summaries[view.options.event].sampled);
    let hidden = view.hidden();
    Some(format!(
        "{flags} hid {} of {}, {:.1}% of the total{}",
        grouped(hidden.samples),
        counted(all.samples, "sample"),
        100.0 * share(hidden.weight, all.weight),
        if view.is_empty() { "; nothing matches" } else { "; shares are of the rest" }
    ))
}

fn amount(subject: &Subject<'_>, weight: u64) -> String {
    match subject.event {
        event if event.kind == EventKind::WallTime => format!("{:.3} s", weight as f64 / 1e9),
        event if event.is_time() && weight < 1_000_000_000 => format!("{:.1} ms of CPU time", weight as f64 / 1e6),
        event if event.is_time() => format!("{:.2} s of CPU time", weight as f64 / 1e9),
        event => format!("{} {}", grouped(weight), event.name),
    }
}

fn how_to_sample_more(subject: &Subject<'_>) -> &'static str {
    if subject.event.period == 0 { "raise -F" } else { "lower -c" }
}

fn how_to_sample_less(subject: &Subject<'_>) -> &'static str {
    if subject.event.period == 0 { "lower -F" } else { "raise -c" }
}

fn no_samples(subject: &Subject<'_>) -> Option<String> {
    let (event, summary) = (subject.event, subject.summary);
    let count = summary.totals.count;
    let waited =
        subject.profile.end.as_ref().filter(|end| event.is_time() && end.elapsed_ns / 20 > count.max(5_000_000));
    // A set has events for every type of core.
    let is_elsewhere = !event.core_types.is_empty() && summary.totals.enabled_ns == 0;
    (summary.sampled.samples == 0 && summary.totals.lost == 0 && !(is_elsewhere && event.is_in_set)).then(|| {
        match (count, waited) {
            _ if subject.profile.header.import.is_some() => format!("no samples: the file has none of {}", event.name),
            (0, _) if subject.profile.end.is_none() && summary.totals.via.is_empty() => {
                "no samples: the file ends before the first of them".into()
            }
            (0, _) if is_elsewhere && summary.totals.via == [Via::Mmap] => {
                format!("no samples: the program never ran on {}", event.core_types.join(" or "))
            }
            (0, _) if summary.totals.enabled_ns == 0 && (event.is_time() || summary.totals.via == [Via::Mmap]) => {
                "no samples: the program never ran while sampling was on".into()
            }
            (0, _) => format!("no samples: {} never occurred; try another event", event.name),
            (_, Some(end)) => format!(
                "no samples: the program used {} in {:.2} s, so it was waiting, not computing",
                amount(subject, count),
                end.elapsed_ns as f64 / 1e9
            ),
            _ => format!(
                "no samples: {} is too little to sample; give the program more work, or {}",
                amount(subject, count),
                how_to_sample_more(subject)
            ),
        }
    })
}

fn polled(subject: &Subject<'_>) -> Option<String> {
    let event = subject.event;
    event.is_polled.then(|| format!("{} has no overflow interrupt, so it was polled: each tick of a clock was charged with the count since the last", event.name))
}

fn estimated(subject: &Subject<'_>) -> Option<String> {
    let name = &subject.event.name;
    let text = || {
        format!("{name} were counted, and spread over a clock's samples at each core's speed; -e {name} samples them")
    };
    subject.event.is_estimated.then(text)
}

fn on_some_cores(subject: &Subject<'_>) -> Option<String> {
    let EventInfo { name, core_types, .. } = subject.event;
    // An event that is named after its PMU says so itself.
    (!core_types.is_empty() && !name.starts_with(&core_types[0])).then(|| {
        let types = core_types.join(" and ");
        format!(
            "{name} was sampled only on {types}, and work on other cores is missing; taskset keeps a program on those"
        )
    })
}

fn lost(subject: &Subject<'_>) -> Option<String> {
    let summary = subject.summary;
    let part = share(summary.totals.lost, summary.totals.lost.saturating_add(summary.sampled.samples));
    (part >= 0.005).then(|| {
        format!(
            "{:.1}% of samples were lost to full buffers, which can skew shares; {}, or raise `ulimit -l`",
            100.0 * part,
            how_to_sample_less(subject)
        )
    })
}

fn throttled(subject: &Subject<'_>) -> Option<String> {
    let times = subject.summary.totals.throttled;
    (times > 0).then(|| {
        format!(
            "the kernel throttled sampling {}, leaving gaps; {}",
            counted(times, "time"),
            how_to_sample_less(subject)
        )
    })
}

fn multiplexed(subject: &Subject<'_>) -> Option<String> {
    let totals = &subject.summary.totals;
    let part = share(totals.running_ns, totals.enabled_ns);
    (totals.enabled_ns > 0 && part < 1.0 - NOTABLE).then(|| {
        format!(
            "{} had a counter only {:.0}% of the time, and amounts cover that part; sample fewer events at once",
            subject.event.name,
            100.0 * part
        )
    })
}

fn unsampled(subject: &Subject<'_>) -> Option<String> {
    let (event, summary) = (subject.event, subject.summary);
    let typical_weight = summary.sampled.weight.checked_div(summary.sampled.samples)?;
    let missed = summary.unsampled().saturating_sub(summary.totals.lost.saturating_mul(typical_weight));
    let part = share(missed, summary.totals.count);
    if part < NOTABLE || missed <= typical_weight.saturating_mul(2) {
        return None;
    }
    let short_tasks = format!("in threads or processes too short to be sampled; {}", how_to_sample_more(subject));
    let in_kernel =
        subject.profile.end.as_ref().map(|end| share(end.system_ns, end.system_ns.saturating_add(end.user_ns)));
    let cause = match in_kernel {
        _ if summary.totals.throttled > 0 => "counted while sampling was throttled".into(),
        _ if subject.profile.header.covers_whole_cpus => "on idle CPUs, or in a mode that was left out".into(),
        _ if summary.totals.via == [Via::Timer] => {
            format!("in bursts or threads too short for the timer; {}", how_to_sample_more(subject))
        }
        _ if event.kind == EventKind::WallTime => short_tasks,
        _ if event.is_time() && event.excludes_user => "in user mode, which was left out".into(),
        Some(in_kernel) if event.is_time() && event.excludes_kernel && in_kernel >= part * 0.7 => {
            let remedy = if summary.totals.via == [Via::Signal] {
                "use --via mmap as root for that"
            } else if event.name.contains(":u") {
                "leave out :u for that"
            } else {
                "that takes root, or kernel.perf_event_paranoid 1"
            };
            format!("in the kernel, which was not sampled; {remedy}")
        }
        _ if event.is_time() && event.excludes_kernel => {
            format!("in the kernel, which was not sampled, or {short_tasks}")
        }
        _ => short_tasks,
    };
    Some(format!("{:.0}% of the total ({}) is in no sample: it was {cause}", 100.0 * part, amount(subject, missed)))
}

fn overweight(subject: &Subject<'_>) -> Option<String> {
    let summary = subject.summary;
    let ratio = share(summary.sampled.weight, summary.totals.count);
    (subject.profile.end.is_some() && !subject.event.is_time() && ratio > 1.0 + NOTABLE).then(|| {
        format!("the samples stand for {ratio:.2} times the counter's total, because this kernel misreports periods under -F; use -c N")
    })
}

/// Advice for the one module whose missing names hide the most.
fn missing_names(view: &View<'_>) -> Option<String> {
    let profile = view.profile;
    let mut hidden: FxHashMap<(ModuleId, bool), u64> = FxHashMap::default();
    for (index, cost) in &view.functions {
        let function = &profile.functions[*index];
        // Rust inlines so much that a profile without debug info hides most functions.
        if function.is_unnamed || profile.module_of(*index).built_by_rustc && function.line == 0 {
            let weight = hidden.entry((function.module, function.is_unnamed)).or_default();
            *weight = weight.saturating_add(cost.own.weight);
        }
    }
    let ((module, is_unnamed), weight) = hidden.into_iter().max_by_key(|&(key, weight)| (weight, key))?;
    let module = &profile.modules[module];
    let (name, percent) = (module.name(), 100.0 * view.share(weight));
    let cargo = "set debug = \"limited\" under [profile.release] in Cargo.toml";
    let advice = match module.kind() {
        _ if view.share(weight) < NOTABLE => return None,
        ModuleKind::File if !is_unnamed => {
            return Some(format!(
                "{name} has no debug info, so inlined functions are hidden; use `cargo pmcprof`, or {cargo}"
            ));
        }
        // The importer's own notes say why.
        _ if profile.header.import.is_some() && module.build_id.is_empty() => return None,
        ModuleKind::File if module.built_by_rustc => format!("{cargo}, and remove any strip setting"),
        ModuleKind::File if name == "[vdso]" => return None,
        ModuleKind::File if module.path.starts_with("/usr/") || module.path.starts_with("/lib") => {
            "install its debug package (-dbgsym, -dbg or -debuginfo) and run again".into()
        }
        ModuleKind::File => "build it with -g and don't strip it, or pass --symbol-dir".into(),
        ModuleKind::Jit => {
            "have the runtime write /tmp/perf-PID.map or a jitdump, as node does with --perf-basic-prof".into()
        }
        ModuleKind::Kernel | ModuleKind::Unknown | ModuleKind::Waiting | ModuleKind::Ready => return None,
    };
    Some(format!("{percent:.0}% is in code of {name} that has no names; {advice}"))
}

fn about_calls(view: &View<'_>) -> Vec<String> {
    let (profile, mut notes) = (view.profile, Vec::new());
    if view.calls.is_empty() {
        return notes;
    }
    let events = || profile.header.events.iter().zip(profile.summaries.iter()).filter(|(event, _)| !event.is_sampled());
    for (event, summary) in events().filter(|(_, summary)| summary.unsampled() > 0) {
        let is_exact = profile.filtered_by.is_none() && view.options.by.is_none();
        notes.push(format!(
            "the records of {} of {} {} were lost, so the counts by caller are too low{}",
            grouped(summary.unsampled()),
            grouped(summary.totals.count),
            event.name,
            if is_exact { "; the total is exact" } else { ", as are those of any part" }
        ));
    }
    let inlined = profile.locations.ids().flat_map(|location| profile.frames(location).iter().rev().skip(1));
    let inlined: FxHashSet<_> = inlined.map(|frame| frame.function).collect();
    let counted_too =
        view.functions.iter().filter(|(function, _)| view.calls.contains_key(function) && inlined.contains(function));
    let counted_too: Vec<_> = counted_too.map(|&(function, _)| function).collect();
    match &*counted_too {
        [] => {}
        _ if !view.has_all_calls() => notes.extend(counted_too.iter().map(|&function| {
            format!("{} is also inlined, and only real calls are counted", view.name(Item::Function(function)))
        })),
        _ if view.options.no_inline => {}
        [first, ..] => notes.push(format!(
            "only real calls are counted, so costs per call are too high for the {} also inlined, such as {}; `report --no-inline` corrects them",
            counted(counted_too.len() as u64, "function"),
            view.plain_name_within(*first, 40)
        )),
    }
    let by_breakpoint = events().filter(|(event, _)| !event.is_patched);
    let calls = by_breakpoint.fold(0_u64, |sum, (_, summary)| sum.saturating_add(summary.totals.count));
    if view.event().is_time()
        && calls > 1000
        && profile.end.as_ref().is_some_and(|end| end.elapsed_ns / calls < DISTORTING_INTERVAL_NS)
    {
        notes.push(format!(
            "counting {} slowed them, which inflates their time; take times from a run without --calls",
            counted(calls, "call")
        ));
    }
    notes
}
