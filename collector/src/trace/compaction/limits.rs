//! How much a trace may hold before a rollup, and how much afterwards.

use crate::trace::{Record, Time};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// `--max-size`
    pub max_size: Option<u64>,
    /// The most rows, which decide how long the trace takes to open. A rollup leaves a third.
    pub rows: u64,
    /// The most bytes of automatic graphs, which are those of no snapshot. A rollup leaves half.
    pub graph_bytes: u64,
    /// Until the recording is this old, only `max_size` counts.
    pub grace: Time,
}

impl Limits {
    pub fn new(max_size: Option<u64>) -> Self {
        let grace = Time::from_millis(600_000);
        Self { max_size, rows: 4_000_000, graph_bytes: 512 << 20, grace }
    }
}

/// What some records cost a reader.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ReadCost {
    /// Only the rows that a rollup can merge or drop.
    pub rows: u64,
    pub graph_bytes: u64,
}

/// What a record with texts or lists of its own costs a reader, in rows.
const RECORD_ROWS: usize = 16;
/// An origin has its figures in every table of the query layer.
const ORIGIN_ROWS: usize = 8;

impl ReadCost {
    pub fn add(&mut self, record: &Record) {
        self.rows += match record {
            Record::Bucket(it) => {
                let peaks: usize = it.peaks.iter().map(|peak| 4 + peak.corrections.len()).sum();
                let tallies = it.sizes.len() + it.lifetimes.len() + it.variances.len();
                let blocks = it.births.len() + it.deaths.len();
                RECORD_ROWS + blocks + it.resident.len() + tallies + peaks
            }
            Record::ProcessEnd(end) => RECORD_ROWS + end.live.len(),
            Record::Resident(it) if it.snapshot.is_none() => it.pinned.len() + it.untouched.len(),
            Record::OwnPeaks(peaks) => peaks.origins.len(),
            Record::Limit(_) => 4,
            Record::Highs(it) => it.processes.len() + it.origins.len(),
            Record::Origins(origins) => ORIGIN_ROWS * origins.len(),
            Record::Process(_) | Record::Notice(_) | Record::Graph(_) => RECORD_ROWS,
            Record::GraphPart(part) => {
                self.graph_bytes += part.size() as u64;
                0
            }
            _ => 0,
        } as u64;
    }
}
