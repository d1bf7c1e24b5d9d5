//! Interrupts a thread that uses mapped files, so that it trims them itself.
//!
//! A sort or a search can touch any number of pages without a call, and another thread could not
//! hold it back while the disk catches up. A timer of CPU time would not do: it is looked at only
//! on the kernel's ticks, and most of those miss a thread that waits for a disk. So a thread in a
//! scope must expect `EINTR`.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc::siginfo_t;
use nix::sys::signal::{
    SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction, signal,
};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use nix::unistd::gettid;

use super::budget::{Budget, FREE_BYTES};
use super::read_ahead::ReadAhead;
use super::regions;

/// Nothing else uses it, and by default it is ignored.
const TICK: Signal = Signal::SIGURG;
/// From the end of one interruption to the next.
const PERIOD: Duration = Duration::from_millis(1);

thread_local! {
    // With a destructor, the variable could not be used inside the allocator.
    static TIMER: Cell<Option<ManuallyDrop<Timer>>> = const { Cell::new(None) };
    /// Only the handler of the ticks uses it.
    static READ_AHEAD: Cell<Option<ReadAhead>> = const { Cell::new(None) };
    static HAS_STARTED: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the files' pages to this thread's budget, as it was last measured.
pub fn trim() {
    regions::trim(|usage| Budget::latest().map_or(usize::MAX, |it| it.for_files(usage)));
}

/// For this thread, if it is in a scope. Without a timer, pages are trimmed only by `check`.
pub fn start() {
    if FREE_BYTES.get().is_some() {
        HAS_STARTED.set(true);
        without_ticks(|| {
            TIMER.set(TIMER.take().or_else(|| timer().ok().map(ManuallyDrop::new)));
            wind();
        });
    }
}

pub fn stop() {
    if HAS_STARTED.take() {
        without_ticks(|| drop(TIMER.take().map(ManuallyDrop::into_inner)));
    }
}

fn without_ticks(work: impl FnOnce()) {
    _ = SigSet::from(TICK).thread_block();
    work();
    _ = (TICK | Signal::SIGBUS).thread_unblock();
}

fn timer() -> nix::Result<Timer> {
    let action = |handler| SigAction::new(handler, SaFlags::SA_RESTART, SigSet::from(TICK));
    // SAFETY: the handlers don't allocate, and take only a lock that their thread does not hold.
    unsafe {
        sigaction(TICK, &action(SigHandler::Handler(on_tick)))?;
        sigaction(Signal::SIGBUS, &action(SigHandler::SigAction(on_bus_error)))?;
    }
    let target =
        SigevNotify::SigevThreadId { signal: TICK, thread_id: gettid().into(), si_value: 0 };
    Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(target))
}

fn wind() {
    let Some(mut timer) = TIMER.take() else { return };
    _ = timer.set(Expiration::OneShot(PERIOD.into()), TimerSetTimeFlags::empty());
    TIMER.set(Some(timer));
}

extern "C" fn on_tick(_: i32) {
    let errno = Errno::last_raw();
    if !regions::is_busy() {
        let mut state = READ_AHEAD.get().unwrap_or_else(|| ReadAhead::new(regions::reads_ahead()));
        state.update().into_iter().for_each(regions::set_read_ahead);
        let began = Instant::now();
        trim();
        state.skip(began.elapsed());
        READ_AHEAD.set(Some(state));
    }
    if regions::exist() {
        wind();
    }
    Errno::set_raw(errno);
}

extern "C" fn on_bus_error(_: i32, info: *mut siginfo_t, _: *mut c_void) {
    let errno = Errno::last_raw();
    // SAFETY: the kernel passes the details of the signal. The default action is always sound.
    unsafe {
        if !regions::make_private((*info).si_addr() as usize) {
            _ = signal(Signal::SIGBUS, SigHandler::SigDfl);
        }
    }
    Errno::set_raw(errno);
}
