//! `retainers`: the paths to the blocks of one site, and what has no holder.

use super::{intro, names};
use crate::analysis::heap::{Graphs, Holder, Holders};
use crate::analysis::{Moment, SiteId, first_and_rest};
use crate::present::report::numbers::amount;
use crate::present::report::places::process;
use crate::present::terminal::{Page, Tone, counted, percent, units};
use crate::trace::Amount;

/// Its thread and process, where they tell it apart.
pub(super) fn whose(graphs: &Graphs, holder: &Holder) -> String {
    let trace = graphs.selection.trace;
    let thread = holder.thread.iter().filter(|_| trace.threads.len() > graphs.chosen.len());
    let process = (graphs.chosen.len() > 1).then(|| process(trace, holder.process));
    let parts: Vec<_> = thread.map(|name| format!("thread {name}")).chain(process).collect();
    parts.join(", ")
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
pub(super) fn unreachable(page: &mut Page, graphs: &Graphs, found: &Holders) {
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
