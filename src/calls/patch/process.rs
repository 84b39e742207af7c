//! One patched process: its modules, and the tables of its threads.

use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::arch::Directory;
use super::module::{Callee, Loaded, Prepared};
use super::table::{Counts, ID_BITS, TableFile};
use super::{arcs, install};
use crate::host;
use crate::sampler::held::Borrowed;
use crate::sampler::stream::Task;

struct Table {
    address: u64,
    /// The thread that its calls are given to.
    task: Task,
    /// The arcs as they were when it was last read.
    known: Counts,
}

/// Calls that have been made since the last look.
pub struct NewCalls {
    pub task: Task,
    pub callee: Callee,
    /// The low bits of the return address.
    pub caller: u64,
    pub count: u64,
}

pub struct Process {
    pub program: u32,
    pub modules: Vec<Loaded>,
    file: Arc<TableFile>,
    directory: Directory,
    /// By their places in the directory.
    tables: FxHashMap<u64, Table>,
    places: FxHashMap<u32, u64>,
    /// Some calls found no place in a table, or a table couldn't be read.
    pub has_lost_calls: bool,
}

impl Process {
    /// For a program that has yet to run its first instruction.
    pub fn start(task: Task, program: u32) -> io::Result<Self> {
        let mut thread = Borrowed::new(task.tid)?;
        let file = Arc::new(install::map_tables(&mut thread, task.pid)?);
        let directory = Directory::create(&mut thread, file.addresses.clone())?;
        drop(thread);
        let (modules, tables, places) = Default::default();
        let mut process = Self { program, modules, file, directory, tables, places, has_lost_calls: false };
        process.start_thread(task)?;
        Ok(process)
    }

    /// The child has no table until it starts.
    pub fn forked(&self, parent: u32) -> Self {
        let (program, modules, file) = (self.program, self.modules.clone(), self.file.clone());
        let (tables, places) = Default::default();
        Self { program, modules, file, directory: self.directory.forked(parent), tables, places, has_lost_calls: false }
    }

    /// If this fails, the thread counts in the table of the one that started it.
    pub fn start_thread(&mut self, task: Task) -> io::Result<()> {
        let Some(place) = self.directory.place_of(task)? else { return Ok(()) };
        if let Some(table) = self.tables.get_mut(&place) {
            table.task = task;
        } else {
            let address = self.file.take()?;
            self.directory.point(task, place, address).inspect_err(|_| self.file.give_back(address))?;
            self.tables.insert(place, Table { address, task, known: Counts::default() });
        }
        self.places.insert(task.tid, place);
        Ok(())
    }

    pub fn end_thread(&mut self, tid: u32) -> Vec<NewCalls> {
        let Some(place) = self.places.remove(&tid) else { return Vec::new() };
        let calls = self.read(place, Directory::SHARES_TABLES);
        if !Directory::SHARES_TABLES
            && let Some(table) = self.tables.remove(&place)
        {
            self.file.give_back(table.address);
        }
        calls
    }

    pub fn new_calls(&mut self) -> Vec<NewCalls> {
        let places: Vec<_> = self.tables.keys().copied().collect();
        places.into_iter().flat_map(|place| self.read(place, true)).collect()
    }

    fn read(&mut self, place: u64, may_be_running: bool) -> Vec<NewCalls> {
        let Some(Table { address, task, known }) = self.tables.get_mut(&place) else { return Vec::new() };
        let mut read = || {
            let (counts, overflow) = self.file.read(*address).unwrap_or((Counts::default(), 1));
            self.has_lost_calls |= overflow != 0;
            counts
        };
        let (earlier, later) = (read(), may_be_running.then(read));
        let arcs = arcs::arcs(&self.modules, &earlier, later.as_ref().unwrap_or(&earlier));
        let new = |(key, count): (_, u64)| {
            let known = known.entry(key).or_default();
            let count = count.checked_sub(*known).filter(|&more| more != 0)?;
            *known += count;
            Some(NewCalls { task: *task, callee: arcs::callee(&self.modules, key.id)?, caller: key.address, count })
        };
        arcs.into_iter().filter_map(new).collect()
    }

    /// For a module that has just been mapped. Gives it back unless it was patched already.
    pub fn patch(&mut self, tid: u32, prepared: Arc<Prepared>, bias: u64) -> io::Result<Option<&Loaded>> {
        let memory = host::open_memory(tid)?;
        let is_same = |module: &Loaded| Arc::ptr_eq(&module.prepared, &prepared) && module.bias == bias;
        let index = match self.modules.iter().position(is_same) {
            Some(index) if install::is_patched(&memory, &self.modules[index]) => return Ok(None),
            Some(index) => index,
            None => {
                let first_id = self.modules.last().map_or(1, |last| last.ids().end);
                if first_id as usize + prepared.plan.counters.len() > 1 << ID_BITS {
                    return Err(io::Error::other("a process can have a million counters; name fewer modules"));
                }
                self.modules.push(install::add_stubs(tid, prepared, bias, first_id, self.directory.address())?);
                self.modules.len() - 1
            }
        };
        let module = &mut self.modules[index];
        install::edit_code(&memory, module)?;
        module.is_mapped = true;
        Ok(Some(module))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Relatives that live on can use them.
        if Arc::strong_count(&self.file) > 1 {
            self.tables.values().for_each(|table| self.file.give_back(table.address));
        }
    }
}
