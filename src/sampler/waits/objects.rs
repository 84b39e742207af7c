//! The file or the peer that a descriptor stands for.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::host;
use crate::profile::text;
use crate::profile::waits::WaitKind;
use crate::sampler::stream::{Wait, now};

/// The kernel takes milliseconds to list its sockets, so that gets one part in this many of the time.
const LISTING_TIME_SHARE: u64 = 50;
/// This much may be used at once, for the first few connections.
const SAVED_NS: u64 = 1_000_000_000;
const MOST_PEERS: usize = 100_000;

#[derive(Default)]
pub struct Objects {
    /// By the socket's inode.
    peers: FxHashMap<u64, Arc<str>>,
    next_listing: u64,
}

impl Objects {
    pub fn of(&mut self, tid: u32, fd: i32) -> Wait {
        let link = host::task_path(tid, format_args!("fd/{fd}"));
        let (Ok(file), Ok(target)) = (link.metadata(), link.read_link()) else { return Wait::default() };
        let name: Arc<str> = text(target.as_os_str().as_encoded_bytes()).into();
        let (kind, object) = match file.file_type() {
            _ if name.starts_with("anon_inode:") => {
                let name = name["anon_inode:".len()..].trim_matches(['[', ']']);
                (if name == "timerfd" { WaitKind::Sleep } else { WaitKind::Other }, Some(name.into()))
            }
            kind if kind.is_socket() => (WaitKind::Network, self.peer(tid, file.ino(), link)),
            // The number of a nameless pipe would only split its row.
            kind if kind.is_fifo() => (WaitKind::Pipe, name.starts_with('/').then_some(name)),
            kind if kind.is_char_device() => (WaitKind::Other, Some(name)),
            _ => (WaitKind::Disk, Some(name)),
        };
        Wait { kind, object, futex: None }
    }

    fn peer(&mut self, tid: u32, inode: u64, link: PathBuf) -> Option<Arc<str>> {
        let started = now();
        if !self.peers.contains_key(&inode) && started >= self.next_listing {
            if self.peers.len() > MOST_PEERS {
                self.peers.clear();
            }
            let protocol = host::socket_protocol(link);
            let listed = host::socket_peers(tid, &protocol);
            self.peers.extend(listed.into_iter().map(|(inode, peer)| (inode, peer.into())));
            self.peers
                .entry(inode)
                .or_insert(if protocol.starts_with("UNIX") { "a Unix socket" } else { "a socket" }.into());
            let cost = (now() - started) * LISTING_TIME_SHARE;
            self.next_listing = self.next_listing.max(started.saturating_sub(SAVED_NS)) + cost;
        }
        self.peers.get(&inode).cloned()
    }
}
