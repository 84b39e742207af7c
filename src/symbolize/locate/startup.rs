//! The files that a program starts with, found without running it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::symbolize::elf::ElfFile;

/// The executable, and then its libraries in the loader's order. Empty for a script, and on any failure.
pub fn startup_files(program: &Path) -> Vec<PathBuf> {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let executable = match program.as_os_str().as_bytes().contains(&b'/') {
        true => Some(program.to_owned()),
        false => std::env::split_paths(&search).map(|directory| directory.join(program)).find(|path| path.is_file()),
    };
    let list = |executable: PathBuf| {
        let executable = executable.canonicalize().ok()?;
        let interpreter = ElfFile::open(&executable).ok()?.interpreter();
        let libraries = interpreter.map_or(Some(Vec::new()), |interpreter| libraries(&interpreter, &executable))?;
        Some([executable].into_iter().chain(libraries).collect())
    };
    executable.and_then(list).unwrap_or_default()
}

/// Asks the dynamic loader, as ldd does, since only the loader knows all its search rules.
fn libraries(loader: &Path, executable: &Path) -> Option<Vec<PathBuf>> {
    let listing = Command::new(loader).arg("--list").arg(executable).stdin(Stdio::null()).output().ok()?;
    let path = |line: &[u8]| {
        let line = line[..line.windows(4).rposition(|word| word == b" (0x")?].trim_ascii_start();
        let start = line.windows(4).position(|word| word == b" => ").map_or(0, |at| at + 4);
        Path::new(OsStr::from_bytes(&line[start..])).canonicalize().ok()
    };
    listing.status.success().then(|| listing.stdout.split(|&byte| byte == b'\n').filter_map(path).collect())
}
