//! What all commands share when they write for people: where the bytes go, how numbers and names
//! look, and tables that fit the screen. Nothing here reads the records of a trace.

mod content;
mod destination;
mod progress;
mod screen;
mod table;
pub mod text;
pub mod units;

pub use content::Content;
pub use destination::{is_descriptor, print, print_json, write_to, write_trace_to};
pub use progress::Progress;
pub use screen::{Page, Screen, Tone};
pub use table::{Cell, Column, Table};
