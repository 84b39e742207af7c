//! `pmcprof list`.

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use serde_json::json;

use super::events::EventDir;
use super::{output, say};
use crate::counter::Place;
use crate::event::ListedEvent;
use crate::event::catalogue::{self, TRACEPOINTS};
use crate::event::sysfs::Sysfs;
use crate::report::text::printable;
use crate::sets::SETS;
use crate::stat::Missing;

/// Search the events that can be counted, and see which of them open here
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof list cache             Events with `cache` in their name or description
  pmcprof list r00c0             The names of a raw code
  pmcprof list --pmu skl l1d     Those of another CPU")]
pub struct Args {
    /// Part of a name or description, with * for anything; or a raw code
    pattern: Option<String>,
    /// List this PMU, which need not be present
    #[arg(long, value_name = "NAME")]
    pmu: Option<String>,
    #[command(flatten)]
    event_dir: EventDir,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub const AVAILABLE: &str = "available";

fn status(listed: &ListedEvent) -> &'static str {
    let spellings = [listed.name.clone()]
        .into_iter()
        .chain(listed.unit_masks.iter().map(|mask| format!("{}.{}", listed.name, mask.name)));
    let event = spellings.rev().take(3).find_map(|spelling| spelling.parse().ok());
    event.map_or("not-supported", |event| {
        Missing::try_open(&event, Place::for_trying(&event)).map_or_else(|missing| missing.status(), |()| AVAILABLE)
    })
}

pub fn run(args: &Args) -> Result<()> {
    args.event_dir.apply()?;
    let sysfs = Sysfs::default();
    let mut events = match (&args.pmu, &args.pattern) {
        (Some(pmu), _) if pmu.eq_ignore_ascii_case(TRACEPOINTS) => catalogue::tracepoints(&sysfs),
        (Some(pmu), _) => catalogue::of_pmu(&sysfs, pmu).map_err(|message| anyhow!(message))?,
        (None, Some(_)) => crate::event::list_events(),
        (None, None) => catalogue::local(&sysfs),
    };
    if let Some(pattern) = &args.pattern {
        events = catalogue::search(events, pattern);
        if events.is_empty() {
            say(format_args!(
                "no event matches '{pattern}'; try a shorter pattern, or another CPU's events with --pmu"
            ));
        }
    }
    if let Some(lack) = catalogue::check_own_names().err().filter(|_| args.pmu.is_none()) {
        say(format_args!("the CPU's own events are missing from this list: {lack}"));
    }
    // Closing a tracepoint takes tens of milliseconds, and one permission covers them all.
    let mut tracepoints = None;
    let statuses: Vec<_> = events
        .iter()
        .map(|event| {
            if event.source == TRACEPOINTS { *tracepoints.get_or_insert_with(|| status(event)) } else { status(event) }
        })
        .collect();
    let rows: Vec<_> = events.iter().zip(statuses).collect();
    output::deliver(None, |out| match args {
        Args { json: true, .. } => write_json(&rows, out),
        Args { pattern: None, pmu: None, .. } => write_sets(out).and_then(|()| write_text(&rows, out)),
        _ => write_text(&rows, out),
    })
}

fn write_sets(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "sets, for -e:")?;
    SETS.iter().try_for_each(|set| {
        let status = if set.check().is_ok() { AVAILABLE } else { "not supported" };
        writeln!(out, "  {:38} {status:14} {}", set.name, set.description)
    })
}

fn write_text(rows: &[(&ListedEvent, &str)], out: &mut dyn Write) -> io::Result<()> {
    for section in rows.chunk_by(|a, b| a.0.source == b.0.source) {
        writeln!(out, "{}:", printable(&section[0].0.source))?;
        for (event, status) in section {
            let line = format!("  {:38} {:14} {}", event.name, status.replace('-', " "), event.description);
            writeln!(out, "{}", printable(line.trim_end()))?;
            for mask in &event.unit_masks {
                writeln!(out, "    .{:35} {:<#14x} {}", mask.name, mask.code, printable(&mask.description))?;
            }
        }
    }
    Ok(())
}

fn write_json(rows: &[(&ListedEvent, &str)], out: &mut dyn Write) -> io::Result<()> {
    let entry = |(event, status): &(&ListedEvent, &str)| {
        let masks = event
            .unit_masks
            .iter()
            .map(|mask| json!({"name": mask.name, "code": mask.code, "description": mask.description}));
        let attributes =
            event.attributes.iter().map(|(name, description)| json!({"name": name, "description": description}));
        json!({
            "name": event.name,
            "source": event.source,
            "description": event.description,
            "status": status,
            "unit_masks": masks.collect::<Vec<_>>(),
            "attributes": attributes.collect::<Vec<_>>(),
        })
    };
    writeln!(out, "{:#}", json!({"schema": 1, "events": rows.iter().map(entry).collect::<Vec<_>>()}))
}
