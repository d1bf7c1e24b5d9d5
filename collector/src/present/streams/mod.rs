//! The five streams: symbols, frames, types, chunks and retentions. See `docs/reference/exports.md`.
//!
//! One encoder serves both a running recording (`live`) and a stored trace (`replay`). It makes
//! emissions, which are the lines of `--stream`. Each holds only what is new in one process, and
//! defines an id before its first use.

mod encoder;
mod file;
mod ids;
mod live;
mod order;
mod replay;
mod rows;
mod source;

pub use live::LiveStream;
pub use replay::replay;
pub use rows::{RetentionRow, SymbolRow};
