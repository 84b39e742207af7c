//! `pmcprof import`.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::output::{self, PendingFile, cannot_write};
use super::profile_file::{self, DEFAULT_PROFILE};
use super::progress::Progress;
use super::{sampling, say};
use crate::import::{self, Opened};
use crate::profile::{self, Writer};
use crate::report::analysis::notes;
use crate::report::analysis::view::{Options, View};
use crate::report::text::quoted;

/// Store another tool's profile as one of ours, with its names inside
#[derive(clap::Args)]
#[command(after_help = "\
Every command that reads a profile also reads perf.data, pprof and folded stacks directly.

Examples:
  pmcprof import perf.data                        Keep it after the program is rebuilt, in far less room
  pmcprof import perf.data --symbol-dir sysroot   One from another machine, with that machine's files
  pmcprof import gmon.out --exe ./prog            What a program that was built with -pg wrote")]
pub struct Args {
    /// perf.data, pprof, folded stacks or gmon.out; - is stdin
    file: PathBuf,
    /// Where to write the profile; the one before becomes OUT.old
    #[arg(short, long, value_name = "OUT", default_value = DEFAULT_PROFILE)]
    output: PathBuf,
    /// The program that wrote a gmon.out
    #[arg(long, value_name = "PROG")]
    exe: Option<PathBuf>,
    /// Look for the programs, libraries and debug files here too; may be repeated
    #[arg(long, value_name = "DIR")]
    symbol_dir: Vec<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let (name, file) = (args.file.display().to_string(), profile_file::open(&args.file)?);
    let is_output = |input: std::fs::Metadata| {
        args.output.metadata().is_ok_and(|output| (output.dev(), output.ino()) == (input.dev(), input.ino()))
    };
    if output::is_stdout(&args.output)
        || file.metadata().into_iter().chain(args.exe.iter().flat_map(|exe| exe.metadata())).any(is_output)
    {
        bail!("the profile needs a file of its own; name another with -o");
    }
    let options = import::Options { search: sampling::search_path(&args.symbol_dir)?, exe: args.exe.clone() };
    let progress = Progress::spinner(|| "reading the profile".into());
    let Opened::Imported(chunks, bytes) = import::open(file, &options).context(name.clone())? else {
        bail!("{name} is a pmcprof profile already; use `pmcprof report {}`", quoted(&name));
    };
    let unwritable = |error| cannot_write(&args.output, &error);
    let pending = PendingFile::create(&args.output, output::PRIVATE).map_err(unwritable)?;
    let mut writer = Writer::new(&pending.file).map_err(unwritable)?;
    chunks.iter().try_for_each(|chunk| writer.append(chunk)).map_err(unwritable)?;
    let profile = profile::assemble(chunks, bytes, |sample, _| Some(sample)).context(name)?;
    drop((progress, writer));
    let path = pending.commit_keeping_old().map_err(unwritable)?.announced(&args.output);

    let format = profile.import_that(|_| true).unwrap_or_default();
    if args.exe.is_some() && format != "gmon.out" {
        say(format_args!("--exe is only for gmon.out, and changed nothing; --symbol-dir finds the files of {format}"));
    }
    if crate::report::analysis::limits::check_tree(&profile, None).is_ok() {
        notes::texts(&View::new(&profile, Options::default())).iter().for_each(say);
    }
    let name = path.to_string_lossy();
    let file = if name == DEFAULT_PROFILE { String::new() } else { format!(" {}", quoted(&name)) };
    say(format_args!("wrote {name} from {format}. Next: pmcprof report{file}"));
    Ok(())
}
