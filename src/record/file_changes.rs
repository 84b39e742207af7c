//! Tells the `files` stage when a sleeping JIT writes to its map again, so that it needn't be polled.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use super::feed::Input;
use crate::{host, threads};

pub struct FileChanges {
    inputs: Sender<Input>,
    /// Made on first use.
    inotify: Option<Arc<Inotify>>,
}

impl FileChanges {
    pub fn new(inputs: Sender<Input>) -> Self {
        Self { inputs, inotify: None }
    }

    /// Sends one `Input::Changed` when the file is written to or replaced. `None` if the system has no room for that.
    pub fn watch_once(&mut self, file: &File) -> Option<WatchDescriptor> {
        if self.inotify.is_none() {
            let inotify = Arc::new(Inotify::init(InitFlags::IN_CLOEXEC).ok()?);
            let (events, inputs) = (inotify.clone(), self.inputs.clone());
            threads::spawn("changes", move || relay(&events, &inputs)).ok()?;
            self.inotify = Some(inotify);
        }
        let changes = AddWatchFlags::IN_MODIFY
            | AddWatchFlags::IN_ATTRIB
            | AddWatchFlags::IN_MOVE_SELF
            | AddWatchFlags::IN_ONESHOT;
        self.inotify
            .as_ref()?
            .add_watch(&host::task_path("self", format_args!("fd/{}", file.as_raw_fd())), changes)
            .ok()
    }

    pub fn forget(&self, watch: WatchDescriptor) {
        self.inotify.iter().for_each(|inotify| _ = inotify.rm_watch(watch));
    }
}

fn relay(inotify: &Inotify, inputs: &Sender<Input>) -> Option<()> {
    loop {
        let events =
            inotify.read_events().or_else(|error| if error == Errno::EINTR { Ok(Vec::new()) } else { Err(error) });
        events.ok()?.into_iter().try_for_each(|event| inputs.send(Input::Changed(event.wd))).ok()?;
    }
}
