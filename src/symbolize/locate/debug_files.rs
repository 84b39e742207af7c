//! Opens a binary's separate debug files, and checks that they are from the same build.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Endian;

use super::binary::Binary;
use super::places::{Wanted, candidates};
use crate::symbolize::elf::{ElfFile, string_at};

/// The file that a stripped binary's debug info was moved to, or an unstripped copy.
pub fn separate_debug_file(binary: &Binary) -> Option<(PathBuf, ElfFile)> {
    let build_id = &binary.file.build_id;
    let link = binary.file.section(".gnu_debuglink").ok().flatten().map(|section| section.bytes).unwrap_or_default();
    let link_name = Path::new(OsStr::from_bytes(string_at(&link, 0))).file_name().map(Path::new);
    let link_checksum = link.last_chunk().map(|bytes| binary.file.endian.read_u32(*bytes));

    let is_same_build = |file: &ElfFile| {
        if build_id.is_empty() || file.build_id.is_empty() {
            link_checksum.is_some() && checksum(file) == link_checksum
        } else {
            file.build_id == *build_id
        }
    };
    let mut rejected = None;
    for path in candidates(binary, Wanted::DebugFile { link_name }) {
        match ElfFile::open(&path) {
            Ok(file) if file.damage.is_some() => rejected = Some((path, "is damaged")),
            Ok(file) if !file.has_section(".debug_info") && !file.has_section(".symtab") => {}
            Ok(file) if is_same_build(&file) => return Some((path, file)),
            Ok(_) => rejected = Some((path, "is from another build")),
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => rejected = Some((path, "is damaged")),
            Err(error) if error.kind() == std::io::ErrorKind::QuotaExceeded => {
                binary.warn(format!("cannot open its debug file: {error}"))
            }
            Err(_) => {}
        }
    }
    if let Some((path, fault)) = rejected {
        binary.warn(format!("the debug file {} {fault}, so it was not used", display_path(&path)));
    }
    None
}

/// The file that dwz moved shared debug info to. `Ok(None)` if the binary refers to none.
pub fn supplement(binary: &Binary) -> Result<Option<ElfFile>, String> {
    let Some((name, id)) = supplement_link(binary.dwarf_file()) else { return Ok(None) };
    let is_same_build = |file: &ElfFile| {
        // In DWARF 5's form, the supplement states its own identity in a link without a path.
        file.build_id == id || supplement_link(file).is_some_and(|(path, own)| own == id && path.as_os_str().is_empty())
    };
    let paths = candidates(binary, Wanted::Supplement { name: &name, id: &id });
    let found = paths.filter_map(|path| ElfFile::open(&path).ok()).find(is_same_build);
    found.map(Some).ok_or(format!("the dwz file {} is missing or from another build", name.display()))
}

/// The supplement's path and identity, in GNU's form or in DWARF 5's.
fn supplement_link(file: &ElfFile) -> Option<(PathBuf, Vec<u8>)> {
    let (section, name_at, length_bytes) = match file.section(".gnu_debugaltlink").ok()? {
        Some(section) => (section, 0, 0),
        None => (file.section(".debug_sup").ok()??, 3, 1),
    };
    let name = string_at(&section.bytes, name_at);
    let id = section.bytes.get(name_at as usize + name.len() + 1 + length_bytes..)?;
    Some((OsStr::from_bytes(name).into(), id.to_vec()))
}

/// A path for messages, without the `/proc/self/fd/N` through which a target's directory was reached.
fn display_path(path: &Path) -> String {
    let inside =
        path.strip_prefix(crate::host::task_path("self", "fd")).map(|rest| rest.iter().skip(1).collect::<PathBuf>());
    inside.as_deref().unwrap_or(path).display().to_string()
}

fn checksum(file: &ElfFile) -> Option<u32> {
    const PIECE: u64 = 1 << 20;
    let mut hasher = crc32fast::Hasher::new();
    for offset in (0..file.content.size()).step_by(PIECE as usize) {
        hasher.update(&file.content.read(offset, PIECE.min(file.content.size() - offset)).ok()?);
    }
    Some(hasher.finalize())
}
