//! `retainers`: the largest holders, each with a tree of what it points to, or the paths to one site.

use itertools::Itertools;

use super::{intro, names};
use crate::analysis::heap::{Graphs, Holder, Holders};
use crate::analysis::{Moment, Profile, SiteId, first_and_rest};
use crate::present::report::numbers::amount;
use crate::present::report::places::process;
use crate::present::terminal::{Page, Tone, counted, keep_start, percent, units, width};
use crate::trace::Amount;

/// How many routes are shown for each holder that was asked for.
const ROUTES_PER_ROW: usize = 3;
const DOUBTFUL: &str = "doubtful: only a word in padding, text or unused room points here";

/// Its thread and process, where they tell it apart.
fn whose(graphs: &Graphs, holder: &Holder) -> String {
    let trace = graphs.selection.trace;
    let thread = holder.thread.iter().filter(|_| trace.threads.len() > graphs.chosen.len());
    let process = (graphs.chosen.len() > 1).then(|| process(trace, holder.process));
    thread.map(|name| format!("thread {name}")).chain(process).join(", ")
}

pub fn of_site(page: &mut Page, graphs: &Graphs, site: SiteId, found: &Holders, rows: usize) {
    let profile = graphs.selection.profile;
    let (all, routes) = (found.total(), found.by_size());
    page.field("site", Tone::Faint, &format!("{}: {}", names::site(profile, site), amount(all)));
    let (shown, rest) = first_and_rest(&routes, rows, |&(_, id)| found.routes[id].own);
    for &(holder, id) in shown {
        let (holder, route) = (&found.holders[holder], &found.routes[id]);
        let mut text = format!(
            "{} ({}) held by {}",
            names::blocks(profile, route.class, route.own.count),
            percent(route.own.bytes, all.bytes),
            names::holder(holder),
        );
        let whose = whose(graphs, holder);
        text.extend((!whose.is_empty()).then(|| format!(", {whose}")));
        page.gap();
        page.field(&units::bytes(route.own.bytes), Tone::Strong, &text);
        page.field("", Tone::Plain, &names::path(found, id));
        if found.is_doubtful(id) {
            page.field("", Tone::Warning, &format!("{DOUBTFUL}, so this may be a leak"));
        }
    }
    if let Some((count, sum)) = rest {
        let more = counted(count, "more path");
        page.gap();
        let text = format!("and {} by {more}; --top shows more", units::bytes(sum.bytes));
        page.paragraph(&text, Tone::Faint);
    }
    unreachable(page, graphs, found);
}

/// Closes the list with what has no holder.
fn unreachable(page: &mut Page, graphs: &Graphs, found: &Holders) {
    let (leaked, unreached) = (found.all_leaked(), found.all_unreached());
    let hint = intro::larger_graph(graphs);
    if found.holders.is_empty() || leaked.count > 0 || unreached.count > 0 || hint.is_some() {
        page.gap();
    }
    if leaked.count > 0 {
        page.field("LEAKED", Tone::Bad, &self::leaked(leaked));
    }
    if unreached.count > 0 {
        let text = format!("{} whose holder the graph can't see", amount(unreached));
        page.field("UNKNOWN", Tone::Warning, &text);
    }
    if found.holders.is_empty() && leaked.count == 0 && unreached.count == 0 {
        let at_end = graphs.selection.query.at == Moment::End && hint.is_none();
        let advice = if at_end { "; --at picks another one" } else { "" };
        page.paragraph(&format!("No such block is live in this graph{advice}."), Tone::Plain);
    }
    hint.iter().for_each(|hint| page.note(hint));
}

pub(super) fn leaked(sum: Amount) -> String {
    format!("{} that nothing holds; `heaptrace leaks` lists them", amount(sum))
}

/// Lists the largest holders. Returns the site that is most worth a closer look.
pub fn overview(page: &mut Page, graphs: &Graphs, found: &Holders, rows: usize) -> Option<SiteId> {
    let (shown, rest) = first_and_rest(&found.holders, rows, |holder| holder.retained);
    let routes = found.largest_routes(shown, rows.saturating_mul(ROUTES_PER_ROW));
    page.gap();
    if !shown.is_empty() {
        line(page, "holds", 0, "holder, and the blocks that its pointers lead to", Tone::Faint);
    }
    for holder in shown {
        let parts =
            [names::holder(holder), whose(graphs, holder), counted(holder.retained.count, "block")];
        let text = parts.iter().filter(|it| !it.is_empty()).join(", ");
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
    if let Some((count, sum)) = rest {
        let text = format!("{}; --top shows more", counted(count, "more holder"));
        line(page, &units::bytes(sum.bytes), 0, &text, Tone::Faint);
    }
    unreachable(page, graphs, found);
    found.main_site(graphs.selection, &routes)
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
        hops.extend(route.parent.into_iter().flat_map(|id| names::hops(found, id)));
        hops.extend(route.root.clone());
        hops.extend((!route.entry.is_empty()).then(|| route.entry.clone()));
    } else {
        hops.push(route.link.clone());
    }
    let blocks = match route.own.count {
        0 => "blocks that are filtered out".into(),
        count => names::blocks(profile, route.class, count),
    };
    let mut phrases = vec![format!("{} -> {blocks}", names::shortened(hops)).trim_start().into()];
    phrases.extend(route.doubtful.then(|| DOUBTFUL.into()));
    let link = route.inner.as_ref().map(|inner| names::shortened(vec![inner.link.clone()]));
    phrases.extend(link.map(|link| format!("linked by {link}")));
    phrases.extend(route.cut.then(|| "with all that they lead to".into()));
    phrases.extend(route.sites.first().map(|&(site, _)| {
        let others = match route.sites.len() as u64 - 1 {
            0 => String::new(),
            more => format!(" and {}", counted(more, "more site")),
        };
        format!("from {}{others}", names::site(profile, site))
    }));
    phrases.extend(found.begins_sharing(id).then(|| "also held in other ways".into()));
    phrases.join(", ")
}
