//! The verdicts of `check`: figures against their limits, and the gaps that keep a trace from passing.

use std::borrow::Cow;

use anyhow::{Context, Result};

use super::heap::{Graphs, Leaks};
use super::{Estimate, Gap, GapName, Metric, Selection};
use crate::symbols::has_function;
use crate::trace::Trace;

/// Percentages are kept in millionths of the baseline, so that +10% of 1000 is exactly 1100.
const WHOLE: i128 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Absolute(u64),
    /// Added to the baseline.
    Offset(i128),
    /// This many millionths of the baseline are added to it.
    Share(i128),
}

impl Limit {
    pub fn is_relative(self) -> bool {
        !matches!(self, Self::Absolute(_))
    }

    /// The highest value that passes.
    pub fn over(self, baseline: u64) -> u64 {
        let baseline = i128::from(baseline);
        let limit = match self {
            Self::Absolute(limit) => limit.into(),
            Self::Offset(offset) => baseline + offset,
            Self::Share(share) => baseline * (WHOLE + share) / WHOLE,
        };
        limit.clamp(0, u64::MAX.into()) as u64
    }
}

/// What a trace must meet.
pub struct Gate {
    pub max_peak: Option<Limit>,
    pub max_allocations: Option<Limit>,
    pub max_allocated: Option<Limit>,
    pub max_leaked: Option<Limit>,
    pub allowed: Vec<GapName>,
}

pub struct Judgement<'s> {
    /// Those of the trace, and then those of the baseline.
    pub gaps: Vec<Gaps<'s>>,
    pub verdicts: Vec<Verdict<'s>>,
}

/// The gaps of one trace, by whether the gate may pass in spite of them.
pub struct Gaps<'s> {
    pub trace: &'s Trace,
    pub accepted: Vec<Gap>,
    pub refused: Vec<Gap>,
}

/// A figure and its limit.
pub struct Verdict<'s> {
    pub figure: Gated<'s>,
    pub value: Estimate,
    /// The least that the figure can be. It is below `value` if that is only an upper bound.
    pub at_least: u64,
    pub limit: u64,
    pub baseline: Option<u64>,
    /// No gap was refused. Otherwise being under the limit means nothing.
    pub is_whole: bool,
}

/// Which figure it is, with what explains it.
pub enum Gated<'s> {
    /// With the selection that it is from, and the baseline's.
    Metric(Metric, Vec<Cow<'s, Selection<'s>>>),
    /// With the gaps of the graphs, in the order of [`Judgement::gaps`].
    Leaked(Graphs<'s>, Leaks, Vec<Gaps<'s>>),
}

impl Judgement<'_> {
    pub fn passes(&self) -> bool {
        self.verdicts.iter().all(|verdict| verdict.is_whole && verdict.excess() == 0)
    }
}

impl Verdict<'_> {
    pub fn excess(&self) -> u64 {
        self.value.value.saturating_sub(self.limit)
    }

    /// Whether the limit lies within the error of sampling.
    pub fn is_too_close(&self) -> bool {
        !self.value.is_exact() && (self.value.low..=self.value.high).contains(&self.limit)
    }

    /// Whether it fails by its upper bound alone.
    pub fn may_be_within(&self) -> bool {
        self.excess() > 0 && self.at_least <= self.limit
    }
}

