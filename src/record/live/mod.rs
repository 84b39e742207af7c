//! The source that samples programs as they run, once or several times over.

mod setup;

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, anyhow};

pub use self::setup::{Choice, Marks, Request, Setup};
use super::{Feed, Source};
use crate::profile::{self, End, Note, NoteKind};
use crate::sampler::ring::Rings;
use crate::sampler::stream::{Hint, Record};
use crate::sampler::target::{Census, Ending, Signals, Target};
use crate::sampler::{Backlog, Observer, Outcome, Plan, Session, Status};

/// The counters end a moment before their process can be waited for.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

/// A change that the user may want to hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// They are numbered from 1.
    RunBegins(u64),
    Session(Status),
    RunEnded,
    /// That run failed or was interrupted, so no other follows.
    StoppedAfter {
        run: u64,
        exit_code: i32,
    },
    /// All records have been delivered.
    Over {
        target_runs_on: bool,
    },
}

pub trait Listener: Send {
    fn hear(&mut self, news: News);

    fn has_had_enough(&self) -> bool {
        false
    }
}

pub struct Live<'a, L> {
    pub request: &'a Request,
    /// For the first run.
    pub setup: Setup,
    pub signals: &'a mut Signals,
    pub listener: &'a mut L,
}

/// How the last run went.
pub struct Run {
    pub plan: Plan,
    pub outcome: Outcome,
    /// Still to come if `target` is there.
    pub ending: Ending,
    /// The program, if it has outlived the recording.
    pub target: Option<Target>,
    /// How much stack the rings copied, if they took the samples.
    pub stack_bytes: Option<usize>,
    /// Why the run after it couldn't begin.
    pub next_failure: Option<anyhow::Error>,
}

impl Run {
    pub fn await_target(&mut self, signals: &mut Signals) {
        if let Some(mut target) = self.target.take() {
            self.ending = signals.wait_for_end(&mut target);
        }
    }
}

impl<L: Listener> Source for Live<'_, L> {
    type Outcome = Result<Run>;

    fn run(self, feed: &mut Feed) -> Result<Run> {
        let Self { request, setup, signals, listener } = self;
        let mut link = Link { feed, listener };
        let mut last = link.run(request, setup, signals, 1)?;
        for number in 2..=request.runs {
            last.await_target(signals);
            let exit_code = last.ending.exit_code;
            if exit_code != 0 || signals.was_interrupted() {
                link.listener.hear(News::StoppedAfter { run: number - 1, exit_code });
                break;
            }
            match Setup::new(request).and_then(|setup| link.run(request, setup, signals, number)) {
                Ok(next) => last = next,
                Err(error) => {
                    last.next_failure = Some(anyhow!("run {number} failed: {error}"));
                    break;
                }
            }
        }
        for caveat in request.counted.iter().flat_map(|counted| counted.caveats()) {
            link.feed.note(Note::new(NoteKind::Calls, caveat));
        }
        link.listener.hear(News::Over { target_runs_on: last.target.is_some() });
        Ok(last)
    }
}

/// Joins a session to the pipeline and to the user.
struct Link<'a, L> {
    feed: &'a mut Feed,
    listener: &'a mut L,
}

impl<L: Listener> Link<'_, L> {
    fn run(&mut self, request: &Request, setup: Setup, signals: &mut Signals, number: u64) -> Result<Run> {
        let Setup { plan, rings, cycles, regions, mut target, calls } = setup;
        let stack_bytes = rings.as_ref().filter(|_| plan.uses_rings()).map(Rings::stack_bytes);
        self.listener.hear(News::RunBegins(number));
        let outcome =
            Session::new(target.as_mut(), signals, self, &plan, rings, cycles, regions).record(request.schedule, calls);
        self.listener.hear(News::RunEnded);
        let outcome = outcome?;

        let is_launched = plan.watch.scope.is_launched();
        let patience = if outcome.is_all_gone && is_launched { EXIT_PATIENCE } else { Duration::ZERO };
        let ending = target.as_mut().and_then(|target| signals.wait(target, patience));
        let own_ending = ending.filter(|_| is_launched);
        let (user, system) = own_ending.map_or(outcome.attached_cpu, |ending| (ending.user, ending.system));
        let [elapsed_ns, user_ns, system_ns] = [outcome.elapsed, user, system].map(|time| time.as_nanos() as u64);
        let (exit_code, signal) =
            (own_ending.map(|ending| ending.exit_code), own_ending.and_then(|ending| ending.signal));
        let preemptions = own_ending.map(|ending| ending.preemptions);
        let Census { threads, processes } = outcome.census;
        let end = End { elapsed_ns, user_ns, system_ns, exit_code, signal, threads, processes, preemptions };
        self.feed.end_run(&end, is_launched && (signals.was_interrupted() || signal.is_some()));
        notes(&outcome, &plan, request).into_iter().for_each(|note| self.feed.note(note));
        let target = target.filter(|_| ending.is_none());
        Ok(Run { plan, outcome, ending: ending.unwrap_or_default(), target, stack_bytes, next_failure: None })
    }
}

