//! The container: a magic number, a version, then checksummed pieces of one zstd stream.

use std::io::{self, Read, Write};
use std::ops::ControlFlow;

use prost::Message;
use zstd::stream::raw::{CParameter, DParameter, Decoder, InBuffer, Operation, OutBuffer};
use zstd::stream::write::Encoder;

use super::chunk::{Chunk, Header, Sample};
use super::flatten::Flattener;
use super::limits::{Budget, Excess, LARGEST_CHUNK};
use super::model::Profile;
use super::{encoding, read_ahead, wire};

const MAGIC: &[u8; 8] = b"PMCPROF\n";
const VERSION: u32 = 1;
const LARGEST_WINDOW_LOG: u32 = 23;
const COMPRESSION_LEVEL: i32 = 6;
/// The level's own table takes two milliseconds to clear, and finds little more.
const HASH_LOG: u32 = 16;

pub struct Writer<W> {
    output: W,
    /// All chunks share one stream, so that new names compress against earlier ones.
    encoder: Encoder<'static, Vec<u8>>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&[MAGIC.as_slice(), &VERSION.to_le_bytes()].concat())?;
        let mut encoder = Encoder::new(Vec::new(), COMPRESSION_LEVEL)?;
        encoder.set_parameter(CParameter::HashLog(HASH_LOG))?;
        Ok(Self { output, encoder })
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
    mut input: impl Read + Send,
    mut flattener: Option<Flattener>,
    mut select: impl FnMut(Sample, &Profile) -> Option<Sample>,
) -> Result<(Profile, Completeness), ReadError> {
    let start = read_up_to(&mut input, MAGIC.len() + 4)?;
    check_start(&start)?;
    let (mut offset, mut decoder) = (start.len() as u64, decoder()?);
    let (mut profile, mut budget) = (Profile::default(), Budget::default());
    let mut has_ended = false;
    let pieces = std::iter::from_fn(|| {
        let piece = (!has_ended).then(|| read_piece(&mut input, &mut decoder).transpose()).flatten();
        has_ended = !matches!(piece, Some(Ok(Piece::Intact { .. })));
        piece
    });
    // Gives whether the piece was sound.
    let mut add = |piece: io::Result<Piece>| -> Result<bool, ReadError> {
        let Piece::Intact { chunk, stored, unpacked } = piece? else { return Ok(false) };
        budget.spend(offset + stored, unpacked, &chunk, profile.tallies.len())?;
        let chunk = match &mut flattener {
            Some(flattener) => flattener.apply(*chunk),
            None => Some(*chunk),
        };
        let is_added = chunk.is_some_and(|chunk| profile.add(chunk, &mut select).is_ok());
        offset += if is_added { stored } else { 0 };
        Ok(is_added)
    };
    let take = |piece| match add(piece) {
        Ok(true) => ControlFlow::Continue(()),
        failed => ControlFlow::Break(failed),
    };
    let bytes_of = |piece: &io::Result<Piece>| match piece {
        Ok(Piece::Intact { unpacked, .. }) => size_of::<Chunk>() + unpacked,
        _ => 0,
    };
    let completeness = match read_ahead::for_each(pieces, bytes_of, take) {
        ControlFlow::Break(failed) => failed.map(|_| Completeness::DamagedAt(offset))?,
        ControlFlow::Continue(()) if profile.end.is_some() => Completeness::Whole,
        ControlFlow::Continue(()) => Completeness::Unfinished,
    };
    if profile.header.events.is_empty() {
        return Err(ReadError::Damaged);
    }
    profile.finish();
    Ok((profile, completeness))
}

enum Piece {
    /// With its size in the file, and that of its message.
    Intact {
        chunk: Box<Chunk>,
        stored: u64,
        unpacked: usize,
    },
    Damaged,
}

/// `None` at the end of the file.
fn read_piece(input: &mut impl Read, decoder: &mut Decoder<'_>) -> io::Result<Option<Piece>> {
    let framing = read_up_to(input, 8)?;
    let (&[length, checksum], _) = framing.as_chunks() else {
        return Ok((!framing.is_empty()).then_some(Piece::Damaged));
    };
    let length = u32::from_le_bytes(length) as usize;
    let packed = read_up_to(input, length.min(LARGEST_CHUNK))?;
    let is_intact = length != 0 && packed.len() == length && crc32fast::hash(&packed) == u32::from_le_bytes(checksum);
    let stored = (framing.len() + length) as u64;
    let intact = |(chunk, unpacked)| Piece::Intact { chunk: Box::new(chunk), stored, unpacked };
    Ok(Some(is_intact.then(|| unpack(decoder, &packed)).flatten().map_or(Piece::Damaged, intact)))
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
    let mut bytes = Vec::with_capacity(length);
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
