//! `pmcprof diff`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::profile_file::{DEFAULT_PROFILE, Detail};
use super::selection::Selection;
use super::{output, units};
use crate::fleet::series;
use crate::report::analysis::diff::{Comparison, Gate};
use crate::report::analysis::view::{Options, Sort, View};
use crate::report::analysis::{limits, notes};
use crate::report::format::{diff_json, diff_text};

const GATE_FAILED: u8 = 1;
/// Few, because it limits only the rows that are noise: real changes are always shown.
const DEFAULT_ROWS: usize = 15;

/// Tell whether a change made a program slower, and where
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof run --repeat 5 ./prog; make; pmcprof run --repeat 5 ./prog; pmcprof diff
  pmcprof diff main.out change.out --fail-above 5 --format markdown")]
pub struct Args {
    /// The profile from before the change [default: pmcprof.out.old]
    old: Option<PathBuf>,
    /// The profile from after it
    #[arg(default_value = DEFAULT_PROFILE)]
    new: PathBuf,
    /// Exit with 1 if the total, the elapsed time, or a function that has 2% of it, is surely this much worse
    #[arg(long, value_name = "PERCENT", value_parser = units::percentage)]
    fail_above: Option<f64>,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text, ignore_case = true)]
    format: Format,
    /// Write to this file [default: stdout]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// How many rows to print, if fewer have really changed; 0 is all [default: 15, or all in JSON]
    #[arg(short = 'n', long)]
    rows: Option<usize>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

pub fn run(args: &Args) -> Result<u8> {
    if args.selection.sort == Some(Sort::Calls) {
        bail!("diff sorts costs, and lists changed counts of calls below them; use --sort self or --sort total");
    }
    let old = args.old.clone().unwrap_or_else(|| args.new.with_added_extension("old"));
    if args.old.is_none() && !old.exists() && series::ranks_in_place_of(&old).is_none() {
        bail!("there is no {} to compare with; record twice, or name two profiles", old.display());
    }
    let (profile, options, sides) =
        args.selection.load_sides(&old, std::slice::from_ref(&args.new), None, Detail::default())?;
    limits::check_runs(&profile)?;
    let rows = args.rows.or((args.format != Format::Json).then_some(DEFAULT_ROWS)).filter(|&rows| rows > 0);
    let view = View::new(&profile, Options { rows, ..options });
    // Without samples the gate would always pass, and nobody would notice.
    if view.is_empty() && args.fail_above.is_some() {
        bail!("there are no samples to compare: {}", notes::texts(&view).join("; "));
    }
    let names = [&old, &args.new].map(|path| path.display().to_string());
    let comparison = Comparison::new(&view, &sides, names, args.fail_above);
    let write = match args.format {
        Format::Text => diff_text::write,
        Format::Json => diff_json::write,
        Format::Markdown => diff_text::write_markdown,
    };
    output::deliver(args.output.as_deref(), |out| write(&comparison, out))?;
    Ok(if comparison.gate() == Gate::Failed { GATE_FAILED } else { 0 })
}
