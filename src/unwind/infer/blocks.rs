//! Cuts code into straight runs of instructions, and finds where functions start if nothing lists them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::{Abi, arch};
use super::instruction::{Effect, Flow, Instruction};

const BLOCK_BYTES: usize = 512;
/// The cache starts over at this many blocks, about ten megabytes.
const MOST_BLOCKS: usize = 50_000;
/// References to a function are looked for in the stretch of this size that holds it, and in the two beside it.
const SEARCH_BYTES: u64 = 512 << 10;
const DEEPEST_CALLEE: u32 = 3;
const MOST_CALLEE_BLOCKS: usize = 200;

/// The code of one file, or the generated code of one process.
pub trait Text {
    /// Fewer bytes, or none, where the code ends.
    fn read(&self, address: u64, length: usize) -> Vec<u8>;
    /// The function that holds `address`, if a symbol or unwind data gives both its entry and its end.
    fn function(&self, address: u64) -> Option<Range<u64>>;
    /// The same, or else the part of a function, such as its cold part, that unwind data lists around `address`.
    fn part(&self, address: u64) -> Option<Range<u64>> {
        self.function(address)
    }
    /// Whether unwind data says that a function starts here, with no frame and no saved register.
    fn is_entry(&self, _address: u64) -> bool {
        false
    }
    /// The nearest address at or before `address` where a function is listed as starting.
    fn last_start(&self, address: u64) -> Option<u64>;
    /// The stretch of code around `address` that may be searched for references. `None` if it keeps changing.
    fn extent(&self, address: u64) -> Option<Range<u64>>;
}

/// Instructions up to the first that may go elsewhere. Blocks overlap where a jump leads into one.
pub struct Block {
    pub addresses: Range<u64>,
    /// Each with the address of its instruction.
    pub effects: Vec<(u64, Effect)>,
    pub exit: Flow,
    /// The first instruction that isn't padding.
    pub first_real: u64,
}

pub struct Blocks {
    pub abi: &'static Abi,
    decoded: FxHashMap<u64, Arc<Block>>,
    returning: FxHashMap<u64, bool>,
    referenced: BTreeSet<u64>,
    searched: FxHashSet<u64>,
}

impl Blocks {
    pub fn new(abi: &'static Abi) -> Self {
        let (decoded, returning, referenced, searched) = Default::default();
        Self { abi, decoded, returning, referenced, searched }
    }

    pub fn at(&mut self, text: &dyn Text, start: u64) -> Arc<Block> {
        if self.decoded.len() > MOST_BLOCKS {
            self.decoded.clear();
        }
        self.decoded.entry(start).or_insert_with(|| Arc::new(decode(self.abi, text, start))).clone()
    }

    /// One block after the other, whatever leads to them.
    pub fn in_order(&mut self, text: &dyn Text, range: Range<u64>) -> impl Iterator<Item = Arc<Block>> {
        let mut next = range.start;
        std::iter::from_fn(move || {
            let block = range.contains(&next).then(|| self.at(text, next))?;
            next = if block.addresses.is_empty() { range.end } else { block.addresses.end };
            Some(block)
        })
    }

    /// Whether the function at `start` has a plain path to a return.
    pub fn returns(&mut self, text: &dyn Text, start: u64) -> bool {
        self.returns_within(text, start, DEEPEST_CALLEE)
    }

    fn returns_within(&mut self, text: &dyn Text, start: u64, depth: u32) -> bool {
        if let Some(&known) = self.returning.get(&start) {
            return known;
        }
        self.returning.insert(start, false);
        let (mut open, mut seen) = (vec![start], FxHashSet::default());
        while let Some(address) = open.pop().filter(|_| seen.len() < MOST_CALLEE_BLOCKS) {
            if !seen.insert(address) {
                continue;
            }
            let block = self.at(text, address);
            let next = block.addresses.end;
            match block.exit {
                Flow::Return(_) | Flow::MaybeReturn(_) => {
                    self.returning.insert(start, true);
                    return true;
                }
                Flow::Next | Flow::Padding => open.push(next),
                Flow::Jump(target) => open.push(target),
                Flow::Branch(target) => open.extend([target, next]),
                Flow::Call(Some(callee)) if depth > 0 && self.returns_within(text, callee, depth - 1) => {
                    open.push(next)
                }
                _ => {}
            }
        }
        false
    }

    /// The nearest address at or before `address` that is listed as a function, called, or loaded into a register.
    pub fn last_start(&mut self, text: &dyn Text, address: u64) -> Option<u64> {
        let stretch = address / SEARCH_BYTES;
        for (extent, stretch) in text
            .extent(address)
            .iter()
            .flat_map(|extent| (stretch.saturating_sub(1)..=stretch + 1).map(move |stretch| (extent, stretch)))
        {
            let start = stretch.saturating_mul(SEARCH_BYTES).max(extent.start);
            let end = (stretch + 1).saturating_mul(SEARCH_BYTES).min(extent.end);
            if start < end && self.searched.insert(start) {
                self.search(text, start..end);
            }
        }
        self.referenced.range(..=address).next_back().copied().max(text.last_start(address))
    }

    fn search(&mut self, text: &dyn Text, range: Range<u64>) {
        let code = text.read(range.start, (range.end - range.start) as usize);
        let (mut decoder, mut effects) = (arch::Decoder::new(self.abi, &code, range.start), Vec::new());
        while let Some(Instruction { flow, mentions, .. }) = decoder.next(&mut effects) {
            effects.clear();
            self.referenced.extend(if let Flow::Call(target) = flow { target } else { mentions });
        }
    }
}

fn decode(abi: &Abi, text: &dyn Text, start: u64) -> Block {
    let code = text.read(start, BLOCK_BYTES);
    let mut block = Block { addresses: start..start, effects: Vec::new(), exit: Flow::Stop, first_real: start };
    let (mut decoder, mut effects) = (arch::Decoder::new(abi, &code, start), Vec::new());
    while let Some(Instruction { length, flow, .. }) = decoder.next(&mut effects) {
        let address = block.addresses.end;
        block.effects.extend(effects.drain(..).map(|effect| (address, effect)));
        (block.addresses.end, block.exit) = (address.wrapping_add(length as u64), flow);
        match flow {
            Flow::Padding if block.first_real == address => block.first_real = block.addresses.end,
            Flow::Padding | Flow::Next => {}
            _ => break,
        }
    }
    block
}
