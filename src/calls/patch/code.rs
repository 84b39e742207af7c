//! A module's code, cut into functions by its symbols and its unwind data.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::unwind_info::{Handler, UnwindInfo, handlers};
use crate::address::LinkAddress;
use crate::symbolize::{Binary, Symbol};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Calls enter it at its start.
    Function,
    /// Code that no call enters, such as `f.cold`.
    Piece,
    /// A stub of the PLT, with the name that it leads to.
    Import(String),
    /// It is never changed.
    Foreign,
}

/// A run of code that belongs together.
#[derive(Clone, Debug)]
pub struct Extent {
    pub addresses: Range<u64>,
    pub kind: Kind,
    /// The same for a function's clones, parts and pieces.
    pub family: usize,
    /// It is like `f.part.0`, which is the rest of `f` after its first tests.
    pub is_part: bool,
    pub is_named: bool,
    /// Nobody knows where its exceptions land.
    pub has_unread_handlers: bool,
}

/// Where a tail call goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The index of an extent.
    Function(usize),
    Import(String),
    /// It is in a register or in memory.
    Computed,
}

/// Addresses are as linked.
pub struct Code {
    pub binary: Arc<Binary>,
    pub addresses: Range<u64>,
    pub bytes: Vec<u8>,
    /// Sorted and disjoint.
    pub extents: Vec<Extent>,
    /// Where control may arrive other than by the module's own jumps and calls.
    pub pinned: Vec<u64>,
    /// The runs of code that have a landing pad.
    pub guarded: Vec<Range<u64>>,
    pub unwind_info: UnwindInfo,
}

/// The contents of a file's segments, each read when it is first needed.
pub struct Data<'a>(&'a Binary, Vec<OnceCell<Vec<u8>>>);

impl<'a> Data<'a> {
    pub fn of(binary: &'a Binary) -> Self {
        Self(binary, vec![OnceCell::new(); binary.file.segments().len()])
    }

    /// Up to the end of its segment.
    pub fn from(&self, address: u64) -> &[u8] {
        let mut segments = self.0.file.segments().iter().zip(&self.1);
        let found = segments.find(|(segment, _)| segment.addresses().contains(&address));
        let Some((segment, bytes)) = found else { return &[] };
        let read = || self.0.file.bytes_at(LinkAddress(segment.address), segment.size).unwrap_or_default();
        bytes.get_or_init(read).get((address - segment.address) as usize..).unwrap_or_default()
    }
}

