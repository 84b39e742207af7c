//! Google's pprof format: a gzipped `perftools.profiles.Profile`, with every event.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::spec::{Format, Needs, Output, Writer};
use crate::pprof::{Function, Label, Line, Location, Mapping, Part, Sample, ValueType};
use crate::profile::{
    EventInfo, EventKind, FileId, FunctionId, LocationId, ModuleId, StackId, Table, TallyKey, Unit, regions,
};
use crate::report::analysis::groups::By;
use crate::report::analysis::names::FunctionNames;
use crate::report::analysis::text::printable;
use crate::report::analysis::view::View;
use crate::report::analysis::{limits, notes};

pub const FORMAT: Format = Format {
    needs: Needs::Labels,
    check_size: limits::check_stacks,
    ..Format::new("pprof", "For Google's pprof, Pyroscope and Parca", Output::BinaryExport, Writer::Stream(write))
};

/// By default, Pyroscope refuses more than 16,000 samples or 4 MiB in one profile.
const MOST_PUSHED_SAMPLES: usize = 15_000;
const MOST_PUSHED_BYTES: usize = 3 << 20;

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (profile, names) = (view.profile, FunctionNames::new(view.profile, true));
    let mut encoder = Encoder::new(view, &names, out);
    for (key, tally) in sampled(view) {
        let (thread, run) = (&profile.threads[key.thread], &profile.runs[profile.threads[key.thread].run]);
        let has_threads = profile.import_that(|import| import.lacks_threads).is_none();
        let labels = [
            ("process", has_threads.then(|| thread.process.clone())),
            ("pid", has_threads.then(|| thread.pid.to_string())),
            ("thread", has_threads.then(|| thread.name.clone())),
            ("tid", has_threads.then(|| thread.tid.to_string())),
            ("cpu", (view.options.by == Some(By::Cpu)).then(|| key.cpu.to_string())),
            ("region", profile.label(key.labels, regions::INNERMOST).map(Into::into)),
            ("rank", run.rank().map(|rank| rank.to_string())),
            ("host", run.rank().and(run.host()).map(Into::into)),
        ];
        let values = profile.sampled_events().map(|(id, _)| if id == key.event { tally.weight } else { 0 });
        encoder.add(key.stack, values.collect(), labels.iter().map(|(key, text)| (*key, text.as_deref())))?;
    }
    encoder.finish(0)
}

/// The profile for a server, in as many pieces as its limits take. Each set of labels becomes a series there, so samples
/// have no ids of processes or threads.
pub fn pieces(view: &View<'_>) -> io::Result<Vec<Vec<u8>>> {
    let (profile, names) = (view.profile, FunctionNames::new(view.profile, true));
    let mut merged = BTreeMap::new();
    for (key, tally) in sampled(view) {
        let labels = (profile.threads[key.thread].process.as_str(), profile.label(key.labels, regions::INNERMOST));
        let values = merged.entry((labels, key.stack)).or_insert_with(|| vec![0_u64; profile.sampled_events().count()]);
        values[key.event.0 as usize] = values[key.event.0 as usize].saturating_add(tally.weight);
    }
    let (mut samples, mut pieces) = (merged.into_iter().peekable(), Vec::new());
    while samples.peek().is_some() {
        let mut piece = Vec::new();
        let mut encoder = Encoder::new(view, &names, &mut piece);
        for (((process, region), stack), values) in samples.by_ref().take(MOST_PUSHED_SAMPLES) {
            encoder.add(stack, values, [("process", Some(process)), ("region", region)].into_iter())?;
            if encoder.bytes > MOST_PUSHED_BYTES {
                break;
            }
        }
        // The server takes profiles of one series and one millisecond for copies of each other.
        encoder.finish(pieces.len() as u64 * 1_000_000)?;
        pieces.push(piece);
    }
    Ok(pieces)
}

fn sampled<'a>(view: &'a View<'_>) -> impl Iterator<Item = &'a (TallyKey, crate::profile::Tally)> {
    view.groups.iter().flat_map(|group| &group.tallies).filter(|(key, _)| view.profile.event(key.event).is_sampled())
}

