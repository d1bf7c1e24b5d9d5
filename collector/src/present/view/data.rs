//! The figures that the page gets. `page/data.js` describes each field.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::names::{Names, Tables};
use super::sites::{Site, SiteTable};
use super::subject::{Detail, Subject};
use super::tree::Tree;
use super::units::{METRICS, seconds};
use super::{commands, comparison, graphs, wording};
use crate::analysis::{self, Cohort, Figures, INTERVAL_FORMULAS, Moment};
use crate::present::terminal::units::{LIFETIME_LABELS, size_labels};
use crate::trace::{Amount, OriginId, Table};

/// The most columns of time, and the most snapshots that are marked.
const COLUMNS: usize = 240;
const SNAPSHOTS: usize = COLUMNS / 4;

/// The figures of one node of the tree and one row of the table of sites.
type StackFigures = ((usize, usize), Figures);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data<'p> {
    is_inspection: bool,
    heading: Value,
    commands: Value,
    left_out: Value,
    sampling: Option<Value>,
    moment: Value,
    peak_time: Option<f64>,
    snapshots: Vec<(&'p str, f64)>,
    edges: Vec<f64>,
    resident: Vec<u64>,
    cgroup: Option<Value>,
    spikes: Vec<(f64, Vec<u64>)>,
    split: Option<Value>,
    graphs: Value,
    comparison: Option<Value>,
    lead: Option<usize>,
    lead_reason: Option<&'static str>,
    series: Vec<usize>,
    cohorts: Cohorts,
    sites: Vec<Site>,
    size_labels: Vec<String>,
    lifetime_labels: &'static [&'static str],
    #[serde(flatten)]
    names: Tables<'p>,
    tree: Tree,
    stacks: Stacks,
    live: Survivors,
    peak: Survivors,
}

impl<'p> Data<'p> {
    pub fn new(
        subject: Subject<'p>,
        baseline: Option<Subject<'p>>,
        detail: Detail,
    ) -> Result<Self> {
        let selection = &*subject.selection.of_last_processes();
        let (trace, profile) = (selection.trace, selection.profile);
        let columns = selection.columns(COLUMNS);
        let mut names = Names::new(profile);
        let tree = Tree::new(selection, detail.stacks, &mut names);
        let sites = SiteTable::new(selection, &columns, detail.sites, &mut names);
        let graphs = graphs::describe(subject.selection, detail.rows, &mut names);
        let comparison = baseline.map(|it| comparison::describe([it, subject], detail, &mut names));
        let spikes = selection.spikes(&columns, sites.series.len() + 1, |it| sites.series_of(it));

        let key = |origin| Some((tree.node_of[trace.origins[origin].stack], sites.row(origin)));
        let stacks = selection.sum_by(key);
        let mut stack_of: Table<OriginId, usize> = vec![0; trace.origins.len()].into();
        for (origin, _) in selection.origins() {
            stack_of[origin] = stacks.partition_point(|&(it, _)| Some(it) < key(origin));
        }
        let stack_of = |origin: OriginId| stack_of[origin];
        let live = selection.survivors(&columns, stack_of);
        let peak = selection.survivors_at_peak(&columns, stack_of);

        let sampling = selection.sample_bytes();
        let snapshots = &trace.snapshots[trace.snapshots.len().saturating_sub(SNAPSHOTS)..];
        Ok(Self {
            is_inspection: trace.inspection.is_some(),
            heading: wording::heading(selection),
            commands: commands::describe(subject, &columns),
            left_out: json!({
                "sites": sites.left_out,
                "stacks": tree.left_out,
                "snapshots": trace.snapshots.len() - snapshots.len(),
            }),
            sampling: sampling.map(|it| json!({ "bytes": it, "intervals": *INTERVAL_FORMULAS })),
            moment: json!({
                "name": wording::moment_name(selection),
                "time": seconds(selection.time),
                "chosen": selection.query.at != Moment::End,
            }),
            peak_time: selection.peak_time.map(seconds),
            snapshots: snapshots.iter().map(|it| (it.name.as_str(), seconds(it.time))).collect(),
            edges: columns.edges.iter().copied().map(seconds).collect(),
            resident: selection.resident_curve(&columns),
            cgroup: wording::cgroup(selection, &columns),
            spikes: spikes.into_iter().map(|(time, parts)| (seconds(time), parts)).collect(),
            split: wording::resident_split(selection, &mut names),
            graphs,
            comparison: comparison.transpose()?,
            lead: sites.lead.map(|it| it.0),
            lead_reason: sites.lead.map(|it| it.1),
            cohorts: Cohorts::new(&selection.cohorts(&columns, |it| sites.series_of(it))),
            series: sites.series,
            sites: sites.sites,
            size_labels: size_labels().collect(),
            lifetime_labels: &LIFETIME_LABELS,
            names: names.tables,
            stacks: Stacks::new(&stacks, sampling.is_some()),
            tree,
            live: Survivors::new(live, &stacks, sampling),
            peak: Survivors::new(peak, &stacks, sampling),
        })
    }
}

