//! The modules that must not be patched, because they read, check or move their own code or stacks.

use super::arch;
use crate::symbolize::Binary;

const SANITIZER: &str = "it is built with a sanitizer, which lays out memory and reads stacks in its own way";

/// A symbol that gives a runtime away, and why that can't be patched.
const RUNTIMES: [(&str, &str); 7] = [
    ("stg_returnToSched", "GHC's runtime keeps tables in its code"),
    ("v8_Default_embedded_blob_code_", "V8 copies and checks its own code"),
    ("JNI_CreateJavaVM", "a Java virtual machine looks up faults by the addresses of its own code"),
    ("BORINGSSL_integrity_test", "its FIPS module checks its own code"),
    ("__morestack", "it has split stacks, whose runtime reads its callers' code"),
    ("caml_garbage_collection", "OCaml's runtime looks up frames by the addresses of its code"),
    ("__xray_patch", "XRay patches its functions already"),
];

pub fn has_sanitizer(binary: &Binary) -> bool {
    let is_start = |name: &String| name.starts_with("__") && name.ends_with("san_init");
    binary.is_sanitizer_library() || binary.links_sanitizer() || binary.imports().iter().any(is_start)
}

pub fn check(binary: &Binary) -> Result<(), &'static str> {
    let file = &binary.file;
    let runtime = RUNTIMES.iter().find(|(symbol, _)| binary.symbols().has(symbol));
    Err(match runtime {
        _ if arch::MACHINE.is_none() => "code can be patched only on x86_64 and arm64",
        _ if !file.is_64_bit || Some(file.machine) != arch::MACHINE => "it is a 32-bit program, or for another CPU",
        _ if binary.go_table().is_some() => "Go's runtime moves its stacks, and stops threads only in code it knows",
        _ if has_sanitizer(binary) => SANITIZER,
        Some((_, reason)) => reason,
        None if file.has_text_relocations() => "the loader writes to its code; build it with -fPIC",
        None if binary.seems_packed() && file.eh_frame().is_ok_and(|found| found.is_none()) => {
            "it seems packed; unpack it, as with `upx -d`"
        }
        None => return Ok(()),
    })
}
