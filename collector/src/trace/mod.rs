//! The trace: its records, the file that holds them, and a whole trace loaded into memory.
//!
//! Recording produces [`Record`]s and everything else consumes them. `docs/trace-format.md`
//! describes the bytes.

mod columns;
mod file;
mod ids;
mod loaded;
mod records;
mod units;

pub use file::{Reader, Stop, Writer};
pub use ids::*;
pub use loaded::Trace;
pub use records::*;
pub use units::*;
