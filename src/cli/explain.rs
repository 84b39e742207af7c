//! `pmcprof explain`.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;

use super::events::EventDir;
use super::list::AVAILABLE;
use super::output;
use crate::counter::Place;
use crate::event::fields::{self, Field};
use crate::event::{Encoding, Event, Levels, Origin, TYPE_BREAKPOINT, pfm};
use crate::report::text::printable;
use crate::stat::Missing;

/// Show an event's encoding field by field, and what goes to the kernel
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmcprof explain L1-dcache-load-misses
  pmcprof explain --pmu core 'inst_retired:any_p::i=1:c=1:u=1:k=1'")]
pub struct Args {
    /// The event
    event: String,
    /// Look the name up for this PMU, which need not be present
    #[arg(long, value_name = "NAME")]
    pmu: Option<String>,
    #[command(flatten)]
    event_dir: EventDir,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Explanation {
    event: Event,
    fields: Vec<Field>,
    outcome: Result<(), Missing>,
}

pub fn run(args: &Args) -> Result<()> {
    args.event_dir.apply()?;
    let event = args.pmu.as_ref().map_or_else(|| args.event.parse(), |pmu| Event::on_pmu(&args.event, pmu))?;
    let outcome = Missing::try_open(&event, Place::for_trying(&event));
    let explanation = Explanation { fields: fields::of(&event, &Default::default()), outcome, event };
    output::deliver(None, |out| if args.json { explanation.write_json(out) } else { explanation.write_text(out) })
}

impl Explanation {
    fn encoded(&self) -> Option<&pfm::Encoded> {
        if let Origin::Libpfm(encoded) = &self.event.origin { Some(encoded) } else { None }
    }

    /// The fields of `perf_event_attr`, by their names there.
    fn attr(&self, encoding: &Encoding) -> Vec<(&'static str, u64)> {
        let (modifiers, [config, config1, config2]) = (&self.event.modifiers, encoding.config);
        let levels = modifiers.levels.unwrap_or(Levels::ALL);
        let mut attr = vec![("type", encoding.kind.into()), ("config", config)];
        attr.extend(match encoding.kind {
            TYPE_BREAKPOINT => vec![("bp_type", encoding.breakpoint.into()), ("bp_addr", config1), ("bp_len", config2)],
            _ => vec![("config1", config1), ("config2", config2)],
        });
        attr.extend([
            ("exclude_user", (!levels.user).into()),
            ("exclude_kernel", (!levels.kernel).into()),
            ("exclude_hv", (!levels.hypervisor).into()),
            ("precise_ip", modifiers.precise.into()),
            ("pinned", modifiers.pinned.into()),
            ("exclusive", modifiers.exclusive.into()),
            ("sample_period", modifiers.period.unwrap_or(0)),
        ]);
        attr
    }

    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", printable(self.event.name()))?;
        if !self.event.description().is_empty() {
            writeln!(out, "  {}", printable(self.event.description()))?;
        }
        if let Some(encoded) = self.encoded() {
            writeln!(out, "  {} on {}\n", encoded.full_name, encoded.pmu.description)?;
            let registers: Vec<_> = encoded.registers.iter().map(|register| format!("{register:#x}")).collect();
            writeln!(out, "Register value {}", registers.join(", "))?;
        } else if !self.fields.is_empty() {
            writeln!(out, "\nFields")?;
        }
        for Field { name, bits, value, meaning } in &self.fields {
            let bits = if bits.is_empty() { String::new() } else { format!("bits {bits}") };
            writeln!(
                out,
                "{}",
                format!("  {name:15} {:12} {bits:16} {}", number(*value), meaning.unwrap_or_default()).trim_end()
            )?;
        }
        for encoding in &self.event.encodings {
            let cpus = encoding.pmu.as_ref().map_or(String::new(), |pmu| format!(", on CPUs {:?}", pmu.cpus));
            writeln!(out, "\nTo the kernel{cpus}")?;
            for (name, value) in self.attr(encoding) {
                writeln!(
                    out,
                    "  {name:15} {}",
                    if name == "type" || name == "sample_period" { value.to_string() } else { number(value) }
                )?;
            }
        }
        match &self.outcome {
            Ok(()) => writeln!(out, "\nIt opens here."),
            Err(missing) => writeln!(out, "\nHere it is {}: {}.", missing.status().replace('-', " "), missing.reason),
        }
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let hex = |value: &u64| format!("{value:#x}");
        let field = |field: &Field| json!({"name": field.name, "bits": field.bits, "value": field.value, "meaning": field.meaning});
        let attr = |encoding: &Encoding| {
            let mut attr: serde_json::Map<_, _> =
                self.attr(encoding).into_iter().map(|(name, value)| (name.into(), value.into())).collect();
            attr.insert("cpus".into(), json!(encoding.pmu.as_ref().map(|pmu| &pmu.cpus)));
            attr
        };
        let report = json!({
            "schema": 1,
            "event": self.event.name(),
            "description": self.event.description(),
            "pmu": self.encoded().map(|encoded| &encoded.pmu.name),
            "full_name": self.encoded().map(|encoded| &encoded.full_name),
            "registers": self.encoded().map_or(Vec::new(), |encoded| encoded.registers.iter().map(hex).collect()),
            "config": hex(&self.event.perf_config()),
            "fields": self.fields.iter().map(field).collect::<Vec<_>>(),
            "perf": self.event.encodings.iter().map(attr).collect::<Vec<_>>(),
            "cpus": self.event.modifiers.cpus,
            "status": self.outcome.as_ref().map_or_else(Missing::status, |()| AVAILABLE),
            "reason": self.outcome.as_ref().err().map(|missing| &missing.reason),
        });
        writeln!(out, "{report:#}")
    }
}

fn number(value: u64) -> String {
    if value < 10 { value.to_string() } else { format!("{value:#x}") }
}
