//! What a source of names says about an address.

use std::sync::Arc;

/// A function as the programmer sees it. Two that differ in any field are different functions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionName {
    /// Demangled, in full.
    pub name: String,
    /// Separates functions of one module that share a name, such as static functions and lambdas.
    pub distinction: String,
}

/// One function at an address. Inlining puts several at one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub function: Arc<FunctionName>,
    /// Where the function is declared.
    pub declared: Option<SourceLine>,
    /// The line that the address belongs to in this function.
    pub executing: Option<SourceLine>,
    /// `None` if the source doesn't know how the function was compiled.
    pub is_unoptimized: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceLine {
    pub file: Arc<str>,
    /// 0 if unknown.
    pub line: u32,
}

impl Frame {
    pub fn named(name: String) -> Self {
        Self { function: Arc::new(FunctionName { name, distinction: String::new() }), ..Self::default() }
    }
}
