//! How much a reader accepts from a file. Recordings stay far within these limits, so only a crafted file reaches them.

use super::chunk::{Chunk, Frame, Function, SourceStamp, Thread};
use super::ids::FileId;
use super::model::Stack;
use super::tally::{Tally, TallyKey};
use super::wire::{Label, LabelSet, Module, Run};

/// Both before and after decompression.
pub const LARGEST_CHUNK: usize = 4 << 20;
/// For a name, a path or a note.
pub const LONGEST_TEXT: usize = 64 << 10;
/// For texts that reports hash or compare over and over: a thread's names, a module's build id and stamp, and labels.
pub const LONGEST_SHORT_TEXT: usize = 4 << 10;
/// On one sample.
pub const MOST_LABELS: usize = 32;
pub const MOST_INLINED_FRAMES: usize = 500;
/// For a host's name and a job's, which each run has a copy of.
pub const LONGEST_ORIGIN: usize = 128;
pub const MOST_EVENTS: usize = 256;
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

/// The most that a file of this size may unpack to.
pub fn most_unpacked(file_bytes: u64) -> u64 {
    FREE_BYTES.saturating_add(MOST_EXPANSION.saturating_mul(file_bytes))
}

/// For tables of `held` bytes that were made from a file.
pub fn check_size(file_bytes: u64, held: u64) -> Result<(), Excess> {
    match held {
        _ if held > most_unpacked(file_bytes) => Err(Excess::Expansion),
        MOST_HELD_BYTES.. => Err(Excess::Tables),
        _ => Ok(()),
    }
}

/// How many bytes a file has unpacked to so far, and how many its tables hold in memory.
#[derive(Default)]
pub struct Budget {
    unpacked: u64,
    held: u64,
}

impl Budget {
    /// Call this before `new` is added. `file_bytes` have been read so far, and the profile has `tallies` entries.
    pub fn spend(&mut self, file_bytes: u64, unpacked: usize, new: &Chunk, tallies: usize) -> Result<(), Excess> {
        self.unpacked += unpacked as u64;
        self.held += new.table_bytes() as u64;
        let held = self.held + (tallies * size_of::<(TallyKey, Tally)>()) as u64;
        if held + self.unpacked > most_unpacked(file_bytes) {
            Err(Excess::Expansion)
        } else {
            check_size(file_bytes, held)
        }
    }
}

impl Chunk {
    fn texts(&self) -> impl Iterator<Item = &String> {
        let events = self.header.iter().flat_map(|header| header.events.iter()).map(|event| &event.name);
        (self.files.iter().chain(events).chain(self.short_texts()))
            .chain(self.notes.iter().map(|note| &note.text))
            .chain(self.modules.iter().map(|module| &module.path))
            .chain(self.functions.iter().map(|function| &function.name))
    }

    fn short_texts(&self) -> impl Iterator<Item = &String> {
        let labels = self.label_sets.iter().flat_map(|set| &set.labels);
        (labels.flat_map(|Label { key, value }| [key, value]))
            .chain(self.modules.iter().map(|module| &module.stamp))
            .chain(self.header.iter().flat_map(|header| &header.import).map(|import| &import.format))
            .chain(self.threads.iter().flat_map(|thread| [&thread.process, &thread.name]))
    }

    /// About how much memory the chunk adds to a profile, apart from its samples.
    fn table_bytes(&self) -> usize {
        // A location that the file never names gets a function and a frame of its own.
        let location = size_of::<Function>() + size_of::<Frame>() + 64;
        self.texts().map(|text| size_of::<String>() + text.len()).sum::<usize>()
            + self.modules.iter().map(|module| size_of::<Module>() + module.build_id.len()).sum::<usize>()
            + self
                .runs
                .iter()
                .map(|run| size_of::<Run>() + 2 * LONGEST_ORIGIN + size_of_val(&*run.counts))
                .sum::<usize>()
            + self.names.iter().map(|(_, frames)| size_of_val(&**frames)).sum::<usize>()
            + self.functions.len() * size_of::<Function>()
            + self.threads.len() * size_of::<Thread>()
            + self.source_stamps.len() * size_of::<(FileId, SourceStamp)>()
            + self.label_sets.len() * size_of::<LabelSet>()
            + self.locations.len() * location
            + self.stacks.len() * size_of::<Stack>()
    }

    pub(super) fn is_within_limits(&self) -> bool {
        self.texts().all(|text| text.len() <= LONGEST_TEXT)
            && self.short_texts().all(|text| text.len() <= LONGEST_SHORT_TEXT)
            && self.modules.iter().all(|module| module.build_id.len() <= LONGEST_SHORT_TEXT)
            && self.names.iter().all(|(_, frames)| frames.len() <= MOST_INLINED_FRAMES)
            && self.label_sets.iter().all(|set| set.labels.len() <= MOST_LABELS)
            && self.header.as_ref().is_none_or(|header| {
                header.events.len() <= MOST_EVENTS
                    && header
                        .origin
                        .as_ref()
                        .is_none_or(|origin| origin.host.len().max(origin.job.len()) <= LONGEST_ORIGIN)
            })
    }
}

/// `text`, cut to at most `bytes`.
pub fn clipped(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes - '…'.len_utf8())])
}
