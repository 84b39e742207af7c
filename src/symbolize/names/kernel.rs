//! The kernel's function names, from /proc/kallsyms.

use std::sync::OnceLock;

use bytes::Bytes;

use crate::address::RuntimeAddress;
use crate::host;
use crate::symbolize::cache::{self, Cache};
use crate::symbolize::demangle;

/// kallsyms has no sizes. Past this distance, an address is in code that it doesn't list.
const LARGEST_FUNCTION: u64 = 256 << 10;

#[derive(Default)]
pub struct KernelSymbols {
    text: Bytes,
    /// An array of [`Line`], sorted.
    lines: Bytes,
}

/// A symbol's address, and where the rest of its line starts in the text.
type Line = [[u8; 8]; 2];

fn address_of(line: &Line) -> u64 {
    u64::from_ne_bytes(line[0])
}

#[derive(Debug, PartialEq, Eq)]
pub struct KernelFunction<'a> {
    pub name: &'a str,
    /// `[ext4]`, for a function in a loadable module.
    pub module: Option<&'a str>,
}

/// Its notes tell kernels apart even where a container makes up the boot's id.
fn cache_entry() -> Option<(&'static Cache, String)> {
    Some((Cache::users()?, cache::key("kernel", &format!("{} {:?}", host::boot_id()?, host::kernel_notes()))))
}

impl KernelSymbols {
    /// Those that hold this address, if any do.
    pub fn covering(address: u64) -> &'static Self {
        let spans = |core: &&Self| {
            let ends = core.lines().first().zip(core.lines().last());
            ends.is_some_and(|(first, last)| (address_of(first)..address_of(last)).contains(&address))
        };
        Self::cached_core().filter(spans).unwrap_or_else(Self::all)
    }

    /// The kernel takes tens of milliseconds to list them.
    fn all() -> &'static Self {
        static SYMBOLS: OnceLock<KernelSymbols> = OnceLock::new();
        SYMBOLS.get_or_init(|| {
            let all = Self::parse(host::kernel_symbols());
            if let Some(((cache, key), core)) = cache_entry().filter(|_| Self::cached_core().is_none()).zip(all.core())
            {
                cache.put(&key, &[&core.text, &core.lines]);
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
            cache.get(&key).map(|[text, lines]| Self { text, lines })
        };
        SYMBOLS.get_or_init(read).as_ref()
    }

    /// Starts reading in the background, since that can take longer than a short program runs.
    pub fn read_ahead() {
        let _ =
            std::thread::Builder::new().name("kallsyms".into()).spawn(|| Self::cached_core().unwrap_or_else(Self::all));
    }

    fn new(text: String, lines: Vec<(u64, usize)>) -> Self {
        let lines: Vec<Line> =
            lines.into_iter().map(|(address, start)| [address, start as u64].map(u64::to_ne_bytes)).collect();
        Self { text: text.into(), lines: lines.into_flattened().into_flattened().into() }
    }

    fn lines(&self) -> &[Line] {
        self.lines.as_chunks().0.as_chunks().0
    }

    /// What follows the address.
    fn rest_of(&self, line: &Line) -> &str {
        let rest = self.text.get(u64::from_ne_bytes(line[1]) as usize..).unwrap_or_default();
        str::from_utf8(&rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]).unwrap_or_default()
    }

    /// Those from `_stext` to `_etext`.
    fn core(&self) -> Option<Self> {
        let find = |name| self.lines().iter().find(|line| self.rest_of(line).get(2..) == Some(name)).map(address_of);
        let (code, mut text, mut lines) = (find("_stext")?..=find("_etext")?, String::new(), Vec::new());
        for line in self.lines().iter().filter(|line| code.contains(&address_of(line))) {
            lines.push((address_of(line), text.len()));
            text.extend([self.rest_of(line), "\n"]);
        }
        Some(Self::new(text, lines))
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
        Self::new(text, lines)
    }

    /// Whether it has this symbol at this address, which differs from boot to boot.
    pub fn has(&self, name: &str, address: u64) -> bool {
        let rest = &self.lines()[self.lines().partition_point(|line| address_of(line) < address)..];
        let at = rest.iter().take_while(|line| address_of(line) == address);
        at.filter_map(|line| self.rest_of(line).split_once(' ')).any(|(_, own)| own == name)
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
        let before = &self.lines()[..self.lines().partition_point(|line| address_of(line) <= address)];
        let aliases = before
            .chunk_by(|a, b| address_of(a) == address_of(b))
            .next_back()
            .filter(|aliases| address - address_of(&aliases[0]) < LARGEST_FUNCTION)?;
        let functions = aliases.iter().filter_map(|line| {
            let (kind, rest) = self.rest_of(line).split_once(' ')?;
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
        let core = symbols.core().unwrap();
        assert!((0xff0..0x1210).all(|address| core.function(address) == symbols.function(address)));
        assert_eq!(core.lines().len(), 4);
    }

    #[test]
    fn zeroed_addresses_name_nothing() {
        let symbols = KernelSymbols::parse("0000000000000000 T _stext\n0000000000000000 T read\n".into());
        assert!(symbols.is_hidden());
        assert_eq!(symbols.function(0x10), None);
    }
}
