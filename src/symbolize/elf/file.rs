//! An ELF file's headers, and its sections on demand.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use object::read::elf::{CompressionHeader, FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{CompressedData, CompressionFormat, Endianness, elf, pod};

use super::content::{Content, LARGEST_SECTION, corrupt, open_regular};
use super::segments::Segment;
use crate::address::LinkAddress;

pub(super) type Elf32 = elf::FileHeader32<Endianness>;
pub(super) type Elf64 = elf::FileHeader64<Endianness>;

const LARGEST_TABLE_OF_HEADERS: u64 = 64 << 20;
const MOST_SEGMENTS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Section {
    pub name: String,
    pub kind: elf::SectionType,
    pub addresses: Range<u64>,
    pub link: usize,
    pub is_code: bool,
    pub entry_size: u64,
    pub(super) offset: u64,
    pub(super) size: u64,
    pub(super) is_compressed: bool,
}

pub struct SectionData {
    pub address: LinkAddress,
    pub bytes: Vec<u8>,
}

pub struct ElfFile {
    pub content: Content,
    pub is_64_bit: bool,
    pub machine: elf::Machine,
    /// Where its code starts.
    pub entry: LinkAddress,
    /// The same as a function pointer, which is what the header and the auxiliary vector hold.
    pub entry_pointer: LinkAddress,
    pub(super) has_descriptors: bool,
    pub build_id: Vec<u8>,
    /// Why the sections can't be read. The segments may still be of use.
    pub damage: Option<io::Error>,
    pub endian: Endianness,
    pub(super) sections: Vec<Section>,
    /// The file's own sections were missing or wrong, and these were worked out from its segments.
    pub has_derived_sections: bool,
    pub(super) has_fixed_address: bool,
    /// Where a copy from memory was loaded, from its link addresses. 0 for a file.
    pub(super) load_bias: u64,
    pub(super) dynamic_segment: Option<Segment>,
    pub(super) loaded: Vec<Segment>,
    pub(super) eh_frame_header: Option<Segment>,
    pub(super) interpreter: Option<Segment>,
}

