//! Tells whether code was compiled without optimization, where the debug info doesn't say.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::decode::disassemble;
use crate::address::LinkAddress;
use crate::profile;
use crate::symbolize::demangle;
use crate::symbolize::elf::Symbol;
use crate::symbolize::locate::Binary;

/// The hot functions are among the first to be sampled, and decoding all of a large program's would take long.
const MOST_FUNCTIONS: usize = 100;
const MOST_BYTES: u64 = 600;
/// `mov %rsp, %rbp`, which is among the first three instructions.
const SET_FRAME_POINTER: [u8; 3] = [0x48, 0x89, 0xe5];
const LONGEST_HEAD: u64 = 33;

/// Rust functions that do nothing. A program keeps them only if nothing was inlined.
const EMPTY_RUST_FUNCTIONS: [&str; 3] = [
    "<() as std::process::Termination>::report",
    "<std::process::ExitCode as std::process::Termination>::report",
    "<I as core::iter::traits::collect::IntoIterator>::into_iter",
];

pub struct OptimizationCheck {
    binary: Arc<Binary>,
    /// Nobody is told to optimize a library that was installed for them.
    may_be_rebuilt: bool,
    has_empty_rust_functions: Option<bool>,
    /// By where the function starts.
    known: FxHashMap<LinkAddress, bool>,
}

impl OptimizationCheck {
    pub fn new(binary: Arc<Binary>) -> Self {
        let is_installed = binary.path.to_str().is_some_and(profile::is_installed);
        let is_distributed = binary.path.starts_with("/usr/lib") || binary.path.starts_with("/lib");
        let may_be_rebuilt = !is_installed || binary.file.is_executable() && !is_distributed;
        Self { binary, may_be_rebuilt, has_empty_rust_functions: None, known: FxHashMap::default() }
    }

    /// False if in doubt.
    pub fn is_unoptimized(&mut self, address: LinkAddress) -> bool {
        let binary = &*self.binary;
        let Some(symbol) = self.may_be_rebuilt.then(|| binary.symbols().containing(address)).flatten() else {
            return false;
        };
        if demangle::is_rust(symbol.name) {
            return *self.has_empty_rust_functions.get_or_insert_with(|| has_empty_rust_functions(binary));
        }
        self.known.len() < MOST_FUNCTIONS
            && *self.known.entry(symbol.addresses.start).or_insert_with(|| keeps_variables_in_frame(binary, &symbol))
    }
}

fn has_empty_rust_functions(binary: &Binary) -> bool {
    let candidates =
        binary.symbols().iter().filter(|symbol| symbol.name.contains("6report") || symbol.name.contains("9into_iter"));
    candidates.map(|symbol| demangle::function(symbol.name).name).any(|name| EMPTY_RUST_FUNCTIONS.contains(&&*name))
}

/// Unoptimized x86-64 code sets up a frame pointer, goes through it for every variable, leaves the last registers
/// unused, and aligns no loop.
fn keeps_variables_in_frame(binary: &Binary, symbol: &Symbol) -> bool {
    let LinkAddress(start) = symbol.addresses.start;
    // Decoding is slow, and most optimized code fails this first.
    let head = binary.file.bytes_at(symbol.addresses.start, LONGEST_HEAD).unwrap_or_default();
    if memchr::memmem::find(&head, &SET_FRAME_POINTER).is_none() {
        return false;
    }
    let end = symbol.addresses.end.min(LinkAddress(start.saturating_add(MOST_BYTES)));
    let instructions = disassemble(&binary.file, symbol.addresses.start..end).unwrap_or_default();
    let count = |is_it: fn(&str) -> bool| instructions.iter().filter(|instruction| is_it(&instruction.text)).count();
    instructions.iter().take(3).any(|instruction| instruction.text.ends_with(" %rsp, %rbp"))
        && count(|text| text.contains("(%rbp)")) * 5 >= instructions.len()
        && count(|text| text.contains("%r14") || text.starts_with("nopl") || text.starts_with("nopw")) == 0
}
