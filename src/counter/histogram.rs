//! Counts overflows by their address, from inside a signal handler.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::Error;
use crate::event::Event;
use crate::gmon::{BIN_BYTES, GmonFile};
use crate::host::loaded::{LoadedModule, loaded_modules};

const DEFAULT_ADDRESSES: usize = 1 << 16;
const MOST_ADDRESSES: usize = 1 << 26;
/// Bounds the handler's work once the table is full.
const MOST_PROBES: usize = 128;

/// How often an event overflowed at each address. Clones share their counts, so one histogram can serve the
/// counters of many threads. It is filled through [`Builder::histogram`](crate::Builder::histogram).
///
/// ```
/// # fn work() -> usize { std::hint::black_box(vec![1_u8; 1 << 20]).len() }
/// let histogram = pmcprof::Histogram::default();
/// let builder = pmcprof::Counters::builder(["page-faults:u:period=10"]);
/// builder.histogram(libc::SIGRTMIN(), &histogram).open()?.measure(work)?;
/// let mut gmon_out = Vec::new();
/// histogram.write_gmon(None, &mut gmon_out)?;
/// # assert!(!histogram.counts().is_empty());
/// # Ok::<(), pmcprof::Error>(())
/// ```
#[derive(Clone)]
pub struct Histogram(Arc<Table>);

struct Table {
    /// A hash table of addresses and counts. An address of 0 marks a free entry.
    entries: Box<[[AtomicU64; 2]]>,
    dropped: AtomicU64,
    event: OnceLock<Event>,
}

impl Default for Histogram {
    /// Has room for 65,536 addresses.
    fn default() -> Self {
        Self::with_entries(Vec::new(), 2 * DEFAULT_ADDRESSES)
    }
}

impl Histogram {
    /// Has room for at least this many different addresses, at 32 bytes each. The most is 2²⁶.
    pub fn with_capacity(addresses: usize) -> Result<Self, Error> {
        if !(1..=MOST_ADDRESSES).contains(&addresses) {
            return Err(Error::Invalid(format!(
                "a histogram holds 1 to {MOST_ADDRESSES} addresses, and not {addresses}"
            )));
        }
        let mut entries = Vec::new();
        entries.try_reserve_exact(2 * addresses).map_err(std::io::Error::from)?;
        Ok(Self::with_entries(entries, 2 * addresses))
    }

    fn with_entries(mut entries: Vec<[AtomicU64; 2]>, length: usize) -> Self {
        // Each page is written now, so that the handler causes no page fault, which could be the counted event.
        entries.resize_with(length, || std::hint::black_box([0, 0]).map(AtomicU64::new));
        Self(Arc::new(Table { entries: entries.into(), dropped: AtomicU64::new(0), event: OnceLock::new() }))
    }

