//! The files that a program starts with, found without running it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::symbolize::elf::ElfFile;

/// The options of glibc's and musl's loaders whose value is the next argument.
const OPTIONS_WITH_VALUE: [&str; 7] = [
    "--argv0",
    "--audit",
    "--glibc-hwcaps-mask",
    "--glibc-hwcaps-prepend",
    "--inhibit-rpath",
    "--library-path",
    "--preload",
];

/// The executable, and then its libraries in the loader's order. Empty for a script, and on any failure.
pub fn startup_files(command: &[OsString]) -> Vec<PathBuf> {
    let list = || {
        let (program, arguments) = command.split_first()?;
        let path = in_path(Path::new(program))?;
        let started = ElfFile::open(&path).ok()?.into_loaded();
        let (options, executable) = if started.is_loader() { split_options(arguments)? } else { (&[][..], &*path) };
        let executable = executable.canonicalize().ok()?;
        let libraries = match ElfFile::open(&executable).ok()?.interpreter() {
            Some(_) if started.is_loader() => libraries(&path, options, &executable)?,
            Some(interpreter) => libraries(&interpreter, options, &executable)?,
            None => Vec::new(),
        };
        Some([executable].into_iter().chain(libraries).collect())
    };
    list().unwrap_or_default()
}

fn in_path(program: &Path) -> Option<PathBuf> {
    if program.as_os_str().as_bytes().contains(&b'/') {
        return Some(program.to_owned());
    }
    let search = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&search).map(|directory| directory.join(program)).find(|path| path.is_file())
}

/// A loader's own options, and the program that follows them.
fn split_options(arguments: &[OsString]) -> Option<(&[OsString], &Path)> {
    let mut count = 0;
    loop {
        match arguments.get(count)?.to_str() {
            Some("--") => return Some((&arguments[..count], Path::new(arguments.get(count + 1)?))),
            Some(option) if OPTIONS_WITH_VALUE.contains(&option) => count += 2,
            Some(option) if option.starts_with("--") => count += 1,
            _ => return Some((&arguments[..count], Path::new(&arguments[count]))),
        }
    }
}

/// Asks the dynamic loader, as ldd does, since only the loader knows all its search rules.
fn libraries(loader: &Path, options: &[OsString], executable: &Path) -> Option<Vec<PathBuf>> {
    let listing =
        Command::new(loader).arg("--list").args(options).arg(executable).stdin(Stdio::null()).output().ok()?;
    let path = |line: &[u8]| {
        let line = line[..line.windows(4).rposition(|word| word == b" (0x")?].trim_ascii_start();
        let start = line.windows(4).position(|word| word == b" => ").map_or(0, |at| at + 4);
        Path::new(OsStr::from_bytes(&line[start..])).canonicalize().ok()
    };
    listing.status.success().then(|| listing.stdout.split(|&byte| byte == b'\n').filter_map(path).collect())
}
