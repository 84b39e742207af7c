//! Compares counts and arcs with callgrind's.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::Scratch;

/// Calls by callee and caller.
type Arcs = BTreeMap<String, BTreeMap<String, u64>>;

const OUTSIDE: &str = "another module";

/// Gives each function of `./PROGRAM` a plain name in `./renamed`, so that both tools call it the same. Returns the old names.
fn rename(scratch: &Scratch, program: &str) -> BTreeMap<String, String> {
    // callgrind ignores symbols without a size, and takes the start of the program for a call.
    let symbols = scratch.sh(&format!("nm -S {program} | grep -E '^.{{33}} [tTwW] ' | grep -v ' _start$'"));
    let symbols: Vec<_> = symbols.lines().filter_map(|line| Some((line.get(..16)?, line.get(36..)?))).collect();
    let split = |name: &'_ str| {
        let suffixes = [".cold", ".part.", ".isra.", ".constprop."].iter().filter_map(|suffix| name.find(suffix));
        suffixes.min().unwrap_or(name.len())
    };
    let addresses: BTreeMap<_, _> = symbols.iter().map(|&(address, name)| (name, address)).collect();
    let (mut changes, mut old_names, mut taken) = (String::new(), BTreeMap::new(), BTreeSet::new());
    for (index, (&name, address)) in addresses.iter().enumerate() {
        let (whole, suffix) = name.split_at(split(name));
        let first_clone = addresses.range(whole..).next().map(|(_, address)| address);
        let new = format!("f{}", first_clone.unwrap_or(address));
        old_names.insert(new.clone(), whole.to_owned());
        // An alias is removed, by way of a name of its own.
        let new = if taken.insert(format!("{new}{suffix}")) { new + suffix } else { format!("alias{index}") };
        changes += &format!("{name} {new}\n");
    }
    std::fs::write(scratch.sh("echo $PWD/changes"), changes).expect("a file in the scratch folder");
    scratch.sh(&format!("objcopy -g --redefine-syms changes {program} renamed; objcopy -w -N 'alias*' renamed"));
    old_names
}

/// callgrind takes a function's pieces, parts and clones for other functions.
fn theirs(output: &str, names: &BTreeMap<String, String>) -> Arcs {
    let (mut arcs, mut caller, mut callee) = (Arcs::new(), "", "");
    let whole = |name: &str| name.split('.').next().filter(|name| names.contains_key(*name)).map(String::from);
    for line in output.lines() {
        match line.split_once('=') {
            Some(("fn", name)) => caller = name,
            Some(("cfn", name)) => callee = name,
            Some(("calls", rest)) => {
                let is_inner = callee.contains(".cold")
                    || callee.contains('.')
                        && !caller.contains(".part")
                        && caller != callee
                        && whole(caller) == whole(callee);
                let count: u64 = rest.split(' ').next().and_then(|count| count.parse().ok()).expect("a count");
                if let Some(callee) = whole(callee).filter(|_| !is_inner && count != 0) {
                    *arcs.entry(callee).or_default().entry(whole(caller).unwrap_or(OUTSIDE.into())).or_default() +=
                        count;
                }
            }
            _ => {}
        }
    }
    arcs
}

fn ours(report: &str, names: &BTreeMap<String, String>) -> Arcs {
    let report: serde_json::Value = serde_json::from_str(report).expect("JSON");
    let name = |row: &serde_json::Value| {
        row["name"].as_str()?.split(' ').next().filter(|name| names.contains_key(*name)).map(String::from)
    };
    let mut arcs = Arcs::new();
    for function in report["functions"].as_array().into_iter().flatten() {
        for (callee, caller) in
            name(function).into_iter().cycle().zip(function["callers"].as_array().into_iter().flatten())
        {
            let calls = arcs.entry(callee).or_default().entry(name(caller).unwrap_or(OUTSIDE.into())).or_default();
            *calls += caller["calls"].as_u64().unwrap_or(0);
        }
    }
    arcs
}

/// `input` is a redirection, or nothing.
pub fn compare(scratch: &Scratch, program: &str, input: &str) {
    let names = rename(scratch, program);
    let options = "--separate-recs=1 --compress-strings=no --show-below-main=yes --callgrind-out-file=callgrind.out";
    let theirs = theirs(
        &scratch.sh(&format!("valgrind -q --tool=callgrind {options} ./renamed {input} >output; cat callgrind.out")),
        &names,
    );
    let report = "report --format json --no-inline -n 0";
    let ours = ours(
        &scratch.sh(&format!("\"$PMCPROF\" run --all-calls ./renamed {input} >output; \"$PMCPROF\" {report}")),
        &names,
    );
    let total = |arcs: &Arcs, name: &str| arcs.get(name).map(|callers| callers.values().sum::<u64>());
    let called: BTreeSet<_> = theirs.keys().chain(ours.keys()).collect();
    let same_counts = called.iter().filter(|name| total(&ours, name) == total(&theirs, name)).count();
    let different: Vec<_> = called.iter().filter(|name| ours.get(**name) != theirs.get(**name)).collect();
    println!(
        "{program}: of {} called functions, {same_counts} have callgrind's count and {} its arcs",
        called.len(),
        called.len() - different.len()
    );
    for &&name in &different {
        let only = |own: &Arcs, other: &Arcs| -> Vec<_> {
            let differs =
                |(caller, count): &(&String, &u64)| other.get(name).and_then(|all| all.get(*caller)) != Some(count);
            let callers = own.get(name).into_iter().flatten().filter(differs);
            callers.map(|(caller, count)| format!("{count} from {:.50}", names.get(caller).unwrap_or(caller))).collect()
        };
        println!("  {:.80}: {:?}, and in callgrind {:?}", names[name], only(&ours, &theirs), only(&theirs, &ours));
    }
}
