//! Takes over the terminal, and gives it back on a return, a panic or a signal.

use std::io::{self, Stdout, stdout};
use std::panic;
use std::sync::mpsc::Sender;

use anyhow::Result;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, raise};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{
    EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use ratatui::crossterm::{cursor, execute};

use super::events::{Event, spawn_source};

/// The signals that people and shells send, and that would end or stop us.
const SIGNALS: [Signal; 9] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU];

pub(super) struct Terminal(ratatui::Terminal<CrosstermBackend<Stdout>>);

impl Terminal {
    /// Signals become events from now on. Call it before starting any thread.
    pub fn enter(events: Sender<Event>) -> Result<Self> {
        let signals = SigSet::from_iter(SIGNALS);
        signals.thread_block()?;
        spawn_source(&events, move |events| {
            while events.send(Event::Signal(signals.wait()?)).is_ok() {}
            Ok(())
        })?;
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            give_back();
            report(info);
            std::process::abort();
        }));
        let terminal = Self(ratatui::Terminal::new(CrosstermBackend::new(stdout()))?);
        take_over()?;
        Ok(terminal)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }

    /// The next `draw` paints everything anew.
    pub fn clear(&mut self) -> io::Result<()> {
        let size = self.0.size()?;
        self.0.resize(size.into())
    }

    /// Lets a signal have its usual effect. Returns if that was a stop, or nothing.
    pub fn raise(&mut self, signal: Signal) -> Result<()> {
        give_back();
        SigSet::from(signal).thread_unblock()?;
        raise(signal)?;
        SigSet::from(signal).thread_block()?;
        take_over()?;
        Ok(self.clear()?)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

fn take_over() -> io::Result<()> {
    enable_raw_mode()?;
    execute!(stdout(), EnterAlternateScreen)
}

/// Errors are ignored, as the terminal may be gone.
fn give_back() {
    _ = execute!(stdout(), LeaveAlternateScreen, cursor::Show);
    _ = disable_raw_mode();
}
