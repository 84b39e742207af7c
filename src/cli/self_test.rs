//! `pmcprof doctor --self-test`. Its output is meant to be pasted into a bug report.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;

use super::output;
use super::progress::Progress;
use crate::event::sysfs::Sysfs;
use crate::host::{self, CpuModel};
use crate::report::text::printable;
use crate::sampler::target::Signals;
use crate::self_test::{self, Trial, Verdict};

fn machine() -> Vec<(&'static str, String)> {
    let pmus = Sysfs::default().core_pmus();
    let pmu = |pmu: &crate::event::sysfs::Pmu| match pmu.capability("pmu_name") {
        Some(driver) => format!("{} ({driver})", pmu.name),
        None => pmu.name.clone(),
    };
    let cpu: Vec<_> = host::cpu_name().into_iter().chain(CpuModel::of(0).map(|model| model.to_string())).collect();
    let setting = |name| host::sysctl(name).map_or("unknown".into(), |value| value.to_string());
    let release = nix::sys::utsname::uname().map(|names| names.release().to_string_lossy().into_owned());
    let is_virtual = if host::is_virtual_machine() { ", in a virtual machine" } else { "" };
    vec![
        ("pmcprof", env!("CARGO_PKG_VERSION").into()),
        ("kernel", format!("{} on {}{is_virtual}", release.unwrap_or_default(), std::env::consts::ARCH)),
        ("cpu", cpu.join(", ")),
        ("pmu", if pmus.is_empty() { "none".into() } else { pmus.iter().map(pmu).collect::<Vec<_>>().join(", ") }),
        ("paranoid", setting("perf_event_paranoid")),
        ("watchdog", setting("nmi_watchdog")),
    ]
}

pub fn run(signals: &mut Signals, as_json: bool) -> Result<u8> {
    let progress = Progress::spinner(|| "testing".into());
    let trials = self_test::run(signals);
    drop(progress);
    output::deliver(None, |out| if as_json { write_json(&trials, out) } else { write_text(&trials, out) })?;
    Ok(trials.iter().any(|trial| trial.verdict == Verdict::Fail).into())
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::Fail => "FAIL",
        Verdict::Skip => "skip",
    }
}

fn write_text(trials: &[Trial], out: &mut dyn Write) -> io::Result<()> {
    machine().iter().try_for_each(|(key, value)| writeln!(out, "{key:9} {}", printable(value)))?;
    writeln!(out)?;
    trials
        .iter()
        .try_for_each(|trial| writeln!(out, "{}  {:16} {}", word(trial.verdict), trial.name, printable(&trial.detail)))
}

fn write_json(trials: &[Trial], out: &mut dyn Write) -> io::Result<()> {
    let trial = |trial: &Trial| json!({"name": trial.name, "result": word(trial.verdict).to_lowercase(), "detail": trial.detail});
    let trials: Vec<_> = trials.iter().map(trial).collect();
    writeln!(out, "{:#}", json!({"schema": 1, "machine": serde_json::Value::from_iter(machine()), "tests": trials}))
}
