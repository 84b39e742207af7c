//! Spreads counted cycles over the clock's samples.
//!
//! A function's cycles are its time at the speed of its core. That speed is known for each type of core over about half
//! a second, so these are estimates.

use crate::profile::{EventId, Sample};
use crate::sampler::stream::CycleCount;

const CYCLES: EventId = EventId(1);

/// `samples` are the clock's, of the time in which `counts` were counted. Gives a sample of cycles for each.
pub fn spread(counts: &[CycleCount], samples: &[Sample]) -> Vec<Sample> {
    let mut spread = Vec::with_capacity(samples.len());
    for CycleCount { cpus, count } in counts.iter().filter(|cycles| cycles.count > 0) {
        let own =
            samples.iter().filter(|sample| cpus.as_ref().is_none_or(|cpus| cpus.binary_search(&sample.cpu).is_ok()));
        let time: u128 = own.clone().map(|sample| u128::from(sample.weight)).sum();
        let part = |sample: &Sample| (u128::from(*count) * u128::from(sample.weight) / time.max(1)) as u64;
        spread.extend(own.map(|sample| Sample { event: CYCLES, weight: part(sample), ..*sample }));
    }
    spread
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_of_core_has_its_own_speed() {
        let counts = [(vec![0, 1], 9000), (vec![2], 1000)].map(|(cpus, count)| CycleCount { cpus: Some(cpus), count });
        let samples = [(0, 10), (2, 10), (1, 20)].map(|(cpu, weight)| Sample { cpu, weight, ..Sample::default() });
        let cycles: Vec<_> = spread(&counts, &samples).iter().map(|sample| (sample.cpu, sample.weight)).collect();
        assert_eq!(cycles, [(0, 3000), (1, 6000), (2, 1000)]);
    }
}
