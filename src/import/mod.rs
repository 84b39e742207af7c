//! Other tools' files, as chunks of our own. A file is known by its content.

mod binaries;
mod folded;
mod gmon;
mod perf_data;
mod pprof;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};

use crate::profile::limits::{self, Excess};
use crate::profile::{self, Builder, Chunk, End, EventInfo, Header, Import, Run, Totals};
use crate::symbolize::SearchPath;

#[derive(Default)]
pub struct Options {
    pub search: SearchPath,
    /// The program that a gmon.out is of.
    pub exe: Option<PathBuf>,
}

struct Format {
    /// Takes the file's first bytes.
    fits: fn(&[u8]) -> bool,
    read: fn(Input, &Options) -> Result<Vec<Chunk>>,
}

/// Folded stacks have no signature, so they come last.
const FORMATS: [Format; 4] = [perf_data::FORMAT, gmon::FORMAT, pprof::FORMAT, folded::FORMAT];

/// What users bring that can't be read: its first bytes, what it is, and what to do.
const REFUSED: [(&[u8], &str); 8] = [
    (b"\x7fELF", "a program, not a profile; profile it with `pmcprof run PROG`"),
    (b"\0\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0", GPERFTOOLS),
    (b"\0\0\0\0\x03\0\0\0\0\0\0\0", GPERFTOOLS),
    (b"heap profile:", GPERFTOOLS),
    (b"PERFFILE", "a perf.data file from before Linux 3.4, which only `perf report` reads"),
    (b"PK\x03\x04", "a zip archive; unpack the profile from it"),
    (b"\xfd7zXZ\0", "packed by xz; unpack it first"),
    (b"BZh9", "packed by bzip2; unpack it first"),
];
const GPERFTOOLS: &str = "in the legacy format of gperftools; convert it with `pprof -proto PROG FILE > cpu.pb.gz`";
const UNKNOWN: &str =
    "this is not a pmcprof profile, nor perf.data, pprof or folded stacks; record one with `pmcprof run PROG`";

/// A regular file, at its start.
struct Input {
    file: File,
    bytes: u64,
    /// The size of what the user gave, before it was unpacked. The limits go by this.
    given_bytes: u64,
}

pub enum Opened {
    Own(Box<dyn Read + Send>),
    /// With the size of the file that they came from.
    Imported(Vec<Chunk>, u64),
}

/// `file` may be a pipe, and may be packed by gzip or zstd.
pub fn open(mut file: File, options: &Options) -> Result<Opened> {
    let start = first_bytes(&mut file)?;
    if profile::is_profile(&start[..]) {
        return Ok(Opened::Own(Box::new(BufReader::new(io::Cursor::new(start).chain(file)))));
    }
    // A device such as /dev/zero is not worth copying.
    if !file.metadata()?.is_file() && start.iter().all(|&byte| byte == 0) {
        bail!(UNKNOWN);
    }
    let mut file = if file.metadata()?.is_file() { file } else { spooled((&start[..]).chain(file), MOST_SPOOLED)? };
    file.rewind()?;
    let given_bytes = file.metadata()?.len();
    let most = limits::most_unpacked(given_bytes);
    let unpacked = match &start[..] {
        [0x1f, 0x8b, ..] => spooled(flate2::read::MultiGzDecoder::new(file), most),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => spooled(zstd::Decoder::new(file)?, most),
        _ => Ok(file),
    };
    let mut file = unpacked.context("it can't be unpacked")?;
    let start = first_bytes(&mut file)?;
    file.rewind()?;
    if profile::is_profile(&start[..]) {
        return Ok(Opened::Own(Box::new(BufReader::new(file))));
    }
    if let Some((_, what)) = REFUSED.iter().find(|(signature, _)| start.starts_with(signature)) {
        bail!("this is {what}");
    }
    let input = Input { bytes: file.metadata()?.len(), file, given_bytes };
    let format = FORMATS.iter().find(|format| (format.fits)(&start)).ok_or(anyhow!(UNKNOWN))?;
    Ok(Opened::Imported((format.read)(input, options)?, given_bytes))
}

pub fn is_perf_data(start: &[u8]) -> bool {
    (perf_data::FORMAT.fits)(start)
}

/// A pipe may have no end.
const MOST_SPOOLED: u64 = 16 << 30;

fn first_bytes(file: &mut File) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(4096).read_to_end(&mut start).map(|_| start)
}

fn spooled(input: impl Read, most: u64) -> Result<File> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a directory with room")?;
    match io::copy(&mut input.take(most + 1), &mut file) {
        Ok(bytes) if bytes > most => bail!("it comes to over {} MiB; give it as a plain file", most >> 20),
        Ok(_) => Ok(file.rewind().map(|()| file)?),
        Err(error) if error.raw_os_error().is_some() => bail!("{error}; check the file, and that TMPDIR has room"),
        Err(error) => bail!("it is truncated or damaged ({error}); copy it again"),
    }
}

impl Input {
    /// Refuses a profile that has outgrown its file. An entry is a stack, a sample or the like.
    fn check_size(&self, entries: usize) -> Result<(), Excess> {
        const BYTES_PER_ENTRY: u64 = 40;
        limits::check_size(self.given_bytes, entries as u64 * BYTES_PER_ENTRY)
    }
}

/// For a format that has only sums.
fn header_of_sums(format: &str, events: Vec<EventInfo>, lacks_threads: bool) -> Header {
    let import =
        Import { format: format.into(), lacks_times: true, lacks_cpus: true, lacks_threads, lacks_quality: true };
    Header { events: events.into_iter().collect(), import: Some(import), ..Header::default() }
}

/// `weights` has each event's sum.
fn finished(mut builder: Builder, weights: &[u64], elapsed_ns: u64) -> Vec<Chunk> {
    builder.set_totals(weights.iter().map(|&count| Totals { count, ..Totals::default() }).collect());
    builder.end_run(Run { elapsed_ns: Some(0), ..Run::default() });
    builder.end(End { elapsed_ns, ..End::default() });
    builder.take_chunks()
}
