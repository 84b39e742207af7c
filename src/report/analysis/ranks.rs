//! How evenly the ranks of a parallel job share its work, and which of them are missing.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::costs;
use super::view::View;
use crate::profile::{FunctionId, Run, Tally};

/// The starts of the names of the libraries behind MPI. A stack that is cut in one of them shows no call of MPI's.
const MPI_MODULES: [&str; 8] =
    ["libmpi", "libopen-pal", "libopen-rte", "libpmix", "mca_", "libucp.", "libuct.", "libfabric."];

/// One figure over all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spread {
    pub least: u64,
    pub mean: u64,
    pub most: u64,
    pub most_rank: u32,
}

#[derive(Serialize)]
pub struct Rank {
    pub rank: u32,
    pub host: String,
    pub weight: u64,
    /// The part of that under calls of MPI's.
    pub in_mpi: u64,
}

pub struct Ranks {
    pub each: Vec<Rank>,
    pub hosts: usize,
    /// The weight outside MPI. Ranks spin while they wait for the slowest, so their whole times are nearly equal.
    pub work: Spread,
    /// Each function's self and total weight.
    functions: FxHashMap<FunctionId, [Spread; 2]>,
}

/// Takes the ranks in order. One that isn't given has 0.
#[derive(Clone, Copy, Default)]
struct Accumulator {
    spread: Spread,
    sum: u128,
    count: usize,
}

impl Accumulator {
    fn add(&mut self, rank: u32, weight: u64) {
        if self.count == 0 || weight > self.spread.most {
            (self.spread.most, self.spread.most_rank) = (weight, rank);
        }
        self.spread.least = if self.count == 0 { weight } else { self.spread.least.min(weight) };
        (self.sum, self.count) = (self.sum + u128::from(weight), self.count + 1);
    }

    fn over(self, ranks: usize) -> Spread {
        let mean = ((self.sum + ranks as u128 / 2) / ranks as u128) as u64;
        Spread { least: if self.count < ranks { 0 } else { self.spread.least }, mean, ..self.spread }
    }
}

impl Ranks {
    /// `None` unless the view is all of a sum of several ranks.
    pub fn of(view: &View<'_>) -> Option<Self> {
        let profile = view.profile;
        let mut by_rank: BTreeMap<u32, (&str, Vec<_>)> = BTreeMap::new();
        for run in profile.runs.iter().filter(|_| view.whole.is_none()) {
            by_rank.entry(run.rank()?).or_default().0 = run.host().unwrap_or("[unknown]");
        }
        if by_rank.len() < 2 {
            return None;
        }
        for &(key, tally) in view.tallies() {
            by_rank.get_mut(&profile.runs[profile.threads[key.thread].run].rank()?)?.1.push((key, tally));
        }
        let is_mpi = profile.functions.map(|function| {
            let module = profile.modules[function.module].name();
            function.name.starts_with("MPI_")
                || function.name.starts_with("PMPI_")
                || MPI_MODULES.iter().any(|start| module.starts_with(start))
        });
        let in_mpi =
            profile.fold_stacks(false, |outer, location| outer || is_mpi[profile.function_at(location, false)]);
        // --own and --hide take MPI's frames out of the view's stacks.
        let mut weights: FxHashMap<_, [Tally; 2]> = FxHashMap::default();
        for &(key, tally) in profile.recorded_tallies().iter().filter(|(key, _)| key.event == view.options.event) {
            weights.entry(profile.runs[profile.threads[key.thread].run].rank()?).or_default()
                [usize::from(in_mpi[key.stack])] += tally;
        }
        let (count, mut each, mut work) = (by_rank.len(), Vec::new(), Accumulator::default());
        let mut functions: FxHashMap<_, [Accumulator; 2]> = FxHashMap::default();
        for (rank, (host, tallies)) in by_rank {
            let [outside, in_mpi] = weights.get(&rank).copied().unwrap_or_default().map(|tally| tally.weight);
            let tree = view.tree_of_tallies(tallies);
            for (function, cost) in costs::by_function(&tree) {
                let [own, total] = functions.entry(function).or_default();
                own.add(rank, cost.own.weight);
                total.add(rank, cost.total.weight);
            }
            work.add(rank, outside);
            each.push(Rank { rank, host: host.into(), weight: outside.saturating_add(in_mpi), in_mpi });
        }
        let hosts = each.iter().map(|rank| &rank.host).collect::<FxHashSet<_>>().len();
        let functions =
            functions.into_iter().map(|(function, sums)| (function, sums.map(|sum| sum.over(count)))).collect();
        Some(Self { each, hosts, work: work.over(count), functions })
    }

    /// Its self weight, and its total weight.
    pub fn of_function(&self, function: FunctionId) -> [Spread; 2] {
        self.functions.get(&function).copied().unwrap_or_default()
    }
}

/// The first and the last of each stretch of ranks that the job had and the profile lacks, and the job's size.
pub fn missing(runs: &[Run]) -> (Vec<(u32, u32)>, u32) {
    let origins = || runs.iter().filter_map(|run| run.origin.as_ref());
    let present: BTreeSet<_> = origins().filter_map(|origin| origin.rank).collect();
    let size = origins()
        .map(|origin| origin.ranks)
        .chain(present.last().map(|last| last.saturating_add(1)))
        .max()
        .unwrap_or(0);
    let starts = [0].into_iter().chain(present.iter().map(|rank| rank.saturating_add(1)));
    let gaps = starts.zip(present.iter().copied().chain([size])).filter(|(start, end)| start < end);
    (gaps.map(|(start, end)| (start, end - 1)).collect(), size)
}

pub fn notes(runs: &[Run]) -> Vec<String> {
    const MOST_LISTED: usize = 20;
    let (gaps, size) = missing(runs);
    let show = |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    let mut listed: Vec<_> = gaps.iter().take(MOST_LISTED).map(show).collect();
    listed.extend((gaps.len() > MOST_LISTED).then(|| "more".into()));
    let missing = (!gaps.is_empty()).then(|| {
        let (noun, verb) =
            if matches!(*gaps, [(first, last)] if first == last) { ("rank", "is") } else { ("ranks", "are") };
        format!(
            "{noun} {} of {size} {verb} missing, so this isn't the whole job; name every rank's file",
            listed.join(", ")
        )
    });
    let origins = runs.iter().filter_map(|run| run.origin.as_ref()).filter(|origin| origin.rank.is_some());
    let jobs = origins.map(|origin| (&origin.job, origin.ranks)).collect::<FxHashSet<_>>().len();
    let mixed = (jobs > 1).then(|| {
        format!("the files are of {jobs} parallel jobs, and each rank's figures are of all that had that rank")
    });
    missing.into_iter().chain(mixed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Origin;

    #[test]
    fn missing_ranks_are_named_as_stretches() {
        let notes = |present: &[u32], ranks| {
            let run = |&rank: &u32| Run {
                origin: Some(Origin { rank: Some(rank), ranks, ..Origin::default() }),
                ..Run::default()
            };
            notes(&Vec::from_iter(present.iter().map(run))).concat()
        };
        assert_eq!([notes(&[2, 0, 1], 3), notes(&[], 0)], ["", ""]);
        assert!(notes(&[0, 2], 0).starts_with("rank 1 of 3 is missing"));
        assert!(notes(&[1, 5], u32::MAX).starts_with("ranks 0, 2-4, 6-4294967294 of "));
    }
}
