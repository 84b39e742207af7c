//! Refuses a report that would be vastly larger than its profile, before any of it is built.

use super::groups::{self, By};
use crate::profile::{EventId, Frame, LocationId, Profile, Table, TallyKey, ThreadId};

const MOST_TREE_NODES: u64 = 30_000_000;
/// A node counts once more for each this many bytes that a row about it may have.
const BYTES_PER_NODE: usize = 1024;
/// The bytes that each event adds to a row, apart from the event's name.
const BYTES_PER_EVENT: usize = 128;
const MOST_WRITTEN_FRAMES: u64 = 4_000_000_000;
/// A name counts as one frame more for each this many bytes.
const BYTES_PER_FRAME: usize = 64;
/// One stack is held in memory as it is written.
const MOST_FRAMES_IN_A_STACK: u64 = 20_000_000;
const MOST_COMPARED_COSTS: usize = 1_000_000_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    #[error("the call tree would have over 30 million frames; narrow it with --time or --comm, or leave out --by")]
    Tree,
    #[error(
        "its stacks, written out, would have over 4 billion frames, or one of them 20 million; narrow it with --time, --comm or --ignore"
    )]
    Stacks,
    #[error("its functions times its runs are over a billion; record fewer runs")]
    Runs,
    #[error("a browser can't hold it, even with one sample of each thread; narrow it with --time, --comm or --ignore")]
    Page,
}

/// For each tally, the sum of `costs` over the locations of its stack.
fn stack_costs(profile: &Profile, costs: &Table<LocationId, u64>) -> impl Iterator<Item = u64> {
    let sums = profile.fold_stacks(0, |sum, location| sum + costs[location]);
    profile.tallies.keys().map(move |key| sums[key.stack])
}

/// For each location, the sum of `cost` over its frames.
fn location_costs(profile: &Profile, cost: impl Fn(&Frame) -> usize) -> Table<LocationId, u64> {
    let of_location = |location| profile.frames(location).iter().map(|frame| cost(frame) as u64).sum();
    profile.locations.ids().map(of_location).collect()
}

/// The check that every report needs.
pub fn check_tree(profile: &Profile, by: Option<By>) -> Result<(), TooLarge> {
    check_trees(profile, by, |key| (key.event, ThreadId(0)))
}

/// The check for a timeline, which has a tree for each thread, and another whenever a thread is renamed.
pub fn check_timeline(profile: &Profile) -> Result<(), TooLarge> {
    check_trees(profile, None, |key| (key.event, key.thread))
}

/// Within a group, the tallies for which `tree` returns the same value share a tree.
fn check_trees(profile: &Profile, by: Option<By>, tree: fn(&TallyKey) -> (EventId, ThreadId)) -> Result<(), TooLarge> {
    let events = profile.sampled_events().map(|(_, event)| event);
    let columns: usize = events.map(|event| BYTES_PER_EVENT + event.name.len() + event.generic_name.len()).sum();
    let costs = location_costs(profile, |frame| {
        let function = &profile.functions[frame.function];
        1 + (columns + function.name.len() + profile.files[function.file].len()) / BYTES_PER_NODE
    });
    let root = 1 + (columns / BYTES_PER_NODE) as u64;
    // Counting every stack in full is a quick upper bound, so only a large profile needs the exact count below.
    if stack_costs(profile, &costs).fold(0, |all: u64, cost| all.saturating_add(root + cost)) <= MOST_TREE_NODES {
        return Ok(());
    }
    let (mut last_tree, mut trees, mut nodes) = (profile.stacks.map(|_| 0_u32), 0, 0);
    for mut group in groups::split(profile, EventId(0), by) {
        group.tallies.sort_by_key(|(key, _)| tree(key));
        for tallies in group.tallies.chunk_by(|a, b| tree(&a.0) == tree(&b.0)) {
            (trees, nodes) = (trees + 1, nodes + root);
            for mut stack in tallies.iter().map(|(key, _)| key.stack) {
                while !stack.is_root() && std::mem::replace(&mut last_tree[stack], trees) != trees {
                    let top = profile.stacks[stack];
                    (stack, nodes) = (top.parent, nodes + costs[top.location]);
                }
                if nodes > MOST_TREE_NODES {
                    return Err(TooLarge::Tree);
                }
            }
        }
    }
    Ok(())
}

/// The check for formats that write each stack out in full.
pub fn check_stacks(profile: &Profile) -> Result<(), TooLarge> {
    let costs = location_costs(profile, |frame| 1 + profile.functions[frame.function].name.len() / BYTES_PER_FRAME);
    let add =
        |all: u64, cost| Some(all + cost).filter(|&all| cost <= MOST_FRAMES_IN_A_STACK && all <= MOST_WRITTEN_FRAMES);
    stack_costs(profile, &costs).try_fold(0, add).map(drop).ok_or(TooLarge::Stacks)
}

/// The check for a comparison, which has each function's cost in each run.
pub fn check_runs(profile: &Profile) -> Result<(), TooLarge> {
    match profile.functions.len().saturating_mul(profile.runs.len()) {
        ..=MOST_COMPARED_COSTS => Ok(()),
        _ => Err(TooLarge::Runs),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::tests::{builder, built};
    use crate::profile::{FunctionId, Sample, StackId, Thread};

    /// One recursion, with samples in each of `threads` at each of its last `tallied` levels.
    fn recursion(depth: usize, threads: u32, tallied: u32) -> Profile {
        let (mut builder, module) = builder();
        let location = builder.add_location(module, 0);
        let deepest = builder.stack(false, std::iter::repeat_n(location, depth));
        for tid in 0..threads {
            let thread = builder.add_thread(Thread { tid, ..Thread::default() });
            for stack in (0..tallied).map(|up| StackId(deepest.0 - up)) {
                builder.add_sample(Sample { thread, stack, weight: 1, ..Sample::default() });
            }
        }
        built(builder)
    }

    #[test]
    fn a_stack_that_many_threads_share_counts_once_for_each_tree() {
        let profile = recursion(100_000, 400, 1);
        assert_eq!([None, Some(By::Thread)].map(|by| check_tree(&profile, by)), [Ok(()), Err(TooLarge::Tree)]);
    }

    #[test]
    fn a_thread_has_a_timeline_for_each_of_its_names() {
        let mut profile = recursion(100_000, 400, 1);
        profile.threads.iter_mut().for_each(|thread| thread.tid = 1);
        assert_eq!((check_tree(&profile, Some(By::Thread)), check_timeline(&profile)), (Ok(()), Err(TooLarge::Tree)));
    }

    #[test]
    fn a_long_name_counts_wherever_it_would_be_repeated() {
        let checks = |depth, length| {
            let mut profile = recursion(depth, 1, 1);
            profile.functions[FunctionId(0)].name = "f".repeat(length);
            (check_tree(&profile, None), check_stacks(&profile))
        };
        assert_eq!(checks(500_000, 500), (Ok(()), Ok(())));
        assert_eq!(checks(100_000, 64 << 10), (Ok(()), Err(TooLarge::Stacks)));
        assert_eq!(checks(500_000, 64 << 10).0, Err(TooLarge::Tree));
    }

    #[test]
    fn a_sample_at_every_depth_makes_a_small_tree_and_endless_lines() {
        let profile = recursion(100_000, 1, 100_000);
        assert_eq!((check_tree(&profile, None), check_stacks(&profile)), (Ok(()), Err(TooLarge::Stacks)));
        assert_eq!(check_stacks(&recursion(100_000, 1, 1000)), Ok(()));
    }
}
