//! The profile file of `pmcprof run`, and what it says while it records.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow, bail};

use super::output::{self, PendingFile, cannot_write};
use super::progress::Progress;
use super::{IS_QUIET, mention, sampling, say};
use crate::profile::Profile;
use crate::record::live::{Listener, Live, Marks, News, Request, Run, Setup};
use crate::record::{self, FileSink, Gauges, StartError};
use crate::report::text::counted;
use crate::sampler::Status;
use crate::sampler::target::Signals;
use crate::symbolize::SearchPath;

pub struct Recorded {
    pub profile: Profile,
    pub last: Run,
    /// What went wrong after the target had started.
    pub failures: Vec<anyhow::Error>,
}

pub fn record(request: &Request, search: SearchPath, path: &Path) -> Result<Recorded> {
    let mut signals = Signals::catch().context("cannot catch signals")?;
    let setup = Setup::new(request)?;
    let unwritable = |error| cannot_write(path, &error);
    let pending = PendingFile::create(path, output::PRIVATE).map_err(unwritable)?;
    if pending.file.is_terminal() {
        bail!("a profile is binary and can't go to a terminal; name a file with -o");
    }
    let sink = FileSink::new(pending.file.try_clone()?).map_err(unwritable)?;
    sampling::announce(request, &setup);

    let gauges = Arc::<Gauges>::default();
    let settings = setup.settings(request, search, gauges.clone());
    let mut console = Console { request, gauges, progress: None, pending: Some(pending), commit_error: None };
    let recording =
        record::record(Live { request, setup, signals: &mut signals, listener: &mut console }, sink, settings)
            .map_err(|error| if let StartError::Sink(error) = error { unwritable(error) } else { error.into() })?;
    console.progress = None;

    let mut last = recording.outcome?;
    if last.target.is_some() {
        mention(format_args!("the recording is over and in {}; waiting for the program to end", path.display()));
        last.await_target(&mut signals);
    }
    let (profile, write_error) = recording.sink?.finish();
    let mut failures = Vec::from_iter(last.next_failure.take());
    failures.extend(console.commit_error.or(write_error).map(|error| {
        anyhow!(
            "{} is incomplete: {}; what was written before that can be read",
            path.display(),
            output::reason(&error)
        )
    }));
    failures.extend(request.counted.iter().flat_map(|counted| counted.failures()).map(Into::into));
    Ok(Recorded { profile, last, failures })
}

struct Console<'a> {
    request: &'a Request,
    gauges: Arc<Gauges>,
    progress: Option<Progress>,
    /// The profile, until the target has started. Only then does it replace the one before.
    pending: Option<PendingFile>,
    commit_error: Option<io::Error>,
}

impl Listener for Console<'_> {
    fn hear(&mut self, news: News) {
        let (Request { runs, command, schedule, .. }, gauges) = (self.request, self.gauges.clone());
        match news {
            News::RunBegins(_) | News::Over { .. } if IS_QUIET.load(Relaxed) => {}
            News::RunBegins(number) => {
                let which = if *runs > 1 { format!(" run {number} of {runs}") } else { String::new() };
                self.progress = Some(Progress::lines(move || {
                    let samples = counted(gauges.samples.load(Relaxed), "sample");
                    format!("recording{which}, {samples} so far; Ctrl-C keeps the profile")
                }));
            }
            News::Session(Status::Started) => {
                let Some(pending) = self.pending.take() else { return };
                self.commit_error = pending.commit_keeping_old().err();
                if command.is_empty() && schedule.duration.is_none() {
                    mention("recording; Ctrl-C ends it");
                }
                if schedule.paused && !matches!(&self.request.marks, Marks::Take(regions) if !regions.is_empty()) {
                    say(format_args!("sampling is paused; `kill -USR1 {}` turns it on and off", std::process::id()));
                }
            }
            News::Session(Status::Paused) => say("sampling is paused"),
            News::Session(Status::Resumed) => say("sampling is on"),
            News::Session(Status::WaitingForDescendants) => {
                say("the program has ended; waiting for its descendants (Ctrl-C stops)")
            }
            News::StoppedAfter { run, exit_code } => {
                say(format_args!("stopped after run {run} of {runs}, which exited with {exit_code}"))
            }
            // A spinner would garble the output of a program that still runs.
            News::RunEnded | News::Over { target_runs_on: true } => self.progress = None,
            News::Over { target_runs_on: false } => {
                let describe = move || format!("looking up names, {} left", gauges.addresses_to_name.load(Relaxed));
                self.progress = Some(Progress::spinner(describe));
            }
        }
    }
}
