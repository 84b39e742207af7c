//! Names from DWARF: the inlined functions at an address, each with its file and line.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::folded::FoldedFunctions;
use super::from_symbols::SymbolNames;
use super::source_scopes::SourceScopes;
use super::{BinarySource, Storage};
use crate::address::LinkAddress;
use crate::profile::name_parts;
use crate::symbolize::demangle;
use crate::symbolize::dwarf::{DebugInfo, Declaration, Declarations};
use crate::symbolize::elf::{Symbol, SymbolTable};
use crate::symbolize::frame::{Frame, FunctionName, SourceLine};
use crate::symbolize::locate::Binary;

struct DwarfNames<'a> {
    binary: Arc<Binary>,
    info: DebugInfo<'a>,
    declarations: Declarations<'a>,
    has_warned: bool,
    paths: Paths,
    /// Keyed by where the entry's unit is in memory, and the entry's offset in it.
    functions: FxHashMap<(usize, usize), Frame>,
    /// For code that has lines but no function in DWARF, such as assembly.
    symbol_names: SymbolNames,
    folded: FoldedFunctions,
    scopes: SourceScopes,
}

#[derive(Default)]
struct Paths(FxHashMap<String, Arc<str>>);

pub fn open<'a>(binary: &Arc<Binary>, storage: &'a Storage) -> Option<Box<dyn BinarySource + 'a>> {
    let info = DebugInfo::load(binary, &storage.0).inspect_err(|error| warn(binary, error)).ok()??;
    Some(Box::new(DwarfNames {
        binary: binary.clone(),
        declarations: Declarations::new(info.dwarf.clone(), demangle::is_unreadable),
        info,
        has_warned: false,
        paths: Paths::default(),
        functions: FxHashMap::default(),
        symbol_names: SymbolNames::new(binary),
        folded: FoldedFunctions::new(binary),
        scopes: SourceScopes::default(),
    }))
}

impl BinarySource for DwarfNames<'_> {
    fn frames(&mut self, address: LinkAddress, symbol: Option<&Symbol>) -> Vec<Frame> {
        self.look_up(address, symbol).unwrap_or_else(|error| {
            if !std::mem::replace(&mut self.has_warned, true) {
                warn(&self.binary, &error);
            }
            Vec::new()
        })
    }
}

impl DwarfNames<'_> {
    fn look_up(&mut self, address: LinkAddress, symbol: Option<&Symbol>) -> gimli::Result<Vec<Frame>> {
        let Some(found) = self.info.find(address)? else { return Ok(Vec::new()) };
        // The debug info of a function that the linker discarded stays behind near address 0, where
        // it can cover other code.
        let lowest_start =
            symbol.filter(|symbol| symbol.is_sized).map_or(LinkAddress(1), |symbol| symbol.addresses.start);
        if let Some(outermost) = found.frames.last().and_then(|frame| frame.entry)
            && Declarations::range_start(found.unit, outermost, address)?.is_some_and(|start| start < lowest_start)
        {
            return Ok(Vec::new());
        }

        let mut frames = Vec::new();
        for (index, frame) in found.frames.iter().enumerate() {
            let own_symbol = symbol.filter(|_| index + 1 == found.frames.len());
            let executing = frame.file.map(|file| SourceLine { file: self.paths.normalize(file), line: frame.line });
            let mut function = None;
            if let Some(entry) = frame.entry {
                let key = (std::ptr::from_ref(found.unit.unit) as usize, entry.0);
                function = self.functions.get(&key).cloned();
                if function.is_none() {
                    let declaration = self.declarations.describe(found.unit, entry)?;
                    let (paths, scopes) = (&mut self.paths, &mut self.scopes);
                    let named = identify(&declaration, own_symbol, executing.as_ref(), &self.binary, paths, scopes);
                    // Code without a line can't be placed in the source, and other code of the function may have one.
                    let is_settled = !declaration.lacks_scope || frame.line != 0;
                    function =
                        named.map(|named| Frame { is_unoptimized: Declarations::is_unoptimized(found.unit), ..named });
                    self.functions.extend(function.clone().filter(|_| is_settled).map(|function| (key, function)));
                }
            }
            let from_symbol = || {
                let mut frame = self.symbol_names.frame(own_symbol?);
                let place = executing.as_ref().filter(|_| name_parts::is_anonymous(&frame.function.name));
                if let Some(name) =
                    place.and_then(|place| self.scopes.scoped_name(&frame.function.name, place, &self.binary))
                {
                    Arc::make_mut(&mut frame.function).name = name;
                }
                Some(frame)
            };
            match function.or_else(from_symbol) {
                Some(function) => frames.push(Frame { executing, ..function }),
                None if index + 1 == found.frames.len() => return Ok(Vec::new()),
                None => {}
            }
        }
        if let Some(symbol) = symbol
            && let Some(function) = self.folded.name(symbol, &found, &self.info, &self.declarations)
        {
            // What is inlined here belongs to one of the twins, which may never have run.
            return Ok(vec![Frame { function, ..frames.pop().unwrap_or_default() }]);
        }
        Ok(frames)
    }
}

