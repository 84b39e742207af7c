//! A module's function symbols: which one holds an address, and what the programmer calls it.

mod folded;
mod functions;
mod labels;
mod list;
mod table;

use std::ops::Range;

pub use self::list::SymbolList;
pub use self::table::SymbolTable;
use crate::address::LinkAddress;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub addresses: Range<LinkAddress>,
    /// Still mangled, and with the compiler's suffixes.
    pub name: &'a str,
    /// False for an assembly label, which is taken to end where the next symbol starts.
    pub is_sized: bool,
    /// An IFUNC: the code at this address is a resolver, which picks the real function at load time.
    pub is_indirect: bool,
    /// The number of the source file that the symbol is private to.
    source: Option<u32>,
    is_typed: bool,
    is_local: bool,
    /// Weak, or an old version. Beside another name, it is no sign of a second function.
    is_alias: bool,
}

impl Symbol<'_> {
    /// Whether it is a part of a function that is jumped to, with the frame already made.
    pub fn is_piece(&self) -> bool {
        crate::symbolize::demangle::is_piece(self.name)
    }

    /// Whether its type says that it is code. A bare label may as well be a table.
    pub fn is_function(&self) -> bool {
        self.is_typed
    }

    pub fn is_local(&self) -> bool {
        self.is_local
    }
}

/// The index of the public symbol whose range holds `address`. `sorted` has an item with the `start` of each symbol.
fn holder<T>(
    sorted: &[T],
    start: impl Fn(&T) -> LinkAddress,
    end_at: impl Fn(usize) -> LinkAddress,
    address: LinkAddress,
) -> Option<usize> {
    /// Hand-written functions nest, but not deeply.
    const MOST_NESTED: usize = 8;
    let mut first = sorted.partition_point(|item| start(item) <= address);
    let groups = sorted[..first].chunk_by(|a, b| start(a) == start(b)).rev();
    groups.take(MOST_NESTED).find_map(|aliases| {
        first -= aliases.len();
        (address < end_at(first)).then_some(first)
    })
}
