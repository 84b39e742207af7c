//! `pmcprof view`, and `report --format html`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::code_files::{self, CodeFiles};
use super::profile_file::{Detail, Files};
use super::progress::Progress;
use super::selection::Selection;
use super::{browser, output, say};
use crate::report::analysis::limits;
use crate::report::format::html::{Base, Page, Settings};
use crate::report::text::counted;

/// Explore a profile in a browser, as one HTML file that can be shared
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof view                              Write pmcprof.html and open it
  pmcprof view --base pmcprof.out.old       What changed since the run before?
  pmcprof view --no-source -o shared.html   Without any of your code in the file")]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Where to write the page
    #[arg(short, long, value_name = "FILE", default_value = "pmcprof.html")]
    output: PathBuf,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The HTML page")]
pub struct PageArgs {
    /// Compare with this older profile
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// Leave source text and instructions out of the file
    #[arg(long)]
    no_source: bool,
    #[command(flatten)]
    code: CodeFiles,
}

pub fn run(args: &Args) -> Result<()> {
    if output::is_stdout(&args.output) {
        bail!("a browser needs a file; for stdout, use `pmcprof report --format html`");
    }
    args.page.write(&args.files, &args.selection, Some(&args.output))?;
    let path = std::path::absolute(&args.output)?;
    if !browser::open(&path) {
        say("found no browser to start; open this file in one, or name one in $BROWSER");
    }
    output::deliver(None, |out| writeln!(out, "{}", path.display()))
}

impl PageArgs {
    pub fn is_given(&self) -> bool {
        self.base.is_some() || self.no_source || self.code.is_given()
    }

    pub fn write(&self, files: &Files, selection: &Selection, path: Option<&Path>) -> Result<()> {
        let paths = files.paths();
        let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let detail =
            Detail { has_threads: true, has_timeline: true, sets_idle_aside: self.base.is_none(), ..Detail::default() };
        let (mut profile, options, base) = match &self.base {
            Some(base) => {
                let (profile, options, sides) = selection.load_sides(base, &paths, None, detail)?;
                limits::check_runs(&profile)?;
                (profile, options, Some(Base { sides, names: [base.display().to_string(), names.join(" + ")] }))
            }
            None => selection.load(&paths, None, detail).map(|(profile, options)| (profile, options, None))?,
        };
        let progress = Progress::spinner(|| "writing the page".into());
        let samples = std::mem::take(&mut profile.timeline);
        let mut page =
            Page::new(&profile, samples, &Settings { options, files: names, base, switches: selection.switches() })?;
        if !self.no_source {
            let mut locator = self.code.locator()?;
            page.add_sources(|file| self.code.source(&profile, file));
            page.add_instructions(|module, functions| {
                let binary = self.code.binary(module, &mut locator)?;
                code_files::instructions(&binary, functions).map_err(|error| error.to_string())
            });
        }
        output::deliver(path, |out| page.write(out))?;
        drop(progress);
        page.thinning().into_iter().for_each(say);
        let name =
            path.filter(|path| !output::is_stdout(path)).map_or("the page".into(), |path| path.display().to_string());
        say(format_args!("wrote {name}{}", included_code(&page)));
        Ok(())
    }
}

/// Whoever shares the page should know what they give away.
fn included_code(page: &Page<'_>) -> String {
    let (files, functions) = page.code_counts();
    let source =
        (files > 0).then(|| format!("the source text of sampled functions from {}", counted(files as u64, "file")));
    let instructions =
        (functions > 0).then(|| format!("the instructions of {}", counted(functions as u64, "function")));
    match &*source.into_iter().chain(instructions).collect::<Vec<_>>() {
        [] => ", with no source text or instructions".into(),
        parts => format!(", with {}; --no-source leaves code out", parts.join(" and ")),
    }
}
