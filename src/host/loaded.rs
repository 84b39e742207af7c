//! The modules that are loaded into this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub struct LoadedModule {
    /// Empty for the program itself.
    pub path: PathBuf,
    /// What the loader has added to its link-time addresses.
    pub bias: u64,
    /// Its code, at link-time addresses.
    pub code: Vec<Range<u64>>,
}

/// The program comes first.
pub fn loaded_modules() -> Vec<LoadedModule> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _size: usize, modules: *mut c_void) -> c_int {
        // SAFETY: the loader passes a module's name and headers, and the list that it was given below.
        let (info, name, headers, modules) = unsafe {
            let info = &*info;
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (info, name, headers, &mut *modules.cast::<Vec<LoadedModule>>())
        };
        let code = headers.iter().filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0);
        modules.push(LoadedModule {
            path: OsStr::from_bytes(name.to_bytes()).into(),
            bias: info.dlpi_addr,
            code: code.map(|header| header.p_vaddr..header.p_vaddr + header.p_memsz).collect(),
        });
        0
    }
    let mut modules = Vec::<LoadedModule>::new();
    // SAFETY: `add` gets the list that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut modules).cast()) };
    modules
}
