//! The profile file of `pmcprof run`, and what it says while it records.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow, bail};

use super::destination::{Delivered, Destination};
use super::output::{self, PendingFile, cannot_write};
use super::progress::Progress;
use super::{IS_QUIET, mention, sampling, say};
use crate::fleet::pattern::{Pattern, Values};
use crate::fleet::push::Server;
use crate::profile::{Origin, Profile};
use crate::record::live::{Listener, Live, Marks, News, Request, Run, Setup};
use crate::record::{self, FileSink, Gauges, StartError};
use crate::report::text::counted;
use crate::sampler::Status;
use crate::sampler::target::Signals;
use crate::symbolize::SearchPath;

pub struct Recorded {
    pub profile: Profile,
    pub path: PathBuf,
    /// How many were written, with `--rotate`.
    pub profiles: u64,
    /// What `%p` stands for.
    pub pid: u32,
    pub last: Run,
    /// What went wrong after the target had started.
    pub failures: Vec<anyhow::Error>,
}

pub struct Output {
    pub pattern: Pattern,
    pub origin: Origin,
    /// Only with `--rotate`.
    pub files_kept: Option<usize>,
    pub server: Option<Server>,
    /// Nothing but the summary is made from the profile in memory.
    pub is_flat: bool,
}

pub fn record(
    request: &Request,
    search: SearchPath,
    Output { pattern, origin, files_kept, server, is_flat }: Output,
) -> Result<Recorded> {
    let mut signals = Signals::catch().context("cannot catch signals")?;
    let setup = Setup::new(request)?;
    let gauges = Arc::<Gauges>::default();
    let mut settings = setup.settings(request, search, gauges.clone());
    settings.header.origin = Some(origin);
    let pid = setup.pid().unwrap_or(std::process::id());
    let values = Values { pid, header: &settings.header };
    let path = &pattern.expand(&values);
    let unwritable = |error| cannot_write(path, &error);
    let pending = PendingFile::create(path, output::PRIVATE).map_err(unwritable)?;
    if pending.file.is_terminal() {
        bail!("a profile is binary and can't go to a terminal; name a file with -o");
    }
    let sink = FileSink::new(pending.file.try_clone()?, is_flat).map_err(unwritable)?;
    let sink = Destination::new(sink, &pattern, &values, files_kept, server)?;
    sampling::announce(request, &setup);

    let mut console =
        Console { request, gauges, path: path.clone(), progress: None, pending: Some(pending), commit_error: None };
    let recording =
        record::record(Live { request, setup, signals: &mut signals, listener: &mut console }, sink, settings)
            .map_err(|error| if let StartError::Sink(error) = error { unwritable(error) } else { error.into() })?;
    console.progress = None;

    let mut last = recording.outcome?;
    let delivered = recording.sink.map(Destination::finish);
    let path = delivered.as_ref().ok().and_then(|delivered| delivered.later_path.clone()).unwrap_or(console.path);
    if last.target.is_some() {
        mention(format_args!("the recording is over and in {}; waiting for the program to end", path.display()));
        last.await_target(&mut signals);
    }
    let Delivered { profile, error: write_error, profiles, .. } = delivered?;
    let mut failures = Vec::from_iter(last.next_failure.take());
    failures.extend(console.commit_error.or(write_error).map(|error| {
        if !path.exists() {
            return anyhow!("{} was not written: {}; record again", path.display(), output::reason(&error));
        }
        anyhow!(
            "{} is incomplete: {}; what was written before that can be read",
            path.display(),
            output::reason(&error)
        )
    }));
    failures.extend(request.counted.iter().flat_map(|counted| counted.failures()).map(Into::into));
    Ok(Recorded { profile, path, profiles, pid, last, failures })
}

struct Console<'a> {
    request: &'a Request,
    gauges: Arc<Gauges>,
    progress: Option<Progress>,
    path: PathBuf,
    /// The profile, until the target has started. Only then does it replace the one before.
    pending: Option<PendingFile>,
    commit_error: Option<io::Error>,
}

impl Listener for Console<'_> {
    fn hear(&mut self, news: News) {
        let (Request { runs, command, schedule, .. }, gauges) = (self.request, self.gauges.clone());
        match news {
            News::RunBegins(_) | News::Over { .. } if IS_QUIET.load(Relaxed) => {}
            // A line every few seconds, for days, would only fill a log.
            News::RunBegins(_) if schedule.rotation.is_some() => {}
            News::RunBegins(number) => {
                let which = if *runs > 1 { format!(" run {number} of {runs}") } else { String::new() };
                self.progress = Some(Progress::lines(move || {
                    let samples = counted(gauges.samples.load(Relaxed), "sample");
                    format!("recording{which}, {samples} so far; Ctrl-C keeps the profile")
                }));
            }
            News::Session(Status::Started) => {
                let Some(pending) = self.pending.take() else { return };
                match pending.commit_keeping_old() {
                    Ok(committed) => self.path = committed.announced(&self.path),
                    Err(error) => self.commit_error = Some(error),
                }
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
