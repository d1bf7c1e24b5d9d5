//! `top`: a trace's heap and sites in the terminal, kept up to date while it is recorded.
//!
//! Three threads feed one queue of events: keys, signals, and the watcher, which alone touches the
//! trace. So the screen answers at once however long the trace takes to analyse.

mod chart;
mod draw;
mod events;
mod model;
mod overview;
mod stacks;
mod table;
mod terminal;
mod watch;

use std::sync::mpsc;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use ratatui::crossterm::event::Event::Key;
use ratatui::style::Color;

use self::events::{Event, read_keys, spawn_source};
use self::model::{Action, Model};
use self::terminal::Terminal;
use super::terminal::Screen;
use crate::analysis::{Corrections, LiveTrace};

pub fn run(live: LiveTrace, corrections: Corrections) -> Result<()> {
    let (events, queue) = mpsc::channel();
    let (requests, requested) = mpsc::channel();
    let mut terminal = Terminal::enter(events.clone()).context("can't use the terminal")?;
    spawn_source(&events, move |events| watch::watch(live, &corrections, requested, events))?;
    spawn_source(&events, read_keys)?;

    let (mut model, screen) = (Model::default(), Screen::stdout());
    loop {
        terminal.draw(|frame| {
            draw::draw(frame, &mut model);
            if !screen.colour {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        })?;
        // Keys that arrive faster than the screen is drawn are taken together.
        for event in queue.recv().into_iter().chain(queue.try_iter()) {
            match event {
                Event::Overview(overview) => model.update(*overview),
                Event::Stacks(stacks) => model.show_stacks(stacks),
                Event::Input(Key(key)) => match model.press(key) {
                    Some(Action::Inspect(site)) => _ = requests.send(site),
                    Some(Action::Redraw) => terminal.clear()?,
                    Some(Action::Suspend) => terminal.raise(Signal::SIGTSTP)?,
                    Some(Action::Quit) => return Ok(()),
                    None => {}
                },
                Event::Input(_) => {}
                Event::Signal(signal) => terminal.raise(signal)?,
                Event::Failed(error) => return Err(error),
            }
        }
    }
}
