//! perf.data, as a file or from a pipe, packed or not. Its records go through our own unwinder and names.

mod clock;
mod events;
mod fields;
mod framing;
mod stacks;
mod tasks;

use std::io::{BufReader, Read};

use anyhow::{Context, Result, anyhow, bail};
use linux_perf_data::linux_perf_event_reader::{
    AttrFlags, CpuMode, EventRecord, RawEventRecord, RecordType, SampleFormat,
};
use linux_perf_data::{Endianness, Feature, PerfFile, PerfFileReader, PerfFileRecord, UserRecordType};
use rustc_hash::FxHashMap;

use self::fields::{Fields, NewerFields};
use self::framing::Layout;
use self::tasks::Tasks;
use super::{Format, Input, Options};
use crate::profile::limits::{LONGEST_ORIGIN, LONGEST_SHORT_TEXT, MOST_EVENTS, clipped};
use crate::profile::{Chunk, EventId, Header, Import, ModuleKind, Note, NoteKind, Origin};
use crate::record::Replay;
use crate::sampler::stream::{Body, Record, Sample, Taken, Task, Totals};
use crate::symbolize::catch_panic;

pub const FORMAT: Format =
    Format { fits: |start| start.starts_with(b"PERFILE2") || start.starts_with(b"2ELIFREP"), read };

const DAMAGED: &str = "this perf.data file is damaged; copy or record it again";

fn read(input: Input, options: &Options) -> Result<Vec<Chunk>> {
    let layout = framing::check(&input)?;
    let file = BufReader::with_capacity(1 << 18, &input.file);
    let convert = || {
        let reader = if layout.is_pipe { PerfFileReader::parse_pipe(file) } else { PerfFileReader::parse_file(file) };
        convert(
            reader.map_err(|error| {
                anyhow!("the head of this perf.data file is damaged or of a newer perf ({error}); record it again")
            })?,
            &layout,
            &input,
            options,
        )
    };
    // The crate asserts some things that a damaged file breaks.
    catch_panic(convert).ok().context(DAMAGED)?
}

/// One event's figures so far.
#[derive(Clone, Default)]
struct Account {
    samples: u64,
    weight: u64,
    /// Newer versions of perf report the same losses in two ways.
    lost: [u64; 2],
    throttled: u64,
}

struct Conversion {
    header: Header,
    replay: Replay,
    tasks: Tasks,
    accounts: Vec<Account>,
    newer_fields: Vec<NewerFields>,
    events_by_id: FxHashMap<u64, usize>,
    /// By counter and thread, where samples read their group.
    last_counts: FxHashMap<(u64, u32), u64>,
    is_native: bool,
    /// Of the first sample and the last.
    times: Option<(u64, u64)>,
    samples: usize,
    unreadable: u64,
}

fn convert(reader: PerfFileReader<impl Read>, layout: &Layout, input: &Input, options: &Options) -> Result<Vec<Chunk>> {
    let PerfFileReader { mut perf_file, mut record_iter } = reader;
    if perf_file.event_attributes().len() > MOST_EVENTS {
        bail!("this perf.data file has over {MOST_EVENTS} events; record fewer");
    } else if perf_file.is_stats() {
        bail!("this perf.data file is from `perf stat`, and has counts but no samples; use `perf stat report`");
    }
    let header = header(&perf_file);
    let ids = perf_file
        .event_attributes()
        .iter()
        .enumerate()
        .flat_map(|(event, described)| described.ids().iter().map(move |&id| (id, event)));
    let is_big_endian = perf_file.endian() == Endianness::BigEndian;
    let descriptions =
        perf_file.feature_section_data(Feature::EVENT_DESC).map(|section| Fields::new(section, is_big_endian));
    let mut conversion = Conversion {
        is_native: header.architecture == std::env::consts::ARCH && is_big_endian == cfg!(target_endian = "big"),
        accounts: vec![Account::default(); header.events.len()],
        replay: Replay::new(header.clone())?,
        header,
        tasks: Tasks::new(&perf_file, input.file.metadata()?.modified().ok(), &options.search),
        newer_fields: descriptions.and_then(NewerFields::of_events).unwrap_or_default(),
        events_by_id: ids.collect(),
        last_counts: FxHashMap::default(),
        times: None,
        samples: 0,
        unreadable: 0,
    };
    while let Some(record) = record_iter.next_record(&mut perf_file).map_err(|_| anyhow!(DAMAGED))? {
        match record {
            PerfFileRecord::EventRecord { attr_index, record } => {
                conversion.unreadable += u64::from(conversion.take(attr_index, &record, &perf_file).is_none());
            }
            PerfFileRecord::UserRecord(record) if record.record_type == UserRecordType::PERF_HEADER_BUILD_ID => {
                let body = record.data.as_slice();
                let path = body.get(28..).and_then(|rest| rest.split(|&byte| byte == 0).next());
                path.into_iter().for_each(|path| conversion.tasks.add_build_id(path, &body[4..24]));
            }
            PerfFileRecord::UserRecord(_) => {}
        }
        input.check_size(
            conversion.replay.size()
                + conversion.samples
                + conversion.unreadable as usize
                + conversion.tasks.all_mappings,
        )?;
    }
    conversion.finish(&perf_file, layout)
}

