//! The holders and their routes as one tree of bounded size, for a reader to open level by level.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::{Holder, Holders};
use crate::trace::Amount;

pub struct OutlineRow<'h> {
    /// Its place in the outline.
    pub parent: Option<usize>,
    pub item: OutlineItem<'h>,
    /// With all the rows below it.
    pub amount: Amount,
}

pub enum OutlineItem<'h> {
    Holder(&'h Holder),
    /// With how many routes of single blocks are skipped before it.
    Route(usize, usize),
    /// So many smaller siblings.
    Rest(u64),
    /// The routes that are skipped before its siblings, with their side branches.
    Skipped(u64),
}

impl Holders {
    /// Each row comes after its parent and its larger siblings. Half of the `limit` goes to the largest
    /// routes, and half to the main route of each of the largest sites.
    pub fn outline(&self, limit: usize) -> Vec<OutlineRow<'_>> {
        let kept = self.main_routes(limit / 2);
        let mut rows = Vec::new();
        let is_kept = |it: &&Holder| it.firsts.iter().any(|id| kept.contains(id));
        let (shown, rest): (Vec<_>, Vec<_>) = self.largest().into_iter().partition(is_kept);
        for holder in shown {
            let item = OutlineItem::Holder(holder);
            rows.push(OutlineRow { parent: None, item, amount: holder.retained });
        }
        rows.extend(rest_row(None, rest.iter().map(|it| it.retained)));
        let mut next = 0;
        while let Some(row) = rows.get(next) {
            let (children, may_skip) = match row.item {
                OutlineItem::Holder(holder) => (&holder.firsts[..], false),
                OutlineItem::Route(id, _) => (&self.routes[id].children[..], true),
                OutlineItem::Rest(_) | OutlineItem::Skipped(_) => (&[][..], false),
            };
            let children = children.iter().filter(|&&id| self.routes[id].total.count > 0);
            let (shown, rest): (Vec<usize>, Vec<usize>) =
                children.partition(|it| kept.contains(*it));
            let (mut passed, mut aside) = (0, Amount::ZERO);
            for first in shown {
                let (id, skipped) = if may_skip { self.past_run(first) } else { (first, 0) };
                let (item, amount) = (OutlineItem::Route(id, skipped), self.routes[id].total);
                rows.push(OutlineRow { parent: Some(next), item, amount });
                passed += skipped as u64;
                aside += self.routes[first].total - amount;
            }
            if aside != Amount::ZERO {
                let item = OutlineItem::Skipped(passed);
                rows.push(OutlineRow { parent: Some(next), item, amount: aside });
            }
            rows.extend(rest_row(Some(next), rest.iter().map(|&id| self.routes[id].total)));
            next += 1;
        }
        rows
    }

    /// Up to twice `limit`, each with those that lead to it within its holder.
    fn main_routes(&self, limit: usize) -> HashSet<usize> {
        let ids = (0..self.routes.len()).filter(|&id| self.routes[id].total.count > 0);
        let largest =
            ids.k_smallest_by_key(limit, |&id| (Reverse(self.routes[id].total.bytes), id));
        let mut kept: HashSet<usize> = largest.collect();
        let mut of_site = HashMap::new();
        for (id, route) in self.routes.iter().enumerate() {
            for &(site, amount) in &route.sites {
                let best = of_site.entry(site).or_insert((amount.bytes, id));
                *best = (amount.bytes, id).max(*best);
            }
        }
        for (_, id) in of_site.into_values().k_largest(limit) {
            let is_own = |&it: &usize| self.routes[it].holder == self.routes[id].holder;
            let path = std::iter::successors(Some(id), |&it| self.routes[it].parent.filter(is_own));
            let room = 2 * limit - kept.len();
            let new = path.take_while(|it| !kept.contains(it)).take(room + 1).collect_vec();
            if new.len() <= room {
                kept.extend(new);
            }
        }
        kept
    }
}

fn rest_row<'h>(
    parent: Option<usize>,
    amounts: impl ExactSizeIterator<Item = Amount>,
) -> Option<OutlineRow<'h>> {
    let item = OutlineItem::Rest(amounts.len() as u64);
    (amounts.len() > 0).then(|| OutlineRow { parent, item, amount: amounts.sum() })
}
