//! Code that is unloaded, replaced, generated or out of our sight keeps its own names.

use crate::binaries::CHAIN;
use crate::harness::{FAULTS, Scratch, assert_contains};

const IDENTITIES: [&str; 2] = ["-Wl,--build-id", "-Wl,--build-id=none"];
const IMPOSTOR: &str = "-Dleaf=fake -Douter=bogus";

#[test]
fn a_library_loaded_where_another_was() {
    let scratch = Scratch::after(
        "gcc -O2 $F/loader.c -o loader -ldl
         gcc -O2 -shared -fPIC -DENTRY=alpha -Dhelper=in_a -DPAGES=1000 $F/twin.c -o a.so
         gcc -O2 -shared -fPIC -DENTRY=omega -Dhelper=in_b -DPAGES=2000 $F/twin.c -o b.so",
    );
    let recorded = scratch.faults("./loader ./a.so alpha ./b.so omega ./a.so alpha");
    let addresses: Vec<_> = recorded.stdout.lines().collect();
    assert_eq!(addresses[0], addresses[1]);
    recorded.assert_whole("main;alpha;in_a", 2000);
    recorded.assert_whole("main;omega;in_b", 2000);
    assert_eq!(recorded.function("in_b")["module"], "b.so");
}

#[test]
fn a_binary_deleted_or_replaced_while_it_runs() {
    for (identity, change) in
        IDENTITIES.into_iter().flat_map(|identity| [(identity, "rm chain"), (identity, "mv other chain")])
    {
        let build = format!("gcc -O2 -g {identity} $F/chain.c");
        let scratch = Scratch::after(&format!("{build} -o chain; {build} {IMPOSTOR} -o other")).unprivileged();
        let mut running = scratch.start(&format!("pmcprof run {FAULTS} ./chain wait"));
        assert_eq!(running.line(), "started");
        scratch.sh(change);
        assert_eq!(running.finish(), Some(0));
        scratch.recorded().assert_whole(CHAIN, 1000);
    }
}

#[test]
fn a_binary_overwritten_between_two_runs_never_gets_the_others_names() {
    for identity in IDENTITIES {
        let build = format!("gcc -O2 -g {identity} $F/chain.c");
        let scratch = Scratch::after(&format!("{build} -o first; {build} {IMPOSTOR} -o second"));
        let recorded = scratch.faults("sh -c 'cp first chain; ./chain; sleep 1; cp second chain; ./chain'");
        recorded.assert_whole("bogus;middle;inlined;fake", 1000);
        // If the first is overwritten before its names are read, it has none.
        assert!(recorded.weight("leaf") >= 800 || recorded.summary.contains("overwritten"), "{}", recorded.summary);
    }
}

#[test]
fn an_executable_that_is_only_in_memory() {
    for identity in IDENTITIES {
        let scratch =
            Scratch::after(&format!("gcc -O2 -g {identity} $F/chain.c -o chain; gcc $F/loader.c -o loader -ldl"))
                .unprivileged();
        let mut running = scratch.start(&format!("pmcprof run {FAULTS} ./loader memfd chain wait"));
        assert_eq!(running.line(), "started");
        crate::harness::eventually("a first chunk", || scratch.recorded().figure("count") > 0);
        assert_eq!(running.finish(), Some(0));
        scratch.recorded().assert_whole(CHAIN, 1000);
    }
}

#[test]
fn paths_with_spaces_semicolons_and_other_scripts() {
    let recorded = Scratch::after("mkdir 'a b;ж'; gcc -O2 -g $F/chain.c -o 'a b;ж/程序 (deleted)'")
        .faults("'./a b;ж/程序 (deleted)'");
    recorded.assert_whole(CHAIN, 1000);
    assert_eq!(recorded.function("leaf")["module"], "程序 (deleted)");
}

#[test]
#[ignore = "needs root"]
fn a_target_in_other_namespaces_whose_path_names_another_file_here() {
    for identity in IDENTITIES {
        let build = format!("gcc -O2 -g {identity} $F/chain.c");
        let scratch = Scratch::after(&format!(
            "mkdir mnt; {build} {IMPOSTOR} -o mnt/chain; {build} -o chain
             objcopy --only-keep-debug chain chain.debug; strip chain; objcopy --add-gnu-debuglink=chain.debug chain"
        ));
        let inside = "mount -t tmpfs none mnt; cp chain chain.debug mnt; sleep 0.3 | mnt/chain wait";
        scratch.faults(&format!("unshare --mount --pid --fork sh -ec '{inside}'")).assert_whole(CHAIN, 1000);
    }
}

#[test]
#[ignore = "needs root"]
fn a_target_in_a_chroot() {
    let scratch = Scratch::after("mkdir -p root/bin; gcc -O2 -g -static $F/chain.c -o root/bin/sh");
    scratch.faults("sh -c 'sleep 0.3 | chroot root /bin/sh wait'").assert_whole(CHAIN, 1000);
}

#[test]
fn generated_code_is_named_by_its_map_as_of_each_sample() {
    let recorded = Scratch::after("gcc -O2 -fno-omit-frame-pointer $F/jit.c -o jit").faults("./jit");
    recorded.assert_whole("main;interpreter;early； <script>\u{a0}1;early_callee", 1000);
    recorded.assert_whole("main;interpreter;late;late_callee", 2000);
    assert_eq!(recorded.function("late")["module"], "[jit]");
}

#[test]
#[ignore = "needs root"]
fn a_map_is_found_in_the_targets_own_tmp_and_refused_from_a_stranger() {
    let scratch = Scratch::with("jit");
    let contained = "unshare --mount --pid --fork sh -ec 'mount -t tmpfs none /tmp; exec ./jit'";
    scratch.faults(contained).assert_whole("interpreter;late;late_callee", 2000);
    let recorded = scratch.faults("./jit foreign");
    assert_eq!(recorded.weight("late"), 0);
    assert_contains(recorded.heaviest(), ";interpreter;[jit]+0x");
    assert_contains(&recorded.summary, "neither the target's user nor root owns it");
}

#[test]
#[ignore = "needs node"]
fn javascript_frames_lead_back_into_native_code() {
    let recorded =
        Scratch::new().record("node --perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining $F/hot.js");
    let stack = recorded.heaviest();
    let position = |part| stack.find(part).unwrap_or_else(|| panic!("no {part} in {stack}"));
    assert!(position("node::Start") < position("drive ") && position("drive ") < position("crunch "), "{stack}");
    assert!(!stack.contains("[truncated]"), "{stack}");
}
