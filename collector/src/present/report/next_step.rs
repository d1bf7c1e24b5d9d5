//! The line that ends a page: the command that digs deeper.

use std::path::Path;

use crate::analysis::SiteId;
use crate::present::terminal::text::quoted;
use crate::present::terminal::{Page, Tone};

pub fn suggest(page: &mut Page, command: &str, trace: &Path, rest: &str) {
    page.gap();
    let trace = quoted(&trace.to_string_lossy());
    page.line(&format!("next: heaptrace {command} {trace} {rest}"), Tone::Plain);
}

pub fn suggest_site(page: &mut Page, trace: &Path, site: SiteId) {
    suggest(page, "show", trace, &site.number().to_string());
}
