//! Sums by something other than the site.

use std::cmp::Reverse;

use crate::analysis::replay::arithmetic::at_least_zero;
use crate::analysis::replay::peaks;
use crate::analysis::{Figures, Moment, Selection};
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

#[derive(Clone, Debug)]
pub struct Group<K> {
    pub key: K,
    pub figures: Figures,
}

impl Selection<'_> {
    pub fn by_type(&self) -> Vec<Group<TypeId>> {
        self.ranked(self.sum_by(|_| Some(TypeId::UNKNOWN)))
    }

    pub fn by_thread(&self) -> Vec<Group<ThreadId>> {
        self.ranked(self.sum_by(|origin| Some(self.trace.origins[origin].thread)))
    }

    /// By the module of the call that names the site. Generated code and pseudo-frames have none.
    pub fn by_module(&self) -> Vec<Group<Option<ModuleId>>> {
        let sites = self.profile.sites();
        self.ranked(self.sum_by(|id| Some(self.profile.naming_call(sites.of_origin[id]).module)))
    }

    /// Every chosen process image, even one that never allocated. Its `peak` is its own, not its
    /// share of the overall one.
    pub fn by_process(&self) -> Vec<Group<ProcessId>> {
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
        let chosen = sums.entries().filter(|&(id, _)| self.processes[id]).map(|(id, &sum)| {
            let mut sum = sum;
            let variances = self.sample_bytes().map(|sample| sum.variances_of(sum.peak, sample));
            sum.variances.peak_bytes = variances.unwrap_or_default().1;
            (id, sum)
        });
        self.ranked(chosen.collect())
    }

    fn ranked<K>(&self, sums: Vec<(K, Figures)>) -> Vec<Group<K>> {
        let mut groups: Vec<_> =
            sums.into_iter().map(|(key, figures)| Group { key, figures }).collect();
        groups.sort_by_key(|Group { figures, .. }| {
            let chosen = if self.query.at == Moment::End { figures.peak } else { figures.live };
            Reverse((chosen.bytes, figures.live.bytes, figures.allocated.count))
        });
        groups
    }
}
