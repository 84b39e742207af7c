//! Which of the programmer's functions a symbol belongs to.

use super::{Symbol, SymbolTable};
use crate::symbolize::demangle;
use crate::symbolize::frame::FunctionName;

impl SymbolTable {
    /// The function that `symbol` is, or is a part or a clone of.
    pub fn function(&self, symbol: &Symbol) -> FunctionName {
        let whole = self.whole_name(symbol.name);
        let mut function = demangle::function(self.public_name(whole));
        if demangle::is_rust(whole) {
            return function;
        }
        let tag = demangle::unique_tag(symbol.name).unwrap_or_default();
        function.distinction += tag;
        if let Some(source) = self.private_source(symbol, &format!("{whole}{tag}")) {
            function.distinction += &format!("{}#{source}", self.source(source));
        }
        function
    }

    /// The source file that the function is private to. `main_name` is the symbol of its main part.
    fn private_source(&self, symbol: &Symbol, main_name: &str) -> Option<u32> {
        // ThinLTO made such a function global.
        let source = symbol.source.filter(|_| !symbol.name.contains(".llvm."))?;
        if main_name == symbol.name {
            return Some(source);
        }
        // A part such as `f.cold` is always local. Only the symbol of `f` says whether the function is static.
        let sources: Vec<_> = self.named(main_name).map(|main| main.source).collect();
        (sources.contains(&Some(source)) || !sources.contains(&None)).then_some(source)
    }

    /// `name` without the compiler's suffixes. That includes the `.avx2` of a version from `target_clones`.
    pub fn whole_name<'a>(&self, name: &'a str) -> &'a str {
        let whole = demangle::without_clone_suffixes(name);
        let is_version = |&(function, target): &(&str, &str)| {
            !target.contains("resolver")
                && !target.contains("omp_")
                && [function, &format!("{function}.ifunc")]
                    .iter()
                    .any(|name| self.named(name).any(|symbol| symbol.is_indirect))
        };
        whole.split_once('.').filter(is_version).map_or(whole, |(function, _)| function)
    }

    /// `malloc` for `__GI___libc_malloc`. Only a name that contains its alias is replaced, because
    /// a linker also gives unrelated functions with equal code one address.
    pub fn public_name<'a>(&'a self, name: &'a str) -> &'a str {
        if !name.starts_with('_') || demangle::is_mangled(name) {
            return name;
        }
        let name = name.strip_prefix("__GI_").unwrap_or(name);
        let best = self.named(name).next().and_then(|symbol| self.containing(symbol.addresses.start));
        best.map(|best| best.name).filter(|best| name.contains(best)).unwrap_or(name)
    }
}
