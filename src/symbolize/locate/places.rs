//! The places where debug files are looked for. Whoever opens a path checks that the file is the right one.

use std::path::{Path, PathBuf};

use super::binary::Binary;
use super::directory::under;

/// Gives the paths at which one place may have the wanted file.
type Place = fn(&Binary, Wanted<'_>) -> Vec<PathBuf>;

/// In the order in which they are tried. A place is asked only if those before it had nothing.
const PLACES: &[Place] =
    &[by_build_id, by_debug_link, at_recorded_path, beside_binary, in_user_directories, in_debug_directories];

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";

/// The directories that the user named with `--symbol-dir`.
#[derive(Clone, Debug, Default)]
pub struct SearchPath(pub Vec<PathBuf>);

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// The debug info that was stripped from the binary. `link_name` is from `.gnu_debuglink`.
    DebugFile { link_name: Option<&'a Path> },
    /// The debug info that dwz moved out, to share it between binaries.
    Supplement { name: &'a Path, id: &'a [u8] },
    /// The `.dwp` package of the binary's `.dwo` files.
    Package,
    /// A `.dwo` file that the compiler wrote to `directory`/`name`.
    SplitUnit { directory: &'a Path, name: &'a Path },
}

/// The paths to try, in order.
pub fn candidates(binary: &Binary, wanted: Wanted<'_>) -> impl Iterator<Item = PathBuf> {
    PLACES.iter().flat_map(move |place| place(binary, wanted))
}

fn by_build_id(binary: &Binary, wanted: Wanted<'_>) -> Vec<PathBuf> {
    let id = match wanted {
        Wanted::DebugFile { .. } => &binary.file.build_id,
        Wanted::Supplement { id, .. } => id,
        _ => return Vec::new(),
    };
    let hex = hex::encode(id);
    let Some((folder, file)) = hex.split_at_checked(2) else { return Vec::new() };
    let mut paths = under_debug_directories(binary, Path::new(&format!(".build-id/{folder}/{file}.debug")));
    paths.extend(binary.search.0.iter().map(|directory| directory.join(format!("{folder}/{file}.debug"))));
    paths
}

fn by_debug_link(binary: &Binary, wanted: Wanted<'_>) -> Vec<PathBuf> {
    let Wanted::DebugFile { link_name: Some(name) } = wanted else { return Vec::new() };
    let installed = under_debug_directories(binary, &binary.path.with_file_name(name));
    [beside(binary, name), beside(binary, &Path::new(".debug").join(name)), installed].concat()
}

fn at_recorded_path(binary: &Binary, wanted: Wanted<'_>) -> Vec<PathBuf> {
    match wanted {
        Wanted::Supplement { name, .. } if name.is_absolute() => in_target(binary, name),
        Wanted::Supplement { name, .. } => {
            let Some((debug_path, _)) = binary.debug_file() else { return beside(binary, name) };
            // A build-id entry is often a symbolic link, and the name is relative to the link's target.
            let debug_paths = [Some(debug_path.clone()), debug_path.canonicalize().ok()];
            debug_paths.into_iter().flatten().map(|path| path.with_file_name(name)).collect()
        }
        Wanted::SplitUnit { directory, name } => in_target(binary, &directory.join(name)),
        _ => Vec::new(),
    }
}

fn beside_binary(binary: &Binary, wanted: Wanted<'_>) -> Vec<PathBuf> {
    match wanted {
        Wanted::Package => beside(binary, &file_name(&binary.path).with_added_extension("dwp")),
        Wanted::SplitUnit { name, .. } => [beside(binary, name), beside(binary, file_name(name))].concat(),
        _ => Vec::new(),
    }
}

fn in_user_directories(binary: &Binary, wanted: Wanted<'_>) -> Vec<PathBuf> {
    let own_name = file_name(&binary.path);
    let (debug_name, package_name) = (own_name.with_added_extension("debug"), own_name.with_added_extension("dwp"));
    let names = match wanted {
        Wanted::DebugFile { link_name } => link_name.into_iter().chain([&debug_name, own_name, &binary.path]).collect(),
        Wanted::Supplement { name, .. } | Wanted::SplitUnit { name, .. } => vec![file_name(name), name],
        Wanted::Package => vec![&*package_name],
    };
    binary.search.0.iter().flat_map(|directory| names.iter().map(|name| under(directory, name))).collect()
}

fn in_debug_directories(binary: &Binary, wanted: Wanted<'_>) -> Vec<PathBuf> {
    match wanted {
        Wanted::Supplement { name, .. } => {
            name.strip_prefix(SYSTEM_DIRECTORY).map_or(Vec::new(), |relative| under_debug_directories(binary, relative))
        }
        Wanted::Package => under_debug_directories(binary, &binary.path.with_added_extension("dwp")),
        _ => Vec::new(),
    }
}

fn file_name(path: &Path) -> &Path {
    Path::new(path.file_name().unwrap_or_default())
}

/// `path` under each of the user's directories, then under the system's.
fn under_debug_directories(binary: &Binary, path: &Path) -> Vec<PathBuf> {
    let named = binary.search.0.iter().map(|directory| under(directory, path));
    named.chain(in_target(binary, &under(Path::new(SYSTEM_DIRECTORY), path))).collect()
}

/// `path` in the target's root, then in ours.
fn in_target(binary: &Binary, path: &Path) -> Vec<PathBuf> {
    binary.root.iter().map(|root| root.join(path)).chain([path.to_owned()]).collect()
}

fn beside(binary: &Binary, name: &Path) -> Vec<PathBuf> {
    binary.directory.iter().map(|directory| directory.join(name)).chain([binary.path.with_file_name(name)]).collect()
}
