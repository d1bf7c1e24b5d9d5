//! The list of a trace's snapshots, as text and as JSON.

use serde::Serialize;

use super::json::{SCHEMA, object};
use super::{header, numbers, warnings};
use crate::analysis::{Selection, SnapshotFigures};
use crate::present::terminal::{Cell, Column, Page, Table, Tone, units};
use crate::trace::Time;

fn date(selection: &Selection, time: Time) -> String {
    units::date(selection.trace.start.unix_millis.saturating_add(time.millis()))
}

pub fn json(selection: &Selection) -> impl Serialize {
    let entries = selection.snapshots().into_iter().map(|it| {
        object! {
            id: &it.snapshot.id,
            name: &it.snapshot.name,
            time_ms: it.snapshot.time.millis(),
            date: date(selection, it.snapshot.time),
            live_count: it.live.count,
            live_bytes: it.live.bytes,
            graphs: it.graphs,
        }
    });
    let gaps = selection.gaps_in_counts();
    object! {
        schema: SCHEMA,
        warnings: Vec::from_iter(gaps.iter().map(|gap| warnings::sentence(selection.trace, gap))),
        sample_bytes: selection.sample_bytes(),
        snapshots: Vec::from_iter(entries),
    }
}

/// Returns the id of the last snapshot.
pub fn write(page: &mut Page, selection: &Selection) -> Option<String> {
    use Column::{Left, Optional, Right, Text};
    header::title(page, selection);
    for gap in selection.gaps_in_counts().iter().filter(|gap| gap.kind().is_some()) {
        page.field("warning", Tone::Warning, &warnings::sentence(selection.trace, gap));
    }
    page.gap();
    let (snapshots, mark) = (selection.snapshots(), numbers::mark(selection));
    let Some(last) = snapshots.last() else {
        let advice = "no snapshots; `heaptrace snapshot PID` takes one while recording";
        page.paragraph(advice, Tone::Plain);
        return None;
    };
    let any_graph = snapshots.iter().any(|it| it.graphs > 0);
    let mut table = Table::new(&[Left, Right, Optional, Right, Optional, Optional, Text]);
    let graphs = if any_graph { "graphs" } else { "" };
    table.titles(&["id", "at", "date", "live", "blocks", graphs, "name"]);
    for SnapshotFigures { snapshot, live, graphs } in &snapshots {
        table.row([
            snapshot.id.as_str().into(),
            units::time(Time::from_millis(snapshot.time.millis()).0).into(),
            date(selection, snapshot.time).into(),
            format!("{mark}{}", units::bytes(live.bytes)).into(),
            format!("{mark}{}", units::count(live.count)).into(),
            if any_graph { graphs.to_string() } else { String::new() }.into(),
            Cell(snapshot.name.clone(), Tone::Strong),
        ]);
    }
    table.write(page);
    Some(last.snapshot.id.clone())
}
