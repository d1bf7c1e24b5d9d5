//! What all folders ask of the operating system for our own process: files, memory, output and HTTP.

pub mod content;
pub mod descriptors;
pub mod destination;
pub mod files;
pub mod http;
pub mod panics;
pub mod progress;
pub mod signals;
pub mod spill;
