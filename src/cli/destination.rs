//! Where the profiles of `pmcprof run` go: to a file, to a series of them, and to a server.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::output::{self, PendingFile};
use super::{mention, say, units};
use crate::event;
use crate::fleet::pattern::{Pattern, Values};
use crate::fleet::push::{self, Account, News, Pusher, Server, Upload};
use crate::fleet::series::Rotated;
use crate::profile::{Chunk, Header, Profile, last_parts};
use crate::record::{FileSink, Sink};
use crate::report::analysis::limits;
use crate::report::analysis::view::{Options, View};
use crate::report::format::pprof;
use crate::report::text::counted;

const SHORTEST_ROTATION: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(next_help_heading = "Recording for days")]
pub struct FleetArgs {
    /// Close the profile this often, such as 10s, and begin another; each file has its start time in its name
    #[arg(long, value_name = "T", value_parser = rotation, conflicts_with = "repeat")]
    pub rotate: Option<Duration>,
    /// How many of those files to keep
    #[arg(long, value_name = "N", default_value = "100", value_parser = event::parse_count, requires = "rotate")]
    keep: u64,
    /// Also send each profile to this Pyroscope server; PMCPROF_PUSH_USER and _PASSWORD, or _TOKEN, log in
    #[arg(long, value_name = "URL")]
    push: Option<String>,
    /// A label for what is sent, such as service_name=api; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = push::parse_label, requires = "push")]
    label: Vec<(String, String)>,
}

fn rotation(text: &str) -> Result<Duration, String> {
    Some(units::positive_duration(text)?).filter(|&time| time >= SHORTEST_ROTATION).ok_or("the least is 100ms".into())
}

impl FleetArgs {
    pub fn server(&self) -> Result<Option<Server>> {
        let server = self.push.as_deref().map(|address| Server::new(address, &self.label)).transpose()?;
        if let Some(server) = server.as_ref().filter(|server| server.is_exposed) {
            say(format_args!("warning: the credentials go to {} unencrypted; use https://", server.shown));
        }
        Ok(server)
    }

    pub fn files_kept(&self) -> Option<usize> {
        self.rotate.map(|_| self.keep as usize)
    }
}

/// The sink of a recording. Each header after the first begins another file.
pub struct Destination {
    pattern: Pattern,
    pid: u32,
    file: FileSink<File>,
    /// That of the present file, if it isn't the first.
    later_path: Option<PathBuf>,
    profiles: u64,
    rotated: Option<Rotated>,
    pusher: Option<Pusher>,
    /// What the server calls the target, unless a label says.
    program: String,
    has_failed: bool,
    unwritten: Account,
}

pub struct Delivered {
    /// The last one.
    pub profile: Profile,
    /// Why its file stops short of it, if it does.
    pub error: Option<io::Error>,
    pub later_path: Option<PathBuf>,
    /// How many were written whole.
    pub profiles: u64,
}

impl Destination {
    pub fn new(
        file: FileSink<File>,
        pattern: &Pattern,
        values: &Values<'_>,
        files_kept: Option<usize>,
        server: Option<Server>,
    ) -> Result<Self> {
        let mut rotated = files_kept.map(|most| Rotated::find(pattern, values, most));
        rotated.iter_mut().for_each(|rotated| rotated.add(pattern.expand(values)));
        let is_launched = values.header.command.first().filter(|word| !word.starts_with('-'));
        let running = || {
            crate::host::name(values.pid)
                .filter(|_| !values.header.covers_whole_cpus)
                .map(|name| name.to_string_lossy().into_owned())
        };
        let program = is_launched.map(|path| last_parts(path, 1).into()).or_else(running).unwrap_or("system".into());
        let pusher = server.map(|server| Pusher::start(server, tell)).transpose()?;
        Ok(Self {
            pattern: pattern.clone(),
            pid: values.pid,
            file,
            later_path: None,
            profiles: 0,
            rotated,
            pusher,
            program,
            has_failed: false,
            unwritten: Account::default(),
        })
    }

