//! Finds the file that a process mapped, and holds it open.
//!
//! A path is only a hint. The file may have been deleted or replaced since, or be in another mount
//! namespace, so each candidate is checked against the mapping's build id or inode.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use super::archive::{self, Member};
use super::binary::Binary;
use super::directory::{Directory, under};
use super::places::SearchPath;
use crate::address::RuntimeAddress;
use crate::host;
use crate::sampler::stream::{FileIdentity, Mapping};
use crate::symbolize::elf::{ElfFile, Stamp, corrupt, explain_limit, open_regular};

/// A root directory's device and inode, and its mount namespace.
type RootId = (u64, u64, PathBuf);

pub struct Locator {
    pub(super) search: Arc<SearchPath>,
    own_root: Option<RootId>,
    /// The roots of targets that don't share ours, the newest last.
    roots: Vec<(RootId, Arc<Directory>)>,
    binaries: FxHashMap<(PathBuf, Stamp), Arc<Binary>>,
    /// The latest binaries of each identity and path. Only an archive has more than one.
    latest: FxHashMap<(PathBuf, FileIdentity), Vec<Weak<Binary>>>,
    /// By their paths and the checksums of their code.
    pub(super) unpacked: FxHashMap<(PathBuf, u32), Arc<Binary>>,
    vdsos: FxHashMap<bool, Arc<Binary>>,
}

impl Locator {
    pub fn new(search: SearchPath) -> Self {
        Self {
            search: Arc::new(search),
            own_root: root_id("self"),
            roots: Vec::new(),
            binaries: FxHashMap::default(),
            latest: FxHashMap::default(),
            unpacked: FxHashMap::default(),
            vdsos: FxHashMap::default(),
        }
    }

