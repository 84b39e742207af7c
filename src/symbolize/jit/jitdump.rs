//! `jit-PID.dump`, where a JIT logs its code with times, lines and unwind data. It maps the file to announce it.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{JitFunction, JitLine, JitProcess, JitSource};
use crate::address::RuntimeAddress;
use crate::profile::text;

const MAGIC: u32 = 0x4a69_5444;
const FILE_HEADER_BYTES: usize = 40;
const RECORD_HEADER_BYTES: usize = 16;
/// Also the largest record.
const MOST_BYTES_PER_READ: u64 = 64 << 20;
/// In the header's flags: the times are the CPU's cycle counts.
const HAS_CYCLE_TIMES: u64 = 1;
/// V8 pads the header with this.
const V8_MARK: u32 = 0xdead_beef;
/// V8 and LLVM add this to the address of each line, for the ELF header that `perf inject` puts before the code.
const ELF_HEADER_BYTES: u64 = 0x40;

const LOAD: u32 = 0;
const MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
const UNWINDING_INFO: u32 = 4;

#[derive(Default)]
struct JitDump {
    file: Option<File>,
    /// 0 until the header has been read.
    offset: u64,
    has_cycle_times: bool,
    is_from_v8: bool,
    /// These come before the code that they describe.
    lines: FxHashMap<u64, Vec<(u64, Arc<str>, u32)>>,
    unwind_data: Vec<u8>,
    by_start: FxHashMap<u64, Arc<JitFunction>>,
}

pub fn open() -> Box<dyn JitSource> {
    Box::<JitDump>::default()
}

pub fn is_named_so(path: &Path) -> bool {
    path.file_name().is_some_and(|name| text(name.as_encoded_bytes()).starts_with("jit-"))
        && path.extension().is_some_and(|extension| extension == "dump" || extension == "dump (deleted)")
}

impl JitSource for JitDump {
    fn read_new(&mut self, process: &mut JitProcess) -> Result<Vec<Arc<JitFunction>>, String> {
        if let Some(announced) = process.announced_dump.take() {
            let file = announced.map_err(|error| format!("a jitdump file was not used: {error}"))?;
            *self = Self { file: Some(file), ..Self::default() };
        }
        let added = self.read_added_bytes().unwrap_or_default();
        let (mut rest, mut functions) = (Fields(&added), Vec::new());
        let outcome = self.take_records(&mut rest, &mut functions);
        self.offset += (added.len() - rest.0.len()) as u64;
        match outcome {
            // The functions before the damage count, and the next read finds it again.
            Err(problem) if functions.is_empty() => {
                self.file = None;
                Err(format!("a jitdump file was used only in part: {problem}"))
            }
            _ => Ok(functions),
        }
    }
}

impl JitDump {
    fn read_added_bytes(&self) -> Option<Vec<u8>> {
        let file = self.file.as_ref()?;
        let mut added =
            vec![0; file.metadata().ok()?.len().checked_sub(self.offset)?.min(MOST_BYTES_PER_READ) as usize];
        file.read_exact_at(&mut added, self.offset).ok()?;
        Some(added)
    }

