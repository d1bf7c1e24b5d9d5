//! One HTML file that shows a trace, and needs nothing else.
//!
//! The page's own code is in `page/`. All that comes from the traced program reaches it as
//! compressed JSON in base64, so no name can be taken for markup.

mod browser;
mod data;
mod embed;
mod names;
mod sites;
mod tree;
mod wording;

use std::io::Write;
use std::path::Path;

use anyhow::Result;
pub use browser::open_in_browser;

use crate::analysis::Selection;

/// `trace_path` appears in the commands that the page suggests.
pub fn write_page(selection: &Selection, trace_path: &Path, output: &mut dyn Write) -> Result<()> {
    selection.profile.check_stack_volume()?;
    embed::write(&selection.checked(data::Data::new(selection, trace_path)?)?, output)
}
