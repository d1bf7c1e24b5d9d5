//! The command's process. It is forked first and held, so that the trace can be named after its
//! pid and be known to be writable before anything of the command runs.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{ForkResult, Pid, fork};

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust ignores SIGPIPE before `main`. The command must get it as we were given it.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note_sigpipe() {
        // SAFETY: no handler is involved.
        let old = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
        SIGPIPE_WAS_IGNORED.store(matches!(old, Ok(SigHandler::SigIgn)), Relaxed);
    }
    note_sigpipe
};

pub struct Child {
    pid: Pid,
    /// Closing it without a word makes the child exit.
    go: Option<PipeWriter>,
    failure: PipeReader,
}

impl Child {
    /// Must be called while this process has one thread. `mask` is the command's signal mask.
    pub fn hold(
        words: &[OsString],
        variables: &[(&str, OsString)],
        mask: SigSet,
    ) -> io::Result<Self> {
        let ((mut wait, go), (failure, mut report)) = (io::pipe()?, io::pipe()?);
        // SAFETY: with one thread, the child may do anything.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            // If it were ignored, the kernel would discard the command's status.
            // SAFETY: no handler is involved.
            _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) };
            return Ok(Self { pid: child, go: Some(go), failure });
        }
        drop(go);
        if wait.read_exact(&mut [0]).is_ok() {
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]);
            // SAFETY: there is one thread, and the closure involves no handler.
            unsafe {
                // Unlike `Command::env`, this keeps the order of the other variables.
                variables.iter().for_each(|(name, value)| std::env::set_var(name, value));
                command.pre_exec(move || {
                    if SIGPIPE_WAS_IGNORED.load(Relaxed) {
                        signal(Signal::SIGPIPE, SigHandler::SigIgn)?;
                    }
                    Ok(mask.thread_set_mask()?)
                });
            }
            _ = report
                .write_all(&command.exec().raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
        }
        // SAFETY: it ends the process, without running the parent's destructors.
        unsafe { libc::_exit(127) }
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// Lets the command start, and returns why it could not.
    pub fn release(&mut self) -> io::Result<()> {
        _ = self.go.take().map(|mut go| go.write_all(&[1]));
        let mut errno = [0; 4];
        match self.failure.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            Err(_) => Ok(()),
        }
    }

    /// Waits for it, and returns its status as a shell would.
    pub fn wait(self) -> io::Result<u8> {
        let pid = rustix::process::Pid::from_raw(self.pid.as_raw());
        let waited = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(pid, rustix::process::WaitOptions::empty())
        })?;
        let status = ExitStatus::from_raw(waited.map_or(0, |(_, status)| status.as_raw()));
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
    }
}
