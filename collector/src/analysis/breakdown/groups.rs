//! Sums by something other than the site.

use std::cmp::Reverse;

use crate::analysis::replay::arithmetic::at_least_zero;
use crate::analysis::replay::peaks;
use crate::analysis::{Figures, Metric, Moment, Selection};
use crate::trace::{Amount, ModuleId, ProcessId, Table, ThreadId, TypeId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    Site,
    Type,
    Thread,
    Module,
    Process,
}

impl Selection<'_> {
    pub fn by_type(&self) -> Vec<(TypeId, Figures)> {
        self.ranked(self.sum_by(|_| Some(TypeId::UNKNOWN)))
    }

    pub fn by_thread(&self) -> Vec<(ThreadId, Figures)> {
        self.ranked(self.sum_by(|origin| Some(self.trace.origins[origin].thread)))
    }

    /// By the module of the call that names the site. Generated code and pseudo-frames have none.
    pub fn by_module(&self) -> Vec<(Option<ModuleId>, Figures)> {
        self.ranked(
            self.sum_by(|id| Some(self.profile.naming_call(self.profile.site_of(id)).module)),
        )
    }

    /// Every chosen process image, even one that never allocated. Its `peak` is its own, not its
    /// share of the overall one.
    pub fn by_process(&self) -> Vec<(ProcessId, Figures)> {
        let mut sums: Table<ProcessId, Figures> =
            self.processes.iter().map(|_| Figures::default()).collect();
        for (origin, figures) in self.origins() {
            let figures = Figures { peak: Amount::ZERO, ..*figures };
            sums[self.trace.origins[origin].process] += &figures;
        }
        for (origin, &share) in peaks::at_own_peaks(self.trace, &self.range).entries() {
            if self.kept[origin] {
                sums[self.trace.origins[origin].process].peak += at_least_zero(share);
            }
        }
        let mut chosen = Vec::from_iter(
            sums.entries().filter(|it| self.processes[it.0]).map(|(id, &it)| (id, it)),
        );
        for (_, sum) in &mut chosen {
            let variances = self.sample_bytes().map(|sample| sum.variances_of(sum.peak, sample));
            sum.variances[Metric::PeakBytes as usize] = variances.unwrap_or_default().1;
        }
        self.ranked(chosen)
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
