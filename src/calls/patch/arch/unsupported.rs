//! A CPU whose code is never patched.

use std::io;
use std::ops::Range;

use crate::calls::patch::code::Code;
use crate::calls::patch::plan::{Counter, Goal, Patch};
use crate::sampler::held::Borrowed;
use crate::sampler::stream::Task;

pub const MACHINE: Option<object::elf::Machine> = None;
pub const CFA_AT_ENTRY: (u16, i64) = (0, 0);
pub const REACH: u64 = 32 << 20;

pub struct Plan {
    pub counters: Vec<Counter>,
}

impl Plan {
    pub fn new(_: &Code, _: &Goal) -> Result<Self, &'static str> {
        Err("code can be patched only on x86_64 and arm64")
    }

    pub fn most_stub_bytes(&self) -> u64 {
        0
    }

    pub fn patch(&self, _: &Code, _: u64, _: u32) -> Option<Patch> {
        None
    }
}

/// There is none.
pub enum Directory {}

impl Directory {
    pub const SHARES_TABLES: bool = false;

    pub fn create(_: &mut Borrowed, _: Range<u64>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn forked(&self, _: u32) -> Self {
        match *self {}
    }

    pub fn address(&self) -> u64 {
        match *self {}
    }

    pub fn place_of(&self, _: Task) -> io::Result<Option<u64>> {
        match *self {}
    }

    pub fn point(&mut self, _: Task, _: u64, _: u64) -> io::Result<()> {
        match *self {}
    }
}
