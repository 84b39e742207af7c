//! Recordings of made-up records.

use super::*;
use crate::address::{FileOffset, RuntimeAddress};
use crate::profile::{Chunk, End, EventInfo, Profile};
use crate::sampler::stream::registers::REGISTER_COUNT;
use crate::sampler::stream::{Body, FileIdentity, Mapping, Record, Sample, Taken, Task, UserState, now};

/// Each list is one run.
impl Source for Vec<Vec<Body>> {
    type Outcome = ();

    fn run(self, feed: &mut Feed) {
        for bodies in self {
            feed.push(bodies.into_iter().map(|body| Record { time: now(), body }).collect());
            feed.end_run(&End { elapsed_ns: 5, ..End::default() }, false);
        }
    }
}

fn settings() -> Settings {
    let header = Header { events: [EventInfo::default()].into_iter().collect(), ..Header::default() };
    Settings {
        header,
        search: SearchPath::default(),
        has_switches: false,
        spares_sanitizers: false,
        gauges: Arc::default(),
    }
}

fn recorded(runs: Vec<Vec<Body>>) -> Profile {
    let sink = record(runs, FileSink::new(Vec::new(), false).unwrap(), settings()).unwrap().sink;
    let (profile, error) = sink.unwrap().finish();
    assert!(error.is_none());
    profile
}

const fn task(pid: u32) -> Task {
    Task { pid, tid: pid }
}

fn exec(pid: u32, name: &str) -> Body {
    Body::Exec { task: task(pid), name: name.into() }
}

/// A file that doesn't exist, so that its code is named by its offsets.
fn map(pid: u32, path: &str) -> Body {
    let (range, identity) = (RuntimeAddress(0x1000)..RuntimeAddress(0x2000), FileIdentity::BuildId(vec![1]));
    Body::Map(Box::new(Mapping { task: task(pid), range, offset: FileOffset(0), path: path.into(), identity }))
}

fn sample(pid: u32, pc: u64, weight: u64) -> Body {
    let (pc, registers) = (RuntimeAddress(pc), [0; REGISTER_COUNT]);
    let user = Some(UserState { is_32_bit: false, pc, registers, stack: Vec::new(), other_memory: Vec::new() });
    Body::Sample(Box::new(Sample { weight, ..Sample::new(task(pid), 0, Taken::Stopped, user) }))
}

/// `PROCESS FUNCTION WEIGHT`, sorted.
fn rows(profile: &Profile) -> Vec<String> {
    let row = |(key, tally): &(crate::profile::TallyKey, crate::profile::Tally)| {
        let function = profile.function_at(profile.leaf(key.stack).unwrap(), true);
        format!("{} {} {}", profile.threads[key.thread].process, profile.functions[function].name, tally.weight)
    };
    let mut rows: Vec<_> = profile.tallies.iter().map(row).collect();
    rows.sort();
    rows
}

#[test]
fn an_address_is_named_by_what_its_process_had_mapped_at_the_time() {
    let profile = recorded(vec![vec![
        exec(1, "parent"),
        map(1, "/absent/one"),
        Body::Fork { child: task(2), parent: task(1) },
        map(1, "/absent/two"),
        sample(1, 0x1010, 3),
        sample(2, 0x1010, 4),
        exec(2, "child"),
        sample(2, 0x1010, 5),
    ]]);
    assert_eq!(rows(&profile), ["child [unknown]+0x1010 5", "parent one+0x10 4", "parent two+0x10 3"]);
}

#[test]
fn runs_share_no_process() {
    let first = vec![exec(1, "a"), map(1, "/absent/one"), sample(1, 0x1020, 1)];
    let profile = recorded(vec![first, vec![sample(1, 0x1020, 300)]]);
    assert_eq!(rows(&profile), ["[unnamed] [unknown]+0x1020 300", "a one+0x20 1"]);
    assert_eq!((profile.runs.len(), profile.end.unwrap().elapsed_ns), (2, 10));
}

#[test]
fn a_sink_that_refuses_the_header_keeps_the_source_from_running() {
    struct Full;
    impl Sink for Full {
        const MAY_START_OVER: bool = false;

        fn take(&mut self, _: Chunk) -> io::Result<()> {
            Err(io::ErrorKind::StorageFull.into())
        }
    }
    impl Source for Full {
        type Outcome = ();

        fn run(self, _: &mut Feed) {
            panic!("the program was started");
        }
    }
    assert!(matches!(record(Full, Full, settings()), Err(StartError::Sink(_))));
}
