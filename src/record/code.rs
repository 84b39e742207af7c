//! Turns addresses into the profile's locations. Each distinct address is worked out once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::Backing;
use super::jit::{JitProcess, Jits};
use super::naming::{Job, Naming, Subject};
use super::processes::{AddressSpace, Process};
use super::rules::{Decision, Rules};
use super::sites::{FilePlace, Site, SiteTable};
use crate::address::{LinkAddress, RuntimeAddress};
use crate::profile::{self, Builder, LocationId, Module, ModuleId, ModuleKind, Note, NoteKind};
use crate::symbolize::{Binary, BinaryId, demangle};
use crate::unwind::{CallSite, CodeAddress, Inference, Rule};

pub const KERNEL_MODULE: &str = "[kernel]";

/// A mapped file. Nothing is read from it until a stack passes through it.
struct Image {
    path: PathBuf,
    /// With the reason, unless the source gives it.
    binary: Result<Arc<Binary>, Option<String>>,
    is_program: bool,
    module: Option<ModuleId>,
    rules: Option<Rules>,
    usage: Usage,
}

/// Decides when a file that no process has mapped is closed. Its sites stay, in case it comes back.
struct Usage {
    last: Instant,
    /// It grows each time that the file comes back, as a compiler does in a build.
    patience: Duration,
    is_closed: bool,
}

const PATIENCE: Range<Duration> = Duration::from_secs(2)..Duration::from_secs(300);

pub struct Images {
    images: FxHashMap<usize, Image>,
    next_index: usize,
    by_binary: FxHashMap<BinaryId, usize>,
    unreadable: FxHashMap<PathBuf, usize>,
    pub table: Arc<SiteTable>,
    /// Kernel addresses, and those outside any mapping.
    bare_locations: FxHashMap<RuntimeAddress, LocationId>,
    /// For samples of a kernel that isn't the running one: its loadable modules, by their start, with their end.
    pub other_kernel: Option<BTreeMap<RuntimeAddress, (RuntimeAddress, String)>>,
    pub jits: Jits,
    pub naming: Naming,
}

impl Images {
    pub fn new(naming: Naming) -> Self {
        Self {
            images: FxHashMap::default(),
            next_index: 0,
            by_binary: FxHashMap::default(),
            unreadable: FxHashMap::default(),
            table: Arc::default(),
            bare_locations: FxHashMap::default(),
            other_kernel: None,
            jits: Jits::default(),
            naming,
        }
    }

    /// The image's index, or `None` for generated code.
    pub fn register(&mut self, path: PathBuf, backing: Backing, is_program: bool) -> Option<usize> {
        let next = self.next_index;
        let (index, path, binary) = match backing {
            Backing::Generated => return None,
            Backing::Binary(binary) => {
                (*self.by_binary.entry(binary.id()).or_insert(next), binary.path.clone(), Ok(binary))
            }
            Backing::Unreadable(reason) => (*self.unreadable.entry(path.clone()).or_insert(next), path, Err(reason)),
        };
        let usage = Usage { last: Instant::now(), patience: PATIENCE.start, is_closed: false };
        match self.images.get_mut(&index) {
            Some(image) if image.usage.is_closed => {
                (image.binary, image.usage) =
                    (binary, Usage { patience: (8 * image.usage.patience).min(PATIENCE.end), ..usage });
            }
            Some(image) => image.usage.last = usage.last,
            None => {
                self.next_index += 1;
                self.images.insert(index, Image { path, binary, is_program, module: None, rules: None, usage });
            }
        }
        Some(index)
    }

    /// Closes the files that haven't been `mapped` for a while. Their warnings must have been taken.
    pub fn close_unused(&mut self, mapped: &FxHashSet<usize>) {
        let (now, busy) = (Instant::now(), self.naming.busy_modules());
        for (index, image) in self.images.iter_mut().filter(|(_, image)| !image.usage.is_closed) {
            let is_needed = mapped.contains(index) || image.module.is_some_and(|module| busy.contains(&module));
            if is_needed || image.binary.as_ref().is_ok_and(|binary| binary.is_vdso()) {
                image.usage.last = now;
            } else if now - image.usage.last >= image.usage.patience {
                (image.rules, image.usage.is_closed) = (None, true);
                let Ok(binary) = std::mem::replace(&mut image.binary, Err(None)) else { continue };
                if let id @ BinaryId::Memory(_) = binary.id() {
                    self.by_binary.remove(&id);
                }
                self.naming.release(binary);
            }
        }
    }

