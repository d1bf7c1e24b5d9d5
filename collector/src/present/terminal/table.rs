//! Aligned columns that give way, the least important first, until they fit the screen.

use super::text::{self, safe, width};
use super::{Page, Tone};
use crate::system::files::file_name;

const GAP: usize = 2;
/// Names are shortened to this even where there is room.
const NAME_LIMIT: usize = 64;
const NAME_MINIMUM: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Left,
    Right,
    /// Right-aligned, and left out on a narrow screen.
    Optional,
    /// A function, which can lose its template arguments and outer scopes.
    Name,
    /// A file, which can lose its folders.
    Path,
    /// Any text, which can lose its end.
    Text,
    /// The last column: phrases joined by `; `, of which as many are shown as fit. Unless they are
    /// faint, they move to a line of their own when none does.
    Notes,
}

#[derive(Clone, Debug, Default)]
pub struct Cell(pub String, pub Tone);

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self(text.into(), Tone::Plain)
    }
}

enum Row {
    Cells(Vec<Cell>),
    Heading(Cell, String),
    Remark(String),
}

/// A column with nothing in it takes no room.
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Row>,
}

impl Table {
    pub fn new(columns: &[Column]) -> Self {
        Self { columns: columns.to_vec(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        let cells = cells.into_iter().map(|Cell(text, tone)| Cell(safe(&text).into(), tone));
        self.rows.push(Row::Cells(cells.collect()));
    }

    /// A row of column titles.
    pub fn titles(&mut self, titles: &[&str]) {
        self.row(titles.iter().map(|&title| Cell(title.into(), Tone::Faint)));
    }

    /// Starts a section. Columns stay aligned across sections.
    pub fn heading(&mut self, title: &str, tone: Tone, text: &str) {
        self.rows.push(Row::Heading(Cell(title.into(), tone), text.into()));
    }

    /// A line outside the columns.
    pub fn remark(&mut self, text: &str) {
        self.rows.push(Row::Remark(text.into()));
    }

    /// Says how many of `all` rows were not `shown`, if any.
    pub fn rest(&mut self, all: usize, shown: usize, noun: &str) {
        if all > shown {
            let more = super::units::counted((all - shown) as u64, &format!("more {noun}"));
            self.remark(&format!("and {more}; --top shows more"));
        }
    }

    pub fn write(&self, page: &mut Page) {
        let widths = self.widths(page.screen.width);
        for row in &self.rows {
            match row {
                Row::Cells(cells) => {
                    page.painted(&self.line(cells, &widths, page));
                    self.spill(cells, &widths, page);
                }
                Row::Heading(Cell(title, tone), text) => {
                    page.gap();
                    page.field(title, *tone, text);
                }
                Row::Remark(text) => page.paragraph(text, Tone::Faint),
            }
        }
    }

    fn spill(&self, cells: &[Cell], widths: &[usize], page: &mut Page) {
        let mut columns = cells.iter().zip(&self.columns).zip(widths);
        if let Some(((Cell(notes, tone), Column::Notes), &room)) = columns.next_back()
            && *tone != Tone::Faint
            && fit(notes, Column::Notes, room).is_empty()
        {
            let before = columns.take_while(|((_, column), _)| **column != Column::Name);
            let indent: usize = before.filter(|it| *it.1 > 0).map(|it| it.1 + GAP).sum();
            let notes = fit(notes, Column::Notes, page.screen.width.saturating_sub(indent));
            if !notes.is_empty() {
                page.line(&format!("{:indent$}{notes}", ""), *tone);
            }
        }
    }

    fn line(&self, cells: &[Cell], widths: &[usize], page: &Page) -> String {
        let mut line = String::new();
        for ((Cell(text, tone), &column), &room) in cells.iter().zip(&self.columns).zip(widths) {
            if room == 0 {
                continue;
            }
            let text = fit(text, column, room);
            let padding = match column {
                Column::Notes => String::new(),
                _ => " ".repeat(room.saturating_sub(width(&text))),
            };
            let text = page.screen.paint(&text, *tone);
            line += &match column {
                Column::Right | Column::Optional => format!("{padding}{text}  "),
                _ => format!("{text}{padding}  "),
            };
        }
        line
    }

    fn widths(&self, screen: usize) -> Vec<usize> {
        let widest = |index: usize, measure: &dyn Fn(&str) -> usize| {
            let cells = self.rows.iter().filter_map(|row| match row {
                Row::Cells(cells) => cells.get(index),
                Row::Heading(..) | Row::Remark(_) => None,
            });
            cells.map(|cell| measure(&cell.0)).max().unwrap_or(0)
        };
        let mut widths: Vec<_> = (self.columns.iter().enumerate())
            .map(|(index, &column)| match column {
                Column::Notes => 0,
                Column::Name | Column::Path | Column::Text => {
                    widest(index, &|text| width(&fit(text, column, NAME_LIMIT)))
                }
                _ => widest(index, &width),
            })
            .collect();
        let used = |widths: &[usize]| -> usize {
            widths.iter().filter(|&&it| it > 0).map(|it| it + GAP).sum()
        };
        let of_kind = |kind| (0..self.columns.len()).filter(move |&at| self.columns[at] == kind);
        // Folders give way even to notes.
        let notes = of_kind(Column::Notes).map(|at| widest(at, &width) + GAP).sum::<usize>();
        for at in of_kind(Column::Path) {
            if used(&widths) + notes > screen.saturating_add(GAP) {
                let bare = widest(at, &|path| width(file_name(path)));
                widths[at] = widths[at].min(bare);
            }
        }
        let steps = [
            (Column::Text, NAME_MINIMUM),
            (Column::Name, NAME_MINIMUM),
            (Column::Optional, 0),
            (Column::Path, 14),
            (Column::Text, 8),
            (Column::Name, 8),
            (Column::Path, 0),
        ];
        for (kind, least) in steps {
            for at in of_kind(kind).rev() {
                let excess = used(&widths).saturating_sub(GAP).saturating_sub(screen);
                if excess > 0 && widths[at] > least {
                    let room = widths[at].saturating_sub(excess).max(least);
                    widths[at] = if least == 0 { 0 } else { room };
                }
            }
        }
        for at in of_kind(Column::Notes) {
            widths[at] = screen.saturating_sub(used(&widths));
        }
        widths
    }
}

fn fit(text: &str, column: Column, room: usize) -> String {
    match column {
        Column::Left | Column::Right | Column::Optional => text.into(),
        Column::Name => text::short_function(text, room),
        // A module's name says more than an address in it.
        Column::Path if width(text) > room && text.contains("+0x") => text::keep_start(text, room),
        Column::Path => text::short_path(text, room),
        Column::Text => text::keep_start(text, room),
        Column::Notes => {
            let ends = text.match_indices("; ").map(|(at, _)| at).chain([text.len()]);
            let fitting = ends.map(|end| &text[..end]).take_while(|it| width(it) <= room);
            fitting.last().unwrap_or_default().into()
        }
    }
}
