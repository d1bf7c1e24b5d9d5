//! What is on the screen, and what each key does to it.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::overview::{Overview, Row};
use super::stacks::Stacks;
use crate::analysis::{Order, SiteKey};

#[derive(Default)]
pub(super) struct Model {
    /// Its rows are in `order`.
    pub overview: Option<Overview>,
    pub order: Order,
    /// The cursor follows this site through changes of rank. Without one it stays at the top.
    chosen: Option<SiteKey>,
    /// The first row on the screen.
    pub offset: usize,
    pub site_screen: Option<SiteScreen>,
    /// Stacks show the standard library's frames too.
    pub unfolded: bool,
    /// How many rows or lines the screen had room for.
    pub page: usize,
}

/// One site's screen.
pub(super) struct SiteScreen {
    pub site: SiteKey,
    pub stacks: Option<Stacks>,
    /// The first line on the screen.
    pub offset: usize,
}

pub(super) enum Action {
    /// Whose stacks are wanted from now on.
    Inspect(Option<SiteKey>),
    Redraw,
    Suspend,
    Quit,
}

impl Model {
    pub fn update(&mut self, overview: Overview) {
        self.overview = Some(overview);
        self.sort();
    }

    pub fn show_stacks(&mut self, stacks: Stacks) {
        if let Some(site_screen) = self.site_screen.as_mut().filter(|it| it.site == stacks.site) {
            site_screen.stacks = Some(stacks);
        }
    }

    pub fn rows(&self) -> &[Row] {
        self.overview.as_ref().map_or(&[], |overview| &overview.rows)
    }

    pub fn cursor(&self) -> usize {
        self.rows().iter().position(|row| Some(row.watched.key) == self.chosen).unwrap_or(0)
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        use KeyCode::*;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                Char('c') => Some(Action::Quit),
                Char('l') => Some(Action::Redraw),
                Char('z') => Some(Action::Suspend),
                _ => None,
            };
        }
        let page = self.page.max(1).cast_signed();
        match (key.code, &self.site_screen) {
            (Char('q' | 'Q'), _) => return Some(Action::Quit),
            (Up | Char('k'), _) => self.scroll(-1),
            (Down | Char('j'), _) => self.scroll(1),
            (PageUp, _) => self.scroll(-page),
            (PageDown | Char(' '), _) => self.scroll(page),
            (Home, _) => self.scroll(isize::MIN),
            (End, _) => self.scroll(isize::MAX),
            (Esc | Backspace | Enter | Left, Some(_)) => {
                self.site_screen = None;
                return Some(Action::Inspect(None));
            }
            (Char('f'), Some(_)) => self.unfolded = !self.unfolded,
            (_, Some(_)) => {}
            (Enter, None) => {
                let site = self.rows().get(self.cursor())?.watched.key;
                self.site_screen = Some(SiteScreen { site, stacks: None, offset: 0 });
                return Some(Action::Inspect(Some(site)));
            }
            (Right | Tab | Char('s' | '>'), None) => self.choose(self.order.after(1)),
            (Left | BackTab | Char('<'), None) => self.choose(self.order.after(-1)),
            (Char(letter), None) => self.choose(Order::by_letter(letter)?),
            _ => {}
        }
        None
    }

    fn scroll(&mut self, step: isize) {
        if let Some(site_screen) = &mut self.site_screen {
            site_screen.offset = site_screen.offset.saturating_add_signed(step);
        } else {
            let row = self.cursor().saturating_add_signed(step);
            let below_top = self.rows().iter().take(row.saturating_add(1)).skip(1);
            self.chosen = below_top.last().map(|row| row.watched.key);
        }
    }

    fn choose(&mut self, order: Order) {
        (self.order, self.chosen) = (order, None);
        self.sort();
    }

    fn sort(&mut self) {
        if let Some(overview) = &mut self.overview {
            overview.rows.sort_by_key(|row| self.order.rank(&row.watched.site, row.watched.recent));
        }
    }
}

impl Order {
    fn after(self, step: isize) -> Self {
        Self::ALL[(self as isize + step).rem_euclid(Self::ALL.len().cast_signed()).cast_unsigned()]
    }

    fn by_letter(letter: char) -> Option<Self> {
        let letter = letter.to_ascii_uppercase();
        Self::ALL.into_iter().find(|order| order.title().starts_with(letter))
    }

    /// Its first letter is its key.
    pub fn title(self) -> &'static str {
        match self {
            Self::Growth => "GROWTH",
            Self::Recent => "RECENT",
            Self::Live => "LIVE",
            Self::Blocks => "BLOCKS",
            Self::Peak => "PEAK",
            Self::Allocations => "ALLOCS",
        }
    }
}
