//! Hand-written code, whose unwind data is missing, wrong or unusual.

use crate::harness::{Scratch, assert_contains};

fn built() -> Scratch {
    Scratch::after("gcc -O2 -g -rdynamic -fno-omit-frame-pointer $F/assembly.c $F/assembly.S -o assembly -ldl")
}

const WITHOUT_UNWIND_DATA: [(&str, &str); 6] = [
    ("scratch", ""),
    ("two_paths", ""),
    ("data_in_rbp", ""),
    ("aligned", ";private"),
    ("dispatching", ""),
    ("tail_calling", ""),
];

#[test]
fn frames_are_worked_out_from_instructions() {
    let scratch = built();
    for (routine, callee) in WITHOUT_UNWIND_DATA {
        scratch.faults(&format!("./assembly {routine}")).assert_whole(&format!("main;driver;{routine}{callee}"), 1000);
    }
}

#[test]
fn that_needs_no_symbols() {
    // The routines keep their addresses in a table of another file, so that the library has no name for them.
    let scratch = Scratch::after(
        "for name in $(sed -n 's/^routine //p' $F/assembly.S); do
             echo \".globl to_$name; .type to_$name, @function; to_$name: jmp $name; .size to_$name, . - to_$name\"
         done | cat $F/assembly.S - | sed 's/^    .section .note.GNU-stack.*//; s/^    .globl .name//' >local.S
         gcc -shared -s -Wl,-z,noexecstack local.S -o liblocal.so
         gcc -O2 -g -fno-omit-frame-pointer -Dlitter=to_litter $F/assembly.c $PWD/liblocal.so -o assembly -ldl",
    );
    for (routine, callee) in WITHOUT_UNWIND_DATA {
        let recorded = scratch.faults(&format!("./assembly to_{routine}"));
        let (outer, inner) = recorded.heaviest().split_once(";main;driver;").unwrap_or_else(|| panic!("{routine}"));
        let frames: Vec<_> = inner.split(';').map(|frame| frame.starts_with("liblocal.so+0x")).collect();
        assert_eq!((outer.contains("[truncated]"), frames), (false, vec![true; 1 + callee.matches(';').count()]));
    }
}

#[test]
fn unwind_data_that_the_instructions_contradict_is_not_believed() {
    let scratch = built();
    for routine in ["bare", "incomplete"] {
        scratch.faults(&format!("./assembly {routine}")).assert_whole(&format!("main;driver;{routine}"), 1000);
    }
}

#[test]
fn rules_may_rest_on_any_register() {
    built().faults("--via mmap ./assembly on_r10").assert_whole("main;driver;on_r10;described", 1000);
}

#[test]
fn what_lies_below_the_stack_pointer_is_read_by_tracing_and_never_guessed() {
    let scratch = built();
    for routine in ["rbp_in_red_zone", "frame_in_red_zone"] {
        let by_ring = scratch.faults(&format!("--via mmap ./assembly {routine}"));
        assert!(by_ring.heaviest().starts_with("assembly;[truncated];"), "{}", by_ring.heaviest());
        assert_contains(&by_ring.summary, "outside the copy; try --via signal");
        let traced = scratch.faults(&format!("./assembly {routine} 30000"));
        assert!(traced.share(&format!("main;driver;{routine}")) > 0.5, "{:#?}", traced.stacks);
        assert_eq!(traced.weight(&format!("main;{routine}")), 0);
    }
}

#[test]
fn a_frame_that_nothing_proves_is_cut_and_a_note_says_where() {
    let recorded = built().faults("./assembly hidden_frame 10000");
    recorded.assert_faults("assembly;[truncated];hidden_frame", 10_000);
    assert_contains(&recorded.summary, "% of stacks are cut in assembly, at hidden_frame: it has no unwind data");
    assert_eq!(recorded.json["events"][0]["via"], serde_json::json!(["mmap"]));
}
