//! `top`: a trace's heap and sites in the terminal, kept up to date while it is recorded.
//!
//! Three threads feed one queue of events: keys, signals, and the watcher, which alone touches the
//! trace. So the screen answers at once however long the trace takes to analyse.

mod chart;
mod draw;
mod model;
mod overview;
mod stacks;
mod table;
mod terminal;
mod watch;

use std::sync::mpsc::{self, Sender};
use std::thread;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use ratatui::crossterm::event::{self, KeyEvent};

use self::model::{Action, Model};
use self::overview::Overview;
use self::stacks::Stacks;
use self::terminal::Terminal;
use super::terminal::Screen;
use crate::analysis::LiveTrace;

enum Event {
    Overview(Box<Overview>),
    Stacks(Stacks),
    Key(KeyEvent),
    Resized,
    Signal(Signal),
    Failed(anyhow::Error),
}

pub fn run(live: LiveTrace) -> Result<()> {
    let (events, queue) = mpsc::channel();
    let (wishes, wished) = mpsc::channel();
    let mut terminal = Terminal::enter(events.clone()).context("can't use the terminal")?;
    feed(&events, |events| watch::watch(live, wished, events))?;
    feed(&events, read_keys)?;

    let (mut model, screen) = (Model::default(), Screen::stdout());
    loop {
        terminal.draw(|frame| draw::draw(frame, &mut model, screen.colour))?;
        // Keys that arrive faster than the screen is drawn are taken together.
        for event in queue.recv().into_iter().chain(queue.try_iter()) {
            match event {
                Event::Overview(overview) => model.update(*overview),
                Event::Stacks(stacks) => model.show_stacks(stacks),
                Event::Key(key) => match model.press(key) {
                    Some(Action::Inspect(site)) => _ = wishes.send(site),
                    Some(Action::Redraw) => terminal.clear()?,
                    Some(Action::Suspend) => terminal.obey(Signal::SIGTSTP)?,
                    Some(Action::Quit) => return Ok(()),
                    None => {}
                },
                Event::Resized => {}
                Event::Signal(signal) => terminal.obey(signal)?,
                Event::Failed(error) => return Err(error),
            }
        }
    }
}

/// Runs `source` in a thread of its own. Its failure is an event too.
fn feed(
    events: &Sender<Event>,
    source: impl FnOnce(&Sender<Event>) -> Result<()> + Send + 'static,
) -> Result<()> {
    let events = events.clone();
    thread::Builder::new().spawn(move || {
        if let Err(error) = source(&events) {
            _ = events.send(Event::Failed(error));
        }
    })?;
    Ok(())
}

fn read_keys(events: &Sender<Event>) -> Result<()> {
    loop {
        match event::read().context("can't read the keyboard")? {
            event::Event::Key(key) => _ = events.send(Event::Key(key)),
            event::Event::Resize(..) => _ = events.send(Event::Resized),
            _ => {}
        }
    }
}
