//! `pmcprof report`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::PossibleValue;

use super::profile_file::{Detail, Files};
use super::progress::Progress;
use super::selection::Selection;
use super::view::PageArgs;
use super::{habits, output, say};
use crate::report::analysis::groups::By;
use crate::report::analysis::notes;
use crate::report::analysis::view::{Options, View};
use crate::report::format::FORMATS;
use crate::report::format::gmon::Gmon;
use crate::report::format::spec::{Format, Needs, Output, Writer};
use crate::report::text::quoted;

/// Print a profile, or convert it for another viewer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof report                             The functions that cost most
  pmcprof report --own                       Your own functions, with what they cost through libraries
  pmcprof report --format timeline           The phases of the run
  pmcprof report --format graph -n 10        The ten largest, with their callers and callees
  pmcprof report --focus parse --time 2s..   Only under parse, after the first two seconds
  pmcprof report --format html -o prof.html  One file to explore and to share
  pmcprof report --format json a.out b.out   The sum of two profiles, for a script
  pmcprof report --format pprof -o cpu.pb.gz For pprof, Pyroscope or Parca")]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// What to print
    #[arg(long, value_enum, default_value = FORMATS[0].name, ignore_case = true)]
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
    page: PageArgs,
    #[command(flatten)]
    gprof: habits::GprofReport,
    #[command(flatten)]
    selection: Selection,
}

impl clap::ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        FORMATS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.help))
    }
}

pub fn run(args: &Args) -> Result<()> {
    let named = |name: &str| FORMATS.iter().find(|format| format.name == name);
    match &*args.gprof.formats().filter_map(named).collect::<Vec<_>>() {
        [] => write(args, &args.format),
        [_, _] if args.output.is_some() => bail!("one file holds one format; write -p and -q to two, or leave out -o"),
        formats => formats.iter().try_for_each(|format| write(args, format)),
    }
}

fn write(args: &Args, format: &Format) -> Result<()> {
    let path = args.output.as_deref();
    if args.selection.sort.is_some() && !format.is_sortable {
        say(format_args!("--format {} has an order of its own, so --sort changes nothing", format.name));
    }
    let is_gmon = matches!(format.writer, Writer::Gmon);
    if args.module.is_some() && !is_gmon {
        bail!("--module chooses what --format gmon describes; for other formats, use --by module");
    }
    let write = match format.writer {
        Writer::Html if args.by.is_some() || args.rows.is_some() => {
            bail!("the page has all rows, and its own choice of process and thread; leave out --by and -n")
        }
        Writer::Html if output::goes_to_terminal(path) => {
            bail!("the page is for a browser; name a file with -o, or use `pmcprof view`")
        }
        Writer::Html => return args.page.write(&args.files, &args.selection, path),
        _ if args.page.is_given() => bail!(
            "--base, --no-source, --source-dir and --symbol-dir are for --format html; in text, use `pmcprof diff` or `pmcprof annotate`"
        ),
        Writer::Stream(write) => Some(write),
        Writer::Gmon => None,
    };
    let screenful = match format.output {
        Output::BinaryExport if output::goes_to_terminal(path) => {
            bail!("this format is binary and can't go to a terminal; name a file with -o")
        }
        Output::Text { screenful } if output::goes_to_terminal(path) => Some(screenful),
        _ => None,
    };
    let (has_threads, has_timeline) = (format.needs >= Needs::Threads, format.needs >= Needs::Timeline);
    let (profile, options) = args.selection.load(
        &args.files.paths(),
        args.by,
        Detail {
            has_threads,
            has_timeline,
            is_flat: format.needs == Needs::Costs,
            has_labels: format.needs == Needs::Labels,
            sets_idle_aside: matches!(format.output, Output::Text { .. }),
            ..Detail::default()
        },
    )?;
    if let Some(other) = profile.import_that(|import| import.lacks_times).filter(|_| has_timeline) {
        bail!(
            "--format {} needs the times of samples, and this {other} file has none; try `pmcprof view`",
            format.name
        );
    }
    (format.check_size)(&profile)?;
    let options = Options {
        rows: args.rows.or(screenful).filter(|&rows| rows > 0),
        with_other_events: format.with_other_events && !args.selection.names_event(),
        no_inline: options.no_inline || is_gmon,
        ..options
    };
    let progress = Progress::spinner(|| "adding up the samples".into());
    let view = View::new(&profile, options);
    drop(progress);
    if matches!(format.output, Output::TextExport | Output::BinaryExport) {
        notes::texts(&view).iter().for_each(say);
    }
    match write {
        Some(write) => output::deliver(path, |out| write(&view, out)),
        None => write_gmon(&view, args.module.as_deref(), path),
    }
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
