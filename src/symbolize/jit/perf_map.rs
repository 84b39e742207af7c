//! `/tmp/perf-PID.map`, where a JIT lists its code as `START SIZE NAME` lines.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::{JitFunction, JitProcess, JitSource};
use crate::address::RuntimeAddress;
use crate::profile::text;

const LONGEST_LINE: usize = 8 << 10;
const MOST_BYTES_PER_READ: u64 = 16 << 20;

#[derive(Default)]
struct PerfMap {
    file: Option<File>,
    offset: u64,
    partial_line: Vec<u8>,
    has_warned: bool,
}

pub fn open() -> Box<dyn JitSource> {
    Box::<PerfMap>::default()
}

impl JitSource for PerfMap {
    fn read_new(&mut self, process: &JitProcess) -> Result<Vec<JitFunction>, String> {
        if self.file.is_none() {
            match open_if_trusted(process) {
                Ok(file) => self.file = file,
                Err(_) if std::mem::replace(&mut self.has_warned, true) => {}
                Err(warning) => return Err(warning),
            }
        }
        Ok(self.read_added_lines().unwrap_or_default())
    }
}

impl PerfMap {
    fn read_added_lines(&mut self) -> Option<Vec<JitFunction>> {
        let file = self.file.as_ref()?;
        let size = file.metadata().ok()?.len();
        if size < self.offset {
            (self.offset, self.partial_line) = (0, Vec::new());
        }
        let mut added = vec![0; (size - self.offset).min(MOST_BYTES_PER_READ) as usize];
        file.read_exact_at(&mut added, self.offset).ok()?;
        self.offset += added.len() as u64;
        Some(complete_lines(&mut self.partial_line, &added))
    }
}

/// `None` if the process has written no map yet.
fn open_if_trusted(process: &JitProcess) -> Result<Option<File>, String> {
    let name = format!("perf-{}.map", process.own_pid);
    let Some(path) = process.tmp.as_ref().map(|tmp| tmp.join(Path::new(&name))) else { return Ok(None) };
    let Ok(found) = path.symlink_metadata() else { return Ok(None) };
    let refusal = |why| format!("/tmp/{name} was not used: {why}");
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
pub(super) fn complete_lines(partial: &mut Vec<u8>, added: &[u8]) -> Vec<JitFunction> {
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

fn parse_line(line: &str) -> Option<JitFunction> {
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
