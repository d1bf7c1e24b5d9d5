//! What changed since the baseline, as `diff` gives it. `page/comparison-data.js` describes each field.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::names::Names;
use super::subject::{Detail, Subject};
use super::units::{METRICS, seconds};
use super::{commands, holders, wording};
use crate::analysis::compare::{Comparison, HolderChanges, NEW, OLD, SitePair};
use crate::analysis::{Figures, Metric, Moment, Query, Selection, SiteId};
use crate::present::report::heap::{self, intro};
use crate::present::report::{diff, header};
use crate::present::terminal::quoted;

const COLUMNS: usize = 120;

pub(super) fn describe<'p>(
    subjects: [Subject<'p>; 2],
    detail: Detail,
    names: &mut Names<'p>,
) -> Result<Value> {
    let sides = subjects.map(|it| it.selection);
    let comparison = Comparison::new(sides[OLD], sides[NEW]);
    // A trace has one peak, which belongs to neither of two moments.
    let is_one_trace = std::ptr::eq(sides[OLD].trace, sides[NEW].trace);
    let metrics = METRICS.iter().filter(|it| match it.1 {
        Metric::LiveBytes | Metric::LiveCount => true,
        other => {
            diff::is_known(&comparison, other) && !(other == Metric::PeakBytes && is_one_trace)
        }
    });
    let changes = |figures: &[Figures; 2]| -> Map<String, Value> {
        let change = |&(name, metric): &(&str, Metric)| {
            let change = comparison.change(figures, metric);
            let sides = change.0.map(|it| (it.value, !it.is_exact()));
            let figures = (change.difference() as i64, change.margin(), change.is_significant());
            (name.into(), json!((sides, figures)))
        };
        metrics.clone().map(change).collect()
    };

    let changed = metrics.clone().map(|it| (it.0, comparison.changed(it.1))).collect_vec();
    let leading = changed.iter().flat_map(|it| it.1.iter().take(detail.rows / 4).map(|it| it.0));
    let site = |site: &SitePair| {
        let call = site.calls.last().map(|&id| names.compared(sides[site.side].profile, id));
        json!({
            "number": site.ids[NEW].map(SiteId::number),
            "call": call,
            "note": diff::site_notes(&comparison, site).join("; "),
            "changes": changes(&site.figures),
        })
    };
    let sites = leading.unique_by(|&it| it as *const SitePair).map(site).collect_vec();

    let (nodes, left_out) = comparison.call_tree(detail.stacks / 2);
    let rises = nodes.iter().tuple_windows().map(|(before, node)| before.depth + 1 - node.depth);
    let calls = nodes[1..].iter().map(|it| names.compared(sides[it.side].profile, it.call));
    let sums = metrics.clone().map(|&(name, metric)| {
        let of = |side: usize| nodes.iter().map(|it| it.sums[side][metric as usize]).collect_vec();
        (name.to_owned(), json!([of(OLD), of(NEW)]))
    });
    let held = holder_changes(sides, detail)?;
    let held_at_peak = if is_one_trace { None } else { holder_changes_at_peak(sides, detail)? };
    Ok(json!({
        "sides": subjects.map(side),
        "warnings": diff::sentences(&comparison).into_iter().map(|it| it.1).collect_vec(),
        "totals": changes(&comparison.totals),
        "sites": sites,
        "changed": Map::from_iter(changed.iter().map(|it| (it.0.into(), it.1.len().into()))),
        "holdersMissing": held.is_none().then(|| heap::diff::missing(sides)),
        "holders": held,
        "holdersAtPeak": held_at_peak,
        "tree": {
            "rise": std::iter::once(0).chain(rises).collect_vec(),
            "call": std::iter::once(0).chain(calls).collect_vec(),
        },
        "sums": Map::from_iter(sums),
        "callsLeftOut": left_out,
    }))
}

fn holder_changes<'s>(sides: [&'s Selection<'s>; 2], detail: Detail) -> Result<Option<Value>> {
    Ok(HolderChanges::new(sides)?.map(|it| {
        json!({
            "graphs": it.graphs.each_ref().map(intro::description),
            "changes": holders::changes(it.found.each_ref(), &it.changes, detail.rows / 4),
        })
    }))
}

/// `None` unless other graphs are nearer to a peak than those of the chosen moments.
fn holder_changes_at_peak<'s>(
    sides: [&'s Selection<'s>; 2],
    detail: Detail,
) -> Result<Option<Value>> {
    let has_others = |side: &'s Selection<'s>| match (side.graphs(), side.graphs_at(&Moment::Peak))
    {
        (Ok(chosen), Ok(largest)) => !chosen.is_same(&largest),
        _ => false,
    };
    if !sides.into_iter().any(has_others) {
        return Ok(None);
    }
    let at_peak =
        sides.map(|it| it.profile.select(&Query { at: Moment::Peak, ..it.query.clone() }));
    let [Ok(old), Ok(new)] = at_peak else { return Ok(None) };
    holder_changes([&old, &new], detail)
}

fn side(Subject { selection, trace_path, .. }: Subject) -> Value {
    let span = selection.span();
    let argument = format!("{}@{}", trace_path.display(), commands::moment(&selection.query.at));
    let curve = || selection.curve(COLUMNS, selection.total.peak.bytes, |_| true);
    json!({
        "argument": quoted(argument.trim_end_matches("@end")),
        "outcome": header::what_ran(selection.trace),
        "moment": wording::moment_name(selection),
        "seconds": seconds(span.end) - seconds(span.start),
        "momentSeconds": seconds(selection.time) - seconds(span.start),
        "curve": selection.trace.inspection.is_none().then(curve),
    })
}
