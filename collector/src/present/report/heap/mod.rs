//! What heap graphs say, as text and as JSON.

pub mod about;
pub mod check;
pub mod diff;
pub mod held_by;
pub mod json;
pub mod leaks;
pub mod overview;
pub mod retainers;
pub mod types;
pub(super) mod words;
