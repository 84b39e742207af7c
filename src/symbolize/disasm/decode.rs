//! Disassembles the machine code of any supported CPU, whichever CPU pmcprof runs on.

use std::io;
use std::ops::Range;

use capstone::{Arch, Capstone, Endian, Mode, NO_EXTRA_MODE, Syntax};
use object::elf;

use crate::address::LinkAddress;
use crate::symbolize::elf::{ElfFile, corrupt};

/// No real function is longer. This limits the work for a symbol with a corrupt size.
const MOST_BYTES: u64 = 4 << 20;

pub struct Instruction {
    pub addresses: Range<LinkAddress>,
    pub text: String,
    pub flow: Flow,
}

/// Where execution goes after an instruction. A target is `None` if it is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call(Option<LinkAddress>),
    Jump(Option<LinkAddress>),
    /// A jump that is taken only sometimes.
    Branch(Option<LinkAddress>),
    Return,
    /// The bytes are no instruction that the decoder knows.
    Unknown,
}

impl Flow {
    pub fn target(self) -> Option<LinkAddress> {
        match self {
            Self::Call(target) | Self::Jump(target) | Self::Branch(target) => target,
            _ => None,
        }
    }
}

pub fn disassemble(file: &ElfFile, Range { start, end }: Range<LinkAddress>) -> io::Result<Vec<Instruction>> {
    let (arch, mode, shortest) = match file.machine {
        elf::EM_X86_64 => (Arch::X86, Mode::Mode64, 1),
        elf::EM_386 => (Arch::X86, Mode::Mode32, 1),
        elf::EM_AARCH64 => (Arch::ARM64, Mode::Arm, 4),
        elf::EM_PPC64 => (Arch::PPC, Mode::Mode64, 4),
        _ => return Err(corrupt("its CPU is not supported")),
    };
    let endian = if file.is_big_endian() { Endian::Big } else { Endian::Little };
    let mut decoder = Capstone::new_raw(arch, mode, NO_EXTRA_MODE, Some(endian)).map_err(corrupt)?;
    if arch == Arch::X86 {
        decoder.set_syntax(Syntax::Att).map_err(corrupt)?;
    }
    let code =
        file.bytes_at(start, end.0.saturating_sub(start.0).min(MOST_BYTES)).ok_or(corrupt("it has no code there"))?;
    let (mut instructions, mut done) = (Vec::new(), 0);
    while done < code.len() {
        let address = start.0.wrapping_add(done as u64);
        let decoded = decoder.disasm_count(&code[done..], address, 1).ok();
        let (length, text, flow) = match decoded.as_ref().and_then(|decoded| decoded.first()) {
            Some(found) => {
                let (mnemonic, operands) = (found.mnemonic().unwrap_or_default(), found.op_str().unwrap_or_default());
                (found.len(), format!("{mnemonic:7} {operands}").trim_end().into(), flow(arch, mnemonic, operands))
            }
            None => (shortest, "(unknown)".into(), Flow::Unknown),
        };
        done += length;
        instructions.push(Instruction {
            addresses: LinkAddress(address)..LinkAddress(start.0.wrapping_add(done as u64)),
            text,
            flow,
        });
    }
    Ok(instructions)
}

fn flow(arch: Arch, mnemonic: &str, operands: &str) -> Flow {
    let last = operands.rsplit(", ").next().unwrap_or_default().trim_start_matches('#');
    let target = last.strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok()).map(LinkAddress);
    let name = mnemonic.rsplit(' ').next().unwrap_or_default();
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    match arch {
        Arch::X86 | Arch::ARM64 if starts(&["ret"]) => Flow::Return,
        Arch::X86 if starts(&["call"]) => Flow::Call(target),
        Arch::X86 if starts(&["jmp"]) => Flow::Jump(target),
        Arch::X86 if starts(&["j", "loop"]) => Flow::Branch(target),
        Arch::ARM64 if starts(&["bl"]) => Flow::Call(target),
        Arch::ARM64 if name == "b" || name == "br" || starts(&["bra"]) => Flow::Jump(target),
        Arch::ARM64 if starts(&["b.", "cbz", "cbnz", "tbz", "tbnz"]) => Flow::Branch(target),
        Arch::PPC if name == "blr" => Flow::Return,
        Arch::PPC if name == "bl" || name == "bctrl" => Flow::Call(target),
        Arch::PPC if name == "b" || name == "bctr" => Flow::Jump(target),
        Arch::PPC if starts(&["b"]) => Flow::Branch(target),
        _ => Flow::Next,
    }
}
