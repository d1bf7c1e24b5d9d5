//! What changed between two traces, or two moments of one.

use serde::Serialize;

use super::json::{Frame, Numbers, PerMetric, SCHEMA, object};
use super::numbers::marked;
use super::places::{place, via_frames, via_name};
use super::{header, heap, numbers, site_table, warnings};
use crate::analysis::compare::{Change, Comparison, HolderChanges, NEW, OLD, SitePair};
use crate::analysis::{Figures, Metric, SiteId};
use crate::present::terminal::{Cell, Column, Page, Table, Tone, counted};

const SIDES: [&str; 2] = ["old", "new"];
const LISTS: [(&str, Metric); 4] = [
    ("LIVE", Metric::LiveBytes),
    ("PEAK", Metric::PeakBytes),
    ("ALLOCATIONS", Metric::Allocations),
    ("ALLOCATED", Metric::AllocatedBytes),
];

/// `names` are the sides as they were typed. Returns the first site shown.
pub fn write<'c>(
    page: &mut Page,
    comparison: &'c Comparison,
    names: [&str; 2],
    rows: usize,
) -> Option<&'c SitePair> {
    for side in [OLD, NEW] {
        let selection = comparison.sides[side];
        let text = format!("{}: {}", names[side], header::what_ran(selection.trace));
        page.field(SIDES[side], Tone::Strong, &text);
    }
    let sampled = comparison.sides.iter().find(|side| side.sample_bytes().is_some());
    header::conditions(page, sampled.unwrap_or(&comparison.sides[NEW]));
    for (label, warning) in sentences(comparison) {
        page.field(label, Tone::Warning, &warning);
    }
    page.gap();
    totals(page, comparison);

    let mut table = site_table::new();
    let mut first = None;
    for (title, metric) in LISTS.into_iter().filter(|it| is_known(comparison, it.1)) {
        let changed = comparison.changed(metric);
        // The last list is for a change of size that none of the others shows.
        if changed.is_empty() || (metric == LISTS[3].1 && first.is_some()) {
            continue;
        }
        let sites = counted(changed.len() as u64, "site");
        table.heading(title, Tone::Strong, &format!("changed at {sites}"));
        for &(site, change) in changed.iter().take(rows) {
            table.row(site_row(comparison, site, change, metric));
            first.get_or_insert(site);
        }
    }
    table.write(page);
    if first.is_none() && rows > 0 {
        page.gap();
        page.line("No site changed.", Tone::Plain);
    }
    first
}

/// An inspection knows only what is live.
pub fn is_known(comparison: &Comparison, metric: Metric) -> bool {
    metric == Metric::LiveBytes || comparison.sides.iter().all(|it| it.trace.inspection.is_none())
}

fn totals(page: &mut Page, comparison: &Comparison) {
    use Column::{Left, Optional, Right};
    let mut table = Table::new(&[Left, Right, Right, Right, Right, Optional]);
    table.titles(&["", SIDES[OLD], SIDES[NEW], "change"]);
    for (name, metric) in [
        ("peak", Metric::PeakBytes),
        ("live", Metric::LiveBytes),
        ("allocations", Metric::Allocations),
        ("allocated", Metric::AllocatedBytes),
    ] {
        // A trace has one peak, which belongs to neither of two moments.
        let [old, new] = comparison.sides.map(|side| side.trace);
        if (metric == Metric::PeakBytes && std::ptr::eq(old, new)) || !is_known(comparison, metric)
        {
            continue;
        }
        let change = comparison.change(&comparison.totals, metric);
        let [old, new] = change.0.map(|side| marked(side, numbers::unit(metric)));
        let [difference, margin] = difference(change, metric);
        let relative = change.percent().map_or(String::new(), |it| format!("{it:+.1}%"));
        table.row([name.into(), old.into(), new.into(), difference, margin, relative.into()]);
    }
    table.write(page);
}

