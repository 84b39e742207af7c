//! Follows the processes of a perf.data file and their mappings.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use linux_perf_data::PerfFile;
use linux_perf_data::linux_perf_event_reader::{AttrFlags, CpuMode, EventRecord, Mmap2FileId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::address::{FileOffset, RuntimeAddress};
use crate::import::binaries::{Binaries, Identity};
use crate::record::Replay;
use crate::sampler::stream::{Body, FileIdentity, Mapping, Record, Task};
use crate::symbolize::{KernelSymbols, SearchPath};
use crate::{host, profile};

const KERNEL: &str = "[kernel.kallsyms]";
/// A process is sampled for a moment after its exit is recorded, so it is forgotten only after this many more.
const MOST_ENDED: usize = 256;
/// On a fork that perf made up for a process that was there before, whose mappings follow.
const MADE_UP: u16 = 1 << 13;

pub struct Tasks {
    pub binaries: Binaries,
    build_ids: FxHashMap<Vec<u8>, Vec<u8>>,
    pub has_build_ids: bool,
    /// If it was recorded on this machine: a time at which that was over.
    recorded_here_by: Option<SystemTime>,
    /// The date of time 0 in it, if it was recorded here.
    clock_zero: Option<SystemTime>,
    /// That of the record at hand. 0 if it has none.
    time: u64,
    is_same_release: bool,
    pub is_running_kernel: bool,
    threads: FxHashMap<u32, FxHashSet<u32>>,
    ended: VecDeque<u32>,
    /// How many mappings each process has been given, and all of them together. A child starts with its parent's.
    mappings: FxHashMap<u32, usize>,
    pub all_mappings: usize,
}

fn task(pid: i32, tid: i32) -> Task {
    Task { pid: pid.cast_unsigned(), tid: tid.cast_unsigned() }
}

impl Tasks {
    pub fn new(file: &PerfFile, written: Option<SystemTime>, search: &SearchPath) -> Self {
        let own = nix::sys::utsname::uname().ok();
        let is_own = |recorded: Option<&str>, own: Option<&std::ffi::OsStr>| {
            recorded.zip(own).is_some_and(|(recorded, own)| recorded == own)
        };
        let is_here = is_own(file.hostname().ok().flatten(), own.as_ref().map(|own| own.nodename()));
        let has_usual_clock =
            file.event_attributes().iter().all(|event| !event.attr.flags.contains(AttrFlags::USE_CLOCKID));
        let build_ids: FxHashMap<_, _> =
            file.build_ids().unwrap_or_default().into_values().map(|file| (file.path, file.build_id)).collect();
        let (threads, ended, mappings, all_mappings, is_running_kernel) = Default::default();
        Self {
            binaries: Binaries::new(search),
            has_build_ids: !build_ids.is_empty(),
            build_ids,
            recorded_here_by: written.filter(|_| is_here),
            clock_zero: (is_here && has_usual_clock).then(super::clock::zero).flatten(),
            time: 0,
            is_same_release: is_here && is_own(file.os_release().ok().flatten(), own.as_ref().map(|own| own.release())),
            is_running_kernel,
            threads,
            ended,
            mappings,
            all_mappings,
        }
    }

    pub fn add_build_id(&mut self, path: &[u8], id: &[u8]) {
        self.has_build_ids = true;
        self.build_ids.insert(path.into(), id.into());
    }

    pub fn take(&mut self, record: EventRecord<'_>, flags: u16, time: u64, replay: &mut Replay) {
        self.time = time;
        let body = match record {
            EventRecord::Mmap(map) if map.is_executable => {
                let place = [map.address, map.length, map.page_offset];
                return self.map(task(map.pid, map.tid), place, map.path.as_slice().into(), None, map.cpu_mode, replay);
            }
            EventRecord::Mmap2(map)
                if map.protection & libc::PROT_EXEC as u32 != 0 || map.cpu_mode == CpuMode::Kernel =>
            {
                let place = [map.address, map.length, map.page_offset];
                return self.map(
                    task(map.pid, map.tid),
                    place,
                    map.path.as_slice().into(),
                    Some(map.file_id),
                    map.cpu_mode,
                    replay,
                );
            }
            EventRecord::Comm(named) => {
                let (task, name) = (task(named.pid, named.tid), OsString::from_vec(named.name.as_slice().into()));
                self.threads.entry(task.pid).or_default().insert(task.tid);
                if named.is_execve {
                    self.set_mappings(task.pid, 0);
                    Body::Exec { task, name }
                } else {
                    Body::Rename { task, name }
                }
            }
            EventRecord::Fork(fork) if flags & MADE_UP == 0 || fork.pid == fork.ppid => {
                let (child, parent) = (task(fork.pid, fork.tid), task(fork.ppid, fork.ptid));
                self.threads.entry(child.pid).or_default().insert(child.tid);
                self.set_mappings(child.pid, self.mappings.get(&parent.pid).copied().unwrap_or(0));
                Body::Fork { child, parent }
            }
            EventRecord::Exit(exit) => {
                let Some(pid) = self.exit(task(exit.pid, exit.tid)) else { return };
                self.set_mappings(pid, 0);
                Body::ProcessEnd { pid }
            }
            _ => return,
        };
        replay.take(Record { time: 0, body });
    }

    fn set_mappings(&mut self, pid: u32, count: usize) {
        self.all_mappings = self.all_mappings + count - self.mappings.insert(pid, count).unwrap_or(0);
    }

    /// Gives a process that can now be forgotten.
    fn exit(&mut self, task: Task) -> Option<u32> {
        let threads = self.threads.get_mut(&task.pid)?;
        if threads.remove(&task.tid) && threads.is_empty() {
            self.threads.remove(&task.pid);
            self.ended.push_back(task.pid);
        }
        let oldest = (self.ended.len() > MOST_ENDED).then(|| self.ended.pop_front())?;
        oldest.filter(|pid| !self.threads.contains_key(pid))
    }

    fn map(
        &mut self,
        task: Task,
        [start, length, offset]: [u64; 3],
        path: Vec<u8>,
        id: Option<Mmap2FileId>,
        mode: CpuMode,
        replay: &mut Replay,
    ) {
        let range = RuntimeAddress(start)..RuntimeAddress(start.saturating_add(length));
        let name = profile::text(&path).into_owned();
        let listed = self.build_ids.get(if name.starts_with(KERNEL) { KERNEL.as_bytes() } else { &path });
        let identity = match (id, listed, self.recorded_here_by) {
            (Some(Mmap2FileId::BuildId(id)), ..) if !id.is_empty() => Identity::BuildId(id),
            (_, Some(id), _) => Identity::BuildId(id.clone()),
            _ if name == "[vdso]" && self.is_same_release && start > 1 << 32 => Identity::RunningKernel,
            (Some(Mmap2FileId::InodeAndVersion(file)), _, Some(written)) if file.inode != 0 => {
                // A copy of the perf.data has a later date, which the time of the mapping hasn't.
                let mapped =
                    self.clock_zero.filter(|_| self.time > 0).map(|zero| zero + Duration::from_nanos(self.time));
                let unchanged_since = mapped.map_or(written, |mapped| mapped.min(written));
                Identity::Inode { inode: file.inode, generation: file.inode_generation, unchanged_since }
            }
            _ => Identity::Unknown,
        };
        self.has_build_ids |= matches!(identity, Identity::BuildId(_));
        match (mode, name.strip_prefix(KERNEL)) {
            (CpuMode::Kernel, Some(symbol)) => {
                let is_same_build = match &identity {
                    Identity::BuildId(id) => {
                        !id.is_empty() && host::kernel_notes().windows(id.len()).any(|bytes| bytes == id)
                    }
                    _ => self.is_same_release,
                };
                // perf gives the address of one symbol, which moves with each boot.
                if is_same_build && KernelSymbols::covering(offset).has(symbol, offset) {
                    self.is_running_kernel = true;
                    replay.use_running_kernel();
                }
            }
            (CpuMode::Kernel, None) => {
                let module = profile::last_parts(&name, 1);
                replay.map_kernel_module(
                    range,
                    module.split_once(".ko").map_or(module.into(), |(stem, _)| format!("[{stem}]")),
                );
            }
            (CpuMode::User | CpuMode::Unknown, _) if !range.is_empty() => {
                let is_generated = name.starts_with("//anon")
                    || name.starts_with("/dev/zero")
                    || name.starts_with("[anon")
                    || name == "[heap]";
                let path: PathBuf = if is_generated { "[jit]".into() } else { OsString::from_vec(path).into() };
                let binary = (path != Path::new("[jit]")).then(|| self.binaries.find(&path, identity)).flatten();
                self.set_mappings(task.pid, self.mappings.get(&task.pid).map_or(1, |count| count + 1));
                let (offset, identity) =
                    (FileOffset(if is_generated { start } else { offset }), FileIdentity::BuildId(Vec::new()));
                replay.map(Mapping { task, range, offset, path, identity }, binary);
            }
            _ => {}
        }
    }
}
