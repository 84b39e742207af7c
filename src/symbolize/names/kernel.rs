//! The kernel's function names, from /proc/kallsyms.

use std::sync::OnceLock;

use crate::address::RuntimeAddress;
use crate::host;
use crate::symbolize::cache::Cache;
use crate::symbolize::demangle;

/// kallsyms has no sizes. Past this distance, an address is in code that it doesn't list.
const LARGEST_FUNCTION: u64 = 256 << 10;

#[derive(Default)]
pub struct KernelSymbols {
    text: String,
    /// Each symbol's address and where the rest of its line starts, sorted.
    lines: Vec<(u64, usize)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct KernelFunction<'a> {
    pub name: &'a str,
    /// `[ext4]`, for a function in a loadable module.
    pub module: Option<&'a str>,
}

/// The checksum tells kernels apart even where a container makes up the boot's id.
fn cache_entry() -> Option<(&'static Cache, String)> {
    Some((Cache::users()?, format!("kernel-{}-{:08x}", host::boot_id()?, crc32fast::hash(&host::kernel_notes()))))
}

impl KernelSymbols {
    /// Those that hold this address, if any do.
    pub fn covering(address: u64) -> &'static Self {
        let spans = |core: &&Self| {
            core.lines.first().zip(core.lines.last()).is_some_and(|(first, last)| (first.0..last.0).contains(&address))
        };
        Self::cached_core().filter(spans).unwrap_or_else(Self::all)
    }

    /// The kernel takes tens of milliseconds to list them.
    fn all() -> &'static Self {
        static SYMBOLS: OnceLock<KernelSymbols> = OnceLock::new();
        SYMBOLS.get_or_init(|| {
            let all = Self::parse(host::kernel_symbols());
            if let Some(((cache, key), core)) =
                cache_entry().filter(|_| Self::cached_core().is_none()).zip(all.encode_core())
            {
                cache.put(&key, &core);
            }
            all
        })
    }

    /// The kernel's own code, which unlike its modules stays as it is until the next boot.
    fn cached_core() -> Option<&'static Self> {
        static SYMBOLS: OnceLock<Option<KernelSymbols>> = OnceLock::new();
        let read = || {
            // What the kernel hides now isn't told from an earlier run.
            let (cache, key) = cache_entry().filter(|_| !Self::parse(host::first_kernel_symbols()).is_hidden())?;
            Self::decode(cache.get(&key)?)
        };
        SYMBOLS.get_or_init(read).as_ref()
    }

    /// Starts reading in the background, since that can take longer than a short program runs.
    pub fn read_ahead() {
        let _ =
            std::thread::Builder::new().name("kallsyms".into()).spawn(|| Self::cached_core().unwrap_or_else(Self::all));
    }

    fn line(&self, start: usize) -> &str {
        self.text.get(start..).and_then(|rest| rest.lines().next()).unwrap_or_default()
    }

    /// The lines from `_stext` to `_etext`, then each one's address and start, and then the length of their text.
    fn encode_core(&self) -> Option<Vec<u8>> {
        let address_of = |name| {
            self.lines.iter().find(|(_, start)| self.line(*start).get(2..) == Some(name)).map(|(address, _)| *address)
        };
        let (code, mut text, mut table) = (address_of("_stext")?..=address_of("_etext")?, Vec::new(), Vec::new());
        for &(address, start) in self.lines.iter().filter(|(address, _)| code.contains(address)) {
            table.extend([address, text.len() as u64].map(u64::to_le_bytes).as_flattened());
            text.extend(self.line(start).bytes().chain([b'\n']));
        }
        Some([&text[..], &table, &(text.len() as u64).to_le_bytes()].concat())
    }

    fn decode(mut bytes: Vec<u8>) -> Option<Self> {
        let (rest, length) = bytes.split_last_chunk()?;
        let length = usize::try_from(u64::from_le_bytes(*length)).ok()?;
        let entries = rest.get(length..)?.as_chunks().0.as_chunks().0.iter();
        let lines = entries
            .map(|&[address, start]| (u64::from_le_bytes(address), u64::from_le_bytes(start) as usize))
            .collect();
        bytes.truncate(length);
        Some(Self { text: String::from_utf8(bytes).ok()?, lines })
    }

    fn parse(text: String) -> Self {
        let parse_line = |line: &str| {
            let digits = &line[..line.bytes().position(|byte| byte == b' ')?];
            // A reader who may not see addresses gets zeros.
            let address = u64::from_str_radix(digits, 16).ok().filter(|&address| address != 0)?;
            Some((address, line.as_ptr().addr() - text.as_ptr().addr() + digits.len() + 1))
        };
        let mut lines: Vec<_> = text.split_terminator('\n').filter_map(parse_line).collect();
        lines.sort_by_key(|(address, _)| *address);
        Self { text, lines }
    }

    /// Whether it has this symbol at this address, which differs from boot to boot.
    pub fn has(&self, name: &str, address: u64) -> bool {
        let at = self.lines[self.lines.partition_point(|(start, _)| *start < address)..]
            .iter()
            .take_while(|(start, _)| *start == address);
        at.filter_map(|(_, line)| self.line(*line).split_once(' ')).any(|(_, own)| own == name)
    }

    pub fn is_hidden(&self) -> bool {
        self.lines.is_empty()
    }

    /// Removes a doubled frame from a POWER kernel stack. The kernel lists both the link register and
    /// its saved copy, of which one is stale. The stale one is mostly in the same function as the frame before.
    pub fn drop_stale_links(stack: &mut Vec<RuntimeAddress>) {
        if cfg!(target_arch = "powerpc64") {
            stack.dedup_by(|link, inner| {
                let function = Self::covering(link.0).function(link.0.wrapping_sub(1));
                function.is_some() && function == Self::covering(inner.0).function(inner.0)
            });
        }
    }

    pub fn function(&self, address: u64) -> Option<KernelFunction<'_>> {
        let before = &self.lines[..self.lines.partition_point(|(start, _)| *start <= address)];
        let aliases = before
            .chunk_by(|a, b| a.0 == b.0)
            .next_back()
            .filter(|aliases| address - aliases[0].0 < LARGEST_FUNCTION)?;
        let functions = aliases.iter().filter_map(|(_, line)| {
            let (kind, rest) = self.line(*line).split_once(' ')?;
            let (name, module) = rest.split_once('\t').map_or((rest, None), |(name, module)| (name, Some(module)));
            // On big-endian POWER, the plain name is that of the function's descriptor.
            let name = name.strip_prefix('.').filter(|_| cfg!(target_endian = "big")).unwrap_or(name);
            let is_code = matches!(kind, "t" | "T" | "w" | "W") && !matches!(name, "_etext" | "_einittext");
            is_code.then(|| KernelFunction { name: demangle::without_clone_suffixes(name), module })
        });
        let is_section_marker =
            |name: &str| name.ends_with("_text_start") || name.ends_with("_text_end") || name.ends_with("text");
        functions.min_by_key(|function| (is_section_marker(function.name), function.name.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_the_function_that_holds_it_or_none() {
        let text =
            "1000 T _stext\n1000 T startup_64\n1100 t read.isra.0\n1200 T _etext\n1300 D data\n9000 t mount\t[ext4]\n";
        let symbols = KernelSymbols::parse(text.into());
        let name = |address| symbols.function(address).map(|function| function.name);
        assert_eq!(
            [0xfff, 0x1010, 0x11ff, 0x1200, 0x1310].map(name),
            [None, Some("startup_64"), Some("read"), None, None]
        );
        assert_eq!(symbols.function(0x9001), Some(KernelFunction { name: "mount", module: Some("[ext4]") }));
        assert_eq!(name(0x900_0000), None);
        let core = KernelSymbols::decode(symbols.encode_core().unwrap()).unwrap();
        assert!((0xff0..0x1210).all(|address| core.function(address) == symbols.function(address)));
        assert_eq!(core.lines.len(), 4);
    }

    #[test]
    fn zeroed_addresses_name_nothing() {
        let symbols = KernelSymbols::parse("0000000000000000 T _stext\n0000000000000000 T read\n".into());
        assert!(symbols.is_hidden());
        assert_eq!(symbols.function(0x10), None);
    }
}
