//! Tables that give a value, such as a line or the size of the frame, for each address of a function.

use std::ops::Range;

/// The runs of addresses that share a value: each run's end, and the value.
pub struct Runs<'a> {
    bytes: &'a [u8],
    quantum: u64,
    /// What no run has covered yet.
    left: Range<u64>,
    value: i32,
    is_first: bool,
}

impl<'a> Runs<'a> {
    /// The table at `offset` in `tables`, for the function at `addresses`. Offset 0 stands for no table.
    pub fn new(tables: &'a [u8], offset: u32, quantum: u64, addresses: Range<u64>) -> Self {
        let bytes = tables.get(offset as usize..).filter(|_| offset != 0).unwrap_or_default();
        Self { bytes, quantum, left: addresses, value: -1, is_first: true }
    }

    /// `None` also where the table says -1, which means "none" in each of them.
    pub fn at(mut self, address: u64) -> Option<u32> {
        self.find(|&(end, _)| address < end)?.1.try_into().ok()
    }

    /// Seven bits a byte, the lowest first.
    fn number(&mut self) -> Option<u32> {
        let length = self.bytes.iter().take(5).position(|&byte| byte < 0x80)? + 1;
        let bytes = self.bytes.split_off(..length)?;
        Some(bytes.iter().rfold(0, |number, &byte| number << 7 | u32::from(byte & 0x7f)))
    }
}

impl Iterator for Runs<'_> {
    type Item = (u64, i32);

    /// A run is the change of the value, with its sign in the lowest bit, and a length. No change ends the table.
    fn next(&mut self) -> Option<Self::Item> {
        // A few runs may be empty. Without a limit on them, a corrupt table could be followed for ever.
        for _ in 0..8 {
            let is_first = std::mem::take(&mut self.is_first);
            let change = self.number().filter(|&change| (change != 0 || is_first) && !self.left.is_empty())?;
            self.value = self.value.wrapping_add((change >> 1).cast_signed() ^ -(change & 1).cast_signed());
            let length = u64::from(self.number()?) * self.quantum;
            if length != 0 {
                self.left.start = self.left.start.saturating_add(length).min(self.left.end);
                return Some((self.left.start, self.value));
            }
        }
        None
    }
}
