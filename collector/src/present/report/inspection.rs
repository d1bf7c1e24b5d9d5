//! The first screen of a trace that `inspect` has written: the largest holders and types.

use std::path::Path;

use anyhow::Result;

use super::heap::{intro, names, retainers};
use super::{header, places};
use crate::analysis::heap::{Graphs, Holders};
use crate::analysis::{Profile, Ranking, Selection, SiteId, first_and_rest};
use crate::present::terminal::{Cell, Column, Page, Table, Tone, counted, percent, units};
use crate::trace::Trace;

const ROWS: usize = 5;
/// The room for the path to most of a holder's bytes.
const PATH: usize = 200;

/// The text is laid out for standard error.
pub fn summary(trace: &Trace, path: &Path) -> Result<String> {
    let (profile, mut page) = (Profile::new(trace), Page::stderr());
    let selection = profile.everything();
    header::write(&mut page, &selection);
    write(&mut page, &selection, None)?;
    page.suggest("retainers", path, "");
    selection.checked(page.finish())
}

/// All that follows the header. Returns the largest site.
pub fn write(
    page: &mut Page,
    selection: &Selection,
    rows: Option<usize>,
) -> Result<Option<SiteId>> {
    let rows = rows.unwrap_or(ROWS);
    // Its graph is last in the file, and the header has said if that is cut off.
    let graphs = selection.graphs().ok();
    let found = graphs.as_ref().map(|it| it.holders(None, false)).transpose()?;
    if let Some((graphs, found)) = graphs.as_ref().zip(found.as_ref()) {
        intro::caveats(graphs).iter().for_each(|caveat| page.note(caveat));
        holders(page, graphs, found, rows);
    }
    let largest = types(page, selection, rows);
    if let Some((graphs, found)) = graphs.as_ref().zip(found.as_ref()) {
        retainers::unreachable(page, graphs, found);
    }
    Ok(largest)
}

fn holders(page: &mut Page, graphs: &Graphs, found: &Holders, rows: usize) {
    let (all, total) = (found.largest(), graphs.selection.total.live.bytes);
    let (shown, rest) = first_and_rest(&all, rows, |holder| holder.retained);
    page.gap();
    for (index, holder) in shown.iter().enumerate() {
        let (bytes, name) = (holder.retained.bytes, names::holder(holder));
        let text = format!("{:>8}  {:>4}  {name}", units::bytes(bytes), percent(bytes, total));
        page.field(if index == 0 { "HOLDERS" } else { "" }, Tone::Strong, &text);
        // A path is worth its line only for a holder that matters.
        if (index == 0 || bytes >= total / 20)
            && let Some((route, part)) = found.main_field(holder)
        {
            let hops = names::hops(found, route);
            if hops.len() > 1 {
                let (share, path) = (percent(part, bytes), names::shortened(hops, PATH));
                page.field("", Tone::Plain, &format!("{:16}{share} of it: {path}", ""));
            }
        }
    }
    if let Some((count, sum)) = rest {
        let text =
            format!("{:>8}  {:>4}  {}", units::bytes(sum.bytes), "", counted(count, "more holder"));
        page.field("", Tone::Faint, &text);
    }
}

fn types(page: &mut Page, selection: &Selection, rows: usize) -> Option<SiteId> {
    use Column::{Left, Name, Optional, Right};
    let (sites, total) = (selection.sites(), selection.total.live.bytes);
    let [shown, rest] = Ranking::Live.leading(&sites, rows, false);
    let mut table = Table::new(&[Left, Right, Right, Optional, Right, Name]);
    for (index, site) in shown.iter().enumerate() {
        let (live, label) = (site.figures.live, if index == 0 { "TYPES" } else { "" });
        let [number, name, _] = places::site_cells(selection.profile, site.id, Tone::Strong);
        table.row([
            Cell(format!("{label:8}"), Tone::Strong),
            Cell(units::bytes(live.bytes), Tone::Strong),
            percent(live.bytes, total).into(),
            counted(live.count, "block").into(),
            number,
            name,
        ]);
    }
    if !rest.is_empty() {
        let (bytes, more) =
            (units::bytes(Ranking::Live.sum(&rest)), units::count(rest.len() as u64));
        table.remark(&format!(
            "{:10}and {bytes} in {more} more; see `heaptrace report --by type`",
            ""
        ));
    }
    page.gap();
    table.write(page);
    shown.first().map(|site| site.id)
}