impl<L: Listener> Observer for Link<'_, L> {
    fn records(&mut self, records: Vec<Record>) {
        self.feed.push(records);
    }

    fn backlog(&mut self) -> Backlog {
        self.feed.backlog()
    }

    fn hint(&mut self) -> Option<Hint> {
        self.feed.hint()
    }

    fn status(&mut self, status: Status) {
        self.listener.hear(News::Session(status));
    }

    fn has_had_enough(&self) -> bool {
        self.listener.has_had_enough()
    }
}

/// What the profile has to say about how it was recorded.
fn notes(outcome: &Outcome, plan: &Plan, request: &Request) -> Vec<Note> {
    let listed = |names: &[OsString]| {
        let mut names: Vec<_> = names.iter().map(|name| profile::text(name.as_encoded_bytes())).collect();
        names.sort();
        names.dedup();
        names.truncate(5);
        names.join(", ")
    };
    // A region that was never entered has a note of its own.
    let awaits_region = matches!(&request.marks, Marks::Take(wanted) if !wanted.is_empty());
    let unsampled = (!outcome.sampled && (!awaits_region || request.schedule.delay.is_some())).then(|| {
        match request.schedule.paused && !awaits_region {
            true => "sampling was --paused throughout; send pmcprof SIGUSR1 to turn it on, or name a --region".into(),
            false => "the program ended before the --delay did; shorten it".into(),
        }
    });
    let survivors = (!outcome.survivors.is_empty()).then(|| {
        let (count, names) = (outcome.survivors.len(), listed(&outcome.survivors));
        let noun = if count == 1 { "descendant" } else { "descendants" };
        format!(
            "{count} {noun} outlived the program ({names}), and later work is not recorded; --wait-all follows them"
        )
    });
    let escaped = (!outcome.escaped.is_empty()).then(|| {
        let names = listed(&outcome.escaped);
        format!("{names} is missing: the kernel stops counting a setuid or unreadable program; run pmcprof as that program's user")
    });
    let unreadable = (!outcome.tracing.unreadable.is_empty()).then(|| {
        let names = listed(&outcome.tracing.unreadable);
        format!("the waits of {names} can't be read, so they have no callers: the process is protected, or ptrace is restricted; run pmcprof as root, or with CAP_SYS_PTRACE")
    });
    let missed = outcome.tracing.missed.map(|share| {
        format!("the timer missed {:.0}% of the program's short bursts of work, which can bias shares beyond ±; leave it a free CPU, or allow perf_event_open", 100.0 * share)
    });
    let in_step = plan.has_fixed_clock().then(|| {
        "a clock with a fixed period can fall in step with a periodic program, which skews shares beyond ±; -F in place of -c avoids that".into()
    });
    let accuracy = [missed, in_step].into_iter().flatten().map(|text: String| Note::new(NoteKind::Accuracy, text));
    let tracing = outcome.tracing.problems.iter().map(|text| Note::new(NoteKind::Tracing, text));
    let coverage =
        [unsampled, survivors, escaped, unreadable].into_iter().flatten().chain(outcome.region_notes.clone());
    tracing.chain(coverage.map(|text: String| Note::new(NoteKind::Coverage, text))).chain(accuracy).collect()
}
