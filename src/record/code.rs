//! Turns addresses into the profile's locations, and answers the unwinder's questions about them.
//! Each distinct address is worked out once.

use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::files::{Backing, JitId};
use super::jit::Jits;
use super::naming::{Job, Naming, Subject};
use super::processes::{AddressSpace, Process};
use super::rules::Rules;
use crate::address::{FileOffset, LinkAddress, RuntimeAddress};
use crate::profile::{self, Builder, LocationId, Module, ModuleId, ModuleKind, Note, NoteKind};
use crate::symbolize::Binary;
use crate::unwind::{CallSite, Code, CodeAddress, Prologue, Rule};

pub const KERNEL_MODULE: &str = "[kernel]";

/// A mapped file. Nothing is read from it until a stack passes through it.
struct Image {
    path: PathBuf,
    binary: Result<Arc<Binary>, String>,
    is_program: bool,
    module: Option<ModuleId>,
    rules: Option<Rules>,
    call_sites: FxHashMap<FileOffset, CallSite>,
}

/// An instruction in a stack.
#[derive(Clone, Copy)]
pub struct Site {
    pub location: LocationId,
    rule: u32,
}

const OPAQUE_RULE: u32 = 0;
const GENERATED_RULE: u32 = 1;

/// Every instruction seen so far, and how to unwind from it.
#[derive(Clone)]
pub struct SiteTable {
    sites: FxHashMap<(usize, FileOffset), Site>,
    rules: Vec<Rule>,
}

impl Default for SiteTable {
    fn default() -> Self {
        Self { sites: FxHashMap::default(), rules: vec![Rule::Opaque, Rule::Unlisted(Prologue::UNKNOWN)] }
    }
}

impl SiteTable {
    pub fn site(&self, image: usize, offset: FileOffset) -> Option<Site> {
        self.sites.get(&(image, offset)).copied()
    }

    pub fn rule(&self, site: Site) -> &Rule {
        &self.rules[site.rule as usize]
    }
}

pub struct Images {
    images: Vec<Image>,
    by_binary: FxHashMap<usize, usize>,
    unreadable: FxHashMap<PathBuf, usize>,
    pub table: Arc<SiteTable>,
    /// Most instructions have one of a few hundred rules, which then stay in the cache.
    rule_numbers: FxHashMap<Rule, u32>,
    /// Kernel addresses, and those outside any mapping.
    bare_locations: FxHashMap<RuntimeAddress, LocationId>,
    pub jits: Jits,
    pub naming: Naming,
}

impl Images {
    pub fn new(naming: Naming) -> Self {
        Self {
            images: Vec::new(),
            by_binary: FxHashMap::default(),
            unreadable: FxHashMap::default(),
            table: Arc::default(),
            rule_numbers: FxHashMap::default(),
            bare_locations: FxHashMap::default(),
            jits: Jits::default(),
            naming,
        }
    }

    /// The image's index, or `None` for generated code.
    pub fn register(&mut self, path: PathBuf, backing: Backing, is_program: bool) -> Option<usize> {
        let next = self.images.len();
        let (index, path, binary) = match backing {
            Backing::Generated => return None,
            Backing::Binary(binary) => {
                (*self.by_binary.entry(Arc::as_ptr(&binary) as usize).or_insert(next), binary.path.clone(), Ok(binary))
            }
            Backing::Unreadable(reason) => (*self.unreadable.entry(path.clone()).or_insert(next), path, Err(reason)),
        };
        if index == next {
            self.images.push(Image {
                path,
                binary,
                is_program,
                module: None,
                rules: None,
                call_sites: FxHashMap::default(),
            });
        }
        Some(index)
    }

    pub fn kernel_location(&mut self, address: RuntimeAddress, builder: &mut Builder) -> LocationId {
        *self.bare_locations.entry(address).or_insert_with(|| {
            let module = builder.pseudo_module(KERNEL_MODULE, ModuleKind::Kernel);
            let location = builder.add_location(module, address.0);
            self.naming.submit(Job { location, module, subject: Subject::Kernel(address) });
            location
        })
    }

    pub fn unmapped_location(&mut self, address: RuntimeAddress, builder: &mut Builder) -> LocationId {
        *self.bare_locations.entry(address).or_insert_with(|| {
            let module = builder.pseudo_module("[unknown]", ModuleKind::Unknown);
            builder.add_location(module, address.0)
        })
    }

    /// Whether a sanitizer's runtime is among the process's libraries, or linked into its executable.
    pub fn has_sanitizer(&self, process: &mut Process) -> bool {
        let binary = |index: usize| self.images[index].binary.as_deref().ok();
        *process.has_sanitizer.get_or_insert_with(|| {
            process.space.images().filter_map(binary).any(Binary::is_sanitizer_library)
                || process.executable.and_then(binary).is_some_and(Binary::links_sanitizer)
        })
    }

