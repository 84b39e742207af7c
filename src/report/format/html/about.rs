//! What the page says about the recording as a whole.

use serde::Serialize;

use super::samples::Kept;
use super::{Base, Settings};
use crate::profile::{EventKind, RunId};
use crate::report::analysis::text::{grouped, printable, quoted};
use crate::report::analysis::view::{Sort, View};
use crate::report::analysis::{diff, hints, notes};
use crate::report::format::heading;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct About {
    command: String,
    is_complete: bool,
    pub thinning: Option<String>,
    /// The microseconds that the timeline covers at least.
    span: (u64, u64),
    has_times: bool,
    runs: usize,
    events: Vec<Event>,
    first_event: u32,
    sort: &'static str,
    switches: Vec<&'static str>,
    /// For the command line that the page shows. `None` if flags have changed the profile, since more may not combine with them.
    files: Option<Vec<String>>,
    idle_threads: Option<String>,
    comparison: Option<Comparison>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    name: String,
    is_time: bool,
    is_wall: bool,
    /// What a timed stretch is divided by to give a number of samples.
    period: u64,
    figures: Vec<String>,
    hints: Vec<String>,
    notes: Vec<String>,
    /// For a comparison: the counter's total in each run, unless it includes more than the samples are of.
    run_counts: Vec<u64>,
    elapsed: Option<Change>,
}

#[derive(Serialize)]
struct Change {
    old: f64,
    new: f64,
    margin: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Comparison {
    names: [String; 2],
    runs: [Vec<u32>; 2],
    first_new_run: u32,
}

impl About {
    pub fn new(view: &View<'_>, settings: &Settings, kept: &Kept) -> Self {
        let (profile, base) = (view.profile, settings.base.as_ref());
        let event = |(event, _)| match event == view.options.event {
            true => Event::new(view, base, kept),
            false => Event::new(&view.of_event(event), base, kept),
        };
        // The runs of several files all start at 0, so their elapsed times don't add up to an end.
        let elapsed = profile.end.as_ref().filter(|_| profile.runs.len() == 1).map_or(0, |end| end.elapsed_ns / 1000);
        let wanted = profile.time.clone().unwrap_or(0..u64::MAX);
        let thinning = |(kept, all): (usize, usize)| {
            let [kept, all] = [kept, all].map(|count| grouped(count as u64));
            format!(
                "the profile is more than a browser can hold, so {kept} of its {all} samples stand for all, and margins are wider; --time or --comm keeps every sample of a part"
            )
        };
        let is_unchanged = profile.filtered_by.is_none() && profile.hidden_by.is_none() && settings.switches.is_empty();
        let words: Vec<_> = profile.header.command.iter().map(|word| quoted(word)).collect();
        Self {
            command: if words.is_empty() { heading::command(view) } else { printable(&words.join(" ")).into() },
            is_complete: profile.end.is_some(),
            thinning: Some(kept.counts).filter(|(kept, all)| kept < all).map(thinning),
            span: (wanted.start, wanted.end.min(elapsed)),
            has_times: profile.import_that(|import| import.lacks_times).is_none(),
            runs: profile.runs.len(),
            events: profile.sampled_events().map(event).collect(),
            first_event: view.options.event.0,
            sort: match view.options.sort {
                None | Some(Sort::Own) => "self",
                Some(Sort::Total) => "total",
                Some(Sort::Calls) => "calls",
            },
            switches: settings.switches.clone(),
            files: is_unchanged.then(|| settings.files.iter().map(|file| printable(file).into()).collect()),
            idle_threads: heading::idle_threads(view),
            comparison: base.map(|Base { sides, names }| Comparison {
                names: names.clone().map(|name| printable(&name).into()),
                runs: [&sides.old, &sides.new].map(|runs| runs.iter().map(|&RunId(run)| run).collect()),
                first_new_run: sides.first_new_run.0,
            }),
        }
    }
}

impl Event {
    fn new(view: &View<'_>, base: Option<&Base>, kept: &Kept) -> Self {
        let (profile, id, info) = (view.profile, view.options.event, view.event());
        let sampled = profile.summaries[id].sampled;
        // A sum of profiles with different rates has no period of its own.
        let typical = (sampled.weight_squared / sampled.weight.max(1) as f64) as u64;
        let period = if info.period == 0 && info.frequency == 0 { typical } else { info.clock_period() };
        let is_counted = base.is_some() && profile.filtered_by.is_none() && !profile.header.covers_whole_cpus;
        let elapsed = base.and_then(|base| diff::elapsed_change(view, &base.sides));
        Self {
            name: printable(&info.name).into(),
            is_time: info.is_time(),
            is_wall: info.kind == EventKind::WallTime,
            period: period.max(kept.batch_weights[id]).max(1),
            // Those of a comparison would be the sums of both sides.
            figures: heading::figures(view)
                .into_iter()
                .chain(heading::overall_rates(view))
                .filter(|_| base.is_none())
                .collect(),
            hints: hints::all(view),
            notes: base
                .and_then(|base| base.sides.note())
                .map(String::from)
                .into_iter()
                .chain(notes::texts(view))
                .collect(),
            run_counts: profile.runs.iter().filter(|_| is_counted).map(|run| run.count(id)).collect(),
            elapsed: elapsed.map(|change| Change { old: change.old, new: change.new, margin: change.margin }),
        }
    }
}
