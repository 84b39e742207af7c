//! `pmcprof report`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::profile_file::{DEFAULT_PROFILE, Detail};
use super::progress::Progress;
use super::selection::Selection;
use super::{output, say};
use crate::report::gmon::Gmon;
use crate::report::text::quoted;
use crate::report::{By, Options, View, caveats, firefox, flat, folded, graph, json, limits, lines, pprof, tree};

/// Print a profile, or convert it for another viewer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof report                             The functions that cost most
  pmcprof report --format graph -n 10        The ten largest, with their callers and callees
  pmcprof report --focus parse --time 2s..   Only under parse, after the first two seconds
  pmcprof report --format json a.out b.out   The sum of two profiles, for a script
  pmcprof report --format pprof -o cpu.pb.gz For pprof, Pyroscope or Parca")]
pub struct Args {
    /// The profiles; several are added up
    #[arg(value_name = "FILE", default_value = DEFAULT_PROFILE)]
    files: Vec<PathBuf>,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Flat, ignore_case = true)]
    format: Format,
    /// Write to this file [default: stdout]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// How many rows to print; 0 is all [default: a screenful on a terminal, else all]
    #[arg(short = 'n', long)]
    rows: Option<usize>,
    /// Report each of these on its own
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<By>,
    /// The library or executable that --format gmon describes [default: the program]
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Functions by their own cost
    Flat,
    /// Each function with its callers and callees
    Graph,
    /// The call tree from the top down
    Tree,
    /// Source lines by their own cost
    Lines,
    /// One line for each stack, for speedscope and flame graph tools
    Folded,
    /// Functions and totals, for scripts
    Json,
    /// gmon.out, for GNU gprof
    Gmon,
    /// For Google's pprof, Pyroscope and Parca
    Pprof,
    /// For the Firefox Profiler, with a timeline
    Firefox,
}

pub fn run(args: &Args) -> Result<()> {
    use Format::*;
    let (format, path) = (args.format, args.output.as_deref());
    if args.module.is_some() && format != Gmon {
        bail!("--module chooses what --format gmon describes; for other formats, use --by module");
    }
    if matches!(format, Gmon | Pprof) && output::goes_to_terminal(path) {
        bail!("this format is binary and can't go to a terminal; name a file with -o");
    }
    let needs =
        Detail { has_threads: matches!(format, Pprof | Firefox), has_timeline: format == Firefox, ..Detail::default() };
    let (profile, options) = args.selection.load(&args.files, args.by, needs)?;
    match format {
        Folded | Pprof => limits::check_stacks(&profile)?,
        Firefox => limits::check_timeline(&profile)?,
        _ => {}
    }
    let screenful = match format {
        Flat | Lines => Some(30),
        Graph => Some(20),
        Tree => Some(60),
        Folded | Json | Gmon | Pprof | Firefox => None,
    };
    let options = Options {
        rows: args.rows.or(screenful.filter(|_| output::goes_to_terminal(path))).filter(|&rows| rows > 0),
        with_other_events: matches!(format, Flat | Json) && !args.selection.names_event(),
        no_inline: options.no_inline || format == Gmon,
        ..options
    };
    let progress = Progress::spinner(|| "adding up the samples".into());
    let view = View::new(&profile, options);
    drop(progress);
    if matches!(format, Folded | Gmon | Pprof | Firefox) {
        caveats::texts(&view).iter().for_each(say);
    }
    let write = match format {
        Flat => flat::write,
        Graph => graph::write,
        Tree => tree::write,
        Lines => lines::write,
        Folded => folded::write,
        Json => json::write,
        Pprof => pprof::write,
        Firefox => firefox::write,
        Gmon => return write_gmon(&view, args.module.as_deref(), path),
    };
    output::deliver(path, |out| write(&view, out))
}

fn write_gmon(view: &View<'_>, module: Option<&str>, path: Option<&Path>) -> Result<()> {
    let gmon = Gmon::new(view, module)?;
    output::deliver(path, |out| gmon.write(out))?;
    gmon.notes.iter().for_each(say);
    let Some(path) = path.filter(|path| !output::is_stdout(path) && path.is_file()) else {
        say("with -o gmon.out, a symbol file for `gprof -S` is written too, without which gprof misnames clones");
        return Ok(());
    };
    let symbols = path.with_added_extension("syms");
    output::deliver(Some(&symbols), |out| gmon.write_symbols(out))?;
    let [symbols, path] = [&*symbols, path].map(|path| quoted(&path.to_string_lossy()).into_owned());
    say(format_args!("wrote {path} and {symbols}. Next: gprof -b -S {symbols} {} {path}", quoted(gmon.module_path())));
    Ok(())
}
