//! What heap graphs say, as text and as JSON.

pub mod intro;

pub mod diff;
pub mod held_by;
pub mod json;
pub mod leaks;
mod names;
pub mod overview;
pub mod retainers;
pub mod types;
