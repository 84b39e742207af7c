//! Where a recording's chunks go.

use std::io::{self, Write};
use std::sync::mpsc::Sender;

use crate::profile::{Chunk, Profile, Sample, Writer};

pub trait Sink: Send + 'static {
    /// Whether a chunk with a header may start a new profile, which keeps memory bounded.
    const MAY_START_OVER: bool;

    /// An error for the first chunk ends the recording before it has begun. Later ones don't end it.
    fn take(&mut self, chunk: Chunk) -> io::Result<()>;
}

/// Writes a file, and keeps the profile in memory for the summary.
pub struct FileSink<W> {
    writer: Writer<W>,
    profile: Profile,
    error: Option<io::Error>,
}

impl<W: Write> FileSink<W> {
    pub fn new(output: W) -> io::Result<Self> {
        Ok(Self { writer: Writer::new(output)?, profile: Profile::default(), error: None })
    }

    /// The whole profile, and why the file stops short of it if it does.
    pub fn finish(mut self) -> (Profile, Option<io::Error>) {
        self.profile.finish();
        (self.profile, self.error)
    }
}

impl<W: Write + Send + 'static> Sink for FileSink<W> {
    const MAY_START_OVER: bool = false;

    fn take(&mut self, chunk: Chunk) -> io::Result<()> {
        match self.error.is_none().then(|| self.writer.append(&chunk)) {
            Some(Err(error)) if chunk.header.is_some() => return Err(error),
            Some(Err(error)) => self.error = Some(error),
            _ => {}
        }
        if self.profile.add(chunk, |sample, _| Some(Sample { cpu: 0, ..sample })).is_err() {
            self.error.get_or_insert(io::Error::other("the recorder made an inconsistent chunk"));
        }
        Ok(())
    }
}

/// For a live display.
impl Sink for Sender<Chunk> {
    const MAY_START_OVER: bool = true;

    fn take(&mut self, chunk: Chunk) -> io::Result<()> {
        // A display that has quit also ends the source.
        let _ = self.send(chunk);
        Ok(())
    }
}
