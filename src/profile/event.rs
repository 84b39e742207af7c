//! The events that a profile measured, and their counters' totals.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventInfo {
    pub name: String,
    pub kind: EventKind,
    /// One of `period` and `frequency` is 0. Both are, in a sum of profiles with different rates.
    pub period: u64,
    pub frequency: u64,
    pub excludes_kernel: bool,
    pub excludes_user: bool,
    /// The counter can't interrupt, so it was read at each tick of a clock.
    pub is_polled: bool,
    /// The usual name of a generic event, however the user spelled it. Empty for other events.
    pub generic_name: String,
    /// On a hybrid CPU where some cores lack the event, the PMUs of those that have it.
    pub core_types: Vec<String>,
    /// It was only counted, and the count was spread over the samples of the first event, a clock.
    pub is_estimated: bool,
    /// It was sampled for the sake of a rate.
    pub is_in_set: bool,
    /// Its calls were counted by added code, which knows no CPUs.
    pub is_patched: bool,
    /// It has the calls of all counted functions, and not those of one.
    pub is_of_all_functions: bool,
    /// The slots that one count adds to retiring, bad speculation, the front end, the back end and the total.
    pub topdown: Option<[f64; 5]>,
}

/// What a sample's weight measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EventKind {
    #[default]
    Occurrences,
    CpuTime,
    /// Elapsed time, which includes waiting.
    WallTime,
    /// Another tool's time of some other kind, such as the delay at locks.
    OtherTime,
    Bytes,
    /// Counted calls. A sample's stack is the caller and the function. Such events come last.
    Calls,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Nanoseconds,
    Bytes,
}

/// The generic events that ratios are made of. The text says what is accessed, such as `L1-dcache-load`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity<'a> {
    Cycles,
    Instructions,
    Accesses(&'a str),
    Misses(&'a str),
}

impl EventInfo {
    pub fn unit(&self) -> Unit {
        match self.kind {
            EventKind::CpuTime | EventKind::WallTime | EventKind::OtherTime => Unit::Nanoseconds,
            EventKind::Bytes => Unit::Bytes,
            EventKind::Occurrences | EventKind::Calls => Unit::Count,
        }
    }

    pub fn is_time(&self) -> bool {
        self.unit() == Unit::Nanoseconds
    }

    /// For a clock, the nanoseconds between samples.
    pub fn clock_period(&self) -> u64 {
        1_000_000_000_u64.checked_div(self.frequency).unwrap_or(self.period).max(1)
    }

    /// Calls are counted, and every other kind is sampled.
    pub fn is_sampled(&self) -> bool {
        self.kind != EventKind::Calls
    }

    pub fn quantity(&self) -> Option<Quantity<'_>> {
        let name = self.generic_name.as_str();
        Some(match name.rsplit_once('-').unwrap_or(("", name)) {
            ("", "cycles") => Quantity::Cycles,
            ("", "instructions") => Quantity::Instructions,
            (what, "misses") => Quantity::Misses(what),
            (what, "references") => Quantity::Accesses(what),
            (_, "branches" | "prefetches") => Quantity::Accesses(name.strip_suffix("es")?),
            (_, "loads" | "stores") => Quantity::Accesses(name.strip_suffix('s')?),
            _ => return None,
        })
    }
}

/// A way of taking samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Via {
    Mmap,
    Signal,
    Timer,
}

impl Via {
    /// As the file and the JSON report spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mmap => "mmap",
            Self::Signal => "signal",
            Self::Timer => "timer",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Mmap, Self::Signal, Self::Timer].into_iter().find(|via| via.name() == name)
    }
}

/// What one event's counters say, as opposed to its samples.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    pub count: u64,
    pub lost: u64,
    pub throttled: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
    /// For cycles, the instructions in them. 0 if unknown.
    pub instructions: u64,
    pub via: Vec<Via>,
}

impl Totals {
    pub fn since(&self, earlier: &Self) -> Self {
        let since = |figure: fn(&Self) -> u64| figure(self).saturating_sub(figure(earlier));
        Self {
            count: since(|totals| totals.count),
            lost: since(|totals| totals.lost),
            throttled: since(|totals| totals.throttled),
            enabled_ns: since(|totals| totals.enabled_ns),
            running_ns: since(|totals| totals.running_ns),
            instructions: since(|totals| totals.instructions),
            via: self.via.clone(),
        }
    }

    pub fn add(&mut self, more: &Self) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        let is_known = [&*self, more].iter().all(|totals| totals.instructions > 0 || totals.count == 0);
        self.instructions = if is_known { self.instructions.saturating_add(more.instructions) } else { 0 };
        add(&mut self.count, more.count);
        add(&mut self.lost, more.lost);
        add(&mut self.throttled, more.throttled);
        add(&mut self.enabled_ns, more.enabled_ns);
        add(&mut self.running_ns, more.running_ns);
        self.via.extend(more.via.iter().cloned());
        self.via.sort_unstable();
        self.via.dedup();
    }
}
