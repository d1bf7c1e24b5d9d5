//! `retainers`: the largest holders, each with a tree of what it points to, or the paths to one site.

use itertools::Itertools;

use super::{intro, names};
use crate::analysis::heap::{Graphs, Holder, Holders, Way};
use crate::analysis::{Moment, Profile, SiteId, first_and_rest};
use crate::present::report::numbers::amount;
use crate::present::report::places::process;
use crate::present::terminal::{Page, Tone, counted, keep_start, percent, units, width};
use crate::trace::Amount;

/// How many routes are shown for each holder that was asked for.
const ROUTES_PER_ROW: usize = 3;
/// The room for the path to where a shared holder's blocks begin.
const SHARED_PATH: usize = 120;
pub const DOUBTFUL: &str = "doubtful: only a word in padding, text or unused room points here";

/// Its threads and processes, where they tell it apart.
pub fn whose(graphs: &Graphs, holder: &Holder) -> String {
    let trace = graphs.selection.trace;
    let threads = match &holder.threads[..] {
        [] => None,
        [name] => (trace.threads.len() > graphs.chosen.len()).then(|| format!("thread {name}")),
        [first, ..] => Some(format!("{} threads like {first}", holder.threads.len())),
    };
    let processes = match holder.processes[..] {
        [one] => (graphs.chosen.len() > 1).then(|| process(trace, one)),
        _ => Some(format!("in {}", counted(holder.processes.len() as u64, "process"))),
    };
    threads.into_iter().chain(processes).join(", ")
}

pub fn of_site(page: &mut Page, graphs: &Graphs, site: SiteId, found: &Holders, rows: usize) {
    let (profile, all) = (graphs.selection.profile, found.total());
    let (lists, ways): (Vec<_>, Vec<_>) =
        found.ranked_ways().into_iter().map(|it| it.1).partition(|way| way.only_lists);
    page.field("site", Tone::Faint, &format!("{}: {}", names::site(profile, site), amount(all)));
    let (shown, rest) = first_and_rest(&ways, rows, |way| way.own);
    for way in shown {
        let route = &found.routes[way.route];
        let holder = &found.holders[route.holder];
        let mut text = format!(
            "{} ({}) held by {}",
            names::blocks(profile, route.class, way.amount.count),
            percent(way.amount.bytes, all.bytes),
            names::holder(holder),
        );
        let whose = whose(graphs, holder);
        text.extend((!whose.is_empty()).then(|| format!(", {whose}")));
        page.gap();
        page.field(&units::bytes(way.amount.bytes), Tone::Strong, &text);
        page.field("", Tone::Plain, &names::path(found, way.route));
        if way.is_shared() {
            let figure = |bytes| format!("{} ({})", units::bytes(bytes), percent(bytes, all.bytes));
            page.field("", Tone::Plain, &if_dropped(found, way, figure));
        }
        if found.is_doubtful(way.route) {
            page.field("", Tone::Warning, &format!("{DOUBTFUL}, so this may be a leak"));
        }
    }
    for way in lists.iter().take(rows) {
        let (share, path) = (percent(way.amount.bytes, all.bytes), names::path(found, way.route));
        let text = format!("{share} also by {path}, a list that they must leave to be freed");
        page.gap();
        page.field("listed", Tone::Faint, &text);
    }
    if let Some((count, sum)) = rest {
        let more = counted(count, "more path");
        page.gap();
        let text = format!("and {} by {more}; --top shows more", units::bytes(sum.bytes));
        page.paragraph(&text, Tone::Faint);
    }
    unreachable(page, graphs, found);
}

/// What dropping a shared way frees. `figure` words a number of bytes.
pub(super) fn if_dropped(found: &Holders, way: &Way, figure: impl Fn(u64) -> String) -> String {
    match found.joint(way) {
        _ if !way.is_wholly_shared() => format!("dropping it frees {}", figure(way.alone.bytes)),
        Some((hop, bytes)) => format!("dropping {} frees {}", names::entry(hop), figure(bytes)),
        None => "other paths lead there too".into(),
    }
}

/// Closes the list with what has no holder.
pub fn unreachable(page: &mut Page, graphs: &Graphs, found: &Holders) {
    let (leaked, unreached) = (found.all_leaked(), found.all_unreached());
    let hint = intro::larger_graph(graphs);
    let is_empty = found.largest().is_empty();
    if is_empty || leaked.count > 0 || unreached.count > 0 || hint.is_some() {
        page.gap();
    }
    if leaked.count > 0 {
        page.field("LEAKED", Tone::Bad, &self::leaked(leaked));
    }
    if unreached.count > 0 {
        let text = format!("{} whose holder the graph can't see", amount(unreached));
        page.field("UNKNOWN", Tone::Warning, &text);
    }
    if is_empty && leaked.count == 0 && unreached.count == 0 {
        let at_end = graphs.selection.query.at == Moment::End
            && hint.is_none()
            && graphs.selection.trace.inspection.is_none();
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
    let holders = found.largest();
    let (shown, rest) = first_and_rest(&holders, rows, |holder| holder.retained);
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
        let mut pending: Vec<_> = holder.firsts.iter().rev().map(|&id| ((id, 0), 1)).collect();
        while let Some(((id, skipped), depth)) = pending.pop() {
            if routes.contains(&id) {
                let in_full = depth == 1 && holder.kind.is_none();
                let mut text = describe(graphs.selection.profile, found, id, in_full);
                if skipped > 0 {
                    text = format!("{skipped} single blocks -> {text}");
                }
                line(page, &units::bytes(found.routes[id].total.bytes), depth, &text, Tone::Plain);
                pending.extend(
                    found.routes[id]
                        .children
                        .iter()
                        .rev()
                        .map(|&id| (found.past_run(id), depth + 1)),
                );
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
        hops.extend(
            route.parent.into_iter().flat_map(|id| names::hops_until(found, id, route.lead)),
        );
        hops.extend(route.root.clone());
        hops.extend((!route.entry.is_empty()).then(|| route.entry.clone()));
    } else {
        hops.push(route.link.clone());
    }
    let blocks = match route.own.count {
        0 => "blocks that are filtered out".into(),
        count => names::blocks(profile, route.class, count),
    };
    let mut phrases =
        vec![format!("{} -> {blocks}", names::shortened(hops, SHARED_PATH)).trim_start().into()];
    phrases.extend(route.doubtful.then(|| DOUBTFUL.into()));
    let link =
        route.inner.as_ref().map(|inner| names::shortened(vec![inner.link.clone()], usize::MAX));
    phrases.extend(link.map(|link| format!("linked by {link}")));
    phrases.extend(route.cut.then(|| "with all that they lead to".into()));
    // An inspection's site only repeats the type, or else tells the size.
    let is_inspected = profile.trace.inspection.is_some();
    let (word, noun) = if is_inspected { ("as", "more size") } else { ("from", "more site") };
    let is_told = is_inspected && route.class.type_name(profile).is_some();
    phrases.extend(route.sites.first().filter(|_| !is_told).map(|&(site, _)| {
        let others = match route.sites.len() as u64 - 1 {
            0 => String::new(),
            more => format!(" and {}", counted(more, noun)),
        };
        format!("{word} {}{others}", names::site(profile, site))
    }));
    let shared =
        || format!("also held in other ways, retains {}", units::bytes(route.retained_bytes));
    phrases.extend(found.begins_sharing(id).then(shared));
    phrases.join(", ")
}