fn difference(change: Change, metric: Metric) -> [Cell; 2] {
    let unit = numbers::unit(metric);
    let size = change.difference().unsigned_abs() as u64;
    let (sign, tone) = match change.difference() {
        0 => ("", Tone::Plain),
        1.. => ("+", Tone::Bad),
        _ => ("-", Tone::Good),
    };
    let margin =
        if change.margin() > 0 { format!("±{}", unit(change.margin())) } else { "".into() };
    let tone = if change.is_significant() { tone } else { Tone::Plain };
    [Cell(format!("{sign}{}", unit(size)), tone), Cell(margin, Tone::Faint)]
}

pub(super) fn site_row(
    comparison: &Comparison,
    site: &SitePair,
    change: Change,
    metric: Metric,
) -> [Cell; 8] {
    let profile = comparison.sides[site.side].profile;
    let &call = site.calls.last().expect("a site has a call");
    let [old, new] = change.0.map(|side| marked(side, numbers::unit(metric)));
    let [difference, margin] = difference(change, metric);
    let unsure = (!change.is_significant()).then(|| "within sampling error".into());
    let notes = Vec::from_iter(unsure.into_iter().chain(site_notes(comparison, site)));
    [
        " ".into(),
        difference,
        margin,
        format!("{old} → {new}").into(),
        Cell(site.ids[NEW].map_or(String::new(), |id| format!("#{}", id.number())), Tone::Faint),
        Cell(profile.calls[call].function.to_string(), Tone::Strong),
        place(profile, &profile.calls[call]).into(),
        Cell(notes.join("; "), Tone::Faint),
    ]
}

/// Whether only one side has the site, and what it calls.
pub fn site_notes(comparison: &Comparison, site: &SitePair) -> Vec<String> {
    let absent = |side: usize, word: &str| {
        let is_sampled = comparison.sides[side].sample_bytes().is_some();
        let unseen = format!("no samples in the {} one", SIDES[side]);
        site.ids[side].is_none().then(|| if is_sampled { unseen } else { word.into() })
    };
    let via = via_frames(comparison.sides[site.side].profile, &site.calls);
    [absent(OLD, "new"), absent(NEW, "gone"), via].into_iter().flatten().collect()
}

/// The warnings and notes of both sides, with their labels; one that they share is given once.
pub fn sentences(comparison: &Comparison) -> Vec<(&'static str, String)> {
    let both = comparison.sides.map(|side| {
        let labelled = |gap| (warnings::label(&gap), warnings::sentence(side.trace, &gap));
        Vec::from_iter(side.coverage().gaps.into_iter().map(labelled))
    });
    let only = |side: usize| {
        let own = both[side].iter().filter(|it| !both[1 - side].contains(it));
        own.map(|(label, text)| (*label, format!("{}: {text}", SIDES[side]))).collect::<Vec<_>>()
    };
    let shared = both[NEW].iter().filter(|it| both[OLD].contains(it)).cloned();
    shared.chain(only(OLD)).chain(only(NEW)).collect()
}

pub fn json(comparison: &Comparison, holders: Option<&HolderChanges>) -> impl Serialize {
    let pair = |figures: &[Figures; 2]| {
        let numbers = |at: usize| Numbers::new(&figures[at], comparison.sides[at].sample_bytes());
        let differences = Metric::ALL.map(|it| comparison.change(figures, it).difference() as i64);
        object! {
            #[serde(flatten)] differences: PerMetric::from(differences),
            old: numbers(OLD),
            new: numbers(NEW),
        }
    };
    let site = |site: &SitePair| {
        object! {
            id: site.ids[NEW].map(SiteId::number),
            old_id: site.ids[OLD].map(SiteId::number),
            frames: Frame::list(comparison.sides[site.side].profile, site.calls.iter().copied()),
            via: via_name(comparison.sides[site.side].profile, &site.calls).map(str::to_owned),
            #[serde(flatten)] pair: pair(&site.figures),
        }
    };
    object! {
        schema: SCHEMA,
        complete: comparison.sides.iter().all(|side| side.coverage().complete),
        warnings: Vec::from_iter(sentences(comparison).into_iter().map(|it| it.1)),
        totals: pair(&comparison.totals),
        sites: Vec::from_iter(comparison.all_changed().into_iter().map(site)),
        #[serde(flatten)] holders: holders.map(heap::diff::json),
    }
}
