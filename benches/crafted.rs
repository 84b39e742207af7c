//! What small files that were made to hurt cost each report: it must end, or refuse, within the stated limits.

#[allow(unused)]
#[path = "../src/profile/mod.rs"]
mod profile;
#[allow(unused)]
mod support;

use std::fs::File;
use std::ops::Range;
use std::time::Instant;

use profile::limits::LONGEST_TEXT;
use profile::{Additions, Chunk, End, EventInfo, Frame, Function, Header, Module, Run, Sample, Thread, Writer};
use support::Scratch;

const SECONDS: u32 = 120;
const KIB_OF_MEMORY: u32 = 8 << 20;
const COMMANDS: [&str; 14] = [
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
        let names = vec![(0, vec![Frame { function: 0, file: 1, line: 1 }; 500])];
        let craft = Craft::new(path, 1, "f").add(Additions { names, ..Additions::default() });
        craft.chain(1_000_000).samples(0..1, |_| (0, 1_000_001, 1)).finish();
    }),
    ("every-depth", |path| Craft::new(path, 1, "f").chain(200_000).samples(2..200_002, |stack| (0, stack, 1)).finish()),
    ("long-chain", |path| Craft::new(path, 1, &long()).chain(100_000).samples(0..1, |_| (0, 100_001, 1)).finish()),
    ("long-lines", |path| {
        let craft = Craft::new(path, 1, &long()).locations(500_000, |line| Some(Frame { function: 0, file: 1, line }));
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
        let entries = |index: u32| (Run { counts: vec![1], is_cut_short: false }, format!("{index:09}"));
        let craft = Craft::new(path, 1, "f").wide(100_000, 1).each(0..1_000_000, |part| {
            let (runs, warnings) = part.map(entries).unzip();
            Additions { rest: Chunk { runs, warnings, ..Chunk::default() }, ..Additions::default() }
        });
        craft.finish();
    }),
    // Thousands of leaves on one deep stack, each of which is a whole stack once they are upside down.
    ("fan", |path| {
        let craft = Craft::new(path, 1, "f").functions(5000, |index| format!("f{index}"));
        let craft = craft.locations(5000, |function| Some(Frame { function, file: 1, line: 1 })).chain(100_000);
        let stacks = (1..=5000).map(|location| (100_001, location)).collect();
        craft
            .add(Additions { stacks, ..Additions::default() })
            .samples(0..5000, |leaf| (0, 100_002 + leaf, 1))
            .finish();
    }),
];

fn long() -> String {
    "x".repeat(LONGEST_TEXT)
}

struct Craft(Writer<File>);

impl Craft {
    /// `text` is the name of the function, of its file and of its module.
    fn new(path: &str, events: usize, text: &str) -> Self {
        let event = |index| EventInfo { name: format!("event{index}"), is_time: true, ..EventInfo::default() };
        let rest = Chunk {
            header: Some(Header { events: (0..events).map(event).collect(), ..Header::default() }),
            files: vec![text.into()],
            modules: vec![Module { path: text.into(), is_program: true, ..Module::default() }],
            functions: vec![Function { name: text.into(), ..Function::default() }],
            threads: vec![Thread::default()],
            ..Chunk::default()
        };
        let names = vec![(0, vec![Frame { function: 0, file: 1, line: 1 }])];
        let writer = File::create(path).and_then(Writer::new).expect("a scratch file");
        Self(writer).add(Additions { rest, locations: vec![(0, 0)], names, ..Additions::default() })
    }

    fn add(mut self, chunk: Additions) -> Self {
        self.0.append(&chunk).expect("a scratch file");
        self
    }

    /// A chunk for each part of `range`.
    fn each(self, range: Range<u32>, chunk: impl Fn(Range<u32>) -> Additions) -> Self {
        const PART: u32 = 20_000;
        let starts = range.clone().step_by(PART as usize);
        starts.fold(self, |craft, start| craft.add(chunk(start..range.end.min(start + PART))))
    }

    /// Bytes that don't compress, and so earn the file a larger allowance.
    fn padding(self, bytes: u32) -> Self {
        let noise = |index: u32| std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), index);
        self.each(0..bytes / 8, |part| Additions {
            locations: part.map(|index| (0, noise(index))).collect(),
            ..Additions::default()
        })
    }

    fn functions(self, count: u32, name: impl Fn(u32) -> String) -> Self {
        let function = |line| Function { name: name(line), file: 1, line, ..Function::default() };
        self.each(0..count, |part| Additions {
            rest: Chunk { functions: part.map(function).collect(), ..Chunk::default() },
            ..Additions::default()
        })
    }

    fn threads(self, count: u32, id: impl Fn(u32) -> u32) -> Self {
        let thread = |index| Thread { tid: id(index), ..Thread::default() };
        self.each(0..count, |part| Additions {
            rest: Chunk { threads: part.map(thread).collect(), ..Chunk::default() },
            ..Additions::default()
        })
    }

    fn locations(self, count: u32, frame: impl Fn(u32) -> Option<Frame>) -> Self {
        self.each(1..count + 1, |part| Additions {
            locations: part.clone().map(|index| (0, 256 * u64::from(index))).collect(),
            names: part.filter_map(|index| Some((index, vec![frame(index)?]))).collect(),
            ..Additions::default()
        })
    }

    /// Each stack is on top of the one before.
    fn chain(self, depth: u32) -> Self {
        self.each(1..depth + 1, |part| Additions {
            stacks: part.map(|parent| (parent, 0)).collect(),
            ..Additions::default()
        })
    }

    /// A stack of one frame for each location.
    fn leaves(self, count: u32) -> Self {
        self.each(0..count, |part| Additions { stacks: part.map(|at| (0, at)).collect(), ..Additions::default() })
    }

    /// `place` gives a thread, a stack and a weight.
    fn samples(self, range: Range<u32>, place: impl Fn(u32) -> (u32, u32, u64)) -> Self {
        let sample = |(thread, stack, weight)| Sample { microseconds: 0, event: 0, thread, cpu: 0, stack, weight };
        self.each(range, |part| Additions { samples: part.map(&place).map(sample).collect(), ..Additions::default() })
    }

    /// Many functions, each with one sample.
    fn wide(self, count: u32, weight: u64) -> Self {
        let craft = self.functions(count, |index| format!("f{index}"));
        let craft = craft.locations(count, |function| Some(Frame { function, file: 1, line: 1 }));
        craft.leaves(count).samples(2..count + 2, |stack| (0, stack, weight))
    }

    fn finish(self) {
        self.add(Additions { rest: Chunk { end: Some(End::default()), ..Chunk::default() }, ..Additions::default() });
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
