//! Google's pprof format, once it is unpacked.

mod code;

use std::io::Read;

use anyhow::{Context, Result, anyhow, bail};
use prost::Message;
use prost::encoding::decode_varint;
use rustc_hash::FxHashMap;

use self::code::Code;
use super::{Format, Input, Options, finished, header_of_sums};
use crate::pprof::{self, Part};
use crate::profile::limits::{LARGEST_CHUNK, LONGEST_SHORT_TEXT, MOST_EVENTS, clipped};
use crate::profile::{
    self, Builder, Chunk, CutReason, EventId, EventInfo, EventKind, Header, Note, NoteKind, Sample, Thread, regions,
    waits,
};

pub const FORMAT: Format = Format { fits, read };

const SAMPLE: u64 = 2;
const LARGEST_FILE: u64 = 2 << 30;
const DAMAGED: &str = "this pprof file is truncated or damaged; copy or record it again";

/// Splits off the message's next field. Gives its number, and all its bytes.
fn next_field<'a>(message: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let mut rest = *message;
    let key = decode_varint(&mut rest).ok()?;
    let value = decode_varint(&mut rest).ok()?;
    let length = match key & 7 {
        0 => 0,
        2 => usize::try_from(value).ok().filter(|&length| length <= LARGEST_CHUNK)?,
        _ => return None,
    };
    Some((key >> 3, message.split_off(..message.len() - rest.len() + length)?))
}

/// It has no signature, but its first fields must parse, and text has no bytes as low as its keys and lengths.
fn fits(start: &[u8]) -> bool {
    let mut rest = start;
    let fields: Vec<_> = std::iter::from_fn(|| next_field(&mut rest)).take(2).collect();
    let is_binary = start.iter().take(32).any(|&byte| byte < 9)
        && !start.starts_with(b"\xff\xfe")
        && !start.starts_with(b"\xfe\xff");
    is_binary
        && !fields.is_empty()
        && fields.iter().all(|&(number, field)| (1..=15).contains(&number) && Part::decode(field).is_ok())
}

fn read(input: Input, options: &Options) -> Result<Vec<Chunk>> {
    if input.bytes > LARGEST_FILE {
        bail!("this pprof file is over 2 GiB, which its format doesn't allow; record for less long");
    }
    let mut message = Vec::new();
    (&input.file).read_to_end(&mut message)?;
    // Samples are decoded one at a time, since they may be most of the file, and come before the tables.
    let (mut tables, mut rest, mut entries) = (Part::default(), &message[..], 0);
    while !rest.is_empty() {
        let (number, field) = next_field(&mut rest).context(DAMAGED)?;
        if number != SAMPLE {
            entries += 2 + field.len() / if number == 6 { 40 } else { 4 };
            input.check_size(entries)?;
            tables.merge(field).map_err(|_| anyhow!(DAMAGED))?;
        }
    }
    let samples = || {
        let mut rest = &message[..];
        let fields = std::iter::from_fn(move || next_field(&mut rest)).filter(|(number, _)| *number == SAMPLE);
        fields.map(|(_, field)| Part::decode(field).ok().and_then(|mut part| part.samples.pop()).context(DAMAGED))
    };
    let strings = Strings(tables.strings.iter().map(|bytes| profile::text(bytes).into_owned()).collect());
    let columns = columns(&tables, &strings)?;
    let is_of_thread = |label: &pprof::Label| strings.get(label.key).is_ok_and(|key| key == "tid");
    let has_threads = samples().next().transpose()?.is_some_and(|first| first.labels.iter().any(is_of_thread));
    let header = header_of_sums("pprof", columns.iter().map(|column| column.event.clone()).collect(), !has_threads);
    let mut builder = Builder::new(Header { started_unix_ns: tables.time_ns, ..header });
    let mut code = Code::new(&tables, &strings, options)?;
    let (mut threads, mut weights, mut count) = (FxHashMap::default(), vec![0_u64; columns.len()], 0);
    for sample in samples() {
        let sample = sample?;
        count += columns.len();
        input.check_size(builder.size() + count + sample.locations.len())?;
        let locations =
            sample.locations.iter().rev().map(|&id| code.location(id, &mut builder)).collect::<Result<Vec<_>>>()?;
        let is_whole = !locations.contains(&None);
        locations
            .iter()
            .flatten()
            .next()
            .filter(|_| !is_whole)
            .into_iter()
            .for_each(|&first| builder.explain_cut(first, CutReason::NotRecorded));
        let stack = builder.stack(is_whole, locations.into_iter().flatten());
        let label = |key: &str| sample.labels.iter().find(|label| strings.get(label.key).is_ok_and(|own| own == key));
        let text = |key| label(key).and_then(|label| strings.get(label.text).ok()).filter(|text| !text.is_empty());
        let number = |key| {
            text(key).and_then(|text| text.parse().ok()).or(label(key).map(|label| label.number as u32)).unwrap_or(0)
        };
        let task = (number("pid"), number("tid"), text("process").unwrap_or("all"), text("thread").unwrap_or("all"));
        let add_thread = || {
            builder.add_thread(Thread {
                pid: task.0,
                tid: task.1,
                process: task.2.into(),
                name: task.3.into(),
                ..Thread::default()
            })
        };
        let thread = *threads.entry(task).or_insert_with(add_thread);
        for (index, column) in columns.iter().enumerate() {
            let value = *sample
                .values
                .get(column.position)
                .filter(|_| sample.values.len() == columns.len())
                .context(DAMAGED)?;
            if value.cast_signed() < 0 {
                bail!(
                    "this pprof file has negative values, as a difference does; give the two profiles to `pmcprof diff`"
                );
            }
            let weight = value
                .checked_mul(column.scale)
                .filter(|weight| weights[index].checked_add(*weight).is_some())
                .context(DAMAGED)?;
            let timed = (column.event.period > 0).then_some((waits::TIMED, ""));
            let labels: Vec<_> =
                timed.into_iter().chain(text(regions::INNERMOST).map(|name| (regions::INNERMOST, name))).collect();
            if weight > 0 {
                weights[index] += weight;
                let labels = builder.label_set(&labels);
                builder.add_sample(Sample {
                    event: EventId(index as u32),
                    thread,
                    stack,
                    labels,
                    weight,
                    ..Sample::default()
                });
            }
        }
    }
    code.addresses.finish(&mut builder);
    let margin = if columns[0].event.period == 0 {
        ", and doesn't say how many samples they stand for, so ± is no guide"
    } else {
        ""
    };
    builder.note(Note::new(NoteKind::Coverage, format!("a pprof file has sums and no times{margin}")));
    for &comment in tables.comments.iter().take(20) {
        builder.note(Note::new(NoteKind::Other, strings.get(comment)?));
    }
    let mut chunks = finished(builder, &weights, tables.duration_ns);
    chunks.push(Chunk {
        notes: code.binaries.notes(&chunks, tables.mappings.iter().any(|mapping| mapping.build_id != 0)),
        ..Chunk::default()
    });
    Ok(chunks)
}

