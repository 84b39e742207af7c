//! The time and the memory that `report` and `flamegraph` take for one million samples and for ten.
//!
//! The samples are made up, since recording them would take hours: walks down a random call graph, in
//! which some calls are far likelier than others.

#[allow(unused)]
#[path = "../src/profile/mod.rs"]
mod profile;
mod support;

use std::fs::File;
use std::time::Instant;

use profile::{Additions, Chunk, End, EventInfo, Frame, Function, Header, Module, Sample, Thread, Writer};
use rustc_hash::FxHashMap;
use support::{Scratch, spread};

const ROUNDS: usize = 5;
const FUNCTIONS: u32 = 5000;
/// The places in each function. A sample is at one, and each calls another function.
const SITES: u32 = 8;
const THREADS: u32 = 8;

fn scrambled(seed: u64) -> u64 {
    let mixed = (seed ^ seed >> 31).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16
}

fn code() -> Additions {
    let event = EventInfo { name: "cpu-clock".into(), is_time: true, frequency: 997, ..EventInfo::default() };
    let function =
        |index| Function { name: format!("app::stage{}::step{index}(Row&)", index % 50), ..Function::default() };
    let rest = Chunk {
        header: Some(Header { events: vec![event], ..Header::default() }),
        modules: vec![Module { path: "/bin/app".into(), ..Module::default() }],
        functions: (0..FUNCTIONS).map(function).collect(),
        threads: (0..THREADS).map(|tid| Thread { tid, process: "app".into(), ..Thread::default() }).collect(),
        ..Chunk::default()
    };
    let sites = || 0..FUNCTIONS * SITES;
    Additions {
        rest,
        locations: sites().map(|site| (0, u64::from(site) * 16)).collect(),
        names: sites().map(|site| (site, vec![Frame { function: site / SITES, file: 0, line: site }])).collect(),
        ..Additions::default()
    }
}

/// Gives the number of distinct stack entries.
fn write_profile(path: &str, samples: u64) -> std::io::Result<usize> {
    let mut writer = Writer::new(File::create(path)?)?;
    writer.append(&code())?;
    let (mut stacks, mut chunk) = (FxHashMap::default(), Additions::default());
    for number in 0..samples {
        let (mut random, mut stack, mut function) = (scrambled(number), profile::WHOLE_STACK, 0);
        let (thread, depth) = (random as u32 % THREADS, 15 + (random >> 8) % 20);
        for level in 1..=depth {
            random = scrambled(random);
            let strays = level == depth || random % 100 < 2;
            let site = function * SITES + if strays { (random >> 8) as u32 % SITES } else { 0 };
            let next = stacks.len() as u32 + 2;
            stack = *stacks.entry((stack, site)).or_insert_with(|| {
                chunk.stacks.push((stack, site));
                next
            });
            function = scrambled(site.into()) as u32 % FUNCTIONS;
        }
        let microseconds = number * 125 + random % 50;
        chunk.samples.push(Sample { microseconds, event: 0, thread, cpu: thread, stack, weight: 1_003_009 });
        if chunk.samples.len() == 4000 {
            writer.append(&std::mem::take(&mut chunk))?;
        }
    }
    chunk.rest.end = Some(End::default());
    writer.append(&chunk).map(|()| stacks.len())
}

fn main() {
    let scratch = Scratch::after("command -v /usr/bin/time");
    for millions in [1, 10] {
        let stacks = write_profile(&format!("{}/{millions}.out", scratch.sh("pwd")), millions * 1_000_000);
        println!("{millions} million samples have {} distinct stacks", stacks.expect("a scratch file"));
    }
    for command in ["report -o out", "report --format graph -o out", "flamegraph"] {
        let run = |millions: u32| {
            let started = Instant::now();
            let peak =
                scratch.sh(&format!("/usr/bin/time -f %M -o peak \"$PMCPROF\" {command} {millions}.out; cat peak"));
            (started.elapsed().as_secs_f64(), peak.parse::<f64>().expect("KiB") * 1024.0 / 1e6)
        };
        let rounds: Vec<_> = (0..ROUNDS).map(|_| (run(1), run(10))).collect();
        let ratio = spread(rounds.iter().map(|(one, ten)| ten.0 / one.0).collect());
        let (seconds, megabytes) = rounds[0].1;
        println!("{command:30} ten million take {ratio} times as long: {seconds:.2} s and {megabytes:.0} MB");
    }
}
