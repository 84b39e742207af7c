//! `pmcprof flamegraph`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::profile_file::{Detail, Files};
use super::progress::Progress;
use super::selection::Selection;
use super::{mention, output, say};
use crate::report::analysis::groups::By;
use crate::report::analysis::view::View;
use crate::report::analysis::{limits, notes};
use crate::report::format::flamegraph::{self, Style};

/// Draw a profile as an interactive SVG
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof flamegraph                           Draw pmcprof.out as flamegraph.svg
  pmcprof flamegraph --reverse                 Who calls the hottest functions?
  pmcprof flamegraph --base pmcprof.out.old    What changed since the run before?")]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Where to write the SVG; - is stdout
    #[arg(short, long, value_name = "FILE", default_value = "flamegraph.svg")]
    output: PathBuf,
    /// Merge stacks from their innermost function
    #[arg(long)]
    reverse: bool,
    /// Shorten stacks of more frames than this; 0 draws all [default: as many as fill the picture]
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Colour each frame by its difference from this profile
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// Make each of these an outermost frame
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<By>,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<()> {
    let (profile, options, sides) = match &args.base {
        Some(_) if matches!(args.by, Some(By::Process | By::Thread)) => {
            bail!(
                "processes and threads have other ids in the base, so nothing would match; use --comm in place of --by"
            );
        }
        Some(base) => args
            .selection
            .load_sides(base, &args.files.paths(), args.by, Detail::default())
            .map(|(profile, options, sides)| (profile, options, Some(sides)))?,
        None => args
            .selection
            .load(&args.files.paths(), args.by, Detail { sets_idle_aside: true, ..Detail::default() })
            .map(|(profile, options)| (profile, options, None))?,
    };
    if args.reverse {
        limits::check_stacks(&profile)?;
    }
    let view = View::new(&profile, options);
    notes::texts(&view).iter().for_each(say);
    let depth = args.depth.map(|depth| if depth == 0 { usize::MAX } else { depth });
    draw(&view, Style { is_reversed: args.reverse, difference: sides.as_ref(), depth }, &args.output)
}

pub fn draw(view: &View<'_>, style: Style<'_>, path: &Path) -> Result<()> {
    if view.is_empty() {
        bail!("there are no samples to draw, so {} was not written", path.display());
    }
    let progress = Progress::spinner(|| "drawing the flame graph".into());
    output::deliver(Some(path), |out| flamegraph::write(view, style, out))?;
    drop(progress);
    if !output::is_stdout(path) {
        mention(format_args!("wrote {}; open it in a browser", path.display()));
    }
    Ok(())
}
