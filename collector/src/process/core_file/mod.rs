//! A process as its core file has it, whether the kernel or gdb's `gcore` wrote that.
//!
//! The file may be cut off, filtered or damaged. What it lacks is never made up, and is accounted for.
//!
//! | Module | Job |
//! |---|---|
//! | `input` | Opens the file, and unpacks it if it is compressed |
//! | `dump` | Its segments, and the memory in them |
//! | `notes` | The threads, the mapped files and what else the notes say |
//! | `layout` | The mappings, as `/proc` would have listed them |
//! | `files` | The files of the modules, which have the pages that a core leaves out |
//! | `arguments` | The command line |
//! | `missing` | The memory that is in neither the core nor a file |
//! | `reader` | [`CoreFile`], which joins them |

mod arguments;
mod dump;
mod files;
mod input;
mod layout;
mod missing;
mod notes;
mod reader;

pub use files::FilePlaces;
pub use missing::Missing;
pub use reader::CoreFile;