    /// `age` is how long ago the file was mapped.
    pub fn locate(&mut self, mapped: &Mapping, age: Duration) -> io::Result<Arc<Binary>> {
        let path = Some(without_deleted_suffix(&mapped.path))
            .filter(|&path| path != mapped.path && !mapped.path.exists())
            .unwrap_or(&mapped.path);
        let key = (path.to_owned(), mapped.identity.clone());
        let mut known: Vec<_> = self.latest.get(&key).into_iter().flatten().filter_map(Weak::upgrade).collect();
        known.retain(|known| known.file.content.is_unchanged());
        // The mapping of an ELF file's data belongs to that file too, unless it holds another ELF file.
        let is_data = |known: &Binary| known.file.content.start() == 0 && mapped.offset.0 == 0;
        if let Some(known) = known.iter().find(|known| known.file.has_code_at(&mapped.offsets()) || is_data(known)) {
            return Ok(known.clone());
        }
        let root = self.foreign_root(mapped.task.tid);
        let mut failure = None;
        for candidate in self.candidates(mapped, path) {
            match self.load(&candidate, mapped, age, path, root.as_ref()) {
                Ok(Some(binary)) => {
                    known.retain(|known| !Arc::ptr_eq(known, &binary));
                    known.push(binary.clone());
                    self.latest.insert(key, known.iter().map(Arc::downgrade).collect());
                    return Ok(binary);
                }
                Err(error) if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::QuotaExceeded) => {
                    failure = Some(error)
                }
                Ok(None) | Err(_) => {}
            }
        }
        let whole = known.into_iter().find(|known| known.file.content.start() == 0);
        whole.ok_or_else(|| failure.unwrap_or_else(|| io::Error::other("it was deleted or replaced, or can't be read")))
    }

    /// Closes the files that nothing else uses.
    pub fn close_unused(&mut self) {
        self.binaries.retain(|_, binary| Arc::strong_count(binary) > 1);
        self.unpacked.retain(|_, binary| Arc::strong_count(binary) > 1);
        self.latest.retain(|_, binaries| binaries.iter().any(|binary| binary.strong_count() > 0));
    }

    /// Opens a file by its path alone, with no mapping to check it against.
    pub fn open(&mut self, path: &Path) -> io::Result<Arc<Binary>> {
        if let Some(Ok(member)) = (!path.exists()).then(|| archive::open_member(path)) {
            return Ok(Arc::new(Binary::new(path.to_owned(), member, self.search.clone(), None, None)));
        }
        self.open_as(path, path)
    }

    /// The same for a copy of the file that a target had at `path`.
    pub fn open_as(&mut self, copy: &Path, path: &Path) -> io::Result<Arc<Binary>> {
        let file = open_regular(copy)?;
        let key = (path.to_owned(), Stamp::of(&file.metadata()?));
        let binary = Binary::new(path.to_owned(), ElfFile::from_file(file)?, self.search.clone(), None, None);
        Ok(self.binaries.entry(key).or_insert(Arc::new(binary)).clone())
    }

    /// Copies the vDSO from memory. There is one for 64-bit processes and one for 32-bit ones.
    pub fn vdso(
        &mut self,
        tid: u32,
        range: &Range<RuntimeAddress>,
        own: Option<&Range<RuntimeAddress>>,
    ) -> io::Result<Arc<Binary>> {
        let is_32_bit = range.end.0 <= 1 << 32;
        if let Some(known) = self.vdsos.get(&is_32_bit) {
            return Ok(known.clone());
        }
        let (process, range) = own.filter(|_| !is_32_bit).map_or((tid, range), |own| (std::process::id(), own));
        let mut image = vec![0; (range.end.0 - range.start.0).min(1 << 20) as usize];
        // A process with a file capability may not open its own /proc/self/mem.
        let remote = [RemoteIoVec { base: range.start.0 as usize, len: image.len() }];
        if process_vm_readv(Pid::from_raw(process.cast_signed()), &mut [io::IoSliceMut::new(&mut image)], &remote)
            .is_err()
        {
            File::open(host::task_path(process, "mem"))?.read_exact_at(&mut image, range.start.0)?;
        }
        let binary =
            Arc::new(Binary::new("[vdso]".into(), ElfFile::from_bytes(image)?, self.search.clone(), None, None));
        self.vdsos.insert(is_32_bit, binary.clone());
        Ok(binary)
    }

    fn candidates(&self, mapped: &Mapping, path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let process = host::task_path(mapped.task.tid, "");
        let mut direct = vec![under(&process.join("root"), path), path.to_owned()];
        direct.extend(self.roots.iter().rev().map(|(_, root)| root.join(path)));
        direct.push(process.join("exe"));
        direct.push(process.join(format!("map_files/{:x}-{:x}", mapped.range.start.0, mapped.range.end.0)));
        // Without privileges, a memfd or a deleted library can be reached only by its descriptor.
        let name = path.to_owned();
        let descriptors = std::iter::once_with(move || fs::read_dir(process.join("fd"))).flatten().flatten().flatten();
        let has_same_path =
            move |link: &PathBuf| fs::read_link(link).is_ok_and(|target| without_deleted_suffix(&target) == name);
        direct.into_iter().chain(descriptors.map(|entry| entry.path()).filter(has_same_path))
    }

    /// `None` if the candidate is another file.
    fn load(
        &mut self,
        candidate: &Path,
        mapped: &Mapping,
        age: Duration,
        path: &Path,
        root: Option<&Arc<Directory>>,
    ) -> io::Result<Option<Arc<Binary>>> {
        let file = open_regular(candidate)?;
        let metadata = file.metadata()?;
        if let FileIdentity::Inode { major, minor, inode } = mapped.identity {
            if !is_inode(&file, &metadata, (major, minor, inode)) {
                return Ok(None);
            }
            // The inode is not proof enough: `cp` writes into the old one, and a new file often reuses a deleted one's.
            let now = SystemTime::now();
            if metadata.modified().is_ok_and(|time| time > now - age && time <= now) {
                return Err(corrupt("it was overwritten during the run"));
            }
        }
        let whole = match (ElfFile::from_file(file.try_clone().map_err(explain_limit)?), &mapped.identity) {
            (Ok(whole), FileIdentity::BuildId(id)) if whole.build_id != *id => return Ok(None),
            (Err(_), FileIdentity::BuildId(_)) => return Ok(None),
            (whole, _) => whole,
        };
        // JITs map many pieces of their shared memory, and each would be a long search.
        let is_plain = whole.as_ref().is_ok_and(|whole| whole.has_code_at(&mapped.offsets()));
        let member = (!is_plain && !mapped.is_shared_memory())
            .then(|| archive::member_with_code(&file, path, &mapped.offsets()));
        let Member { path, file } =
            member.flatten().map_or_else(|| whole.map(|file| Member { path: path.into(), file }), Ok)?;
        let binary = self.binaries.entry((path.clone(), Stamp::of(&metadata))).or_insert_with(|| {
            let directory = root.and_then(|root| Directory::open(&root.join(path.parent()?)));
            Arc::new(Binary::new(path, file, self.search.clone(), root.cloned(), directory))
        });
        Ok(Some(binary.clone()))
    }

    fn foreign_root(&mut self, tid: u32) -> Option<Arc<Directory>> {
        const MOST_ROOTS: usize = 32;
        let id = root_id(&tid.to_string()).filter(|id| Some(id) != self.own_root.as_ref())?;
        if let Some((_, known)) = self.roots.iter().find(|(other, _)| *other == id) {
            return Some(known.clone());
        }
        let root = Arc::new(Directory::open(&host::task_path(tid, "root"))?);
        self.roots.drain(..self.roots.len().saturating_sub(MOST_ROOTS));
        self.roots.push((id, root.clone()));
        Some(root)
    }
}

fn root_id(process: &str) -> Option<RootId> {
    let root = fs::metadata(host::task_path(process, "root")).ok()?;
    Some((root.dev(), root.ino(), fs::read_link(host::task_path(process, "ns/mnt")).unwrap_or_default()))
}

fn without_deleted_suffix(path: &Path) -> &Path {
    path.as_os_str().as_bytes().strip_suffix(b" (deleted)").map_or(path, |path| Path::new(OsStr::from_bytes(path)))
}

fn is_inode(file: &File, metadata: &fs::Metadata, (major, minor, inode): (u32, u32, u64)) -> bool {
    if (metadata.dev(), metadata.ino()) == (libc::makedev(major, minor), inode) {
        return true;
    }
    // On overlayfs and btrfs, stat and /proc/PID/maps give different numbers for one file. So map
    // the file, without reading it, and compare with its entry in our own maps.
    let Ok(map) = memmap2::MmapOptions::new().len(1).map_raw_read_only(file) else { return false };
    let is_wanted = |entry: &host::MapsEntry| (entry.device, entry.inode) == ((major, minor), inode);
    host::maps("self").iter().any(|entry| entry.range.start == map.as_ptr() as u64 && is_wanted(entry))
}
