//! Where a process has had which files, and which of them a mapping holds a copy of.

use std::sync::Arc;

use super::Suspect;
use crate::host::{self, MapsEntry};
use crate::sampler::stream::{FileIdentity, Mapping, now};
use crate::symbolize::{Binary, Locator, Memory, Placement};

const MOST_PLACEMENTS: usize = 4096;

#[derive(Clone, Default)]
pub struct History {
    /// The newest last.
    placements: Arc<Vec<Placement>>,
    /// All the process's mappings, and when they were read.
    maps: Option<(Arc<[MapsEntry]>, u64)>,
    /// The program that the kernel loaded, once it has been found.
    program: Option<Placement>,
}

impl History {
    pub fn place(&mut self, placement: Placement) {
        let placements = Arc::make_mut(&mut self.placements);
        placements.retain(|old| *old != placement);
        placements.drain(..placements.len().saturating_sub(MOST_PLACEMENTS));
        placements.push(placement);
    }

    /// A temporary file with a copy of a binary's first segment looks like that binary, or like it cut short.
    pub fn is_stand_in(&self, binary: &Arc<Binary>, mapping: &Mapping) -> bool {
        let is_original = |old: &Placement| !Arc::ptr_eq(&old.binary, binary) && old.binary.is_same_build(binary);
        let is_deleted = binary.path != mapping.path;
        (is_deleted || mapping.is_shared_memory()) && binary.file.is_cut_short()
            || mapping.is_shared_memory() && self.placements_at(mapping).iter().any(is_original)
    }

    /// The newest first.
    fn placements_at(&self, mapping: &Mapping) -> Vec<Placement> {
        self.placements
            .iter()
            .rev()
            .filter(|placement| placement.code_in(mapping).next().is_some())
            .take(4)
            .cloned()
            .collect()
    }

    /// The process's mappings, as of `time` or later.
    fn maps(&mut self, tid: u32, time: u64) -> Arc<[MapsEntry]> {
        self.maps.take_if(|(_, read_at)| *read_at < time);
        let started = now();
        self.maps.get_or_insert_with(|| (host::maps(tid).into(), started)).0.clone()
    }

    /// The kernel doesn't report `mremap`. If the mapping is gone, gives those like it that are where a file was.
    pub fn destinations(&mut self, mapping: &Mapping, time: u64) -> Option<Vec<Mapping>> {
        let tid = mapping.task.tid;
        Memory::of(tid).ok().filter(|memory| memory.is_untouched(mapping.range.start.0))?;
        let maps = self.maps(tid, time);
        let code =
            maps.iter().filter(|entry| entry.is_executable).map(|entry| Mapping::of(mapping.task, entry.clone()));
        let is_alike =
            |other: &Mapping| other.identity == mapping.identity || other.is_anonymous() && mapping.is_anonymous();
        let is_gone = !maps.is_empty() && !maps.iter().any(|entry| overlaps(entry, mapping) && entry.is_executable);
        is_gone.then(|| code.filter(|other| is_alike(other) && !self.placements_at(other).is_empty()).collect())
    }

    /// The parts of the mapping that are a file's code, or else a note that says why they can't be named.
    pub fn identify(
        &mut self,
        suspect: &Suspect,
        is_filled: bool,
        locator: &mut Locator,
    ) -> Result<Vec<(Mapping, Arc<Binary>)>, String> {
        let Suspect { mapping, mapped_at, .. } = suspect;
        if self.program.is_none() {
            self.program = locator.placement_of_program(mapping.task);
            self.program.clone().into_iter().for_each(|program| self.place(program));
        }
        // The kernel's own name for such memory shows that it reports every mapping, so no file has been missed.
        if suspect.looked_at.is_none() && mapping.path.as_os_str() != "//anon" {
            let maps = self.maps(mapping.task.tid, *mapped_at);
            let around = locator.placements_around(mapping, &maps).into_iter();
            around
                .filter(|placement| placement.code_in(mapping).next().is_some())
                .for_each(|placement| self.place(placement));
        }
        let mut former = self.placements_at(mapping);
        former.retain(|old| suspect.partial.as_ref().is_none_or(|partial| !Arc::ptr_eq(partial, &old.binary)));
        if former.is_empty() && !is_filled {
            return Ok(Vec::new());
        }
        let program = self.program.as_ref().or(self.placements.first()).map(|program| program.binary.clone());
        let packed = program.as_ref().filter(|program| program.seems_packed()).map(|program| packed_note(program));
        let memory = Memory::of(mapping.task.tid).ok().filter(|_| host::is_alive(mapping.task.tid));
        let Some(memory) = memory else {
            return packed.or_else(|| Some(unreadable_note(&former.first()?.binary))).map_or(Ok(Vec::new()), Err);
        };
        let mut parts = former
            .iter()
            .map(|old| (old.copies_in(mapping, &memory), old.binary.clone()))
            .find(|(parts, _)| !parts.is_empty());
        if parts.is_none()
            && is_filled
            && !former.iter().any(|old| old.binary.is_unpacked())
            && let Some(program) = &program
        {
            let maps = self.maps(mapping.task.tid, *mapped_at);
            if let Some(unpacked) = locator.unpacked(mapping, &maps, &memory, &program.path) {
                parts = Some((unpacked.code_in(mapping).collect(), unpacked.binary.clone()));
                self.place(unpacked);
            }
        }
        // By now the file itself may have been loaded there again.
        match parts.filter(|_| is_still_mapped(mapping)) {
            Some((parts, binary)) => Ok(parts.into_iter().map(|part| (part, binary.clone())).collect()),
            None => packed.map_or(Ok(Vec::new()), Err),
        }
    }
}

fn is_still_mapped(mapping: &Mapping) -> bool {
    let FileIdentity::Inode { inode, .. } = mapping.identity else { return true };
    let maps = host::maps(mapping.task.tid);
    maps.iter().all(|entry| entry.inode == inode || !entry.is_executable || !overlaps(entry, mapping))
}

fn overlaps(entry: &MapsEntry, mapping: &Mapping) -> bool {
    entry.range.start < mapping.range.end.0 && mapping.range.start.0 < entry.range.end
}

fn packed_note(program: &Binary) -> String {
    let path = program.path.display();
    format!(
        "{path} seems to be packed, and some code that it unpacked has no names or callers; profile an unpacked copy, as from `upx -d`"
    )
}

fn unreadable_note(former: &Binary) -> String {
    let path = former.path.display();
    format!(
        "code at the addresses of {path} has no names, because its memory could not be read to compare it with that file; profile as root, or let the process live longer"
    )
}