/// Servers know `cpu` and `wall`. They refuse a `-` in a type, and use `:` between the parts of its full name.
fn type_names<'a>(events: impl Iterator<Item = &'a EventInfo>) -> IndexSet<String> {
    let mut names = IndexSet::new();
    for (index, event) in events.enumerate() {
        let plain: String = event.name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let usual = match event.kind {
            EventKind::CpuTime => "cpu",
            EventKind::WallTime => "wall",
            _ => plain.trim_matches('_'),
        };
        let numbered = (index..).map(|number| format!("{plain}_{number}"));
        let free = [usual.into(), plain.clone()]
            .into_iter()
            .chain(numbered)
            .find(|name| !name.is_empty() && !names.contains(name));
        names.extend(free);
    }
    names
}

/// Writes samples as they come, and at the end the tables that they have used. Ids count from 1 in the tables' order.
struct Encoder<'a, W: Write> {
    view: &'a View<'a>,
    names: &'a FunctionNames,
    out: GzEncoder<W>,
    tables: Part,
    strings: IndexSet<String, FxBuildHasher>,
    mappings: Table<ModuleId, u64>,
    /// `None` marks a cut stack.
    locations: FxHashMap<Option<LocationId>, u64>,
    /// A line takes its file from its function, so a function has an entry for each file that it has lines in.
    functions: FxHashMap<Option<(FunctionId, FileId)>, u64>,
    /// About the size of the message so far.
    bytes: usize,
}

impl<'a, W: Write> Encoder<'a, W> {
    fn new(view: &'a View<'a>, names: &'a FunctionNames, out: W) -> Self {
        let (tables, strings, locations, functions, bytes) = Default::default();
        let (out, mappings) = (GzEncoder::new(out, Compression::default()), view.profile.modules.map(|_| 0));
        let mut encoder = Self { view, names, out, tables, strings, mappings, locations, functions, bytes };
        encoder.string("");
        // pprof takes the first mapping for the program.
        let programs = crate::profile::programs_by_weight(view.profile);
        programs.first().into_iter().for_each(|&program| _ = encoder.mapping(program));
        encoder
    }

    fn string(&mut self, text: &str) -> u64 {
        self.strings.get_index_of(text).unwrap_or_else(|| {
            self.bytes += text.len() + 3;
            self.strings.insert_full(text.into()).0
        }) as u64
    }

    fn mapping(&mut self, id: ModuleId) -> u64 {
        if self.mappings[id] == 0 {
            let module = &self.view.profile.modules[id];
            let build_id = hex::encode(&module.build_id);
            self.mappings[id] = self.tables.mappings.len() as u64 + 1;
            let mapping = Mapping {
                id: self.mappings[id],
                file: self.string(&module.path),
                build_id: self.string(&build_id),
                has_functions: true,
                has_files: true,
                has_lines: true,
                has_inlined_frames: true,
                ..Mapping::default()
            };
            self.tables.mappings.push(mapping);
        }
        self.mappings[id]
    }

    fn function(&mut self, key: Option<(FunctionId, FileId)>) -> u64 {
        self.functions.get(&key).copied().unwrap_or_else(|| {
            let (profile, id) = (self.view.profile, self.tables.functions.len() as u64 + 1);
            let name = self
                .string(&key.map_or("[truncated]".into(), |(function, _)| self.names.qualified(function).to_string()));
            let file = self.string(key.map_or("", |(_, file)| &profile.files[file]));
            let line = key.map_or(0, |(function, _)| profile.functions[function].line);
            self.tables.functions.push(Function { id, name, file, line, linker_name: 0 });
            self.bytes += 20;
            *self.functions.entry(key).or_insert(id)
        })
    }

    fn location(&mut self, key: Option<LocationId>) -> u64 {
        self.locations.get(&key).copied().unwrap_or_else(|| {
            let profile = self.view.profile;
            let mut location = Location { id: self.tables.locations.len() as u64 + 1, ..Location::default() };
            match key {
                Some(own) => {
                    (location.mapping, location.address) =
                        (self.mapping(profile.locations[own].module), profile.locations[own].address);
                    for frame in profile.frames_shown(own, !self.view.options.no_inline) {
                        let file = if frame.file == FileId::UNKNOWN {
                            profile.functions[frame.function].file
                        } else {
                            frame.file
                        };
                        location
                            .lines
                            .push(Line { function: self.function(Some((frame.function, file))), line: frame.line });
                    }
                }
                None => location.lines.push(Line { function: self.function(None), line: 0 }),
            }
            self.bytes += location.encoded_len() + 3;
            self.tables.locations.push(location);
            *self.locations.entry(key).or_insert(self.tables.locations.len() as u64)
        })
    }

