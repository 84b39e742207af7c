//! A process's mappings.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::path;

/// One line of `maps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapsEntry {
    pub range: Range<u64>,
    pub is_executable: bool,
    pub is_writable: bool,
    pub is_shared: bool,
    pub offset: u64,
    /// The major and minor number.
    pub device: (u32, u32),
    pub inode: u64,
    pub path: PathBuf,
}

/// `task` is a thread's id or `self`. A process's own id gives nothing once its first thread has exited.
pub fn maps(task: impl Display) -> Vec<MapsEntry> {
    let maps = fs::read(path(format_args!("proc/{task}/maps"))).unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(parse).collect()
}

fn parse(line: &[u8]) -> Option<MapsEntry> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = field()?.split_once('-')?;
    let (rights, offset) = (field()?, hex(field()?)?);
    let (major, minor) = field()?.split_once(':')?;
    Some(MapsEntry {
        range: hex(start)?..hex(end)?,
        is_executable: rights.contains('x'),
        is_writable: rights.contains('w'),
        is_shared: rights.contains('s'),
        offset,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode: field()?.parse().ok()?,
        path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::super::with_fake;
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces() {
        let lines = "1000-3000 r-xp 00002000 fe:01 77      /a b/c (deleted)\n3000-4000 rw-p 00000000 00:00 0 \n";
        let [code, data] = &*with_fake(&[("proc/7/maps", lines)], || maps(7)) else { panic!() };
        let path = "/a b/c (deleted)".into();
        let (range, device) = (0x1000..0x3000, (254, 1));
        assert_eq!(
            *code,
            MapsEntry {
                range,
                is_executable: true,
                is_writable: false,
                is_shared: false,
                offset: 0x2000,
                device,
                inode: 77,
                path
            }
        );
        assert_eq!((data.is_executable, data.path.as_os_str().len()), (false, 0));
    }
}
