//! The flags that choose what a report shows, and the reading of profiles under them.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail};
use clap::builder::PossibleValue;

use super::profile_file::{self, Detail};
use super::{habits, units};
use crate::event::position_of;
use crate::profile::{EventId, Import, Note, NoteKind, Profile, Purpose, Sum, TallyKey};
use crate::report::analysis::diff::Sides;
use crate::report::analysis::filter::{Filter, Pattern};
use crate::report::analysis::groups::{self, By};
use crate::report::analysis::reshape::Shape;
use crate::report::analysis::view::{Options, Sort};
use crate::report::analysis::{idle, limits, ranks};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Selection {
    /// The event to show, where several were recorded [default: the first]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// Only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Only these CPUs, such as 0-3,8
    #[arg(long, value_name = "CPUS")]
    cpu: Option<String>,
    /// Only the processes and threads of this name; may be repeated
    #[arg(long, value_name = "NAME")]
    comm: Vec<String>,
    /// Only this region of the program's, with those inside it; may be repeated
    #[arg(long, value_name = "NAME")]
    region: Vec<String>,
    /// Only stacks with a function that matches; may be repeated
    #[arg(long, value_name = "REGEX")]
    focus: Vec<Pattern>,
    /// No stacks with a function that matches; may be repeated
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<Pattern>,
    /// Only this part of the recording, such as 1s..2.5s or 10s..
    #[arg(long, value_name = "A..B", value_parser = units::time_range)]
    time: Option<(Range<u64>, String)>,
    /// Show only your own code; what libraries cost goes to the function of yours that called them
    #[arg(long)]
    own: bool,
    /// Leave out the functions that match; their cost goes to their callers; may be repeated
    #[arg(long, value_name = "REGEX")]
    hide: Vec<Pattern>,
    /// Only stacks through this function, starting there
    #[arg(long, value_name = "FUNC")]
    root: Option<String>,
    /// Show a run of one function, or of functions that call each other, as one frame
    #[arg(long)]
    collapse_recursion: bool,
    /// Under --wall, include the waits of pools of idle threads
    #[arg(long)]
    idle: bool,
    /// What to order functions by: self, total or calls; diff compares that cost [default: self]
    #[arg(long, value_name = "COST", value_parser = habits::sort)]
    pub sort: Option<Sort>,
    /// Charge inlined functions to the function that they were inlined into
    #[arg(long)]
    no_inline: bool,
    /// Don't shorten long C++ and Rust names
    #[arg(long)]
    full_names: bool,
    #[command(flatten)]
    perf: habits::PerfReport,
    /// The function that the command is about.
    #[arg(skip)]
    subject: Option<String>,
}

impl clap::ValueEnum for By {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<By>> = LazyLock::new(|| By::NAMES.iter().copied().map(By::named).collect());
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        By::NAMES.iter().copied().find(|name| By::named(name) == *self).map(PossibleValue::new)
    }
}

impl Selection {
    /// The sum of `files`.
    pub fn load(&self, files: &[PathBuf], by: Option<By>, needs: Detail) -> Result<(Profile, Options)> {
        let (sum, options) = self.sum(&profile_file::with_ranks(files), Purpose::Adding, by, needs)?;
        Ok((sum.profile, options))
    }

    /// `old` and the sum of `new`, as runs of one profile.
    pub fn load_sides(
        &self,
        old: &std::path::Path,
        new: &[PathBuf],
        by: Option<By>,
        needs: Detail,
    ) -> Result<(Profile, Options, Sides)> {
        let [old, new] = [&[old.to_owned()], new].map(profile_file::with_ranks);
        let (mut sum, options) = self.sum(&[&old[..], &new].concat(), Purpose::Comparing, by, needs)?;
        let (old_runs, new_runs) = sum.profile.runs.split_at(sum.first_runs[old.len()].0 as usize);
        let sizes = [old_runs, new_runs].map(|runs| ranks::missing(runs).1);
        let resized = (sizes[0] != sizes[1]).then(|| {
            format!(
                "the old job had {} ranks and the new one {}, and costs are sums over them",
                sizes[0].max(1),
                sizes[1].max(1)
            )
        });
        let of_side =
            |(side, runs)| ranks::notes(runs).into_iter().map(move |text| format!("in the {side} profile, {text}"));
        let notes: Vec<_> =
            [("old", old_runs), ("new", new_runs)].into_iter().flat_map(of_side).chain(resized).collect();
        sum.profile.notes.extend(notes.into_iter().map(|text| Note::new(NoteKind::Comparison, text)));
        let first_new_run = sum.join_ranks(old.len());
        let sides = Sides::new(&mut sum.profile, first_new_run);
        // Marks that one build lacks would pass for a cost of zero.
        let is_new = |key: &TallyKey| sum.profile.threads[key.thread].run >= sides.first_new_run;
        let new_ones = sum.profile.tallies.keys().filter(|key| is_new(key)).count();
        if !self.region.is_empty() && (new_ones == 0) != (new_ones == sum.profile.tallies.len()) {
            let side = if new_ones == 0 { "new" } else { "old" };
            bail!(
                "the {side} profile has no sample in that --region; check that its program marks it, and that it lasts long enough"
            );
        }
        Ok((sum.profile, options, sides))
    }

