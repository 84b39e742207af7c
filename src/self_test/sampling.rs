//! The check that records a child, as `pmcprof run` would.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use super::{Finding, Unavailable, workloads};
use crate::counter::diagnosis;
use crate::counter::health::Health;
use crate::profile::{EventId, Profile};
use crate::record::live::{Choice, Listener, Live, Marks, News, Request, Setup};
use crate::record::{self, FileSink};
use crate::report::text::{counted, share};
use crate::sampler::target::{Signals, Streams, Watch};
use crate::sampler::{self, Schedule, Via};
use crate::symbolize::SearchPath;

const FEWEST_SAMPLES: u64 = 100;
/// A core's other thread, or a change of core, makes the loop's speed vary.
const TOLERANCE: f64 = 0.05;

struct Silent;

impl Listener for Silent {
    fn hear(&mut self, _: News) {}
}

/// Samples cycles or, without a PMU, the clock.
pub fn split(via: Via, signals: &mut Signals) -> Finding {
    let refusal = diagnosis::total_denial().or_else(|| (via == Via::Signal).then(sampler::try_tracing)?.err());
    refusal.map_or(Ok(()), |reason| Err(Unavailable(reason)))?;
    let event = if Health::get() == Health::Missing { "cpu-clock:u" } else { "cycles:u" };
    let steps = workloads::steps_in(Duration::from_millis(600));
    let request = &Request {
        choice: Choice::Events(vec![vec![event.parse()?]], via),
        pace: None,
        with_cycles: false,
        watch: Watch::default(),
        command: vec![std::env::current_exe()?.into(), "doctor".into(), format!("--workload={steps}").into()],
        words: Vec::new(),
        streams: Streams::Inherited,
        schedule: Schedule::default(),
        runs: 1,
        counted: None,
        marks: Marks::Ignore,
    };
    let setup = Setup::new(request)?;
    if setup.plan.events[0].is_polled {
        return Ok((false, format!("{event} can't interrupt here, and would have to be polled")));
    }
    let settings = setup.settings(request, SearchPath(Vec::new()), Default::default());
    let recording = record::record(
        Live { request, setup, signals, listener: &mut Silent },
        FileSink::new(io::sink(), true)?,
        settings,
    )?;
    recording.outcome?;
    let (profile, _) = recording.sink?.finish();
    let ([first, second], samples) = (heaviest_stacks(&profile), profile.summaries[EventId(0)].sampled.samples);
    let is_right = samples >= FEWEST_SAMPLES && (first - 0.75).abs() < TOLERANCE && (second - 0.25).abs() < TOLERANCE;
    let shares = format!("{:.1}% and {:.1}%", 100.0 * first, 100.0 * second);
    Ok((is_right, format!("{shares} of {} of {event}, expecting 75 and 25", counted(samples, "sample"))))
}

/// The shares of the two heaviest callers, told apart by their return addresses since the binary may have no names.
fn heaviest_stacks(profile: &Profile) -> [f64; 2] {
    let mut by_callers = BTreeMap::new();
    for (key, tally) in profile.tallies.iter() {
        // On POWER the loop is a call further down.
        let callers: Vec<_> = profile.walk(key.stack).skip(1).take(2).collect();
        *by_callers.entry(callers).or_insert(0) += tally.weight;
    }
    let all = by_callers.values().sum();
    let mut weights: Vec<_> =
        by_callers.into_iter().filter(|(callers, _)| !callers.is_empty()).map(|(_, weight)| weight).collect();
    weights.sort_unstable();
    [(); 2].map(|()| share(weights.pop().unwrap_or(0), all))
}
