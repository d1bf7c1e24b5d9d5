//! `heaptrace check`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::arguments::{self, Limit, Reading, gap_name};
use crate::analysis::{Gap, GapName, Measure, Metric, Profile, Selection};
use crate::present::report::check::{Gate, Verdict};
use crate::present::report::heap::check::Leaked;
use crate::present::report::{check, header};
use crate::present::terminal::{Page, Screen};
use crate::symbols;
use crate::system::destination;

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
    #[arg(long, value_name = "LIMIT", value_parser = Limit::of_bytes, allow_hyphen_values = true)]
    max_peak: Option<Limit>,
    /// The most allocations that pass
    #[arg(long, value_name = "LIMIT", value_parser = Limit::of_count, allow_hyphen_values = true)]
    max_allocations: Option<Limit>,
    /// The most leaked bytes that pass; needs a heap graph
    #[arg(long, value_name = "LIMIT", value_parser = Limit::of_bytes, allow_hyphen_values = true)]
    max_leaked: Option<Limit>,
    /// Pass in spite of this gap in what was seen; may be repeated
    #[arg(long, value_name = "GAP", value_delimiter = ',', value_parser = gap_name)]
    allow: Vec<GapName>,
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
        let baseline = self.baseline.as_deref().map(arguments::open).transpose()?;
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
        header::title(&mut page, &selection);
        let gate = Gate { allowed: self.allow.clone() };
        let mut whole = gate.accepts(&mut page, &trace, &self.gaps(&selection), "trace");
        if let Some(baseline) = &baseline {
            whole &= gate.accepts(&mut page, baseline.trace, &self.gaps(baseline), "baseline");
        }
        let mut passes = self.judge(&mut page, &selection, baseline.as_ref(), whole) && whole;
        if let Some(limit) = self.max_leaked {
            let leaked = Leaked::new(&selection)?;
            let before = baseline.as_ref().filter(|_| limit.is_relative()).map(Leaked::new);
            let before = before.transpose().context("in the baseline")?;
            let limit = limit.over(before.as_ref().map_or(0, Leaked::bytes));
            passes &= leaked.judge(&mut page, limit, before.as_ref(), (&gate, whole));
        }
        baseline.iter().chain([&selection]).try_for_each(|it| it.trace.check_reads())?;
        destination::print(&page.finish())?;
        Ok(if passes { ExitCode::SUCCESS } else { ExitCode::from(FAILED) })
    }

    /// Returns whether the peak and the allocations are within their limits.
    fn judge(
        &self,
        page: &mut Page,
        selection: &Selection,
        baseline: Option<&Selection>,
        whole: bool,
    ) -> bool {
        let mut passes = true;
        let mut write = |verdict: Verdict, sides: (&Selection, Option<&Selection>), measure| {
            verdict.write(page, whole);
            if !verdict.passes() {
                check::causes(page, sides.0, sides.1, measure);
                passes = false;
            }
        };
        if let Some(limit) = self.max_peak {
            let (peak, before) = (selection.own_peak(), baseline.map(Selection::own_peak));
            let baseline = before.as_ref().map(|it| it.at_most);
            let verdict = Verdict {
                name: "peak",
                is_bytes: true,
                value: peak.estimate(),
                at_least: Some(peak.at_least).filter(|&low| low < peak.at_most),
                limit: limit.over(baseline.unwrap_or(0)),
                baseline,
            };
            let sides = (&*peak.selection, before.as_ref().map(|it| &*it.selection));
            write(verdict, sides, Measure::PeakBytes);
        }
        if let Some(limit) = self.max_allocations {
            let before = baseline.map(|it| it.total.allocated.count);
            let verdict = Verdict {
                name: "allocations",
                is_bytes: false,
                value: selection.total.estimate(Metric::Allocations, selection.sample_bytes()),
                at_least: None,
                limit: limit.over(before.unwrap_or(0)),
                baseline: before,
            };
            write(verdict, (selection, baseline), Measure::Of(Metric::Allocations));
        }
        passes
    }

    /// A function that never allocates is in no stack. So a gate on that passes if the program has it.
    fn gaps(&self, selection: &Selection) -> Vec<Gap> {
        let names_function = || {
            let pattern = selection.query.filter.pattern.as_ref();
            self.max_allocations == Some(Limit::Absolute(0))
                && pattern.is_some_and(|pattern| symbols::has_function(selection.trace, pattern))
        };
        let mut gaps = selection.coverage().gaps;
        gaps.retain(|gap| *gap != Gap::NoMatch || !names_function());
        gaps
    }
}
