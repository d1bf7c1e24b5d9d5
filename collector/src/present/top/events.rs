//! The queue of events that the main loop reads, and the threads that feed it.

use std::sync::mpsc::Sender;
use std::thread;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use ratatui::crossterm::event;

use super::overview::Overview;
use super::stacks::Stacks;

pub(super) enum Event {
    Overview(Box<Overview>),
    Stacks(Stacks),
    /// A key, or a change of the terminal's size.
    Input(event::Event),
    Signal(Signal),
    Failed(anyhow::Error),
}

/// Runs `source` in a thread of its own. Its failure is an event too.
pub(super) fn spawn_source(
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

pub(super) fn read_keys(events: &Sender<Event>) -> Result<()> {
    loop {
        _ = events.send(Event::Input(event::read().context("can't read the keyboard")?));
    }
}
