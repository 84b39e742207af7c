//! The CPU's own event names, from its maker's tables in JSON: Intel's perfmon, or the pmu-events of Linux's source.

mod entry;
mod mapfile;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use self::entry::apply_attribute;
use super::sysfs::Sysfs;
use super::{Encoding, Event, Origin, TYPE_RAW, folded};
use crate::host::CpuModel;

const VARIABLE: &str = "PMCPROF_EVENTS";
const BELOW_DATA: &str = "pmcprof/events";

static NAMED_FOLDER: OnceLock<PathBuf> = OnceLock::new();

pub struct Tables {
    /// One for each type of core that the tables know.
    pub cores: Vec<Table>,
}

pub struct Table {
    pub pmu: String,
    pub events: Vec<Listed>,
}

pub struct Listed {
    pub name: String,
    pub description: String,
    encoding: Encoding,
}

/// One type of core of this machine.
struct Core {
    pmu: String,
    model: CpuModel,
    /// Its event 0.
    encoding: Encoding,
}

/// Why there are no tables.
#[derive(Debug, thiserror::Error)]
pub enum Absence {
    #[error("there are no event tables; {}", how_to_get())]
    NotInstalled,
    #[error("{} holds no event tables, which have a mapfile.csv; {}", .0.display(), how_to_get())]
    NoMapfile(PathBuf),
    #[error("the event tables in {} lack this CPU, {model}; {}", folder.display(), how_to_get())]
    OtherCpus { folder: PathBuf, model: CpuModel },
    #[error("the event table {} can't be read: {problem}; fetch it again", file.display())]
    Unreadable { file: PathBuf, problem: String },
}

impl Absence {
    /// Whether nothing is wrong, except that the user has installed no tables.
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::NotInstalled)
    }
}

pub fn how_to_get() -> String {
    let is_intel = CpuModel::of(0).is_some_and(|model| model.x86_family("GenuineIntel").is_some());
    let step = match is_intel {
        true => "git clone --depth 1 https://github.com/intel/perfmon",
        false => "copy tools/perf/pmu-events from the source of a recent Linux to",
    };
    format!("{step} ~/.local/share/{BELOW_DATA}, or name the folder with --event-dir or {VARIABLE}")
}

/// Call this before any event is looked up.
pub fn use_folder(folder: &Path) -> Result<(), &'static Absence> {
    NAMED_FOLDER.get_or_init(|| folder.into());
    Tables::get().map(drop)
}

fn folders() -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(named) = NAMED_FOLDER.get().cloned().or_else(|| variable(VARIABLE)) {
        return vec![named];
    }
    let own = variable("XDG_DATA_HOME").or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let data = own.into_iter().chain(["/usr/local/share", "/usr/share"].map(PathBuf::from));
    data.map(|data| data.join(BELOW_DATA)).filter(|folder| folder.is_dir()).collect()
}

fn cores() -> Vec<Core> {
    let pmus = Sysfs::default().core_pmus();
    let core = |pmu: &str, cpu, encoding| Some(Core { pmu: pmu.into(), model: CpuModel::of(cpu)?, encoding });
    // Without a PMU, names can still be listed and explained.
    let nominal = pmus.is_empty().then(|| core("cpu", 0, Encoding::new(TYPE_RAW, 0))).flatten();
    let first_cpu = |pmu: &super::sysfs::Pmu| pmu.cores().map_or(0, |cpus| cpus[0]);
    pmus.iter().filter_map(|pmu| core(&pmu.name, first_cpu(pmu), pmu.raw(0))).chain(nominal).collect()
}

impl Tables {
    /// Those of the first folder that has this CPU.
    pub fn get() -> Result<&'static Self, &'static Absence> {
        static LOADED: OnceLock<Result<Tables, Absence>> = OnceLock::new();
        let load = || {
            let mut attempts = folders().into_iter().map(|folder| Self::load(&folder, &cores()));
            attempts
                .next()
                .unwrap_or(Err(Absence::NotInstalled))
                .or_else(|first| attempts.find_map(Result::ok).ok_or(first))
        };
        LOADED.get_or_init(load).as_ref()
    }

    fn load(folder: &Path, cores: &[Core]) -> Result<Self, Absence> {
        let model = &cores.first().ok_or(Absence::NotInstalled)?.model;
        let mapfile = mapfile::Mapfile::find(folder, model)?;
        let mut tables = Vec::new();
        for core in cores {
            let events = entry::read_all(&mapfile, core)?;
            tables.extend((!events.is_empty()).then(|| Table { pmu: core.pmu.clone(), events }));
        }
        match tables.is_empty() {
            true => Err(Absence::OtherCpus { folder: folder.into(), model: model.clone() }),
            false => Ok(Self { cores: tables }),
        }
    }

    /// The event that `text` starts with, on each type of core that has it, and the words that follow its name.
    pub(super) fn find<'a>(&self, text: &'a str, pmu: Option<&str>) -> Option<(Event, Vec<&'a str>)> {
        let words: Vec<_> = text.split(':').filter(|word| !word.is_empty()).collect();
        let tables = self.cores.iter().filter(|table| pmu.is_none_or(|pmu| pmu == table.pmu));
        // A unit mask may follow a colon as well as a dot, and names have up to four parts.
        (1..=words.len().min(4)).rev().find_map(|length| {
            let name = folded(&words[..length].join("."));
            let found: Vec<_> = tables
                .clone()
                .filter_map(|table| table.events.iter().find(|event| folded(&event.name) == name))
                .collect();
            let (first, encodings) = (found.first()?, found.iter().map(|event| event.encoding.clone()).collect());
            let event = Event::new(first.name.clone(), encodings, first.description.clone());
            Some((Event { origin: Origin::Tables, ..event }, words[length..].to_vec()))
        })
    }
}
