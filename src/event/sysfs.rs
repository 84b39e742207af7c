//! The PMUs, their formats and aliases, and the tracepoints that the kernel describes under /sys.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::modifiers::parse_number;
use super::{Encoding, PmuScope, TYPE_RAW, folded, nearest};
use crate::host;

const CONFIG_NAMES: [&str; 3] = ["config", "config1", "config2"];

pub struct Sysfs {
    pub root: PathBuf,
}

impl Default for Sysfs {
    fn default() -> Self {
        Self { root: host::sysfs() }
    }
}

pub struct Pmu {
    pub name: String,
    pub kind: u32,
    path: PathBuf,
}

pub struct Alias {
    pub name: String,
    pub terms: String,
    pub scale: Option<(f64, String)>,
}

/// Where a field goes: which config word, and which of its bits, low part first.
#[derive(Debug, PartialEq, Eq)]
pub struct Format {
    pub name: String,
    pub word: usize,
    pub bits: Vec<RangeInclusive<u32>>,
}

fn read(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn find_in(directory: &Path, name: &str) -> Option<String> {
    let name = folded(name);
    names_in(directory).into_iter().find(|entry| folded(entry) == name)
}

impl Sysfs {
    fn devices(&self) -> PathBuf {
        self.root.join("bus/event_source/devices")
    }

    pub fn pmus(&self) -> Vec<Pmu> {
        names_in(&self.devices()).into_iter().filter_map(|name| self.open(name)).collect()
    }

    pub fn pmu(&self, name: &str) -> Option<Pmu> {
        self.open(find_in(&self.devices(), name)?)
    }

    fn open(&self, name: String) -> Option<Pmu> {
        let path = self.devices().join(&name);
        Some(Pmu { kind: read(&path.join("type"))?.parse().ok()?, name, path })
    }

    /// The PMU of each type of core, if there is more than one.
    pub fn hybrid_cores(&self) -> Option<Vec<Pmu>> {
        Some(self.core_pmus()).filter(|cores| cores.len() > 1)
    }

    /// The PMU of each type of core, or the only one.
    pub fn core_pmus(&self) -> Vec<Pmu> {
        let is_core = |pmu: &Pmu| pmu.kind == TYPE_RAW || pmu.cores().is_some();
        let mut cores: Vec<_> = self.pmus().into_iter().filter(is_core).collect();
        cores.sort_by_key(|pmu| pmu.kind);
        cores
    }

    fn tracefs(&self) -> Option<PathBuf> {
        ["kernel/tracing/events", "kernel/debug/tracing/events"]
            .into_iter()
            .map(|path| self.root.join(path))
            .find(|path| path.read_dir().is_ok())
    }

    pub fn has_tracefs(&self) -> bool {
        self.tracefs().is_some()
    }

    /// The tracepoint's own spelling, and its number.
    pub fn tracepoint(&self, system: &str, name: &str) -> Option<(String, u64)> {
        let events = self.tracefs()?;
        let system = find_in(&events, system)?;
        let name = find_in(&events.join(&system), name)?;
        Some((format!("{system}:{name}"), read(&events.join(&system).join(&name).join("id"))?.parse().ok()?))
    }

    pub fn tracepoints(&self) -> Vec<String> {
        let Some(events) = self.tracefs() else { return Vec::new() };
        let of_system = |system: String| {
            let names = names_in(&events.join(&system)).into_iter().filter(|name| name != "enable" && name != "filter");
            names.map(move |name| format!("{system}:{name}"))
        };
        names_in(&events).into_iter().flat_map(of_system).collect()
    }
}

impl Pmu {
    /// The CPUs of this type of core.
    pub fn cores(&self) -> Option<Vec<u32>> {
        host::cpus::parse(&read(&self.path.join("cpus"))?)
    }

    /// The CPUs through which a shared unit, such as a memory controller, is read.
    pub fn readers(&self) -> Option<Vec<u32>> {
        host::cpus::parse(&read(&self.path.join("cpumask"))?)
    }

    pub fn scope(&self) -> Option<PmuScope> {
        let (cpus, is_shared) = self.cores().map(|cpus| (cpus, false)).or_else(|| Some((self.readers()?, true)))?;
        Some(PmuScope { name: self.name.clone(), cpus, is_shared })
    }

    pub fn raw(&self, config: u64) -> Encoding {
        Encoding { pmu: self.scope(), ..Encoding::new(self.kind, config) }
    }

    /// What the driver says of the hardware, such as `slots`.
    pub fn capability(&self, name: &str) -> Option<String> {
        read(&self.path.join("caps").join(name))
    }

    pub fn alias_names(&self) -> Vec<String> {
        let is_attribute =
            |name: &String| [".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|suffix| name.ends_with(suffix));
        names_in(&self.path.join("events")).into_iter().filter(|name| !is_attribute(name)).collect()
    }

    pub fn alias(&self, name: &str) -> Option<Alias> {
        let events = self.path.join("events");
        let name = find_in(&events, name)?;
        let attribute = |suffix| read(&events.join(format!("{name}.{suffix}")));
        let scale =
            attribute("scale").and_then(|scale| Some((scale.parse().ok()?, attribute("unit").unwrap_or_default())));
        Some(Alias { terms: read(&events.join(&name))?, scale, name })
    }

    pub fn formats(&self) -> Vec<Format> {
        let directory = self.path.join("format");
        let mut formats: Vec<_> =
            names_in(&directory).iter().filter_map(|name| Format::parse(name, &read(&directory.join(name))?)).collect();
        formats.sort_by_key(|format| (format.word, *format.bits[0].start()));
        formats
    }

    /// Each term is `field=value`, a one-bit field's name, or an alias.
    pub fn encode(&self, terms: &[&str]) -> Result<Encoding, String> {
        let mut formats = self.formats();
        formats.extend(CONFIG_NAMES.iter().filter_map(|name| Format::parse(name, &format!("{name}:0-63"))));
        let mut encoding = self.raw(0);
        let expanded: Vec<_> =
            terms.iter().map(|term| self.alias(term).map_or(term.to_string(), |alias| alias.terms)).collect();
        let pairs: Vec<_> = expanded
            .iter()
            .flat_map(|terms| terms.split(','))
            .map(|term| term.split_once('=').unwrap_or((term, "1")))
            .collect();
        for (index, &(field, value)) in pairs.iter().enumerate() {
            // An alias may leave a field for a later term to fill in.
            if value == "?" && pairs[index + 1..].iter().any(|later| later.0 == field) {
                continue;
            }
            let format = formats.iter().find(|format| folded(&format.name) == folded(field)).ok_or_else(|| {
                let fields = || formats.iter().map(|format| format.name.clone());
                let similar = Some(nearest(field, self.alias_names().into_iter().chain(fields())))
                    .filter(|names| !names.is_empty());
                format!(
                    "{} has no event or field '{field}'; try {}",
                    self.name,
                    similar.unwrap_or_else(|| fields().collect()).join(", ")
                )
            })?;
            let value =
                parse_number(value).ok_or(format!("{field} needs a number, as in {field}=0x1f or {field}=31"))?;
            format
                .insert(&mut encoding.config[format.word], value)
                .ok_or(format!("{value:#x} doesn't fit in {field}"))?;
        }
        Ok(encoding)
    }
}

impl Format {
    /// Parses a format such as `config:0-7,32-35`.
    pub fn parse(name: &str, text: &str) -> Option<Self> {
        let (word, ranges) = text.split_once(':')?;
        let range = |range: &str| {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            Some(low.parse().ok()?..=high.parse().ok()?)
                .filter(|bits: &RangeInclusive<u32>| !bits.is_empty() && *bits.end() < 64)
        };
        Some(Self {
            name: name.into(),
            word: CONFIG_NAMES.iter().position(|name| *name == word)?,
            bits: ranges.split(',').map(range).collect::<Option<_>>()?,
        })
    }

    /// `None` if the value has too many bits.
    pub(super) fn insert(&self, word: &mut u64, mut value: u64) -> Option<()> {
        for bit in self.bits.iter().cloned().flatten() {
            *word = *word & !(1 << bit) | (value & 1) << bit;
            value >>= 1;
        }
        (value == 0).then_some(())
    }

    pub fn extract(&self, word: u64) -> u64 {
        self.bits.iter().cloned().flatten().rev().fold(0, |value, bit| value << 1 | word >> bit & 1)
    }
}
