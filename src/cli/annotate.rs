//! `pmcprof annotate`. It finds the source and the binary, and uses neither if it has changed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};

use super::profile_file::{DEFAULT_PROFILE, Detail};
use super::selection::Selection;
use super::{output, sampling};
use crate::address::LinkAddress;
use crate::profile::{self, EventInfo, FileId, Module, ModuleKind, Profile};
use crate::report::analysis::annotation::Annotation;
use crate::report::analysis::lookup::{Lookup, Overloads};
use crate::report::analysis::view::{Options, View};
use crate::report::format::annotate::{self, Instruction, Sources};
use crate::symbolize::{self, Binary, Locator, SourceFile};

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
    /// Look for source files here too; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Look for the binary and its debug files here too; may be repeated
    #[arg(long, value_name = "DIR")]
    symbol_dir: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<()> {
    let mut locator = Locator::new(sampling::search_path(&args.symbol_dir)?);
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
        sources.extend(read_source(&profile, file, &args.source_dir, &mut notes).map(|lines| (file, lines)));
    }
    let module = profile.module_of(annotation.family.head);
    let binary = find_binary(module, &args.symbol_dir, &mut locator);
    let members = [&annotation.family.head].into_iter().chain(&annotation.family.members);
    let names: Vec<_> = members.map(|&function| profile.functions[function].name.as_str()).collect();
    let listing = match &binary {
        Ok(binary) if args.asm => Some(symbolize::listing(binary, &names, annotation.addresses().map(LinkAddress))?),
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
    let instruction = |line: symbolize::ListingLine| Instruction {
        addresses: line.addresses.start.0..line.addresses.end.0,
        text: line.text,
        line: line.source.map(|source| (source.file.to_string(), source.line)),
    };
    let listing: Option<Vec<_>> = listing.map(|lines| lines.into_iter().map(instruction).collect());
    output::deliver(None, |out| {
        annotate::write_heading(&annotation, &notes, out)?;
        match &listing {
            Some(instructions) => annotate::write_instructions(&annotation, instructions, &sources, out),
            None => annotate::write_source(&annotation, &sources, out),
        }
    })
}

/// Where to look for a file: at `path`, and then in each directory, with ever fewer of its leading components.
fn places(path: &str, directories: &[PathBuf]) -> Vec<PathBuf> {
    let tails =
        [path.trim_start_matches('/')].into_iter().chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]));
    let below = directories.iter().flat_map(|directory| tails.clone().map(|tail| directory.join(tail)));
    [PathBuf::from(path)].into_iter().chain(below).collect()
}

fn read_source(
    profile: &Profile,
    file: FileId,
    directories: &[PathBuf],
    notes: &mut Vec<String>,
) -> Option<Vec<String>> {
    let (path, stamp) = (&profile.files[file], profile.source_stamps.get(&file));
    let found: Vec<_> = places(path, directories).iter().filter_map(|path| SourceFile::read(path).ok()).collect();
    let source = found.iter().find(|source| stamp.is_none_or(|stamp| stamp.checksum == source.checksum()));
    notes.extend(match (source, stamp) {
        (None, _) if found.is_empty() => Some(format!("{path} can't be read; name its directory with --source-dir")),
        (None, _) => Some(format!("{path} has changed since the recording, so its text is left out; record again")),
        (Some(_), None) => Some(format!("{path} wasn't there during the recording, so it may be another version")),
        (Some(_), Some(stamp)) => stamp.is_newer_than_code.then(|| {
            format!("{path} had changed after the program was built, so lines may be off; rebuild and record again")
        }),
    });
    Some(source?.lines().map(|line| profile::text(line).into()).collect())
}

fn find_binary(module: &Module, directories: &[PathBuf], locator: &mut Locator) -> Result<Arc<Binary>, String> {
    if module.kind() != ModuleKind::File || module.path.starts_with('[') {
        return Err(format!("the code of {} is in no file", module.name()));
    }
    let found: Vec<_> = places(&module.path, directories).iter().filter_map(|path| locator.open(path).ok()).collect();
    let is_recorded =
        |binary: &&Arc<Binary>| binary.file.build_id == module.build_id && binary.file.stamp() == module.stamp;
    found.iter().find(is_recorded).cloned().ok_or_else(|| match found.is_empty() {
        true => format!("{} can't be read; name its directory with --symbol-dir", module.path),
        false => format!("{} has changed since the recording", module.path),
    })
}
