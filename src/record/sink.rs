//! Where a recording's chunks go.

use std::io::{self, Write};
use std::sync::mpsc::Sender;

use crate::profile::{Chunk, Flattener, Profile, Sample, Writer};

pub trait Sink: Send + 'static {
    /// Whether a chunk with a header may start a new profile, which keeps memory bounded.
    const MAY_START_OVER: bool;

    /// An error for the first chunk ends the recording before it has begun. Later ones don't end it.
    fn take(&mut self, chunk: Chunk) -> io::Result<()>;
}

/// Writes a file, and keeps the profile in memory for the summary.
pub struct FileSink<W> {
    writer: io::Result<Writer<W>>,
    profile: Profile,
    flattener: Option<Flattener>,
}

impl<W: Write> FileSink<W> {
    /// With `is_flat`, the profile in memory may lack the calls between outer frames of deep stacks.
    pub fn new(output: W, is_flat: bool) -> io::Result<Self> {
        Ok(Self {
            writer: Ok(Writer::new(output)?),
            profile: Profile::default(),
            flattener: is_flat.then(Flattener::default),
        })
    }

    /// For a profile whose file couldn't be made.
    pub fn failed(error: io::Error) -> Self {
        Self { writer: Err(error), profile: Profile::default(), flattener: None }
    }

    pub fn output(&self) -> Option<&W> {
        self.writer.as_ref().ok().map(Writer::output)
    }

    /// The whole profile, and why the file stops short of it if it does.
    pub fn finish(mut self) -> (Profile, Option<io::Error>) {
        self.profile.finish();
        (self.profile, self.writer.err())
    }
}

impl<W: Write + Send + 'static> Sink for FileSink<W> {
    const MAY_START_OVER: bool = false;

    fn take(&mut self, chunk: Chunk) -> io::Result<()> {
        let (is_first, written) =
            (chunk.header.is_some(), self.writer.as_mut().map_or(Ok(()), |writer| writer.append(&chunk)));
        let chunk = match &mut self.flattener {
            Some(flattener) => flattener.apply(chunk),
            None => Some(chunk),
        };
        let added = chunk.and_then(|chunk| self.profile.add(chunk, |sample, _| Some(Sample { cpu: 0, ..sample })).ok());
        let Err(error) = written.and(added.ok_or_else(|| io::Error::other("the recorder made an inconsistent chunk")))
        else {
            return Ok(());
        };
        let copy = error
            .raw_os_error()
            .map_or_else(|| io::Error::new(error.kind(), error.to_string()), io::Error::from_raw_os_error);
        if self.writer.is_ok() {
            self.writer = Err(error);
        }
        if is_first { Err(copy) } else { Ok(()) }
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

impl Sink for Vec<Chunk> {
    const MAY_START_OVER: bool = false;

    fn take(&mut self, chunk: Chunk) -> io::Result<()> {
        self.push(chunk);
        Ok(())
    }
}
