//! `cargo pmcprof`: builds one target of a Rust package, and profiles it without the build.

mod build;

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

use self::build::{Build, Launch};
use super::run;

/// The name under which `cargo-pmcprof` starts this program.
pub const NAME: &str = "cargo-pmcprof";

/// Build a Rust program optimized and with debug info, and profile it
#[derive(Parser)]
#[command(name = "cargo pmcprof", bin_name = "cargo pmcprof", version, max_term_width = 110, long_about = None)]
#[command(override_usage = "cargo pmcprof [--bin|--example|--test|--bench NAME | --unit-test] [OPTIONS] [-- ARGS]")]
#[command(after_help = "\
Every other flag goes to Cargo, such as --bin, --example, --test, --bench, --features, --profile and -p.

Examples:
  cargo pmcprof -- input.txt                   The package's binary
  cargo pmcprof --bench parse --wall           A benchmark, with its waits
  cargo pmcprof --unit-test -- sorts_quickly   One of the library's tests")]
#[command(mut_args(|arg| if arg.get_help_heading().is_some() { arg.hide(true) } else { arg }))]
struct OwnArgs {
    /// Profile the unit tests of the library, or of the binary
    #[arg(long)]
    unit_test: bool,
    #[command(flatten)]
    run: run::Args,
}

pub struct Args {
    own: OwnArgs,
    for_cargo: Vec<OsString>,
    for_program: Vec<OsString>,
}

/// Gives `run` the flags that it has, and Cargo the rest.
pub fn parse(words: &[OsString]) -> Result<Args, clap::Error> {
    let mut command = OwnArgs::command();
    command.build();
    // Cargo passes the subcommand's name on.
    let mut words =
        words.iter().skip(if words.get(1).is_some_and(|word| word == "pmcprof") { 2 } else { 1 }).peekable();
    let (mut own, mut for_cargo) = (vec![OsString::from(NAME)], Vec::new());
    while let Some(word) = words.next().filter(|word| *word != "--") {
        let text = word.to_string_lossy();
        let (flag, attached) = match text.strip_prefix("--") {
            Some(_) => text.split_once('=').unwrap_or((&text, "")),
            None => text.split_at_checked(2).unwrap_or((&text, "")),
        };
        let value =
            if attached.is_empty() { words.peek().map(|word| word.to_string_lossy()) } else { Some(attached.into()) };
        let is_number = value.is_some_and(|value| value.starts_with(|c: char| c.is_ascii_digit()) || value == "max");
        let is_it = |arg: &&clap::Arg| {
            arg.get_long().is_some_and(|long| flag.strip_prefix("--") == Some(long))
                || arg.get_short().is_some_and(|short| flag == format!("-{short}"))
        };
        // Both have -F and -r, and only `run`'s take a number. Whom to watch is settled, so -p and -C are Cargo's.
        let arg = command.get_arguments().filter(|arg| arg.get_help_heading().is_none()).find(is_it);
        match arg.filter(|_| is_number || !["-F", "-r"].contains(&flag)) {
            Some(arg) => {
                own.push(word.clone());
                own.extend(words.next_if(|_| arg.get_action().takes_values() && attached.is_empty()).cloned());
            }
            None => for_cargo.push(word.clone()),
        }
    }
    Ok(Args { own: OwnArgs::try_parse_from(own)?, for_cargo, for_program: words.cloned().collect() })
}

pub fn run(Args { own: OwnArgs { unit_test, mut run }, for_cargo, for_program }: Args) -> Result<u8> {
    let Launch { directory, environment, command } =
        Build::new(for_cargo, unit_test, run.quiet)?.launch(&for_program)?;
    // Cargo runs a test in its package's directory.
    if std::env::current_dir().ok().as_ref() != Some(&directory) {
        run.make_paths_absolute()?;
        std::env::set_current_dir(&directory).with_context(|| format!("cannot enter {}", directory.display()))?;
    }
    for (name, value) in environment {
        // SAFETY: no other thread has been started yet.
        unsafe { std::env::set_var(name, value) };
    }
    run.target.command = command;
    run::run(&run)
}

/// For `pmcprof run cargo test`, whose profile is mostly of the build.
pub fn advice(command: &[OsString]) -> Option<String> {
    let (program, arguments) = command.split_first()?;
    let is_subcommand = |word: &&str| !word.starts_with(['-', '+']);
    let instead = match arguments.iter().filter_map(|word| word.to_str()).find(is_subcommand)? {
        _ if Path::new(program).file_name()? != "cargo" => return None,
        "run" | "r" => "",
        "test" | "t" | "nextest" => " --unit-test` or `--test NAME",
        "bench" => " --bench NAME",
        _ => return None,
    };
    Some(format!("this includes the build; `cargo pmcprof{instead}` profiles only your code"))
}
