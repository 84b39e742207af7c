//! Names from Go's own table of functions: as from DWARF, for a program that was stripped of it.

use std::sync::Arc;

use super::{BinarySource, Storage};
use crate::address::LinkAddress;
use crate::profile::text;
use crate::symbolize::elf::Symbol;
use crate::symbolize::frame::{Frame, SourceLine};
use crate::symbolize::locate::Binary;

/// The table is read only when an address gets this far, which in a program with DWARF hardly any does.
struct GoNames(Arc<Binary>);

pub fn open<'a>(binary: &Arc<Binary>, _: &'a Storage) -> Option<Box<dyn BinarySource + 'a>> {
    Some(Box::new(GoNames(binary.clone())))
}

impl BinarySource for GoNames {
    fn frames(&mut self, address: LinkAddress, _: Option<&Symbol>) -> Vec<Frame> {
        let Some(table) = self.0.go_table() else { return Vec::new() };
        let mut frames = Vec::new();
        for frame in table.frames(&self.0.file, address) {
            // C code has no lines here, and its symbol may say more.
            let Some((path, line)) = frame.source else { return Vec::new() };
            let file: Arc<str> = text(path.strip_prefix(b"./").unwrap_or(path)).into();
            frames.push(Frame {
                is_unoptimized: Some(false),
                declared: Some(SourceLine { file: file.clone(), line: frame.first_line }),
                executing: Some(SourceLine { file, line }),
                ..Frame::named(frame.name.into())
            });
        }
        frames
    }
}
