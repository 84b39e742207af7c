//! Source files, and telling whether one has changed.

use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use crate::symbolize::elf::{corrupt, open_regular};

/// Several times the size of SQLite's amalgamation, the largest source file in common use.
const LARGEST_SOURCE: u64 = 32 << 20;

pub struct SourceFile {
    pub bytes: Vec<u8>,
    pub modified: SystemTime,
}

impl SourceFile {
    pub fn read(path: &Path) -> io::Result<Self> {
        let file = open_regular(path)?;
        let metadata = file.metadata()?;
        if metadata.len() > LARGEST_SOURCE {
            return Err(corrupt("it is too large"));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(metadata.len()).read_to_end(&mut bytes)?;
        Ok(Self { bytes, modified: metadata.modified()? })
    }

    /// A checksum that ignores the kind of line ends, so that it is the same in every checkout.
    pub fn checksum(&self) -> u32 {
        let text = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes).trim_ascii_end();
        if !text.contains(&b'\r') {
            return crc32fast::hash(text);
        }
        crc32fast::hash(&self.lines().collect::<Vec<_>>().join(&b'\n'))
    }

    /// The lines, split as a compiler splits them: at `\n`, `\r\n` or `\r`.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let text = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes).trim_ascii_end();
        let lines = text.split(|&byte| byte == b'\n');
        lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
    }
}
