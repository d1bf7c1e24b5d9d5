//! Child processes that never outlive their test, and waiting with a deadline.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// Long enough for a heavily loaded machine: only a hang should reach it.
const TIMEOUT: Duration = Duration::from_secs(180);

fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < TIMEOUT {
        if let Some(value) = attempt() {
            return Some(value);
        }
        let pause = start.elapsed() / 8;
        thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(200)));
    }
    None
}

/// Repeats `attempt` until it gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    poll(attempt).unwrap_or_else(|| panic!("gave up waiting for {what}"))
}

/// Repeats `condition` until it holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Signals a process that the test started, directly or not.
#[track_caller]
pub fn send_signal(pid: u32, signal: i32) {
    // SAFETY: `kill` takes no pointers.
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0, "process {pid} is gone");
}

/// Runs a command to its end, with empty input.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    Running::spawn(command).finish()
}

/// A command that has ended.
#[derive(Debug)]
pub struct Finished {
    pub command: String,
    pub pid: u32,
    /// As a shell gives it: 128 plus the signal if the command was killed.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        let Self { command, stdout, stderr, .. } = &self;
        assert_eq!(self.status, status, "status of {command}\n{stdout}{stderr}");
        self
    }

    /// Asserts exit status 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// A command in a process group of its own, which is killed if the command still runs on drop.
///
/// Its input is a pipe. Its output goes to nameless files, so it never blocks on a reader.
pub struct Running {
    command: String,
    child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        command.process_group(0).stdin(Stdio::piped());
        command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { command: format!("{command:?}"), child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Writes one line to standard input.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        let input = self.child.stdin.as_mut().unwrap();
        let sent = input.write_all(format!("{line}\n").as_bytes());
        assert!(sent.is_ok(), "the input is closed: {}", self.describe());
    }

    /// Waits until standard output has `number` whole lines, and returns the last of them.
    #[track_caller]
    pub fn line(&self, number: usize) -> String {
        let line = poll(|| {
            let text = self.stdout();
            Some(text.split_inclusive('\n').nth(number - 1)?.strip_suffix('\n')?.to_owned())
        });
        line.unwrap_or_else(|| panic!("line {number} never came: {}", self.describe()))
    }

    /// Sends one line and waits for the next line of output.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> String {
        let seen = self.stdout().matches('\n').count();
        self.send(line);
        self.line(seen + 1)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Closes standard input and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.child.stdin = None;
        let status = poll(|| self.child.try_wait().unwrap());
        let status = status.unwrap_or_else(|| panic!("hung: {}", self.describe()));
        Finished {
            command: self.command.clone(),
            pid: self.pid(),
            status: status.code().unwrap_or_else(|| 128 + status.signal().unwrap()),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    fn describe(&self) -> String {
        format!("{}\n{}{}", self.command, self.stdout(), self.stderr())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_running() {
            // SAFETY: no pointers. The leader is not yet reaped, so the group's id is still ours.
            unsafe { libc::killpg(self.pid() as i32, libc::SIGKILL) };
            let _ = self.child.wait();
        }
    }
}

/// Opens the file anew, to leave alone the offset that the child writes at.
fn contents(file: &File) -> String {
    let bytes = fs::read(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
