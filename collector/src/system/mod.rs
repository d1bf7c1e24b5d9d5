//! What several stages ask of the operating system. Nothing here knows about traces.

pub mod files;
pub mod http;
pub mod loaded;
pub mod maps;
pub mod procfs;
