//! Names folded functions where there is debug info, which shows some twins that the symbols don't.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::from_dwarf::name_of;
use crate::address::LinkAddress;
use crate::symbolize::dwarf::{DebugInfo, Declaration, Declarations, Definitions, Found};
use crate::symbolize::elf::Symbol;
use crate::symbolize::frame::FunctionName;
use crate::symbolize::locate::Binary;

pub struct FoldedFunctions {
    binary: Arc<Binary>,
    definitions: Definitions,
    /// The functions that only jump, by their destination. Found on first use.
    jumps: Option<FxHashMap<LinkAddress, Vec<LinkAddress>>>,
    by_start: FxHashMap<LinkAddress, Option<Arc<FunctionName>>>,
}

impl FoldedFunctions {
    pub fn new(binary: &Arc<Binary>) -> Self {
        Self {
            binary: binary.clone(),
            definitions: Definitions::default(),
            jumps: None,
            by_start: FxHashMap::default(),
        }
    }

    /// One name for all the functions at `symbol`, or `None` if there is just one.
    pub fn name<'a>(
        &mut self,
        symbol: &Symbol,
        found: &Found<'_, 'a>,
        info: &DebugInfo<'a>,
        declarations: &Declarations<'a>,
    ) -> Option<Arc<FunctionName>> {
        let start = symbol.addresses.start;
        if let Some(known) = self.by_start.get(&start) {
            return known.clone();
        }
        let mut twins = self.reduced_to_jumps(start, found, info, declarations);
        if self.binary.file.has_section(".note.gnu.gold-version") {
            twins.extend(self.without_symbols(start, found, info, declarations));
        }
        let name = self.binary.symbols().folded(symbol, twins).map(Arc::new);
        self.by_start.insert(start, name.clone());
        name
    }

    /// A global function needs an address of its own, so GCC makes it a jump to its twin. Unlike a
    /// wrapper that the programmer wrote, it is described as having no code.
    fn reduced_to_jumps<'a>(
        &mut self,
        start: LinkAddress,
        found: &Found<'_, 'a>,
        info: &DebugInfo<'a>,
        declarations: &Declarations<'a>,
    ) -> Vec<FunctionName> {
        let symbols = self.binary.symbols();
        let jumps = self.jumps.get_or_insert_with(|| symbols.jumps(&self.binary.file));
        let is_described =
            |jump| matches!(info.find(jump), Ok(Some(found)) if found.frames.iter().any(|frame| frame.entry.is_some()));
        let mut suspects: Vec<_> =
            jumps.get(&start).into_iter().flatten().copied().filter(|&jump| !is_described(jump)).collect();
        if suspects.is_empty() {
            return Vec::new();
        }
        suspects.dedup();
        let twin = |&entry: &_| {
            let declaration = declarations.describe(found.unit, entry).ok()?;
            let name = declaration.linkage_name.or(declaration.name)?;
            let jump = symbols.named(&name).find(|symbol| suspects.binary_search(&symbol.addresses.start).is_ok())?;
            Some(symbols.function(&jump))
        };
        self.definitions.at(found.unit, None).iter().filter_map(twin).collect()
    }

    /// The gold linker drops the symbol of a static function that it folds, but keeps its debug info.
    fn without_symbols<'a>(
        &mut self,
        start: LinkAddress,
        found: &Found<'_, 'a>,
        info: &DebugInfo<'a>,
        declarations: &Declarations<'a>,
    ) -> Vec<FunctionName> {
        let (symbols, mut twins) = (self.binary.symbols(), Vec::new());
        let mut units = info.units_at(start);
        if units.is_empty() {
            units.push(found.unit);
        }
        for unit in units {
            let described = self
                .definitions
                .at(unit, Some(start))
                .iter()
                .filter_map(|&entry| declarations.describe(unit, entry).ok());
            twins.extend(described.filter(|declaration| !declaration.is_external));
        }
        // GCC gives a static C++ function no linkage name, so the twin that has the symbol is known by its plain name.
        let own = symbols.containing(start).map_or("", |symbol| symbol.name);
        let has_symbol = |declaration: &Declaration| match (&declaration.linkage_name, &declaration.name) {
            (Some(linkage_name), _) => symbols.whole_name(linkage_name) == symbols.whole_name(own),
            (None, Some(name)) => is_symbol_of(symbols.whole_name(own), name),
            (None, None) => true,
        };
        twins.retain(|declaration| !has_symbol(declaration));
        twins.iter().filter_map(|declaration| Some(name_of(declaration, None, symbols)?.0)).collect()
    }
}

/// An operator has no word to look for, and is taken to match.
fn is_symbol_of(symbol: &str, name: &str) -> bool {
    let word = name.split('<').next().unwrap_or_default().trim_start_matches('~');
    symbol == name
        || symbol.starts_with("_Z")
            && (word.starts_with("operator") || word.is_empty() || symbol.contains(&format!("{}{word}", word.len())))
}
