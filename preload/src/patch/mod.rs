//! Leads the entry points of an allocator inside a module to our hooks, as
//! [`heaptrace_shared::patch`] describes.
//!
//! The library does so itself where no thread can be inside the module: at the start, and as a
//! library is loaded. In a running program the tracer does, in areas that the library has reserved.
//!
//! | Module | Job |
//! |---|---|
//! | `modules` | Which modules may have an allocator, and patching them |
//! | `executable` | Searching the executable's file for a symbol |
//! | `areas` | The table of areas, and finding room for one |
//! | `request` | Asking the collector for an area's contents |
//! | `code` | Writing to pages of code |

mod areas;
mod code;
mod executable;
mod modules;
mod request;

#[cfg(target_arch = "x86_64")]
pub use areas::HAS_XSAVE;
pub use areas::is_in_use;
pub use modules::{at_start, on_load, pass_calls_silently, reserve_for_tracer};
