//! One open counter, as the kernel sees it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use super::backend::Handle;

const ENABLE: libc::Ioctl = libc::_IO(b'$' as u32, 0);
const DISABLE: libc::Ioctl = libc::_IO(b'$' as u32, 1);
const RESET: libc::Ioctl = libc::_IO(b'$' as u32, 3);
const SET_PERIOD: libc::Ioctl = libc::_IOW::<u64>(b'$' as u32, 4);
const SET_OUTPUT: libc::Ioctl = libc::_IO(b'$' as u32, 5);
const F_SETSIG: libc::c_int = 10;
const F_SETOWN_EX: libc::c_int = 15;
const F_OWNER_TID: libc::c_int = 0;

#[derive(Debug)]
pub struct Descriptor {
    pub(super) handle: Handle,
    pub(super) id: u64,
}

/// A counter's state, its children's included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub value: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
    /// 0 unless the counter was asked to count lost records.
    pub lost: u64,
    /// It is pinned, and the PMU had no room for it.
    pub is_evicted: bool,
}

fn checked(status: libc::c_int) -> io::Result<()> {
    if status == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl Descriptor {
    /// The number by which samples name this counter.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.control(if enabled { ENABLE } else { DISABLE }, 0)
    }

    pub fn reset(&self, whole_group: bool) -> io::Result<()> {
        self.control(RESET, whole_group.into())
    }

    /// A clock's next overflow comes a whole `period` from now.
    pub fn set_period(&self, period: u64) -> io::Result<()> {
        // SAFETY: the request reads one `u64`.
        checked(unsafe { libc::ioctl(self.handle.as_raw_fd(), SET_PERIOD, &period) })
    }

    /// Sends this counter's records to the ring of `owner`.
    pub fn share_ring_of(&self, owner: &Descriptor) -> io::Result<()> {
        self.control(SET_OUTPUT, owner.handle.as_raw_fd())
    }

    /// Has each overflow send `signal` to one thread, with this descriptor in `si_fd`.
    pub fn signal_overflows(&self, signal: i32, tid: u32) -> io::Result<()> {
        let (fd, owner) = (self.handle.as_raw_fd(), [F_OWNER_TID, tid.cast_signed()]);
        // SAFETY: `owner` is laid out as `f_owner_ex`, and the other arguments are integers.
        unsafe {
            checked(libc::fcntl(fd, F_SETSIG, signal))?;
            checked(libc::fcntl(fd, F_SETOWN_EX, &owner))?;
        }
        self.set_signalling(true)
    }

    pub fn set_signalling(&self, signalling: bool) -> io::Result<()> {
        // SAFETY: the arguments are integers.
        checked(unsafe {
            libc::fcntl(self.handle.as_raw_fd(), libc::F_SETFL, if signalling { libc::O_ASYNC } else { 0 })
        })
    }

    #[inline]
    pub fn read(&self) -> io::Result<Reading> {
        let mut words = [0_u64; 4];
        // SAFETY: the buffer is as long as stated.
        let length = unsafe { libc::read(self.handle.as_raw_fd(), words.as_mut_ptr().cast(), size_of_val(&words)) };
        checked(length as libc::c_int)?;
        let [value, enabled_ns, running_ns, lost] = words;
        Ok(Reading { value, enabled_ns, running_ns, lost, is_evicted: length == 0 })
    }

    /// For a leader that reads its group: each member's count, at one instant. `None` if they would need scaling, or
    /// don't fit in `words`.
    #[inline]
    pub fn read_members<'a>(&self, words: &'a mut [u64]) -> Option<&'a [u64]> {
        // SAFETY: the buffer is as long as stated.
        let length = unsafe { libc::read(self.handle.as_raw_fd(), words.as_mut_ptr().cast(), size_of_val(words)) };
        match &words[..usize::try_from(length).ok()? / size_of::<u64>()] {
            [_, enabled_ns, running_ns, _leader, members @ ..] if enabled_ns == running_ns => Some(members),
            _ => None,
        }
    }

    fn control(&self, request: libc::Ioctl, argument: libc::c_int) -> io::Result<()> {
        // SAFETY: each request that is made here takes an integer, so no memory is handed over.
        checked(unsafe { libc::ioctl(self.handle.as_raw_fd(), request, libc::c_long::from(argument)) })
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the handle keeps the descriptor open for as long as `self` is borrowed.
        unsafe { BorrowedFd::borrow_raw(self.handle.as_raw_fd()) }
    }
}