impl Code {
    pub fn of(binary: &Arc<Binary>) -> Result<Self, &'static str> {
        let file = &binary.file;
        let [segment] = file.code_segments().collect::<Vec<_>>()[..] else {
            return Err("its code is in several segments");
        };
        let addresses = segment.addresses();
        let bytes = file.bytes_at(LinkAddress(addresses.start), segment.size);
        let bytes = bytes.filter(|bytes| bytes.len() as u64 == segment.size).ok_or("its code can't be read")?;
        let (pinned, unwind_info) = (file.pointers_into(&addresses), UnwindInfo::of(binary));
        let (binary, extents, guarded) = (binary.clone(), Vec::new(), Vec::new());
        let mut code = Self { binary, addresses, bytes, extents, pinned, guarded, unwind_info };
        code.add_symbols();
        code.add_described();
        code.add_handlers();
        Ok(code)
    }

    fn add_symbols(&mut self) {
        let table = self.binary.symbols();
        let symbols: Vec<_> =
            table.iter().filter(|symbol| self.addresses.contains(&symbol.addresses.start.0)).collect();
        let mut families = FxHashMap::default();
        for aliases in symbols.chunk_by(|a, b| a.addresses.start == b.addresses.start) {
            let start = aliases[0].addresses.start.0;
            let Some(symbol) = aliases.iter().find(|symbol| symbol.is_function()) else {
                self.pinned.push(start);
                continue;
            };
            let is_resolver = aliases.iter().any(|symbol| symbol.is_indirect);
            let kind = match symbol.name.strip_suffix("@plt") {
                Some(name) => Kind::Import(name.into()),
                None if symbol.is_piece() || is_resolver => Kind::Piece,
                None => Kind::Function,
            };
            let is_suffixed = symbol.name.contains('.');
            let whole_name = if is_suffixed { table.whole_name(symbol.name) } else { symbol.name };
            self.extents.push(Extent {
                addresses: start..symbol.addresses.end.0.clamp(start, self.addresses.end),
                kind,
                family: *families.entry(whole_name).or_insert(start as usize),
                is_part: is_suffixed && symbol.name.split('.').skip(1).any(|suffix| suffix == "part"),
                is_named: true,
                has_unread_handlers: false,
            });
        }
    }

    /// Adds the functions that have no symbol, and corrects those whose symbols mislead.
    fn add_described(&mut self) {
        let table = self.binary.symbols();
        let mut nameless = Vec::new();
        for entry in self.unwind_info.entries.iter().filter(|entry| self.addresses.contains(&entry.addresses.start)) {
            let Range { start, end } = entry.addresses;
            let kind = match () {
                () if entry.is_signal_frame => Kind::Foreign,
                () if entry.starts_like_a_function => Kind::Function,
                () => Kind::Piece,
            };
            let next = self.extents.partition_point(|extent| extent.addresses.start < start);
            let is_inside = |symbol: Symbol| symbol.is_sized && symbol.is_function();
            match self.extents.get_mut(next).filter(|next| next.addresses.start < end) {
                Some(Extent { kind: Kind::Import(_), .. }) => {}
                Some(named) if named.addresses.start == start && named.kind == Kind::Function => named.kind = kind,
                Some(named) if named.addresses.start == start => {}
                _ if table.containing(LinkAddress(start)).is_some_and(is_inside) => self.pinned.push(start),
                _ => nameless.push(Extent {
                    addresses: start..end.min(self.addresses.end),
                    kind,
                    family: start as usize,
                    is_part: false,
                    is_named: false,
                    has_unread_handlers: false,
                }),
            }
        }
        self.extents.extend(nameless);
        self.extents.sort_by_key(|extent| extent.addresses.start);
        self.extents.dedup_by_key(|extent| extent.addresses.start);
        let mut limit = self.addresses.end;
        for extent in self.extents.iter_mut().rev() {
            extent.addresses.end = extent.addresses.end.min(limit);
            limit = extent.addresses.start;
            // The kernel or the loader jumps there.
            if limit == self.binary.file.entry.0 && self.binary.file.is_executable() {
                extent.kind = Kind::Foreign;
            }
        }
    }

    fn add_handlers(&mut self) {
        let data = Data::of(&self.binary);
        for entry in &self.unwind_info.entries {
            let (start, Some(table)) = (entry.addresses.start, entry.exception_table) else { continue };
            let found = handlers(data.from(table), table, start);
            if let Some(index) = self.extent_at(start) {
                self.extents[index].has_unread_handlers |= found.is_none();
            }
            for Handler { guarded, landing_pad } in found.into_iter().flatten() {
                self.pinned.push(landing_pad);
                self.guarded.push(guarded);
            }
        }
    }

    pub fn extent_at(&self, address: u64) -> Option<usize> {
        let index = self.extents.partition_point(|extent| extent.addresses.start <= address).checked_sub(1)?;
        self.extents[index].addresses.contains(&address).then_some(index)
    }

    pub fn function_at(&self, start: u64) -> Option<usize> {
        let is_it = |extent: &Extent| extent.addresses.start == start && extent.kind == Kind::Function;
        self.extent_at(start).filter(|&index| is_it(&self.extents[index]))
    }

    /// Empty outside the code.
    pub fn bytes_from(&self, address: u64) -> &[u8] {
        self.bytes.get(address.wrapping_sub(self.addresses.start) as usize..).unwrap_or_default()
    }

    /// Whether a jump from one extent to the start of `function` is a loop, and so no call.
    pub fn is_loop(&self, from: usize, function: usize) -> bool {
        let source = &self.extents[from];
        from == function || source.kind == Kind::Piece && source.family == self.extents[function].family
    }

    /// `None` if a jump from that extent to `target` is no tail call.
    pub fn destination(&self, from: usize, target: u64) -> Option<Destination> {
        let to = self.extent_at(target).filter(|&to| self.extents[to].addresses.start == target)?;
        match &self.extents[to].kind {
            Kind::Function if !self.is_loop(from, to) => Some(Destination::Function(to)),
            Kind::Import(name) => Some(Destination::Import(name.clone())),
            _ => None,
        }
    }
}

impl Extent {
    pub fn may_change(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::Piece)
    }
}
