//! Converts a chunk to and from its wire message. The bulky tables become columns, which compress far better than rows.

use super::chunk::{Chunk, Frame, Function, Header, Note, Sample, SourceStamp, Thread};
use super::event::{EventInfo, EventKind, Totals, Via};
use super::ids::{EventId, FileId, FunctionId, LabelSetId, LocationId, ModuleId, RunId, StackId, ThreadId};
use super::packed::PackedSamples;
use super::wire::{self, NoteKind};

/// Each value as its difference from the one before.
fn steps(values: impl Iterator<Item = u64>) -> Vec<i64> {
    values
        .scan(0, |previous, value| Some(value.wrapping_sub(std::mem::replace(previous, value)).cast_signed()))
        .collect()
}

/// Undoes [`steps`].
fn sums(steps: Vec<i64>) -> impl Iterator<Item = u64> {
    // Unlike `scan`, `map` knows its length, so that collecting allocates once.
    let mut sum = 0_u64;
    steps.into_iter().map(move |step| {
        sum = sum.wrapping_add_signed(step);
        sum
    })
}

/// A value that is too large for an id becomes one that validation refuses.
fn ids<I>(steps: Vec<i64>, id: fn(u32) -> I) -> impl Iterator<Item = I> {
    sums(steps).map(move |sum| id(u32::try_from(sum).unwrap_or(u32::MAX)))
}

pub fn encode(chunk: &Chunk) -> wire::Chunk {
    let Chunk { locations, names, stacks, samples, .. } = chunk;
    let frames = || names.iter().flat_map(|(_, frames)| frames);
    let column = |field: fn(&Sample) -> u32| samples.iter().map(field).collect();
    let has_labels = samples.iter().any(|sample| sample.labels != LabelSetId::EMPTY);
    let has_holders = samples.iter().any(|sample| sample.holder != StackId::WHOLE);
    let stamp = |&(FileId(file), SourceStamp { checksum, is_newer_than_code })| wire::SourceStamp {
        file,
        checksum,
        is_newer_than_code,
    };
    let function = |Function { name, module, file, line, is_unnamed, is_unoptimized }| {
        let (ModuleId(module), FileId(file)) = (module, file);
        wire::Function { name, module, file, line, is_unnamed, is_unoptimized }
    };
    let thread = |Thread { pid, tid, process, name, run }| wire::Thread { pid, tid, process, name, run: run.0 };
    let totals = |Totals { count, lost, throttled, enabled_ns, running_ns, instructions, via }| {
        let via = via.into_iter().map(|via| via.name().into()).collect();
        wire::Totals { count, lost, throttled, enabled_ns, running_ns, instructions, via }
    };
    wire::Chunk {
        header: chunk.header.clone().map(encode_header),
        files: chunk.files.clone(),
        source_stamps: chunk.source_stamps.iter().map(stamp).collect(),
        modules: chunk.modules.clone(),
        functions: chunk.functions.iter().cloned().map(function).collect(),
        threads: chunk.threads.iter().cloned().map(thread).collect(),
        locations: Some(wire::Locations {
            module: locations.iter().map(|(module, _)| module.0).collect(),
            address_step: steps(locations.iter().map(|&(_, address)| address)),
        }),
        names: Some(wire::Names {
            location_step: steps(names.iter().map(|(location, _)| location.0.into())),
            frame_count: names.iter().map(|(_, frames)| frames.len() as u32).collect(),
            function_step: steps(frames().map(|frame| frame.function.0.into())),
            file: frames().map(|frame| frame.file.0).collect(),
            line: frames().map(|frame| frame.line).collect(),
        }),
        stacks: Some(wire::Stacks {
            parent_step: steps(stacks.iter().map(|(parent, _)| parent.0.into())),
            location: stacks.iter().map(|(_, location)| location.0).collect(),
        }),
        cuts: chunk
            .cuts
            .iter()
            .map(|&(LocationId(location), reason)| wire::Cut { location, reason: reason.into() })
            .collect(),
        label_sets: chunk.label_sets.clone(),
        samples: Some(PackedSamples(wire::Samples {
            microseconds_step: steps(samples.iter().map(|sample| sample.microseconds)),
            event: column(|sample| sample.event.0),
            thread: column(|sample| sample.thread.0),
            cpu: column(|sample| sample.cpu),
            stack: column(|sample| sample.stack.0),
            weight: samples.iter().map(|sample| sample.weight).collect(),
            label_set: if has_labels { column(|sample| sample.labels.0) } else { Vec::new() },
            holder: if has_holders { column(|sample| sample.holder.0) } else { Vec::new() },
        })),
        totals: chunk.totals.iter().cloned().map(totals).collect(),
        notes: chunk.notes.iter().map(|note| note.text.clone()).collect(),
        note_kinds: chunk.notes.iter().map(|note| note.kind.into()).collect(),
        runs: chunk.runs.clone(),
        end: chunk.end.clone(),
    }
}

