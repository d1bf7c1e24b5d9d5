//! Sums by something other than the site.

use std::cmp::Reverse;

use crate::analysis::replay::{at_least_zero, peaks};
use crate::analysis::{Figures, Metric, Moment, Role, Selection};
use crate::trace::{Amount, ModuleId, ProcessId, Table, ThreadId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    Site,
    Type,
    Thread,
    Package,
    Module,
    Process,
}

impl Selection<'_> {
    pub fn by_thread(&self) -> Vec<(ThreadId, Figures)> {
        self.ranked(self.sum_by(|origin| Some(self.trace.origins[origin].thread)))
    }

    /// By the module of each origin's charged call. Generated code and pseudo-frames have none.
    pub fn by_module(&self) -> Vec<(Option<ModuleId>, Figures)> {
        self.ranked(self.sum_by(|id| Some(self.profile.charged_call(id).module)))
    }

    /// By the package of each origin's charged call, and whether that is the application.
    pub fn by_package(&self) -> Vec<((&str, bool), Figures)> {
        self.ranked(self.sum_by(|id| {
            let call = self.profile.charged_call(id);
            Some((&*call.package, call.role == Role::Own))
        }))
    }

    /// Every chosen process image, even one that never allocated. Its `peak` is its own, not its
    /// share of the overall one.
    pub fn by_process(&self) -> Vec<(ProcessId, Figures)> {
        let mut sums = Table::from(vec![Figures::default(); self.has_process.len()]);
        for (origin, figures) in self.origins() {
            let figures = Figures { peak: Amount::ZERO, ..*figures };
            sums[self.trace.origins[origin].process] += &figures;
        }
        for (origin, &share) in peaks::at_own_peaks(self.trace, &self.range).entries() {
            if self.has_origin[origin] {
                sums[self.trace.origins[origin].process].peak += at_least_zero(share);
            }
        }
        let chosen =
            sums.entries().filter(|&(id, _)| self.has_process[id]).map(|(id, &(mut sum))| {
                let variances =
                    self.sample_bytes().map(|sample| sum.variances_of(sum.peak, sample));
                sum.variances[Metric::PeakBytes as usize] = variances.unwrap_or_default().1;
                (id, sum)
            });
        self.ranked(chosen.collect())
    }

    fn ranked<K>(&self, mut sums: Vec<(K, Figures)>) -> Vec<(K, Figures)> {
        sums.sort_by_key(|(_, figures)| self.rank(figures));
        sums
    }

    /// The order of a list: by the share of the peak, or by what is live at a moment before the end.
    pub(super) fn rank(&self, figures: &Figures) -> impl Ord + use<> {
        let chosen = if self.query.at == Moment::End { figures.peak } else { figures.live };
        Reverse((chosen.bytes, figures.live.bytes, figures.allocated.count))
    }
}
