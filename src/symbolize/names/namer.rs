//! Names the addresses of one binary.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use typed_arena::Arena;

use super::{BinarySource, SOURCES, Source};
use crate::address::LinkAddress;
use crate::symbolize::elf::Symbol;
use crate::symbolize::frame::Frame;
use crate::symbolize::locate::Binary;

/// Owns the debug sections that namers borrow.
#[derive(Default)]
pub struct Storage(pub(super) Arena<Bytes>);

/// How much of a binary to read. Each depth includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Symbols,
    DebugInfo,
}

pub struct Namer<'a> {
    binary: Arc<Binary>,
    sources: Vec<Box<dyn BinarySource + 'a>>,
}

impl<'a> Namer<'a> {
    pub fn new(binary: Arc<Binary>, depth: Depth, storage: &'a Storage) -> Self {
        let open = |source: &Source| match source {
            Source::Binary(needed, open) if *needed <= depth => open(&binary, storage),
            _ => None,
        };
        Self { sources: SOURCES.iter().filter_map(open).collect(), binary }
    }

    /// The frames at `address`, innermost first, or none if it has no name. `unwind_range` is that
    /// of the last function with unwind data that starts at or before the address.
    pub fn frames(&mut self, address: LinkAddress, unwind_range: Option<&Range<LinkAddress>>) -> Vec<Frame> {
        // A label has no size. It can't reach past a point where the unwind data starts or ends a function.
        let is_past_label = |label: &Symbol| {
            let start = label.addresses.start;
            unwind_range.is_some_and(|range| range.start > start || range.end > start && range.end <= address)
        };
        let symbol =
            self.binary.symbols().containing(address).filter(|symbol| symbol.is_sized || !is_past_label(symbol));
        let mut answers = self.sources.iter_mut().map(|source| source.frames(address, symbol.as_ref()));
        answers.find(|frames| !frames.is_empty()).unwrap_or_default()
    }
}

self_cell::self_cell!(
    /// A namer with its own storage, which is freed with it.
    pub struct OwnedNamer {
        owner: Storage,
        #[not_covariant]
        dependent: Namer,
    }
);

impl OwnedNamer {
    pub fn of(binary: Arc<Binary>, depth: Depth) -> Self {
        Self::new(Storage::default(), |storage| Namer::new(binary, depth, storage))
    }

    /// See [`Namer::frames`].
    pub fn frames(&mut self, address: LinkAddress, unwind_range: Option<&Range<LinkAddress>>) -> Vec<Frame> {
        self.with_dependent_mut(|_, namer| namer.frames(address, unwind_range))
    }
}
