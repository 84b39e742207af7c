//! Refuses a report that would be vastly larger than its profile, before any of it is built.

use super::groups::{self, By};
use crate::profile::{CUT_STACK, Profile};

const MOST_TREE_NODES: u64 = 30_000_000;
const MOST_SPELLED_FRAMES: u64 = 4_000_000_000;
/// A name counts as one frame more for each this many bytes.
const BYTES_PER_FRAME: usize = 64;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    #[error("the call tree would have over 30 million frames; narrow it with --time or --comm, or leave out --by")]
    Tree,
    #[error("its stacks, written out, would have over 4 billion frames; narrow it with --time, --comm or --ignore")]
    Stacks,
}

/// The sum of `cost` over the locations of every tallied stack.
fn over_tallies(profile: &Profile, cost: impl Fn(u32) -> u64) -> u64 {
    let costs: Vec<_> = (0..profile.locations.len() as u32).map(cost).collect();
    let mut sums = vec![0; 2];
    profile.stacks[2..].iter().for_each(|top| sums.push(sums[top.parent as usize] + costs[top.location as usize]));
    profile.tallies.keys().fold(0, |all: u64, source| all.saturating_add(sums[source.stack as usize]))
}

/// For every report.
pub fn check_tree(profile: &Profile, by: Option<By>) -> Result<(), TooLarge> {
    let frames = |location| profile.frames(location).len() as u64;
    if over_tallies(profile, frames) <= MOST_TREE_NODES {
        return Ok(());
    }
    let (mut last_tree, mut trees, mut nodes) = (vec![0_u32; profile.stacks.len()], 0, 0);
    for mut group in groups::split(profile, 0, by) {
        group.tallies.sort_by_key(|(source, _)| source.event);
        for tallies in group.tallies.chunk_by(|a, b| a.0.event == b.0.event) {
            trees += 1;
            for mut stack in tallies.iter().map(|(source, _)| source.stack) {
                while stack > CUT_STACK && std::mem::replace(&mut last_tree[stack as usize], trees) != trees {
                    let top = profile.stacks[stack as usize];
                    (stack, nodes) = (top.parent, nodes + frames(top.location));
                }
                if nodes > MOST_TREE_NODES {
                    return Err(TooLarge::Tree);
                }
            }
        }
    }
    Ok(())
}

/// For those that go through each stack from end to end.
pub fn check_stacks(profile: &Profile) -> Result<(), TooLarge> {
    let length = |function: u32| 1 + (profile.functions[function as usize].name.len() / BYTES_PER_FRAME) as u64;
    match over_tallies(profile, |location| profile.frames(location).iter().map(|frame| length(frame.function)).sum()) {
        ..=MOST_SPELLED_FRAMES => Ok(()),
        _ => Err(TooLarge::Stacks),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Additions, Chunk, EventInfo, Header, Module, Sample, Thread};

    /// One recursion, with samples in each of `threads` at each of its last `tallied` levels.
    fn recursion(depth: u32, threads: u32, tallied: u32) -> Profile {
        let rest = Chunk {
            header: Some(Header { events: vec![EventInfo::default()], ..Header::default() }),
            modules: vec![Module::default()],
            threads: (0..threads).map(|tid| Thread { tid, ..Thread::default() }).collect(),
            ..Chunk::default()
        };
        let sample = |thread, stack| Sample { microseconds: 0, event: 0, thread, cpu: 0, stack, weight: 1 };
        let samples = (0..threads).flat_map(|thread| (0..tallied).map(move |up| sample(thread, depth + 1 - up)));
        let stacks = (1..=depth).map(|parent| (parent, 0)).collect();
        let mut profile = Profile::default();
        let all = Additions { rest, locations: vec![(0, 0)], names: Vec::new(), stacks, samples: samples.collect() };
        profile.add(all, |sample, _| Some(sample)).unwrap();
        profile.conclude();
        profile
    }

    #[test]
    fn a_stack_that_many_threads_share_counts_once_for_each_tree() {
        let profile = recursion(100_000, 400, 1);
        assert_eq!([None, Some(By::Thread)].map(|by| check_tree(&profile, by)), [Ok(()), Err(TooLarge::Tree)]);
    }

    #[test]
    fn a_sample_at_every_depth_makes_a_small_tree_and_endless_lines() {
        let profile = recursion(100_000, 1, 100_000);
        assert_eq!((check_tree(&profile, None), check_stacks(&profile)), (Ok(()), Err(TooLarge::Stacks)));
        assert_eq!(check_stacks(&recursion(100_000, 1, 1000)), Ok(()));
    }
}
