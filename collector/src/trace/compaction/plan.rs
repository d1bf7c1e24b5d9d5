//! What a rollup merges and what it drops.
//!
//! Buckets merge into cells that widen with age. Cells are aligned powers of two, so a later
//! rollup merges whole ones. None straddles a snapshot or a graph, and the bucket of the overall
//! peak stays as it is, so the figures at those moments stay exact.

use hashbrown::HashMap;

use super::Limits;
use super::contents::Contents;
use crate::trace::{GraphReason, ProcessId, Rollup, Span, Table, Time};

/// The most graphs that are kept, apart from those of snapshots.
const AUTOMATIC_GRAPHS: usize = 64;

/// How much detail a rollup keeps. Each step up halves the width of the cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Detail(pub u32);

impl Detail {
    pub const FINEST: Self = Self(20);
    /// Up to here all cells have one width, as trends need the whole run more than its last minutes.
    pub const EVEN: Self = Self(7);
    /// The least that shows trends. Only `--max-size` goes below it.
    pub const TRENDS: Self = Self(5);
    pub const NONE: Self = Self(0);

    /// The cell of a bucket: the logarithm of its width, and its number.
    fn cell(self, start: Time, now: Time) -> (u32, u64) {
        let width = match self.0.checked_sub(Self::EVEN.0 + 1) {
            Some(steps) => ((now.0 - start.0) >> steps).min(now.0 >> Self::EVEN.0),
            None if self == Self::NONE => u64::MAX,
            None => now.0 >> self.0,
        };
        let shift = width.max(1).ilog2();
        (shift, start.0 >> shift)
    }
}

pub struct Plan {
    pub detail: Detail,
    /// The new buckets.
    pub cells: Vec<Cell>,
    /// For each process that is merged with others, its group, which has the id of its first member.
    pub group_of: Table<ProcessId, Option<ProcessId>>,
    /// For each group, how many process images it stands for, and the start of their bucket.
    pub groups: HashMap<ProcessId, (u64, Time)>,
    /// Whether each graph stays.
    pub graphs: Vec<bool>,
    /// `None` while nothing has been lost.
    pub losses: Option<Rollup>,
}

pub struct Cell {
    pub span: Span,
    /// How many buckets it is made of.
    pub buckets: usize,
    /// When the overall peak was last raised in it.
    peak: Option<Time>,
}

impl Plan {
    pub fn new(contents: &Contents, limits: &Limits, detail: Detail) -> Self {
        let graphs = choose_graphs(contents, limits);
        let kept = || contents.graphs.iter().zip(&graphs).filter(|it| *it.1).map(|(it, _)| &it.0);
        let cells = cells(contents, kept().map(|info| info.time), detail);
        let with_graphs = Vec::from_iter(kept().map(|info| info.process));
        let group_of = contents.processes.iter().map(|_| None).collect();
        let mut plan =
            Self { detail, cells, group_of, groups: HashMap::new(), graphs, losses: None };
        plan.group(contents, &with_graphs);
        plan.count_losses(contents, limits);
        plan
    }

    /// Groups the processes of one executable that lived within one cell. A process stays apart if
    /// it has a graph, ran at the overall peak, crashed or has unexplained growth.
    fn group(&mut self, contents: &Contents, with_graphs: &[ProcessId]) {
        let mut sets: HashMap<(usize, usize), Vec<ProcessId>> = HashMap::new();
        for (id, summary) in contents.processes.entries() {
            let Some((end, bucket)) = summary.end else { continue };
            let index = self.cell_at(contents.buckets[bucket].0.start);
            let cell = &self.cells[index];
            let is_in_peak = cell.peak.is_some_and(|time| (summary.start..=end).contains(&time));
            let stays_apart = summary.stays_apart || is_in_peak || with_graphs.contains(&id);
            if self.is_rebuilt(cell) && cell.span.start <= summary.start && !stays_apart {
                sets.entry((index, summary.executable)).or_default().push(id);
            }
        }
        for ((index, _), members) in sets.into_iter().filter(|(_, members)| members.len() > 1) {
            let count = members.iter().map(|&id| contents.processes[id].merged.max(1)).sum();
            self.groups.insert(members[0], (count, self.cells[index].span.start));
            members.iter().for_each(|&id| self.group_of[id] = Some(members[0]));
        }
    }

