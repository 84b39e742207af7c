//! `pmcprof annotate`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::code_files::{self, CodeFiles};
use super::output;
use super::profile_file::{DEFAULT_PROFILE, Detail};
use super::selection::Selection;
use crate::profile::EventInfo;
use crate::report::analysis::annotation::Annotation;
use crate::report::analysis::lookup::{Lookup, Overloads};
use crate::report::analysis::view::{Options, View};
use crate::report::format::annotate::{self, Listed, Sources};

/// Show a function's source, with each line's share
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof annotate parse_row           Its source
  pmcprof annotate --asm Grid::fill    Its instructions, under their lines
  pmcprof annotate util.c:helper       One of several functions of that name")]
pub struct Args {
    /// The function, as FUNC, FILE.c:FUNC or LIBRARY:FUNC
    #[arg(value_name = "FUNC")]
    function: String,
    /// The profile
    #[arg(default_value = DEFAULT_PROFILE)]
    file: PathBuf,
    /// The same, as perf spells it
    #[arg(short, long, value_name = "FILE", hide = true, conflicts_with = "file")]
    input: Option<PathBuf>,
    /// Show the instructions
    #[arg(long)]
    asm: bool,
    #[command(flatten)]
    code: CodeFiles,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<()> {
    let mut locator = args.code.locator()?;
    let (profile, options) = args.selection.about(&args.function).load(
        &[args.input.clone().unwrap_or(args.file.clone())],
        None,
        Detail::default(),
    )?;
    // Other events matter here only for their rates.
    let has_part_in_rates = |event: &EventInfo| event.quantity().is_some() || event.topdown.is_some();
    let has_rates = profile.header.events.iter().filter(|event| has_part_in_rates(event)).count() > 1;
    let options = Options { with_other_events: has_rates && !args.selection.names_event(), ..options };
    let view = View::new(&profile, options);
    let family = Lookup::new(&profile, &view.names, !options.no_inline).find(&args.function, Overloads::Apart)?;
    let annotation = Annotation::new(&view, family);
    let mut notes = Vec::new();
    let mut sources = Sources::default();
    for file in annotation.files() {
        let (lines, note) = args.code.source(&profile, file);
        sources.extend(lines.map(|lines| (file, lines)));
        notes.extend(note);
    }
    let module = profile.module_of(annotation.family.head);
    let binary = args.code.binary(module, &mut locator);
    let members = [&annotation.family.head].into_iter().chain(&annotation.family.members);
    let names: Vec<_> = members.map(|&function| profile.functions[function].name.as_str()).collect();
    let listing = match &binary {
        Ok(binary) if args.asm => {
            code_files::instructions(binary, &[Listed { names, addresses: annotation.addresses().collect() }])?.pop()
        }
        Err(problem) if args.asm && annotation.files().is_empty() => bail!("{problem}"),
        Err(problem) if args.asm => {
            notes.push(format!("{problem}; no instructions are shown"));
            None
        }
        Err(problem) if Path::new(&module.path).exists() => {
            notes.push(format!("{problem}; the figures are of the old one"));
            None
        }
        _ => None,
    };
    if listing.is_none() && annotation.files().is_empty() {
        notes.push(format!("{} has no line numbers; build it with -g, or use --asm", module.name()));
    }
    output::deliver(None, |out| {
        annotate::write_heading(&annotation, &notes, out)?;
        match &listing {
            Some(instructions) => annotate::write_instructions(&annotation, instructions, &sources, out),
            None => annotate::write_source(&annotation, &sources, out),
        }
    })
}
