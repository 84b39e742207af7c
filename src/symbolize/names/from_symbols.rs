//! Names from a binary's symbol tables: one frame for an address, with no line.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{BinarySource, Storage};
use crate::address::LinkAddress;
use crate::symbolize::elf::Symbol;
use crate::symbolize::frame::{Frame, SourceLine};
use crate::symbolize::locate::Binary;

pub struct SymbolNames {
    binary: Arc<Binary>,
    by_start: FxHashMap<LinkAddress, Frame>,
}

pub fn open<'a>(binary: &Arc<Binary>, _: &'a Storage) -> Option<Box<dyn BinarySource + 'a>> {
    Some(Box::new(SymbolNames::new(binary)))
}

impl BinarySource for SymbolNames {
    fn frames(&mut self, _: LinkAddress, symbol: Option<&Symbol>) -> Vec<Frame> {
        symbol.map(|symbol| self.frame(symbol)).into_iter().collect()
    }
}

impl SymbolNames {
    pub fn new(binary: &Arc<Binary>) -> Self {
        Self { binary: binary.clone(), by_start: FxHashMap::default() }
    }

    pub fn frame(&mut self, symbol: &Symbol) -> Frame {
        let symbols = self.binary.symbols();
        let frame = self.by_start.entry(symbol.addresses.start).or_insert_with(|| {
            let function = symbols.folded(symbol, Vec::new()).unwrap_or_else(|| symbols.function(symbol));
            let source = symbols.source_of(symbol).filter(|source| function.distinction.contains(source));
            Frame {
                declared: source.map(|file| SourceLine { file: file.into(), line: 0 }),
                function: Arc::new(function),
                ..Frame::default()
            }
        });
        frame.clone()
    }
}
