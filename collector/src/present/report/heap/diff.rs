//! Which holders grew between the graphs of the two sides of a `diff`.

use serde::Serialize;

use super::{intro, names};
use crate::analysis::Selection;
use crate::analysis::compare::{HeldChange, HolderChanges, NEW, OLD};
use crate::analysis::heap::Holder;
use crate::present::report::json::object;
use crate::present::terminal::{Cell, Column, Page, Table, Tone, counted, units};

pub fn json(all: &HolderChanges) -> impl Serialize {
    let figures = |change: &HeldChange| {
        object! {
            retained_count: change.blocks(),
            retained_bytes: change.bytes(),
            old_retained_bytes: change.retained[OLD].bytes,
            new_retained_bytes: change.retained[NEW].bytes,
            path: change.route.map(|(side, id)| names::hops(&all.found[side], id).join(" -> ")),
        }
    };
    let changes = all.changes.iter().map(|change| {
        object! {
            name: change.holder.as_ref().map_or("(leaked)", |it| &it.name),
            kind: change.holder.as_ref().map_or("leaked", Holder::kind_name),
            thread: change.holder.as_ref().and_then(|it| it.threads.first()),
            #[serde(flatten)] whole: figures(&change.whole),
            branches: Vec::from_iter(change.branches.iter().map(figures)),
        }
    });
    object! { holders: Vec::from_iter(changes) }
}

/// Says why sides that have graphs can't have their holders compared.
pub fn write_missing(page: &mut Page, sides: [&Selection; 2]) {
    if let Some(text) = missing(sides) {
        page.gap();
        page.field("holders", Tone::Faint, &text);
    }
}

/// `None` if neither side has a graph.
pub fn missing(sides: [&Selection; 2]) -> Option<String> {
    let text = match sides.map(|side| side.graphs()) {
        [Ok(both), Ok(_)] => format!(
            "both moments are nearest to one graph, {}; for more graphs, record with --graph-every \
             or run `heaptrace snapshot PID --graph`",
            intro::description(&both)
        ),
        [Ok(_), Err(_)] => "the new side has no heap graph; record it with --graph".into(),
        [Err(_), Ok(_)] => "the old side has no heap graph; record it with --graph".into(),
        [Err(_), Err(_)] => return None,
    };
    Some(format!("not compared, as {text}"))
}

pub fn write(page: &mut Page, all: &HolderChanges, rows: usize) {
    use Column::{Left, Optional, Right, Text};
    let mut table = Table::new(&[Left, Right, Optional, Text]);
    let holders = counted(all.changes.len() as u64, "holder");
    table.heading("HELD BY", Tone::Strong, &format!("{holders} changed"));
    for (holder, change) in all.by_size().into_iter().take(rows) {
        let (sign, tone) = if change.bytes() > 0 { ("+", Tone::Bad) } else { ("-", Tone::Good) };
        let holder = holder.map_or("nothing: leaked".into(), names::holder);
        table.row([
            " ".into(),
            Cell(format!("{sign}{}", units::bytes(change.bytes().unsigned_abs())), tone),
            change.retained.map(|it| units::bytes(it.bytes)).join(" → ").into(),
            Cell(holder, Tone::Strong),
        ]);
        if let Some((side, route)) = change.route {
            table.remark(&format!("     {}", names::path(&all.found[side], route)));
        }
    }
    table.remark(&format!("   old graph {}", intro::description(&all.graphs[OLD])));
    table.remark(&format!("   new graph {}", intro::description(&all.graphs[NEW])));
    table.write(page);
}
