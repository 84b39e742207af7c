//! The names in large real libraries, against the compilers' own demanglers.

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::process::Command;

use super::{LONGEST_NAME, function};

fn lines(command: &mut Command) -> Vec<String> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect()
}

/// The functions that start with `prefix` in the files that a shell pattern finds.
fn symbols(files: &str, prefix: &str) -> Vec<String> {
    let listing = lines(Command::new("sh").args(["-c", &format!("nm -P {files}; nm -PD {files}")]));
    let function = |line: &String| {
        let (name, rest) = line.split_once(' ')?;
        (name.starts_with(prefix) && rest.starts_with(['t', 'T', 'W']))
            .then(|| name.split(['@', '.']).next().map(String::from))?
    };
    listing.iter().filter_map(function).collect::<BTreeSet<_>>().into_iter().collect()
}

fn demangled(command: &mut Command, names: &[String]) -> Vec<String> {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(names.join("\n").as_bytes()).unwrap();
    input.rewind().unwrap();
    let output = lines(command.stdin(input));
    assert_eq!(output.len(), names.len());
    output
}

/// Without what is in brackets, and with one spelling for lambdas and unnamed types.
fn outline(name: &str) -> String {
    let name = ["operator<", "operator>", "<<", "<=", ">=", "->"].iter().fold(name.to_owned(), |name, part| {
        if part.starts_with('o') { name.replace(part, "operator") } else { name.replace(part, "") }
    });
    let mut depth = 0_u32;
    let is_outside = |&c: &char| {
        depth = (depth + u32::from("<({".contains(c))).saturating_sub(u32::from(">)}".contains(c)));
        depth == 0 && !">)} ".contains(c)
    };
    name.chars().filter(is_outside).collect()
}

#[test]
#[ignore = "needs Debian's llvm, libboost-log-dev and libboost-wave-dev"]
fn cpp_libraries_agree_with_the_compilers_demanglers() {
    for files in ["/usr/lib/*/libLLVM*.so.*", "$(g++ -print-file-name=libstdc++.a)", "/usr/lib/*/libboost_*"] {
        let names = symbols(files, "_Z");
        assert!(names.len() > 1000, "only {} symbols in {files}", names.len());
        let [gnu, llvm] = ["c++filt", "llvm-cxxfilt"].map(|program| demangled(&mut Command::new(program), &names));
        let (mut unread, mut wrong, mut in_other_words) = (Vec::new(), Vec::new(), 0);
        for ((mangled, gnu), llvm) in names.iter().zip(&gnu).zip(&llvm) {
            let (ours, theirs) = (function(mangled).name, [gnu, llvm].into_iter().filter(|name| *name != mangled));
            // They print return types too.
            let agrees = |form: fn(&str) -> String| theirs.clone().any(|name| form(name).contains(&form(&ours)));
            if theirs.clone().count() == 0 || ours.len() > LONGEST_NAME {
                continue;
            } else if ours == *mangled {
                unread.push(mangled);
            } else if !agrees(|name| name.replace(' ', "")) {
                in_other_words += 1;
                wrong.extend((!agrees(outline)).then_some((ours, gnu)));
            }
        }
        println!("{files}: {} names, {} unread, {in_other_words} in other words", names.len(), unread.len());
        assert!(unread.len() * 1000 < names.len(), "unread: {:#?}", &unread[..unread.len().min(8)]);
        assert!(wrong.is_empty(), "{} wrong: {:#?}", wrong.len(), &wrong[..wrong.len().min(8)]);
        assert!(in_other_words * 200 < names.len());
    }
}

#[test]
#[ignore = "needs Debian's gdc"]
fn the_d_library_agrees_with_binutils() {
    let names = symbols("$(gdc -print-file-name=libgphobos.a)", "_D");
    assert!(names.len() > 3000);
    let (mut read, mut wrong) = (0, Vec::new());
    for (mangled, theirs) in names.iter().zip(demangled(Command::new("c++filt").args(["-s", "dlang"]), &names)) {
        let ours = function(mangled).name;
        // It spells out some of the compiler's own words, such as `__ctor`.
        let mut words = ours.split('.').filter(|word| !word.starts_with("__"));
        read += usize::from(ours != *mangled);
        if theirs != *mangled
            && (ours == *mangled || words.try_fold(&*theirs, |rest, word| Some(rest.split_once(word)?.1)).is_none())
        {
            wrong.push((mangled, ours));
        }
    }
    println!("{read} of {} names were read", names.len());
    assert!(wrong.is_empty(), "{} wrong: {:#?}", wrong.len(), &wrong[..wrong.len().min(8)]);
}
