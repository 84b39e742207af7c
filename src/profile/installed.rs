//! Tells the modules of the system, a toolchain or a package from those that the user has built.

/// Where a distribution puts programs and libraries. `/usr/local` and `/usr/src` are the user's.
const SYSTEM_FOLDERS: &str = "/usr/lib /lib /usr/bin/ /bin/ /usr/sbin/ /sbin/ /nix/store/ /gnu/store/ /snap/";
/// Parts of the path of a toolchain's or a package's module.
const PACKAGE_FOLDERS: &str = "/.rustup/ /rustup/toolchains/ /site-packages/ /dist-packages/ /lib-dynload/ /node_modules/ /.conan /vcpkg /.pyenv/";
/// The starts of the names of runtimes, which are libraries wherever they lie.
const RUNTIMES: &str = "ld-linux ld-musl ld64.so libc.so libm.so libmvec.so libpthread libstdc++ libc++ libgcc_s libgomp \
    libomp libunwind libasan libtsan libubsan libstd- libpython libjvm libjemalloc libtcmalloc libmimalloc libboost_ [vdso]";
const INTERPRETERS: [&str; 6] = ["python", "node", "java", "ruby", "perl", "php"];

pub fn is_installed(path: &str) -> bool {
    let name = super::last_parts(path, 1);
    let is_system = |folder: &str| {
        // `/lib` stands for `/lib64` too, but not for `/library`.
        path.strip_prefix(folder).is_some_and(|rest| {
            folder.ends_with('/') || ["/", "32/", "64/", "exec/"].iter().any(|end| rest.starts_with(end))
        })
    };
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
        || SYSTEM_FOLDERS.split_ascii_whitespace().any(is_system)
        || PACKAGE_FOLDERS.split_ascii_whitespace().any(|part| path.contains(part))
        || RUNTIMES.split_ascii_whitespace().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_the_users_unless_it_was_installed_for_them() {
        for path in ["/usr/src/app/server", "/usr/local/bin/app", "/library/libmine.so", "/home/u/build/libcore.so"] {
            assert!(!is_installed(path), "{path}");
        }
        for path in
            ["/usr/lib64/libz.so.1", "/bin/sh", "/opt/gcc/lib/libstdc++.so.6", "/opt/py/bin/python3.13", "[vdso]"]
        {
            assert!(is_installed(path), "{path}");
        }
    }
}
