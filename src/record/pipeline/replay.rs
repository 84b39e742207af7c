//! The pipeline for stored records. It runs on the caller's thread, and looks at no running process.

use std::ops::Range;
use std::sync::{Arc, mpsc};

use super::Pipeline;
use crate::address::RuntimeAddress;
use crate::profile::{Chunk, End, Header, Run};
use crate::record::StartError;
use crate::record::feed::Conclusion;
use crate::record::files::{Backing, Item};
use crate::record::hints::Hints;
use crate::sampler::stream::{Mapping, Record};
use crate::symbolize::Binary;

const SAMPLES_PER_BATCH: usize = 64;

pub struct Replay(Pipeline<Vec<Chunk>>);

impl Replay {
    /// The times of records count from 0.
    pub fn new(header: Header) -> Result<Self, StartError> {
        let mut pipeline =
            Pipeline::new(Vec::new(), header, false, Arc::default(), Hints::new(mpsc::channel().0, false))?;
        (pipeline.started, pipeline.images.other_kernel) = (0, Some(Default::default()));
        Ok(Self(pipeline))
    }

    pub fn take(&mut self, record: Record) {
        self.0.take(Item::Record(record));
        if self.0.jobs.len() >= SAMPLES_PER_BATCH {
            self.0.finish_jobs();
            self.0.images.naming.dispatch_if_due();
        }
    }

    pub fn map(&mut self, mapping: Mapping, binary: Option<Arc<Binary>>) {
        self.0.take(Item::Mapped(mapping.into(), binary.map_or(Backing::Unreadable(None), Backing::Binary)));
    }

    /// The samples are of the kernel that is running, so its names hold for them.
    pub fn use_running_kernel(&mut self) {
        self.0.images.other_kernel = None;
    }

    pub fn map_kernel_module(&mut self, range: Range<RuntimeAddress>, name: String) {
        self.0
            .images
            .other_kernel
            .iter_mut()
            .for_each(|modules| _ = modules.insert(range.start, (range.end, name.clone())));
    }

    /// See [`crate::profile::Builder::size`].
    pub fn size(&self) -> usize {
        self.0.builder.size()
    }

    pub fn finish(mut self, elapsed_ns: u64) -> Vec<Chunk> {
        self.0.take(Item::EndRun(Run { elapsed_ns: Some(0), ..Run::default() }));
        self.0.take(Item::Finish(Conclusion { end: End { elapsed_ns, ..End::default() }, notes: Vec::new() }));
        self.0.sink
    }
}
