//! The collector's end of a tracer.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use crossbeam_channel::{RecvTimeoutError, bounded};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use serde::de::DeserializeOwned;

use super::protocol::{HEARTBEAT, Job, STILL_STOPPED, Target, receive, send};
use crate::process::procfs::{own_path, pid};
use crate::process::threads::Thread;
use crate::system::descriptors::is_readable;

const HEARTBEAT_PERIOD: Duration = Duration::from_millis(100);
const WANTED_POLL_MILLIS: u8 = 50;

/// Dropping it lets the program go.
pub struct Tracer {
    socket: UnixStream,
    process: Child,
}

impl Tracer {
    pub fn start() -> Result<Self> {
        let start = || {
            let (socket, theirs) = UnixStream::pair()?;
            let mut command = Command::new(own_path("exe"));
            command.arg0("heaptrace").arg("tracer").env_remove("LD_PRELOAD");
            // In a group of its own, it gets neither Ctrl-C nor Ctrl-Z.
            command.process_group(0).stdin(OwnedFd::from(theirs));
            let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            std::io::Result::Ok(Self { socket, process })
        };
        start().context("can't start a process to stop it from")
    }

    /// Only for a tracer that has no job yet: its socket is readable once it has died.
    pub fn is_alive(&self) -> bool {
        !is_readable(&self.socket)
    }

    pub fn ask<T: DeserializeOwned>(&self, job: &Job) -> Result<T> {
        self.ask_while(job, || true)
    }

    /// Like [`Self::ask`], but tells the tracer to give up as soon as the answer is not `wanted`.
    pub fn ask_while<T: DeserializeOwned>(
        &self,
        job: &Job,
        wanted: impl Fn() -> bool,
    ) -> Result<T> {
        self.wake();
        _ = send(&self.socket, job);
        let mut socket = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
        while matches!(poll(&mut socket, WANTED_POLL_MILLIS), Ok(0) | Err(Errno::EINTR)) {
            if !wanted() {
                _ = self.socket.shutdown(Shutdown::Write);
            }
        }
        self.answer()
    }

    fn answer<T: DeserializeOwned>(&self) -> Result<T> {
        let answer = receive::<Result<T, String>>(&self.socket).ok();
        answer.context("the process that was to stop it has been killed")?.map_err(Error::msg)
    }

    /// A tracer that holds nothing has no deadline, so it may have been stopped for good.
    fn wake(&self) {
        _ = kill(pid(self.process.id()), Signal::SIGCONT);
    }

    pub fn stop(self, target: Target) -> Result<Pause> {
        Ok(Pause { threads: self.ask(&Job::Stop(target))?, tracer: self })
    }

    /// Calls `let_go` once the process may go on with its exit, and returns when that ends.
    pub fn stop_at_exit(self, target: Target, let_go: impl FnOnce()) -> Result<Pause> {
        self.ask::<()>(&Job::StopAtExit(target))?;
        let_go();
        Ok(Pause { threads: self.answer()?, tracer: self })
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        _ = self.socket.shutdown(Shutdown::Both);
        self.wake();
        _ = self.process.wait();
    }
}

/// All threads of a process are stopped: until this is dropped, or for a second outside
/// [`Self::hold_during`].
pub struct Pause {
    /// In the order of their ids.
    pub threads: Vec<Thread>,
    tracer: Tracer,
}

impl Pause {
    /// Keeps the process stopped during `work`, unless `progress` stays the same for `timeout`.
    pub fn hold_during<R>(
        &self,
        timeout: Duration,
        progress: impl Fn() -> u32 + Send,
        work: impl FnOnce() -> R,
    ) -> R {
        let (at_work, done) = bounded::<()>(0);
        let mut socket = &self.tracer.socket;
        let heartbeat = move || {
            let mut latest = (progress(), Instant::now());
            while latest.1.elapsed() < timeout
                && socket.write_all(&[HEARTBEAT]).is_ok()
                && done.recv_timeout(HEARTBEAT_PERIOD) == Err(RecvTimeoutError::Timeout)
            {
                if progress() != latest.0 {
                    latest = (progress(), Instant::now());
                }
            }
        };
        thread::scope(|scope| {
            // Without the thread, the pause merely ends early.
            _ = thread::Builder::new().name("heartbeat".into()).spawn_scoped(scope, heartbeat);
            let _at_work = at_work;
            work()
        })
    }

    /// Fails unless the process has been stopped all along.
    pub fn confirm(&self) -> Result<()> {
        let mut socket = &self.tracer.socket;
        ensure!(
            socket.write_all(&[STILL_STOPPED]).and_then(|()| socket.read_exact(&mut [0])).is_ok(),
            "the collector was held up, so the program went on before it was copied"
        );
        Ok(())
    }
}
