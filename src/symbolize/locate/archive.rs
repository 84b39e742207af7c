//! ELF files that are mapped from inside another file, such as a zip that stores them uncompressed.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::elf::ELFMAG;

use crate::symbolize::elf::{ElfFile, open_regular};

/// Only whole pages can be mapped, so a member starts at a multiple of the smallest page.
const ALIGNMENT: u64 = 4096;
/// How far a member's code may be from its header.
const LONGEST_SEARCH: u64 = 256 << 20;
const MOST_HEADERS: usize = 16;
const ZIP_HEADER_BYTES: usize = 30;

pub struct Member {
    /// `ARCHIVE!/NAME`.
    pub path: PathBuf,
    pub file: ElfFile,
}

/// The member that has code at these `offsets` of the archive.
pub fn member_with_code(archive: &File, path: &Path, offsets: &Range<u64>) -> Option<Member> {
    let pages = offsets.start.saturating_sub(LONGEST_SEARCH).div_ceil(ALIGNMENT).max(1)..=offsets.start / ALIGNMENT;
    let starts = pages.rev().map(|page| page * ALIGNMENT).filter(|&start| has_header(archive, start));
    starts
        .take(MOST_HEADERS)
        .filter_map(|start| member(archive, path, start))
        .find(|member| member.file.has_code_at(offsets))
}

/// Opens a path that [`member_with_code`] gave.
pub fn open_member(path: &Path) -> io::Result<ElfFile> {
    let bytes = path.as_os_str().as_bytes();
    let end = bytes.windows(2).position(|pair| pair == b"!/").ok_or(io::ErrorKind::NotFound)?;
    let archive_path = Path::new(OsStr::from_bytes(&bytes[..end]));
    let archive = open_regular(archive_path)?;
    let starts = (ALIGNMENT..archive.metadata()?.len().min(4 << 30)).step_by(ALIGNMENT as usize);
    let mut members =
        starts.filter(|&start| has_header(&archive, start)).filter_map(|start| member(&archive, archive_path, start));
    Ok(members.find(|member| member.path == path).ok_or(io::ErrorKind::NotFound)?.file)
}

fn has_header(archive: &File, start: u64) -> bool {
    let mut magic = [0; 4];
    archive.read_exact_at(&mut magic, start).is_ok() && magic == ELFMAG
}

fn member(archive: &File, archive_path: &Path, start: u64) -> Option<Member> {
    let file = ElfFile::inside(archive.try_clone().ok()?, start).ok()?;
    let by_position =
        || [archive_path.file_name().unwrap_or_default().as_bytes(), format!("@{start:#x}").as_bytes()].concat();
    let name = name_in_zip(archive, start).or_else(|| file.library_name()).unwrap_or_else(by_position);
    let path = [archive_path.as_os_str().as_bytes(), b"!/", &name].concat();
    Some(Member { path: OsStr::from_bytes(&path).into(), file })
}

/// In a zip, a member's content follows a header, its name, and extra fields that align it.
fn name_in_zip(archive: &File, start: u64) -> Option<Vec<u8>> {
    let mut before = vec![0; start.min(128 << 10) as usize];
    let from = start - before.len() as u64;
    archive.read_exact_at(&mut before, from).ok()?;
    (0..before.len()).rev().find_map(|at| {
        let (header, rest) = before[at..].split_first_chunk::<ZIP_HEADER_BYTES>()?;
        let [name, extra] = [26, 28].map(|at| usize::from(u16::from_le_bytes([header[at], header[at + 1]])));
        (header.starts_with(b"PK\x03\x04") && name + extra == rest.len()).then(|| rest[..name].to_vec())
    })
}
