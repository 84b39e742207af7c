//! The bytes of GNU gprof's gmon.out.

use std::collections::BTreeMap;
use std::io::{self, Write};

pub const BIN_BYTES: u64 = 2;
/// A longer stretch without samples starts a new histogram.
const LONGEST_GAP: u64 = 256;
/// The most that a histogram's header or an arc takes.
const RECORD_BYTES: u64 = 41;

/// The counts of one module, at its link-time addresses.
#[derive(Default)]
pub struct GmonFile {
    pub is_32_bit: bool,
    pub is_big_endian: bool,
    /// Counts per second. `None` if the event isn't a clock.
    pub rate: Option<u32>,
    /// Counts by the address where a bin starts.
    pub bins: BTreeMap<u64, u64>,
    /// Counts by the addresses of the caller and the callee.
    pub arcs: BTreeMap<(u64, u64), u64>,
}

impl GmonFile {
    /// Each histogram's addresses and counts.
    fn histograms(&self) -> Vec<Vec<(u64, u64)>> {
        let bins: Vec<_> = self.bins.iter().map(|(&address, &count)| (address, count)).collect();
        bins.chunk_by(|a, b| b.0 - a.0 <= LONGEST_GAP).map(<[_]>::to_vec).collect()
    }

    /// An upper bound on the file's size. A count that doesn't fit in one record takes several.
    pub fn size(&self) -> u64 {
        let histograms = self.histograms().into_iter().map(|bins| {
            let copies = bins.iter().map(|&(_, count)| count / u64::from(u16::MAX) + 1).max().unwrap_or(0);
            copies.saturating_mul(RECORD_BYTES + BIN_BYTES + (bins[bins.len() - 1].0 - bins[0].0))
        });
        let arcs = self.arcs.values().map(|count| count.div_ceil(u32::MAX.into()) * RECORD_BYTES);
        histograms.chain(arcs).fold(0, u64::saturating_add)
    }

    /// gprof reads numbers in the module's byte order.
    fn number(&self, out: &mut dyn Write, value: u64, bytes: usize) -> io::Result<()> {
        match self.is_big_endian {
            true => out.write_all(&value.to_be_bytes()[8 - bytes..]),
            false => out.write_all(&value.to_le_bytes()[..bytes]),
        }
    }

    /// Both kinds of record begin with their tag, two addresses and a count.
    fn begin_record(&self, out: &mut dyn Write, tag: u8, addresses: [u64; 2], count: u64) -> io::Result<()> {
        out.write_all(&[tag])?;
        addresses.into_iter().try_for_each(|address| self.number(out, address, if self.is_32_bit { 4 } else { 8 }))?;
        self.number(out, count, 4)
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"gmon")?;
        self.number(out, 1, 4)?;
        out.write_all(&[0; 12])?;
        let dimension = if self.rate.is_some() { b"seconds\0\0\0\0\0\0\0\0s" } else { b"samples\0\0\0\0\0\0\0\0n" };
        for cluster in self.histograms() {
            let (low, high) = (cluster[0].0, cluster[cluster.len() - 1].0.saturating_add(BIN_BYTES));
            let mut left = vec![0; (high - low).div_ceil(BIN_BYTES) as usize];
            cluster.iter().for_each(|&(at, count)| left[((at - low) / BIN_BYTES) as usize] = count);
            // A bin has 16 bits. Larger counts take several histograms of one range, which gprof adds up.
            loop {
                self.begin_record(out, 0, [low, high], left.len() as u64)?;
                self.number(out, self.rate.unwrap_or(1).into(), 4)?;
                out.write_all(dimension)?;
                left.iter_mut().try_for_each(|count| self.number(out, take(count, u16::MAX.into()), 2))?;
                if left.iter().all(|&count| count == 0) {
                    break;
                }
            }
        }
        for (&(from, to), &(mut left)) in &self.arcs {
            while left > 0 {
                self.begin_record(out, 1, [from, to], take(&mut left, u32::MAX.into()))?;
            }
        }
        Ok(())
    }
}

fn take(left: &mut u64, at_most: u64) -> u64 {
    let taken = at_most.min(*left);
    *left -= taken;
    taken
}