impl Gate {
    pub fn judge<'s>(
        &self,
        selection: &'s Selection<'s>,
        baseline: Option<&'s Selection<'s>>,
    ) -> Result<Judgement<'s>> {
        let sides = || [selection].into_iter().chain(baseline);
        let gaps = Vec::from_iter(sides().map(|it| self.split_gaps(it.trace, self.gaps_of(it))));
        let is_whole = gaps.iter().all(|it| it.refused.is_empty());
        let verdict = |figure, value, at_least, limit: Limit, baseline: Option<u64>| {
            let limit = limit.over(baseline.unwrap_or(0));
            Verdict { figure, value, at_least, limit, baseline, is_whole }
        };
        let mut verdicts = Vec::new();
        if let Some(limit) = self.max_peak {
            let peaks = Vec::from_iter(sides().map(Selection::own_peak));
            let (value, at_least) = (peaks[0].estimate(), peaks[0].at_least);
            let before = peaks.get(1).map(|it| it.at_most);
            let sides = peaks.into_iter().map(|it| it.selection).collect();
            let figure = Gated::Metric(Metric::PeakBytes, sides);
            verdicts.push(verdict(figure, value, at_least, limit, before));
        }
        let totals = [
            (Metric::Allocations, self.max_allocations),
            (Metric::AllocatedBytes, self.max_allocated),
        ];
        for (metric, limit) in totals {
            let Some(limit) = limit else { continue };
            let value = selection.total.estimate(metric, selection.sample_bytes());
            let figure = Gated::Metric(metric, sides().map(Cow::Borrowed).collect());
            let before = baseline.map(|it| it.total.get(metric));
            verdicts.push(verdict(figure, value, value.value, limit, before));
        }
        if let Some(limit) = self.max_leaked {
            let baseline = baseline.filter(|_| limit.is_relative());
            verdicts.push(self.judge_leaks(selection, baseline, limit, is_whole)?);
        }
        Ok(Judgement { gaps, verdicts })
    }

    fn judge_leaks<'s>(
        &self,
        selection: &'s Selection<'s>,
        baseline: Option<&'s Selection<'s>>,
        limit: Limit,
        is_whole: bool,
    ) -> Result<Verdict<'s>> {
        let search = |it: &'s Selection<'s>| it.graphs().and_then(|it| Ok((it.leaks()?, it)));
        let (leaks, graphs) = search(selection)?;
        let before = baseline.map(search).transpose().context("in the baseline")?;
        let (value, baseline) = (leaks.total.bytes, before.as_ref().map(|it| it.0.total.bytes));
        let limit = limit.over(baseline.unwrap_or(0));
        // A process without a graph can't have leaked more than it had.
        let could_tip = |unseen: u64| value <= limit && value.saturating_add(unseen) > limit;
        let gaps_of_graphs = |graphs: &Graphs<'s>, is_baseline: bool| {
            let mut gaps = graphs.gaps();
            gaps.retain(|gap| match gap {
                Gap::NoGraph(unseen) => !is_baseline && could_tip(unseen.live.bytes),
                _ => true,
            });
            self.split_gaps(graphs.selection.trace, gaps)
        };
        let mut gaps = vec![gaps_of_graphs(&graphs, false)];
        gaps.extend(before.map(|it| gaps_of_graphs(&it.1, true)));
        let is_whole = is_whole && gaps.iter().all(|it| it.refused.is_empty());
        let figure = Gated::Leaked(graphs, leaks, gaps);
        let (value, at_least) = (Estimate::exact(value), value);
        Ok(Verdict { figure, value, at_least, limit, baseline, is_whole })
    }

    /// A function that never allocates is in no stack, so `--match` finds nothing. A gate on zero
    /// allocations passes all the same if the program has that function.
    fn gaps_of(&self, selection: &Selection) -> Vec<Gap> {
        let pattern = selection.query.filter.pattern.as_ref();
        let is_zero =
            [self.max_allocations, self.max_allocated].contains(&Some(Limit::Absolute(0)));
        let pattern = pattern.filter(|_| is_zero);
        let names_function = || pattern.is_some_and(|it| has_function(selection.trace, it));
        let mut gaps = selection.coverage().gaps;
        gaps.retain(|gap| *gap != Gap::NoMatch || !names_function());
        gaps
    }

    fn split_gaps<'s>(&self, trace: &'s Trace, gaps: Vec<Gap>) -> Gaps<'s> {
        let (accepted, refused) = gaps.into_iter().partition(|gap| gap.is_accepted(&self.allowed));
        Gaps { trace, accepted, refused }
    }
}
