//! `heaptrace view`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::arguments::Reading;
use super::tell;
use crate::present::view;
use crate::system::{content, destination};

#[derive(Args)]
pub struct View {
    /// Write the page to this file and do not open it [default: beside the trace]
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl View {
    pub fn run(self) -> Result<()> {
        let trace = &self.reading.trace;
        let page = self.output.clone().map_or_else(|| beside(trace), Ok)?;
        self.reading.protect_from(Some(&page))?;
        self.reading.with(|selection| {
            destination::write_to(Some(&page), |output| view::write_page(selection, trace, output))
        })?;
        if self.output.is_none() {
            tell(&match view::open_in_browser(&page) {
                true => format!("wrote {} and opened it", page.display()),
                false => format!("wrote {}; open it in a browser", page.display()),
            });
        }
        Ok(())
    }
}

/// The user did not choose this name, so only an earlier page may be replaced.
fn beside(trace: &Path) -> Result<PathBuf> {
    let page = match trace.extension() {
        Some(extension) if extension == "htr" => trace.with_extension("html"),
        _ => trace.with_added_extension("html"),
    };
    ensure!(
        !page.is_file() || std::fs::File::open(&page).is_ok_and(content::is_page),
        "{} exists and was not written by heaptrace; choose a file with -o",
        page.display()
    );
    Ok(page)
}