    /// Counts of different events or periods would add up to nothing meaningful.
    pub(super) fn dedicate_to(&self, event: &Event) -> Result<(), Error> {
        let first = self.0.event.get_or_init(|| event.clone());
        if (&first.encodings, &first.modifiers) == (&event.encodings, &event.modifiers) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "this histogram is of {}; {} needs a histogram of its own, in a set of its own",
            first.name, event.name
        )))
    }

    /// It is async-signal-safe.
    pub(super) fn add(&self, address: u64) {
        let Table { entries, dropped, .. } = &*self.0;
        let first = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
        let mut probed = (first..first + MOST_PROBES).map(|index| &entries[index % entries.len()]);
        let is_its_entry = |[key, _]: &&[AtomicU64; 2]| {
            address != 0 && key.compare_exchange(0, address, Relaxed, Relaxed).err().is_none_or(|key| key == address)
        };
        probed.find(is_its_entry).map_or(dropped, |[_, count]| count).fetch_add(1, Relaxed);
    }

    /// Each address with its number of overflows, the lowest address first.
    pub fn counts(&self) -> Vec<(u64, u64)> {
        let entries = self.0.entries.iter().map(|[address, count]| (address.load(Relaxed), count.load(Relaxed)));
        let mut counts: Vec<_> = entries.filter(|&(address, count)| address != 0 && count > 0).collect();
        counts.sort_unstable();
        counts
    }

    /// The overflows that found no room for their address.
    pub fn dropped(&self) -> u64 {
        self.0.dropped.load(Relaxed)
    }

    /// Writes a gmon.out for GNU gprof, which reads one module at a time: the program itself for `None`, or a loaded
    /// library by its path or file name. Returns how many overflows it lacks, since they were elsewhere or dropped.
    ///
    /// gprof overlooks some static functions, unless `-S` gives it the output of `nm -n PROG | sed -n 's/ [tTW] / T /p'`.
    pub fn write_gmon(&self, library: Option<&Path>, mut out: impl Write) -> Result<u64, Error> {
        let module = find_module(library)?;
        let clock_period = self.0.event.get().filter(|event| event.is_clock()).and_then(|event| event.modifiers.period);
        let rate = clock_period.map(|period| (1e9 / period as f64).round().max(1.0));
        // gprof's rate is a whole number, so the counts make up for its rounding.
        let scale = rate.zip(clock_period).map_or(1.0, |(rate, period)| rate * period as f64 / 1e9);
        let mut file = GmonFile {
            is_big_endian: cfg!(target_endian = "big"),
            rate: rate.map(|rate| rate as u32),
            ..GmonFile::default()
        };
        // gprof refuses a file without a histogram.
        file.bins.extend(module.code.first().map(|code| (code.start / BIN_BYTES * BIN_BYTES, 0)));
        let (mut inside, mut lacking) = (0, self.dropped());
        let scaled = |count: u64| (count as f64 * scale).round() as u64;
        for (address, count) in self.counts() {
            let address = address.wrapping_sub(module.bias);
            if module.code.iter().any(|code| code.contains(&address)) {
                *file.bins.entry(address / BIN_BYTES * BIN_BYTES).or_default() +=
                    scaled(inside + count) - scaled(inside);
                inside += count;
            } else {
                lacking += count;
            }
        }
        let mut bytes = Vec::new();
        file.write(&mut bytes)?;
        out.write_all(&bytes)?;
        Ok(lacking)
    }
}

fn find_module(library: Option<&Path>) -> Result<LoadedModule, Error> {
    let mut modules = loaded_modules();
    let is_wanted = |module: &LoadedModule| {
        let is_same_file =
            |path: &Path| path.canonicalize().is_ok_and(|path| module.path.canonicalize().is_ok_and(|own| own == path));
        library.is_none_or(|wanted| module.path.file_name() == Some(wanted.as_os_str()) || is_same_file(wanted))
    };
    let position = modules.iter().position(is_wanted).ok_or_else(|| {
        let names: Vec<_> =
            modules.iter().filter_map(|module| Some(module.path.file_name()?.to_string_lossy())).collect();
        let wanted = library.unwrap_or(Path::new("")).display();
        Error::Invalid(format!(
            "no library '{wanted}' is loaded; name none for the program itself, or one of {}",
            names.join(", ")
        ))
    })?;
    Ok(modules.swap_remove(position))
}

impl std::fmt::Debug for Histogram {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Histogram").field("event", &self.0.event.get().map(Event::name)).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_as_many_addresses_as_promised_and_counts_what_it_drops() {
        let histogram = Histogram::with_capacity(10_000).unwrap();
        let addresses = |count| (1..=count).map(|index| 0x5555_0000_0000 + 4 * index);
        addresses(10_000).chain(addresses(10_000)).for_each(|address| histogram.add(address));
        assert_eq!(histogram.counts(), addresses(10_000).map(|address| (address, 2)).collect::<Vec<_>>());
        addresses(30_000).for_each(|address| histogram.add(address));
        let kept: u64 = histogram.counts().iter().map(|(_, count)| count).sum();
        assert!(histogram.dropped() >= 10_000 && kept + histogram.dropped() == 50_000);
    }
}