    fn add<'b>(
        &mut self,
        stack: StackId,
        values: Vec<u64>,
        labels: impl Iterator<Item = (&'b str, Option<&'b str>)>,
    ) -> io::Result<()> {
        let profile = self.view.profile;
        let keys = profile.walk(stack).map(Some).chain(profile.stacks[stack].is_cut.then_some(None));
        let locations = keys.map(|key| self.location(key)).collect();
        let labels =
            labels.filter_map(|(key, text)| Some(Label { text: self.string(text?), key: self.string(key), number: 0 }));
        let sample = Sample { locations, values, labels: labels.collect() };
        let encoded = Part { samples: vec![sample], ..Part::default() }.encode_to_vec();
        self.bytes += encoded.len();
        self.out.write_all(&encoded)
    }

    fn finish(mut self, delay_ns: u64) -> io::Result<()> {
        let (view, profile) = (self.view, self.view.profile);
        let events = || profile.sampled_events().map(|(_, event)| event);
        let value_type = |(event, name): (&EventInfo, String)| {
            let unit = match event.unit() {
                Unit::Nanoseconds => "nanoseconds",
                Unit::Count => "count",
                Unit::Bytes => "bytes",
            };
            ValueType { name: self.string(&name), unit: self.string(unit) }
        };
        let sample_types: Vec<_> = events().zip(type_names(events())).map(value_type).collect();
        let (shown, total) = (sample_types[view.options.event.0 as usize], view.tree.total());
        let rest = Part {
            sample_types,
            default_sample_type: shown.name,
            period_type: Some(shown),
            period: total.weight.checked_div(total.samples).unwrap_or(0),
            time_ns: profile.header.started_unix_ns.saturating_add(delay_ns),
            duration_ns: profile.end.as_ref().map_or(0, |end| end.elapsed_ns),
            comments: notes::texts(view).iter().map(|note| self.string(note)).collect(),
            strings: self.strings.iter().map(|text| printable(text).as_bytes().to_vec()).collect(),
            ..self.tables
        };
        self.out.write_all(&rest.encode_to_vec())?;
        self.out.finish().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::profile::tests::{builder, built};
    use crate::profile::{self, Thread};

    #[test]
    fn a_large_profile_is_pushed_in_pieces_that_a_server_takes() {
        for (stacks, name_bytes) in [(40_000, 5), (2_000, 4_000)] {
            let (mut builder, module) = builder();
            let thread = builder.add_thread(Thread::default());
            for index in 0..stacks {
                let location = builder.add_location(module, index);
                builder.set_name(location, module, &format!("{index:name_bytes$}"));
                let stack = builder.stack(true, [location]);
                builder.add_sample(profile::Sample { thread, stack, weight: 3, ..Default::default() });
            }
            let unpacked = |piece: &Vec<u8>| {
                let mut bytes = Vec::new();
                flate2::read::GzDecoder::new(&piece[..]).read_to_end(&mut bytes).unwrap();
                assert!(bytes.len() < 4 << 20);
                Part::decode(&bytes[..]).unwrap()
            };
            let parts: Vec<_> =
                pieces(&View::new(&built(builder), Default::default())).unwrap().iter().map(unpacked).collect();
            assert!(parts.len() == 3 && parts.iter().all(|part| part.samples.len() <= 16_000));
            assert!(parts.is_sorted_by(|a, b| a.time_ns < b.time_ns));
            assert_eq!(
                parts.iter().flat_map(|part| &part.samples).map(|sample| sample.values[0]).sum::<u64>(),
                3 * stacks
            );
        }
    }

    #[test]
    fn no_two_types_share_a_name() {
        let event = |(name, kind): (&str, _)| EventInfo { name: name.into(), kind, ..EventInfo::default() };
        let (time, count) = (EventKind::CpuTime, EventKind::Occurrences);
        let events =
            [("cpu-clock:u", time), ("task-clock", time), ("a-b", count), ("a:b", count), ("", count)].map(event);
        assert_eq!(Vec::from_iter(type_names(events.iter())), ["cpu", "task_clock", "a_b", "a_b_3", "_4"]);
    }
}
