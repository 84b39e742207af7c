//! Finds files: the one that a process mapped, its debug files, and its sources.

mod archive;
mod binary;
mod debug_files;
mod directory;
mod mapped_files;
mod memory;
mod moved;
mod places;
mod source_file;
mod startup;
mod unpacked;

pub use binary::{Binary, BinaryId};
pub use debug_files::supplement;
pub use directory::Directory;
pub use mapped_files::Locator;
pub use memory::Memory;
pub use moved::Placement;
pub use places::{SearchPath, Wanted, candidates};
pub use source_file::SourceFile;
pub use startup::startup_files;
