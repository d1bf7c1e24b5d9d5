//! Where the commands' answers and messages go.
//!
//! An answer is printed only if the trace's file could be read again whenever it was needed.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::analysis::Selection;
use crate::present::terminal::Page;
use crate::present::terminal::text::safe;
use crate::system::destination;

pub fn print_page(selection: &Selection, page: Page) -> Result<ExitCode> {
    destination::print(&selection.checked(page.finish())?).map(|()| ExitCode::SUCCESS)
}

pub fn print_json(selection: &Selection, answer: impl Serialize) -> Result<ExitCode> {
    destination::print_json(&selection.checked(answer)?).map(|()| ExitCode::SUCCESS)
}

/// Writes a line to standard error, which may well be closed.
pub fn tell(message: &str) {
    let text = safe(message);
    _ = std::io::stderr().write_all(format!("heaptrace: {text}\n").as_bytes());
}
