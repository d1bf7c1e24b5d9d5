//! Follows the trace, and analyses it as often as a small share of one processor allows.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::time::{ClockId, clock_gettime};

use super::events::Event;
use super::overview::Overview;
use super::stacks::Stacks;
use crate::analysis::{Corrections, LiveTrace, Moment, Profile, Query, SiteKey};

const POLL: Duration = Duration::from_millis(250);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// A pause is this many times as long as the work before it.
const REST: u32 = 10;
/// While the program allocates nothing only the time changes, so an update waits this many pauses.
const IDLE_PAUSES: u32 = 6;

/// `requests` names the site whose stacks are on the screen, if any.
pub(super) fn watch(
    mut live: LiveTrace,
    corrections: &Corrections,
    requests: Receiver<Option<SiteKey>>,
    events: &Sender<Event>,
) -> Result<()> {
    let mut wanted = None;
    let mut began = processor_time()?;
    loop {
        let profile = Profile::corrected(&live.trace, corrections);
        let selection =
            profile.select(&Query { at: Moment::latest(&live.trace), ..Query::default() })?;
        let selection = selection.of_last_processes();
        let send_stacks = |wanted: Option<SiteKey>| {
            if let Some(site) = wanted {
                _ = events.send(Event::Stacks(Stacks::new(&selection, site)));
            }
        };
        let mut overview = Overview::new(&selection);
        if live.trace.check_reads().is_err() {
            // The file was overwritten, and may not hold the start of the next trace yet.
            sleep(SHORTEST_PAUSE);
            live.catch_up()?;
            continue;
        }
        send_stacks(wanted);
        let pause = SHORTEST_PAUSE.max((processor_time()? - began) * REST);
        overview.pause = pause;
        _ = events.send(Event::Overview(Box::new(overview)));

        let shown = Instant::now();
        let is_due = || {
            (shown.elapsed() >= pause && live.is_behind())
                || (shown.elapsed() >= pause * IDLE_PAUSES && live.trace.recording)
        };
        while !is_due() {
            match requests.recv_timeout(POLL) {
                Ok(site) => {
                    wanted = requests.try_iter().last().unwrap_or(site);
                    send_stacks(wanted);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
        began = processor_time()?;
        live.catch_up()?;
    }
}

fn processor_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID)?.into())
}