impl ElfFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::from_file(open_regular(path)?)
    }

    pub fn from_file(file: File) -> io::Result<Self> {
        Self::inside(file, 0)
    }

    /// The ELF file that begins at `start` in an archive.
    pub fn inside(archive: File, start: u64) -> io::Result<Self> {
        Self::parse(Content::of(archive, start)?)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> io::Result<Self> {
        Self::parse(Content::Memory(bytes))
    }

    pub(super) fn parse(content: Content) -> io::Result<Self> {
        let mut file = Self {
            content,
            is_64_bit: false,
            machine: elf::EM_NONE,
            interpreter: None,
            entry: LinkAddress(0),
            entry_pointer: LinkAddress(0),
            has_descriptors: false,
            build_id: Vec::new(),
            damage: None,
            endian: Endianness::default(),
            sections: Vec::new(),
            has_derived_sections: false,
            has_fixed_address: false,
            load_bias: 0,
            dynamic_segment: None,
            loaded: Vec::new(),
            eh_frame_header: None,
        };
        let start = file.content.read(0, size_of::<Elf64>() as u64)?;
        match Elf64::parse(&*start) {
            Ok(header) => file.parse_headers(header)?,
            Err(_) => file.parse_headers(Elf32::parse(&*start).map_err(|_| corrupt("not an ELF file"))?)?,
        }
        Ok(file)
    }

    fn parse_headers<Elf: FileHeader<Endian = Endianness>>(&mut self, header: &Elf) -> io::Result<()> {
        let endian = header.endian().map_err(corrupt)?;
        (self.endian, self.is_64_bit) = (endian, header.is_type_64());
        self.machine = header.e_machine(endian);
        self.has_fixed_address = header.e_type(endian) == elf::ET_EXEC;
        self.entry_pointer = LinkAddress(header.e_entry(endian).into());
        // The lowest two flags are the ABI's version, which old files leave at 0.
        self.has_descriptors =
            self.machine == elf::EM_PPC64 && endian == Endianness::Big && header.e_flags(endian).0 & 3 < 2;
        for program in self.table::<Elf::ProgramHeader>(header.e_phoff(endian).into(), header.e_phnum(endian).into())? {
            let (offset, size) = program.file_range(endian);
            let [is_code, is_writable] = [elf::PF_X, elf::PF_W].map(|flag| program.p_flags(endian).0 & flag.0 != 0);
            let segment = Segment { address: program.p_vaddr(endian).into(), offset, size, is_code, is_writable };
            match program.p_type(endian) {
                elf::PT_LOAD if self.loaded.len() == MOST_SEGMENTS || segment.address.checked_add(size).is_none() => {}
                elf::PT_LOAD => self.loaded.push(segment),
                elf::PT_GNU_EH_FRAME => self.eh_frame_header = Some(segment),
                elf::PT_DYNAMIC => self.dynamic_segment = Some(segment),
                elf::PT_INTERP => self.interpreter = Some(segment),
                elf::PT_NOTE => self.look_for_build_id::<Elf>(offset, size, program.p_align(endian)),
                _ => {}
            }
        }
        self.loaded.sort_by_key(|segment| !segment.is_code);
        self.entry = self.code_of(self.entry_pointer);
        self.damage = self.parse_sections(header).err();
        Ok(())
    }

    fn parse_sections<Elf: FileHeader<Endian = Endianness>>(&mut self, header: &Elf) -> io::Result<()> {
        let (endian, offset) = (self.endian, header.e_shoff(self.endian).into());
        if offset == 0 {
            return Ok(());
        }
        // Counts that don't fit in the file header are in the first section header.
        let first = self.table::<Elf::SectionHeader>(offset, 1)?[0];
        let count = Some(u64::from(header.e_shnum(endian))).filter(|&count| count != 0);
        let headers = self.table::<Elf::SectionHeader>(offset, count.unwrap_or(first.sh_size(endian).into()))?;
        let names_index = match header.e_shstrndx(endian) {
            elf::SHN_XINDEX => first.sh_link(endian) as usize,
            index => index.0 as usize,
        };
        let names = headers.get(names_index).and_then(|names| names.file_range(endian));
        let names =
            names.ok_or(corrupt("no section names")).and_then(|(offset, size)| self.content.read(offset, size))?;
        for header in headers {
            let (offset, size) = header.file_range(endian).unwrap_or_default();
            let (address, flags) = (header.sh_addr(endian).into(), header.sh_flags(endian));
            if header.sh_type(endian) == elf::SHT_NOTE {
                self.look_for_build_id::<Elf>(offset, size, header.sh_addralign(endian));
            }
            self.sections.push(Section {
                name: String::from_utf8_lossy(string_at(&names, header.sh_name(endian))).chars().take(64).collect(),
                kind: header.sh_type(endian),
                addresses: address..address.saturating_add(header.sh_size(endian).into()),
                link: header.sh_link(endian) as usize,
                is_code: flags.0 & elf::SHF_EXECINSTR.0 != 0,
                entry_size: header.sh_entsize(endian).into(),
                offset,
                size,
                is_compressed: flags.0 & elf::SHF_COMPRESSED.0 != 0,
            });
        }
        Ok(())
    }

    fn look_for_build_id<Elf: FileHeader<Endian = Endianness>>(&mut self, offset: u64, size: u64, align: Elf::Word) {
        if !self.build_id.is_empty() {
            return;
        }
        let bytes = self.content.read(offset, size.min(4096)).unwrap_or_default();
        let Ok(mut notes) = NoteIterator::<Elf>::new(self.endian, align, &bytes) else { return };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == elf::ELF_NOTE_GNU && note.n_type(self.endian) == elf::NT_GNU_BUILD_ID {
                self.build_id = note.desc().to_vec();
            }
        }
    }

    fn table<T: pod::Pod>(&self, offset: u64, count: u64) -> io::Result<Vec<T>> {
        let size = count.checked_mul(size_of::<T>() as u64).filter(|&size| size <= LARGEST_TABLE_OF_HEADERS);
        let bytes = self.content.read(offset, size.ok_or(corrupt("too many headers"))?)?;
        Ok(pod::slice_from_all_bytes(&bytes).map_err(|()| corrupt("bad headers"))?.to_vec())
    }

    /// The size and modification time, which identify a file that has no build id. Empty if it has one.
    pub fn stamp(&self) -> String {
        if self.build_id.is_empty() { self.content.stamp() } else { String::new() }
    }

    pub fn is_native(&self) -> bool {
        let is_ours = match std::env::consts::ARCH {
            "x86_64" => [elf::EM_X86_64, elf::EM_386].contains(&self.machine),
            "aarch64" => self.machine == elf::EM_AARCH64,
            _ => self.machine == elf::EM_PPC64,
        };
        is_ours && self.is_big_endian() == cfg!(target_endian = "big")
    }

    pub fn is_big_endian(&self) -> bool {
        self.endian == Endianness::Big
    }

    pub fn stub_table(&self) -> Option<&Range<u64>> {
        self.find_section(".plt").filter(|section| section.is_code).map(|section| &section.addresses)
    }

    /// Where the section that holds `address` starts, or failing that its segment.
    pub fn section_start(&self, LinkAddress(address): LinkAddress) -> LinkAddress {
        let sections = self.sections.iter().filter(|section| section.is_code).map(|section| section.addresses.start);
        let segments = self.loaded.iter().map(|segment| segment.address);
        LinkAddress(sections.chain(segments).filter(|&start| start <= address).max().unwrap_or(address))
    }

    pub fn find_section(&self, name: &str) -> Option<&Section> {
        let is_old_style_of = |section: &Section| section.name.strip_prefix(".z") == name.strip_prefix('.');
        self.sections.iter().find(|section| section.size != 0 && (section.name == name || is_old_style_of(section)))
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.find_section(name).is_some()
    }

    /// A section's decompressed content. `None` if the file has no such section.
    pub fn section(&self, name: &str) -> io::Result<Option<SectionData>> {
        let data = |section: &Section| {
            Ok(SectionData { address: LinkAddress(section.addresses.start), bytes: self.contents(section)? })
        };
        self.find_section(name).map(data).transpose()
    }

    pub(super) fn contents(&self, section: &Section) -> io::Result<Vec<u8>> {
        let bytes = self.content.read(section.offset, section.size)?;
        let compressed = match (section.is_compressed, bytes.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk))
        {
            (true, _) if self.is_64_bit => compressed::<Elf64>(&bytes, self.endian)?,
            (true, _) => compressed::<Elf32>(&bytes, self.endian)?,
            (false, Some((size, data))) if section.name.starts_with(".zdebug") => {
                CompressedData { format: CompressionFormat::Zlib, data, uncompressed_size: u64::from_be_bytes(*size) }
            }
            (false, _) => return Ok(bytes),
        };
        if compressed.uncompressed_size > LARGEST_SECTION {
            return Err(corrupt("a section is larger than 2 GiB"));
        }
        Ok(compressed.decompress().map_err(corrupt)?.into_owned())
    }
}

fn compressed<Elf: FileHeader>(bytes: &[u8], endian: Elf::Endian) -> io::Result<CompressedData<'_>> {
    let (header, data) =
        pod::from_bytes::<Elf::CompressionHeader>(bytes).map_err(|()| corrupt("bad compression header"))?;
    let format = match header.ch_type(endian) {
        elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
        elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
        _ => CompressionFormat::Unknown,
    };
    Ok(CompressedData { format, data, uncompressed_size: header.ch_size(endian).into() })
}

/// The NUL-terminated string at `offset` of a string table.
pub fn string_at(table: &[u8], offset: u32) -> &[u8] {
    const LONGEST: usize = 64 << 10;
    let rest = table.get(offset as usize..).unwrap_or_default();
    let rest = &rest[..rest.len().min(LONGEST)];
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}
