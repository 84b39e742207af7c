//! gprof's gmon.out: a histogram of addresses, and the calls between them. Both are of one program, which it doesn't name.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};

use super::{Format, Input, Options, finished, header_of_sums};
use crate::address::LinkAddress;
use crate::profile::{
    self, Builder, Chunk, CutReason, EventId, EventInfo, EventKind, Header, Note, NoteKind, Sample, Thread, waits,
};
use crate::record::Addresses;
use crate::symbolize::{Binary, Locator};

pub const FORMAT: Format =
    Format { fits: |start| start.starts_with(b"gmon\x01\0\0\0") || start.starts_with(b"gmon\0\0\0\x01"), read };

const LARGEST_FILE: u64 = 1 << 30;
const DAMAGED: &str =
    "this gmon.out is truncated or damaged, or of a program with another word size; run the program again";

#[derive(Default)]
struct Content {
    /// Counts a second. `None` if they are of no clock.
    rate: Option<u64>,
    /// The start and the end of each.
    histograms: Vec<(u64, u64)>,
    /// An address in each bin that isn't empty, and its count.
    bins: Vec<(u64, u64)>,
    /// The return address, an address in the callee, and the number of calls.
    arcs: Vec<[u64; 3]>,
}

fn parse(bytes: &[u8], word: usize) -> Option<Content> {
    const HISTOGRAM: u64 = 0;
    const ARC: u64 = 1;
    const BASIC_BLOCKS: u64 = 2;
    let (is_big_endian, mut rest, mut content) = (*bytes.get(4)? == 0, bytes.get(20..)?, Content::default());
    let number = |rest: &mut &[u8], size: usize| {
        let (digits, add) = (rest.split_off(..size)?.iter(), |value: u64, &byte: &u8| value << 8 | u64::from(byte));
        Some(if is_big_endian { digits.fold(0, add) } else { digits.rev().fold(0, add) })
    };
    while let Some(tag) = number(&mut rest, 1) {
        match tag {
            HISTOGRAM => {
                let [low, high, bins, rate] = [word, word, 4, 4].map(|size| number(&mut rest, size));
                let (low, span, bins) = (low?, high?.checked_sub(low?)?, bins?);
                content.rate = rate.filter(|&rate| rate > 0 && rest.starts_with(b"seconds"));
                content.histograms.push((low, low + span));
                rest.split_off(..16)?;
                for bin in 0..bins {
                    // A bin may begin just before its function does.
                    let middle = low + (u128::from(span) * u128::from(2 * bin + 1) / u128::from(2 * bins)) as u64;
                    content.bins.extend(Some((middle, number(&mut rest, 2)?)).filter(|&(_, count)| count > 0));
                }
            }
            ARC => content.arcs.push([number(&mut rest, word)?, number(&mut rest, word)?, number(&mut rest, 4)?]),
            BASIC_BLOCKS => {
                let blocks = number(&mut rest, 4)? as usize;
                rest.split_off(..blocks * 2 * word)?;
            }
            _ => return None,
        }
    }
    Some(content)
}

/// The file has no build id, so this goes by where the code is.
fn fits_program(content: &Content, binary: &Binary) -> bool {
    let is_code = |address: u64| binary.file.code_segments().any(|segment| segment.addresses().contains(&address));
    let is_stripped = !binary.dwarf_file().has_section(".symtab");
    let is_in_function = |address| binary.symbols().containing(LinkAddress(address)).is_some();
    // The C library's histogram reaches from the program's start to the end of its code. Those of our export are short.
    let is_instrumented = || {
        binary.imports().iter().any(|name| name.starts_with("_mcleanup"))
            || binary.symbols().has("_mcleanup")
            || is_stripped && binary.file.is_static()
    };
    let code_end = binary.file.find_section(".fini").map(|last| last.addresses.end);
    let is_end = |&(start, end): &(u64, u64)| match code_end
        .filter(|_| start <= binary.file.segments().iter().map(|segment| segment.address).min().unwrap_or(0))
    {
        Some(code_end) => {
            let mut ends = binary.file.code_segments().map(|segment| segment.addresses().end).chain([code_end]);
            is_instrumented() && ends.any(|own| (own..own.saturating_add(16)).contains(&end))
        }
        None => is_code(end.saturating_sub(4)),
    };
    content.histograms.iter().all(is_end)
        && content.bins.iter().all(|&(address, _)| is_code(address))
        && content.arcs.iter().all(|&[_, callee, _]| is_code(callee) && (is_stripped || is_in_function(callee)))
}

