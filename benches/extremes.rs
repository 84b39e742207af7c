//! Programs that could make the recorder's cost explode: varied deep recursion, and hundreds of processes that have
//! ended or that sleep with generated code.

#[allow(unused, reason = "each program runs once")]
mod support;

use support::Scratch;

const RECURSION: &str = r#"/usr/bin/time -f %M -o peak "$PMCPROF" run sh -c "./costly recursion 2000 $SECONDS_OF_WORK; date +%s.%N"
date +%s.%N; cat peak; /usr/bin/time -f '%e %M' -o used "$PMCPROF" report -o flat; cat used"#;

/// The shell's parent is pmcprof.
const ENDED: &str = r#""$PMCPROF" run sh -c '
for n in $(seq 400); do cp costly gone$n; ./gone$n recursion 10 0.01; rm gone$n; done
sleep 5; { ls -l /proc/$PPID/fd; cat /proc/$PPID/maps; } | grep -c /gone || true'"#;

const SLEEPING: &str = r#""$PMCPROF" run sh -c '
busy() { cat /proc/$PPID/task/*/schedstat | awk "{ sum += \$1 } END { print sum / 1e9 }"; }
{ sleep 3; busy >before; sleep 10; busy >after; } | ./costly sleepers $SLEEPERS >/dev/null; cat before after'"#;

fn main() {
    let scratch = Scratch::after(r#"gcc -O2 "$FIXTURES/costly.c" -o costly"#);
    let numbers = |script: &str| -> Vec<f64> {
        scratch.sh(script).split_whitespace().map(|word| word.parse().expect("a number")).collect()
    };
    let megabytes = |kibibytes: f64| kibibytes * 1024.0 / 1e6;
    for seconds in [19, 38] {
        let [exited, summarized, peak, reading, reader_peak] =
            numbers(&format!("SECONDS_OF_WORK={seconds}; {RECURSION}")).try_into().expect("five figures");
        println!(
            "{seconds} s of recursion: {:.0} MB, and {:.2} s after the exit",
            megabytes(peak),
            summarized - exited
        );
        println!("  its flat report: {:.0} MB and {reading:.2} s", megabytes(reader_peak));
    }
    println!("400 programs that have ended: {} descriptors and mappings are held", numbers(ENDED)[0]);
    for sleepers in [0, 400] {
        let [before, after] =
            numbers(&format!("export SLEEPERS={sleepers}; {SLEEPING}")).try_into().expect("two times");
        println!("{} asleep with generated code: {:.2}% of a CPU", sleepers + 1, 100.0 * (after - before) / 10.0);
    }
}
