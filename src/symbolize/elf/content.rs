//! The bytes of a target's file.
//!
//! Files are read, never mapped: a mapped file that is truncated kills the reader with SIGBUS,
//! and one that is overwritten yields another program's names.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

/// 32-bit DWARF can't address a larger section, and reading one would starve the target of memory.
pub const LARGEST_SECTION: u64 = 2 << 30;

pub enum Content {
    /// What is in the file from `start` on. That is 0, unless the file is an archive.
    File {
        file: File,
        stamp: Stamp,
        start: u64,
    },
    Memory(Vec<u8>),
}

/// A file's identity, size and modification time. It changes when the content does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

pub fn corrupt(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

/// Opens only a regular file, since a path from a target may name a pipe or a device.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(corrupt("not a regular file"));
    }
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).map_err(explain_limit)
}

pub fn explain_limit(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(libc::EMFILE) => {
            io::Error::new(io::ErrorKind::QuotaExceeded, "too many files are open; raise `ulimit -n`")
        }
        _ => error,
    }
}

impl Content {
    pub fn of(file: File, start: u64) -> io::Result<Self> {
        Ok(Self::File { stamp: Stamp::of(&file.metadata()?), file, start })
    }

    pub fn start(&self) -> u64 {
        if let Self::File { start, .. } = self { *start } else { 0 }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File { stamp, start, .. } => stamp.size.saturating_sub(*start),
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// The file's size and modification time, as a profile stores them.
    pub fn stamp(&self) -> String {
        match self {
            Self::File { stamp: Stamp { size, modified: (seconds, nanoseconds), .. }, .. } => {
                format!("{size} {seconds}.{nanoseconds:09}")
            }
            _ => String::new(),
        }
    }

    pub fn is_older_than(&self, time: SystemTime) -> bool {
        let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        matches!(self, Self::File { stamp, .. } if stamp.modified < (seconds.as_secs().cast_signed(), seconds.subsec_nanos().into()))
    }

    pub fn is_unchanged(&self) -> bool {
        match self {
            Self::File { file, stamp, .. } => file.metadata().is_ok_and(|metadata| Stamp::of(&metadata) == *stamp),
            Self::Memory(_) => true,
        }
    }

    /// Differs for every other file that is there now, and once this one has been written to, even if its times were set back.
    pub fn fingerprint(&self) -> Option<String> {
        let Self::File { file, stamp, start } = self else { return None };
        let metadata = file.metadata().ok().filter(|metadata| Stamp::of(metadata) == *stamp)?;
        Some(format!("{stamp:?} {start} {} {}", metadata.ctime(), metadata.ctime_nsec()))
    }

    pub fn read(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        let read = self.read_unchecked(offset, size);
        if self.is_unchanged() { read } else { Err(corrupt("the file was overwritten during the run")) }
    }

    /// Saves a system call, but the bytes may be those of a program that has overwritten this one.
    pub fn read_unchecked(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        let end = offset.checked_add(size).filter(|&end| end <= self.size()).ok_or(corrupt("the file is truncated"))?;
        if size > LARGEST_SECTION {
            return Err(corrupt("a section is larger than 2 GiB"));
        }
        match self {
            Self::Memory(bytes) => Ok(bytes[offset as usize..end as usize].to_vec()),
            Self::File { file, start, .. } => {
                let mut bytes = vec![0; size as usize];
                file.read_exact_at(&mut bytes, start + offset).map(|()| bytes)
            }
        }
    }
}