    pub fn kernel_location(&mut self, address: RuntimeAddress, builder: &mut Builder) -> LocationId {
        *self.bare_locations.entry(address).or_insert_with(|| {
            if let Some(modules) = &self.other_kernel {
                let (name, start) = match modules.range(..=address).next_back() {
                    Some((start, (end, name))) if address < *end => (name.as_str(), start.0),
                    _ => (KERNEL_MODULE, 0),
                };
                let module = builder.pseudo_module(name, ModuleKind::Kernel);
                return builder.add_location(module, address.0 - start);
            }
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
        let binary = |index: usize| self.images[&index].binary.as_deref().ok();
        *process.has_sanitizer.get_or_insert_with(|| {
            process.space.images().filter_map(binary).any(Binary::is_sanitizer_library)
                || process.executable.and_then(binary).is_some_and(Binary::links_sanitizer)
        })
    }

    /// Forgets every location, for a new profile of the same processes.
    pub fn start_over(&mut self) {
        self.images.retain(|_, image| !image.usage.is_closed || image.usage.last.elapsed() < PATIENCE.end);
        self.by_binary.retain(|_, index| self.images.contains_key(index));
        self.unreadable.retain(|_, index| self.images.contains_key(index));
        self.images.values_mut().for_each(|image| (image.module, image.rules) = (None, None));
        self.bare_locations.clear();
        self.jits.forget_locations();
        self.table = Arc::default();
    }

    pub fn take_warnings(&self) -> impl Iterator<Item = String> {
        self.images.values().filter_map(|image| image.rules.as_ref()).flat_map(|rules| rules.binary().take_warnings())
    }

    pub fn generated_inference(
        &mut self,
        space: &AddressSpace,
        process: JitProcess,
        address: CodeAddress,
    ) -> Arc<Inference> {
        let is_in_jvm = || space.images().any(|index| self.images[&index].path.ends_with("libjvm.so"));
        self.jits.inference(process, address, is_in_jvm)
    }

    /// The name that the symbol table has for the code at a location.
    pub fn symbol_at(&mut self, site: Site) -> Option<String> {
        let (rules, address) = self.rules_at(self.table.place_of(site)?)?;
        Some(demangle::function(rules.binary().symbols().containing(address)?.name).name)
    }

    /// For names that aren't mangled.
    pub fn is_in_any_of(&mut self, site: Site, functions: &[&str]) -> bool {
        let Some((rules, address)) = self.table.place_of(site).and_then(|place| self.rules_at(place)) else {
            return false;
        };
        rules.binary().symbols().containing(address).is_some_and(|symbol| functions.contains(&symbol.name))
    }

    /// Whether it is code for this kind of CPU, which the unwinder can read.
    pub fn is_native(&self, site: Site) -> bool {
        let binary = self.table.place_of(site).and_then(|(image, _)| self.images[&image].binary.as_ref().ok());
        binary.is_some_and(|binary| binary.file.is_native())
    }

    /// The table, to add to it. Workers have given it back by then, so it isn't copied.
    pub fn table_mut(&mut self) -> &mut SiteTable {
        Arc::make_mut(&mut self.table)
    }

    /// `None` if the file can't be read, or the place is in none of its segments.
    pub fn rules_at(&mut self, (index, offset): FilePlace) -> Option<(&mut Rules, LinkAddress)> {
        let image = self.images.get_mut(&index)?;
        let binary = image.binary.as_ref().ok()?;
        let address = binary.file.link_address(offset)?;
        Some((image.rules.get_or_insert_with(|| Rules::new(binary.clone())), address))
    }

    pub fn new_site(&mut self, place: FilePlace, is_in_call: bool, builder: &mut Builder) -> Site {
        let module = self.images.get_mut(&place.0).expect("a mapped image is kept").module(builder);
        let Some((rules, address)) = self.rules_at(place) else {
            let location = builder.add_location(module, place.1.0);
            return self.table_mut().add(Some(place), location, CallSite::Unchecked, Rule::Opaque);
        };
        let Decision { rule, unwind_range, named_at } = rules.decide(address, is_in_call);
        let call =
            if is_in_call { rules.call_site(LinkAddress(address.0.wrapping_add(1))) } else { CallSite::NotACall };
        let location = builder.add_location(module, named_at.0);
        let subject = Subject::Binary { binary: rules.binary().clone(), address: named_at, unwind_range };
        self.naming.submit(Job { location, module, subject });
        self.table_mut().add(Some(place), location, call, rule)
    }
}

impl Image {
    fn module(&mut self, builder: &mut Builder) -> ModuleId {
        *self.module.get_or_insert_with(|| {
            let path = profile::text(self.path.as_os_str().as_encoded_bytes());
            if let Err(Some(reason)) = &self.binary {
                builder.note(Note::new(NoteKind::Symbols, format!("{path} has no names or callers: {reason}")));
            }
            builder.add_module(match &self.binary {
                Ok(binary) => module_of(binary, self.is_program),
                Err(_) => Module { path: path.into(), is_program: self.is_program, ..Module::default() },
            })
        })
    }
}

pub fn module_of(binary: &Binary, is_program: bool) -> Module {
    Module {
        path: profile::text(binary.path.as_os_str().as_encoded_bytes()).into(),
        is_program,
        build_id: binary.file.build_id.clone(),
        built_by_rustc: binary.is_built_by_rustc(),
        is_32_bit: !binary.file.is_64_bit,
        stamp: binary.file.stamp(),
        is_big_endian: binary.file.is_big_endian(),
        ..Module::default()
    }
}
