//! A site's history and histograms, drawn in block letters.

use crate::analysis::{Histograms, Selection, saturating_sum};
use crate::present::report::numbers::mark;
use crate::present::terminal::{Cell, Column, Page, Table, Tone, percent, units};
use crate::trace::OriginId;

const HEIGHT: usize = 4;
const COLUMNS: usize = 60;
const BAR: usize = 24;

pub fn history(page: &mut Page, selection: &Selection, peak: u64, keep: impl Fn(OriginId) -> bool) {
    const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let curve = selection.curve(COLUMNS.min(page.screen.width - 12), peak, keep);
    let top = curve.iter().copied().max().unwrap_or(0);
    page.gap();
    if top == 0 {
        return page.field("HISTORY", Tone::Strong, "its blocks are too short-lived to draw");
    }
    page.field("HISTORY", Tone::Strong, "live bytes");
    for row in (0..HEIGHT).rev() {
        let letter = |&value: &u64| {
            let eighths = (value as f64 / top as f64 * (HEIGHT * 8) as f64).ceil() as usize;
            EIGHTHS[eighths.saturating_sub(row * 8).min(8)]
        };
        let label = if row + 1 == HEIGHT { units::bytes(top) } else { String::new() };
        let bars: String = curve.iter().map(letter).collect();
        page.line(&format!("{label:>8} │{bars}"), Tone::Plain);
    }
    let span = selection.span();
    let (start, end) = (units::time(span.start.0), units::time(span.end.0));
    let room = curve.len().saturating_sub(start.len() + 1);
    page.line(&format!("{:10}{start} {end:>room$}", ""), Tone::Faint);
}

pub fn histograms(page: &mut Page, selection: &Selection, histograms: &Histograms, live: u64) {
    let mut table = Table::new(&[Column::Right, Column::Right, Column::Right, Column::Text]);
    let mark = mark(selection);
    let mut bars = |title: &str, text: &str, rows: Vec<(String, u64)>| {
        table.heading(title, Tone::Strong, text);
        let all = saturating_sum(rows.iter().map(|row| row.1));
        for (label, count) in rows.into_iter().filter(|row| row.1 > 0) {
            let bar = units::bar(count, all, BAR);
            let cells = [format!("  {label}"), format!("{mark}{}", units::count(count))];
            table.row(cells.into_iter().chain([percent(count, all), bar]).map(Cell::from));
        }
    };
    bars("SIZES", "", units::size_labels().zip(histograms.sizes).collect());
    let lifetimes =
        units::LIFETIME_LABELS.into_iter().zip(histograms.lifetimes).chain([("still live", live)]);
    let caveat = match selection.query.filter.has_birth_range() {
        true => "the freed blocks are those of any time of birth",
        false => "",
    };
    bars("LIFETIMES", caveat, lifetimes.map(|(label, count)| (label.into(), count)).collect());
    table.write(page);
}
