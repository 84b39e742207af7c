//! A stack is right, or it is marked as cut.

use crate::harness::{Scratch, assert_contains};
use crate::recorded::Recorded;

#[track_caller]
fn assert_passes_through(recorded: &Recorded, outer: &str, inner: &str) {
    recorded.assert_whole(inner, 1000);
    recorded.assert_faults(outer, 1000);
}

#[test]
fn through_libc_and_back() {
    assert_passes_through(&Scratch::with("stacks").faults("./stacks callback"), "main;sorter", "compare;leaf");
}

#[test]
fn through_a_signal_handler_to_the_interrupted_instruction() {
    assert_passes_through(&Scratch::with("stacks").faults("./stacks signal"), "main;crasher", "handler;leaf");
}

#[test]
fn through_calls_that_never_return() {
    let scratch = Scratch::after(
        "gcc -O2 -falign-functions=1 -fno-toplevel-reorder -fno-reorder-functions $F/stacks.c -o stacks",
    );
    scratch.faults("./stacks noreturn").assert_whole("main;last_call;fatal;leaf", 1000);
}

#[test]
fn through_a_function_that_realigns_its_stack() {
    Scratch::with("stacks").faults("./stacks realign").assert_whole("main;realigned;leaf", 1000);
}

#[test]
fn a_coroutine_starts_its_own_stack() {
    let recorded = Scratch::with("stacks").faults("./stacks coroutine");
    recorded.assert_faults("coroutine;leaf", 1000);
    assert!(!recorded.heaviest().contains(";main;"), "{}", recorded.heaviest());
}

#[test]
fn recursion_keeps_every_frame_and_counts_once() {
    // ELFv1's frames are so large that a ring's copy holds fewer.
    let depth = if cfg!(target_abi = "elfv1") { 400 } else { 1000 };
    let recorded = Scratch::with("stacks").faults(&format!("./stacks recurse {depth}"));
    recorded.assert_whole(&format!("main;{}leaf", "recurse;".repeat(depth)), 1000);
    assert!(recorded.function("recurse")["total"].as_u64() <= recorded.function("main")["total"].as_u64());
}

#[test]
fn a_stack_beyond_the_copy_is_marked() {
    let recorded = Scratch::with("stacks").faults("--via mmap ./stacks wide");
    recorded.assert_faults("stacks;[truncated]", 1000);
    recorded.assert_faults("wide;leaf", 1000);
    assert!(recorded.figure("truncated") >= 9);
    assert_contains(&recorded.summary, "--via signal reads them whole");
}

#[test]
fn through_the_vdso() {
    let recorded = Scratch::with("stacks").record("./stacks vdso");
    assert!(recorded.share("main;clock_reader") > 0.9, "{:#?}", recorded.stacks);
    let in_vdso = recorded.functions().filter(|function| {
        function["module"] == "[vdso]" && function["name"].as_str().unwrap().ends_with("_clock_gettime")
    });
    assert!(in_vdso.map(|function| function["total_share"].as_f64().unwrap()).sum::<f64>() > 0.3);
}

#[track_caller]
pub fn assert_stubs_unwind(flags: &str) {
    let recorded = Scratch::built("stacks", &format!("-fno-builtin {flags}")).record("-F 2000 ./stacks stubs");
    assert!(recorded.share("main;stub_caller") > 0.95, "{flags}: {:#?}", recorded.stacks);
    assert!(
        recorded.weight("stub_caller;tiny;toascii@plt") + recorded.weight("stub_caller;tiny;abs@plt") > 0,
        "{flags}: {:#?}",
        recorded.stacks
    );
    for callee in ["toascii@plt", "toascii", "abs@plt", "abs"] {
        assert_eq!(
            recorded.weight(callee),
            recorded.weight(&format!("main;stub_caller;tiny;{callee}")),
            "{flags}: {:#?}",
            recorded.stacks
        );
    }
}

#[test]
fn through_stubs_and_prologues() {
    assert_stubs_unwind("");
    assert_stubs_unwind("-fno-omit-frame-pointer -Wl,-z,now");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn through_stubs_with_landing_pads() {
    assert_stubs_unwind("-fcf-protection -Wl,-z,ibtplt");
}

fn without_unwind_data(flags: &str) -> Recorded {
    Scratch::after(&format!(
        "gcc -O2 -fno-asynchronous-unwind-tables -fno-unwind-tables {flags} -c $F/frameless.c
         echo 'void bare(void); void caller(void) {{ bare(); }} int main(void) {{ caller(); }}' >main.c
         gcc -O0 main.c frameless.o -o prog"
    ))
    .faults("./prog")
}

#[test]
fn compiled_code_needs_no_unwind_data() {
    without_unwind_data("-fno-omit-frame-pointer -momit-leaf-frame-pointer")
        .assert_whole("main;caller;bare;poke", 1000);
}

#[test]
fn a_callers_frame_pointer_is_not_taken_for_the_functions_own() {
    let register = if cfg!(target_arch = "x86_64") { "rbp" } else { "x29" };
    let recorded = without_unwind_data(&format!("-fomit-frame-pointer -ffixed-{register}"));
    recorded.assert_whole("main;caller;bare;poke", 1000);
}
