//! Records one or more runs of a target into a profile, for `pmcprof run`.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::output::{self, PendingFile, cannot_write};
use super::progress::Progress;
use super::sampling::{SamplingArgs, Setup};
use super::target::TargetArgs;
use super::{say, summary};
use crate::profile::{Note, NoteKind, Profile, Writer};
use crate::record::{Conclusion, CountedFunctions, Destination, Recorder};
use crate::report::text::counted;
use crate::sampler::ring::Rings;
use crate::sampler::stream::{Hint, Record};
use crate::sampler::target::{Ending, Signals, Streams, Target};
use crate::sampler::{Backlog, Observer, Outcome, Plan, Schedule, Session, Status};
use crate::symbolize::KernelSymbols;

pub struct Settings<'a> {
    pub sampling: &'a SamplingArgs,
    pub target: &'a TargetArgs,
    pub output: &'a Path,
    pub runs: u64,
    pub counted: Option<Arc<CountedFunctions>>,
    pub schedule: Schedule,
}

pub struct Recorded {
    pub profile: Profile,
    pub last: Run,
    /// What went wrong after the target had started.
    pub failures: Vec<anyhow::Error>,
}

/// How one run went.
pub struct Run {
    pub plan: Plan,
    pub outcome: Outcome,
    pub ending: Ending,
    /// How much stack the rings copied, if they took the samples.
    pub stack_bytes: Option<usize>,
}

struct Watcher<'a> {
    settings: &'a Settings<'a>,
    recorder: Recorder,
    /// The profile, until the target has started.
    pending: Option<PendingFile>,
    commit_error: Option<io::Error>,
    was_swamped: bool,
    conclusion: Conclusion,
}

pub fn record(settings: &Settings<'_>) -> Result<Recorded> {
    let search = settings.sampling.search_path()?;
    let mut signals = Signals::catch().context("cannot catch signals")?;
    let setup = settings.set_up()?;
    if settings.runs > 1 && !setup.plan.watch.scope.is_launched() {
        bail!("--repeat runs a program again, and this watches something else; leave it out");
    }
    let unwritable = |error| cannot_write(settings.output, &error);
    let pending = PendingFile::create(settings.output, output::PRIVATE).map_err(unwritable)?;
    if pending.file.is_terminal() {
        bail!("a profile is binary and can't go to a terminal; name a file with -o");
    }
    let file = Destination::File(Writer::new(pending.file.try_clone()?).map_err(unwritable)?);
    setup.announce();
    if setup.plan.uses_rings() && setup.plan.events.iter().any(|sampled| sampled.levels.kernel) {
        KernelSymbols::read_ahead();
    }
    let recorder = Recorder::start(file, setup.header.clone(), search, setup.is_traced_unasked).map_err(unwritable)?;
    let (commit_error, was_swamped, conclusion) = Default::default();
    let mut watcher = Watcher { settings, recorder, pending: Some(pending), commit_error, was_swamped, conclusion };

    let mut failures = Vec::new();
    let (mut last, mut running) = watcher.run(setup, &mut signals, 1)?;
    for number in 2..=settings.runs {
        last.ending = running.take().map_or(last.ending, |mut target| signals.wait_for_end(&mut target));
        if last.ending.exit_code != 0 || signals.was_interrupted() {
            say(format_args!(
                "stopped after run {} of {}, which exited with {}",
                number - 1,
                settings.runs,
                last.ending.exit_code
            ));
            break;
        }
        match settings.set_up().and_then(|setup| watcher.run(setup, &mut signals, number)) {
            Ok(next) => (last, running) = next,
            Err(error) => {
                failures.push(anyhow!("run {number} failed: {error}"));
                break;
            }
        }
    }

    let Watcher { recorder, commit_error, mut conclusion, .. } = watcher;
    let caveats = settings.counted.iter().flat_map(|counted| counted.caveats());
    conclusion.notes.extend(caveats.map(|text| Note::new(NoteKind::Calls, text)));
    let gauges = recorder.gauges();
    let progress = running.is_none().then(|| {
        Progress::spinner(move || format!("looking up names, {} left", gauges.addresses_to_name.load(Relaxed)))
    });
    let recording = recorder.finish(conclusion);
    drop(progress);
    if let Some(mut target) = running {
        say(format_args!("the recording is over and in {}; waiting for the program to end", settings.output.display()));
        last.ending = signals.wait_for_end(&mut target);
    }
    let recording = recording?;
    failures.extend(commit_error.or(recording.write_error).map(|error| {
        let (path, reason) = (settings.output.display(), output::reason(&error));
        anyhow!("{path} is incomplete: {reason}; what was written before that can be read")
    }));
    failures.extend(settings.counted.iter().flat_map(|counted| counted.failures()).map(Into::into));
    Ok(Recorded { profile: recording.profile, last, failures })
}

