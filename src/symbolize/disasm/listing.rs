//! A function's instructions with their source lines, wherever it is inlined too.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::decode::disassemble;
use crate::address::LinkAddress;
use crate::symbolize::frame::SourceLine;
use crate::symbolize::locate::Binary;
use crate::symbolize::names::{Depth, Namer, Storage};
use crate::symbolize::panics::catch_panic;

/// How much is shown after the last sampled address of a function without a symbol.
const BYTES_PAST_LAST_SAMPLE: u64 = 48;

pub struct ListingLine {
    pub addresses: Range<LinkAddress>,
    pub text: String,
    pub source: Option<SourceLine>,
}

/// The range of a function without a symbol: from the START in its name, `module+0xSTART`, past its last sample.
fn range_without_symbol(name: &str, address: LinkAddress, sampled: &BTreeSet<LinkAddress>) -> Range<LinkAddress> {
    let start = name.rsplit_once("+0x").and_then(|(_, hex)| u64::from_str_radix(hex, 16).ok()).map(LinkAddress);
    let last = sampled.last().unwrap_or(&address);
    start.filter(|&start| start <= address).unwrap_or(address)
        ..LinkAddress(last.0.saturating_add(BYTES_PAST_LAST_SAMPLE))
}

/// One function to list.
pub struct ListingRequest<'a> {
    /// Its name, and those of the bodies that are written in it.
    pub names: Vec<&'a str>,
    pub sampled: BTreeSet<LinkAddress>,
}

/// For each request, the code of its functions in the symbols that hold its sampled addresses.
pub fn listings(binary: &Arc<Binary>, requests: &[ListingRequest<'_>]) -> io::Result<Vec<Vec<ListingLine>>> {
    let list_all = || {
        let storage = Storage::default();
        let mut namer = Namer::new(binary.clone(), Depth::DebugInfo, &storage);
        requests.iter().map(|request| list(binary, &mut namer, request)).collect()
    };
    catch_panic(list_all).map_err(|error| io::Error::other(format!("{}: {error}", binary.path.display())))?
}

fn list(binary: &Binary, namer: &mut Namer<'_>, request: &ListingRequest<'_>) -> io::Result<Vec<ListingLine>> {
    let ListingRequest { names, sampled } = request;
    let mut lines: Vec<ListingLine> = Vec::new();
    let mut done = LinkAddress(0);
    for &address in sampled {
        if address < done {
            continue;
        }
        let symbol = binary
            .symbols()
            .containing(address)
            .filter(|symbol| symbol.is_sized)
            .map(|symbol| symbol.addresses.clone());
        let range = symbol.clone().unwrap_or_else(|| range_without_symbol(names[0], address, sampled));
        done = range.end;
        for instruction in disassemble(&binary.file, range.clone())? {
            let frames = namer.frames(instruction.addresses.start, None);
            let own = frames.iter().find(|frame| names.contains(&&*frame.function.name));
            if own.is_none() && symbol.is_some() && sampled.range(instruction.addresses.clone()).next().is_none() {
                continue;
            }
            let target = instruction
                .flow
                .target()
                .filter(|target| !range.contains(target))
                .and_then(|target| binary.describe(target));
            lines.push(ListingLine {
                addresses: instruction.addresses,
                text: instruction.text + &target.map(|target| format!(" <{target}>")).unwrap_or_default(),
                source: own.and_then(|frame| frame.executing.clone()).filter(|source| source.line != 0),
            });
        }
    }
    Ok(lines)
}
