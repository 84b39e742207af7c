//! Which functions are the user's own, and which belong to the system, the compiler or a package.
//!
//! The module decides first, then the source file, and without debug info the name.

use crate::profile::{FunctionId, Module, ModuleKind, Profile, Table, is_installed, name_parts};

const LIBRARY_SOURCE_STARTS: &str = "/usr/include/ /usr/local/include/ /usr/lib /usr/share/ /usr/local/go/ /nix/store/ /rustc/ \
    /rust/deps/ /usr/src/rustc- library/core/ library/alloc/ library/std/ external/ <";
const LIBRARY_SOURCE_PARTS: &str = "/include/c++/ /lib/gcc/ /lib/clang/ /libgcc/ /libstdc++-v3/ /sysdeps/ /sysroot/usr/include/ \
    /rustlib/src/ /registry/src/ /git/checkouts/ /.conan /vcpkg /_deps/ /include/boost/ /pkg/mod/ /go/src/runtime/";

/// The outermost scopes of standard libraries.
const LIBRARY_SCOPES: &str = "std core alloc hashbrown compiler_builtins test boost __gnu_cxx __cxxabiv1 __rustc";
/// The starts of the names of the C library's functions, for a program that has it linked in and has no debug info.
const LIBC_STARTS: &str =
    "_ operator_new operator_delete runtime. pthread_ malloc_ sysmalloc tcache_ unlink_chunk msort_with_tmp";
const LIBC_NAMES: &str = "malloc calloc realloc free cfree memcpy memmove memset memcmp memchr strlen strcmp strncmp strchr \
    strcpy strstr strtol strtod qsort qsort_r printf fprintf snprintf sprintf vfprintf fgets fread fwrite read write \
    exp log pow sin cos sqrt rand random random_r start_thread clone clone3";

/// Parts of the names that runtimes give to their own generated code.
const LIBRARY_JIT_PARTS: &str =
    "/lib/python /site-packages/ <frozen node: /node_modules/ Builtin: BytecodeHandler: Stub Interpreter adapters";
const LIBRARY_JIT_PACKAGES: [&str; 4] = ["java.", "javax.", "jdk.", "sun."];

fn any_of(words: &str, fits: impl Fn(&str) -> bool) -> bool {
    words.split_ascii_whitespace().any(fits)
}

/// For each function, whether it is the user's.
pub fn own_functions(profile: &Profile) -> Table<FunctionId, bool> {
    let strictly = classify(profile, |module| !is_installed(&module.path));
    let is_sampled = profile.sampled_functions(true);
    if strictly.iter().zip(is_sampled.iter()).any(|(&is_own, &is_sampled)| is_own && is_sampled) {
        return strictly;
    }
    // With nothing of their own in the profile, the user is studying an installed program.
    classify(profile, |module| module.is_program)
}

fn classify(profile: &Profile, may_be_own: fn(&Module) -> bool) -> Table<FunctionId, bool> {
    let modules = profile.modules.map(|module| module.kind() == ModuleKind::File && may_be_own(module));
    let files = profile.files.map(|path| !is_library_source(path));
    // A symbol table can give a file, but no line, and its file may only be the one that a template was used in.
    let mut by_source = profile.functions.map(|function| (function.line != 0).then(|| files[function.file]));
    for frame in profile.locations.ids().flat_map(|location| profile.frames(location)).filter(|frame| frame.line != 0) {
        by_source[frame.function].get_or_insert(files[frame.file]);
    }
    // Where the user's code has debug info, what has none was linked in.
    let mut has_own_source = profile.modules.map(|_| false);
    for (id, function) in profile.functions.entries() {
        has_own_source[function.module] |= by_source[id] == Some(true);
    }
    // Unless it is `main` that has none. Rust's is generated, and never has.
    for (id, function) in profile.functions.entries().filter(|(_, function)| function.name == "main") {
        has_own_source[function.module] &= by_source[id].is_some() || profile.modules[function.module].built_by_rustc;
    }
    let is_own = |id: FunctionId| {
        let function = &profile.functions[id];
        match profile.modules[function.module].kind() {
            ModuleKind::Jit => !function.is_unnamed && !is_runtimes_generated_code(&function.name),
            _ if !modules[function.module] => false,
            _ => by_source[id].unwrap_or_else(|| !has_own_source[function.module] && !is_library_name(&function.name)),
        }
    };
    profile.functions.ids().map(is_own).collect()
}

fn is_library_source(path: &str) -> bool {
    any_of(LIBRARY_SOURCE_STARTS, |start| path.starts_with(start))
        || any_of(LIBRARY_SOURCE_PARTS, |part| path.contains(part))
}

fn is_runtimes_generated_code(name: &str) -> bool {
    // A JVM writes the result's type first.
    let method = name.split('(').next().and_then(|head| head.rsplit(' ').next()).unwrap_or(name);
    any_of(LIBRARY_JIT_PARTS, |part| name.contains(part))
        || LIBRARY_JIT_PACKAGES.iter().any(|start| method.starts_with(start))
}

fn is_library_name(name: &str) -> bool {
    let is_library_scope = |scope: &str| any_of(LIBRARY_SCOPES, |known| known == scope);
    let of_trait = name.starts_with('<').then(|| name.rsplit_once(" as ")?.1.split("::").next()).flatten();
    match (&*name_parts::words(name), of_trait) {
        _ if name.ends_with("@plt") => true,
        // A user's trait is the user's for any type, and a standard one only for the user's types.
        (_, Some(scope)) if !is_library_scope(scope) => false,
        ([_, _], Some(_)) => true,
        ([only], _) => {
            let only = only.replace(' ', "_");
            any_of(LIBC_STARTS, |start| only.starts_with(start)) || any_of(LIBC_NAMES, |known| known == only)
        }
        // `core::str::<impl str>::find` is said `str::find`.
        (words, _) => is_library_scope(words[0]) || name.split("::").next().is_some_and(is_library_scope),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_and_packages_are_libraries() {
        for path in [
            "/opt/gcc/include/c++/14/bits/stl_algo.h",
            "/rustc/0123/library/core/src/cmp.rs",
            "/usr/local/cargo/registry/src/index/serde-1.0.0/src/de.rs",
        ] {
            assert!(is_library_source(path), "{path}");
        }
        assert!(
            !["/usr/src/app/main.c", "src/library/sort.rs", "/home/u/include/table.h"]
                .into_iter()
                .any(is_library_source)
        );
    }

    #[test]
    fn without_debug_info_the_name_decides() {
        for name in [
            "std::sort<app::Row*>(app::Row*)",
            "<usize as core::fmt::Display>::fmt",
            "_int_free",
            "operator new(unsigned long)",
        ] {
            assert!(is_library_name(name), "{name}");
        }
        for name in [
            "<app::Row as core::cmp::Ord>::cmp",
            "<alloc::string::String as app::Load>::load",
            "freeze",
            "app::core::run",
        ] {
            assert!(!is_library_name(name), "{name}");
        }
    }
}
