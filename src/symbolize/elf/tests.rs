//! What is worked out from segments, against the sections of the system's own files.

use std::fs;

use object::elf;

use super::{ElfFile, SymbolList, plt};
use crate::address::LinkAddress;

fn without_sections(mut bytes: Vec<u8>) -> Option<ElfFile> {
    bytes.get_mut(0x28..0x30)?.fill(0);
    Some(ElfFile::from_bytes(bytes).ok()?.into_loaded())
}

/// Each sized function and stub, with its address.
fn names(file: &ElfFile) -> Vec<(u64, String)> {
    let mut table = SymbolList::default();
    let _ = table.add_table(file, file, elf::SHT_DYNSYM);
    table.finish();
    let stubs = plt::stubs(file, &table);
    let table = table.with_stubs(stubs);
    let sized = table.iter().filter(|symbol| symbol.is_sized);
    let mut names: Vec<_> = sized.map(|symbol| (symbol.addresses.start.0, symbol.name.to_string())).collect();
    names.sort();
    names
}

#[test]
#[ignore = "needs Debian's /usr/bin and /usr/lib"]
fn the_systems_files_lose_nothing_with_their_sections() {
    let libraries = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let entries = ["/usr/bin", &libraries].into_iter().flat_map(|directory| fs::read_dir(directory).unwrap().flatten());
    let (mut files, mut all, mut lost) = (0, 0, 0);
    for entry in entries.filter(|entry| entry.metadata().is_ok_and(|file| file.is_file() && file.len() < 4 << 20)) {
        let path = entry.path();
        let Some(whole) = ElfFile::open(&path).ok().filter(|file| file.code_segments().count() > 0) else { continue };
        let (whole, bare) = (whole.into_loaded(), without_sections(fs::read(&path).unwrap()).unwrap());
        assert!(!whole.has_derived_sections, "{path:?}");
        let (expected, found) = (names(&whole), names(&bare));
        assert_eq!(found.iter().find(|name| expected.binary_search(name).is_err()), None, "{path:?}");
        (files, all, lost) = (files + 1, all + expected.len(), lost + expected.len() - found.len());
        if let Some((expected, _)) = whole.eh_frame().unwrap().filter(|(entries, _)| entries.bytes.len() > 4) {
            let (found, _) = bare.eh_frame().unwrap().unwrap();
            assert!(found.address == expected.address && expected.bytes.starts_with(&found.bytes), "{path:?}");
            assert!(expected.bytes.len() - found.bytes.len() <= 64, "{path:?}");
        }
    }
    println!("{lost} of {all} names in {files} files are lost");
    assert!(files > 100 && lost * 100 < all);
}

#[test]
fn random_damage_to_what_the_loader_reads_never_panics() {
    let sound = fs::read("/bin/sh").unwrap();
    let file = ElfFile::from_bytes(sound.clone()).unwrap();
    let named = [&file.dynamic_segment, &file.eh_frame_header].into_iter().flatten();
    let mut regions: Vec<_> = named.map(|segment| segment.offset..segment.offset + segment.size).collect();
    regions.extend([16..1024, 1024..4096]);
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..400 {
        let mut bytes = sound.clone();
        for _ in 0..4 {
            let at = random.u64(regions[round % regions.len()].clone()) as usize & !7;
            let word =
                [u64::MAX, u64::MAX - random.u64(..4096), random.u64(..), random.u64(..1 << 16)][random.usize(..4)];
            bytes[at..at + 8].copy_from_slice(&word.to_le_bytes());
        }
        let Some(file) = without_sections(bytes) else { continue };
        let _ = (names(&file), file.eh_frame(), file.is_loader(), file.library_name());
    }
}

#[test]
#[ignore = "needs gcc for big-endian POWER"]
fn function_descriptors_lead_to_the_code_that_binutils_finds() {
    let folder = tempfile::tempdir().unwrap();
    let sh = |script: &str| {
        let mut command = std::process::Command::new("sh");
        let output =
            command.args(["-ec", script]).current_dir(&folder).env("X", "powerpc64-linux-gnu").output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let open = |name: &str| ElfFile::open(&folder.path().join(name)).unwrap();
    // The last kind has dot symbols, as old compilers made.
    for flags in ["", "-no-pie -Wl,-z,now", "-static", "-shared -fPIC", "-mcall-aixdesc"] {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stacks.c");
        sh(&format!(
            "$X-gcc -O2 -g {flags} '{source}' -o whole; $X-objcopy --only-keep-debug whole debug; $X-strip whole -o bare"
        ));
        let listing = sh("$X-objdump -d whole");
        let address_of = |label: &str| {
            let line = listing.lines().find(|line| line.ends_with(">:") && line.contains(label))?;
            u64::from_str_radix(&line[..16], 16).ok()
        };
        for (symbols, loaded) in
            [(open("whole"), open("whole").into_loaded()), (open("debug"), open("bare").into_loaded())]
        {
            let mut table = SymbolList::default();
            table.add_table(&symbols, &loaded, elf::SHT_SYMTAB).unwrap();
            table.finish();
            let stubs = plt::stubs(&loaded, &table);
            let table = table.with_stubs(stubs);
            let name_at = |address| table.containing(LinkAddress(address)).map(|symbol| symbol.name.to_string());
            for name in ["leaf", "main", "sorter"] {
                let start = address_of(&format!("<.{name}>")).unwrap();
                assert_eq!([start, start + 40].map(name_at), [Some(name.into()), Some(name.into())], "{flags}");
            }
            if flags != "-static" {
                assert_eq!(name_at(address_of(".plt_call.qsort").unwrap() + 12).unwrap(), "qsort@plt", "{flags}");
            }
            assert_eq!(address_of("<._start>").unwrap_or(0), loaded.entry.0, "{flags}");
            assert!(
                !loaded.has_derived_sections && table.iter().all(|symbol| !symbol.name.starts_with('.')),
                "{flags}"
            );
        }
    }
}
