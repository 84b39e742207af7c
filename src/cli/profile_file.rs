//! Opens a profile for a command that reads one.

use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use rustc_hash::FxHashMap;

use super::output::reason;
use super::progress::Progress;
use super::say;
use crate::profile::{self, Completeness, Profile, Sample};

pub const DEFAULT_PROFILE: &str = "pmcprof.out";

/// What to keep of each sample.
#[derive(Default)]
pub struct Detail {
    pub has_cpus: bool,
    /// Otherwise the first thread of each run and process name stands for them all.
    pub has_threads: bool,
    pub has_timeline: bool,
    /// Only those within these microseconds.
    pub time: Option<Range<u64>>,
}

pub fn load(path: &Path, detail: &Detail) -> Result<Profile> {
    let name = path.display().to_string();
    let opened = if path.is_dir() { Err(nix::Error::EISDIR.into()) } else { File::open(path) };
    let file = opened.map_err(|error| {
        let remedy = match error.kind() {
            ErrorKind::PermissionDenied => "only the user who recorded a profile may read it, unless they chmod it",
            _ => "name a profile, or record one with `pmcprof run PROG`",
        };
        anyhow!("cannot read {name}: {}; {remedy}", reason(&error))
    })?;
    let progress = Progress::spinner(|| "reading the profile".into());
    let mut timeline = Vec::new();
    let (mut firsts, mut stand_ins) = (FxHashMap::default(), Vec::new());
    let read = profile::read(BufReader::new(file), |sample, threads| {
        let kept = detail.time.as_ref().is_none_or(|time| time.contains(&sample.microseconds)).then_some(sample)?;
        timeline.extend(detail.has_timeline.then_some(kept));
        let thread = if detail.has_threads {
            kept.thread
        } else {
            for (index, thread) in (stand_ins.len() as u32..).zip(&threads[stand_ins.len()..]) {
                stand_ins.push(*firsts.entry((thread.run, thread.process.clone())).or_insert(index));
            }
            stand_ins[kept.thread as usize]
        };
        Some(Sample { thread, cpu: if detail.has_cpus { kept.cpu } else { 0 }, ..kept })
    });
    drop(progress);
    let (mut profile, completeness) = read.context(name.clone())?;
    profile.timeline = timeline;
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
