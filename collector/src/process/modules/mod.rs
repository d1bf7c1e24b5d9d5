//! The executable and the libraries of a process, and their files.
//!
//! | Module | Job |
//! |---|---|
//! | `loaded` | Lists the modules of a stopped process |
//! | `identity` | Tells one build of a module from another, and finds the file of the right one |
//! | `received` | Holds the files that programs send as they load libraries |
//! | `file` | Opens a file safely, and reads its build id |

pub mod file;
mod identity;
mod loaded;
mod received;

pub use identity::{FoundFile, Identity, MappedModule};
pub use loaded::{LoadedModule, Modules, Role, link_maps};
pub use received::keep_received;
