//! The files that belong together: those of a job's ranks, and those that `run --rotate` has written.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::pattern::{Pattern, Values};
use crate::profile::{self, Header, Origin};

/// Without a name for the job, ranks that began this long before the last one are taken to be of an earlier job.
const LONGEST_LAUNCH_NS: u64 = 600_000_000_000;

fn header_of(path: &Path) -> Option<Header> {
    profile::read_header(File::open(Some(path).filter(|path| path.is_file())?).ok()?)
}

/// A rank's file.
struct Member {
    origin: Origin,
    started: u64,
    path: PathBuf,
}

/// The files that the latest parallel job wrote in place of `path`, if it came after the recording that has that name.
/// For `NAME.old`, it is the job before.
pub fn ranks_in_place_of(path: &Path) -> Option<Vec<PathBuf>> {
    let is_old = path.extension().is_some_and(|extension| extension == "old");
    let pattern = Pattern(if is_old { path.with_extension("") } else { path.into() }).with("%r");
    let (mut job, mut earlier) = latest_job(members(&pattern));
    if is_old {
        // Where the job before had more ranks, their files were not replaced.
        earlier.extend(members(&Pattern(pattern.0.with_added_extension("old"))));
        (job, _) = latest_job(earlier);
    }
    let started = job.iter().map(|member| member.started).max()?;
    if path.exists() && header_of(path).is_none_or(|header| header.started_unix_ns > started || header.import.is_some())
    {
        return None;
    }
    Some(job.into_iter().map(|member| member.path).collect())
}

fn members(pattern: &Pattern) -> Vec<Member> {
    let member = |path: PathBuf| {
        let header = header_of(&path)?;
        Some(Member {
            origin: header.origin.filter(|origin| origin.rank.is_some())?,
            started: header.started_unix_ns,
            path,
        })
    };
    pattern.files(b"r", &Values { pid: 0, header: &Header::default() }).into_iter().filter_map(member).collect()
}

/// Its members by rank, and the rest.
fn latest_job(mut members: Vec<Member>) -> (Vec<Member>, Vec<Member>) {
    members.sort_by_key(|member| Reverse(member.started));
    let Some((latest, last_start)) = members.first().map(|member| (member.origin.clone(), member.started)) else {
        return Default::default();
    };
    let (mut launchers, mut ranks) = (HashMap::new(), HashSet::new());
    let (mut job, rest): (Vec<_>, _) = members.into_iter().partition(|Member { origin, started, .. }| {
        let is_of_launch = |launcher| launcher == origin.launcher && last_start - started < LONGEST_LAUNCH_NS;
        (origin.ranks, &origin.job) == (latest.ranks, &latest.job)
            && (!origin.job.is_empty()
                || is_of_launch(*launchers.entry(origin.host.clone()).or_insert(origin.launcher)))
            && ranks.insert(origin.rank)
    });
    job.sort_by_key(|member| member.origin.rank);
    (job, rest)
}

/// Whether `run --rotate` has written files in place of `path`.
pub fn is_rotated(path: &Path) -> bool {
    !Pattern(path.into()).with("%t").files(b"t", &Values { pid: 0, header: &Header::default() }).is_empty()
}

/// The files of a rotation, the oldest first.
pub struct Rotated {
    files: VecDeque<PathBuf>,
    most: usize,
}

impl Rotated {
    /// Takes over what earlier rotations wrote under this pattern on this host, so that restarts don't fill the disk.
    pub fn find(pattern: &Pattern, values: &Values<'_>, most: usize) -> Self {
        let host = |header: &Header| header.origin.as_ref().map(|origin| (origin.host.clone(), origin.rank));
        let is_same = |header: &Header| header.is_rotated && host(header) == host(values.header);
        let dated = |path: PathBuf| Some((header_of(&path).filter(is_same)?.started_unix_ns, path));
        let mut files: Vec<_> = pattern.files(b"pt", values).into_iter().filter_map(dated).collect();
        files.sort();
        Self { files: files.into_iter().map(|(_, path)| path).collect(), most }
    }

    /// For a file that is being written, or is about to be.
    pub fn add(&mut self, path: PathBuf) {
        self.files.push_back(path);
    }

    /// For one more.
    pub fn make_room(&mut self) {
        self.keep(self.most - 1);
    }

    pub fn delete_surplus(&mut self) {
        self.keep(self.most);
    }

    fn keep(&mut self, newest: usize) {
        for old in self.files.drain(..self.files.len().saturating_sub(newest)) {
            // A locked one is another recording's, which still runs.
            if File::open(&old).is_ok_and(|file| !matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock))) {
                let _ = fs::remove_file(old);
            }
        }
    }
}
