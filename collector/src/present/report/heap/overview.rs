//! `retainers` without a site: the largest holders, each with a tree of what it points to.

use std::cmp::Reverse;

use hashbrown::HashSet;

use super::retainers::{unreachable, whose};
use super::words;
use crate::analysis::heap::{Graphs, Holder, Holders};
use crate::analysis::{Profile, SiteId};
use crate::present::terminal::text::{keep_start, width};
use crate::present::terminal::units::{self, counted};
use crate::present::terminal::{Page, Tone};
use crate::trace::Amount;

/// How many routes are shown for each holder that was asked for.
const ROUTES_PER_ROW: usize = 3;

/// Returns the site that is most worth a closer look.
pub fn write(page: &mut Page, graphs: &Graphs, found: &Holders, rows: usize) -> Option<SiteId> {
    let (shown, rest) = found.holders.split_at(rows.min(found.holders.len()));
    let routes = largest_routes(found, shown, rows.saturating_mul(ROUTES_PER_ROW));
    page.gap();
    if !shown.is_empty() {
        line(page, "holds", 0, "holder, and the blocks that its pointers lead to", Tone::Faint);
    }
    for holder in shown {
        let parts =
            [words::holder(holder), whose(graphs, holder), counted(holder.retained.count, "block")];
        let text = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(", ");
        line(page, &units::bytes(holder.retained.bytes), 0, &text, Tone::Strong);
        let mut pending: Vec<_> = holder.firsts.iter().rev().map(|&id| (id, 1)).collect();
        while let Some((id, depth)) = pending.pop() {
            if routes.contains(&id) {
                let in_full = depth == 1 && holder.kind.is_none();
                let text = describe(graphs.selection.profile, found, id, in_full);
                line(page, &units::bytes(found.routes[id].total.bytes), depth, &text, Tone::Plain);
                pending.extend(found.routes[id].children.iter().rev().map(|&id| (id, depth + 1)));
            }
        }
    }
    if !rest.is_empty() {
        let sum: Amount = rest.iter().map(|holder| holder.retained).sum();
        let text = format!("{}; --top shows more", counted(rest.len() as u64, "more holder"));
        line(page, &units::bytes(sum.bytes), 0, &text, Tone::Faint);
    }
    unreachable(page, graphs, found);

    let sites = routes.iter().filter_map(|&id| found.routes[id].sites.first());
    let least = sites.clone().map(|it| it.1.bytes).max()? / 4;
    let large: HashSet<_> = sites.filter(|it| it.1.bytes >= least).map(|it| it.0).collect();
    graphs.selection.sites().iter().map(|site| site.id).find(|site| large.contains(site))
}

/// What does not fit goes on in the next line, so that the tree keeps its shape.
fn line(page: &mut Page, figure: &str, depth: usize, text: &str, tone: Tone) {
    let mut start = format!("{figure:>8}  {}", "  ".repeat(depth.min(page.screen.width / 8)));
    let indent = " ".repeat(width(&start) + 4);
    for (index, phrase) in text.split_inclusive(", ").enumerate() {
        if index > 0 && width(&start) + width(phrase.trim_end()) > page.screen.width {
            page.line(&keep_start(start.trim_end(), page.screen.width), tone);
            start.clone_from(&indent);
        }
        start += phrase;
    }
    page.line(&keep_start(&start, page.screen.width), tone);
}

/// `entry.payload -> 1,500 char, from #2 add_entry service.c:15`
fn describe(profile: &Profile, found: &Holders, id: usize, in_full: bool) -> String {
    let route = &found.routes[id];
    let mut hops = Vec::new();
    if in_full {
        hops.extend(route.parent.into_iter().flat_map(|id| found.path(id, units::exact)));
        hops.extend(route.root.clone());
        hops.extend((!route.entry.is_empty()).then(|| route.entry.clone()));
    } else {
        hops.push(route.link.clone());
    }
    let blocks = match route.own.count {
        0 => "blocks that are filtered out".into(),
        count => words::blocks(profile, route.class, count),
    };
    let mut phrases = vec![format!("{} -> {blocks}", words::hops(hops)).trim_start().into()];
    phrases.extend(
        route
            .inner
            .iter()
            .map(|inner| format!("linked by {}", words::hops(vec![inner.link.clone()]))),
    );
    phrases.extend(route.cut.then(|| "with all that they lead to".into()));
    phrases.extend(route.sites.first().map(|&(site, _)| {
        let others = match route.sites.len() as u64 - 1 {
            0 => String::new(),
            more => format!(" and {}", counted(more, "more site")),
        };
        format!("from {}{others}", words::site(profile, site))
    }));
    let is_shared = |id: usize| found.routes[id].retained_bytes < found.routes[id].total.bytes / 2;
    phrases.extend(
        (is_shared(id) && !route.parent.is_some_and(is_shared))
            .then(|| "also held in other ways".into()),
    );
    phrases.join(", ")
}

/// A route is never larger than its parent, so the chosen ones form trees.
fn largest_routes(found: &Holders, holders: &[Holder], limit: usize) -> HashSet<usize> {
    let all: Amount = holders.iter().map(|holder| holder.retained).sum();
    let mut routes: Vec<_> = holders.iter().flat_map(|holder| &holder.firsts).copied().collect();
    let mut next = 0;
    while let Some(&id) = routes.get(next) {
        routes.extend(&found.routes[id].children);
        next += 1;
    }
    routes.retain(|&id| found.routes[id].total.bytes >= all.bytes / 10 / limit.max(1) as u64);
    routes.sort_by_key(|&id| (Reverse(found.routes[id].total.bytes), id));
    routes.into_iter().take(limit).collect()
}
