//! `retainers`: the largest holders as trees, or the paths to the blocks of one site.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};

use super::{about, words};
use crate::analysis::heap::{Graphs, Holder, Holders};
use crate::analysis::{Moment, SiteId};
use crate::output::units::{self, counted, percent};
use crate::output::{Cell, Column, Page, Table, Tone};
use crate::trace::Amount;

/// How many routes are shown for each row that was asked for.
const ROUTES_PER_ROW: usize = 3;

/// Returns the site that has most of the largest holder's bytes.
pub fn overview(page: &mut Page, graphs: &Graphs, found: &Holders, rows: usize) -> Option<SiteId> {
    use Column::{Name, Optional, Path, Right, Text};
    let (shown, rest) = found.holders.split_at(rows.min(found.holders.len()));
    let routes = largest_routes(found, shown, rows.saturating_mul(ROUTES_PER_ROW));
    let profile = graphs.selection.profile;
    let mut table = Table::new(&[Right, Optional, Text, Text, Right, Name, Path]);
    if !shown.is_empty() {
        table.titles(&["holds", "blocks", "holder -> pointers", "lead to", "", "allocated at"]);
    }
    for holder in shown {
        let Amount { bytes, count } = holder.retained;
        let cells = [units::bytes(bytes), units::count(count), words::holder(holder)];
        let cells = cells.map(|text| Cell(text, Tone::Strong));
        table.row(cells.into_iter().chain([Cell(whose(graphs, holder), Tone::Faint)]));
        let mut pending: Vec<_> = holder.firsts.iter().rev().map(|&id| (id, 1)).collect();
        while let Some((id, depth)) = pending.pop() {
            if !routes.contains(&id) {
                continue;
            }
            let route = &found.routes[id];
            let pointers = match depth {
                1 => words::path(found, id),
                _ => format!("-> {}", words::hops(route.hops(units::exact))),
            };
            let mut cells: Vec<Cell> = vec![
                units::bytes(route.total.bytes).into(),
                units::count(route.total.count).into(),
                format!("{}{pointers}", " ".repeat(depth + 1)).into(),
            ];
            if let Some(&(site, _)) = route.sites.first() {
                cells.push(words::blocks(profile, route.class, route.own.count).into());
                cells.extend(words::site_cells(profile, site));
            }
            table.row(cells);
            pending.extend(route.children.iter().rev().map(|&id| (id, depth + 1)));
        }
    }
    if !rest.is_empty() {
        let sum: Amount = rest.iter().map(|holder| holder.retained).sum();
        let more = counted(rest.len() as u64, "more holder");
        table.remark(&format!("and {} under {more}; --top shows more", units::bytes(sum.bytes)));
    }
    page.gap();
    table.write(page);
    unreachable(page, graphs, found);
    Some(found.routes[*shown.first()?.routes.first()?].sites.first()?.0)
}

/// A route is never larger than its parent, so the chosen ones form trees.
fn largest_routes(found: &Holders, holders: &[Holder], limit: usize) -> HashSet<usize> {
    let least =
        holders.iter().map(|it| it.retained).sum::<Amount>().bytes / 10 / limit.max(1) as u64;
    let mut routes: Vec<_> = holders.iter().flat_map(|holder| &holder.firsts).copied().collect();
    let mut next = 0;
    while let Some(&id) = routes.get(next) {
        routes.extend(&found.routes[id].children);
        next += 1;
    }
    routes.retain(|&id| found.routes[id].total.bytes >= least);
    routes.sort_by_key(|&id| (Reverse(found.routes[id].total.bytes), id));
    routes.into_iter().take(limit).collect()
}

/// Its thread and process, where they tell it apart.
fn whose(graphs: &Graphs, holder: &Holder) -> String {
    let trace = graphs.selection.trace;
    let thread = holder.thread.iter().filter(|_| trace.threads.len() > graphs.chosen.len());
    let process = (graphs.chosen.len() > 1).then(|| about::process(trace, holder.process));
    let parts: Vec<_> = thread.map(|name| format!("thread {name}")).chain(process).collect();
    parts.join(", ")
}

pub fn of_site(page: &mut Page, graphs: &Graphs, site: SiteId, found: &Holders, rows: usize) {
    let profile = graphs.selection.profile;
    let held: Amount = found.holders.iter().map(|holder| holder.retained).sum();
    let all = held + sum(&found.leaked) + sum(&found.unreached);
    page.field(
        "site",
        Tone::Faint,
        &format!("{}: {}", words::site(profile, site), words::amount(all)),
    );
    let mut routes: Vec<_> = (found.holders.iter())
        .flat_map(|holder| holder.routes.iter().map(move |&id| (holder, id)))
        .collect();
    routes.sort_by_key(|&(_, id)| Reverse(found.routes[id].own.bytes));
    let (shown, rest) = routes.split_at(rows.min(routes.len()));
    for &(holder, id) in shown {
        let route = &found.routes[id];
        let mut text = format!(
            "{} ({}) held by {}",
            words::blocks(profile, route.class, route.own.count),
            percent(route.own.bytes, all.bytes),
            words::holder(holder),
        );
        text.extend(
            Some(whose(graphs, holder)).filter(|it| !it.is_empty()).map(|it| format!(", {it}")),
        );
        page.gap();
        page.field(&units::bytes(route.own.bytes), Tone::Strong, &text);
        page.field("", Tone::Plain, &words::path(found, id));
    }
    if !rest.is_empty() {
        let sum: Amount = rest.iter().map(|&(_, id)| found.routes[id].own).sum();
        let more = counted(rest.len() as u64, "more path");
        page.gap();
        let text = format!("and {} by {more}; --top shows more", units::bytes(sum.bytes));
        page.paragraph(&text, Tone::Faint);
    }
    unreachable(page, graphs, found);
}

/// Closes the list with what has no holder.
fn unreachable(page: &mut Page, graphs: &Graphs, found: &Holders) {
    let (leaked, unreached) = (sum(&found.leaked), sum(&found.unreached));
    page.gap();
    if leaked.count > 0 {
        let text =
            format!("{} that nothing holds; `heaptrace leaks` lists them", words::amount(leaked));
        page.field("LEAKED", Tone::Bad, &text);
    }
    if unreached.count > 0 {
        let text = format!("{} whose holder the graph can't see", words::amount(unreached));
        page.field("UNKNOWN", Tone::Warning, &text);
    }
    let hint = about::larger_graph(graphs);
    if found.holders.is_empty() && leaked.count == 0 && unreached.count == 0 {
        let at_end = graphs.selection.query.at == Moment::End && hint.is_none();
        let advice = if at_end { "; --at picks another one" } else { "" };
        page.paragraph(&format!("No such block is live in this graph{advice}."), Tone::Plain);
    }
    hint.iter().for_each(|hint| page.field("note", Tone::Warning, hint));
}

pub fn sum(by_site: &HashMap<SiteId, Amount>) -> Amount {
    by_site.values().copied().sum()
}
