//! Turns linker names into the names that the source code uses.

use std::fmt;

use crate::symbolize::frame::FunctionName;

/// Templates can make a name grow exponentially as it is demangled.
const LONGEST_NAME: usize = 8 << 10;

/// What compilers append to the parts and specialized copies of a function.
const CLONE_SUFFIXES: [&str; 13] = [
    "cold",
    "isra",
    "constprop",
    "part",
    "llvm",
    "localalias",
    "specialized",
    "clone",
    "warm",
    "argprom",
    "argelim",
    "abi0",
    "lto_priv",
];

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}

pub fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R") && is_rust(name)
}

pub fn is_rust(name: &str) -> bool {
    legacy_rust_hash(name).is_some() || name.starts_with("_R") && rustc_demangle::try_demangle(name).is_ok()
}

/// Legacy Rust names are valid C++ names too. Only the hash at the end tells them apart.
fn legacy_rust_hash(name: &str) -> Option<&str> {
    let path = name.strip_prefix("_ZN")?.strip_suffix('E')?;
    let (path, hash) = path.split_at_checked(path.len().checked_sub(16)?)?;
    (path.ends_with("17h") && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(hash)
}

/// `parse` for `parse.isra.0.cold`.
pub fn without_clone_suffixes(name: &str) -> &str {
    let mut whole = name;
    loop {
        let unnumbered = match whole.rsplit_once('.') {
            Some((rest, number)) if number.bytes().all(|byte| byte.is_ascii_digit()) => rest,
            _ => whole,
        };
        match unnumbered.rsplit_once('.') {
            Some((rest, suffix)) if CLONE_SUFFIXES.contains(&suffix) && !rest.is_empty() => whole = rest,
            _ => return whole,
        }
    }
}

pub fn function(linker_name: &str) -> FunctionName {
    if let Some(target) = linker_name.strip_suffix("@plt") {
        let function = function(target);
        return FunctionName { name: function.name + "@plt", ..function };
    }
    let mut name = Bounded(String::new());
    let mut distinction = String::new();
    let is_complete = if is_rust(linker_name) {
        // Without its hash, a legacy name is the same for all instances and closures of a function.
        distinction += legacy_rust_hash(linker_name).unwrap_or_default();
        rustc_demangle::try_demangle(linker_name)
            .is_ok_and(|rust| fmt::write(&mut name, format_args!("{rust:#}")).is_ok())
    } else {
        let options = cpp_demangle::DemangleOptions::new().no_return_type().recursion_limit(512);
        let parsing = cpp_demangle::ParseOptions::default().recursion_limit(512);
        linker_name.starts_with("_Z")
            && cpp_demangle::Symbol::new_with_options(linker_name, &parsing)
                .is_ok_and(|symbol| symbol.structured_demangle(&mut name, &options).is_ok())
    };
    let Bounded(mut name) = name;
    if !is_complete && name.len() <= LONGEST_NAME {
        name = linker_name.into();
    }
    if name.len() > LONGEST_NAME {
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        name.push('…');
        distinction += &format!("{:x}", crc32fast::hash(linker_name.as_bytes()));
    }
    FunctionName { name, distinction }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mangling_is_undone() {
        assert_eq!(function("_ZN3geo5Shape4areaEi").name, "geo::Shape::area(int)");
        assert_eq!(function("_ZN3app5parse17h0123456789abcdefE").name, "app::parse");
        assert_eq!(function("_RNvCs1234_3app5parse").name, "app::parse");
        assert_eq!(function("_Znwm@plt").name, "operator new(unsigned long)@plt");
        assert_eq!(function("f").name, "f");
        assert_eq!(function("_Z_not_a_name").name, "_Z_not_a_name");
    }

    #[test]
    fn legacy_rust_instances_stay_apart() {
        assert_ne!(function("_ZN3app3map17h0123456789abcdefE"), function("_ZN3app3map17h0123456789abcde0E"));
    }

    #[test]
    fn only_clone_suffixes_are_removed() {
        assert_eq!(without_clone_suffixes("parse.isra.0.constprop.12.lto_priv.0.cold"), "parse");
        assert_eq!(without_clone_suffixes("_Z1fv.llvm.123456"), "_Z1fv");
        for name in ["main._omp_fn.0", "main.func1", "nested.0", ".cold"] {
            assert_eq!(without_clone_suffixes(name), name);
        }
    }
}
