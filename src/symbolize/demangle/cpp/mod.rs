//! Reads C++ names in the Itanium ABI's mangling, as GCC and Clang write it.
//!
//! The `cpp_demangle` crate can't read constrained templates or GCC's `enable_if` return types,
//! which are up to a tenth of a C++20 program's functions. Skipping those parts takes the whole
//! grammar, because any piece of them may be referred to later.

mod components;
mod declarators;
mod expressions;
mod names;
mod operators;
mod parser;
mod printer;
#[cfg(test)]
mod tests;
mod tree;
mod types;
mod unresolved;

use typed_arena::Arena;

use crate::symbolize::frame::FunctionName;
use parser::{Dialect, Parser};

/// A longer name would take too much memory as a tree.
const LONGEST_MANGLED: usize = 256 << 10;

pub fn demangle(mangled: &str) -> Option<FunctionName> {
    let encoding = mangled.strip_prefix("_Z").filter(|encoding| encoding.len() <= LONGEST_MANGLED)?;
    [Dialect::Clang, Dialect::Gcc].into_iter().find_map(|dialect| demangle_as(encoding, dialect))
}

fn demangle_as(encoding: &str, dialect: Dialect) -> Option<FunctionName> {
    let arena = Arena::new();
    let mut parser = Parser::new(encoding, dialect, &arena);
    let tree = parser.encoding().filter(|_| parser.rest.is_empty() || parser.is_at(&["."]))?;
    let mut name = printer::print(tree)?;
    if !parser.rest.is_empty() {
        name += &format!(" [clone {}]", parser.rest);
    }
    // Functions can differ in what isn't printed, such as a constraint. A constructor's variants are one function.
    let mut identity = encoding.as_bytes().to_vec();
    for following in &parser.variant_digits {
        identity[encoding.len() - following - 1] = b'1';
    }
    Some(FunctionName { name, distinction: super::fingerprint(&identity) })
}
