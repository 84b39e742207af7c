//! `pmcprof callers`.

use std::path::PathBuf;

use anyhow::Result;

use super::output;
use super::profile_file::{Detail, Files};
use super::selection::Selection;
use crate::report::analysis::callers::Callers;
use crate::report::analysis::limits;
use crate::report::analysis::lookup::{Lookup, Overloads};
use crate::report::analysis::view::{Options, View};
use crate::report::format::callers;

const SCREENFUL: usize = 30;

/// Show who is responsible for a function's cost, and from which lines
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof callers malloc           Which of my lines allocate, and through what?
  pmcprof callers memcpy --own     The same, with only my own functions in the tree
  pmcprof callers util.c:helper    One of several functions of that name")]
pub struct Args {
    /// The function, as FUNC, FILE.c:FUNC or LIBRARY:FUNC
    #[arg(value_name = "FUNC")]
    function: String,
    #[command(flatten)]
    files: Files,
    /// Write to this file [default: stdout]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// How many rows of the tree to print; 0 is all [default: a screenful on a terminal, else all]
    #[arg(short = 'n', long)]
    rows: Option<usize>,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<()> {
    let (selection, path) = (args.selection.about(&args.function), args.output.as_deref());
    let (profile, options) = selection.load(&args.files.paths(), None, Detail::default())?;
    limits::check_stacks(&profile)?;
    let rows = args.rows.or(output::goes_to_terminal(path).then_some(SCREENFUL)).filter(|&rows| rows > 0);
    let view = View::new(&profile, Options { rows, ..options });
    let family = Lookup::new(&profile, &view.names, !options.no_inline).find(&args.function, Overloads::Together)?;
    let found = Callers::new(&view, &family)?;
    output::deliver(path, |out| callers::write(&view, &family, &found, out))
}
