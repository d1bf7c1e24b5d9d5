//! What several stages ask of the operating system. Nothing here knows about traces.

pub mod content;
pub mod descriptors;
pub mod destination;
pub mod files;
pub mod http;
pub mod panics;
pub mod progress;
