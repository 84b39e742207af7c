//! `pmcprof run`.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::counting::CountingArgs;
use super::destination::FleetArgs;
use super::output::{self, PendingFile};
use super::profile_file::{self, DEFAULT_PROFILE, Detail};
use super::recording::Output;
use super::sampling::SamplingArgs;
use super::target::TargetArgs;
use super::{IS_QUIET, OWN_FAILURE, cargo, flamegraph, mention, recording, say, summary, units};
use crate::event;
use crate::fleet::launcher;
use crate::fleet::pattern::{Pattern, Values};
use crate::profile::Origin;
use crate::record::live::{Marks, Request};
use crate::report::analysis::groups::{self, By};
use crate::report::analysis::idle;
use crate::report::analysis::view::{Options, View};
use crate::report::format::flamegraph::Style;
use crate::report::text::counted;
use crate::sampler::Schedule;

/// Profile a program with all its threads and children, or whatever is running already
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof run ./prog ARGS                      Where does the time go?
  pmcprof run --flamegraph prog.svg ./prog     The same, with a picture
  pmcprof run -e page-faults -c 100 ./prog     Who touches new memory?
  pmcprof run -e ipc,cache,branches ./prog     Why is each function slow?
  pmcprof run --calls parse ./prog             How often is it called, and by whom?
  pmcprof run --all-calls ./prog               The same for every function, as gprof gives it
  pmcprof run --wall ./prog                    What is it waiting for?
  pmcprof run -p 1234 --duration 10s           A process that is running
  pmcprof run --delay 2s --duration 10s ./srv  Skip the start-up
  mpirun -n 4 pmcprof run ./prog               Each rank of a parallel job")]
pub struct Args {
    #[command(flatten)]
    sampling: SamplingArgs,
    /// Where to write the profile; the one before becomes FILE.old. %p is the process id, %h the host, %r the rank and %t the time
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_PROFILE)]
    output: PathBuf,
    /// Also draw a flame graph
    #[arg(long, value_name = "FILE.svg")]
    flamegraph: Option<PathBuf>,
    #[command(flatten)]
    counting: CountingArgs,
    /// Run the program this many times, so that `pmcprof diff` knows how much runs vary
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = event::parse_count)]
    repeat: u64,
    /// Start sampling after this long, such as 500ms or 2s
    #[arg(long, value_name = "T", value_parser = units::duration)]
    delay: Option<Duration>,
    /// Record for this long; the program runs on and is waited for
    #[arg(long, value_name = "T", value_parser = units::positive_duration)]
    duration: Option<Duration>,
    /// Start with sampling off; SIGUSR1 to pmcprof turns it on and off
    #[arg(long)]
    paused: bool,
    /// Start --paused, and sample while any thread is in this region of the program's; may be repeated
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    region: Vec<String>,
    /// Keep recording until the program's last descendant has ended
    #[arg(long)]
    wait_all: bool,
    /// In the summary, show each of these on its own
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<By>,
    /// Don't shorten long C++ and Rust names
    #[arg(long)]
    full_names: bool,
    /// Print no summary, and no message but errors
    #[arg(short, long)]
    pub quiet: bool,
    #[command(flatten)]
    fleet: FleetArgs,
    #[command(flatten)]
    pub target: TargetArgs,
}

