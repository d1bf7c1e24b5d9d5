//! `check --max-leaked`: the leaked bytes, and every reason why there may be more.

use anyhow::Result;

use super::{about, leaks};
use crate::analysis::heap::{Graphs, Leaks};
use crate::analysis::{Estimate, Moment, Selection};
use crate::output::{Page, Tone};
use crate::present::report::check::Verdict;
use crate::trace::{Amount, GraphReason};

const ROWS: usize = 5;

pub struct Leaked<'s> {
    graphs: Graphs<'s>,
    leaks: Leaks,
}

impl<'s> Leaked<'s> {
    pub fn new(selection: &'s Selection<'s>) -> Result<Self> {
        let graphs = selection.graphs()?;
        Ok(Self { leaks: graphs.leaks()?, graphs })
    }

    pub fn bytes(&self) -> u64 {
        self.leaks.total.bytes
    }

    /// Writes the verdict, and returns whether it passes.
    pub fn judge(&self, page: &mut Page, limit: u64, baseline: Option<&Leaked>) -> bool {
        let value = self.bytes();
        let verdict = Verdict {
            name: "leaked",
            is_bytes: true,
            value: Estimate { value, low: value, high: value },
            limit,
            baseline: baseline.map(Leaked::bytes),
        };
        let mut doubts = self.doubts();
        // A process without a graph can't have leaked more than it had.
        let unseen: Amount = self.graphs.unexamined().iter().map(|&(_, live)| live).sum();
        if verdict.passes() && value.saturating_add(unseen.bytes) > limit {
            let advice = |text| format!("{text}; --pid checks only some processes");
            doubts.extend(about::unexamined(&self.graphs).map(advice));
        }
        let earlier = baseline.into_iter().flat_map(Leaked::doubts);
        doubts.extend(earlier.map(|doubt| format!("in the baseline, {doubt}")));

        page.field("graph", Tone::Faint, &about::description(&self.graphs));
        leaks::suppressed(page, &self.leaks);
        for doubt in doubts.iter().take(ROWS) {
            page.field("FAILED", Tone::Bad, &format!("the leaks can't be known: {doubt}"));
        }
        verdict.write(page, doubts.is_empty() && self.graphs.selection.coverage().complete);
        if !verdict.passes() {
            leaks::table(page, self.graphs.selection.profile, &self.leaks, ROWS);
        }
        doubts.is_empty() && verdict.passes()
    }

    fn doubts(&self) -> Vec<String> {
        let (selection, mut doubts) = (self.graphs.selection, Vec::new());
        for info in self.graphs.chosen.iter().map(|graph| &graph.info) {
            let spots = info.blind_spots.iter().filter(|spot| spot.hides_pointers);
            doubts.extend(spots.map(|spot| spot.text.clone()));
            let automatic = matches!(info.reason, GraphReason::Growth | GraphReason::Period);
            if automatic && selection.query.at == Moment::End {
                let process = about::process(selection.trace, info.process);
                let last = about::when(info);
                doubts.push(format!("{process} has no graph at its end; the last is {last}"));
            }
        }
        doubts.sort();
        doubts.dedup();
        doubts
    }
}
