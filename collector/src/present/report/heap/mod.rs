//! What heap graphs say, as text and as JSON.

pub mod diff;
pub mod held_by;
pub mod intro;
pub mod json;
pub mod leaks;
pub mod names;
pub mod retainers;