/// Rising numbers as their differences, which compress far better.
fn steps(numbers: impl Iterator<Item = usize>) -> Vec<usize> {
    numbers.scan(0, |before, number| Some(number - std::mem::replace(before, number))).collect()
}

#[derive(Serialize)]
struct Amounts {
    count: Vec<i64>,
    bytes: Vec<i64>,
}

impl FromIterator<Amount> for Amounts {
    fn from_iter<All: IntoIterator<Item = Amount>>(all: All) -> Self {
        let signed = |amount: Amount| (amount.count.cast_signed(), amount.bytes.cast_signed());
        let (count, bytes) = all.into_iter().map(signed).unzip();
        Self { count, bytes }
    }
}

#[derive(Serialize)]
struct Cohorts {
    series: Vec<usize>,
    born: Vec<usize>,
    died: Vec<usize>,
    freed: Vec<bool>,
    #[serde(flatten)]
    amounts: Amounts,
}

impl Cohorts {
    fn new(all: &[(Cohort, Amount)]) -> Self {
        let (series, born, died, freed) =
            all.iter().map(|(it, _)| (it.group, it.born, it.died, it.freed)).collect();
        Self { series, born, died, freed, amounts: all.iter().map(|it| it.1).collect() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stacks {
    step: Vec<usize>,
    site: Vec<usize>,
    #[serde(flatten)]
    allocated: Amounts,
    variances: BTreeMap<&'static str, Vec<f32>>,
    size_classes: Vec<Vec<u8>>,
}

impl Stacks {
    fn new(all: &[StackFigures], sampled: bool) -> Self {
        let sampled = || all.iter().filter(|_| sampled).map(|(_, figures)| figures);
        let variances = METRICS
            .map(|(name, measure)| (name, sampled().map(|it| it.variance(measure)).collect()));
        Self {
            step: steps(all.iter().map(|&((node, _), _)| node)),
            site: all.iter().map(|&((_, site), _)| site).collect(),
            allocated: all.iter().map(|(_, figures)| figures.allocated).collect(),
            variances: variances.into(),
            size_classes: sampled().map(|it| it.size_classes().collect()).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Survivors {
    step: Vec<usize>,
    column: Vec<usize>,
    blurred: Vec<bool>,
    #[serde(flatten)]
    amounts: Amounts,
    count_variance: Vec<f32>,
    bytes_variance: Vec<f32>,
}

impl Survivors {
    fn new(of: analysis::Survivors, stacks: &[StackFigures], sample_bytes: Option<u64>) -> Self {
        let analysis::Survivors { amounts: all, blurred } = of;
        let variances = all.iter().filter_map(|&((stack, _), part)| {
            let figures = stacks.get(stack).map(|it| it.1).unwrap_or_default();
            Some(figures.variances_of(part, sample_bytes?))
        });
        let (count_variance, bytes_variance) = variances.unzip();
        Self {
            blurred,
            count_variance,
            bytes_variance,
            step: steps(all.iter().map(|&((stack, _), _)| stack)),
            column: all.iter().map(|&((_, column), _)| column).collect(),
            amounts: all.iter().map(|it| it.1).collect(),
        }
    }
}
