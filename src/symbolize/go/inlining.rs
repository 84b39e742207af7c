//! The inlined functions at an address, each with its file and line.

use std::borrow::Cow;

use super::module::Version;
use super::table::{GoTable, Record};
use crate::address::LinkAddress;
use crate::symbolize::elf::ElfFile;

/// The table that gives an address its node in the function's tree of inlined calls, and the data that is the tree.
const NODE_TABLE: usize = 2;
const TREE: usize = 3;

const DEEPEST_INLINING: usize = 256;
/// How many functions' trees must make sense before an address is taken as the base of all.
const PROOFS: usize = 16;

pub struct GoFrame<'a> {
    pub name: Cow<'a, str>,
    /// The file and the line that the address belongs to in this function.
    pub source: Option<(&'a [u8], u32)>,
    /// Of the function's declaration, or 0 if unknown.
    pub first_line: u32,
}

struct InlinedCall<'a> {
    name: Cow<'a, str>,
    /// An instruction of the caller that has the call's file and line.
    call_address: u64,
    first_line: u32,
}

impl GoTable {
    /// Innermost first. Empty if the table has no function there, or contradicts itself.
    pub fn frames(&self, file: &ElfFile, address: LinkAddress) -> Vec<GoFrame<'_>> {
        self.try_frames(file, address).unwrap_or_default()
    }

    fn try_frames(&self, file: &ElfFile, address: LinkAddress) -> Option<Vec<GoFrame<'_>>> {
        let (name, record) = (self.function(address)?.name, self.record(address.0)?);
        let (mut frames, mut address) = (Vec::new(), address.0);
        while let Some(node) = node_at(&record, address) {
            let call = self.call(file, &record, self.data_base?, node).filter(|_| frames.len() < DEEPEST_INLINING)?;
            frames.push(GoFrame { name: call.name, source: record.source(address), first_line: call.first_line });
            address = call.call_address;
        }
        let first_line = record.first_line().or_else(|| Some(record.source(record.addresses.start)?.1));
        frames.push(GoFrame { name, source: record.source(address), first_line: first_line.unwrap_or(0) });
        Some(frames)
    }

    fn call(&self, file: &ElfFile, record: &Record<'_>, base: u64, node: u32) -> Option<InlinedCall<'_>> {
        let (size, name_at, first_line_at) =
            if self.module.version >= Version::Go120 { (16, 4, Some(12)) } else { (20, 12, None) };
        let address = base.checked_add(record.data(TREE)?)?.checked_add(u64::from(node) * size)?;
        let bytes = file.bytes_at(LinkAddress(address), size)?;
        let call_address = record.addresses.start.checked_add(self.number(&bytes, name_at + 4)?.into())?;
        // A node comes after its parent.
        if !record.addresses.contains(&call_address) || node_at(record, call_address) >= Some(node) {
            return None;
        }
        Some(InlinedCall {
            name: self.name(self.number(&bytes, name_at)?)?,
            call_address,
            first_line: first_line_at.and_then(|at| self.number(&bytes, at)).unwrap_or(0),
        })
    }

    pub(super) fn find_data_base(&self, file: &ElfFile) -> Option<u64> {
        let last_node =
            |record: &Record<'_>| record.optional_runs(NODE_TABLE)?.map(|(_, node)| node).max()?.try_into().ok();
        let trees = self.records().filter_map(|record| Some((last_node(&record)?, record)));
        let trees: Vec<_> = trees.take(PROOFS).collect();
        // Zeros pass for a call at a function's first instruction, so some call must be elsewhere.
        let is_sound = |base, node, record: &Record<'_>| {
            self.call(file, record, base, node).map(|call| call.call_address != record.addresses.start)
        };
        self.module.data_bases().iter().copied().find(|&base| {
            let verdicts: Option<Vec<_>> = trees.iter().map(|(node, record)| is_sound(base, *node, record)).collect();
            verdicts.is_some_and(|verdicts| verdicts.contains(&true))
        })
    }
}

fn node_at(record: &Record<'_>, address: u64) -> Option<u32> {
    record.optional_runs(NODE_TABLE)?.at(address)
}
