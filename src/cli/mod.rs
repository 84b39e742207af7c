//! The command line: flags into settings, printing, and the exit code.

mod annotate;
mod browser;
mod callers;
mod cargo;
mod code_files;
mod counting;
mod destination;
mod diff;
mod doctor;
mod events;
mod explain;
mod flamegraph;
mod habits;
mod help;
mod import;
mod list;
mod memory;
mod output;
mod processes;
mod profile_file;
mod progress;
mod recording;
mod report;
mod run;
mod sampling;
mod selection;
mod self_test;
mod stat;
mod stat_scopes;
mod summary;
mod target;
mod top;
mod units;
mod view;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use clap::{CommandFactory, Parser, Subcommand};
use nix::unistd;

pub use self::memory::Allocator;
use crate::report::text::printable;
use crate::sampler::target::LaunchError;

/// For the commands that otherwise exit as their target did.
const OWN_FAILURE: u8 = 125;
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
/// For all other commands.
const ERROR: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  pmcprof run ./prog ARGS          Profile a program and print its hottest functions
  pmcprof report --own             Show what each of your own functions costs
  pmcprof callers FUNC             Show who calls a function, and from which line
  pmcprof view                     Explore the profile in a browser
  pmcprof flamegraph               Draw flamegraph.svg
  pmcprof annotate FUNC            Show the cost of each line of a function
  pmcprof diff                     Compare the last two profiles
  pmcprof stat ./prog ARGS         Count its cycles, instructions and faults
  cargo pmcprof -- ARGS            Build a Rust program and profile it";

/// `run -q` has asked for errors only.
static IS_QUIET: AtomicBool = AtomicBool::new(false);
/// How much of the screen the messages so far have taken.
static LINES_SAID: AtomicUsize = AtomicUsize::new(0);

/// Find out where a program's time goes. It needs no rebuild, no frame pointers and no root.
#[derive(Parser)]
#[command(name = "pmcprof", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(alias = "record")]
    Run(run::Args),
    Report(report::Args),
    View(view::Args),
    Flamegraph(flamegraph::Args),
    Annotate(annotate::Args),
    Callers(callers::Args),
    Diff(diff::Args),
    Import(import::Args),
    Stat(stat::Args),
    Top(top::Args),
    List(list::Args),
    Explain(explain::Args),
    Doctor(doctor::Args),
    Completions(help::CompletionsArgs),
    Man(help::ManArgs),
}

enum Parsed {
    Own(Command),
    Cargo(cargo::Args),
}

/// Runs the command line that the process was given.
pub fn main() -> ExitCode {
    crate::symbolize::install_panic_hook();
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("PMCPROF_LOG", "off")).format(write_log).init();
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let is_cargo = words.first().is_some_and(|name| name == cargo::NAME);
    if !is_cargo && let Err(advice) = habits::add_command(&mut words, &Cli::command()) {
        say(advice);
        return ExitCode::from(ERROR);
    }
    let runs_program = is_cargo || words.get(1).is_some_and(|word| word == "run" || word == "record" || word == "stat");
    let failure = if runs_program { OWN_FAILURE } else { ERROR };
    memory::prepare(failure);
    let command_name = if is_cargo { "run".into() } else { words.get(1).cloned().unwrap_or_default() };
    let parsed = match is_cargo {
        true => cargo::parse(&words).map(Parsed::Cargo),
        false => Cli::try_parse_from(words).map(|cli| Parsed::Own(cli.command)),
    };
    let parsed = match parsed {
        Ok(parsed) => parsed,
        Err(error) => {
            print_usage_error(&error, &command_name.to_string_lossy());
            return ExitCode::from(if error.use_stderr() { failure } else { 0 });
        }
    };
    let is_setuid = unistd::getuid() != unistd::geteuid() || unistd::getgid() != unistd::getegid();
    let outcome = match parsed {
        _ if is_setuid => Err(anyhow::anyhow!(
            "pmcprof refuses to run setuid or setgid, since it would start any program with that privilege; give a copy CAP_PERFMON instead"
        )),
        Parsed::Cargo(args) => cargo::run(args),
        Parsed::Own(command) => dispatch(command),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        say(explained(&error));
        match error.downcast_ref() {
            Some(LaunchError::NotFound { .. }) if failure == OWN_FAILURE => NOT_FOUND,
            Some(LaunchError::NotRunnable { .. }) if failure == OWN_FAILURE => NOT_RUNNABLE,
            _ => failure,
        }
    }))
}

fn dispatch(command: Command) -> anyhow::Result<u8> {
    match command {
        Command::Top(args) => top::run(&args).map(|()| 0),
        Command::Doctor(args) => doctor::run(&args),
        Command::Completions(args) => help::completions(&args, Cli::command()).map(|()| 0),
        Command::Man(_) => help::man(Cli::command()).map(|()| 0),
        Command::Run(args) => run::run(&args),
        Command::Stat(args) => stat::run(&args),
        Command::List(args) => list::run(&args).map(|()| 0),
        Command::Explain(args) => explain::run(&args).map(|()| 0),
        Command::Annotate(args) => annotate::run(&args).map(|()| 0),
        Command::Import(args) => import::run(&args).map(|()| 0),
        Command::Diff(args) => diff::run(&args),
        Command::Report(args) => report::run(&args).map(|()| 0),
        Command::View(args) => view::run(&args).map(|()| 0),
        Command::Flamegraph(args) => flamegraph::run(&args).map(|()| 0),
        Command::Callers(args) => callers::run(&args).map(|()| 0),
    }
}

/// The error with its causes, each said once.
fn explained(error: &anyhow::Error) -> String {
    let is_shortage = |cause: &io::Error| cause.raw_os_error() == Some(libc::EMFILE);
    if error.chain().filter_map(|cause| cause.downcast_ref()).any(is_shortage) {
        return "too many open files; raise `ulimit -n`".into();
    }
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

fn print_usage_error(error: &clap::Error, command: &str) {
    if !error.use_stderr() || error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = error.print();
        return;
    }
    if let Some(advice) = habits::advice(error, command) {
        return say(advice);
    }
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let substance = paragraphs
        .filter(|text| !text.starts_with("Usage:") && !text.starts_with("For more") && !text.contains("as a value"));
    let parts: Vec<_> = substance.map(|text| text.lines().map(str::trim).collect::<Vec<_>>().join(" ")).collect();
    say(format_args!("{}; see --help", parts.join("; ")));
}

/// One line on stderr. A closed stderr is no reason to abandon a target.
fn say(message: impl std::fmt::Display) {
    let line = format!("pmcprof: {}\n", printable(&message.to_string()));
    LINES_SAID.fetch_add((line.chars().count() - 1).div_ceil(crate::report::format::summary::WIDTH), Relaxed);
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Like [`say`], for what `run -q` leaves out.
fn mention(message: impl std::fmt::Display) {
    if !IS_QUIET.load(Relaxed) {
        say(message);
    }
}

/// With the time on the clock that samples are stamped with.
fn write_log(out: &mut env_logger::fmt::Formatter, record: &log::Record<'_>) -> io::Result<()> {
    writeln!(out, "pmcprof: {:.6} {}", crate::sampler::stream::now() as f64 / 1e9, record.args())
}
