//! What changed between two traces, or two moments of one.

use serde::Serialize;

use super::json::{Frame, Numbers, PerMeasure, SCHEMA};
use super::numbers::marked;
use super::places::{place, via_helpers};
use super::{header, heap, numbers, site_table, warnings};
use crate::analysis::compare::{Change, Comparison, HolderChanges, NEW, OLD, SitePair};
use crate::analysis::{Figures, Measure, Metric, SiteId};
use crate::present::terminal::units::counted;
use crate::present::terminal::{Cell, Column, Page, Table, Tone};

const SIDES: [&str; 2] = ["old", "new"];
const LISTS: [(&str, Measure); 4] = [
    ("LIVE", Measure::Of(Metric::LiveBytes)),
    ("PEAK", Measure::PeakBytes),
    ("ALLOCATIONS", Measure::Of(Metric::Allocations)),
    ("ALLOCATED", Measure::Of(Metric::AllocatedBytes)),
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
    for (title, measure) in LISTS {
        let changed = comparison.changed(measure);
        // The last list is for a change of size that none of the others shows.
        if changed.is_empty() || (measure == LISTS[3].1 && first.is_some()) {
            continue;
        }
        let sites = counted(changed.len() as u64, "site");
        table.heading(title, Tone::Strong, &format!("changed at {sites}"));
        for &(site, change) in changed.iter().take(rows) {
            table.row(site_row(comparison, site, change, measure));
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

fn totals(page: &mut Page, comparison: &Comparison) {
    use Column::{Left, Optional, Right};
    let mut table = Table::new(&[Left, Right, Right, Right, Right, Optional]);
    table.titles(&["", SIDES[OLD], SIDES[NEW], "change"]);
    for (name, measure) in [
        ("peak", Measure::PeakBytes),
        ("live", Measure::Of(Metric::LiveBytes)),
        ("allocations", Measure::Of(Metric::Allocations)),
        ("allocated", Measure::Of(Metric::AllocatedBytes)),
    ] {
        // A trace has one peak, which belongs to neither of two moments.
        let [old, new] = comparison.sides.map(|side| side.trace);
        if measure == Measure::PeakBytes && std::ptr::eq(old, new) {
            continue;
        }
        let change = comparison.change(&comparison.totals(), measure);
        let [old, new] = change.0.map(|side| marked(side, numbers::unit(measure)));
        let [difference, margin] = difference(change, measure);
        let relative = change.percent().map_or(String::new(), |it| format!("{it:+.1}%"));
        table.row([name.into(), old.into(), new.into(), difference, margin, relative.into()]);
    }
    table.write(page);
}

fn difference(change: Change, measure: Measure) -> [Cell; 2] {
    let unit = numbers::unit(measure);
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
    measure: Measure,
) -> [Cell; 8] {
    let profile = comparison.sides[site.side].profile;
    let (&call, helpers) = site.calls.split_last().expect("a site has a call");
    let [old, new] = change.0.map(|side| marked(side, numbers::unit(measure)));
    let [difference, margin] = difference(change, measure);
    let absent = |side: usize, word: &str| {
        let word = if comparison.sides[side].sample_bytes().is_some() {
            format!("no samples in the {} one", SIDES[side])
        } else {
            word.into()
        };
        site.ids[side].is_none().then_some(word)
    };
    let notes = [
        (!change.is_significant()).then(|| "within sampling error".into()),
        absent(OLD, "new"),
        absent(NEW, "gone"),
        via_helpers(profile, call, helpers),
    ];
    [
        " ".into(),
        difference,
        margin,
        format!("{old} → {new}").into(),
        Cell(site.ids[NEW].map_or(String::new(), |id| format!("#{}", id.number())), Tone::Faint),
        Cell(profile.calls[call].function.to_string(), Tone::Strong),
        place(profile, &profile.calls[call]).into(),
        Cell(notes.into_iter().flatten().collect::<Vec<String>>().join("; "), Tone::Faint),
    ]
}

/// The warnings and notes of both sides, with their labels; one that they share is given once.
fn sentences(comparison: &Comparison) -> Vec<(&'static str, String)> {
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

#[derive(Serialize)]
struct Json<'a> {
    schema: u32,
    complete: bool,
    warnings: Vec<String>,
    totals: Pair,
    sites: Vec<Site<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    holders: Option<Vec<heap::diff::Json<'a>>>,
}

#[derive(Serialize)]
struct Site<'a> {
    id: Option<u64>,
    old_id: Option<u64>,
    frames: Vec<Frame<'a>>,
    #[serde(flatten)]
    pair: Pair,
}

#[derive(Serialize)]
struct Pair {
    #[serde(flatten)]
    differences: PerMeasure<i64>,
    old: Numbers,
    new: Numbers,
}

pub fn json<'c>(
    comparison: &'c Comparison,
    holders: Option<&'c HolderChanges>,
) -> impl Serialize + 'c {
    let pair = |figures: &[Figures; 2]| {
        let [old, new] =
            [OLD, NEW].map(|at| Numbers::new(&figures[at], comparison.sides[at].sample_bytes()));
        let differences = Measure::ALL.map(|it| comparison.change(figures, it).difference() as i64);
        Pair { differences: differences.into(), old, new }
    };
    let site = |site: &SitePair| Site {
        id: site.ids[NEW].map(SiteId::number),
        old_id: site.ids[OLD].map(SiteId::number),
        frames: Frame::list(comparison.sides[site.side].profile, site.calls.iter().copied()),
        pair: pair(&site.figures),
    };
    Json {
        schema: SCHEMA,
        complete: comparison.sides.iter().all(|side| side.coverage().complete),
        warnings: sentences(comparison).into_iter().map(|it| it.1).collect(),
        totals: pair(&comparison.totals()),
        sites: comparison.all_changed().into_iter().map(site).collect(),
        holders: holders.map(heap::diff::json),
    }
}
