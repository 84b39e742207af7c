//! The events of a perf.data file, and what their attributes say that it lacks.

use linux_perf_data::AttributeDescription;
use linux_perf_data::linux_perf_event_reader::{
    AttrFlags, BranchSampleFormat, PerfEventAttr, PerfEventType, SampleFormat, SamplingPolicy,
};

use crate::event::{self, Encoding, TYPE_CACHE, TYPE_HARDWARE, TYPE_SOFTWARE};
use crate::profile::limits::{LONGEST_SHORT_TEXT, clipped};
use crate::profile::{Chunk, EventId, EventInfo, EventKind, Table};

pub fn describe(AttributeDescription { attr, name, .. }: &AttributeDescription) -> EventInfo {
    let (kind, config) = match attr.type_ {
        PerfEventType::Hardware(id, _) => (TYPE_HARDWARE, id as u64),
        PerfEventType::Software(id) => (TYPE_SOFTWARE, id as u64),
        PerfEventType::HwCache(cache, operation, result, _) => {
            (TYPE_CACHE, cache as u64 | (operation as u64) << 8 | (result as u64) << 16)
        }
        PerfEventType::DynamicPmu(kind, config, ..) => (kind, config),
        PerfEventType::Tracepoint(id) => (2, id),
        PerfEventType::Breakpoint(_, address, _) => (5, address.0),
    };
    let generic_name = event::generic_name_of(&Encoding::new(kind, config));
    let (excludes_kernel, excludes_user) =
        (attr.flags.contains(AttrFlags::EXCLUDE_KERNEL), attr.flags.contains(AttrFlags::EXCLUDE_USER));
    // Old piped files have no names.
    let made_up = || {
        let mode = if excludes_kernel {
            ":u"
        } else if excludes_user {
            ":k"
        } else {
            ""
        };
        generic_name.clone().unwrap_or(format!("r{config:x}")) + mode
    };
    let (period, frequency) = match attr.sampling_policy {
        SamplingPolicy::Period(period) => (period.get(), 0),
        SamplingPolicy::Frequency(frequency) => (0, frequency),
        SamplingPolicy::NoSampling => (0, 0),
    };
    EventInfo {
        name: name
            .as_deref()
            .filter(|name| !name.is_empty())
            .map_or_else(made_up, |name| clipped(name, LONGEST_SHORT_TEXT / 16)),
        kind: if kind == TYPE_SOFTWARE && config <= 1 { EventKind::CpuTime } else { EventKind::Occurrences },
        generic_name: generic_name.unwrap_or_default(),
        period,
        frequency,
        excludes_kernel,
        excludes_user,
        ..EventInfo::default()
    }
}

/// How far its callers can be trusted. `is_native` says that it is of this kind of CPU.
pub fn caveat(attr: &PerfEventAttr, is_native: bool) -> Option<&'static str> {
    let has = |field| attr.sample_format.contains(field);
    Some(match () {
        () if has(SampleFormat::STACK_USER) && is_native => return None,
        () if has(SampleFormat::STACK_USER) => {
            "its stack copies are of another kind of CPU, so it has no callers here; run `pmcprof import` on that kind"
        }
        () if has(SampleFormat::BRANCH_STACK) && attr.branch_sample_format.contains(BranchSampleFormat::CALL_STACK) => {
            "callers are from the CPU's record of calls, which holds only the innermost 16 or 32, and can be wrong after an exception or a longjmp"
        }
        () if has(SampleFormat::CALLCHAIN) => {
            "callers are from perf's walk of frame pointers, which misses the caller of any function without one, and [skipped] marks only some of those; record with --call-graph dwarf"
        }
        () if has(SampleFormat::BRANCH_STACK) => {
            "perf recorded branches and no stacks, so a total is the function's self cost; record with --call-graph dwarf"
        }
        () => "perf recorded no stacks, so a total is the function's self cost; record with --call-graph dwarf",
    })
}

/// Leaves out the events that aren't `kept`, which have no samples.
pub fn retain(chunks: &mut [Chunk], kept: &[bool]) {
    fn kept_of<T>(all: impl IntoIterator<Item = T>, kept: &[bool]) -> impl Iterator<Item = T> {
        all.into_iter().zip(kept).filter_map(|(entry, &is_kept)| is_kept.then_some(entry))
    }
    let ids: Table<EventId, _> = kept
        .iter()
        .scan(0, |next, &is_kept| Some(EventId(std::mem::replace(next, *next + u32::from(is_kept)))))
        .collect();
    for chunk in chunks {
        chunk
            .header
            .iter_mut()
            .for_each(|header| header.events = kept_of(header.events.iter().cloned(), kept).collect());
        chunk.totals = kept_of(std::mem::take(&mut chunk.totals), kept).collect();
        chunk.runs.iter_mut().for_each(|run| run.counts = kept_of(std::mem::take(&mut run.counts), kept).collect());
        chunk.samples.iter_mut().for_each(|sample| sample.event = ids[sample.event]);
    }
}
