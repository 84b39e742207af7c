//! Overflows that wait in rings until the program asks for them.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use super::Overflow;
use crate::counter::{Descriptor, Ring};
use crate::host;

const RING_BYTES: usize = 64 << 10;

pub struct Queue {
    /// The counter's position in its set.
    counter: usize,
    /// One for each type of core.
    rings: Mutex<Vec<Ring>>,
    /// Where there are several rings, an epoll descriptor that is readable when any of them is.
    any_ring: Option<OwnedFd>,
}

impl Queue {
    /// The samples of `parts` hold an address and, if there are several parts, a time.
    pub fn new(counter: usize, parts: &[&Descriptor]) -> io::Result<Self> {
        let map = |part: &&Descriptor| Ring::map(part, RING_BYTES.max(host::page_bytes()));
        let rings = Mutex::new(parts.iter().map(map).collect::<Result<_, _>>()?);
        Ok(Self { counter, rings, any_ring: (parts.len() > 1).then(|| epoll_of(parts)).transpose()? })
    }

    /// Oldest first.
    pub fn take(&self) -> Vec<Overflow> {
        let mut timed = Vec::new();
        for ring in self.rings.lock().unwrap_or_else(PoisonError::into_inner).iter_mut() {
            ring.drain(|kind, _, body| {
                if let (Ring::SAMPLE, [address, time @ ..]) = (kind, body.as_chunks().0) {
                    timed.push((time.first().copied().map(u64::from_ne_bytes), u64::from_ne_bytes(*address)));
                }
            });
        }
        timed.sort_by_key(|&(time, _)| time);
        timed.into_iter().map(|(_, address)| Overflow { counter: self.counter, address }).collect()
    }

    /// What to poll in place of the counter's first part.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.any_ring.as_ref().map(AsFd::as_fd)
    }
}

fn epoll_of(parts: &[&Descriptor]) -> io::Result<OwnedFd> {
    let checked = |status| if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) };
    let mut readable = libc::epoll_event { events: libc::EPOLLIN as u32, u64: 0 };
    // SAFETY: the new descriptor has no other owner, and the kernel only reads `readable`.
    unsafe {
        let epoll = OwnedFd::from_raw_fd(checked(libc::epoll_create1(libc::EPOLL_CLOEXEC))?);
        for part in parts {
            checked(libc::epoll_ctl(epoll.as_raw_fd(), libc::EPOLL_CTL_ADD, part.as_fd().as_raw_fd(), &mut readable))?;
        }
        Ok(epoll)
    }
}