    /// Forgets every location, for a new profile of the same processes.
    pub fn start_over(&mut self, naming: Naming) {
        self.images.iter_mut().for_each(|image| (image.module, image.rules) = (None, None));
        self.bare_locations.clear();
        self.rule_numbers.clear();
        self.jits.forget_locations();
        (self.table, self.naming) = (Arc::default(), naming);
    }

    pub fn take_warnings(&self) -> impl Iterator<Item = String> {
        self.images.iter().filter_map(|image| image.rules.as_ref()).flat_map(|rules| rules.binary.take_warnings())
    }

    fn new_site(&mut self, index: usize, offset: FileOffset, builder: &mut Builder) -> Site {
        let (image, table) = (&mut self.images[index], Arc::make_mut(&mut self.table));
        let module = image.module(builder);
        let site = match image.rules_at(offset) {
            Some((rules, address)) => {
                let decision = rules.decide(address);
                let location = builder.add_location(module, decision.named_at.0);
                let subject = Subject::Binary {
                    binary: rules.binary.clone(),
                    address: decision.named_at,
                    unwind_range: decision.unwind_range,
                };
                self.naming.submit(Job { location, module, subject });
                let rule = *self.rule_numbers.entry(decision.rule).or_insert_with_key(|rule| {
                    table.rules.push(rule.clone());
                    table.rules.len() as u32 - 1
                });
                Site { location, rule }
            }
            None => Site { location: builder.add_location(module, offset.0), rule: OPAQUE_RULE },
        };
        table.sites.insert((index, offset), site);
        site
    }
}

impl Image {
    fn module(&mut self, builder: &mut Builder) -> ModuleId {
        *self.module.get_or_insert_with(|| {
            let mut module = Module {
                path: profile::text(self.path.as_os_str().as_encoded_bytes()).into(),
                is_program: self.is_program,
                ..Module::default()
            };
            match &self.binary {
                Ok(binary) => {
                    (module.build_id, module.built_by_rustc) =
                        (binary.file.build_id.clone(), binary.is_built_by_rustc());
                    (module.is_32_bit, module.stamp) = (!binary.file.is_64_bit, binary.file.stamp());
                }
                Err(reason) => builder
                    .note(Note::new(NoteKind::Symbols, format!("{} has no names or callers: {reason}", module.path))),
            }
            builder.add_module(module)
        })
    }

    fn rules_at(&mut self, offset: FileOffset) -> Option<(&Rules, LinkAddress)> {
        let binary = self.binary.as_ref().ok()?;
        let address = binary.file.link_address(offset)?;
        Some((self.rules.get_or_insert_with(|| Rules::new(binary.clone())), address))
    }
}

/// One process's code at one moment.
pub struct ProcessCode<'a> {
    pub images: &'a mut Images,
    pub builder: &'a mut Builder,
    pub space: &'a AddressSpace,
    pub jit: Option<JitId>,
    pub time: u64,
}

impl Code for ProcessCode<'_> {
    type Frame = Site;

    fn frame(&mut self, address: CodeAddress) -> Option<Site> {
        let address = address.instruction();
        let region = self.space.find(address)?;
        let Some(image) = region.image else {
            let location = self.images.jits.location(self.jit, address, self.time, self.builder);
            return Some(Site { location, rule: GENERATED_RULE });
        };
        let offset = region.file_offset(address);
        let known = self.images.table.site(image, offset);
        Some(known.unwrap_or_else(|| self.images.new_site(image, offset, self.builder)))
    }

    fn rule(&self, site: Site) -> &Rule {
        self.images.table.rule(site)
    }

    fn call_site(&mut self, address: RuntimeAddress) -> CallSite {
        let Some(region) = self.space.find(address) else { return CallSite::NotACall };
        let Some(image) = region.image.map(|index| &mut self.images.images[index]) else { return CallSite::Unreadable };
        let offset = region.file_offset(address);
        // Kept relative to the return address, since processes load a file at different places.
        let relative = image.call_sites.get(&offset).copied().unwrap_or_else(|| {
            let site = image
                .rules_at(offset)
                .map_or(CallSite::Unreadable, |(rules, address)| rules.call_site(address, RuntimeAddress(0)));
            image.call_sites.insert(offset, site);
            site
        });
        match relative {
            CallSite::Direct(distance) => CallSite::Direct(RuntimeAddress(address.0.wrapping_add(distance.0))),
            other => other,
        }
    }
}
