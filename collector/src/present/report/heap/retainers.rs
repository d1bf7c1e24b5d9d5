//! `retainers`: the paths to the blocks of one site, and what has no holder.

use std::cmp::Reverse;

use hashbrown::HashMap;

use super::{about, words};
use crate::analysis::heap::{Graphs, Holder, Holders};
use crate::analysis::{Moment, SiteId};
use crate::present::terminal::units::{self, counted, percent};
use crate::present::terminal::{Page, Tone};
use crate::trace::Amount;

/// Its thread and process, where they tell it apart.
pub(super) fn whose(graphs: &Graphs, holder: &Holder) -> String {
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
pub(super) fn unreachable(page: &mut Page, graphs: &Graphs, found: &Holders) {
    let (leaked, unreached) = (sum(&found.leaked), sum(&found.unreached));
    let hint = about::larger_graph(graphs);
    if found.holders.is_empty() || leaked.count > 0 || unreached.count > 0 || hint.is_some() {
        page.gap();
    }
    if leaked.count > 0 {
        page.field("LEAKED", Tone::Bad, &self::leaked(leaked));
    }
    if unreached.count > 0 {
        let text = format!("{} whose holder the graph can't see", words::amount(unreached));
        page.field("UNKNOWN", Tone::Warning, &text);
    }
    if found.holders.is_empty() && leaked.count == 0 && unreached.count == 0 {
        let at_end = graphs.selection.query.at == Moment::End && hint.is_none();
        let advice = if at_end { "; --at picks another one" } else { "" };
        page.paragraph(&format!("No such block is live in this graph{advice}."), Tone::Plain);
    }
    hint.iter().for_each(|hint| page.field("note", Tone::Warning, hint));
}

pub(super) fn leaked(amount: Amount) -> String {
    format!("{} that nothing holds; `heaptrace leaks` lists them", words::amount(amount))
}

pub fn sum(by_site: &HashMap<SiteId, Amount>) -> Amount {
    by_site.values().copied().sum()
}
