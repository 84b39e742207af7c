//! Says where stacks are cut, why, and what to do about it.

use rustc_hash::FxHashMap;

use super::call_tree::Item;
use super::view::View;
use crate::profile::{CutReason, FunctionId, ModuleId, ModuleKind};

/// More notes than this would hide the profile.
const MOST_NOTES: usize = 3;

#[derive(Default)]
struct Cause {
    weight: u64,
    by_function: FxHashMap<FunctionId, u64>,
}

/// A note for each module and reason that matters, if more than `notable` of the stacks are cut.
pub fn notes(view: &View<'_>, notable: f64) -> Vec<String> {
    let profile = view.profile;
    if profile.summaries[view.options.event].truncated == 0 {
        return Vec::new();
    }
    let outermost = profile.fold_stacks(None, |outer, location| outer.or(Some(location)));
    let (mut causes, mut total, mut cut) = (FxHashMap::<(ModuleId, CutReason), Cause>::default(), 0.0, 0.0);
    for (key, tally) in profile.recorded_tallies().iter().filter(|(key, _)| key.event == view.options.event) {
        total += tally.weight as f64;
        let Some(location) = outermost[key.stack].filter(|_| profile.stacks[key.stack].is_cut) else { continue };
        // The recorder's own note explains these.
        if matches!(profile.locations[location].cut_reason, CutReason::NotSeen | CutReason::NotRecorded) {
            continue;
        }
        cut += tally.weight as f64;
        let cause =
            causes.entry((profile.locations[location].module, profile.locations[location].cut_reason)).or_default();
        cause.weight = cause.weight.saturating_add(tally.weight);
        let weight = cause.by_function.entry(profile.function_at(location, false)).or_default();
        *weight = weight.saturating_add(tally.weight);
    }
    let mut causes: Vec<_> = causes.into_iter().filter(|_| cut > notable * total).collect();
    causes.sort_by_key(|(key, cause)| (std::cmp::Reverse(cause.weight), *key));
    let matters = |(index, (_, cause)): &(usize, (_, Cause))| *index == 0 || cause.weight as f64 > notable * total;
    let describe = |(_, ((module, reason), cause)): (_, ((ModuleId, _), Cause))| {
        let (module, percent) = (&profile.modules[module], 100.0 * cause.weight as f64 / total);
        let (function, weight) = cause.by_function.into_iter().max_by_key(|&(function, weight)| (weight, function))?;
        let how_many = if weight as f64 > 0.9 * cause.weight as f64 { "" } else { " most often" };
        let (name, function) = (module.name(), view.name(Item::Function(function)));
        Some(format!(
            "{percent:.0}% of stacks are cut in {name},{how_many} at {function}{}",
            if profile.header.import.is_some() { advice_for_perf(reason) } else { advice(module.kind(), reason) }
        ))
    };
    causes.into_iter().enumerate().take(MOST_NOTES).filter(matters).filter_map(describe).collect()
}

fn advice_for_perf(reason: CutReason) -> &'static str {
    match reason {
        CutReason::TooDeep | CutReason::OtherMemory | CutReason::NoStack => {
            ": perf copied too little of them; record with --call-graph dwarf,65528, or with `pmcprof run`"
        }
        CutReason::ChainEnded => {
            ": perf's list of callers ends there; record with --call-graph dwarf, or with `pmcprof run`"
        }
        _ => "",
    }
}

fn advice(kind: ModuleKind, reason: CutReason) -> &'static str {
    match (kind, reason) {
        (_, CutReason::Unknown | CutReason::NotSeen | CutReason::ChainEnded | CutReason::NotRecorded) => "",
        (_, CutReason::Unreadable) => ": the process can't be read; run pmcprof as root, or with CAP_SYS_PTRACE",
        (ModuleKind::Unknown, _) => ": its mapping was missed; raise `ulimit -l`, or try --via signal",
        (_, CutReason::TooDeep) => ": they are deeper than what was copied; try --via signal",
        (_, CutReason::OtherMemory) => ": its callers are on another stack, or outside the copy; try --via signal",
        (_, CutReason::NoRegisters) => ": a waiting thread shows too few registers for its frame; try --via signal",
        (_, CutReason::NoStack) => {
            ": the kernel copied no stack, as when a new page of it is touched; try --via signal"
        }
        (ModuleKind::Jit, _) => {
            ": it is generated code whose frames can't be worked out; have the runtime keep frame pointers, as a JVM does with -XX:+PreserveFramePointer"
        }
        (_, CutReason::NoUnwindData) => {
            ": it has no unwind data, and its instructions prove no caller; build it with -fasynchronous-unwind-tables, add .cfi directives, or install its debug package"
        }
        (_, CutReason::WrongUnwindData) => {
            ": its unwind data leads to no caller; check its .cfi directives, and that nothing overwrites the stack"
        }
    }
}
