//! The trace: its records, the file that holds them, and a trace that is loaded for reading.
//!
//! Recording produces [`Record`]s and everything else consumes them. `docs/internals/trace-format.md`
//! describes the bytes.
//!
//! | Part | Modules |
//! |---|---|
//! | What records hold | `records`, `stacks`, `bucket`, `graph`, `notice`, `resident`, `ids`, `units` |
//! | The bytes of the file | `file`, `columns`, `packed_graph` |
//! | A [`Trace`] in memory | `loaded`, `load`, `bucket_index`, `totals`, `backing`, `numbering`, `program` |
//! | A trace that is being written | `lock`, `follower`, `mirror` |
//! | Masking secrets in command lines | `secrets` |
//! | Changing a trace | `compaction`, `coarsen`, `rewrite`, `replacement` |

mod backing;
mod bucket;
mod bucket_index;
pub mod coarsen;
mod columns;
pub mod compaction;
mod file;
mod follower;
mod graph;
mod ids;
mod load;
mod loaded;
mod lock;
mod mirror;
mod notice;
mod numbering;
mod packed_graph;
mod program;
mod records;
mod replacement;
mod resident;
mod rewrite;
pub mod secrets;
mod stacks;
mod totals;
mod units;

pub use bucket::*;
pub use bucket_index::{BucketEntry, Buckets, PeakAt};
pub use file::{Reader, Stop, Writer, read_end, read_start};
pub use follower::Follower;
pub use graph::*;
pub use ids::*;
pub use loaded::Trace;
pub use lock::lock_for_writing;
pub use mirror::Mirror;
pub use notice::{AllocatorSign, Notice};
pub use numbering::Numbering;
pub use packed_graph::PackedGraph;
pub use program::program_name;
pub use records::*;
pub use replacement::Replacement;
pub use resident::{Resident, ResidentParts};
pub use rewrite::Rewrite;
pub use stacks::*;
pub use totals::Totals;
pub use units::*;
