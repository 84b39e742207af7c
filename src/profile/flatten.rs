//! Keeps a profile of deep and varied recursion small, for reports that need no call tree.
//!
//! Such a program has thousands of new frames in each sample. Once a profile has too many of those, the outer part of
//! each later stack keeps a location only where it comes last. Self costs, totals and the nearest caller of any kind stay
//! exact, and calls between outer frames don't.

use rustc_hash::{FxHashMap, FxHashSet};

use super::chunk::Chunk;
use super::ids::{Id, LocationId, StackId};

/// From this depth on, a frame is deep.
pub const DEEP: usize = 64;
/// So many deep frames take about a tenth of a second to report.
const MOST_DEEP_FRAMES: usize = 300_000;
/// The innermost frames stay as they are, for the summary's hottest path.
const KEPT: usize = 14;

/// Rewrites the chunks of one profile, in their order.
#[derive(Default)]
pub struct Flattener {
    /// The location of each entry, by its id less the roots.
    locations: Vec<LocationId>,
    /// The entries whose parent isn't the entry before them, with that parent.
    branches: Vec<(StackId, StackId)>,
    /// Until flattening begins: each entry's depth, up to [`DEEP`].
    depths: Vec<u8>,
    deep_frames: usize,
    /// Once it has, the first id that isn't passed on as it is.
    first_new: Option<StackId>,
    flattened: FxHashMap<StackId, StackId>,
    added: FxHashMap<(StackId, LocationId), StackId>,
}

impl Flattener {
    /// `None` if the chunk refers to a stack that doesn't exist.
    pub fn apply(&mut self, mut chunk: Chunk) -> Option<Chunk> {
        if self.deep_frames > MOST_DEEP_FRAMES && self.first_new.is_none() {
            (self.first_new, self.depths) = (Some(self.next_id()), Vec::new());
        }
        for &(parent, location) in &chunk.stacks {
            let own = Some(self.next_id()).filter(|&own| parent < own)?;
            if parent.is_root() || parent.index() + 1 != own.index() {
                self.branches.push((own, parent));
            }
            self.locations.push(location);
            if self.first_new.is_none() {
                let depth =
                    parent.index().checked_sub(StackId::ROOTS).map_or(0, |parent| usize::from(self.depths[parent]) + 1);
                self.deep_frames += usize::from(depth >= DEEP);
                self.depths.push(depth.min(DEEP) as u8);
            }
        }
        let Some(first_new) = self.first_new else { return Some(chunk) };
        chunk.stacks = Vec::new();
        for stack in chunk
            .samples
            .iter_mut()
            .flat_map(|sample| [&mut sample.stack, &mut sample.holder])
            .filter(|stack| **stack >= first_new)
        {
            *stack = match self.flattened.get(stack) {
                Some(&known) => known,
                None => {
                    self.flatten(Some(*stack).filter(|&stack| stack < self.next_id())?, first_new, &mut chunk.stacks)
                }
            };
        }
        Some(chunk)
    }

    fn next_id(&self) -> StackId {
        StackId::new(StackId::ROOTS + self.locations.len())
    }

    fn flatten(&mut self, stack: StackId, first_new: StackId, entries: &mut Vec<(StackId, LocationId)>) -> StackId {
        let (mut inward, mut seen, mut rest) = (Vec::new(), FxHashSet::default(), stack);
        while !rest.is_root() {
            let (first, parent) = self.branches[self.branches.partition_point(|&(first, _)| first <= rest) - 1];
            for &location in self.locations[first.index() - StackId::ROOTS..=rest.index() - StackId::ROOTS].iter().rev()
            {
                if seen.insert(location) || inward.len() < KEPT {
                    inward.push(location);
                }
            }
            rest = parent;
        }
        let push = |parent, location| {
            let next = StackId::new(first_new.index() + self.added.len());
            *self.added.entry((parent, location)).or_insert_with(|| {
                entries.push((parent, location));
                next
            })
        };
        let flat = inward.into_iter().rev().fold(rest, push);
        *self.flattened.entry(stack).or_insert(flat)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::profile::tests::builder;
    use crate::profile::{Profile, Sample, Thread};

    #[test]
    fn a_flattened_stack_has_its_innermost_frames_and_all_its_locations() {
        let (mut builder, module) = builder();
        let (thread, mut random) = (builder.add_thread(Thread::default()), fastrand::Rng::with_seed(1));
        let sites: Vec<_> = (0..40).map(|address| builder.add_location(module, address)).collect();
        let (mut flattener, mut profiles, mut stacks) =
            (Flattener::default(), [Profile::default(), Profile::default()], [Vec::new(), Vec::new()]);
        for number in 0..1500 {
            let frames = (0..random.usize(..1500))
                .map(|depth| sites[if depth < 3 { depth } else { random.usize(..4) + number % 30 }]);
            let stack = builder.stack(number % 2 == 0, frames.collect::<Vec<_>>());
            builder.add_sample(Sample { thread, stack, weight: 1, ..Sample::default() });
            for chunk in builder.take_chunks() {
                for (index, chunk) in [chunk.clone(), flattener.apply(chunk).unwrap()].into_iter().enumerate() {
                    profiles[index]
                        .add(chunk, |sample, _| Some(sample).inspect(|sample| stacks[index].push(sample.stack)))
                        .unwrap();
                }
            }
        }
        let essence = |index: usize| {
            let of = |&stack: &StackId| {
                let walk = || profiles[index].walk(stack);
                (Vec::from_iter(walk().take(KEPT)), BTreeSet::from_iter(walk()), profiles[index].stacks[stack].is_cut)
            };
            stacks[index].iter().map(of).collect::<Vec<_>>()
        };
        assert!(essence(0) == essence(1));
        assert!(profiles[0].stacks.len() > 1_000_000 && profiles[1].stacks.len() < 400_000);
    }
}
