//! Lists the named events of this machine, from the kernel, sysfs, event tables and libpfm4.

use super::lookup::without_pmu;
use super::names::simplified;
use super::pfm::{self, HOW_TO_INSTALL, Libpfm};
use super::resolve::raw_code;
use super::sysfs::{Pmu, Sysfs};
use super::tables::Tables;
use super::{Levels, TYPE_CACHE, TYPE_SOFTWARE, generic, nearest};

pub const TRACEPOINTS: &str = "tracepoint";

/// An entry of [`list_events`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedEvent {
    /// A spelling that [`Counters::open`](crate::Counters::open) understands.
    pub name: String,
    /// `hardware`, `software`, `cache`, `tracepoint`, or the name of a PMU.
    pub source: String,
    /// What it counts.
    pub description: String,
    /// Its variants, each written `name.mask`. Some events need one.
    pub unit_masks: Vec<UnitMask>,
    /// The names and descriptions of what may follow it as `:name=value`.
    pub(crate) attributes: Vec<(String, String)>,
}

/// A variant of a [`ListedEvent`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnitMask {
    /// What follows the event's name and a dot.
    pub name: String,
    /// The value that selects it.
    pub code: u64,
    /// What it counts.
    pub description: String,
}

/// The events that this machine has names for. Not all of them will open.
pub fn list_events() -> Vec<ListedEvent> {
    let sysfs = Sysfs::default();
    [local(&sysfs), tracepoints(&sysfs)].concat()
}

fn plain(name: String, source: &str, description: String) -> ListedEvent {
    ListedEvent { name, source: source.into(), description, unit_masks: Vec::new(), attributes: Vec::new() }
}

/// This machine's named events, except for tracepoints.
pub fn local(sysfs: &Sysfs) -> Vec<ListedEvent> {
    let source = |kind| match kind {
        TYPE_SOFTWARE => "software",
        TYPE_CACHE => "cache",
        _ => "hardware",
    };
    let mut events: Vec<_> =
        generic::all().map(|event| plain(event.name, source(event.encoding.kind), event.description)).collect();
    events.extend(sysfs.pmus().iter().flat_map(of_sysfs_pmu));
    events.extend(of_tables());
    if let Some(libpfm) = Libpfm::get() {
        // libpfm4's `perf` PMUs repeat the generic events and the tracepoints.
        for pmu in libpfm.pmus().filter(|pmu| pmu.is_present && !pmu.name.starts_with("perf")) {
            events.extend(of_libpfm_pmu(libpfm, &pmu));
        }
    }
    events
}

fn of_tables() -> impl Iterator<Item = ListedEvent> {
    let tables = Tables::get().map(|tables| &*tables.cores).unwrap_or_default();
    tables.iter().flat_map(move |table| {
        table.events.iter().map(move |event| {
            let name = if tables.len() > 1 { format!("{}/{}/", table.pmu, event.name) } else { event.name.clone() };
            plain(name, &table.pmu, event.description.clone())
        })
    })
}

/// Whether this CPU's own events have names, and otherwise how to get them.
pub fn check_own_names() -> Result<(), String> {
    let Err(absence) = Tables::get() else { return Ok(()) };
    match Libpfm::get() {
        _ if !absence.is_plain() => Err(absence.to_string()),
        // libpfm4's `perf` PMUs are the generic events, and `ix86arch` the seven that every Intel CPU has.
        Some(libpfm) if libpfm.pmus().any(|pmu| pmu.is_own_core() && !pmu.name.starts_with("perf")) => Ok(()),
        Some(_) => Err(format!("libpfm4 doesn't know this CPU, and {absence}")),
        None => Err(format!("libpfm4 is missing ({HOW_TO_INSTALL}), and {absence}")),
    }
}

pub fn tracepoints(sysfs: &Sysfs) -> Vec<ListedEvent> {
    sysfs.tracepoints().into_iter().map(|name| plain(name, TRACEPOINTS, String::new())).collect()
}

/// The events of one PMU, which need not be present if libpfm4 knows it.
pub fn of_pmu(sysfs: &Sysfs, name: &str) -> Result<Vec<ListedEvent>, String> {
    let libpfm = Libpfm::get();
    if let Some((libpfm, pmu)) = libpfm.and_then(|libpfm| Some((libpfm, libpfm.pmu(name)?))) {
        return Ok(of_libpfm_pmu(libpfm, &pmu));
    }
    let listed =
        |pmu: Pmu| of_sysfs_pmu(&pmu).into_iter().chain(of_tables().filter(|event| event.source == pmu.name)).collect();
    sysfs.pmu(name).map(listed).ok_or_else(|| match libpfm {
        Some(libpfm) => {
            let cores: Vec<_> = libpfm.pmus().filter(|pmu| pmu.is_core).map(|pmu| pmu.name).collect();
            let similar =
                nearest(name, libpfm.pmus().map(|pmu| pmu.name).chain(sysfs.pmus().into_iter().map(|pmu| pmu.name)));
            format!("unknown PMU '{name}'; try {}", if similar.is_empty() { cores } else { similar }.join(", "))
        }
        None => format!("unknown PMU '{name}'; those of other CPUs need libpfm4 ({HOW_TO_INSTALL})"),
    })
}

fn of_sysfs_pmu(pmu: &Pmu) -> Vec<ListedEvent> {
    let aliases = pmu.alias_names().into_iter().filter_map(|name| pmu.alias(&name));
    aliases.map(|alias| plain(format!("{}/{}/", pmu.name, alias.name), &pmu.name, alias.terms)).collect()
}

