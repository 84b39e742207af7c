//! `/tmp/perf-PID.map`, where a JIT lists its code as `START SIZE NAME` lines.

use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::{JitFunction, JitProcess, JitSource};
use crate::address::RuntimeAddress;
use crate::profile::text;

const LONGEST_LINE: usize = 8 << 10;
const MOST_BYTES_PER_READ: u64 = 16 << 20;
/// If this many bytes before the end of the last read are unchanged, the map has only grown.
const COMPARED_BYTES: usize = 256;

#[derive(Default)]
struct PerfMap {
    open: Option<OpenMap>,
    has_warned: bool,
}

struct OpenMap {
    file: File,
    offset: u64,
    /// As of the last read.
    modified: Option<SystemTime>,
    last_bytes: Vec<u8>,
    partial_line: Vec<u8>,
}

pub fn open() -> Box<dyn JitSource> {
    Box::<PerfMap>::default()
}

impl JitSource for PerfMap {
    fn undated_file(&self) -> Option<&File> {
        self.open.as_ref().map(|open| &open.file)
    }

    fn read_new(&mut self, process: &mut JitProcess) -> Result<Vec<Arc<JitFunction>>, String> {
        let Some(path) = process.tmp.as_ref().map(|tmp| tmp.join(Path::new(&file_name(process)))) else {
            return Ok(Vec::new());
        };
        let mut functions = self.open.as_mut().and_then(OpenMap::read_added_lines).unwrap_or_default();
        let Ok(found) = path.symlink_metadata() else { return Ok(functions) };
        let open_inode = self.open.as_ref().and_then(|open| Some(open.file.metadata().ok()?.ino()));
        if open_inode != Some(found.ino()) && functions.is_empty() {
            match open_if_trusted(process, &path, &found) {
                Ok(file) => self.open = file.map(OpenMap::new),
                Err(_) if std::mem::replace(&mut self.has_warned, true) => {}
                Err(warning) => return Err(warning),
            }
            functions.extend(self.open.as_mut().and_then(OpenMap::read_added_lines).unwrap_or_default());
        }
        Ok(functions)
    }
}

impl OpenMap {
    fn new(file: File) -> Self {
        Self { file, offset: 0, modified: None, last_bytes: Vec::new(), partial_line: Vec::new() }
    }

    fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }

    /// A map that has been written anew is read from its start.
    fn read_added_lines(&mut self) -> Option<Vec<Arc<JitFunction>>> {
        let metadata = self.file.metadata().ok()?;
        let (size, compared) = (metadata.len(), self.last_bytes.len() as u64);
        let was_modified = std::mem::replace(&mut self.modified, metadata.modified().ok()) != self.modified;
        if size == self.offset && !was_modified {
            return None;
        }
        if size <= self.offset || self.read(self.offset - compared, compared).as_ref() != Some(&self.last_bytes) {
            (self.offset, self.last_bytes, self.partial_line) = Default::default();
        }
        let added = self.read(self.offset, (size - self.offset).min(MOST_BYTES_PER_READ))?;
        self.offset += added.len() as u64;
        self.last_bytes.extend(&added[added.len().saturating_sub(COMPARED_BYTES)..]);
        self.last_bytes.drain(..self.last_bytes.len().saturating_sub(COMPARED_BYTES));
        Some(complete_lines(&mut self.partial_line, &added))
    }
}

fn file_name(process: &JitProcess) -> String {
    format!("perf-{}.map", process.own_pid)
}

/// `None` if the map is an earlier process's.
fn open_if_trusted(process: &JitProcess, path: &Path, found: &Metadata) -> Result<Option<File>, String> {
    let refusal = |why| format!("/tmp/{} was not used: {why}", file_name(process));
    if !found.is_file() {
        return Err(refusal("it is not a regular file"));
    }
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    let (metadata, file) =
        file.and_then(|file| Ok((file.metadata()?, file))).map_err(|_| refusal("it can't be read"))?;
    if metadata.uid() != 0 && metadata.uid() != process.uid {
        return Err(refusal("neither the target's user nor root owns it"));
    }
    Ok(metadata.modified().is_ok_and(|time| time >= process.started).then_some(file))
}

/// Parses the lines that `added` completes, and keeps the unfinished last one in `partial`.
pub(super) fn complete_lines(partial: &mut Vec<u8>, added: &[u8]) -> Vec<Arc<JitFunction>> {
    let mut functions = Vec::new();
    for piece in added.split_inclusive(|&byte| byte == b'\n') {
        partial.extend_from_slice(&piece[..piece.len().min(LONGEST_LINE - partial.len())]);
        if piece.ends_with(b"\n") {
            functions.extend(parse_line(&text(partial)).map(Arc::new));
            partial.clear();
        }
    }
    functions
}

fn parse_line(line: &str) -> Option<JitFunction> {
    fn number(fields: &str) -> Option<(u64, &str)> {
        let (digits, rest) = fields.trim_start().split_once([' ', '\t'])?;
        let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
        Some((u64::from_str_radix(digits, 16).ok()?, rest))
    }
    let (start, rest) = number(line.trim_start_matches('\u{feff}'))?;
    let (size, name) = number(rest)?;
    let range = RuntimeAddress(start)..RuntimeAddress(start.checked_add(size)?);
    (size != 0 && !name.trim().is_empty()).then(|| JitFunction::named(range, name.trim()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
