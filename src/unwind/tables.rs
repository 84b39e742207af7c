//! Finds the call-frame information for an address in `.eh_frame` or `.debug_frame`.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, NativeEndian, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};

use super::cfi::{Cfa, CfiRule, Saved};
use super::{Abi, Rule, arch};
use crate::address::LinkAddress;

type Slice<'a> = EndianSlice<'a, NativeEndian>;

pub struct Section {
    pub address: LinkAddress,
    pub bytes: Vec<u8>,
}

enum Kind {
    EhFrame { header: Option<Section> },
    DebugFrame,
}

pub struct Tables {
    abi: &'static Abi,
    kind: Kind,
    entries: Section,
    /// Each function's start and the offset of its entry, for tables without a search header.
    index: OnceCell<Vec<(u64, usize)>>,
}

/// The function that the tables list for an address, and the rule at that address.
pub struct Entry {
    pub function: Range<LinkAddress>,
    pub rule: Rule,
    /// The entry only says that the function exists, as assembly with a bare `.cfi_startproc` does.
    pub is_bare: bool,
}

impl Tables {
    /// With a header, `entries` may be any part of the file that contains `.eh_frame`.
    pub fn from_eh_frame(abi: &'static Abi, entries: Section, header: Option<Section>) -> Self {
        Self { abi, kind: Kind::EhFrame { header }, entries, index: OnceCell::new() }
    }

    pub fn from_debug_frame(abi: &'static Abi, entries: Section) -> Self {
        Self { abi, kind: Kind::DebugFrame, entries, index: OnceCell::new() }
    }

    /// The entry of the last function that starts at or before `address`. It may end before it.
    pub fn nearest(&self, address: LinkAddress) -> Option<Entry> {
        let bases = BaseAddresses::default().set_eh_frame(self.entries.address.0);
        match &self.kind {
            Kind::EhFrame { header } => {
                let mut section = EhFrame::new(&self.entries.bytes, NativeEndian);
                section.set_address_size(self.abi.word_bytes);
                section.set_vendor(arch::VENDOR);
                let offset = header.as_ref().and_then(|header| self.search_header(header, address));
                self.entry(&section, &bases, offset, address)
            }
            Kind::DebugFrame => {
                let mut section = DebugFrame::new(&self.entries.bytes, NativeEndian);
                section.set_address_size(self.abi.word_bytes);
                section.set_vendor(arch::VENDOR);
                self.entry(&section, &bases, None, address)
            }
        }
    }

    fn search_header(&self, header: &Section, address: LinkAddress) -> Option<usize> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.address.0);
        let parsed = EhFrameHdr::new(&header.bytes, NativeEndian).parse(&bases, self.abi.word_bytes).ok()?;
        let entry = parsed.table()?.lookup(address.0, &bases).ok()?.direct().ok()?;
        usize::try_from(entry.checked_sub(self.entries.address.0)?).ok()
    }

    fn entry<'a, S: UnwindSection<Slice<'a>>>(
        &self,
        section: &S,
        bases: &BaseAddresses,
        offset: Option<usize>,
        address: LinkAddress,
    ) -> Option<Entry> {
        let offset = offset.or_else(|| {
            let index = self.index.get_or_init(|| build_index(section, bases));
            Some(index[..index.partition_point(|&(start, _)| start <= address.0)].last()?.1)
        })?;
        let entry = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
        (entry.initial_address() <= address.0).then(|| Entry {
            function: LinkAddress(entry.initial_address())..LinkAddress(entry.end_address()),
            rule: rule(section, bases, &entry, address).unwrap_or(Rule::Unlisted),
            is_bare: is_bare(section, bases, &entry),
        })
    }
}

fn build_index<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // Linkers leave the entries of discarded functions at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
            && entry.initial_address() != 0
            && entry.len() != 0
        {
            index.push((entry.initial_address(), entry.offset()));
        }
    }
    index.sort_unstable();
    index
}

fn is_bare<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry: &FrameDescriptionEntry<Slice<'a>>,
) -> bool {
    matches!(entry.instructions(section, bases).next(), Ok(None | Some(CallFrameInstruction::Nop)))
}

fn rule<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry: &FrameDescriptionEntry<Slice<'a>>,
    address: LinkAddress,
) -> Option<Rule> {
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(section, bases, &mut context, address.0).ok()?;
    let code = |expression: UnwindExpression<usize>| Some(Box::from(expression.get(section).ok()?.0.slice()));
    let saved = |number, rule| match rule {
        RegisterRule::SameValue => Some(Saved::InRegister(number)),
        RegisterRule::Register(other) => Some(Saved::InRegister(other.0)),
        RegisterRule::Offset(offset) => Some(Saved::AtOffset(offset)),
        RegisterRule::ValOffset(offset) => Some(Saved::IsOffset(offset)),
        RegisterRule::Expression(expression) => code(expression).map(Saved::AtExpression),
        RegisterRule::ValExpression(expression) => code(expression).map(Saved::IsExpression),
        _ => Some(Saved::Lost),
    };
    let column = entry.cie().return_address_register();
    let return_address = match row.register(column).unwrap_or(RegisterRule::SameValue) {
        RegisterRule::Undefined => return Some(Rule::Outermost),
        rule => saved(column.0, rule)?,
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => Cfa::Register(register.0, *offset),
        CfaRule::Expression(expression) => Cfa::Expression(code(*expression)?),
    };
    let registers = row
        .registers()
        .filter(|(number, _)| usize::from(number.0) < arch::REGISTER_COUNT)
        .map(|(number, rule)| Some((number.0, saved(number.0, rule.clone())?)))
        .collect::<Option<_>>()?;
    let is_signal_frame = entry.is_signal_trampoline();
    Some(Rule::Cfi(Box::new(CfiRule { cfa, return_address, registers, is_signal_frame, uses_red_zone: false })))
}
