//! What the chosen processes use together, when a page that they share counts once.

use crate::analysis::replay::saturating_sum;
use crate::analysis::{Selection, SiteId};
use crate::trace::{Member, Snapshot, Time, TreeResident};

pub struct Together<'p> {
    /// For an end at which the processes had parted: when they were measured to use the most.
    pub highest_at: Option<Time>,
    /// The chosen ones, read or not.
    pub members: Vec<&'p Member>,
    pub pss: u64,
    /// The bytes of each site's blocks that forks have copies of, largest first.
    pub copied: Vec<(SiteId, u64)>,
}

impl Together<'_> {
    /// How many processes `pss` covers.
    pub fn processes(&self) -> usize {
        self.members.iter().filter(|it| it.pss.is_some()).count()
    }

    pub fn has_forks(&self) -> bool {
        self.members.iter().any(|it| it.is_fork)
    }

    pub fn copied_bytes(&self) -> u64 {
        saturating_sum(self.copied.iter().map(|it| it.1))
    }

    /// Whether the copies, which are in no figure of the heap, are worth a line in the summary.
    pub fn is_surprising(&self) -> bool {
        self.copied_bytes() >= (self.pss / 10).max(4 << 20)
    }
}

impl<'p> Selection<'p> {
    /// At the snapshot, or else at the end. `None` for a lone process.
    pub fn together(&self, snapshot: Option<&Snapshot>) -> Option<Together<'p>> {
        let (trees, time) = (&self.trace.tree_resident, snapshot.map(|it| it.time));
        let chosen = |tree: &'p TreeResident| {
            Vec::from_iter(tree.members.iter().filter(|it| self.has_process[it.process]))
        };
        let pss =
            |tree: &'p TreeResident| saturating_sum(chosen(tree).iter().filter_map(|it| it.pss));
        let exact = trees.iter().find(|it| it.time == time);
        let highest = || trees.iter().filter(|_| snapshot.is_none()).max_by_key(|it| pss(it));
        let tree = exact.or_else(highest)?;
        Some(Together {
            highest_at: tree.time.filter(|_| snapshot.is_none()),
            members: Some(chosen(tree)).filter(|it| !it.is_empty())?,
            pss: pss(tree),
            copied: self.bytes_by_site(tree.copied.iter()),
        })
    }
}
