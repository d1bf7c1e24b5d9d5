//! The tracer's end of its socket to the collector.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::protocol::{Job, STILL_STOPPED, Target, receive, send};
use super::{calls, deadline, exit, stop, tracee};
use crate::system::descriptors::is_readable;

/// For how long the collector may be silent during a pause.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);

pub struct Server {
    socket: UnixStream,
}

impl Server {
    /// The socket is standard input. Waits for the job.
    pub fn accept() -> io::Result<(Self, Job)> {
        _ = nix::sys::prctl::set_name(c"heaptrace-stop");
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let job = receive(&socket)?;
        Ok((Self { socket }, job))
    }

    /// Returns whether the answer was a success, and could be sent.
    pub fn answer<T: Serialize>(&self, answer: Result<T>) -> bool {
        let answer = answer.map_err(|error| format!("{error:#}"));
        send(&self.socket, &answer).is_ok() && answer.is_ok()
    }

    /// Whether the collector still waits for the answer to its job.
    pub fn is_wanted(&self) -> bool {
        !is_readable(&self.socket)
    }

    /// The threads go on when this process ends. The kernel then releases them all at once, so an
    /// ignored signal for one that is still held can't interrupt another.
    pub fn stop(&self, target: Target) {
        let (mut stopped, resume_code) = (Vec::new(), calls::resume_code(target));
        let threads = stop::all_threads(target.pid, |_| resume_code).and_then(|all| {
            stopped = all;
            let threads = stopped.iter().filter_map(|it| tracee::describe(it.tid).transpose());
            threads.collect::<Result<Vec<_>>>()
        });
        if self.answer(threads) {
            self.hold();
        }
        std::mem::forget(stopped);
    }

    /// The threads go on when this process ends.
    pub fn stop_at_exit(&self, target: Target) {
        let mut watch = exit::ExitWatch::new(target);
        if self.answer(watch.seize_all()) && self.answer(watch.wait(self.socket.as_fd())) {
            self.hold();
        }
    }

    /// Waits for as long as the collector keeps the pause alive.
    fn hold(&self) {
        let (mut socket, mut message) = (&self.socket, [0]);
        while deadline::extend().is_ok()
            && socket.set_read_timeout(Some(LONGEST_SILENCE)).is_ok()
            && socket.read_exact(&mut message).is_ok()
        {
            if message == [STILL_STOPPED] {
                _ = socket.write_all(&message);
            }
        }
    }
}
