//! `heaptrace check`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::arguments::gate::{bytes_limit, count_limit, gap_name};
use super::arguments::{self, Reading};
use super::output::print_page;
use crate::analysis::gate::{Gate, Limit};
use crate::analysis::{GapName, Profile};
use crate::present::report::{check, header};
use crate::present::terminal::Page;

/// The status of a trace that does not pass.
const FAILED: u8 = 1;

#[derive(Args)]
#[command(after_help = "A LIMIT is absolute (200M, 50000) or relative to the baseline (+5%, +2M).
A GAP is events, allocator, untraced, unexplained, crash, no-match or graph, or one of those in one
program, as in untraced:git.
Exit status: 0 passed, 1 over a limit or not all seen, 2 an error.")]
pub struct Check {
    /// The trace that relative limits refer to
    #[arg(long, value_name = "TRACE")]
    baseline: Option<PathBuf>,
    /// The highest peak that passes
    #[arg(long, value_name = "LIMIT", value_parser = bytes_limit, allow_hyphen_values = true)]
    max_peak: Option<Limit>,
    /// The most allocations that pass
    #[arg(long, value_name = "LIMIT", value_parser = count_limit, allow_hyphen_values = true)]
    max_allocations: Option<Limit>,
    /// The most bytes that may be allocated in all, freed or not
    #[arg(long, value_name = "LIMIT", value_parser = bytes_limit, allow_hyphen_values = true)]
    max_allocated: Option<Limit>,
    /// The most leaked bytes that pass; needs a heap graph
    #[arg(long, value_name = "LIMIT", value_parser = bytes_limit, allow_hyphen_values = true)]
    max_leaked: Option<Limit>,
    /// Pass in spite of this gap in what was seen; may be repeated
    #[arg(long, value_name = "GAP", value_delimiter = ',', value_parser = gap_name)]
    allow: Vec<GapName>,
    #[command(flatten)]
    reading: Reading,
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let Self { max_peak, max_allocations, max_allocated, max_leaked, allow: allowed, .. } =
            self;
        let limits = [max_peak, max_allocations, max_allocated, max_leaked];
        ensure!(
            limits.iter().any(Option::is_some),
            "there is nothing to check; give a limit such as --max-peak 200M (see --help)"
        );
        ensure!(
            self.baseline.is_some() || !limits.iter().flatten().any(|limit| limit.is_relative()),
            "a relative limit needs --baseline TRACE"
        );
        let old_trace = self.baseline.as_deref().map(arguments::open).transpose()?;
        let trace = arguments::open(&self.reading.trace)?;
        let profile = self.reading.sites.profile(&trace);
        let old_profile = old_trace.as_ref().map(|it| Profile::corrected(it, &profile.corrections));
        let query = self.reading.filters.query()?;
        let selection = profile.select(&query.with_pids_of(&trace, old_trace.as_ref()))?;
        let baseline =
            old_profile.as_ref().map(|it| it.select(&query.with_pids_of(it.trace, Some(&trace))));
        let baseline = baseline.transpose().context("in the baseline")?;

        let gate = Gate { max_peak, max_allocations, max_allocated, max_leaked, allowed };
        let judgement = gate.judge(&selection, baseline.as_ref())?;
        let mut page = Page::stdout();
        header::title(&mut page, &selection);
        check::write(&mut page, &judgement);
        baseline.iter().try_for_each(|it| it.trace.check_reads())?;
        print_page(&selection, page)?;
        Ok(if judgement.passes() { ExitCode::SUCCESS } else { ExitCode::from(FAILED) })
    }
}
