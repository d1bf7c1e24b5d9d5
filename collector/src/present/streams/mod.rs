//! The five streams: symbols, frames, types, chunks and retentions. `docs/streams.md` has the fields.
//!
//! One encoder serves both a running recording and a stored trace. Each emission holds only what
//! is new, and defines an id before its first use.

mod census;
mod definitions;
mod encoder;
mod live;
mod order;
mod outlet;
mod replay;
mod retentions;
mod rows;
mod source;

pub use live::LiveStream;
pub use replay::replay;
pub use rows::{RetentionRow, SymbolRow};
