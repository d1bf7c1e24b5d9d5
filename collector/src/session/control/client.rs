//! The command's end of the channel.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use heaptrace_shared::PROTOCOL;
use nix::sys::socket::{getsockopt, sockopt};

use super::locate::reach;
use super::protocol::{Done, Reply, Request, address, send};
use crate::process::procfs::{self, is_stopped};
use crate::system::files::identity;

/// How long a program that was started a moment ago may take to reach its collector.
const START_TIMEOUT: Duration = Duration::from_millis(500);

/// How long the collector may be silent before we look whether it is stopped.
const STOP_CHECK: Duration = Duration::from_secs(2);
/// The same before we give up, as on one that is frozen or whose disk hangs.
const TIMEOUT: Duration = Duration::from_secs(300);

/// A connection, good for one request.
pub struct Collector {
    socket: UnixStream,
    pid: u32,
}

impl Collector {
    /// `pid` is that of a process that is being recorded, or of the collector itself.
    pub fn of(pid: u32) -> Result<Self> {
        let began = Instant::now();
        while began.elapsed() < START_TIMEOUT {
            if let Some(collector) = Self::find(pid)? {
                return Ok(collector);
            }
            thread::sleep(Duration::from_millis(10));
        }
        bail!("process {pid} is not being recorded; start with `heaptrace attach {pid}`")
    }

    /// `None` if the process has no collector.
    pub fn find(pid: u32) -> Result<Option<Self>> {
        let socket = reach(pid, |name| UnixStream::connect_addr(&address(name)?))?;
        Ok(socket.map(|socket| Self { socket, pid }))
    }

    /// A path that leads from here to the trace of process `pid`. Its collector may be in a
    /// container, or outside the process's.
    pub fn trace_of(pid: u32) -> Result<PathBuf> {
        let mut named = PathBuf::new();
        // A rollup may replace the file at any moment.
        for _ in 0..3 {
            let done = Self::of(pid)?.ask(&Request::Status, drop)?;
            let inside = procfs::in_root(pid, &done.trace);
            named.clone_from(&done.trace);
            let is_it = |path: &PathBuf| {
                path.metadata().is_ok_and(|it| Some(identity(it)) == done.identity)
            };
            if let Some(path) = [done.trace.clone(), inside].into_iter().find(is_it) {
                return Ok(path);
            }
        }
        bail!(
            "the trace of process {pid} is {} to its collector, and can't be reached from here",
            named.display()
        )
    }

    pub fn ask(self, request: &Request, mut on_progress: impl FnMut(String)) -> Result<Done> {
        let pid = self.pid;
        // A collector that refuses us says so and hangs up, perhaps before we have sent this.
        _ = send(&self.socket, &(PROTOCOL, request));
        self.socket.set_read_timeout(Some(STOP_CHECK))?;
        let mut replies = BufReader::new(&self.socket);
        let (mut is_taken, mut silence) = (false, None);
        loop {
            let line = match self.next_line(&mut replies) {
                Ok(Some(line)) => line,
                Ok(None) => break,
                // From here on the collector can send nothing, so what it has sent is all.
                Err(error) => {
                    self.socket.shutdown(Shutdown::Both)?;
                    silence = Some(error);
                    continue;
                }
            };
            match serde_json::from_slice(&line).context("the collector's answer makes no sense")? {
                Reply::Taken => is_taken = true,
                Reply::Progress(text) => on_progress(text),
                Reply::Failed(cause) => bail!("process {pid}: {cause}"),
                Reply::Done(done) => return Ok(done),
            }
        }
        match silence {
            Some(error) if is_taken && !matches!(request, Request::Status) => {
                bail!("{error}; it has begun on the request, and may still finish it")
            }
            Some(error) => Err(error),
            None => bail!("the recording of process {pid} ended before its collector could answer"),
        }
    }

    /// `None` once the collector has hung up.
    fn next_line(&self, replies: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
        let (mut line, began, pid) = (Vec::new(), Instant::now(), self.pid);
        let is_silence = |error: io::Error| error.kind() == ErrorKind::WouldBlock;
        while replies.read_until(b'\n', &mut line).is_err_and(is_silence) {
            let collector = getsockopt(&self.socket, sockopt::PeerCredentials)?.pid();
            ensure!(
                !is_stopped(collector as u32),
                "the collector of process {pid} is stopped; `kill -CONT {collector}` resumes it"
            );
            ensure!(
                began.elapsed() < TIMEOUT,
                "the collector of process {pid} has not answered for {}",
                humantime::format_duration(TIMEOUT)
            );
        }
        Ok(line.ends_with(b"\n").then_some(line))
    }
}
