//! From an address in a module to its functions, files and lines.
//!
//! Each part imports only parts that are listed before it:
//!
//! - `frame`: the result of a lookup
//! - `panics`: reports a bug in any of the following as an internal error
//! - `demangle`: linker names into source names
//! - `elf`: one ELF file's headers, sections and symbols
//! - `go`: the table of functions that Go programs carry
//! - `locate`: finds a mapped file and its debug files, with the table of places to look
//! - `dwarf`: lines, inlined functions and declarations
//! - `jit`: the lists that JIT compilers keep of their code
//! - `names`: the table of sources of names, and the lookups that go through it
//! - `disasm`: instructions, for `annotate --asm`, for `--calls`, and to tell unoptimized code

mod cache;
pub mod demangle;
mod disasm;
mod dwarf;
mod elf;
mod frame;
mod go;
mod jit;
mod locate;
mod names;
mod panics;

pub use disasm::{ListingRequest, OptimizationCheck, entries, listings};
pub use elf::{SectionData, Symbol};
pub use frame::{Frame, SourceLine};
pub use jit::{JitFunction, JitSymbols, JitUpdate};
pub use locate::{Binary, BinaryId, Locator, Memory, Placement, SearchPath, SourceFile, startup_files};
pub use names::{Depth, JitFile, KernelSymbols, OwnedNamer};
pub use panics::{InternalError, catch_panic, install_panic_hook};
