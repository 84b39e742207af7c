//! Frames of generated code: from its unwind data, from its instructions in the running process, or by convention.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::JitProcess;
use crate::address::{LinkAddress, RuntimeAddress};
use crate::host;
use crate::sampler::stream::Task;
use crate::symbolize::JitFunction;
use crate::unwind::{Abi, Analysis, CodeAddress, Inference, Recipe, Rule, Section, Tables, Text, Trust, arch};

const PAGE: u64 = 4 << 10;
const MOST_PAGES: usize = 4 << 10;

/// How CPython's `-X perf` names the few instructions through which it calls each Python function.
const PYTHON_TRAMPOLINE: &str = "py::";
/// Its sizes, with and without `endbr64`, in the versions where it doesn't set the frame pointer.
const TRAMPOLINE_WITHOUT_RECORD_BYTES: [u64; 2] = [11, 15];

/// The rule from the function's own unwind data.
pub fn listed_rule(abi: &'static Abi, function: &JitFunction, address: RuntimeAddress) -> Option<Rule> {
    // Its addresses are relative to where it would be in a file: just after the code.
    let place = LinkAddress(function.range.start.0.checked_add(function.size().next_multiple_of(8))?);
    let entries =
        Section { address: place, bytes: Some(function.eh_frame.to_vec()).filter(|bytes| !bytes.is_empty())? };
    let entry = Tables::from_eh_frame(abi, entries, None).nearest(LinkAddress(address.0))?;
    let is_own = entry.function.start.0 == function.range.start.0 && entry.function.contains(&LinkAddress(address.0));
    Some(entry.rule).filter(|rule| is_own && !entry.is_bare && matches!(rule, Rule::Cfi(_)))
}

/// A process's memory as it is now, which is some milliseconds after the sample.
pub fn read_live(task: Task, address: u64, length: usize) -> Option<Vec<u8>> {
    let read_through = |tid| Some(host::read_memory(tid, address, length)).filter(|bytes| !bytes.is_empty());
    read_through(task.tid).or_else(|| read_through(task.pid))
}

struct LiveText<'a> {
    task: Task,
    last_seen: &'a RefCell<FxHashMap<u64, Vec<u8>>>,
}

impl Text for LiveText<'_> {
    fn read(&self, address: u64, length: usize) -> Vec<u8> {
        let (mut bytes, mut last_seen) = (Vec::with_capacity(length), self.last_seen.borrow_mut());
        while bytes.len() < length {
            let next = address.wrapping_add(bytes.len() as u64);
            let (start, skipped) = (next / PAGE * PAGE, (next % PAGE) as usize);
            if let Some(page) = read_live(self.task, start, PAGE as usize) {
                if last_seen.len() == MOST_PAGES {
                    last_seen.clear();
                }
                last_seen.insert(start, page);
            }
            let Some(rest @ [_, ..]) = last_seen.get(&start).and_then(|page| page.get(skipped..)) else { break };
            bytes.extend(&rest[..rest.len().min(length - bytes.len())]);
        }
        bytes
    }

    // What a JIT lists need not be entered at its start, so its code is only followed forward.
    fn function(&self, _: u64) -> Option<Range<u64>> {
        None
    }

    fn last_start(&self, _: u64) -> Option<u64> {
        None
    }

    fn extent(&self, _: u64) -> Option<Range<u64>> {
        None
    }
}

/// What has been worked out from one process's instructions.
#[derive(Default)]
pub struct Frames {
    analysis: Option<Analysis>,
    known: FxHashMap<RuntimeAddress, Arc<Inference>>,
    /// Pages of code, for the samples that are unwound after the process has ended.
    last_seen: RefCell<FxHashMap<u64, Vec<u8>>>,
}

impl Frames {
    pub fn forget(&mut self) {
        (self.analysis, self.known) = Default::default();
    }

    pub fn inference(
        &mut self,
        process: JitProcess,
        address: CodeAddress,
        function: Option<&JitFunction>,
        is_in_jvm: impl FnOnce() -> bool,
    ) -> Arc<Inference> {
        let infer = || {
            let (abi, text) =
                (arch::abi(process.is_32_bit), LiveText { task: process.task, last_seen: &self.last_seen });
            let (next, is_in_call) = (address.next().0, address.is_in_call());
            let mut inference = self.analysis.get_or_insert_with(|| Analysis::new(abi)).infer(&text, next, is_in_call);
            // Where the instructions show a frame, the frame pointer may be a caller's, and would skip that caller.
            if inference.recipes.is_empty() {
                let first = match text.read(next, 1).is_empty() {
                    _ if is_in_jvm() => Recipe::hotspot_interpreter(abi),
                    true => unread_frame(abi, is_in_call, function),
                    false => None,
                };
                inference.recipes.extend(first.into_iter().chain(Recipe::frame_record(abi, Trust::Guess)));
            }
            Arc::new(inference)
        };
        self.known.entry(address.instruction()).or_insert_with(infer).clone()
    }
}

/// What to try before the frame pointer if the code can't be read, as when its process has ended.
fn unread_frame(abi: &Abi, is_in_call: bool, function: Option<&JitFunction>) -> Option<Recipe> {
    let is_trampoline = |function: &&JitFunction| {
        function.name.starts_with(PYTHON_TRAMPOLINE) && TRAMPOLINE_WITHOUT_RECORD_BYTES.contains(&function.size())
    };
    match function.filter(is_trampoline) {
        _ if !cfg!(target_arch = "x86_64") => None,
        Some(_) if is_in_call => Recipe::two_words(abi),
        None if is_in_call => None,
        _ => Recipe::frameless(abi),
    }
}
