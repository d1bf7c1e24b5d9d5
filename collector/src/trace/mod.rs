//! The trace: its records, the file that holds them, and a trace that is loaded for reading.
//!
//! Recording produces [`Record`]s and everything else consumes them. `docs/internals/trace-format.md`
//! describes the bytes.
//!
//! | Part | Modules |
//! |---|---|
//! | What records hold | `records`, `stacks`, `bucket`, `highs`, `graph`, `notice`, `resident`, `limit`, `ending`, `ids`, `units` |
//! | The bytes of the file | `file`, `columns`, `packed_graph` |
//! | A [`Trace`] in memory | `loaded`, `load`, `bucket_index`, `totals`, `backing`, `numbering`, `program` |
//! | A trace that is being written | `lock`, `follower`, `in_memory_copy` |
//! | What a name in a graph says | `variable_names` |
//! | Masking secrets in command lines | `secrets` |
//! | Changing a trace | `compaction`, `coarsen`, `appender`, `replacement` |

mod appender;
mod backing;
mod bucket;
mod bucket_index;
pub mod coarsen;
mod columns;
pub mod compaction;
mod ending;
mod file;
mod follower;
mod graph;
mod highs;
mod ids;
mod in_memory_copy;
mod limit;
mod load;
mod loaded;
mod lock;
mod notice;
mod numbering;
mod packed_graph;
mod program;
mod records;
mod replacement;
mod resident;
pub mod secrets;
mod stacks;
mod totals;
mod units;
pub mod variable_names;

pub use appender::{Retype, TraceAppender};
pub use bucket::*;
pub use bucket_index::{BucketEntry, Buckets, PeakAt};
pub use ending::Ending;
pub use file::{ReadStop, Reader, Writer, append_records, read_end, read_start};
pub use follower::Follower;
pub use graph::*;
pub use highs::Highs;
pub use ids::*;
pub use in_memory_copy::InMemoryCopy;
pub use limit::*;
pub use loaded::Trace;
pub use lock::lock_for_writing;
pub use notice::{AllocatorSign, Notice};
pub use numbering::Numbering;
pub use packed_graph::PackedGraph;
pub use program::program_name;
pub use records::*;
pub use replacement::Replacement;
pub use resident::{Member, Resident, ResidentParts, TreeResident};
pub use stacks::*;
pub use totals::Totals;
pub use units::*;
