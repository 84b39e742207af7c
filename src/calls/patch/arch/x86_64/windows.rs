//! Chooses the windows: runs of instructions that move to a stub, and leave a jump to it in their place.
//!
//! Nothing may arrive inside a window, except by a direct jump that is in a window too, and so can be redirected. A call
//! never moves without leaving its return address as it was, which unwinders, exceptions and shadow stacks rely on.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::{Code as Opcode, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use super::survey::{self, CALLED, INSIDE, JUMPED_TO, PINNED, SPARE, Survey, TAKEN, Trust, decode};
use crate::calls::patch::code::{Code, Destination};
use crate::calls::patch::plan::{Counter, Goal};

pub const JUMP_BYTES: u64 = 5;
pub const SHORT_JUMP_BYTES: u64 = 2;
const LONGEST_INSTRUCTION: u64 = 15;
/// A window grows no further to take in a loop.
const LONGEST_WINDOW: u64 = 256;
/// A tail call this near the start goes into the first window.
const NEAR_START: u64 = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Jump,
    /// A short jump to these spare bytes, which hold the real one.
    Through(u64),
    /// The window ends with a call, and is replaced by one of the same length.
    Call,
}

#[derive(Clone)]
pub struct Window {
    pub extent: usize,
    /// It may reach into the padding after the extent.
    pub addresses: Range<u64>,
    pub exit: Exit,
    /// For a function's first window, the index of its counter.
    pub counter: Option<u32>,
}

pub struct Plan {
    pub counters: Vec<Counter>,
    /// By their starts.
    pub(super) windows: BTreeMap<u64, Window>,
    /// The indices of the counters of tail calls, by the addresses of their jumps.
    pub(super) tail_calls: FxHashMap<u64, u32>,
    pub(super) survey: Survey,
}

impl Plan {
    pub fn new(code: &Code, goal: &Goal) -> Result<Self, &'static str> {
        let mut survey = Survey::of(code)?;
        let mut tail_calls = std::mem::take(&mut survey.tail_calls);
        tail_calls.retain(|(.., to)| goal.tail_calls.include(to));
        let plan = Self { counters: Vec::new(), windows: BTreeMap::new(), tail_calls: FxHashMap::default(), survey };
        let mut planner = Planner { code, plan, tail_jumps: tail_calls.iter().map(|call| call.0).collect() };
        // The hard ones come last, since they use up their neighbours' padding.
        let hard: Vec<_> = goal.functions.iter().filter(|&&function| !planner.add_plain_entry(function)).collect();
        hard.into_iter().for_each(|&function| planner.add_hard_entry(function));
        tail_calls.into_iter().for_each(|(address, from, to)| planner.add_tail_call(address, from, to));
        Ok(planner.plan)
    }
}

struct Planner<'a> {
    code: &'a Code,
    plan: Plan,
    /// Sorted.
    tail_jumps: Vec<u64>,
}

