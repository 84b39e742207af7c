//! A profile from another architecture. `tests/guest/run` puts it in `$BROUGHT_OUT`, with the guest's own reports.

use crate::annotating::assert_same_addresses;
use crate::exports::rows;
use crate::harness::{Scratch, assert_contains};

#[test]
#[ignore = "needs a profile from a guest, and the binutils of $CROSS"]
fn the_host_reports_it_as_the_guest_did() {
    let scratch = Scratch::after("cd $BROUGHT_OUT; cp pmcprof.out guest.* counted $OLDPWD");
    let recorded = scratch.recorded();
    recorded.assert_share("main;three_quarters", 0.75);
    assert_eq!(recorded.json, scratch.json("cat guest.json"));

    // In ELFv1, binutils put a dot before the name of a function's code.
    let dot = if std::env::var("CROSS").unwrap() == "powerpc64-linux-gnu" { "." } else { "" };
    let theirs = scratch.sh(&format!(
        "field() {{ $CROSS-nm -S --synthetic counted | grep \" $1$\" | cut -d' ' -f$2; }}
         start=0x$(field {dot}main 1)
         $CROSS-objdump -d --start-address=$start --stop-address=$((start + 0x$(field main 2))) counted"
    ));
    let theirs = theirs.stdout;
    for ours in [scratch.read("guest.txt"), scratch.sh("pmcprof annotate main --asm --symbol-dir .").stdout] {
        assert_same_addresses(&ours, &theirs);
        assert_contains(&ours, "<three_quarters");
        assert_contains(&ours, "<strcmp@plt>");
    }

    scratch.sh("pmcprof report --format gmon -o host.gmon; cmp host.gmon guest.gmon");
    for (symbols, dot) in [("", dot), ("-S host.gmon.syms", "")] {
        let flat = rows(&scratch.sh(&format!("$CROSS-gprof -b -p {symbols} counted guest.gmon")).stdout);
        assert_eq!(
            flat[&format!("{dot}three_quarters")][2],
            recorded.function("three_quarters")["self"].as_f64().unwrap()
        );
    }
}
