//! What is slow to get and the same in every run, kept in the user's cache folder.
//!
//! An entry's key must settle its content. Any failure only means that the work is done again.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use memmap2::MmapOptions;
use nix::sys::statfs::statfs;
use sha2::{Digest, Sha256};

/// Beyond this, the entries that were used longest ago are deleted.
const MOST_BYTES: u64 = 256 << 20;
pub const LARGEST_ENTRY: u64 = MOST_BYTES / 4;
/// It goes into each key, so that releases which lay entries out differently can share the folder.
const LAYOUT: u8 = 2;
/// NFS, SMB in two forms, AFS, Ceph, Lustre, GPFS and FUSE. There the cache would be slow, and every host would fill it.
const NETWORK_FILE_SYSTEMS: [u32; 8] =
    [0x6969, 0xff53_4d42, 0xfe53_4d42, 0x5346_414f, 0x00c3_6400, 0x0bd0_0bd0, 0x4750_4653, 0x6573_5546];

pub struct Cache(PathBuf);

static USERS: LazyLock<Option<Cache>> = LazyLock::new(|| {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Cache::inside(&named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?)
});

impl Cache {
    pub fn users() -> Option<&'static Self> {
        USERS.as_ref()
    }

    /// `None` unless only this user can get at it. Under sudo, the home folder may be someone else's.
    fn inside(parent: &Path) -> Option<Self> {
        let (path, user) = (parent.join("pmcprof"), nix::unistd::geteuid().as_raw());
        let existing = path.ancestors().find(|folder| folder.exists())?;
        let is_remote = NETWORK_FILE_SYSTEMS.contains(&(statfs(existing).ok()?.filesystem_type().0 as u32));
        if is_remote || existing.metadata().ok()?.uid() != user {
            return None;
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&path).ok()?;
        let folder = path.symlink_metadata().ok()?;
        (folder.is_dir() && folder.uid() == user && folder.mode() & 0o077 == 0).then_some(Self(path))
    }

    /// An entry is its parts, their lengths and a checksum. It is mapped, which takes a fifth of the time of reading it.
    pub fn get<const PARTS: usize>(&self, key: &str) -> Option<[Bytes; PARTS]> {
        let file = File::open(self.0.join(key)).ok()?;
        let metadata = file.metadata().ok().filter(|metadata| metadata.len() <= MOST_BYTES)?;
        // SAFETY: the folder is private, and an entry is only ever replaced or deleted, which leaves a mapping as it is.
        let mut rest = Bytes::from_owner(unsafe { MmapOptions::new().populate().map(&file) }.ok()?);
        let (content, stored) = rest.split_last_chunk()?;
        if checksum(key, &[content]) != *stored {
            return None;
        }
        if metadata.modified().ok()?.elapsed().is_ok_and(|age| age > Duration::from_secs(3600)) {
            let _ = file.set_modified(SystemTime::now());
        }
        let parts_end = content.len().checked_sub(8 * PARTS)?;
        let lengths = content[parts_end..].as_chunks().0;
        let lengths: [usize; PARTS] = std::array::from_fn(|part| u64::from_le_bytes(lengths[part]) as usize);
        let total = lengths.iter().try_fold(0_usize, |total, &length| total.checked_add(length))?;
        (total == parts_end).then(|| lengths.map(|length| rest.split_to(length)))
    }

    pub fn put(&self, key: &str, parts: &[&[u8]]) {
        // Past `ulimit -f`, a write would raise a signal.
        let is_limited = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_FSIZE)
            .is_ok_and(|(limit, _)| limit < MOST_BYTES);
        let lengths: Vec<_> = parts.iter().map(|part| part.len() as u64).collect();
        let write = || {
            let lengths: Vec<_> = lengths.iter().flat_map(|length| length.to_le_bytes()).collect();
            let (mut file, content) = (tempfile::NamedTempFile::new_in(&self.0)?, [parts, &[&lengths]].concat());
            content.iter().try_for_each(|part| file.write_all(part))?;
            file.write_all(&checksum(key, &content))?;
            std::io::Result::<File>::Ok(file.persist(self.0.join(key))?)
        };
        if !is_limited && lengths.iter().sum::<u64>() <= LARGEST_ENTRY && write().is_ok() {
            self.shrink_to(MOST_BYTES);
        }
    }

    fn shrink_to(&self, most_bytes: u64) {
        let describe = |entry: fs::DirEntry| {
            entry.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len(), entry.path())))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(describe).collect();
        entries.sort();
        let mut newer_bytes = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            newer_bytes += bytes;
            if newer_bytes > most_bytes {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// The key of an entry of this kind, whose content the `facts` settle.
pub fn key(kind: &str, facts: &str) -> String {
    format!("{kind}-{}", hex::encode(&Sha256::digest(format!("{LAYOUT} {facts}"))[..16]))
}

fn checksum(key: &str, content: &[&[u8]]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    [key.as_bytes()].iter().chain(content).for_each(|part| hasher.update(part));
    hasher.finalize().to_le_bytes()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn it_gives_back_only_what_was_put_under_that_key_and_stays_bounded() {
        let home = tempfile::tempdir().unwrap();
        let cache = Cache::inside(&home.path().join(".cache")).unwrap();
        ["old", "new", "damaged"].iter().for_each(|key| cache.put(key, &[key.as_bytes(), b"", b"!"]));
        fs::write(cache.0.join("damaged"), b"changed0000").unwrap();
        fs::copy(cache.0.join("new"), cache.0.join("renamed")).unwrap();
        assert_eq!(
            ["new", "damaged", "renamed", "absent"].map(|key| cache.get(key)),
            [Some(["new", "", "!"].map(Bytes::from)), None, None, None]
        );
        assert_eq!(cache.get::<2>("new"), None);

        File::open(cache.0.join("old")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        cache.shrink_to(80);
        assert_eq!(["old", "new"].map(|key| cache.get::<3>(key).is_some()), [false, true]);

        fs::set_permissions(&cache.0, fs::Permissions::from_mode(0o750)).unwrap();
        assert!(Cache::inside(&home.path().join(".cache")).is_none());
    }
}
