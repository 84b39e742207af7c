//! A pprof file's mappings, functions and locations.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::{DAMAGED, Strings};
use crate::address::FileOffset;
use crate::import::Options;
use crate::import::binaries::{Binaries, Identity};
use crate::pprof::{self, Part};
use crate::profile::{self, Builder, LocationId, Module, ModuleId, ModuleKind, NamedFrame};
use crate::record::Addresses;
use crate::symbolize::{Binary, demangle};

/// The file's locations, as ours.
pub(super) struct Code<'a> {
    strings: &'a Strings,
    program: Option<u64>,
    mappings: FxHashMap<u64, &'a pprof::Mapping>,
    locations: FxHashMap<u64, &'a pprof::Location>,
    functions: FxHashMap<u64, &'a pprof::Function>,
    modules: FxHashMap<(&'a str, &'a str), ModuleId>,
    known: FxHashMap<u64, Option<LocationId>>,
    pub binaries: Binaries,
    pub addresses: Addresses,
}

impl<'a> Code<'a> {
    pub fn new(tables: &'a Part, strings: &'a Strings, options: &Options) -> Result<Self> {
        Ok(Self {
            strings,
            program: tables.mappings.first().map(|mapping| mapping.id),
            mappings: tables.mappings.iter().map(|mapping| (mapping.id, mapping)).collect(),
            locations: tables.locations.iter().map(|location| (location.id, location)).collect(),
            functions: tables.functions.iter().map(|function| (function.id, function)).collect(),
            modules: FxHashMap::default(),
            known: FxHashMap::default(),
            binaries: Binaries::new(&options.search),
            addresses: Addresses::start()?,
        })
    }

    /// `None` for the frame that marks a cut stack in our own export.
    pub fn location(&mut self, id: u64, builder: &mut Builder) -> Result<Option<LocationId>> {
        if let Some(&known) = self.known.get(&id) {
            return Ok(known);
        }
        let added = self.add(self.locations.get(&id).context(DAMAGED)?, builder)?;
        Ok(*self.known.entry(id).or_insert(added))
    }

    fn add(&mut self, location: &pprof::Location, builder: &mut Builder) -> Result<Option<LocationId>> {
        let (strings, mapping) = (self.strings, self.mappings.get(&location.mapping).copied());
        let (path, build_id) = mapping
            .map_or(Ok(("", "")), |mapping| anyhow::Ok((strings.get(mapping.file)?, strings.get(mapping.build_id)?)))?;
        let id: Vec<u8> = build_id
            .as_bytes()
            .chunks(2)
            .take(64)
            .filter_map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok())
            .collect();
        let offset = mapping.map_or(location.address, |mapping| {
            location.address.wrapping_sub(mapping.start).wrapping_add(mapping.offset)
        });
        let mut lines = Vec::new();
        for line in location.lines.iter().rev().take(profile::limits::MOST_INLINED_FRAMES).rev() {
            let function = self.functions.get(&line.function).context(DAMAGED)?;
            let name = strings.get(if function.name == 0 { function.linker_name } else { function.name })?;
            lines.extend((!name.is_empty()).then_some((name, strings.get(function.file)?, function.line, line.line)));
        }
        if let [("[truncated]", ..)] = *lines {
            return Ok(None);
        }
        let binary = (lines.is_empty() && !path.is_empty()).then(|| {
            self.binaries
                .find(Path::new(path), if id.is_empty() { Identity::Unknown } else { Identity::BuildId(id.clone()) })
        });
        let linked = |binary: Arc<Binary>| Some((binary.file.link_address(FileOffset(offset))?, binary));
        if let Some((address, binary)) = binary.flatten().and_then(linked) {
            return Ok(Some(self.addresses.location(&binary, address, builder)));
        }
        let module = *self.modules.entry((path, build_id)).or_insert_with(|| {
            let kind = if path.starts_with("[kernel") { ModuleKind::Kernel } else { ModuleKind::File };
            let (path, is_program) =
                (if path.is_empty() { "[unknown]" } else { path }.into(), self.program == Some(location.mapping));
            builder.add_module(Module { path, kind: kind.into(), is_program, ..Module::default() })
        });
        let own = builder.add_location(module, offset);
        let names: Vec<_> = lines
            .iter()
            .map(|&(name, ..)| if demangle::is_mangled(name) { demangle::function(name).name } else { name.into() })
            .collect();
        let frame = |(&(_, file, declared, line), function): (&(_, &'a str, u32, u32), _)| {
            let place = |line| (!file.is_empty()).then_some((file, line));
            NamedFrame {
                function,
                declared: place(declared).filter(|_| declared != 0),
                executing: place(line),
                ..NamedFrame::default()
            }
        };
        if !lines.is_empty() {
            builder.set_frames(
                own,
                module,
                &lines.iter().zip(names.iter().map(String::as_str)).map(frame).collect::<Vec<_>>(),
            );
        }
        Ok(Some(own))
    }
}
