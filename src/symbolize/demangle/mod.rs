//! Turns linker names into the names that the source code uses.

mod cpp;
mod d;
mod ocaml;
#[cfg(test)]
mod oracle_tests;
mod suffixes;
#[cfg(test)]
mod tests;

pub use suffixes::{is_piece, unique_tag, without_clone_suffixes};

use std::fmt;

use crate::symbolize::frame::FunctionName;

/// Templates can make a name grow exponentially as it is demangled.
const LONGEST_NAME: usize = 8 << 10;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}

pub fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R") && is_rust(name) || d::demangle(name).is_some()
}

pub fn is_rust(name: &str) -> bool {
    legacy_rust_hash(name).is_some() || name.starts_with("_R") && rustc_demangle::try_demangle(name).is_ok()
}

/// Legacy Rust names are valid C++ names too. Only the hash at the end tells them apart.
fn legacy_rust_hash(name: &str) -> Option<&str> {
    let path = name.strip_prefix("_ZN")?.strip_suffix('E')?;
    let (path, hash) = path.split_at_checked(path.len().checked_sub(16)?)?;
    (path.ends_with("17h") && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(hash)
}

/// The function's name in its source, or else the linker's name as it is.
pub fn function(linker_name: &str) -> FunctionName {
    let (target, stub) = linker_name.strip_suffix("@plt").map_or((linker_name, ""), |target| (target, "@plt"));
    let as_it_is = || FunctionName { name: target.into(), distinction: String::new() };
    let FunctionName { mut name, mut distinction } =
        read(target).or_else(|| initializer(target)).unwrap_or_else(as_it_is);
    if name.len() > LONGEST_NAME {
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        name.push('…');
        distinction += &fingerprint(target.as_bytes());
    }
    FunctionName { name: name + stub, distinction }
}

/// Whether the name is mangled in a way that can't be undone.
pub fn is_unreadable(linker_name: &str) -> bool {
    let whole = without_clone_suffixes(linker_name);
    is_mangled(whole) && !is_rust(whole) && read(whole).is_none()
}

fn read(mangled: &str) -> Option<FunctionName> {
    if is_rust(mangled) {
        return rust(mangled);
    }
    cpp::demangle(mangled).or_else(|| d::demangle(mangled)).or_else(|| ocaml::demangle(mangled))
}

fn rust(mangled: &str) -> Option<FunctionName> {
    let mut name = Bounded(String::new());
    let written = fmt::write(&mut name, format_args!("{:#}", rustc_demangle::try_demangle(mangled).ok()?));
    // Without its hash, a legacy name is the same for all instances and closures of a function.
    let distinction = legacy_rust_hash(mangled).unwrap_or_default().into();
    (written.is_ok() || name.0.len() > LONGEST_NAME).then_some(FunctionName { name: name.0, distinction })
}

/// The function that constructs or destroys a file's variables. It is named after the file or its first symbol.
fn initializer(linker_name: &str) -> Option<FunctionName> {
    let rest = linker_name.strip_prefix("_GLOBAL__")?;
    let (kind, key) = rest.strip_prefix("sub_").unwrap_or(rest).split_once('_')?;
    let (_, kind) = [("I", "constructors"), ("D", "destructors")].into_iter().find(|(code, _)| *code == kind)?;
    let name = format!("global {kind} keyed to {}", read(key).as_ref().map_or(key, |function| &function.name));
    Some(FunctionName { name, distinction: fingerprint(linker_name.as_bytes()) })
}

/// Tells apart functions whose names leave something out.
fn fingerprint(mangled: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(mangled))
}
