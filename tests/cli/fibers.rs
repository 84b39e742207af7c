//! Stacks that a program makes itself.

use crate::harness::{Scratch, assert_contains};

#[test]
fn a_fibers_first_function_is_a_root_whatever_lies_under_it() {
    let scratch = Scratch::with("fibers");
    for (mode, root) in [("zero", ""), ("poison", ""), ("function", ""), ("label", ""), ("stub", "stub;")] {
        let recorded = scratch.faults(&format!("./fibers {mode}"));
        recorded.assert_whole(&format!("fibers;{root}body;leaf"), 1000);
        assert_eq!(recorded.json["events"][0]["via"], serde_json::json!(["mmap"]), "{mode}");
    }
}

#[test]
fn an_overwritten_return_address_is_no_root() {
    let recorded = Scratch::with("fibers").faults("./fibers smashed");
    recorded.assert_faults("fibers;[truncated];smashed;body;leaf", 1000);
    assert_contains(&recorded.summary, "at smashed: its unwind data leads to no caller");
}

#[test]
fn callers_are_followed_back_over_each_switch() {
    let scratch = Scratch::with("fibers");
    let segments = format!("main;{}leaf", "grow;call_on;".repeat(3));
    for (mode, stack) in [("segments", &*segments), ("borrowed", "main;lend;borrow;call_on;leaf")] {
        for way in ["", "--via signal"] {
            let recorded = scratch.faults(&format!("{way} ./fibers {mode} 60000"));
            assert!(recorded.share(stack) > 0.5, "{mode} {way}: {:#?}", recorded.stacks);
        }
    }
    let by_ring = scratch.faults("--via mmap ./fibers segments");
    by_ring.assert_faults("fibers;[truncated];call_on;leaf", 1000);
    assert_contains(&by_ring.summary, "at call_on: its callers are on another stack");
}
