use super::cfi::{Cfa, Saved};
use super::*;

const BASE: u64 = 0x7000;

/// Function N occupies the addresses N * 0x100 up to the next.
struct Functions(Vec<Rule>);

impl Code for Functions {
    type Frame = usize;

    fn frame(&mut self, address: CodeAddress) -> Option<usize> {
        Some(address.instruction().0 as usize / 0x100).filter(|&index| index < self.0.len())
    }

    fn rule(&self, frame: usize) -> &Rule {
        &self.0[frame]
    }

    fn call_site(&self, _: usize) -> CallSite {
        CallSite::Indirect
    }

    fn inference(&mut self, _: Place<usize>) -> Arc<Inference> {
        Arc::default()
    }

    fn can_reach(&mut self, _: usize, _: RuntimeAddress, _: Place<usize>) -> bool {
        false
    }
}

fn rule(cfa: Cfa, return_address: Saved, is_signal_frame: bool) -> Rule {
    Rule::Cfi(Box::new(CfiRule { cfa, return_address, registers: Vec::new(), is_signal_frame, uses_red_zone: false }))
}

fn popping(bytes: i64) -> Cfa {
    Cfa::Register(arch::abi(false).stack_pointer, bytes)
}

fn walk(rules: Vec<Rule>, words: &[u64]) -> (Vec<usize>, Stop) {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    let registers = Registers::new([BASE; arch::REGISTER_COUNT]);
    let mut frames = Vec::new();
    let copies = [(BASE, bytes.as_slice())];
    let stack = Stack::new(&copies);
    let stop = unwind(arch::abi(false), RuntimeAddress(0x10), registers, &stack, &mut Functions(rules), &mut frames);
    (frames, stop)
}

#[test]
fn a_call_at_the_very_end_belongs_to_the_calling_function() {
    let rules = vec![rule(popping(8), Saved::AtOffset(-8), false), Rule::Outermost, Rule::Opaque];
    assert_eq!(walk(rules, &[0x200]), (vec![0, 1], Stop::Outermost));
}

#[test]
fn there_is_no_frame_limit() {
    let rules = vec![rule(popping(8), Saved::AtOffset(-8), false), Rule::Outermost];
    let mut words = vec![0x20; 100_000];
    let (frames, stop) = walk(rules.clone(), &words);
    assert_eq!((frames.len(), stop), (100_001, Stop::NotCopied { address: BASE + 800_000, is_guess: false }));
    words.push(0x120);
    assert_eq!(walk(rules, &words).1, Stop::Outermost);
}

#[test]
fn a_return_address_outside_code_adds_no_frame() {
    let rules = vec![rule(popping(8), Saved::AtOffset(-8), false)];
    assert_eq!(walk(rules.clone(), &[0xdead_0000]), (vec![0], Stop::Invalid));
    assert_eq!(walk(rules, &[0]).1 == Stop::Invalid, !arch::abi(false).has_back_chain);
}

#[test]
fn rules_that_loop_end_the_stack() {
    let literal = |value: u8| Box::from([0x08, value]);
    let branch_to_itself = Box::from([0x2f, 0xfd, 0xff]);
    let loops = [
        rule(popping(0), Saved::AtOffset(0), false),
        rule(popping(8), Saved::IsExpression(literal(0x20)), false),
        rule(Cfa::Expression(branch_to_itself), Saved::AtOffset(0), false),
        rule(popping(0), Saved::AtOffset(0), true),
    ];
    for looping in loops {
        let (frames, stop) = walk(vec![looping.clone()], &[0x20; 3]);
        assert_ne!(stop, Stop::Outermost, "{looping:?}");
        assert!(frames.len() <= 5, "{looping:?}");
    }
}
