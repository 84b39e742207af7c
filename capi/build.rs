//! Names the shared library.

fn main() {
    // The number changes only if a program built against an earlier release would break.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libpmcprof.so.1");
    // A signal handler may outlive the program's `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
