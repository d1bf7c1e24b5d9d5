//! What heap graphs say, as text and as JSON.

pub mod about;
pub mod json;
pub mod leaks;
pub mod retainers;
pub mod types;
mod words;
