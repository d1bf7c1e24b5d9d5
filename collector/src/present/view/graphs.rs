//! What the heap graphs of several moments say: leaks, holders and types, and what grew from one to
//! another. `page/graph-data.js` describes each field.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::names::Names;
use super::units::{pair, seconds};
use super::{commands, holders, wording};
use crate::analysis::compare::{Growth, each_growth};
use crate::analysis::heap::{Class, ClassTotal, Graphs, Holders, LeakGroup, LeakPart};
use crate::analysis::{Moment, Selection, first_and_rest};
use crate::present::report::heap::{intro, leaks};
use crate::present::report::places::via;
use crate::present::terminal::{Tone, counted, units};

/// The most moments whose graphs are offered, and the most blocks that they may have together.
pub(super) const MOMENTS: usize = 8;
pub(super) const BLOCKS: u64 = 3_000_000;
/// The most rows under a leak.
const PARTS: usize = 20;
/// The most pids that a leak names.
const PIDS: usize = 3;

/// `rows` is the most in each list. A damaged graph leaves the rest of the page as it is.
pub(super) fn describe<'p>(selection: &Selection<'p>, rows: usize, names: &mut Names<'p>) -> Value {
    all(selection, rows, names).unwrap_or_else(
        |cause| json!({ "views": [], "absence": format!("{cause:#}"), "largest": 0, "leftOut": 0 }),
    )
}

fn all<'p>(selection: &Selection<'p>, rows: usize, names: &mut Names<'p>) -> Result<Value> {
    let has_shrunk = selection.graphs()?.larger_earlier_bytes().is_some();
    let moments = selection.graph_moments(MOMENTS, BLOCKS);
    let graphs: Vec<_> = moments.selections.iter().map(Selection::graphs).try_collect()?;
    let found: Vec<_> = graphs.iter().map(|it| it.holders(None, true)).try_collect()?;
    let mut growth = vec![Vec::new(); graphs.len()];
    each_growth(&graphs, &found, BLOCKS, |it| {
        let ([old, new], changes) =
            (it.moments, holders::changes(it.found, &it.changes, rows / MOMENTS));
        growth[new].push(json!((old, changes, one_sided(&it))));
    })?;
    let mut views = Vec::new();
    for ((these, found), growth) in graphs.iter().zip(&found).zip(growth) {
        let mut view = view(selection, these, found, rows, names)?;
        view["growth"] = Value::Array(growth);
        views.push(view);
    }
    let largest = usize::from(has_shrunk && views.len() > 1);
    Ok(json!({ "views": views, "absence": null, "largest": largest, "leftOut": moments.left_out }))
}

fn one_sided(growth: &Growth) -> Option<String> {
    let verb = if growth.has_one_sided { "includes the whole heap of" } else { "leaves out" };
    let processes = counted(growth.one_sided as u64, "process");
    (growth.one_sided > 0)
        .then(|| format!("This {verb} {processes} with a graph at only one of the two moments."))
}

fn view(
    selection: &Selection,
    graphs: &Graphs,
    found: &Holders,
    rows: usize,
    names: &mut Names,
) -> Result<Value> {
    let snapshot = match &graphs.selection.query.at {
        Moment::Snapshot(name) => selection.trace.snapshot(name).map(|it| &it.name),
        _ => graphs.snapshot_time().and_then(|time| {
            selection.trace.snapshots.iter().rfind(|it| it.time == time).map(|it| &it.name)
        }),
    };
    let leaked = found.leaked.iter().k_largest_by_key(rows, |&(&site, it)| (it.bytes, site));
    Ok(json!({
        "name": intro::description(graphs),
        "snapshot": snapshot,
        "time": seconds(graphs.moment()),
        "age": age(selection, graphs),
        "at": commands::at(graphs.selection),
        "processes": graphs.pid_count(),
        "caveats": caveats(graphs),
        "total": pair(found.total()),
        "unreached": pair(found.all_unreached()),
        "leakedBySite": leaked.map(|(site, &it)| (site.number(), pair(it))).collect_vec(),
        "leaks": leak_list(graphs, rows, names)?,
        "holders": holders::tree(graphs, found, rows, names),
        "types": types(&graphs.classes()?, rows, names),
    }))
}

