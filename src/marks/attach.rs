//! Turns on the marks of processes that are running already, by writing to the switch in each of their files.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::{Object, ObjectSection, ReadCache};

use crate::host::{self, MapsEntry};
use crate::region::log::{MAGIC, Switch};
use crate::region::system::Segment;

/// The processes that have marks, each with the addresses of its switches.
pub struct Switches(Vec<(u32, Vec<u64>)>);

impl Switches {
    pub fn find(pids: &[u32]) -> Self {
        let of_process = |&pid: &u32| {
            let maps = host::maps(pid);
            let files = maps.iter().filter(|entry| entry.is_executable && entry.inode != 0);
            let addresses: Vec<_> =
                files.filter_map(|code| section(pid, code, &maps)).flat_map(|range| range.step_by(4)).collect();
            (!addresses.is_empty()).then_some((pid, addresses))
        };
        Self(pids.iter().filter_map(of_process).collect())
    }

    /// The user who has to be let into the log.
    pub fn owner(&self) -> Option<u32> {
        user_of(self.0.first()?.0)
    }

    /// Returns notes on what will be missing.
    pub fn offer(&self, offer: i32) -> Vec<String> {
        let failure = |(pid, addresses): &(u32, Vec<u64>)| {
            Some(format!(
                "the regions of process {pid} are missing, since {}",
                self.offer_to(*pid, addresses, offer).err()?
            ))
        };
        let unseen = (!self.0.is_empty()).then(|| "a region that had begun before pmcprof attached isn't seen".into());
        self.0.iter().filter_map(failure).chain(unseen).collect()
    }

    fn offer_to(&self, pid: u32, addresses: &[u64], offer: i32) -> Result<(), &'static str> {
        const DENIED: &str = "its memory can't be written; run pmcprof as root, or let it start the program";
        let memory = host::open_memory(pid).map_err(|_| DENIED)?;
        if host::pid_namespace(pid) != host::pid_namespace("self")
            || host::ipc_namespace(pid) != host::ipc_namespace("self")
        {
            return Err("it is in another container; run pmcprof in there");
        }
        if user_of(pid).is_some_and(|user| user != 0) && user_of(pid) != self.owner() {
            return Err("it has another user than the first process; watch it alone");
        }
        let word = |address| {
            let mut bytes = [0; 4];
            memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
        };
        for address in addresses.iter().filter(|&&address| word(address) == Some(MAGIC.to_ne_bytes())) {
            let earlier = word(address + 4).map_or(Switch::IDLE, i32::from_ne_bytes);
            if earlier > 0 && earlier != offer && Segment::creator(earlier - 1).is_some_and(host::is_alive) {
                return Err("another pmcprof is reading its marks; end that one first");
            }
            memory.write_all_at(&offer.to_ne_bytes(), address + 4).map_err(|_| DENIED)?;
        }
        Ok(())
    }
}

fn user_of(pid: u32) -> Option<u32> {
    host::Status::of(pid).numbers("Uid").nth(1)
}

/// Where the process has the switches of the file that `code` maps.
fn section(pid: u32, code: &MapsEntry, maps: &[MapsEntry]) -> Option<Range<u64>> {
    // A program that was rebuilt while it runs is still behind `exe`.
    let is_program = std::fs::read_link(host::task_path(pid, "exe")).is_ok_and(|path| path == code.path);
    let in_root = || Some(host::task_path(pid, "root").join(code.path.strip_prefix("/").ok()?));
    let path = if is_program { host::task_path(pid, "exe") } else { in_root()? };
    let file = ReadCache::new(File::open(Some(path).filter(|path| path.is_file())?).ok()?);
    let (offset, length) = object::File::parse(&file).ok()?.section_by_name(Switch::SECTION)?.file_range()?;
    let holds_it = |entry: &&MapsEntry| {
        let offsets = entry.offset..entry.offset.saturating_add(entry.range.end - entry.range.start);
        (entry.inode, entry.device) == (code.inode, code.device)
            && entry.is_writable
            && !entry.is_shared
            && offsets.contains(&offset)
    };
    let data = maps.iter().filter(|entry| entry.range.start >= code.range.start).find(holds_it)?;
    let start = data.range.start + (offset - data.offset);
    Some(start..start.saturating_add(length).min(data.range.end))
}
