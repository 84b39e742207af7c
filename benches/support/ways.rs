//! The ways of sampling, and the command that starts each. The timer's needs the fixture `forbid`.

pub const WAYS: [(&str, &str); 4] = [
    ("mmap", "\"$PMCPROF\" run --via mmap"),
    ("signal", "\"$PMCPROF\" run --via signal"),
    ("timer", "./forbid perf \"$PMCPROF\" run"),
    ("wall", "\"$PMCPROF\" run --wall"),
];
