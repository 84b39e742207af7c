//! The flags that say whom to watch, shared by `run`, `stat` and `top`.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};

use super::{mention, processes, units};
use crate::event::Event;
use crate::host;
use crate::profile;
use crate::sampler::target::{Scope, Watch};

#[derive(clap::Args)]
#[command(next_help_heading = "Whom to watch")]
pub struct TargetArgs {
    /// Running processes, by id or by name, with all their threads and descendants
    #[arg(short, long = "pid", value_name = "PID|NAME,...", value_delimiter = ',')]
    pids: Vec<String>,
    /// Leave out the descendants that those processes have already
    #[arg(long, requires = "pids")]
    no_existing_children: bool,
    /// Single running threads
    #[arg(short, long = "tid", value_name = "TID,...", value_delimiter = ',')]
    tids: Vec<u32>,
    /// Everything on every CPU
    #[arg(short, long, conflicts_with_all = ["pids", "tids"])]
    all_cpus: bool,
    /// Everything on these CPUs, such as 0-3,8; or only these, for -p, -t and --cgroup
    #[arg(short = 'C', long = "cpu", value_name = "CPUS")]
    cpus: Option<String>,
    /// The tasks of a cgroup, by its directory or its path below /sys/fs/cgroup; may be repeated
    #[arg(long = "cgroup", value_name = "PATH", conflicts_with_all = ["pids", "tids"])]
    cgroups: Vec<PathBuf>,
    /// The program and its arguments. With any flag above, it only sets the duration
    #[arg(value_name = "PROG", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl TargetArgs {
    /// Says which processes a name stood for, and which came with them.
    pub fn resolve(&self, groups: &[Vec<Event>]) -> Result<Watch> {
        let (watch, messages) = self.resolve_silently(groups)?;
        messages.into_iter().for_each(mention);
        Ok(watch)
    }

    pub fn resolve_silently(&self, groups: &[Vec<Event>]) -> Result<(Watch, Vec<String>)> {
        let mut messages = Vec::new();
        let cpus = self.cpus.as_deref().map(|list| units::cpu_list("-C", list)).transpose()?;
        let online = host::online_cpus()?;
        let mut named = groups.iter().flatten().filter_map(|event| event.modifiers.cpus.as_ref()).peekable();
        let events_name_cpus = named.peek().is_some();
        if let Some(absent) = named.chain(&cpus).flatten().find(|cpu| !online.contains(cpu)) {
            bail!("CPU {absent} is not online; /sys/devices/system/cpu/online lists those that are");
        }
        let scope = if !self.pids.is_empty() || !self.tids.is_empty() {
            let mut processes = processes::named(&self.pids, &mut messages)?;
            let named = processes.len();
            if !self.no_existing_children {
                processes.extend(processes::descendants(&processes, &mut messages));
            }
            let mut threads = self.tids.clone();
            threads.iter().try_for_each(|&tid| processes::of_task(tid).map(drop))?;
            threads.retain(|&tid| host::process_of(tid).is_none_or(|pid| !processes.contains(&pid)));
            threads.sort_unstable();
            threads.dedup();
            Scope::Tasks { processes, threads, named }
        } else if !self.cgroups.is_empty() {
            Scope::Cgroups(self.cgroups.iter().map(|path| open_cgroup(path)).collect::<Result<_>>()?)
        } else if self.all_cpus || cpus.is_some() || self.command.is_empty() && events_name_cpus {
            Scope::Everything
        } else if self.command.is_empty() {
            bail!("there is nothing to watch; name a program, or use -p PID or -a");
        } else {
            Scope::Launched
        };
        Ok((Watch { scope, cpus }, messages))
    }

    pub fn cgroup_names(&self) -> impl Iterator<Item = String> {
        self.cgroups.iter().map(|path| path.display().to_string())
    }

    /// The program's words or, where something else is watched, the flags that say what.
    pub fn words(&self, watch: &Watch) -> Vec<String> {
        if watch.scope.is_launched() {
            return self.command.iter().map(|word| profile::text(word.as_encoded_bytes()).into()).collect();
        }
        let listed = |ids: &[String]| (!ids.is_empty()).then(|| ids.join(","));
        let tids: Vec<_> = self.tids.iter().map(u32::to_string).collect();
        let flags = [("-p", listed(&self.pids)), ("-t", listed(&tids)), ("-C", self.cpus.clone())].into_iter();
        let flags = flags.chain(self.cgroup_names().map(|name| ("--cgroup", Some(name))));
        let words: Vec<_> = flags.filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten().collect();
        if words.is_empty() { vec!["-a".into()] } else { words }
    }
}

fn open_cgroup(path: &Path) -> Result<Arc<File>> {
    host::open_cgroup(path)
        .map(Arc::new)
        .ok_or_else(|| anyhow!("{} is not a cgroup; /proc/PID/cgroup gives a process's", path.display()))
}
