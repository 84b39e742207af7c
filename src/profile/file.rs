//! The container: a magic number, a version, then checksummed pieces of one zstd stream.

use std::io::{self, Read, Write};

use prost::Message;
use zstd::stream::raw::{DParameter, Decoder, InBuffer, Operation, OutBuffer};
use zstd::stream::write::Encoder;

use super::chunk::{Chunk, Header, Sample};
use super::flatten::Flattener;
use super::limits::{Budget, Excess, LARGEST_CHUNK};
use super::model::Profile;
use super::{encoding, wire};

const MAGIC: &[u8; 8] = b"PMCPROF\n";
const VERSION: u32 = 1;
const LARGEST_WINDOW_LOG: u32 = 23;
const COMPRESSION_LEVEL: i32 = 6;

pub struct Writer<W> {
    output: W,
    /// All chunks share one stream, so that new names compress against earlier ones.
    encoder: Encoder<'static, Vec<u8>>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&[MAGIC.as_slice(), &VERSION.to_le_bytes()].concat())?;
        Ok(Self { output, encoder: Encoder::new(Vec::new(), COMPRESSION_LEVEL)? })
    }

    pub fn output(&self) -> &W {
        &self.output
    }

    pub fn append(&mut self, chunk: &Chunk) -> io::Result<()> {
        self.append_encoded(&encoding::encode(chunk).encode_to_vec())
    }

    pub fn append_encoded(&mut self, message: &[u8]) -> io::Result<()> {
        self.encoder.write_all(message)?;
        self.encoder.flush()?;
        let packed = std::mem::take(self.encoder.get_mut());
        let framing = [packed.len() as u32, crc32fast::hash(&packed)].map(u32::to_le_bytes);
        self.output.write_all(&[framing.as_flattened(), &packed].concat())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("this is not a pmcprof profile; record one with `pmcprof run PROG`")]
    NotAProfile,
    #[error("the profile has format version {0}, and this pmcprof reads up to {VERSION}; install a newer pmcprof")]
    Newer(u32),
    #[error("the profile is damaged at its start; record it again")]
    Damaged,
    #[error(transparent)]
    TooLarge(#[from] Excess),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    Whole,
    /// No chunk is damaged, but the one that ends the recording is missing.
    Unfinished,
    DamagedAt(u64),
}

/// Reads up to the end or to the first damage. See [`Profile::add`] for `select`.
/// A `flattener` is for a report that needs no call tree.
pub fn read(
    mut input: impl Read,
    mut flattener: Option<Flattener>,
    mut select: impl FnMut(Sample, &Profile) -> Option<Sample>,
) -> Result<(Profile, Completeness), ReadError> {
    let start = read_up_to(&mut input, MAGIC.len() + 4)?;
    check_start(&start)?;
    let mut offset = start.len() as u64;
    let mut decoder = decoder()?;
    let (mut profile, mut budget) = (Profile::default(), Budget::default());
    let completeness = loop {
        let framing = read_up_to(&mut input, 8)?;
        let (&[length, checksum], _) = framing.as_chunks() else {
            break match (framing.is_empty(), &profile.end) {
                (true, Some(_)) => Completeness::Whole,
                (true, None) => Completeness::Unfinished,
                (false, _) => Completeness::DamagedAt(offset),
            };
        };
        let length = u32::from_le_bytes(length) as usize;
        let packed = read_up_to(&mut input, length.min(LARGEST_CHUNK))?;
        let is_intact =
            length != 0 && packed.len() == length && crc32fast::hash(&packed) == u32::from_le_bytes(checksum);
        let Some((chunk, unpacked)) = is_intact.then(|| unpack(&mut decoder, &packed)).flatten() else {
            break Completeness::DamagedAt(offset);
        };
        let end = offset + (framing.len() + length) as u64;
        budget.spend(end, unpacked, &chunk, profile.tallies.len())?;
        let chunk = match &mut flattener {
            Some(flattener) => flattener.apply(chunk),
            None => Some(chunk),
        };
        if chunk.is_none_or(|chunk| profile.add(chunk, &mut select).is_err()) {
            break Completeness::DamagedAt(offset);
        }
        offset = end;
    };
    if profile.header.events.is_empty() {
        return Err(ReadError::Damaged);
    }
    profile.finish();
    Ok((profile, completeness))
}

/// Like [`read`], for chunks that were made from a file of this size.
pub fn assemble(
    chunks: Vec<Chunk>,
    file_bytes: u64,
    mut select: impl FnMut(Sample, &Profile) -> Option<Sample>,
) -> Result<Profile, ReadError> {
    let (mut profile, mut budget) = (Profile::default(), Budget::default());
    for chunk in chunks {
        budget.spend(file_bytes, 0, &chunk, profile.tallies.len())?;
        profile.add(chunk, &mut select).map_err(|_| ReadError::Damaged)?;
    }
    profile.finish();
    Ok(profile)
}

/// Reads no more than the start of the file. `None` unless it is a profile.
pub fn read_header(mut input: impl Read) -> Option<Header> {
    check_start(&read_up_to(&mut input, MAGIC.len() + 4).ok()?).ok()?;
    let length = u32::from_le_bytes(*read_up_to(&mut input, 8).ok()?.first_chunk()?) as usize;
    unpack(&mut decoder().ok()?, &read_up_to(&mut input, length.min(LARGEST_CHUNK)).ok()?)?.0.header
}

fn decoder() -> io::Result<Decoder<'static>> {
    let mut decoder = Decoder::new()?;
    decoder.set_parameter(DParameter::WindowLogMax(LARGEST_WINDOW_LOG))?;
    Ok(decoder)
}

pub fn is_profile(mut input: impl Read) -> bool {
    read_up_to(&mut input, MAGIC.len()).is_ok_and(|start| start == MAGIC)
}

fn read_up_to(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn check_start(start: &[u8]) -> Result<(), ReadError> {
    match start.strip_prefix(MAGIC).map(|version| version.try_into().map(u32::from_le_bytes)) {
        Some(Ok(VERSION)) => Ok(()),
        Some(Ok(version)) if version > VERSION => Err(ReadError::Newer(version)),
        Some(_) => Err(ReadError::Damaged),
        None => Err(ReadError::NotAProfile),
    }
}

/// The chunk in a piece, and its unpacked size.
fn unpack(decoder: &mut Decoder<'_>, packed: &[u8]) -> Option<(Chunk, usize)> {
    let mut input = InBuffer::around(packed);
    let mut message = Vec::new();
    // The decoder may have more to give until it has used all input and left room in the output.
    while input.pos() < packed.len() || message.len() == message.capacity() {
        message.reserve(64 << 10);
        let filled = message.len();
        decoder.run(&mut input, &mut OutBuffer::around_pos(&mut message, filled)).ok()?;
        if message.len() > LARGEST_CHUNK {
            return None;
        }
    }
    Some((encoding::decode(wire::Chunk::decode(message.as_slice()).ok()?)?, message.len()))
}