impl Settings<'_> {
    fn set_up(&self) -> Result<Setup> {
        self.sampling.set_up(self.target, self.counted.as_ref(), self.schedule.samples_from_exec(), Streams::Inherited)
    }
}

impl Watcher<'_> {
    /// Also gives the target, if it is still running.
    fn run(&mut self, setup: Setup, signals: &mut Signals, number: u64) -> Result<(Run, Option<Target>)> {
        let Setup { plan, rings, mut target, calls, .. } = setup;
        let (settings, gauges) = (self.settings, self.recorder.gauges());
        let stack_bytes = rings.as_ref().filter(|_| plan.uses_rings()).map(Rings::stack_bytes);
        let which = if settings.runs > 1 { format!(" run {number} of {}", settings.runs) } else { String::new() };
        let progress = Progress::lines(move || {
            format!(
                "recording{which}, {} so far; Ctrl-C keeps the profile",
                counted(gauges.samples.load(Relaxed), "sample")
            )
        });
        let outcome = Session::new(target.as_mut(), signals, self, &plan, rings)
            .record(settings.schedule, calls.map(|calls| Box::new(calls) as _))?;
        drop(progress);

        // The counters end a moment before their process can be waited for.
        let is_launched = plan.watch.scope.is_launched();
        let patience = if outcome.is_all_gone && is_launched { Duration::from_secs(1) } else { Duration::ZERO };
        let ending = target.as_mut().and_then(|target| signals.wait(target, patience));
        self.recorder.end_run(
            is_launched && (signals.was_interrupted() || ending.is_some_and(|ending| ending.signal.is_some())),
        );
        let Ending { user, system, .. } = ending.filter(|_| is_launched).unwrap_or_default();
        let Conclusion { end, notes } = &mut self.conclusion;
        end.elapsed_ns += outcome.elapsed.as_nanos() as u64;
        end.user_ns += user.as_nanos() as u64;
        end.system_ns += system.as_nanos() as u64;
        notes.extend(summary::notes(&outcome, settings.schedule.paused, self.was_swamped));
        Ok((
            Run { plan, outcome, ending: ending.unwrap_or_default(), stack_bytes },
            target.filter(|_| ending.is_none()),
        ))
    }
}

impl Observer for Watcher<'_> {
    fn records(&mut self, records: Vec<Record>) {
        self.was_swamped |= self.recorder.backlog() == Backlog::Full;
        self.recorder.push(records);
    }

    fn backlog(&self) -> Backlog {
        self.recorder.backlog()
    }

    fn hint(&mut self) -> Option<Hint> {
        self.recorder.hint()
    }

    fn status(&mut self, status: Status) {
        let Settings { target, schedule, .. } = self.settings;
        match status {
            Status::Started => {
                let Some(pending) = self.pending.take() else { return };
                self.commit_error = pending.commit_keeping_old().err();
                if target.command.is_empty() && schedule.duration.is_none() {
                    say("recording; Ctrl-C ends it");
                }
                if schedule.paused {
                    say(format_args!("sampling is paused; `kill -USR1 {}` turns it on and off", std::process::id()));
                }
            }
            Status::Paused => say("sampling is paused"),
            Status::Resumed => say("sampling is on"),
            Status::WaitingForDescendants => say("the program has ended; waiting for its descendants (Ctrl-C stops)"),
        }
    }
}
