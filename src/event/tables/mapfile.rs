//! mapfile.csv, which says which files describe which CPU.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Absence, Core};
use crate::host::CpuModel;

/// The largest table in use has 2 MiB.
const LARGEST_FILE: u64 = 32 << 20;
/// The variant and the revision in Arm's main id register.
const ARM_REVISION: u64 = 0xf0_000f;

pub struct Mapfile {
    pub folder: PathBuf,
    text: String,
}

pub fn read(file: &Path) -> Result<String, Absence> {
    let read = || {
        if !fs::metadata(file).map(|about| about.is_file() && about.len() <= LARGEST_FILE)? {
            return Err(io::Error::other(format!("it is no file of up to {} MiB", LARGEST_FILE >> 20)));
        }
        let mut bytes = Vec::new();
        fs::File::open(file)?.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    };
    read().map_err(|error| Absence::Unreadable { file: file.into(), problem: error.to_string() })
}

/// The JSON files directly in `folder`, sorted.
pub fn json_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = paths.filter(|path| path.extension().is_some_and(|end| end == "json")).collect();
    files.sort();
    files
}

impl Mapfile {
    /// `folder` is Intel's perfmon, or any folder on the way from Linux's source to its tables.
    pub fn find(folder: &Path, model: &CpuModel) -> Result<Self, Absence> {
        let architecture = match model {
            CpuModel::X86 { .. } => "x86",
            CpuModel::Arm(_) => "arm64",
            CpuModel::Power(_) => "powerpc",
        };
        let way = ["tools", "perf", "pmu-events", "arch", architecture];
        let below = (0..=way.len()).rev().map(|start| way[start..].iter().collect::<PathBuf>());
        let mut candidates = below.chain(["perfmon".into()]).map(|below| folder.join(below));
        let found = candidates.find(|folder| folder.join("mapfile.csv").exists());
        let folder = found.ok_or_else(|| Absence::NoMapfile(folder.into()))?;
        Ok(Self { text: read(&folder.join("mapfile.csv"))?, folder })
    }

    /// The files with the events of `core`. Intel has one for it, and Linux a folder of them.
    pub fn files_of(&self, core: &Core) -> Vec<PathBuf> {
        let path = self.text.lines().find_map(|line| {
            let columns: Vec<_> = line.split(',').map(|column| column.trim().trim_matches('"')).collect();
            let (&[pattern, _version, path, kind], rest) = columns.split_first_chunk()?;
            let is_this_type = match (kind, rest.get(2).copied()) {
                ("core", _) => true,
                ("hybridcore", Some("Core")) => core.pmu == "cpu_core" || core.pmu == "cpu",
                ("hybridcore", Some("Atom")) => core.pmu == "cpu_atom",
                ("hybridcore", Some("LowPower_Atom")) => core.pmu == "cpu_lowpower",
                _ => false,
            };
            (is_this_type && matches(pattern, &core.model)).then(|| self.folder.join(path.trim_start_matches('/')))
        });
        path.map_or(Vec::new(), |path| if path.is_dir() { json_files(&path) } else { vec![path] })
    }
}

fn matches(pattern: &str, model: &CpuModel) -> bool {
    let id = model.to_string();
    let shorter = match model {
        CpuModel::Arm(midr) => {
            let listed = u64::from_str_radix(pattern.trim_start_matches("0x"), 16);
            return listed.is_ok_and(|listed| listed & !ARM_REVISION == midr & !ARM_REVISION);
        }
        // Most patterns leave the stepping out.
        CpuModel::X86 { .. } => id.rsplit_once('-').map_or("", |(start, _)| start),
        CpuModel::Power(_) => id.trim_start_matches("0x"),
    };
    regex_lite::Regex::new(&format!("(?i)^(?:{pattern})$"))
        .is_ok_and(|regex| regex.is_match(&id) || regex.is_match(shorter))
}
