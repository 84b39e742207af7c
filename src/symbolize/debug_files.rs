//! Where debug info is looked for, and the proof that a file found there belongs to the binary.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Endian;

use super::binary::Binary;
use super::elf::{ElfFile, string_at};
use super::locate::under;

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";

/// The directories that the user named.
#[derive(Clone, Debug, Default)]
pub struct SearchPath(pub Vec<PathBuf>);

/// The file that a stripped binary's debug info was moved to, or an unstripped copy.
pub fn separate(binary: &Binary) -> Option<(PathBuf, ElfFile)> {
    let build_id = &binary.file.build_id;
    let link = binary.file.section(".gnu_debuglink").ok().flatten().map(|section| section.bytes).unwrap_or_default();
    let link_name = Path::new(OsStr::from_bytes(string_at(&link, 0))).file_name().map(Path::new);
    let link_checksum = link.last_chunk().map(|bytes| binary.file.endian.read_u32(*bytes));
    let own_name = Path::new(binary.path.file_name()?);

    let mut candidates = by_build_id(binary, build_id);
    if let Some(name) = link_name {
        candidates.extend(beside(binary, name));
        candidates.extend(beside(binary, &Path::new(".debug").join(name)));
        candidates.extend(in_debug_directories(binary, &binary.path.with_file_name(name)));
    }
    let with_extension = own_name.with_added_extension("debug");
    for directory in &binary.search.0 {
        let names = link_name.into_iter().chain([&with_extension, own_name, &binary.path]);
        candidates.extend(names.map(|name| under(directory, name)));
    }

    let belongs = |file: &ElfFile| {
        if build_id.is_empty() || file.build_id.is_empty() {
            link_checksum.is_some() && checksum(file) == link_checksum
        } else {
            file.build_id == *build_id
        }
    };
    let mut stranger = None;
    for path in candidates {
        match ElfFile::open(&path) {
            Ok(file) if file.damage.is_some() => stranger = Some((path, "is damaged")),
            Ok(file) if !file.has_section(".debug_info") && !file.has_section(".symtab") => {}
            Ok(file) if belongs(&file) => return Some((path, file)),
            Ok(_) => stranger = Some((path, "is from another build")),
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => stranger = Some((path, "is damaged")),
            Err(error) if error.kind() == std::io::ErrorKind::QuotaExceeded => {
                binary.warn(format!("cannot open its debug file: {error}"))
            }
            Err(_) => {}
        }
    }
    if let Some((path, fault)) = stranger {
        binary.warn(format!("the debug file {} {fault}, so it was not used", shown(&path)));
    }
    None
}

/// The file that dwz moved shared debug info to. `Ok(None)` if there was no such move.
pub fn supplement(binary: &Binary) -> Result<Option<ElfFile>, String> {
    let Some((name, id)) = supplement_link(binary.dwarf_file()) else { return Ok(None) };
    let mut candidates = by_build_id(binary, &id);
    if name.is_absolute() {
        candidates.extend(in_target(binary, &name));
    } else if let Some((debug_path, _)) = binary.debug_file() {
        // A build-id entry is often a link, and the name is relative to where it leads.
        let homes = [Some(debug_path.clone()), debug_path.canonicalize().ok()];
        candidates.extend(homes.into_iter().flatten().map(|home| home.with_file_name(&name)));
    } else {
        candidates.extend(beside(binary, &name));
    }
    candidates.extend(in_user_directories(binary, &name));
    if let Ok(relative) = name.strip_prefix(SYSTEM_DIRECTORY) {
        candidates.extend(in_debug_directories(binary, relative));
    }
    let belongs = |file: &ElfFile| {
        // In DWARF 5's form, the supplement states its own identity in a link without a path.
        file.build_id == id || supplement_link(file).is_some_and(|(path, own)| own == id && path.as_os_str().is_empty())
    };
    let found = candidates.iter().filter_map(|path| ElfFile::open(path).ok()).find(belongs);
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

/// Places for the package of a binary's `.dwo` files. The units inside carry their own identity.
pub fn packages(binary: &Binary) -> Vec<PathBuf> {
    let name = Path::new(binary.path.file_name().unwrap_or_default()).with_added_extension("dwp");
    let mut candidates = beside(binary, &name);
    candidates.extend(in_user_directories(binary, &name));
    candidates.extend(in_debug_directories(binary, &binary.path.with_added_extension("dwp")));
    candidates
}

/// Places for a `.dwo` file that the compiler wrote to `directory`/`name`.
pub fn split_units(binary: &Binary, directory: &Path, name: &Path) -> Vec<PathBuf> {
    let mut candidates = in_target(binary, &directory.join(name));
    candidates.extend(beside(binary, name));
    candidates.extend(beside(binary, Path::new(name.file_name().unwrap_or_default())));
    candidates.extend(in_user_directories(binary, name));
    candidates
}

fn by_build_id(binary: &Binary, id: &[u8]) -> Vec<PathBuf> {
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let Some((folder, file)) = hex.split_at_checked(2) else { return Vec::new() };
    let mut candidates = in_debug_directories(binary, Path::new(&format!(".build-id/{folder}/{file}.debug")));
    candidates.extend(binary.search.0.iter().map(|directory| directory.join(format!("{folder}/{file}.debug"))));
    candidates
}

fn in_debug_directories(binary: &Binary, path: &Path) -> Vec<PathBuf> {
    let named = binary.search.0.iter().map(|directory| under(directory, path));
    named.chain(in_target(binary, &under(Path::new(SYSTEM_DIRECTORY), path))).collect()
}

fn in_user_directories(binary: &Binary, path: &Path) -> Vec<PathBuf> {
    let name = path.file_name().unwrap_or_default();
    binary.search.0.iter().flat_map(|directory| [directory.join(name), under(directory, path)]).collect()
}

/// `path` in the target's root, then in ours.
fn in_target(binary: &Binary, path: &Path) -> Vec<PathBuf> {
    binary.root.iter().map(|root| root.join(path)).chain([path.to_owned()]).collect()
}

fn beside(binary: &Binary, name: &Path) -> Vec<PathBuf> {
    binary.directory.iter().map(|directory| directory.join(name)).chain([binary.path.with_file_name(name)]).collect()
}

/// A path without the descriptor through which a target's directory was reached.
fn shown(path: &Path) -> String {
    let inside = path.strip_prefix("/proc/self/fd").map(|rest| rest.iter().skip(1).collect::<PathBuf>());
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