    fn count_losses(&mut self, contents: &Contents, limits: &Limits) {
        let dropped = |kept: &[bool]| kept.iter().filter(|&&kept| !kept).count() as u64;
        let mut losses = contents.earlier.clone();
        losses.dropped_graphs += dropped(&self.graphs);
        losses.dropped_notices += dropped(&contents.notices);
        for Cell { span, .. } in self.cells.iter().filter(|cell| self.is_rebuilt(cell)) {
            losses.until = losses.until.max(span.end);
            losses.widest = losses.widest.max(Time(span.end.0 - span.start.0));
        }
        self.losses =
            (losses != Rollup::default()).then_some(Rollup { max_size: limits.max_size, ..losses });
    }

    /// Whether the cell gets a new bucket. Otherwise it has one bucket, which is copied unchanged.
    pub fn is_rebuilt(&self, cell: &Cell) -> bool {
        cell.buckets > 1 || self.detail <= Detail::EVEN
    }

    /// The index of the cell that holds a time, or of the next one.
    pub fn cell_at(&self, time: Time) -> usize {
        self.cells.partition_point(|cell| cell.span.end <= time).min(self.cells.len() - 1)
    }

    /// Rounds a span of birth outwards to whole cells.
    pub fn widen(&self, born: Span) -> Span {
        let first = self.cells[self.cell_at(born.start)].span;
        let last = match born.end <= first.end {
            true => first,
            false => self.cells[self.cell_at(Time(born.end.0 - 1))].span,
        };
        Span { start: first.start.min(born.start), end: last.end.max(born.end) }
    }
}

fn cells(contents: &Contents, graphs: impl Iterator<Item = Time>, detail: Detail) -> Vec<Cell> {
    let peak = contents.buckets.iter().rfind(|(_, peak)| peak.is_some());
    let mut edges: Vec<Time> = contents.snapshots.iter().copied().chain(graphs).collect();
    edges.extend(peak.iter().flat_map(|(span, _)| [span.start, span.end]));
    edges.sort_unstable();
    let key = |span: Span| {
        (detail.cell(span.start, contents.now()), edges.partition_point(|&edge| edge <= span.start))
    };
    let runs = contents.buckets.chunk_by(|a, b| key(a.0) == key(b.0));
    runs.map(|run| Cell {
        span: Span { start: run[0].0.start, end: run[run.len() - 1].0.end },
        buckets: run.len(),
        peak: run.iter().rev().find_map(|&(_, peak)| peak),
    })
    .collect()
}

/// Chooses the graphs to keep: those of snapshots before automatic ones, and newer before older.
fn choose_graphs(contents: &Contents, limits: &Limits) -> Vec<bool> {
    let mut order: Vec<_> = contents.graphs.iter().enumerate().rev().collect();
    order.sort_by_key(|(_, (info, _))| info.reason != GraphReason::Requested);
    let mut bytes_left = limits.max_size.map_or(u64::MAX, |size| size / 2);
    let (mut automatic, mut automatic_bytes) = (0, 0);
    let mut kept = vec![false; order.len()];
    for (index, (info, size)) in order {
        let is_own =
            contents.processes.has(info.process) && contents.processes[info.process].merged == 0;
        if !is_own || *size > bytes_left {
            continue;
        }
        if info.reason != GraphReason::Requested {
            (automatic, automatic_bytes) = (automatic + 1, automatic_bytes + size);
            let is_full = automatic > AUTOMATIC_GRAPHS || automatic_bytes > limits.graph_bytes / 2;
            if is_full && automatic > 1 {
                break;
            }
        }
        bytes_left -= size;
        kept[index] = true;
    }
    kept
}
