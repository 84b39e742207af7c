//! perf_event_open itself, through perf-event2 or, on POWER, through the bare bindings.

pub use implementation::{Attr, Handle, open};

#[cfg(not(target_arch = "powerpc64"))]
mod implementation {
    use std::io;

    use perf_event::Builder;
    use perf_event::events::Software;

    use crate::counter::{Place, Subject};

    pub type Attr = perf_event_open_sys::bindings::perf_event_attr;
    pub type Handle = perf_event::Counter;

    /// The counter, and the id that its samples carry.
    pub fn open(attr: Attr, place: &Place, leader: Option<&mut Handle>) -> io::Result<(Handle, u64)> {
        let mut builder = Builder::new(Software::DUMMY);
        *builder.attrs_mut() = attr;
        match &place.subject {
            Subject::Task(tid) => builder.observe_pid(tid.cast_signed()),
            Subject::Cgroup(directory) => builder.observe_cgroup(directory),
            Subject::Everything => builder.any_pid(),
        };
        if let Some(cpu) = place.cpu {
            builder.one_cpu(cpu as usize);
        }
        let counter = leader.map_or_else(|| builder.build(), |leader| builder.build_with_group(leader))?;
        let id = counter.id();
        Ok((counter, id))
    }
}

#[cfg(target_arch = "powerpc64")]
mod implementation {
    use std::io;
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

    use perf_event_open_sys::{bindings, ioctls, perf_event_open};

    use crate::counter::{Place, Subject};

    pub type Attr = bindings::perf_event_attr;
    pub type Handle = OwnedFd;

    /// The counter, and the id that its samples carry.
    pub fn open(mut attr: Attr, place: &Place, leader: Option<&mut Handle>) -> io::Result<(Handle, u64)> {
        let (pid, flags) = match &place.subject {
            Subject::Task(tid) => (tid.cast_signed(), 0),
            Subject::Cgroup(directory) => (directory.as_raw_fd(), bindings::PERF_FLAG_PID_CGROUP),
            Subject::Everything => (-1, 0),
        };
        let (cpu, leader) = (place.cpu.map_or(-1, u32::cast_signed), leader.map_or(-1, |leader| leader.as_raw_fd()));
        let mut id = 0;
        // SAFETY: `attr` states its size, the new descriptor has no other owner, and `id` is a local.
        unsafe {
            let fd = perf_event_open(&mut attr, pid, cpu, leader, (flags | bindings::PERF_FLAG_FD_CLOEXEC).into());
            if fd < 0 || ioctls::ID(fd, &mut id) < 0 {
                return Err(io::Error::last_os_error());
            }
            Ok((OwnedFd::from_raw_fd(fd), id))
        }
    }
}
