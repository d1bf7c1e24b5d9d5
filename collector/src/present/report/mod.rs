//! What a trace says, as text and as JSON.

pub mod check;
pub mod diff;
mod groups;
pub mod header;
pub mod heap;
pub mod json;
pub mod places;
pub mod resident;
mod sections;
pub mod show;
mod site_table;
pub mod snapshots;
mod summary;
mod tree;
pub mod warnings;

use std::path::Path;

pub use groups::groups;
pub use sections::sections;
pub use summary::summary;
pub use tree::tree;

use super::terminal::text::quoted;
use super::terminal::{Page, Tone};

/// Ends a page with the command that digs deeper.
pub fn suggest(page: &mut Page, command: &str, trace: &Path, rest: &str) {
    page.gap();
    let trace = quoted(&trace.to_string_lossy());
    page.line(&format!("next: heaptrace {command} {trace} {rest}"), Tone::Plain);
}
