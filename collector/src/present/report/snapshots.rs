//! The list of a trace's snapshots, as text and as JSON.

use serde::Serialize;

use super::json::SCHEMA;
use super::{header, numbers, warnings};
use crate::analysis::{Selection, SnapshotFigures};
use crate::present::terminal::{Cell, Column, Page, Table, Tone, units};

#[derive(Serialize)]
pub struct Listing<'a> {
    schema: u32,
    warnings: Vec<String>,
    sample_bytes: Option<u64>,
    pub snapshots: Vec<Entry<'a>>,
}

#[derive(Serialize)]
pub struct Entry<'a> {
    pub id: &'a str,
    name: &'a str,
    time_ms: u64,
    date: String,
    live_count: u64,
    live_bytes: u64,
    graphs: usize,
}

impl<'a> Listing<'a> {
    pub fn new(selection: &Selection<'a>) -> Self {
        let trace = selection.trace;
        let entry = |SnapshotFigures { snapshot, live, graphs }: SnapshotFigures<'a>| {
            let millis = trace.start.unix_millis.saturating_add(snapshot.time.millis());

            Entry {
                id: &snapshot.id,
                name: &snapshot.name,
                time_ms: snapshot.time.millis(),
                date: units::date(millis),
                live_count: live.count,
                live_bytes: live.bytes,
                graphs,
            }
        };
        let gaps = selection.gaps_in_counts();
        Self {
            schema: SCHEMA,
            warnings: gaps.iter().map(|gap| warnings::sentence(trace, gap)).collect(),
            sample_bytes: selection.sample_bytes(),
            snapshots: selection.snapshots().into_iter().map(entry).collect(),
        }
    }

    pub fn write(&self, page: &mut Page, selection: &Selection) {
        use Column::{Left, Optional, Right, Text};
        header::title(page, selection);
        for gap in selection.gaps_in_counts().iter().filter(|gap| gap.kind().is_some()) {
            page.field("warning", Tone::Warning, &warnings::sentence(selection.trace, gap));
        }
        page.gap();
        if self.snapshots.is_empty() {
            let advice = "no snapshots; `heaptrace snapshot PID` takes one while recording";
            return page.paragraph(advice, Tone::Plain);
        }
        let mark = numbers::mark(selection);
        let any_graph = self.snapshots.iter().any(|entry| entry.graphs > 0);
        let mut table = Table::new(&[Left, Right, Optional, Right, Optional, Optional, Text]);
        let graphs = if any_graph { "graphs" } else { "" };
        table.titles(&["id", "at", "date", "live", "blocks", graphs, "name"]);
        for entry in &self.snapshots {
            table.row([
                entry.id.into(),
                units::time(entry.time_ms * 1_000_000).into(),
                entry.date.as_str().into(),
                format!("{mark}{}", units::bytes(entry.live_bytes)).into(),
                format!("{mark}{}", units::count(entry.live_count)).into(),
                if any_graph { entry.graphs.to_string() } else { String::new() }.into(),
                Cell(entry.name.into(), Tone::Strong),
            ]);
        }
        table.write(page);
    }
}