fn read(input: Input, options: &Options) -> Result<Vec<Chunk>> {
    let exe = options
        .exe
        .as_ref()
        .context("this is a gmon.out file, which doesn't name its program; use `pmcprof import FILE --exe PROG`")?;
    let path = std::path::absolute(exe)?;
    let binary = Locator::new(options.search.clone()).open(&path);
    let binary = binary.map_err(|error| {
        anyhow!("cannot read --exe {}: {error}; name the program that was built with -pg", exe.display())
    })?;
    if input.bytes > LARGEST_FILE {
        bail!("this gmon.out is over 1 GiB, which no program's is; run the program again");
    }
    let mut bytes = Vec::new();
    (&input.file).read_to_end(&mut bytes)?;
    let content = parse(&bytes, binary.file.word_bytes()).context(DAMAGED)?;
    input.check_size(content.bins.len() + content.arcs.len())?;
    if !fits_program(&content, &binary) {
        bail!("its addresses don't fit the code of {}; name the build that wrote it with --exe", exe.display());
    }

    let sampled = match content.rate {
        Some(frequency) => {
            EventInfo { name: "cpu-clock".into(), kind: EventKind::CpuTime, frequency, ..EventInfo::default() }
        }
        None => EventInfo { name: "samples".into(), period: 1, ..EventInfo::default() },
    };
    let calls = EventInfo {
        name: "calls".into(),
        kind: EventKind::Calls,
        period: 1,
        is_patched: true,
        is_of_all_functions: true,
        ..EventInfo::default()
    };
    let (unit, name) = (sampled.clock_period(), profile::text(exe.as_os_str().as_encoded_bytes()).into_owned());
    let mut builder = Builder::new(Header {
        command: vec![name.clone()],
        ..header_of_sums("gmon.out", vec![EventInfo { excludes_kernel: true, ..sampled }, calls], true)
    });
    let process: String = profile::last_parts(&name, 1).into();
    let thread = builder.add_thread(Thread { name: process.clone(), process, ..Thread::default() });
    let (labels, mut addresses, mut weights) =
        (builder.label_set(&[(waits::TIMED, "")]), Addresses::start()?, [0_u64; 2]);
    for &(address, count) in &content.bins {
        let location = addresses.location(&binary, LinkAddress(address), &mut builder);
        builder.explain_cut(location, CutReason::NotRecorded);
        let (stack, weight) = (builder.stack(false, [location]), count * unit);
        weights[0] = weights[0].saturating_add(weight);
        builder.add_sample(Sample { thread, stack, labels, weight, ..Sample::default() });
    }
    for &[caller, callee, weight] in content.arcs.iter().filter(|&&[.., calls]| calls > 0) {
        let ends = [function_start(&binary, caller), function_start(&binary, callee)];
        let locations: Vec<_> =
            ends.into_iter().flatten().map(|address| addresses.location(&binary, address, &mut builder)).collect();
        let stack = builder.stack(false, locations);
        weights[1] += weight;
        builder.add_sample(Sample { event: EventId(1), thread, stack, weight, ..Sample::default() });
    }
    addresses.finish(&mut builder);
    let lacking =
        "gmon.out has no stacks, so a total is the function's self cost, and it has no time in libraries or the kernel";
    builder.note(Note::new(NoteKind::Coverage, lacking));
    if std::fs::metadata(exe)?.modified()? > input.file.metadata()?.modified()? {
        builder.note(Note::new(
            NoteKind::Symbols,
            format!("{name} is newer than the gmon.out, so names are wrong if it was rebuilt; run it again"),
        ));
    }
    Ok(finished(builder, &weights, 0))
}

/// The C library rounds a caller's address down, so only its function is known. `None` outside the program.
fn function_start(binary: &Arc<Binary>, address: u64) -> Option<LinkAddress> {
    let address = LinkAddress(address);
    binary
        .file
        .file_offset(address)
        .map(|_| binary.symbols().containing(address).map_or(address, |symbol| symbol.addresses.start))
}
