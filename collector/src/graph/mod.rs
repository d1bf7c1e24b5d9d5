//! From a copy of a process's memory to a stored heap graph. The recording decides when to take one,
//! and supplies the `inventory` of the live blocks that it knows.
//!
//! `workers` has the threads that do the steps, `haste` says how long the process waits for them, and
//! `progress` tells how far they are. `inspection` does them for a process that is not recorded.
//!
//! Where memory is short, `system::spill` keeps the copy and the large arrays of all steps on a disk.
//! So a step should go through them in order where it can.
//!
//! | Step | Module | What happens |
//! |---|---|---|
//! | 1 | `copy`, `memory_copy`, `long_text` | The stopped process is copied, and runs on. `builder` does the rest. |
//! | 2 | `downloads`, `unrecorded` | Debug files are fetched. A walk of the heap finds the blocks that the recording does not know. |
//! | 3 | `stale` | Blocks that hold only leftovers are erased in the copy. |
//! | 4 | `scan`, `index` | The words in blocks that point to blocks become edges. |
//! | 5 | `roots`, `reach` | The pointers outside blocks become roots, which `symbols` names. |
//! | 6 | `unaligned` | Blocks that no root reaches are looked for in packed structs. |
//! | 7 | `typing`, `slabs` | Blocks get types, and edges get fields, are doubted or become weak. Then the copy is dropped. |
//! | 8 | `inherited` | After a `fork`, the parent's blocks are left out. |
//! | 9 | `labels`, `ids` | Blocks get the program's labels, and ids that last from graph to graph. |

mod builder;
mod copy;
mod downloads;
mod haste;
mod ids;
mod index;
mod inherited;
mod inspection;
mod inventory;
mod labels;
mod long_text;
mod memory_copy;
mod progress;
mod reach;
mod roots;
mod scan;
mod slabs;
mod stale;
mod symbols;
mod typing;
mod unaligned;
mod unrecorded;
mod workers;

pub use builder::BuiltGraph;
pub use copy::Copied;
pub use haste::{Haste, Overtime};
pub use ids::Moves;
pub use inspection::{Group, InspectedHeap, Shape};
pub use inventory::{Callers, Inventory};
pub use labels::Label;
pub use progress::Progress;
pub use typing::StoredTyping;
pub use workers::{HeldExit, RecordedProcess, WorkerEvent, Workers};
