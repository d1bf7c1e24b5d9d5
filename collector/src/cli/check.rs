//! `heaptrace check`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::arguments::{Limit, Reading};
use crate::analysis::{self, Measure, Metric, Profile, Selection};
use crate::output::{self, Page, Screen};
use crate::present::report::check::{self, Verdict};
use crate::present::report::header;
use crate::present::report::heap::check::Leaked;

/// The status of a trace that does not pass.
const FAILED: u8 = 1;

#[derive(Args)]
#[command(after_help = "A LIMIT is absolute (200M, 50000) or relative to the baseline (+5%, +2M).
Exit status: 0 passed, 1 over a limit or incomplete, 2 an error.")]
pub struct Check {
    /// The trace that relative limits refer to
    #[arg(long, value_name = "TRACE")]
    baseline: Option<PathBuf>,
    /// The highest peak that passes
    #[arg(long, value_name = "LIMIT", value_parser = Limit::of_bytes, allow_hyphen_values = true)]
    max_peak: Option<Limit>,
    /// The most allocations that pass
    #[arg(long, value_name = "LIMIT", value_parser = Limit::of_count, allow_hyphen_values = true)]
    max_allocations: Option<Limit>,
    /// The most leaked bytes that pass; needs a heap graph
    #[arg(long, value_name = "LIMIT", value_parser = Limit::of_bytes, allow_hyphen_values = true)]
    max_leaked: Option<Limit>,
    #[command(flatten)]
    reading: Reading,
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let limits = [self.max_peak, self.max_allocations, self.max_leaked];
        ensure!(
            limits.iter().any(Option::is_some),
            "there is nothing to check; give a limit such as --max-peak 200M (see --help)"
        );
        ensure!(
            self.baseline.is_some() || !limits.iter().flatten().any(|limit| limit.is_relative()),
            "a relative limit needs --baseline TRACE"
        );
        let baseline = self.baseline.as_deref().map(analysis::open).transpose()?;
        let baseline = baseline.as_ref().map(Profile::new);
        let trace = self.reading.open()?;
        let profile = Profile::new(&trace);
        let query = self.reading.filters.query()?;
        let selection =
            profile.select(&query.with_pids_of(&trace, baseline.as_ref().map(|it| it.trace)))?;
        let baseline = (baseline.as_ref())
            .map(|it| {
                it.select(&query.with_pids_of(it.trace, Some(&trace))).context("in the baseline")
            })
            .transpose()?;

        let mut page = Page::new(Screen::stdout());
        let mut passes = self.judge(&mut page, &selection, baseline.as_ref());
        if let Some(limit) = self.max_leaked {
            let leaked = Leaked::new(&selection)?;
            let before = baseline.as_ref().filter(|_| limit.is_relative()).map(Leaked::new);
            let before = before.transpose().context("in the baseline")?;
            let limit = limit.over(before.as_ref().map_or(0, Leaked::bytes));
            passes &= leaked.judge(&mut page, limit, before.as_ref());
        }
        baseline.iter().chain([&selection]).try_for_each(|it| it.trace.check_reads())?;
        output::print(&page.finish())?;
        Ok(if passes { ExitCode::SUCCESS } else { ExitCode::from(FAILED) })
    }

    fn judge(&self, page: &mut Page, selection: &Selection, baseline: Option<&Selection>) -> bool {
        header::title(page, selection);
        let mut whole = check::is_whole(page, selection, "trace");
        whole &= baseline.is_none_or(|baseline| check::is_whole(page, baseline, "baseline"));
        let mut passes = whole;
        for (name, measure, limit) in [
            ("peak", Measure::PeakBytes, self.max_peak),
            ("allocations", Measure::Of(Metric::Allocations), self.max_allocations),
        ] {
            let Some(limit) = limit else { continue };
            let of = |side: &Selection| side.total.measure(measure, side.sample_bytes());
            let before = baseline.map(|baseline| of(baseline).value);
            let verdict = Verdict {
                name,
                is_bytes: measure.is_bytes(),
                value: of(selection),
                limit: limit.over(before.unwrap_or(0)),
                baseline: before,
            };
            verdict.write(page, whole);
            if !verdict.passes() {
                check::causes(page, selection, baseline, measure);
                passes = false;
            }
        }
        passes
    }
}