    fn sum(&self, files: &[PathBuf], purpose: Purpose, by: Option<By>, needs: Detail) -> Result<(Sum, Options)> {
        let filter = self.filter()?;
        let names_tasks = !(self.pid.is_empty() && self.tid.is_empty() && self.comm.is_empty());
        let detail = Detail {
            has_cpus: self.cpu.is_some() || by == Some(By::Cpu),
            has_threads: needs.has_threads || names_tasks || matches!(by, Some(By::Process | By::Thread)),
            has_labels: needs.has_labels || !self.region.is_empty() || matches!(by, Some(By::Label(_))),
            is_flat: needs.is_flat && self.root.is_none() && !self.collapse_recursion,
            time: self.time.clone().map(|(range, _)| range),
            ..needs
        };
        let parts = files.iter().map(|path| profile_file::load(path, &detail)).collect::<Result<_>>()?;
        let mut sum = Sum::of(parts, purpose)?;
        for (is_needed, lacks, what) in [
            (self.time.is_some(), (|import| import.lacks_times) as fn(&Import) -> bool, "times, which --time needs"),
            (detail.has_cpus, |import| import.lacks_cpus, "CPUs, which --cpu and --by cpu need"),
            (
                names_tasks || matches!(by, Some(By::Process | By::Thread)),
                |import| import.lacks_threads,
                "processes or threads to choose from",
            ),
        ] {
            if let Some(format) = sum.profile.import_that(lacks).filter(|_| is_needed) {
                bail!("this {format} file has no {what}; leave the flag out, or record with `pmcprof run`");
            }
        }
        filter.apply(&mut sum.profile);
        groups::prepare(&mut sum.profile, by);
        limits::check_tree(&sum.profile, by)?;
        self.shape().apply(&mut sum.profile)?;
        if detail.sets_idle_aside
            && !self.idle
            && self.subject.is_none()
            && self.root.is_none()
            && self.focus.is_empty()
        {
            idle::set_aside(&mut sum.profile);
        }
        let sort = self.sort.or(self.perf.sort());
        if sort == Some(Sort::Calls) && sum.profile.header.events.iter().all(|event| event.is_sampled()) {
            bail!(
                "--sort calls needs counted calls, and the profile has none; record it with `run --all-calls` or `run --calls FUNC`"
            );
        }
        let options = Options {
            event: self.event.as_deref().map_or(Ok(EventId(0)), |name| find_event(&sum.profile, name))?,
            with_other_events: false,
            by,
            no_inline: self.no_inline,
            full_names: self.full_names,
            rows: None,
            sort,
        };
        Ok((sum, options))
    }

    pub fn names_event(&self) -> bool {
        self.event.is_some()
    }

    /// The flags that reshape stacks, by their names, if they are set.
    pub fn switches(&self) -> Vec<&'static str> {
        let all = [("own", self.own), ("collapse-recursion", self.collapse_recursion), ("no-inline", self.no_inline)];
        all.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect()
    }

    /// For a command that is about one function, which is then never hidden.
    pub fn about(&self, function: &str) -> Self {
        Self { subject: Some(function.into()), ..self.clone() }
    }

    fn shape(&self) -> Shape {
        let Self { root, hide, own, collapse_recursion, no_inline, subject, .. } = self.clone();
        Shape { root, hide, own, collapse_recursion, no_inline, subject }
    }

    fn filter(&self) -> Result<Filter> {
        Ok(Filter {
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            cpus: self.cpu.as_deref().map(|list| units::cpu_list("--cpu", list)).transpose()?.unwrap_or_default(),
            names: self.comm.clone(),
            regions: self.region.clone(),
            focus: self.focus.clone(),
            ignore: self.ignore.clone(),
            time: self.time.clone(),
        })
    }
}

fn find_event(profile: &Profile, wanted: &str) -> Result<EventId> {
    let events = || profile.sampled_events().map(|(_, event)| event);
    let names: Vec<_> = events().map(|event| event.name.as_str()).collect();
    position_of(names.iter().copied(), wanted)
        .or_else(|| {
            position_of(events().map(|event| event.generic_name.as_str()), wanted).filter(|_| !wanted.is_empty())
        })
        .map(|index| EventId(index as u32))
        .ok_or_else(|| anyhow!("the profile has no event '{wanted}'; choose one of {}", names.join(", ")))
}
