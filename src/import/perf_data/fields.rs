//! The fields of a perf sample. linux-perf-data's own parser skips branch stacks, and misreads the counts of a group.

use linux_perf_data::Endianness;
use linux_perf_data::linux_perf_event_reader::{BranchSampleFormat, ReadFormat, RecordParseInfo, SampleFormat};

/// The fields of an event's samples that are newer than the crate, which drops their flags.
#[derive(Clone, Copy, Default)]
pub struct NewerFields {
    lost: bool,
    branch_counters: bool,
}

impl NewerFields {
    /// For each event, from the section that describes them.
    pub fn of_events(mut section: Fields<'_>) -> Option<Vec<Self>> {
        const READ_FORMAT: usize = 4;
        const BRANCH_FORMAT: usize = 9;
        let (count, attribute_bytes) = (section.u32()?, section.u32()?);
        let event = |_| {
            let words = Fields { rest: section.bytes(attribute_bytes.into())?, ..section }
                .words(u64::from(attribute_bytes) / 8)?;
            let (ids, name) = (section.u32()?, section.u32()?);
            section.bytes(u64::from(name) + 8 * u64::from(ids))?;
            let has = |word: usize, bit: u32| words.get(word).is_some_and(|flags| flags >> bit & 1 == 1);
            Some(Self { lost: has(READ_FORMAT, 4), branch_counters: has(BRANCH_FORMAT, 19) })
        };
        (0..count).map(event).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
}

impl<'a> Fields<'a> {
    pub fn new(rest: &'a [u8], is_big_endian: bool) -> Self {
        Self { rest, is_big_endian }
    }

    pub fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(length).ok()?)
    }

    fn little_endian<const N: usize>(&mut self) -> Option<[u8; N]> {
        let mut bytes = *self.bytes(N as u64)?.first_chunk()?;
        if self.is_big_endian {
            bytes.reverse();
        }
        Some(bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.little_endian().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.little_endian().map(u64::from_le_bytes)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u64; N]> {
        self.words(N as u64)?.try_into().ok()
    }

    fn words(&mut self, count: u64) -> Option<Vec<u64>> {
        (0..count).map(|_| self.u64()).collect()
    }

    /// Its kind and its size.
    pub fn record_header(&mut self) -> Option<(u32, u64)> {
        let (kind, _flags) = (self.u32()?, self.bytes(2)?);
        Some((kind, u16::from_le_bytes(self.little_endian()?).into()))
    }

    /// 0 if the field isn't there.
    fn u64_if(&mut self, is_there: bool) -> Option<u64> {
        if is_there { self.u64() } else { Some(0) }
    }
}

#[derive(Default)]
pub struct RawSample<'a> {
    pub pc: u64,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub period: Option<u64>,
    /// Each counter's id and count, where the sample reads its group.
    pub counts: Vec<(u64, u64)>,
    pub chain: Option<Vec<u64>>,
    /// The address of each call that hasn't returned, innermost first, where the CPU kept them.
    pub calls: Option<Vec<u64>>,
    /// Whether the task is 32-bit, and the registers that were asked for.
    pub registers: Option<(bool, Vec<u64>)>,
    pub stack: &'a [u8],
}

pub fn sample<'a>(body: &'a [u8], info: &RecordParseInfo, newer: NewerFields) -> Option<RawSample<'a>> {
    let (has, mut sample) = (|field| info.sample_format.contains(field), RawSample::default());
    let mut fields = Fields::new(body, info.endian == Endianness::BigEndian);
    fields.u64_if(has(SampleFormat::IDENTIFIER))?;
    sample.pc = fields.u64_if(has(SampleFormat::IP))?;
    if has(SampleFormat::TID) {
        (sample.pid, sample.tid) = (fields.u32()?, fields.u32()?);
    }
    for skipped in [SampleFormat::TIME, SampleFormat::ADDR, SampleFormat::ID, SampleFormat::STREAM_ID] {
        fields.u64_if(has(skipped))?;
    }
    if has(SampleFormat::CPU) {
        (sample.cpu, _) = (fields.u32()?, fields.u32()?);
    }
    if has(SampleFormat::PERIOD) {
        sample.period = Some(fields.u64()?);
    }
    if has(SampleFormat::READ) {
        sample.counts = counts(&mut fields, info.read_format, newer.lost)?;
    }
    if has(SampleFormat::CALLCHAIN) {
        let length = fields.u64()?;
        sample.chain = Some(fields.words(length)?);
    }
    if has(SampleFormat::RAW) {
        let length = fields.u32()?;
        fields.bytes(length.into())?;
    }
    if has(SampleFormat::BRANCH_STACK) {
        let (format, length) = (info.branch_sample_format, fields.u64()?);
        fields.u64_if(format.contains(BranchSampleFormat::HW_INDEX))?;
        let sources = fields.words(length.checked_mul(3)?)?.into_iter().step_by(3);
        sample.calls = format.contains(BranchSampleFormat::CALL_STACK).then(|| sources.collect());
        fields.bytes(if newer.branch_counters { 8 * length } else { 0 })?;
    }
    if let abi @ 1.. = fields.u64_if(has(SampleFormat::REGS_USER))? {
        sample.registers = Some((abi == 1, fields.words(info.sample_regs_user.count_ones().into())?));
    }
    if let reserved @ 1.. = fields.u64_if(has(SampleFormat::STACK_USER))? {
        sample.stack = fields.bytes(reserved)?.get(..usize::try_from(fields.u64()?).ok()?)?;
    }
    Some(sample)
}

fn counts(fields: &mut Fields<'_>, format: ReadFormat, has_lost: bool) -> Option<Vec<(u64, u64)>> {
    let times = (format & (ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING)).bits().count_ones();
    let (first, _) = (fields.u64()?, fields.bytes(8 * u64::from(times))?);
    let id = |fields: &mut Fields<'_>| {
        let id = fields.u64_if(format.contains(ReadFormat::ID))?;
        fields.u64_if(has_lost).map(|_| id)
    };
    if !format.contains(ReadFormat::GROUP) {
        return Some(vec![(id(fields)?, first)]);
    }
    (0..first).map(|_| fields.u64().and_then(|count| Some((id(fields)?, count)))).collect()
}
