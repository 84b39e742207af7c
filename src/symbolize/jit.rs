//! `/tmp/perf-PID.map`, where a JIT lists its code as `START SIZE NAME` lines.
//!
//! The lines carry no time, and a JIT reuses addresses. So the file is read often, and each line
//! is dated by the two looks between which it appeared.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::locate::Directory;
use crate::address::RuntimeAddress;
use crate::profile::text;

const LONGEST_LINE: usize = 8 << 10;
const MOST_BYTES_PER_LOOK: u64 = 16 << 20;

/// The lines that appeared between two looks.
#[derive(Debug, Default)]
pub struct JitUpdate {
    pub appeared: Range<u64>,
    pub functions: Vec<(Range<RuntimeAddress>, Arc<str>)>,
    pub warning: Option<String>,
}

/// One process's map, which need not exist yet.
pub struct JitFile {
    /// The process's own /tmp.
    directory: Option<Directory>,
    name: PathBuf,
    owner: u32,
    /// A map last written before this is from an earlier process with the same id.
    born: SystemTime,
    file: Option<File>,
    offset: u64,
    partial_line: Vec<u8>,
    last_look: u64,
    has_warned: bool,
}

impl JitFile {
    pub fn of_process(pid: u32, tid: u32) -> Self {
        let status = String::from_utf8_lossy(&fs::read(format!("/proc/{tid}/status")).unwrap_or_default()).into_owned();
        let numbers =
            |key| status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().split_whitespace();
        let own_pid = numbers("NStgid:").next_back().map_or(pid.to_string(), str::to_owned);
        let owner = numbers("Uid:").nth(1).and_then(|uid| uid.parse().ok()).unwrap_or(nix::unistd::geteuid().as_raw());
        let directory =
            Directory::open(Path::new(&format!("/proc/{tid}/root/tmp"))).or_else(|| Directory::open(Path::new("/tmp")));
        let name = format!("perf-{own_pid}.map").into();
        let born = SystemTime::now() - age(pid).unwrap_or(Duration::from_secs(1));
        Self {
            directory,
            name,
            owner,
            born,
            file: None,
            offset: 0,
            partial_line: Vec::new(),
            last_look: 0,
            has_warned: false,
        }
    }

    /// Reads what has been added. `now` is the clock that samples are stamped with.
    pub fn look(&mut self, now: impl Fn() -> u64) -> Option<JitUpdate> {
        let previous_look = std::mem::replace(&mut self.last_look, now());
        if self.file.is_none() {
            match self.open() {
                Ok(file) => self.file = file,
                Err(_) if std::mem::replace(&mut self.has_warned, true) => {}
                Err(warning) => return Some(JitUpdate { warning: Some(warning), ..JitUpdate::default() }),
            }
        }
        let file = self.file.as_ref()?;
        let size = file.metadata().ok()?.len();
        if size < self.offset {
            (self.offset, self.partial_line) = (0, Vec::new());
        }
        let mut added = vec![0; (size - self.offset).min(MOST_BYTES_PER_LOOK) as usize];
        file.read_exact_at(&mut added, self.offset).ok()?;
        self.offset += added.len() as u64;
        let functions = complete_lines(&mut self.partial_line, &added);
        (!functions.is_empty()).then(|| JitUpdate { appeared: previous_look..now(), functions, warning: None })
    }

    fn open(&self) -> Result<Option<File>, String> {
        let Some(path) = self.directory.as_ref().map(|directory| directory.join(&self.name)) else { return Ok(None) };
        let Ok(found) = path.symlink_metadata() else { return Ok(None) };
        let refusal = |why| format!("/tmp/{} was not used: {why}", self.name.display());
        if !found.is_file() {
            return Err(refusal("it is not a regular file"));
        }
        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
        let (metadata, file) =
            file.and_then(|file| Ok((file.metadata()?, file))).map_err(|_| refusal("it can't be read"))?;
        if metadata.uid() != 0 && metadata.uid() != self.owner {
            return Err(refusal("neither the target's user nor root owns it"));
        }
        Ok(metadata.modified().is_ok_and(|time| time >= self.born).then_some(file))
    }
}

/// How long ago the process started, rounded up for the coarse clock that dates files.
fn age(pid: u32) -> Option<Duration> {
    const MILLISECONDS_PER_TICK: u64 = 10;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let started = fields.split_whitespace().nth(19)?.parse::<u64>().ok()? * MILLISECONDS_PER_TICK;
    let uptime = Duration::from(nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME).ok()?);
    Some(uptime.checked_sub(Duration::from_millis(started))? + Duration::from_millis(20))
}

/// Parses the lines that `added` completes, and keeps the unfinished last one in `partial`.
fn complete_lines(partial: &mut Vec<u8>, added: &[u8]) -> Vec<(Range<RuntimeAddress>, Arc<str>)> {
    let mut functions = Vec::new();
    for piece in added.split_inclusive(|&byte| byte == b'\n') {
        partial.extend_from_slice(&piece[..piece.len().min(LONGEST_LINE - partial.len())]);
        if piece.ends_with(b"\n") {
            functions.extend(parse_line(&text(partial)));
            partial.clear();
        }
    }
    functions
}

