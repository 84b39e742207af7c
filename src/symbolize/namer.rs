//! Combines DWARF and symbols into the frames at an address.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use typed_arena::Arena;

use super::declarations::{Declaration, Declarations};
use super::dwarf::DebugInfo;
use super::symbols::Symbol;
use super::{Binary, Frame, FunctionName, SourceLine, demangle};
use crate::address::LinkAddress;

/// Owns the debug sections that namers borrow.
#[derive(Default)]
pub struct Storage(Arena<Vec<u8>>);

/// How much of a binary to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    DebugInfo,
    Symbols,
}

pub struct Namer<'a> {
    binary: Arc<Binary>,
    debug_info: Option<(DebugInfo<'a>, Declarations<'a>)>,
    has_warned: bool,
    paths: Paths,
    /// By the address of the entry's unit and its offset there.
    functions: FxHashMap<(usize, usize), Frame>,
    by_symbol: FxHashMap<LinkAddress, Frame>,
}

#[derive(Default)]
struct Paths(FxHashMap<String, Arc<str>>);

impl<'a> Namer<'a> {
    pub fn new(binary: Arc<Binary>, depth: Depth, storage: &'a Storage) -> Self {
        let load = || DebugInfo::load(&binary, &storage.0).map_err(|error| error.to_string());
        let debug_info = if depth == Depth::DebugInfo { guarded(load) } else { Ok(None) };
        let debug_info = debug_info.inspect_err(|error| warn_of_dwarf(&binary, error)).ok().flatten().map(|info| {
            let declarations = Declarations::new(info.dwarf.clone());
            (info, declarations)
        });
        Self {
            binary,
            debug_info,
            has_warned: false,
            paths: Paths::default(),
            functions: FxHashMap::default(),
            by_symbol: FxHashMap::default(),
        }
    }

    /// The frames at `address`, innermost first, or none if it has no name. `unwind_range` is that
    /// of the last function with unwind data that starts at or before the address.
    pub fn frames(&mut self, address: LinkAddress, unwind_range: Option<&Range<LinkAddress>>) -> Vec<Frame> {
        let binary = self.binary.clone();
        // A label says nothing of code past the point where unwind data starts or ends a function.
        let is_past_label = |label: &Symbol| {
            let start = label.addresses.start;
            unwind_range.is_some_and(|range| range.start > start || range.end > start && range.end <= address)
        };
        let symbol = binary.symbols().containing(address).filter(|symbol| symbol.is_sized || !is_past_label(symbol));
        let from_dwarf = guarded(|| self.frames_from_dwarf(address, symbol).map_err(|error| error.to_string()));
        match from_dwarf {
            Ok(frames) if !frames.is_empty() => return frames,
            Err(error) if !std::mem::replace(&mut self.has_warned, true) => warn_of_dwarf(&binary, &error),
            _ => {}
        }
        symbol.map(|symbol| symbol_frame(&mut self.by_symbol, &binary, symbol)).into_iter().collect()
    }

    fn frames_from_dwarf(&mut self, address: LinkAddress, symbol: Option<&Symbol>) -> gimli::Result<Vec<Frame>> {
        let Some((info, declarations)) = &self.debug_info else { return Ok(Vec::new()) };
        let Some(found) = info.find(address)? else { return Ok(Vec::new()) };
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
            let mut function = None;
            if let Some(entry) = frame.entry {
                let key = (std::ptr::from_ref(found.unit.unit) as usize, entry.0);
                function = self.functions.get(&key).cloned();
                if function.is_none() {
                    function =
                        identify(declarations.describe(found.unit, entry)?, own_symbol, &self.binary, &mut self.paths);
                    self.functions.extend(function.clone().map(|function| (key, function)));
                }
            }
            let executing = frame.file.map(|file| SourceLine { file: self.paths.tidy(file), line: frame.line });
            match function.or_else(|| Some(symbol_frame(&mut self.by_symbol, &self.binary, own_symbol?))) {
                Some(function) => frames.push(Frame { executing, ..function }),
                None if index + 1 == found.frames.len() => return Ok(Vec::new()),
                None => {}
            }
        }
        Ok(frames)
    }
}

fn symbol_frame(cache: &mut FxHashMap<LinkAddress, Frame>, binary: &Binary, symbol: &Symbol) -> Frame {
    let symbols = binary.symbols();
    let frame = cache.entry(symbol.addresses.start).or_insert_with(|| {
        let function = symbols.function(symbol);
        let source = symbols.source_of(symbol).filter(|source| function.distinction.contains(source));
        Frame {
            declared: source.map(|file| SourceLine { file: file.into(), line: 0 }),
            function: Arc::new(function),
            executing: None,
        }
    });
    frame.clone()
}

/// Gives a function one identity, whether it was inlined or not.
fn identify(
    declaration: Declaration,
    own_symbol: Option<&Symbol>,
    binary: &Binary,
    paths: &mut Paths,
) -> Option<Frame> {
    let symbols = binary.symbols();
    let outlined = || symbols.containing(declaration.outlined_at?);
    let symbol_name = own_symbol.or_else(outlined).map(|symbol| demangle::without_clone_suffixes(&symbol.name));
    let linkage_name = declaration.linkage_name.as_deref().map(demangle::without_clone_suffixes);
    let mangled = linkage_name.or(symbol_name).filter(|name| demangle::is_mangled(name));
    let is_lambda = mangled.is_none() && declaration.scope.contains("{lambda}");
    let mut function = match mangled {
        Some(mangled) => demangle::function(mangled),
        None => {
            let name = demangle::without_clone_suffixes(declaration.name.as_deref().or(linkage_name)?);
            // glibc's functions have internal names in DWARF, and assembly has one entry per alias.
            let is_alias = |symbol: &&Symbol| {
                [Some(name), linkage_name]
                    .into_iter()
                    .flatten()
                    .flat_map(|name| symbols.named(name))
                    .any(|other| other.addresses.start == symbol.addresses.start)
            };
            let name =
                own_symbol.filter(is_alias).map_or(name, |symbol| demangle::without_clone_suffixes(&symbol.name));
            let function = demangle::function(symbols.familiar(name));
            FunctionName { name: declaration.scope + &function.name, ..function }
        }
    };
    let declared = declaration.file.map(|file| SourceLine { file: paths.tidy(&file), line: declaration.line });
    let is_rust = mangled.is_some_and(demangle::is_rust);
    match &declared {
        _ if declaration.is_external || is_rust => {}
        Some(declared) => function.distinction = format!("{}:{}:{}", declared.file, declared.line, declaration.column),
        // GCC gives a lambda neither a name of its own nor a place.
        None if is_lambda => function.distinction = format!("{:?}", declaration.origin),
        None => {}
    }
    Some(Frame { function: Arc::new(function), declared, executing: None })
}

impl Paths {
    /// One spelling for `src/../lib/a.h` and `./lib/a.h`.
    fn tidy(&mut self, path: &str) -> Arc<str> {
        if let Some(known) = self.0.get(path) {
            return known.clone();
        }
        let mut tidy = PathBuf::new();
        for component in Path::new(path).components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
                other => tidy.push(other),
            }
        }
        let tidy: Arc<str> = tidy.to_string_lossy().into();
        self.0.insert(path.into(), tidy.clone());
        tidy
    }
}

fn warn_of_dwarf(binary: &Binary, error: &str) {
    binary.warn(format!("cannot read its debug info, so lines and inlined functions are missing: {error}"));
}

/// The parsers assume a little more of their input than a corrupt file keeps to.
fn guarded<T>(parse: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(parse)).unwrap_or_else(|_| Err("it is corrupt".into()))
}
