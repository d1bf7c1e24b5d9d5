//! A timer with which the kernel kills the tracer, and so lets the program go, if the tracer is
//! stopped, frozen or stuck while it holds a thread. No other signal would reach a stopped process.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

const DEADLINE: Duration = Duration::from_secs(2);

thread_local! {
    static TIMER: RefCell<Option<Timer>> = const { RefCell::new(None) };
}

/// Sets the calling thread's deadline anew. It ends with the thread, as do the thread's stops.
pub fn extend() -> Result<()> {
    let set = |timer: &mut Option<Timer>| {
        let kill = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 });
        let timer = match timer {
            Some(timer) => timer,
            None => timer.insert(Timer::new(ClockId::CLOCK_MONOTONIC, kill)?),
        };
        timer.set(Expiration::OneShot(DEADLINE.into()), TimerSetTimeFlags::empty())
    };
    TIMER.with_borrow_mut(set).context("can't set a deadline for the stop")
}

/// The calling thread holds nothing any more.
pub fn lift() {
    TIMER.take();
}
