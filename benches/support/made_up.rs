//! Profiles that would take hours to record: walks down a random call graph, in which some calls are far likelier than others.

use std::fs::File;

use crate::profile::{
    Builder, End, EventInfo, EventKind, Header, LocationId, Module, NamedFrame, Sample, Table, Thread, ThreadId, Writer,
};

const FUNCTIONS: u32 = 5000;
/// The places in each function. A sample is at one, and each calls another function.
const SITES: u32 = 8;
const THREADS: u32 = 8;

fn scrambled(seed: u64) -> u64 {
    let mixed = (seed ^ seed >> 31).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16
}

/// Site N has location N.
fn code() -> Builder {
    let event =
        EventInfo { name: "cpu-clock".into(), kind: EventKind::CpuTime, frequency: 997, ..EventInfo::default() };
    let mut builder = Builder::new(Header { events: Table::from_iter([event]), ..Header::default() });
    let module = builder.add_module(Module { path: "/bin/app".into(), ..Module::default() });
    for tid in 0..THREADS {
        builder.add_thread(Thread { tid, process: "app".into(), ..Thread::default() });
    }
    for site in 0..FUNCTIONS * SITES {
        let function = &format!("app::stage{}::step{}(Row&)", site / SITES % 50, site / SITES);
        let location = builder.add_location(module, u64::from(site) * 16);
        builder.set_frames(
            location,
            module,
            &[NamedFrame { function, executing: Some(("", site)), ..NamedFrame::default() }],
        );
    }
    builder
}

/// Gives the number of distinct stack entries.
pub fn write_profile(path: &str, samples: u64) -> std::io::Result<usize> {
    let (mut builder, mut writer, mut stacks) = (code(), Writer::new(File::create(path)?)?, 0);
    let mut flush = |builder: &mut Builder| {
        builder
            .take_chunks()
            .iter()
            .inspect(|chunk| stacks += chunk.stacks.len())
            .try_for_each(|chunk| writer.append(chunk))
    };
    for number in 0..samples {
        let (mut random, mut function) = (scrambled(number), 0);
        let (cpu, depth) = (random as u32 % THREADS, 15 + (random >> 8) % 20);
        let sites = (1..=depth).map(|level| {
            random = scrambled(random);
            let strays = level == depth || random % 100 < 2;
            let site = function * SITES + if strays { (random >> 8) as u32 % SITES } else { 0 };
            function = scrambled(site.into()) as u32 % FUNCTIONS;
            LocationId(site)
        });
        let stack = builder.stack(true, sites);
        let (microseconds, thread) = (number * 125 + random % 50, ThreadId(cpu));
        builder.add_sample(Sample { microseconds, thread, cpu, stack, weight: 1_003_009, ..Sample::default() });
        if number % 4000 == 3999 {
            flush(&mut builder)?;
        }
    }
    builder.end(End::default());
    flush(&mut builder)?;
    Ok(stacks)
}
