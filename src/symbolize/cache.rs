//! What is slow to get and the same in every run, kept in the user's cache folder.
//!
//! An entry's key must settle its content. Any failure only means that the work is done again.

use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use nix::sys::statfs::statfs;

/// Beyond this, the entries that were used longest ago are deleted.
const MOST_BYTES: u64 = 256 << 20;
pub const LARGEST_ENTRY: u64 = MOST_BYTES / 4;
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

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let mut file = File::open(self.0.join(key)).ok()?;
        let metadata = file.metadata().ok().filter(|metadata| metadata.len() <= LARGEST_ENTRY + 4)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (content, stored) = bytes.split_last_chunk()?;
        if checksum(key, content) != *stored {
            return None;
        }
        if metadata.modified().ok()?.elapsed().is_ok_and(|age| age > Duration::from_secs(3600)) {
            let _ = file.set_modified(SystemTime::now());
        }
        bytes.truncate(content.len());
        Some(bytes)
    }

    pub fn put(&self, key: &str, content: &[u8]) {
        // Past `ulimit -f`, a write would raise a signal.
        let is_limited = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_FSIZE)
            .is_ok_and(|(limit, _)| limit < MOST_BYTES);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(content).and_then(|()| file.write_all(&checksum(key, content)))?;
            std::io::Result::<File>::Ok(file.persist(self.0.join(key))?)
        };
        if !is_limited && content.len() as u64 <= LARGEST_ENTRY && write().is_ok() {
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

fn checksum(key: &str, content: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key.as_bytes());
    hasher.update(content);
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
        ["old", "new", "damaged"].iter().for_each(|key| cache.put(key, key.as_bytes()));
        fs::write(cache.0.join("damaged"), b"changed0000").unwrap();
        fs::copy(cache.0.join("new"), cache.0.join("renamed")).unwrap();
        assert_eq!(
            ["new", "damaged", "renamed", "absent"].map(|key| cache.get(key)),
            [Some(b"new".into()), None, None, None]
        );

        File::open(cache.0.join("old")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        cache.shrink_to(25);
        assert_eq!(["old", "new"].map(|key| cache.get(key).is_some()), [false, true]);

        fs::set_permissions(&cache.0, fs::Permissions::from_mode(0o750)).unwrap();
        assert!(Cache::inside(&home.path().join(".cache")).is_none());
    }
}
