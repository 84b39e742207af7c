//! What /proc says of a task, for when the kernel's own records are missing.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::stream::{FileIdentity, Mapping, Task};
use crate::address::{FileOffset, RuntimeAddress};

pub fn name(tid: u32) -> Option<OsString> {
    let mut name = fs::read(format!("/proc/{tid}/comm")).ok()?;
    name.pop();
    Some(OsString::from_vec(name))
}

/// Whether the task exists and has not begun to exit.
pub fn is_alive(tid: u32) -> bool {
    const EXITING: u64 = 4;
    let stat = fs::read(format!("/proc/{tid}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    let flags =
        String::from_utf8_lossy(after_name).split_whitespace().nth(6).and_then(|flags| flags.parse::<u64>().ok());
    flags.is_some_and(|flags| flags & EXITING == 0)
}

/// Read through the thread's own directory: the process's is empty once its first thread has exited.
pub fn executable_mappings(task: Task) -> Vec<Mapping> {
    let maps = fs::read(format!("/proc/{}/maps", task.tid)).unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(|line| executable_mapping(line, task)).collect()
}

fn executable_mapping(line: &[u8], task: Task) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = field()?.split_once('-')?;
    if !field()?.contains('x') {
        return None;
    }
    let offset = FileOffset(hex(field()?)?);
    let (major, minor) = field()?.split_once(':')?;
    let inode = field()?.parse().ok()?;
    Some(Mapping {
        task,
        range: RuntimeAddress(hex(start)?)..RuntimeAddress(hex(end)?),
        offset,
        path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        identity: FileIdentity::Inode { major: hex(major)? as u32, minor: hex(minor)? as u32, inode },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces_and_data_is_skipped() {
        let task = Task { pid: 1, tid: 1 };
        let mapping = executable_mapping(b"1000-3000 r-xp 00002000 fe:01 77      /a b/c (deleted)", task).unwrap();
        assert_eq!(mapping.path.to_str(), Some("/a b/c (deleted)"));
        assert_eq!(mapping.offset, FileOffset(0x2000));
        assert_eq!(mapping.identity, FileIdentity::Inode { major: 254, minor: 1, inode: 77 });
        assert_eq!(executable_mapping(b"1000-3000 rw-p 00000000 00:00 0 ", task), None);
    }
}
