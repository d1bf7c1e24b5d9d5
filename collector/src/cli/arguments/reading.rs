//! The arguments that all reading commands share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use regex::Regex;

use super::sites::SiteArgs;
use super::values;
use crate::analysis::{self, Filter, Moment, Opening, Query, Selection};
use crate::system::files::is_same_file;
use crate::trace::Trace;

const HEADING: &str = "Moment and filters";

/// A trace, a moment and filters. Flatten it into a command.
#[derive(Args)]
pub struct Reading {
    /// The trace file
    pub trace: PathBuf,
    #[command(flatten)]
    pub filters: Filters,
    #[command(flatten)]
    pub sites: SiteArgs,
}

#[derive(Args)]
pub struct Filters {
    /// The moment: end, peak, a time such as 90s, or a snapshot's name
    #[arg(long, value_name = "MOMENT", default_value = "end", value_parser = moment, help_heading = HEADING)]
    pub at: Moment,
    /// Only this process; may be repeated
    #[arg(long, value_delimiter = ',', value_parser = values::whole::<u32>, help_heading = HEADING)]
    pid: Vec<u32>,
    /// Only threads of this name; may be repeated
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    thread: Vec<String>,
    /// Only stacks with a matching function; if none matches, source file or module
    #[arg(long = "match", value_name = "REGEX", value_parser = pattern, help_heading = HEADING)]
    pattern: Option<Regex>,
    /// Only blocks allocated from this moment on
    #[arg(long, value_name = "MOMENT", value_parser = moment, help_heading = HEADING)]
    born_after: Option<Moment>,
    /// Only blocks allocated before this moment
    #[arg(long, value_name = "MOMENT", value_parser = moment, help_heading = HEADING)]
    born_before: Option<Moment>,
    /// Leave out the stacks that match this file's `leak:PATTERN` lines; may be repeated
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub suppressions: Vec<PathBuf>,
}

impl Reading {
    /// Opens the trace and hands what was asked for to `work`, which shows only what has passed
    /// [`Selection::checked`].
    pub fn with<T>(&self, work: impl FnOnce(&Selection) -> Result<T>) -> Result<T> {
        let query = self.filters.query()?;
        work(&self.sites.profile(&open(&self.trace)?).select(&query)?)
    }

    /// Fails if writing to `output` would destroy the trace.
    pub fn protect_from(&self, output: Option<&Path>) -> Result<()> {
        let same = output.is_some_and(|output| is_same_file(output, &self.trace));
        ensure!(!same, "the output would replace the trace itself; choose another name");
        Ok(())
    }
}

impl Filters {
    pub fn query(&self) -> Result<Query> {
        let filter = Filter {
            pids: self.pid.clone(),
            threads: self.thread.clone(),
            pattern: self.pattern.clone(),
            born_after: self.born_after.clone(),
            born_before: self.born_before.clone(),
            suppress: analysis::read_suppressions(&self.suppressions)?,
        };
        Ok(Query { at: self.at.clone(), filter })
    }
}

/// Opens a trace, with a sign of life on standard error if that takes a while.
pub fn open(path: &Path) -> Result<Trace> {
    const LARGE_FILE: u64 = 16 << 20;
    let style = ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let show = move |step| match step {
        Opening::Reading { done, total: total @ LARGE_FILE.. } => {
            bar.set_length(total);
            bar.set_position(done);
        }
        Opening::Reading { .. } => {}
        Opening::Waiting => {
            bar.set_style(ProgressStyle::default_spinner());
            bar.set_message("waiting for the collector to finish the trace");
        }
    };
    analysis::open_with_progress(path, Arc::new(show))
}

pub fn moment(text: &str) -> Result<Moment, String> {
    let text = text.trim();
    Ok(match text.to_lowercase().as_str() {
        "end" => Moment::End,
        "peak" => Moment::Peak,
        _ => match values::time(text) {
            Ok(time) => Moment::Time(time.into()),
            Err(_) => Moment::Snapshot(text.into()),
        },
    })
}

fn pattern(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("{cause}; in a regular expression, put \\ before ( [ {{ * + or ? to match it")
    })
}
