//! Finds files: the one that a process mapped, its debug files, and its sources.

mod binary;
mod debug_files;
mod directory;
mod mapped_files;
mod places;
mod source_file;
mod startup;

pub use binary::Binary;
pub use debug_files::supplement;
pub use directory::Directory;
pub use mapped_files::Locator;
pub use places::{SearchPath, Wanted, candidates};
pub use source_file::SourceFile;
pub use startup::startup_files;
