//! Names addresses for a profile that is made without the pipeline.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::code::module_of;
use super::naming::{Job, Naming, Subject};
use crate::address::LinkAddress;
use crate::profile::{Builder, LocationId, ModuleId, Note, NoteKind};
use crate::symbolize::Binary;

pub struct Addresses {
    naming: Naming,
    modules: FxHashMap<*const Binary, (Arc<Binary>, ModuleId)>,
    locations: FxHashMap<(ModuleId, LinkAddress), LocationId>,
}

impl Addresses {
    pub fn start() -> io::Result<Self> {
        Ok(Self { naming: Naming::start()?, modules: FxHashMap::default(), locations: FxHashMap::default() })
    }

    /// Its name follows in [`Self::finish`].
    pub fn location(&mut self, binary: &Arc<Binary>, address: LinkAddress, builder: &mut Builder) -> LocationId {
        let add = || (binary.clone(), builder.add_module(module_of(binary, binary.file.is_executable())));
        let module = self.modules.entry(Arc::as_ptr(binary)).or_insert_with(add).1;
        *self.locations.entry((module, address)).or_insert_with(|| {
            let location = builder.add_location(module, address.0);
            self.naming.submit(Job {
                location,
                module,
                subject: Subject::Binary { binary: binary.clone(), address, unwind_range: None },
            });
            location
        })
    }

    pub fn finish(mut self, builder: &mut Builder) {
        while self.naming.backlog() > 0 {
            self.naming.collect(Duration::from_secs(1), builder);
        }
        let warnings = self.modules.values().flat_map(|(binary, _)| binary.take_warnings());
        warnings.for_each(|warning| builder.note(Note::new(NoteKind::Symbols, warning)));
    }
}
