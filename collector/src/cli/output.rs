//! What the commands give back: answers, messages and the status of a failure.
//!
//! An answer is printed only if the trace's file could be read again whenever it was needed.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use crate::analysis::Selection;
use crate::present::terminal::{Page, safe};
use crate::system::destination;

/// The status of a command that failed.
pub const ERROR: u8 = 2;
/// The same for `run`, which leaves the usual statuses to the user's command.
pub const RUN_ERROR: u8 = crate::session::launch::NOT_STARTED;

pub fn print_page(selection: &Selection, page: Page) -> Result<()> {
    destination::print(&selection.checked(page.finish())?)
}

pub fn print_json(selection: &Selection, answer: impl Serialize) -> Result<()> {
    destination::print_json(&selection.checked(answer)?)
}

/// Writes a line to standard error, which may well be closed.
pub fn tell(message: &str) {
    let text = safe(message);
    _ = std::io::stderr().write_all(format!("heaptrace: {text}\n").as_bytes());
}
