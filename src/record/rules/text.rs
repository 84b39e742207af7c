//! One binary's instructions and unwind tables, and what they and its symbols say about where functions are.

use std::cell::{OnceCell, RefCell};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::address::LinkAddress;
use crate::symbolize::{Binary, SectionData};
use crate::unwind::{Abi, Entry, Rule, Section, Tables, Text, arch};

/// Code is decoded in short runs, one after the other, so this much is read at once.
const WINDOW_BYTES: usize = 4 << 10;

pub struct BinaryText {
    pub binary: Arc<Binary>,
    pub abi: &'static Abi,
    eh_frame: Option<Tables>,
    debug_frame: OnceCell<Option<Tables>>,
    /// The code that was read last, and its address.
    window: RefCell<(u64, Vec<u8>)>,
}

fn section(SectionData { address, bytes }: SectionData) -> Section {
    Section { address, bytes }
}

fn or_warn<T>(binary: &Binary, read: io::Result<Option<T>>) -> Option<T> {
    read.inspect_err(|error| binary.warn(format!("cannot read its unwind data: {error}"))).ok()?
}

impl BinaryText {
    pub fn new(binary: Arc<Binary>) -> Self {
        let abi = arch::abi(!binary.file.is_64_bit);
        let eh_frame = or_warn(&binary, binary.file.eh_frame())
            .map(|(entries, header)| Tables::from_eh_frame(abi, section(entries), header.map(section)));
        Self { binary, abi, eh_frame, debug_frame: OnceCell::new(), window: RefCell::default() }
    }

    /// The last function in any table that starts at or before `address`. It may end before it.
    pub fn nearest_entry(&self, address: LinkAddress) -> Option<Entry> {
        let nearest = self.eh_frame.as_ref().and_then(|tables| tables.nearest(address));
        if nearest.as_ref().is_some_and(|entry| entry.function.contains(&address)) {
            return nearest;
        }
        let other = self.debug_frame().and_then(|tables| tables.nearest(address));
        nearest.into_iter().chain(other).max_by_key(|entry| entry.function.start)
    }

    fn debug_frame(&self) -> Option<&Tables> {
        let load = || {
            let own = Some(&self.binary.file).filter(|file| file.has_section(".debug_frame"));
            let entries = own.unwrap_or_else(|| self.binary.dwarf_file()).section(".debug_frame");
            Some(Tables::from_debug_frame(self.abi, section(or_warn(&self.binary, entries)?)))
        };
        self.debug_frame.get_or_init(load).as_ref()
    }

    /// Reading a large library's symbols holds up every sample, and a stub needs none.
    fn is_in_stub_table(&self, address: u64) -> bool {
        self.binary.file.stub_table().is_some_and(|table| table.contains(&address))
    }
}

impl Text for BinaryText {
    fn read(&self, address: u64, length: usize) -> Vec<u8> {
        let read = |length| self.binary.file.bytes_at(LinkAddress(address), length as u64).unwrap_or_default();
        let (start, bytes) = &mut *self.window.borrow_mut();
        if let Some(known) = bytes.get(address.wrapping_sub(*start) as usize..).and_then(|rest| rest.get(..length)) {
            return known.to_vec();
        }
        if length > WINDOW_BYTES {
            return read(length);
        }
        (*start, *bytes) = (address, read(WINDOW_BYTES));
        // A file that is cut short may have less than a window.
        bytes.get(..length).map_or_else(|| read(length), <[u8]>::to_vec)
    }

    fn part(&self, address: u64) -> Option<Range<u64>> {
        let listed = self.nearest_entry(LinkAddress(address)).map(|entry| entry.function.start.0..entry.function.end.0);
        let listed = listed.filter(|part| part.contains(&address) && !self.is_in_stub_table(address));
        listed.or_else(|| self.function(address))
    }

    fn function(&self, address: u64) -> Option<Range<u64>> {
        let (is_stub, address) = (self.is_in_stub_table(address), LinkAddress(address));
        let function = match self.nearest_entry(address).filter(|entry| entry.function.contains(&address)) {
            _ if is_stub => return None,
            Some(entry) => {
                let first_rule = self.nearest_entry(entry.function.start)?.rule;
                matches!(first_rule, Rule::Cfi(rule) if rule.is_at_entry(self.abi)).then_some(entry.function)?
            }
            None => {
                let symbol = self.binary.symbols().containing(address);
                symbol.filter(|symbol| symbol.is_sized && !symbol.is_piece())?.addresses.clone()
            }
        };
        Some(function.start.0..function.end.0)
    }

    fn is_entry(&self, address: u64) -> bool {
        let entry = self.nearest_entry(LinkAddress(address)).filter(|entry| entry.function.start.0 == address);
        matches!(entry, Some(Entry { rule: Rule::Cfi(rule), .. })
            if rule.is_at_entry(self.abi) && rule.saved_below_stack_pointer(self.abi).is_empty())
    }

    fn last_start(&self, address: u64) -> Option<u64> {
        let address = LinkAddress(address);
        let symbol = self.binary.symbols().containing(address).map(|symbol| symbol.addresses.start);
        Some(symbol.max(self.nearest_entry(address).map(|entry| entry.function.start))?.0)
    }

    fn extent(&self, address: u64) -> Option<Range<u64>> {
        Some(self.binary.file.section_start(LinkAddress(address)).0..u64::MAX)
    }
}
