//! Files that pmcprof writes. What was there stays until its replacement is certain.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use nix::unistd::{AccessFlags, access};
use tempfile::TempPath;

use super::say;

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
        io::ErrorKind::OutOfMemory => return anyhow!("out of memory; raise `ulimit -v`, or the container's limit"),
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

    /// For a profile, which stays locked until every copy of `file` is closed. The file that had the name becomes `NAME.old`,
    /// unless it is locked: then it is still being recorded, and this one takes a name beside it.
    pub fn commit_keeping_old(self) -> io::Result<Committed> {
        let Some(mut temporary) = self.temporary else { return Ok(Committed::AsNamed) };
        // Where the file system has no locks, recordings can't know of each other.
        let _ = self.file.try_lock();
        loop {
            match temporary.persist_noclobber(&self.path) {
                Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => temporary = refusal.path,
                other => return other.map(|()| Committed::AsNamed).map_err(Into::into),
            }
            // Holding the old file's lock keeps any other recording from replacing it at the same time.
            let old = File::options().write(true).open(&self.path).ok();
            if let Some(old) = &old {
                let kept = self.path.with_added_extension("old");
                let is_locked = |file: &File| matches!(file.try_lock(), Err(TryLockError::WouldBlock));
                if is_locked(old)
                    || kept.is_file() && File::options().write(true).open(&kept).is_ok_and(|kept| is_locked(&kept))
                {
                    return persist_beside(temporary, &self.path).map(Committed::Beside);
                }
                let (held, named) = (old.metadata()?, fs::metadata(&self.path));
                if named.is_ok_and(|named| named.ino() != held.ino()) {
                    continue;
                } else if held.len() > 0 {
                    // With a link, there is no moment at which a kill leaves the name without a file.
                    let _ = fs::remove_file(&kept);
                    fs::hard_link(&self.path, &kept).or_else(|_| fs::rename(&self.path, &kept))?;
                }
            }
            temporary.persist(&self.path)?;
            return Ok(Committed::AsNamed);
        }
    }
}

pub enum Committed {
    AsNamed,
    Beside(PathBuf),
}

impl Committed {
    /// The file's name. If it isn't the one that was asked for, the user is told.
    pub fn announced(self, asked: &Path) -> PathBuf {
        let Self::Beside(beside) = self else { return asked.into() };
        let here = std::env::current_dir().unwrap_or_default();
        let beside = beside.strip_prefix(here).unwrap_or(&beside);
        say(format_args!(
            "another recording is writing {}, so this one goes to {}; -o takes %p for the process id",
            asked.display(),
            beside.display()
        ));
        beside.into()
    }
}

/// Processes in containers and on other hosts can have one id.
fn persist_beside(mut temporary: TempPath, path: &Path) -> io::Result<PathBuf> {
    let mut name = path.with_added_extension(std::process::id().to_string());
    for number in 2.. {
        match temporary.persist_noclobber(&name) {
            Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => temporary = refusal.path,
            other => return other.map(|()| name).map_err(Into::into),
        }
        name = path.with_added_extension(format!("{}-{number}", std::process::id()));
    }
    Err(io::ErrorKind::AlreadyExists.into())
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
    if path.is_file() && File::open(path).is_ok_and(|file| is_recording(&file)) {
        bail!("{} is a profile and would be overwritten; name another file for the output", path.display());
    }
    Ok(())
}

fn is_recording(file: &File) -> bool {
    let mut start = [0; 8];
    file.read_exact_at(&mut start, 0).is_ok()
        && (crate::profile::is_profile(&start[..]) || crate::import::is_perf_data(&start))
}

pub fn goes_to_terminal(path: Option<&Path>) -> bool {
    path.is_none_or(is_stdout) && io::stdout().is_terminal()
}
