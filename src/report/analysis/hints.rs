//! Says when a profile answers the wrong question, and what to type instead.

use super::text::share;
use super::view::View;
use crate::profile::{EventKind, Profile};

/// Below this, starting the program is much of its time.
const SHORTEST_JUDGED_NS: u64 = 200_000_000;
/// A program has mostly waited if it was on a CPU for less than this share of the time.
const LEAST_BUSY_SHARE: f64 = 0.5;
/// The same where the rest may have been spent in line for a CPU, on a busy machine or under a container's quota.
const LEAST_CONTESTED_SHARE: f64 = 0.15;
/// About how long a program stands in line after one preemption.
const DELAY_NS: u64 = 20_000_000;
const FEWEST_SAMPLES: u64 = 5;

/// Each is one line of at most 94 characters.
pub fn all(view: &View<'_>) -> Vec<String> {
    [mostly_waited(view), unoptimized(view)].into_iter().flatten().collect()
}

/// The CPU time of everything that was watched, sampled or not.
pub fn cpu_ns(profile: &Profile) -> Option<u64> {
    let clock = profile.sampled_events().find(|(_, event)| event.kind == EventKind::CpuTime);
    // On whole CPUs the clock runs while they are idle too, and another tool's file has only its samples.
    let counted = clock
        .filter(|_| !profile.header.covers_whole_cpus && profile.header.import.is_none())
        .map(|(event, _)| profile.summaries[event].totals.count);
    let reported = profile.end.as_ref().map(|end| end.cpu_ns());
    // The kernel's own figure lacks the children that nobody waited for.
    let is_whole = |&reported: &u64| reported as f64 >= 0.9 * counted.unwrap_or(0) as f64;
    reported.filter(is_whole).or(counted).filter(|&time| time > 0)
}

fn mostly_waited(view: &View<'_>) -> Option<String> {
    let end = view.profile.end.as_ref().filter(|end| end.elapsed_ns >= SHORTEST_JUDGED_NS && end.cpu_ns() > 0)?;
    let busy = share(cpu_ns(view.profile)?, end.elapsed_ns);
    // With --delay or --paused, only a launched program's CPU time covers all of the elapsed time.
    let is_comparable = end.exit_code.is_some() || !view.profile.header.is_partly_paused;
    let in_line = end.preemptions.map_or(1.0, |times| share(times.saturating_mul(DELAY_NS), end.elapsed_ns));
    let has_waited = busy < LEAST_CONTESTED_SHARE || busy + in_line < LEAST_BUSY_SHARE;
    (has_waited && is_comparable && view.event().kind != EventKind::WallTime).then(|| {
        format!(
            "it mostly waited, and used a CPU {:.0}% of the time; `pmcprof run --wall` shows what for",
            100.0 * busy
        )
    })
}

fn unoptimized(view: &View<'_>) -> Option<String> {
    let profile = view.profile;
    profile.functions.iter().find(|function| function.is_unoptimized)?;
    // The innermost real function of the user's decides for a sample.
    let deciding = profile.fold_stacks(None, |outer, location| {
        Some(profile.function_at(location, false)).filter(|&function| view.is_own(function)).or(outer)
    });
    let (mut all, mut slow, mut rust) = (0, 0, 0);
    for (function, tally) in view.tallies().filter_map(|(key, tally)| Some((deciding[key.stack]?, tally))) {
        let samples = if profile.functions[function].is_unoptimized { tally.samples } else { 0 };
        (all, slow) = (all + tally.samples, slow + samples);
        rust += if profile.module_of(function).built_by_rustc { samples } else { 0 };
    }
    let remedy = if 2 * rust > slow { "build with --release, or use `cargo pmcprof`" } else { "rebuild with -O2 -g" };
    (slow >= FEWEST_SAMPLES && 2 * slow > all)
        .then(|| format!("this build is unoptimized, so its costs mislead; {remedy}"))
}
