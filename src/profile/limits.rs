//! What a reader takes from a file. The recorder stays far within these, so only a crafted file reaches them.

use super::{Additions, Frame, Function, Module, Run, Source, SourceStamp, Tally, Thread, Totals};

/// Both before and after decompression.
pub const LARGEST_CHUNK: usize = 4 << 20;
/// For a name, a path or a warning.
pub const LONGEST_TEXT: usize = 64 << 10;
/// For what is repeated with every sample or function: a thread's names, and what tells a module's build.
const LONGEST_TAG: usize = 4 << 10;
pub const MOST_INLINED_FRAMES: usize = 500;
const MOST_EVENTS: usize = 256;
/// A file may unpack to this much, and to `MOST_EXPANSION` times its own size on top.
const FREE_BYTES: u64 = 256 << 20;
const MOST_EXPANSION: u64 = 200;
const MOST_HELD_BYTES: u64 = 4 << 30;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error("it unpacks to over {MOST_EXPANSION} times its size, which no recording does; record it again")]
    Expansion,
    #[error("its tables take over {} GiB; narrow it with --time, or record for less long", MOST_HELD_BYTES >> 30)]
    Tables,
}

/// What a file has cost so far.
#[derive(Default)]
pub struct Budget {
    unpacked: u64,
    held: u64,
}

impl Budget {
    /// Before a chunk is added to a profile that has `tallies`.
    pub fn spend(&mut self, file_bytes: u64, unpacked: usize, new: &Additions, tallies: usize) -> Result<(), Excess> {
        self.unpacked += unpacked as u64;
        self.held += new.table_bytes() as u64;
        match self.held + (tallies * size_of::<(Source, Tally)>()) as u64 {
            held if held + self.unpacked > FREE_BYTES + MOST_EXPANSION * file_bytes => Err(Excess::Expansion),
            MOST_HELD_BYTES.. => Err(Excess::Tables),
            _ => Ok(()),
        }
    }
}

impl Additions {
    fn texts(&self) -> impl Iterator<Item = &String> {
        let rest = &self.rest;
        let events = rest.header.iter().flat_map(|header| &header.events).map(|event| &event.name);
        (rest.files.iter().chain(&rest.warnings).chain(events))
            .chain(rest.modules.iter().flat_map(|module| [&module.path, &module.stamp]))
            .chain(rest.functions.iter().map(|function| &function.name))
            .chain(rest.threads.iter().flat_map(|thread| [&thread.process, &thread.name]))
            .chain(rest.totals.iter().flat_map(|totals: &Totals| &totals.via))
    }

    /// About what it adds to a profile in memory, apart from its samples.
    fn table_bytes(&self) -> usize {
        let rest = &self.rest;
        // A location that never gets a name is given one.
        let location = size_of::<Function>() + size_of::<Frame>() + 64;
        self.texts().map(|text| size_of::<String>() + text.len()).sum::<usize>()
            + rest.modules.iter().map(|module| size_of::<Module>() + module.build_id.len()).sum::<usize>()
            + rest.runs.iter().map(|run| size_of::<Run>() + size_of_val(&*run.counts)).sum::<usize>()
            + self.names.iter().map(|(_, frames)| size_of_val(&**frames)).sum::<usize>()
            + rest.functions.len() * size_of::<Function>()
            + rest.threads.len() * size_of::<Thread>()
            + rest.sources.len() * size_of::<SourceStamp>()
            + self.locations.len() * location
            + self.stacks.len() * size_of::<super::model::Stack>()
    }

    pub(super) fn is_within_limits(&self) -> bool {
        self.texts().all(|text| text.len() <= LONGEST_TEXT)
            && self.rest.threads.iter().all(|thread| thread.process.len().max(thread.name.len()) <= LONGEST_TAG)
            && self.rest.modules.iter().all(|module| module.build_id.len().max(module.stamp.len()) <= LONGEST_TAG)
            && self.names.iter().all(|(_, frames)| frames.len() <= MOST_INLINED_FRAMES)
            && self.rest.header.iter().all(|header| header.events.len() <= MOST_EVENTS)
    }
}

/// `text`, cut to a length that readers take.
pub fn clipped(text: &str) -> String {
    match text.len() {
        ..=LONGEST_TEXT => text.into(),
        _ => format!("{}…", &text[..text.floor_char_boundary(LONGEST_TEXT - '…'.len_utf8())]),
    }
}
