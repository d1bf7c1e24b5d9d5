//! The tree of a graph's holders, and the holders that changed between two graphs.
//! `page/graph-data.js` describes each field.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::names::{Names, shortened};
use super::units::pair;
use crate::analysis::compare::{HeldChange, HolderChange};
use crate::analysis::heap::{Graphs, Holder, Holders, OutlineItem, OutlineRow};
use crate::present::report::heap::{names as words, retainers};
use crate::present::terminal::counted;

/// The most sites of one row.
const SITES: usize = 8;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Row {
    parent: Option<usize>,
    name: String,
    blocks: String,
    notes: Vec<String>,
    total: [u64; 2],
    own: Option<u64>,
    retained: Option<u64>,
    path: Vec<String>,
    sites: Vec<(u64, [u64; 2])>,
    more_sites: usize,
    pids: Vec<u32>,
}

pub(super) fn tree(graphs: &Graphs, found: &Holders, rows: usize, names: &mut Names) -> Vec<Row> {
    let row = |OutlineRow { parent, item, amount }| {
        let row = match item {
            OutlineItem::Holder(holder) => Row {
                name: words::holder(holder),
                notes: Vec::from_iter(
                    Some(retainers::whose(graphs, holder)).filter(|it| !it.is_empty()),
                ),
                retained: Some(holder.retained.bytes),
                pids: pids(graphs, holder),
                ..Row::default()
            },
            OutlineItem::Route(id, skipped) => route(graphs, found, id, skipped, names),
            OutlineItem::Skipped(count) => {
                let name = format!("the {count} single blocks on the way, and what else they hold");
                Row { name, ..Row::default() }
            }
            OutlineItem::Rest(count) => {
                let count = counted(
                    count,
                    if parent.is_some() { "smaller path" } else { "smaller holder" },
                );
                Row { name: format!("{count} that the page leaves out"), ..Row::default() }
            }
        };
        Row { parent, total: pair(amount), ..row }
    };
    found.outline(rows).into_iter().map(row).collect()
}

/// Empty if the note on whose it is tells all.
fn pids(graphs: &Graphs, holder: &Holder) -> Vec<u32> {
    let images = holder.processes.iter().filter(|_| holder.processes.len() > 1);
    images.map(|&id| graphs.selection.trace.processes[id].pid).unique().collect()
}

fn route(graphs: &Graphs, found: &Holders, id: usize, skipped: usize, names: &mut Names) -> Row {
    let (profile, route) = (graphs.selection.profile, &found.routes[id]);
    let path = words::hops(found, id).into_iter().map(|hop| words::shortened(vec![hop], 0));
    let path = path.collect_vec();
    let holder = &found.holders[route.holder];
    let is_first = route.parent.is_none_or(|it| found.routes[it].holder != route.holder);
    let name = match is_first && holder.kind.is_none() {
        true => words::shortened(path.clone(), 80),
        false => shortened(&route.link),
    };
    let notes = [
        route.doubtful.then(|| retainers::DOUBTFUL.into()),
        (skipped > 0).then(|| format!("behind {skipped} single blocks")),
        route.inner.as_ref().map(|inner| format!("linked by {}", shortened(&inner.link))),
        route.cut.then(|| "with all that they lead to".into()),
        (route.retained_bytes > route.total.bytes)
            .then(|| "also leads to blocks in other rows".into()),
        found.begins_sharing(id).then(|| "also held in other ways".into()),
    ];
    Row {
        name,
        blocks: match route.own.count {
            0 => "blocks that are filtered out".into(),
            count => {
                let mark = if graphs.selection.sample_bytes().is_some() { "~" } else { "" };
                format!("{mark}{}", words::blocks(profile, route.class, count))
            }
        },
        notes: notes.into_iter().flatten().collect(),
        own: Some(route.own.bytes),
        retained: Some(route.retained_bytes),
        path,
        sites: route.sites.iter().take(SITES).map(|it| (names.site(it.0), pair(it.1))).collect(),
        more_sites: route.sites.len().saturating_sub(SITES),
        ..Row::default()
    }
}

/// The largest change in either direction is first.
pub(super) fn changes(found: [&Holders; 2], all: &[HolderChange], rows: usize) -> Value {
    let parts = all.iter().flat_map(|it| it.parts().map(move |part| (it, part)));
    let parts = parts.sorted_by_key(|it| Reverse(it.1.bytes().unsigned_abs())).collect_vec();
    let row = |&(change, part): &(&HolderChange, &HeldChange)| {
        json!({
            "name": change.holder.as_ref().map_or("nothing: leaked".into(), words::holder),
            "path": part.route.map(|(side, id)| words::path(found[side], id)),
            "old": part.retained[0].bytes,
            "new": part.retained[1].bytes,
            "bytes": part.bytes(),
            "blocks": part.blocks(),
        })
    };
    json!({
        "rows": parts.iter().take(rows).map(row).collect_vec(),
        "more": parts.len().saturating_sub(rows),
    })
}
