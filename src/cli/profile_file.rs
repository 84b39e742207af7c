//! Opens a profile for a command that reads one.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use rustc_hash::FxHashMap;

use super::output::reason;
use super::progress::Progress;
use super::say;
use crate::fleet::series;
use crate::import::{self, Opened};
use crate::profile::{self, Completeness, Flattener, LabelSetId, Profile, Sample, Table};
use crate::report::analysis::calls;

pub const DEFAULT_PROFILE: &str = "pmcprof.out";

#[derive(clap::Args)]
pub struct Files {
    /// The profiles, or perf.data, pprof or folded stacks; several are added up [default: pmcprof.out]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The same, as perf spells it
    #[arg(short, long, value_name = "FILE", hide = true)]
    input: Vec<PathBuf>,
}

impl Files {
    pub fn paths(&self) -> Vec<PathBuf> {
        let paths = [&*self.input, &self.files].concat();
        if paths.is_empty() { vec![DEFAULT_PROFILE.into()] } else { paths }
    }
}

/// `paths`, with the files of a parallel job in place of the name that the job was given.
pub fn with_ranks(paths: &[PathBuf]) -> Vec<PathBuf> {
    let files_of = |path: &PathBuf| {
        // An existing file is what the user means, unless it is the default. Each search reads the directory.
        let is_default =
            path == Path::new(DEFAULT_PROFILE) || *path == Path::new(DEFAULT_PROFILE).with_added_extension("old");
        let Some(files) = (is_default || !path.exists()).then(|| series::ranks_in_place_of(path)).flatten() else {
            return vec![path.clone()];
        };
        if path.exists() {
            say(format_args!(
                "reading the ranks of a parallel job, which is newer than {0}; name ./{0} for that file",
                path.display()
            ));
        }
        files
    };
    paths.iter().flat_map(files_of).collect()
}

/// What to keep of each sample. The less is kept, the more samples share a tally, which saves memory.
#[derive(Default)]
pub struct Detail {
    pub has_cpus: bool,
    /// If false, all threads with the same run and process name are tallied as the first of them.
    pub has_threads: bool,
    pub has_labels: bool,
    pub has_timeline: bool,
    /// It needs no calls between the outer frames of deep stacks.
    pub is_flat: bool,
    /// The report is for people, who aren't after the waits of idle threads.
    pub sets_idle_aside: bool,
    /// Keeps only the samples within these microseconds.
    pub time: Option<Range<u64>>,
}

/// `-` is stdin.
pub fn open(path: &Path) -> Result<File> {
    let opened = match path {
        _ if path == Path::new("-") => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        _ if path.is_dir() => Err(nix::Error::EISDIR.into()),
        _ => File::open(path),
    };
    opened.map_err(|error| {
        let remedy = match error.kind() {
            ErrorKind::PermissionDenied => "only the user who recorded a profile may read it, unless they chmod it",
            _ if path == Path::new(DEFAULT_PROFILE) && Path::new("perf.data").is_file() => {
                "name perf.data to read that"
            }
            _ if series::is_rotated(path) => {
                "those of `run --rotate` have a time in their names, so name one or several of them"
            }
            _ => "name a profile, or record one with `pmcprof run PROG`",
        };
        anyhow!("cannot read {}: {}; {remedy}", path.display(), reason(&error))
    })
}

pub fn load(path: &Path, detail: &Detail) -> Result<Profile> {
    let (name, file) = (path.display().to_string(), open(path)?);
    let progress = Progress::spinner(|| "reading the profile".into());
    let mut timeline = Vec::new();
    let (mut firsts, mut stand_ins) = (FxHashMap::default(), Table::default());
    let select = |sample: Sample, profile: &Profile| {
        let threads = &profile.threads;
        let kept = detail.time.as_ref().is_none_or(|time| time.contains(&sample.microseconds)).then_some(sample)?;
        let thread = if detail.has_threads || profile.has_waits() {
            kept.thread
        } else {
            while stand_ins.len() < threads.len() {
                let id = stand_ins.next_id();
                stand_ins.push(*firsts.entry((threads[id].run, threads[id].process.clone())).or_insert(id));
            }
            stand_ins[kept.thread]
        };
        let labels = if detail.has_labels || profile.has_waits() { kept.labels } else { LabelSetId::EMPTY };
        let kept = Sample { thread, cpu: if detail.has_cpus { kept.cpu } else { 0 }, labels, ..kept };
        timeline.extend(detail.has_timeline.then_some(kept));
        Some(kept)
    };
    let read = import::open(file, &import::Options::default()).and_then(|opened| match opened {
        Opened::Own(input) => Ok(profile::read(input, detail.is_flat.then(Flattener::default), select)?),
        Opened::Imported(chunks, bytes) => Ok((profile::assemble(chunks, bytes, select)?, Completeness::Whole)),
    });
    drop(progress);
    let (mut profile, completeness) = read.context(name.clone())?;
    profile.timeline = timeline;
    if detail.has_cpus {
        calls::leave_out(
            &mut profile,
            |event| event.is_patched,
            "their CPUs aren't known; `run --calls FUNC --by cpu` keeps them",
        );
    }
    profile.refine_waits();
    match completeness {
        Completeness::Whole => {}
        Completeness::Unfinished => {
            say(format_args!(
                "warning: {name} is incomplete: its recording was killed or is still running; showing what it holds"
            ));
        }
        Completeness::DamagedAt(offset) => {
            say(format_args!("warning: {name} is truncated or damaged at byte {offset}; showing what comes before"));
        }
    }
    Ok(profile)
}
