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
