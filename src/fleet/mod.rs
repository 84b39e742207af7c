//! Many recordings at once, or one after another: ranks, the names of their files, rotation, and pushing to a server.

pub mod launcher;
pub mod pattern;
pub mod push;
pub mod series;
