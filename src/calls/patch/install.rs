//! Changes a process that is held still: gives it tables and stubs, and rewrites its code.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::arch::REACH;
use super::module::{Loaded, Prepared};
use super::table::{TABLE_BYTES, TableFile};
use crate::host::{self, MapsEntry};
use crate::sampler::held::Borrowed;

/// Only the pages that a thread writes to take memory.
const MOST_TABLES: u64 = 2048;
/// The kernel maps nothing lower.
const LOWEST_ADDRESS: u64 = 64 << 10;
const NO_FILE: u64 = u64::MAX;

/// The thread is the only one of a program that has just been started.
pub fn map_tables(thread: &mut Borrowed, pid: u32) -> io::Result<TableFile> {
    const NAME: &[u8; 8] = b"pmcprof\0";
    let bytes = (host::address_space_limit(pid) / 8 / TABLE_BYTES).clamp(1, MOST_TABLES) * TABLE_BYTES;
    let (memory, name) = (host::open_memory(pid)?, thread.stack_pointer() - NAME.len() as u64);
    memory.write_all_at(NAME, name)?;
    let descriptor = thread.call(libc::SYS_memfd_create, [name, libc::MFD_CLOEXEC.into(), 0, 0, 0, 0]);
    memory.write_all_at(&[0; NAME.len()], name)?;
    let descriptor = descriptor?;
    let file = host::reopen_descriptor(pid, descriptor);
    let rights = (libc::PROT_READ | libc::PROT_WRITE) as u64;
    let start = thread.call(libc::SYS_mmap, [0, bytes, rights, libc::MAP_SHARED as u64, descriptor, 0]);
    thread.call(libc::SYS_close, [descriptor, 0, 0, 0, 0, 0])?;
    let start = start?;
    // This fails only where there are no core dumps.
    _ = thread.call(libc::SYS_madvise, [start, bytes, libc::MADV_DONTDUMP as u64, 0, 0, 0]);
    Ok(TableFile::new(file?, start..start + bytes))
}

/// Private memory, at `address` or else anywhere.
pub fn map_memory(thread: &mut Borrowed, address: Option<u64>, bytes: u64, rights: i32) -> io::Result<u64> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | address.map_or(0, |_| libc::MAP_FIXED_NOREPLACE);
    thread.call(libc::SYS_mmap, [address.unwrap_or(0), bytes, rights as u64, flags as u64, NO_FILE, 0])
}

/// Puts a module's stubs near it. Its code is as yet unchanged.
pub fn add_stubs(tid: u32, prepared: Arc<Prepared>, bias: u64, first_id: u32, directory: u64) -> io::Result<Loaded> {
    let Range { start, end } = prepared.code.addresses;
    let bytes = prepared.plan.most_stub_bytes().next_multiple_of(host::page_bytes() as u64);
    let places = free_places(&host::maps(tid), start.wrapping_add(bias)..end.wrapping_add(bias), bytes);
    let (mut thread, mut failure) = (Borrowed::new(tid)?, io::Error::other("there is no free memory near it"));
    for address in places {
        let Some(placed) = prepared.placed(address.wrapping_sub(bias), first_id) else { continue };
        match map_memory(&mut thread, Some(address), bytes, libc::PROT_READ | libc::PROT_EXEC) {
            Ok(mapped) if mapped == address && placed.stubs.len() as u64 <= bytes => {
                let memory = host::open_memory(tid)?;
                memory.write_all_at(&placed.stubs, address)?;
                memory.write_all_at(&directory.to_ne_bytes(), address)?;
                return Ok(Loaded { prepared, placed, bias, is_mapped: true });
            }
            Ok(elsewhere) => _ = thread.call(libc::SYS_munmap, [elsewhere, bytes, 0, 0, 0, 0]),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// The best first: just below the code, or else far above it, where the heap has the most room to grow.
fn free_places(maps: &[MapsEntry], code: Range<u64>, bytes: u64) -> Vec<u64> {
    let page = host::page_bytes() as u64;
    let reached = code.end.saturating_sub(REACH).next_multiple_of(page)..(code.start + REACH) / page * page;
    let starts = [LOWEST_ADDRESS].into_iter().chain(maps.iter().map(|entry| entry.range.end));
    let place = |(start, next): (u64, &MapsEntry)| {
        let top = next.range.start.min(reached.end).checked_sub(bytes)?;
        let address = if next.path.as_os_str() == "[stack]" { start.min(top) } else { top };
        (address >= start.max(reached.start)).then_some(address)
    };
    let mut places: Vec<_> = starts.zip(maps).filter_map(place).collect();
    places.sort_by_key(|&address| (address > code.start, u64::MAX - address));
    places
}

/// Whether the code in memory has the module's edits.
pub fn is_patched(memory: &File, module: &Loaded) -> bool {
    module.placed.edits.first().is_none_or(|(address, new)| {
        let mut present = vec![0; new.len()];
        memory.read_exact_at(&mut present, address.wrapping_add(module.bias)).is_ok() && present == *new
    })
}

/// Makes all the edits, or none.
pub fn edit_code(memory: &File, module: &Loaded) -> io::Result<()> {
    let (code, page) = (&module.prepared.code, host::page_bytes() as u64);
    let mut runs = Vec::new();
    // A page without edits stays shared with the file.
    for edits in module.placed.edits.chunk_by(|(earlier, _), (later, _)| later / page <= earlier / page + 1) {
        let (start, (last, last_bytes)) = (edits[0].0, &edits[edits.len() - 1]);
        let original = &code.bytes_from(start)[..(last - start) as usize + last_bytes.len()];
        let mut bytes = vec![0; original.len()];
        memory.read_exact_at(&mut bytes, start.wrapping_add(module.bias))?;
        if bytes != original {
            return Err(io::Error::other("its code in memory differs from its file, as it does under a debugger"));
        }
        edits.iter().for_each(|(at, new)| bytes[(at - start) as usize..][..new.len()].copy_from_slice(new));
        runs.push((start.wrapping_add(module.bias), bytes, original));
    }
    let written = runs.iter().try_for_each(|(address, bytes, _)| memory.write_all_at(bytes, *address));
    if written.is_err() {
        runs.iter().for_each(|(address, _, original)| _ = memory.write_all_at(original, *address));
    }
    written
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stubs_go_below_the_code_if_they_fit_and_else_far_above() {
        let entry = |range| MapsEntry { range, ..host::maps(std::process::id()).remove(0) };
        let maps = [entry(0x40_0000..0x80_0000), entry(0x7f00_0000_0000..0x7f00_0001_0000)];
        let places = |bytes| free_places(&maps, 0x41_0000..0x70_0000, bytes);
        assert_eq!(places(0x10_0000), [0x30_0000, 0x31_0000 + REACH]);
        assert_eq!(places(0x40_0000), [0x1_0000 + REACH]);
    }
}
