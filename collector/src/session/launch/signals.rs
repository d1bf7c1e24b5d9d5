//! The signals that would end heaptrace. They go to the command, or they stop the recording.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::time::TimeSpec;
use nix::unistd::Pid;

use crate::record::RecorderHandle;

const ENDING: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// These and the real-time signals are all that processes send to each other. Some servers take
/// `SIGWINCH` as the order to stop.
const OTHERS: [c_int; 11] = [
    libc::SIGQUIT,
    libc::SIGABRT,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGSTKFLT,
    libc::SIGVTALRM,
    libc::SIGPROF,
    libc::SIGWINCH,
    libc::SIGIO,
    libc::SIGPWR,
];
/// They are passed on like any other signal, as the command may catch or ignore them.
pub(super) const JOB_CONTROL: [c_int; 4] =
    [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];

/// A service is stopped by SIGTERM to all of its processes, of which we are one. They get this long
/// to end by themselves, so that their last events are in the trace. Docker kills all after 10 s.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

fn handled() -> impl Iterator<Item = c_int> {
    ENDING.into_iter().chain(OTHERS).chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

/// Signals go by number here, as [`Signal`] has no real-time ones.
pub(super) fn set_of(signals: impl IntoIterator<Item = c_int>) -> SigSet {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set is initialised, and a bad number is refused.
    unsafe {
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        SigSet::from_sigset_t_unchecked(set)
    }
}

/// Takes one of these blocked signals. `None` after the timeout or an interruption.
pub(super) fn take(set: SigSet, timeout: Option<Duration>) -> Option<Received> {
    let timeout = timeout.map(TimeSpec::from_duration);
    let timeout = timeout.as_ref().map_or(std::ptr::null(), |it| it.as_ref());
    // SAFETY: zeros are a valid siginfo_t, and the pointers are valid for the call.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let number = libc::sigtimedwait(set.as_ref(), &mut info, timeout);
        let value = (info.si_code == libc::SI_QUEUE).then(|| info.si_value());
        (number > 0).then_some(Received { number, value })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Received {
    pub number: c_int,
    /// Its value if it came by `sigqueue`, and so to us alone.
    pub value: Option<libc::sigval>,
}

impl Received {
    /// No signal. It only makes the supervisor look at its children.
    pub const NONE: Self = Self { number: libc::SIGCHLD, value: None };

    /// The next signal for the supervisor, which may be `SIGCHLD`.
    pub fn next(timeout: Option<Duration>) -> Self {
        let set = set_of(handled().chain(JOB_CONTROL).chain([libc::SIGCHLD]));
        take(set, timeout).unwrap_or(Self::NONE)
    }

    pub fn pass_to(self, process: Pid) {
        // SAFETY: neither call follows a pointer.
        unsafe {
            match self.value {
                Some(value) => libc::sigqueue(process.as_raw(), self.number, value),
                None => libc::kill(process.as_raw(), self.number),
            }
        };
    }
}

/// A blocked real-time signal would stay queued, and count against the user's limit.
pub(super) fn ignore_real_time() -> io::Result<()> {
    let signals = libc::SIGRTMIN()..=libc::SIGRTMAX();
    // SAFETY: no handler is involved.
    signals.clone().for_each(|signal| _ = unsafe { libc::signal(signal, libc::SIG_IGN) });
    Ok(set_of(signals).thread_unblock()?)
}

/// Whether we were started as by `nohup`. A blocked signal arrives even if it is ignored.
fn ignores_hangups() -> bool {
    // SAFETY: zeros are a valid action, and the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Blocks all signals that `run` passes on, also in its children. Returns the old mask.
pub fn block_for_command() -> io::Result<SigSet> {
    Ok(set_of(handled().chain(JOB_CONTROL)).thread_swap_mask(SigmaskHow::SIG_BLOCK)?)
}

/// A write past `ulimit -f` then fails, instead of killing us.
pub(super) fn survive_file_size_limit() -> io::Result<()> {
    // SAFETY: no handler is involved.
    Ok(unsafe { signal(Signal::SIGXFSZ, SigHandler::SigIgn) }.map(drop)?)
}

/// Stops a recording at the signals that ask for that.
pub struct StopSignals {
    handle: Arc<RecorderHandle>,
    grants_grace: bool,
}

impl StopSignals {
    /// `in_service` if we are one of the traced service's processes.
    pub fn new(handle: Arc<RecorderHandle>, in_service: bool) -> Self {
        Self { handle, grants_grace: in_service }
    }

    /// Starts a thread that takes this process's signals. There must be no other thread yet.
    pub fn listen(mut self) -> io::Result<()> {
        set_of(handled()).thread_block()?;
        survive_file_size_limit()?;
        let listen = move || loop {
            take(set_of(handled()), None).inspect(|signal| self.handle(signal.number));
        };
        std::thread::Builder::new().name("signals".into()).spawn(listen).map(drop)
    }

    pub(super) fn handle(&mut self, signal: c_int) {
        if signal == libc::SIGTERM && std::mem::take(&mut self.grants_grace) {
            let handle = self.handle.clone();
            let stop_later = move || {
                std::thread::sleep(GRACE_PERIOD);
                handle.stop();
            };
            _ = std::thread::Builder::new().spawn(stop_later).inspect_err(|_| self.handle.stop());
        } else if ENDING.contains(&signal) && !(signal == libc::SIGHUP && ignores_hangups()) {
            self.handle.stop();
        }
    }
}