    /// Leaves an unfinished record in `rest`.
    fn take_records(
        &mut self,
        rest: &mut Fields<'_>,
        functions: &mut Vec<Arc<JitFunction>>,
    ) -> Result<(), &'static str> {
        if self.offset == 0 && !self.take_header(rest)? {
            return Ok(());
        }
        loop {
            let mut header = Fields(rest.0);
            let Some(((kind, size), time)) = header.u32().zip(header.u32()).zip(header.u64()) else { return Ok(()) };
            // A file that was made larger in advance is still zero from here on.
            if (kind, size, time) == (0, 0, 0) {
                return Ok(());
            }
            if !(RECORD_HEADER_BYTES as u64..=MOST_BYTES_PER_READ).contains(&size.into()) {
                return Err("a record has an impossible size");
            }
            let Some(record) = rest.bytes(size.into()) else { return Ok(()) };
            let (body, time) = (Fields(&record[RECORD_HEADER_BYTES..]), (!self.has_cycle_times).then_some(time));
            match kind {
                LOAD => functions.extend(self.load(body, time)),
                MOVE => functions.extend(self.relocate(body, time)),
                DEBUG_INFO => drop(self.take_lines(body)),
                UNWINDING_INFO => self.unwind_data = unwind_data(body).unwrap_or_default().to_vec(),
                _ => {}
            }
        }
    }

    /// Returns false if it hasn't all been written yet.
    fn take_header(&mut self, rest: &mut Fields<'_>) -> Result<bool, &'static str> {
        let Some(header) = rest.0.first_chunk::<FILE_HEADER_BYTES>() else { return Ok(false) };
        let words: Vec<_> = header.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)).collect();
        if words[0] != MAGIC || (words[2] as usize) < FILE_HEADER_BYTES {
            return Err("it doesn't begin as one");
        }
        self.is_from_v8 = words[4] == V8_MARK;
        self.has_cycle_times = Fields(&header[32..]).u64().is_some_and(|flags| flags & HAS_CYCLE_TIMES != 0);
        Ok(rest.bytes(words[2].into()).is_some())
    }

    fn load(&mut self, mut body: Fields<'_>, time: Option<u64>) -> Option<Arc<JitFunction>> {
        let (_task_and_mapping, start, size, _index) = (body.bytes(16)?, body.u64()?, body.u64()?, body.u64()?);
        let (name, mut lines) = (text(body.string()?).trim().into(), self.lines.remove(&start).unwrap_or_default());
        let is_shifted =
            self.is_from_v8 || lines.first().is_some_and(|line| line.0.wrapping_sub(start) == ELF_HEADER_BYTES);
        let first = start.wrapping_add(if is_shifted { ELF_HEADER_BYTES } else { 0 });
        lines.sort_by_key(|(address, ..)| *address);
        let line =
            |(address, file, line): (u64, _, _)| Some(JitLine { offset: address.checked_sub(first)?, file, line });
        let eh_frame = std::mem::take(&mut self.unwind_data).into();
        self.remember(JitFunction {
            range: range(start, size)?,
            name,
            time,
            lines: lines.into_iter().filter_map(line).collect(),
            eh_frame,
            opening: body.bytes(size.min(JitFunction::OPENING_BYTES)).unwrap_or_default().into(),
        })
    }

    fn relocate(&mut self, mut body: Fields<'_>, time: Option<u64>) -> Option<Arc<JitFunction>> {
        let (_task_and_mapping, from, to, size) = (body.bytes(16)?, body.u64()?, body.u64()?, body.u64()?);
        let old = Arc::unwrap_or_clone(self.by_start.remove(&from)?);
        self.remember(JitFunction { range: range(to, size)?, time, ..old })
    }

    fn remember(&mut self, function: JitFunction) -> Option<Arc<JitFunction>> {
        let function = Some(Arc::new(function)).filter(|function| !function.name.is_empty())?;
        self.by_start.insert(function.range.start.0, function.clone());
        Some(function)
    }

    fn take_lines(&mut self, mut body: Fields<'_>) -> Option<()> {
        let (start, count) = (body.u64()?, body.u64()?);
        let (mut lines, mut file) = (Vec::new(), Arc::<str>::default());
        for _ in 0..count {
            let (address, line, _column, path) = (body.u64()?, body.u32()?, body.u32()?, body.string()?);
            // This one byte means the same file as before.
            if path != [0xff] && path != file.as_bytes() {
                file = text(path).into();
            }
            lines.push((address, file.clone(), line));
        }
        self.lines.insert(start, lines);
        Some(())
    }
}

fn range(start: u64, size: u64) -> Option<Range<RuntimeAddress>> {
    Some(RuntimeAddress(start)..RuntimeAddress(start.checked_add(size)?)).filter(|_| size != 0)
}

/// The `.eh_frame`, without the search header that some JITs put before it and others after.
fn unwind_data<'a>(mut body: Fields<'a>) -> Option<&'a [u8]> {
    let (size, header_size, _mapped_size) = (body.u64()?, body.u64()?, body.u64()?);
    let mut data = Fields(body.bytes(size)?);
    // A header starts with its version, and an `.eh_frame` with a length that four divides.
    if data.0.first() == Some(&1) {
        data.bytes(header_size)?;
    }
    data.bytes(size.checked_sub(header_size)?)
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    fn u32(&mut self) -> Option<u32> {
        self.bytes(4)?.try_into().ok().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.bytes(8)?.try_into().ok().map(u64::from_ne_bytes)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.0.iter().position(|&byte| byte == 0)?;
        Some(&self.bytes(length as u64 + 1)?[..length])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_record_panics_or_claims_more_than_its_bytes(kind in 0..5_u32, words in prop::collection::vec(prop_oneof![0..70_u64, any::<u64>()], 0..20)) {
            let body: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
            let size = (RECORD_HEADER_BYTES + body.len()) as u32;
            let record = [&kind.to_ne_bytes()[..], &size.to_ne_bytes(), &[1; 8], &body].concat();
            let (mut dump, mut rest, mut functions) = (JitDump { offset: 1, ..JitDump::default() }, Fields(&record), Vec::new());
            prop_assert_eq!(dump.take_records(&mut rest, &mut functions), Ok(()));
            prop_assert!(rest.0.is_empty() && functions.len() <= 1 && dump.unwind_data.len() <= body.len());
        }
    }
}