fn parse_line(line: &str) -> Option<(Range<RuntimeAddress>, Arc<str>)> {
    fn number(fields: &str) -> Option<(u64, &str)> {
        let (digits, rest) = fields.trim_start().split_once([' ', '\t'])?;
        let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
        Some((u64::from_str_radix(digits, 16).ok()?, rest))
    }
    let (start, rest) = number(line.trim_start_matches('\u{feff}'))?;
    let (size, name) = number(rest)?;
    let range = RuntimeAddress(start)..RuntimeAddress(start.checked_add(size)?);
    (size != 0 && !name.trim().is_empty()).then(|| (range, name.trim().into()))
}

#[derive(Clone)]
struct Piece {
    end: RuntimeAddress,
    name: Arc<str>,
    appeared: Range<u64>,
    /// What was here before, unless several things came and went between the two looks.
    before: Before,
}

#[derive(Clone)]
enum Before {
    Nothing,
    Named(Arc<str>, u64),
    Unclear,
}

/// Which function an address belongs to, over time.
#[derive(Default)]
pub struct JitSymbols {
    pieces: BTreeMap<RuntimeAddress, Piece>,
}

impl JitSymbols {
    pub fn apply(&mut self, update: JitUpdate) {
        for (range, name) in update.functions {
            self.split_at(range.start);
            self.split_at(range.end);
            let old: Vec<_> = self.pieces.extract_if(range.clone(), |_, _| true).collect();
            let piece = |end, before| Piece { end, name: name.clone(), appeared: update.appeared.clone(), before };
            let mut next = range.start;
            for (start, old) in old {
                if next < start {
                    self.pieces.insert(next, piece(start, Before::Nothing));
                }
                next = old.end;
                let replacement = match &old {
                    old if old.name == name => old.clone(),
                    old if old.appeared == update.appeared => piece(old.end, Before::Unclear),
                    old if matches!(old.before, Before::Nothing) => piece(old.end, Before::Named(old.name.clone(), 0)),
                    old => piece(old.end, Before::Named(old.name.clone(), old.appeared.end)),
                };
                self.pieces.insert(start, replacement);
            }
            if next < range.end {
                self.pieces.insert(next, piece(range.end, Before::Nothing));
            }
        }
    }

    fn split_at(&mut self, address: RuntimeAddress) {
        if let Some((_, piece)) = self.pieces.range_mut(..address).next_back().filter(|(_, piece)| piece.end > address)
        {
            let rest = piece.clone();
            piece.end = address;
            self.pieces.insert(address, rest);
        }
    }

    pub fn lists(&self, address: RuntimeAddress) -> bool {
        self.piece(address).is_some()
    }

    /// `None` also when the address was being reused just then. The first function listed at an
    /// address holds from the start, since many JITs buffer their map or write it at exit.
    pub fn name(&self, address: RuntimeAddress, time: u64) -> Option<&Arc<str>> {
        let piece = self.piece(address)?;
        match &piece.before {
            Before::Nothing => Some(&piece.name),
            _ if time >= piece.appeared.end => Some(&piece.name),
            Before::Named(name, since) if (*since..piece.appeared.start).contains(&time) => Some(name),
            _ => None,
        }
    }

    fn piece(&self, address: RuntimeAddress) -> Option<&Piece> {
        self.pieces.range(..=address).next_back().map(|(_, piece)| piece).filter(|piece| address < piece.end)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn update(appeared: Range<u64>, text: &str) -> JitUpdate {
        JitUpdate { appeared, functions: complete_lines(&mut Vec::new(), text.as_bytes()), warning: None }
    }

    #[test]
    fn a_reused_address_has_the_name_of_its_time() {
        let mut symbols = JitSymbols::default();
        symbols.apply(update(10..20, "1000 100 old\n"));
        symbols.apply(update(50..60, "0x1080 0x100 new name\r\n"));
        let name = |address, time| symbols.name(RuntimeAddress(address), time).map(|name| &**name);
        assert_eq!([5, 49, 55, 60].map(|time| name(0x1090, time)), [Some("old"), Some("old"), None, Some("new name")]);
        assert_eq!([name(0x1000, 70), name(0x117f, 70), name(0x1180, 70)], [Some("old"), Some("new name"), None]);
    }

    #[test]
    fn two_owners_listed_at_once_name_no_earlier_sample() {
        let mut symbols = JitSymbols::default();
        symbols.apply(update(50..60, "1000 100 first\n1000 100 second\n"));
        assert_eq!(symbols.name(RuntimeAddress(0x1000), 30), None);
    }

    proptest! {
        #[test]
        fn where_a_read_ends_makes_no_difference(text in "([0-9a-f]{1,17} [0-9a-fx]{0,3} [a-z é]{0,6}\n){0,6}[0-9 a]{0,9}", cut in 0..200_usize) {
            let (first, second) = text.as_bytes().split_at(cut.min(text.len()));
            let mut partial = Vec::new();
            let mut pieced = complete_lines(&mut partial, first);
            pieced.extend(complete_lines(&mut partial, second));
            prop_assert!(pieced.len() <= text.matches('\n').count());
            prop_assert_eq!(pieced, complete_lines(&mut Vec::new(), text.as_bytes()));
        }
    }
}
