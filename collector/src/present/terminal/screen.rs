//! The width and colours of a terminal, and a page of text made for it.

use std::env;
use std::fmt::Display;
use std::io::{IsTerminal, stderr, stdout};
use std::path::Path;

use console::{Style, Term};

use super::text::{quoted, safe, width};

const NARROWEST: usize = 40;

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    /// `usize::MAX` for a file or pipe, unless `COLUMNS` is set.
    pub width: usize,
    pub colour: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Bad,
    Good,
    Warning,
}

impl Screen {
    pub fn stdout() -> Self {
        Self::of(stdout().is_terminal().then(Term::stdout))
    }

    fn of(terminal: Option<Term>) -> Self {
        let asked = env::var("COLUMNS").ok().and_then(|text| text.trim().parse().ok());
        let measured = terminal.as_ref().map(|terminal| usize::from(terminal.size().1));
        Self {
            width: asked.filter(|&it| it > 0).or(measured).unwrap_or(usize::MAX).max(NARROWEST),
            colour: terminal.is_some()
                && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                && env::var_os("TERM").is_none_or(|name| name != "dumb"),
        }
    }

    /// Makes the text safe, and colours it.
    pub fn paint(self, text: &str, tone: Tone) -> String {
        let style = Style::new().force_styling(self.colour && !text.is_empty());
        let style = match tone {
            Tone::Plain => style,
            Tone::Strong => style.bold(),
            Tone::Faint => style.dim(),
            Tone::Bad => style.red().bold(),
            Tone::Good => style.green(),
            Tone::Warning => style.yellow(),
        };
        style.apply_to(safe(text)).to_string()
    }
}

/// Text for a screen. All that is added is made safe.
pub struct Page {
    pub screen: Screen,
    text: String,
}

impl Page {
    /// The width of the labels in front of [`Self::field`]s.
    pub const MARGIN: usize = 10;

    pub fn stdout() -> Self {
        Self { screen: Screen::stdout(), text: String::new() }
    }

    pub fn stderr() -> Self {
        Self { screen: Screen::of(stderr().is_terminal().then(Term::stderr)), text: String::new() }
    }

    /// A line that is never wrapped, such as a command to copy.
    pub fn line(&mut self, text: &str, tone: Tone) {
        self.painted(&self.screen.paint(text, tone));
    }

    pub fn paragraph(&mut self, text: &str, tone: Tone) {
        for line in wrap(text, self.screen.width) {
            self.line(&line, tone);
        }
    }

    /// A label in the margin, and text that is wrapped beside it.
    pub fn field(&mut self, label: &str, tone: Tone, text: &str) {
        let margin = Self::MARGIN.max(width(label) + 2);
        let mut label = self.screen.paint(label, tone) + &" ".repeat(margin - width(label));
        for line in wrap(text, self.screen.width.saturating_sub(margin)) {
            self.painted(&(label + &line));
            label = " ".repeat(margin);
        }
    }

    pub fn note(&mut self, text: &str) {
        self.field("note", Tone::Warning, text);
    }

    /// Several fields, of which only the first has the label.
    pub fn fields(&mut self, label: &str, tone: Tone, texts: impl IntoIterator<Item = String>) {
        for (index, text) in texts.into_iter().enumerate() {
            self.field(if index == 0 { label } else { "" }, tone, &text);
        }
    }

    /// One empty line, unless the page is empty or already ends with one.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Ends the page with the command that digs deeper.
    pub fn suggest(&mut self, command: &str, trace: &Path, rest: impl Display) {
        self.gap();
        let trace = quoted(&trace.to_string_lossy());
        self.line(&format!("next: heaptrace {command} {trace} {rest}"), Tone::Plain);
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub(super) fn painted(&mut self, line: &str) {
        self.text.push_str(line.trim_end());
        self.text.push('\n');
    }
}

/// Breaks at spaces, and inside a word only if it is longer than a line.
fn wrap(text: &str, limit: usize) -> Vec<String> {
    let text = safe(text);
    let (mut lines, mut line, mut used) = (Vec::new(), String::new(), 0);
    for word in text.split_inclusive(' ') {
        if used > 0 && used + width(word.trim_end()) > limit {
            lines.push(std::mem::take(&mut line));
            used = 0;
        }
        for letter in word.chars() {
            let needed = width(letter.encode_utf8(&mut [0; 4]));
            if used > 0 && used + needed > limit && letter != ' ' {
                lines.push(std::mem::take(&mut line));
                used = 0;
            }
            line.push(letter);
            used += needed;
        }
    }
    lines.push(line);
    lines
}
