//! Turns the entries of an event table into encodings.

use std::path::Path;

use serde_json::{Map, Value};

use super::mapfile::{self, Mapfile};
use super::{Absence, Core, Listed};
use crate::event::Encoding;
use crate::event::modifiers::parse_number;
use crate::event::sysfs::Format;
use crate::host::CpuModel;

type Entry = Map<String, Value>;

/// Where each of an entry's fields goes on x86, and libpfm4's name for those that a user may set.
const X86_FIELDS: [(&str, &str, &str); 9] = [
    ("EventCode", "config:0-7,32-35", ""),
    ("UMask", "config:8-15,40-47", ""),
    ("UMaskExt", "config:40-47", ""),
    ("EdgeDetect", "config:18", "e"),
    ("AnyThread", "config:21", "t"),
    ("Invert", "config:23", "i"),
    ("CounterMask", "config:24-31", "c"),
    ("Equal", "config:36", ""),
    ("MSRValue", "config1:0-63", ""),
];

/// Intel lists its first three fixed counters under codes that Linux doesn't take for them.
const FIXED_COUNTERS: [(&str, u64); 6] = [
    ("inst_retired.any", 0xc0),
    ("cpu_clk_unhalted.thread", 0x3c),
    ("cpu_clk_unhalted.core", 0x3c),
    ("cpu_clk_unhalted.thread_any", 0x20_003c),
    ("cpu_clk_unhalted.ref", 0x300),
    ("cpu_clk_unhalted.ref_tsc", 0x300),
];

/// The events of `core`, sorted by name. Metrics and the events of shared units are left out.
pub fn read_all(mapfile: &Mapfile, core: &Core) -> Result<Vec<Listed>, Absence> {
    let entries_in =
        |files: Vec<_>| files.iter().map(|file: &std::path::PathBuf| read(file)).collect::<Result<Vec<_>, _>>();
    let mut entries = entries_in(mapfile.files_of(core))?.concat();
    // Arm's tables refer by name to the events of the architecture, which are listed beside the mapfile.
    if entries.iter().any(|entry| entry.contains_key("ArchStdEvent")) {
        let standard = entries_in(mapfile::json_files(&mapfile.folder))?.concat();
        let standard: std::collections::HashMap<_, _> =
            standard.iter().filter_map(|entry| Some((text(entry, "EventName")?.to_lowercase(), entry))).collect();
        for entry in &mut entries {
            let base = text(entry, "ArchStdEvent").and_then(|name| standard.get(&name.to_lowercase()));
            for (key, value) in base.into_iter().flat_map(|base| base.iter()) {
                entry.entry(key).or_insert_with(|| value.clone());
            }
        }
    }
    let mut events: Vec<_> = entries.iter().filter_map(|entry| listed(entry, core)).collect();
    events.sort_by(|a, b| a.name.cmp(&b.name));
    events.dedup_by(|a, b| a.name == b.name);
    Ok(events)
}

fn read(file: &Path) -> Result<Vec<Entry>, Absence> {
    let unreadable = |error: serde_json::Error| Absence::Unreadable { file: file.into(), problem: error.to_string() };
    let mut content: Value = serde_json::from_str(&mapfile::read(file)?).map_err(unreadable)?;
    let Value::Array(entries) = content.get_mut("Events").map(Value::take).unwrap_or(content) else {
        return Ok(Vec::new());
    };
    Ok(entries
        .into_iter()
        .filter_map(|entry| if let Value::Object(entry) = entry { Some(entry) } else { None })
        .collect())
}

fn text<'a>(entry: &'a Entry, key: &str) -> Option<&'a str> {
    entry.get(key)?.as_str()
}

/// 0 if the field is missing, and `None` if it is no number. Of several codes the kernel takes the first, and picks
/// among them itself.
fn number(entry: &Entry, key: &str) -> Option<u64> {
    match entry.get(key) {
        None => Some(0),
        Some(Value::String(text)) => parse_number(text.split(',').next()?),
        Some(other) => other.as_u64(),
    }
}

/// `None` also for an entry that can't be encoded in full, since a part of it would count something else.
fn listed(entry: &Entry, core: &Core) -> Option<Listed> {
    let name = text(entry, "EventName")?.to_lowercase();
    // A hybrid CPU without its small cores has just one PMU.
    if text(entry, "Unit").is_some_and(|unit| unit != core.pmu && (unit, &*core.pmu) != ("cpu_core", "cpu")) {
        return None;
    }
    let mut encoding = core.encoding.clone();
    match (&core.model, FIXED_COUNTERS.iter().find(|(fixed, _)| *fixed == name)) {
        (CpuModel::X86 { .. }, Some(&(_, config))) if number(entry, "EventCode") == Some(0) => {
            encoding.config[0] = config
        }
        (CpuModel::X86 { .. }, _) => {
            for (key, bits, _) in X86_FIELDS {
                let value = number(entry, key)?;
                if value != 0 {
                    set(&mut encoding, bits, value)?;
                }
            }
        }
        _ => encoding.config[0] = entry.get("EventCode").and(number(entry, "EventCode"))?,
    }
    let description = text(entry, "BriefDescription").or(text(entry, "PublicDescription")).unwrap_or_default();
    Some(Listed { name, description: description.trim().into(), encoding })
}

fn set(encoding: &mut Encoding, bits: &str, value: u64) -> Option<()> {
    let format = Format::parse("", bits)?;
    format.insert(&mut encoding.config[format.word], value)
}

/// Applies a word such as `c=2`. `Ok(false)` if it isn't of that kind.
pub fn apply_attribute(encoding: &mut Encoding, word: &str) -> Result<bool, String> {
    let Some((key, value)) = word.split_once('=').filter(|_| cfg!(target_arch = "x86_64")) else { return Ok(false) };
    let is_named = |(.., letter): &&(&str, &str, &str)| !key.is_empty() && letter.eq_ignore_ascii_case(key);
    let Some((_, bits, _)) = X86_FIELDS.iter().find(is_named) else { return Ok(false) };
    parse_number(value)
        .and_then(|value| set(encoding, bits, value))
        .map(|()| true)
        .ok_or(format!("'{value}' doesn't fit in {key}"))
}
