//! Lays out the two screens: all sites, and one site with its stacks.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use ratatui::widgets::TableState;

use super::model::Model;
use super::overview::{Overview, Row};
use super::stacks::{Call, Stacks};
use super::{chart, table};
use crate::analysis::{Order, RECENT};
use crate::present::terminal::{keep_start, safe, short_function, short_path, units, width};

const WARNINGS: usize = 3;

pub(super) fn draw(frame: &mut Frame, model: &mut Model) {
    let (area, cursor) = (frame.area(), model.cursor());
    let Some(overview) = &model.overview else {
        return frame.render_widget("reading the trace…", area);
    };
    let heading = heading(overview, area.width.into());
    let chart_height = if area.height < 16 { 0 } else { (area.height / 4 + 1).min(14) };
    let [top, curve, list, bottom] =
        Layout::vertical([Length(heading.len() as u16), Length(chart_height), Fill(1), Length(1)])
            .areas(area);
    frame.render_widget(Text::from(heading), top);
    model.page = usize::from(list.height).saturating_sub(2);

    let Some(site_screen) = &mut model.site_screen else {
        let limit = overview.limit.as_ref().map(|it| it.0);
        chart::draw(frame, curve, &overview.curve, overview.span, limit);
        let mut state = TableState::new().with_offset(model.offset).with_selected(cursor);
        let sites = table::table(overview, model.order, list.width);
        frame.render_stateful_widget(sites, list, &mut state);
        model.offset = state.offset();
        let keys = ["↑↓ choose", "Enter stacks", "←→ sort", "q quit"];
        return footer(frame, bottom, overview, &keys);
    };
    let row = overview.rows.iter().find(|row| row.watched.key == site_screen.site);
    let [title, list] = Layout::vertical([Length(2), Fill(1)]).areas(list);
    if let Some(row) = row {
        chart::draw(frame, curve, &row.watched.curve, overview.span, None);
        frame.render_widget(site_title(overview, row, area.width.into()), title);
    }
    let lines_of = |stacks| stack_lines(stacks, model.unfolded, list.width.into());
    let lines = site_screen.stacks.as_ref().map(lines_of).unwrap_or_default();
    site_screen.offset = site_screen.offset.min(lines.len().saturating_sub(list.height.into()));
    frame.render_widget(Text::from_iter(lines.into_iter().skip(site_screen.offset)), list);
    footer(frame, bottom, overview, &["↑↓ scroll", "f all frames", "Esc back", "q quit"]);
}

fn heading(overview: &Overview, room: usize) -> Vec<Line<'static>> {
    let fit = |text: &str| Line::from(keep_start(&safe(text), room));
    let mut lines =
        vec![fit(&format!("heaptrace: {}", overview.title)).bold(), fit(&overview.totals)];
    // Its parts take a line of their own.
    let limit = overview.limit.iter().map(|(_, text)| format!("limit {text}"));
    lines.extend(limit.flat_map(|text| Vec::from_iter(text.split(": ").map(fit))));
    lines.extend(overview.warnings.iter().take(WARNINGS).map(|text| fit(text).yellow()));
    if let more @ 1.. = overview.warnings.len().saturating_sub(WARNINGS) {
        lines.push(fit(&format!("`heaptrace report` lists {more} more")).yellow());
    }
    lines
}

fn footer(frame: &mut Frame, area: Rect, overview: &Overview, keys: &[&'static str]) {
    let keys = Line::from_iter(keys.iter().flat_map(|text| {
        let (key, effect) = text.split_once(' ').unwrap_or_default();
        [key.bold(), format!(" {effect}  ").dim()]
    }));
    let mut status = units::counted(overview.site_count as u64, "site");
    if overview.rows.len() < overview.site_count {
        status = format!("{} of {status}", overview.rows.len());
    }
    if overview.recording {
        status += &format!(", updated every {}", units::time(overview.pause.as_nanos() as u64));
    }
    if keys.width() + width(&status) <= area.width.into() {
        frame.render_widget(Line::from(status).right_aligned().dim(), area);
    }
    frame.render_widget(keys, area);
}

fn site_title(overview: &Overview, row: &Row, room: usize) -> Text<'static> {
    let figure = |order| table::figure(overview, row, order);
    let number = format!("site {}: ", row.watched.site.id.number());
    let mut title = table::name(row, room.saturating_sub(number.len()));
    title.spans.insert(0, number.bold());
    let figures = [
        figure(Order::Growth),
        ", live ".into(),
        figure(Order::Live),
        ", ".into(),
        figure(Order::Recent),
        format!(" in the last {} s, ", RECENT.millis() / 1000).into(),
        figure(Order::Peak),
        " at the peak".into(),
    ];
    Text::from_iter([title, Line::from_iter(figures)])
}

fn stack_lines(stacks: &Stacks, unfolded: bool, room: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for (index, stack) in stacks.largest.iter().enumerate() {
        let title = format!("stack {} of {}: {}", index + 1, stacks.count, stack.figures);
        lines.extend([Line::default(), Line::from(title).cyan()]);
        let folds = |call: &Call| call.in_runtime && !call.names_site;
        for run in stack.calls.chunk_by(|a, b| folds(a) && folds(b)) {
            if run.len() > 2 && !unfolded {
                lines.push(format!("  … {} standard library frames", run.len()).dim().into());
            } else {
                lines.extend(run.iter().map(|call| call_line(call, room)));
            }
        }
    }
    lines
}

fn call_line(call: &Call, room: usize) -> Line<'static> {
    let place = short_path(&safe(&call.place), room / 2);
    let function = short_function(&safe(&call.function), room.saturating_sub(width(&place) + 4));
    let line = Line::from(format!("  {function}  {place}"));
    match (call.names_site, call.in_runtime) {
        (true, _) => line.bold(),
        (false, true) => line.dim(),
        (false, false) => line,
    }
}
