//! `pmcprof doctor`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use serde_json::json;

use super::events::EventDir;
use super::{output, self_test};
use crate::counter::health::Health;
use crate::counter::{Place, Subject, diagnosis};
use crate::event::sysfs::Sysfs;
use crate::event::{Event, catalogue};
use crate::host;
use crate::sampler::target::{self, Signals, Watch};
use crate::sampler::{self, Plan, Via};
use crate::stat::Missing;
use crate::symbolize::KernelSymbols;

/// Find out, by trying, what works on this machine and what would mend the rest
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof doctor                What works for this user?
  pmcprof doctor --json         The same, for a script
  pmcprof doctor --self-test    Do the hardware counters give right answers?")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Check the hardware counters on small workloads with known answers, and exit with 1 if one fails
    #[arg(long)]
    self_test: bool,
    /// Be the program that the self-test samples
    #[arg(long, hide = true, value_name = "STEPS")]
    workload: Option<u64>,
    #[command(flatten)]
    event_dir: EventDir,
}

/// What blocks it, and the remedy.
type Outcome = Result<(), String>;

struct Check {
    area: &'static str,
    name: &'static str,
    outcome: Outcome,
}

fn counts_at(spelling: &str, place: Place) -> Outcome {
    let event = spelling.parse::<Event>().map_err(|error| error.to_string())?;
    Missing::try_open(&event, place).map_err(|missing| missing.reason)
}

fn counts(spelling: &str) -> Outcome {
    counts_at(spelling, Place::THIS_THREAD)
}

fn unless(faults: &[Health]) -> Outcome {
    Health::get().fault().filter(|_| faults.contains(&Health::get())).map_or(Ok(()), |fault| Err(fault.into()))
}

/// How much stack a ring's sample holds.
fn ring_stack_bytes() -> Result<usize, String> {
    diagnosis::total_denial().map_or(Ok(()), Err)?;
    let plan = Plan::new(&[], None, Via::Mmap, &Watch::default());
    let (_, rings) =
        plan.and_then(|plan| plan.open_rings(Some(std::process::id()), false)).map_err(|error| error.to_string())?;
    Ok(rings.map_or(0, |rings| rings.stack_bytes()))
}

fn checks() -> Vec<Check> {
    let (tracing, stack_bytes, sysfs) = (sampler::try_tracing(), ring_stack_bytes(), Sysfs::default());
    let tracepoint = catalogue::tracepoints(&sysfs).into_iter().find(|event| event.name.starts_with("sched:"));
    let whole_cpu = || {
        let cpu = host::online_cpus().ok().and_then(|cpus| cpus.first().copied());
        counts_at("cpu-clock:u", Place { subject: Subject::Everything, cpu })
    };
    let parent = nix::unistd::getppid().as_raw().unsigned_abs();
    let require = |holds: bool, remedy: &str| if holds { Ok(()) } else { Err(remedy.to_owned()) };
    let is_unconfined = host::sysctl("yama/ptrace_scope")
        .is_none_or(|scope| scope == 0 || scope < 3 && nix::unistd::geteuid().is_root());
    let checks = [
        ("events", "software events", counts("cpu-clock:u")),
        (
            "events",
            "hardware events",
            counts("cycles:u").and_then(|()| unless(&[Health::NeverCounts, Health::Occupied])),
        ),
        (
            "events",
            "sampling hardware events",
            counts("cycles:u").and_then(|()| unless(&[Health::NeverCounts, Health::NeverInterrupts])),
        ),
        ("events", "events in the kernel", counts("cpu-clock:k")),
        ("events", "breakpoints", counts(&format!("mem:{:#x}:w:u", std::ptr::from_ref(&parent) as usize))),
        (
            "events",
            "tracepoints",
            tracepoint
                .ok_or("tracefs isn't mounted and readable at /sys/kernel/tracing".into())
                .and_then(|event| counts(&event.name)),
        ),
        ("events", "the CPU's own names", catalogue::check_own_names()),
        ("ways", "rings (--via mmap)", stack_bytes.clone().map(drop)),
        (
            "ways",
            "64 KiB stacks in rings",
            stack_bytes.and_then(|bytes| {
                require(bytes > 60 << 10, "little memory can be locked; raise `ulimit -l` to 1024 for each CPU")
            }),
        ),
        ("ways", "signals and deep stacks", tracing.clone().and_then(|()| counts("cpu-clock:u"))),
        ("ways", "timer and --wall", tracing.clone()),
        (
            "targets",
            "a launched program",
            counts("cpu-clock:u")
                .or_else(|denial| tracing.clone().map_err(|refusal| format!("{denial}; and {refusal}"))),
        ),
        ("targets", "own processes (-p, -t)", counts("cpu-clock:u")),
        (
            "targets",
            "tracing those (-p --wall)",
            tracing.and_then(|()| {
                require(
                    is_unconfined,
                    "kernel.yama.ptrace_scope allows only descendants; set it to 0, or add CAP_SYS_PTRACE",
                )
            }),
        ),
        ("targets", "CPUs and cgroups (-a, -C)", whole_cpu()),
        ("names", "kernel functions", require(!KernelSymbols::covering(0).is_hidden(), diagnosis::HIDDEN_KERNEL_NAMES)),
    ];
    checks.map(|(area, name, outcome)| Check { area, name, outcome }).into()
}

pub fn run(args: &Args) -> Result<u8> {
    if let Some(steps) = args.workload {
        crate::self_test::split(steps);
        return Ok(0);
    }
    args.event_dir.apply()?;
    let mut signals = Signals::catch().context("cannot catch signals")?;
    // As `run` does, since rings are charged to the soft limits.
    target::raise_own_limits();
    if args.self_test {
        return self_test::run(&mut signals, args.json);
    }
    let checks = checks();
    output::deliver(None, |out| if args.json { write_json(&checks, out) } else { write_text(&checks, out) }).map(|()| 0)
}

const SETTINGS: [&str; 4] = ["perf_event_paranoid", "kptr_restrict", "yama/ptrace_scope", "perf_event_max_sample_rate"];

fn write_text(checks: &[Check], out: &mut dyn Write) -> io::Result<()> {
    for area in checks.chunk_by(|a, b| a.area == b.area) {
        writeln!(out, "{}:", area[0].area)?;
        for Check { name, outcome, .. } in area {
            match outcome {
                Ok(()) => writeln!(out, "  yes  {name}")?,
                Err(reason) => writeln!(out, "  NO   {name}: {reason}")?,
            }
        }
    }
    writeln!(out, "settings:")?;
    for (name, value) in SETTINGS.into_iter().filter_map(|name| Some((name, host::sysctl(name)?))) {
        writeln!(out, "  kernel.{} = {value}", name.replace('/', "."))?;
    }
    if checks.iter().any(|check| check.area == "targets" && check.outcome.is_err()) {
        writeln!(out, "\nTo let a trusted group do more, give it a copy of pmcprof with CAP_PERFMON.")?;
        writeln!(out, "That needs kernel.perf_event_paranoid at 2 or lower.")?;
    }
    Ok(())
}

fn write_json(checks: &[Check], out: &mut dyn Write) -> io::Result<()> {
    let check = |check: &Check| json!({"area": check.area, "name": check.name, "works": check.outcome.is_ok(), "reason": check.outcome.as_ref().err()});
    let settings: serde_json::Map<_, _> =
        SETTINGS.into_iter().map(|name| (name.replace('/', "."), json!(host::sysctl(name)))).collect();
    writeln!(
        out,
        "{:#}",
        json!({"schema": 1, "checks": checks.iter().map(check).collect::<Vec<_>>(), "settings": settings})
    )
}