/// What is said of several modules' debug info is said once, and last.
fn caveats(graphs: &Graphs) -> Vec<String> {
    const LACK: &str = " has no debug info";
    let all = intro::caveats(graphs);
    let mut modules = BTreeMap::<&str, Vec<&str>>::new();
    let mut merged = Vec::new();
    for text in &all {
        match text.split_once(LACK) {
            Some((module, rest)) => modules.entry(rest).or_default().push(module),
            None => merged.push(text.clone()),
        }
    }
    for (rest, modules) in modules {
        let each = if modules.len() > 1 { "each of " } else { "" };
        merged.push(format!("{each}{}{LACK}{rest}", modules.join(", ")));
    }
    merged
}

/// How far the graphs are from the page's moment, in words that follow "taken".
fn age(selection: &Selection, graphs: &Graphs) -> String {
    if selection.trace.inspection.is_some() {
        return "by the inspection".into();
    }
    let (moment, times) = (wording::moment_name(selection), graphs.times());
    let moment = match moment.trim_start_matches("at ") {
        "end" => "the end",
        other => other,
    };
    if graphs.are_at_moment_of(selection) {
        let is_each = graphs.chosen.len() > 1 && selection.query.at == Moment::End;
        return if is_each { "as each process ended".into() } else { format!("at {moment}") };
    }
    let [first, last] = [times.start, times.end].map(|it| it.0.abs_diff(selection.time.0));
    let side = match (times.start <= selection.time, times.end <= selection.time) {
        (true, true) => "before",
        (false, false) => "after",
        _ => "from",
    };
    let age = format!("{} {side} {moment}", units::time(first.max(last)));
    match graphs.chosen.len() {
        1 => age,
        _ => format!("up to {age}, the largest at {}", units::time(graphs.largest().info.time.0)),
    }
}

fn leak_list(graphs: &Graphs, rows: usize, names: &mut Names) -> Result<Value> {
    let (profile, found) = (graphs.selection.profile, graphs.leaks()?);
    let (shown, rest) = first_and_rest(&found.groups, rows, LeakGroup::total);
    let mut group = |group: &LeakGroup| {
        let site = names.site(group.site);
        let part = |it: &LeakPart| {
            let how = leaks::part_text(profile, it);
            json!({ "how": how.trim_start(), "site": names.site(it.site), "amount": pair(it.amount) })
        };
        json!({
            "site": site,
            "via": via(profile, group.site),
            "how": leaks::how(profile, group),
            "total": pair(group.total()),
            "direct": pair(group.direct),
            "indirect": pair(group.indirect),
            "parts": group.largest_parts(PARTS).map(part).collect_vec(),
            "pids": group.pids.iter().take(PIDS).collect_vec(),
            "morePids": group.pids.len().saturating_sub(PIDS),
            "moreParts": group.parts.len().saturating_sub(PARTS),
        })
    };
    let verdict = |(label, tone, text): (&'static str, Tone, String)| {
        let tone = match tone {
            Tone::Bad => "bad",
            Tone::Good => "good",
            _ => "unsure",
        };
        json!({ "label": label, "tone": tone, "text": text })
    };
    Ok(json!({
        "verdicts": leaks::verdicts(graphs, &found).into_iter().map(verdict).collect_vec(),
        "total": pair(found.total),
        "suppressed": pair(found.suppressed),
        "groups": shown.iter().map(&mut group).collect_vec(),
        "rest": rest.map(|(count, sum)| (count, pair(sum))),
    }))
}

fn types(all: &[ClassTotal], rows: usize, names: &mut Names) -> Value {
    let (shown, rest) = first_and_rest(all, rows / 4, |it| it.live);
    let row = |it: &ClassTotal| {
        let site = match it.class {
            Class::Site(site) => Some(names.site(site)),
            Class::Type(_) => None,
        };
        json!({
            "name": super::names::shortened(&it.name),
            "site": site,
            "own": pair(it.live),
            "retained": it.retained_bytes,
        })
    };
    json!({
        "rows": shown.iter().map(row).collect_vec(),
        "rest": rest.map(|(count, sum)| (count, pair(sum))),
    })
}
