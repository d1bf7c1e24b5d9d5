//! The tracer's end of its line to the collector.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, poll};
use serde::Serialize;

use super::{Job, STILL_STOPPED, Target, deadline, exit, receive, send, stop};

/// For how long the collector may be silent during a pause.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Server {
    socket: UnixStream,
}

impl Server {
    /// The line is standard input. Waits for the job.
    pub fn accept() -> io::Result<(Self, Job)> {
        _ = nix::sys::prctl::set_name(c"heaptrace-stop");
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let job = receive(&socket)?;
        Ok((Self { socket }, job))
    }

    pub fn answer<T: Serialize>(&self, answer: Result<T>) -> bool {
        let answer = answer.map_err(|error| format!("{error:#}"));
        send(&self.socket, &answer).is_ok() && answer.is_ok()
    }

    /// Whether the collector still waits for the answer to its job.
    pub fn is_wanted(&self) -> bool {
        poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], 0u8) != Ok(1)
    }

    pub fn stop(&self, target: Target) {
        let mut tracees = stop::Tracees::new(target);
        if self.answer(tracees.stop_all()) {
            self.hold();
        }
    }

    /// The threads go on when this process ends.
    pub fn stop_at_exit(&self, target: Target) {
        let mut watch = exit::ExitWatch::new(target);
        if self.answer(watch.seize_all()) && self.answer(watch.wait(self.socket.as_fd())) {
            self.hold();
        }
    }

    fn hold(&self) {
        let (mut socket, mut word) = (&self.socket, [0]);
        while deadline::extend().is_ok()
            && socket.set_read_timeout(Some(PATIENCE)).is_ok()
            && socket.read_exact(&mut word).is_ok()
        {
            if word == [STILL_STOPPED] {
                _ = socket.write_all(&word);
            }
        }
    }
}
