//! Turns the program's calls into events, and keeps the recording going across `fork` and `attach`.

mod hook;
pub mod sampler;
mod start;
pub mod switch;
pub mod thread;

pub use hook::{Hook, should_record, should_record_allocation, should_record_free};
pub use start::{ensure_started, follow_any_fork};
