//! Walks a perf.data file before linux-perf-data does, which allocates whatever a damaged size asks for.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use anyhow::{Context, Result, bail};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::fields::{Fields, NewerFields};
use crate::import::Input;
use crate::profile::limits::{self, Excess};

const PIPE_HEADER_BYTES: u64 = 16;
const EVENT_DESCRIPTIONS: usize = 12;
const COMMAND_LINE: usize = 11;
/// Stack copies are mostly padding, so `perf record -z` packs far better than our own files do.
const MOST_PACKING: u64 = 10_000;

mod kind {
    pub const TRACING_DATA: u32 = 66;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

#[derive(Debug, thiserror::Error)]
#[error("this perf.data file is damaged at byte {0}; copy or record it again")]
struct Damage(u64);

#[derive(Default)]
pub struct Layout {
    pub is_pipe: bool,
    /// A piped recording that stops in the middle of a record.
    pub is_cut_short: bool,
    pub has_hardware_trace: bool,
}

pub fn check(input: &Input) -> Result<Layout> {
    let mut file = BufReader::new(&input.file);
    let header = bytes_at(&mut file, 0, input.bytes.min(104))?;
    let is_big_endian = header.starts_with(b"2E");
    let mut fields = Fields::new(&header[8..], is_big_endian);
    let cut = || format!("this perf.data file is truncated at {} bytes; copy or record it again", input.bytes);
    let mut layout = Layout { is_pipe: fields.u64().with_context(cut)? == PIPE_HEADER_BYTES, ..Layout::default() };
    let mut records = PIPE_HEADER_BYTES..input.bytes;
    if !layout.is_pipe {
        let [attribute_bytes, attributes, attributes_bytes, start, length, types, types_bytes] =
            fields.array().with_context(cut)?;
        let is_inside = |start: u64, length: u64| start.checked_add(length).is_some_and(|end| end <= input.bytes);
        if length == 0 {
            bail!(
                "`perf record` didn't finish this perf.data file, or is still writing it; end it with Ctrl-C, not SIGKILL"
            );
        } else if !is_inside(start, length)
            || !is_inside(attributes, attributes_bytes)
            || !is_inside(types, types_bytes)
        {
            bail!(cut());
        }
        let flags: [u64; 4] = fields.array().with_context(cut)?;
        let features: Vec<_> = (0..256).filter(|bit| flags[bit / 64] >> (bit % 64) & 1 == 1).collect();
        if !features.contains(&EVENT_DESCRIPTIONS)
            && (attribute_bytes < 64 || attributes_bytes / attribute_bytes != 1 || types_bytes != 0)
        {
            bail!(
                "this perf.data file doesn't say which of its events each sample is of; convert it with `perf inject -i FILE -o NEW`"
            );
        }
        let table = bytes_at(&mut file, start + length, 16 * features.len() as u64).with_context(cut)?;
        let (mut table, mut all) = (Fields::new(&table, is_big_endian), 0_u64);
        for feature in features {
            let [start, length] =
                table.array().filter(|&[start, length]| is_inside(start, length)).with_context(cut)?;
            all += length;
            if all > input.bytes
                || [EVENT_DESCRIPTIONS, COMMAND_LINE].contains(&feature)
                    && !is_sound(feature, Fields::new(&bytes_at(&mut file, start, length)?, is_big_endian))
            {
                bail!(Damage(start));
            }
        }
        records = start..start + length;
    }
    check_records(&mut file, records, is_big_endian, input, &mut layout)?;
    file.rewind()?;
    Ok(layout)
}

fn bytes_at(file: &mut BufReader<&File>, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

/// Whether a section holds all that its counts promise.
fn is_sound(feature: usize, mut section: Fields<'_>) -> bool {
    match feature {
        EVENT_DESCRIPTIONS => NewerFields::of_events(section).is_some(),
        _ => section.u32().is_some_and(|words| {
            (0..words).all(|_| section.u32().and_then(|length| section.bytes(length.into())).is_some())
        }),
    }
}

fn check_records(
    file: &mut BufReader<&File>,
    mut rest: std::ops::Range<u64>,
    is_big_endian: bool,
    input: &Input,
    layout: &mut Layout,
) -> Result<()> {
    let (mut decoder, mut body, mut scratch) = (Decoder::new()?, Vec::new(), vec![0; 1 << 17]);
    let (most, mut unpacked, mut in_round) = (limits::most_unpacked(input.given_bytes), 0, 0);
    file.seek(SeekFrom::Start(rest.start))?;
    while !rest.is_empty() {
        let damaged = Damage(rest.start);
        let mut header = [0; 8];
        let (kind, size) = match file
            .read_exact(&mut header)
            .ok()
            .and_then(|()| Fields::new(&header, is_big_endian).record_header())
        {
            Some((kind, size)) if (8..=rest.end - rest.start).contains(&size) => (kind, size - 8),
            None | Some((_, 8..)) if layout.is_pipe => {
                layout.is_cut_short = true;
                break;
            }
            _ => bail!(damaged),
        };
        rest.start += 8 + size;
        if ![kind::TRACING_DATA, kind::AUXTRACE, kind::FEATURE, kind::COMPRESSED, kind::COMPRESSED2].contains(&kind) {
            in_round *= u64::from(kind != kind::FINISHED_ROUND);
            file.seek_relative(size as i64)?;
            continue;
        }
        body.resize(size as usize, 0);
        file.read_exact(&mut body)?;
        let mut fields = Fields::new(&body, is_big_endian);
        match kind {
            kind::TRACING_DATA => bail!("this is a piped recording of tracepoints; record them with -o FILE"),
            kind::AUXTRACE => {
                let trace = fields.u64().filter(|&trace| trace <= rest.end - rest.start).context(damaged)?;
                (rest.start, layout.has_hardware_trace) = (rest.start + trace, true);
                file.seek_relative(trace as i64)?;
            }
            kind::FEATURE => {
                let feature = fields.u64().unwrap_or(0) as usize;
                if [EVENT_DESCRIPTIONS, COMMAND_LINE].contains(&feature) && !is_sound(feature, fields) {
                    bail!(damaged);
                }
            }
            _ => {
                let packed = if kind == kind::COMPRESSED2 {
                    fields.u64().and_then(|length| fields.bytes(length))
                } else {
                    Some(&body[..])
                };
                let Some(mut packed) = packed.map(InBuffer::around) else { bail!(damaged) };
                let mut filled = scratch.len();
                while packed.pos() < packed.src.len() || filled == scratch.len() {
                    let mut output = OutBuffer::around(&mut scratch[..]);
                    let Ok(_) = decoder.run(&mut packed, &mut output) else { bail!(damaged) };
                    filled = output.pos();
                    (unpacked, in_round) = (unpacked + filled as u64, in_round + filled as u64);
                    // A round is held in memory to be sorted.
                    if in_round > most || unpacked > most.max(input.given_bytes.saturating_mul(MOST_PACKING)) {
                        bail!(Excess::Expansion);
                    }
                }
            }
        }
    }
    Ok(())
}