/// `None` if columns that belong together differ in length.
pub fn decode(chunk: wire::Chunk) -> Option<Chunk> {
    let (locations, names) = (chunk.locations.unwrap_or_default(), chunk.names.unwrap_or_default());
    let (stacks, samples) = (chunk.stacks.unwrap_or_default(), chunk.samples.unwrap_or_default());
    let wire::Samples { microseconds_step, event, thread, cpu, stack, weight, label_set, holder } = samples.0;
    let frame_count = names.frame_count.iter().map(|&count| count as usize).sum();
    let [labelled, held] =
        [&label_set, &holder].map(|column| if column.is_empty() { weight.len() } else { column.len() });
    let tables: [&[usize]; 5] = [
        &[locations.module.len(), locations.address_step.len()],
        &[names.location_step.len(), names.frame_count.len()],
        &[frame_count, names.function_step.len(), names.file.len(), names.line.len()],
        &[stacks.parent_step.len(), stacks.location.len()],
        &[microseconds_step.len(), event.len(), thread.len(), cpu.len(), stack.len(), weight.len(), labelled, held],
    ];
    if tables.iter().any(|lengths| lengths.iter().any(|&length| length != lengths[0])) {
        return None;
    }
    let frame = |((function, file), line)| Frame { function, file: FileId(file), line };
    let mut frames = ids(names.function_step, FunctionId).zip(names.file).zip(names.line).map(frame);
    let name = |(location, count): (_, u32)| (location, frames.by_ref().take(count as usize).collect());
    let sample = |(index, microseconds)| Sample {
        microseconds,
        event: EventId(event[index]),
        thread: ThreadId(thread[index]),
        cpu: cpu[index],
        stack: StackId(stack[index]),
        labels: label_set.get(index).copied().map_or(LabelSetId::EMPTY, LabelSetId),
        holder: holder.get(index).copied().map_or(StackId::WHOLE, StackId),
        weight: weight[index],
    };
    let stamp = |wire::SourceStamp { file, checksum, is_newer_than_code }| {
        (FileId(file), SourceStamp { checksum, is_newer_than_code })
    };
    let function = |wire::Function { name, module, file, line, is_unnamed, is_unoptimized }| {
        let (module, file) = (ModuleId(module), FileId(file));
        Function { name, module, file, line, is_unnamed, is_unoptimized }
    };
    let thread = |wire::Thread { pid, tid, process, name, run }| Thread { pid, tid, process, name, run: RunId(run) };
    let totals = |wire::Totals { count, lost, throttled, enabled_ns, running_ns, instructions, via }| {
        let via = via.iter().filter_map(|name| Via::named(name)).collect();
        Totals { count, lost, throttled, enabled_ns, running_ns, instructions, via }
    };
    let mut kinds = chunk.note_kinds.into_iter().map(|kind| NoteKind::try_from(kind).unwrap_or_default());
    Some(Chunk {
        header: chunk.header.map(decode_header),
        files: chunk.files,
        source_stamps: chunk.source_stamps.into_iter().map(stamp).collect(),
        modules: chunk.modules,
        functions: chunk.functions.into_iter().map(function).collect(),
        threads: chunk.threads.into_iter().map(thread).collect(),
        locations: locations.module.into_iter().map(ModuleId).zip(sums(locations.address_step)).collect(),
        names: ids(names.location_step, LocationId).zip(names.frame_count).map(name).collect(),
        stacks: ids(stacks.parent_step, StackId).zip(stacks.location.into_iter().map(LocationId)).collect(),
        cuts: chunk.cuts.iter().map(|cut| (LocationId(cut.location), cut.reason())).collect(),
        label_sets: chunk.label_sets,
        samples: sums(microseconds_step).enumerate().map(sample).collect(),
        totals: chunk.totals.into_iter().map(totals).collect(),
        notes: chunk.notes.into_iter().map(|text| Note { kind: kinds.next().unwrap_or_default(), text }).collect(),
        runs: chunk.runs,
        end: chunk.end,
    })
}

