//! `heaptrace view`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::arguments::{self, Reading};
use super::{diff, tell};
use crate::analysis::{Profile, Query};
use crate::present::view::{self, Subject};
use crate::system::files::is_same_file;
use crate::system::progress::Progress;
use crate::system::{content, destination};

#[derive(Args)]
pub struct View {
    /// Write the page to this file and do not open it [default: beside the trace]
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Also show what changed since this older trace, or since a moment of one
    #[arg(long, value_name = "TRACE[@MOMENT]")]
    baseline: Option<OsString>,
    #[command(flatten)]
    reading: Reading,
}

impl View {
    pub fn run(self) -> Result<()> {
        let trace = &self.reading.trace;
        let page = self.output.clone().map_or_else(|| beside(trace), Ok)?;
        self.reading.protect_from(Some(&page))?;
        self.write(&page)?;
        if self.output.is_none() {
            tell(&match view::open_in_browser(&page) {
                true => format!("wrote {} and opened it", page.display()),
                false => format!("wrote {}; open it in a browser", page.display()),
            });
        }
        Ok(())
    }

    fn write(&self, page: &Path) -> Result<()> {
        let Reading { trace: path, filters, sites } = &self.reading;
        let (query, baseline) = (filters.query()?, self.baseline.as_deref().map(diff::split));
        let trace = arguments::open(path)?;
        let old_path = baseline.as_ref().map(|it| it.0).filter(|old| !is_same_file(old, path));
        ensure!(
            old_path.is_none_or(|old| !is_same_file(old, page)),
            "the output would replace the baseline; choose another name"
        );
        let old_trace = old_path.map(arguments::open).transpose()?;

        let _progress = Progress::new("making the page");
        let profile = sites.profile(&trace);
        let old_profile = old_trace.as_ref().map(|it| Profile::corrected(it, &profile.corrections));
        let selection = profile.select(&query.with_pids_of(&trace, old_trace.as_ref()))?;
        let old = baseline.as_ref().map(|(path, at)| {
            let profile = old_profile.as_ref().unwrap_or(&profile);
            let query = query.with_pids_of(profile.trace, Some(&trace));
            let at = at.clone().unwrap_or(query.at);
            let selection = profile.select(&Query { at, filter: query.filter });
            selection.with_context(|| format!("in {}", path.display())).map(|it| (it, *path))
        });
        let (old, suppressions) = (old.transpose()?, &filters.suppressions[..]);
        let subject = Subject { selection: &selection, trace_path: path, suppressions };
        let old =
            old.as_ref().map(|it| Subject { selection: &it.0, trace_path: it.1, suppressions });
        destination::write_to(Some(page), |output| view::write_page(subject, old, output))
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
