//! What each report costs on small files that were crafted to be expensive: it must end, or refuse, within the limits.
//!
//! The chunks are made by hand, since the builder would merge or clip their entries.

#[allow(unused)]
#[path = "../src/profile/mod.rs"]
mod profile;
#[allow(unused)]
mod support;

use std::fs::File;
use std::ops::Range;
use std::time::Instant;

use profile::chunk::Function;
use profile::limits::LONGEST_TEXT;
use profile::wire::Run;
use profile::{
    Chunk, End, EventInfo, EventKind, FileId, Frame, FunctionId, Header, LocationId, Module, ModuleId, Note, NoteKind,
    Sample, StackId, Thread, ThreadId, Writer,
};
use support::Scratch;

const SECONDS: u32 = 120;
const KIB_OF_MEMORY: u32 = 8 << 20;
const COMMANDS: [&str; 15] = [
    "report",
    "report --by thread",
    "report --format graph",
    "report --format tree",
    "report --format lines",
    "report --format folded",
    "report --format json --by thread",
    "report --format gmon",
    "report --format pprof",
    "report --format firefox",
    "report --format html",
    "report in.out",
    "flamegraph",
    "flamegraph --reverse",
    "diff in.out",
];

type Shape = (&'static str, fn(&str));

/// Entry 0 of each table exists from the start.
const SHAPES: [Shape; 14] = [
    ("bomb", |path| Craft::new(path, 1, "f").chain(40_000_000).finish()),
    ("padded-bomb", |path| Craft::new(path, 1, "f").padding(30 << 20).locations(40_000_000, |_| None).finish()),
    ("inlining", |path| {
        let names = vec![(LocationId(0), vec![frame(0, 1); 500])];
        let craft = Craft::new(path, 1, "f").add(Chunk { names, ..Chunk::default() });
        craft.chain(1_000_000).samples(0..1, |_| (0, 1_000_001, 1)).finish();
    }),
    ("every-depth", |path| Craft::new(path, 1, "f").chain(200_000).samples(2..200_002, |stack| (0, stack, 1)).finish()),
    ("long-chain", |path| Craft::new(path, 1, &long()).chain(100_000).samples(0..1, |_| (0, 100_001, 1)).finish()),
    ("long-lines", |path| {
        let craft = Craft::new(path, 1, &long()).locations(500_000, |line| Some(frame(0, line)));
        craft.leaves(500_000).samples(2..500_002, |stack| (0, stack, 1)).finish();
    }),
    ("namesakes", |path| Craft::new(path, 1, &long()).functions(500_000, |_| "f".into()).leaves(1).finish()),
    ("brackets", |path| {
        let name = |index| format!("{index:04}::{}", "[abi:".repeat(13_000));
        (0..100).fold(Craft::new(path, 1, "f"), |craft, ten| craft.functions(10, |one| name(10 * ten + one))).finish();
    }),
    ("threads", |path| {
        let craft = Craft::new(path, 1, "f").threads(200_000, |tid| tid).chain(2_000_000);
        craft.samples(0..200_000, |thread| (thread, 2, 1)).finish();
    }),
    ("renames", |path| {
        let craft = Craft::new(path, 1, "f").threads(20_000, |_| 0).chain(20_000);
        craft.samples(0..20_000, |thread| (thread, 20_001, 1)).finish();
    }),
    ("events", |path| Craft::new(path, 256, "f").wide(300_000, 1).finish()),
    ("weights", |path| Craft::new(path, 1, "f").wide(20_000, u64::MAX).finish()),
    ("runs", |path| {
        let entries =
            |index: u32| (Run { counts: vec![1], ..Run::default() }, Note::new(NoteKind::Other, format!("{index:09}")));
        let craft = Craft::new(path, 1, "f").wide(100_000, 1).each(0..1_000_000, |part| {
            let (runs, notes) = part.map(entries).unzip();
            Chunk { runs, notes, ..Chunk::default() }
        });
        craft.finish();
    }),
    // Thousands of leaves on one deep stack, each of which is a whole stack once they are upside down.
    ("fan", |path| {
        let craft = Craft::new(path, 1, "f").functions(5000, |index| format!("f{index}"));
        let craft = craft.locations(5000, |function| Some(frame(function, 1))).chain(100_000);
        let stacks = (1..=5000).map(|location| (StackId(100_001), LocationId(location))).collect();
        craft.add(Chunk { stacks, ..Chunk::default() }).samples(0..5000, |leaf| (0, 100_002 + leaf, 1)).finish();
    }),
];

fn frame(function: u32, line: u32) -> Frame {
    Frame { function: FunctionId(function), file: FileId(1), line }
}

fn long() -> String {
    "x".repeat(LONGEST_TEXT)
}

struct Craft(Writer<File>);

impl Craft {
    /// `text` is the name of the function, of its file and of its module.
    fn new(path: &str, events: usize, text: &str) -> Self {
        let event =
            |index| EventInfo { name: format!("event{index}"), kind: EventKind::CpuTime, ..EventInfo::default() };
        let first = Chunk {
            header: Some(Header { events: (0..events).map(event).collect(), ..Header::default() }),
            files: vec![text.into()],
            modules: vec![Module { path: text.into(), is_program: true, ..Module::default() }],
            functions: vec![Function { name: text.into(), ..Function::default() }],
            threads: vec![Thread::default()],
            locations: vec![(ModuleId(0), 0)],
            names: vec![(LocationId(0), vec![frame(0, 1)])],
            ..Chunk::default()
        };
        let writer = File::create(path).and_then(Writer::new).expect("a scratch file");
        Self(writer).add(first)
    }

    fn add(mut self, chunk: Chunk) -> Self {
        self.0.append(&chunk).expect("a scratch file");
        self
    }

    /// A chunk for each part of `range`.
    fn each(self, range: Range<u32>, chunk: impl Fn(Range<u32>) -> Chunk) -> Self {
        const PART: u32 = 20_000;
        let starts = range.clone().step_by(PART as usize);
        starts.fold(self, |craft, start| craft.add(chunk(start..range.end.min(start + PART))))
    }

    /// Bytes that don't compress, and so earn the file a larger allowance.
    fn padding(self, bytes: u32) -> Self {
        let noise = |index: u32| std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), index);
        self.each(0..bytes / 8, |part| Chunk {
            locations: part.map(|index| (ModuleId(0), noise(index))).collect(),
            ..Chunk::default()
        })
    }

    fn functions(self, count: u32, name: impl Fn(u32) -> String) -> Self {
        let function = |line| Function { name: name(line), file: FileId(1), line, ..Function::default() };
        self.each(0..count, |part| Chunk { functions: part.map(function).collect(), ..Chunk::default() })
    }

    fn threads(self, count: u32, id: impl Fn(u32) -> u32) -> Self {
        let thread = |index| Thread { tid: id(index), ..Thread::default() };
        self.each(0..count, |part| Chunk { threads: part.map(thread).collect(), ..Chunk::default() })
    }

    fn locations(self, count: u32, frame: impl Fn(u32) -> Option<Frame>) -> Self {
        self.each(1..count + 1, |part| Chunk {
            locations: part.clone().map(|index| (ModuleId(0), 256 * u64::from(index))).collect(),
            names: part.filter_map(|index| Some((LocationId(index), vec![frame(index)?]))).collect(),
            ..Chunk::default()
        })
    }

    /// Each stack is on top of the one before.
    fn chain(self, depth: u32) -> Self {
        self.each(1..depth + 1, |part| Chunk {
            stacks: part.map(|parent| (StackId(parent), LocationId(0))).collect(),
            ..Chunk::default()
        })
    }

    /// A stack of one frame for each location.
    fn leaves(self, count: u32) -> Self {
        self.each(0..count, |part| Chunk {
            stacks: part.map(|at| (StackId::WHOLE, LocationId(at))).collect(),
            ..Chunk::default()
        })
    }

    /// `place` gives a thread, a stack and a weight.
    fn samples(self, range: Range<u32>, place: impl Fn(u32) -> (u32, u32, u64)) -> Self {
        let sample = |(thread, stack, weight)| Sample {
            thread: ThreadId(thread),
            stack: StackId(stack),
            weight,
            ..Sample::default()
        };
        self.each(range, |part| Chunk { samples: part.map(&place).map(sample).collect(), ..Chunk::default() })
    }

    /// Many functions, each with one sample.
    fn wide(self, count: u32, weight: u64) -> Self {
        let craft = self.functions(count, |index| format!("f{index}"));
        let craft = craft.locations(count, |function| Some(frame(function, 1)));
        craft.leaves(count).samples(2..count + 2, |stack| (0, stack, weight))
    }

    fn finish(self) {
        self.add(Chunk { end: Some(End::default()), ..Chunk::default() });
    }
}

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let scratch = Scratch::after("command -v /usr/bin/time");
    let path = format!("{}/in.out", scratch.sh("pwd"));
    for (name, write) in SHAPES {
        if !wanted.is_empty() && !wanted.iter().any(|word| word == name) {
            continue;
        }
        write(&path);
        println!("{name}, {} kB", scratch.sh("du -k --apparent-size in.out | cut -f1"));
        for command in COMMANDS {
            let started = Instant::now();
            let script = format!(
                "ulimit -v {KIB_OF_MEMORY}; /usr/bin/time -qf '%x %M' -o usage timeout {SECONDS} \
                 \"$PMCPROF\" {command} in.out -o /dev/null 2>messages || true; cat usage; tail -n 1 messages | cut -c -90"
            );
            let (output, seconds) = (scratch.sh(&script), started.elapsed().as_secs_f64());
            let words: Vec<_> = output.splitn(3, [' ', '\n']).collect();
            let megabytes = words[1].parse::<f64>().expect("KiB") * 1024.0 / 1e6;
            let outcome = match (words[0], words.get(2).copied().unwrap_or_default()) {
                ("124", _) => "OUT OF TIME",
                (_, last) if last.contains("allocation") || last.contains("backtrace") => "OUT OF MEMORY",
                ("0", _) => "written",
                (_, last) => last,
            };
            println!("  {command:34}{seconds:6.1} s {megabytes:6.0} MB  {outcome}");
        }
    }
}
