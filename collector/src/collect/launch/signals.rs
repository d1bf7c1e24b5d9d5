//! Signals that would end heaptrace go to the command instead, exactly once.
//!
//! One sent to the whole process group, as Ctrl-C is, has reached the command already, and looks
//! to us just like one sent to us alone. A witness tells them apart: a process in the same group
//! that does nothing but say which signals it got.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, signal};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpgid, getpgrp};

use crate::collect::record::Remote;

const ENDING: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// With the real-time signals, all that one process sends to tell another something. Some servers
/// take `SIGWINCH` as the order to stop.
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
/// How long after us the witness may get the same signal. A service manager sends one by one.
const SAME_MOMENT: Duration = Duration::from_millis(30);

/// A service is stopped by SIGTERM to all of its processes, of which we are one. They get this long
/// to end by themselves, so that their last events are in the trace. Docker kills all after 10 s.
const LAST_WORDS: Duration = Duration::from_secs(5);

pub struct Signals {
    /// The mask that we were started with.
    pub original: SigSet,
    witness: Option<Pid>,
}

/// Whom signals are for.
pub enum Target {
    /// Our child with this pid. Once it has ended, they stop the recording.
    Command(u32),
    /// There is no child, but we are a process of the traced service.
    Service,
    /// There is no child, so they stop the recording at once.
    Recording,
}

fn handled() -> SigSet {
    set_of(ENDING.into_iter().chain(OTHERS).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()))
}

/// Signals go by number here, as [`Signal`] has no real-time ones.
fn set_of(signals: impl IntoIterator<Item = c_int>) -> SigSet {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set is initialised, and a bad number is refused.
    unsafe {
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        SigSet::from_sigset_t_unchecked(set)
    }
}

fn next_signal() -> Option<c_int> {
    let mut signal = 0;
    // SAFETY: the pointers are valid for the call.
    (unsafe { libc::sigwait(handled().as_ref(), &mut signal) } == 0).then_some(signal)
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

impl Signals {
    /// Holds the signals back until [`Self::serve`]. Threads started later inherit that.
    pub fn block() -> io::Result<Self> {
        Ok(Self { original: handled().thread_swap_mask(SigmaskHow::SIG_BLOCK)?, witness: None })
    }

    /// Must be called after the command's fork, and while this process has one thread.
    pub fn serve(&mut self, target: Target, remote: Arc<Remote>) -> io::Result<()> {
        // Past a limit on file size, let the write fail instead.
        // SAFETY: no handler is involved.
        unsafe { signal(Signal::SIGXFSZ, SigHandler::SigIgn) }?;
        let mut command = match target {
            Target::Command(pid) => Some((Pid::from_raw(pid as i32), self.start_witness()?)),
            Target::Service | Target::Recording => None,
        };
        let mut is_patient = !matches!(target, Target::Recording);
        let serve = move || {
            while let Some(signal) = next_signal() {
                let running = command.as_mut().filter(|(pid, _)| is_running(*pid));
                if let Some((pid, witness)) = running {
                    let mut seen = [0];
                    let asked = witness
                        .write_all(&[signal as u8])
                        .and_then(|()| witness.read_exact(&mut seen));
                    if asked.is_err() || seen == [0] || getpgid(Some(*pid)) != Ok(getpgrp()) {
                        // SAFETY: it takes no pointer.
                        unsafe { libc::kill(pid.as_raw(), signal) };
                    }
                } else if signal == libc::SIGTERM && std::mem::take(&mut is_patient) {
                    stop_later(remote.clone());
                } else if ENDING.contains(&signal) && !(signal == libc::SIGHUP && ignores_hangups())
                {
                    remote.stop();
                }
            }
        };
        std::thread::Builder::new().name("signals".into()).spawn(serve).map(drop)
    }

    fn start_witness(&mut self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        // SAFETY: with one thread, the child may do anything.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => self.witness = Some(child),
            ForkResult::Child => witness(theirs),
        }
        Ok(ours)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        if let Some(witness) = self.witness {
            _ = kill(witness, Signal::SIGKILL);
            _ = waitpid(witness, None);
        }
    }
}

fn stop_later(remote: Arc<Remote>) {
    let later = remote.clone();
    let timer = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(LAST_WORDS);
        later.stop();
    });
    if timer.is_err() {
        remote.stop();
    }
}

/// A child that has ended is not reaped before we are done, so its pid stays its own.
fn is_running(child: Pid) -> bool {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::Pid(child), flags) == Ok(WaitStatus::StillAlive)
}

fn witness(mut questions: UnixStream) -> ! {
    // `pkill heaptrace` is meant for us alone.
    _ = nix::sys::prctl::set_name(c"signal-witness");
    super::close_descriptors(0, questions.as_raw_fd());
    let mut signal = [0];
    while questions.read_exact(&mut signal).is_ok() {
        let set = set_of([signal[0].into()]);
        let patience = nix::sys::time::TimeSpec::from_duration(SAME_MOMENT);
        // SAFETY: the pointers are valid for the call.
        let got =
            unsafe { libc::sigtimedwait(set.as_ref(), std::ptr::null_mut(), patience.as_ref()) }
                > 0;
        _ = questions.write_all(&[got.into()]);
    }
    // SAFETY: it ends the process, without running the parent's destructors.
    unsafe { libc::_exit(0) }
}
