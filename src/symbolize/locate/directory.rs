//! Paths inside a target's root directory.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// A directory held open, so that it can be searched after its process and namespace are gone.
#[derive(Debug)]
pub struct Directory(File);

impl Directory {
    pub fn open(path: &Path) -> Option<Self> {
        File::options().read(true).custom_flags(libc::O_PATH | libc::O_DIRECTORY).open(path).ok().map(Self)
    }

    pub fn join(&self, path: &Path) -> PathBuf {
        under(&crate::host::task_path("self", format_args!("fd/{}", self.0.as_raw_fd())), path)
    }
}

/// `path`, even an absolute one, below `root`.
pub(super) fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
