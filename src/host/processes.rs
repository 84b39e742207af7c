//! Facts about all processes: their names, their families and their CPU time.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use super::{Stat, path, stat, task_path};

/// Every running process but this one.
pub fn other_processes() -> Vec<(u32, Stat)> {
    let entries = fs::read_dir(path("proc")).into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_running = |(pid, stat): &(u32, Stat)| !stat.is_exiting || super::threads(*pid).len() > 1;
    pids.filter(|&pid| pid != std::process::id()).filter_map(|pid| Some((pid, stat(pid)?))).filter(is_running).collect()
}

/// The children of `roots`, and theirs, and so on. This process and its own are left out.
pub fn descendants(roots: &[u32]) -> Vec<u32> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    other_processes().into_iter().for_each(|(pid, stat)| children.entry(stat.parent).or_default().push(pid));
    let (mut found, mut pending) = (Vec::new(), roots.to_vec());
    let roots: HashSet<_> = roots.iter().collect();
    while let Some(parent) = pending.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        found.extend(own.iter().filter(|pid| !roots.contains(pid)));
        pending.extend(own);
    }
    found
}

/// The paths of a process's executable and of its first argument, as far as they can be read.
pub fn program_paths(pid: u32) -> Vec<PathBuf> {
    let mut first = fs::read(task_path(pid, "cmdline")).unwrap_or_default();
    first.truncate(first.iter().position(|&byte| byte == 0).unwrap_or(first.len()));
    fs::read_link(task_path(pid, "exe")).into_iter().chain([OsString::from_vec(first).into()]).collect()
}

/// Whether this process may look into that one, as counting its events requires.
pub fn may_inspect(pid: u32) -> bool {
    fs::read_link(task_path(pid, "exe")).err().is_none_or(|error| error.kind() != std::io::ErrorKind::PermissionDenied)
}

/// The user and system time of all its threads, and of the children that it has waited for.
pub fn process_cpu_time(pid: u32) -> Option<(Duration, Duration)> {
    let Stat { cpu_time, children_cpu_time, .. } = Stat::parse(&fs::read(task_path(pid, "stat")).ok()?)?;
    Some((cpu_time.0 + children_cpu_time.0, cpu_time.1 + children_cpu_time.1))
}

#[cfg(test)]
mod tests {
    use super::super::with_fake;
    use super::*;

    #[test]
    fn descendants_are_found_at_any_depth_and_once() {
        let family = [(2, 1), (3, 2), (4, 3), (5, 1), (6, 4)];
        let files =
            family.map(|(pid, parent)| (format!("proc/{pid}/task/{pid}/stat"), format!("{pid} (a) b) S {parent}")));
        let files = files.each_ref().map(|(name, text)| (name.as_str(), text.as_str()));
        let mut found = with_fake(&files, || descendants(&[2, 4]));
        found.sort_unstable();
        assert_eq!(found, [3, 6]);
    }
}
