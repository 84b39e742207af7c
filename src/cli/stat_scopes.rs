//! Where `stat` puts its counters, and under which names it adds them up.

use anyhow::{Result, bail};

use super::target::TargetArgs;
use crate::counter::{Error, Place, Start, Subject, group};
use crate::event::Event;
use crate::host;
use crate::sampler::target::{Scope, Watch};
use crate::stat::{Meter, RegionMeter, Subtotal};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Split {
    Process,
    Thread,
    Cpu,
    Region,
}

pub fn check(watch: &Watch, groups: &[Vec<Event>], by: Option<Split>) -> Result<()> {
    let names_cpus = watch.cpus.is_some()
        || by == Some(Split::Cpu)
        || groups.iter().flatten().any(|event| event.modifiers.cpus.is_some());
    match watch.scope {
        Scope::Launched | Scope::Tasks { .. } if names_cpus => {
            bail!("stat counts a task wherever it runs; to count by CPU, use -a or -C without -p and -t")
        }
        Scope::Tasks { .. } => Ok(()),
        Scope::Everything | Scope::Cgroups(_) if by == Some(Split::Region) => {
            bail!("regions belong to a program, not to CPUs or cgroups; name a program, or use -p")
        }
        _ if matches!(by, Some(Split::Process | Split::Thread)) => {
            bail!("stat tells processes and threads apart only for -p and -t; `pmcprof run --by` does for any target")
        }
        _ => Ok(()),
    }
}

pub fn open_regions(watch: &Watch, groups: &[Vec<Event>]) -> Result<RegionMeter> {
    let only = match &watch.scope {
        Scope::Tasks { processes, threads, .. } if processes.is_empty() => threads.clone(),
        _ => Vec::new(),
    };
    RegionMeter::start(groups, watch.scope.running_processes().as_deref(), only)
}

pub fn open(
    watch: &Watch,
    whom: &TargetArgs,
    launched: Option<u32>,
    groups: &[Vec<Event>],
    by: Option<Split>,
) -> Result<Meter, Error> {
    let start = if watch.scope.is_launched() { Start::AtExec } else { Start::Running };
    let open = |subtotals: &mut dyn Iterator<Item = Subtotal>| {
        let mut meter = Meter::default();
        for subtotal in subtotals {
            meter.add(groups, &subtotal, start)?;
        }
        Ok(meter)
    };
    let of_task = |tid: u32, inherit| {
        let named = |id: u32| format!("{} ({id})", host::Status::of(id).field("Name").unwrap_or_default());
        let scope = match by {
            Some(Split::Thread) => named(tid),
            Some(Split::Process) => named(host::process_of(tid).unwrap_or(tid)),
            _ => "all".into(),
        };
        Subtotal { scope, places: vec![Place::task(tid)], inherit }
    };
    let cpus = watch.cpus.clone().map_or_else(host::online_cpus, Ok)?;
    let of_cpus = |(name, subject): (String, Subject)| {
        cpus.iter().map(move |&cpu| {
            let scope = match by {
                Some(_) if name == "all" => format!("cpu{cpu}"),
                Some(_) => format!("{name} cpu{cpu}"),
                None => name.clone(),
            };
            Subtotal { scope, places: vec![Place { subject: subject.clone(), cpu: Some(cpu) }], inherit: false }
        })
    };
    match &watch.scope {
        Scope::Launched => open(&mut launched.into_iter().map(|pid| of_task(pid, true))),
        Scope::Everything => open(&mut of_cpus(("all".into(), Subject::Everything))),
        Scope::Cgroups(directories) => {
            open(&mut whom.cgroup_names().zip(directories.iter().cloned().map(Subject::Cgroup)).flat_map(of_cpus))
        }
        Scope::Tasks { processes, threads, named } => {
            let mut meter = open(&mut threads.iter().map(|&tid| of_task(tid, false)))?;
            for (index, &pid) in processes.iter().enumerate() {
                match group::on_all_threads(pid, |threads| open(&mut threads.iter().map(|&tid| of_task(tid, true)))) {
                    // A descendant may have ended since it was listed.
                    Err(Error::NoSuchTarget(_)) if index >= *named => {}
                    opened => meter.append(opened?),
                }
            }
            Ok(meter)
        }
    }
}
