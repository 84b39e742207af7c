//! Everything that is read from /proc and /sys.
//!
//! Each path is made by [`path`], so a test can put a folder of its own in their place.

pub mod cpus;
mod identity;
pub mod loaded;
mod machine;
mod maps;
#[cfg(feature = "cli")]
mod memory;
mod processes;
mod shared_memory;
#[cfg(feature = "cli")]
mod sockets;
mod task;
mod thread_files;

use std::fmt::Display;
use std::fs;
use std::io::Read;
use std::path::PathBuf;

pub use identity::*;
pub use machine::*;
pub use maps::*;
#[cfg(feature = "cli")]
pub use memory::*;
pub use processes::*;
pub use shared_memory::*;
#[cfg(feature = "cli")]
pub use sockets::*;
pub use task::*;
pub use thread_files::*;

#[cfg(test)]
thread_local! {
    static FAKE_ROOT: std::cell::RefCell<Option<PathBuf>> = const { std::cell::RefCell::new(None) };
}

fn path(below_root: impl Display) -> PathBuf {
    #[cfg(test)]
    if let Some(root) = FAKE_ROOT.with_borrow(Clone::clone) {
        return root.join(below_root.to_string());
    }
    format!("/{below_root}").into()
}

/// Bytes that aren't UTF-8, which a thread's name can have, are replaced.
fn text(below_root: impl Display) -> Option<String> {
    // These files all claim to be empty, so `fs::read` would begin with tiny reads.
    let mut bytes = Vec::with_capacity(4096);
    fs::File::open(path(below_root)).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Runs `test` with these files as all there is of /proc and /sys.
#[cfg(test)]
pub fn with_fake<T>(files: &[(&str, &str)], test: impl FnOnce() -> T) -> T {
    let root = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let file = root.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }
    FAKE_ROOT.set(Some(root.path().into()));
    let result = test();
    FAKE_ROOT.set(None);
    result
}
