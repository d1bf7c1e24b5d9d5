//! `check --max-leaked`: the leaked bytes, and every reason why there may be more.

use anyhow::Result;

use super::{about, leaks};
use crate::analysis::heap::{Graphs, Leaks};
use crate::analysis::{Estimate, Gap, Selection};
use crate::present::report::check::{Gate, Verdict};
use crate::present::terminal::{Page, Tone};
use crate::trace::Amount;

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

    /// Writes the verdict, and returns whether it passes. `whole` if the traces can be judged.
    pub fn judge(
        &self,
        page: &mut Page,
        limit: u64,
        baseline: Option<&Leaked>,
        (gate, mut whole): (&Gate, bool),
    ) -> bool {
        let value = self.bytes();
        let verdict = Verdict {
            name: "leaked",
            is_bytes: true,
            value: Estimate { value, low: value, high: value },
            at_least: None,
            limit,
            baseline: baseline.map(Leaked::bytes),
        };
        page.field("graph", Tone::Faint, &about::description(&self.graphs));
        leaks::suppressed(page, &self.leaks);
        // A process without a graph can't have leaked more than it had.
        let may_matter = |gap: &Gap| match gap {
            Gap::NoGraph(missing) => {
                let unseen: Amount = missing.iter().map(|&(_, live)| live).sum();
                verdict.passes() && value.saturating_add(unseen.bytes) > limit
            }
            _ => true,
        };
        let gaps = Vec::from_iter(self.graphs.gaps().into_iter().filter(may_matter));
        whole &= gate.accepts(page, self.graphs.selection.trace, &gaps, "trace");
        if let Some(Leaked { graphs, .. }) = baseline {
            let gaps = graphs.gaps().into_iter().filter(|gap| !matches!(gap, Gap::NoGraph(_)));
            whole &= gate.accepts(page, graphs.selection.trace, &Vec::from_iter(gaps), "baseline");
        }
        verdict.write(page, whole);
        if !verdict.passes() {
            leaks::table(page, self.graphs.selection.profile, &self.leaks, ROWS);
        }
        whole && verdict.passes()
    }
}
