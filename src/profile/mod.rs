//! The model of a recording, and its file format. It imports nothing from the rest of the crate.
//!
//! A [`Builder`] makes [`Chunk`]s, a [`Writer`] stores them, and [`read`] adds them up to a [`Profile`].

mod builder;
pub mod chunk;
mod encoding;
mod entry_index;
mod event;
mod file;
mod flatten;
pub mod folded_names;
mod ids;
mod installed;
pub mod limits;
mod matching;
mod model;
pub mod name_parts;
mod packed;
mod read_ahead;
pub mod regions;
mod restack;
pub mod search;
mod sum;
mod tally;
#[cfg(test)]
pub mod tests;
mod validate;
pub mod waits;
pub mod wire;

pub use builder::{Builder, NamedFrame};
pub use chunk::{Chunk, Frame, Header, Note, Sample, SourceStamp, Thread};
pub use entry_index::EntryIndex;
pub use event::{EventInfo, EventKind, Quantity, Totals, Unit, Via};
pub use file::{Completeness, Writer, assemble, is_profile, read, read_header};
pub use flatten::Flattener;
pub use ids::{EventId, FileId, FunctionId, LabelSetId, LocationId, ModuleId, RunId, StackId, Table, ThreadId};
pub use installed::is_installed;
pub use matching::programs_by_weight;
pub use model::{EventSummary, Profile};
pub use sum::{Purpose, Sum};
pub use tally::{Tally, TallyKey};
pub use wire::{CutReason, End, Import, Module, ModuleKind, NoteKind, Origin, Run};

use std::borrow::Cow;
use std::fmt::Write;

/// Bytes from a target as text. Those that aren't UTF-8 become `\xNN`, so that different names stay different.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text.into()
}

/// The last `parts` components of a path. It searches only as far as that many file names can reach.
pub fn last_parts(path: &str, parts: usize) -> &str {
    const LONGEST_FILE_NAME: usize = 255;
    let Some(skipped) = parts.checked_sub(1) else { return "" };
    let end = &path[path.ceil_char_boundary(path.len().saturating_sub(parts * (LONGEST_FILE_NAME + 1)))..];
    end.rmatch_indices('/').nth(skipped).map_or(end, |(at, _)| &end[at + 1..])
}
