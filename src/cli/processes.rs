//! The running processes that `-p` means.

use std::path::Path;

use anyhow::{Result, anyhow, bail};

use crate::event::nearest;
use crate::host;
use crate::profile::{self, Thread};
use crate::report::text::counted;

pub fn of_task(id: u32) -> Result<u32> {
    host::process_of(id).ok_or_else(|| anyhow!("there is no process or thread {id}; find its id with ps or pgrep"))
}

/// Each of `words` is an id or a name. The result is sorted.
pub fn named(words: &[String], messages: &mut Vec<String>) -> Result<Vec<u32>> {
    let mut pids = Vec::new();
    // `-p "$(pgrep worker)"` has an id on each line.
    let are_ids = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_whitespace());
    for word in words {
        if word.trim().is_empty() {
            bail!("-p has an empty value; if it came from pgrep or pidof, nothing of that name is running");
        } else if are_ids(word) {
            for id in word.split_whitespace() {
                pids.push(of_task(id.parse().map_err(|_| anyhow!("{id} is too large for a process id"))?)?);
            }
        } else {
            let found = with_name(word.trim())?;
            messages.push(format!("{word} is {}", listed(&found)));
            pids.extend(found);
        }
    }
    pids.sort_unstable();
    pids.dedup();
    Ok(pids)
}

/// Those that this user may profile. A name is the one that `ps` shows, the program's, or its path.
fn with_name(name: &str) -> Result<Vec<u32>> {
    let processes = host::other_processes();
    let own_name = |stat: &host::Stat| profile::text(stat.name.as_encoded_bytes()).into_owned();
    let as_path = name.contains('/').then(|| std::fs::canonicalize(name).ok()).flatten();
    let is_its_program = |path: &Path| path.ends_with(name) || as_path.as_deref() == Some(path);
    let has_name = |(pid, stat): &&(u32, host::Stat)| {
        let (own, paths) = (own_name(stat), host::program_paths(*pid));
        // The kernel cuts a name short. That of a script is in no path.
        let is_cut = own.len() == Thread::LONGEST_NAME && name.starts_with(&own);
        let has_other_end =
            || paths.iter().filter_map(|path| path.file_name()?.to_str()).any(|file| file.starts_with(&own));
        own == name || paths.iter().any(|path| is_its_program(path)) || is_cut && !has_other_end()
    };
    let (allowed, forbidden): (Vec<_>, Vec<_>) =
        processes.iter().filter(has_name).map(|&(pid, _)| pid).partition(|&pid| host::may_inspect(pid));
    if !allowed.is_empty() {
        return Ok(allowed);
    } else if !forbidden.is_empty() {
        // Opening its counters then says what is missing, unless a capability allows it after all.
        return Ok(forbidden);
    }
    match &*nearest(name, processes.iter().map(|(_, stat)| own_name(stat))) {
        [] => bail!("no running process is called '{name}'; `ps -e` lists them"),
        similar => bail!("no running process is called '{name}'; did you mean {}?", similar.join(" or ")),
    }
}

/// Those that exist now, and that this user may profile.
pub fn descendants(parents: &[u32], messages: &mut Vec<String>) -> Vec<u32> {
    let may_profile = |&pid: &u32| host::may_inspect(pid) || !parents.iter().any(|&parent| host::may_inspect(parent));
    let (mut allowed, forbidden): (Vec<_>, Vec<_>) = host::descendants(parents).into_iter().partition(may_profile);
    allowed.sort_unstable();
    if !allowed.is_empty() {
        messages.push(format!("also watching {}: {}", counted(allowed.len() as u64, "descendant"), listed(&allowed)));
    }
    if !forbidden.is_empty() {
        messages.push(format!("left out descendants that only root may profile: {}", listed(&forbidden)));
    }
    allowed
}

/// `processes 12, 13 and 40 more`.
fn listed(pids: &[u32]) -> String {
    const MOST: usize = 5;
    let ids: Vec<_> = pids.iter().take(MOST).map(u32::to_string).collect();
    let more = if pids.len() > MOST { format!(" and {} more", pids.len() - MOST) } else { String::new() };
    format!("process{} {}{more}", if pids.len() == 1 { "" } else { "es" }, ids.join(", "))
}
