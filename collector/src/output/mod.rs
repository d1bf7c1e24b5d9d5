//! What all commands share when they write for people: where the bytes go, how numbers and names
//! look, and tables that fit the screen. Nothing here knows about traces.

mod destination;
mod progress;
mod screen;
mod table;
pub mod text;
pub mod units;

pub use destination::{print, print_json, write_to};
pub use progress::Progress;
pub use screen::{Page, Screen, Tone};
pub use table::{Cell, Column, Table};