fn of_libpfm_pmu(libpfm: &Libpfm, pmu: &pfm::Pmu) -> Vec<ListedEvent> {
    let prefix = if pmu.is_own_core() { String::new() } else { format!("{}::", pmu.name) };
    let mask = |pfm::Entry { name, description, code }| UnitMask { name: name.to_lowercase(), code, description };
    let listed = |event: pfm::PmuEvent| ListedEvent {
        name: format!("{prefix}{}", event.entry.name.to_lowercase()),
        source: pmu.name.clone(),
        description: event.entry.description,
        unit_masks: event.unit_masks.into_iter().map(mask).collect(),
        attributes: event.attributes.into_iter().map(|attribute| (attribute.name, attribute.description)).collect(),
    };
    libpfm.events(pmu).into_iter().map(listed).collect()
}

/// The names from which to suggest a correction for a misspelled event.
pub(super) fn all_names(
    sysfs: &Sysfs,
    pmu: Option<&str>,
    with_tracepoints: bool,
) -> impl Iterator<Item = String> + use<> {
    let mut events = pmu.map_or_else(|| local(sysfs), |pmu| of_pmu(sysfs, pmu).unwrap_or_default());
    if with_tracepoints {
        events.extend(tracepoints(sysfs));
    }
    events.into_iter().flat_map(|event| {
        let name = without_pmu(&event.name).to_owned();
        event.unit_masks.iter().map(|mask| format!("{name}.{}", mask.name)).chain([name.clone()]).collect::<Vec<_>>()
    })
}

/// Adds the unit masks or attributes that the event accepts to libpfm4's terse reason for refusing it.
pub(super) fn explain_refusal(reason: &str, spelling: &str) -> String {
    let (pmu, rest) = spelling.split_once("::").map_or((None, spelling), |(pmu, rest)| (Some(pmu), rest));
    let mut words = rest.split(':');
    let name = words.next().unwrap_or_default().to_lowercase();
    let sysfs = Sysfs::default();
    let events = pmu.map_or_else(|| local(&sysfs), |pmu| of_pmu(&sysfs, pmu).unwrap_or_default());
    let Some(event) = events.iter().find(|event| event.name.rsplit("::").next() == Some(&name)) else {
        return reason.into();
    };
    let masks = || event.unit_masks.iter().map(|mask| mask.name.clone());
    let attributes = || event.attributes.iter().map(|(name, _)| name.clone());
    let unknown_word = words.find(|word| {
        !masks()
            .chain(attributes())
            .any(|known| word.split('=').next().is_some_and(|key| known.eq_ignore_ascii_case(key)))
    });
    match unknown_word.map(|word| nearest(word, masks())).filter(|similar| !similar.is_empty()) {
        Some(similar) => format!("{reason}; did you mean {name}.{}?", similar.join(&format!(" or {name}."))),
        None => {
            let listed = |names: Vec<String>| if names.is_empty() { "none".into() } else { names.join(", ") };
            format!(
                "{reason}; its unit masks are {}, and its attributes {}",
                listed(masks().take(20).collect()),
                listed(attributes().collect())
            )
        }
    }
}

/// Keeps the events whose name or description matches `pattern`. A raw code finds the events that have it.
pub fn search(events: Vec<ListedEvent>, pattern: &str) -> Vec<ListedEvent> {
    let code = raw_code(pattern).or_else(|| raw_code(&format!("r{}", pattern.to_lowercase().strip_prefix("0x")?)));
    // `read` and `red` are words, though they look like codes.
    let code = code.filter(|_| pattern.contains(|c: char| c.is_ascii_digit()));
    let pieces: Vec<_> = simplified(pattern).split('*').map(str::to_owned).collect();
    let has_pattern = |text: &str| {
        let text = simplified(text);
        pieces.iter().try_fold(text.as_str(), |rest, piece| Some(rest.split_once(piece.as_str())?.1)).is_some()
    };
    let matches = |name: &str, description: &str, source: &str| match code {
        Some(code) => config_of(name, source) == Some(code),
        None => has_pattern(name) || has_pattern(description),
    };
    let narrowed = |mut event: ListedEvent| {
        let is_whole_match = matches(&event.name, &event.description, &event.source)
            || code.is_none() && simplified(&event.source) == pieces[0];
        if code.is_some() || !is_whole_match {
            event
                .unit_masks
                .retain(|mask| matches(&format!("{}.{}", event.name, mask.name), &mask.description, &event.source));
        }
        (is_whole_match || !event.unit_masks.is_empty()).then_some(event)
    };
    events.into_iter().filter_map(narrowed).collect()
}

/// The raw code of a PMU's own event.
pub(super) fn config_of(name: &str, source: &str) -> Option<u64> {
    let bare = name.split('/').nth(1);
    if let Some((event, _)) = Tables::get().ok().and_then(|tables| tables.find(bare.unwrap_or(name), Some(source))) {
        return Some(event.perf_config());
    }
    if let Some(alias) = bare {
        return Some(Sysfs::default().pmu(source)?.encode(&[alias]).ok()?.config[0]);
    }
    let spelling = format!("{source}::{}", name.rsplit("::").next()?.replace('.', ":"));
    Some(Libpfm::get()?.encode(&spelling, Levels::ALL).ok()?.encoding.config[0])
}
