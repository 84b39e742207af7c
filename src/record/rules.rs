//! Decides how to unwind from an address in one binary.

use std::cell::OnceCell;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::address::{LinkAddress, RuntimeAddress};
use crate::symbolize::{Binary, SectionData};
use crate::unwind::{Abi, CallSite, Rule, Section, Tables, arch};

/// How much of a function without unwind data is searched for its prologue.
const LONGEST_SCAN: u64 = 32 << 10;
/// The loader's entry point is a few instructions with neither a size nor unwind data.
const LONGEST_ENTRY_STUB: u64 = 128;
const STUB_BYTES: u64 = 16;

/// Go's unwind data describes these as ordinary functions, but nothing calls them...
const GO_ENTRY_POINTS: [&str; 3] = ["goexit", "mstart", "rt0_go"];
/// ...and these switch stacks without saying so.
const GO_STACK_SWITCHES: [&str; 10] = [
    "systemstack",
    "morestack",
    "mcall",
    "gogo",
    "asmcgocall",
    "cgocallback",
    "nanotime1",
    "walltime",
    "clone",
    "switchToCrashStack0",
];

pub struct Rules {
    pub binary: Arc<Binary>,
    abi: &'static Abi,
    eh_frame: Option<Tables>,
    debug_frame: OnceCell<Option<Tables>>,
    is_go: bool,
}

pub struct Decision {
    pub rule: Rule,
    /// The last function with unwind data that starts at or before `named_at`.
    pub unwind_range: Option<Range<LinkAddress>>,
    /// The address to look up. A return address that no call produced points at its function's
    /// first byte, and the instruction before that is someone else's.
    pub named_at: LinkAddress,
}

fn section(SectionData { address, bytes }: SectionData) -> Section {
    Section { address, bytes }
}

fn or_warn<T>(binary: &Binary, read: io::Result<Option<T>>) -> Option<T> {
    read.inspect_err(|error| binary.warn(format!("cannot read its unwind data: {error}"))).ok()?
}

impl Rules {
    pub fn new(binary: Arc<Binary>) -> Self {
        let abi = arch::abi(!binary.file.is_64_bit);
        let eh_frame = or_warn(&binary, binary.file.eh_frame())
            .map(|(entries, header)| Tables::from_eh_frame(abi, section(entries), header.map(section)));
        let is_go = binary.file.has_section(".go.buildinfo");
        Self { binary, abi, eh_frame, debug_frame: OnceCell::new(), is_go }
    }

    pub fn decide(&self, address: LinkAddress) -> Decision {
        let next = LinkAddress(address.0.saturating_add(1));
        let (rule, unwind_range) = self.listed(address);
        let (rule, named_at) = match rule {
            _ if self.is_entry_point(address, unwind_range.as_ref()) => (Rule::Outermost, address),
            // Some kernels' own description of it leaves registers out.
            Some(_) if self.binary.is_vdso() && self.is_signal_return(next) => (Rule::SignalReturn, next),
            Some(rule) if rule.is_signal_frame() => (rule, next),
            Some(rule) => (self.go_exception(address).unwrap_or(rule), address),
            None if self.is_signal_return(next) => (Rule::SignalReturn, next),
            None if self.is_coroutine_base(next) => (Rule::Outermost, next),
            None => {
                (self.go_exception(address).unwrap_or_else(|| self.unlisted(address, unwind_range.as_ref())), address)
            }
        };
        let unwind_range = if named_at == address { unwind_range } else { self.listed(named_at).1 };
        Decision { rule, unwind_range, named_at }
    }

    /// What stands before `address`, which the process has at `runtime`.
    pub fn call_site(&self, address: LinkAddress, runtime: RuntimeAddress) -> CallSite {
        let length = arch::LONGEST_CALL as u64;
        let before = self.binary.file.bytes_at(LinkAddress(address.0.wrapping_sub(length)), length);
        before
            .and_then(|before| before.try_into().ok())
            .map_or(CallSite::NotACall, |before| arch::call_site(&before, runtime))
    }