fn header(file: &PerfFile) -> Header {
    let words = file.cmdline().ok().flatten().unwrap_or_default();
    let text = |text: Result<Option<&str>, _>| clipped(text.ok().flatten().unwrap_or_default(), LONGEST_ORIGIN);
    let architecture = match text(file.arch()) {
        name if name.starts_with("ppc64") => "powerpc64".into(),
        name => name,
    };
    Header {
        command: words.iter().take(200).map(|word| clipped(word, LONGEST_SHORT_TEXT)).collect(),
        events: file.event_attributes().iter().map(events::describe).collect(),
        architecture,
        recorder: format!("perf {}", text(file.perf_version())),
        origin: Some(Origin { host: text(file.hostname()), ..Origin::default() }),
        import: Some(Import { format: "perf.data".into(), ..Import::default() }),
        ..Header::default()
    }
}

impl Conversion {
    /// `None` if the record can't be read.
    fn take(&mut self, event: usize, record: &RawEventRecord<'_>, file: &PerfFile) -> Option<()> {
        let body = record.data.as_slice();
        let mut fields = Fields::new(&body, file.endian() == Endianness::BigEndian);
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        match record.record_type {
            RecordType::SAMPLE => self.take_sample(event, record, &body, file)?,
            RecordType::LOST_SAMPLES => add(&mut self.accounts[event].lost[1], fields.u64()?),
            // The crate would panic at a build id of over 20 bytes.
            RecordType::MMAP2 if record.misc & 1 << 14 != 0 && *body.get(32)? > 20 => return None,
            _ => match record.parse().ok()? {
                EventRecord::Lost(lost) => {
                    add(&mut self.accounts[*self.events_by_id.get(&lost.id).unwrap_or(&event)].lost[0], lost.count)
                }
                EventRecord::Throttle(_) => self.accounts[event].throttled += 1,
                other => self.tasks.take(other, record.misc, record.timestamp().unwrap_or(0), &mut self.replay),
            },
        }
        Some(())
    }

    fn take_sample(&mut self, event: usize, record: &RawEventRecord<'_>, body: &[u8], file: &PerfFile) -> Option<()> {
        let (raw, attr) = (
            fields::sample(body, &record.parse_info, self.newer_fields.get(event).copied().unwrap_or_default())?,
            &file.event_attributes()[event].attr,
        );
        let time = record.timestamp().unwrap_or(0);
        let (first, last) = self.times.get_or_insert((time, time));
        *last = time.max(*last);
        let time = time.saturating_sub(*first);
        let task = Task { pid: raw.pid, tid: raw.tid };
        // An inherited counter starts from 0 in each thread.
        let thread = if attr.flags.contains(AttrFlags::INHERIT) { raw.tid } else { 0 };
        let progress = |&(id, count): &(u64, u64)| {
            let weight = count.saturating_sub(self.last_counts.insert((id, thread), count).unwrap_or(0));
            Some((*self.events_by_id.get(&id).unwrap_or(&event), weight)).filter(|_| weight > 0)
        };
        let own = raw
            .counts
            .is_empty()
            .then(|| (event, raw.period.unwrap_or(self.header.events[EventId(event as u32)].period.max(1))));
        for (event, weight) in raw.counts.iter().filter_map(progress).chain(own) {
            let taken = if attr.flags.ip_skid_constraint() as u8 > 0 { Taken::Precisely } else { Taken::Ring };
            let mut sample = Sample { event, weight, ..Sample::new(task, raw.cpu, taken, None) };
            let mode = CpuMode::from_misc(record.misc);
            stacks::fill(
                &mut sample,
                &raw,
                mode,
                self.is_native.then_some(attr.sample_regs_user).filter(|_| attr.sample_stack_user > 0),
            );
            let account = &mut self.accounts[event];
            (account.samples, account.weight, self.samples) =
                (account.samples + 1, account.weight.saturating_add(weight), self.samples + 1);
            self.replay.take(Record { time, body: Body::Sample(sample.into()) });
        }
        Some(())
    }

