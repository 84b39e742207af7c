//! Google's pprof format: a gzipped `perftools.profiles.Profile`, with every event.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use super::spec::{Format, Needs, Output, Writer};
use crate::profile::{FileId, Profile, TallyKey};
use crate::report::analysis::groups::By;
use crate::report::analysis::names::FunctionNames;
use crate::report::analysis::text::printable;
use crate::report::analysis::view::View;
use crate::report::analysis::{limits, notes};

pub const FORMAT: Format = Format {
    needs: Needs::Threads,
    check_size: limits::check_stacks,
    ..Format::new("pprof", "For Google's pprof, Pyroscope and Parca", Output::BinaryExport, Writer::Stream(write))
};

/// A part of the message. Parts that are written one after another read as one.
#[derive(Message)]
struct Part {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_ns: u64,
    #[prost(uint64, tag = "10")]
    duration_ns: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_files: bool,
    #[prost(bool, tag = "9")]
    has_lines: bool,
    #[prost(bool, tag = "10")]
    has_inlined_frames: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
    #[prost(uint32, tag = "5")]
    line: u32,
}

#[derive(Default)]
struct Strings {
    numbers: FxHashMap<String, u64>,
    all: Vec<String>,
}

impl Strings {
    fn number(&mut self, text: &str) -> u64 {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            self.all.push(printable(text).into());
            *self.numbers.entry(text.into()).or_insert(self.all.len() as u64 - 1)
        })
    }
}

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (profile, mut strings) = (view.profile, Strings::default());
    strings.number("");
    let mut out = GzEncoder::new(out, Compression::default());
    let mut rest = code(profile, !view.options.no_inline, &mut strings);
    let truncated = rest.locations.len() as u64;

    let events = profile.sampled_events();
    let tallies = view.groups.iter().flat_map(|group| &group.tallies);
    for &(TallyKey { event, thread, cpu, stack, .. }, tally) in
        tallies.filter(|(key, _)| profile.event(key.event).is_sampled())
    {
        let thread = &profile.threads[thread];
        let (pid, tid, cpu) = (thread.pid.to_string(), thread.tid.to_string(), cpu.to_string());
        let labels = [("process", &thread.process), ("pid", &pid), ("thread", &thread.name), ("tid", &tid)].into_iter();
        let labels = labels.chain((view.options.by == Some(By::Cpu)).then_some(("cpu", &cpu)));
        let locations = profile.walk(stack).map(|location| u64::from(location.0) + 1);
        let sample = Sample {
            locations: locations.chain(profile.stacks[stack].is_cut.then_some(truncated)).collect(),
            values: events.clone().map(|(id, _)| if id == event { tally.weight } else { 0 }).collect(),
            labels: labels.map(|(key, text)| Label { key: strings.number(key), text: strings.number(text) }).collect(),
        };
        out.write_all(&Part { samples: vec![sample], ..Part::default() }.encode_to_vec())?;
    }

    rest.sample_types = events
        .map(|(_, event)| ValueType {
            name: strings.number(&event.name),
            unit: strings.number(if event.is_time() { "nanoseconds" } else { "count" }),
        })
        .collect();
    let (shown, total) = (rest.sample_types[view.options.event.0 as usize], view.tree.total());
    (rest.default_sample_type, rest.period_type) = (shown.name, Some(shown));
    rest.period = total.weight.checked_div(total.samples).unwrap_or(0);
    (rest.time_ns, rest.duration_ns) =
        (profile.header.started_unix_ns, profile.end.as_ref().map_or(0, |end| end.elapsed_ns));
    rest.comments = notes::texts(view).iter().map(|note| strings.number(note)).collect();
    rest.strings = strings.all;
    out.write_all(&rest.encode_to_vec())?;
    out.finish().map(drop)
}

/// The mappings, functions and locations. The last location marks a cut stack.
fn code(profile: &Profile, with_inlined: bool, strings: &mut Strings) -> Part {
    let (mut part, names) = (Part::default(), FunctionNames::new(profile, true));
    // pprof takes the first mapping for the program.
    let mut modules: Vec<_> = (1..).zip(profile.modules.iter()).collect();
    modules.sort_by_key(|(_, module)| !module.is_program);
    for (id, module) in modules {
        let build_id: String = module.build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        let (file, build_id) = (strings.number(&module.path), strings.number(&build_id));
        part.mappings.push(Mapping {
            id,
            file,
            build_id,
            has_functions: true,
            has_files: true,
            has_lines: true,
            has_inlined_frames: true,
        });
    }
    // A line takes its file from its function, so a function has an entry for each file that it has lines in.
    let mut functions = FxHashMap::default();
    for (index, location) in profile.locations.entries() {
        let mut lines = Vec::new();
        for frame in profile.frames_shown(index, with_inlined) {
            let declared = &profile.functions[frame.function];
            let file = if frame.file == FileId::UNKNOWN { declared.file } else { frame.file };
            let function = *functions.entry((frame.function, file)).or_insert_with(|| {
                let (id, name) = (part.functions.len() as u64 + 1, strings.number(&names.qualified(frame.function)));
                part.functions.push(Function {
                    id,
                    name,
                    file: strings.number(&profile.files[file]),
                    line: declared.line,
                });
                id
            });
            lines.push(Line { function, line: frame.line });
        }
        part.locations.push(Location {
            id: u64::from(index.0) + 1,
            mapping: u64::from(location.module.0) + 1,
            address: location.address,
            lines,
        });
    }
    let function = part.functions.len() as u64 + 1;
    part.functions.push(Function { id: function, name: strings.number("[truncated]"), ..Function::default() });
    part.locations.push(Location {
        id: part.locations.len() as u64 + 1,
        lines: vec![Line { function, line: 0 }],
        ..Location::default()
    });
    part
}
