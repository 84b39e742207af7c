//! The tables of real builds, against their DWARF. `GO` may name another release's `go`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::GoTable;
use super::values::Runs;
use crate::address::LinkAddress;
use crate::symbolize::elf::ElfFile;
use crate::symbolize::{Depth, Frame, Locator, Namer, SearchPath, Storage};

fn build(directory: &Path, flags: &str) -> PathBuf {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/inlined.go");
    let script = format!("GOCACHE=$PWD/cache CGO_ENABLED=1 CC=gcc ${{GO:-go}} build {flags} -o full {source}");
    assert!(Command::new("sh").args(["-c", &script]).current_dir(directory).status().unwrap().success());
    directory.join("full")
}

fn without_sections(path: &Path) -> Vec<u8> {
    let mut bytes = fs::read(path).unwrap();
    bytes[0x28..0x30].fill(0);
    bytes
}

#[test]
fn runs_end_with_their_table_or_their_function() {
    // 0 for 2 units, 200 for 3, and -1 for 100.
    let table = [0, 2, 2, 0x90, 3, 3, 0x91, 3, 100, 0];
    let runs = |end| Runs::new(&table, 1, 4, 1000..end);
    assert_eq!(runs(2000).collect::<Vec<_>>(), [(1008, 0), (1020, 200), (1420, -1)]);
    assert_eq!(runs(1010).collect::<Vec<_>>(), [(1008, 0), (1010, 200)]);
    assert_eq!([1007, 1008, 1020, 1420].map(|address| runs(2000).at(address)), [Some(0), Some(200), None, None]);
    assert_eq!(Runs::new(&[2, 0].repeat(1000), 2, 1, 0..10).count(), 0);
}

#[test]
fn other_programs_have_no_table() {
    assert!(
        GoTable::read(&ElfFile::from_bytes(without_sections(Path::new("/bin/sh"))).unwrap().into_loaded()).is_none()
    );
}

#[test]
#[ignore = "needs go and lld"]
fn a_stripped_build_has_the_frames_of_the_full_one() {
    let directory = tempfile::tempdir().unwrap();
    let with_lld = "-buildmode=pie '-ldflags=-linkmode=external -extldflags=-fuse-ld=lld'";
    for flags in ["", "-buildmode=pie", "-ldflags=-linkmode=external", "-buildmode=c-shared", with_lld] {
        let (full, bare) = (build(directory.path(), flags), directory.path().join("bare"));
        fs::write(&bare, without_sections(&full)).unwrap();
        let [full, bare] = [full, bare].map(|path| Locator::new(SearchPath::default()).open(&path).unwrap());
        let storage = Storage::default();
        let [mut expected, mut found] = [&full, &bare].map(|file| Namer::new(file.clone(), Depth::DebugInfo, &storage));
        let table = bare.go_table().expect(flags);
        let (mut compared, mut inlined, mut different) = (0, 0, Vec::new());
        for function in table.functions().filter(|function| function.frame_bytes.is_some()) {
            assert_eq!(function.frame_bytes, Some(0), "{function:?}");
            assert_eq!(full.symbols().containing(function.addresses.start).unwrap().addresses, function.addresses);
            for address in (function.addresses.start.0..function.addresses.end.0).step_by(23).map(LinkAddress) {
                let [expected, found] = [&mut expected, &mut found].map(|namer| outline(&namer.frames(address, None)));
                (compared, inlined) = (compared + 1, inlined + usize::from(found.len() > 1));
                if expected != found {
                    different.push(format!("{address:x?}: {expected:?} {found:?}"));
                }
            }
        }
        println!("{different:#?}");
        println!("{flags}: {} of {compared} differ, {inlined} are inlined", different.len());
        assert!(compared > 10_000 && inlined > 1000, "{flags}");
        assert!(different.len() * 1000 < compared, "{flags}: {:#?}", &different[..different.len().min(20)]);
    }
}

/// Without type arguments, which the table lacks before Go 1.21.
fn outline(frames: &[Frame]) -> Vec<String> {
    let outline = |frame: &Frame| {
        let source = frame.executing.clone().unwrap_or_default();
        format!("{} {}:{}", frame.function.name.split('[').next().unwrap(), source.file, source.line)
    };
    frames.iter().map(outline).collect()
}

#[test]
#[ignore = "needs go"]
fn random_damage_never_panics() {
    let directory = tempfile::tempdir().unwrap();
    let sound = fs::read(build(directory.path(), "-ldflags='-s -w'")).unwrap();
    let data = ElfFile::from_bytes(sound.clone()).unwrap().segments()[0].size as usize..sound.len() - 4096;
    let (mut random, mut tables) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..200 {
        let mut bytes = sound.clone();
        (0..1 << (round % 14)).for_each(|_| bytes[random.usize(data.clone())] = random.u8(..));
        let file = ElfFile::from_bytes(bytes).unwrap();
        let Some(table) = GoTable::read(&file) else { continue };
        tables += 1;
        for function in table.functions() {
            table.frames(&file, LinkAddress(random.u64(function.addresses.start.0..function.addresses.end.0)));
        }
    }
    assert!(tables > 50);
}
