//! Finds the files that another tool's profile is of. A file is taken only if it is the same build.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::{self, Chunk, Note, NoteKind, last_parts};
use crate::sampler::stream::{Mapping, Task};
use crate::symbolize::{Binary, Locator, SearchPath};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Identity {
    BuildId(Vec<u8>),
    /// A file of this machine that hasn't been written to since that time.
    Inode {
        inode: u64,
        generation: u64,
        unchanged_since: SystemTime,
    },
    /// The vDSO of the kernel that is running.
    RunningKernel,
    Unknown,
}

pub struct Binaries {
    locator: Locator,
    search: SearchPath,
    known: FxHashMap<(PathBuf, Identity), Option<Arc<Binary>>>,
    /// The paths of those that weren't found, and of those that were found by their inode.
    absent: FxHashSet<String>,
    by_inode: FxHashSet<String>,
}

/// perf pads or cuts an id to 20 bytes.
fn is_same_id(a: &[u8], b: &[u8]) -> bool {
    let padded = |id: &[u8]| std::array::from_fn::<_, 20, _>(|index| id.get(index).copied().unwrap_or(0));
    !a.is_empty() && padded(a) == padded(b)
}

impl Binaries {
    pub fn new(search: &SearchPath) -> Self {
        let (known, absent, by_inode) = Default::default();
        Self { locator: Locator::new(search.clone()), search: search.clone(), known, absent, by_inode }
    }

    pub fn find(&mut self, path: &Path, identity: Identity) -> Option<Arc<Binary>> {
        let key = (path.to_owned(), identity);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let found = self.look_for(path, &key.1);
        let name = profile::text(path.as_os_str().as_encoded_bytes()).into_owned();
        match (&found, &key.1) {
            (None, _) => _ = self.absent.insert(name),
            (Some(_), Identity::Inode { .. }) => _ = self.by_inode.insert(name),
            _ => {}
        }
        // Each mapping has a time of its own.
        if !matches!(key.1, Identity::Inode { .. }) {
            self.known.insert(key, found.clone());
        }
        found
    }

    fn look_for(&mut self, path: &Path, identity: &Identity) -> Option<Arc<Binary>> {
        match identity {
            Identity::BuildId(id) => {
                let fits = |binary: &Arc<Binary>| is_same_id(&binary.file.build_id, id);
                let own = (path.as_os_str() == "[vdso]").then(|| self.own_vdso()).flatten().filter(fits);
                own.or_else(|| {
                    self.candidates(path, id).iter().filter_map(|file| self.locator.open_as(file, path).ok()).find(fits)
                })
            }
            &Identity::Inode { inode, generation, unchanged_since } => {
                let metadata =
                    std::fs::metadata(path).ok().filter(|metadata| metadata.is_file() && metadata.ino() == inode)?;
                // `cp -p` sets the time of modification back, but not this one.
                let changed = SystemTime::UNIX_EPOCH
                    + std::time::Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
                // A new file often gets a deleted one's inode, but not its generation.
                let is_reused = generation != 0
                    && generation_of(&File::open(path).ok()?).is_some_and(|own| own != generation as u32);
                self.locator.open_as(path, path).ok().filter(|_| changed <= unchanged_since && !is_reused)
            }
            Identity::RunningKernel => self.own_vdso(),
            Identity::Unknown => None,
        }
    }

    fn own_vdso(&mut self) -> Option<Arc<Binary>> {
        let pid = std::process::id();
        let own =
            Mapping::all_of(Task { pid, tid: pid }).into_iter().find(|mapping| mapping.path.as_os_str() == "[vdso]")?;
        self.locator.vdso(pid, &own.range, Some(&own.range)).ok()
    }

    /// Where it was, in the user's directories, and among the copies that perf keeps.
    fn candidates(&self, path: &Path, id: &[u8]) -> Vec<PathBuf> {
        let hex = hex::encode(id);
        let by_id =
            Path::new(".build-id").join(hex.get(..2).unwrap_or_default()).join(hex.get(2..).unwrap_or_default());
        let cached = [by_id.join("elf"), by_id.join("vdso"), by_id];
        let names = [Path::new(path.file_name().unwrap_or_default()), path.strip_prefix("/").unwrap_or(path)];
        let in_directory = |directory: &PathBuf| {
            names
                .into_iter()
                .chain(cached.iter().map(PathBuf::as_path))
                .map(|name| directory.join(name))
                .collect::<Vec<_>>()
        };
        let perfs = std::env::home_dir().map(|home| home.join(".debug"));
        [path.to_owned()].into_iter().chain(self.search.0.iter().chain(&perfs).flat_map(in_directory)).collect()
    }

    /// On the modules that these chunks have.
    pub fn notes(&self, chunks: &[Chunk], has_build_ids: bool) -> Vec<Note> {
        const MOST_LISTED: usize = 4;
        let paths = || chunks.iter().flat_map(|chunk| &chunk.modules).map(|module| &module.path);
        let absent: Vec<_> =
            paths().filter(|path| self.absent.contains(*path)).map(|path| last_parts(path, 1)).collect();
        let absent = (!absent.is_empty()).then(|| {
            let more = if absent.len() > MOST_LISTED {
                format!(" and {} more", absent.len() - MOST_LISTED)
            } else {
                String::new()
            };
            let why = match has_build_ids {
                true => {
                    "no file here has the recorded build id; give `pmcprof import` a --symbol-dir with those builds"
                }
                false => "the profile has no build ids to know the files by; record it with them, as `perf record --buildid-mmap` does",
            };
            format!(
                "addresses stand for the functions of {}{more}, since {why}",
                absent[..absent.len().min(MOST_LISTED)].join(", ")
            )
        });
        let by_inode = paths().any(|path| self.by_inode.contains(path)).then(|| {
            "files whose build id perf left out were known by their inode and age; `perf record --buildid-mmap` is surer".into()
        });
        absent.into_iter().chain(by_inode).map(|text: String| Note::new(NoteKind::Symbols, text)).collect()
    }
}

fn generation_of(file: &File) -> Option<u32> {
    let mut generation = [0_u32; 2];
    // SAFETY: the kernel writes at most a `long`.
    (unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, generation.as_mut_ptr()) } == 0)
        .then_some(generation[0])
}