    fn finish(mut self, file: &PerfFile, layout: &Layout) -> Result<Vec<Chunk>> {
        match self.samples {
            0 if layout.has_hardware_trace => bail!(
                "this perf.data file has a hardware trace and no samples; make some with `perf inject --itrace=i100us`"
            ),
            0 if self.unreadable > 0 || layout.is_cut_short => bail!(DAMAGED),
            0 => bail!("this perf.data file has no samples; record for longer, or another event"),
            // No counter gets that far.
            _ if self.accounts.iter().any(|account| account.weight == u64::MAX) => bail!(DAMAGED),
            _ => {}
        }
        let kept: Vec<_> = self.accounts.iter().map(|account| account.samples > 0).collect();
        // perf's own dummy event shares the rings, and gets the blame for some losses.
        let strays = self
            .accounts
            .iter()
            .filter(|account| account.samples == 0)
            .fold(0, |sum: u64, account| sum.saturating_add(account.lost[0]));
        let first = self.accounts.iter_mut().find(|account| account.samples > 0);
        first.into_iter().for_each(|first| first.lost[0] = first.lost[0].saturating_add(strays));
        let totals = |account: &Account| Totals {
            count: account.weight,
            lost: account.lost[0].max(account.lost[1]),
            throttled: account.throttled,
            ..Totals::default()
        };
        self.replay.take(Record { time: 0, body: Body::Totals(self.accounts.iter().map(totals).collect()) });
        let mut chunks = self.replay.finish(self.times.map_or(0, |(first, last)| last - first));
        events::retain(&mut chunks, &kept);

        let attributes = || {
            file.event_attributes()
                .iter()
                .zip(&kept)
                .filter(|(_, is_kept)| **is_kept)
                .map(|(described, _)| &described.attr)
        };
        let lacks = |field| attributes().any(|attr| !attr.sample_format.contains(field));
        for import in chunks.iter_mut().filter_map(|chunk| chunk.header.as_mut()?.import.as_mut()) {
            [import.lacks_times, import.lacks_cpus, import.lacks_threads] =
                [SampleFormat::TIME, SampleFormat::CPU, SampleFormat::TID].map(lacks);
        }
        let mut caveats: Vec<_> = attributes().filter_map(|attr| events::caveat(attr, self.is_native)).collect();
        caveats.sort_unstable();
        caveats.dedup();
        let has_module =
            |fits: fn(&crate::profile::Module) -> bool| chunks.iter().flat_map(|chunk| &chunk.modules).any(fits);
        let problems = [
            (layout.is_cut_short, NoteKind::Loss, "the recording is cut short, and this is what came before".into()),
            (self.unreadable > 0, NoteKind::Loss, format!("{} of the file's records are damaged, and were left out", self.unreadable)),
            (
                !self.tasks.is_running_kernel && has_module(|module| module.kind() == ModuleKind::Kernel),
                NoteKind::Symbols,
                "kernel functions have no names; those take `pmcprof import` as root, on that machine and in the same boot".into(),
            ),
            (has_module(|module| module.path == "[jit]"), NoteKind::Symbols, "generated code has no names; `perf inject --jit` adds them".into()),
        ];
        let problems = problems
            .into_iter()
            .filter(|(applies, ..)| *applies)
            .map(|(_, kind, text): (_, _, String)| Note::new(kind, text));
        let notes = caveats.into_iter().map(|text| Note::new(NoteKind::Accuracy, text)).chain(problems);
        chunks.push(Chunk {
            notes: notes.chain(self.tasks.binaries.notes(&chunks, self.tasks.has_build_ids)).collect(),
            ..Chunk::default()
        });
        Ok(chunks)
    }
}
