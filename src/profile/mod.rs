//! The model of a recording, and its file format.

pub mod chunk;
mod columns;
mod file;
mod intake;
pub mod limits;
mod matching;
mod model;
pub mod search;
mod sum;
#[cfg(test)]
mod tests;

pub use chunk::{Chunk, End, EventInfo, Function, Header, Module, ModuleKind, Run, SourceStamp, Thread, Totals};
pub use columns::{Additions, Frame, Sample};
pub use file::{Completeness, Writer, is_profile, read};
pub use matching::programs_by_weight;
pub use model::{CUT_STACK, EventSummary, Profile, Source, Tally, WHOLE_STACK};
pub use sum::{Purpose, Sum};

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

/// The end of a path. No more of it is looked at than that many names can take up.
pub fn last_parts(path: &str, parts: usize) -> &str {
    const LONGEST_FILE_NAME: usize = 255;
    let Some(skipped) = parts.checked_sub(1) else { return "" };
    let end = &path[path.ceil_char_boundary(path.len().saturating_sub(parts * (LONGEST_FILE_NAME + 1)))..];
    end.rmatch_indices('/').nth(skipped).map_or(end, |(at, _)| &end[at + 1..])
}
