//! What all commands share when they write for people: how numbers and names look, and pages and
//! tables that fit the screen. Nothing here reads the records of a trace.

mod screen;
mod table;
pub mod text;
pub mod units;

pub use screen::{Page, Screen, Tone};
pub use table::{Cell, Column, Table};
pub use text::{keep_start, quoted, safe, short_function, short_path, width};
pub use units::{counted, percent};
