//! MiniDebugInfo: a small ELF file of function symbols, which Fedora packs with xz into `.gnu_debugdata`.

use std::io::{self, Write};

use super::content::corrupt;
use super::file::ElfFile;

pub fn unpack_mini_debug_info(mut packed: &[u8]) -> io::Result<ElfFile> {
    struct Bounded(Vec<u8>);
    impl Write for Bounded {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if self.0.len() + bytes.len() > 256 << 20 {
                Err(corrupt("MiniDebugInfo is too large"))
            } else {
                self.0.write(bytes)
            }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut unpacked = Bounded(Vec::new());
    lzma_rs::xz_decompress(&mut packed, &mut unpacked).map_err(corrupt)?;
    ElfFile::from_bytes(unpacked.0)
}
