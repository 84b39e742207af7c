//! Tells the names of folded functions from the aliases of one function.
//!
//! A linker or a compiler may keep one copy of several functions with equal code. Their symbols then
//! share an address just as aliases do, so only the names and their bindings tell which it is.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Symbol, SymbolTable};
use crate::address::LinkAddress;
use crate::profile::folded_names::{self, MOST_NAMES};
use crate::symbolize::demangle;
use crate::symbolize::elf::{ElfFile, arch};
use crate::symbolize::frame::FunctionName;

/// Past this many bytes of names, the other functions are only counted.
const LONGEST_LIST: usize = 4 << 10;
/// A landing pad for branch protection, and a jump.
const LONGEST_JUMP: u64 = 9;

impl SymbolTable {
    /// One name for all the functions at `symbol`, or `None` if there is just one. `others` are known to be there too.
    pub fn folded(&self, symbol: &Symbol, others: Vec<FunctionName>) -> Option<FunctionName> {
        let names: Vec<_> = self.starting_at(symbol.addresses.start).collect();
        if names.len() + others.len() < 2 || self.is_glibc {
            return None;
        }
        // In a static program, or in musl, reserved and weak names show that the code is the C library's.
        let is_c_library =
            names.iter().any(|other| !is_mangled(other) && (other.name.starts_with('_') || other.is_alias))
                && self.has("__libc_start_main");
        let is_function = |other: &&Symbol| {
            other.addresses == symbol.addresses
                && other.is_sized
                && !other.is_indirect
                // C++'s inline functions and templates are all weak.
                && (is_mangled(other) || !is_c_library && !is_alias(other, symbol))
        };
        let mut functions: Vec<_> = names.iter().filter(is_function).map(|other| self.function(other)).collect();
        if functions.is_empty() {
            functions.push(self.function(symbol));
        }
        functions.extend(others);
        // A constructor's variants have one name, and so may the instances of a Rust function.
        let mut seen = FxHashSet::default();
        functions.retain(|function| seen.insert(function.name.clone()));
        (functions.len() > 1).then(|| joined(functions))
    }

    /// The functions that consist of one jump, by where they jump to.
    pub fn jumps(&self, file: &ElfFile) -> FxHashMap<LinkAddress, Vec<LinkAddress>> {
        let mut jumps: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for symbol in self.no_longer_than(LONGEST_JUMP).filter(|symbol| symbol.is_sized) {
            let (start, size) = (symbol.addresses.start, symbol.addresses.end.0 - symbol.addresses.start.0);
            if let Some(code) = file.bytes_at(start, size)
                && let Some(target) = arch::jump_target(file, &code, start)
            {
                jumps.entry(target).or_default().push(start);
            }
        }
        jumps
    }
}

fn is_mangled(symbol: &Symbol) -> bool {
    demangle::is_mangled(demangle::without_clone_suffixes(symbol.name))
}

/// Whether `other` is weak, or an internal name such as `__pool_alloc` beside the `public` name `alloc`.
fn is_alias(other: &Symbol, public: &Symbol) -> bool {
    let is_internal = other.name.starts_with('_') && !public.name.starts_with('_') && other.name.contains(public.name);
    other.is_alias || is_internal
}

fn joined(functions: Vec<FunctionName>) -> FunctionName {
    let mut length = 0;
    let has_room = |function: &&FunctionName| {
        let has_room = length < LONGEST_LIST;
        length += function.name.len();
        has_room
    };
    let names: Vec<_> =
        functions.iter().take(MOST_NAMES).take_while(has_room).map(|function| function.name.clone()).collect();
    let mut identity = crc32fast::Hasher::new();
    for function in &functions {
        identity.update(function.name.as_bytes());
        identity.update(function.distinction.as_bytes());
    }
    let name = folded_names::join(&names, functions.len() - names.len());
    FunctionName { name, distinction: format!("{:08x}", identity.finalize()) }
}
