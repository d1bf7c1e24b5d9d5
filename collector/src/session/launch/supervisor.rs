//! The process that the user has started as `heaptrace run`. It is the parent of the command and of
//! the collector, and does so little that it outlives both: it passes signals on to the command,
//! and ends with the command's status, whatever befalls the collector.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};

use super::child::Child;
use super::job_control::JobControl;
use super::signal_probe::SignalProbe;
use super::signals::{self, Received, StopSignals};
use crate::record::RecorderHandle;
use crate::trace::Ending;

// The supervisor's messages to the collector. A number follows each.
/// A signal that came after the command's end.
const SIGNAL: u8 = 0;
const EXITED: u8 = 1;
const KILLED: u8 = 2;

/// The command stays unreaped for so long, so that the collector can see how it has ended. Its
/// children may be waiting for its pid to go.
const ZOMBIE_TIME: Duration = Duration::from_millis(500);

/// How long a witness may take after the ends of the command and the collector.
const WITNESS_TIME: Duration = Duration::from_secs(10);

pub enum Role {
    Supervisor(Supervisor),
    Collector(SupervisorChannel),
}

/// Forks the collector. This process must have one thread, and block the signals that it passes on.
pub fn split() -> io::Result<Role> {
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: with one thread, the child may do anything.
    Ok(match unsafe { fork() }? {
        ForkResult::Parent { child } => {
            Role::Supervisor(Supervisor { collector: child, channel: ours })
        }
        ForkResult::Child => Role::Collector(SupervisorChannel(theirs)),
    })
}

pub struct Supervisor {
    collector: Pid,
    channel: UnixStream,
}

impl Supervisor {
    /// Returns how the command has ended, once the collector has too, and the trace if a witness has
    /// seen to its end. `on_collector_end` also gets whether the command still runs.
    pub fn run(
        mut self,
        command: Child,
        on_collector_end: impl FnOnce(Ending, bool),
    ) -> (Ending, Option<PathBuf>) {
        let command = command.leave();
        // From here on, no end is missed.
        _ = SigSet::from(Signal::SIGCHLD).thread_block();
        let (mut probe, mut job_control) =
            (SignalProbe::start(command).ok(), JobControl::default());
        let (mut ending, mut reap_at) = (None, None);
        let (mut on_collector_end, mut signal) = (Some(on_collector_end), Received::NONE);
        loop {
            if ending.is_none()
                && let Some((_, how)) = ended(Some(command))
            {
                (ending, reap_at) = (Some(how), Some(Instant::now() + ZOMBIE_TIME));
                self.report_ending(how);
            }
            let mut has_reached =
                |number| probe.as_mut().is_some_and(|it| it.has_reached(command, number));
            match signal.number {
                libc::SIGCHLD => {}
                number if ending.is_some() => _ = self.channel.write_all(&[SIGNAL, number as u8]),
                number if signal.value.is_none() && has_reached(number) => {}
                _ => signal.pass_to(command),
            }
            if on_collector_end.is_some()
                && let Some((_, how)) = ended(Some(self.collector))
                && let Some(tell) = on_collector_end.take()
            {
                tell(how, ending.is_none());
            }
            let last = ending.filter(|_| on_collector_end.is_none());
            let result = last.map(|ending| (ending, self.wait_for_witness()));
            reap_at.take_if(|time| *time <= Instant::now() || on_collector_end.is_none());
            let keeps_command = ending.is_none() || reap_at.is_some();
            reap_all_but([
                keeps_command.then_some(command),
                on_collector_end.as_ref().map(|_| self.collector),
            ]);
            if let Some(result) = result {
                return result;
            }
            job_control.follow(signal.number, ending.is_none().then_some(command), probe.as_mut());
            signal = Received::next(reap_at.map(|it| it.saturating_duration_since(Instant::now())));
        }
    }

    /// A witness has the collector's end of the channel. It needs the command unreaped.
    fn wait_for_witness(&mut self) -> Option<PathBuf> {
        let mut path = Vec::new();
        _ = self.channel.set_read_timeout(Some(WITNESS_TIME));
        // It ends with an error if messages were left unread.
        _ = self.channel.read_to_end(&mut path);
        (!path.is_empty()).then(|| OsString::from_vec(path).into())
    }

    fn report_ending(&mut self, ending: Ending) {
        _ = match ending {
            Ending::Exited(status) => self.channel.write_all(&[EXITED, status as u8]),
            Ending::Signalled(signal) => self.channel.write_all(&[KILLED, signal as u8]),
            _ => Ok(()),
        };
        // The container would have ended now, with whatever the command has left behind.
        if std::process::id() == 1 {
            _ = self.channel.shutdown(Shutdown::Write);
        }
    }
}

/// A child that has ended, or any such. It is not reaped.
fn ended(child: Option<Pid>) -> Option<(Pid, Ending)> {
    let (kind, id) = child.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid.as_raw() as u32));
    // SAFETY: zeros are a valid siginfo_t, and the kernel fills in that of a child. Unlike the
    // wrappers, this tells of any signal, and of which child.
    let (pid, code, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(kind, id, &raw mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
        (info.si_pid(), info.si_code, info.si_status())
    };
    let ending = if code == libc::CLD_EXITED { Ending::Exited } else { Ending::Signalled };
    (pid != 0).then(|| (Pid::from_raw(pid), ending(status)))
}

/// As process 1 of a container, we inherit every orphan.
fn reap_all_but(kept: [Option<Pid>; 2]) {
    while let Some((orphan, _)) = ended(None).filter(|(pid, _)| !kept.contains(&Some(*pid))) {
        _ = waitpid(orphan, None);
    }
}

/// The collector's end of the channel.
pub struct SupervisorChannel(UnixStream);

impl SupervisorChannel {
    /// Starts a thread that reads the supervisor's messages. The collector's own signals stay blocked:
    /// they are copies of those that the supervisor gets.
    pub fn listen(self, handle: Arc<RecorderHandle>) -> io::Result<()> {
        signals::survive_file_size_limit()?;
        signals::ignore_real_time()?;
        let mut stop_signals = StopSignals::new(handle.clone(), true);
        _ = handle.supervisor.set(self.0);
        let listen = move || {
            let (mut channel, mut message) = (handle.supervisor.wait(), [0; 2]);
            while channel.read_exact(&mut message).is_ok() {
                match message {
                    [EXITED, status] => _ = handle.root_ending.set(Ending::Exited(status.into())),
                    [KILLED, signal] => {
                        _ = handle.root_ending.set(Ending::Signalled(signal.into()))
                    }
                    [_, signal] => stop_signals.handle(signal.into()),
                }
            }
            // The supervisor has been killed, or must end.
            handle.stop();
        };
        std::thread::Builder::new().name("signals".into()).spawn(listen).map(drop)
    }
}
