//! A curve of live bytes, with its scale and the memory limit.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Sparkline;

use crate::present::terminal::units;
use crate::trace::Span;

/// A limit that is more than so many times the curve is left out, as it would flatten that.
const MOST_HEADROOM: u64 = 10;

pub(super) fn draw(frame: &mut Frame, area: Rect, curve: &[u64], span: Span, limit: Option<u64>) {
    if area.height < 3 {
        return;
    }
    let [scale, right] = Layout::horizontal([Length(9), Fill(1)]).spacing(1).areas(area);
    let [plot, times] = Layout::vertical([Fill(1), Length(1)]).areas(right);
    let highest = curve.iter().copied().max().unwrap_or(0);
    let limit = limit.filter(|limit| limit / MOST_HEADROOM <= highest);
    let highest = highest.max(limit.unwrap_or(0));
    // The widget multiplies its values, so they are made small first.
    let steps = u64::from(plot.height) * 8;
    let height = |bytes: u64| (bytes as f64 / highest as f64 * steps as f64).ceil() as u64;
    let bars: Vec<u64> = resample(curve, plot.width.into()).into_iter().map(height).collect();
    frame.render_widget(Sparkline::default().data(bars).max(steps).fg(Color::Cyan), plot);
    if let Some(limit) = limit {
        let y = plot.y + (steps.saturating_sub(height(limit).max(1)) / 8) as u16;
        let line = format!("╌ limit {}", "╌".repeat(plot.width.into()));
        for (x, mark) in (plot.x..plot.right()).zip(line.chars()) {
            let cell = &mut frame.buffer_mut()[(x, y)];
            if cell.symbol() == " " {
                cell.set_char(mark).set_fg(Color::Red);
            }
        }
    }

    for (y, bytes) in [(plot.y, highest), (plot.bottom() - 1, 0)] {
        let label = Line::from(units::bytes(bytes)).right_aligned().dim();
        frame.render_widget(label, Rect { y, height: 1, ..scale });
    }
    frame.render_widget(Line::from(units::time(span.start.0)).dim(), times);
    frame.render_widget(Line::from(units::time(span.end.0)).right_aligned().dim(), times);
}

/// Stretches or squeezes a curve, and keeps its highest points.
pub(super) fn resample(curve: &[u64], width: usize) -> Vec<u64> {
    let highest = |at: usize| {
        let (first, end) = (at * curve.len() / width, (at + 1) * curve.len() / width);
        curve[first..].iter().take((end - first).max(1)).copied().max().unwrap_or(0)
    };
    (0..width).map(highest).collect()
}