pub fn run(args: &Args) -> Result<u8> {
    let origin = launcher::origin();
    // One rank speaks for the job.
    let is_quiet = args.quiet || origin.rank.is_some_and(|rank| rank > 0);
    IS_QUIET.store(is_quiet, Relaxed);
    args.check_outputs()?;
    cargo::advice(&args.target.command).into_iter().for_each(mention);
    let schedule = Schedule {
        delay: args.delay.filter(|delay| !delay.is_zero()),
        duration: args.duration,
        paused: args.paused || !args.region.is_empty(),
        wait_all: args.wait_all,
        rotation: args.fleet.rotate,
    };
    let search = args.sampling.search_path()?;
    let mut request = Request { runs: args.repeat, schedule, ..args.sampling.request(&args.target)? };
    request.marks = match args.by == Some(By::REGION) || !args.region.is_empty() {
        true if request.watch.scope.is_whole_cpus() => {
            bail!("regions belong to a program, not to CPUs or cgroups; name a program, or use -p")
        }
        true => Marks::Take(args.region.clone()),
        false => Marks::TakeIfOffered,
    };
    request.counted = args.counting.resolve(&request, search.clone(), args.by == Some(By::Cpu))?;
    if request.runs > 1 && !request.watch.scope.is_launched() {
        bail!("--repeat runs a program again, and this watches something else; leave it out");
    }
    let pattern = Pattern(args.output.clone()).for_rank(&origin);
    let pattern = if args.fleet.rotate.is_some() { pattern.with("%t") } else { pattern };
    let server = args.fleet.server()?;
    let output = Output {
        pattern: pattern.clone(),
        origin: origin.clone(),
        files_kept: args.fleet.files_kept(),
        is_flat: server.is_none() && args.flamegraph.is_none(),
        server,
    };
    let mut recorded = recording::record(&request, search, output)?;
    if args.by == Some(By::Cpu) && recorded.failures.is_empty() && recorded.path.is_file() {
        recorded.profile = profile_file::load(
            &recorded.path,
            &Detail { has_cpus: true, is_flat: args.flamegraph.is_none(), ..Detail::default() },
        )?;
    }
    recorded.profile.refine_waits();
    // The other ranks aren't missing: they have files of their own.
    recorded.profile.runs.iter_mut().for_each(|run| {
        run.origin = Some(Origin { ranks: 0, rank: origin.rank.filter(|&rank| rank == 0), ..origin.clone() })
    });
    if recorded.profiles > 1 {
        mention(format_args!(
            "wrote {} as {}; this is the last",
            counted(recorded.profiles, "profile"),
            pattern.0.display()
        ));
    }
    idle::set_aside(&mut recorded.profile);
    groups::prepare(&mut recorded.profile, args.by);

    let options = Options { with_other_events: true, by: args.by, full_names: args.full_names, ..Options::default() };
    let view = View::new(&recorded.profile, options);
    let leads = (!is_quiet).then(|| summary::print(&view, &recorded.last, args.flamegraph.is_some()));
    let mut failures = recorded.failures;
    let values = Values { pid: recorded.pid, header: &recorded.profile.header };
    match &args.flamegraph.clone().map(|path| Pattern(path).for_rank(&origin).expand(&values)) {
        Some(path) if view.is_empty() => {
            say(format_args!("there are no samples to draw, so {} was not written", path.display()))
        }
        Some(path) => failures.extend(flamegraph::draw(&view, Style::default(), path).err()),
        None => {}
    }
    let exit_code = recorded.last.ending.exit_code as u8;
    if failures.is_empty() {
        match leads {
            Some(_) if origin.rank.is_some() => summary::suggest_sum(&origin, &pattern, &args.output),
            Some(leads) => summary::suggest_next(&view, &leads, &recorded.path, args.flamegraph.is_some()),
            None => {}
        }
        return Ok(exit_code);
    }
    failures.into_iter().for_each(say);
    Ok(if exit_code == 0 { OWN_FAILURE } else { exit_code })
}

impl Args {
    /// Keeps the paths right for a program that runs in another directory.
    pub fn make_paths_absolute(&mut self) -> Result<()> {
        let paths = [&mut self.output].into_iter().chain(&mut self.flamegraph).chain(self.sampling.paths());
        for path in paths.filter(|path| !output::is_stdout(path)) {
            *path = std::path::absolute(&*path)?;
        }
        Ok(())
    }

    fn check_outputs(&self) -> Result<()> {
        if [Some(&self.output), self.flamegraph.as_ref()].into_iter().flatten().any(|path| output::is_stdout(path)) {
            bail!("stdout belongs to the program; name a file for the output");
        }
        let Some(path) = &self.flamegraph else { return Ok(()) };
        if std::path::absolute(path).ok() == std::path::absolute(&self.output).ok() {
            bail!("the profile and the flame graph can't both be {}; name another file", path.display());
        }
        output::refuse_to_replace_profile(path)?;
        if !path.exists() && !path.to_string_lossy().contains('%') || path.is_file() || path.is_dir() {
            PendingFile::create(path, output::SHARED).map_err(|error| {
                anyhow!(
                    "cannot write {}: {}; choose another file with --flamegraph",
                    path.display(),
                    output::reason(&error)
                )
            })?;
        }
        Ok(())
    }
}
