//! Learns which memory besides its present stack a traced thread's unwinding reads, such as a stack that it has left.

use std::ops::Range;

use crate::sampler::stream::OtherMemory;

/// A range begins a page before the address, since the switch isn't always made at the same depth.
const PAGE: u64 = 4 << 10;
const FIRST_BYTES: u64 = 16 << 10;
/// A read this near to a range is of the same stack.
const LARGEST_GAP: u64 = 64 << 10;
const MOST_RANGES: usize = 48;
const MOST_BYTES: u64 = 256 << 20;
/// A range that this many samples in a row haven't read is no longer copied.
const SAMPLES_TO_FORGET: u64 = 500;

#[derive(Default)]
pub struct OtherStacks {
    /// Each with the number of the last sample that read it.
    ranges: Vec<(Range<u64>, u64)>,
    needs_red_zone: bool,
    samples: u64,
}

impl OtherStacks {
    /// Takes a sample: where the copies that it read begin, and the address that it missed, if any.
    /// Gives what to copy from now on, if that has changed.
    pub fn add(
        &mut self,
        read: impl Iterator<Item = u64>,
        missed: Option<u64>,
        stack_pointer: u64,
    ) -> Option<OtherMemory> {
        self.samples += 1;
        for start in read {
            let used = self.ranges.iter_mut().filter(|(range, _)| range.contains(&start));
            used.for_each(|(_, last_read)| *last_read = self.samples);
        }
        let before = self.ranges.len();
        self.ranges.retain(|(_, last_read)| self.samples - last_read < SAMPLES_TO_FORGET);
        let has_grown = match missed {
            Some(address) if (1..=OtherMemory::RED_ZONE_BYTES).contains(&stack_pointer.wrapping_sub(address)) => {
                !std::mem::replace(&mut self.needs_red_zone, true)
            }
            Some(address) => self.cover(address),
            None => false,
        };
        (has_grown || self.ranges.len() < before).then(|| OtherMemory {
            ranges: self.ranges.iter().map(|(range, _)| range.clone()).collect(),
            has_red_zone: self.needs_red_zone,
        })
    }

    /// Returns false if a range has the address already: the sample is older than that range, or nothing is there.
    fn cover(&mut self, address: u64) -> bool {
        if let Some((_, last_read)) = self.ranges.iter_mut().find(|(range, _)| range.contains(&address)) {
            *last_read = self.samples;
            return false;
        }
        let start = (address / PAGE * PAGE).saturating_sub(PAGE);
        let mut new = start..start.saturating_add(FIRST_BYTES);
        // A deep stack is found a piece at a time, and each piece takes a sample, so ranges grow fast.
        let is_below = |range: &Range<u64>| address.checked_sub(range.end).is_some_and(|gap| gap < LARGEST_GAP);
        if let Some(index) = self.ranges.iter().position(|(range, _)| is_below(range)) {
            let (old, _) = self.ranges.remove(index);
            new = old.start..new.end.max(old.start.saturating_add(4 * (old.end - old.start)));
        }
        self.ranges.sort_by_key(|(_, last_read)| std::cmp::Reverse(*last_read));
        self.ranges.insert(0, (new, self.samples));
        let mut bytes = 0_u64;
        self.ranges.truncate(MOST_RANGES);
        self.ranges.retain(|(range, _)| {
            bytes = bytes.saturating_add(range.end - range.start);
            bytes <= MOST_BYTES
        });
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STACK: u64 = 0x100_0000;

    #[test]
    fn a_range_grows_with_the_stack_and_goes_when_it_is_no_longer_read() {
        let mut stacks = OtherStacks::default();
        let mut add = |read: Option<u64>, missed| stacks.add(read.into_iter(), missed, STACK).map(|hint| hint.ranges);
        assert_eq!(add(None, Some(0x50_0008)), Some(Vec::from_iter(Some(0x4f_f000..0x50_3000))));
        assert_eq!(add(None, Some(0x50_0008)), None);
        assert_eq!(add(Some(0x4f_f000), Some(0x50_3010)), Some(Vec::from_iter(Some(0x4f_f000..0x50_f000))));
        assert!((0..2 * SAMPLES_TO_FORGET).all(|_| add(Some(0x4f_f000), None).is_none()));
        assert_eq!((0..SAMPLES_TO_FORGET).filter_map(|_| add(None, None)).collect::<Vec<_>>(), [Vec::new()]);
    }

    #[test]
    fn a_read_just_below_the_stack_asks_for_the_red_zone() {
        let hint = OtherStacks::default().add(std::iter::empty(), Some(STACK - 8), STACK);
        assert_eq!(hint, Some(OtherMemory { ranges: Vec::new(), has_red_zone: true }));
    }
}
