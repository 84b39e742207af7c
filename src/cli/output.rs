//! Files that pmcprof writes. What was there stays until its replacement is certain.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use nix::unistd::{AccessFlags, access};
use tempfile::TempPath;

/// A file that takes its name only when told to.
pub struct PendingFile {
    pub file: File,
    /// `None` for a device or a pipe, which is written in place.
    temporary: Option<TempPath>,
    path: PathBuf,
}

pub const PRIVATE: u32 = 0o600;
pub const SHARED: u32 = 0o666;

/// An I/O error in words, without its number.
pub fn reason(error: &io::Error) -> String {
    error
        .raw_os_error()
        .map_or_else(|| error.to_string(), |code| nix::errno::Errno::from_raw(code).desc().to_lowercase())
}

pub fn cannot_write(path: &Path, error: &io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        // The fault is in what was to be written, and the message has its own remedy.
        io::ErrorKind::InvalidData => return anyhow!("cannot write {}: {error}", path.display()),
        io::ErrorKind::NotFound => "create its directory, or choose another file",
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space, or choose another file",
        _ => "choose another file",
    };
    anyhow!("cannot write {}: {}; {remedy} with -o", path.display(), reason(error))
}

impl PendingFile {
    pub fn create(path: &Path, mode: u32) -> io::Result<Self> {
        match fs::metadata(path) {
            Ok(existing) if !existing.is_file() => {
                return Ok(Self { file: File::options().write(true).open(path)?, temporary: None, path: path.into() });
            }
            Ok(_) => access(path, AccessFlags::W_OK)?,
            Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => return Err(nix::Error::EISDIR.into()),
            Err(error) if error.kind() != io::ErrorKind::NotFound || path.file_name().is_none() => return Err(error),
            Err(_) => {}
        }
        // A link keeps pointing at the result.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        access(directory, AccessFlags::W_OK)?;
        let temporary = tempfile::Builder::new()
            .prefix(".pmcprof-")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(directory)?;
        let (file, temporary) = temporary.into_parts();
        Ok(Self { file, temporary: Some(temporary), path })
    }

    pub fn commit(self) -> io::Result<()> {
        self.temporary.map_or(Ok(()), |temporary| Ok(temporary.persist(&self.path)?))
    }

    /// The file that had the name becomes `NAME.old`.
    pub fn commit_keeping_old(self) -> io::Result<()> {
        if self.temporary.is_some() && fs::metadata(&self.path).is_ok_and(|old| old.len() > 0) {
            // With a link, there is no moment at which a kill leaves the name without a file.
            let old = self.path.with_added_extension("old");
            let _ = fs::remove_file(&old);
            fs::hard_link(&self.path, &old).or_else(|_| fs::rename(&self.path, &old))?;
        }
        self.commit()
    }
}

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// Sends what `write` produces to `path`, or to stdout. A reader that stops early is no error.
pub fn deliver(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        let written = write(&mut out).and_then(|()| out.flush());
        written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    };
    let Some(path) = path.filter(|path| !is_stdout(path)) else {
        return buffered(&mut io::stdout().lock()).context("cannot write to stdout");
    };
    refuse_to_replace_profile(path)?;
    let written = PendingFile::create(path, SHARED)
        .and_then(|mut pending| buffered(&mut pending.file).and_then(|()| pending.commit()));
    written.map_err(|error| cannot_write(path, &error))
}

/// `-o` names the profile for `run`, so it is an easy slip to give it the profile elsewhere too.
pub fn refuse_to_replace_profile(path: &Path) -> Result<()> {
    if path.is_file() && File::open(path).is_ok_and(crate::profile::is_profile) {
        bail!("{} is a profile and would be overwritten; name another file for the output", path.display());
    }
    Ok(())
}

pub fn goes_to_terminal(path: Option<&Path>) -> bool {
    path.is_none_or(is_stdout) && io::stdout().is_terminal()
}