    /// The rule if a table covers `address`, and the nearest function in any table.
    fn listed(&self, address: LinkAddress) -> (Option<Rule>, Option<Range<LinkAddress>>) {
        let mut nearest = self.eh_frame.as_ref().and_then(|tables| tables.nearest(address));
        if nearest.as_ref().is_none_or(|entry| !entry.function.contains(&address)) {
            let other = self.debug_frame().and_then(|tables| tables.nearest(address));
            nearest = nearest.into_iter().chain(other).max_by_key(|entry| entry.function.start);
        }
        nearest.map_or((None, None), |entry| {
            (entry.function.contains(&address).then_some(entry.rule), Some(entry.function))
        })
    }

    fn debug_frame(&self) -> Option<&Tables> {
        let load = || {
            let own = Some(&self.binary.file).filter(|file| file.has_section(".debug_frame"));
            let entries = own.unwrap_or_else(|| self.binary.dwarf_file()).section(".debug_frame");
            Some(Tables::from_debug_frame(self.abi, section(or_warn(&self.binary, entries)?)))
        };
        self.debug_frame.get_or_init(load).as_ref()
    }

    fn is_entry_point(&self, address: LinkAddress, nearest: Option<&Range<LinkAddress>>) -> bool {
        let entry = self.binary.file.entry;
        if address.0.wrapping_sub(entry.0) >= LONGEST_ENTRY_STUB {
            return false;
        }
        // Some linkers give a library the start of its code as its entry.
        let name = self.binary.path.file_name().unwrap_or_default().to_string_lossy();
        let is_library = name.contains(".so") && !name.starts_with("ld") || self.binary.is_vdso();
        !is_library
            && match nearest.filter(|function| function.end > entry) {
                Some(function) => function.start == entry && function.contains(&address),
                None => self
                    .binary
                    .symbols()
                    .containing(address)
                    .is_none_or(|symbol| !symbol.is_sized || symbol.addresses.start == entry),
            }
    }

    fn is_signal_return(&self, address: LinkAddress) -> bool {
        self.binary.file.bytes_at(address, arch::SIGNAL_RETURN.len() as u64).as_deref() == Some(arch::SIGNAL_RETURN)
    }

    /// makecontext and its kin plant a function's first byte as the last return address.
    fn is_coroutine_base(&self, address: LinkAddress) -> bool {
        self.listed(address).1.is_some_and(|function| function.start == address)
            && self.call_site(address, RuntimeAddress(0)) == CallSite::NotACall
            && self.binary.symbols().containing(LinkAddress(address.0 - 1)).is_none()
    }

    fn go_exception(&self, address: LinkAddress) -> Option<Rule> {
        let symbol = self.is_go.then(|| self.binary.symbols().containing(address))??;
        let name = symbol.name.strip_prefix("runtime.")?.trim_end_matches(".abi0");
        GO_ENTRY_POINTS
            .contains(&name)
            .then_some(Rule::Outermost)
            .or(GO_STACK_SWITCHES.contains(&name).then_some(Rule::Opaque))
    }

    fn unlisted(&self, address: LinkAddress, previous: Option<&Range<LinkAddress>>) -> Rule {
        // Reading a large library's symbols holds up every sample, and a stub needs none.
        if let Some(table) = self.binary.file.stub_table().filter(|table| table.contains(&address.0)) {
            let offset = (address.0 - table.start) % STUB_BYTES;
            let code = self.binary.file.bytes_at(LinkAddress(address.0 - offset), STUB_BYTES);
            return code.map_or(Rule::Opaque, |code| Rule::Unlisted(arch::prologue(self.abi, &code, offset as usize)));
        }
        let symbol = self
            .binary
            .symbols()
            .containing(address)
            .filter(|symbol| previous.is_none_or(|previous| previous.end <= symbol.addresses.start));
        let earliest = address.0.saturating_sub(LONGEST_SCAN).max(self.binary.file.section_start(address).0);
        let (start, end) = match symbol {
            Some(symbol) => (symbol.addresses.start.0, symbol.addresses.end.0),
            None => (earliest.max(previous.map_or(0, |previous| previous.end.0)), address.0.saturating_add(4)),
        };
        let Some(code) = self.binary.file.bytes_at(LinkAddress(start), (end - start).min(2 * LONGEST_SCAN)) else {
            return Rule::Opaque;
        };
        let skipped = if symbol.is_some() { 0 } else { arch::last_function_start(self.abi, &code).unwrap_or(0) };
        Rule::Unlisted(arch::prologue(
            self.abi,
            &code[skipped..],
            ((address.0 - start) as usize).saturating_sub(skipped),
        ))
    }
}
