//! Imports run one way, and only `host` knows where /proc and /sys are.

use std::path::{Path, PathBuf};

/// Each part of `src`, and the parts that it may use besides itself. A name also stands for what is below it,
/// and a file belongs to the longest name that fits.
const PARTS: &[(&str, &str)] = &[
    ("address", ""),
    ("host", ""),
    ("gmon", ""),
    ("pprof", ""),
    ("threads", "host"),
    ("event", "host"),
    ("counter", "event gmon host"),
    ("profile", ""),
    ("region", "host"),
    ("marks", "host profile region"),
    ("unwind", "address"),
    ("sampler::stream", "address host profile::regions profile::waits"),
    ("sampler::ticks", ""),
    ("sampler::waits", "host profile sampler::stream"),
    ("sampler::error", "counter threads"),
    ("sampler::target", "counter host threads sampler::stream"),
    ("sampler::pace", "counter event host sampler::error"),
    ("sampler::sampled_event", "counter event host sampler::error sampler::pace sampler::stream sampler::target"),
    (
        "sampler::ring",
        "address counter event host threads sampler::error sampler::sampled_event sampler::stream sampler::target",
    ),
    ("sampler::trace::logic", "host::RunState host::Usage sampler::stream::Task sampler::ticks"),
    (
        "sampler::trace",
        "address counter event host sampler::pace::SHORTEST_CLOCK_PERIOD sampler::sampled_event sampler::stream sampler::ticks sampler::waits",
    ),
    ("sampler", "counter event host marks profile::regions threads"),
    ("symbolize::frame", ""),
    ("symbolize::panics", ""),
    ("symbolize::cache", ""),
    ("symbolize::demangle", "symbolize::frame"),
    ("symbolize::elf", "address profile symbolize::cache symbolize::demangle symbolize::frame"),
    ("symbolize::go", "address profile symbolize::elf"),
    ("symbolize::locate", "address host sampler::stream symbolize::cache symbolize::elf symbolize::go"),
    ("symbolize::dwarf", "address profile symbolize::elf symbolize::locate"),
    ("symbolize::jit", "address host profile symbolize::elf symbolize::locate"),
    (
        "symbolize::names",
        "address host profile symbolize::cache symbolize::demangle symbolize::dwarf symbolize::elf symbolize::frame symbolize::jit symbolize::locate",
    ),
    ("symbolize", "address profile"),
    ("calls", "address counter event host profile sampler symbolize"),
    ("record", "address calls counter event host profile sampler symbolize threads unwind"),
    ("import", "address counter event host pprof profile record sampler::stream symbolize"),
    ("report::analysis", "profile"),
    ("report", "gmon pprof profile"),
    ("fleet", "host profile threads"),
    ("stat", "counter event host marks profile::regions report threads"),
    ("sets", "counter event host"),
    ("self_test", "counter profile record report sampler symbolize"),
    ("fuzzing", "event import profile report"),
    ("cargo_pmcprof", ""),
    (
        "cli",
        "address calls counter event fleet host import profile record report sampler self_test sets stat symbolize threads",
    ),
];

fn sources(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The module's path and its code, without its comments and its tests.
fn modules() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let module = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().with_extension("").to_str().unwrap().replace('/', "::");
        let text = std::fs::read_to_string(path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        (name.trim_end_matches("::mod").to_owned(), code.join("\n"))
    };
    let is_product = |(name, _): &(String, String)| !["lib", "main"].contains(&&**name) && !name.ends_with("::tests");
    sources(&root).into_iter().map(module).filter(is_product).collect()
}

fn is_within(path: &str, part: &str) -> bool {
    path.strip_prefix(part).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// The paths that `text` begins with, such as both of `a::{b, c::d}`. Also gives the rest of it.
fn paths(text: &str) -> (Vec<String>, &str) {
    let (head, mut rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && !"_:*".contains(c)).unwrap());
    if !rest.starts_with('{') {
        return (vec![head.to_owned()], rest);
    }
    let mut all = Vec::new();
    while !rest.starts_with('}') {
        let (inner, after) = paths(rest[1..].trim_start());
        all.extend(inner.into_iter().filter(|path| !path.is_empty()).map(|path| format!("{head}{path}")));
        rest = &after[after.find([',', '}']).unwrap()..];
    }
    (all, &rest[1..])
}

/// What a module names through `crate::` or `super::`, from the crate's root.
fn imports(module: &str, code: &str) -> Vec<String> {
    let starts = ["crate::", "super::"].into_iter().flat_map(|start| code.match_indices(start));
    let named = starts.filter(|(at, _)| !code[..*at].ends_with("::")).flat_map(|(at, _)| paths(&code[at..]).0);
    let resolve = |path: String| {
        let mut resolved: Vec<_> = module.split("::").collect();
        for segment in path.split("::") {
            match segment {
                "crate" => resolved.clear(),
                "super" => drop(resolved.pop()),
                name => resolved.push(name),
            }
        }
        resolved.join("::")
    };
    named.map(resolve).collect()
}

fn forbidden_imports(module: &str, code: &str) -> Vec<String> {
    let fitting = PARTS.iter().filter(|(part, _)| is_within(module, part));
    let (part, others) = fitting.max_by_key(|(part, _)| part.len()).unwrap_or_else(|| panic!("{module} is in no part"));
    let is_allowed = |import: &String| others.split(' ').chain([*part]).any(|other| is_within(import, other));
    imports(module, code).into_iter().filter(|import| !is_allowed(import)).collect()
}

#[test]
fn each_part_imports_only_what_it_may() {
    let forbidden = |(module, code): (String, String)| {
        forbidden_imports(&module, &code).into_iter().map(move |import| format!("{module} uses {import}"))
    };
    assert_eq!(modules().into_iter().flat_map(forbidden).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn an_import_in_the_wrong_direction_is_found_however_it_is_written() {
    let code = "use super::super::{stream::Task, trace::{self as t, Tracer}};\nuse crate::host;\nfn f() { crate::cli::say(); }";
    let found = forbidden_imports("sampler::ring::decode", code);
    assert_eq!(found, ["cli::say", "sampler::trace::self", "sampler::trace::Tracer"]);
}

#[test]
fn a_part_may_use_only_parts_that_are_listed_before_it() {
    for (index, (part, others)) in PARTS.iter().enumerate() {
        for other in others.split_whitespace() {
            assert!(PARTS[..index].iter().any(|(earlier, _)| is_within(other, earlier)), "{part} and {other}");
        }
    }
}

#[test]
fn only_host_has_paths_in_proc_and_sys() {
    let has_path = |code: &str| {
        let literals = ["\"/proc", "\"/sys"].into_iter().flat_map(|start| code.match_indices(start));
        // A message that begins with such a path goes on with words.
        literals.map(|(at, _)| code[at + 1..].split('"').next().unwrap()).any(|literal| !literal.contains(' '))
    };
    assert!(has_path("read(\"/proc/self/maps\")"));
    let found: Vec<_> = modules().into_iter().filter(|(_, code)| has_path(code)).map(|(module, _)| module).collect();
    assert_eq!(found, [""; 0]);
}
