//! The table of sites. On a narrow screen its less telling columns give way.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Table};

use super::chart::resample;
use super::overview::{Overview, Row};
use crate::analysis::{Metric, Order, Trend};
use crate::present::report::numbers::{marked, unit};
use crate::present::terminal::{safe, short_function, short_path, text, units};

const NUMBER: u16 = 5;
const HISTORY: u16 = 12;
/// What the site's name and place should get.
const NAME_ROOM: u16 = 42;
/// The figures, the last to give way first.
const IMPORTANCE: [Order; 6] =
    [Order::Growth, Order::Live, Order::Recent, Order::Allocations, Order::Peak, Order::Blocks];

fn width(order: Order) -> u16 {
    match order {
        Order::Growth => 14,
        Order::Recent | Order::Live | Order::Peak => 10,
        Order::Blocks | Order::Allocations => 7,
    }
}

pub(super) fn table(overview: &Overview, order: Order, screen: u16) -> Table<'static> {
    let mut room = screen.saturating_sub(NUMBER + 1);
    let mut take = |width: u16, needed: bool| {
        let fits = needed || room > NAME_ROOM + width;
        room = room.saturating_sub(if fits { width + 1 } else { 0 });
        fits
    };
    take(width(order), true);
    let mut shown = IMPORTANCE.to_vec();
    shown.retain(|&it| it == order || take(width(it), false));
    shown.sort_by_key(|&it| it as usize);
    let history = take(HISTORY, false);

    let title = |&it: &Order| match it == order {
        true => Line::from(format!("▼{}", it.title())).bold(),
        false => Line::from(it.title()).dim(),
    };
    let titles = ([Line::from("#").dim()].into_iter().chain(shown.iter().map(title)))
        .map(Line::right_aligned)
        .chain(history.then(|| Line::from("HISTORY").dim()))
        .chain([Line::from("SITE").dim()]);
    let rows = overview.rows.iter().map(|row| {
        let number = Line::from(row.watched.site.id.number().to_string()).dim();
        let figures = shown.iter().map(|&order| Line::from(figure(overview, row, order)));
        let curve =
            || Line::from(units::sparkline(&resample(&row.watched.curve, HISTORY.into()))).cyan();
        let cells = [number].into_iter().chain(figures).map(Line::right_aligned);
        widgets::Row::new(cells.chain(history.then(curve)).chain([name(row, room.into())]))
    });
    let widths = ([NUMBER].into_iter().chain(shown.iter().copied().map(width)))
        .chain(history.then_some(HISTORY))
        .map(Length)
        .chain([Fill(1)]);
    Table::new(rows, widths)
        .header(widgets::Row::new(titles))
        .row_highlight_style(Style::new().reversed())
}

/// The line number is the last thing to go.
pub(super) fn name(row: &Row, room: usize) -> Line<'static> {
    let room = room.saturating_sub(2);
    let place = short_path(&safe(&row.place), room * 3 / 5);
    let function = short_function(&safe(&row.function), room.saturating_sub(text::width(&place)));
    let mut line = Line::from_iter([format!("{function}  ").bold(), place.into()]);
    if line.width() + text::width(&row.via) <= room {
        line.push_span(format!("  {}", safe(&row.via)).dim());
    }
    line
}

pub(super) fn figure(overview: &Overview, row: &Row, order: Order) -> Span<'static> {
    let (figures, over_time, sample) =
        (&row.watched.site.figures, &row.watched.site.over_time, overview.sample_bytes);
    let of = |metric| marked(figures.estimate(metric, sample), unit(metric)).into();
    let about = if sample.is_some() { "~" } else { "" };
    match order {
        Order::Growth if over_time.trend == Trend::Growing => {
            format!("{about}{}", units::rate(over_time.bytes_per_second, overview.span.end.0)).red()
        }
        Order::Growth => over_time.trend.name().dim(),
        Order::Recent if row.watched.recent == 0 => "0".dim(),
        Order::Recent => {
            let sign = if row.watched.recent < 0 { '-' } else { '+' };
            format!("{about}{sign}{}", units::bytes(row.watched.recent.unsigned_abs())).into()
        }
        Order::Live => of(Metric::LiveBytes),
        Order::Blocks => of(Metric::LiveCount),
        Order::Peak => of(Metric::PeakBytes),
        Order::Allocations => of(Metric::Allocations),
    }
}