impl Planner<'_> {
    /// The mark that indirect calls must land on stays in place.
    fn first_movable(&self, function: usize) -> u64 {
        let first = decode(self.code, self.code.extents[function].addresses.start);
        if first.code() == Opcode::Endbr64 { first.next_ip() } else { first.ip() }
    }

    /// Tries a window that holds all the jumps into it.
    fn add_plain_entry(&mut self, function: usize) -> bool {
        let start = self.first_movable(function);
        let next_tail = self.tail_jumps.get(self.tail_jumps.partition_point(|&jump| jump < start)).copied();
        let near_tail =
            next_tail.filter(|&jump| jump < (start + NEAR_START).min(self.code.extents[function].addresses.end));
        let closed = |mut through| loop {
            let window = self.window(function, start, through, JUMP_BYTES, true)?;
            let intruders = self.intruders(&window, true);
            let Some(&last) = intruders.iter().max() else { return Some(window) };
            if intruders.iter().any(|source| !(start..start + LONGEST_WINDOW).contains(source)) || last <= through {
                return None;
            }
            through = last;
        };
        let found = near_tail.and_then(closed).or_else(|| closed(start));
        found.map(|window| self.add_entry(window)).is_some()
    }

    /// Tries a short jump, and then moving the jumps that lead into the window.
    fn add_hard_entry(&mut self, function: usize) {
        let start = self.first_movable(function);
        for (least, moves_intruders) in [(SHORT_JUMP_BYTES, false), (JUMP_BYTES, true), (SHORT_JUMP_BYTES, true)] {
            let Some(mut window) = self.window(function, start, start, least, false) else { continue };
            let intruders = self.intruders(&window, true);
            if !intruders.is_empty() && !moves_intruders {
                continue;
            }
            let before = self.plan.survey.marks(window.addresses.clone()).to_vec();
            window.addresses.clone().for_each(|address| self.take(address));
            if intruders.into_iter().all(|source| self.cover(source)) && self.find_exit(&mut window) {
                return self.add_entry(window);
            }
            for (address, marks) in window.addresses.zip(before) {
                self.plan.survey.unmark(address, TAKEN);
                self.plan.survey.mark(address, marks);
            }
        }
    }

    fn add_entry(&mut self, window: Window) {
        let counter = Some(self.plan.counters.len() as u32);
        self.plan.counters.push(Counter::Entry(window.extent));
        self.add(Window { counter, ..window });
    }

    fn add_tail_call(&mut self, address: u64, from: usize, to: Destination) {
        if self.cover(address) {
            self.plan.tail_calls.insert(address, self.plan.counters.len() as u32);
            self.plan.counters.push(Counter::Tail { from, end: decode(self.code, address).next_ip(), to });
        }
    }

    fn take(&mut self, address: u64) {
        self.plan.survey.mark(address, TAKEN);
        self.plan.survey.unmark(address, SPARE);
    }

    fn add(&mut self, window: Window) {
        window.addresses.clone().for_each(|address| self.take(address));
        if window.exit == Exit::Jump {
            (window.addresses.start + JUMP_BYTES..window.addresses.end).for_each(|at| self.plan.survey.mark(at, SPARE));
        }
        self.plan.windows.insert(window.addresses.start, window);
    }

    /// Sees to it that the instruction at `address` is in a window.
    fn cover(&mut self, address: u64) -> bool {
        let survey = &self.plan.survey;
        let Some(extent) = self.code.extent_at(address).filter(|&extent| survey.trust[extent] <= Trust::Open) else {
            return false;
        };
        if survey.has(address, TAKEN) {
            return self
                .plan
                .windows
                .range(..=address)
                .next_back()
                .is_some_and(|(_, window)| window.addresses.contains(&address));
        }
        let lowest = self.code.extents[extent].addresses.start.max(address.saturating_sub(LONGEST_INSTRUCTION));
        let starts = (lowest..=address).rev().filter(|&start| !survey.has(start, INSIDE));
        let mut tries = starts.map(|start| (start, JUMP_BYTES)).chain([(address, SHORT_JUMP_BYTES)]);
        let Some(mut window) = tries.find_map(|(start, least)| self.closed_window(extent, start, address, least))
        else {
            return false;
        };
        window.addresses.clone().for_each(|address| self.take(address));
        let has_exit = self.find_exit(&mut window);
        match has_exit {
            true => self.add(window),
            false => window.addresses.for_each(|address| self.plan.survey.unmark(address, TAKEN)),
        }
        has_exit
    }

    /// A window that is too short for a jump needs spare bytes nearby. If there are none, other code moves to make some.
    fn find_exit(&mut self, window: &mut Window) -> bool {
        if window.addresses.end - window.addresses.start >= JUMP_BYTES {
            return true;
        }
        let after = window.addresses.start + SHORT_JUMP_BYTES;
        let reached = after.saturating_sub(128).max(self.code.addresses.start + JUMP_BYTES)..after + 128;
        let is_spare = |planner: &Self, at: u64| {
            let marks = planner.plan.survey.marks(at..at + JUMP_BYTES);
            !marks.is_empty()
                && marks.iter().all(|marks| {
                    marks & SPARE != 0 && (marks & TAKEN != 0 || marks & (PINNED | CALLED | JUMPED_TO) == 0)
                })
        };
        let to_move = |start: u64| {
            let extent = self.code.extent_at(start).filter(|&extent| self.plan.survey.trust[extent] == Trust::Plain)?;
            let is_free = !self.plan.survey.has(start, INSIDE) && start > self.first_movable(extent) + 1;
            is_free.then(|| self.closed_window(extent, start, start, 2 * JUMP_BYTES))?
        };
        if !reached.clone().any(|at| is_spare(self, at))
            && let Some(other) = reached.clone().find_map(|at| to_move(at - JUMP_BYTES))
        {
            self.add(other);
        }
        let Some(spare) = reached.clone().find(|&at| is_spare(self, at)) else { return false };
        (spare..spare + JUMP_BYTES).for_each(|address| self.take(address));
        window.exit = Exit::Through(spare);
        true
    }

    fn closed_window(&self, extent: usize, start: u64, through: u64, least: u64) -> Option<Window> {
        self.window(extent, start, through, least, false).filter(|window| self.intruders(window, false).is_empty())
    }

    /// The jumps from outside that must not reach the window's bytes as they will be. A loop must not count as a call.
    fn intruders(&self, Window { extent, addresses, .. }: &Window, is_entry: bool) -> Vec<u64> {
        let (survey, entry) = (&self.plan.survey, self.code.extents[*extent].addresses.start);
        let is_loop = |&source: &u64| self.code.extent_at(source).is_some_and(|from| self.code.is_loop(from, *extent));
        let loops = survey.jumps_to(entry..if is_entry { addresses.start + 1 } else { entry }).filter(is_loop);
        let all = survey.jumps_to(addresses.start + 1..addresses.end).chain(loops);
        all.filter(|source| !addresses.contains(source)).collect()
    }

    /// The shortest from `start` that has `least` bytes and the instruction at `through`.
    fn window(&self, extent: usize, start: u64, through: u64, least: u64, may_call: bool) -> Option<Window> {
        let (survey, own) = (&self.plan.survey, &self.code.extents[extent]);
        if !own.may_change() || survey.trust[extent] == Trust::Untouchable || !own.addresses.contains(&start) {
            return None;
        }
        let (mut end, mut last, mut exit) = (start, start, Exit::Jump);
        let (mut is_straight, mut is_reached) = (true, true);
        while end < start + least || end <= through {
            if end >= own.addresses.end {
                let is_padding = survey.has(end, SPARE) && survey.trust[extent] == Trust::Plain && through < end;
                end = (is_padding && !survey.has(end, JUMPED_TO)).then_some(end + 1)?;
                continue;
            }
            let instruction = decode(self.code, end);
            (last, end) = (end, instruction.next_ip());
            if survey::is_call(&instruction) {
                let fits = (JUMP_BYTES..=LONGEST_INSTRUCTION).contains(&(end - start)) && through < end;
                let is_plain = matches!(instruction.code(), Opcode::Call_rel32_64 | Opcode::Call_rm64);
                let is_entered = survey.marks(start..end).iter().skip(1).any(|marks| marks & JUMPED_TO != 0);
                let can_stay = may_call && is_straight && fits && is_plain && !is_entered;
                exit = (can_stay && !survey::uses_stack_pointer(&instruction)).then_some(Exit::Call)?;
            } else if !self.can_move(&instruction, is_reached) {
                return None;
            }
            is_straight &= instruction.flow_control() == FlowControl::Next;
            is_reached &= survey::falls_through(&instruction);
        }
        let marks = survey.marks(start..end);
        let is_entered = |marks: &u8| marks & (PINNED | CALLED) != 0 || marks & INSIDE != 0 && marks & JUMPED_TO != 0;
        let is_free =
            !marks.is_empty() && marks.iter().all(|marks| marks & TAKEN == 0) && !marks[1..].iter().any(is_entered);
        let is_known =
            survey.trust[extent] == Trust::Plain || last == start || is_straight && self.is_in_prologue(last);
        let is_whole = end <= own.addresses.end || last + decode(self.code, last).len() as u64 == own.addresses.end;
        (is_free && is_known && is_whole).then_some(Window { extent, addresses: start..end, exit, counter: None })
    }

    fn can_move(&self, instruction: &Instruction, is_reached: bool) -> bool {
        let mnemonic = instruction.mnemonic();
        let has_operand_in_memory = instruction
            .op_kinds()
            .any(|kind| !matches!(kind, OpKind::Register) && instruction.memory_size().size() != 0);
        let may_fault = has_operand_in_memory && instruction.memory_base() != Register::RSP
            || matches!(mnemonic, Mnemonic::Div | Mnemonic::Idiv);
        match instruction.flow_control() {
            _ if may_fault && mnemonic != Mnemonic::Nop && self.plan.survey.throws_from_faults => false,
            _ if instruction.is_invalid() || instruction.memory_base() == Register::EIP => false,
            FlowControl::Next => mnemonic != Mnemonic::Endbr64,
            FlowControl::Return | FlowControl::IndirectBranch => true,
            FlowControl::UnconditionalBranch => instruction.is_jmp_short_or_near(),
            FlowControl::ConditionalBranch => instruction.is_jcc_short_or_near(),
            // A handler may look for the trap at its own address.
            FlowControl::Interrupt | FlowControl::Exception => !is_reached,
            _ => false,
        }
    }

    /// Nothing jumps to an instruction before the frame is made.
    fn is_in_prologue(&self, address: u64) -> bool {
        let all =
            std::iter::successors(Some(decode(self.code, address)), |last| Some(decode(self.code, last.next_ip())));
        all.take(8).take_while(|instruction| instruction.flow_control() == FlowControl::Next).any(|instruction| {
            instruction.code() == Opcode::Push_r64
                || instruction.mnemonic() == Mnemonic::Sub && instruction.op0_register() == Register::RSP
        })
    }
}