struct Strings(Vec<String>);

impl Strings {
    fn get(&self, index: u64) -> Result<&str> {
        self.0.get(index as usize).map(String::as_str).context(DAMAGED)
    }
}

/// One of a sample's values.
struct Column {
    position: usize,
    /// What turns it into the event's unit.
    scale: u64,
    event: EventInfo,
}

/// The one that pprof shows by default comes first.
fn columns(tables: &Part, strings: &Strings) -> Result<Vec<Column>> {
    let types = &tables.sample_types;
    if !(1..=MOST_EVENTS).contains(&types.len()) {
        bail!(DAMAGED);
    }
    let mut columns = Vec::new();
    for (position, kind) in types.iter().enumerate() {
        let (name, unit) = (strings.get(kind.name)?, strings.get(kind.unit)?.to_lowercase());
        let time = if name.starts_with("cpu") { EventKind::CpuTime } else { EventKind::OtherTime };
        let (event_kind, scale) = match unit.strip_suffix('s').unwrap_or(&unit) {
            "nanosecond" | "n" => (time, 1),
            "microsecond" | "u" => (time, 1_000),
            "millisecond" | "m" => (time, 1_000_000),
            "second" | "" if !unit.is_empty() => (time, 1_000_000_000),
            "byte" => (EventKind::Bytes, 1),
            "kilobyte" => (EventKind::Bytes, 1 << 10),
            "megabyte" => (EventKind::Bytes, 1 << 20),
            _ => (EventKind::Occurrences, 1),
        };
        let period =
            match tables.period_type.filter(|period| strings.get(period.unit).ok() == strings.get(kind.unit).ok()) {
                _ if name == "samples" => 1,
                Some(period) if event_kind == EventKind::Bytes || strings.get(period.name).ok() == Some(name) => {
                    tables.period.saturating_mul(scale)
                }
                _ => 0,
            };
        // Our own export spells the events' names this way.
        let usual = if name == "cpu" { "cpu-clock".into() } else { name.replace('_', "-") };
        let generic_name = crate::event::generic_named(&usual).map(|generic| generic.name).unwrap_or_default();
        let event = EventInfo {
            name: clipped(name, LONGEST_SHORT_TEXT),
            kind: event_kind,
            period,
            generic_name,
            ..EventInfo::default()
        };
        columns.push(Column { position, scale, event });
    }
    let named =
        types.iter().position(|kind| tables.default_sample_type != 0 && kind.name == tables.default_sample_type);
    columns[..=named.unwrap_or(types.len() - 1)].rotate_right(1);
    Ok(columns)
}