/// Gives a function one identity, whether it was inlined or not.
fn identify(
    declaration: &Declaration,
    own_symbol: Option<&Symbol>,
    executing: Option<&SourceLine>,
    binary: &Binary,
    paths: &mut Paths,
    scopes: &mut SourceScopes,
) -> Option<Frame> {
    let (mut function, mangled) = name_of(declaration, own_symbol, binary.symbols())?;
    let is_lambda = mangled.is_none() && declaration.scope.contains("{lambda}");
    let declared =
        declaration.file.as_ref().map(|file| SourceLine { file: paths.normalize(file), line: declaration.line });
    if let Some(place) = executing.filter(|_| declaration.lacks_scope && mangled.is_none()) {
        let scoped = scopes.scoped_name(&function.name, place, binary);
        if declared.is_none() {
            // A bare name such as `next` may be that of many functions.
            let is_unplaced = scoped.is_none() && name_parts::is_anonymous(&function.name);
            function.distinction +=
                &if is_unplaced { format!("{:?}", declaration.origin) } else { place.file.to_string() };
        }
        function.name = scoped.unwrap_or(function.name);
    }
    match &declared {
        _ if declaration.is_external || mangled.is_some_and(demangle::is_rust) => {}
        Some(declared) => {
            function.distinction += &format!("{}:{}:{}", declared.file, declared.line, declaration.column)
        }
        // GCC gives a lambda neither a name nor a source line, so its position in the DWARF identifies it.
        None if is_lambda => function.distinction = format!("{:?}", declaration.origin),
        None => {}
    }
    Some(Frame { function: Arc::new(function), declared, ..Frame::default() })
}

/// The function's name, and the mangled name that it was read from, if any.
pub fn name_of<'n>(
    declaration: &'n Declaration,
    own_symbol: Option<&'n Symbol>,
    symbols: &'n SymbolTable,
) -> Option<(FunctionName, Option<&'n str>)> {
    let out_of_line = || symbols.containing(declaration.out_of_line_start?);
    let symbol_name = own_symbol.cloned().or_else(out_of_line).map(|symbol| symbols.whole_name(symbol.name));
    let linkage_name = declaration.linkage_name.as_deref().map(|name| symbols.whole_name(name));
    if let Some(mangled) = linkage_name.or(symbol_name).filter(|name| demangle::is_mangled(name)) {
        let function = match &declaration.name {
            Some(name) if demangle::is_unreadable(mangled) => {
                FunctionName { name: format!("{}{name}", declaration.scope), distinction: mangled.into() }
            }
            _ => demangle::function(mangled),
        };
        return Some((function, Some(mangled)));
    }
    let name = symbols.whole_name(declaration.name.as_deref().or(linkage_name)?);
    // glibc's functions have internal names in DWARF, and assembly has one entry per alias.
    let is_alias = |symbol: &&Symbol| {
        let mut namesakes = [Some(name), linkage_name].into_iter().flatten().flat_map(|name| symbols.named(name));
        namesakes.any(|other| other.addresses.start == symbol.addresses.start)
    };
    let name = own_symbol.filter(is_alias).map_or(name, |symbol| symbols.whole_name(symbol.name));
    let function = demangle::function(symbols.public_name(name));
    Some((FunctionName { name: format!("{}{}", declaration.scope, function.name), ..function }, None))
}

impl Paths {
    /// Removes `.` and `..`, so that `src/../lib/a.h` and `./lib/a.h` are one file.
    fn normalize(&mut self, path: &str) -> Arc<str> {
        if let Some(known) = self.0.get(path) {
            return known.clone();
        }
        let mut normal = PathBuf::new();
        for component in Path::new(path).components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir if normal.file_name().is_some() => drop(normal.pop()),
                other => normal.push(other),
            }
        }
        let normal: Arc<str> = normal.to_string_lossy().into();
        self.0.insert(path.into(), normal.clone());
        normal
    }
}

fn warn(binary: &Binary, error: &dyn std::fmt::Display) {
    binary.warn(format!("cannot read its debug info, so lines and inlined functions are missing: {error}"));
}