fn encode_header(header: Header) -> wire::Header {
    let event = |event: &EventInfo| wire::EventInfo {
        name: event.name.clone(),
        is_time: event.is_time(),
        is_wall: event.kind == EventKind::WallTime,
        is_bytes: event.kind == EventKind::Bytes,
        is_other_time: event.kind == EventKind::OtherTime,
        is_calls: event.kind == EventKind::Calls,
        period: event.period,
        frequency: event.frequency,
        excludes_kernel: event.excludes_kernel,
        excludes_user: event.excludes_user,
        is_polled: event.is_polled,
        generic_name: event.generic_name.clone(),
        core_types: event.core_types.clone(),
        is_estimated: event.is_estimated,
        is_in_set: event.is_in_set,
        is_patched: event.is_patched,
        is_of_all_functions: event.is_of_all_functions,
        topdown: event.topdown.map_or(Vec::new(), Vec::from),
    };
    let Header {
        command,
        events,
        started_unix_ns,
        architecture,
        recorder,
        covers_whole_cpus,
        is_partly_paused,
        origin,
        import,
        is_rotated,
    } = header;
    let events = events.iter().map(event).collect();
    wire::Header {
        command,
        events,
        started_unix_ns,
        architecture,
        recorder,
        covers_whole_cpus,
        is_partly_paused,
        origin,
        import,
        is_rotated,
    }
}

fn decode_header(header: wire::Header) -> Header {
    let event = |event: wire::EventInfo| {
        let kind = match event {
            wire::EventInfo { is_calls: true, .. } => EventKind::Calls,
            wire::EventInfo { is_wall: true, .. } => EventKind::WallTime,
            wire::EventInfo { is_bytes: true, .. } => EventKind::Bytes,
            wire::EventInfo { is_other_time: true, .. } => EventKind::OtherTime,
            wire::EventInfo { is_time: true, .. } => EventKind::CpuTime,
            _ => EventKind::Occurrences,
        };
        EventInfo {
            name: event.name,
            kind,
            period: event.period,
            frequency: event.frequency,
            excludes_kernel: event.excludes_kernel,
            excludes_user: event.excludes_user,
            is_polled: event.is_polled,
            generic_name: event.generic_name,
            core_types: event.core_types,
            is_estimated: event.is_estimated,
            is_in_set: event.is_in_set,
            is_patched: event.is_patched,
            is_of_all_functions: event.is_of_all_functions,
            topdown: event
                .topdown
                .try_into()
                .ok()
                .filter(|slots: &[f64; 5]| slots.iter().all(|slots| slots.is_finite())),
        }
    };
    let wire::Header {
        command,
        events,
        started_unix_ns,
        architecture,
        recorder,
        covers_whole_cpus,
        is_partly_paused,
        origin,
        import,
        is_rotated,
    } = header;
    let events = events.into_iter().map(event).collect();
    Header {
        command,
        events,
        started_unix_ns,
        architecture,
        recorder,
        covers_whole_cpus,
        is_partly_paused,
        origin,
        import,
        is_rotated,
    }
}