    fn rotate(&mut self, header: &Header) {
        let path = self.pattern.expand(&Values { pid: self.pid, header });
        let (mut profile, error) = self.close_file();
        // The oldest goes first, since the disk may be full.
        self.rotated.iter_mut().for_each(Rotated::make_room);
        let open = || {
            let pending = PendingFile::create(&path, output::PRIVATE)?;
            let file = FileSink::new(pending.file.try_clone()?, false)?;
            Ok((file, pending.commit_keeping_old()?.announced(&path)))
        };
        let (file, path) = open().unwrap_or_else(|error| (FileSink::failed(error), path.clone()));
        self.rotated.iter_mut().for_each(|rotated| rotated.add(path.clone()));
        self.later_path = Some(path);
        self.file = file;
        if let Some(error) = error.as_ref().filter(|_| !self.has_failed) {
            say(format_args!("a profile couldn't be written: {}; recording goes on", output::reason(error)));
        }
        self.has_failed = error.is_some();
        self.push(&mut profile);
    }

    fn close_file(&mut self) -> (Profile, Option<io::Error>) {
        let is_deleted = self
            .file
            .output()
            .and_then(|file| file.metadata().ok())
            .is_some_and(|file| file.is_file() && file.nlink() == 0);
        let (profile, error) =
            std::mem::replace(&mut self.file, FileSink::failed(io::ErrorKind::NotConnected.into())).finish();
        let error = error.or(is_deleted.then(|| io::Error::other("it was deleted during the recording")));
        if error.is_some() {
            self.unwritten.drop_stretch(&seconds(&profile));
        }
        (profile, error)
    }

    fn push(&self, profile: &mut Profile) {
        let Some(pusher) = &self.pusher else { return };
        profile.refine_waits();
        let view = limits::check_tree(profile, None)
            .and(limits::check_stacks(profile))
            .map(|()| View::new(profile, Options::default()));
        let (series, seconds) = (pusher.server().series(&self.program, &profile.header), seconds(profile));
        match view.ok().and_then(|view| pprof::pieces(&view).ok()) {
            Some(pieces) => pieces
                .into_iter()
                .for_each(|body| pusher.push(Upload { series: series.clone(), seconds: seconds.clone(), body })),
            None => say("a profile was too large to push, and was dropped; rotate more often"),
        }
    }

    pub fn finish(mut self) -> Delivered {
        self.rotated.iter_mut().for_each(Rotated::delete_surplus);
        let (mut profile, error) = self.close_file();
        self.push(&mut profile);
        if self.profiles > 1 && self.unwritten.dropped > 0 {
            say(format_args!("not every profile could be written whole; {}", dropped(&self.unwritten)));
        }
        if let Some(pusher) = self.pusher {
            let (shown, account) = (pusher.server().shown.clone(), pusher.finish());
            let pushed = format!("pushed {} to {shown}", counted(account.sent, "profile"));
            match account.dropped {
                0 => mention(pushed),
                _ => say(format_args!(
                    "{pushed}, and {}: {}",
                    dropped(&account),
                    account.last_failure.as_deref().unwrap_or("it didn't answer in time")
                )),
            }
        }
        Delivered { profile, error, later_path: self.later_path, profiles: self.profiles - self.unwritten.dropped }
    }
}

impl Sink for Destination {
    const MAY_START_OVER: bool = false;

    fn take(&mut self, chunk: Chunk) -> io::Result<()> {
        if let Some(header) = &chunk.header {
            self.profiles += 1;
            if self.profiles > 1 {
                self.rotate(header);
            }
        }
        self.file.take(chunk)
    }
}

/// Since 1970.
fn seconds(profile: &Profile) -> Range<u64> {
    let start = profile.header.started_unix_ns;
    start / 1_000_000_000..(start + profile.end.as_ref().map_or(0, |end| end.elapsed_ns)).div_ceil(1_000_000_000)
}

/// `dropped 3 from 2026-01-01T10:00:00Z to 2026-01-01T10:00:30Z`.
fn dropped(account: &Account) -> String {
    let time = |seconds| humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
    let gap = account.gap.as_ref().map(|gap| format!(" from {} to {}", time(gap.start), time(gap.end)));
    format!("dropped {}{}", account.dropped, gap.unwrap_or_default())
}

fn tell(Server { shown, .. }: &Server, news: News<'_>) {
    match news {
        News::Unreachable(reason) => {
            say(format_args!("cannot push to {shown}: {reason}; recording goes on, and it is tried again"))
        }
        News::Refused(reason) => say(format_args!("profiles for {shown} are being dropped: {reason}")),
        News::QueueIsFull => {
            say(format_args!("the queue for {shown} is full, so the oldest profiles are being dropped"))
        }
        News::Recovered(outage) => say(format_args!("pushing to {shown} works again; {}", dropped(outage))),
    }
}
