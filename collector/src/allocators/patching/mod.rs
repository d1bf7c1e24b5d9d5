//! Finds the entry points of the allocators in a module's file, and makes the code that leads them
//! to the library's hooks. [`heaptrace_shared::patch`] has the picture. Only x86-64 is known.
//!
//! | Module | Job |
//! |---|---|
//! | `binary` | A module's code, symbols and imports |
//! | `flow` | Follows a function's branches and calls |
//! | `references` | Finds the instructions that refer to certain addresses |
//! | `variables` | Which variables a function uses |
//! | `entries` | Which functions are entry points |
//! | `prologue` | Which of a function's bytes can give way to a jump |
//! | `bypasses` | Finds the code that allocates without an entry point |
//! | `locking` | Finds the code that may hold the allocator's locks |
//! | `plan` | All of that for one file, which is remembered |
//! | `area` | The stubs and trampolines of a plan, for one process |
//! | `server` | Answers the library's requests for them |

mod area;
mod binary;
mod bypasses;
mod entries;
mod flow;
mod locking;
mod plan;
mod prologue;
mod references;
mod server;
mod variables;

#[cfg(target_arch = "x86_64")]
pub use area::area_for;
pub use binary::LoadedFile;
pub use plan::Plan;
pub use server::answer_request;
