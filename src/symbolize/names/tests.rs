//! Names and lines in large real libraries, against binutils.

use std::path::Path;
use std::process::Command;

use super::{Depth, Namer, Storage};
use crate::address::LinkAddress;
use crate::profile::folded_names;
use crate::symbolize::demangle;
use crate::symbolize::frame::{Frame, SourceLine};
use crate::symbolize::locate::{Locator, SearchPath};

const ADDRESSES: u64 = 4000;

/// A function, a file's name and a line, for each frame at an address.
type Frames = Vec<(String, String, u32)>;

fn from_addr2line(program: &str, path: &Path, addresses: &[u64]) -> Vec<Frames> {
    let hex = addresses.iter().map(|address| format!("{address:#x}"));
    let output = Command::new(program).arg("-afie").arg(path).args(hex).output().unwrap();
    let frame = |lines: &[&str]| {
        let (file, line) = lines[1].split(" (discriminator").next().unwrap().rsplit_once(':').unwrap();
        (lines[0].to_owned(), file.rsplit('/').next().unwrap().to_owned(), line.parse().unwrap_or(0))
    };
    let text = format!("\n{}", String::from_utf8(output.stdout).unwrap());
    text.split("\n0x")
        .skip(1)
        .map(|entry| entry.lines().collect::<Vec<_>>()[1..].chunks(2).map(frame).collect())
        .collect()
}

/// binutils 2.40 takes some files from the wrong entry of a DWARF 5 table, and LLVM 14 has no name for merged functions.
fn names_and_places(names: &Frames, places: &Frames) -> Frames {
    names.iter().zip(places).map(|(name, place)| (name.0.clone(), place.1.clone(), place.2)).collect()
}

fn assert_agreement(path: &str) {
    let path = Path::new(path).canonicalize().unwrap();
    let binary = Locator::new(SearchPath::default()).open(&path).unwrap();
    let (symbols, code) = (binary.symbols(), binary.file.find_section(".text").unwrap().addresses.clone());
    let spread = code.clone().step_by(((code.end - code.start) / ADDRESSES) as usize);
    let addresses: Vec<_> = spread
        .filter(|&address| symbols.containing(LinkAddress(address)).is_some_and(|symbol| symbol.is_sized))
        .collect();
    assert!(addresses.len() > 3000);

    let storage = Storage::default();
    let mut namer = Namer::new(binary.clone(), Depth::DebugInfo, &storage);
    let is_same_function = |ours: &str, theirs: &str| {
        let theirs = demangle::without_clone_suffixes(theirs);
        let are_aliases =
            symbols.named(ours).any(|a| symbols.named(theirs).any(|b| a.addresses.start == b.addresses.start));
        ours == theirs.trim_start_matches("__GI_") || are_aliases
    };
    let agree = |ours: &Frames, theirs: &Frames| {
        ours.len() == theirs.len()
            && ours
                .iter()
                .zip(theirs)
                .all(|(a, b)| is_same_function(&a.0, &b.0) && a.2 == b.2 && (a.1 == b.1 || a.2 == 0))
    };
    let binutils = from_addr2line("addr2line", &path, &addresses);
    let llvm = from_addr2line("llvm-addr2line", &path, &addresses);
    let (mut with_binutils, mut with_llvm_only, mut alone) = (0, 0, Vec::new());
    for ((&address, binutils), llvm) in addresses.iter().zip(&binutils).zip(&llvm) {
        let frame = |frame: Frame| {
            let SourceLine { file, line } = frame.executing.unwrap_or_default();
            (frame.function.name.clone(), file.rsplit('/').next().unwrap().to_owned(), line)
        };
        let ours: Frames = namer.frames(LinkAddress(address), None).into_iter().map(frame).collect();
        // They name one of the functions that were folded, and what was inlined into that.
        let twins = ours.last().and_then(|(name, ..)| folded_names::split(name));
        let is_twin = |(twins, more): (Vec<&str>, usize)| {
            more > 0 || binutils.last().is_some_and(|theirs| twins.iter().any(|twin| is_same_function(twin, &theirs.0)))
        };
        if agree(&ours, binutils) || twins.is_some_and(is_twin) {
            with_binutils += 1;
        } else if agree(&ours, llvm) || agree(&ours, &names_and_places(binutils, llvm)) {
            if with_llvm_only % 60 == 0 {
                println!("{address:#x}: {ours:?}, but binutils says {binutils:?}");
            }
            with_llvm_only += 1;
        } else {
            alone.push(format!("{address:#x}: {ours:?} {binutils:?} {llvm:?}"));
        }
    }
    println!("{}: {with_binutils} agree with binutils, {with_llvm_only} more with LLVM", path.display());
    assert!(alone.is_empty(), "{} disagree with both: {:#?}", alone.len(), &alone[..alone.len().min(12)]);
    assert!(with_binutils > 2000);
}

#[test]
#[ignore = "needs Debian's libc6-dbg and llvm"]
fn libc_agrees_with_addr2line() {
    assert_agreement(&format!("/lib/{}-linux-gnu/libc.so.6", std::env::consts::ARCH));
}

#[test]
#[ignore = "needs Debian's python3.11-dbg and llvm"]
fn libpython_agrees_with_addr2line() {
    assert_agreement(&format!("/usr/lib/{}-linux-gnu/libpython3.11.so.1", std::env::consts::ARCH));
}

#[test]
fn the_c_librarys_aliases_are_not_taken_for_folded_functions() {
    for library in ["libc.so.6", "libm.so.6"] {
        let path = Command::new("gcc").arg(format!("-print-file-name={library}")).output().unwrap().stdout;
        let path = Path::new(str::from_utf8(&path).unwrap().trim()).canonicalize().unwrap();
        let binary = Locator::new(SearchPath::default()).open(&path).unwrap();
        let symbols = binary.symbols();
        let exported = symbols.iter().filter(|symbol| !symbol.is_local());
        let folded =
            exported.filter_map(|symbol| symbols.folded(&symbols.containing(symbol.addresses.start)?, Vec::new()));
        assert_eq!(folded.map(|function| function.name).collect::<Vec<_>>(), [""; 0]);
    }
}
